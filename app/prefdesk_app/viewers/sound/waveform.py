"""A sound's levels over time, in a bounded size, and how they are painted."""

import math
from collections.abc import Callable
from contextlib import closing

import numpy
from numpy.typing import NDArray
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QImage, QPainter

from prefdesk.media.audio import Samples, Sound

MAX_BINS = 2**19  # 6 MB. A bin is a millisecond, or of an hour's file 7 ms
_BINS_A_SECOND = 1000
_FRAMES_AT_ONCE = 2**18


class Waveform:
    """The lowest sample, the highest and the mean square, of each bin of a sound.

    One thread may `read` while the window paints the bins that are filled so far.
    """

    def __init__(self, sound: Sound) -> None:
        self.sound = sound
        frames = max(math.ceil(sound.duration * sound.rate), 1)
        self._bin = max(sound.rate // _BINS_A_SECOND, math.ceil(frames / MAX_BINS), 1)
        self.levels = numpy.zeros((3, math.ceil(frames / self._bin)), "float32")
        self.filled = 0
        self.peak = 0.0

    @property
    def is_complete(self) -> bool:
        return self.filled == self.levels.shape[1]

    def read(self, report: Callable[[float], None]) -> None:
        """Fills the bins, from where an earlier call was cancelled. `report` may raise."""
        sound = self.sound
        start = self.filled * self._bin / sound.rate
        held: list[Samples] = []
        frames = 0
        with closing(sound.blocks(sound.rate, min(sound.channels, 2), start)) as blocks:
            for block in blocks:
                held.append(block)
                frames += len(block)
                if frames >= max(_FRAMES_AT_ONCE, self._bin):
                    joined = numpy.concatenate(held)
                    frames %= self._bin
                    self._add(joined[: len(joined) - frames])
                    held = [joined[len(joined) - frames :]]
                    report(self.filled / self.levels.shape[1])
        if frames:
            self._add(numpy.pad(numpy.concatenate(held), ((0, -frames % self._bin), (0, 0))))
        self.filled = self.levels.shape[1]

    def columns(self, start: float, end: float, count: int) -> NDArray[numpy.float32]:
        """The lowest, highest and RMS level in each of `count` equal parts of a range."""
        times = numpy.linspace(start, end, count + 1)
        edges = (times * self.sound.rate / self._bin).astype(int)
        firsts = edges[:-1][edges[:-1] < self.levels.shape[1]]
        found = numpy.zeros((3, count), "float32")
        if len(firsts):
            last = min(max(edges[len(firsts)], firsts[-1] + 1), self.levels.shape[1])
            lows, highs, squares = self.levels[:, :last]
            sizes = numpy.diff(firsts, append=last).clip(1)
            found[0, : len(firsts)] = numpy.minimum.reduceat(lows, firsts)
            found[1, : len(firsts)] = numpy.maximum.reduceat(highs, firsts)
            found[2, : len(firsts)] = numpy.sqrt(numpy.add.reduceat(squares, firsts) / sizes)
        return found

    def _add(self, samples: Samples) -> None:
        """Both channels count, so sound that is in only one of them shows at its full level."""
        bins = samples.reshape(len(samples) // self._bin, -1)[: self.levels.shape[1] - self.filled]
        if len(bins):
            squares = numpy.einsum("ij,ij->i", bins, bins) / bins.shape[1]
            added = numpy.stack([bins.min(axis=1), bins.max(axis=1), squares])
            self.levels[:, self.filled : self.filled + len(bins)] = added
            self.peak = max(self.peak, float(numpy.abs(added[:2]).max()))
            self.filled += len(bins)


def paint_waveform(
    painter: QPainter, lane: QRectF, levels: NDArray[numpy.float32], colour: QColor
) -> None:
    """A column of `levels` for each pixel, from -1 to 1: the peaks pale, and the RMS solid."""
    height = max(round(lane.height() * painter.device().devicePixelRatio()), 2)
    half_row = 1 / height
    rows = numpy.linspace(1 - half_row, half_row - 1, height, dtype="float32")[:, None]
    lows, highs, rms = levels
    pixels = ((rows >= lows - half_row) & (rows <= highs + half_row)).astype("uint8")
    pixels += pixels & (numpy.abs(rows) <= rms + half_row)
    width = pixels.shape[1]
    image = QImage(pixels.data, width, height, width, QImage.Format.Format_Indexed8)
    pale = QColor(colour)
    pale.setAlpha(130)
    image.setColorTable([QColor(Qt.GlobalColor.transparent).rgba(), pale.rgba(), colour.rgba()])
    painter.drawImage(lane, image)
