"""Removing erased tasks from a run's folder.

It goes by the files and not through the `runs` package, so that it serves a deleted run, a run of
any format, and the backups that an upgrade made of its database.
"""

import json
import re
import sqlite3
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

import filelock

from prefdesk.domain.content import Json, to_json
from prefdesk.domain.task import Task
from prefdesk.errors import PrefdeskError
from prefdesk.store.erasure.quotes import Quotes
from prefdesk.store.erasure.rewriting import (
    compact_database,
    is_plain_file,
    keep_lines,
    opened,
    read_lines,
)
from prefdesk.store.erasure.rows import media_named, without_tasks
from prefdesk.system.files import clear_away, remove, remove_partials, replacing

_GIVEN = "task IN (SELECT value FROM json_each(?))"
_WORDED_KEYS = ("error", "alarm", "note", "report")  # of the status table
_VERBATIM = ("saved", "versions")  # parts of a report that `check` compares with files
_SERVER = re.compile(rb"""server *= *["']https?://""")
_STOP_SECONDS = 8
_PAUSED = "Tasks that it had read were erased, so it was paused. Resume it to go on without them."


def run_folders(project: Path) -> list[Path]:
    """Deleted runs' too."""
    return sorted(path.parent for path in (project / "runs").rglob("run.db"))


def remove_half_deleted(project: Path) -> None:
    """Removes what a killed deletion left of a run, which may lack its database by now."""
    for folder in (project / "runs", project / "runs" / ".deleted"):
        if not folder.is_symlink():
            for path in folder.glob(".*.partial"):
                clear_away(path)


