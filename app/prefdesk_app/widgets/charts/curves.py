"""The arithmetic behind a plot: its trend, its ticks, and no more points than it has pixels."""

import math

import numpy
from numpy.typing import NDArray

Floats = NDArray[numpy.float64]


def finite(steps: Floats, values: Floats) -> tuple[Floats, Floats]:
    keep = numpy.isfinite(values)
    return (steps, values) if keep.all() else (steps[keep], values[keep])


def within(steps: Floats, values: Floats, span: tuple[float, float]) -> tuple[Floats, Floats]:
    """With one more at each end, so that the line reaches the edge."""
    start, end = steps.searchsorted(span[0]), steps.searchsorted(span[1], "right")
    return steps[max(start - 1, 0) : end + 1], values[max(start - 1, 0) : end + 1]


def nearest(steps: Floats, step: float) -> int:
    after = min(int(steps.searchsorted(step)), len(steps) - 1)
    return after - 1 if after and step - steps[after - 1] < steps[after] - step else after


def moving_average(
    steps: Floats, values: Floats, most: int, share: float = 0.2
) -> tuple[Floats, Floats]:
    """A moving mean over a share of the points, centred so that it does not lag."""
    size = len(values)
    reach = int(len(values) * share / 2)
    places = numpy.linspace(0, size - 1, min(size, most)).round().astype(int)
    starts, ends = (places - reach).clip(min=0), (places + reach + 1).clip(max=size)
    # Sums between the windows' edges, since a running sum of every point takes far longer.
    edges = numpy.unique(numpy.concatenate(([0, size], starts, ends)))
    sums = numpy.append(0, numpy.add.reduceat(values, edges[:-1]).cumsum())
    totals = sums[edges.searchsorted(ends)] - sums[edges.searchsorted(starts)]
    return steps[places], totals / (ends - starts)


def downsample(steps: Floats, values: Floats, pixels: int) -> tuple[Floats, Floats]:
    """Keeps each pixel's lowest and highest point, and the first and the newest."""
    size = len(values) // max(pixels, 1)
    if size < 3:
        return steps, values
    whole = len(values) // size * size
    bins = values[:whole].reshape(-1, size)
    starts = numpy.arange(0, whole, size)
    tail = min(whole, len(values) - 1)
    rest = tail + values[tail:].argmin(), tail + values[tail:].argmax(), len(values) - 1
    extremes = starts + bins.argmin(1), starts + bins.argmax(1)
    keep = numpy.sort(numpy.concatenate((*extremes, numpy.array([0, *rest]))))
    return steps[keep], values[keep]


def log_ticks(low: float, high: float, most: float) -> list[float]:
    """As `ticks`, with the range and the result in powers of ten."""
    if high - low < 1:
        return [math.log10(mark) for mark in ticks(10**low, 10**high, most) if mark > 0]
    if high - low >= 2:
        return ticks(low, high, most, whole=True)
    marks = (p + math.log10(n) for p in range(math.floor(low), math.ceil(high)) for n in (1, 3))
    return [mark for mark in marks if low <= mark <= high]


def ticks(low: float, high: float, most: float, *, whole: bool = False) -> list[float]:
    """Round numbers in the range: no more than `most`, unless that would leave fewer than two."""
    found: list[float] = []
    power = math.ceil(math.log10(high - low)) if high > low else 0
    for spacing in (
        times * 10.0**p for p in range(power, power - 3, -1) for times in (1, 0.5, 0.2)
    ):
        marks = [
            n * spacing for n in range(math.ceil(low / spacing), math.floor(high / spacing) + 1)
        ]
        if (whole and spacing < 1) or (len(marks) > most and len(found) >= 2):
            break
        found = marks
    return found
