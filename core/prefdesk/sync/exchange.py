"""A sync: take what a folder has and the project lacks, then give it what it lacks.

Records are known by their random ids and nothing else, so no clock, copy or restored backup can
make one pass for another. Any copy gives back what the folder has lost, whoever wrote it.
"""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from prefdesk.errors import PrefdeskError
from prefdesk.store.erasure.purge import REMOTE_RUNS, finish_erasures
from prefdesk.store.folder.outputs import Outputs
from prefdesk.store.joining import is_joining, note_newcomer
from prefdesk.store.ledger import Ledger
from prefdesk.store.replication import all_records
from prefdesk.store.store import SHARED_FOLDER, SHARED_NOTE, Store, is_project
from prefdesk.sync import copies, rights
from prefdesk.sync.bundle import ENDING, write_bundle
from prefdesk.sync.consent import NO_CONSENT, Consent, Copied, Emptied, OtherFolder, Unrelated
from prefdesk.sync.intake import take_bundle, take_from_folder
from prefdesk.sync.lab import look_at_lab
from prefdesk.sync.presence import exchange_presence
from prefdesk.sync.relatedness import Admitted, Header, admit, read_header
from prefdesk.sync.report import StopReceiving, SyncReport
from prefdesk.sync.scrubbing import erasure_notes, spread_erasures
from prefdesk.sync.sending import Sender, lost_media_notes
from prefdesk.sync.shared_folder import SUBFOLDER_SIZE, SharedFolder
from prefdesk.system.files import clear_away, holding_lock, replacing, unlinked
from prefdesk.system.progress import Progress, in_stage, no_progress


def shared_folder(store: Store) -> Path | None:
    """The one that the window and the worker keep in step with."""
    folder = store.local(SHARED_FOLDER)
    return Path(folder) if folder else None


def set_shared_folder(store: Store, folder: Path | None) -> None:
    """A copied project shares from then on too."""
    wanted = folder and folder.expanduser().resolve()
    if wanted:
        copies.allow_sharing(store, has_held_work=_has_held_work(store, wanted))
    if wanted != shared_folder(store):
        store.set_local(SHARED_FOLDER, wanted and str(wanted))
        if (store.folder / REMOTE_RUNS).exists():  # nothing would bring them up to date
            clear_away(store.folder / REMOTE_RUNS)
        with (
            suppress(PrefdeskError, OSError),
            replacing(unlinked(store.folder / SHARED_NOTE)) as stream,
        ):
            json.dump(wanted and str(wanted), stream)


def unsent_labels(store: Store) -> int:
    """How many have not reached the shared folder. 0 if there is none."""
    folder = shared_folder(store)
    if not folder:
        return 0
    # Those of a bundle that is half taken are not in the ledger yet.
    return Ledger(store, str(folder)).unsent_labels(only_own=is_joining(store))


def sync(
    store: Store,
    place: Path | None,
    progress: Progress = no_progress,
    *,
    once: bool = False,
    mend: bool = False,
    merge: bool = False,
    move: bool = False,
    refill: bool = False,
) -> SyncReport:
    """With a folder, which becomes the shared one unless `once`, or from a bundle.

    Without a `place`, with the shared folder.
    """
    is_named = place is not None
    place = place or shared_folder(store)
    if place is None:
        raise PrefdeskError(f"{store.folder} has no shared folder yet: name one")
    place = place.expanduser().resolve()
    if place.is_file():
        return take_bundle(store, place, progress, merge=merge)
    if is_project(place):
        raise PrefdeskError(f"{place} is a project. Sync both projects with a folder apart")
    if is_named and not store.clock() and (lab := look_at_lab(place)).is_only_a_holder:
        raise PrefdeskError(f"{place} holds projects' folders, and is not one. {lab.way_to_join()}")
    consent = Consent(is_named, is_named and not once, move, merge, refill)
    is_made = _make_if_new(store, place, consent)
    report = exchange(store, place, progress, consent, mend=mend)
    if is_made:
        report.notes.append("The folder was not there, so it was made")
    return report


