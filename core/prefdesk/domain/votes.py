"""Which of a task's judgements count. Training, export, consensus, Quality and audits share this.

- A judge is one judge however the name was typed, and has one answer to a question: the latest.
  Judgements without a name may be anyone's, so each counts.
- A repeat's verdict is no vote. Its marks, corrections and grades count if the first answer has
  none on the same question.
- The last ruling on a question takes the place of the answers to it. A trajectory's marks are one
  question, since a judge's marks and review only make sense together.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple

from prefdesk.domain.comparison import PartialRanking, comparisons, unsampled_pairs
from prefdesk.domain.judgement import (
    Edit,
    Grade,
    Judgement,
    Origin,
    Preference,
    Ranking,
    Response,
    Retract,
    Reviewed,
    Skip,
    is_neutral,
)
from prefdesk.domain.left_out import LeftOut
from prefdesk.domain.roles import VERSIONS, is_marking, is_repeat, is_ruling, rules_on_marks
from prefdesk.domain.roster import name_key

# Files of people's labels often name no origin.
PEOPLE: tuple[Origin, ...] = ("person", "unknown")
_NO_TIME = datetime.min.replace(tzinfo=UTC)


class VoteSubject(NamedTuple):
    """What a judgement answers, whichever side each trajectory was on."""

    sides: frozenset[str]
    about: Hashable = None  # None for a pair as a whole


@dataclass
class CountedVotes:
    """A task's judgements that count, in the order of those that were given to `count_votes`."""

    judgements: list[Judgement] = field(default_factory=list)
    overruled: list[Judgement] = field(default_factory=list)  # they would count but for a ruling
    left_out: Counter[str] = field(default_factory=Counter)


def count_votes(judgements: Sequence[Judgement], *, pooled: bool = False) -> CountedVotes:
    """Give a task's standing judgements, oldest first.

    Models and scripts keep their own answers beside a person's ruling, unless the origins are
    `pooled` into one set of training targets. A ranking keeps those of its pairs that count.
    """
    found = CountedVotes()
    found.left_out[LeftOut.UNSAMPLED] = sum(map(unsampled_pairs, judgements))
    if len(judgements) == 1 and not is_repeat(judgements[0]):
        found.judgements = list(judgements)
    else:
        ordered = in_answer_order(judgements)
        latest = _last_answers(ordered, found.left_out)
        _apply_rulings(_apply_mark_rulings(latest, pooled, found), pooled, found)
    found.left_out = +found.left_out
    return found


def judge_key(judgement: Judgement) -> tuple[Origin, str] | None:
    """Who gave it, however their name was typed. None if it names nobody."""
    name = name_key(judgement.by) if judgement.by else ""
    return (judgement.origin, name) if name else None


def ruling_origins(origin: Origin, *, pooled: bool = False) -> tuple[Origin, ...]:
    """The origins whose rulings settle the answers of this one, the strongest first."""
    if origin in PEOPLE:
        return PEOPLE
    return (*PEOPLE, origin) if pooled else (origin,)


def settles(judgement: Judgement) -> bool:
    """Whether it is a ruling that takes the place of other answers."""
    if not is_ruling(judgement) or isinstance(judgement, Skip):
        return False
    is_whole_pair = isinstance(judgement, Preference) and not judgement.region_a
    is_whole = judgement.is_verdict or is_whole_pair or isinstance(judgement, Grade | Edit)
    return is_whole or rules_on_marks(judgement)


def ruled_marks(rulings: Sequence[Judgement]) -> list[Judgement]:
    """Of the marks and reviews that were ruled on one trajectory, those of the last ruling.

    A review ends a ruling, which tells apart two that one lead made on different machines.
    """
    last = [each for each in rulings if judge_key(each) == judge_key(rulings[-1])]
    reviews = [place for place, each in enumerate(last) if isinstance(each, Reviewed)]
    return last[reviews[-2] + 1 :] if len(reviews) > 1 else last


