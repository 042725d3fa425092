"""One person's way through a practice round."""

from statistics import mean

from prefdesk.domain.judgement import Skip
from prefdesk.domain.study.event import Event
from prefdesk.domain.study.teaching import PracticeAnswer, PracticeResult, TeachingItem
from prefdesk.errors import PrefdeskError
from prefdesk.labeling.annotation import Annotation
from prefdesk.labeling.teaching.scoring import AnswerScore, score_answer
from prefdesk.store.store import Store
from prefdesk.study.teaching.editing import bare_answer
from prefdesk.study.teaching.practice import PracticeRecord


class PracticeRound:
    """Gives the items of someone's current round, and stores each answer as an event, not a label.

    An answer is stored before its explanation is shown, so closing the window gains nothing.
    """

    def __init__(self, store: Store, name: str) -> None:
        self._store = store
        self._name = store.roster().spelling(name)
        self.refresh()

    @property
    def current(self) -> TeachingItem | None:
        """None if the round is closed, or no try is left."""
        can_go_on = self.record.is_open_to(self._name) and self.standing.tries_left != 0
        return self.left[0] if self.left and can_go_on else None

    def refresh(self) -> None:
        """Takes in the project as it is now."""
        self._read()
        if self.done and not self.left:  # its last item was removed, or answered on another copy
            self._store.events.add([self._result(self.done)])
            self._read()

    def answer(self, taught: TeachingItem, given: Annotation, seconds: float) -> AnswerScore:
        """`taught` is the item that was on show. A skip scores nothing."""
        self.refresh()
        taught_now = next((each for each in self.left if each.key == taught.key), None)
        if self.current is None or taught_now is None or taught_now.id != taught.id:
            raise PrefdeskError("The practice round has changed, so that answer was not counted.")
        by_id = self._store.task_data(taught.task).by_id
        sides = [by_id[side] for side in taught.shown]
        right = Annotation.of(taught.judgements)
        settings = self._store.project_settings()
        score = score_answer(right, given, sides, self._store.criterion, settings)
        if isinstance(given.verdict, Skip):
            score = AnswerScore(0.0, ["You skipped it."])
        answer = PracticeAnswer(
            by=self._name,
            task=taught.task,
            subject=taught.id,
            shown=taught.shown,
            answer=bare_answer(given.judgements()),
            round=self.standing.rounds_done + 1,
            score=score.share,
            seconds=round(seconds, 3),
        )
        events: list[Event] = [answer]
        if len(self.left) == 1:
            events.append(self._result([*self.done, answer]))
        self._store.events.add(events)
        self._read()
        return score

    def _read(self) -> None:
        self.record = PracticeRecord(self._store)
        self.standing = self.record.standing(self._name)
        self.done, self.left = self.standing.this_round(self.record.syllabus.practice)

    def _result(self, answers: list[PracticeAnswer]) -> PracticeResult:
        scores = [answer.score for answer in answers if answer.score is not None]
        return PracticeResult(
            by=self._name,
            round=self.standing.rounds_done + 1,
            score=mean(scores) if scores else 1.0,
            items=len(answers),
            pass_mark=self.record.rules.pass_mark,
        )
