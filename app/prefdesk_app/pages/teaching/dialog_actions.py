"""The window's keys, for a dialog that shows an item."""

from collections.abc import Callable
from functools import partial

from PySide6.QtWidgets import QMainWindow, QWidget

from prefdesk_app.keyboard.actions import Handlers, bind_keys, build_actions, without_overridden


class DialogActions:
    """A dialog's own copy of the actions. The window's would work the page behind it."""

    def __init__(self, dialog: QWidget, handlers: Callable[[], Handlers]) -> None:
        self._gather = handlers
        self._handlers: Handlers = {}
        self.actions = build_actions(QMainWindow(dialog))
        bind_keys(self.actions)
        dialog.addActions(list(self.actions.values()))
        for name, action in self.actions.items():
            action.triggered.connect(partial(self._handle, name))

    def update(self) -> None:
        """Enables just the actions that have a handler now."""
        self._handlers = without_overridden(self._gather())
        for name, action in self.actions.items():
            action.setEnabled(name in self._handlers)

    def _handle(self, name: str, _: bool = False) -> None:
        self._handlers[name]()
