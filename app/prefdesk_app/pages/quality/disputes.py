"""The queue of disputed items: one at a time, with every answer to it, for a lead to rule on."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QStackedWidget, QWidget

from prefdesk.domain.judgement import Item, Judgement
from prefdesk.domain.roles import is_ruling, rulings
from prefdesk.errors import PrefdeskError, describe
from prefdesk.labeling.answers import LETTERS
from prefdesk.labeling.descriptions import judgement_words
from prefdesk.labeling.drafts import RulingNotes
from prefdesk.labeling.gold import gold_items, make_gold, take_back_gold
from prefdesk.labeling.lettering import keyed_note
from prefdesk.quality import words
from prefdesk.quality.disputes import Dispute, answers_on, rule
from prefdesk.store.store import Store
from prefdesk_app.keyboard.actions import Actions, Handlers
from prefdesk_app.pages.quality.ruling import RulingBar
from prefdesk_app.stage.evidence import EvidencePane
from prefdesk_app.stage.stage import Stage
from prefdesk_app.widgets.basics import (
    ElidedLabel,
    EmptyState,
    Label,
    button,
    card,
    column,
    fill,
    row,
)
from prefdesk_app.widgets.entry_list import NOTE_CHARACTERS, Entry, EntryList
from prefdesk_app.widgets.fields import ComboBox
from prefdesk_app.widgets.notice import Notice

_EMPTY = {
    "open": (
        "Nothing to rule on",
        "An item comes here when people’s preferences, rankings or thumbs on it differ. For "
        "that, two or more must answer it.",
    ),
    "ruled": ("No rulings yet", "Choose “Waiting” above, and rule on an item."),
}


class DisputesTab(QWidget):
    """Steps through the disputed items, and stores a lead's rulings."""

    status_message = Signal(str)
    changed = Signal()

    def __init__(self, store: Store, lead: Callable[[], str], actions: Actions) -> None:
        super().__init__()
        self._store = store
        self._lead = lead
        self._all: list[Dispute] = []
        self._listed: list[Dispute] = []
        self._index = 0
        self._opened: object = None
        # What was done here, which figures that were begun before it do not show yet.
        self._done: dict[tuple[str, Item], tuple[int, Dispute]] = {}
        self.which = ComboBox("Which items", {"open": "Waiting", "ruled": "Ruled"})
        self.which.setFixedWidth(130)
        self.which.activated.connect(lambda: self._list(0))
        self.position = Label(look="muted")
        self._why = ElidedLabel(look="muted")
        self.back = button("‹ Previous", partial(self._turn, -1), "link")
        self.next = button("Next ›", partial(self._turn, 1), "link")
        self.stage = Stage(store.media, actions)
        self.evidence = EvidencePane(self.stage)
        self.bar = RulingBar()
        self.notice = Notice()
        self.bar.ruled.connect(self._rule)
        self.bar.changed.connect(self.changed)
        self._typed = RulingNotes(store)
        self.bar.note.textChanged.connect(self._take_note)
        self.bar.pointed.connect(self.stage.pick)
        self.stage.changed.connect(self._follow_stage)
        self.stage.failed.connect(self._offer_ruling)
        self.answers = EntryList("Answers", elide_end=True)
        self._note = Label("", "hint", wrap=True)
        self._note.setMinimumWidth(1)
        self.answers.currentRowChanged.connect(self._show_note)
        self.take_back = button("Take the ruling back", self._take_back)
        listed = Label("Answers", "heading"), self.answers, self._note, self.take_back
        answers = card(column(*listed, gap=8, grow=self.answers), 12, 10)
        side = fill(QWidget(), column(self.evidence, answers, gap=10, grow=self.evidence))
        side.setFixedWidth(250)
        self._unseen = Label("You cannot rule on an item that cannot be shown in full.", "hint")
        main = column(self.stage, self.bar, self._unseen, gap=10, grow=self.stage)
        self.empty = EmptyState()
        self._stack = QStackedWidget()
        self._stack.addWidget(self.empty)
        self._stack.addWidget(fill(QWidget(), row(main, side, gap=10, grow=main)))
        top = row(self.which, self._why, self.back, self.position, self.next, gap=8, grow=self._why)
        fill(self, column(top, self.notice, self._stack, gap=8, grow=self._stack))

    @property
    def current(self) -> Dispute | None:
        return self._listed[self._index] if self._listed else None

    @property
    def waiting(self) -> int:
        return sum(not each.ruled for each in self._all)

    def show_disputes(self, disputes: Sequence[Dispute], clock: int) -> None:
        """As of `clock`. The item in hand stays, wherever it now comes."""
        self._done = {key: done for key, done in self._done.items() if done[0] > clock}
        self._all = [self._done.get((d.task, d.item), (0, d))[1] for d in disputes]
        self._list(self._index, self.current)

    def handlers(self) -> Handlers:
        if not self.current or not self.stage.isVisible():
            return {}
        turns: Handlers = {"back": self.back.click, "forward": self.next.click}
        ruling = {} if self.stage.problem else self.bar.handlers()
        return self.stage.handlers() | ruling | turns

    def keep_notes(self) -> None:
        with suppress(PrefdeskError, OSError):  # the ruling itself will say what is wrong
            self._typed.save()

    def showEvent(self, _: QShowEvent) -> None:
        self._show()

    def _list(self, index: int, keep: Dispute | None = None) -> None:
        self._listed = [each for each in self._all if each.ruled == (self.which.value == "ruled")]
        same = (n for n, d in enumerate(self._listed) if keep and d.item == keep.item)
        self._index = next(same, max(min(index, len(self._listed) - 1), 0))
        self._show()

    def _turn(self, by: int) -> None:
        self._index += by
        self._show()

    def _show(self) -> None:
        dispute = self.current
        self._stack.setCurrentIndex(bool(dispute))
        self.empty.say(*_EMPTY[self.which.value])
        self.position.setText(f"{self._index + 1:,} of {len(self._listed):,}")
        self._why.setText(words.dispute_words(dispute) if dispute else "")
        self.back.setEnabled(self._index > 0)
        self.next.setEnabled(self._index < len(self._listed) - 1)
        for widget in (self.back, self.position, self.next):
            widget.setVisible(bool(dispute))
        if dispute and self.isVisible():
            self._open(dispute)
        self.changed.emit()

    def _open(self, dispute: Dispute) -> None:
        try:
            task_data = self._store.task_data(dispute.task)
            trajectories = [task_data.by_id[side] for side in dispute.item]
            earlier_turns = self._store.project_settings().earlier_turns
            self.stage.show_item(task_data.task, trajectories, earlier_turns)
        except (PrefdeskError, KeyError):
            self._stack.setCurrentWidget(self.empty)
            self.empty.say("This item has since been withdrawn", "Go on to the next one.")
            return
        for side in self.stage.sides:
            side.chips.hide()
        ruling = rulings(task_data.judgements).get(dispute.item)
        given = answers_on(task_data.judgements, dispute.item)
        self.answers.show_entries([_entry(judgement, dispute.item, ruling) for judgement in given])
        self._show_note()
        self.take_back.setVisible(ruling is not None)
        project_settings = self._store.project_settings()
        self.evidence.show_task(task_data.task, project_settings.show)
        opened = dispute.item, ruling, project_settings.compare
        if opened != self._opened:  # else a half-made ruling stays
            self._opened = opened
            self.bar.open(dispute.item, ruling, project_settings)
            if typed := self._typed.get(dispute.task, dispute.item):
                self.bar.note.show_text(typed)
            if self.bar.mode == "ranking":
                self.stage.pick(0)
        self._offer_ruling()

    def _offer_ruling(self) -> None:
        """Not on an item with an image or a clip that cannot be shown."""
        self.bar.setVisible(not self.stage.problem)
        self._unseen.setVisible(bool(self.stage.problem))
        self.changed.emit()

    def _take_note(self) -> None:
        if dispute := self.current:
            self._typed.set(dispute.task, dispute.item, self.bar.note.typed())

    def _follow_stage(self) -> None:
        if self.stage.sides:
            self.bar.set_current(self.stage.placing)

    def _show_note(self) -> None:
        index = self.answers.currentRow()
        note = self.answers.entries[index].note if index >= 0 else ""
        self._note.setText(note[:600])
        self._note.setVisible(len(note) > NOTE_CHARACTERS)  # a shorter one is whole in its row

    def _rule(self, gold: bool) -> None:
        dispute = self.current
        verdict = self.bar.verdict()
        if not dispute or not verdict:
            return
        if not self.stage.can_be_seen():
            self._offer_ruling()
            return

        def write() -> None:
            if gold:  # first, since it means nothing without the ruling
                make_gold(self._store, dispute.task, dispute.item)
            as_shown = verdict.model_copy(update={"shown": dispute.item})
            rule(self._store, dispute.task, as_shown, self._lead(), self.bar.note.typed())
            self._typed.set(dispute.task, dispute.item, "")

        self._change(dispute, write, "Ruled. The answers stay as they were given.")

    def _take_back(self) -> None:
        if dispute := self.current:
            write = partial(take_back_gold, self._store, dispute.task, dispute.item, self._lead())
            self._change(dispute, write, "The ruling no longer stands.")

    def _change(self, dispute: Dispute, write: Callable[[], None], message: str) -> None:
        try:
            write()
            task_data = self._store.task_data(dispute.task)
        except (PrefdeskError, OSError) as error:
            self.notice.show_failure("That was not saved.", describe(error))
            return
        self.notice.hide()
        self.bar.forget_pick()
        is_ruled, is_gold = (
            dispute.item in x for x in (rulings(task_data.judgements), gold_items(task_data))
        )
        now = replace(dispute, ruled=is_ruled, gold=is_gold)
        self._done[dispute.task, dispute.item] = self._store.clock(), now
        self._all = [now if each is dispute else each for each in self._all]
        self._list(self._index)
        self.status_message.emit(message + (" It is now a gold item." if is_gold else ""))


def _entry(judgement: Judgement, item: Item, ruling: Judgement | None) -> Entry:
    is_overruled = is_ruling(judgement) and judgement != ruling
    here = dict(zip(item, LETTERS, strict=False))
    answer = judgement_words(judgement, None, here.__getitem__)
    facts = words.answer_facts(judgement)
    note = keyed_note(judgement, here.get)
    return Entry(judgement.id or "", answer, facts, dimmed=is_overruled, note=note)
