"""A sweep, or all the listed runs: their curves above the table of their results."""

from collections.abc import Collection

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QCheckBox, QMenu, QSplitter, QWidget

from prefdesk.runs.sweeps.results import ResultsTable, table_of_means, table_of_runs
from prefdesk.runs.sweeps.steering import sweep_progress
from prefdesk.runs.sweeps.watching import ALL_RUNS, GroupView
from prefdesk.system.wording import count
from prefdesk_app.keyboard.actions import Actions
from prefdesk_app.pages.runs.detail.plot_board import SMOOTHING
from prefdesk_app.pages.runs.group.table import ResultsView, Runs
from prefdesk_app.theme import colours
from prefdesk_app.widgets.basics import (
    ElidedLabel,
    action_button,
    button,
    card,
    column,
    fill,
    progress_bar,
    row,
)
from prefdesk_app.widgets.charts.spread_chart import LINE_STYLES, Line, SpreadChart
from prefdesk_app.widgets.charts.view_state import PlotViewState
from prefdesk_app.widgets.fields import ComboBox
from prefdesk_app.widgets.notice import Notice

_MORE = "export_results", "export_plots", "export_csv", "export_events", "delete_run"


class GroupDetail(QWidget):
    """The right side of the Runs page, when it shows a `GroupView`."""

    run_asked = Signal(str)
    metric_asked = Signal(str)
    status_message = Signal(str)

    def __init__(self, actions: Actions) -> None:
        super().__init__()
        self.view: GroupView | None = None
        self.chart: SpreadChart | None = None
        self._listed: Collection[str] = ()
        self._theme = colours()
        self._by_run = self._by_seeds = ResultsTable()
        self._drawn: object = None
        self._held: object = None  # what is drawn, so that its ids stay its own
        self._title = ElidedLabel(look="title")
        self._title.setContentsMargins(0, 0, 8, 0)
        self.subtitle = ElidedLabel(look="muted")
        self.buttons = {
            name: action_button(text, actions[name])
            for name, text in (
                ("pause_run", "Pause all"),
                ("resume_run", "Resume all"),
                ("stop_run", "Stop all"),
                ("evaluate_runs", "Evaluate…"),
            )
        }
        self._bar = progress_bar("Runs ended")
        self.failure = Notice()
        self.board = self._make_board()
        self.results = ResultsView()
        self.results.rearranged.connect(self._draw)
        self.results.opened.connect(self._open)
        self.means = QCheckBox("Mean over seeds")
        self.means.setChecked(True)
        self.means.toggled.connect(self._show_table)
        self.hint = ElidedLabel(look="hint")
        copy = button("Copy", self._copy, "link")
        export = action_button("Export…", actions["export_results"], "link")
        tools = row(self.means, self.hint, copy, export, gap=12, grow=self.hint)
        tools.setContentsMargins(8, 0, 0, 0)
        halves = QSplitter(Qt.Orientation.Vertical, childrenCollapsible=False, handleWidth=10)
        halves.addWidget(self.board)
        halves.addWidget(card(column(tools, self.results, gap=0), 10, 6))
        halves.setSizes([2700, 2300])
        self.more = button("More ▾", self._pop_up)
        self._menu = QMenu(self)
        self._menu.addActions([actions[name] for name in _MORE])
        steering = (self.buttons[name] for name in ("pause_run", "resume_run", "stop_run"))
        top = row(self._title, *steering, None, self.buttons["evaluate_runs"], self.more, gap=8)
        head = column(top, self.subtitle, self._bar, gap=4)
        fill(self, column(head, self.failure, halves, gap=8, grow=halves))

    def chosen_runs(self) -> list[str]:
        """Those of the selected rows, or else all that the table has."""
        rows = self.results.selected_rows() or self.results.table.rows
        return [name for each in rows for name in each.runs]

    def show_group(self, view: GroupView, listed: Collection[str]) -> None:
        """Only the runs that are `listed`, which a search may have narrowed."""
        if view is self.view and (listed, colours()) == (self._listed, self._theme):
            return
        if not self.view or self.view.name != view.name:
            self._view_state.zoom(None)
            self.results.clearSelection()
            self.means.blockSignals(True)
            self.means.setChecked(view.name != ALL_RUNS)
            self.means.blockSignals(False)
        self.view = view
        self._listed = listed
        self._theme = colours()
        results = [result for result in view.results if result.status.name in listed]
        self._by_run = table_of_runs(results)
        self._by_seeds = table_of_means(results)
        self.means.setVisible(len(self._by_seeds.rows) < len(self._by_run.rows))
        self._show_head(view, len(results))
        self._show_metrics(view)
        self._show_table()

    def _make_board(self) -> QWidget:
        self._view_state = view_state = PlotViewState(self)
        self._metrics: dict[str, str] = {}
        self.curve_choice = ComboBox("Curve")
        self.curve_choice.setMinimumWidth(220)
        self.curve_choice.setMaxVisibleItems(20)
        self.curve_choice.activated.connect(lambda: self.metric_asked.emit(self.curve_choice.value))
        self.smoothing = ComboBox("Smoothing", SMOOTHING)
        self.smoothing.setMinimumWidth(150)
        self.smoothing.choose(str(view_state.smoothing))
        self.smoothing.activated.connect(lambda: view_state.smooth(float(self.smoothing.value)))
        self.legend = ElidedLabel(look="hint")
        unzoom = button("Show all steps", lambda: view_state.zoom(None), "link")
        unzoom.hide()
        view_state.changed.connect(lambda: unzoom.setVisible(view_state.span is not None))
        bar = row(self.curve_choice, self.legend, unzoom, self.smoothing, grow=self.legend)
        self._chart_place = column()
        return fill(QWidget(), column(bar, self._chart_place, gap=6, grow=self._chart_place))

    def _show_head(self, view: GroupView, listed: int) -> None:
        runs = [result.status for result in view.results]
        is_sweep = view.name != ALL_RUNS
        self._title.setText(view.name if is_sweep else "All runs")
        facts = [f"{count(len(runs), 'run')}: {sweep_progress(runs)}"]
        if listed < len(runs):
            facts.append(f"the search finds {listed:,}")
        if is_sweep:
            facts.append(f"{runs[0].based_on}, varying {', '.join(runs[0].swept or ())}")
        self.subtitle.setText(" · ".join(facts))
        for widget in self.buttons.values():
            widget.setVisible(widget.isEnabled())
        active = sum(run.active for run in runs)
        self._bar.setVisible(is_sweep and bool(active))
        self._bar.setRange(0, len(runs))
        self._bar.setValue(len(runs) - active)
        failed = [run for run in runs if run.error and is_sweep]
        if not failed:
            self.failure.hide()
            return
        first = failed[0].name
        others = f" and {count(len(failed) - 1, 'other run')}" if failed[1:] else ""
        self.failure.show_failure(f"{first}{others} did not end well.", failed[0].error or "")
        self.failure.show_action(f"Go to {first}", lambda: self.run_asked.emit(first))

    def _show_metrics(self, view: GroupView) -> None:
        self.board.setVisible(bool(view.plot))
        metrics = {plot.metric: plot.title for plot in view.plots}
        if not self.curve_choice.view().isVisible():  # or the list would change under the pointer
            if metrics != self._metrics:
                self._metrics = metrics
                self.curve_choice.set_options(metrics)
            self.curve_choice.choose(view.plot.metric if view.plot else "")
        if view.plot and not (self.chart and self.chart.spec == view.plot):
            if self.chart:
                self.chart.hide()
                self.chart.deleteLater()
            self.chart = SpreadChart(view.plot, self._view_state)
            self._chart_place.addWidget(self.chart)
            self.smoothing.setVisible(not view.plot.exact)

    @property
    def _table(self) -> ResultsTable:
        has_means = self.means.isChecked() and not self.means.isHidden()
        return self._by_seeds if has_means else self._by_run

    def _show_table(self) -> None:
        self.results.show_table(self._table)
        self._draw()

    def _draw(self) -> None:
        """The selected rows, or else the first. A row keeps its style where there are enough."""
        view = self.view
        if not (view and view.plot and self.chart):
            self._drawn = None
            self.results.show_styles({})
            self.hint.setText("Click a heading to sort.")
            return

        def has_curve(runs: Runs) -> bool:
            return any(len(view.curves[name][0]) for name in runs)

        most = len(LINE_STYLES)
        every = [each.runs for each in self._table.rows if has_curve(each.runs)]
        rows = self.results.selected_rows() or self.results.table.rows
        wanted = [each.runs for each in rows if has_curve(each.runs)]
        styled = every if len(every) <= most else wanted
        styles = {runs: styled.index(runs) for runs in wanted[:most]}
        lines = [Line([view.curves[name] for name in runs], n) for runs, n in styles.items()]
        drawn = self.chart.spec, colours(), styles, [list(map(id, x.curves)) for x in lines]
        if drawn != self._drawn:
            self._drawn = drawn
            self._held = lines
            self.chart.show_lines(lines)
            self.results.show_styles(styles)
        has_bands = any(len(runs) > 1 for runs in styles)
        bands = "Mean ± 1 standard deviation. A line is thin where some seeds are missing."
        self.legend.setText(bands if has_bands else "Drag to zoom.")
        more = f"The first {most} rows are drawn. " if len(wanted) > most else ""
        self.hint.setText(f"{more}Select rows to draw them. Click a heading to sort.")

    def _open(self, runs: Runs) -> None:
        """A mean opens into its runs."""
        if len(runs) == 1:
            self.run_asked.emit(runs[0])
            return
        self.means.setChecked(False)
        self.results.select_runs(runs)

    def _pop_up(self) -> None:
        self._menu.popup(self.more.mapToGlobal(self.more.rect().bottomLeft()))

    def _copy(self) -> None:
        self.status_message.emit(f"Copied {count(self.results.copy(), 'row')}")