class RunFiles:
    """One run's folder, with the operations that remove the given tasks from it."""

    def __init__(self, path: Path, tasks: Collection[str]) -> None:
        self.path = path
        self._tasks = tasks
        self._given = (json.dumps(list(tasks)),)
        self._database = path / "run.db"

    def may_have_read(self, first_clock: int | None) -> bool:
        """Whether it names one of the tasks, or began after the first of them arrived."""
        with opened(self._database) as db:
            began_at = _status(db).get("clock")
            if began_at is not None and first_clock is not None and began_at >= first_clock:
                return True
            return any(
                db.execute(f"SELECT 1 FROM {table} WHERE {_GIVEN} LIMIT 1", self._given).fetchall()
                for table in _tables_by_task(db)
            )

    def has_weights(self) -> bool:
        return (self.path / "model").is_dir() or any(self.path.glob("checkpoints/step-*"))

    def names_a_server(self) -> bool:
        """Whether its recipe does, or a reward recipe that it keeps."""
        return any(_SERVER.search(path.read_bytes()) for path in self.path.glob("*.toml"))

    def pause(self, erased_at: float) -> bool:
        """Asks it to pause if it has been at work since before then, and says whether it has."""
        with opened(self._database) as db:
            status = _status(db)
            is_running = status.get("state") == "running" and self.is_alive()
            if not is_running or (status.get("started_at") or 0) > erased_at:
                return False
            if not status.get("stop_by"):
                step = status.get("step", 0)
                db.execute("BEGIN IMMEDIATE")
                _set_status(db, pausing=True, stop_by=time.time() + _STOP_SECONDS, alarm=_PAUSED)
                sql = "INSERT OR REPLACE INTO alarms (kind, step, text) VALUES ('erased', ?, ?)"
                db.execute(sql, (step, _PAUSED))
                db.execute("COMMIT")
        return True

    def is_alive(self) -> bool:
        with suppress(filelock.Timeout), filelock.FileLock(self.path / "alive.lock", timeout=0.05):
            return False
        return True

    def media_of_tasks(self) -> set[str]:
        """The files that its rollouts and unsent replies of the tasks name."""
        lines = (
            line for path in self._outbox() for line in read_lines(path) if self._is_erased(line)
        )
        with opened(self._database) as db:
            rows = db.execute(f"SELECT body FROM rollouts WHERE {_GIVEN}", self._given)
            return media_named(body for (body,) in rows) | media_named(lines)

    def delete_tasks(self) -> None:
        """Removes what it stores under the tasks' ids."""
        if not self.is_alive():
            remove_partials(self.path)
        for path in self._outbox():
            keep_lines(path, [line for line in read_lines(path) if not self._is_erased(line)])
        self._change_card(lambda card: without_tasks(card, self._tasks))
        for path in self._databases():
            with opened(path) as db:
                for table in _tables_by_task(db):
                    db.execute(f"DELETE FROM {table} WHERE {_GIVEN}", self._given)
                status = _status(db)
                kept = without_tasks(status, self._tasks)
                _set_status(db, **{k: v for k, v in kept.items() if v != status[k]})

    def delete_media(self, names: Collection[str]) -> None:
        """Those of the names that nothing else of the run uses."""
        present = {name for name in names if (self.path / "media" / name).exists()}
        if present:
            present -= media_named(line for path in self._outbox() for line in read_lines(path))
            with opened(self._database) as db:
                present -= media_named(body for (body,) in db.execute("SELECT body FROM rollouts"))
        for name in present:
            remove(self.path / "media" / name)

    def redact(self, quotes: Quotes) -> None:
        for log in self.path.glob("log.txt"):
            quotes.redact_log(log)
        self._change_card(quotes.redacted)
        for path in self._databases():
            with opened(path) as db:
                for table in ("alarms", "events"):
                    for row, text in db.execute(f"SELECT rowid, text FROM {table}").fetchall():
                        kept = quotes.redacted(text)
                        if kept != text:
                            db.execute(f"UPDATE {table} SET text = ? WHERE rowid = ?", (kept, row))
                status = _status(db)
                for key in filter(status.get, _WORDED_KEYS):
                    kept = _redacted_status(quotes, status[key])
                    if kept != status[key]:
                        _set_status(db, **{key: kept})

    def compact(self) -> None:
        for path in self._databases():
            compact_database(path)

    def _databases(self) -> list[Path]:
        return [self._database, *self.path.glob("backups/*.db")]

    def _outbox(self) -> list[Path]:
        """With its audits' reserves, whose lines are unsent too."""
        found = (path for name in ("outbox", "reserve") for path in self.path.glob(f"{name}/[!.]*"))
        return list(filter(is_plain_file, found))

    def _is_erased(self, line: str) -> bool:
        with suppress(ValueError, TypeError, KeyError, PrefdeskError):
            fields = json.loads(line)
            task = Task(fields["prompt"], fields.get("tools"))
            return task.map_media(_stored_name).id in self._tasks
        return False

    def _change_card(self, change: Callable[[Any], Any]) -> None:
        path = self.path / "card.json"
        if is_plain_file(path):
            card = json.loads(path.read_bytes())
            kept = change(card)
            if kept != card:
                with replacing(path) as stream:
                    stream.write(to_json(kept))


def _tables_by_task(db: sqlite3.Connection) -> list[str]:
    sql = """SELECT m.name FROM sqlite_master AS m, pragma_table_info(m.name) AS c
             WHERE m.type = 'table' AND c.name = 'task'"""
    return ['"' + name.replace('"', '""') + '"' for (name,) in db.execute(sql).fetchall()]


def _status(db: sqlite3.Connection) -> Json:
    return {key: json.loads(value) for key, value in db.execute("SELECT key, value FROM status")}


def _set_status(db: sqlite3.Connection, /, **changes: Any) -> None:
    for key, value in changes.items():
        db.execute("INSERT OR REPLACE INTO status VALUES (?, ?)", (key, to_json(value)))


def _redacted_status(quotes: Quotes, value: Any) -> Any:
    if not isinstance(value, dict):
        return quotes.redacted(value)
    return {key: part if key in _VERBATIM else quotes.redacted(part) for key, part in value.items()}


def _stored_name(_: str, address: str) -> str:
    """An outbox leads to a stored file by a relative path."""
    return PurePosixPath(address).name if address.startswith("..") else address
