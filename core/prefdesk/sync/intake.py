"""Taking whole bundles, from a folder or one at a time, and reporting those that cannot be.

An empty project takes labels last, so that labelling can begin on tasks that await none.
"""

import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path

from prefdesk.errors import BadInput, Cancelled, PrefdeskError, describe
from prefdesk.store import joining
from prefdesk.store.bulk import rare_checkpoints
from prefdesk.store.erasure.purge import finish_erasures, purge
from prefdesk.store.ledger import Ledger
from prefdesk.store.search import catch_up
from prefdesk.store.splits.conflict_notes import conflict_notes
from prefdesk.store.splits.synced_conflicts import conflicts_since
from prefdesk.store.staged_import import import_lock
from prefdesk.store.store import Store
from prefdesk.sync.bundle import NewerBundle
from prefdesk.sync.bundle_importer import BundleImporter
from prefdesk.sync.checking import checked_batches
from prefdesk.sync.reading import AwaitedLabels, BundleOutcome, BundleReader
from prefdesk.sync.relatedness import Header, admit, read_header
from prefdesk.sync.report import SyncReport
from prefdesk.sync.scrubbing import erasure_notes, report_purge
from prefdesk.sync.shared_folder import SharedFolder
from prefdesk.system.progress import Progress, in_stage, no_progress

RECEIVING = "Receiving"
_SYNCED = "synced at"
_UNFINISHED = ""  # the stamp of a bundle that must be read again
_MOST_INDEXED = 20_000  # tasks. A larger join leaves the index to the window, or the first search
_RELEASES = 5  # times that a join looks for tasks whose labels have all come


def take_bundle(
    store: Store, path: Path, progress: Progress = no_progress, *, merge: bool = False
) -> SyncReport:
    finish_erasures(store)
    report = SyncReport(str(path))
    header = read_header(path)
    admit(store, path, [header], is_known=False, merge=merge)
    before = store.clock()
    try:
        (outcome,) = _Intake(store, report, progress).take([header])
    except BaseException:
        with suppress(PrefdeskError):
            joining.set_ready_tasks(store, None)  # no later sync goes on with it
        raise
    if isinstance(outcome.error, OSError):
        raise outcome.error
    if outcome.error:
        raise PrefdeskError(f"{path} {outcome.error}")
    report.notes += erasure_notes(store, before)
    report_purge(purge(store, progress), report)
    return report


def take_from_folder(
    store: Store,
    share: SharedFolder,
    ledger: Ledger,
    bundles: Sequence[Header],
    report: SyncReport,
    progress: Progress,
) -> list[str]:
    """Gives the names of the damaged ones."""

    def name_of(outcome: BundleOutcome) -> str:
        return outcome.path.relative_to(share.folder).as_posix()

    def note(ended: Sequence[BundleOutcome]) -> None:
        notes = []
        for outcome in (each for each in ended if not each.error):
            name = name_of(outcome)
            try:
                share.flag_damage(name, is_damaged=False)
                is_whole = not outcome.waiting and not outcome.has_labels_left
                stamp = share.stamp(name) if is_whole else _UNFINISHED
            except OSError as error:
                outcome.error = error
            else:
                if outcome.records or not outcome.has_labels_left:
                    notes.append((name, stamp, outcome.records))
        if notes:
            ledger.note_all(notes)

    damaged = []
    for outcome in _Intake(store, report, progress, note).take(bundles):
        if isinstance(outcome.error, NewerBundle):
            report.refused.append(f"{outcome.path} {outcome.error}")
        elif isinstance(outcome.error, BadInput):
            report.skipped.append(f"Skipped for now: {outcome.path} {outcome.error}")
            damaged.append(name_of(outcome))
            share.flag_damage(name_of(outcome), is_damaged=True)
        elif outcome.error:
            report.skipped.append(f"Skipped {name_of(outcome)} for now: {describe(outcome.error)}")
    return damaged


