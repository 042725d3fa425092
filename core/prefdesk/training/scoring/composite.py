"""A reward recipe at work: each term's scores, shaped and combined."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile

from prefdesk.domain.region import Region
from prefdesk.domain.rubric import Criterion
from prefdesk.domain.task import Task, Trajectory
from prefdesk.domain.task_data import TaskData
from prefdesk.errors import Cancelled, PrefdeskError
from prefdesk.rewards import combining
from prefdesk.rewards.combining import Score
from prefdesk.rewards.recipe import RewardTerms
from prefdesk.rewards.terms.base import CannotCheck, RuleTerm, Term
from prefdesk.rewards.terms.checks import turn_rewards
from prefdesk.rewards.terms.model_terms import RunTerm
from prefdesk.rewards.terms.rule_terms import EnvironmentTerm
from prefdesk.training.reward_model.model import MissingReference
from prefdesk.training.scoring import ReplyGroup, Scorer, ScoringContext
from prefdesk.training.scoring.graded import RubricScorer

_PASS_MARK = 0.5  # for renorm, unless the first term has a threshold
_MET = 0.75  # of a criterion's scale, or of a judge's certainty
Steps = list[tuple[Region, float]]


@dataclass(frozen=True)
class GroupScores:
    """Each reply's reward, and the terms' scores that it came from. None is a missing score."""

    totals: list[Score]
    terms: dict[str, list[Score]]
    steps: dict[str, list[Steps]]  # for the terms that go by step
    criteria: dict[str, Sequence[Score]] = field(default_factory=dict)  # each from 0 to 1
    parts: Sequence[dict[str, Score]] = ()  # of each reply: its terms, weighted, if several
    warnings: Sequence[str] = ()  # what the terms cut


@dataclass(frozen=True)
class SegmentScores:
    """One term's scores of the segments of each reply."""

    weight: float
    shaped: bool  # they are rewards that add up, not verdicts on their own segments
    replies: list[Steps]


