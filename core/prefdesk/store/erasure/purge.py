"""The purge: removing erased tasks from everything in a project's folder.

Each step can be repeated, and what the steps need stays in the `purge` table until the last one.
So whoever comes next finishes a purge that was killed or cancelled.
"""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from prefdesk.domain.content import content_id, printable
from prefdesk.errors import Cancelled, PrefdeskError, describe
from prefdesk.store.backup.making import turn_at_backups
from prefdesk.store.erasure import backups
from prefdesk.store.erasure.quotes import Quotes
from prefdesk.store.erasure.rejected import rejected_files
from prefdesk.store.erasure.rewriting import compact, is_plain_file, keep_lines, opened, read_lines
from prefdesk.store.erasure.rows import delete_drafts, media_named, unused_media
from prefdesk.store.erasure.runs import RunFiles, remove_half_deleted, run_folders
from prefdesk.store.erasure.tombstone_files import TombstoneFiles
from prefdesk.store.erasure.tombstones import PURGED, TOMBSTONES, leave_for_purge, left_for_purge
from prefdesk.store.sqlite.connecting import Damaged
from prefdesk.store.staged_import import import_lock
from prefdesk.store.store import Store
from prefdesk.system.files import clear_away, flush_names, remove, remove_partials
from prefdesk.system.logs import log_file
from prefdesk.system.progress import Progress

REMOTE_RUNS = "cache/remote-runs"  # other copies' runs, as the last sync took them
_FAILED_AT = "purge failed at"  # a key of `local`
_RETRY_SECONDS = 600  # after a failure, unless someone asks for it
_PAUSING_SECONDS = 60
_PAGE = 500


@dataclass
class Purged:
    """What a purge did, and what it could not."""

    media: int = 0  # files that it deleted
    trained_runs: list[str] = field(default_factory=list)  # whose weights may have learned them
    server_runs: list[str] = field(default_factory=list)  # which may have sent them to a server
    paused_runs: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # a sentence for each place that it missed


def is_purge_due(store: Store) -> bool:
    if store.db.read_only_reason or not (store.folder / TOMBSTONES).is_dir():
        return False
    if not TombstoneFiles(store.db).are_settled() or store.db.value("SELECT 1 FROM purge LIMIT 1"):
        return True
    return bool(store.db.value("SELECT 1 FROM erased LIMIT 1")) and not store.local(PURGED)


def has_just_failed(store: Store) -> bool:
    """Whether the last purge missed something a short while ago, and nothing is new since."""
    is_recent = abs(time.time() - (store.local(_FAILED_AT) or 0)) < _RETRY_SECONDS
    return is_recent and not store.db.value("SELECT 1 FROM purge WHERE kind = 'task'")


def purge(store: Store, progress: Progress, pausing_seconds: float = _PAUSING_SECONDS) -> Purged:
    """Waits for its turn, and so long for runs to pause. `progress` may raise Cancelled."""
    if not is_purge_due(store):
        return Purged()
    with import_lock(store, lambda: progress(0, "Waiting for an import")):
        if not is_purge_due(store):
            return Purged()
        try:
            purged = _Purge(store, progress).run(pausing_seconds)
        except (PrefdeskError, OSError) as error:
            purged = Purged(problems=[describe(error)])
            with suppress(PrefdeskError):
                store.set_local(_FAILED_AT, time.time())
    return purged


def finish_erasures(store: Store) -> None:
    """For whoever opens a project: ends a purge that was cut short, unless another is at it."""

    def give_way(_: float, doing: str = "") -> None:
        if doing.startswith("Waiting"):
            raise Cancelled

    with suppress(Cancelled, PrefdeskError, OSError):  # `check`, `sync` and `erase` say why
        if is_purge_due(store) and not has_just_failed(store):
            purge(store, give_way, pausing_seconds=0)


def finish_erasures_in(project: Path) -> None:
    """As `finish_erasures`. It does not open a project that never had one."""
    with suppress(PrefdeskError, OSError, RuntimeError):
        if (project.expanduser() / TOMBSTONES).is_dir():
            with Store(project) as store:
                finish_erasures(store)


