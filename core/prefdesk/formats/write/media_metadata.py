"""Copies of media files without their metadata, which may name whoever made or edited them.

Pixels and sound are never encoded with loss again. Orientation and colour profiles stay, since the
picture would look different without them.
"""

import io
import re
import struct
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path

from prefdesk.domain.media_kinds import FRAMES_ENDING
from prefdesk.store.audio import AUDIO_DEMUXERS
from prefdesk.store.video import DEMUXERS, open_container

_ORIENTATION = 0x0112
_JPEG_MARKER = re.compile(rb"\xff([^\x00\xff\xd0-\xd7])")
_JPEG_KEPT = {0xE0: b"JFIF\0", 0xE2: b"ICC_PROFILE\0", 0xEE: b"Adobe"}
_PNG_KEPT = b"IHDR PLTE IDAT IEND tRNS gAMA cHRM sRGB iCCP cICP sBIT acTL fcTL fdAT".split()
_WEBP_KEPT = (b"VP8X", b"VP8 ", b"VP8L", b"ALPH", b"ANIM", b"ANMF", b"ICCP")
_WEBP_HAS_EXIF, _WEBP_HAS_XMP = 0x08, 0x04
_CONTAINERS = {".mp4": "mp4", ".mov": "mov", ".mkv": "matroska", ".avi": "avi", ".ogv": "ogg"}
_AUDIO_CONTAINERS = {f".{ending}": name for ending, name in AUDIO_DEMUXERS.items()}
_AUDIO_CONTAINERS |= {".aac": "adts", ".weba": "webm"}
_EXIF_START = b"Exif\0\0"


class Unreadable(Exception):
    """The file could not be rewritten."""


def strip_metadata(source: Path, target: Path) -> str:
    """Writes the copy, and gives the ending that suits it."""
    import av

    try:
        if source.suffix in _CONTAINERS | _AUDIO_CONTAINERS:
            _remux(source, target)
        elif source.suffix == FRAMES_ENDING:
            _repack_frames(source, target)
        else:
            data, ending = _image(source.read_bytes())
            target.write_bytes(data)
            return ending
    except (av.FFmpegError, zipfile.BadZipFile, ValueError, LookupError, struct.error) as error:
        raise Unreadable from error
    return source.suffix


def _image(data: bytes) -> tuple[bytes, str]:
    from PIL import Image, ImageOps

    try:
        with Image.open(io.BytesIO(data)) as image:
            if image.format in _STRIPPERS:
                strip, ending = _STRIPPERS[image.format]
                return strip(data, _only_orientation(image.getexif().get(_ORIENTATION))), ending
            # In TIFF and AVIF, metadata and pixels are found through the same tables.
            upright = ImageOps.exif_transpose(image)
            profile = upright.info.get("icc_profile")
            if upright.mode not in ("1", "L", "LA", "P", "I;16", "I;16B", "RGB", "RGBA"):
                upright = upright.convert("I;16" if upright.mode == "I" else "RGBA")
                profile = None
            written = io.BytesIO()
            upright.save(written, "PNG", icc_profile=profile)
            return written.getvalue(), ".png"
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise Unreadable from error


def _only_orientation(orientation: object) -> bytes:
    """An EXIF block that holds nothing else. Empty for an upright picture."""
    from PIL import Image

    if orientation not in range(2, 9):
        return b""
    exif = Image.Exif()
    exif[_ORIENTATION] = orientation
    return exif.tobytes().removeprefix(_EXIF_START)


def _jpeg(data: bytes, exif: bytes) -> bytes:
    """Also without what follows the first image, such as a phone's previews."""
    kept = [data[:2]]
    place = 2
    while found := _JPEG_MARKER.search(data, place):
        kept.append(data[place : found.start()])  # the coded pixels, after a scan's header
        marker = found[1][0]
        if marker == 0xD9:
            break
        place = found.end() + int.from_bytes(data[found.end() : found.end() + 2])
        segment = data[found.start() : place]
        if exif and marker != 0xE0:
            size = struct.pack(">H", 2 + len(_EXIF_START) + len(exif))
            kept.append(b"\xff\xe1" + size + _EXIF_START + exif)
            exif = b""
        is_metadata = 0xE0 <= marker <= 0xEF or marker == 0xFE
        if not is_metadata or (marker in _JPEG_KEPT and segment.startswith(_JPEG_KEPT[marker], 4)):
            kept.append(segment)
    else:
        kept.append(data[place:])
    return b"".join(kept) + b"\xff\xd9"


