"""A sync: take what a folder has and the project lacks, then give it what it lacks.

Records are known by their random ids and nothing else, so no clock, copy or restored backup can
make one pass for another. Any copy gives back what the folder has lost, whoever wrote it.
"""

import json
import time
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from prefdesk.errors import BadInput, Cancelled, PrefdeskError, describe
from prefdesk.files import taking_turns
from prefdesk.store.draft import turn_to_draft
from prefdesk.store.ledger import Ledger
from prefdesk.store.replication import Head, all_records, record_number
from prefdesk.store.search import catch_up
from prefdesk.store.store import Store, is_project
from prefdesk.sync.bundle import ENDING, NewerBundle, first_time, open_bundle, write_bundle
from prefdesk.sync.report import SyncReport
from prefdesk.sync.shelf import BOX_SIZE, Shelf
from prefdesk.sync.taking import Taken, Taking

_SHARED = "shared folder"
_SYNCED = "synced at"
_MOST_RECORDS = 20_000  # in a bundle, so that a damaged one holds up only so much
_TASTED = 20
_UNFINISHED = ""  # the stamp of a bundle that must be read again

# Called with what is being done, and the share of that which is done. It may raise Cancelled.
Watch = Callable[[str, float], None]


def unwatched(*_: object) -> None:
    pass


def shared_folder(store: Store) -> Path | None:
    """The one that the window and the worker keep in step with."""
    folder = store.local(_SHARED)
    return Path(folder) if folder else None


def set_shared_folder(store: Store, folder: Path | None) -> None:
    if (wanted := folder and folder.expanduser().resolve()) != shared_folder(store):
        store.set_local(_SHARED, wanted and str(wanted))


def is_stranger(store: Store, place: Path) -> bool:
    """Whether both hold work, and the oldest there is no part of this project."""
    if not store.clock() or Ledger(store, str(place.resolve())).stamps():
        return False
    names = [""] if place.is_file() else list(Shelf(place, "").look())
    oldest = sorted((place / name for name in names), key=first_time)[:_TASTED]
    known = []
    for path in oldest:
        with (
            suppress(PrefdeskError, OSError, ValueError, StopIteration),
            open_bundle(path) as bundle,
        ):
            head = Head.parse(json.loads(next(bundle.lines())[0]))
            known.append(record_number(store.db, head.id) is not None)
    return bool(known) and not any(known)


def sync(store: Store, place: Path, watch: Watch = unwatched, *, once: bool = False) -> SyncReport:
    """With a folder, which becomes the shared one unless `once`, or from a bundle."""
    place = place.expanduser().resolve()
    if place.is_file():
        return take_bundle(store, place, watch)
    if is_project(place):
        raise PrefdeskError(f"{place} is a project. Sync both projects with a folder apart")
    is_first = store.clock() and not Ledger(store, str(place)).stamps()
    if is_first and place.parent.is_dir() and place.suffix != ENDING:
        place.mkdir(exist_ok=True)
    if place.is_dir() and not once:
        set_shared_folder(store, place)
    return exchange(store, place, watch)


def exchange(
    store: Store, folder: Path, watch: Watch, *, attended: bool = True, quick: bool = False
) -> SyncReport:
    """A `quick` one does not look again at subfolders that are full and were read."""
    with taking_turns(store.folder / "sync.lock", lambda: watch("Waiting for another sync", 0)):
        ledger, report = Ledger(store, str(folder)), SyncReport(str(folder))
        if not folder.is_dir():
            raise PrefdeskError(f"{folder} is not there. Labels are kept here until it is back")
        known, shelf = ledger.stamps(), Shelf(folder, ledger.own_copy())
        boxes = Counter(_box(name) for name, stamp in known.items() if stamp and quick)
        full = {box for box, size in boxes.items() if box and size >= BOX_SIZE}
        full = {box for box in full if (folder / box).is_dir()}
        present = shelf.look(full)
        if known and not present and not full and not attended:
            # A share that is not mounted looks just so, and must not be filled.
            raise PrefdeskError(f"{folder} is empty now. If it is meant to be, use Sync now")
        ledger.forget([name for name in known.keys() - present if _box(name) not in full])
        fresh = {name: stamp for name, stamp in present.items() if known.get(name) != stamp}
        damaged = _Intake(store, shelf, ledger, report, watch).take(fresh) if fresh else []
        ledger.forget(lost := [name for name in damaged if name in known])
        _send(store, shelf, ledger, report, watch, sum(map(shelf.is_own, known)))
        for name in filter(shelf.is_own, lost):  # all that it held has just been written anew
            with suppress(OSError):
                (folder / name).unlink()
    return report


def save_bundle(store: Store, path: Path, watch: Watch = unwatched) -> int:
    """The whole project as one file. Gives the number of its records."""
    path = path.expanduser().resolve()
    if path.is_dir() or (path.parent == store.folder and path.name.startswith(store.db.path.name)):
        raise PrefdeskError(f"{path} is a folder, or the project's own database")
    records = all_records(store.db)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_bundle(store, records, path, lambda done: watch("Writing", done))
    return len(records)


def take_bundle(store: Store, path: Path, watch: Watch = unwatched) -> SyncReport:
    report, taken = SyncReport(str(path)), Taken()
    with turn_to_draft(store, lambda: watch("Waiting for an import", 0)):
        try:
            _take_one(store, path, taken, report, lambda done: watch("Receiving", done))
        except (BadInput, NewerBundle) as error:
            raise PrefdeskError(f"{path} {error}") from None
    report.waiting = taken.waiting
    _finish(store, report, taken.has_imports, watch)
    return report


class _Intake:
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
            while names:
                before = self._report.received
                waiting = {name: self._take(name, n, len(names)) for n, name in enumerate(names)}
                self._report.waiting = sum(waiting.values())
                names = [name for name in names if waiting[name] and self._report.received > before]
        _finish(self._store, self._report, self._has_imports, self._watch)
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


def _finish(store: Store, report: SyncReport, has_imports: bool, watch: Watch) -> None:
    if report.received:
        store.set_local(_SYNCED, time.time())  # a durable write, which makes all before it so
    if has_imports:
        with suppress(Cancelled):  # the next search does what is left
            catch_up(store.db, lambda done: watch("Indexing", done))


def _send(
    store: Store, shelf: Shelf, ledger: Ledger, report: SyncReport, watch: Watch, written: int
) -> None:
    records = ledger.unsent(clock := store.clock())

    def progress(size: int, done: float) -> None:
        watch("Sending", (report.sent + done * size) / len(records))

    for number, start in enumerate(range(0, len(records), _MOST_RECORDS)):
        some, name = records[start : start + _MOST_RECORDS], shelf.new_name(written + number)
        write_bundle(store, some, shelf.folder / name, partial(progress, len(some)))
        ledger.note(name, shelf.stamp(name), some)
        report.sent += len(some)
    ledger.mark_sent(clock)


def _box(name: str) -> str:
    return name.rpartition("/")[0]
