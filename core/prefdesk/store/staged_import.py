"""An import in progress: one record written in short transactions, and sealed at the end.

Labels go in between those transactions, so a long import never holds one up. Until the seal
nothing of the import shows, so an error, a cancel or a crash leaves the project as it was.
"""

import json
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from prefdesk.domain.content import Json
from prefdesk.domain.study.event import Event
from prefdesk.errors import BadInput, PrefdeskError
from prefdesk.store.erasure.import_guard import ImportGuard, Readmit
from prefdesk.store.index_entries import IndexEntries
from prefdesk.store.media import IncomingMedia
from prefdesk.store.new_rows import NewRows, inserting, task_numbers
from prefdesk.store.records import Record
from prefdesk.store.schema import ALL_THINGS
from prefdesk.store.search import index_unsealed
from prefdesk.store.splits.assigning import SplitAssignment, assign_splits
from prefdesk.store.splits.link_index import ImportLinks, link_keys
from prefdesk.store.sqlite.database import PAUSE_SECONDS, Database
from prefdesk.store.store import Store
from prefdesk.store.things import Thing, replaces_any
from prefdesk.system.files import holding_lock
from prefdesk.system.progress import CancelCheck, Progress

_ROWS_A_SWEEP = 2000
_EVENTS_A_TURN = 100
_CACHE_KB = 24_000  # ids are hashes, so their indexes are written all over


@dataclass
class _Unindexed:
    """The tasks that one transaction wrote to."""

    is_ready: dict[int, bool] = field(default_factory=dict)  # to be indexed before the seal
    ids: dict[int, str] = field(default_factory=dict)  # of those whose index entries came with them


