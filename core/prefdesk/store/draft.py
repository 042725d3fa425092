"""An import in progress: one record written in short transactions, and sealed at the end.

Labels go in between those transactions, so a long import never holds one up. Until the seal
nothing of the import shows, so an error, a cancel or a crash leaves the project as it was.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

import filelock

from prefdesk.errors import BadInput, PrefdeskError
from prefdesk.model.case import Case
from prefdesk.model.content import Json, content_id
from prefdesk.model.rubric import Rubric
from prefdesk.store.database import PAUSE_SECONDS, Database
from prefdesk.store.media import IncomingMedia
from prefdesk.store.records import Record
from prefdesk.store.schema import THINGS
from prefdesk.store.store import Store

_ROWS_A_SWEEP = 2000


class Draft:
    def __init__(self, store: Store, about: Json) -> None:
        self._db = store.db
        self.media = IncomingMedia(store.media)
        with self._db.writing():
            self._record = Record(self._db, "import", about)
            # On disk, so that memory does not grow with the file.
            self._db.execute("DROP TABLE IF EXISTS temp.seen")
            self._db.execute("CREATE TEMP TABLE seen (hash PRIMARY KEY, times) WITHOUT ROWID")

    @property
    def added(self) -> Counter[str]:
        return self._record.added

    @property
    def joined(self) -> Counter[str]:
        return self._record.joined

    def add(self, records: Sequence[Sequence[Case | Rubric]]) -> list[bool | BadInput]:
        """One transaction. Says of each record whether it added anything, or why it was refused."""
        outcomes: list[bool | BadInput] = []
        with self._db.writing():
            for items in records:
                before = self.added.total()
                try:
                    for item in items:
                        if isinstance(item, Rubric):
                            self._record.add_rubric(item)
                        else:
                            self._record.add_case(self._with_ids(item))
                except BadInput as error:
                    outcomes.append(error)
                else:
                    outcomes.append(self.added.total() > before)
        return outcomes

    def unmatched_retractions(self) -> int:
        number: int = self._db.value(
            """SELECT count(*) FROM judgements AS j WHERE record = ? AND kind = 'retract'
               AND NOT EXISTS (SELECT 1 FROM judgements WHERE task = j.task AND id = j.replaces)""",
            (self._record.n,),
        )
        return number

    def withdrawn_tasks(self) -> int:
        sql = f"SELECT count(*) FROM withdrawn WHERE kind = 'tasks' AND thing IN ({Record.TASKS})"
        number: int = self._db.value(sql, (self._record.n,))
        return number

    def _with_ids(self, case: Case) -> Case:
        """Importing twice adds nothing, yet two equal votes in one file stay two."""
        judgements = []
        for judgement in case.judgements:
            if judgement.id is None:
                digest = content_id("judgement", case.task.id, judgement.dump())
                before = self._db.value("SELECT times FROM seen WHERE hash = ?", (digest,)) or 0
                self._db.execute("INSERT OR REPLACE INTO seen VALUES (?, ?)", (digest, before + 1))
                judgement = judgement.model_copy(update={"id": content_id(digest, before)})
            judgements.append(judgement)
        return replace(case, judgements=tuple(judgements))

    def _finish(self) -> None:
        # Even when nothing is new: importing again is how lost media comes back.
        self.media.keep()
        if self._record.brings_news:
            with self._db.writing():
                self._record.seal(added=self.added)
                self._record.revisit(Record.TASKS, self._record.n)


@contextmanager
def drafting(store: Store, about: Json, waiting: Callable[[], None]) -> Iterator[Draft]:
    """Imports take turns; `waiting` is called while another one runs, and may raise."""
    lock = filelock.FileLock(store.folder / "import.lock")
    while True:
        with suppress(filelock.Timeout):
            lock.acquire(timeout=0.2)
            break
        waiting()
    try:
        _sweep(store.db)
        draft = Draft(store, about)
        try:
            yield draft
            draft._finish()
        finally:
            draft.media.drop()
            # What cannot be swept now, on a full disk say, stays hidden until the next import.
            with suppress(PrefdeskError):
                _sweep(store.db)
    finally:
        lock.release()


def _sweep(db: Database) -> None:
    """Removes unsealed records. Only the holder of the import lock may call it."""
    for (record,) in db.rows("SELECT n FROM records WHERE clock IS NULL"):
        for table in reversed(THINGS):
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
    heir = db.value(
        "SELECT min(record) FROM entries WHERE kind = ? AND thing = ? AND +record != ?",
        (table, thing, record),
    )
    db.execute(
        "DELETE FROM entries WHERE kind = ? AND thing = ? AND +record = ?", (table, thing, record)
    )
    if heir is None:
        db.execute(f"DELETE FROM {table} WHERE n = ?", (thing,))
    else:
        db.execute(f"UPDATE {table} SET record = ? WHERE n = ?", (heir, thing))
