"""How often a score picks the winner, with an interval that knows pairs of a task go together."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy

_Z = 1.959964
_RESAMPLES = 1000


@dataclass(frozen=True)
class Accuracy:
    value: float
    interval: tuple[float, float]


def accuracy(gaps: Iterable[tuple[str, float]]) -> Accuracy:
    """From each decided pair's task, and its winner's score less its loser's. Equal is half."""
    return mean_share((task, 0.5 if gap == 0 else float(gap > 0)) for task, gap in gaps)


def mean_share(outcomes: Iterable[tuple[str, float]]) -> Accuracy:
    """From each pair's task, and an outcome from 0 to 1."""
    tasks: dict[str, list[float]] = defaultdict(list)
    for task, outcome in outcomes:
        tasks[task].append(outcome)
    size = sum(map(len, tasks.values()))
    share = sum(map(sum, tasks.values())) / size
    # Wilson's interval, on the number of independent pairs that would vary as much as these do
    # from task to task. With no variation to go by, each task counts once.
    spread = sum((sum(hits) - share * len(hits)) ** 2 for hits in tasks.values()) / size**2
    worth = float(len(tasks))
    if len(tasks) > 1 and spread > 1e-12:
        degrees = len(tasks) - 1
        student = _Z + (_Z**3 + _Z) / (4 * degrees) + 2.823 / degrees**2  # Cornish-Fisher
        variance = spread * len(tasks) / degrees
        worth = min(size, share * (1 - share) / variance * (_Z / student) ** 2)
    pull = _Z**2 / worth
    centre = (share + pull / 2) / (1 + pull)
    half = _Z * math.sqrt(share * (1 - share) / worth + pull / (4 * worth)) / (1 + pull)
    # Resampling tasks assumes nothing, but is too narrow for few tasks or a perfect score.
    low, high = _resampled(list(tasks.values()))
    return Accuracy(share, (max(0.0, min(centre - half, low)), min(1.0, max(centre + half, high))))


def _resampled(tasks: list[list[float]]) -> tuple[float, float]:
    hits, sizes = numpy.array([(sum(task), len(task)) for task in tasks]).T
    chooser = numpy.random.default_rng(0)
    draws = (chooser.integers(len(tasks), size=(100, len(tasks))) for _ in range(_RESAMPLES // 100))
    shares = numpy.concatenate([hits[drawn].sum(1) / sizes[drawn].sum(1) for drawn in draws])
    low, high = numpy.percentile(shares, [2.5, 97.5])
    return float(low), float(high)