class StagedImport:
    """An import that is being written, and is hidden until `staging_import` seals it."""

    def __init__(self, store: Store, about: Json, readmit: Readmit) -> None:
        self.erased = ImportGuard(store.db, readmit)
        self._db = store.db
        self._placements = store.placements
        self._assignment: SplitAssignment | None = None
        self._stated: Json = {}
        self._at_seal: list[Callable[[], object]] = []
        self.media = IncomingMedia(store.media)
        with self._db.writing():
            self._record = Record(self._db, "import", about)
            self._links = ImportLinks(self._record.n)
            # Tasks whose entry in the search index will be right at the seal.
            self._db.execute("DROP TABLE IF EXISTS temp.indexed_early")
            self._db.execute("CREATE TEMP TABLE indexed_early (task INTEGER PRIMARY KEY)")

    @property
    def record(self) -> int:
        return self._record.n

    def describe(self, key: str, value: Json) -> None:
        """Adds to the import's record, if that is kept."""
        self._stated[key] = value

    def state(self, key: str, value: object = True) -> None:
        """Sets a key in the import's record, which is then kept even if nothing else is new."""
        self._stated[key] = value
        self._record.brings_news = True

    def at_seal(self, write: Callable[[], object]) -> None:
        """`write` is called in the transaction that seals the import, if that is kept."""
        self._at_seal.append(write)

    @property
    def brings_news(self) -> bool:
        return self._record.brings_news

    @property
    def added(self) -> Counter[str]:
        return self._record.added

    @property
    def joined(self) -> Counter[str]:
        return self._record.joined

    def add(
        self, records: Sequence[Sequence[Sequence[Thing]]], entries: IndexEntries
    ) -> list[bool | BadInput]:
        """One transaction. Says of each record whether it added anything, or why it was refused."""
        outcomes: list[bool | BadInput] = []
        unindexed = _Unindexed()
        with inserting(self._db):  # the seal makes it durable
            newest = self._db.value("SELECT max(n) FROM tasks") or 0
            rows = NewRows(self._db)
            met = set(task_numbers(self._db, (_first_id(x) for items in records for x in items)))
            for items in records:
                admitted = list(filter(self.erased.admits, items))
                name = _first_id(admitted[0]) if len(admitted) == 1 else ""
                if name in entries.texts and name not in met and _are_distinct(admitted[0]):
                    task = rows.add_task(self._record, admitted[0])
                    unindexed.is_ready[task] = not replaces_any(admitted[0])
                    unindexed.ids[task] = name
                    self._links.add(task, entries.link_keys[name])
                    outcomes.append(True)
                else:
                    rows.write()
                    outcomes.append(self._add_one_by_one(admitted, unindexed, newest))
            rows.write()
        self._index(unindexed, entries)
        return outcomes

    def _add_one_by_one(
        self, items: Sequence[Sequence[Thing]], unindexed: _Unindexed, newest: int
    ) -> bool | BadInput:
        before = self.added.total()
        is_ready = unindexed.is_ready
        try:
            for things in items:
                n = self._record.add(things)
                if things[0][0] == "tasks":
                    is_ready[n] = is_ready.get(n, n > newest) and not replaces_any(things)
                    self._links.add(n, link_keys(things))
        except BadInput as error:
            return error
        return self.added.total() > before

    def _index(self, unindexed: _Unindexed, entries: IndexEntries) -> None:
        """Now, while the reader's process is at work on the next batch."""
        early = [task for task, is_ready in unindexed.is_ready.items() if is_ready]
        late = [task for task, is_ready in unindexed.is_ready.items() if not is_ready]
        texts = {task: entries.texts[name] for task, name in unindexed.ids.items()}
        facets = {task: entries.facets[name] for task, name in unindexed.ids.items()}
        each = "SELECT value FROM json_each(?)"
        self._db.execute(f"DELETE FROM indexed_early WHERE task IN ({each})", (json.dumps(late),))
        if early:
            index_unsealed(self._db, early, texts, facets)
            self._db.execute(f"INSERT INTO indexed_early {each}", (json.dumps(early),))

    def unmatched_retractions(self) -> int:
        number: int = self._db.value(
            """SELECT count(*) FROM judgements AS j WHERE record = ? AND kind = 'retract'
               AND NOT EXISTS (SELECT 1 FROM judgements WHERE task = j.task AND id = j.replaces)""",
            (self._record.n,),
        )
        return number

    def has_namesake(self) -> bool:
        """Whether an earlier import that still shows had the same file name."""
        sql = """SELECT 1 FROM records WHERE kind = 'import' AND n NOT IN hidden
                 AND json_extract(body, '$.file') = (
                     SELECT json_extract(body, '$.file') FROM records WHERE n = ?)"""
        return bool(self._db.value(sql, (self._record.n,)))

    def adds_to_unnamed(self) -> bool:
        """Whether it adds a judgement without a judge to an item that had one already."""
        sql = """SELECT 1 FROM judgements AS j WHERE record = ? AND +judge IS NULL AND EXISTS (
                     SELECT 1 FROM live_judgements WHERE task = j.task AND +record != j.record
                     AND +judge IS NULL AND +kind = j.kind AND item IS j.item) LIMIT 1"""
        return bool(self.joined["trajectories"] and self._db.value(sql, (self._record.n,)))

    def withdrawn_tasks(self) -> int:
        sql = f"SELECT count(*) FROM withdrawn WHERE kind = 'tasks' AND thing IN ({Record.TASKS})"
        number: int = self._db.value(sql, (self._record.n,))
        return number

    def assign_splits(self, check_cancelled: CancelCheck = lambda: None) -> SplitAssignment:
        """Call it once all is added. The seal records the result."""
        if self._assignment is None:
            self._assignment = SplitAssignment()
            if self._record.brings_news:
                self._assignment = assign_splits(
                    self._db, self._placements, self._links, check_cancelled
                )
        return self._assignment

    def _finish(self) -> None:
        # Even when nothing is new: importing again is how lost media comes back.
        self.media.leave_out(self.erased.unwanted_media())
        self.media.keep()
        if self._record.brings_news:
            splits = self.assign_splits().recorded
            with self._db.writing():
                self._record.seal(added=self.added, splits=splits.dump(), **self._stated)
                late = f"{Record.TASKS} AND thing NOT IN indexed_early"
                self._record.revisit(late, self._record.n)
                for write in self._at_seal:
                    write()


