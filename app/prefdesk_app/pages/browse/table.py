"""The Browse page's tables: what each one lists, and a model that is filled a page at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, Qt

from prefdesk.labeling.describing import judgement_words, local_time, opening_words
from prefdesk.model.content import printable
from prefdesk.store import browse
from prefdesk.store.browse import Filters, ImportRow, JudgementRow, TaskRow
from prefdesk.store.store import Store

_Index = QModelIndex | QPersistentModelIndex
_ROOT = QModelIndex()


@dataclass(frozen=True)
class Listing:
    title: str
    noun: str
    query: Callable[[Store, Filters, int], Sequence[Any]]
    columns: dict[str, int]  # each one's width; 0 takes what is left
    cells: Callable[[Any], Sequence[str | int]]


def _task(row: TaskRow) -> Sequence[str | int]:
    return opening_words(row.task), row.source, row.trajectories, row.judgements


def _judgement(row: JudgementRow) -> Sequence[str]:
    said = row.judgement
    words = " · ".join(filter(None, [judgement_words(said, row.criterion), said.note]))
    return opening_words(row.task), words, said.by or "", said.origin, local_time(said.at)


def _import(row: ImportRow) -> Sequence[str | int]:
    counts = row.tasks, row.trajectories, row.judgements
    return row.file, "withdrawn" * row.withdrawn, local_time(row.at), *counts


_COUNTS = {"Trajectories": 104, "Judgements": 104}
LISTINGS = (
    Listing("Tasks", "task", browse.task_rows, {"Prompt": 0, "Source": 170} | _COUNTS, _task),
    Listing(
        "Judgements",
        "judgement",
        browse.judgement_rows,
        {"Prompt": 0, "Judgement": 0, "Judge": 130, "Origin": 84, "When": 140},
        _judgement,
    ),
    Listing(
        "Imports",
        "import",
        browse.import_rows,
        {"File": 0, "State": 110, "When": 140, "New tasks": 100} | _COUNTS,
        _import,
    ),
)


class Rows(QAbstractTableModel):
    def __init__(self) -> None:
        super().__init__()
        self.listing = LISTINGS[0]
        self.rows: list[Any] = []
        self.has_more = False
        self._cells: list[Sequence[str | int]] = []

    def take(self, listing: Listing, rows: Sequence[Any], offset: int) -> None:
        """An offset of 0 starts anew."""
        if offset == 0:
            self.beginResetModel()
            self.listing, self.rows, self._cells, self.has_more = listing, [], [], False
            self.endResetModel()
        self.has_more = len(rows) == browse.PAGE
        if rows:
            self.beginInsertRows(_ROOT, offset, offset + len(rows) - 1)
            self.rows += rows
            self._cells += map(listing.cells, rows)
            self.endInsertRows()

    def rowCount(self, parent: _Index = _ROOT) -> int:
        return 0 if parent.isValid() else len(self.rows)

    def columnCount(self, parent: _Index = _ROOT) -> int:
        return 0 if parent.isValid() else len(self.listing.columns)

    def data(self, index: _Index, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if role != Qt.ItemDataRole.DisplayRole:
            return None
        cell = self._cells[index.row()][index.column()]
        return f"{cell:,}" if isinstance(cell, int) else " ".join(printable(cell[:300]).split())

    def headerData(self, section: int, side: Qt.Orientation, role: int = 0) -> Any:
        named = role == Qt.ItemDataRole.DisplayRole and side == Qt.Orientation.Horizontal
        return list(self.listing.columns)[section] if named else None
