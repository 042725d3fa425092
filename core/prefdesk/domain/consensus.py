"""What a task's judges say together. Each origin has its own, so a model never outvotes people."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, chain
from math import isclose
from typing import Any, NamedTuple, TypeVar

from prefdesk.domain.comparison import comparisons
from prefdesk.domain.content import Json, content_id
from prefdesk.domain.judgement import Edit, Grade, Judgement, Mark, Preference, Ranking, Reviewed
from prefdesk.domain.overlap import RegionIndex
from prefdesk.domain.region import Region
from prefdesk.domain.roles import RULING, is_ruling
from prefdesk.domain.votes import count_votes, judge_key, questions_of

JUDGE = "consensus"

# How much a judgement's judge counts for. With 0, the judge has no say.
Weight = Callable[[Judgement], float]
J = TypeVar("J", bound=Judgement)


def equal_weight(_: Judgement) -> float:
    return 1


@dataclass
class Consensus:
    """The judgements that a task's votes merge into, one for each decided question."""

    judgements: list[Judgement] = field(default_factory=list)
    undecided: int = 0  # questions on which no answer had more weight than every other


class _Vote(NamedTuple):
    answer: Any
    weight: float
    judgement: Any


def consensus(judgements: Sequence[Judgement], weight: Weight = equal_weight) -> Consensus:
    """One judgement for each question. Give those that stand, oldest first.

    It is of the votes that count, so a ruling is the consensus on its question.
    """
    found = Consensus()
    weighted = [
        judgement for judgement in judgements if is_ruling(judgement) or weight(judgement) > 0
    ]
    counted = count_votes(weighted).judgements
    for origin in dict.fromkeys(judgement.origin for judgement in counted):
        own = [judgement for judgement in counted if judgement.origin == origin]
        votes = [judgement for judgement in own if not _is_ruled_verdict(judgement)]
        panel = _Panel(votes, weight, list(filter(_is_ruled_verdict, own)))
        parts = panel.ruled(), panel.pairs(), panel.marks(), panel.grades(), panel.edits()
        for agreed in chain(*parts):
            if agreed is None:
                found.undecided += 1
                continue
            signed = agreed.model_copy(update={"by": JUDGE, "origin": origin})
            name = content_id("consensus", signed.dump())
            found.judgements.append(signed.model_copy(update={"id": name}))
    return found


@dataclass(frozen=True)
class _Panel:
    """The judges of one origin. None stands for a question that they leave undecided."""

    judgements: Sequence[Judgement]
    weight: Weight
    rulings: Sequence[Judgement]

    def pairs(self) -> Iterator[Judgement | None]:
        given = [
            pair
            for judgement in self.judgements
            if isinstance(judgement, Preference | Ranking)
            for pair in as_preferences(judgement)
        ]
        for group in _by_question(given, _question):
            first = group[0]
            votes = [
                _Vote(_choice(judgement, first), self.weight(judgement), judgement)
                for judgement in group
            ]
            won = _winners(votes)
            if not won:
                yield None
                continue
            strong = _winners([vote._replace(answer=vote.judgement.strength == 2) for vote in won])
            meta = _tally(won, votes)
            margins = [
                v._replace(answer=m) for v in won if (m := margin_of(v.judgement)) is not None
            ]
            yield Preference(
                **{name: getattr(first, name) for name in _PAIR_FIELDS},
                choice=won[0].answer,
                strength=2 if strong and strong[0].answer else None,
                meta=meta | ({"margin": _median(margins)} if margins else {}),
            )

    def ruled(self) -> Iterator[Judgement]:
        ruled: dict[Hashable, Judgement] = {}
        for judgement in self.rulings:
            if isinstance(judgement, Preference | Ranking):
                ruled |= {_question(pair): pair for pair in as_preferences(judgement)}
            else:
                ruled[_question(judgement)] = judgement
        for judgement in ruled.values():
            kept = _PAIR_RULING if isinstance(judgement, Preference) else ("on", "verdict", "tag")
            yield type(judgement)(
                **{key: getattr(judgement, key) for key in kept}, meta={"ruled": True}
            )

    def marks(self) -> Iterator[Judgement | None]:
        """A judge who looked for faults, and marked none in a place, says that it is fine."""
        marks = [mark for mark in self._of(Mark) if mark.verdict != "neutral"]
        marked_by: dict[Hashable, list[Region]] = defaultdict(list)
        for mark in marks:
            if mark.region:
                marked_by[mark.on, judge_key(mark)].append(mark.region)
        indexes = {key: RegionIndex(regions) for key, regions in marked_by.items()}
        reviews: dict[str, list[tuple[Reviewed, RegionIndex | None]]] = {}
        for group in _by_question(self._of(Reviewed), lambda review: review.on):
            reviews[group[0].on] = [(r, indexes.get((r.on, judge_key(r)))) for r in group]
        yield from self._places(marks, reviews)
        tags = [mark for mark in self._of(Mark) if mark.verdict == "neutral"]
        for first, *_ in _by_question(tags, _question):
            yield Mark(on=first.on, region=first.region, verdict="neutral", tag=first.tag)

    def _places(
        self, marks: list[Mark], reviews: dict[str, list[tuple[Reviewed, RegionIndex | None]]]
    ) -> Iterator[Judgement | None]:
        """`reviews` are by trajectory, each with what its judge marked there."""
        in_doubt = set()
        for group in _by_question(marks, lambda mark: (mark.on, mark.region)):
            on = group[0].on
            region = group[0].region
            votes = [
                _Vote(judgement.verdict, self.weight(judgement), judgement) for judgement in group
            ]
            if region:
                silent = (r for r, own in reviews.get(on, ()) if not (own and own.meets(region)))
                votes += [_Vote("good", self.weight(review), review) for review in silent]
            won = _winners(votes)
            if not won:
                in_doubt |= {on} if region else set()
                yield None
            elif marked := [vote.judgement for vote in won if isinstance(vote.judgement, Mark)]:
                tags = Counter(judgement.tag for judgement in marked if judgement.tag)
                tag = max(tags, key=tags.__getitem__, default=None)
                verdict = won[0].answer
                meta = _tally(won, votes)
                yield Mark(on=on, region=region, verdict=verdict, tag=tag, meta=meta)
        # Beside a review, a place that was left undecided would read as fine.
        yield from (Reviewed(on=on) for on in reviews if on not in in_doubt)

    def grades(self) -> Iterator[Judgement]:
        for group in _by_question(self._of(Grade), lambda g: (g.on, g.version, g.criterion)):
            votes = [
                _Vote(judgement.value, self.weight(judgement), judgement) for judgement in group
            ]
            grade_fields = {name: getattr(group[0], name) for name in _GRADE_FIELDS}
            value = _median(votes)
            agreeing = [vote for vote in votes if vote.answer == value]
            yield Grade(**grade_fields, value=value, meta=_tally(agreeing, votes))

    def edits(self) -> Iterator[Judgement | None]:
        for group in _by_question(self._of(Edit), lambda edit: (edit.on, edit.step)):
            votes = [
                _Vote(judgement.text, self.weight(judgement), judgement) for judgement in group
            ]
            on = group[0].on
            step = group[0].step
            won = _winners(votes)
            yield (
                Edit(on=on, step=step, text=won[0].answer, meta=_tally(won, votes)) if won else None
            )

    def _of(self, kind: type[J]) -> list[J]:
        return [judgement for judgement in self.judgements if isinstance(judgement, kind)]


