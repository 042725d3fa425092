"""An evaluation's figures, from its scored replies.

Each prompt counts once, by the mean over its replies that have a score. A reply without one is
counted as missing, and a prompt without any is left out of that subject's figures.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import combinations
from statistics import fmean

import numpy

from prefdesk.domain.content import Json
from prefdesk.runs.evaluation.record import EvaluationPrompt, ReplyKey, ReplyOutcome
from prefdesk.stats.intervals import Floats
from prefdesk.stats.paired import (
    Estimate,
    cluster_numbers,
    mean_estimate,
    paired_difference,
    pass_at_k,
)

_NO_SOURCE = "(none)"
# What counts as one side of a difference: its name, and the places of its subjects.
_Side = tuple[str, list[int]]


class PromptFigures:
    """Each subject's figures on each prompt, as arrays of subjects by prompts. NaN is missing."""

    def __init__(
        self,
        prompts: Sequence[EvaluationPrompt],
        outcomes: Mapping[ReplyKey, ReplyOutcome],
        subjects: int,
    ) -> None:
        places = {prompt.task.id: place for place, prompt in enumerate(prompts)}
        self._replies: list[list[list[ReplyOutcome]]] = [
            [[] for _ in prompts] for _ in range(subjects)
        ]
        for key, outcome in outcomes.items():
            self._replies[key.subject][places[key.task]].append(outcome)
        self.can_pass = any(outcome.passed is not None for outcome in outcomes.values())
        self.reward = self.mean_of(lambda outcome: outcome.reward)
        # The figure that subjects are compared by.
        self.main = self.pass_at(1) if self.can_pass else self.reward

    def of(self, figure: Callable[[list[ReplyOutcome]], float]) -> Floats:
        return numpy.array([list(map(figure, row)) for row in self._replies], float)

    def mean_of(self, value: Callable[[ReplyOutcome], float | None]) -> Floats:
        def mean(replies: list[ReplyOutcome]) -> float:
            known = [x for x in map(value, replies) if x is not None]
            return fmean(known) if known else numpy.nan

        return self.of(mean)

    def pass_at(self, k: int) -> Floats:
        """A prompt with fewer than k scored replies has no estimate."""

        def estimate(replies: list[ReplyOutcome]) -> float:
            known = [reply.passed for reply in replies if reply.passed is not None]
            return pass_at_k(len(known), sum(known), k) if len(known) >= k else numpy.nan

        return self.of(estimate)