class _Purge:
    def __init__(self, store: Store, progress: Progress) -> None:
        self._store = store
        self._db = store.db
        self._folder = store.folder
        self._progress = progress
        self._result = Purged()
        self._files = TombstoneFiles(store.db)
        self._files.reconcile()
        self._tombstones = self._files.tombstones()
        self._mark = content_id(sorted(self._tombstones))
        # Those that a restore took back have been through the other files before.
        self._pending = self._files.pending()
        self._tasks = {task for name in self._pending for task in self._tombstones[name].tasks}
        remove_half_deleted(self._folder)
        self._runs = [RunFiles(path, self._tasks) for path in run_folders(self._folder)]
        self._is_first_pass = bool(self._pending and left_for_purge(self._db, "task"))

    def run(self, pausing_seconds: float) -> Purged:
        result = self._result
        live = self._pause_runs() if self._pending else []
        with turn_at_backups(self._folder):
            self._scrub_backups()
        self._await(live, pausing_seconds)
        if self._pending:
            self._scrub_runs()
            self._forget_remote_runs()
        if self._is_first_pass:
            self._empty_caches()
            self._redact()
        self._delete_media()
        self._compact_runs()
        result.trained_runs = sorted(left_for_purge(self._db, "run"))
        result.server_runs = sorted(left_for_purge(self._db, "server run"))
        if running := [run.path.name for run in live if run.is_alive()]:
            names = ", ".join(running)
            result.problems.append(f"{names} has not paused yet, so the erasure is not finished")
            return result
        self._compact()
        if result.problems:
            self._store.set_local(_FAILED_AT, time.time())
        else:
            self._files.mark_purged()
            self._store.set_local(_FAILED_AT, None)
        return result

    def _pause_runs(self) -> list[RunFiles]:
        """Gives those that are at work with the tasks in their memory."""
        first_clock = min(map(int, left_for_purge(self._db, "clock")), default=None)
        live = []
        trained = []
        sent = []
        for run in self._runs:
            with suppress(PrefdeskError, OSError, ValueError):  # scrubbing it will say why
                if not run.may_have_read(first_clock):
                    continue
                if is_live := run.pause(max(self._pending.values())):
                    live.append(run)
                name = run.path.relative_to(self._folder / "runs").as_posix()
                if is_live or run.has_weights():
                    trained.append(name)
                if run.names_a_server():
                    sent.append(name)
        with self._db.writing():
            leave_for_purge(self._db, "run", trained)
            leave_for_purge(self._db, "server run", sent)
        self._result.paused_runs = [run.path.name for run in live]
        return live

    def _await(self, live: list[RunFiles], seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and any(run.is_alive() for run in live):
            self._progress(0, "Pausing runs")
            time.sleep(0.1)

    def _scrub_backups(self) -> None:
        paths = backups.backups_to_scrub(self._folder, self._mark)
        damaged = backups.damaged_remains(self._folder)
        for number, path in enumerate(paths):
            self._progress(number / len(paths), "Rewriting backups")
            with self._trying(path):
                try:
                    backups.scrub_backup(self._db, path, self._tombstones, self._mark)
                except Damaged as error:
                    if not str(error).startswith(str(path)):  # then the project itself is
                        raise
                    damaged.append(path)
        for path in damaged if self._pending else ():
            with self._trying(path):
                backups.remove_damaged(path)
                self._result.notes.append(f"Deleted {path}: it was too damaged to rewrite")

    def _scrub_runs(self) -> None:
        for number, run in enumerate(self._runs):
            self._progress(number / len(self._runs), "Clearing runs")
            with self._trying(run.path):
                if names := run.media_of_tasks():
                    with self._db.writing():
                        leave_for_purge(self._db, "media", names)
                run.delete_tasks()

    def _forget_remote_runs(self) -> None:
        """Their owners send them again, without the tasks."""
        for path in filter(is_plain_file, sorted(self._folder.glob(f"{REMOTE_RUNS}/*"))):
            with self._trying(path):
                remove(path)

    def _compact_runs(self) -> None:
        for number, run in enumerate(self._runs if self._pending else ()):
            self._progress(number / len(self._runs), "Compacting runs")
            with self._trying(run.path):
                run.compact()

    def _empty_caches(self) -> None:
        """Their keys are hashes that name no task. The index of related tasks holds only hashes."""
        for path in filter(is_plain_file, sorted(self._folder.glob("cache/*.db"))):
            self._progress(0, "Emptying caches")
            with self._trying(path):
                try:
                    with opened(path) as db:
                        sql = "SELECT 1 FROM sqlite_master WHERE name = 'cache'"
                        if db.execute(sql).fetchall():
                            db.execute("DELETE FROM cache")
                            compact(db, path)
                except Damaged:
                    if path.parent.is_symlink():
                        raise
                    for file in path.parent.glob(f"{path.name}*"):
                        remove(file)

    def _redact(self) -> None:
        folder = self._folder
        logs = [*folder.glob("cache/helper.log"), *folder.glob("runs/.worker.log")]
        logs += log_file().parent.glob("prefdesk*.log")
        remove_partials(folder / "rejected")
        files = self._erased_files()
        self._drop_rejected(lambda row: bool(files) and _file_of(row) in files)
        for quotes in Quotes.in_batches(self._contents(), self._is_shared):
            self._drop_rejected(quotes.occur_in)
            for path in logs:
                with self._trying(path):
                    quotes.redact_log(path)
            for number, run in enumerate(self._runs):
                self._progress(number / len(self._runs), "Clearing logs")
                with self._trying(run.path):
                    run.redact(quotes)

    def _is_shared(self, name: str, value: str) -> bool:
        sql = {
            "source": "SELECT 1 FROM facets WHERE kind = 'source' AND value = ? LIMIT 1",
            "tag": "SELECT 1 FROM judgements WHERE tag = ? LIMIT 1",
        }[name]
        return bool(self._db.value(sql, (printable(value),)))

    def _erased_files(self) -> set[str]:
        """The names of the files whose imports were erased whole."""
        imports = [each for name in self._pending for each in self._tombstones[name].imports]
        sql = """SELECT json_extract(body, '$.file') FROM records
                 WHERE kind = 'import' AND id IN (SELECT value FROM json_each(?))"""
        return {name for (name,) in self._db.rows(sql, (json.dumps(imports),))}

    def _drop_rejected(self, is_erased: Callable[[str], bool]) -> None:
        for path in rejected_files(self._folder):
            with self._trying(path):
                keep_lines(path, [row for row in read_lines(path) if not is_erased(row)])

    def _delete_media(self) -> None:
        media = self._store.media
        clear_away(media / ".incoming")  # what a killed import or sync left
        names = media_named(self._contents()) | set(left_for_purge(self._db, "media"))
        for name in self._pending:
            names |= media_named(self._tombstones[name].media)
        unused = unused_media(self._db, names)
        for name in unused:
            if (media / name).exists():
                with self._trying(media / name):
                    remove(media / name)
                    self._result.media += 1
        flush_names(media)
        for run in self._runs if unused else ():
            with self._trying(run.path):
                run.delete_media(unused)

    def _compact(self) -> None:
        self._progress(0, "Compacting the database")
        has_text = self._db.value("SELECT 1 FROM purge WHERE kind = 'content'")
        # No backup is made meanwhile, since it would copy the free pages.
        with turn_at_backups(self._folder):
            if not has_text and self._store.local(PURGED) == self._mark:
                with self._db.writing():
                    self._db.execute("DELETE FROM purge")
                return
            self._scrub_backups()  # any that was made since the purge began
            with self._db.writing():
                self._db.execute("DELETE FROM purge")
                self._db.execute("DELETE FROM local WHERE key = ?", (PURGED,))
                delete_drafts(self._db, self._tasks)  # an open window may have saved one again
            with self._db.turn():
                compact(self._db, self._db.path)
            self._store.set_local(PURGED, self._mark)

    def _contents(self) -> Iterator[str]:
        last = 0
        sql = f"""SELECT rowid, value FROM purge WHERE rowid > ? AND kind = 'content'
                  ORDER BY rowid LIMIT {_PAGE}"""
        while page := self._db.rows(sql, (last,)):
            last = page[-1][0]
            yield from (content for _, content in page)

    @contextmanager
    def _trying(self, path: Path) -> Iterator[None]:
        """One file that cannot be changed must not keep the purge from the others."""
        try:
            yield
        except (PrefdeskError, OSError, ValueError) as error:
            problem = f"{path} may still hold them: {describe(error)}"
            if problem not in self._result.problems:
                self._result.problems.append(problem)


def _file_of(rejected_row: str) -> str:
    with suppress(ValueError, TypeError, KeyError):
        return Path(json.loads(rejected_row)["file"]).name
    return ""
