"""One run: its state, its alarms, its plots, and the tabs under them."""

from collections.abc import Sequence
from pathlib import Path

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QBoxLayout, QMenu, QSplitter, QTabWidget, QWidget

from prefdesk.domain.content import Json
from prefdesk.recipes.method import method_of
from prefdesk.runs.audits.review import AUDIT_ALARMS
from prefdesk.runs.inference import InferenceClient
from prefdesk.runs.scheduler.reward_choice import policy_for, usable_rewards
from prefdesk.runs.state.status import Status
from prefdesk.runs.summary import device_line, plugins_line, progress_line
from prefdesk.runs.watching import RunView
from prefdesk.system.wording import count
from prefdesk_app.keyboard.actions import MENUS, Actions
from prefdesk_app.pages.runs.detail.plot_board import PlotBoard
from prefdesk_app.pages.runs.detail.tables import (
    CheckpointsTab,
    EventTable,
    LineageTable,
    SettingsTab,
)
from prefdesk_app.pages.runs.evaluation.tabs import EvaluationTabs
from prefdesk_app.pages.runs.rollouts.view import RolloutsTab
from prefdesk_app.pages.runs.status import show_result
from prefdesk_app.widgets.basics import (
    ElidedLabel,
    action_button,
    button,
    card,
    column,
    fill,
    progress_bar,
    row,
    scrolling,
)
from prefdesk_app.widgets.charts.plot import Plot
from prefdesk_app.widgets.code import CodeView
from prefdesk_app.widgets.notice import Notice, NoticeAction

# The plots' share of the height, and the tabs'.
_FOR_WORDS = [3000, 2000]
_FOR_PICTURES = [2000, 3000]


