"""One way to open SQLite: durable, versioned, and written by one process at a time."""

import os
import sqlite3
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import filelock
import psutil

from prefdesk.errors import PrefdeskError
from prefdesk.store.backup.names import BACKUPS, next_name
from prefdesk.store.folder.presence import being_present
from prefdesk.store.sqlite.connecting import (
    FAILURES,
    FROZEN,
    Damaged,
    NoRoom,
    connect,
    explain,
    explained,
    faults,
)
from prefdesk.store.sqlite.copying import appearing, copy_database
from prefdesk.store.sqlite.lock_guard import LockGuard, close_spare_descriptors
from prefdesk.store.sqlite.read_only import ReadOnlyView, size_or_zero
from prefdesk.system.files import is_read_only

if TYPE_CHECKING:
    import sqlite_utils

WAIT_SECONDS = 30
# Between the transactions of long work: longer than a waiting writer's poll, so it gets its turn.
PAUSE_SECONDS = 0.004
# A file in a project's folder, which says that other machines use it, whatever its disk looks like.
SHARE_MARKER = "network-share"
_NETWORK_FILE_SYSTEMS = (
    "nfs", "cifs", "smb", "afpfs", "afs", "9p", "ceph", "lustre", "gpfs", "beegfs", "webdav",
    "davfs", "fuse.sshfs", "fuse.glusterfs", "fuse.rclone", "fuse.ceph", "macfuse", "osxfuse",
)  # fmt: skip

_Values = Sequence[Any] | Mapping[str, Any]


@dataclass(frozen=True)
class Schema:
    """The migrations that make one kind of database.

    Format version N is the state after the first N migrations.
    """

    what: str
    application_id: int
    migrations: Sequence[Callable[["sqlite_utils.Database"], None]]
    oldest_readable: int | None = None  # the first format that can be read with no migration
    page_size: int = 4096  # of a new file
    # By the format that added a table: SQL for an empty one, for a file that is read unmigrated.
    stand_ins: Mapping[int, str] = field(default_factory=dict)

    @property
    def version(self) -> int:
        return len(self.migrations)


def on_network_share(path: Path) -> bool:
    path = path.resolve()
    if any(os.path.isfile(folder / SHARE_MARKER) for folder in (path, *path.parents[:3])):  # noqa: PTH113 (it never raises)
        return True
    if sys.platform == "win32":  # psutil would wait for every drive, even one that is offline
        import ctypes

        drive = path.drive.removeprefix("\\\\?\\")
        remote = 4
        is_share = drive.upper().startswith(("\\\\", "UNC"))
        return is_share or ctypes.windll.kernel32.GetDriveTypeW(f"{drive}\\") == remote
    mounts = [m for m in psutil.disk_partitions(all=True) if path.is_relative_to(m.mountpoint)]
    if not mounts:
        return False
    mount = max(reversed(mounts), key=lambda m: len(m.mountpoint))
    return mount.fstype.startswith(_NETWORK_FILE_SYSTEMS)