def without_overruled_marks(judgements: Sequence[Judgement], *, pooled: bool) -> list[Judgement]:
    """For a filter by tag, which would otherwise drop a ruling and keep what it overruled."""
    return _apply_mark_rulings(list(judgements), pooled, CountedVotes())


def in_answer_order(judgements: Sequence[Judgement]) -> list[Judgement]:
    """The same list, with each judge's own answers sorted by when they were given.

    The stored order does not tell which of two machines that had not synced was used last.
    An answer without a time stays after those that were stored before it.
    """
    places: dict[Hashable, list[int]] = defaultdict(list)
    for place, judgement in enumerate(judgements):
        judge = judge_key(judgement)
        if judge and not is_ruling(judgement):
            places[judge].append(place)
    ordered = list(judgements)
    for own in (own for own in places.values() if len(own) > 1):
        times: dict[int, datetime] = {}
        latest = _NO_TIME
        for place in own:
            times[place] = _time_of(judgements[place]) or latest
            latest = max(latest, times[place])
        for place, source in zip(own, sorted(own, key=times.__getitem__), strict=True):
            ordered[place] = judgements[source]
    return ordered


def without_repeats(judgements: Sequence[Judgement]) -> list[Judgement]:
    """All but what a repeat says again: its verdict, and what the first answer also has."""
    repeaters = {judge_key(judgement) for judgement in judgements if is_repeat(judgement)}
    if not repeaters:
        return list(judgements)
    answered = {
        (judge_key(judgement), question)
        for judgement in judgements
        if judge_key(judgement) in repeaters
        and not judgement.is_verdict
        and not is_repeat(judgement)
        for question in questions_of(judgement)
    }

    def is_new(judgement: Judgement) -> bool:
        questions = ((judge_key(judgement), question) for question in questions_of(judgement))
        return not judgement.is_verdict and answered.isdisjoint(questions)

    return [judgement for judgement in judgements if not is_repeat(judgement) or is_new(judgement)]


def questions_of(judgement: Judgement) -> list[VoteSubject]:
    """A ranking answers each of its pairs, and a skip answers nothing."""
    if isinstance(judgement, Skip | Retract):
        return []
    if isinstance(judgement, Ranking | Preference) and judgement.is_verdict:
        pairs = (frozenset((pair.winner, pair.loser)) for pair in comparisons(judgement))
        return [VoteSubject(sides) for sides in dict.fromkeys(pairs)]
    if isinstance(judgement, Response):
        return [VoteSubject(frozenset(judgement.shown), (judgement.kind, judgement.question))]
    targets = frozenset(judgement.targets)
    criterion = [getattr(judgement, name, None) for name in ("rubric", "version", "criterion")]
    if is_neutral(judgement):  # a region may have several tags, and a verdict beside them
        criterion.append(getattr(judgement, "tag", None))
    return [
        VoteSubject(frozenset(side for side, _ in targets), (judgement.kind, targets, *criterion))
    ]


class _Answered:
    """The questions that some judgements answer."""

    def __init__(self) -> None:
        self._questions: set[VoteSubject] = set()
        # The replies of each large ranking, which also answers the pairs outside its sample.
        self._ranked: list[frozenset[str]] = []

    def add(self, judgement: Judgement, questions: Iterable[VoteSubject]) -> None:
        self._questions.update(questions)
        if unsampled_pairs(judgement):
            self._ranked.append(frozenset(side for side, _ in judgement.targets))

    def __contains__(self, question: VoteSubject) -> bool:
        if question in self._questions:
            return True
        return question.about is None and any(question.sides <= each for each in self._ranked)


def _last_answers(judgements: Sequence[Judgement], left_out: Counter[str]) -> list[Judgement]:
    firsts = without_repeats(judgements)
    left_out[LeftOut.REPEATED] += len(judgements) - len(firsts)
    judges = [None if settles(judgement) else judge_key(judgement) for judgement in firsts]
    answers = Counter(judges)
    answered: dict[Hashable, _Answered] = defaultdict(_Answered)
    kept = []
    for judgement, judge in zip(reversed(firsts), reversed(judges), strict=True):
        if judge is None or answers[judge] == 1:
            kept.append(judgement)
            continue
        questions = questions_of(judgement)
        fresh = [question for question in questions if question not in answered[judge]]
        answered[judge].add(judgement, fresh)
        left_out[LeftOut.SUPERSEDED] += len(questions) - len(fresh)
        kept += _limited_to(judgement, fresh, questions)
    return kept[::-1]


