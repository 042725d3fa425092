"""95% intervals that know that the answers on one task go together."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import sqrt
from typing import Any

import numpy
from numpy.typing import NDArray

Floats = NDArray[numpy.float64]
Ints = NDArray[numpy.int64]
Bools = NDArray[numpy.bool_]
Interval = tuple[float, float]

Z = 1.959964
FEWEST_TASKS = 5  # resampling fewer says nothing
_MOST_LOTS = 1000


def lots_of(tasks: Ints) -> tuple[Ints, int]:
    """What is resampled, and how many there are. Beyond a thousand, tasks are dealt into lots."""
    found, lots = numpy.unique(tasks, return_inverse=True)
    return lots % _MOST_LOTS, min(len(found), _MOST_LOTS)


def resamples(lots: int, times: int) -> Iterator[Ints]:
    """How often each lot is drawn. Seeded, so that every copy shows the same intervals."""
    chance = numpy.random.default_rng(0)
    return (numpy.bincount(chance.integers(lots, size=lots), minlength=lots) for _ in range(times))


def sums(places: Ints, values: NDArray[Any], size: int = 0) -> Floats:
    return numpy.bincount(places, values, size).astype(float)


@dataclass(frozen=True)
class Share:
    value: float
    interval: Interval
    of: int
    worth: float  # how many independent answers would be as telling


def share_of(outcomes: Floats | Bools, tasks: Ints) -> Share | None:
    """Wilson's interval, widened by how much more whole tasks vary than single answers would."""
    if not (size := len(outcomes)):
        return None
    value, lots = float(outcomes.mean()), numpy.unique(tasks, return_inverse=True)[1]
    spread = float((sums(lots, outcomes - value) ** 2).sum()) / size**2
    worth = float(lots.max() + 1)
    if worth >= FEWEST_TASKS and spread > 1e-12:
        worth = min(size, value * (1 - value) / spread * (worth - 1) / worth)
    pull = Z**2 / worth
    centre = (value + pull / 2) / (1 + pull)
    half = Z * sqrt(value * (1 - value) / worth + pull / (4 * worth)) / (1 + pull)
    return Share(value, (max(centre - half, 0), min(centre + half, 1)), size, worth)
