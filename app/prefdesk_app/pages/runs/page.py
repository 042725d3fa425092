"""The list of runs, beside the chosen one."""

from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QStackedWidget, QWidget

from prefdesk.domain.content import Json
from prefdesk.recipes.files import RecipeSource, find_recipe
from prefdesk.recipes.method import method_of
from prefdesk.runs.evaluation.queueing import queue_recipe
from prefdesk.runs.inference import InferenceClient
from prefdesk.runs.remote.remote_runs import RemoteRun
from prefdesk.runs.scheduler.reward_choice import policy_for, usable_rewards
from prefdesk.runs.sweeps.grid import Grid
from prefdesk.runs.sweeps.queueing import queue_sweep
from prefdesk.runs.sweeps.watching import ALL_RUNS
from prefdesk.store.store import Store
from prefdesk_app.keyboard.actions import Actions, Handlers
from prefdesk_app.pages.page import Page
from prefdesk_app.pages.runs.commands import RunCommands
from prefdesk_app.pages.runs.detail.view import RunDetail
from prefdesk_app.pages.runs.dialogs.checkpoints import CheckpointComboBox
from prefdesk_app.pages.runs.dialogs.deleted import DeletedRunsDialog
from prefdesk_app.pages.runs.dialogs.export import ExportModelDialog
from prefdesk_app.pages.runs.dialogs.inference import InferenceDialog
from prefdesk_app.pages.runs.feed import RunFeed
from prefdesk_app.pages.runs.group.commands import GroupCommands
from prefdesk_app.pages.runs.group.view import GroupDetail
from prefdesk_app.pages.runs.new_run.dialog import NewRunDialog
from prefdesk_app.pages.runs.remote.commands import remote_handlers
from prefdesk_app.pages.runs.remote.view import RemoteDetail
from prefdesk_app.pages.runs.run_list import REMOTE, RunList
from prefdesk_app.pages.runs.setup import TrainingSetup
from prefdesk_app.pages.runs.trial.dialog import TryDialog
from prefdesk_app.transfer.queue import TransferQueue
from prefdesk_app.widgets.basics import EmptyState, action_button, button, card, column, fill, row
from prefdesk_app.widgets.notice import Notice

# Long enough for one person to label a hundred pairs.
PENDULUM = {"goal": "Swing the pendulum up, and hold it upright and still.", "steps": "60"}
_FIRST_STEPS = {
    "sample": (
        "Sample replies",
        "There are no pairs to label yet. {model} can answer the project's prompts.",
    ),
    "reward": (
        "Train a reward model",
        "A reward model learns from the labels to score replies, and a policy then learns from "
        "it. This one is built on {model}. For other settings, choose New run.",
    ),
}


