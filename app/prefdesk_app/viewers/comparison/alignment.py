"""Which lines of two files stand opposite each other, and which words differ in them."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import zip_longest

Span = tuple[int, int]
LinePair = tuple[int | None, int | None]  # an index on each side; None opposite an added line

_TOKEN = re.compile(r"\w+|\s+|.")
_WORD = re.compile(r"\w+|\S")
_WINDOW = 200  # lines that difflib gets at once; its time grows faster than their square
_MAX_WEIGHED = 2500  # pairs of changed lines, beyond which they are paired in order
_ALIKE = 0.3


def align(left: Sequence[str], right: Sequence[str]) -> list[LinePair]:
    """Every line of each side once, in order. Lines match whatever their indentation."""
    a = [line.strip() for line in left]
    b = [line.strip() for line in right]
    pairs: list[LinePair] = []
    i = j = 0
    for next_i, next_j in _matches(a, b):
        pairs += _pair_changed(a, b, range(i, next_i), range(j, next_j))
        pairs.append((next_i, next_j))
        i = next_i + 1
        j = next_j + 1
    return pairs + _pair_changed(a, b, range(i, len(a)), range(j, len(b)))


def changed_words(left: str, right: str) -> tuple[list[Span], list[Span]]:
    """For each of two lines, the ranges of characters that the other lacks."""
    sides = list(_TOKEN.finditer(left)), list(_TOKEN.finditer(right))
    a, b = ([token.group() for token in side] for side in sides)
    found: tuple[list[Span], list[Span]] = [], []
    for change, *ends in SequenceMatcher(None, a, b).get_opcodes():
        for tokens, spans, (start, end) in zip(sides, found, (ends[:2], ends[2:]), strict=True):
            if change != "equal" and start < end:
                spans.append((tokens[start].start(), tokens[end - 1].end()))
    return found


def words(text: str) -> frozenset[str]:
    return frozenset(_WORD.findall(text))


def likeness(one: frozenset[str], other: frozenset[str]) -> float:
    """The Jaccard index of two sets of words."""
    shared = len(one & other)
    return shared / (len(one) + len(other) - shared) if shared else 0.0


def _matches(a: list[str], b: list[str]) -> Iterator[tuple[int, int]]:
    """Patience diff's anchors, and difflib between them."""
    i = j = 0
    for end_i, end_j in [*_anchors(a, b), (len(a), len(b))]:
        while i < end_i and j < end_j:
            if a[i] == b[j]:
                found = [(i, j)]
            else:
                window = a[i : min(i + _WINDOW, end_i)], b[j : min(j + _WINDOW, end_j)]
                blocks = SequenceMatcher(None, *window, autojunk=False).get_matching_blocks()
                found = [(i + x + n, j + y + n) for x, y, size in blocks for n in range(size)]
            yield from found
            last = found[-1] if found else (i + _WINDOW - 1, j + _WINDOW - 1)
            i = last[0] + 1
            j = last[1] + 1
        if end_i < len(a):
            yield end_i, end_j
        i = end_i + 1
        j = end_j + 1


def _anchors(a: list[str], b: list[str]) -> list[tuple[int, int]]:
    """The longest series of lines that each side has once, and in the same order."""
    counts = Counter(a), Counter(b)
    places = {
        line: j for j, line in enumerate(b) if line and counts[0][line] == counts[1][line] == 1
    }
    tails: list[tuple[int, int]] = []  # the best last pair for a series of each length
    before: dict[tuple[int, int], tuple[int, int] | None] = {}
    for pair in ((i, places[line]) for i, line in enumerate(a) if line in places):
        length = bisect_left(tails, pair[1], key=lambda tail: tail[1])
        before[pair] = tails[length - 1] if length else None
        tails[length : length + 1] = [pair]
    series = []
    last = tails[-1] if tails else None
    while last:
        series.append(last)
        last = before[last]
    return series[::-1]


def _pair_changed(a: list[str], b: list[str], left: range, right: range) -> list[LinePair]:
    """Puts the likest lines opposite each other, and those between them in order."""
    if not 1 < len(left) * len(right) <= _MAX_WEIGHED:
        return list(zip_longest(left, right))
    right_words = [words(b[j]) for j in right]
    # The best total likeness of the first x and y lines, with the pairs that give it.
    best: list[tuple[float, tuple[tuple[int, int], ...]]] = [(0, ())] * (len(right) + 1)
    for i in left:
        left_words = words(a[i])
        row = [best[0]]
        for y, j in enumerate(right):
            options = [row[y], best[y + 1]]
            if (alike := likeness(left_words, right_words[y])) >= _ALIKE:
                options.append((best[y][0] + alike, (*best[y][1], (i, j))))
            row.append(max(options, key=lambda option: option[0]))
        best = row
    pairs: list[LinePair] = []
    i = left.start
    j = right.start
    for next_i, next_j in best[-1][1]:
        pairs += [*zip_longest(range(i, next_i), range(j, next_j)), (next_i, next_j)]
        i = next_i + 1
        j = next_j + 1
    return [*pairs, *zip_longest(range(i, left.stop), range(j, right.stop))]