class SubjectComparison:
    """Means and paired differences of the subjects, on all of the prompts or on some."""

    def __init__(
        self,
        prompts: Sequence[EvaluationPrompt],
        outcomes: Mapping[ReplyKey, ReplyOutcome],
        names: Sequence[str],
        groups: Sequence[Sequence[int]],
        samples: int,
        term_names: Sequence[str],
    ) -> None:
        """`groups` has the places of the subjects that differ only in their seeds."""
        self._prompts = prompts
        self._samples = samples
        self._figures = figures = PromptFigures(prompts, outcomes, len(names))
        self._clusters = cluster_numbers([prompt.cluster for prompt in prompts])
        self._subjects: list[_Side] = [(name, [place]) for place, name in enumerate(names)]
        self._groups: list[_Side] = [
            (f"mean({', '.join(names[place] for place in group)})", list(group)) for group in groups
        ]
        sizes = sorted({samples, *(2**n for n in range(samples.bit_length()))})
        self._pass_at = {k: figures.pass_at(k) for k in sizes}
        self._cut_off = figures.mean_of(lambda outcome: outcome.cut_off)
        self._tokens = figures.mean_of(lambda outcome: outcome.tokens)
        self._scored = figures.of(lambda replies: sum(x.reward is not None for x in replies))
        self._terms = {
            name: figures.mean_of(partial(_term_score, place))
            for place, name in enumerate(term_names)
        }

    def result(self) -> Json:
        everything = range(len(self._prompts))
        by_source = defaultdict(list)
        for place, prompt in enumerate(self._prompts):
            by_source[prompt.source or _NO_SOURCE].append(place)
        sources = sorted(by_source.items(), key=lambda each: (-len(each[1]), each[0]))
        unseen = [place for place in everything if not self._prompts[place].trained_by]
        trained_on = len(everything) - len(unseen)
        return self._part(list(everything)) | {
            "metric": "pass_at_1" if self._figures.can_pass else "reward",
            "k": self._samples,
            "trained_on": trained_on,
            "not_trained_on": self._part(unseen) if trained_on and unseen else None,
            "sources": {name: self._part(some) for name, some in sources} if sources[1:] else {},
        }

    def _part(self, places: list[int]) -> Json:
        grouped = {place for _, members in self._groups for place in members}
        others = [side for side in self._subjects if side[1][0] not in grouped]
        group_pairs = [
            (group, other)
            for number, group in enumerate(self._groups)
            for other in (*self._groups[number + 1 :], *others)
        ]
        return {
            "prompts": len(places),
            "subjects": [self._means(side, places) for side in self._subjects],
            "differences": [
                self._difference(a, b, places) for a, b in combinations(self._subjects, 2)
            ],
            "groups": [
                self._means(side, places) | {"members": [self._subjects[n][0] for n in side[1]]}
                for side in self._groups
            ],
            "group_differences": [self._difference(a, b, places) for a, b in group_pairs],
        }

    def _means(self, side: _Side, places: list[int]) -> Json:
        name, members = side
        cells = numpy.ix_(members, places)
        figures = self._figures
        clusters = self._clusters[places]
        main = mean_estimate(figures.main[cells], clusters, is_share=figures.can_pass)
        reward = mean_estimate(figures.reward[cells], clusters, is_share=False)
        pass_at = {str(k): _mean(rates[cells]) for k, rates in self._pass_at.items()}
        replies = len(members) * len(places) * self._samples
        return {
            "name": name,
            "reward": _value(reward),
            "pass_at_1": pass_at["1"],
            "pass_at_k": pass_at[str(self._samples)],
            "interval": _interval(main),
            "cut_off": _mean(self._cut_off[cells]),
            "reward_interval": _interval(reward),
            "pass_at": pass_at if figures.can_pass else None,
            "terms": {term: _mean(scores[cells]) for term, scores in self._terms.items()},
            "tokens": _mean(self._tokens[cells]),
            "prompts": main.prompts if main else 0,
            "missing": replies - int(self._scored[cells].sum()),
            "trained_on": sum(
                not set(members).isdisjoint(self._prompts[place].trained_by) for place in places
            ),
        }

    def _difference(self, a: _Side, b: _Side, places: list[int]) -> Json:
        figures = self._figures

        def estimate(figure: Floats, is_share: bool) -> Estimate | None:
            first, second = (figure[numpy.ix_(members, places)] for _, members in (a, b))
            return paired_difference(first, second, self._clusters[places], is_share=is_share)

        main = estimate(figures.main, figures.can_pass)
        reward = estimate(figures.reward, False)
        return {
            "a": a[0],
            "b": b[0],
            "difference": _value(main),
            "interval": _interval(main),
            "prompts": main.prompts if main else 0,
            "reward_difference": _value(reward),
            "reward_interval": _interval(reward),
        }


def _term_score(place: int, outcome: ReplyOutcome) -> float | None:
    return outcome.terms[place] if outcome.terms else None


def _mean(rows: Floats) -> float | None:
    """Over the prompts on which every row has a value, as `mean_estimate` takes them."""
    values = rows.mean(axis=0)
    known = values[~numpy.isnan(values)]
    return float(known.mean()) if len(known) else None


def _value(estimate: Estimate | None) -> float | None:
    return estimate.value if estimate else None


def _interval(estimate: Estimate | None) -> list[float] | None:
    return list(map(float, estimate.interval)) if estimate and estimate.interval else None
