"""Deleting erased tasks' rows from a project's database or a backup, of any format."""

import json
import re
import sqlite3
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

from prefdesk.domain.content import to_json
from prefdesk.domain.media_kinds import MEDIA_KINDS
from prefdesk.store.media import is_stored_name
from prefdesk.store.sqlite.database import Database

_MEDIA_NAME = re.compile(r"[0-9a-f]{64}\.[a-z0-9]+")
_OF_TASK = ("requests", "judgements", "trajectories")
_NUMBERS = "SELECT n FROM tasks WHERE id IN (SELECT value FROM json_each(:tasks))"
# Each table of things, with the condition for those that go with the tasks.
_ERASED_ROWS = {
    **dict.fromkeys(_OF_TASK, f"task IN ({_NUMBERS})"),
    **dict.fromkeys(("rubrics", "events"), "task IN (SELECT value FROM json_each(:tasks))"),
    "tasks": f"n IN ({_NUMBERS})",
}
_PAGE = 2000


class Connection(Protocol):
    """A `Database`, or a bare connection."""

    def execute(self, sql: str, parameters: Any = ..., /) -> sqlite3.Cursor: ...


def task_contents(db: Connection, tasks: Collection[str]) -> Iterator[str]:
    """The JSON text of all that is stored of these tasks, withdrawn or not."""
    given = {"tasks": json.dumps(list(tasks))}
    for table, condition in _erased_rows(db):
        for (text,) in db.execute(
            f"""SELECT body FROM {table} WHERE {condition} UNION ALL
                SELECT details FROM entries WHERE kind = '{table}' AND details NOT NULL
                AND thing IN (SELECT n FROM {table} WHERE {condition})""",
            given,
        ):
            yield text


def delete_tasks(db: Connection, tasks: Collection[str]) -> None:
    """Deletes the tasks with all that belongs to them. Call it inside a write transaction."""
    given = {"tasks": json.dumps(list(tasks))}
    with _without_delete_triggers(db):
        for table in ("facets", "indexed"):
            db.execute(f"DELETE FROM {table} WHERE task IN ({_NUMBERS})", given)
        for table, condition in _erased_rows(db):
            things = f"kind = '{table}' AND thing IN (SELECT n FROM {table} WHERE {condition})"
            db.execute(f"DELETE FROM entries WHERE {things}", given)
            db.execute(f"DELETE FROM withdrawn WHERE {things}", given)
            db.execute(f"DELETE FROM {table} WHERE {condition}", given)
    # The index cannot delete one task's words, so it is emptied, and the next search fills it.
    db.execute("INSERT INTO search (search) VALUES ('delete-all')")
    db.execute("UPDATE indexed SET stale = 1 WHERE NOT stale")
    delete_drafts(db, set(tasks))


def _erased_rows(db: Connection) -> list[tuple[str, str]]:
    """A backup of an earlier format lacks some of the tables."""
    tables = {name for (name,) in db.execute("SELECT name FROM sqlite_master")}
    return [(table, condition) for table, condition in _ERASED_ROWS.items() if table in tables]


def delete_drafts(db: Connection, tasks: Collection[str]) -> None:
    for key, text in db.execute("SELECT key, value FROM local").fetchall():
        if text.startswith(("[", "{")):
            value = json.loads(text)
            kept = without_tasks(value, tasks)
            if kept != value:
                db.execute("UPDATE local SET value = ? WHERE key = ?", (to_json(kept), key))


def without_erased_drafts(db: Database, value: Any) -> Any:
    """A value for `local`, less its drafts of erased tasks, which an open window may still hold."""
    if not isinstance(value, list):
        return value
    named = {part["task"] for part in value if isinstance(part, dict) and "task" in part}
    sql = "SELECT 1 FROM erased WHERE task = ? AND task NOT IN (SELECT id FROM tasks)"
    erased = {task for task in named if db.value(sql, (task,))}
    return without_tasks(value, erased) if erased else value


def without_tasks(value: Any, tasks: Collection[str]) -> Any:
    """A JSON value less each part whose `task`, or whose key, is one of these."""

    def is_kept(part: Any) -> bool:
        task = part.get("task") if isinstance(part, dict) else None
        return not (isinstance(task, str) and task in tasks)

    if isinstance(value, list):
        return [without_tasks(part, tasks) for part in value if is_kept(part)]
    if isinstance(value, dict):
        return {
            key: without_tasks(part, tasks)
            for key, part in value.items()
            if key not in tasks and is_kept(part)
        }
    return value


def media_named(texts: Iterable[str]) -> set[str]:
    """The names of stored media that occur in the texts."""
    return {name for text in texts for name in _MEDIA_NAME.findall(text) if is_stored_name(name)}


def unused_media(db: Connection, names: Collection[str]) -> set[str]:
    """Those of the names that no task or trajectory uses, withdrawn or not."""
    unused = set(names)
    for table in ("tasks", "trajectories"):
        last = 0
        while unused and (page := _bodies_with_media(db, table, last)):
            last = page[-1][0]
            unused -= media_named(body for _, body in page)
    return unused


def _bodies_with_media(db: Connection, table: str, after: int) -> Sequence[tuple[int, str]]:
    names_media = " OR ".join(f"instr(body, '\"{key}')" for key in MEDIA_KINDS)
    sql = f"SELECT n, body FROM {table} WHERE n > ? AND ({names_media}) ORDER BY n LIMIT {_PAGE}"
    return db.execute(sql, (after,)).fetchall()


@contextmanager
def _without_delete_triggers(db: Connection) -> Iterator[None]:
    """If the block fails, rolling the transaction back restores them."""
    sql = "SELECT name, sql FROM sqlite_master WHERE type = 'trigger' AND name GLOB 'keep_*_delete'"
    triggers = db.execute(sql).fetchall()
    for name, _ in triggers:
        db.execute(f"DROP TRIGGER {name}")
    yield
    for _, definition in triggers:
        db.execute(definition)
