"""A run of another machine: its state and how fresh that is, its alarms, plots and rollouts."""

from collections.abc import Sequence

import numpy
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QSplitter, QTabWidget, QWidget

from prefdesk.recipes.method import method_of
from prefdesk.recipes.plots import PlotSpec, further_plots, in_rows, term_plots
from prefdesk.runs.audits.review import AUDIT_ALARMS
from prefdesk.runs.remote.remote_runs import RemoteRun
from prefdesk.runs.remote.update import RunUpdate
from prefdesk.system.wording import count
from prefdesk_app.keyboard.actions import Actions
from prefdesk_app.pages.runs.detail.plots import PlotGrid
from prefdesk_app.pages.runs.detail.tables import TextTable
from prefdesk_app.pages.runs.remote.rollouts import SampleTab
from prefdesk_app.widgets.basics import (
    ElidedLabel,
    Label,
    action_button,
    card,
    column,
    fill,
    progress_bar,
    row,
    scrolling,
)
from prefdesk_app.widgets.charts.curves import Floats
from prefdesk_app.widgets.charts.plot import Curves
from prefdesk_app.widgets.charts.view_state import PlotViewState
from prefdesk_app.widgets.notice import Notice


class RemoteDetail(QWidget):
    """The right side of the Runs page, which shows one `RemoteRun`."""

    def __init__(self, actions: Actions) -> None:
        super().__init__()
        self.run: RemoteRun | None = None
        self._title = ElidedLabel(look="title")
        self._title.setContentsMargins(0, 0, 8, 0)
        self.subtitle = ElidedLabel(look="muted")
        self.note = ElidedLabel()
        self.freshness = Label(look="muted")
        self.pause = action_button("Pause", actions["pause_run"])
        self.stop = action_button("Stop", actions["stop_run"])
        self.control = ElidedLabel(look="hint")
        self._bar = progress_bar("Steps done")
        self.result = Notice()
        self.alarm = Notice()
        self._view_state = PlotViewState(self)
        self.win_rate, self.main, self.terms, self.further = (
            PlotGrid(self._view_state, least) for least in (0, 0, 130, 130)
        )
        self.rollouts = SampleTab()
        self.audits = TextTable("Audits", wrap=True)
        self.record = TextTable("Alarms and changes", wrap=True)
        self.tabs = QTabWidget()
        self.tabs.addTab(self.rollouts, "Rollouts")
        self.tabs.addTab(scrolling(self.terms), "Reward terms")
        self.tabs.addTab(scrolling(self.further), "More curves")
        self.tabs.addTab(self.audits, "Audits")
        self.tabs.addTab(self.record, "Record")
        halves = QSplitter(Qt.Orientation.Vertical, childrenCollapsible=False, handleWidth=10)
        plots = column(self.win_rate, self.main, gap=10)
        plots.setStretch(0, 1)
        plots.setStretch(1, 1)
        halves.addWidget(fill(QWidget(), plots))
        halves.addWidget(card(column(self.tabs), 10, 6))
        halves.setSizes([3000, 2000])
        top = row(
            self._title,
            self.pause,
            self.stop,
            self.control,
            self.freshness,
            gap=8,
            grow=self.control,
        )
        head = column(top, self.subtitle, self.note, self._bar, gap=4)
        fill(self, column(head, self.result, self.alarm, halves, gap=8, grow=halves))

    def show_run(self, run: RemoteRun) -> None:
        before = self.run
        self.run = run
        if before and before.key != run.key:
            self._view_state.zoom(None)
        self._show_head(run)
        self._show_result(run)
        if not before or before.update is not run.update:
            self._show_alarm(run.update)
            self._draw(run.update)
            self._fill_tabs(run.update)

    def _show_head(self, run: RemoteRun) -> None:
        update = run.update
        self._title.setText(run.name)
        what = " on ".join(filter(None, [update.based_on or update.method, update.model]))
        self.subtitle.setText(f"{update.progress} · {what} · run by {update.owner}")
        self.note.setText(" ".join(update.note.split()))
        self.note.setVisible(bool(update.note))
        self.freshness.setText(run.freshness.capitalize())
        can_be_stopped = update.active or update.state == "paused"
        self.pause.setVisible(bool(update.control) and update.active)
        self.stop.setVisible(bool(update.control) and can_be_stopped)
        control = ""
        if run.request:
            control = f"Asked to {run.request.action}. Waiting for {update.machine} to sync."
        elif can_be_stopped and not update.control:
            control = "Its owner has not allowed others to pause or stop it."
        self.control.setText(control)
        self._bar.setVisible(update.active and bool(update.steps))
        self._bar.setRange(0, 1000)
        self._bar.setValue(min(1000 * update.step // (update.steps or 1), 1000))

    def _show_result(self, run: RemoteRun) -> None:
        update = run.update
        if run.is_stale:
            self.result.show_warning(
                f"{run.freshness.capitalize()}.",
                f"The run may have gone on or ended. {update.machine} may be off, or either "
                "machine may not reach the shared folder.",
            )
        elif update.error:
            what = "failed" if update.state == "failed" else "was interrupted"
            self.result.show_failure(f"This run {what}.", update.error)
        elif update.result and not any(alarm.kind in AUDIT_ALARMS for alarm in update.alarms):
            headline, _, details = update.result.partition("\n")
            self.result.show_result(headline, "" if update.alarms else details)
        else:
            self.result.hide()

    def _show_alarm(self, update: RunUpdate) -> None:
        alarms = [alarm for alarm in update.alarms if alarm.text != update.error]
        if not alarms:
            self.alarm.hide()
            return
        alarm = max(alarms, key=lambda each: (each.kind in AUDIT_ALARMS, each.step or 0))
        first, _, rest = alarm.text.partition(". ")
        others = f" Record has {count(len(alarms) - 1, 'more alarm')}." if len(alarms) > 1 else ""
        self.alarm.show_warning(f"{first.removesuffix('.')}.", rest + others)

    def _draw(self, update: RunUpdate) -> None:
        curves = _arrays(update.metrics)
        last = max(update.steps or 1, update.step)
        method = method_of(update.method)
        rates = _win_rates(update)
        main = method.main_plots(curves, audited=bool(rates))
        for grid, places in (
            (self.main, main),
            (self.terms, term_plots(curves)),
            (self.further, further_plots(curves, main, method.more_plots)),
        ):
            grid.show_curves(places, curves, last, ())
        self.win_rate.setVisible(bool(rates))
        spec = PlotSpec(
            "win_rate",
            f"Blind win rate, by {update.judges}",
            share=True,
            exact=True,
            band=("low", "high"),
            rival=("by_reward", "by the reward") if "by_reward" in rates else None,
        )
        self.win_rate.show_curves(in_rows([spec] if rates else []), rates, last, ())

    def _fill_tabs(self, update: RunUpdate) -> None:
        self.rollouts.show_sample(update)
        audits = [[f"{audit.step:,}", audit.text] for audit in reversed(update.audits)]
        self.audits.show_rows(["Step", "Win rate"], audits)
        events = [(each.step, f"Alarm: {each.text}") for each in update.alarms]
        events += [(each.step, each.text) for each in update.events]
        events.sort(key=lambda each: (each[0] is None, each[0]))
        rows = [["next" if step is None else f"{step:,}", text] for step, text in events[::-1]]
        self.record.show_rows(["Step", "What happened"], rows)
        for index, shown in enumerate((self.terms.plots, self.further.plots, audits, rows), 1):
            self.tabs.setTabVisible(index, bool(shown))


def _arrays(metrics: dict[str, list[tuple[int, float | None]]]) -> Curves:
    return {name: _curve(points) for name, points in metrics.items() if points}


def _curve(points: Sequence[tuple[int, float | None]]) -> tuple[Floats, Floats]:
    steps, values = numpy.array(sorted(points, key=lambda point: point[0]), dtype=float).T
    return steps, values


def _win_rates(update: RunUpdate) -> Curves:
    """Empty until an audit has been judged."""
    judged = [(a.step, a.win_rate, a.interval) for a in update.audits if a.interval]
    if not judged:
        return {}
    rewarded = [a for a in update.audits if a.reward_win_rate is not None]
    return _arrays(
        {
            "win_rate": [(step, rate) for step, rate, _ in judged],
            "low": [(step, ends[0]) for step, _, ends in judged],
            "high": [(step, ends[1]) for step, _, ends in judged],
            "by_reward": [(audit.step, audit.reward_win_rate) for audit in rewarded],
        }
    )
