"""Keeps a held key from labelling a run of pairs.

Qt's own flag is not enough. X11 repeats a key as a release and a press at one instant, and on a
busy machine Qt often handles the release before it has seen the press that would give it away.
"""

from PySide6.QtCore import QEvent, QObject
from PySide6.QtGui import QKeyEvent, QKeySequence

from prefdesk_app.keyboard.actions import ACTIONS, Actions
from prefdesk_app.keyboard.layouts import meant_key

# No system starts repeating sooner than this after a key goes down.
_FIRST_REPEAT_MS = 100


class AutoRepeatFilter(QObject):
    """An event filter for the window's handle. A held key still types, but fires no action."""

    def __init__(self, parent: QObject, actions: Actions) -> None:
        super().__init__(parent)
        self._actions = actions
        self._repeating = [action for name, action in actions.items() if ACTIONS[name].repeats]
        self._key = 0
        self._went_down = 0
        self._came_up: int | None = None

    def eventFilter(self, _: QObject, event: QEvent) -> bool:
        if not isinstance(event, QKeyEvent):
            return False
        now = event.timestamp()
        same = event.key() == self._key
        if event.type() == QEvent.Type.KeyRelease and same:
            self._came_up = now
        elif event.type() == QEvent.Type.ShortcutOverride:
            unbroken = self._came_up is not None and 0 <= now - self._came_up <= 1
            if not (same and (event.isAutoRepeat() or unbroken)):
                self._key = event.key()
                self._went_down = now
                self._came_up = None
            elif now - self._went_down >= _FIRST_REPEAT_MS and not self._may_repeat(event):
                event.accept()
                return True
        return False

    def _may_repeat(self, event: QKeyEvent) -> bool:
        key = QKeySequence(meant_key(event, self._actions))
        return any(action.isEnabled() and key in action.shortcuts() for action in self._repeating)
