"""Finding words in a prompt and its replies."""

from collections.abc import Callable, Sequence
from functools import partial

from PySide6.QtCore import QEvent, Qt, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QLineEdit, QWidget

from prefdesk_app.keyboard.actions import Handlers
from prefdesk_app.viewers.chat import MAX_MATCHES, ChatView
from prefdesk_app.viewers.diff import TextSpan
from prefdesk_app.widgets.basics import Label, button, fill, row

_ENTER = (Qt.Key.Key_Return, Qt.Key.Key_Enter)


class FindBar(QWidget):
    """The search field above a stage, which steps through the matches in all of its texts."""

    closed = Signal()
    found_in = Signal(object)  # the view that has the current match, which may be out of sight

    def __init__(self, views: Callable[[], Sequence[ChatView]]) -> None:
        super().__init__()
        self._views = views
        self._index = 0
        self.query = QLineEdit()
        self.tally = Label(look="muted")
        self.query.setAccessibleName("Find")
        self.query.setPlaceholderText("Find in this item")
        self.query.textChanged.connect(self.search_again)
        links = (
            button("Previous", lambda: self._go(-1), "link"),
            button("Next", lambda: self._go(1), "link"),
            button("Close", self._close, "link"),
        )
        fill(self, row(self.query, self.tally, *links, gap=8))
        self.hide()

    def open(self) -> None:
        self.show()
        self.query.setFocus()
        self.query.selectAll()

    def search_again(self) -> None:
        for view in self._views():
            view.search(self.query.text())
        # While the query is typed, nothing is unfolded for a match if another is on show.
        matches = enumerate(self._matches())
        shown = (n for n, (view, match) in matches if view.position_of(match) is not None)
        self._index = next(shown, 0)
        self._go(0)

    def handlers(self) -> Handlers:
        return {
            "find": self.open,
            "find_next": partial(self._find_again, 1),
            "find_previous": partial(self._find_again, -1),
        }

    def event(self, event: QEvent) -> bool:
        # Enter finds the next match, and must not save a ranking.
        is_enter = isinstance(event, QKeyEvent) and event.key() in _ENTER
        if is_enter and event.type() == QEvent.Type.ShortcutOverride:
            event.accept()
            return True
        return super().event(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape:
            self._close()
        elif event.key() in _ENTER:
            self._go(-1 if event.modifiers() & Qt.KeyboardModifier.ShiftModifier else 1)
        else:
            super().keyPressEvent(event)

    def _close(self) -> None:
        self.query.clear()
        self.closed.emit()
        self.hide()

    def _find_again(self, by: int) -> None:
        if self.query.text():
            self._go(by)
        else:
            self.open()

    def _matches(self) -> list[tuple[ChatView, TextSpan]]:
        return [(view, match) for view in self._views() for match in view.matches]

    def _go(self, by: int) -> None:
        matches = self._matches()
        if not matches:
            self.tally.setText("Not found" if self.query.text() else "")
            return
        self._index = (self._index + by) % len(matches)
        holder, match = matches[self._index]
        self.found_in.emit(holder)
        for view in self._views():
            view.go_to(match if view is holder else None)
        more = "+" if any(len(view.matches) == MAX_MATCHES for view in self._views()) else ""
        self.tally.setText(f"{self._index + 1:,} of {len(matches):,}{more}")
