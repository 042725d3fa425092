"""Opening an audio file with PyAV, and telling a whole one from a damaged one."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from typing import IO, TYPE_CHECKING

from prefdesk.errors import BadInput
from prefdesk.store.video import open_container

if TYPE_CHECKING:
    from av import AudioFrame, Packet
    from av.audio.stream import AudioStream
    from av.container import InputContainer

# By the ending that a file is stored under.
AUDIO_DEMUXERS = {
    "wav": "wav",
    "aiff": "aiff",
    "flac": "flac",
    "mp3": "mp3",
    "aac": "aac",
    "ogg": "ogg",
    "opus": "ogg",
    "m4a": "mp4",
    "weba": "matroska",
    "mka": "matroska",
}
MAX_HOURS = 24
_SIGNATURES = (
    (8, b"WAVE", "wav"),
    (8, b"AIF", "aiff"),
    (0, b"fLaC", "flac"),
    (28, b"OpusHead", "opus"),
    (0, b"OggS", "ogg"),
    (4, b"ftyp", "m4a"),
    (4, b"moov", "m4a"),
)
# By an MPEG frame's layer bits. Not layer I, which is how bare samples near silence begin.
_LAYERS = {0: "aac", 1: "mp3", 2: "mp3"}
_UNKNOWN_SIZE = 0x7F000000  # a program that writes to a pipe states a size of this or more
_SIZE_SLACK = 64  # bytes. Some programs count the header twice
_LENGTH_SLACK = 0.15  # seconds: an encoder's delay and padding
_LARGEST_OGG_PAGE = 65_307
_LAST_PACKETS = 16


def audio_ending(source: IO[bytes]) -> str | None:
    """The ending that its first bytes call for, whatever it is named."""
    tag_size = _id3_size(source)
    source.seek(tag_size)
    start = source.read(64)
    source.seek(0)
    for offset, signature, ending in _SIGNATURES:
        if start.startswith(signature, offset):
            return ending
    if start.startswith(b"\x1aE\xdf\xa3"):
        return "weba" if b"webm" in start else "mka"
    is_frame = len(start) > 2 and start[0] == 0xFF and start[1] >= 0xE0 and start[2] < 0xF0
    if is_frame and (layer := start[1] >> 1 & 0b11) in _LAYERS:
        return _LAYERS[layer]
    return "mp3" if tag_size else None


def _id3_size(source: IO[bytes]) -> int:
    """Of the tag that may come before the sound, with a title and a cover."""
    source.seek(0)
    header = source.read(10)
    if len(header) < 10 or not header.startswith(b"ID3"):
        return 0
    return 10 + sum(byte << shift for byte, shift in zip(header[6:], (21, 14, 7, 0), strict=True))


def decoded(packets: Iterable["Packet[AudioStream]"]) -> Iterator["AudioFrame"]:
    """As in a player, a packet that cannot be decoded is passed over: a tag, say, at the end."""
    from av.error import InvalidDataError

    for packet in packets:
        try:
            yield from packet.decode()
        except InvalidDataError:
            continue


def track_times(container: "InputContainer") -> tuple[float, float]:
    """When the first sound track starts and ends. A header's length may be a guess, or missing."""
    stream = container.streams.audio[0]
    packets = container.demux(stream)
    first = next(decoded(packets), None)
    if first is None:
        raise EOFError
    start = first.time or 0.0
    end = start + first.samples / first.sample_rate
    for frame in decoded(deque(packets, maxlen=_LAST_PACKETS)):
        end = max(end, (frame.time or 0.0) + frame.samples / frame.sample_rate)
    return start, end


def probe_audio(source: IO[bytes]) -> str:
    from av.error import FFmpegError

    ending = audio_ending(source)
    if ending is None:
        raise BadInput("is not audio (WAV, FLAC, MP3, Ogg, Opus, M4A, AAC, AIFF, WebM)")
    try:
        with open_container(source, AUDIO_DEMUXERS[ending]) as container:
            if not container.streams.audio:
                raise BadInput("has no sound track")
            if container.streams.audio[0].codec_context is None:
                raise BadInput("has its sound in a format that cannot be decoded")
            stated = _stated_length(container)
            start, end = track_times(container)
    except (FFmpegError, EOFError, OSError):
        raise BadInput(
            "holds no sound that can be read: it is empty, damaged or cut short"
        ) from None
    if _states_its_length(source, ending) and end < stated - _LENGTH_SLACK:
        raise BadInput(f"is cut short: it holds {end - start:.1f} s of {stated:.1f} s")
    if _lacks_bytes(source, ending):
        raise BadInput(f"is cut short, after {end - start:.1f} s")
    if end - start > MAX_HOURS * 3600:
        raise BadInput(f"is longer than {MAX_HOURS} hours")
    return ending


def _stated_length(container: "InputContainer") -> float:
    stream = container.streams.audio[0]
    if stream.duration and stream.time_base:
        return float(stream.duration * stream.time_base)
    return (container.duration or 0) / 1e6 if len(container.streams) == 1 else 0.0


def _states_its_length(source: IO[bytes], ending: str) -> bool:
    """Where a file does not, FFmpeg guesses one from the bit rate."""
    if ending == "mp3":
        source.seek(_id3_size(source))
        first_frame = source.read(64)
        return any(header in first_frame for header in (b"Xing", b"Info", b"VBRI"))
    return ending in ("flac", "m4a", "weba", "mka")


def _lacks_bytes(source: IO[bytes], ending: str) -> bool:
    """Whether it is smaller than its header, or that of its last page, says."""
    size = source.seek(0, os.SEEK_END)
    if ending in ("wav", "aiff"):
        source.seek(4)
        stated = int.from_bytes(source.read(4), "little" if ending == "wav" else "big")
        return size + _SIZE_SLACK < stated < _UNKNOWN_SIZE
    if ending in ("ogg", "opus"):
        source.seek(max(size - _LARGEST_OGG_PAGE, 0))
        tail = source.read()
        page = tail[tail.rfind(b"OggS\0") :]
        return len(page) < 27 or len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]])
    return False
