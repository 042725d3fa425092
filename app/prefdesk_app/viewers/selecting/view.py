"""A text view's selection, as a span of the stored text or as whole steps."""

from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtGui import QTextCursor

from prefdesk.domain.region import Region
from prefdesk_app.viewers.chat import ChatView
from prefdesk_app.viewers.diff import TextSpan

_KEEP = QTextCursor.MoveMode.KeepAnchor


class SelectableTextView(ChatView):
    """A `ChatView` whose selection is a region, and stays when the text is drawn again."""

    selection_set = Signal()  # by the mouse, a key or a call

    def __init__(self, name: str, media: Path) -> None:
        self.step: int | None = None  # a whole step that is selected
        self.step_anchor: int | None = None  # the other end of a run of selected steps
        super().__init__(name, media, numbered=True)

    def selection(self) -> Region | None:
        if text_span := self._span_under(self.textCursor()):
            span = text_span.start, text_span.end
            return Region.inside(self.steps, text_span.step, text_span.part, span=span)
        return None if self.step is None else Region(step=self.step)

    @property
    def selected_steps(self) -> range:
        if self.step is None:
            return range(0)
        other = self.step if self.step_anchor is None else self.step_anchor
        return range(min(self.step, other), max(self.step, other) + 1)

    @property
    def holds_start(self) -> bool:
        """Whether it is the selection's start that a key or Shift and a click would move."""
        return self.textCursor().position() < self.textCursor().anchor()

    def select(self, region: Region | None) -> None:
        self.select_span(self.text_span(region) if region else None)
        self.step = region.step if region and not region.span else None
        self.selection_set.emit()

    def select_span(self, text_span: TextSpan | None, *, holds_start: bool = False) -> None:
        self.step = self.step_anchor = None
        place = self.verticalScrollBar().value(), self.horizontalScrollBar().value()
        # Qt scrolls to a new cursor. That is undone, and linked sides must not follow it.
        was_drawing, self.is_drawing = self.is_drawing, True
        self.setTextCursor(self._cursor_over(text_span, holds_start))
        self.verticalScrollBar().setValue(place[0])
        self.horizontalScrollBar().setValue(place[1])
        self.is_drawing = was_drawing
        self.viewport().update()
        self.selection_set.emit()

    def text_span(self, region: Region) -> TextSpan | None:
        if region.span is None:
            return None
        return TextSpan(region.step or 0, region.locate(self.steps), *region.span)

    def as_shown(self, text_span: TextSpan) -> TextSpan | None:
        """What selecting it would take: without markup at its ends, and with formulas whole."""
        if next(self.typesetter.selections(text_span), None) is None:
            return None
        return self._span_under(self._cursor_over(text_span, False))

    def is_in_view(self, text_span: TextSpan) -> bool:
        ends = self.typesetter.positions(text_span)
        if ends is None:
            return False
        start, end = map(self.caret, ends)
        return end.bottom() > 0 and start.top() < self.viewport().height()

    def redraw(self) -> None:
        selection, holds_start, anchor = self.selection(), self.holds_start, self.step_anchor
        step = self.step
        super().redraw()
        self.select_span(self.text_span(selection) if selection else None, holds_start=holds_start)
        self.step, self.step_anchor = step, anchor

    def _cursor_over(self, text_span: TextSpan | None, holds_start: bool) -> QTextCursor:
        cursor = QTextCursor(self.document())
        if text_span and (ends := self.typesetter.positions(text_span)):
            cursor.setPosition(ends[holds_start])
            cursor.setPosition(ends[not holds_start], _KEEP)
        return cursor

    def _span_under(self, cursor: QTextCursor) -> TextSpan | None:
        """Across a table's cells Qt selects each whole, wherever in them the cursor's ends are."""
        if not cursor.hasComplexSelection():
            return self.typesetter.text_span(cursor.anchor(), cursor.position())
        ends = sorted((cursor.anchor(), cursor.position()))
        first, last = map(cursor.currentTable().cellAt, ends)
        return self.typesetter.text_span(first.firstPosition(), last.lastPosition())