def _png(data: bytes, exif: bytes) -> bytes:
    kept = [data[:8]]
    place = 8
    kind = b""
    while kind != b"IEND" and place < len(data):
        size, kind = struct.unpack_from(">I4s", data, place)
        if kind in _PNG_KEPT:
            kept.append(data[place : place + size + 12])
        if kind == b"IHDR" and exif:
            body = b"eXIf" + exif
            kept.append(struct.pack(">I", len(exif)) + body + struct.pack(">I", zlib.crc32(body)))
        place += size + 12
    return b"".join(kept)


def _webp(data: bytes, exif: bytes) -> bytes:
    body = bytearray(b"WEBP")
    place = 12
    end = min(len(data), 8 + int.from_bytes(data[4:8], "little"))
    while place < end:
        kind, size = struct.unpack_from("<4sI", data, place)
        chunk = bytearray(data[place : place + 8 + size + size % 2])
        place += len(chunk)
        if kind == b"VP8X":
            chunk[8] &= ~(_WEBP_HAS_EXIF | _WEBP_HAS_XMP)
            chunk[8] |= _WEBP_HAS_EXIF if exif else 0
        if kind in _WEBP_KEPT:
            body += chunk
    if exif:
        body += b"EXIF" + struct.pack("<I", len(exif)) + exif + bytes(len(exif) % 2)
    return b"RIFF" + struct.pack("<I", len(body)) + bytes(body)


def _gif(data: bytes, _: bytes) -> bytes:
    def palette_size(flags: int) -> int:
        return 3 * 2 ** ((flags & 7) + 1) if flags & 0x80 else 0

    place = 13 + palette_size(data[10])
    kept = [data[:place]]
    while place < len(data) and data[place] != 0x3B:
        start = place
        is_frame = data[start] == 0x2C
        place += 11 + palette_size(data[start + 9]) if is_frame else 2
        while data[place]:
            place += data[place] + 1
        place += 1
        if is_frame or data.startswith((b"\x21\xf9", b"\x21\xff\x0bNETSCAPE2.0"), start):
            kept.append(data[start:place])  # a frame, its timing, or the count of loops
    return b"".join(kept) + b"\x3b"


_STRIPPERS: dict[str | None, tuple[Callable[[bytes, bytes], bytes], str]] = {
    "JPEG": (_jpeg, ".jpg"),
    "MPO": (_jpeg, ".jpg"),
    "PNG": (_png, ".png"),
    "WEBP": (_webp, ".webp"),
    "GIF": (_gif, ".gif"),
    "BMP": (lambda data, _: data, ".bmp"),
}


def _repack_frames(source: Path, target: Path) -> None:
    with zipfile.ZipFile(source) as frames, zipfile.ZipFile(target, "w") as archive:
        for name in frames.namelist():
            entry = zipfile.ZipInfo(name)
            entry.create_system = 0
            archive.writestr(entry, _image(frames.read(name))[0])


def _remux(source: Path, target: Path) -> None:
    """The same packets of picture and sound, in a new container. A cover is left out."""
    import av

    is_clip = source.suffix in _CONTAINERS
    name = (_CONTAINERS | _AUDIO_CONTAINERS)[source.suffix]
    demuxer = DEMUXERS[source.suffix] if is_clip else AUDIO_DEMUXERS[source.suffix[1:]]
    flags = {"fflags": "+bitexact"}
    with (
        source.open("rb") as stream,
        open_container(stream, demuxer) as given,
        av.open(str(target), "w", name, container_options=flags) as written,
    ):
        tracks = [*(given.streams.video[:1] if is_clip else ()), *given.streams.audio]
        copies = {each.index: written.add_stream_from_template(each, True) for each in tracks}
        for copy in copies.values():
            copy.metadata.clear()
        for packet in given.demux(*tracks):
            if packet.size:
                packet.stream = copies[packet.stream.index]
                written.mux(packet)
