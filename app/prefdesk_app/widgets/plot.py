"""A live curve in a card."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy
import pyqtgraph
from PySide6.QtCore import QEvent, Qt
from PySide6.QtGui import QColor, QResizeEvent
from PySide6.QtWidgets import QFrame

from prefdesk_app.theme import Colours, colours
from prefdesk_app.widgets.basics import Label, Line, column, fill, restyle, row
from prefdesk_app.widgets.curves import Floats, finite, thin, ticks, trend

Curves = Mapping[str, tuple[Floats, Floats]]
_NOTHING = (numpy.empty(0), numpy.empty(0))
_FEW_POINTS = 10


@dataclass(frozen=True)
class PlotSpec:
    metric: str
    title: str
    share: bool = False  # shown as a percentage
    band: tuple[str, str] | None = None  # the metrics of its interval
    baseline: tuple[str, str] | None = None  # a metric to compare with, and what to call it


class _Axis(pyqtgraph.AxisItem):  # type: ignore[misc]
    def __init__(self, side: str, *, share: bool = False) -> None:
        super().__init__(side)
        self._share, self._whole = share, side == "bottom"
        self.setStyle(maxTickLevel=0, tickLength=0, hideOverlappingLabels=False, tickTextOffset=6)
        self.enableAutoSIPrefix(False)

    def tickValues(self, low: float, high: float, pixels: float) -> list[tuple[float, list[float]]]:
        # A label nearer the edge than this would not be drawn.
        edge = 0 if self._whole else (high - low) * min(8 / max(pixels, 1), 0.2)
        most = pixels / (56 if self._whole else 30)
        return [(1, ticks(low + edge, high - edge, most, whole=self._whole))]

    def tickStrings(self, values: Sequence[float], *_: Any) -> list[str]:
        rounded = [round(value, 12) + 0.0 for value in values]
        return [f"{value:.0%}" if self._share else f"{value:,.6g}" for value in rounded]


class Plot(QFrame):
    def __init__(self, spec: PlotSpec) -> None:
        super().__init__()
        self.spec = spec
        self._shown: tuple[Curves, int] = ({}, 1)
        axes = {"left": _Axis("left", share=spec.share), "bottom": _Axis("bottom")}
        self._view = pyqtgraph.PlotWidget(background=None, axisItems=axes, enableMenu=False)
        self._view.setAccessibleName(spec.title)
        self._view.setStyleSheet("background: transparent")
        self._view.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self._view.setMinimumSize(100, 70)
        self._view.setMouseEnabled(False, False)
        self._view.hideButtons()
        self._view.showGrid(y=True, alpha=0.7)
        self._view.getPlotItem().layout.setContentsMargins(0, 8, 14, 0)
        self.raw, self._trend, self._baseline = (
            pyqtgraph.PlotCurveItem(antialias=True) for _ in range(3)
        )
        self.dots = pyqtgraph.ScatterPlotItem(antialias=True)
        self._styled: Colours | None = None
        self._bars = pyqtgraph.ErrorBarItem(x=numpy.empty(0), y=numpy.empty(0))
        for item in (self.raw, self._trend, self._baseline, self._bars, self.dots):
            self._view.addItem(item)
        self.latest, self._legend = Label(look="muted"), Label()
        heading = row(Line(spec.title, "heading"), None, self.latest, gap=8)
        if spec.baseline:
            heading.addWidget(self._legend)
        fill(restyle(self, "look", "card"), column(heading, self._view, gap=2), 12, 10)

    def show_curves(self, curves: Curves, last_step: int) -> None:
        self._shown = curves, last_step
        theme, spec = colours(), self.spec
        steps, values = finite(*curves.get(spec.metric, _NOTHING))
        few = len(values) < _FEW_POINTS or bool(spec.band)
        pixels = max(round(self._view.width() * self.devicePixelRatio()), 100)
        kept = thin(steps, values, pixels)
        faded = QColor(theme.accent)
        faded.setAlpha(80)
        pen = pyqtgraph.mkPen(theme.accent, width=2) if few else pyqtgraph.mkPen(faded)
        # Smoothing the edges of a dense zigzag is slow, and cannot be seen.
        self.raw.setData(*kept, pen=pen, antialias=len(values) < pixels, skipFiniteCheck=True)
        if few or self.dots.isVisible():
            self.dots.setData(*kept if few else _NOTHING, size=6, pen=None, brush=theme.accent)
            self.dots.setVisible(few)
        smooth = _NOTHING if few else trend(steps, values, pixels // 6)
        self._trend.setData(*smooth, pen=pyqtgraph.mkPen(theme.accent, width=2))
        self.latest.setText(self._words(values[-1]) if len(values) else "")
        extent = [kept[1]]
        if spec.band and len(values):
            low, high = (curves[name][1] for name in spec.band)
            pen = pyqtgraph.mkPen(faded, width=3)
            self._bars.setData(x=steps, y=values, bottom=values - low, top=high - values, pen=pen)
            extent += [low, high]
        if spec.baseline and len(values):
            level = curves[spec.baseline[0]][1][-1]
            dashes = pyqtgraph.mkPen(theme.second, width=2, style=Qt.PenStyle.DashLine)
            self._baseline.setData(numpy.array([0.0, last_step]), numpy.full(2, level), pen=dashes)
            self._legend.setText(f"  - - {spec.baseline[1]} {self._words(level)}")
            self._legend.setStyleSheet(f"color: {theme.second}")
            extent.append(numpy.array([level]))
        self._frame(numpy.concatenate(extent), last_step)

    def resizeEvent(self, _: QResizeEvent) -> None:
        self.show_curves(*self._shown)

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.StyleChange and self.isVisible():
            self.show_curves(*self._shown)
        super().changeEvent(event)

    def _frame(self, values: Floats, last_step: int) -> None:
        low, high = (values.min(), values.max()) if len(values) else (0.0, 1.0)
        room = (high - low) * 0.08 or abs(high) * 0.1 or 1.0
        self._view.setRange(
            xRange=(-0.01 * last_step, 1.02 * last_step),
            yRange=(low - room, high + room),
            padding=0,
        )
        if self._styled == colours():
            return
        self._styled, font = colours(), self.font()
        font.setPointSizeF(font.pointSizeF() * 0.85)
        for side in ("left", "bottom"):
            axis = self._view.getAxis(side)
            axis.setZValue(-1000)  # the grid goes under the curves
            axis.setPen(None)
            axis.setTickPen(colours().line)
            axis.setTextPen(colours().muted)
            axis.setTickFont(font)

    def _words(self, value: float) -> str:
        if self.spec.share:
            return f"{value:.0%}"
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
