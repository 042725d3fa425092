"""Images, clips and episodes, kept in media/ under the hash of their bytes."""

import hashlib
import os
import re
import shutil
import tempfile
import warnings
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import IO, TYPE_CHECKING

from prefdesk.domain.media_kinds import IMAGE, MEDIA_KINDS
from prefdesk.errors import BadInput, PrefdeskError
from prefdesk.store.audio import probe_audio
from prefdesk.store.video import is_sound_alone
from prefdesk.system.file_names import listed
from prefdesk.system.files import clear_away, flush, flush_names, move, remove

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_PIXELS = 150_000_000
_IMAGE_FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF", "AVIF")
_VIDEO_SIGNATURES = (
    (4, b"ftyp", "mp4"),
    (4, b"moov", "mov"),
    (0, b"\x1aE\xdf\xa3", "mkv"),
    (8, b"AVI ", "avi"),
    (0, b"OggS", "ogv"),
    (0, b"GIF8", "gif"),
    (8, b"WEBP", "webp"),
)
ABSENT = "absent:"  # before the address of a file that an import could not find


def is_remote(address: str) -> bool:
    """Such an address names no stored file, and is kept as it is."""
    return address[:8].lower().startswith(("http://", "https://", ABSENT))


def is_stored_name(name: str) -> bool:
    digest, dot, ending = name.partition(".")
    is_media = any(dot + ending in kind.endings for kind in MEDIA_KINDS.values())
    return is_media and bool(re.fullmatch("[0-9a-f]{64}", digest))


def is_animated(path: Path) -> bool:
    from PIL import Image

    if path.suffix.lower() != ".webp":
        return False
    with suppress(OSError, ValueError, Image.DecompressionBombError), Image.open(path) as image:
        return bool(getattr(image, "is_animated", False))
    return False


def file_hash(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def is_held(path: Path) -> bool:
    """Whether a stored file is there. A link counts only if it leads to the bytes of its name."""
    return path.is_file() and (not path.is_symlink() or file_hash(path) == path.stem)


def stored_file(media: Path, name: str) -> Path:
    """A file to read. In a received project, a link in media/ may lead to any of the user's."""
    path = media / name
    if media.name == "media" and path.parent == media and path.is_symlink():
        target = path.stat() if path.is_file() else None
        if not target or not _was_held(path, target.st_ino, target.st_size, target.st_mtime_ns):
            raise PrefdeskError(
                "This file is a link to something other than what was imported. Import it again."
            )
    return path


@lru_cache(maxsize=4096)
def _was_held(path: Path, *stamp: int) -> bool:
    """A clip is opened for each frame, and should be hashed once."""
    return is_held(path)


class IncomingMedia:
    """The files of one import, held apart until it is known to be good."""

    def __init__(self, media: Path) -> None:
        self._media = media
        self._incoming = media / ".incoming"
        self.drop()

    def add(self, kind: str, source: IO[bytes]) -> str:
        """Gives the stored name. Its ending comes from the content, so equal bytes are one file."""
        ending = MEDIA_KINDS[kind].probe.load()(source)
        source.seek(0)
        return self._copy(source, ending)

    def is_needed(self, name: str) -> bool:
        return is_stored_name(name) and not (self._media / name).is_file()

    def add_named(self, name: str, source: IO[bytes]) -> bool:
        """One that another copy stored. Says whether its bytes match its name."""
        found = self._copy(source, name.partition(".")[2])
        if found != name:
            remove(self._incoming / found)
        return found == name

    def _copy(self, source: IO[bytes], ending: str) -> str:
        self._incoming.mkdir(parents=True, exist_ok=True)
        partial = self._incoming / f"partial-{os.getpid()}"
        with partial.open("wb") as copy:
            shutil.copyfileobj(source, copy)
            flush(copy, last=False)  # the record that names it is
        name = f"{file_hash(partial)}.{ending}"
        move(partial, self._incoming / name)
        return name

    def add_frames(self, folder: Path) -> str:
        """A folder of images, as one archive whose bytes depend on nothing but the frames."""
        frames = frame_files(folder)
        if not frames:
            raise BadInput("is a folder without images")
        self._incoming.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=self._incoming) as packed:
            with zipfile.ZipFile(packed, "w") as archive:
                for number, path in enumerate(frames):
                    entry = zipfile.ZipInfo(f"{number:06}")
                    entry.create_system = 0
                    with path.open("rb") as frame:
                        try:
                            probe_image(frame)
                        except BadInput as error:
                            raise BadInput(f"has a frame, {path.name}, that {error}") from None
                    archive.writestr(entry, path.read_bytes())
            packed.seek(0)
            return self.add("video", packed)

    def path(self, name: str) -> Path:
        return self._incoming / name

    def leave_out(self, names: Iterable[str]) -> None:
        for name in names:
            remove(self._incoming / name)

    def keep(self) -> None:
        for path in (paths := listed(self._incoming, "*.*")):
            # A sound one stays. It may be playing, and then Windows would not replace it.
            kept = self._media / path.name
            remove(path) if kept.is_file() and file_hash(kept) == path.stem else move(path, kept)
        if paths:  # or a power cut could keep the record that names them, and undo the moves
            flush_names(self._media)

    def drop(self) -> None:
        clear_away(self._incoming)