_PAIR_FIELDS = ("a", "b", "region_a", "region_b", "rubric", "version", "criterion")
_PAIR_RULING = ("a", "b", "choice", "strength")
_GRADE_FIELDS = ("on", "rubric", "version", "criterion")


def as_preferences(judgement: Preference | Ranking) -> list[Preference]:
    """A ranking as each pair that it implies, under the same judge and id."""
    if isinstance(judgement, Preference):
        return [judgement]
    about = {name: getattr(judgement, name) for name in Judgement.model_fields if name != "kind"}
    return [
        Preference(**about, a=pair.winner, b=pair.loser, choice="a" if pair.strength else "tie")
        for pair in comparisons(judgement)
    ]


def margin_of(judgement: Judgement) -> float | None:
    """By how much the winner should score higher, where an imported file said so."""
    margin = (judgement.meta or {}).get("margin")
    if isinstance(margin, bool) or not isinstance(margin, int | float) or abs(margin) >= 2**53:
        return None
    return float(margin)


def _is_ruled_verdict(judgement: Judgement) -> bool:
    return judgement.is_verdict and judgement.kind != "skip" and is_ruling(judgement)


def _question(judgement: Judgement) -> Hashable:
    """Of a preference or a mark."""
    return questions_of(judgement)[0]


def _by_question(judgements: Sequence[J], question: Callable[[J], Hashable]) -> list[list[J]]:
    """A ranking with equal replies gives a pair twice, and its judge still has one vote."""
    groups: dict[Hashable, dict[object, J]] = defaultdict(dict)
    for number, judgement in enumerate(judgements):
        groups[question(judgement)][judge_key(judgement) or number] = judgement
    return [list(group.values()) for group in groups.values()]


def _choice(judgement: Preference, first: Preference) -> str:
    """With the sides in the order that `first` has them."""
    is_swapped = judgement.targets != first.targets
    return (
        {"a": "b", "b": "a"}.get(judgement.choice, judgement.choice)
        if is_swapped
        else judgement.choice
    )


def _winners(votes: Sequence[_Vote]) -> list[_Vote]:
    totals: dict[Any, float] = defaultdict(float)
    for vote in votes:
        totals[vote.answer] += vote.weight
    most = max(totals.values(), default=0)
    best = [answer for answer, total in totals.items() if isclose(total, most)]
    return [vote for vote in votes if vote.answer == best[0]] if len(best) == 1 else []


def _median(votes: Sequence[_Vote]) -> float:
    """Halfway between two values where exactly half of the weight lies on either side."""
    ordered = sorted(votes, key=lambda vote: vote.answer)
    sums = list(accumulate(vote.weight for vote in ordered))
    half = sums[-1] / 2
    place = next(n for n, total in enumerate(sums) if total > half or isclose(total, half))
    low: float = ordered[place].answer
    high: float = ordered[place + isclose(sums[place], half)].answer
    return low if low == high else (low + high) / 2


def _tally(won: Sequence[_Vote], votes: Sequence[_Vote]) -> Json:
    if any((vote.judgement.meta or {}).get(RULING) is True for vote in votes):
        return {"ruled": True}
    return {"judges": len(votes), "agreeing": len(won)}