def _apply_mark_rulings(
    judgements: list[Judgement], pooled: bool, found: CountedVotes
) -> list[Judgement]:
    given: dict[tuple[Origin, str], list[Judgement]] = defaultdict(list)
    for judgement in filter(rules_on_marks, judgements):
        given[judgement.origin, judgement.targets[0][0]].append(judgement)
    if not given:
        return judgements
    holding = {key: set(map(id, ruled_marks(rulings))) for key, rulings in given.items()}
    kept = []
    for judgement in judgements:
        origins = ruling_origins(judgement.origin, pooled=pooled) if is_marking(judgement) else ()
        above = (holding.get((origin, judgement.targets[0][0])) for origin in origins)
        ruling = next(filter(None, above), None)
        if ruling is None or id(judgement) in ruling:
            kept.append(judgement)
        else:
            found.left_out[LeftOut.OVERRULED] += 1
            found.overruled += [] if settles(judgement) else [judgement]
    return kept


def _in_other_versions(ruling: Judgement) -> list[VoteSubject]:
    """The questions that a ruling on a criterion also answers."""
    versions = (ruling.meta or {}).get(VERSIONS)
    if not isinstance(versions, list) or not getattr(ruling, "criterion", None):
        return []
    alike = (ruling.model_copy(update={"version": str(version)}) for version in versions)
    return [question for each in alike for question in questions_of(each)]


def _apply_rulings(judgements: list[Judgement], pooled: bool, found: CountedVotes) -> None:
    rulings = [place for place, judgement in enumerate(judgements) if settles(judgement)]
    if not rulings:
        found.judgements = judgements
        return
    # The rulings that hold are met first: people's before the others', and the last of those.
    strength = {"person": 0, "unknown": 1}
    rulings.sort(key=lambda place: (strength.get(judgements[place].origin, 2), -place))
    votes = [place for place, judgement in enumerate(judgements) if not settles(judgement)]
    ruled: dict[Origin, _Answered] = defaultdict(_Answered)
    kept: dict[int, list[Judgement]] = {}
    for place in (*rulings, *votes):
        judgement = judgements[place]
        questions = questions_of(judgement)
        above = [ruled[origin] for origin in ruling_origins(judgement.origin, pooled=pooled)]
        closed = {question for question in questions if any(question in each for each in above)}
        still_open = [question for question in questions if question not in closed]
        kept[place] = _limited_to(judgement, still_open, questions)
        found.left_out[LeftOut.OVERRULED] += len(closed)
        if settles(judgement):
            ruled[judgement.origin].add(judgement, [*still_open, *_in_other_versions(judgement)])
        elif closed:
            found.overruled += _limited_to(judgement, list(closed), questions)
    found.judgements = [judgement for place in sorted(kept) for judgement in kept[place]]


def _limited_to(
    judgement: Judgement, kept: list[VoteSubject], questions: list[VoteSubject]
) -> list[Judgement]:
    """The judgement as an answer to only some of its questions. Empty if that is none of them."""
    if len(kept) == len(questions):
        return [judgement]
    if not kept:
        return []
    pairs = frozenset(question.sides for question in kept)
    fields: dict[str, Any] = dict(judgement, pairs=pairs)
    return [PartialRanking.model_construct(**fields)]


def _time_of(judgement: Judgement) -> datetime | None:
    """A time without a zone is read as UTC, so that every copy orders it alike."""
    if judgement.at is None:
        return None
    time = datetime.fromisoformat(judgement.at)
    return time if time.tzinfo else time.replace(tzinfo=UTC)
