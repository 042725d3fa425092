"""A sound as it is to be played: from a moment, at a speed, and perhaps in a loop."""

import math
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import chain, cycle, pairwise, repeat
from queue import Empty, Full, Queue
from threading import Event, Thread

import numpy

from prefdesk.errors import PrefdeskError
from prefdesk.media.audio import Samples, Sound
from prefdesk_app.viewers.sound.device import CHANNELS, RATE

_BLOCK = 4096  # frames
_BLOCKS_AHEAD = 16
_FADE = RATE * 4 // 1000  # frames, at each end of a range, where a cut would click
_LONGEST_KEPT = 20  # seconds of a loop that is decoded once, and kept
_SILENCE: Samples = numpy.zeros((_BLOCK, CHANNELS), "float32")


@dataclass(frozen=True)
class PlayRequest:
    """What to play: from `start` to the end of `span`, and then `span` in a loop, or silence."""

    sound: Sound
    start: float
    span: tuple[float, float]
    speed: float = 1.0
    looping: bool = False


class SoundStream:
    """Decodes a request in a thread, a second ahead of the device."""

    def __init__(self, request: PlayRequest, origin: int | None = None) -> None:
        self.request = request
        self.origin = origin  # the mixer's frame of its first sample. None is as soon as it can
        self._queue: Queue[Samples] = Queue(_BLOCKS_AHEAD)
        self._held = _SILENCE[:0]
        self._held_from = 0
        self._closed = Event()
        Thread(target=self._decode, daemon=True).start()

    def read(self, at: int, frames: int) -> Samples | None:
        """From the mixer's frame `at`. None if those are not decoded yet. It never waits."""
        first = 0 if self.origin is None else at - self.origin
        while self._held_from + len(self._held) < first + frames:
            try:
                block = self._queue.get_nowait()
            except Empty:
                return None
            past = min(first - self._held_from, len(self._held))
            self._held = numpy.concatenate([self._held[past:], block])
            self._held_from += past
        self.origin = at - first
        return self._held[first - self._held_from :][:frames]

    def close(self) -> None:
        self._closed.set()

    def _decode(self) -> None:
        with closing(render(self.request)) as blocks:
            for block in _regrouped(blocks):
                while not self._closed.is_set():
                    with suppress(Full):
                        self._queue.put(block, timeout=0.05)
                        break
                if self._closed.is_set():
                    return


def render(request: PlayRequest) -> Generator[Samples, None, None]:
    """Its samples, without end."""
    first, last = request.span
    yield from _stretch(request, request.start)
    if not request.looping or _frames(request, first) < 1:
        yield from repeat(_SILENCE)
    elif (last - first) / request.speed <= _LONGEST_KEPT:
        yield from cycle(_stretch(request, first))
    else:
        while True:
            yield from _stretch(request, first)


def _frames(request: PlayRequest, start: float) -> int:
    return round((request.span[1] - start) / request.speed * RATE)


def _stretch(request: PlayRequest, start: float) -> Iterator[Samples]:
    """From `start` to the end of the span, in exactly the time that the clock takes for that."""
    total = _frames(request, start)
    # A side that is shorter than the span ends in silence.
    audible = min(total, round((request.sound.duration - start) / request.speed * RATE))
    done = 0
    # The waveform's reader meets the same damage, and reports it.
    with suppress(PrefdeskError), closing(request.sound.blocks(RATE, CHANNELS, start)) as blocks:
        for block in _at_speed(blocks, request.speed) if audible > 0 else ():
            frames = numpy.arange(done, min(done + len(block), audible), dtype="int64")
            gain = (numpy.minimum(frames, audible - 1 - frames) / _FADE).clip(0, 1)
            yield (block[: len(frames)] * gain[:, None]).astype("float32")
            done += len(frames)
            if done == audible:
                break
    for at in range(done, total, _BLOCK):
        yield _SILENCE[: total - at]


def _at_speed(blocks: Iterable[Samples], speed: float) -> Iterator[Samples]:
    """With their pitch kept, by FFmpeg's atempo."""
    if speed == 1:
        yield from blocks
        return
    from av import AudioFrame
    from av.filter import Graph

    graph = Graph()
    stages = max(math.ceil(abs(math.log2(speed))), 1)  # each may halve or double it
    source = graph.add_abuffer(sample_rate=RATE, format="flt", layout="stereo")
    tempos = [graph.add("atempo", str(speed ** (1 / stages))) for _ in range(stages)]
    for one, following in pairwise([source, *tempos, graph.add("abuffersink")]):
        one.link_to(following)
    graph.configure()
    for block in chain(blocks, [None]):
        frame = None
        if block is not None:
            frame = AudioFrame.from_ndarray(block.reshape(1, -1), "flt", "stereo")
            frame.sample_rate = RATE
        graph.push(frame)
        with suppress(BlockingIOError, EOFError):  # it needs more, or has ended
            while isinstance(made := graph.pull(), AudioFrame):
                yield numpy.asarray(made.to_ndarray(), "float32").reshape(-1, CHANNELS)


def _regrouped(blocks: Iterable[Samples]) -> Iterator[Samples]:
    """Joins short blocks, so that a full queue always holds a second."""
    held: list[Samples] = []
    frames = 0
    for block in blocks:
        held.append(block)
        frames += len(block)
        if frames >= _BLOCK:
            yield numpy.concatenate(held)
            held = []
            frames = 0
