"""The practice round, which takes the Label page's place."""

from typing import Literal

from PySide6.QtCore import QEvent, Qt, Signal
from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QStackedWidget, QWidget

from prefdesk.domain.study.teaching import TeachingItem
from prefdesk.errors import PrefdeskError, describe
from prefdesk.labeling.annotation import Annotation
from prefdesk.labeling.stopwatch import Stopwatch
from prefdesk.labeling.teaching.round import PracticeRound
from prefdesk.labeling.teaching.wording import round_status, scored_parts
from prefdesk.store.store import Store
from prefdesk_app.keyboard.actions import Actions, Handlers
from prefdesk_app.pages.page import Page
from prefdesk_app.pages.teaching.explanation import ExplanationCard
from prefdesk_app.pages.teaching.item_view import TeachingItemView
from prefdesk_app.pages.teaching.next_button import NextButton
from prefdesk_app.widgets.basics import EmptyState, Label, button, column, fill, progress_bar, row
from prefdesk_app.widgets.notice import Notice
from prefdesk_app.widgets.shortcuts import ShortcutButton


class PracticePage(Page):
    """Says what the round is, asks each item, explains its answer, and gives the result."""

    finished = Signal()  # they may label now, and have chosen to

    def __init__(self, store: Store, actions: Actions) -> None:
        super().__init__()
        self._store = store
        self._stopwatch = Stopwatch()
        self._taught: TeachingItem | None = None
        self._step: Literal["status", "asking", "explaining"] = "status"
        self.setAccessibleName("Practice round")
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.problem = Notice()
        self.item = TeachingItemView(store, actions)
        self.explanation = ExplanationCard()
        self.question = Label(look="title", wrap=True)
        self.scored = Label(look="heading")
        self.place = Label(look="muted")
        self._bar = progress_bar("Practice items answered")
        self._guidelines = ShortcutButton(actions["guidelines"], small=True).hide_while_off()
        self.leave = button("Leave the practice", self.finished.emit, "link")
        self.next = NextButton(actions)
        self.go = NextButton(actions)
        self.other = button("", self._take_other_way)
        self.status = EmptyState(self.go, self.other)
        top = row(
            self.question, self.scored, self._guidelines, self.leave, self.place, grow=self.question
        )
        below = row(self.explanation, column(None, self.next), grow=self.explanation)
        self._below = fill(QWidget(), below)
        self._round_view = fill(
            QWidget(), column(top, self._bar, self.item, self._below, gap=8, grow=self.item)
        )
        self._stack = QStackedWidget()
        self._stack.addWidget(self.status)
        self._stack.addWidget(self._round_view)
        fill(self, column(self.problem, self._stack, grow=self._stack), 18, 12)
        self.item.answered.connect(self._answer)
        self.item.changed.connect(self.changed)
        self.item.status_message.connect(self.status_message)

    def begin(self, annotator: str) -> None:
        self.round = PracticeRound(self._store, annotator)
        self.problem.hide()
        self._show_status()

    def follow(self) -> None:
        """Takes in a change to the project. The item on show stays, unless it has changed."""
        self.round.refresh()
        record = self.round.record
        if not record.is_open_to(self.round.standing.name):
            self.finished.emit()
            return
        still = self.round.left if self._step == "asking" else record.syllabus.practice
        if self._step == "status" or self._taught not in still or not self._may_stay:
            self._show_status()
        self.leave.setVisible(not self._is_held)

    def handlers(self) -> Handlers:
        if self._step == "asking":
            return self.item.handlers()
        if self._step == "explaining":
            return self.item.handlers() | {
                "forward": self._ask if self.round.done else self._show_status
            }
        if self._is_through:
            return {"forward": self.finished.emit}
        return {"forward": self._ask} if self.round.current else {}

    def showEvent(self, _: QShowEvent) -> None:
        (self if self._step == "status" else self.item).setFocus()
        self._stopwatch.set_running(True)

    def hideEvent(self, _: QHideEvent) -> None:
        self._stopwatch.set_running(False)

    def event(self, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.WindowActivate, QEvent.Type.WindowDeactivate):
            self._stopwatch.set_running(self.isVisible() and self.isActiveWindow())
        return super().event(event)

    @property
    def _may_stay(self) -> bool:
        return self._step == "explaining" or self.round.current is not None

    @property
    def _is_held(self) -> bool:
        return self.round.record.holds_back(self.round.standing.name)

    @property
    def _is_through(self) -> bool:
        """Whether labelling is the next thing to do, and another round only a choice."""
        return bool(self.round.standing.results) and not self.round.done and not self._is_held

    def _take_other_way(self) -> None:
        if self._is_through:
            self._ask()
        else:
            self.finished.emit()

    def _show_status(self) -> None:
        self._step = "status"
        leads = [member.name for member in self._store.roster().members if member.role == "lead"]
        self.status.say(*round_status(self.round, leads))
        is_again = bool(self.round.standing.results)
        words = "Go on" if self.round.done else "Try again" if is_again else "Start the practice"
        self.go.set_words("Start labelling" if self._is_through else words)
        self.go.setVisible(self._is_through or self.round.current is not None)
        self.other.setText("Practise again" if self._is_through else "Not now")
        self.other.setVisible(not self._is_held)
        self._stack.setCurrentWidget(self.status)
        if self.isVisible():
            self.setFocus()
        self.changed.emit()

    def _ask(self) -> None:
        self.round.refresh()
        taught = self._taught = self.round.current
        if taught is None:
            self._show_status()
            return
        self._step = "asking"
        self.problem.hide()
        self._below.hide()
        self._stack.setCurrentWidget(self._round_view)
        right = Annotation.of(taught.judgements)
        self.item.show_item(
            taught.task, taught.shown, Annotation(), is_editable=True, graded_as=right
        )
        done = len(self.round.done)
        size = done + len(self.round.left)
        self.question.setText(self.item.question)
        self.scored.setText(scored_parts(taught))
        self.place.setText(f"Practice {done + 1} of {size}")
        self.leave.setVisible(not self._is_held)
        self._bar.setRange(0, size)
        self._bar.setValue(done)
        self.item.setFocus()
        self._stopwatch.reset()

    def _answer(self, given: Annotation) -> None:
        taught = self._taught
        assert taught is not None
        try:
            score = self.round.answer(taught, given, self._stopwatch.seconds)
        except (PrefdeskError, OSError) as error:
            self.problem.show_failure("That was not saved.", describe(error))
            return
        self._step = "explaining"
        self.problem.hide()
        self._below.show()
        self.scored.clear()
        self._bar.setValue(self._bar.value() + 1)
        right = Annotation.of(taught.judgements)
        self.item.show_item(taught.task, taught.shown, right, is_editable=False)
        self.explanation.explain(taught, self.item.sides, self.item.settings, score)
        self.next.set_words("Next" if self.round.done else "See the result")
        self.item.setFocus()
