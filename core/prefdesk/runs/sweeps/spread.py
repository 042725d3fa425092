"""The mean and the spread of several runs' curves of one metric."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy

from prefdesk.stats.intervals import Floats, Ints

Curve = tuple[Floats, Floats]  # steps in rising order, and their values


class Spread(NamedTuple):
    """At each step: the mean, the sample standard deviation, and how many runs they are of."""

    steps: Floats
    mean: Floats
    sd: Floats  # NaN where there is only one run
    runs: Ints


def spread_of(curves: Sequence[Curve], most: int = 1000) -> Spread:
    """At every step of any curve, or at `most` of them and at each curve's ends.

    A curve counts from its first step to its last, and is interpolated between its own steps.
    It is never extended, so a run that ended early leaves the later steps to the others.
    """
    curves = [curve for curve in curves if len(curve[0])]
    steps = numpy.unique(numpy.concatenate([numpy.empty(0), *(own for own, _ in curves)]))
    if len(steps) > most:
        places = numpy.linspace(0, len(steps) - 1, most).round().astype(int)
        steps = numpy.union1d(steps[places], [own[[0, -1]] for own, _ in curves])
    table = numpy.empty((len(curves), len(steps)))
    for row, (own, values) in zip(table, curves, strict=True):
        row[:] = numpy.interp(steps, own, values, left=numpy.nan, right=numpy.nan)
    runs = numpy.isfinite(table).sum(axis=0)
    mean = numpy.nansum(table, axis=0) / runs
    squares = numpy.nansum((table - mean) ** 2, axis=0)
    sd = numpy.sqrt(squares / numpy.where(runs > 1, runs - 1, numpy.nan))
    return Spread(steps, mean, sd, runs)
