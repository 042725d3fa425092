"""A live curve, with those of other runs laid over it."""

from collections.abc import Mapping, Sequence

import numpy
import pyqtgraph
from PySide6.QtCore import Qt
from PySide6.QtGui import QColor

from prefdesk.recipes.plots import PlotSpec
from prefdesk_app.theme import colours
from prefdesk_app.widgets.basics import Label
from prefdesk_app.widgets.charts.chart import COMPARISON_STYLES, Chart, comparison_pen
from prefdesk_app.widgets.charts.curves import (
    Floats,
    downsample,
    finite,
    moving_average,
    nearest,
    within,
)
from prefdesk_app.widgets.charts.view_state import PlotViewState

Curves = Mapping[str, tuple[Floats, Floats]]
NOTHING = (numpy.empty(0), numpy.empty(0))
_FEW_POINTS = 10


class Plot(Chart):
    """The chart of one metric, raw and smoothed, as its `PlotSpec` describes it."""

    def __init__(self, spec: PlotSpec, view_state: PlotViewState | None = None) -> None:
        self.spec = spec
        self._curves: Curves = {}
        self._own = NOTHING
        self._others = list[tuple[Floats, Floats]]()
        super().__init__(spec.title, view_state, share=spec.share)
        self.raw, self.trend, self._baseline, *self.beside = (
            pyqtgraph.PlotCurveItem(antialias=True) for _ in range(3 + len(COMPARISON_STYLES))
        )
        self.dots = pyqtgraph.ScatterPlotItem(antialias=True)
        self._bars = pyqtgraph.ErrorBarItem(x=numpy.empty(0), y=numpy.empty(0))
        for item in (*self.beside, self.raw, self.trend, self._baseline, self._bars, self.dots):
            self.view.addItem(item, ignoreBounds=True)  # `frame` sets the ranges
        self._legend = Label()
        if spec.baselines or spec.rival:
            self.heading.addWidget(self._legend)

    def show_curves(self, curves: Curves, last_step: int, beside: Sequence[Curves] = ()) -> None:
        self._curves = curves
        self.last_step = last_step
        self._own, *self._others = (
            finite(*each.get(self.spec.metric, NOTHING)) for each in (curves, *beside)
        )
        self.redraw()

    def readout(self, step: float | None) -> tuple[float | None, str]:
        steps, values = self._own
        if not len(steps):
            return None, ""
        index = -1 if step is None else nearest(steps, step)
        return steps[index], self._words(values[index])

    def redraw(self) -> None:
        theme = colours()
        spec = self.spec
        smoothing = 0 if spec.exact else self.view_state.smoothing
        # A curve that goes below 0 has no log scale.
        rival = finite(*self._curves.get(spec.rival[0], NOTHING)) if spec.rival else NOTHING
        drawn = [values for _, values in (self._own, rival, *self._others) if len(values)]
        log = self.view_state.log and not spec.share and all(v.min() >= 0 < v.max() for v in drawn)
        (steps, values), *others = (self._seen(*each, log) for each in (self._own, *self._others))
        few = len(values) < _FEW_POINTS or bool(spec.band)
        pixels = max(round(self.view.width() * self.devicePixelRatio()), 100)
        # Two points are kept of each bin, so this draws about one stroke to a column of pixels.
        kept = downsample(steps, values, pixels // 2)
        faded = QColor(theme.accent)
        faded.setAlpha(80 if smoothing else 255)
        strong = pyqtgraph.mkPen(theme.accent, width=2)
        # Smoothing the edges of a dense zigzag is slow, and cannot be seen.
        quick = {"antialias": len(values) < pixels, "skipFiniteCheck": True}
        self.raw.setData(
            *kept, pen=strong if few or spec.exact else pyqtgraph.mkPen(faded), **quick
        )
        if few or self.dots.isVisible():
            self.dots.setData(*kept if few else NOTHING, size=6, pen=None, brush=theme.accent)
            self.dots.setVisible(few)
        smooth = self._smoothed(steps, values, pixels) if smoothing and not few else NOTHING
        self.trend.setData(*smooth, pen=strong)
        extent = [kept[1]]
        for index, item in enumerate(self.beside):
            item.setVisible(index < len(others))
            if index < len(others):
                line = downsample(*others[index], pixels // 3)
                if smoothing and len(line[0]) >= _FEW_POINTS:
                    line = self._smoothed(*others[index], pixels)
                item.setData(*line, pen=comparison_pen(index))
                extent.append(line[1])
        for item, wanted in ((self._bars, spec.band), (self._baseline, spec.baselines)):
            item.setVisible(bool(wanted and len(values)))
        if len(values):
            extent += self._draw_comparisons()
        if spec.rival:
            extent.append(self._draw_rival(spec.rival[1], *self._seen(*rival, log), pixels))
        heights = numpy.concatenate(extent)
        # Until there is a point, any numbers on its axis would be made up.
        self.view.getAxis("left").set_numbered(bool(len(heights) or spec.share))
        self.frame(*((heights.min(), heights.max()) if len(heights) else (0, 1)), log=log)

    def _smoothed(self, steps: Floats, values: Floats, pixels: int) -> tuple[Floats, Floats]:
        cuts = steps.searchsorted(sorted(self.view_state.breaks), "right")
        parts = zip(numpy.split(steps, cuts), numpy.split(values, cuts), strict=True)
        trends = (
            moving_average(*part, pixels // 6, self.view_state.smoothing)
            for part in parts
            if len(part[0])
        )
        joined, smooth = map(numpy.concatenate, zip(*trends, strict=True))
        return joined, smooth

    def _seen(self, steps: Floats, values: Floats, log: bool) -> tuple[Floats, Floats]:
        steps, values = within(steps, values, self.span)
        return (steps[values > 0], numpy.log10(values[values > 0])) if log else (steps, values)

    def _draw_comparisons(self) -> list[Floats]:
        """Its interval and its baseline. Gives their heights."""
        theme = colours()
        spec = self.spec
        heights = []
        if spec.band:
            (steps, values) = self._own
            faded = QColor(theme.accent)
            faded.setAlpha(80)
            low, high = heights = [self._curves[name][1] for name in spec.band]
            pen = pyqtgraph.mkPen(faded, width=3)
            self._bars.setData(x=steps, y=values, bottom=values - low, top=high - values, pen=pen)
        levels = [
            (x, name)
            for metric, name in spec.baselines
            for x in self._curves.get(metric, NOTHING)[1][-1:]
        ]
        if levels:
            height, name = max(levels, key=lambda each: each[0])
            level = numpy.full(2, height)
            dashes = pyqtgraph.mkPen(theme.second, width=2, style=Qt.PenStyle.DashLine)
            self._baseline.setData(numpy.array([0.0, self.last_step]), level, pen=dashes)
            self._legend.setText(f"  - - {name} {self._words(level[0])}")
            self._legend.setStyleSheet(f"color: {theme.second}")
            heights.append(level)
        return heights

    def _draw_rival(self, name: str, steps: Floats, values: Floats, pixels: int) -> Floats:
        """Gives its heights."""
        if len(steps) == 1 and not self.spec.exact:  # a line of one point cannot be seen
            steps, values = numpy.array([0.0, self.last_step]), values.repeat(2)
        if self.view_state.smoothing and not self.spec.exact and len(steps) >= _FEW_POINTS:
            steps, values = self._smoothed(steps, values, pixels)
        dashes = pyqtgraph.mkPen(colours().second, width=2, style=Qt.PenStyle.DashLine)
        self._baseline.setData(*downsample(steps, values, pixels // 3), pen=dashes)
        self._baseline.setVisible(bool(len(steps)))
        self._legend.setText(f"  - - {name}" if len(steps) else "")
        self._legend.setStyleSheet(f"color: {colours().second}")
        return values

    def _words(self, value: float) -> str:
        if self.spec.share:
            return f"{value:.0%}"
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
