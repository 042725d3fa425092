"""The preview of a design: the Label page itself, on a temporary project."""

from contextlib import ExitStack

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QMainWindow, QWidget

from prefdesk.labeling.form.design import Design
from prefdesk.labeling.form.preview import trial_project
from prefdesk.runs.inference import InferenceClient
from prefdesk.store.store import Store
from prefdesk_app.keyboard.actions import (
    Handlers,
    bind_keys,
    build_actions,
    without_overridden,
)
from prefdesk_app.pages.label.page import LabelPage
from prefdesk_app.widgets.basics import ElidedLabel, column, fill

_ABOUT = "What an annotator will see. Try it: no answer that you give here is kept."
_NO_PREVIEW = "There is no preview until the problem below is mended."


class FormPreview(QWidget):
    """Has actions of its own, so that the keys work here as they do on the real page."""

    def __init__(self, store: Store) -> None:
        super().__init__()
        self.page: LabelPage | None = None
        self._store = store
        self._design: Design | None = None
        self._trial = ExitStack()
        self._handlers: Handlers = {}
        menus = QMainWindow(self)  # it owns the actions, and is never shown
        self._actions = build_actions(menus)
        bind_keys(self._actions)
        for name, action in self._actions.items():
            action.setShortcutContext(Qt.ShortcutContext.WidgetWithChildrenShortcut)
            action.triggered.connect(lambda _=False, name=name: self._run(name))
            self.addAction(action)
        self.status = ElidedLabel(_ABOUT, "muted")
        self._column = column(self.status, gap=0)
        fill(self, self._column)

    def show_design(self, design: Design) -> None:
        if design != self._design:
            self.shutdown()
            trial = self._trial.enter_context(trial_project(self._store, design))
            inference = InferenceClient(trial.folder)
            self.page = LabelPage(trial, "preview", self._actions, inference, self)
            self.page.changed.connect(self._update_actions)
            self.page.status_message.connect(lambda text: self.status.setText(text or _ABOUT))
            self._column.insertWidget(0, self.page, 1)
            self._design = design
            self.status.setText(_ABOUT)
            self._update_actions()
        if self.page:
            self.page.show()
            self.page.setFocus()

    def shutdown(self) -> None:
        if page := self.page:
            self.page = self._design = None
            page.shutdown()
            page.hide()
            page.deleteLater()
            self._update_actions()
        self._trial.close()
        self.status.setText(_NO_PREVIEW)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Enter and Esc belong to the page, and must not save or close the dialog around it."""

    def _run(self, name: str) -> None:
        if name in self._handlers:
            self._handlers[name]()
            self._update_actions()

    def _update_actions(self) -> None:
        self._handlers = without_overridden(self.page.handlers()) if self.page else {}
        for name, action in self._actions.items():
            action.setEnabled(name in self._handlers)
