"""Taking whole bundles, from a folder or one at a time, and reporting those that cannot be."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from prefdesk.errors import BadInput, Cancelled, PrefdeskError, describe
from prefdesk.store.conflict_notes import conflict_notes
from prefdesk.store.draft import turn_to_draft
from prefdesk.store.erasure.purge import finish_erasures, purge
from prefdesk.store.ledger import Ledger
from prefdesk.store.search import catch_up
from prefdesk.store.store import Store
from prefdesk.store.synced_conflicts import conflicts_since
from prefdesk.sync.bundle import NewerBundle, first_time, open_bundle
from prefdesk.sync.report import SyncReport
from prefdesk.sync.scrubbing import report_purge
from prefdesk.sync.shelf import Shelf
from prefdesk.sync.taking import Taken, Taking
from prefdesk.sync.watch import Watch, unwatched

_SYNCED = "synced at"
_UNFINISHED = ""  # the stamp of a bundle that must be read again


def take_bundle(store: Store, path: Path, watch: Watch = unwatched) -> SyncReport:
    report, taken = SyncReport(str(path)), Taken()
    finish_erasures(store)
    with turn_to_draft(store, lambda: watch("Waiting for an import", 0)):
        clock = store.clock()
        try:
            _take_one(store, path, taken, report, lambda done: watch("Receiving", done))
        except (BadInput, NewerBundle) as error:
            raise PrefdeskError(f"{path} {error}") from None
    report.waiting = taken.waiting
    report_purge(purge(store, watch), report)
    _finish(store, report, taken.has_imports, clock, watch)
    return report


class Intake:
    def __init__(
        self, store: Store, shelf: Shelf, ledger: Ledger, report: SyncReport, watch: Watch
    ) -> None:
        self._store, self._shelf, self._ledger = store, shelf, ledger
        self._report, self._watch = report, watch
        self._damaged: list[str] = []
        self._has_imports = False

    def take(self, stamps: Mapping[str, str]) -> list[str]:
        """Gives the names of the damaged ones."""
        # In this order, few records come before what they refer to.
        firsts = {name: self._first(name) for name in stamps}
        names = sorted(stamps, key=lambda name: (firsts[name], name))
        with turn_to_draft(self._store, lambda: self._watch("Waiting for an import", 0)):
            clock = self._store.clock()
            while names:
                before = self._report.received
                waiting = {name: self._take(name, n, len(names)) for n, name in enumerate(names)}
                self._report.waiting = sum(waiting.values())
                names = [name for name in names if waiting[name] and self._report.received > before]
        _finish(self._store, self._report, self._has_imports, clock, self._watch)
        return self._damaged

    def _first(self, name: str) -> int:
        self._watch("Looking", 0)
        return first_time(self._shelf.folder / name)

    def _take(self, name: str, place: int, among: int) -> int:
        """Gives how many of its records wait."""
        shelf, report, taken = self._shelf, self._report, Taken()
        path = shelf.folder / name

        def progress(done: float) -> None:
            self._watch("Receiving", (place + done) / among)

        try:
            _take_one(self._store, path, taken, report, progress)
            shelf.complain(name, is_damaged=False)
            stamp = _UNFINISHED if taken.waiting else shelf.stamp(name)
        except NewerBundle as error:
            report.refused.append(f"{path} {error}")
        except BadInput as error:
            report.skipped.append(f"Skipped for now: {path} {error}")
            self._damaged.append(name)
            shelf.complain(name, is_damaged=True)
        except OSError as error:
            report.skipped.append(f"Skipped {name} for now: {describe(error)}")
        else:
            self._ledger.note(name, stamp, taken.records)
        self._has_imports |= taken.has_imports
        return taken.waiting


def _take_one(
    store: Store, path: Path, taken: Taken, report: SyncReport, progress: Callable[[float], None]
) -> None:
    try:
        with open_bundle(path) as bundle:
            bundle.verify(lambda: progress(0))
            for name in bundle.unpack_media(store, lambda: progress(0)):
                report.skipped.append(f"Left out: {name} was damaged before it went into {path}")
            Taking(store, taken, progress).take(bundle)
    finally:
        report.received += taken.new
        for table, number in taken.added.items():
            report.added[table] += number


def _finish(store: Store, report: SyncReport, has_imports: bool, clock: int, watch: Watch) -> None:
    """`clock` is the project's before anything arrived."""
    if report.received:
        store.set_local(_SYNCED, time.time())  # a durable write, which makes all before it so
    if has_imports:
        with suppress(Cancelled):  # the next search does what is left
            catch_up(store.db, lambda done: watch("Indexing", done))
            conflicts = conflicts_since(store, clock, lambda: watch("Indexing", 1))
            report.split_conflicts = conflicts.total()
            report.notes += conflict_notes(conflicts)
