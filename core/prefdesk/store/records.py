"""Appending to a project. Every change is one record, and merging two copies is their union."""

import platform
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from pydantic import Field

from prefdesk.domain.content import Json, content_id, random_id, to_json
from prefdesk.domain.study.event import now
from prefdesk.domain.task import FRAMES_HASH
from prefdesk.domain.value import Name, Value, Whole
from prefdesk.errors import BadInput
from prefdesk.store.erasure.rows import media_named
from prefdesk.store.erasure.tombstones import erasures_known_to, leave_for_purge
from prefdesk.store.schema import UNATTACHED
from prefdesk.store.sqlite.database import Database
from prefdesk.store.things import COLUMNS, Thing


def _statements(table: str) -> tuple[str, str]:
    key, others = COLUMNS[table]
    key = key if table in UNATTACHED else ("task", *key)
    marks = ", ?" * len(key + others)
    return (
        f"SELECT n FROM {table} WHERE {' AND '.join(f'{name} = ?' for name in key)}",
        f"INSERT INTO {table} (record, place, {', '.join(key + others)}) VALUES (?, ?{marks})",
    )


_Hex = Annotated[str, Field(pattern="^[0-9a-f]{32}$")]
_FINDING = {table: _statements(table)[0] for table in COLUMNS}
_INSERTING = {table: _statements(table)[1] for table in COLUMNS}


def copy_id(db: Database) -> str:
    """A folder that was copied or moved gets a new one. Call it inside a write transaction."""
    place = copy_key(db.path)
    copy: str | None = db.value("SELECT value FROM local WHERE key = ?", (place,))
    if copy is None:
        copy = random_id()
        db.execute("DELETE FROM local WHERE key LIKE 'copy %'")
        db.execute("INSERT INTO local VALUES (?, ?)", (place, copy))
    return copy


def is_original(db: Database) -> bool:
    """Whether the project began in this very file: it was not copied, moved, restored or joined."""
    first = db.value("SELECT copy FROM records WHERE clock NOT NULL ORDER BY clock LIMIT 1")
    return first in (None, db.value("SELECT value FROM local WHERE key = ?", (copy_key(db.path),)))


def copy_key(database: Path) -> str:
    """The key of `local` that has the copy id, once this very file was written where it is now."""
    return "copy " + content_id(platform.node(), str(database), database.stat().st_ino)


def first_place(lamport: int, record: str) -> bytes:
    """How the place of each thing that a record brings begins."""
    return lamport.to_bytes(5) + bytes.fromhex(record[:14])


class Stamp(Value):
    """What a record is known by in every copy."""

    id: _Hex
    copy_id: _Hex
    seq: Annotated[Whole, Field(ge=1)]
    lamport: Annotated[Whole, Field(ge=1, lt=2**39)]
    at: Name


