"""The list of runs, beside the chosen one."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QStackedWidget, QWidget

from prefdesk.model.content import Json
from prefdesk.runs import control
from prefdesk.runs.recipes import RecipeSource, find_recipe
from prefdesk.runs.summary import state_line
from prefdesk.store.store import Store
from prefdesk_app.actions import Actions
from prefdesk_app.pages.page import Page
from prefdesk_app.pages.runs.detail import RunDetail
from prefdesk_app.pages.runs.exporting import ExportDialog
from prefdesk_app.pages.runs.feed import RunFeed
from prefdesk_app.pages.runs.form import RunForm
from prefdesk_app.pages.runs.helped import HelpedDialog
from prefdesk_app.pages.runs.saved import SavedChoice
from prefdesk_app.pages.runs.trying import TryDialog
from prefdesk_app.widgets.basics import Empty, action_button, button, card, column, fill, row
from prefdesk_app.widgets.entries import Entry, EntryList

_DOTS = {"running": "accent", "done": "good", "failed": "bad", "interrupted": "second"}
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
    card_asked = Signal(str)

    def __init__(self, store: Store, feed: RunFeed, actions: Actions) -> None:
        super().__init__()
        self._store, self._feed = store, feed
        self.list = EntryList("Runs")
        self.list.currentRowChanged.connect(lambda: feed.choose(self.list.key))
        self.new_run = action_button("New run", actions["new_run"], "primary")
        side = card(column(self.new_run, self.list, gap=10), 10, 12)
        side.setFixedWidth(220)
        self.first_step = button("", lambda: self._start_default(self._first_recipe()), "primary")
        self.empty = Empty(self.first_step)
        self.detail = RunDetail(store.media)
        self.detail.stop_asked.connect(self._stop)
        self.detail.policy_asked.connect(self._start_policy)
        self.detail.labelling_asked.connect(actions["label_page"].trigger)
        self.detail.card_asked.connect(lambda: self.card_asked.emit(self.list.key))
        self.detail.trial_asked.connect(self._open_trial)
        self.detail.export_asked.connect(self._open_export)
        self._stack = QStackedWidget()
        for widget in (QWidget(), self.empty, self.detail):
            self._stack.addWidget(widget)
        fill(self, row(side, self._stack, gap=18, grow=self._stack), 16, 16)
        feed.changed.connect(self._show)

    def showEvent(self, _: object) -> None:
        self._show()
        self.list.setFocus()

    def shut(self) -> None:
        for dialog in self.findChildren(HelpedDialog):
            dialog.reject()

    def open_form(self, recipe: str = "", changes: Json | None = None) -> None:
        statuses = self._feed.statuses
        recipe = recipe or ("grpo" if control.usable_rewards(statuses) else self._first_recipe())
        RunForm(self, self._store.folder, statuses, recipe, self._start, changes or {}).open()

    def _open_trial(self) -> None:
        assert self.detail.view is not None
        TryDialog(self, self._store.folder, self.detail.view, self._feed.statuses).open()

    def _open_export(self) -> None:
        assert self.detail.view is not None
        dialog = ExportDialog(self, self._store.folder, self.detail.view)
        dialog.exported.connect(lambda folder: self.said.emit(f"Exported to {folder}"))
        dialog.open()

    def _first_recipe(self) -> str:
        return "reward" if self._store.has_pairs() else "sample"

    def _show(self) -> None:
        if not self._feed.ready or not self.isVisible():
            return
        view = self._feed.view
        entries = [
            Entry(status.name, status.name, state_line(status), _DOTS.get(status.state, "faint"))
            for status in reversed(self._feed.statuses)
        ]
        self.list.show_entries(entries, view.status.name if view else None)
        self._stack.setCurrentWidget(self.detail if view else self.empty)
        self.first_step.setEnabled(True)
        self.detail.policy.setEnabled(True)
        for choice in self.findChildren(SavedChoice):
            choice.follow(view)
        if view:
            self.detail.show_run(view)
            return
        recipe = self._first_recipe()
        verb, text = _FIRST_STEPS[recipe]
        model = find_recipe(recipe, self._store.folder).values({})["model"]
        self.first_step.setText(verb)
        self.first_step.setVisible(has_tasks := self._store.task_count() > 0)
        advice = text.format(model=model) if has_tasks else "Import prompts or preferences first."
        self.empty.say("No runs yet", advice)

    def _start(self, source: RecipeSource, changes: Json, name: str | None = None) -> None:
        # Until the new run shows, so that a double click does not start two.
        self.first_step.setEnabled(False)
        self.detail.policy.setEnabled(False)
        project = self._store.folder
        self._feed.order(lambda: control.queue_run(project, source, changes, name))

    def _start_default(self, recipe: str, **changes: str) -> None:
        self._start(find_recipe(recipe, self._store.folder), changes)

    def _start_policy(self) -> None:
        assert self.detail.view is not None
        self._start_default("grpo", reward=self.detail.view.status.name)

    def _stop(self) -> None:
        assert self.detail.view is not None
        project, name = self._store.folder, self.detail.view.status.name
        self._feed.order(lambda: control.stop_run(project, name))
