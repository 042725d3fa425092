"""The Rewards page: each reward model's report card, and the reward recipes."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QStackedWidget, QWidget

from prefdesk.domain.content import Json
from prefdesk.errors import PrefdeskError
from prefdesk.recipes.method import method_of
from prefdesk.rewards.recipe import recipe_names
from prefdesk.runs.inference import InferenceClient
from prefdesk.runs.scheduler.reward_choice import policy_for
from prefdesk.runs.state.status import Status
from prefdesk.runs.summary import state_line
from prefdesk.store.store import Store
from prefdesk_app.keyboard.actions import Actions, Handlers
from prefdesk_app.pages.page import Page
from prefdesk_app.pages.rewards.card import RewardCard
from prefdesk_app.pages.rewards.evaluation import EvaluateRewardDialog
from prefdesk_app.pages.rewards.recipe import RewardRecipeEditor
from prefdesk_app.pages.runs.feed import RunFeed
from prefdesk_app.pages.runs.status import dot_colour
from prefdesk_app.widgets.basics import EmptyState, button, card, column, fill, row
from prefdesk_app.widgets.dialogs import confirm
from prefdesk_app.widgets.entry_list import Entry, EntryList

_RECIPE = "recipe:"  # no run's name has a colon
_DRAFT = "reward recipe draft"


class RewardsPage(Page):
    """A list of reward runs and recipes, beside the chosen one's card or editor."""

    revised = Signal(str, object)

    def __init__(
        self,
        store: Store,
        feed: RunFeed,
        inference: InferenceClient,
        actions: Actions,
        new_run: Callable[[str, Json], object],
    ) -> None:
        super().__init__()
        self._store = store
        self._feed = feed
        self._chosen: str | None = None
        self.list = EntryList("Rewards")
        self.card = RewardCard(store, inference, actions)
        self.editor = RewardRecipeEditor(store, inference)
        self.new_recipe = button("New recipe", lambda: self.choose(_RECIPE))
        self.evaluate = button("Evaluate…", self._open_evaluation)
        self.list.currentRowChanged.connect(lambda: self.choose(self.list.key))
        self.editor.saved.connect(self._saved)
        self.card.policy_asked.connect(lambda run: new_run(*policy_for(run) or ("", {})))
        self.card.exported.connect(lambda to: self.status_message.emit(f"Exported to {to}"))
        self.card.disagreements.revised.connect(self.revised)
        self.card.tabs.currentChanged.connect(self.changed)
        self.card.disagreements.inference_status.answered.connect(self.changed)
        train = [
            button("Train a model…", lambda: new_run("reward", {}), "primary") for _ in range(2)
        ]
        self.empty = EmptyState(train[0])
        self.empty.say(
            "No rewards yet",
            "A reward model learns from the labels, and gets a report card here. A recipe adds "
            "checks, judges and your own functions to it.",
        )
        side = card(column(train[1], self.new_recipe, self.evaluate, self.list, gap=8), 10, 12)
        side.setFixedWidth(196)
        self._stack = QStackedWidget()
        for widget in (QWidget(), self.empty, self.card, self.editor):
            self._stack.addWidget(widget)
        fill(self, row(side, self._stack, gap=16, grow=self._stack), 16, 12)
        feed.changed.connect(self._show)
        self._kept: Json | None = store.local(_DRAFT)
        if self._kept:
            self._chosen = _RECIPE + self._kept["opened"]
            self.editor.restore(self._kept)

    def handlers(self) -> Handlers:
        stage = self.card.disagreements.stage
        return stage.handlers() if stage.isVisible() and stage.sides else {}

    def refresh(self) -> None:
        draft = self.editor.draft() if self._is_editing else None
        if draft != self._kept:
            with suppress(PrefdeskError, OSError):  # saving the recipe will say what is wrong
                self._store.set_local(_DRAFT, draft)
                self._kept = draft

    def shutdown(self) -> None:
        self.refresh()

    def showEvent(self, _: QShowEvent) -> None:
        self._show()

    @property
    def _runs(self) -> list[Status]:
        return [
            status
            for status in reversed(self._feed.statuses)
            if method_of(status.method).trains_reward
        ]

    @property
    def _is_editing(self) -> bool:
        """Whether the chosen entry is a recipe with changes that are not saved."""
        return (self._chosen or "").startswith(_RECIPE) and self.editor.is_unsaved

    def _open(self, key: str | None) -> None:
        self._chosen = key
        if key and key.startswith(_RECIPE):
            self.editor.open(key.removeprefix(_RECIPE))
        self._show()
        self.changed.emit()

    def choose(self, key: str | None) -> None:
        go = partial(self._open, key)
        if self._is_editing:
            confirm(
                self,
                "Leave this recipe?",
                "Its changes are not saved. Cancel, and press Save, to keep them.",
                "Discard",
                go,
            )
        else:
            go()

    def _open_evaluation(self) -> None:
        reward = (self._chosen or "").removeprefix(_RECIPE)
        EvaluateRewardDialog(self, self._store.folder, self._feed.statuses, reward).open()

    def _saved(self, name: str) -> None:
        self._chosen = _RECIPE + name
        self.status_message.emit(f"Saved. A policy run can now name {name} as its reward.")
        self._show()

    def _show(self) -> None:
        if not self._feed.ready or not self.isVisible():
            return
        runs = self._runs
        trained = [status.name for status in runs if (status.report or {}).get("saved")]
        self.editor.runs = trained
        entries = [
            Entry(status.name, status.name, state_line(status), dot_colour(status))
            for status in runs
        ]
        entries += [
            Entry(_RECIPE + name, name, "recipe", "faint")
            for name in recipe_names(self._store.folder)
        ]
        is_listed = self._chosen in [entry.key for entry in entries]
        if self._chosen and not is_listed and (self._chosen == _RECIPE or self._is_editing):
            name = self._chosen.removeprefix(_RECIPE) or "New recipe"
            entries.append(Entry(self._chosen, name, "not saved", "faint"))
        if self._chosen not in [entry.key for entry in entries] and entries:
            self._open(entries[0].key)
            return
        self.list.show_entries(entries, self._chosen)
        if status := next((status for status in runs if status.name == self._chosen), None):
            self._stack.setCurrentWidget(self.card)
            self.card.show_run(status, [name for name in trained if name != status.name])
        else:
            self._stack.setCurrentWidget(self.editor if entries else self.empty)
