"""Rows into JSON Lines, a JSON array or CSV, gzipped or not."""

import csv
import gzip
import io
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, TextIO

from prefdesk.domain.content import Json, to_json
from prefdesk.formats.read.layouts.own_table import RUNS

Place = Path | TextIO
# Takes a row, and gives how many rows the report should count for it.
Write = Callable[[Json], int]

# The datasets library takes the types of a file's columns from its first 10 MB.
_OPENING_CHARACTERS = 1_000_000


@contextmanager
def text_file(place: Place, ending: str, encoding: str = "utf-8") -> Iterator[TextIO]:
    if not isinstance(place, Path):
        yield place
    elif ending.endswith(".gz"):
        # Without a name or a time in it, equal content gives equal bytes.
        with (
            place.open("wb") as raw,
            io.TextIOWrapper(gzip.GzipFile("", "wb", 6, raw, 0), encoding, newline="") as stream,
        ):
            yield stream
    else:
        with place.open("w", encoding=encoding, newline="") as stream:
            yield stream


def spool(place: Place) -> IO[str]:
    """On the disk that has room for the export, where the system's may be memory."""
    folder = place.parent if isinstance(place, Path) else None
    return tempfile.TemporaryFile("w+", encoding="utf-8", newline="", dir=folder)


def json_line(row: Json) -> str:
    text = to_json(row)
    # Escaped, since many readers of JSON Lines take these three for line ends.
    for separator in "" if text.isascii() else "\x85\u2028\u2029":
        text = text.replace(separator, f"\\u{ord(separator):04x}")
    return text


@contextmanager
def json_file(place: Place, ending: str) -> Iterator[Write]:
    is_array = ending.removesuffix(".gz") == ".json"
    lines = 0
    with text_file(place, ending) as stream:

        def write(row: Json) -> int:
            nonlocal lines
            text = json_line(row)
            comma = "," if lines else ""
            stream.write(f"{comma}\n{text}" if is_array else f"{text}\n")
            lines += 1
            return 1

        if is_array:
            stream.write("[")
        yield write
        if is_array:
            stream.write("\n]\n")


@contextmanager
def json_table(place: Place, ending: str) -> Iterator[Write]:
    """As `json_file`, but a late row that is the first of its shape moves up to the opening."""
    if ending.removesuffix(".gz") == ".json":  # which is read whole
        with json_file(place, ending) as write_in_order:
            yield write_in_order
        return
    shapes: dict[tuple[object, ...], set[object]] = defaultdict(set)
    size = 0
    with text_file(place, ending) as stream, spool(place) as rest:

        def write(row: Json) -> int:
            nonlocal size
            text = json_line(row) + "\n"
            is_early = _is_new(row, (), shapes) or size < _OPENING_CHARACTERS
            size += (stream if is_early else rest).write(text)
            return 1

        yield write
        rest.seek(0)
        shutil.copyfileobj(rest, stream)


def _is_new(
    value: Any, path: tuple[object, ...], shapes: dict[tuple[object, ...], set[object]]
) -> bool:
    """A place that has had two shapes is loaded as free JSON, so a third is nothing new."""
    seen = shapes[path]
    if value is None or len(seen) > 1:
        return False
    shape = frozenset(value) if isinstance(value, dict) else type(value)
    found = [shape not in seen]
    seen.add(shape)
    if isinstance(value, dict):
        found += [_is_new(item, (*path, key), shapes) for key, item in value.items()]
    elif isinstance(value, list):
        found += [_is_new(item, (*path, 0), shapes) for item in value]
    return any(found)


@contextmanager
def csv_file(place: Place, ending: str, columns: Sequence[str]) -> Iterator[Write]:
    # Excel needs the byte order mark to take a file for UTF-8.
    with text_file(place, ending, "utf-8-sig") as stream:
        # Rows end in a bare line feed, so that a CRLF inside a cell is known to be the text's own.
        table = csv.writer(stream, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
        csv.writer(stream, lineterminator="\n").writerow(columns)

        def write(row: Json) -> int:
            table.writerow(inert(row.get(name)) for name in columns)
            return 1

        yield write


def inert(cell: object) -> object:
    """A cell that no spreadsheet takes for a formula."""
    return f"'{cell}" if isinstance(cell, str) and RUNS.match(cell) else cell
