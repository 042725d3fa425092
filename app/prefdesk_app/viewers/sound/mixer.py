"""What the sound device is fed: one stream at a time, with a short crossfade at each change."""

import time
from threading import Lock

import numpy

from prefdesk.media.audio import Samples
from prefdesk_app.viewers.sound.device import CHANNELS, LATENCY, RATE
from prefdesk_app.viewers.sound.stream import SoundStream

_CROSSFADE = RATE * 10 // 1000  # frames


class Mixer:
    """Counts the frames that it has given. The device's thread calls `pull`."""

    def __init__(self) -> None:
        self.gain = 1.0
        self.frames = 0
        self.pulled_at = time.monotonic()
        self.wanted: SoundStream | None = None
        self._current: SoundStream | None = None  # it goes on until the wanted one is ready
        self._gains: dict[SoundStream, float] = {}  # of all that still sound
        self._lock = Lock()

    def play(self, stream: SoundStream | None) -> None:
        """In place of what is playing. None fades to silence."""
        with self._lock:
            if self.wanted and self.wanted not in self._gains:
                self.wanted.close()
            self.wanted = stream
            if stream is None:
                self._current = None

    def clear(self) -> None:
        """Drops every stream at once, when no device is left to fade them out."""
        self.play(None)
        with self._lock:
            for stream in self._gains:
                stream.close()
            self._gains.clear()

    def frames_heard(self) -> int:
        """How many of its frames have left the loudspeaker, by estimate."""
        with self._lock:
            since = round((time.monotonic() - self.pulled_at) * RATE)
            return self.frames - max(LATENCY - since, 0)

    def pull(self, frames: int) -> Samples:
        mixed = numpy.zeros((frames, CHANNELS), "float32")
        ramp = numpy.arange(1, frames + 1, dtype="float32")[:, None] / _CROSSFADE
        with self._lock:
            if self.wanted and self.wanted.read(self.frames, frames) is not None:
                self._current = self.wanted
                self._gains.setdefault(self.wanted, 0.0)
            for stream, gain in list(self._gains.items()):
                target = self.gain if stream is self._current else 0.0
                gains = gain + (target - gain) * ramp.clip(0, 1)
                block = stream.read(self.frames, frames)
                if block is not None:
                    mixed += block * gains
                self._gains[stream] = 0.0 if block is None else float(gains[-1, 0])
                if stream is not self._current and self._gains[stream] < 1e-4:
                    stream.close()
                    del self._gains[stream]
            self.frames += frames
            self.pulled_at = time.monotonic()
        return mixed.clip(-1, 1)
