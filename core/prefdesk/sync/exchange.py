"""A sync: take what a folder has and the project lacks, then give it what it lacks.

Records are known by their random ids and nothing else, so no clock, copy or restored backup can
make one pass for another. Any copy gives back what the folder has lost, whoever wrote it.
"""

import json
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from prefdesk.errors import PrefdeskError
from prefdesk.files import clear_away, replacing, taking_turns
from prefdesk.store.erasure.purge import finish_erasures
from prefdesk.store.ledger import Ledger
from prefdesk.store.outputs import Outputs
from prefdesk.store.replication import Head, all_records, record_number
from prefdesk.store.store import SHARED_FOLDER, SHARED_NOTE, Store, is_project
from prefdesk.sync.bundle import ENDING, first_time, open_bundle, write_bundle
from prefdesk.sync.intake import Intake, take_bundle
from prefdesk.sync.report import SyncReport
from prefdesk.sync.scrubbing import spread_erasures
from prefdesk.sync.shelf import BOX_SIZE, Shelf
from prefdesk.sync.watch import Watch, unwatched
from prefdesk.wording import count

_MOST_RECORDS = 20_000  # in a bundle, so that a damaged one holds up only so much
_TASTED = 20


def shared_folder(store: Store) -> Path | None:
    """The one that the window and the worker keep in step with."""
    folder = store.local(SHARED_FOLDER)
    return Path(folder) if folder else None


def set_shared_folder(store: Store, folder: Path | None) -> None:
    if (wanted := folder and folder.expanduser().resolve()) != shared_folder(store):
        store.set_local(SHARED_FOLDER, wanted and str(wanted))
        with suppress(PrefdeskError, OSError), replacing(store.folder / SHARED_NOTE) as stream:
            json.dump(wanted and str(wanted), stream)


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


def sync(
    store: Store, place: Path, watch: Watch = unwatched, *, once: bool = False, mend: bool = False
) -> SyncReport:
    """With a folder, which becomes the shared one unless `once`, or from a bundle."""
    place = place.expanduser().resolve()
    if place.is_file():
        return take_bundle(store, place, watch)
    if is_project(place):
        raise PrefdeskError(f"{place} is a project. Sync both projects with a folder apart")
    is_first = store.clock() and not Ledger(store, str(place)).stamps()
    if (
        is_made := is_first
        and not place.exists()
        and place.parent.is_dir()
        and place.suffix != ENDING
    ):
        place.mkdir()
    if place.is_dir() and not once:
        set_shared_folder(store, place)
    report = exchange(store, place, watch, mend=mend)
    report.notes += ["The folder was not there, so it was made"] * bool(is_made)
    return report


def exchange(
    store: Store,
    folder: Path,
    watch: Watch,
    *,
    attended: bool = True,
    quick: bool = False,
    mend: bool = False,
) -> SyncReport:
    """A `quick` one does not look again at subfolders that are full and were read.

    With `mend` every bundle is read again, which brings back media that the project has lost.
    """
    with taking_turns(store.folder / "sync.lock", lambda: watch("Waiting for another sync", 0)):
        finish_erasures(store)
        ledger, report = Ledger(store, str(folder)), SyncReport(str(folder))
        if not folder.is_dir():
            raise PrefdeskError(f"{folder} is not there")
        known, shelf = ledger.stamps(), Shelf(folder, ledger.own_copy())
        boxes = Counter(_box(name) for name, stamp in known.items() if stamp and quick)
        full = {box for box, size in boxes.items() if box and size >= BOX_SIZE}
        full = {box for box in full if (folder / box).is_dir()}
        present = shelf.look(full)
        if known and not present and not full and not attended:
            # A share that is not mounted looks just so, and must not be filled.
            raise PrefdeskError(f"{folder} is empty now. If it is meant to be, use Sync now")
        ledger.forget([name for name in known.keys() - present if _box(name) not in full])
        fresh = {name: stamp for name, stamp in present.items() if mend or known.get(name) != stamp}
        if not present and not store.clock():
            report.notes.append("No team's work is in this folder yet")
        damaged = Intake(store, shelf, ledger, report, watch).take(fresh) if fresh else []
        ledger.forget(lost := [name for name in damaged if name in known])
        _send(store, shelf, ledger, report, watch, sum(map(shelf.is_own, known)))
        for name in filter(shelf.is_own, lost):  # all that it held has just been written anew
            clear_away(folder / name)
        spread_erasures(store, shelf, present, report, watch, thorough=not quick)
    return report


def save_bundle(
    store: Store, path: Path, watch: Watch = unwatched, *, force: bool = False
) -> SyncReport:
    """The whole project as one file."""
    records = all_records(store.db)
    with Outputs(store.folder, "bundle", force).writing(path, is_empty=not records) as path:
        lost = write_bundle(store, records, path, lambda done: watch("Writing", done))
    return SyncReport(str(path), sent=len(records), notes=_without(lost))


def _send(
    store: Store, shelf: Shelf, ledger: Ledger, report: SyncReport, watch: Watch, written: int
) -> None:
    records = ledger.unsent(clock := store.clock())

    def progress(size: int, done: float) -> None:
        watch("Sending", (report.sent + done * size) / len(records))

    for number, start in enumerate(range(0, len(records), _MOST_RECORDS)):
        some, name = records[start : start + _MOST_RECORDS], shelf.new_name(written + number)
        lost = write_bundle(store, some, shelf.folder / name, partial(progress, len(some)))
        report.notes += _without(lost)
        ledger.note(name, shelf.stamp(name), some)
        report.sent += len(some)
    ledger.mark_sent(clock)


def _without(lost: Sequence[str]) -> list[str]:
    files = count(len(lost), "media file")
    return [f"Sent without {files} that this project has lost; see `prefdesk check`"] * bool(lost)


def _box(name: str) -> str:
    return name.rpartition("/")[0]
