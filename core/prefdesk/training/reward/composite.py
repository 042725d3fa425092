"""A reward recipe at work: each term's scores, shaped and combined."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from prefdesk.errors import Cancelled, PrefdeskError
from prefdesk.model.region import Region
from prefdesk.model.rubric import Criterion
from prefdesk.rewards import combining
from prefdesk.rewards.combining import Score
from prefdesk.rewards.recipe import RewardTerms
from prefdesk.rewards.terms import RunTerm, Term
from prefdesk.training.reward.model import RewardModel
from prefdesk.training.reward.scorers import (
    SCORERS,
    Group,
    RubricScorer,
    RunScorer,
    Scorer,
    Setting,
    step_scores,
)

_BY_STEP = ("clip", "delta", "clip_delta", "potential")
_MET = 0.75  # of a criterion's scale, or of a judge's certainty


@dataclass(frozen=True)
class Scored:
    totals: list[Score]
    terms: dict[str, list[Score]]
    steps: dict[str, list[list[tuple[Region, float]]]]  # for the terms that are shaped by step
    criteria: dict[str, Sequence[Score]] = field(default_factory=dict)  # each from 0 to 1
    parts: Sequence[dict[str, Score]] = ()  # of each reply: its terms, weighted, if several


@dataclass(frozen=True)
class Local:
    """One term's scores of the pieces of each reply."""

    weight: float
    shaped: bool  # they are rewards that add up, not verdicts on their own pieces
    replies: list[list[tuple[Region, float]]]


class Composite:
    def __init__(self, recipe: RewardTerms, setting: Setting) -> None:
        self.recipe, self._setting = recipe, setting
        self._scorers = [SCORERS[term.kind](term, setting) for term in recipe.terms]
        self.problems: Counter[str] = Counter()  # why scores were missing

    @property
    def needs_baseline(self) -> bool:
        return any(term.shaping == "par" for term in self.recipe.terms)

    def score(self, group: Group, baseline: Group | None = None) -> Scored:
        """Without the starting model's replies as a `baseline`, PAR uses the group itself."""
        columns: dict[str, list[Score]] = {}
        steps = {}
        criteria: dict[str, Sequence[Score]] = {}
        for name, term, scorer in zip(
            self.recipe.names, self.recipe.terms, self._scorers, strict=True
        ):
            self._setting.breathe()
            if isinstance(term, RunTerm) and term.shaping in _BY_STEP:
                steps[name] = self._by_step(term, group)
                columns[name] = [sum(reward for _, reward in reply) for reply in steps[name]]
                continue
            columns[name] = scores = self._guarded(name, term, scorer, group)
            criteria |= scorer.criteria if isinstance(scorer, RunScorer | RubricScorer) else {}
            if term.shaping == "par":
                others = self._guarded(name, term, scorer, baseline) if baseline else scores
                columns[name] = [combining.par(score, others) for score in scores]
        totals = combining.combine(self.recipe, list(columns.values()))
        weights = [term.weight for term in self.recipe.terms]
        parts = [
            {name: s and s * w for name, s, w in zip(columns, row, weights, strict=True)}
            if len(columns) > 1
            else {}
            for row in zip(*columns.values(), strict=True)
        ]
        return Scored(totals, columns, steps, criteria, parts)

    def local_scores(self, group: Group, scored: Scored, grain: str) -> list[Local]:
        """By `span` or by `step`. A term that is shaped by step keeps its steps."""
        found, media = [], self._setting.store.media
        for name, term in zip(self.recipe.names, self.recipe.terms, strict=True):
            if name in scored.steps:
                found.append(Local(term.weight, True, scored.steps[name]))
            elif isinstance(term, RunTerm) and not term.head:
                model = self._setting.reward(term.run)
                pieces = RewardModel.units if grain == "span" else step_scores
                replies = [pieces(model, group.task, side, media) for side in group.sides]
                found.append(Local(term.weight, False, replies))
        return found

    def unmet(self, group: Group) -> list[Criterion]:
        """The criteria of the reward's rubrics on which its first reply falls short."""
        graded = (s.grades(group) for s in self._scorers if isinstance(s, RubricScorer))
        return [
            criterion
            for rubric, (values, *_) in graded
            for criterion in rubric.criteria
            if values and criterion.id in values and criterion.merit(values[criterion.id]) < _MET
        ]

    def _by_step(self, term: RunTerm, group: Group) -> list[list[tuple[Region, float]]]:
        model, media = self._setting.reward(term.run), self._setting.store.media
        found = [step_scores(model, group.task, side, media) for side in group.sides]
        shaped = combining.shaped_steps(term.shaping, [[s for _, s in reply] for reply in found])
        return [
            [(region, reward) for (region, _), reward in zip(reply, rewards, strict=True)]
            for reply, rewards in zip(found, shaped, strict=True)
        ]

    def _guarded(self, name: str, term: Term, scorer: Scorer, group: Group) -> list[Score]:
        """A term that raises gives missing scores, never zeros."""
        try:
            given: Sequence[Score] = scorer(group)
            if len(given) != len(group.sides):
                raise ValueError(f"it gave {len(given)} scores for {len(group.sides)} replies")
            scores = [None if s is None or not math.isfinite(s) else float(s) for s in given]
        except (Cancelled, PrefdeskError, MemoryError):
            raise
        except (Exception, SystemExit) as error:
            if term.kind not in ("python", "math"):
                raise
            if len(group.sides) > 1:  # so that one reply does not take the others' scores with it
                alone = (
                    replace(group, sides=[side], ids=group.ids and group.ids[n : n + 1])
                    for n, side in enumerate(group.sides)
                )
                return [self._guarded(name, term, scorer, one)[0] for one in alone]
            self.problems[f"{name} raised {type(error).__name__}: {error!s:.120}"] += 1
            return [None]
        if lacking := scores.count(None):
            self.problems[f"{name} gave no score"] += lacking
        return scores
