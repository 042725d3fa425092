"""Tombstones: the records that name erased tasks.

A record keeps what it brings of an erased task only if it lists, under `AFTER`, every tombstone of
that task. Its writer then had those tombstones, so it is about a version that was imported again
on purpose. The rule looks at no clock and no order of arrival, so all copies come to agree.
"""

import json
from collections.abc import Collection, Iterable, Sequence
from typing import Annotated, Any

from pydantic import Field

from prefdesk.domain.content import Json
from prefdesk.domain.task import Task
from prefdesk.domain.value import Value
from prefdesk.errors import BadInput, PrefdeskError
from prefdesk.store.erasure.rows import delete_tasks, media_named, task_contents
from prefdesk.store.sqlite.database import Database

AFTER = "after_erasures"  # a key of a record's body
TOMBSTONES = "erasures"  # a folder of the project with a copy of each, which outlasts a restore
PURGED = "erasures purged"  # a key of `local`: the file holds no trace of any erased task

_Id = Annotated[str, Field(pattern="^[0-9a-f]{32}$")]
_TASK_OF_ENTRY = """CASE kind
    WHEN 'rubrics' THEN (SELECT task FROM rubrics WHERE n = thing)
    WHEN 'events' THEN (SELECT task FROM events WHERE n = thing)
    ELSE (SELECT id FROM tasks WHERE n = CASE e.kind
        WHEN 'tasks' THEN thing
        WHEN 'trajectories' THEN (SELECT task FROM trajectories WHERE n = thing)
        WHEN 'judgements' THEN (SELECT task FROM judgements WHERE n = thing)
        WHEN 'requests' THEN (SELECT task FROM requests WHERE n = thing) END) END"""


class Tombstone(Value):
    """The body of an `erase` record. It holds hashes, and none of the tasks' text."""

    by: str
    tasks: tuple[_Id, ...]
    media: tuple[str, ...] = ()  # that the tasks used. A file goes if no other task uses it
    imports: tuple[_Id, ...] = ()  # that were erased whole, with their rejected rows
    leaked: tuple[_Id, ...] = ()  # related tasks that stay, and had leaked by then


def has_erasures(db: Database) -> bool:
    """It can be asked of a project of any format."""
    return bool(db.value("SELECT 1 FROM records WHERE kind = 'erase' LIMIT 1"))


def with_withdrawals_last(db: Database, records: Sequence[int]) -> Sequence[int]:
    """An order in which to send records. An erased task's withdrawal needs the tombstone first."""
    if not has_erasures(db):
        return records
    sql = """SELECT n FROM records WHERE kind IN ('withdraw', 'restore')
             AND json_extract(body, '$.task') IN (SELECT task FROM erased)"""
    late = {n for (n,) in db.rows(sql)}
    return sorted(records, key=late.__contains__)


def apply_tombstone(db: Database, record: int, tombstone: Tombstone) -> None:
    """Deletes its tasks, and leaves work for the purge. Call it in the record's transaction."""
    (db.path.parent / TOMBSTONES).mkdir(exist_ok=True)
    tasks = json.dumps(tombstone.tasks)
    db.execute("INSERT OR IGNORE INTO erased SELECT value, ? FROM json_each(?)", (record, tasks))
    first_clock = db.value(
        """SELECT min(r.clock) FROM tasks AS t CROSS JOIN records AS r ON r.n = t.record
           WHERE t.id IN (SELECT value FROM json_each(?))""",
        (tasks,),
    )
    leave_for_purge(db, "clock", [] if first_clock is None else [str(first_clock)])
    leave_for_purge(db, "task", tombstone.tasks)
    leave_for_purge(db, "media", media_named(tombstone.media))
    leave_for_purge(db, "content", task_contents(db, tombstone.tasks))
    delete_tasks(db, tombstone.tasks)
    db.execute("DELETE FROM local WHERE key = ?", (PURGED,))


def leave_for_purge(db: Database, kind: str, values: Iterable[str]) -> None:
    """Adds to the `purge` table. Call it inside a write transaction."""
    db.execute_many("INSERT INTO purge VALUES (?, ?)", ((kind, value) for value in values))


def left_for_purge(db: Database, kind: str) -> list[str]:
    sql = "SELECT DISTINCT value FROM purge WHERE kind = ?"
    return [value for (value,) in db.rows(sql, (kind,))]


def erasures_known_to(db: Database, record: int) -> Json:
    """What a record that was written here adds to its body, if it is about any erased task."""
    if not has_erasures(db):
        return {}
    rows = db.rows(
        f"""SELECT DISTINCT r.id FROM erased CROSS JOIN records AS r ON r.n = erased.record
            WHERE erased.task IN (
                SELECT {_TASK_OF_ENTRY} FROM entries AS e WHERE e.record = ?1 UNION ALL
                SELECT json_extract(body, '$.task') FROM records
                WHERE n = ?1 AND kind IN ('withdraw', 'restore'))
            ORDER BY 1""",
        (record,),
    )
    return {AFTER: [name for (name,) in rows]} if rows else {}


def erasures_listed(body: Json) -> Sequence[str]:
    """The ids of the tombstones that a record was written after."""
    listed = body.get(AFTER, [])
    if not isinstance(listed, list) or not all(isinstance(name, str) for name in listed):
        raise BadInput(f"has a record whose {AFTER!r} is no list of ids")
    return listed


class Erased:
    """The tasks that are erased from one record. Without a `body`, all that ever were erased."""

    def __init__(self, db: Database, body: Json | None = None) -> None:
        self._db = db
        self._known: Collection[str] = erasures_listed(body or {})
        self._has_any = has_erasures(db)
        self._last: tuple[str, bool] = "", False

    def has(self, task: object) -> bool:
        if not self._has_any or not isinstance(task, str):
            return False
        if task != self._last[0]:
            sql = "SELECT (SELECT id FROM records WHERE n = record) FROM erased WHERE task = ?"
            tombstones = self._db.rows(sql, (task,))
            self._last = task, any(name not in self._known for (name,) in tombstones)
        return self._last[1]

    def covers(self, line: Any) -> bool:
        """Whether a line of the record, as `replication` writes it, is of such a task."""
        return self._has_any and self.has(task_of_line(line))


def task_of_line(line: Any) -> object:
    """None for a project's rubric, and for a line that is not well formed."""
    try:
        table, task, body, _ = line
        if table == "tasks":
            return Task(**body).id
        return body.get("task") if table in ("rubrics", "events") else task
    except (TypeError, ValueError, KeyError, AttributeError, PrefdeskError):
        return None
