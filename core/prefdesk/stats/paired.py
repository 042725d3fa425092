"""Figures of models on the same prompts: pass@k, means and paired differences, with 95% intervals.

A figure is an array with one value for each prompt, NaN where it is missing. One with a row for
each of several training seeds stands for their mean, and its interval counts their spread.
"""

from collections.abc import Sequence
from math import comb, hypot, sqrt
from typing import NamedTuple

import numpy

from prefdesk.stats.intervals import (
    Floats,
    Interval,
    Ints,
    clustered_mean,
    clustered_proportion,
    student_quantile,
    sums,
)

_NO_SPREAD = 1e-12


class Estimate(NamedTuple):
    """A mean over prompts, with its 95% interval."""

    value: float
    interval: Interval | None  # None for scores without bounds that show no spread
    prompts: int  # that had a value


def pass_at_k(samples: int, passes: int, k: int) -> float:
    """The chance that one of k replies passes, estimated without bias from at least k samples.

    It is the share of their subsets of size k that hold a pass:

        1 - C(samples - passes, k) / C(samples, k)
    """
    return 1 - comb(samples - passes, k) / comb(samples, k)


def cluster_numbers(names: Sequence[str]) -> Ints:
    """From the name of each prompt's cluster."""
    return numpy.unique(numpy.array(names, str), return_inverse=True)[1]


def mean_estimate(figure: Floats, clusters: Ints, *, is_share: bool) -> Estimate | None:
    """The mean over prompts. None if no prompt has a value. A share's values are from 0 to 1."""
    rows = numpy.atleast_2d(figure)
    known = ~numpy.isnan(rows).any(axis=0)
    if not known.any():
        return None
    rows, clusters = rows[:, known], clusters[known]
    values = rows.mean(axis=0)
    if is_share:
        share = clustered_proportion(values, clusters)
        assert share
        interval: Interval | None = share.interval
    else:
        interval = _student_interval(values, clusters)
    return _with_seeds(values, interval, [rows], (0, 1) if is_share else None)


def paired_difference(a: Floats, b: Floats, clusters: Ints, *, is_share: bool) -> Estimate | None:
    """The mean of a minus b, over the prompts on which both have a value.

    For shares, the interval is computed with two more prompts, one that `a` wins outright and one
    that `b` does. So it keeps a width when few prompts differ, or none, as at 0% and 100%.
    """
    sides = [numpy.atleast_2d(a), numpy.atleast_2d(b)]
    known = ~numpy.isnan(numpy.vstack(sides)).any(axis=0)
    if not known.any():
        return None
    sides, clusters = [side[:, known] for side in sides], clusters[known]
    gaps = sides[0].mean(axis=0) - sides[1].mean(axis=0)
    interval = _student_interval(gaps, clusters, added=(-1, 1) if is_share else ())
    return _with_seeds(gaps, interval, sides, (-1, 1) if is_share else None)


def _student_interval(
    values: Floats, clusters: Ints, added: Sequence[float] = ()
) -> Interval | None:
    """Each `added` value is one more cluster, of the mean size."""
    places = numpy.unique(clusters, return_inverse=True)[1]
    sizes = numpy.bincount(places).astype(float)
    totals = numpy.r_[sums(places, values), numpy.multiply(added, sizes.mean())]
    mean = clustered_mean(totals, numpy.r_[sizes, numpy.full(len(added), sizes.mean())])
    if mean.error < _NO_SPREAD:
        return None
    half_width = student_quantile(0.975, mean.degrees) * mean.error
    return mean.value - half_width, mean.value + half_width


def _with_seeds(
    values: Floats, interval: Interval | None, sides: Sequence[Floats], bounds: Interval | None
) -> Estimate:
    """Widens an interval over prompts by each side's over its seeds. They add in quadrature."""
    value = float(values.mean())
    if interval is None:
        return Estimate(value, None, len(values))
    seeds = hypot(*map(_seed_half_width, sides))
    low = value - hypot(value - interval[0], seeds)
    high = value + hypot(interval[1] - value, seeds)
    if bounds:
        low, high = max(low, float(bounds[0])), min(high, float(bounds[1]))
    return Estimate(value, (low, high), len(values))


def _seed_half_width(rows: Floats) -> float:
    """Of Student's interval for the mean of the rows' means."""
    seeds = len(rows)
    if seeds == 1:
        return 0.0
    return student_quantile(0.975, seeds - 1) * float(rows.mean(axis=1).std(ddof=1)) / sqrt(seeds)
