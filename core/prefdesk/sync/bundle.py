"""A bundle: records and their media in one zip file, which ends with the SHA-256 of the rest.

Every later format must keep `format` in `bundle.json`, so that this one can refuse it by name.
"""

import hashlib
import io
import json
import os
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, cast

from prefdesk.domain.content import to_json
from prefdesk.errors import BadInput, PrefdeskError
from prefdesk.store.erasure.rows import media_named
from prefdesk.store.erasure.tombstones import (
    Erased,
    has_erasures,
    leave_for_purge,
    with_withdrawals_last,
)
from prefdesk.store.media import IncomingMedia, is_held
from prefdesk.store.replication import earliest, record_lines
from prefdesk.store.roots import project_roots
from prefdesk.store.store import Store, refuse_database
from prefdesk.sync.rights import make_folder
from prefdesk.system.files import (
    clear_away,
    flush,
    flush_names,
    keep_mode,
    move,
    partial_beside,
    writing_to,
)
from prefdesk.system.progress import CancelCheck, Progress

FORMAT = 3
ENDING = ".prefdesk"
_ABOUT, _RECORDS, _MEDIA = "bundle.json", "records.jsonl", "media/"
_SUM = 64  # characters, as the zip file's comment
_CHUNK = 1 << 20
_LONGEST_LINE = 400_000_000  # bytes: the longest record that an import takes, all in escapes
_DAMAGED = "is damaged, or not all of it has been copied yet"


class NewerBundle(PrefdeskError):
    """A bundle is of a format that only a later release can read."""


def write_bundle(store: Store, records: Sequence[int], path: Path, progress: Progress) -> list[str]:
    """It appears whole, and is on disk when this returns. Names media that the project has lost."""
    media: set[str] = set()
    roots = sorted(project_roots(store))
    about = {"format": FORMAT, "first": earliest(store.db, records), "roots": roots}
    with _new_archive(path, partial_beside(path), lambda: progress(1)) as archive:
        archive.writestr(zipfile.ZipInfo(_ABOUT), to_json(about))
        with archive.open(_RECORDS, "w", force_zip64=True) as lines:
            for number, record in enumerate(with_withdrawals_last(store.db, records)):
                for place, line in enumerate(record_lines(store.db, record, media)):
                    lines.write(line.encode() + b"\n")
                    if not place % 500:
                        progress(number / len(records))
        lost = sorted(name for name in media if not is_held(store.media / name))
        for name in sorted(media.difference(lost)):
            with (store.media / name).open("rb") as source:
                _add_file(archive, _MEDIA + name, source, lambda: progress(1))
    return lost


def scrub_bundle(store: Store, path: Path, scratch: Path, check_cancelled: CancelCheck) -> bool:
    """Writes it anew without the erased tasks, if it has any, and says whether it did.

    The new one is made in the folder `scratch`, on the same disk. It has the same records.
    """
    with open_bundle(path) as bundle:
        erased = bundle.erased_part(store, check_cancelled)
        if not erased.lines:
            return False
        bundle.verify(check_cancelled)  # or a new checksum would vouch for damage
        before = path.stat()
    make_folder(scratch)
    partial = partial_beside(scratch / path.name)
    with _new_archive(path, partial, check_cancelled) as archive, open_bundle(path) as bundle:
        keep_mode(path, partial)
        bundle.copy_to(archive, erased, check_cancelled)
        now = path.stat()
        if (now.st_size, now.st_mtime_ns) != (before.st_size, before.st_mtime_ns):
            raise PrefdeskError("another workstation was changing it. The next sync looks again")
    return True


@contextmanager
def _new_archive(
    path: Path, partial: Path, check_cancelled: CancelCheck
) -> Iterator[zipfile.ZipFile]:
    """It is written as `partial`, and takes the place of `path` when the block ends well."""
    try:
        with writing_to(path), partial.open("x+b") as stream:
            with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
                archive.comment = b"0" * _SUM
                yield archive
            stream.write(_checksum(stream, check_cancelled))
            flush(stream)
        move(partial, path)
        flush_names(path.parent)
    finally:
        clear_away(partial)


def _add_file(
    archive: zipfile.ZipFile, name: str, source: IO[bytes], check_cancelled: CancelCheck
) -> None:
    with archive.open(zipfile.ZipInfo(name), "w", force_zip64=True) as target:
        while chunk := source.read(_CHUNK):
            check_cancelled()
            target.write(chunk)


