"""A clip's or a recording's waveform, signals and time ranges. Click to seek, drag to select."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy
from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen, QPixmap, QWheelEvent
from PySide6.QtWidgets import QWidget

from prefdesk.media.clips import Clip
from prefdesk_app.theme import colours
from prefdesk_app.viewers.base import Heatmap, RegionOverlay, ViewerContext, paint_label
from prefdesk_app.viewers.clock import Range
from prefdesk_app.viewers.lanes import RULER, Lanes
from prefdesk_app.viewers.sound.waveform import Waveform
from prefdesk_app.widgets.accessibility import describe_state

LANE = 46
_TALLEST_WAVEFORM = 300
_SHORTEST_RANGE = 10  # milliseconds, of a recording
_REACH = 6


@dataclass
class _Drag:
    x: float
    time: float
    held: Range | None  # None scrubs
    edges: tuple[bool, bool] = (False, True)
    of: RegionOverlay | None = None
    now: Range | None = None
    resumes: bool = False  # playing, if it turns out to be a click


class Timeline(QWidget):
    """A ruler, lanes and a playhead, on which time ranges are dragged.

    A recording is a `Clip` without frames or times.
    """

    pressed = Signal()
    drawn = Signal()
    chosen = Signal(object)
    moved = Signal(object, object)

    def __init__(self, context: ViewerContext) -> None:
        super().__init__()
        self._context = context
        self._clock = context.clock
        self.clip: Clip | None = None
        self.regions: Sequence[RegionOverlay] = ()
        self.heatmap: Heatmap = ()
        self.pending: Range | None = None
        self._lanes = Lanes(context)
        self._drag: _Drag | None = None
        self._panned_from: float | None = None
        self._backdrop: tuple[object, QPixmap] | None = None
        self.setAccessibleName("Timeline")
        self.setMouseTracking(True)
        self.show_clip(None)
        context.changed.connect(self.update)
        self._clock.changed.connect(self.update)

    @property
    def duration(self) -> float:
        return self.clip.duration if self.clip else 0.0

    @property
    def waveform(self) -> Waveform | None:
        return self._lanes.waveform

    def show_clip(self, clip: Clip | None) -> None:
        self.clip = clip
        self.pending = None
        self._drag = None
        self._lanes.set_clip(clip)
        self._lay_out()

    def show_waveform(self, waveform: Waveform | None) -> None:
        """Again whenever more of it has been read."""
        if waveform or self.waveform:
            self._lanes.set_waveform(waveform)
            self._lay_out()
            self._context.changed.emit()  # all sides share its scale

    def set_sounding(self, is_sounding: bool) -> None:
        self._lanes.is_sounding = is_sounding
        self.update()

    def time_range(self) -> Range | None:
        """The selected range, or else the active region's."""
        return self.pending or next((p.region.time for p in self.regions if p.active), None)

    def x_of(self, time: float) -> float:
        start, end = self._clock.view
        return (time - start) / (end - start or 1) * (self.width() - 1)

    def time_at(self, x: float) -> float:
        start, end = self._clock.view
        return start + x / max(self.width() - 1, 1) * (end - start)

    def snapped(self, one: float, other: float) -> Range:
        """To the nearest starts of frames, with at least one between, or else to milliseconds."""
        assert self.clip is not None
        if not self.clip.times:
            end = max(math.floor(self.duration * 1000), 1)
            first, last = sorted(round(time * 1000) for time in (one, other))
            first = max(min(first, end - _SHORTEST_RANGE), 0)
            return first / 1000, min(max(last, first + _SHORTEST_RANGE), end) / 1000
        edges = numpy.array([*self.clip.times, self.clip.duration])
        first, last = sorted(int(numpy.abs(edges - time).argmin()) for time in (one, other))
        first = min(first, len(edges) - 2)
        return round(float(edges[first]), 6), round(float(edges[max(last, first + 1)]), 6)

    def wheelEvent(self, event: QWheelEvent) -> None:
        """Zooms about the pointer. Sideways, or with Shift, it scrolls."""
        turn = event.angleDelta()
        start, end = self._clock.view
        if abs(turn.x()) > abs(turn.y()) or event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            self._clock.scroll(-(turn.x() or turn.y()) / 1200 * (end - start))
        else:
            self._clock.zoom(1.4 ** (turn.y() / 120), self.time_at(event.position().x()))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if self.clip is None:
            return
        x = event.position().x()
        if event.button() != Qt.MouseButton.LeftButton:
            self._panned_from = x
            return
        time = self.time_at(x)
        if event.position().y() < RULER or not self._context.editable:
            self._drag = _Drag(x, time, None)
        else:
            self._drag = self._hit_test(x) or _Drag(x, time, (time, time))
        self._drag.resumes = self._clock.playing and not self.clip.times
        self._clock.set_playing(False)
        self._clock.seek(time)
        self.pressed.emit()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        x = event.position().x()
        drag = self._drag
        if self._panned_from is not None:
            self._clock.scroll(self.time_at(self._panned_from) - self.time_at(x))
            self._panned_from = x
            return
        if drag is None or self.clip is None:
            held = self._hit_test(x) if event.position().y() >= RULER else None
            shape = Qt.CursorShape.SizeAllCursor if held and all(held.edges) else None
            resize = Qt.CursorShape.SizeHorCursor if held else Qt.CursorShape.ArrowCursor
            self.setCursor(shape or resize)
            return
        if drag.held and (drag.now or abs(x - drag.x) >= 3):
            (start, end) = drag.held
            by = self.time_at(x) - drag.time
            if all(drag.edges):
                by = min(max(by, -start), self.clip.duration - end)
            drag.now = self.snapped(start + by * drag.edges[0], end + by * drag.edges[1])
        self._clock.seek(self.time_at(x))

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self.mouseMoveEvent(event)
        drag = self._drag
        self._drag = self._panned_from = None
        if drag and drag.now and drag.of:
            self.moved.emit(drag.of.region, drag.of.region.model_copy(update={"time": drag.now}))
        elif drag and drag.now:
            self.pending = drag.now
            self.drawn.emit()
        elif drag and event.position().y() >= RULER:
            self.pending = None
            spans = [(p.region.time or (0, 0), p) for p in self.regions]
            under = [(b - a, p.number, p.region) for (a, b), p in spans if a <= drag.time <= b]
            self.chosen.emit(min(under)[2] if under else None)
        if drag and drag.resumes and not drag.now:
            self._clock.set_playing(True)
        self.update()

    def paintEvent(self, _: QPaintEvent) -> None:
        if self.clip is None:
            return
        self._describe()
        theme = colours()
        drag = self._drag if self._drag and self._drag.now else None
        scales = self._clock.view, self._clock.duration, [*self._context.extents.values()]
        key = (
            self.size(),
            self.devicePixelRatio(),
            theme,
            scales,
            self._lanes.is_sounding,
            self.heatmap,
        )
        if not self._backdrop or self._backdrop[0] != key:
            self._backdrop = key, self._lanes.painted(self, self.heatmap)
        with QPainter(self) as painter:
            painter.drawPixmap(0, 0, self._backdrop[1])
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for overlay in self.regions:
                span = drag.now if drag and drag.of is overlay else overlay.region.time
                if span and span[0] <= self._clock.view[1] and span[1] >= self._clock.view[0]:
                    self._paint_range(painter, span, overlay.colour(), overlay.active)
                    paint_label(painter, QPointF(self.x_of(span[0]), self.height()), overlay)
            if span := drag.now if drag and not drag.of else self.pending:
                self._paint_range(painter, span, QColor(theme.accent), True)
            if self._clock.span:  # on every side, since it is played on whichever is heard
                left, right = map(self.x_of, self._clock.span)
                painter.fillRect(QRectF(left, RULER - 4, right - left, 4), QColor(theme.accent))
            x = self.x_of(self._clock.time)
            painter.setPen(QPen(QColor(theme.text), 1.5))
            painter.setBrush(QColor(theme.text))
            painter.drawLine(QPointF(x, RULER - 4), QPointF(x, self.height()))
            painter.drawEllipse(QPointF(x, RULER - 2), 3, 3)

    def _describe(self) -> None:
        """Without the playhead, of which a screen reader would never stop speaking."""
        ranges = [(p.words, p.region.time) for p in self.regions] + [("Selected", self.pending)]
        words = (f"{name}: {span[0]:.2f}–{span[1]:.2f} s" for name, span in ranges if span)
        describe_state(self, ". ".join([f"{self.duration:.2f} seconds long", *words]))

    def _hit_test(self, x: float) -> _Drag | None:
        active = next((p for p in self.regions if p.active), None) if not self.pending else None
        span = active.region.time if active else self.pending
        if span is None or not self._context.editable:
            return None
        before, after = x - self.x_of(span[0]), self.x_of(span[1]) - x
        if min(before, after) < -_REACH:
            return None
        edges = (True, True) if min(before, after) > _REACH else (before < after, before >= after)
        return _Drag(x, self.time_at(x), span, edges, active)

    def _paint_range(self, painter: QPainter, span: Range, colour: QColor, active: bool) -> None:
        left, right = (min(max(self.x_of(time), -5), self.width() + 5) for time in span)
        area = QRectF(left, RULER, max(right - left, 1), self.height() - RULER)
        painter.setPen(QPen(colour, 3 if active else 1))
        painter.drawLines([area.topLeft(), area.bottomLeft(), area.topRight(), area.bottomRight()])
        colour.setAlpha(60)
        painter.fillRect(area, colour)

    def _lay_out(self) -> None:
        clip = self.clip
        height = LANE * self._lanes.count or 30
        if clip and not clip.frames:
            height = 10_000 if clip.times else _TALLEST_WAVEFORM
        self.setMinimumHeight(RULER + 30)
        self.setMaximumHeight(RULER + height)
        self._backdrop = None
        self.update()
