"""The machine's default sound device, through miniaudio."""

import ctypes
from collections.abc import Callable, Generator
from contextlib import suppress
from functools import cache
from threading import Event
from typing import TYPE_CHECKING, Any

from prefdesk.errors import PrefdeskError

if TYPE_CHECKING:
    from prefdesk.media.audio import Samples

RATE = 48_000
CHANNELS = 2
_PERIOD_MS = 60  # long enough for the window to hold the interpreter through a slow paint
_PERIODS = 2
# The frames that the device holds. That is one period with PulseAudio, and up to both elsewhere.
LATENCY = RATE * _PERIOD_MS * 3 // 2000
# Left to choose, miniaudio ends with its null backend, which plays to nowhere.
BACKENDS = ("WASAPI", "DSOUND", "COREAUDIO", "PULSEAUDIO", "ALSA")
NO_DEVICE = "This machine has no sound device."
DEVICE_LOST = "The sound device has gone. Play again to look for one."
_DUMMY_SINK = b"auto_null"  # what PulseAudio and PipeWire offer when they have no device
_WATCH_SECONDS = 0.25


def play_until(
    closing: Event, pull: Callable[[int], "Samples"], opened: Callable[[], None]
) -> None:
    """Feeds the device from `pull`, which takes a number of frames, until `closing` is set.

    Raises PrefdeskError if there is no device, or if a sound server loses one. The server would
    move the sound from unplugged headphones to the loudspeakers.
    """
    import miniaudio

    def feed() -> Generator[bytes, int, None]:
        frames = yield b""
        while True:
            frames = yield pull(frames).tobytes()

    _silence_alsa()
    problem = NO_DEVICE
    try:
        with miniaudio.PlaybackDevice(
            miniaudio.SampleFormat.FLOAT32,
            CHANNELS,
            RATE,
            buffersize_msec=_PERIOD_MS,
            callback_periods=_PERIODS,
            backends=[miniaudio.Backend[name] for name in BACKENDS],
            app_name="Prefdesk",
        ) as device:
            server = None
            if device.backend == "PulseAudio":
                server = miniaudio.Devices([miniaudio.Backend.PULSEAUDIO])
            sinks = _sinks(server) if server else set()
            if server and not sinks:
                raise PrefdeskError(problem)
            source = feed()
            next(source)
            device.start(source)
            opened()
            problem = DEVICE_LOST
            while not closing.wait(_WATCH_SECONDS):
                before = sinks
                sinks = _sinks(server) if server else set()
                if before - sinks:
                    raise PrefdeskError(problem)
    except miniaudio.MiniaudioError:
        raise PrefdeskError(problem) from None


@cache
def _silence_alsa() -> object:
    """Stops ALSA printing about each device that it tries. The cache keeps the handler alive."""
    handler = ctypes.CFUNCTYPE(None)(lambda: None)
    with suppress(OSError):  # a system without ALSA
        ctypes.CDLL("libasound.so.2").snd_lib_error_set_handler(handler)
    return handler


def _sinks(server: Any) -> set[bytes]:
    """The names of a sound server's real outputs."""
    from miniaudio import ffi

    names = (bytes(ffi.buffer(sink["id"])).partition(b"\0")[0] for sink in server.get_playbacks())
    return set(names) - {_DUMMY_SINK}
