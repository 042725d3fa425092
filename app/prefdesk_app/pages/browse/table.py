"""The Browse page's tables: what each one lists, and a model that is filled a page at a time."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, Qt

from prefdesk.domain.content import printable
from prefdesk.labeling.descriptions import (
    judgement_words,
    lettered_words,
    local_time,
    opening_words,
    role_words,
)
from prefdesk.labeling.lettering import blind_order, order_seen
from prefdesk.store.queries import browse
from prefdesk.store.queries.browse import Filters, ImportRow, JudgementRow, TaskRow
from prefdesk.store.queries.judge_names import spellings
from prefdesk.store.queries.own_search import own_rows
from prefdesk.store.store import Store
from prefdesk_app.pages.browse.gold import GoldRow, gold_rows

_Index = QModelIndex | QPersistentModelIndex
_ROOT = QModelIndex()


@dataclass(frozen=True)
class Listing:
    """One tab of the Browse page: its query, its columns, and a row's cells."""

    title: str
    noun: str
    query: Callable[[Store, Filters, int], Sequence[Any]]
    columns: dict[str, int]  # each one's width; 0 takes what is left
    cells: Callable[[Any], Sequence[str | int]]


def _task(row: TaskRow) -> Sequence[str | int]:
    return opening_words(row.task), row.source, row.trajectories, row.judgements


def _judgement(row: JudgementRow, *, lettered: bool = False) -> Sequence[str]:
    judgement = row.judgement
    if lettered or order_seen(judgement):  # in the letters that its note uses
        words = lettered_words(judgement, row.asked, blind_order(judgement))
    else:
        words = judgement_words(judgement, row.asked)
    parts = [words, role_words(judgement), judgement.note]
    words = " · ".join(filter(None, parts))
    return (
        opening_words(row.task),
        words,
        judgement.by or "",
        judgement.origin,
        local_time(judgement.at),
    )


def _import(row: ImportRow) -> Sequence[str | int]:
    counts = row.tasks, row.trajectories, row.judgements
    state = ""
    if row.withdrawn:
        state = "replaced" if row.is_replaced else "withdrawn"
    origin = "mixed" if len(row.origins) > 1 else "".join(row.origins)
    return row.file, state, origin, local_time(row.at), *counts


def _unsigned(row: JudgementRow) -> Sequence[str]:
    prompt, words, *_, when = _judgement(row, lettered=True)
    return prompt, words, when


def _gold(row: GoldRow) -> Sequence[str]:
    judgement = row.judgement
    return opening_words(row.task), row.answer, judgement.by or "", local_time(judgement.at)


def _key(row: TaskRow | JudgementRow | ImportRow) -> Hashable:
    if isinstance(row, ImportRow):
        return row.id
    return row.task.id, row.judgement.id if isinstance(row, JudgementRow) else None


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
        {"File": 0, "State": 96, "Origin": 84, "When": 140, "New tasks": 100} | _COUNTS,
        _import,
    ),
    Listing(
        "Gold",
        "gold item",
        gold_rows,
        {"Prompt": 0, "Right answer": 0, "Set by": 130, "When": 140},
        _gold,
    ),
)


def own_listing(annotator: str) -> Listing:
    def query(store: Store, filters: Filters, offset: int) -> Sequence[JudgementRow]:
        return own_rows(store, filters.query, offset, spellings(store, annotator))

    return Listing(
        "History", "judgement", query, {"Prompt": 0, "You said": 0, "When": 140}, _unsigned
    )


@dataclass(frozen=True)
class ListingRows:
    """The rows of a listing that one fetch found, from `offset` on."""

    listing: Listing
    rows: Sequence[Any]
    offset: int
    has_more: bool


def fetch(store: Store, listing: Listing, filters: Filters, offset: int, least: int) -> ListingRows:
    """A page, or as many as it takes to have `least` rows."""
    rows: list[Any] = []
    while True:
        page = listing.query(store, filters, offset + len(rows))
        rows += page
        if len(page) < browse.PAGE or len(rows) >= least:
            return ListingRows(listing, rows, offset, len(page) == browse.PAGE)


class ListingModel(QAbstractTableModel):
    """The table model of a listing, to which rows are added as the user scrolls."""

    def __init__(self) -> None:
        super().__init__()
        self.listing = LISTINGS[0]
        self.rows: list[Any] = []
        self.has_more = False
        self.fetched = 0  # more than the rows, if arrivals pushed some into a second page
        self._cells: list[Sequence[str | int]] = []

    def take(self, found: ListingRows) -> None:
        """An offset of 0 starts anew."""
        if found.offset == 0:
            self.beginResetModel()
            self.listing = found.listing
            self.rows = []
            self._cells = []
            self.has_more = False
            self.endResetModel()
        self.has_more = found.has_more
        self.fetched = found.offset + len(found.rows)
        known = set(map(_key, self.rows))
        if rows := [row for row in found.rows if _key(row) not in known]:
            self.beginInsertRows(_ROOT, len(self.rows), len(self.rows) + len(rows) - 1)
            self.rows += rows
            self._cells += map(found.listing.cells, rows)
            self.endInsertRows()

    def index_of(self, row: Any) -> int | None:
        """Where that task, judgement or import is now."""
        return next((n for n, each in enumerate(self.rows) if _key(each) == _key(row)), None)

    def rowCount(self, parent: _Index = _ROOT) -> int:
        return 0 if parent.isValid() else len(self.rows)

    def columnCount(self, parent: _Index = _ROOT) -> int:
        return 0 if parent.isValid() else len(self.listing.columns)

    def data(self, index: _Index, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if role != Qt.ItemDataRole.DisplayRole or not index.isValid():
            return None
        cell = self._cells[index.row()][index.column()]
        return f"{cell:,}" if isinstance(cell, int) else " ".join(printable(cell[:300]).split())

    def headerData(self, section: int, side: Qt.Orientation, role: int = 0) -> Any:
        named = role == Qt.ItemDataRole.DisplayRole and side == Qt.Orientation.Horizontal
        return list(self.listing.columns)[section] if named else None
