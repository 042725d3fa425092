"""A search field with a filter, for runs and for rollouts."""

from collections.abc import Mapping

from PySide6.QtCore import QEvent, QObject, Qt, QTimer, Signal
from PySide6.QtGui import QKeyEvent

from prefdesk.runs.searching import Search
from prefdesk_app.widgets.basics import restyle
from prefdesk_app.widgets.fields import ComboBox, line_field

_TYPING_PAUSE_MS = 120


class SearchFields(QObject):
    """The two inputs of a `Search`, which their owner lays out. Esc empties both."""

    changed = Signal()
    left = Signal()  # by Enter or Down, for what was found

    def __init__(self, parent: QObject, name: str, tip: str, kinds: Mapping[str, str]) -> None:
        super().__init__(parent)
        self.query = line_field(name, hint=name)
        self.query.setToolTip(tip)
        self.query.setAccessibleDescription(tip)
        self.query.setClearButtonEnabled(True)
        self.query.installEventFilter(self)
        self.kind = ComboBox("Filter", kinds)
        self._pause = QTimer(self, singleShot=True, interval=_TYPING_PAUSE_MS)
        self._pause.timeout.connect(self._announce)
        self.query.textChanged.connect(lambda: self._pause.start())
        self.kind.activated.connect(self._announce)

    @property
    def search(self) -> Search:
        return Search(self.query.text(), self.kind.value)

    def take_focus(self) -> None:
        self.query.setFocus()
        self.query.selectAll()

    def clear(self) -> None:
        self.query.clear()
        self.kind.choose("")
        self._announce()

    def eventFilter(self, _: QObject, event: QEvent) -> bool:
        if not (isinstance(event, QKeyEvent) and event.type() == QEvent.Type.KeyPress):
            return False
        if event.key() == Qt.Key.Key_Escape:
            self.clear()
        elif event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter, Qt.Key.Key_Down):
            if self._pause.isActive():
                self._announce()
            self.left.emit()
        else:
            return False
        return True

    def _announce(self) -> None:
        self._pause.stop()
        restyle(self.kind, "narrows", bool(self.kind.value))
        self.changed.emit()
