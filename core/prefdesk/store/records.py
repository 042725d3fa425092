"""Appending to a project. Every change is one record, and merging two copies is their union."""

import platform
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime

from prefdesk.errors import BadInput
from prefdesk.model.content import Json, content_id, random_id, to_json
from prefdesk.store.database import Database
from prefdesk.store.things import COLUMNS, Thing


def _statements(table: str) -> tuple[str, str]:
    key, others = COLUMNS[table]
    key = key if table in ("rubrics", "tasks") else ("task", *key)
    marks = ", ?" * len(key + others)
    return (
        f"SELECT n FROM {table} WHERE {' AND '.join(f'{name} = ?' for name in key)}",
        f"INSERT INTO {table} (record, {', '.join(key + others)}) VALUES (?{marks})",
    )


_FINDING = {table: _statements(table)[0] for table in COLUMNS}
_INSERTING = {table: _statements(table)[1] for table in COLUMNS}


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


class Record:
    """A record that is being written. Call every method inside a write transaction."""

    TASKS = "SELECT thing FROM entries WHERE record = ? AND +kind = 'tasks'"

    def __init__(self, db: Database, kind: str, body: Json) -> None:
        self._db = db
        self.n = db.execute(
            "INSERT INTO records (id, kind, body) VALUES (?, ?, ?)",
            (random_id(), kind, to_json(body)),
        ).lastrowid
        self.added: Counter[str] = Counter()
        self.joined: Counter[str] = Counter()  # to an equal one that was there
        self.brings_news = False

    def add(self, things: Sequence[Thing]) -> None:
        """A rubric, or a task and then its things. Adds all, or raises BadInput before any."""
        (table, key, columns, details), *rest = things
        n = self._db.value(_FINDING[table], key)
        self._refuse_reused_ids(n, rest)
        self.add_to(self._put(table, n, key + columns, details), rest, is_new=n is None)

    def add_to(self, task: int, things: Sequence[Thing], *, is_new: bool = False) -> None:
        # A new task has nothing but what it is given here, which saves looking.
        given: dict[object, int] = {}
        for table, key, columns, details in things:
            n = given.get((table, key)) if is_new else self._db.value(_FINDING[table], (task, *key))
            given[table, key] = self._put(table, n, (task, *key, *columns), details)

    def seal(self, **more: object) -> int:
        """Gives the record its place in history, which shows all it brings. Gives its clock."""
        copy = self._copy_id()
        # `clock` is a Lamport clock: it orders records from machines whose times disagree.
        clock: int = self._db.value(
            """UPDATE records SET copy = ?, at = ?, body = json_patch(body, ?),
               seq = (SELECT coalesce(max(seq), 0) + 1 FROM records WHERE copy = ?),
               clock = (SELECT coalesce(max(clock), 0) + 1 FROM records)
               WHERE n = ? RETURNING clock""",
            (copy, now(), to_json(more), copy, self.n),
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
        db = self._db
        self.mark_stale(tasks, value)
        if not db.value("SELECT 1 FROM withdrawn WHERE kind IN ('records', 'judgements') LIMIT 1"):
            return
        # A label made here is out of sight for as long as something that it judged is.
        labels = f"""SELECT n FROM judgements AS j WHERE task IN ({tasks})
                     AND (SELECT kind FROM records WHERE n = j.record) = 'label'"""
        db.execute(
            f"DELETE FROM withdrawn WHERE kind = 'judgements' AND thing IN ({labels})", (value,)
        )
        db.execute(
            f"""INSERT INTO withdrawn SELECT 'judgements', n FROM ({labels} AND EXISTS (
                    SELECT 1 FROM json_each(j.body, '$.shown') AS side WHERE side.value NOT IN (
                        SELECT id FROM live_trajectories WHERE task = j.task)))""",
            (value,),
        )

    def _copy_id(self) -> str:
        """A folder that was copied, moved or restored writes under a new id from then on."""
        path = self._db.path
        place = "copy " + content_id(platform.node(), str(path), path.stat().st_ino)
        copy: str | None = self._db.value("SELECT value FROM local WHERE key = ?", (place,))
        if copy is None:
            copy = random_id()
            self._db.execute("DELETE FROM local WHERE key LIKE 'copy %'")
            self._db.execute("INSERT INTO local VALUES (?, ?)", (place, copy))
        return copy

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

    def _put(
        self, table: str, n: int | None, row: tuple[object, ...], details: Sequence[str]
    ) -> int:
        """`n` is the equal row that is there already, if any."""
        db, known = self._db, []
        if n is None:
            n = db.execute(_INSERTING[table], (self.n, *row)).lastrowid
        else:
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
            self.brings_news |= text is not None and all(text != seen for _, seen in known)
            db.execute(
                "INSERT INTO entries (record, kind, thing, details) VALUES (?, ?, ?, ?)",
                (self.n, table, n, text),
            )
        assert n is not None
        return n
