"""Whether audits have fallen, by a test that allows for a look after every label."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy
from numpy.typing import NDArray

# An outcome is 1 where the policy won a pair, 0 where it lost, and between for ties or split votes.
Outcomes = Sequence[float]
Floats = NDArray[numpy.float64]

MIN_PAIRS = 10  # judged, before an audit counts
_LEVEL = 0.05
_DOUBT = 10  # even pairs that are added to each audit, when choosing the best
_MOST_CUTS = 64


@dataclass(frozen=True)
class Fall:
    before: range  # places among the audits
    after: range


def find_fall(audits: Sequence[Outcomes], planned: int) -> Fall | None:
    """The clearest drop from some audits in a row to all that follow them, if it is clear enough.

    `planned` is how many audits the whole run has.
    """
    if len(audits) < 2:
        return None
    places = numpy.linspace(0, len(audits) - 1, min(len(audits), _MOST_CUTS)).round().astype(int)
    first, cut = (places[each] for each in numpy.triu_indices(len(places), 1))
    onwards = _sums_to_the_end(audits)
    both, later = onwards[:, first], onwards[:, cut]
    earlier = both - later
    # A likelihood ratio, since a plain z-test cries wolf where win rates are high.
    gain = 2 * (_likelihood(earlier) + _likelihood(later) - _likelihood(both))
    share = both[1] / both[0]
    # Ties make outcomes vary less than coins do.
    calm = (both[2] / both[0] - share**2 + 1e-9) / (share * (1 - share) + 1e-9)
    scores = numpy.sqrt(gain.clip(min=0) / calm) * (later[1] / later[0] < share - 1e-9)
    best = scores.argmax()
    # The comparisons and the looks overlap, and count as this many tries. Fitted by simulation.
    if scores[best] < _bar(1.4 * max(planned, len(audits)) ** 2.3, audits):
        return None
    return Fall(range(first[best], cut[best]), range(cut[best], len(audits)))


def find_losing(audits: Sequence[Outcomes], planned: int) -> range | None:
    """The latest audits, if they are clearly under a half."""
    size, total, squares = _sums_to_the_end(audits)
    scores = (size / 2 - total) / numpy.sqrt(squares - total + size / 4 + 1e-9)
    # Nearly all of the level goes to falls, which are harder to see.
    clear = scores.max() >= _bar(40 * max(planned, len(audits)), audits)
    return range(int(scores.argmax()), len(audits)) if clear else None


def likely_rate(outcomes: Outcomes) -> float:
    """Drawn towards a half, so that a few lucky labels do not beat a whole audit."""
    return (sum(outcomes) + _DOUBT / 2) / (len(outcomes) + _DOUBT)


def _bar(tries: float, audits: Sequence[Outcomes]) -> float:
    looks = max(1, max(map(len, audits)) / 30) ** 0.5  # larger audits are looked at more often
    return NormalDist().inv_cdf(1 - _LEVEL / (tries * looks))


def _sums_to_the_end(audits: Sequence[Outcomes]) -> Floats:
    """From each audit on: rows of the pairs, the outcomes, and their squares."""
    rows = [(len(each), sum(each), sum(x * x for x in each)) for each in reversed(audits)]
    return numpy.array(rows, dtype=float).cumsum(0)[::-1].T


def _likelihood(sums: Floats) -> Floats:
    size, won, _ = sums
    share = (won / size).clip(1e-12, 1 - 1e-12)
    found: Floats = won * numpy.log(share) + (size - won) * numpy.log1p(-share)
    return found
