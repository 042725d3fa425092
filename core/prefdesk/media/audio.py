"""Recordings and clips' sound tracks as samples. The window and training both decode here."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy
from numpy.typing import NDArray

from prefdesk.domain.media_kinds import AUDIO, VIDEO
from prefdesk.domain.task import Trajectory
from prefdesk.media.files import media_path, unreadable
from prefdesk.store.audio import AUDIO_DEMUXERS, audio_ending, decoded, track_times
from prefdesk.store.video import DEMUXERS, open_container

if TYPE_CHECKING:
    from av import AudioFrame, AudioResampler
    from av.container import InputContainer

Samples = NDArray[numpy.float32]  # a row for each moment and a column for each channel, -1 to 1

_RUN_UP = 0.5  # seconds. A decoder needs what comes before the place that is sought
_LEAST_GAP = 0.05  # seconds between two frames' times that count as silence, and not as rounding


@dataclass(frozen=True)
class Sound:
    """A recording, or a clip's sound track. It holds no open file, so threads may share it.

    Times are those of regions: seconds from a recording's first sample, or a clip's first frame.
    """

    path: Path
    duration: float
    rate: int  # the file's own
    channels: int  # the file's own
    origin: float  # the file's own time at our 0

    def samples(
        self, rate: int, channels: int = 1, start: float = 0.0, end: float | None = None
    ) -> Samples:
        """From `start` to `end`, or to its own end if that comes first."""
        end = self.duration if end is None else min(end, self.duration)
        found = numpy.zeros((max(round(end * rate) - round(start * rate), 0), channels), "float32")
        filled = 0
        with closing(self.blocks(rate, channels, start)) as blocks:
            while filled < len(found) and (block := next(blocks, None)) is not None:
                found[filled : filled + len(block)] = block[: len(found) - filled]
                filled += len(block)
        return found

    def blocks(
        self, rate: int, channels: int = 1, start: float = 0.0
    ) -> Generator[Samples, None, None]:
        """All from `start` on, in short blocks without gaps. `channels` is 1 or 2."""
        with unreadable(AUDIO.nouns[0]), _opened(self.path) as container:
            stream = container.streams.audio[0]
            if start > 2 * _RUN_UP and stream.time_base:
                sought = self.origin + min(start, self.duration) - _RUN_UP
                container.seek(int(sought / stream.time_base), stream=stream)
            position = round(start * rate)
            for at, block in _resampled(decoded(container.demux(stream)), rate, self.origin):
                while position < at:
                    silence = min(at - position, rate)
                    yield numpy.zeros((silence, channels), "float32")
                    position += silence
                if len(unheard := block[position - at :]):
                    yield _mixed(unheard, channels)
                    position += len(unheard)


def open_sound(media: Path, trajectory: Trajectory) -> Sound | None:
    """A recording's sound, or a clip's. None for a silent clip, and for any other trajectory."""
    if AUDIO.key in trajectory.body:
        return open_recording(media, trajectory.body[AUDIO.key])
    name = trajectory.body.get(VIDEO.key, "")
    if Path(name).suffix.lower() not in DEMUXERS:
        return None
    with unreadable(VIDEO.nouns[0]):
        path = media_path(media, name)
        return _measured(path, path.stat().st_mtime_ns, is_clip=True)


def open_recording(media: Path, name: str) -> Sound:
    """By its file's name, as a trajectory's body or a message's `Part` has it."""
    with unreadable(AUDIO.nouns[0]):
        path = media_path(media, name)
        sound = _measured(path, path.stat().st_mtime_ns, is_clip=False)
        if sound is None:
            raise EOFError
        return sound


@lru_cache(maxsize=1024)
def _measured(path: Path, modified: int, *, is_clip: bool) -> Sound | None:
    """Reads through the file, but decodes only its ends."""
    with _opened(path) as container:
        if not container.streams.audio or container.streams.audio[0].codec_context is None:
            return None
        codec = container.streams.audio[0].codec_context
        origin, end = track_times(container)
        if is_clip and container.streams.video:
            pictures = container.streams.video[0]
            origin = float((pictures.start_time or 0) * (pictures.time_base or 1))
        return Sound(path, max(end - origin, 0.0), codec.sample_rate, codec.channels, origin)


@contextmanager
def _opened(path: Path) -> Iterator["InputContainer"]:
    with path.open("rb") as source:
        ending = audio_ending(source)
        demuxer = AUDIO_DEMUXERS[ending] if ending else DEMUXERS[path.suffix.lower()]
        with open_container(source, demuxer) as container:
            yield container


def _resampled(
    frames: Iterable["AudioFrame"], rate: int, origin: float
) -> Iterator[tuple[int, Samples]]:
    """Blocks of one or two channels, each with the number of its first sample."""
    from av import AudioResampler

    at = 0

    def drained(
        resampler: "AudioResampler", frame: "AudioFrame | None"
    ) -> Iterator[tuple[int, Samples]]:
        nonlocal at
        for made in resampler.resample(frame):
            yield at, numpy.asarray(made.to_ndarray(), "float32").T
            at += made.samples

    resampler = setup = None
    expected = 0.0
    for frame in frames:
        time = expected if frame.time is None else frame.time - origin
        given = frame.format.name, frame.layout.name, frame.sample_rate
        if resampler is None or given != setup or time > expected + _LEAST_GAP:
            if resampler:
                yield from drained(resampler, None)
                time = max(time, expected)
            layout = "mono" if frame.layout.nb_channels == 1 else "stereo"
            resampler, setup = AudioResampler("fltp", layout, rate), given
            at, expected = round(time * rate), time
        expected += frame.samples / frame.sample_rate
        yield from drained(resampler, frame)
    if resampler:
        yield from drained(resampler, None)


def _mixed(block: Samples, channels: int) -> Samples:
    """At the same loudness. FFmpeg's own mix of floats is 3 dB louder in mono."""
    if block.shape[1] != channels:
        block = block.mean(axis=1, keepdims=True).repeat(channels, axis=1)
    return numpy.ascontiguousarray(numpy.nan_to_num(block).clip(-1, 1))


def check_audio(media: Path, trajectory: Trajectory) -> None:
    """Decodes its start."""
    open_sound(media, trajectory)
