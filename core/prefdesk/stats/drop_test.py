"""Sequential tests of whether a run's audited win rate has dropped, or is under a half.

They are run again after every label. Between a drop that is clear and none lies one that more
labels could settle, and `find_doubtful_drop` says which audits should get them. The constants
were fitted by simulation, to keep false alarms under 5% over a whole run. They come from no paper.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, chain, combinations
from math import ceil, comb, exp, log, log1p, sqrt
from operator import mul
from statistics import NormalDist
from typing import NamedTuple

import numpy
from numpy.typing import NDArray

from prefdesk.stats.intervals import clustered_mean, student_quantile

# An outcome is 1 where the policy won a pair, 0 where it lost, and between for ties or split votes.
Outcomes = Sequence[float]
Prompts = Sequence[Sequence[Hashable]]  # of each pair of each audit
Floats = NDArray[numpy.float64]

MIN_PAIRS = 10  # judged, before an audit counts
USUAL_PAIRS = 30  # of an audit
RESERVE_RATIO = 2  # pairs that an audit holds back by default, for each that it sends
_ALPHA = 0.05
_PRIOR_PAIRS = 10  # even pairs that are added to each audit, when choosing the best
_MOST_CUTS = 64
# The drops that are looked for, in standard deviations of an outcome, and their prior weights.
_EFFECTS = ((0.26, 0.82), (0.52, 0.15), (1.04, 0.03))
# Bayes factors. Labels are asked for sooner at the last audit, after which no others will come.
_ALARM, _MOST_ALARM = 12.5, 25
_ASK, _ASK_AT_LAST = 4, 0.65
_LEAST_Z_TO_ASK = 1
_SWING_MARGIN = 1.75  # on the variance of prompts' swings, which a few prompts show only roughly
_MOST_SWING_SHARE = 0.7  # of a drop's variance. More pairs on the same prompts cannot lessen it


@dataclass(frozen=True)
class WinRateDrop:
    """Some audits in a row, and the later ones whose win rate is lower."""

    before: range  # places among the audits
    after: range


@dataclass(frozen=True)
class DoubtfulDrop(WinRateDrop):
    """A drop that may be chance, and the audits that should get more labels."""

    audits: tuple[int, ...]  # the best earlier one and the latest, of those with pairs in reserve


class _Comparison(NamedTuple):
    """One choice of the two stretches, where the later one is lower."""

    z: float
    noncentrality: float  # the mean of z, were the drop one standard deviation of an outcome
    first: int
    cut: int
    swing_share: float = 0


def find_win_rate_drop(
    audits: Sequence[Outcomes],
    planned: int,
    prompts: Prompts | None = None,
    pairs: int = USUAL_PAIRS,
) -> WinRateDrop | None:
    """The clearest drop from some audits in a row to all that follow them, if it is significant.

    Each choice of the two stretches has the z of a likelihood-ratio test of a change point:

        z = sqrt(2 * (L(before) + L(after) - L(both)) / dispersion)

    L is the binomial log-likelihood at a stretch's own win rate p, and the dispersion is the
    outcomes' variance over p * (1 - p). Where a drop of some size would give z the mean m, its
    likelihood ratio is exp(m * z - m^2 / 2). The evidence is the mean of that over a few sizes, and
    over all the choices that the run's `planned` audits will have: a Bayes factor, which a look
    after every label inflates little.

    With `prompts`, the drop must also hold across prompts. Without them, pairs are independent.
    `pairs` is an audit's size before it gets any more.
    """
    # Larger audits come nearer to Ville's bound on false alarms, which is 1 / the bar.
    bar = min(_ALARM * max(1, pairs / USUAL_PAIRS) ** 0.5, _MOST_ALARM)
    clearest = _clearest_drop(audits, planned, prompts, bar)
    return clearest and WinRateDrop(*_stretches(clearest, len(audits)))


def find_doubtful_drop(
    audits: Sequence[Outcomes],
    planned: int,
    prompts: Prompts,
    has_reserve: Sequence[bool],
    *,
    is_last: bool,
) -> DoubtfulDrop | None:
    """A drop that is worth more labels, where none is significant. `is_last`: no audit follows."""
    clearest = _clearest_drop(audits, planned, prompts, _ASK_AT_LAST if is_last else _ASK)
    if not clearest or clearest.z < _LEAST_Z_TO_ASK or clearest.swing_share > _MOST_SWING_SHARE:
        return None
    before, after = _stretches(clearest, len(audits))
    earlier, later = ([n for n in places if has_reserve[n]] for places in (before, after))
    earlier.sort(key=lambda n: -smoothed_win_rate(audits[n]))
    chosen = (*earlier[:1], *later[-1:])
    return DoubtfulDrop(before, after, chosen) if chosen else None


def extra_pairs(pairs: int) -> int:
    """How many more an audit of that size gets at a time."""
    return ceil(pairs / 2)


def find_losing_audits(
    audits: Sequence[Outcomes], planned: int, prompts: Prompts | None = None
) -> range | None:
    """The latest audits, if their win rate is significantly under a half.

    For each start, over the outcomes x from there on: z = sum(1/2 - x) / sqrt(sum((x - 1/2)^2)).
    Each test gets a Bonferroni share of the level.
    """
    z = [
        (size / 2 - total) / sqrt(squares - total + size / 4 + 1e-9)
        for size, total, squares in _sums_to_the_end(audits)
    ]
    # Nearly all of the level goes to drops, which are harder to see.
    tests = max(planned, len(audits))
    critical = NormalDist().inv_cdf(1 - _alpha_per_test(40 * tests, audits))
    starts = sorted((n for n, each in enumerate(z) if each >= critical), key=lambda n: -z[n])
    if starts and prompts:
        totals, sizes = _by_prompt(audits, prompts)
        alpha = _alpha_per_test(4 * tests, audits)
        starts = [
            n for n in starts if _loses_across_prompts(totals[n:].sum(0), sizes[n:].sum(0), alpha)
        ]
    return range(starts[0], len(audits)) if starts else None


def smoothed_win_rate(outcomes: Outcomes) -> float:
    """(wins + 5) / (pairs + 10), so that a few lucky labels do not beat a whole audit."""
    return (sum(outcomes) + _PRIOR_PAIRS / 2) / (len(outcomes) + _PRIOR_PAIRS)


def _clearest_drop(
    audits: Sequence[Outcomes], planned: int, prompts: Prompts | None, bar: float
) -> _Comparison | None:
    """The comparison with the highest z, if the Bayes factor of them all reaches the bar."""
    if len(audits) < 2:
        return None
    windows = _windows(len(audits))
    weight = comb(len(audits), 2) / len(windows) / comb(max(planned, len(audits)), 2)

    def reaches_the_bar(comparisons: Sequence[_Comparison]) -> bool:
        return weight * sum(map(_likelihood_ratio, comparisons)) >= bar

    found = list(_comparisons(audits, windows))
    if not reaches_the_bar(found):
        return None
    if prompts:
        found = _across_prompts(found, audits, prompts)
    return max(found) if reaches_the_bar(found) else None


def _comparisons(
    audits: Sequence[Outcomes], windows: Sequence[tuple[int, int]]
) -> Iterator[_Comparison]:
    onwards = _sums_to_the_end(audits)
    for first, cut in windows:
        size, won, squares = onwards[first]
        later_size, later_won, _ = onwards[cut]
        earlier_size = size - later_size
        win_rate = won / size
        if later_won / later_size > win_rate - 1e-9:
            continue
        # A likelihood ratio, since a plain z-test gives false alarms where win rates are high.
        deviance = 2 * (
            _log_likelihood(earlier_size, won - later_won)
            + _log_likelihood(later_size, later_won)
            - _log_likelihood(size, won)
        )
        # Ties make outcomes vary less than coins do.
        variance = squares / size - win_rate**2
        z = sqrt(max(deviance, 0) * win_rate * (1 - win_rate) / variance)
        difference = (won - later_won) / earlier_size - later_won / later_size
        yield _Comparison(z, z * sqrt(variance) / difference, first, cut)


def _likelihood_ratio(comparison: _Comparison) -> float:
    total = 0.0
    for effect, weight in _EFFECTS:
        mean = effect * comparison.noncentrality
        total += weight * exp(min(mean * comparison.z - mean**2 / 2, 100))
    return total


def _across_prompts(
    comparisons: list[_Comparison], audits: Sequence[Outcomes], prompts: Prompts
) -> list[_Comparison]:
    """Each z is at most that of a t-test in a two-way analysis of variance, by audit and prompt.

    Prompts that are always hard cancel out of a drop. One that swings takes all its pairs along,
    so the interaction's variance does not shrink with more pairs.
    """
    totals, sizes = _by_prompt(audits, prompts)
    cells = int((sizes > 0).sum())
    degrees = cells - sum(sizes.shape) + 1
    if sizes.max() == 1 or degrees < 1:
        return comparisons
    audit_sizes, audit_totals = sizes.sum(1), totals.sum(1)
    residuals = totals - sizes * (audit_totals / audit_sizes)[:, None]
    residuals -= sizes * residuals.sum(0) / sizes.sum(0)
    interaction = (residuals**2 / sizes.clip(min=1)).sum() / degrees
    size, _, squares = _sums_to_the_end(audits)[0]
    within = (squares - (totals**2 / sizes.clip(min=1)).sum()) / (size - cells)
    within = min(max(within, 0), interaction)
    swing = _SWING_MARGIN * (interaction - within) / (size / cells)
    # Rows of the pairs, the outcomes and the cells' squared sizes, summed up to each audit.
    rows = numpy.stack([audit_sizes, audit_totals, (sizes**2).sum(1)], axis=1)
    sums = numpy.vstack([numpy.zeros(3), rows.cumsum(0)])
    adjusted = []
    for each in comparisons:
        size_1, won_1, cells_1 = (sums[each.cut] - sums[each.first]).tolist()
        size_2, won_2, cells_2 = (sums[-1] - sums[each.cut]).tolist()
        of_swings = swing * (cells_1 / size_1**2 + cells_2 / size_2**2)
        variance = within * (1 / size_1 + 1 / size_2) + of_swings + 1e-12
        t_squared = (won_1 / size_1 - won_2 / size_2) ** 2 / variance
        z = min(each.z, sqrt((degrees - 0.5) * log1p(t_squared / degrees)))  # t as a normal z
        noncentrality = each.noncentrality * z / each.z if z else 0
        adjusted.append(_Comparison(z, noncentrality, each.first, each.cut, of_swings / variance))
    return adjusted


def _stretches(comparison: _Comparison, audits: int) -> tuple[range, range]:
    return range(comparison.first, comparison.cut), range(comparison.cut, audits)


@lru_cache(16)
def _windows(audits: int) -> list[tuple[int, int]]:
    """For each comparison, the first of its earlier audits and the first of its later ones."""
    places = numpy.linspace(0, audits - 1, min(audits, _MOST_CUTS)).round().astype(int)
    return list(combinations(places.tolist(), 2))


def _loses_across_prompts(totals: Floats, sizes: Floats, alpha: float) -> bool:
    """A t-test over prompts. However often a few hard ones are asked, they are only a few."""
    asked = sizes > 0
    if asked.sum() == 1:  # with no prompts to vary over, each pair stands alone
        return True
    mean = clustered_mean(totals[asked], sizes[asked])
    # A few prompts may agree by luck, so the error is at least that of as many coin tosses.
    error = max(mean.error, 0.5 / sqrt(sizes.sum()))
    return 0.5 - mean.value >= student_quantile(1 - alpha, mean.degrees) * error


def _by_prompt(audits: Sequence[Outcomes], prompts: Prompts) -> tuple[Floats, Floats]:
    """The sums of the outcomes and their numbers, with a row an audit and a column a prompt."""
    columns = {prompt: n for n, prompt in enumerate(dict.fromkeys(chain(*prompts)))}
    totals, sizes = numpy.zeros((2, len(audits), len(columns)))
    for row, (outcomes, asked) in enumerate(zip(audits, prompts, strict=True)):
        places = [columns[prompt] for prompt in asked]
        totals[row] = numpy.bincount(places, outcomes, len(columns))
        sizes[row] = numpy.bincount(places, minlength=len(columns))
    return totals, sizes


def _alpha_per_test(tests: float, audits: Sequence[Outcomes]) -> float:
    """The chance of a false alarm that one test may have."""
    # Larger audits are looked at more often.
    looks = max(1, max(map(len, audits)) / USUAL_PAIRS) ** 0.5
    return float(_ALPHA / (tests * looks))


def _sums_to_the_end(audits: Sequence[Outcomes]) -> list[tuple[float, float, float]]:
    """From each audit on: the number of pairs, and the sums of the outcomes and their squares."""
    rows: Iterator[tuple[float, float, float]]
    rows = ((len(each), sum(each), sum(map(mul, each, each))) for each in reversed(audits))
    return list(accumulate(rows, lambda a, b: (a[0] + b[0], a[1] + b[1], a[2] + b[2])))[::-1]


def _log_likelihood(size: float, won: float) -> float:
    if not 1e-9 < won < size - 1e-9:
        return 0
    return won * log(won / size) + (size - won) * log1p(-won / size)
