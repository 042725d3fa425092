"""A drag over text, which takes whole words, sentences or lines."""

from dataclasses import dataclass, replace

from PySide6.QtCore import QPoint, Qt

from prefdesk_app.viewers.chat import ChatView
from prefdesk_app.viewers.diff import TextSpan
from prefdesk_app.viewers.selecting.units import Unit, snapped

_CLICK = 3  # a shorter drag is a click


@dataclass
class TextDrag:
    """One press of the button, from which the selection follows the pointer."""

    view: ChatView
    origin: QPoint
    anchor: int  # the position in the document at which the selection stays
    unit: Unit = "word"
    clicked: TextSpan | None = None  # what the press itself took
    keeps_anchor: bool = False  # it moves one end of a span, so the other does not snap
    began: bool = False

    def take_unit_under_pointer(self) -> None:
        view = self.view
        scrolled = QPoint(view.horizontalScrollBar().value(), view.verticalScrollBar().value())
        layout = view.document().documentLayout()
        position = layout.hitTest(self.origin + scrolled, Qt.HitTestAccuracy.ExactHit)
        if position < 0:  # beside the line
            position = self.anchor - (not view.cursorForPosition(self.origin).atBlockStart())
        if character := view.typesetter.text_span(position, position + 1):
            self.clicked = self._snapped(character)

    def follow(self, at: QPoint, *, snaps: bool) -> tuple[TextSpan | None, bool]:
        """What is selected with the pointer here, and whether the pointer is at its start."""
        self.began |= (at - self.origin).manhattanLength() >= _CLICK
        position = self.view.cursorForPosition(at).position() if self.began else self.anchor
        backwards = position < self.anchor
        exact = self.view.typesetter.text_span(self.anchor, position)
        if exact is None:
            return self.clicked, False
        span = self._snapped(exact) if snaps else exact
        if self.keeps_anchor:
            span = replace(span, end=exact.end) if backwards else replace(span, start=exact.start)
        if (first := self.clicked) and (first.step, first.part) == (span.step, span.part):
            span = replace(span, start=min(span.start, first.start), end=max(span.end, first.end))
        return span, backwards

    def _snapped(self, span: TextSpan) -> TextSpan:
        text = self.view.steps[span.step].parts[span.part].text
        return TextSpan(span.step, span.part, *snapped(text, (span.start, span.end), self.unit))