class CompositeReward:
    """Scores groups of replies by a reward recipe, with a scorer for each of its terms."""

    def __init__(self, recipe: RewardTerms, context: ScoringContext) -> None:
        self.recipe = recipe
        self._context = context
        self._scorers: list[Scorer] = [term.scorer.load()(term, context) for term in recipe.terms]
        self.problems: Counter[str] = Counter()  # why scores were missing

    @property
    def needs_baseline(self) -> bool:
        return any(term.shaping == "par" for term in self.recipe.terms)

    def score(self, group: ReplyGroup, baseline: ReplyGroup | None = None) -> GroupScores:
        """Without the starting model's replies as a `baseline`, PAR uses the group itself."""
        self._context.warnings.clear()
        columns: dict[str, list[Score]] = {}
        steps = {}
        criteria: dict[str, Sequence[Score]] = {}
        for name, term, scorer in zip(
            self.recipe.names, self.recipe.terms, self._scorers, strict=True
        ):
            self._context.heartbeat()
            if term.is_shaped_by_step or term.by == "turn":
                outcomes = next(iter(columns.values()), [])
                found = self._shaped(term, self._by_step(name, term, scorer, group), outcomes)
                steps[name] = [reply or [] for reply in found]
                total = sum if _adds_up(term) else _mean
                columns[name] = [None if x is None else total([r for _, r in x]) for x in found]
                continue
            columns[name] = scores = self._scores_or_missing(name, term, scorer, group)
            criteria |= getattr(scorer, "criteria", {})
            if term.shaping == "par":
                others = (
                    self._scores_or_missing(name, term, scorer, baseline) if baseline else scores
                )
                columns[name] = [combining.par(score, others) for score in scores]
        totals = combining.combine(self.recipe, list(columns.values()))
        weights = [term.weight for term in self.recipe.terms]
        parts = [
            {name: s and s * w for name, s, w in zip(columns, row, weights, strict=True)}
            if len(columns) > 1
            else {}
            for row in zip(*columns.values(), strict=True)
        ]
        return GroupScores(totals, columns, steps, criteria, parts, list(self._context.warnings))

    def local_scores(
        self, group: ReplyGroup, scored: GroupScores, credit: str
    ) -> list[SegmentScores]:
        """By `span` or by `step`. A term that is shaped by step keeps its steps."""
        found = []
        media = self._context.store.media
        for name, term in zip(self.recipe.names, self.recipe.terms, strict=True):
            if name in scored.steps:
                found.append(SegmentScores(term.weight, _adds_up(term), scored.steps[name]))
            elif isinstance(term, RunTerm) and self._scores_units(term):
                model = self._context.reward(term.run)
                score_regions = model.region_scores if credit == "span" else model.step_scores
                try:
                    replies = [score_regions(group.task, side, media) for side in group.replies]
                except MissingReference:  # their scores are missing, and were counted as such
                    replies = [[] for _ in group.replies]
                found.append(SegmentScores(term.weight, False, replies))
        return found

    def unmet(self, group: ReplyGroup) -> list[Criterion]:
        """The criteria of the reward's rubrics on which its first reply falls short."""
        graded = (s.grades(group) for s in self._scorers if isinstance(s, RubricScorer))
        return [
            criterion
            for rubric, (values, *_) in graded
            for criterion in rubric.criteria
            if values and criterion.id in values and criterion.merit(values[criterion.id]) < _MET
        ]

    def _scores_units(self, term: RunTerm) -> bool:
        return not term.head and self._context.reward(term.run).encoder.scores_units

    def _by_step(
        self, name: str, term: Term, scorer: Scorer, group: ReplyGroup
    ) -> list[Steps | None]:
        if isinstance(term, RunTerm) and self._scores_units(term):
            model = self._context.reward(term.run)
            media = self._context.store.media
            try:
                found = [model.step_scores(group.task, side, media) for side in group.replies]
            except MissingReference as error:
                self.problems[f"{name} gave no score: {error}"] += len(group.replies)
                return [None] * len(group.replies)
            squash = (lambda x: (1 + math.tanh(x / 2)) / 2) if term.shaping == "renorm" else float
            return [[(region, squash(score)) for region, score in reply] for reply in found]
        replies: list[Steps | None] = []
        for side in group.replies:
            turns = list(_turns(group.task, side))
            scores: Sequence[Score] = turn_rewards(side) or [None] * len(turns)
            if not isinstance(term, EnvironmentTerm):
                scores = [self._scores_or_missing(name, term, scorer, turn)[0] for _, turn in turns]
            pairs = zip(turns, scores, strict=False)
            replies.append([(Region(step=n), x) for (n, _), x in pairs if x is not None] or None)
        return replies

    def _shaped(
        self, term: Term, found: Sequence[Steps | None], outcomes: Sequence[Score]
    ) -> list[Steps | None]:
        scores: Sequence[Sequence[float] | None] = [[x for _, x in reply or ()] for reply in found]
        if term.shaping == "renorm":
            threshold = self.recipe.terms[0].threshold
            mark = _PASS_MARK if threshold is None else threshold
            scores = [
                None if outcome is None else combining.renorm(steps or (), outcome >= mark)
                for steps, outcome in zip(scores, outcomes, strict=True)
            ]
        elif term.is_shaped_by_step:
            scores = combining.shaped_steps(term.shaping, [steps or () for steps in scores])
        return [
            None
            if reply is None or rewards is None
            else [(region, reward) for (region, _), reward in zip(reply, rewards, strict=True)]
            for reply, rewards in zip(found, scores, strict=True)
        ]

    def _scores_or_missing(
        self, name: str, term: Term, scorer: Scorer, group: ReplyGroup
    ) -> list[Score]:
        """A term that raises gives missing scores, never zeros."""
        try:
            given: Sequence[Score] = scorer(group)
            if len(given) != len(group.replies):
                raise ValueError(f"it gave {len(given)} scores for {len(group.replies)} replies")
            scores = [None if s is None or not math.isfinite(s) else float(s) for s in given]
        except (CannotCheck, MissingReference) as error:
            self.problems[f"{name} gave no score: {error}"] += len(group.replies)
            return [None] * len(group.replies)
        except (Cancelled, PrefdeskError, MemoryError):
            raise
        except (Exception, SystemExit) as error:
            if not term.tolerates_errors:
                raise
            if len(group.replies) > 1:  # so that one reply does not take the others' scores with it
                alone = (
                    replace(group, replies=[side], ids=group.ids and group.ids[n : n + 1])
                    for n, side in enumerate(group.replies)
                )
                return [self._scores_or_missing(name, term, scorer, one)[0] for one in alone]
            self.problems[f"{name} raised {type(error).__name__}: {error!s:.120}"] += 1
            return [None]
        lacking = scores.count(None)
        if lacking:
            cause = self._unmet_need(term, group.task) or _cause(scorer)
            self.problems[f"{name} gave no score{cause}"] += lacking
        return scores

    def _unmet_need(self, term: Term, task: Task) -> str:
        """The cause of a rule's missing scores, if that is something which the task lacks."""
        needs = term.task_needs(self._context.store) if isinstance(term, RuleTerm) else ()
        unmet = (need.what for need in needs if not need.is_met(TaskData(task)))
        return next((f": the task lacks {what}" for what in unmet), "")


def _cause(scorer: Scorer) -> str:
    """Of missing scores, if its judge knows one."""
    judge = getattr(scorer, "judge", None)
    return f", after {judge.problems.most_common(1)[0][0]}" if judge and judge.problems else ""


def _adds_up(term: Term) -> bool:
    """Whether its steps' scores are rewards that add up, and not verdicts."""
    return term.is_shaped_by_step or isinstance(term, EnvironmentTerm)


def _turns(task: Task, side: Trajectory) -> Iterator[tuple[int, ReplyGroup]]:
    """Each turn with its tools' results, as a reply to all that came before it."""
    if "messages" not in side.body:
        yield 0, ReplyGroup(task, [side])
        return
    messages = side.body["messages"]
    for number in side.own_steps:
        results = takewhile(lambda message: message["role"] == "tool", messages[number + 1 :])
        turn_task = task.followed_by(messages[:number])
        turn = Trajectory(turn_task.id, {"messages": [messages[number], *results]})
        yield number, ReplyGroup(turn_task, [turn])


def _mean(scores: Sequence[float]) -> float:
    return sum(scores) / max(len(scores), 1)
