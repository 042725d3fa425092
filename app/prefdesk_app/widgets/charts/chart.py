"""A card with axes over a run's steps: its marks, its crosshair, and zooming. Subclasses draw."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

import pyqtgraph
from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtGui import QColor, QKeyEvent, QMouseEvent, QPen, QResizeEvent, QWheelEvent
from PySide6.QtWidgets import QFrame

from prefdesk_app.theme import Colours, colours
from prefdesk_app.widgets.basics import ElidedLabel, Label, column, fill, restyle, row
from prefdesk_app.widgets.charts.curves import log_ticks, ticks
from prefdesk_app.widgets.charts.view_state import PlotViewState, Span

_DRAG = 6
_LABEL = 13  # pixels
_MAX_MARKS = 60
# For runs that are laid over the one on show: a colour, and dashes as they are drawn and written.
COMPARISON_STYLES = (
    ("good", [5, 3], "– –"),
    ("bad", [1, 2], "· · ·"),
    ("muted", [6, 2, 1, 2], "– · –"),
    ("text", [12, 3], "— —"),
)


@dataclass(frozen=True)
class StepMarker:
    """A vertical line at a step, such as an alarm or a change of settings."""

    step: int
    sign: str
    text: str
    colour: str = "muted"


def comparison_pen(index: int) -> QPen:
    colour, dashes, _ = COMPARISON_STYLES[index]
    pen: QPen = pyqtgraph.mkPen(getattr(colours(), colour), width=2, dash=dashes)
    return pen


class _Axis(pyqtgraph.AxisItem):  # type: ignore[misc]
    def __init__(self, side: str, *, share: bool = False) -> None:
        super().__init__(side)
        self._share = share
        self._whole = side == "bottom"
        self.log = False
        self._is_numbered = True
        self.setStyle(maxTickLevel=0, tickLength=0, hideOverlappingLabels=False, tickTextOffset=6)
        self.enableAutoSIPrefix(False)

    def set_numbered(self, is_numbered: bool) -> None:
        if is_numbered != self._is_numbered:  # `setTicks` always has it drawn anew
            self._is_numbered = is_numbered
            self.setTicks(None if is_numbered else [])

    def tickValues(self, low: float, high: float, pixels: float) -> list[tuple[float, list[float]]]:
        # A label nearer the edge than this would not be drawn.
        edge = 0 if self._whole else (high - low) * min(8 / max(pixels, 1), 0.2)
        ends = low + edge, high - edge, pixels / (56 if self._whole else 30)
        marks = log_ticks(*ends) if self.log else ticks(*ends, whole=self._whole)
        marks = [mark for mark in marks if not self._share or 0 <= round(mark, 9) <= 1]
        if len(marks) > 1:  # a squat plot has room for fewer than two
            marks = marks[
                :: math.ceil(_LABEL * (high - low) / max(pixels, 1) / (marks[1] - marks[0]))
            ]
        return [(1, marks)]

    def tickStrings(self, values: Sequence[float], *_: Any) -> list[str]:
        plain = [10**value if self.log else round(value, 12) + 0.0 for value in values]
        return [f"{value * 100:.6g}%" if self._share else f"{value:,.6g}" for value in plain]


class Chart(QFrame):
    """The base of the plots over a run's steps. A subclass has `redraw` and `readout`."""

    def __init__(
        self, title: str, view_state: PlotViewState | None = None, *, share: bool = False
    ) -> None:
        super().__init__()
        self.view_state = view_state or PlotViewState(self)
        self.last_step = 1
        self._share = share
        self._markers: Sequence[StepMarker] = ()
        self._lines: list[Any] = []
        self._pressed: float | None = None
        self._styled: Colours | None = None
        axes = {"left": _Axis("left", share=share), "bottom": _Axis("bottom")}
        self.view = view = pyqtgraph.PlotWidget(background=None, axisItems=axes, enableMenu=False)
        view.setAccessibleName(title)
        view.setStyleSheet("background: transparent")
        view.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        view.setMinimumSize(100, 60)
        view.setMouseEnabled(False, False)
        view.hideButtons()
        view.showGrid(y=True, alpha=0.7)
        view.getPlotItem().layout.setContentsMargins(0, 8, 14, 0)
        self.crosshair = pyqtgraph.InfiniteLine()
        self._band = pyqtgraph.LinearRegionItem(movable=False, pen=pyqtgraph.mkPen(None))
        for item in (self.crosshair, self._band):
            item.hide()
            view.addItem(item, ignoreBounds=True)
        view.viewport().installEventFilter(self)
        view.installEventFilter(self)
        self.title = ElidedLabel(title, "heading")
        self.latest = Label(look="muted")
        self.heading = row(self.title, None, self.latest, gap=8)
        fill(restyle(self, "look", "card"), column(self.heading, view, gap=2), 12, 8)
        self.view_state.changed.connect(self.redraw)
        self.view_state.pointed.connect(self._point)

    def redraw(self) -> None:
        raise NotImplementedError

    def readout(self, step: float | None) -> tuple[float | None, str]:
        """The drawn step that is nearest, and its value in words. Without one, the latest."""
        raise NotImplementedError

    @property
    def span(self) -> Span:
        return self.view_state.span or (-0.01 * self.last_step, 1.02 * self.last_step)

    def show_markers(self, marks: Sequence[StepMarker]) -> None:
        if marks != self._markers:
            self._markers = marks
            self._draw_markers()

    def frame(self, low: float, high: float, *, log: bool = False) -> None:
        high = high if low or high else 1
        room = (high - low) * 0.08 or abs(high) * 0.1 or 1.0
        low, high = low - room, high + room
        if self._share:
            low, high = max(low, -0.2), min(high, 1.2)
        axis = self.view.getAxis("left")
        # An axis that followed every new point would tremble, and be drawn anew each time.
        shown_low, shown_high = self.view.getViewBox().targetRange()[1]
        if log == axis.log and max(abs(low - shown_low), abs(high - shown_high)) < room / 2:
            low, high = shown_low, shown_high
        axis.log = log
        self.view.setRange(xRange=self.span, yRange=(low, high), padding=0)
        self._point()
        if self._styled == colours():
            return
        self._styled = colours()
        font = self.font()
        font.setPointSizeF(font.pointSizeF() * 0.85)
        for side in ("left", "bottom"):
            axis = self.view.getAxis(side)
            axis.setZValue(-1000)  # the grid goes under the curves
            axis.setPen(None)
            axis.setTickPen(colours().line)
            axis.setTextPen(colours().muted)
            axis.setTickFont(font)
        tint = QColor(colours().accent)
        tint.setAlpha(40)
        self._band.setBrush(tint)
        self.crosshair.setPen(colours().faint)
        self._draw_markers()

    def resizeEvent(self, _: QResizeEvent) -> None:
        self.redraw()

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.StyleChange and self.isVisible():
            self.redraw()
        super().changeEvent(event)

    def eventFilter(self, _: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Leave:
            self.view_state.point(None)
        elif isinstance(event, QMouseEvent):
            self._mouse(event)
            return True
        elif isinstance(event, QWheelEvent):
            # The plain wheel is for the page that the plots scroll in.
            event.setAccepted(bool(event.modifiers() & Qt.KeyboardModifier.ControlModifier))
            if event.isAccepted():
                factor = 0.8 ** (event.angleDelta().y() / 120)
                self.view_state.zoom_by(factor, self._step_at(event.position().x()), self.last_step)
            return True
        elif isinstance(event, QKeyEvent) and event.type() == QEvent.Type.KeyPress:
            return self._key(event)
        return False

    def _mouse(self, event: QMouseEvent) -> None:
        x = event.position().x()
        kind = event.type()
        view_state = self.view_state
        dragged = self._pressed is not None and abs(x - self._pressed) > _DRAG
        ends = sorted(
            min(max(self._step_at(at), 0), self.last_step) for at in (self._pressed or x, x)
        )
        if kind == QEvent.Type.MouseMove:
            view_state.point(self._step_at(x))
            self._band.setRegion(ends)
            self._band.setVisible(dragged)
            near = [
                m.text for m in self._markers if abs(self._x_of(m.step) - x) <= _DRAG and m.text
            ]
            self.view.setToolTip(
                "".join(f"<p>{escape(x)}</p>" for text in near for x in text.splitlines())
            )
        elif event.button() != Qt.MouseButton.LeftButton:
            return
        elif kind == QEvent.Type.MouseButtonPress:
            self._pressed = x
        elif kind == QEvent.Type.MouseButtonDblClick:
            view_state.zoom(None)
        elif self._pressed is not None:
            self._pressed = None
            self._band.hide()
            if dragged:
                view_state.zoom((ends[0], ends[1]))
            elif (step := self.readout(self._step_at(x))[0]) is not None:
                view_state.picked.emit(round(step))

    def _key(self, event: QKeyEvent) -> bool:
        by = {Qt.Key.Key_Left: -1, Qt.Key.Key_Right: 1}.get(Qt.Key(event.key()))
        factor = {"+": 0.5, "=": 0.5, "-": 2, "0": math.inf}.get(event.text())
        if by:
            self.view_state.stepped.emit(by)
        elif factor == math.inf:
            self.view_state.zoom(None)
        elif factor:
            chosen = (mark.step for mark in self._markers if not mark.sign)
            self.view_state.zoom_by(factor, next(chosen, sum(self.span) / 2), self.last_step)
        return bool(by or factor)

    def _step_at(self, x: float) -> float:
        return float(self.view.getViewBox().mapSceneToView(self.view.mapToScene(round(x), 0)).x())

    def _x_of(self, step: float) -> float:
        return float(self.view.getViewBox().mapViewToScene(pyqtgraph.Point(step, 0)).x())

    def _point(self) -> None:
        pointer = self.view_state.pointer
        step, words = self.readout(pointer)
        is_shown = pointer is not None and step is not None
        self.crosshair.setVisible(is_shown)
        if is_shown:
            self.crosshair.setValue(step)
        self.latest.setText(f"{words} at {step:,.0f}" if is_shown else words)

    def _draw_markers(self) -> None:
        for line in self._lines:
            self.view.removeItem(line)
        self._lines = []
        for mark in self._markers[-_MAX_MARKS:]:
            colour = getattr(colours(), mark.colour)
            pen = pyqtgraph.mkPen(colour, dash=[4, 4] if mark.sign else None)
            sign = {"position": 0.85, "color": colour, "anchors": [(0, 0.5)] * 2}
            line = pyqtgraph.InfiniteLine(
                mark.step, pen=pen, label=mark.sign or None, labelOpts=sign
            )
            line.setZValue(-10)
            self.view.addItem(line, ignoreBounds=True)
            self._lines.append(line)