class Record:
    """A record that is being written. Call every method inside a write transaction."""

    TASKS = "SELECT thing FROM entries WHERE record = ? AND +kind = 'tasks'"

    def __init__(self, db: Database, kind: str, body: Json, stamp: Stamp | None = None) -> None:
        """With a `stamp`, it is one that another copy wrote."""
        self._db = db
        self._stamp = stamp
        name = stamp.id if stamp else random_id()
        lamport = (
            stamp.lamport if stamp else (db.value("SELECT max(lamport) FROM records") or 0) + 1
        )
        self.n: int = (
            db.execute(
                "INSERT INTO records (id, lamport, kind, body) VALUES (?, ?, ?, ?)",
                (name, lamport, kind, to_json(body)),
            ).lastrowid
            or 0
        )
        self._start = first_place(lamport, name)
        self._entries = 0
        self.added: Counter[str] = Counter()
        self.joined: Counter[str] = Counter()  # to an equal one that was there
        self.brings_news = False

    def add(self, things: Sequence[Thing]) -> int:
        """A rubric, an event, or a task and its things. Adds all, or raises BadInput before any."""
        (table, key, columns, details), *rest = things
        n = self._db.value(_FINDING[table], key)
        self._refuse_reused_ids(n, rest)
        first = self._put(table, n, key + columns, details)
        self.add_to(first, rest, is_new=n is None)
        return first

    def add_to(self, task: int, things: Sequence[Thing], *, is_new: bool = False) -> None:
        # A new task has nothing but what it is given here, which saves looking.
        given: dict[object, int] = {}
        for table, key, columns, details in things:
            n = given.get((table, key)) if is_new else self._db.value(_FINDING[table], (task, *key))
            given[table, key] = self._put(table, n, (task, *key, *columns), details)

    def next_place(self, table: str) -> bytes:
        """For a new thing with one entry, both of which the caller inserts."""
        place = self._start + self._entries.to_bytes(4)
        self._entries += 1
        self.added[table] += 1
        self.brings_news = True
        return place

    def seal(self, **more: object) -> int:
        """Shows all that the record brings, and gives its clock."""
        if stamp := self._stamp:
            copy = stamp.copy_id
            seq = stamp.seq
            at = stamp.at
        else:
            copy = copy_id(self._db)
            at = now()
            seq = (self._db.value("SELECT max(seq) FROM records WHERE copy = ?", (copy,)) or 0) + 1
            more |= erasures_known_to(self._db, self.n)
        clock: int = self._db.value(
            """UPDATE records SET copy = ?, seq = ?, at = ?, body = json_patch(body, ?),
               clock = (SELECT coalesce(max(clock), 0) + 1 FROM records)
               WHERE n = ? RETURNING clock""",
            (copy, seq, at, to_json(more), self.n),
        )
        return clock

    def mark_stale(self, tasks: str, value: object) -> None:
        """Has the search index read the tasks again. `tasks` is a query with one parameter."""
        self._db.execute(
            f"""INSERT INTO indexed SELECT *, ?, 0 FROM ({tasks}) WHERE 1
                ON CONFLICT DO UPDATE SET stale = excluded.stale""",
            (self.n, value),
        )

    def revisit(self, tasks: str, value: object) -> None:
        """For a sealed record that changed which trajectories these tasks have."""
        self.mark_stale(tasks, value)
        self.hide_orphans(tasks, value)

    def hide_orphans(self, tasks: str, value: object) -> None:
        """A label is hidden for as long as something that it judged is."""
        db = self._db
        if not db.value("SELECT 1 FROM withdrawn WHERE kind IN ('records', 'judgements') LIMIT 1"):
            return
        labels = f"""SELECT n FROM judgements AS j WHERE task IN ({tasks})
                     AND EXISTS (
                         SELECT 1 FROM entries AS e CROSS JOIN records AS r ON r.n = e.record
                         WHERE e.kind = 'judgements' AND e.thing = j.n AND r.kind = 'label')"""
        db.execute(
            f"DELETE FROM withdrawn WHERE kind = 'judgements' AND thing IN ({labels})", (value,)
        )
        db.execute(
            f"""INSERT INTO withdrawn SELECT 'judgements', n FROM ({labels} AND EXISTS (
                    SELECT 1 FROM json_each(j.body, '$.shown') AS side WHERE side.value NOT IN (
                        SELECT id FROM live_trajectories WHERE task = j.task)))""",
            (value,),
        )

    def _refuse_reused_ids(self, task: int | None, things: Sequence[Thing]) -> None:
        given: dict[str, str] = {}
        for name, digest in (key for table, key, *_ in things if table == "judgements"):
            stored = task and self._db.rows(
                """SELECT hash FROM judgements AS j WHERE task = ? AND id = ? AND EXISTS (
                       SELECT 1 FROM entries WHERE kind = 'judgements' AND thing = j.n
                       AND (+record = ? OR +record NOT IN hidden))""",
                (task, name, self.n),
            )
            repeated = given.setdefault(name, digest) != digest
            if repeated or (stored and (digest,) not in stored):
                raise BadInput(
                    f"id {name!r} already names a different judgement of this task. "
                    "To change a judgement, give the new one its own id and use 'replaces'"
                )

    def _note_spare_video(self, trajectory: int, body: str) -> None:
        """Of two encodings of an episode, one will be in no row, where no erasure would find it."""
        if FRAMES_HASH in body:
            stored = self._db.value("SELECT body FROM trajectories WHERE n = ?", (trajectory,))
            leave_for_purge(self._db, "media", media_named([stored]) ^ media_named([body]))

    def _put(
        self, table: str, n: int | None, row: tuple[object, ...], details: Sequence[str]
    ) -> int:
        """`n` is the equal row that is there already, if any."""
        db = self._db
        known = []
        place = self._start + self._entries.to_bytes(4)
        if n is None:
            n = db.execute(_INSERTING[table], (self.n, place, *row)).lastrowid
        else:
            if self._stamp:  # equal things may be spelt differently, and the earliest way holds
                if table == "trajectories":
                    self._note_spare_video(n, str(row[-1]))
                sql = f"UPDATE {table} SET place = ?, body = ? WHERE n = ? AND place > ?"
                db.execute(sql, (place, row[-1], n, place))
            known = db.rows(
                """SELECT record, details FROM entries WHERE kind = ? AND thing = ?
                   AND (+record = ? OR +record NOT IN hidden)""",
                (table, n, self.n),
            )
        if not known:
            self.added[table] += 1
            self.brings_news = True
        else:
            self.joined[table] += 1
        for text in details or (None,):
            if (self.n, text) in known:
                continue
            self._entries += 1
            self.brings_news |= text is not None and all(text != seen for _, seen in known)
            db.execute(
                "INSERT INTO entries (record, kind, thing, details) VALUES (?, ?, ?, ?)",
                (self.n, table, n, text),
            )
        assert n is not None
        return n
