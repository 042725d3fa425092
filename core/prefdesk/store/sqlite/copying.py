"""Copying a database through SQLite, because a copy of the file alone would miss its WAL."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from prefdesk.errors import PrefdeskError
from prefdesk.store.sqlite.connecting import Damaged, connect, explain, explained, faults
from prefdesk.system.files import clear_away, flush_file, partial_beside, put_in_place

_PAGES_A_STEP = 256
_MOST_STARTS = 20


@contextmanager
def appearing(target: Path) -> Iterator[Path]:
    """A file to write, which gets its name only when the block ends well."""
    # In a folder of its own, with whatever SQLite leaves beside it.
    scratch = partial_beside(target)
    try:
        target.parent.mkdir(exist_ok=True)
        scratch.mkdir()
        yield scratch / target.name
        put_in_place(scratch / target.name, target)
    except OSError as error:
        raise explain(target, error) from error
    finally:
        clear_away(scratch)


def copy_database(source: sqlite3.Connection, path: Path, target: Path) -> None:
    """`source` is open on `path`. The copy is a single file that has passed SQLite's checks."""
    with explained(path):
        with closing(connect_without_journal(target)) as copy:
            if source.execute("PRAGMA journal_mode").fetchall() == [("wal",)]:
                _copy_snapshot(source, copy, target)
            else:
                source.backup(copy, pages=_PAGES_A_STEP, progress=_GivingWay(path))
        with closing(
            connect_without_journal(target)
        ) as copy:  # it took over the source's journal mode
            found = faults(copy)
    if found:
        raise Damaged(f"{path} is damaged: {found[0].splitlines()[-1]}")


def _copy_snapshot(source: sqlite3.Connection, copy: sqlite3.Connection, target: Path) -> None:
    """A reader of the WAL holds up no writer, and one transaction keeps its steps from restarting.

    Each step is flushed, or a label's own flush would have to wait behind a gigabyte.
    """
    source.execute("SAVEPOINT copying")
    try:
        source.execute("PRAGMA schema_version").fetchall()  # which begins the reading
        source.backup(copy, pages=_PAGES_A_STEP, progress=lambda *_: flush_file(target, last=False))
    finally:
        source.execute("RELEASE copying")


def connect_without_journal(path: Path) -> sqlite3.Connection:
    """For a file that is thrown away if anything fails, and so needs no journal."""
    connection = connect(path, "mode=rwc")
    try:
        connection.execute("PRAGMA synchronous = OFF")
        connection.execute("PRAGMA journal_mode = OFF").fetchall()
    except BaseException:
        connection.close()
        raise
    return connection


class _GivingWay:
    """Without a WAL a reader blocks writers, so labels go in between steps. Each restarts it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._left = -1
        self._starts = 0

    def __call__(self, status: int, left: int, _: int) -> None:
        self._starts += status == sqlite3.SQLITE_OK and left >= self._left
        self._left = left
        if self._starts > _MOST_STARTS:
            raise PrefdeskError(f"{self._path} kept changing while it was being copied")
        time.sleep(0.002)
