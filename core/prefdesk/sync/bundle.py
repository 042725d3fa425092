"""A bundle: records and their media in one zip file, which ends with the SHA-256 of the rest.

Every later format must keep `format` in `bundle.json`, so that this one can refuse it by name.
"""

import hashlib
import json
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from prefdesk.errors import BadInput, PrefdeskError
from prefdesk.files import clear_away, flush, flush_names, move, partial_beside, writing_to
from prefdesk.model.content import to_json
from prefdesk.store.media import IncomingMedia
from prefdesk.store.replication import earliest, record_lines
from prefdesk.store.store import Store, refuse_database

FORMAT = 2
ENDING = ".prefdesk"
_ABOUT, _RECORDS, _MEDIA = "bundle.json", "records.jsonl", "media/"
_SUM = 64  # characters, as the zip file's comment
_CHUNK = 1 << 20
_LONGEST_LINE = 400_000_000  # bytes: the longest record that an import takes, all in escapes
_DAMAGED = "is damaged, or not all of it has been copied yet"

Pulse = Callable[[], object]


class NewerBundle(PrefdeskError):
    pass


def write_bundle(
    store: Store, records: Sequence[int], path: Path, progress: Callable[[float], None]
) -> list[str]:
    """It appears whole, and is on disk when this returns. Names media that the project has lost."""
    partial, media = partial_beside(path), set[str]()
    about = {"format": FORMAT, "first": earliest(store.db, records)}
    try:
        with writing_to(path), partial.open("x+b") as stream:
            with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
                archive.comment = b"0" * _SUM
                archive.writestr(zipfile.ZipInfo(_ABOUT), to_json(about))
                with archive.open(_RECORDS, "w", force_zip64=True) as lines:
                    for number, record in enumerate(records):
                        for place, line in enumerate(record_lines(store.db, record, media)):
                            lines.write(line.encode() + b"\n")
                            if not place % 500:
                                progress(number / len(records))
                lost = sorted(name for name in media if not (store.media / name).is_file())
                for name in sorted(media.difference(lost)):
                    _add_media(archive, store.media / name, lambda: progress(1))
            stream.write(_checksum(stream, lambda: progress(1)))
            flush(stream)
        move(partial, path)
        flush_names(path.parent)
    finally:
        clear_away(partial)
    return lost


def _add_media(archive: zipfile.ZipFile, path: Path, pulse: Pulse) -> None:
    entry = zipfile.ZipInfo(_MEDIA + path.name)
    with path.open("rb") as source, archive.open(entry, "w", force_zip64=True) as target:
        while chunk := source.read(_CHUNK):
            pulse()
            target.write(chunk)


def _checksum(stream: IO[bytes], pulse: Pulse) -> bytes:
    """Leaves the stream where the checksum goes."""
    left, digest = stream.seek(0, os.SEEK_END) - _SUM, hashlib.sha256()
    stream.seek(0)
    while left > 0 and (chunk := stream.read(min(left, _CHUNK))):
        pulse()
        digest.update(chunk)
        left -= len(chunk)
    return digest.hexdigest().encode()


class Bundle:
    def __init__(self, stream: IO[bytes], archive: zipfile.ZipFile) -> None:
        self._stream, self._archive = stream, archive
        with archive.open(_ABOUT) as member:
            about: Any = json.loads(member.read(_CHUNK))
        if about["format"] > FORMAT:
            raise NewerBundle(
                f"was written by a newer Prefdesk, in bundle format {about['format']}. "
                f"This one reads up to format {FORMAT}: upgrade it to take the file"
            )
        self.first = int(about["first"])  # the lowest Lamport time of its records

    def verify(self, pulse: Pulse) -> None:
        if _checksum(self._stream, pulse) != self._stream.read(_SUM):
            raise BadInput(_DAMAGED)

    def unpack_media(self, store: Store, pulse: Pulse) -> list[str]:
        """Gives the names of those that were damaged before they were packed."""
        incoming, damaged = IncomingMedia(store.media), []
        try:
            for entry in self._archive.infolist():
                name = entry.filename.removeprefix(_MEDIA)
                if name != entry.filename and incoming.is_needed(name):
                    pulse()
                    with self._archive.open(entry) as source:
                        damaged += [] if incoming.add_named(name, source) else [name]
            incoming.keep()
        finally:
            incoming.drop()
        return damaged

    def lines(self) -> Iterator[tuple[bytes, float]]:
        """Each with the share that has been read."""
        size, done = self._archive.getinfo(_RECORDS).file_size, 0
        with self._archive.open(_RECORDS) as member:
            while line := member.readline(_LONGEST_LINE):
                done += len(line)
                yield line, done / size


def first_time(path: Path) -> int:
    """The lowest Lamport time in a bundle, or 0 if it cannot be read."""
    with suppress(PrefdeskError, OSError), open_bundle(path) as bundle:
        return bundle.first
    return 0


@contextmanager
def open_bundle(path: Path) -> Iterator[Bundle]:
    """Raises BadInput for damage, also for any that the block comes upon."""
    refuse_database(path)
    with path.open("rb") as stream:
        try:
            try:
                bundle = Bundle(stream, zipfile.ZipFile(stream))
            except (KeyError, TypeError, ValueError, RuntimeError, OverflowError, OSError):
                raise BadInput(_DAMAGED) from None
            yield bundle
        except (zipfile.BadZipFile, zlib.error, EOFError):
            raise BadInput(_DAMAGED) from None
