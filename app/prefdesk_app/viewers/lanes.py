"""What lies behind a timeline's ranges: its ruler, waveform, signals and heatmap."""

import math
from typing import Any

import numpy
from numpy.typing import NDArray
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen, QPixmap, QPolygonF
from PySide6.QtWidgets import QWidget

from prefdesk.media.clips import Clip
from prefdesk_app.theme import colours
from prefdesk_app.viewers.base import Heatmap, ViewerContext, paint_heat
from prefdesk_app.viewers.clock import time_words
from prefdesk_app.viewers.sound.waveform import Waveform, paint_waveform
from prefdesk_app.widgets.charts.curves import downsample, finite, ticks

RULER = 20
MAX_CURVES = 8
_HUES = (220, 28, 150, 330, 265, 185, 55, 0)
_SOUND = "Sound"
_LEAST_PEAK = 0.02  # that fills a lane, so that hiss does not look like sound
_CLOCK_TICKS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600)


class Lanes:
    """Paints one timeline's lanes, on the scales that all of a stage's share."""

    def __init__(self, context: ViewerContext) -> None:
        self._context = context
        self._clip: Clip | None = None
        self._curves: dict[str, list[tuple[NDArray[Any], NDArray[Any]]]] = {}
        self.waveform: Waveform | None = None
        self.is_sounding = False

    @property
    def count(self) -> int:
        return len(self._curves) + (self.waveform is not None)

    def set_clip(self, clip: Clip | None) -> None:
        self._clip = clip
        self._curves = {
            name: [finite(times, column.astype(float)) for column in rows.T[:MAX_CURVES]]
            for name, (times, rows) in (clip.signals if clip else {}).items()
        }
        values = {n: numpy.concatenate([v for _, v in c]) for n, c in self._curves.items()}
        self._context.extents[id(self)] = {
            n: (v.min(), v.max()) for n, v in values.items() if len(v)
        }

    def set_waveform(self, waveform: Waveform | None) -> None:
        self.waveform = waveform
        self._context.extents[id(self), _SOUND] = {_SOUND: (0, waveform.peak)} if waveform else {}

    def painted(self, timeline: QWidget, heatmap: Heatmap) -> QPixmap:
        assert self._clip is not None
        font = timeline.font()
        font.setPointSizeF(font.pointSizeF() * 0.78)
        pixmap = QPixmap(timeline.size() * timeline.devicePixelRatio())
        pixmap.setDevicePixelRatio(timeline.devicePixelRatio())
        pixmap.fill(Qt.GlobalColor.transparent)
        width = timeline.width()
        height = (timeline.height() - RULER) / max(self.count, 1)
        right = min(max(self._x_of(self._clip.duration, width), 0), width - 1)
        lanes = [QRectF(0, RULER + n * height, right, height - 2) for n in range(self.count or 1)]
        with QPainter(pixmap) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setFont(font)
            self._paint_ruler(painter, width)
            for lane in lanes:
                painter.fillRect(lane, QColor(colours().chip))
            captions = []
            if self.waveform and right >= 1:
                captions.append((lanes[-1], self._paint_sound(painter, lanes[-1], self.waveform)))
            if not self._clip.times and right < width / 2:  # or a far shorter side looks empty
                end = time_words(self._clip.duration, self._clip.duration, 2)
                painter.setPen(QColor(colours().muted))
                painter.drawText(QPointF(right + 8, RULER + height / 2), f"Ends at {end}")
            for lane, name in zip(lanes, self._curves, strict=False):
                captions.append((lane, self._paint_signal(painter, lane, name, width)))
            painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
            for left, (end_x, value) in self._heat_columns(heatmap, width).items():
                area = QRectF(left, RULER, end_x - left, timeline.height() - RULER)
                paint_heat(painter, area, value)
            for lane, words in captions:
                if words:
                    _paint_caption(painter, lane, words)
        return pixmap

    def _heat_columns(self, heatmap: Heatmap, width: int) -> dict[int, tuple[int, float]]:
        """By left edge, a right edge and a value. Of units within one pixel the strongest shows."""
        times = numpy.array([region.time or (0, 0) for region, _ in heatmap]).reshape(-1, 2)
        edges = self._x_of(times, width).round().clip(-1, width).astype(int).tolist()
        columns: dict[int, tuple[int, float]] = {}
        for (left, right), (region, value) in zip(edges, heatmap, strict=True):
            end, strongest = columns.get(left, (left + 1, 0.0))
            if region.time and right >= 0:
                columns[left] = max(end, right), max(strongest, value, key=abs)
        return columns

    def _x_of(self, time: Any, width: int) -> Any:
        start, end = self._context.clock.view
        return (time - start) / (end - start or 1) * (width - 1)

    def _extent(self, name: str) -> tuple[float, float]:
        ends = [end for extents in self._context.extents.values() for end in extents.get(name, ())]
        return min(ends, default=0), max(ends, default=0)

    def _paint_ruler(self, painter: QPainter, width: int) -> None:
        duration = self._context.clock.duration
        start, end = self._context.clock.view
        most = max(width / (60 if duration < 60 else 80), 1)
        if duration >= 60 and (end - start) / most >= 1:
            gap = next((g for g in _CLOCK_TICKS if g >= (end - start) / most), _CLOCK_TICKS[-1])
            times = [float(time) for time in range(math.ceil(start / gap) * gap, int(end) + 1, gap)]
        else:
            times = ticks(start, end, most)
        digits = max(
            (len(f"{time:.3f}".rstrip("0").partition(".")[2]) for time in times), default=0
        )
        painter.setPen(QColor(colours().muted))
        for time in times:
            x = self._x_of(time, width)
            words = time_words(time, duration, digits)
            if x + 3 + painter.fontMetrics().horizontalAdvance(words) < width:
                painter.drawText(QPointF(x + 3, RULER - 6), words)
                painter.drawLine(QPointF(x, RULER - 6), QPointF(x, RULER - 1))
        if end - start < duration * 0.999:  # where the view lies in the whole
            shown = QRectF(start / duration * width, 0, max((end - start) / duration * width, 4), 2)
            painter.fillRect(QRectF(0, 0, width, 2), QColor(colours().line))
            painter.fillRect(shown, QColor(colours().muted))

    def _paint_sound(self, painter: QPainter, lane: QRectF, waveform: Waveform) -> str:
        """Returns the lane's caption, if it has one."""
        assert self._clip is not None
        theme = colours()
        start, end = self._context.clock.view
        pixels = round(lane.width() * painter.device().devicePixelRatio())
        levels = waveform.columns(start, min(end, self._clip.duration), pixels)
        levels /= max(self._extent(_SOUND)[1], _LEAST_PEAK)
        has_room = lane.height() > 80
        area = lane.adjusted(0, 18, 0, -18) if has_room else lane.adjusted(0, 2, 0, -2)
        paint_waveform(
            painter, area, levels, QColor(theme.accent if self.is_sounding else theme.muted)
        )
        if has_room and lane.width() > 140 and waveform.is_complete:
            level = f"peak {20 * math.log10(waveform.peak):z.0f} dB" if waveform.peak else "silent"
            length = time_words(waveform.sound.duration, waveform.sound.duration, 2)
            return f"{length} · {level}"
        return ""

    def _paint_signal(self, painter: QPainter, lane: QRectF, name: str, width: int) -> str:
        """Returns the lane's caption."""
        assert self._clip is not None
        rows = self._clip.signals[name][1]
        low, high = self._extent(name)
        text = painter.fontMetrics().height()
        for hue, (times, values) in zip(_HUES, self._curves[name], strict=False):
            first, last = times.searchsorted(self._context.clock.view)
            shown = slice(max(first - 1, 0), last + 1)
            when, value = downsample(times[shown], values[shown], width)
            shares = (value - low) / (high - low) if high > low else numpy.full(len(value), 0.5)
            heights = lane.bottom() - 2 - shares * max(lane.height() - text - 3, 4)
            lightness = 175 if QColor(colours().card).lightness() < 128 else 105
            painter.setPen(QPen(QColor.fromHsl(hue, 170, lightness), 1))
            points = zip(self._x_of(when, width).tolist(), heights.tolist(), strict=True)
            painter.drawPolyline(QPolygonF([QPointF(x, y) for x, y in points]))
        some = f" (first {MAX_CURVES} of {rows.shape[1]:,})" if rows.shape[1] > MAX_CURVES else ""
        return f"{name}{some} · {low:.3g} to {high:.3g}"


def _paint_caption(painter: QPainter, lane: QRectF, words: str) -> None:
    """On the lane's own colour, so that it can be read over a heatmap."""
    metrics = painter.fontMetrics()
    area = QRectF(lane.left(), lane.top(), metrics.horizontalAdvance(words) + 10, metrics.height())
    painter.fillRect(area.intersected(lane), QColor(colours().chip))
    painter.setPen(QColor(colours().muted))
    painter.drawText(area.bottomLeft() + QPointF(5, -2), words)