def frame_files(folder: Path) -> list[Path]:
    images = (path for path in folder.iterdir() if path.suffix.lower() in IMAGE.endings)
    return sorted((p for p in images if not p.name.startswith(".")), key=in_counting_order)


def in_counting_order(path: Path) -> list[tuple[int, str]]:
    """frame2 comes before frame10."""
    return [(int(p) if p.isdecimal() else -1, p) for p in re.split(r"(\d+)", path.name.lower())]


def open_image(source: Path | IO[bytes]) -> "Image":
    """Reads only its header."""
    from PIL import Image

    return Image.open(source, formats=_IMAGE_FORMATS)


def load_image(source: Path | IO[bytes], *, transparent: bool = False) -> "Image":
    """Upright sRGB. The window and training both decode here, so they see the same pixels."""
    from PIL import ImageOps

    with open_image(source) as opened:
        return as_rgb(ImageOps.exif_transpose(opened), transparent=transparent)


def as_rgb(image: "Image", *, transparent: bool = False) -> "Image":
    """In sRGB, and on white unless it may stay `transparent`."""
    from prefdesk.store.colour import on_white, to_srgb

    return to_srgb(image) if transparent else on_white(to_srgb(image))


def probe_image(source: IO[bytes]) -> str:
    from PIL import Image, UnidentifiedImageError

    too_large = BadInput(f"has more than {MAX_PIXELS:,} pixels")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)
            image = Image.open(source, formats=_IMAGE_FORMATS)
        if image.width * image.height > MAX_PIXELS:
            raise too_large
        image.draft(None, (64, 64))
        image.load()
    except Image.DecompressionBombError:
        raise too_large from None
    except UnidentifiedImageError:
        raise BadInput(f"is not an image ({', '.join(_IMAGE_FORMATS)})") from None
    except (OSError, SyntaxError, ValueError) as error:
        raise BadInput(f"is a damaged image: {error}") from None
    return "jpg" if image.format in ("JPEG", "MPO") else str(image.format).lower()


def probe_video(source: IO[bytes]) -> str:
    """For a file with sound and no pictures, the ending is a recording's."""
    start = source.read(16)
    for offset, signature, ending in _VIDEO_SIGNATURES:
        if start.startswith(signature, offset):
            return probe_audio(source) if is_sound_alone(source, f".{ending}") else ending
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(source) as archive:
        names = archive.namelist()
        if names and names == [f"{number:06}" for number in range(len(names))]:
            return "frames"
    raise BadInput(
        "is not a video (MP4, MOV, WebM, MKV, AVI, Ogg, GIF, WebP) or a folder of frames"
    )


def probe_episode(source: IO[bytes]) -> str:
    from numpy.lib import format as npy

    # Only the headers are read: nothing is unpacked, and nothing is unpickled.
    try:
        with zipfile.ZipFile(source) as archive:
            for needed in ("observations", "actions"):
                if f"{needed}.npy" not in archive.namelist():
                    raise BadInput(f"has no array named {needed!r}")
            for name in archive.namelist():
                with archive.open(name) as array:
                    first = npy.read_magic(array) == (1, 0)
                    header = npy.read_array_header_1_0 if first else npy.read_array_header_2_0
                    if header(array)[2].hasobject:
                        raise BadInput(f"holds pickled objects in {name}")
    except (zipfile.BadZipFile, ValueError, EOFError, RuntimeError):
        raise BadInput("is not an .npz file of arrays") from None
    return "npz"
