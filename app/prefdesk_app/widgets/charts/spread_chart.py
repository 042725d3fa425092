"""The mean curves of several sets of runs, each in a band of one standard deviation."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy
import pyqtgraph
from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QColor, QPainter, QPen, QPixmap
from PySide6.QtWidgets import QWidget

from prefdesk.recipes.plots import PlotSpec
from prefdesk.runs.sweeps.spread import Curve, Spread, spread_of
from prefdesk_app.theme import colours
from prefdesk_app.widgets.basics import Label, fill, row
from prefdesk_app.widgets.charts.chart import Chart
from prefdesk_app.widgets.charts.curves import Floats, moving_average, nearest
from prefdesk_app.widgets.charts.view_state import PlotViewState

# A colour of the theme, and its dashes.
LINE_STYLES = (
    ("accent", None),
    ("second", [5, 3]),
    ("good", [1, 2]),
    ("third", [6, 2, 1, 2]),
    ("bad", [9, 2]),
    ("muted", [4, 2, 1, 2, 1, 2]),
)
SWATCH = QSize(30, 10)
_FEW_POINTS = 10
_MOST_POINTS = 500


class Line(NamedTuple):
    """The curves of runs that are drawn as one, and its place in `LINE_STYLES`."""

    curves: Sequence[Curve]
    style: int


def line_pen(style: int, *, faint: bool = False) -> QPen:
    name, dashes = LINE_STYLES[style]
    colour = QColor(getattr(colours(), name))
    colour.setAlpha(150 if faint else 255)
    pen: QPen = pyqtgraph.mkPen(colour, width=1 if faint else 2, dash=dashes)
    return pen


def swatch(style: int | None, pixel_ratio: float) -> QPixmap:
    """A sample of a line, for a legend. Without a style it is blank."""
    pixmap = QPixmap(SWATCH * pixel_ratio)
    pixmap.setDevicePixelRatio(pixel_ratio)
    pixmap.fill(Qt.GlobalColor.transparent)
    if style is not None:
        with QPainter(pixmap) as painter:
            painter.setPen(line_pen(style))
            painter.drawLine(0, SWATCH.height() // 2, SWATCH.width(), SWATCH.height() // 2)
    return pixmap


class SpreadChart(Chart):
    """The chart of one metric for a group of runs.

    A line is thin at the steps that only some of its runs have reached, since its mean can jump
    where one of them ends.
    """

    def __init__(self, spec: PlotSpec, view_state: PlotViewState) -> None:
        self.spec = spec
        self.spreads: dict[int, Spread] = {}  # by style
        self._curves: Sequence[Line] = ()
        self._smoothing: float | None = None
        self._items: list[Any] = []
        self._readouts = [_Readout(style) for style in range(len(LINE_STYLES))]
        super().__init__(spec.title, view_state, share=spec.share)
        for readout in self._readouts:
            self.heading.insertWidget(self.heading.indexOf(self.latest), readout)
        view_state.pointed.connect(self._show_readouts)

    def show_lines(self, lines: Sequence[Line]) -> None:
        self._curves = lines
        ends = (steps[-1] for line in lines for steps, _ in line.curves if len(steps))
        self.last_step = max(round(max(ends, default=1)), 1)
        self._smoothing = None
        self.redraw()

    def readout(self, step: float | None) -> tuple[float | None, str]:
        """Each line has a `_Readout` of its own for its value."""
        if step is None or not self.spreads:
            return None, ""
        steps = (spread.steps[nearest(spread.steps, step)] for spread in self.spreads.values())
        return min(steps, key=lambda each: abs(each - step)), ""

    def redraw(self) -> None:
        smoothing = 0 if self.spec.exact else self.view_state.smoothing
        if smoothing != self._smoothing:
            self._smoothing = smoothing
            spreads = {
                line.style: spread_of([_trend(c, smoothing) for c in line.curves], _MOST_POINTS)
                for line in self._curves
            }
            self.spreads = {style: each for style, each in spreads.items() if len(each.steps)}
        for item in self._items:
            self.view.removeItem(item)
        self._items = []
        heights = numpy.concatenate([[], *(self._draw(*each) for each in self.spreads.items())])
        for item in self._items:
            self.view.addItem(item, ignoreBounds=True)
        self.view.getAxis("left").set_numbered(bool(len(heights) or self.spec.share))
        self.frame(*((heights.min(), heights.max()) if len(heights) else (0, 1)))
        self._show_readouts()

    def _draw(self, style: int, spread: Spread) -> Floats:
        """Gives the heights that are in view."""
        steps, mean, sd, runs = spread
        colour = QColor(getattr(colours(), LINE_STYLES[style][0]))
        is_whole = runs == runs.max()
        whole = numpy.where(is_whole, mean, numpy.nan)
        # With one more point at each end, so that it meets the rest of the line.
        is_partial = numpy.convolve(~is_whole, numpy.ones(3))[1:-1] > 0
        partial = numpy.where(is_partial, mean, numpy.nan)
        for values, pen in ((whole, line_pen(style)), (partial, line_pen(style, faint=True))):
            if numpy.isfinite(values).any():
                self._items.append(
                    pyqtgraph.PlotCurveItem(
                        steps, values, pen=pen, connect="finite", antialias=True
                    )
                )
        if len(steps) < _FEW_POINTS:
            self._items.append(
                pyqtgraph.ScatterPlotItem(steps, mean, size=6, pen=None, brush=colour)
            )
        low, high = mean - numpy.nan_to_num(sd), mean + numpy.nan_to_num(sd)
        if (has_sd := runs > 1).any():
            tint = QColor(colour)
            tint.setAlpha(36)
            edges = (pyqtgraph.PlotCurveItem(steps[has_sd], end[has_sd]) for end in (low, high))
            band = pyqtgraph.FillBetweenItem(*edges, brush=tint)
            band.setZValue(-20)
            self._items.append(band)
        seen = slice(max(nearest(steps, self.span[0]) - 1, 0), nearest(steps, self.span[1]) + 2)
        return numpy.concatenate([low[seen], high[seen]])

    def _show_readouts(self) -> None:
        step = self.readout(self.view_state.pointer)[0]
        for style, readout in enumerate(self._readouts):
            spread = self.spreads.get(style)
            if spread and step is not None and spread.steps[0] <= step <= spread.steps[-1]:
                readout.show_text(self._words(spread, step))
            else:
                readout.hide()

    def _words(self, spread: Spread, step: float) -> str:
        most = spread.runs.max()
        place = nearest(spread.steps, step)
        mean, sd, runs = spread.mean[place], spread.sd[place], spread.runs[place]
        if self.spec.share:
            words = f"{mean:.0%}", f"{sd:.0%}"
        elif abs(mean) >= 100:
            words = f"{mean:,.0f}", f"{sd:,.0f}"
        else:
            words = f"{mean:z.3g}", f"{sd:.2g}"
        text = " ± ".join(words) if runs > 1 else words[0]
        return text if runs == most else f"{text} ({runs} of {most})"


class _Readout(QWidget):
    """A line's swatch, and its value at the crosshair."""

    def __init__(self, style: int) -> None:
        super().__init__()
        self._style = style
        self._swatch = Label()
        self._text = Label(look="hint")
        self.setMinimumWidth(1)  # six of them must not widen the window
        fill(self, row(self._swatch, self._text, gap=4))
        self.hide()

    def show_text(self, text: str) -> None:
        self._swatch.setPixmap(swatch(self._style, self.devicePixelRatio()))
        self._text.setText(text)
        self.show()


def _trend(curve: Curve, smoothing: float) -> Curve:
    """Each run is smoothed first, so that the band shows how runs differ, and not their noise."""
    if not smoothing or len(curve[0]) < _FEW_POINTS:
        return curve
    return moving_average(*curve, _MOST_POINTS, smoothing)
