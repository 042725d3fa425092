"""Scorers for the terms that a reward run, a classifier or a judge grades."""

from collections.abc import Sequence
from functools import partial

import torch

from prefdesk.domain.rubric import Criterion, Rubric
from prefdesk.errors import PrefdeskError, suggest
from prefdesk.judges.questions import Judge, expected_grade, grade_question
from prefdesk.labeling.rubrics import rubrics_for
from prefdesk.rewards.combining import Score
from prefdesk.rewards.terms.base import CannotCheck
from prefdesk.rewards.terms.model_terms import ClassifierTerm, JudgeTerm, RubricTerm, RunTerm
from prefdesk.targets.label_targets import OVERALL, head_name
from prefdesk.training.backbone.loading import fingerprint
from prefdesk.training.reward_model.classifier_inputs import NotText
from prefdesk.training.reward_model.pretrained import PretrainedReward
from prefdesk.training.scoring import ReplyGroup, Scorer, ScoringContext


class RunScorer:
    """Scores replies with a reward run's model, or with one criterion's head of it."""

    def __init__(self, term: RunTerm, context: ScoringContext) -> None:
        self._model = context.reward(term.run)
        self._head = term.head or OVERALL
        self._media = context.store.media
        names = self._model.head.names
        self.criteria: dict[str, Sequence[Score]] = {}  # of the replies that it scored last
        if self._head not in names:
            raise PrefdeskError(
                f"{term.run} has no head {self._head!r}: {suggest(self._head, names[1:])}"
            )

    def __call__(self, group: ReplyGroup) -> Sequence[Score]:
        heads = self._model.head_scores(group.task, group.replies, self._media)
        overall = heads.pop(OVERALL)
        self.criteria = {name: torch.tensor(x).sigmoid().tolist() for name, x in heads.items()}
        return self.criteria[self._head] if self._head else overall


def classifier_scorer(term: ClassifierTerm, context: ScoringContext) -> Scorer:
    address = term.address(context.store.folder)
    keys = term.model_dump(include={"label", "max_tokens", "load_in_4bit"})
    model: PretrainedReward = context.cached(
        ("classifier", str(fingerprint(address)), *keys.values()),
        partial(PretrainedReward, address, context.device, alarm=context.alarm, **keys),
    )
    model.warn = context.warn

    def score(group: ReplyGroup) -> Sequence[Score]:
        try:
            return model.scores(group.task, group.replies)
        except NotText as error:
            raise CannotCheck(str(error)) from None

    return score


class JudgeScorer:
    """Scores each reply by a judge's probability that it meets a criterion."""

    def __init__(self, term: JudgeTerm, context: ScoringContext) -> None:
        self.judge = context.judge(term.model, term.server, term.send_images, term.load_in_4bit)
        self._criterion = Criterion(id="c", text=term.criterion)

    def __call__(self, group: ReplyGroup) -> Sequence[Score]:
        return _graded(self.judge, self._criterion, group)


def _graded(judge: Judge, criterion: Criterion, group: ReplyGroup) -> list[Score]:
    answers = judge.answer([grade_question(group.task, side, criterion) for side in group.replies])
    return [expected_grade(probabilities, criterion) for probabilities in answers]


class RubricScorer:
    """Scores replies by a rubric: by its checks, a reward run's heads, and then a judge."""

    def __init__(self, term: RubricTerm, context: ScoringContext) -> None:
        self._name = term.rubric
        self._media = context.store.media
        self._rubrics = rubrics_for(context.store, [term.rubric])
        self.judge = (
            context.judge(term.model, term.server, term.send_images, term.load_in_4bit)
            if term.model
            else None
        )
        self._model = model = context.reward(term.run) if term.run else None
        self.criteria: dict[str, Sequence[Score]] = {}  # of the replies that it scored last
        for criterion in self._rubrics(None)[0].criteria:
            has_head = model and head_name(term.rubric, criterion.id) in model.head.names
            if not (criterion.check or self.judge or has_head):
                raise PrefdeskError(
                    f"Nothing grades {criterion.text!r}: name a judge, or a run with its head."
                )

    def __call__(self, group: ReplyGroup) -> Sequence[Score]:
        rubric, rows = self.grades(group)
        self.criteria = {
            head_name(self._name, c.id): [
                c.share(row[c.id]) if row and c.id in row else None for row in rows
            ]
            for c in rubric.criteria
            if not c.id.startswith("own ")
        }
        return [None if row is None else rubric.score(row) for row in rows]

    def grades(self, group: ReplyGroup) -> tuple[Rubric, list[dict[str, float] | None]]:
        """Each reply's values by criterion. None if a judge left one out."""
        # A task's own criteria join the rubric, if there is a judge to grade them.
        shared, *own = self._rubrics(group.task.id if self.judge else None)
        extra = [c.model_copy(update={"id": f"own {c.id}"}) for r in own for c in r.criteria]
        rubric = shared.model_copy(update={"criteria": (*shared.criteria, *extra)})
        heads = (
            self._model.head_scores(group.task, group.replies, self._media) if self._model else {}
        )
        columns: dict[str, Sequence[Score]] = {}
        for c in (c for c in rubric.criteria if not c.check):
            if (name := head_name(self._name, c.id)) in heads:
                low, high = c.bounds
                columns[c.id] = (low + (high - low) * torch.tensor(heads[name]).sigmoid()).tolist()
            elif self.judge:
                columns[c.id] = _graded(self.judge, c, group)
        rows = [
            {name: v for name, column in columns.items() if (v := column[n]) is not None}
            for n in range(len(group.replies))
        ]
        return rubric, [
            rubric.checked(group.task, side) | row if len(row) == len(columns) else None
            for side, row in zip(group.replies, rows, strict=True)
        ]
