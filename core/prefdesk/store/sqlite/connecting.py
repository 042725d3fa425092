"""Bare SQLite connections, and SQLite's errors as sentences that name the file."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

from prefdesk.domain.roster import name_key
from prefdesk.errors import BadInput, PrefdeskError, describe
from prefdesk.store.sqlite.lock_guard import connecting
from prefdesk.system.files import FULL, READ_ONLY, is_disk_full, is_out_of_room, is_read_only

FROZEN = "immutable=1"  # reads the file alone: no locks, no WAL, and nothing made beside it
# Where SQLite's message quotes damaged bytes, Python fails to decode the message.
# A command's argument with bytes that are not UTF-8 cannot be encoded for a query.
FAILURES = (sqlite3.DatabaseError, UnicodeDecodeError, UnicodeEncodeError)
_OF_DAMAGE = ("unsupported file format", "Could not decode to UTF-8")
_OF_DISK = (sqlite3.SQLITE_IOERR, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN)


class Damaged(PrefdeskError):
    """A database is broken or missing, so a backup is the remedy."""


class NoRoom(PrefdeskError):
    """The disk is full."""


def connect(path: Path, mode: str, wait_seconds: float = 0) -> sqlite3.Connection:
    # With even its separators escaped, SQLite gets the system's own spelling of a drive or a share.
    address = f"file:{quote(os.fsencode(path.resolve()), safe='')}?{mode}"
    with connecting():
        connection = sqlite3.connect(address, uri=True, timeout=wait_seconds, isolation_level=None)
    connection.create_function("name_key", 1, lambda name: name_key(name or ""), deterministic=True)
    return connection


def faults(connection: sqlite3.Connection) -> list[str]:
    """What SQLite itself finds wrong."""
    lines = connection.execute("PRAGMA integrity_check(10)").fetchall()
    orphans = {(row[0], row[2]) for row in connection.execute("PRAGMA foreign_key_check")}
    return [line for (line,) in lines if line != "ok"] + [
        f"rows of {table} refer to missing {parent}" for table, parent in sorted(orphans)
    ]


def error_code(error: Exception) -> int:
    code: int = getattr(error, "sqlite_errorcode", 0)
    return code & 0xFF


def explain(path: Path, error: Exception) -> PrefdeskError:
    code = error_code(error)
    if isinstance(error, UnicodeEncodeError):
        return BadInput(f"{error.object!a:.80} has bytes that are not valid UTF-8")
    if isinstance(error, UnicodeDecodeError):
        return Damaged(f"{path} is damaged: its list of tables cannot be read")
    if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB) or str(error).startswith(_OF_DAMAGE):
        return Damaged(f"{path} is damaged: {error}")
    of_disk = code in _OF_DISK or isinstance(error, OSError)
    if of_disk and is_read_only(path):
        return PrefdeskError(f"{path}: {READ_ONLY}")
    no_room = is_out_of_room(error) or code == sqlite3.SQLITE_FULL
    if no_room or (of_disk and is_disk_full(path.parent)):
        return NoRoom(f"{path}: {FULL}")
    if getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_READONLY:  # its header says so
        return Damaged(f"{path} is damaged: {error}")
    if code == sqlite3.SQLITE_IOERR:  # SQLite does not pass on the system's reason
        return PrefdeskError(f"{path}: {error}. Is a quota used up, or the disk unplugged?")
    return PrefdeskError(describe(error) if isinstance(error, OSError) else f"{path}: {error}")


@contextmanager
def explained(path: Path) -> Iterator[None]:
    try:
        yield
    except FAILURES as error:
        raise explain(path, error) from error
