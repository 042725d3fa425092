"""Krippendorff's alpha, and Cohen's kappa for each two judges."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy

from prefdesk.stats.intervals import (
    FEWEST_TASKS,
    Floats,
    Interval,
    Ints,
    bootstrap_clusters,
    bootstrap_counts,
    sums,
)

MOST_COMPARED = 40  # judges, the busiest first
_RESAMPLES = 1000


@dataclass(frozen=True)
class Ratings:
    """The judges' values on one scale, as columns.

    A row for each value that a judge gave a unit. `size` stands for so many equal units.
    """

    task: Ints
    unit: Ints
    judge: Ints
    value: Floats
    size: Floats


@dataclass(frozen=True)
class PairAgreement:
    """How well two judges agree on the units that both answered."""

    judges: tuple[str, str]
    units: int
    agree: float
    kappa: float | None  # None where both always gave the one same answer


@dataclass(frozen=True)
class Agreement:
    """All judges' agreement on one scale, with a 95% interval for alpha."""

    kind: str  # preferences, thumbs, criterion, regions or question
    name: str
    unit: str
    units: int  # with two answers or more
    tasks: int
    alpha: float | None
    interval: Interval | None
    agree: float  # how often two answers on one unit are the same
    mean_kappa: float | None
    between: list[PairAgreement]


@dataclass(frozen=True, order=True)
class Scale:
    """Something that judges can agree on."""

    kind: str
    name: str
    unit: str
    is_numeric: bool = False
    variant: str = ""  # tells apart criteria that read the same


def agreement(scale: Scale, given: Ratings, names: Sequence[str | None]) -> Agreement | None:
    """Krippendorff's alpha on one scale. None if no unit has two answers.

        alpha = 1 - D_o / D_e
        D_o = sum_u (sum_{i != j in u} d(v_i, v_j) / (m_u - 1)) / n
        D_e = sum_{i != j} d(v_i, v_j) / (n (n - 1))

    Unit u has m_u >= 2 values, and there are n in all. The distance d is the squared difference
    on a numeric scale, and otherwise 1 for unequal values. The interval is a percentile bootstrap
    over tasks. Krippendorff (2011), "Computing Krippendorff's Alpha-Reliability".
    """
    paired = numpy.bincount(given.unit)[given.unit] > 1
    if not paired.any():
        return None
    _, first, unit = numpy.unique(given.unit[paired], return_index=True, return_inverse=True)
    task = given.task[paired][first]
    size = given.size[paired][first]
    value = given.value[paired]
    code = numpy.unique(value, return_inverse=True)[1]
    kinds = int(code.max()) + 1
    answers = numpy.bincount(unit)
    cells, times = numpy.unique(unit * kinds + code, return_counts=True)
    alike = sums(cells // kinds, times**2)
    if scale.is_numeric:
        value = (value - value.mean()) / (value.std() or 1)
        total, squares = sums(unit, value), sums(unit, value**2)
        apart = answers * squares - total**2
        margins = [total, squares]
    else:
        apart = answers**2 - alike
        margins = [sums(unit, code == k) for k in range(kinds)]
    clusters, count = bootstrap_clusters(task)
    parts = [apart / (answers - 1), answers, *margins]
    by_cluster = numpy.stack([sums(clusters, part * size) for part in parts], axis=1)
    alpha = float(_alpha(by_cluster.sum(0, keepdims=True), scale.is_numeric)[0])
    interval = None
    if kinds > 1 and count >= FEWEST_TASKS:
        resampled = numpy.stack(
            [times @ by_cluster for times in bootstrap_counts(count, _RESAMPLES)]
        )
        low, high = numpy.nanpercentile(_alpha(resampled, scale.is_numeric), [2.5, 97.5])
        interval = float(low), float(high)
    between = _between(unit, given.judge[paired], code, size, names)
    kappas = [each.kappa for each in between if each.kappa is not None]
    return Agreement(
        scale.kind,
        scale.name,
        scale.unit,
        units=round(size.sum()),
        tasks=len(numpy.unique(task)),
        alpha=alpha if kinds > 1 else None,
        interval=interval,
        agree=float(size @ (alike - answers) / (size @ (answers * (answers - 1)))),
        mean_kappa=sum(kappas) / len(kappas) if kappas else None,
        between=between,
    )


def kappa(one: Ints, other: Ints, size: Floats) -> float | None:
    """Cohen's kappa, (p_o - p_e) / (1 - p_e), or None where p_e is 1.

    p_o is how often two judges agree, and p_e how often they would if each answered at random
    with their own frequencies. Each unit counts `size` times.
    """
    kinds = int(max(one.max(), other.max())) + 1
    total = size.sum()
    by_chance = float(sums(one, size, kinds) @ sums(other, size, kinds) / total**2)
    agree = float(size @ (one == other) / total)
    return (agree - by_chance) / (1 - by_chance) if by_chance < 1 - 1e-12 else None


def _alpha(totals: Floats, is_numeric: bool) -> Floats:
    """For each row of summed disagreement, answers and margins. NaN where nothing varies."""
    observed, answers, margins = totals[:, 0], totals[:, 1], totals[:, 2:]
    if is_numeric:
        expected = answers * margins[:, 1] - margins[:, 0] ** 2
    else:
        expected = answers**2 - (margins**2).sum(1)
    return 1 - (answers - 1) * observed / numpy.where(expected > 1e-9, expected, numpy.nan)


def _between(
    unit: Ints, judge: Ints, code: Ints, size: Floats, names: Sequence[str | None]
) -> list[PairAgreement]:
    busy = numpy.bincount(judge)
    named = [(name, n) for n in numpy.flatnonzero(busy).tolist() if (name := names[n]) is not None]
    answers_by_judge = {}
    for name, n in sorted(sorted(named, key=lambda each: -busy[each[1]])[:MOST_COMPARED]):
        answers_by_judge[name] = numpy.full(len(size), -1)
        answers_by_judge[name][unit[judge == n]] = code[judge == n]
    found = []
    for (name, one), (other_name, other) in combinations(answers_by_judge.items(), 2):
        if (both := (one >= 0) & (other >= 0)).any():
            a = one[both]
            b = other[both]
            sizes = size[both]
            agree = float(sizes @ (a == b) / sizes.sum())
            found.append(
                PairAgreement((name, other_name), round(sizes.sum()), agree, kappa(a, b, sizes))
            )
    return found
