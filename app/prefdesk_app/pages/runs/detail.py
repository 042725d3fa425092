"""One run: its state, its result, its curves, its outputs and its log."""

from pathlib import Path

import tomli_w
from PySide6.QtCore import Signal
from PySide6.QtWidgets import QPlainTextEdit, QTabWidget, QWidget

from prefdesk.runs.control import usable_rewards
from prefdesk.runs.summary import progress_line, result_lines
from prefdesk.runs.watching import RunView
from prefdesk_app.pages.runs.outputs import Outputs
from prefdesk_app.pages.runs.plots import PlotGrid, further_plots, main_plots, term_plots
from prefdesk_app.theme import code_font
from prefdesk_app.widgets.basics import (
    Line,
    button,
    card,
    column,
    fill,
    progress_bar,
    restyle,
    row,
    scrolling,
)
from prefdesk_app.widgets.notice import Notice
from prefdesk_app.widgets.plot import Plot


class CodeView(QPlainTextEdit):
    def __init__(self, name: str) -> None:
        super().__init__()
        self._text = ""
        self.setAccessibleName(name)
        self.setReadOnly(True)
        self.setFont(code_font())
        restyle(self, "look", "code")

    def show_text(self, text: str, *, follow: bool = False) -> None:
        """`follow` keeps the end in view, unless the reader has scrolled away from it."""
        if text == self._text:
            return
        bar = self.verticalScrollBar()
        place, at_end = bar.value(), bar.value() == bar.maximum()
        self._text = text
        self.setPlainText(text)
        if follow and at_end:
            self.moveCursor(self.textCursor().MoveOperation.End)
        else:
            bar.setValue(place)


class RunDetail(QWidget):
    stop_asked = Signal()
    policy_asked = Signal()
    labelling_asked = Signal()
    card_asked = Signal()
    trial_asked = Signal()
    export_asked = Signal()

    def __init__(self, media: Path) -> None:
        super().__init__()
        self.view: RunView | None = None
        self._title, self.subtitle = Line(look="title"), Line(look="muted")
        self.stop = button("Stop", self.stop_asked.emit)
        self.policy = button("Optimise a policy", self.policy_asked.emit, "primary")
        self.policy.setToolTip("Starts GRPO against this reward, with the default settings")
        self.label = button("Label the replies", self.labelling_asked.emit, "primary")
        self.card = button("Report card", self.card_asked.emit)
        self.trial = button("Try it", self.trial_asked.emit, "primary")
        self.trial.setToolTip("Its replies to a prompt, beside the starting model's")
        self.export = button("Export…", self.export_asked.emit)
        self._bar = progress_bar("Steps done")
        self.result, self.alarm = Notice(), Notice()
        self._plots, self._terms, self._further = PlotGrid(), PlotGrid(), PlotGrid()
        self._curve_tabs = {grid: scrolling(grid) for grid in (self._terms, self._further)}
        self.outputs, self.log, self._settings = Outputs(media), CodeView("Log"), CodeView("Recipe")
        self.tabs = QTabWidget()
        self.tabs.addTab(self.outputs, "Outputs")
        self.tabs.addTab(self._curve_tabs[self._terms], "Reward terms")
        self.tabs.addTab(self._curve_tabs[self._further], "More curves")
        self.tabs.addTab(self._settings, "Settings")
        self.tabs.addTab(self.log, "Log")
        names = column(self._title, self.subtitle, gap=2)
        buttons = self.stop, self.card, self.export, self.policy, self.label, self.trial
        self._layout = column(
            column(row(names, *buttons, grow=names), self._bar, gap=8),
            self.result,
            self.alarm,
            self._plots,
            card(column(self.tabs), 10, 6),
            gap=10,
        )
        self._layout.setStretch(3, 5)
        self._layout.setStretch(4, 3)
        fill(self, self._layout)

    @property
    def plots(self) -> dict[str, Plot]:
        return self._plots.plots | self._terms.plots | self._further.plots

    def show_run(self, view: RunView) -> None:
        before, self.view, status = self.view, view, view.status
        if before is None or before.status.name != status.name:
            before = None
            self.outputs.close_reader()
        self._title.setText(status.name)
        model = Path((status.report or {}).get("backbone", view.recipe.get("model")) or "").name
        against = f" against {view.recipe['reward']}" if "reward" in view.recipe else ""
        device = (status.device or "").upper().replace(",", ", ")
        facts = (progress_line(status), model + against, device)
        self.subtitle.setText(" · ".join(filter(None, facts)))
        self.stop.setVisible(status.active)
        self.stop.setEnabled(not status.stop_by)
        reads = (status.report or {}).get("reads", "text")
        self.policy.setVisible(bool(usable_rewards([status])) and reads == "text")
        self.card.setVisible(status.method == "reward" and status.state == "done")
        self.label.setVisible(status.method == "sample" and status.step > 0)
        self.trial.setVisible(bool(view.saved))
        self.export.setVisible(bool(view.saved))
        self._bar.setVisible(status.active)
        self._bar.setRange(0, status.steps or 0 if status.step or status.state == "queued" else 0)
        self._bar.setValue(status.step)
        self._show_notices(view)
        self._plots.setVisible(status.active or bool(view.curves))
        if before is None or before.curves is not view.curves:
            self._show_curves(view)
        step, rollouts = view.rollouts
        self.tabs.setTabText(0, f"Outputs at step {step:,}" if rollouts else "Outputs")
        self.outputs.show_rollouts(rollouts)
        self._settings.show_text(tomli_w.dumps(view.recipe))
        self.log.show_text(view.log, follow=True)
        if status.error and not (before and before.status.error):
            self.tabs.setCurrentWidget(self.log)
        elif before is None:
            self.tabs.setCurrentWidget(self.outputs)

    def _show_notices(self, view: RunView) -> None:
        status = view.status
        if status.error:
            what = "failed" if status.state == "failed" else "was interrupted"
            self.result.show_failure(f"This run {what}.", status.error)
        elif lines := result_lines(status):
            self.result.show_result(*lines)
        else:
            self.result.hide()
        if view.alarms:
            first, _, rest = " ".join(alarm["text"] for alarm in view.alarms).partition(". ")
            self.alarm.show_warning(f"{first}.", rest)
        else:
            self.alarm.hide()

    def _show_curves(self, view: RunView) -> None:
        status, curves = view.status, view.curves
        for grid, places in (
            (self._plots, main_plots(status.method, curves)),
            (self._terms, term_plots(curves)),
            (self._further, further_plots(curves)),
        ):
            grid.show_curves(status.name, places, curves, status.steps or 1)
        for grid, tab in self._curve_tabs.items():
            self.tabs.setTabVisible(self.tabs.indexOf(tab), bool(grid.plots))
