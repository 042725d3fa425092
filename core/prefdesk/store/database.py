"""One way to open SQLite: durable, versioned, and written by one process at a time."""

import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import filelock
import psutil

from prefdesk.errors import PrefdeskError
from prefdesk.files import is_disk_full

if TYPE_CHECKING:
    import sqlite_utils

WAIT_SECONDS = 30
# Between the transactions of long work: longer than a waiting writer's poll, so it gets its turn.
PAUSE_SECONDS = 0.004
SQLITE_VERSION = sqlite3.sqlite_version
_NETWORK_FILE_SYSTEMS = (
    "nfs", "cifs", "smb", "afpfs", "afs", "9p", "ceph", "lustre", "gpfs", "beegfs", "webdav",
    "davfs", "fuse.sshfs", "fuse.glusterfs", "fuse.rclone", "fuse.ceph",
)  # fmt: skip

_Values = Sequence[Any] | Mapping[str, Any]


@dataclass(frozen=True)
class Schema:
    """Format version N is the state after the first N migrations."""

    what: str
    application_id: int
    migrations: Sequence[Callable[["sqlite_utils.Database"], None]]

    @property
    def version(self) -> int:
        return len(self.migrations)


def on_network_share(path: Path) -> bool:
    path = path.resolve()
    if path.drive.startswith("\\\\"):
        return True
    mounts = [m for m in psutil.disk_partitions(all=True) if path.is_relative_to(m.mountpoint)]
    if not mounts:
        return False
    mount = max(reversed(mounts), key=lambda m: len(m.mountpoint))
    return mount.fstype.startswith(_NETWORK_FILE_SYSTEMS) or "remote" in mount.opts.split(",")


class Database:
    """A connection for one thread. SQLite's errors come out as sentences that name the file."""

    def __init__(
        self,
        path: Path,
        schema: Schema,
        *,
        create: bool = False,
        durable: bool = True,
        glance: bool = False,
    ) -> None:
        """A `glance` is brief, and so can do with a read-only view when the disk is full."""
        self.path, self._durable = path, durable
        # SQLite before 3.51.3 can corrupt a file when two connections write or checkpoint at
        # one instant. Checkpoints happen inside commits, so this lock covers both.
        self._lock = filelock.FileLock(path.with_suffix(".lock"))
        try:
            self._open(schema, f"mode={'rwc' if create else 'rw'}", durable=durable)
        except PrefdeskError:
            # Even reading needs room for the WAL's index. With no WAL, the file alone is whole.
            log = path.with_name(f"{path.name}-wal")
            if not (glance and is_disk_full(path.parent)) or (log.exists() and log.stat().st_size):
                raise
            self._open(schema, "immutable=1", durable=durable)

    def _open(self, schema: Schema, mode: str, *, durable: bool) -> None:
        with self._explained():
            address = f"{self.path.resolve().as_uri()}?{mode}"
            if self.path.drive.startswith("\\\\"):  # SQLite takes no host name in an address
                address = address.replace("file://", "file:////")
            self._connection = sqlite3.connect(
                address, uri=True, timeout=WAIT_SECONDS, isolation_level=None
            )
        try:
            version = self._version(schema, mode == "mode=rwc")
            self.execute("PRAGMA foreign_keys = ON")
            self.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            if mode.startswith("mode"):
                self._choose_journal()
            if version < schema.version:
                self._migrate(schema, version)
        except BaseException:
            self._connection.close()
            raise

    def close(self) -> None:
        self._connection.close()

    def execute(self, sql: str, parameters: _Values = ()) -> sqlite3.Cursor:
        # The bare connection, because imports call this millions of times.
        try:
            return self._connection.execute(sql, parameters)
        except sqlite3.DatabaseError as error:
            raise self._explain(error) from error

    def rows(self, sql: str, parameters: _Values = ()) -> list[Any]:
        """All rows at once, so that no reader is left open to hold up a writer."""
        try:
            return self._connection.execute(sql, parameters).fetchall()
        except sqlite3.DatabaseError as error:
            raise self._explain(error) from error

    def value(self, sql: str, parameters: _Values = ()) -> Any:
        rows = self.rows(sql, parameters)
        return rows[0][0] if rows else None

    @contextmanager
    def writing(self, *, durable: bool = True) -> Iterator[None]:
        """A transaction that waits its turn, and is committed when the block ends.

        One that is not `durable` may be undone by a power cut, until a later one that is.
        """
        # Without the WAL, not waiting for the disk could damage the file.
        hasty = not durable and self._durable and self.value("PRAGMA journal_mode") == "wal"
        if hasty:
            self.execute("PRAGMA synchronous = NORMAL")
        try:
            with self._turn(), self._transaction("BEGIN IMMEDIATE"):
                yield
        finally:
            if hasty:
                self.execute("PRAGMA synchronous = FULL")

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

    def back_up(self, target: Path) -> None:
        """Through SQLite, because a copy of the file alone would miss what is in the WAL."""
        target.parent.mkdir(exist_ok=True)
        with self._explained(), closing(sqlite3.connect(target)) as copy:
            self._connection.backup(copy)

    def damage(self) -> list[str]:
        found = [line for (line,) in self.rows("PRAGMA integrity_check(10)") if line != "ok"]
        orphans = {(row[0], row[2]) for row in self.rows("PRAGMA foreign_key_check")}
        found += [f"rows of {table} refer to missing {parent}" for table, parent in orphans]
        return [f"{self.path}: {line}" for line in found]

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
    def _turn(self) -> Iterator[None]:
        try:
            self._lock.acquire(timeout=WAIT_SECONDS, poll_interval=0.002)
        except filelock.Timeout:
            raise PrefdeskError(f"{self.path}: another program is keeping it locked") from None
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
            raise PrefdeskError(f"{self.path} is not a Prefdesk {schema.what}")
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
            with self._turn():
                self.rows(f"PRAGMA journal_mode = {wanted}")

    def _migrate(self, schema: Schema, version: int) -> None:
        # Here, because it loads pandas wherever that is installed, which would slow every start.
        import sqlite_utils
        from sqlite_utils.migrations import Migrations

        migrations = Migrations(schema.what)
        for migration in schema.migrations:
            migrations()(migration)
        if version:
            stamp = f"{datetime.now(UTC):%Y%m%d-%H%M%S}"
            name = f"{self.path.stem}-format-{version}-{stamp}.db"
            self.back_up(self.path.parent / "backups" / name)
        with self.writing(), self._explained():
            migrations.apply(sqlite_utils.Database(self._connection, execute_plugins=False))
            self.execute(f"PRAGMA application_id = {schema.application_id}")
            self.execute(f"PRAGMA user_version = {schema.version}")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            raise self._explain(error) from error

    def _explain(self, error: sqlite3.DatabaseError) -> PrefdeskError:
        of_room = any(words in str(error) for words in ("I/O", "readonly", "unable to open"))
        why = "the disk is full" if of_room and is_disk_full(self.path.parent) else error
        return PrefdeskError(f"{self.path}: {why}")
