"""What each offline loss takes from the labels: which pieces of which replies, and how good."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache

from prefdesk.model.comparison import bounded_product
from prefdesk.model.judgement import Mark
from prefdesk.rewards.lessons import OVERALL, Lesson, Piece


def pick_lessons(lessons: Sequence[Lesson], way: str) -> list[Lesson]:
    """From one task's lessons. `way` is a loss's name, or `regions`."""
    overall = [lesson for lesson in lessons if lesson.head == OVERALL]
    return list(_WAYS.get(way, _pairs)(overall))


def _pairs(lessons: Sequence[Lesson]) -> Iterator[Lesson]:
    """Where nobody compared them, a reply with a thumb up beats one with a thumb down."""
    pairs = [lesson for lesson in lessons if lesson.second and lesson.first.is_whole]
    yield from pairs
    thumbs = defaultdict(list)
    for lesson in (x for x in lessons if isinstance(x.judgement, Mark) and x.first.is_whole):
        thumbs[lesson.first].append(lesson)
    up, down = (
        [own for own in thumbs.values() if sign * sum(x.target - 0.5 for x in own) > 0]
        for sign in (1, -1)
    )
    compared = {frozenset(pair.sides) for pair in pairs}
    places = list(bounded_product(len(up), len(down)))
    for high, low in places:
        good, *more = up[high]
        bad = down[low]
        if frozenset((good.first.side, bad[0].first.side)) not in compared:
            # As in a ranking, n replies hold n - 1 decisions.
            weight = (len(up) + len(down) - 1) / len(places)
            partners = tuple(each.judgement for each in (*more, *bad))
            yield replace(good, second=bad[0].first, target=1, weight=weight, partners=partners)


def _thumbs(lessons: Sequence[Lesson]) -> Iterator[Lesson]:
    """A decided pair is a thumb up and a thumb down."""
    for lesson in (lesson for lesson in lessons if lesson.first.is_whole):
        if lesson.second is None:
            yield lesson
        elif lesson.target == 1:
            yield replace(lesson, second=None)
            yield replace(lesson, first=lesson.second, second=None, target=0)


def _winners(lessons: Sequence[Lesson]) -> Iterator[Lesson]:
    """The replies with the task's best record, if that is more wins than losses."""
    thumbs = list(_thumbs(lessons))
    won: defaultdict[str, float] = defaultdict(float)
    met = Counter(lesson.first.side for lesson in thumbs)
    for lesson in thumbs:
        won[lesson.first.side] += lesson.target
    shares = {side: won[side] / met[side] for side in met}
    best = max(shares.values(), default=0)
    for lesson in thumbs:
        if best > 0.5 and shares[lesson.first.side] == best and lesson.target > 0.5:
            yield replace(lesson, target=1, weight=1)


def _regions(lessons: Sequence[Lesson]) -> Iterator[Lesson]:
    """Everything. In a decided pair, a side's marks narrow it to where the difference lies."""
    marks = defaultdict(list)
    for mark in (x for x in lessons if isinstance(x.judgement, Mark) and x.first.region):
        marks[mark.first.side].append(mark)

    @cache
    def narrowed(piece: Piece, target: float) -> Piece:
        own = [(x.target, x.first.region) for x in marks[piece.side]]
        agree, differ = (
            tuple(region for verdict, region in own if region and (verdict == target) == same)
            for same in (True, False)
        )
        return Piece(piece.side, within=agree or None, outside=None if agree else differ or None)

    for lesson in lessons:
        if lesson.is_decided_pair and lesson.second:
            yield replace(
                lesson, first=narrowed(lesson.first, 1), second=narrowed(lesson.second, 0)
            )
        else:
            yield lesson


# Any other loss takes pairs.
_WAYS: dict[str, Callable[[Sequence[Lesson]], Iterator[Lesson]]] = {
    "sft": _winners,
    "kto": _thumbs,
    "regions": _regions,
}
