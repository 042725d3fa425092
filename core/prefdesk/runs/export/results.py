"""A table of results as text: for a spreadsheet, or for a terminal."""

import csv
import io
from pathlib import Path
from typing import Any

from prefdesk.domain.content import printable
from prefdesk.formats.write.text_files import inert
from prefdesk.runs.sweeps.grid import value_text
from prefdesk.runs.sweeps.results import ResultsTable
from prefdesk.store.folder.outputs import Outputs
from prefdesk.system.files import replacing

_WIDEST = 40  # characters of a cell in a terminal


def delimited(table: ResultsTable, delimiter: str) -> str:
    """Numbers are not rounded. A text that a spreadsheet would run starts with an apostrophe."""
    stream = io.StringIO()
    writer = csv.writer(stream, delimiter=delimiter, lineterminator="\n")
    writer.writerow(map(_cell, table.titles))
    writer.writerows(map(_cell, row.cells) for row in table.rows)
    return stream.getvalue()


def write_results(project: Path, table: ResultsTable, target: Path, *, force: bool = False) -> None:
    outputs = Outputs(project, "results", force)
    with outputs.writing(target, is_empty=not table.rows) as path, replacing(path) as stream:
        stream.write("\ufeff" + delimited(table, ","))  # or Excel would not take it for UTF-8


def aligned(table: ResultsTable) -> str:
    rows = [table.titles]
    for row in table.rows:
        texts = (column.text(cell) for column, cell in zip(table.columns, row.cells, strict=True))
        rows.append([_shortened(" ".join(text.split())) for text in texts])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _cell(value: Any) -> object:
    if value is None or (isinstance(value, int | float) and not isinstance(value, bool)):
        return value
    # The writer quotes a line feed, but would let a lone carriage return start a row.
    return inert(printable(value_text(value)).replace("\r\n", "\n").replace("\r", "\n"))


def _shortened(text: str) -> str:
    """In the middle, since models' folders and names differ at their ends."""
    half = _WIDEST // 2
    return text if len(text) <= _WIDEST else f"{text[: half - 1]}…{text[-half:]}"