class _Intake:
    def __init__(
        self,
        store: Store,
        report: SyncReport,
        progress: Progress,
        note: Callable[[Sequence[BundleOutcome]], None] = lambda _: None,
    ) -> None:
        """`note` is given bundles as soon as they have been gone through."""
        self._store = store
        self._report = report
        self._progress = progress
        self._note = note
        self._latest: dict[Path, BundleOutcome] = {}
        self._has_imports = False

    def take(self, bundles: Sequence[Header]) -> list[BundleOutcome]:
        store = self._store
        report = self._report
        if not bundles and not joining.is_joining(store):
            return []
        # In this order, few records come before what they refer to.
        bundles = sorted(bundles, key=lambda header: (header.first, header.path))
        with import_lock(store, lambda: self._progress(0, "Waiting for an import")):
            clock = store.clock()
            if not clock or joining.is_joining(store):
                with rare_checkpoints(store.db):
                    self._join(bundles, is_new=not clock)
            else:
                self._take_all(bundles, RECEIVING)
        results = list(self._latest.values())
        report.waiting = sum(outcome.waiting for outcome in results)
        self._finish(clock)
        return results

    def _join(self, bundles: Sequence[Header], *, is_new: bool) -> None:
        store = self._store
        awaited = AwaitedLabels()
        if is_new and not all(header.error for header in bundles):
            joining.set_ready_tasks(store, [])
            joining.note_newcomer(store)
        self._take_all(bundles, f"{RECEIVING} tasks", awaited)
        results = [self._latest[header.path] for header in bundles]
        if left := [b for b, outcome in zip(bundles, results, strict=True) if _is_open(outcome)]:
            if joining.is_newcomer(store):
                joining.note_newcomer(store, awaited.judges())
            release = _Release(store, awaited, len(left))
            if not _has_vanished(results):
                release.now()
                self._take_all(left, f"{RECEIVING} labels", after=release.after)
        if not _has_vanished(list(self._latest.values())):
            joining.set_ready_tasks(store, None)

    def _take_all(
        self,
        bundles: Sequence[Header],
        stage: str,
        awaited: AwaitedLabels | None = None,
        after: Callable[[Sequence[BundleOutcome]], None] = lambda _: None,
    ) -> None:
        """Goes through those whose records wait again, for as long as any more arrive."""
        while bundles:
            before = self._report.received
            reader = BundleReader(self._store, bundles, in_stage(self._progress, stage), awaited)
            importer = BundleImporter(self._store)
            while reader.unread:
                with closing(checked_batches(reader.batches())) as batches:
                    for batch, results in batches:
                        importer.take(batch, results)
                        self._count(batch.ended)
                        after(batch.ended)
            if self._report.received == before:
                return
            bundles = [header for header in bundles if self._latest[header.path].waiting]

    def _count(self, ended: Sequence[BundleOutcome]) -> None:
        report = self._report
        for outcome in ended:
            self._latest[outcome.path] = outcome
            self._has_imports |= outcome.has_imports
            report.received += outcome.new
            for table in report.added:
                report.added[table] += outcome.added[table]
            for name in outcome.damaged_media:
                problem = f"Left out: {name} was damaged before it went into {outcome.path}"
                if problem not in report.skipped:
                    report.skipped.append(problem)
        self._note(ended)

    def _finish(self, clock: int) -> None:
        """`clock` is the project's before anything arrived."""
        store = self._store
        report = self._report
        progress = self._progress
        if report.received:
            store.set_local(_SYNCED, time.time())  # a durable write, which makes all before it so
        if self._has_imports and (clock or report.added["tasks"] <= _MOST_INDEXED):
            with suppress(Cancelled):  # the next search does what is left
                catch_up(store.db, in_stage(progress, "Indexing"))
                conflicts = conflicts_since(store, clock, lambda: progress(1, "Indexing"))
                report.split_conflicts = conflicts.total()
                report.notes += conflict_notes(conflicts)


class _Release:
    """Lets the Label page offer the tasks whose labels have all arrived."""

    def __init__(self, store: Store, awaited: AwaitedLabels, bundles: int) -> None:
        self._store = store
        self._awaited = awaited.tasks
        self._step = bundles / _RELEASES
        self._arrived: set[Path] = set()
        self._is_enough = False

    def now(self) -> None:
        ready = joining.tasks_except(self._store, self._awaited)
        self._is_enough = len(ready) == joining.MOST_READY
        joining.set_ready_tasks(self._store, ready)

    def after(self, ended: Sequence[BundleOutcome]) -> None:
        self._arrived.update(outcome.path for outcome in ended)
        if len(self._arrived) > self._step and not self._is_enough:
            self._awaited = {
                t: last for t, last in self._awaited.items() if last not in self._arrived
            }
            self._arrived.clear()
            self.now()


def _is_open(outcome: BundleOutcome) -> bool:
    return not outcome.error and bool(outcome.has_labels_left or outcome.waiting)


def _has_vanished(results: Sequence[BundleOutcome]) -> bool:
    """Whether the folder went away in the middle. The join then goes on at the next sync."""
    return any(isinstance(t.error, OSError) and not t.path.parent.exists() for t in results)
