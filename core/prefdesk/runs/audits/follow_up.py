"""Asking for more labels on audits that look worse, out of their reserves."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from prefdesk.errors import Cancelled, PrefdeskError
from prefdesk.runs.audits import reserve
from prefdesk.runs.audits.reserve import ReservedPair, read_reserve
from prefdesk.runs.audits.review import AuditReview, FollowUp, review_audits
from prefdesk.runs.remote.syncing import RunSync
from prefdesk.runs.replies import cancel_if_waiting, with_media_in
from prefdesk.runs.state.folder import RunFolder, made_file, run_paths
from prefdesk.store.queries.audit_labels import is_live, runs_labelled_since
from prefdesk.store.queries.run_names import read_run_id
from prefdesk.store.store import Store
from prefdesk.sync import exchange
from prefdesk.sync.report import SyncReport
from prefdesk.system.progress import Progress, no_progress

_FOLLOWED = "audits_followed"  # a local key: the clock up to which labels have been acted on


def follow_audits(run: RunFolder, store: Store) -> AuditReview:
    """Reviews a run's audits, and puts any further pairs that they need before the annotators.

    If that cannot be done now, the review still has its `follow_up`.
    """
    review = review_audits(run, store)
    # The project may be only for reading, or busy with another import.
    with suppress(PrefdeskError, OSError, Cancelled):
        while review.follow_up:
            _send(run, store, review.follow_up)
            review = review_audits(run, store)
    return review


def follow_new_labels(store: Store) -> bool:
    """Follows the audits of each run that has had labels since the last call, in any process.

    Says whether that added to the project.
    """
    paths = [path for path in run_paths(store.folder) if (path / reserve.FOLDER).is_dir()]
    if not paths:
        return False
    clock = store.clock()
    labelled = runs_labelled_since(store, store.local(_FOLLOWED) or 0)
    is_done = bool(labelled)
    for path in (path for path in paths if labelled and read_run_id(path) in labelled):
        with suppress(PrefdeskError, OSError), RunFolder(path) as run:
            is_done &= not follow_audits(run, store).follow_up
    if is_done:
        with suppress(PrefdeskError, OSError):
            store.set_local(_FOLLOWED, clock)
    return bool(labelled) and store.clock() > clock


def sync_and_follow(
    store: Store, place: Path | None, progress: Progress = no_progress, **flags: bool
) -> SyncReport:
    """As `exchange.sync`, with runs' updates and the pairs that the received labels call for."""
    report = exchange.sync(store, place, progress, **flags)
    if follow_new_labels(store):
        report.notes.append("An audit looks worse, so its run asks for more labels")
        if Path(report.folder).is_dir():
            report.sent += exchange.sync(store, place, once=flags.get("once", False)).sent
    RunSync(store.folder)(store, report, progress)
    return report


def reserved_pairs(run: RunFolder, store: Store, places: Mapping[int, range]) -> list[ReservedPair]:
    """Those at these places of each step's reserve, unless their tasks have left the project."""
    found = (each for step, some in places.items() for each in read_reserve(run, step, some))
    return [each for each in found if is_live(store, each.pair.task)]


def _send(run: RunFolder, store: Store, follow_up: FollowUp) -> None:
    """The import comes first and can be repeated, so a kill or a second process does no harm."""
    # Only now, so that the window starts without the readers.
    from prefdesk.formats.read.importing import import_lines

    chosen = reserved_pairs(run, store, follow_up.places)
    lines = [
        with_media_in(lambda name: made_file(run.path, Path(name).name), each.line)
        for each in chosen
        if each.pair.own != each.pair.start
    ]
    import_lines(store, lines, f"more audit pairs of {run.name}", progress=cancel_if_waiting)
    run.release_reserve(follow_up.places, [each.pair for each in chosen], follow_up.reason)