def exchange(
    store: Store,
    folder: Path,
    progress: Progress,
    consent: Consent = NO_CONSENT,
    *,
    quick: bool = False,
    mend: bool = False,
) -> SyncReport:
    """A `quick` one does not look again at subfolders that are full and were read.

    With `mend` every bundle is read again, which brings back media that the project has lost.
    """
    with holding_lock(store.folder / "sync.lock", lambda: progress(0, "Waiting for another sync")):
        finish_erasures(store)
        shared = shared_folder(store)
        if shared and copies.is_copy(store, shared) and folder == shared and not consent.named:
            raise Copied(store.folder, folder)
        if not folder.is_dir():
            raise PrefdeskError(f"{folder} is not there")
        ledger = Ledger(store, str(folder))
        report = SyncReport(str(folder))
        known = ledger.stamps()
        share = SharedFolder(folder, ledger.own_copy())
        full = _full_subfolders(folder, known) if quick else set()
        present = share.list_bundles(full)
        gone = [name for name in known.keys() - present if _subfolder_of(name) not in full]
        gone = [name for name in gone if not share.is_out_of_reach(name)]
        is_empty = not present and not full and not share.unreadable
        # A share that is not mounted looks just so.
        if is_empty and _has_held_work(store, folder) and not (consent.refill or consent.move):
            raise Emptied(folder)
        fresh = [name for name, stamp in present.items() if mend or known.get(name) != stamp]
        admitted = _admit(store, share, fresh, progress, consent, is_known=len(gone) < len(known))
        if consent.keep:
            set_shared_folder(store, folder)
            if shared and shared != folder:
                report.notes.append(f"The project no longer syncs with {shared}")
        _describe_folder(store, share, admitted, report, is_empty=is_empty)

        ledger.forget(gone)
        before = store.clock()
        sender = Sender(store, share, ledger, report, progress, sum(map(share.is_own, known)))
        try:
            damaged = take_from_folder(store, share, ledger, admitted.bundles, report, progress)
        except StopReceiving:
            sender.send(ledger.unsent(store.clock(), only_own=True))
            raise
        ledger.forget(lost := [name for name in damaged if name in known])
        report.notes += erasure_notes(store, before)
        clock = store.clock()
        sender.send(ledger.unsent(clock))
        ledger.mark_sent(clock)
        if admitted.has_merged and not report.sent:
            sender.write([])  # it names both projects' roots, which tells the other copies
        for name in filter(share.is_own, lost):  # all that it held has just been written anew
            clear_away(folder / name)
        if clock and folder == shared_folder(store):
            copies.note_work_in_shared_folder(store)
        spread_erasures(store, share, present, report, progress, thorough=not quick)
        if folder == shared_folder(store) and store.batches():
            exchange_presence(store, share.own_folder)
    return report


def save_bundle(
    store: Store, path: Path, progress: Progress = no_progress, *, force: bool = False
) -> SyncReport:
    """The whole project as one file."""
    records = all_records(store.db)
    with Outputs(store.folder, "bundle", force).writing(path, is_empty=not records) as path:
        lost = write_bundle(store, records, path, in_stage(progress, "Writing"))
    return SyncReport(str(path), sent=len(records), notes=lost_media_notes(lost))


def _has_held_work(store: Store, folder: Path) -> bool:
    if folder == shared_folder(store) and copies.shared_folder_has_held_work(store):
        return True
    return bool(Ledger(store, str(folder)).stamps())


def _left_folder(store: Store, folder: Path, consent: Consent) -> Path | None:
    """The team's folder, if this sync would leave it without having been told to."""
    shared = shared_folder(store)
    if consent.keep and not consent.move and shared and shared != folder:
        return shared if _has_held_work(store, shared) else None
    return None


def _make_if_new(store: Store, folder: Path, consent: Consent) -> bool:
    """Says whether it made the folder. One that has held work and is missing may be unmounted."""
    if folder.exists() or not folder.parent.is_dir() or folder.suffix == ENDING:
        return False
    if left := _left_folder(store, folder, consent):
        raise OtherFolder(left, folder)
    is_new = folder != shared_folder(store) and not _has_held_work(store, folder)
    if not store.clock() or not (is_new or consent.refill or consent.move):
        return False
    rights.make_folder(folder)
    return True


def _full_subfolders(folder: Path, known: Mapping[str, str]) -> set[str]:
    sizes = Counter(_subfolder_of(name) for name, stamp in known.items() if stamp)
    full = (subfolder for subfolder, size in sizes.items() if subfolder and size >= SUBFOLDER_SIZE)
    return {subfolder for subfolder in full if (folder / subfolder).is_dir()}


def _admit(
    store: Store,
    share: SharedFolder,
    names: Sequence[str],
    progress: Progress,
    consent: Consent,
    *,
    is_known: bool,
) -> Admitted:
    """Refuses a folder that is not the project's, before anything is changed."""
    folder = share.folder
    headers: list[Header] = []
    for number, name in enumerate(names):
        progress(number / len(names), "Looking")
        headers.append(read_header(folder / name))
    headers += [Header(folder / name, error=error) for name, error in share.unreadable.items()]
    left = _left_folder(store, folder, consent)
    if left:
        try:
            admit(store, folder, headers, is_known=is_known, merge=False)
        except Unrelated:  # merging with the project there is reason enough to move
            if not consent.merge:
                raise
        else:
            raise OtherFolder(left, folder)
    admitted = admit(store, folder, headers, is_known=is_known, merge=consent.merge)
    if admitted.has_merged:
        note_newcomer(store)
    return admitted


def _describe_folder(
    store: Store, share: SharedFolder, admitted: Admitted, report: SyncReport, *, is_empty: bool
) -> None:
    subfolders = {header.path.relative_to(share.folder).parts[0] for header in admitted.unrelated}
    report.unrelated = sorted(subfolders)
    if is_empty and not store.clock():
        report.notes.append("No team's work is in this folder yet")
    elif is_empty and share.folder == shared_folder(store):
        report.notes += filter(None, [rights.closed_folder_warning(share.folder)])


def _subfolder_of(name: str) -> str:
    return name.rpartition("/")[0]
