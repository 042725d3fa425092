"""One stream of rows. A file is one source, and a folder may be many."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from prefdesk.formats.read.boundary import MediaBoundary
from prefdesk.formats.read.containers.row import Row
from prefdesk.formats.read.mapping.column_map import ColumnMap


@dataclass(frozen=True)
class Source:
    """A stream of rows, with what is known of it before any is read."""

    name: str  # for messages
    folder: Path  # that paths in it are relative to
    rows: Callable[[], Iterable[Row]]  # may be called several times
    # With a title, its rows are lines of the exchange format, or are read by its own `mapping`.
    title: str = ""
    mapping: ColumnMap = field(default_factory=ColumnMap)
    is_table: bool = False  # every cell is text, and an empty one is no value
    is_form: bool = False  # each row is one answer of a form, with the file's own fields
    escapes_formulas: bool = False  # if we wrote it
    split: str = ""  # the source's own, as its file, its folder or its data set names it
    comes_with_train: bool = False  # the same import has the source's train split
    parts: Sequence[str] = ()  # a workbook's sheets, this one first
    only_meta: frozenset[str] = frozenset()  # the paths of the columns that the user gave as `meta`
    size: int = 1  # its weight in the progress of an import
    boundary: MediaBoundary | None = None  # None where a script or Prefdesk itself wrote the paths
