"""The queue of disputed items: one at a time, with every answer to it, for a lead to rule on."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QKeyEvent, QShowEvent
from PySide6.QtWidgets import QStackedWidget, QWidget

from prefdesk.domain.judgement import Judgement
from prefdesk.domain.project_settings import ProjectSettings
from prefdesk.domain.roles import rulings
from prefdesk.domain.task_data import TaskData
from prefdesk.errors import PrefdeskError, describe
from prefdesk.labeling.answers import LETTERS
from prefdesk.labeling.drafts import RulingNotes
from prefdesk.labeling.gold import make_gold, take_back_verdict
from prefdesk.quality import words
from prefdesk.quality.disputes import Dispute, answers_on, as_it_stands, rule
from prefdesk.store.store import Store
from prefdesk_app.keyboard.actions import Actions, Handlers
from prefdesk_app.pages.feedback.dialogs import ask_return
from prefdesk_app.pages.quality.answers_card import AnswersCard
from prefdesk_app.pages.quality.detail_ruling import DetailRulingBar
from prefdesk_app.pages.quality.ruling import RulingBar
from prefdesk_app.stage.evidence import EvidencePane
from prefdesk_app.stage.stage import Stage
from prefdesk_app.widgets.basics import (
    ElidedLabel,
    EmptyState,
    Label,
    button,
    column,
    fill,
    row,
)
from prefdesk_app.widgets.fields import ComboBox
from prefdesk_app.widgets.notice import Notice

_EMPTY = {
    "open": (
        "Nothing to rule on",
        "An item comes here when people’s preferences, rankings, thumbs, grades or marks "
        "differ. For that, two or more must answer it.",
    ),
    "ruled": ("No rulings yet", "Choose “Waiting” above, and rule on an item."),
}
_KINDS = {"": "Of any kind", "verdict": "Verdicts", "details": "Grades and marks"}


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
        self._done: dict[object, tuple[int, Dispute]] = {}
        self.which = ComboBox("Which items", {"open": "Waiting", "ruled": "Ruled"})
        self.which.setFixedWidth(130)
        self.which.activated.connect(lambda: self._list(0))
        self.kind = ComboBox("Which kind of answer", _KINDS)
        self.kind.setFixedWidth(170)
        self.kind.activated.connect(lambda: self._list(0))
        self.position = Label(look="muted")
        self._why = ElidedLabel(look="muted")
        self.back = button("‹ Previous", partial(self._turn, -1), "link")
        self.next = button("Next ›", partial(self._turn, 1), "link")
        self.stage = Stage(store.media, actions)
        self.evidence = EvidencePane(self.stage)
        self.bar = RulingBar()
        self.notice = Notice()
        self.details = DetailRulingBar(store, self.stage, actions)
        self.details.status_message.connect(self.status_message)
        self._typed = RulingNotes(store)
        for bar in (self.bar, self.details):
            bar.ruled.connect(self._rule)
            bar.changed.connect(self.changed)
            bar.note.textChanged.connect(self._take_note)
        self.bar.pointed.connect(self.stage.pick)
        self.stage.changed.connect(self._follow_stage)
        self.stage.failed.connect(self._offer_ruling)
        answers = self.answers_card = AnswersCard()
        self.answers, self.take_back = answers.entries, answers.take_back
        answers.taken_back.connect(self._take_back)
        answers.returned.connect(self._ask_return)
        answers.taken.connect(self.details.take_from)
        side = fill(QWidget(), column(self.evidence, answers, gap=10, grow=self.evidence))
        side.setFixedWidth(250)
        self._unseen = Label("You cannot rule on an item that cannot be shown in full.", "hint")
        shown = row(self.stage, self.details.panel, gap=10, grow=self.stage)
        main = column(shown, self.bar, self.details, self._unseen, gap=10, grow=shown)
        self.empty = EmptyState()
        self._stack = QStackedWidget()
        self._stack.addWidget(self.empty)
        self._stack.addWidget(fill(QWidget(), row(main, side, gap=10, grow=main)))
        turns = self.back, self.position, self.next
        top = row(self.which, self.kind, self._why, *turns, gap=8, grow=self._why)
        fill(self, column(top, self.notice, self._stack, gap=8, grow=self._stack))

    @property
    def current(self) -> Dispute | None:
        return self._listed[self._index] if self._listed else None

    @property
    def waiting(self) -> int:
        return sum(not each.ruled for each in self._all)

    @property
    def _bar(self) -> RulingBar | DetailRulingBar:
        return self.details if self.current and not self.current.is_on_verdict else self.bar

    def show_disputes(self, disputes: Sequence[Dispute], clock: int) -> None:
        """As of `clock`. The item in hand stays, wherever it now comes."""
        self._done = {key: done for key, done in self._done.items() if done[0] > clock}
        self._all = [self._done.get(d.key, (0, d))[1] for d in disputes]
        has_both = len({each.is_on_verdict for each in disputes}) > 1
        self.kind.setVisible(has_both)
        if not has_both:
            self.kind.choose("")
        self._list(self._index, self.current)

    def handlers(self) -> Handlers:
        if not self.current or not self.stage.isVisible():
            return {}
        turns: Handlers = {"back": self.back.click, "forward": self.next.click}
        ruling = {} if self.stage.problem else self._bar.handlers()
        return self.stage.handlers() | ruling | turns

    def keep_notes(self) -> None:
        with suppress(PrefdeskError, OSError):  # the ruling itself will say what is wrong
            self._typed.save()

    def showEvent(self, _: QShowEvent) -> None:
        self._show()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        is_marking = self.details.isVisible() and event.key() == Qt.Key.Key_Escape
        if not (is_marking and self.details.tools.escape()):
            super().keyPressEvent(event)

    def _list(self, index: int, keep: Dispute | None = None) -> None:
        self._listed = [
            each
            for each in self._all
            if each.ruled == (self.which.value == "ruled")
            and self.kind.value in ("", "verdict" if each.is_on_verdict else "details")
        ]
        same = (n for n, d in enumerate(self._listed) if keep and d.key == keep.key)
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
        project_settings = self._store.project_settings()
        self.evidence.show_task(task_data.task, project_settings.show)
        if dispute.is_on_verdict:
            self._open_verdict(dispute, task_data, project_settings)
        else:
            self._opened = None
            typed = self._typed.get(dispute.task, dispute.item)
            self.answers_card.show_details(
                self._store, self.details.open(dispute, project_settings, typed)
            )
        self._offer_ruling()

    def _open_verdict(
        self, dispute: Dispute, task_data: TaskData, project_settings: ProjectSettings
    ) -> None:
        self.details.leave()
        for side in self.stage.sides:
            side.chips.hide()
        ruling = rulings(task_data.judgements).get(dispute.item)
        given = answers_on(task_data.judgements, dispute.item)
        self.answers_card.show_verdicts(given, dispute.item, ruling)
        opened = dispute.item, ruling, project_settings
        if opened != self._opened:  # else a half-made ruling stays
            self._opened = opened
            self.bar.open(dispute.item, ruling, project_settings)
            if typed := self._typed.get(dispute.task, dispute.item):
                self.bar.note.show_text(typed)
            if self.bar.mode == "ranking":
                self.stage.pick(0)

    def _offer_ruling(self) -> None:
        """Not on an item with an image or a clip that cannot be shown."""
        for bar in (self.bar, self.details):
            bar.setVisible(bar is self._bar and not self.stage.problem)
        self._unseen.setVisible(bool(self.stage.problem))
        self.changed.emit()

    def _take_note(self) -> None:
        if dispute := self.current:
            self._typed.set(dispute.task, dispute.item, self._bar.note.typed())

    def _follow_stage(self) -> None:
        if self.stage.sides and self._opened:
            self.bar.set_current(self.stage.placing)

    def _rule(self, gold: bool) -> None:
        dispute = self.current
        if not dispute:
            return
        if not self.stage.can_be_seen():
            self._offer_ruling()
            return

        def write() -> None:
            if not dispute.is_on_verdict:
                self.details.save(self._lead(), gold=gold)
            elif verdict := self.bar.verdict():
                if gold:  # first, since it means nothing without the ruling
                    make_gold(self._store, dispute.task, dispute.item)
                as_shown = verdict.model_copy(update={"shown": dispute.item})
                rule(self._store, dispute.task, as_shown, self._lead(), self.bar.note.typed())
            self._typed.set(dispute.task, dispute.item, "")

        self._change(dispute, write, "Ruled. The answers stay as they were given.")

    def _ask_return(self, judgement: Judgement) -> None:
        def done(message: str) -> None:
            self._show()
            self.status_message.emit(message)

        if dispute := self.current:
            here = dict(zip(dispute.item, LETTERS, strict=False)).get
            ask_return(self, self._store, dispute.task, judgement, self._lead(), here, done)

    def _take_back(self) -> None:
        def write() -> None:
            if dispute and dispute.is_on_verdict:
                take_back_verdict(self._store, dispute.task, dispute.item, self._lead())
            else:
                self.details.take_back(self._lead())

        if dispute := self.current:
            self._change(dispute, write, "The ruling no longer stands.")

    def _change(self, dispute: Dispute, write: Callable[[], None], message: str) -> None:
        try:
            write()
            task_data = self._store.task_data(dispute.task)
        except (PrefdeskError, OSError) as error:
            self.notice.show_failure("That was not saved.", describe(error))
            return
        self.notice.hide()
        self._bar.forget_pick()
        now = as_it_stands(dispute, task_data, self._store.rubric)
        self._done[dispute.key] = self._store.clock(), now
        self._all = [now if each is dispute else each for each in self._all]
        self._list(self._index)
        self.status_message.emit(message + (" It is now a gold item." if now.gold else ""))
