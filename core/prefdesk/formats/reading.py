"""From a file to cases: finds each row's format, and says where a bad one stands."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from prefdesk.errors import BadInput
from prefdesk.formats import trl
from prefdesk.formats.exchange_reader import ExchangeReader, Line
from prefdesk.formats.fields import as_object
from prefdesk.formats.mapping import ColumnMap
from prefdesk.formats.rows import Row
from prefdesk.formats.rubric_book import RubricBook
from prefdesk.model.content import Json
from prefdesk.model.rubric import Rubric
from prefdesk.model.task import MediaMap

# How to know a row of each foreign format, and how to rewrite it as an exchange line.
LAYOUTS: list[tuple[Callable[[Json], bool], Callable[[Json], Json]]] = [
    (trl.is_preference_row, trl.preference_line),
]


@dataclass(frozen=True)
class ReadOptions:
    columns: ColumnMap = field(default_factory=ColumnMap)
    unlabeled: bool = False
    skip_bad: bool = False


def read_lines(
    rows: Callable[[], Iterable[Row]],
    options: ReadOptions,
    media: MediaMap,
    rubrics: Sequence[Rubric],
    folded: set[str],
) -> Iterator[tuple[Row, Line | Rubric | BadInput]]:
    """`rows` is called a second time if the file has rubrics."""
    book = RubricBook(rubrics, lambda: (row.value for row in rows()), folded)
    reader = ExchangeReader(media, book, folded, options.unlabeled)
    for row in rows():
        item: Line | Rubric | BadInput
        try:
            item = reader.read(_as_exchange(row.value, options.columns))
        except BadInput as error:
            item = error
        yield row, item


def _as_exchange(value: Any, columns: ColumnMap) -> Json:
    if isinstance(value, BadInput):
        raise value
    fields = as_object(value)
    if columns.columns:
        return columns.line(value)
    if "trajectories" not in fields:
        for matches, rewrite in LAYOUTS:
            if matches(fields):
                return rewrite(value)
    return fields
