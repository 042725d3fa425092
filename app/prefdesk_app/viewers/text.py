"""Text, chats and traces with their regions: selecting a span or a step, and painting them."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from PySide6.QtCore import QPoint, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPen, QTextCharFormat, QTextCursor
from PySide6.QtWidgets import QApplication

from prefdesk.domain.region import Region
from prefdesk.domain.task import Trajectory
from prefdesk_app.theme import colours
from prefdesk_app.viewers.base import (
    FoldedPrefix,
    Heatmap,
    RegionOverlay,
    Viewer,
    ViewerContext,
    heat_colour,
    paint_label,
)
from prefdesk_app.viewers.chat import GUTTER
from prefdesk_app.viewers.diff import TextSpan
from prefdesk_app.viewers.selecting.pointer import TextDrag
from prefdesk_app.viewers.selecting.view import SelectableTextView
from prefdesk_app.widgets.basics import column, fill

_REACH = 7
_LABEL_ROOM = 34
_TWO_LINES = 38  # of the gutter


class RegionTextView(SelectableTextView):
    """Paints regions and a heatmap, and lets the pointer select a span or a step."""

    selected = Signal()
    chosen = Signal(object)
    moved = Signal(object, object)

    def __init__(self, name: str, media: Path) -> None:
        self.regions: Sequence[RegionOverlay] = ()
        self.heatmap: Heatmap = ()
        self.editable = True
        self._current_steps = range(0)
        self._resizing: Region | None = None
        self._drag: TextDrag | None = None
        self._double_click: tuple[int, QPoint] | None = None  # when and where
        super().__init__(name, media)

    def show_regions(self, regions: Sequence[RegionOverlay]) -> None:
        if regions or self.regions:
            self.regions = regions
            self.update_highlights()
            self.viewport().update()

    def show_current_steps(self, steps: range) -> None:
        """A line in the gutter beside those that belong to the screenshot on show."""
        self._current_steps = steps
        self.viewport().update()

    def scroll_alone_to(self, step: int) -> None:
        """Brings a step to the top. Linked sides stay where they are."""
        if (position := self._unfold(step)) is not None:
            self.document().size()
            bar = self.verticalScrollBar()
            self.is_drawing = True
            bar.setValue(bar.value() + int(self.caret(position).top()) - 4)
            self.is_drawing = False

    def reveal(self, region: Region) -> None:
        self.bring_into_view(self.text_span(region) or region.step or 0)

    def bring_into_view(self, target: TextSpan | int) -> None:
        """Beside a screenshot it scrolls alone, or linked sides would turn to other screens."""
        self._unfold(target)
        self.is_drawing = bool(self._current_steps)
        self.ensure_visible(target)
        self.is_drawing = False

    def highlights(self) -> Iterator[tuple[TextSpan, QTextCharFormat]]:
        for region, value in self.heatmap:
            if text_span := self.text_span(region):
                style = QTextCharFormat()
                style.setBackground(heat_colour(value))
                style.setFontUnderline(value < -0.5)
                yield text_span, style
        for overlay in self.regions:
            if text_span := self.text_span(overlay.region):
                style = QTextCharFormat()
                style.setBackground(overlay.colour(80 if overlay.active else 42))
                yield text_span, style
        yield from super().highlights()

    def paint_under(self, painter: QPainter) -> None:
        super().paint_under(painter)
        for bar in filter(None, map(self.step_area, self._current_steps if self._gutter else ())):
            painter.fillRect(QRectF(0, bar.top(), 2, bar.height()), QColor(colours().accent))
        whole = [p for p in self.regions if not (p.region.span or p.region.box or p.region.mask)]
        tints = [(p.region.step, p.colour(56 if p.active else 28)) for p in whole]
        painter.setPen(Qt.PenStyle.NoPen)
        for step, colour in [*tints, *((n, QColor(colours().tint)) for n in self.selected_steps)]:
            if step is not None and (area := self.step_area(step)):
                painter.setBrush(colour)
                painter.drawRoundedRect(area, 5, 5)

    def paint_over(self, painter: QPainter) -> None:
        super().paint_over(painter)
        self._paint_selection(painter)
        taken: dict[int, int] = {}
        for overlay in self.regions:
            step = overlay.region.step or 0
            if ends := self._ends(overlay.region):
                self._paint_span(painter, overlay, *ends)
            elif (area := self.step_area(step)) is None or area.bottom() < _TWO_LINES / 2:
                continue  # or its label would stay at the top, beside another step
            elif len(self.steps) == 1:
                taken[step] = taken.get(step, 0) + 1
                paint_label(painter, area.topRight() + QPointF(-24 * taken[step], 9), overlay, 6.5)
            else:  # a whole step, or something folded or drawn in it
                # In the gutter: under the step's number if there is room, else in its place.
                taken[step] = taken.get(step, not self.covers_number(step, area)) + 1
                paint_label(
                    painter, area.topLeft() + QPointF(1, 18 * taken[step] + 2), overlay, 7.5
                )

    def covers_number(self, step: int, area: QRectF) -> bool:
        labelled = (p.region.step or 0 for p in self.regions if not self._ends(p.region))
        return area.height() < _TWO_LINES and step in labelled

    def mousePressEvent(self, event: QMouseEvent) -> None:
        at = event.position().toPoint()
        if event.button() != Qt.MouseButton.LeftButton:
            return
        self._drag = None
        if held := self._handle_at(at):
            self._resizing = held[0]
            self._drag = TextDrag(self, at, held[1], keeps_anchor=True, began=True)
        elif self._is_in_gutter(at):
            steps = (
                n for n in self.typesetter.steps if (a := self.step_area(n)) and a.contains(at)
            )
            self._pick_step(next(steps, None))
        else:
            self._start_drag(event)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        at = event.position().toPoint()
        if self.anchorAt(at):
            super().mouseDoubleClickEvent(event)
        elif event.button() == Qt.MouseButton.LeftButton and not self._is_in_gutter(at):
            self._start_drag(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        at = event.position().toPoint()
        if not self._resizing:
            super().mouseMoveEvent(event)  # it scrolls when the pointer passes an edge
        if event.buttons() & Qt.MouseButton.LeftButton:
            self._follow_drag(event)
        if self._resizing:
            return
        shapes = Qt.CursorShape
        clickable = self.anchorAt(at) or self._is_in_gutter(at)
        usual = shapes.PointingHandCursor if clickable else shapes.IBeamCursor
        self.viewport().setCursor(shapes.SizeHorCursor if self._handle_at(at) else usual)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        at = event.position().toPoint()
        if event.button() != Qt.MouseButton.LeftButton:
            return
        self._follow_drag(event)
        self._drag = None
        if self._resizing:
            old = self._resizing
            new = self.selection()
            self._resizing = None
            self.select(None)
            if new and new != old:
                self.moved.emit(old, new)
            return
        if self._is_in_gutter(at) and not self.textCursor().hasSelection():
            return
        link = self.anchorAt(at)
        super().mouseReleaseEvent(event)
        if self.selection():
            self.selected.emit()
        elif not link:
            self.chosen.emit(self._span_at(self.cursorForPosition(at).position()))

    def _is_in_gutter(self, at: QPoint) -> bool:
        return at.x() < GUTTER and len(self.steps) > 1

    def _start_drag(self, event: QMouseEvent) -> None:
        """Two clicks take a word, three a line, and one with Ctrl a sentence."""
        at = event.position().toPoint()
        keys = event.modifiers()
        is_second = event.type() == QMouseEvent.Type.MouseButtonDblClick
        when, where = self._double_click or (0, None)
        is_soon = event.timestamp() - when <= QApplication.doubleClickInterval()
        is_third = is_soon and where is not None and (at - where).manhattanLength() <= _REACH
        self._double_click = (event.timestamp(), at) if is_second else None
        drag = self._drag = TextDrag(self, at, self.cursorForPosition(at).position())
        if keys & Qt.KeyboardModifier.ShiftModifier:
            drag.anchor, drag.began = self.textCursor().anchor(), True
        elif keys & Qt.KeyboardModifier.ControlModifier:
            drag.unit = "sentence"
        elif is_third:
            drag.unit = "line"
        if is_second or drag.unit != "word":
            drag.take_unit_under_pointer()
        self.select(None)  # or Qt would start to drag the selected text away
        super().mousePressEvent(event)
        self._follow_drag(event)

    def _follow_drag(self, event: QMouseEvent) -> None:
        if self._drag:
            snaps = not event.modifiers() & Qt.KeyboardModifier.AltModifier
            text_span, holds_start = self._drag.follow(event.position().toPoint(), snaps=snaps)
            if text_span or self.textCursor().hasSelection():
                self.select_span(text_span, holds_start=holds_start)

    def _pick_step(self, step: int | None) -> None:
        region = None if step is None else Region(step=step)
        if region is None or not self.editable or any(p.region == region for p in self.regions):
            self.select(None)
            self.chosen.emit(region if any(p.region == region for p in self.regions) else None)
        else:
            self.select(region)
            self.selected.emit()

    def _ends(self, region: Region) -> tuple[int, int] | None:
        text_span = self.text_span(region)
        return self.typesetter.positions(text_span) if text_span else None

    def _span_at(self, position: int) -> Region | None:
        spans = [(self._ends(overlay.region), overlay) for overlay in self.regions]
        under = [
            (e[1] - e[0], p.number, p.region) for e, p in spans if e and e[0] <= position <= e[1]
        ]
        return min(under)[2] if under else None

    def _handle_at(self, at: QPoint) -> tuple[Region, int] | None:
        """The active span, if the point is on one of its two handles, and its other end."""
        active = next((p.region for p in self.regions if p.active and self.editable), None)
        if active and (ends := self._ends(active)):
            for end, other in (ends[::-1], ends):
                if (self.caret(end).bottomLeft() - QPointF(at)).manhattanLength() <= _REACH:
                    return active, other
        return None

    def _paint_selection(self, painter: QPainter) -> None:
        """A frame round each selected step, or a handle on the end of a span that keys move."""
        painter.setPen(QPen(QColor(colours().accent), 1.5))
        painter.setBrush(Qt.BrushStyle.NoBrush)
        for area in filter(None, map(self.step_area, self.selected_steps)):
            painter.drawRoundedRect(area.adjusted(1, 1, -1, 0), 5, 5)
        if self.editable and self.textCursor().hasSelection():
            caret = self.caret(self.textCursor().position())
            painter.setBrush(QColor(colours().accent))
            painter.drawLine(caret.topLeft(), caret.bottomLeft())
            painter.drawEllipse(caret.bottomLeft(), 2, 2)

    def _paint_span(self, painter: QPainter, overlay: RegionOverlay, first: int, last: int) -> None:
        start, end = self.caret(first), self.caret(last)
        left, right = sorted((start.left(), end.left()))
        # Out of view, its label would stay at the edge, on other words.
        if end.bottom() <= 0 or right < 0 or left > self.viewport().width():
            return
        corner = start.topLeft() + QPointF(0, 2)
        # Code has no room between its lines, so there the label follows the span if it can.
        cursor = QTextCursor(self.document())
        cursor.setPosition(last)
        is_code = not (cursor.blockFormat().lineHeight() or cursor.currentTable())
        if is_code and cursor.atBlockEnd() and end.left() + _LABEL_ROOM < self.viewport().width():
            corner = end.bottomLeft() + QPointF(6, -3)
        paint_label(painter, corner, overlay, 6.5)
        painter.setPen(QPen(overlay.colour(), 1.5))
        painter.setBrush(overlay.colour())
        for caret in (start, end):
            painter.drawLine(caret.topLeft(), caret.bottomLeft())
            if overlay.active and self.editable:
                painter.drawEllipse(caret.bottomLeft(), 3, 3)


class TextViewer(Viewer):
    """The viewer for text, chats and traces. Its regions are spans and whole steps."""

    hint = "Select text to mark it."

    def __init__(self, name: str, context: ViewerContext) -> None:
        super().__init__(name, context)
        self.text = RegionTextView(name, context.media)
        self.text.selected.connect(self.selected)
        self.text.chosen.connect(self.chosen)
        self.text.moved.connect(self.moved)
        fill(self, column(self.text))

    def show_trajectory(self, trajectory: Trajectory, folded_prefix: FoldedPrefix) -> None:
        self.text.regions = ()
        self.text.heatmap = ()
        self.text.step = None
        self.text.show_steps(trajectory.steps, folded_prefix)
        self.clear_selection()

    def show_regions(self, regions: Sequence[RegionOverlay]) -> None:
        self.text.editable = self.context.editable
        self.text.show_regions(regions)

    def show_heatmap(self, heatmap: Heatmap) -> None:
        self.text.heatmap = heatmap
        self.text.update_highlights()

    def selection(self) -> Region | None:
        return self.text.selection()

    def clear_selection(self) -> None:
        if self.text.step is not None or self.text.textCursor().hasSelection():
            self.text.select(None)

    def reveal(self, region: Region) -> None:
        self.text.reveal(region)

    def release(self) -> None:
        self.text.regions = ()
        self.text.heatmap = ()
        self.text.step = None
        self.text.show_steps(())