def _checksum(stream: IO[bytes], check_cancelled: CancelCheck) -> bytes:
    """Leaves the stream where the checksum goes."""
    left = stream.seek(0, os.SEEK_END) - _SUM
    digest = hashlib.sha256()
    stream.seek(0)
    while left > 0 and (chunk := stream.read(min(left, _CHUNK))):
        check_cancelled()
        digest.update(chunk)
        left -= len(chunk)
    return digest.hexdigest().encode()


@dataclass
class ErasedPart:
    """What a bundle holds of erased tasks."""

    lines: set[int] = field(default_factory=set)  # by number
    media: set[str] = field(default_factory=set)  # that only those lines name


class Bundle:
    """An open bundle file, from which records and media are read."""

    def __init__(self, stream: IO[bytes], archive: zipfile.ZipFile) -> None:
        self._stream = stream
        self._archive = archive
        with archive.open(_ABOUT) as member:
            about: Any = json.loads(member.read(_CHUNK))
        if about["format"] > FORMAT:
            raise NewerBundle(
                f"was written by a newer Prefdesk, in bundle format {about['format']}. "
                f"This one reads up to format {FORMAT}: upgrade it to take the file"
            )
        self.first = int(about["first"])  # the lowest Lamport time of its records
        self.roots = frozenset(map(str, about.get("roots", ())))  # of its writer's project

    def verify(self, check_cancelled: CancelCheck) -> None:
        if _checksum(self._stream, check_cancelled) != self._stream.read(_SUM):
            raise BadInput(_DAMAGED)

    def unpack_media(self, store: Store, check_cancelled: CancelCheck) -> list[str]:
        """Gives the names of those that were damaged before they were packed."""
        incoming = IncomingMedia(store.media)
        damaged = []
        erased = self._erased_media(store, check_cancelled)
        try:
            for entry in self._archive.infolist():
                name = entry.filename.removeprefix(_MEDIA)
                if name != entry.filename and name not in erased and incoming.is_needed(name):
                    check_cancelled()
                    with self._archive.open(entry) as source:
                        damaged += [] if incoming.add_named(name, source) else [name]
            incoming.keep()
        finally:
            incoming.drop()
        return damaged

    def erased_part(self, store: Store, check_cancelled: CancelCheck) -> ErasedPart:
        part = ErasedPart()
        erased = Erased(store.db)
        kept_media: set[str] = set()
        has_media = self._has_media()
        try:
            for number, (line, _) in enumerate(self.lines()):
                if not number % 500:
                    check_cancelled()
                fields = json.loads(line)
                if line.startswith(b"{"):
                    erased = Erased(store.db, fields["body"])
                    continue
                media = media_named([line.decode()] if has_media else [])
                if erased.covers(fields):
                    part.lines.add(number)
                    part.media |= media
                else:
                    kept_media |= media
        except (ValueError, RecursionError, KeyError, AttributeError):
            raise BadInput(_DAMAGED) from None
        part.media -= kept_media
        return part

    def copy_to(
        self, archive: zipfile.ZipFile, without: ErasedPart, check_cancelled: CancelCheck
    ) -> None:
        for name in self._archive.namelist():
            if name == _RECORDS:
                with archive.open(_RECORDS, "w", force_zip64=True) as target:
                    for number, (line, _) in enumerate(self.lines()):
                        if not number % 500:
                            check_cancelled()
                        if number not in without.lines:
                            target.write(line)
            elif name.removeprefix(_MEDIA) not in without.media:
                with self._archive.open(name) as source:
                    _add_file(archive, name, source, check_cancelled)

    def _has_media(self) -> bool:
        return any(name.startswith(_MEDIA) for name in self._archive.namelist())

    def _erased_media(self, store: Store, check_cancelled: CancelCheck) -> set[str]:
        if not self._has_media() or not has_erasures(store.db):
            return set()
        names = self.erased_part(store, check_cancelled).media
        # They came with a record that was left waiting, before its task's tombstone did.
        if unpacked := [name for name in names if (store.media / name).exists()]:
            with store.db.writing():
                leave_for_purge(store.db, "media", unpacked)
        return names

    def lines(self) -> Iterator[tuple[bytes, float]]:
        """Each with the share that has been read."""
        size = self._archive.getinfo(_RECORDS).file_size
        done = 0
        # A member's own `readline` is several times slower.
        with io.BufferedReader(cast(io.RawIOBase, self._archive.open(_RECORDS))) as member:
            while line := member.readline(_LONGEST_LINE):
                done += len(line)
                yield line, done / size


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