class RunsPage(Page):
    """The Runs page, which shows a run, a sweep, the training set-up, or a first step."""

    card_asked = Signal(str)

    def __init__(
        self,
        store: Store,
        feed: RunFeed,
        actions: Actions,
        inference: InferenceClient,
        transfers: TransferQueue,
    ) -> None:
        super().__init__()
        self._store = store
        self._feed = feed
        self._transfers = transfers
        self._offered: set[str] = set()
        self._remote_key = ""  # of the run of another machine that was chosen
        self.run_list = RunList()
        self.run_list.chosen.connect(self._choose)
        self.run_list.table_asked.connect(self._show_all_runs)
        self.run_list.searched.connect(self._show)
        self.list = self.run_list.entries
        self.new_run = action_button("New run", actions["new_run"], "primary")
        self.list.clicked.connect(lambda: self._show_setup(False))
        self._inference = inference
        self.setup = TrainingSetup(inference)
        self.unready = Notice()
        self.setup.examined.connect(self._follow_setup)
        self.setup.done.connect(self.status_message)
        self.setup.done.connect(lambda: self._show_setup(False))
        self.setup_link = button("Training environment", self._show, "link")
        self.setup_link.setCheckable(True)
        self.pendulum = button("Teach a pendulum", self._teach_pendulum)
        self.pendulum.setToolTip("It learns to stand, from the clips that you prefer")
        starts = [self.new_run, self.pendulum] if store.setting("sample") else [self.new_run]
        self.deleted_link = button("Deleted runs", self._open_deleted, "link")
        links = column(self.deleted_link, self.setup_link, gap=2)
        side = card(column(*starts, self.run_list, links, gap=10, grow=self.run_list), 10, 12)
        side.setFixedWidth(220)
        self.first_step = button("", lambda: self._start_default(self._first_recipe()), "primary")
        self.empty = EmptyState(self.first_step)
        self.detail = RunDetail(store.media, inference, actions)
        self.detail.run_asked.connect(feed.choose)
        board = self.detail.board
        rollouts_tab = self.detail.rollouts_tab
        board.compared.connect(lambda names: feed.focus(beside=names))
        board.view_state.stepped.connect(self._step_by)
        for signal in (board.view_state.picked, rollouts_tab.step_asked):
            signal.connect(lambda step: feed.focus(step=step, task=None))
        rollouts_tab.task_asked.connect(lambda task: feed.focus(task=task))
        rollouts_tab.send_asked.connect(lambda rollouts: self._commands().send(rollouts))
        self.detail.checkpoints.rule_asked.connect(lambda rule: self._commands().keep(rule))
        self.detail.checkpoints.fork_asked.connect(lambda step: self._commands().fork(step))
        self.detail.policy_asked.connect(self._start_policy)
        self.detail.card_asked.connect(lambda: self.card_asked.emit(self.chosen_runs()[0]))
        self.detail.trial_asked.connect(self._open_trial)
        self.detail.export_asked.connect(self._open_export)
        rollouts_tab.search_asked.connect(lambda search: feed.focus(search=search, step=None))
        self.group = GroupDetail(actions)
        self.group.run_asked.connect(feed.choose)
        self.group.metric_asked.connect(lambda metric: feed.focus(metric=metric))
        self.group.status_message.connect(self.status_message)
        self.remote = RemoteDetail(actions)
        self._stack = QStackedWidget()
        for widget in (QWidget(), self.empty, self.detail, self.group, self.remote, self.setup):
            self._stack.addWidget(widget)
        content = column(self.unready, self._stack, grow=self._stack)
        fill(self, row(side, content, gap=16, grow=content), 16, 12)
        feed.chosen.connect(self._leave_remote)
        feed.changed.connect(self._show)

    def showEvent(self, _: object) -> None:
        self.setup.examine()
        self._show()
        self.list.setFocus()

    def handlers(self) -> Handlers:
        """Each acts on the run as it is when it is called."""
        of_run: Handlers = {name: partial(self._do, name) for name in self._offered}
        return of_run | {
            "deleted_runs": self._open_deleted,
            "find": self._find,
            "slurm_profiles": self._open_slurm_profiles,
        }

    def chosen_runs(self) -> list[str]:
        """The run on show, or those that are chosen in a group's table."""
        return [self._feed.view.status.name] if self._feed.view else self.group.chosen_runs()

    def shutdown(self) -> None:
        self.detail.rollouts_tab.drop_work()
        self.setup.shutdown()
        for dialog in self.findChildren(InferenceDialog):
            dialog.reject()

    def open_form(self, recipe: str = "", changes: Json | None = None) -> None:
        self._show_setup(self.setup.is_needed)
        if self.setup.is_needed:
            return
        statuses = self._feed.statuses
        recipe = recipe or self._next_recipe()
        project = self._store.folder
        NewRunDialog(
            self, project, statuses, recipe, self._start, changes or {}, sweep=self._start_sweep
        ).open()

    def _find(self) -> None:
        """Among the rollouts if the keys are with the run, and else among the runs."""
        tab = self.detail.rollouts_tab
        focused = self.window().focusWidget()
        is_in_run = focused and self.detail.isAncestorOf(focused) and tab.fields.query.isVisible()
        (tab.fields if is_in_run else self.run_list.fields).take_focus()

    def _choose(self, key: str) -> None:
        if key.startswith(REMOTE):
            self._remote_key = key.removeprefix(REMOTE)
            self._show()
        else:
            self._feed.choose(key)

    def _leave_remote(self) -> None:
        self._remote_key = ""

    def _remote_run(self) -> RemoteRun | None:
        """The one that was chosen, or the newest if this copy has no run of its own."""
        runs = self._feed.remote
        newest = runs[-1] if runs and not self._feed.statuses else None
        return next((run for run in runs if run.key == self._remote_key), newest)

    def _show_all_runs(self) -> None:
        self._feed.choose(ALL_RUNS)
        self.setup_link.setChecked(False)
        self.run_list.table_link.setChecked(True)

    def _show_setup(self, shown: bool) -> None:
        self.setup_link.setChecked(shown)
        self._show()

    def _follow_setup(self) -> None:
        if self.setup.is_needed and (forms := self.findChildren(NewRunDialog)):
            for form in forms:  # opened before that was known
                form.reject()
            self.setup_link.setChecked(True)
        self._show()

    def _show_content(self, has_runs: bool) -> None:
        """Earlier runs can be read without torch, so they keep the page."""
        is_needed = self.setup.is_needed
        fitness = self.setup.fitness
        shown = self.setup_link.isChecked() or (is_needed and not has_runs)
        is_remote = self._remote_run() is not None
        runs = self.remote if is_remote else self.group if self._feed.group else self.detail
        self._stack.setCurrentWidget(self.setup if shown else runs if has_runs else self.empty)
        if is_needed and fitness and not (shown or is_remote):
            title = "Training is being set up." if self.setup.work.busy else fitness.sentence
            self.unready.show_warning(title, "", ("Set up…", lambda: self._show_setup(True)))
        else:
            self.unready.hide()

    def _open_deleted(self) -> None:
        DeletedRunsDialog(self, self._store.folder, self._feed.submit).open()

    def _open_slurm_profiles(self) -> None:
        from prefdesk_app.pages.runs.dialogs.slurm_profiles import SlurmProfilesDialog

        SlurmProfilesDialog(self).open()

    def _open_trial(self) -> None:
        assert self.detail.view is not None
        TryDialog(self, self._store.folder, self.detail.view, self._feed.statuses).open()

    def _open_export(self) -> None:
        assert self.detail.view is not None
        dialog = ExportModelDialog(self, self._store.folder, self.detail.view)
        dialog.exported.connect(lambda folder: self.status_message.emit(f"Exported to {folder}"))
        dialog.open()

    def _next_recipe(self) -> str:
        """A policy against the newest reward, if there is one."""
        statuses = self._feed.statuses
        newest = usable_rewards(statuses)[:1]
        found = next((policy_for(status) for status in statuses if status.name in newest), None)
        return found[0] if found else self._first_recipe()

    def _first_recipe(self) -> str:
        return "reward" if self._store.has_pairs() else "sample"

    def _show(self) -> None:
        if not self._feed.ready or not self.isVisible():
            return
        view = self._feed.view
        group = self._feed.group
        offered = set(self._handlers())
        if offered != self._offered:
            self._offered = offered
            self.changed.emit()
        shown = view.status.name if view else group.name if group else None
        if remote := self._remote_run():
            shown = REMOTE + remote.key
        self.run_list.show_runs(self._feed.statuses, self._feed.recipes, shown, self._feed.remote)
        self.run_list.table_link.setChecked(shown == ALL_RUNS)
        self._show_content(bool(shown))
        self.first_step.setEnabled(True)
        self.detail.policy.setEnabled(True)
        self.pendulum.setEnabled(
            not any(
                s.active and method_of(s.method).makes == "queries" for s in self._feed.statuses
            )
        )
        for choice in self.findChildren(CheckpointComboBox):
            choice.follow(view)
        for form in self.findChildren(NewRunDialog):
            if form.isVisible():
                form.follow(self._feed.statuses)
        if remote:
            self.remote.show_run(remote)
        elif view:
            self.detail.show_run(view, self._feed.statuses)
        elif group:
            self.group.show_group(group, self.run_list.found)
        else:
            self._show_first_step()

    def _show_first_step(self) -> None:
        recipe = self._first_recipe()
        verb, text = _FIRST_STEPS[recipe]
        model = find_recipe(recipe, self._store.folder).values({})["model"]
        self.first_step.setText(verb)
        has_tasks = self._store.task_count() > 0
        self.first_step.setVisible(has_tasks)
        advice = text.format(model=model) if has_tasks else "Import prompts or preferences first."
        self.empty.say("No runs yet", advice)

    def _start(self, source: RecipeSource, changes: Json, name: str | None = None) -> None:
        self.run_list.fields.clear()  # or the search might hide it
        # Until the new run shows, so that a double click does not start two.
        self.first_step.setEnabled(False)
        self.detail.policy.setEnabled(False)
        project = self._store.folder
        self._feed.submit(lambda: queue_recipe(project, source, changes, name))

    def _start_sweep(self, source: RecipeSource, grid: Grid, changes: Json, name: str) -> None:
        project = self._store.folder
        self.run_list.fields.clear()
        self.status_message.emit(f"Queueing {name}…")
        once = Qt.ConnectionType.SingleShotConnection
        self._feed.changed.connect(lambda: self.status_message.emit(""), once)
        self._feed.submit(lambda: queue_sweep(project, source, grid, changes, name).sweep)

    def _start_default(self, recipe: str, **changes: str) -> None:
        self._start(find_recipe(recipe, self._store.folder), changes)

    def _teach_pendulum(self) -> None:
        self._show_setup(self.setup.is_needed)
        if not self.setup.is_needed:
            self.pendulum.setEnabled(False)
            self._start_default("control", **PENDULUM)

    def _start_policy(self) -> None:
        assert self.detail.view is not None
        if found := policy_for(self.detail.view.status):
            self._start_default(found[0], **found[1])

    def _commands(self) -> RunCommands:
        assert self._feed.view is not None
        project = self._store.folder
        view = self._feed.view
        return RunCommands(self, project, self._feed, self._transfers, self._inference, view)

    def _handlers(self) -> Handlers:
        feed = self._feed
        handlers: Handlers = {"runs_table": self._show_all_runs} if feed.statuses else {}
        if remote := self._remote_run():
            handlers |= remote_handlers(self, self._store.folder, feed, remote)
        elif feed.view:
            handlers |= self._commands().handlers(self.detail.board)
        elif feed.group:
            project = self._store.folder
            handlers |= GroupCommands(
                self.group, project, feed, self._transfers, feed.group
            ).handlers()
        return handlers

    def _do(self, name: str) -> None:
        if handler := self._handlers().get(name):
            handler()

    def _step_by(self, by: int) -> None:
        view = self._feed.view
        if view and view.rollouts:
            now = view.rollouts[-1].step if view.focus.step is None else view.focus.step
            self._feed.focus(step=min(max(now + by, 0), view.status.step), task=None)
