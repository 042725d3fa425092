"""A run's plots, with the bar that says how they are looked at."""

from collections.abc import Sequence
from functools import partial, reduce
from itertools import groupby

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QCheckBox, QMenu, QWidget

from prefdesk.recipes.method import method_of
from prefdesk.recipes.plots import further_plots, term_plots
from prefdesk.runs.state.status import Status
from prefdesk.runs.watching import RunView
from prefdesk_app.pages.runs.detail.plots import PlotGrid
from prefdesk_app.pages.runs.detail.win_rate import WinRateChart
from prefdesk_app.theme import colours
from prefdesk_app.widgets.basics import ElidedLabel, Label, button, column, fill, row
from prefdesk_app.widgets.charts.chart import COMPARISON_STYLES, StepMarker
from prefdesk_app.widgets.charts.plot import Plot
from prefdesk_app.widgets.charts.view_state import PlotViewState
from prefdesk_app.widgets.fields import ComboBox

SMOOTHING = {"0": "No smoothing", "0.05": "Light smoothing", "0.2": "Smoothed"}
_SIGNS = {"change": "Δ", "forked": "»", "resumed": "▸", "retrained": "↻"}
_HINT = "Click a step to read it. Drag to zoom."


class PlotBoard(QWidget):
    """Owns all of a run's plots, with the controls for smoothing, scale and comparison."""

    compared = Signal(tuple)

    def __init__(self) -> None:
        super().__init__()
        self.view_state = view_state = PlotViewState(self)
        self._drawn: object = None
        self._held: Sequence[object] = ()  # what is drawn, so that its ids stay its own
        self._view: RunView | None = None
        self._others: Sequence[str] = ()
        self.win_rate = WinRateChart(view_state)
        self.win_rate.view.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        # The last two are shown in the tabs below.
        self.main, self.terms, self.further = (
            PlotGrid(view_state, least) for least in (0, 130, 130)
        )
        self.smoothing = ComboBox("Smoothing", SMOOTHING)
        self.log = QCheckBox("Log scale")
        self.smoothing.setMinimumWidth(150)
        self.smoothing.choose(str(view_state.smoothing))
        self.smoothing.activated.connect(lambda: view_state.smooth(float(self.smoothing.value)))
        self.log.toggled.connect(view_state.set_log)
        self.unzoom = button("Show all steps", lambda: view_state.zoom(None), "link")
        self.unzoom.hide()
        view_state.changed.connect(lambda: self.unzoom.setVisible(view_state.span is not None))
        self.menu = QMenu(self)
        self.menu.aboutToShow.connect(self._fill_menu)
        self.compare = button("Compare ▾", self._pop_up, "link")
        self.legend = [Label() for _ in range(1 + len(COMPARISON_STYLES))]
        self._hint = ElidedLabel(_HINT, "hint")
        bar = row(
            *self.legend,
            self._hint,
            self.unzoom,
            self.compare,
            self.log,
            self.smoothing,
            gap=12,
            grow=self._hint,
        )
        layout = column(self.win_rate, self.main, gap=10)
        layout.setStretch(0, 3)
        layout.setStretch(1, 2)
        fill(self, column(bar, layout, gap=6, grow=layout))

    @property
    def by_metric(self) -> dict[str, Plot]:
        return self.main.plots | self.terms.plots | self.further.plots

    def show_run(self, view: RunView, statuses: Sequence[Status]) -> None:
        if self._view and self._view.status.name != view.status.name:
            self.view_state.zoom(None)
        self._view = view
        status = view.status
        runs = (view, *view.beside)
        self._others = [
            s.name
            for s in reversed(statuses)
            if s.method == status.method and s.name != status.name
        ]
        self.compare.setVisible(bool(self._others or view.beside))
        last = max(run.status.steps or 1 for run in runs)
        self.view_state.breaks = [
            e.step for e in view.events if e.kind in ("change", "forked") and e.step
        ]
        drawn = status.name, last, [(id(run.curves), id(run.review)) for run in runs], colours()
        if drawn != self._drawn:
            self._drawn = drawn
            self._held = runs
            self._draw(view, last)
        marks = _markers(view)
        for chart in (self.win_rate, *self.by_metric.values()):
            chart.show_markers(marks)

    def _draw(self, view: RunView, last: int) -> None:
        status = view.status
        every = view.recipe.get("audit_every", 0)
        first = status.forked or every  # a fork is audited where it starts
        awaited = status.active and 0 < every <= (status.steps or 0) and status.step <= first
        method = method_of(status.method)
        # A control run has its labels to show, long before its first audit.
        audited = bool(view.review.audits) or (awaited and method.makes != "queries")
        self.win_rate.setVisible(audited)
        self.win_rate.show_run(view, last)
        main = method.main_plots(view.curves, audited=audited)
        for grid, places in (
            (self.main, main),
            (self.terms, term_plots(view.curves)),
            (self.further, further_plots(view.curves, main, method.more_plots)),
        ):
            grid.show_curves(places, view.curves, last, [other.curves for other in view.beside])
        names = [run.status.name for run in (view, *view.beside)] if view.beside else []
        looks = [("accent", "—"), *((colour, sign) for colour, _, sign in COMPARISON_STYLES)]
        for index, (label, (colour, sign)) in enumerate(zip(self.legend, looks, strict=True)):
            label.setVisible(index < len(names))
            label.setText(f"{sign} {names[index][:24]}" if index < len(names) else "")
            label.setStyleSheet(f"color: {getattr(colours(), colour)}")
        self._hint.setText("" if names else _HINT)

    def _pop_up(self) -> None:
        self.menu.popup(self.compare.mapToGlobal(self.compare.rect().bottomLeft()))

    def _fill_menu(self) -> None:
        assert self._view is not None
        chosen = self._view.focus.beside
        self.menu.clear()
        for name in dict.fromkeys([*chosen, *self._others]):
            action = self.menu.addAction(name)
            action.setCheckable(True)
            action.setChecked(name in chosen)
            action.setEnabled(name in chosen or len(chosen) < len(COMPARISON_STYLES))
            after = tuple(x for x in chosen if x != name) if name in chosen else (*chosen, name)
            action.triggered.connect(partial(self._compare, after))

    def _compare(self, names: tuple[str, ...], *_: object) -> None:
        self.compared.emit(names)


def _joined(one: StepMarker, other: StepMarker) -> StepMarker:
    signs = "".join(dict.fromkeys(one.sign + other.sign))
    return StepMarker(one.step, signs, f"{one.text}\n{other.text}", other.colour)


def _markers(view: RunView) -> list[StepMarker]:
    marks = [
        StepMarker(event.step, _SIGNS[event.kind], event.text)
        for event in view.events
        if event.kind in _SIGNS and event.step is not None
        if event.step or event.kind == "change"  # a clone has nothing before it
    ]
    marks += [StepMarker(alarm["step"], "!", alarm["text"], "second") for alarm in view.alarms]
    # Those of one step share a line.
    steps = groupby(sorted(marks, key=lambda mark: mark.step), lambda mark: mark.step)
    marks = [reduce(_joined, some) for _, some in steps]
    if view.focus.step is not None and view.rollouts and not view.focus.task:
        marks.append(StepMarker(view.rollouts[0].step, "", "", "text"))
    return marks