class RunDetail(QWidget):
    """The right side of the Runs page, which shows one `RunView`."""

    policy_asked = Signal()
    card_asked = Signal()
    labels_asked = Signal()
    trial_asked = Signal()
    export_asked = Signal()
    run_asked = Signal(str)

    def __init__(self, media: Path, inference: InferenceClient, actions: Actions) -> None:
        super().__init__()
        self.view: RunView | None = None
        self._actions = actions
        self._title = ElidedLabel(look="title")
        self.subtitle = ElidedLabel(look="muted")
        self.note = ElidedLabel()
        self.pause = action_button("Pause", actions["pause_run"])
        self.resume = action_button("Resume", actions["resume_run"])
        self.stop = action_button("Stop", actions["stop_run"])
        self.sooner = action_button("Sooner", actions["run_sooner"])
        self.later = action_button("Later", actions["run_later"])
        self.fork = action_button("Fork…", actions["fork_run"])
        self.policy = button("Optimise a policy", self.policy_asked.emit, "primary")
        self.policy.setToolTip("Trains one against this reward, with the default settings")
        self.label = button("", self.labels_asked.emit, "primary")
        self.card = button("Report card", self.card_asked.emit)
        self.trial = button("Try it", self.trial_asked.emit)
        self.trial.setToolTip("Its replies to a prompt, beside the starting model's")
        self.evaluate = action_button("Evaluate…", actions["evaluate_runs"])
        self.evaluate.setToolTip("Compares it with its starting model, on the test split")
        self.export = button("Export…", self.export_asked.emit)
        self.more = button("More ▾", self._pop_up)
        self._menu = QMenu(self)
        for group in MENUS["R&un"][1:]:
            self._menu.addSeparator()
            self._menu.addActions([actions[entry.name] for entry in group])
        self._bar = progress_bar("Steps done")
        self.result = Notice()
        self.alarm = Notice()
        self.board = PlotBoard()
        self.rollouts_tab = RolloutsTab(media, inference)
        self.log = CodeView("Log")
        self.checkpoints = CheckpointsTab()
        self.record = EventTable()
        self.lineage = LineageTable()
        self.settings = SettingsTab()
        self._terms = scrolling(self.board.terms)
        self._further = scrolling(self.board.further)
        self.tabs = QTabWidget()
        for tab, title in (
            (self.rollouts_tab, "Rollouts"),
            (self._terms, "Reward terms"),
            (self._further, "More curves"),
            (self.checkpoints, "Checkpoints"),
            (self.record, "Record"),
            (self.lineage, "Lineage"),
            (self.settings, "Settings"),
            (self.log, "Log"),
        ):
            self.tabs.addTab(tab, title)
        self.evaluation = EvaluationTabs(self.tabs, media.parent)
        self._halves = QSplitter(Qt.Orientation.Vertical, childrenCollapsible=False, handleWidth=10)
        self._shares = _FOR_WORDS
        self._wants_room = False
        self.rollouts_tab.room_asked.connect(self._make_room)
        self.tabs.currentChanged.connect(self._show_board)
        for half, share in ((self.board, 3), (card(column(self.tabs), 10, 6), 2)):
            self._halves.addWidget(half)
            self._halves.setStretchFactor(self._halves.count() - 1, share)
        self._halves.setSizes(self._shares)
        head = column(self._top_row(), self.subtitle, self.note, self._bar, gap=4)
        fill(self, column(head, self.result, self.alarm, self._halves, gap=8, grow=self._halves))

    def _top_row(self) -> QBoxLayout:
        """Pause and Stop stand by the name, where no button that comes or goes can move them."""
        steering = self.pause, self.resume, self.stop, self.sooner, self.later
        using = (
            self.fork,
            self.card,
            self.trial,
            self.evaluate,
            self.export,
            self.policy,
            self.label,
        )
        for widget in (*steering, *using):
            widget.hide()  # all at once, they would widen the window
        self._title.setContentsMargins(0, 0, 8, 0)
        return row(self._title, *steering, None, *using, self.more, gap=8)

    def showEvent(self, _: QShowEvent) -> None:
        # By now the style sheet has sized it. Resume takes its place, and Stop must stay put.
        self.pause.setMinimumWidth(self.resume.sizeHint().width())

    @property
    def plots(self) -> dict[str, Plot]:
        return self.board.by_metric

    def show_run(self, view: RunView, statuses: Sequence[Status]) -> None:
        before = self.view
        self.view = view
        status = view.status
        if before and before.status.name != status.name:
            before = None
        self._show_head(view)
        self._share_room(view)
        self._show_notices(view)
        self._show_board()
        self.board.show_run(view, statuses)
        for tab in (self.checkpoints, self.record, self.lineage, self.settings):
            tab.show_run(view)
        self.log.show_text(view.log, follow=True)
        self.evaluation.follow(status)
        evaluates = method_of(status.method).evaluates
        for index, (shown, title) in {
            self.tabs.indexOf(self.rollouts_tab): (not evaluates, ""),
            self.tabs.indexOf(self._terms): (self.board.terms.plots, ""),
            self.tabs.indexOf(self._further): (self.board.further.plots, ""),
            self.tabs.indexOf(self.checkpoints): (view.settings and view.checkpoints, ""),
            self.tabs.indexOf(self.record): (view.alarms or view.events, ""),
            self.tabs.indexOf(self.settings): (True, "What differs" if view.beside else "Settings"),
        }.items():
            if self.tabs.isTabVisible(index) != bool(shown):
                self.tabs.setTabVisible(index, bool(shown))
            self.tabs.setTabText(index, title or self.tabs.tabText(index))
        if status.error and not (before and before.status.error):
            self.tabs.setCurrentWidget(self.log)
        elif before is None or (view.focus.step, view.focus.task) != (
            before.focus.step,
            before.focus.task,
        ):
            self.tabs.setCurrentWidget(self.log if evaluates else self.rollouts_tab)
        self.rollouts_tab.show_run(view)
        self.tabs.setTabText(0, self.rollouts_tab.title)

    def _share_room(self, view: RunView) -> None:
        """Only when the need changes, so that a split that was dragged stays."""
        has_pictures = any(rollout.media for rollout in view.rollouts) and not view.review.audits
        shares = _FOR_PICTURES if has_pictures else _FOR_WORDS
        if shares != self._shares:
            self._shares = shares
            self._halves.setSizes(shares)

    def _make_room(self, wanted: bool) -> None:
        self._wants_room = wanted
        self._show_board()

    def _show_board(self) -> None:
        """The plots give way for as long as a trace or a picture is being read."""
        if view := self.view:
            is_reading = self._wants_room and self.tabs.currentWidget() is self.rollouts_tab
            keeps_plots = bool(view.curves) and not method_of(view.status.method).evaluates
            self.board.setVisible((view.status.active or keeps_plots) and not is_reading)

    def _show_head(self, view: RunView) -> None:
        status = view.status
        report = view.status.report or {}
        self._title.setText(status.name)
        model = view.recipe.get("env") or report.get("backbone", view.recipe.get("model"))
        model = Path(model or "").name
        policy = method_of(status.method).policy
        needs_labels = bool(view.recipe.get("labels") and not view.reward)
        made = (
            "clips"
            if needs_labels
            else "images"
            if "images_per_second" in view.curves
            else "replies"
        )
        self.label.setText(f"Label the {made}")
        # A rule leaves no pair to people, and a run that has ended may have had all its answers.
        needs_labels &= not view.recipe.get("ranked_signals") and report.get("waiting") != 0
        against = f" against {' + '.join(view.reward.names)}" if view.reward else ""
        if method_of(status.method).evaluates:
            model = count(len(view.recipe.get("subjects", ())), "subject")
            against = ""
        how = f"{status.based_on} on " if status.based_on not in ("", status.method) else ""
        facts = (
            progress_line(status),
            device_line(status),
            how + model + against,
            plugins_line(status),
        )
        self.subtitle.setText(" · ".join(filter(None, facts)))
        self.note.setText(" ".join(status.note.split()))
        self.note.setVisible(bool(status.note))
        waits = self.sooner.isEnabled() or self.later.isEnabled()
        for widget, shown in (
            (self.pause, status.active),
            (
                self.resume,
                status.resumable and not (status.successor or method_of(status.method).in_script),
            ),
            (self.stop, status.active or status.state == "paused"),
            (self.sooner, waits),
            (self.later, waits),
            (self.fork, self.fork.isEnabled()),
            (self.policy, usable_rewards([status]) and policy_for(status)),
            (self.card, method_of(status.method).trains_reward and status.state == "done"),
            (
                self.label,
                (method_of(status.method).makes == "samples" or needs_labels) and status.step > 0,
            ),
            (self.trial, view.saved and policy == "text"),
            (self.evaluate, view.saved and policy == "text" and not status.active),
            (self.export, view.saved),
            (self._bar, status.active),
        ):
            widget.setVisible(bool(shown))
        self._bar.setRange(0, status.steps or 0 if status.step or status.state == "queued" else 0)
        self._bar.setValue(status.step)

    def _show_notices(self, view: RunView) -> None:
        status = view.status
        alarms = [alarm for alarm in view.alarms if alarm["text"] != status.error]
        # What the audits say matters most, and then the latest.
        alarm = max(alarms, key=lambda a: (a["kind"] in AUDIT_ALARMS, a["step"]), default=None)
        of_audits = bool(alarm and alarm["kind"] in AUDIT_ALARMS)
        if status.error:
            what = "failed" if status.state == "failed" else "was interrupted"
            self.result.show_failure(f"This run {what}.", status.error)
        elif of_audits:
            self.result.hide()
        elif view.review.asking:
            what, _, why = view.review.asking.partition(". ")
            self.result.show_warning(f"{what}.", why, ("Label them", self.labels_asked.emit))
        else:
            # Beside an alarm it is brief, since the plots need the room.
            show_result(self.result, status, view.review, brief=bool(alarm))
        if not alarm:
            self.alarm.hide()
            return
        first, _, rest = alarm["text"].partition(". ")
        others = f" Record has {count(len(alarms) - 1, 'more alarm')}." if len(alarms) > 1 else ""
        self.alarm.show_warning(
            f"{first.removesuffix('.')}.", rest + others, self._remedy(view, alarm)
        )

    def _remedy(self, view: RunView, alarm: Json) -> NoticeAction | None:
        if alarm["kind"] == "no_signal" and method_of(view.status.method).makes == "queries":
            return "Label the clips", self.labels_asked.emit
        kind = alarm["kind"]
        if kind == "tools":
            return "Read the traces", lambda: self._show_step(alarm["step"])
        best = view.review.best_of(view.checkpoints)
        successor = view.status.successor
        if kind in AUDIT_ALARMS and successor:
            return f"Go to {successor}", lambda: self.run_asked.emit(successor)
        start = f"go on from {best:,}" if best else "start again"
        remedies = {"retrain_run": f"Retrain reward, {start}", "fork_run": "Fork…"}
        if kind not in AUDIT_ALARMS:
            remedies = (
                {"change_run": "Change settings…"} if kind in ("kl", "entropy", "nan") else {}
            )
        actions = ((text, self._actions[name]) for name, text in remedies.items())
        return next(
            ((text, action.trigger) for text, action in actions if action.isEnabled()), None
        )

    def _show_step(self, step: int) -> None:
        self.tabs.setCurrentWidget(self.rollouts_tab)
        self.rollouts_tab.step_asked.emit(step)

    def _pop_up(self) -> None:
        self._menu.popup(self.more.mapToGlobal(self.more.rect().bottomLeft()))
