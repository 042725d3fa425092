"""Marks as small cells of a trajectory, each bad or fine by each judge, so that they compare."""

from collections import Counter
from collections.abc import Iterator, Sequence
from math import ceil

import numpy
from numpy.typing import NDArray

from prefdesk.domain.judgement import Mark
from prefdesk.domain.masks import to_pixels
from prefdesk.domain.media_kinds import kinds_with
from prefdesk.domain.overlap import RegionIndex
from prefdesk.domain.region import Region
from prefdesk.domain.task import Trajectory
from prefdesk.quality.agreement import Scale
from prefdesk.quality.answers import UNKNOWN
from prefdesk.stats.intervals import Bools

SPANS = Scale("regions", "Marked text", "character")
STEPS = Scale("regions", "Marked steps", "step")
AREAS = Scale("regions", "Marked areas", "cell")
TIMES = Scale("regions", "Marked times", "moment")

_GRID = 32  # cells along each side of a picture
_MOMENTS = 10  # in a second
_MOST_MOMENTS = 100_000
_LEAST_SHARED = 0.2  # of all that either of two judges marks as bad


def scale_of(region: Region) -> Scale:
    if region.time:
        return TIMES
    return SPANS if region.span else AREAS if region.box or region.mask else STEPS


def cells(
    reply: Trajectory, marks: Sequence[Sequence[Mark]], reviewed: Sequence[bool]
) -> Iterator[tuple[Scale, tuple[int, ...], int]]:
    """From each judge's marks: what they all say of a cell (1 is bad), and how many are so.

    A judge who did not look for faults says nothing of the cells that they left unmarked.
    """
    regions = [mark.region for own in marks for mark in own if mark.region]
    end = max((region.time[1] for region in regions if region.time), default=0)
    for scale in (SPANS, STEPS, AREAS, TIMES):
        grid = _CellGrid(reply, scale, end)
        if not grid.size:
            continue
        verdicts = grid.verdicts(marks, reviewed)
        starts = [
            0,
            *(numpy.flatnonzero((verdicts[:, 1:] != verdicts[:, :-1]).any(0)) + 1).tolist(),
        ]
        found: Counter[tuple[int, ...]] = Counter()
        for start, stop in zip(starts, [*starts[1:], grid.size], strict=True):
            found[tuple(verdicts[:, start].tolist())] += stop - start
        yield from ((scale, values, size) for values, size in found.items())


def conflicts(
    reply: Trajectory, marks: Sequence[Sequence[Mark]], reviewed: Sequence[bool]
) -> Bools:
    """For each two judges, whether their marks differ by more than where a fault ends.

    They do if one calls all of another's fault fine, or if their faults have little in common.
    """
    found = numpy.zeros((len(marks), len(marks)), bool)
    faults = [[m.region for m in own if m.region and m.verdict == "bad"] for own in marks]
    if not any(faults):
        return found
    regions = [mark.region for own in marks for mark in own if mark.region]
    end = max((region.time[1] for region in regions if region.time), default=0)
    grids = [_CellGrid(reply, scale, end) for scale in dict.fromkeys(map(scale_of, regions))]
    verdicts = [grid.verdicts(marks, reviewed) for grid in grids]
    indexes = list(map(RegionIndex, faults))
    for judge, own in enumerate(faults):
        for region in own:
            covers = zip(verdicts, (grid.cover(region) for grid in grids), strict=True)
            parts = [each[:, covered] for each, covered in covers if covered is not None]
            if sum(part.size for part in parts):
                found[judge] |= (numpy.hstack(parts) == 0).all(1)
            else:  # it is smaller than a cell
                found[judge] |= numpy.array(reviewed) & [not i.meets(region) for i in indexes]
    whole = numpy.hstack(verdicts)
    bad, fine = ((whole == value).astype(numpy.float32) for value in (1, 0))
    shared = bad @ bad.T
    apart = bad @ fine.T
    found |= (shared > 0) & (shared < _LEAST_SHARED * (shared + apart + apart.T))
    return found | found.T


class _CellGrid:
    """A trajectory's cells on one scale, part after part."""

    def __init__(self, reply: Trajectory, scale: Scale, end: float) -> None:
        self._steps = reply.steps
        self._scale = scale
        self.size = 0
        # A clip's length is not stored, so its cells end where its last mark does.
        self._rate = min(_MOMENTS, _MOST_MOMENTS / max(end, 1))
        self._places: dict[tuple[int, int], tuple[int, int]] = {}
        for number, step in enumerate(reply.steps):
            for place, part in enumerate(step.parts):
                has_time = part.kind in kinds_with("time")
                is_still = part.kind in kinds_with("mask") and not has_time
                size = {
                    SPANS: 0 if part.media else len(part.text),
                    STEPS: int(place == 0),
                    AREAS: _GRID**2 if is_still else 0,
                    TIMES: ceil(end * self._rate) if has_time else 0,
                }[scale]
                self._places[number, place] = self.size, self.size + size
                self.size += size

    def verdicts(
        self, marks: Sequence[Sequence[Mark]], reviewed: Sequence[bool]
    ) -> NDArray[numpy.int8]:
        """A row for each judge: 1 for a bad cell, 0 for a fine one, and else unknown."""
        verdicts = numpy.full((len(marks), self.size), UNKNOWN, numpy.int8)
        verdicts[numpy.array(reviewed)] = 0
        for row, own in zip(verdicts, marks, strict=True):
            for mark in own:
                if mark.region and (covered := self.cover(mark.region)) is not None:
                    row[covered] = numpy.maximum(row[covered], mark.verdict == "bad")
        return verdicts

    def cover(self, region: Region) -> slice | Bools | None:
        """A whole step covers its cells on every scale."""
        step = region.step or 0
        scale = scale_of(region)
        if scale == STEPS:
            is_whole = region.part is None or self._scale == STEPS
            parts = range(len(self._steps[step].parts)) if is_whole else [region.part or 0]
            ends = [self._places[step, part] for part in parts]
            return slice(ends[0][0], ends[-1][1]) if ends else None
        if scale != self._scale:
            return None
        start, stop = self._places[step, region.locate(self._steps)]
        if region.span:
            return slice(start + region.span[0], start + region.span[1])
        if region.time:
            first, last = (round(seconds * self._rate) for seconds in region.time)
            return slice(start + first, min(start + max(last, first + 1), stop))
        if start == stop:
            return None
        covered = numpy.zeros(self.size, bool)
        covered[start:stop] = _area(region).ravel()
        return covered


def _area(region: Region) -> Bools:
    """The cells whose middles it holds."""
    middles = (numpy.arange(_GRID) + 0.5) / _GRID
    if region.mask:
        pixels = to_pixels(region.mask, 8 * _GRID)
        return pixels[numpy.ix_(*((middles * side).astype(int) for side in pixels.shape))]
    x0, y0, x1, y1 = region.box or (0, 0, 1, 1)
    return numpy.outer((y0 <= middles) & (middles < y1), (x0 <= middles) & (middles < x1))