def _first_id(things: Sequence[Thing]) -> str:
    name: str = things[0][1][0]
    return name


def _are_distinct(things: Sequence[Thing]) -> bool:
    """Whether each is named once, and comes from one place."""
    names = {(table, key[0]) for table, key, _, details in things if len(details) < 2}
    return len(names) == len(things)


@contextmanager
def staging_import(
    store: Store, about: Json, waiting: CancelCheck, readmit: Readmit = Readmit.NONE
) -> Iterator[StagedImport]:
    with import_lock(store, waiting):
        staged = StagedImport(store, about, readmit)
        try:
            yield staged
            staged._finish()
        finally:
            staged.media.drop()


def add_many_events(store: Store, events: Sequence[Event], progress: Progress) -> None:
    """As one record that is written as an import's is: all of them, or after a cancel none."""
    db = store.db
    with import_lock(store, lambda: progress(0)):
        with db.writing(durable=False):
            record = Record(db, "event", {})
        for start in range(0, len(events), _EVENTS_A_TURN):
            time.sleep(PAUSE_SECONDS)
            progress(start / len(events))
            with db.writing(durable=False):
                store.events.put(record, events[start : start + _EVENTS_A_TURN])
        with db.writing():
            record.seal()


@contextmanager
def import_lock(store: Store, waiting: CancelCheck) -> Iterator[None]:
    """Only its holder may leave a record unsealed. `waiting` is called till then, and may raise."""
    with holding_lock(store.folder / "import.lock", waiting):
        remove_unsealed(store.db)
        store.db.execute(f"PRAGMA cache_size = -{_CACHE_KB}")
        try:
            yield
        finally:
            # What cannot be swept now, on a full disk say, stays hidden until the next turn.
            with suppress(PrefdeskError):
                remove_unsealed(store.db)


def remove_unsealed(db: Database) -> None:
    """Removes unsealed records. Only the holder of the import lock may call it."""
    for (record,) in db.rows("SELECT n FROM records WHERE clock IS NULL"):
        for table in reversed(ALL_THINGS):
            while things := db.rows(
                f"SELECT n FROM {table} WHERE record = ? LIMIT {_ROWS_A_SWEEP}", (record,)
            ):
                with db.writing():
                    for (thing,) in things:
                        _remove(db, table, thing, record)
                time.sleep(PAUSE_SECONDS)
        removed = _ROWS_A_SWEEP
        while removed == _ROWS_A_SWEEP:
            with db.writing():
                removed = db.execute(
                    "DELETE FROM entries WHERE n IN "
                    f"(SELECT n FROM entries WHERE record = ? LIMIT {_ROWS_A_SWEEP})",
                    (record,),
                ).rowcount
                if removed < _ROWS_A_SWEEP:
                    db.execute("DELETE FROM records WHERE n = ?", (record,))
            time.sleep(PAUSE_SECONDS)


def _remove(db: Database, table: str, thing: int, record: int) -> None:
    next_record = db.value(
        "SELECT min(record) FROM entries WHERE kind = ? AND thing = ? AND +record != ?",
        (table, thing, record),
    )
    db.execute(
        "DELETE FROM entries WHERE kind = ? AND thing = ? AND +record = ?", (table, thing, record)
    )
    if next_record is None:
        db.execute(f"DELETE FROM {table} WHERE n = ?", (thing,))
        if table == "tasks":
            db.execute("DELETE FROM facets WHERE task = ?", (thing,))
    else:
        db.execute(f"UPDATE {table} SET record = ? WHERE n = ?", (next_record, thing))