class Database:
    """A connection for one thread. SQLite's errors come out as sentences that name the file."""

    def __init__(
        self,
        path: Path,
        schema: Schema,
        *,
        create: bool = False,
        durable: bool = True,
        setup: Sequence[str] = (),
        present: bool = False,
        frozen: bool = False,
    ) -> None:
        """`setup` is run on each connection. While one that is `present` is open, no restore runs.

        On a full or read-only disk it can still be read, and is written once the disk allows.
        A `frozen` one, such as a backup, is only read, and nothing is made beside it.
        """
        self.path = path
        self._schema = schema
        self._durable = durable
        self._setup = setup
        # SQLite before 3.51.3 can corrupt a file when two connections write or checkpoint at
        # one instant. Checkpoints happen inside commits, so this lock covers both.
        self._lock = filelock.FileLock(path.with_suffix(".lock"))
        self._view: ReadOnlyView | None = None
        self._guard: LockGuard | None = None
        self.after_write: Callable[[], None] = lambda: None
        with ExitStack() as held:
            held.callback(close_spare_descriptors)
            if present:
                held.enter_context(being_present(path.parent))
            self._open(path, FROZEN) if frozen else self._connect(create)
            self._held = held.pop_all()

    @property
    def read_only_reason(self) -> str:
        """Why it was opened only for reading, if it was."""
        return self._view.why if self._view else ""

    def _connect(self, create: bool = False) -> None:
        if not is_read_only(self.path) or not self.path.exists():
            try:
                self._open(self.path, f"mode={'rwc' if create else 'rw'}")
            except NoRoom:  # even reading needs room, for the WAL's index
                if not size_or_zero(self.path):
                    raise
            else:
                return
        view = ReadOnlyView(self.path)
        view.open(self._open)
        self._view = view

    def _open(self, path: Path, mode: str) -> None:
        with explained(self.path):
            self._connection = connect(path, mode, WAIT_SECONDS)
        self._view = None
        try:
            version = self._version(self._schema, mode == "mode=rwc")
            self.execute("PRAGMA foreign_keys = ON")
            self.execute("PRAGMA fullfsync = ON")  # or macOS leaves a label in the drive's cache
            self.execute(f"PRAGMA synchronous = {'FULL' if self._durable else 'NORMAL'}")
            if mode.startswith("mode=rw"):
                if not version:
                    self.execute(f"PRAGMA page_size = {self._schema.page_size}")
                self._choose_journal()
                self._guard_locks()
                if version < self._schema.version:
                    self._migrate(self._schema, version)
            elif version < (self._schema.oldest_readable or self._schema.version):
                raise PrefdeskError(
                    f"{self.path} must be brought up from format {version}, and cannot be "
                    "written. Copy its folder to a disk with room"
                )
            else:
                for since, statement in self._schema.stand_ins.items():
                    if version < since:
                        self.execute(statement)
            for statement in self._setup:
                self.execute(statement)
        except BaseException:
            self._disconnect()
            raise

    def _guard_locks(self) -> None:
        """Only with a WAL does SQLite hold locks between transactions, from its first read on."""
        self.value("PRAGMA user_version")
        if self.value("PRAGMA journal_mode") == "wal":
            self._guard = LockGuard(self.path, wal=True)

    def _disconnect(self) -> None:
        if self._guard:
            self._guard.release()
            self._guard = None
        self._connection.close()

    def _reconnect(self, view: ReadOnlyView) -> None:
        stale = self._connection
        try:
            self._connect()
        except BaseException:
            self._connection = stale
            self._view = view
            raise
        stale.close()
        view.close()

    def _follow(self, view: ReadOnlyView) -> None:
        """A view takes no locks, so it must not be read once another program has written."""
        if not self._connection.in_transaction and view.is_stale():
            self._reconnect(view)

    def close(self) -> None:
        self._disconnect()
        if self._view:
            self._view.close()
            self._view = None
        self._held.close()

    def execute(self, sql: str, parameters: _Values = ()) -> sqlite3.Cursor:
        if self._view:
            self._follow(self._view)
        # The bare connection, because imports call this millions of times.
        try:
            return self._connection.execute(sql, parameters)
        except FAILURES as error:
            raise explain(self.path, error) from error

    def execute_many(self, sql: str, rows: Iterable[_Values]) -> None:
        """Call it inside a write transaction."""
        with explained(self.path):
            self._connection.executemany(sql, rows)

    def rows(self, sql: str, parameters: _Values = ()) -> list[Any]:
        """All rows at once, so that no reader is left open to hold up a writer."""
        if self._view:
            self._follow(self._view)
        try:
            return self._connection.execute(sql, parameters).fetchall()
        except FAILURES as error:
            raise explain(self.path, error) from error

    def value(self, sql: str, parameters: _Values = ()) -> Any:
        rows = self.rows(sql, parameters)
        return rows[0][0] if rows else None

    def require_writable(self) -> None:
        if self._view and not is_read_only(self.path):
            self._reconnect(self._view)
        if self._view:
            raise PrefdeskError(self._view.why)
        if self._guard and not self._guard.is_intact():
            raise PrefdeskError(
                f"{self.path} or its -shm file was removed or replaced while it was open, so "
                "nothing more can be saved to it. Close it, and open it again"
            )

    @contextmanager
    def writing(self, *, durable: bool = True) -> Iterator[None]:
        """A transaction that waits its turn, and is committed when the block ends.

        One that is not `durable` may be undone by a power cut, until a later one that is.
        """
        self.require_writable()
        # Without the WAL, not waiting for the disk could damage the file.
        skips_sync = not durable and self._durable and self.value("PRAGMA journal_mode") == "wal"
        if skips_sync:
            self.execute("PRAGMA synchronous = NORMAL")
        try:
            with self.turn(), self._transaction("BEGIN IMMEDIATE"):
                yield
        finally:
            if skips_sync:
                self.execute("PRAGMA synchronous = FULL")
        self.after_write()

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Inside a transaction: if the block raises, only what it did is undone."""
        self.execute("SAVEPOINT attempt")
        try:
            yield
        except BaseException:
            if self._connection.in_transaction:
                self.execute("ROLLBACK TO attempt")
            raise
        finally:
            if self._connection.in_transaction:
                self.execute("RELEASE attempt")

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Several queries that see one state."""
        with self._transaction("BEGIN"):
            yield

    def copy_to(self, target: Path) -> None:
        copy_database(self._connection, self.path, target)

    def damage(self) -> list[str]:
        with explained(self.path):
            return [f"{self.path}: {line}" for line in faults(self._connection)]

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[None]:
        self.execute(begin)
        try:
            yield
            self.execute("COMMIT")
        finally:
            if self._connection.in_transaction:
                self._connection.rollback()

    @contextmanager
    def turn(self) -> Iterator[None]:
        """The right to write, for a statement that cannot be part of a transaction."""
        try:
            self._lock.acquire(timeout=WAIT_SECONDS, poll_interval=0.002)
        except filelock.Timeout:
            raise PrefdeskError(f"{self.path}: another program is keeping it locked") from None
        except OSError as error:
            raise explain(self.path, error) from error
        try:
            yield
        finally:
            self._lock.release()

    def _version(self, schema: Schema, create: bool) -> int:
        """Only reads, so that a file we refuse is left untouched."""
        with self.reading():
            version: int = self.value("PRAGMA user_version")
            ours = self.value("PRAGMA application_id") == schema.application_id
            empty = not self.value("SELECT count(*) FROM sqlite_master")
        if not ours and not (empty and create):
            raise Damaged(f"{self.path} is not a Prefdesk {schema.what}")
        if version > schema.version:
            raise PrefdeskError(
                f"{self.path} was written by a newer Prefdesk, in {schema.what} format {version}. "
                f"This one reads up to format {schema.version}: upgrade it to open the file"
            )
        return version

    def _choose_journal(self) -> None:
        # WAL needs shared memory, which network file systems do not give.
        wanted = "delete" if on_network_share(self.path) else "wal"
        if self.value("PRAGMA journal_mode") != wanted:
            with self.turn():
                self.rows(f"PRAGMA journal_mode = {wanted}")
        if self._durable and self.value("PRAGMA journal_mode") != "wal":
            # Removing the journal is the commit, and FULL does not wait for that.
            self.execute("PRAGMA synchronous = EXTRA")

    def _migrate(self, schema: Schema, version: int) -> None:
        # Here, because it loads pandas wherever that is installed, which would slow every start.
        import sqlite_utils
        from sqlite_utils.migrations import Migrations

        migrations = Migrations(schema.what)
        for migration in schema.migrations:
            migrations()(migration)
        if version:
            backups = self.path.parent / BACKUPS
            name = next_name(backups, f"format-{version}", self.path.stem)
            with appearing(backups / name) as partial:
                self.copy_to(partial)
        with self.writing(), explained(self.path):
            migrations.apply(sqlite_utils.Database(self._connection, execute_plugins=False))
            self.execute(f"PRAGMA application_id = {schema.application_id}")
            self.execute(f"PRAGMA user_version = {schema.version}")
