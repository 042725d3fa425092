"""What an import's record says of its file, and of how that was read.

It holds only hashes, since a column's name or a fixed value may be a text that is later erased.
"""

import hashlib
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from prefdesk.domain.content import content_id
from prefdesk.domain.value import Value
from prefdesk.formats.read.fields import plain_name
from prefdesk.formats.read.mapping.column_map import JUDGEMENTS, ColumnMap
from prefdesk.formats.read.mapping.columns import CONSTANT
from prefdesk.formats.read.options import ReadOptions
from prefdesk.formats.read.sources.hub import is_hub_name
from prefdesk.store.store import refuse_database
from prefdesk.system.progress import CancelCheck

READING = "reading"  # the key in an import's record
_CHUNK_BYTES = 8_000_000
# The order of these fields' columns changes what is read.
_ORDERED = ("prompt", "reply", "model", "score", "rank", "verdict", "by", "origin")


class ReadingSignature(Value):
    """The hash of an imported file, with the mapping and options that it was read by."""

    content: str  # of the file, and of one that is joined to it
    part: str = ""
    join: str = ""  # the second file's name
    columns: dict[str, list[str]] = {}  # noqa: RUF012  (by field: given, guessed or remembered)
    settings: str = ""  # the values' meanings, and the options that change what is read
    is_told: bool = False  # whether the user gave any of the mapping
    salt: str = ""  # in the ids of its unnamed votes, which keeps them apart from another reading's

    def is_read_like(self, other: "ReadingSignature") -> bool:
        return (self.columns, self.settings) == (other.columns, other.settings)

    def fields_among(self, fields: Collection[str]) -> set[str]:
        return self.columns.keys() & set(fields)

    def columns_of(self, fields: Collection[str]) -> set[str]:
        return {name for field in self.fields_among(fields) for name in self.columns[field]}

    @property
    def vote_columns(self) -> set[str]:
        return self.columns_of(JUDGEMENTS)


def sign(content: str, options: ReadOptions, mappings: Iterable[ColumnMap]) -> ReadingSignature:
    """`mappings` are those that the import's files were read by."""
    columns: dict[str, set[str]] = {}
    values: dict[str, str] = {}
    given = options.columns
    for mapping in (*mappings, given):
        values |= mapping.values
        for field, names in mapping.columns.items():
            columns.setdefault(field, set()).update(_column_hashes(field, names))
    order = [_column_hashes(field, given.columns.get(field, ())) for field in _ORDERED]
    several = [names for names in order if len(names) > 1]
    settings = values, several, options.swap, options.encoding, options.fetch, options.on
    return ReadingSignature(
        content=content,
        part=part_hash(options.part),
        join=_short(options.join.name) if options.join else "",
        columns={field: sorted(names) for field, names in columns.items()},
        settings=_short(*settings),
        is_told=bool(given.columns or given.values or options.swap or options.encoding),
    )


def part_hash(part: str | None) -> str:
    return _short(part.casefold()) if part else ""


def content_hash(path: Path, options: ReadOptions, check_cancelled: CancelCheck) -> str | None:
    """None for what cannot be read twice, such as a pipe, or cannot be read at all."""
    with suppress(OSError):
        hashes = [_path_hash(each, check_cancelled) for each in (path, options.join) if each]
        return content_id(hashes) if all(hashes) else None
    return None


def _path_hash(path: Path, check_cancelled: CancelCheck) -> str:
    if is_hub_name(path):
        return content_id(path.as_posix())
    top = path.absolute().parts[1:3]
    if top[:1] in (("dev",), ("proc",)) and top != ("dev", "shm"):  # which holds ordinary files
        return ""
    refuse_database(path)
    digest = hashlib.sha256()
    if path.is_dir():  # by sizes and times, since it may hold gigabytes of clips
        for file in sorted(each for each in path.rglob("*") if each.is_file()):
            status = file.stat()
            name = file.relative_to(path).as_posix()
            digest.update(content_id(name, status.st_size, status.st_mtime_ns).encode())
    elif path.is_file():
        with path.open("rb") as stream:
            while chunk := stream.read(_CHUNK_BYTES):
                digest.update(chunk)
                if len(chunk) == _CHUNK_BYTES:
                    check_cancelled()
    else:
        return ""
    return digest.hexdigest()


def _column_hashes(field: str, names: Iterable[str]) -> list[str]:
    """`origin=person` and `origin==person` are one, and so are `ann,bo` and the two apart."""
    hashes = []
    for name in names:
        if name.startswith(CONSTANT) and field not in ("origin", "medium", "split"):
            hashes.append(_short(name))
        else:
            hashes += (_short(plain_name(each)) for each in name.lstrip(CONSTANT).split(","))
    return hashes


def _short(*values: object) -> str:
    return content_id(*values)[:12]
