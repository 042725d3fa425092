"""Deleting a run, bringing it back, and giving back its room."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from prefdesk.domain.content import Json
from prefdesk.errors import BadFields, PrefdeskError
from prefdesk.runs.housekeeping import note_rename, require_inactive, retire_name
from prefdesk.runs.scheduler.permits import job_owner
from prefdesk.runs.scheduler.run_names import name_problem
from prefdesk.runs.state import links
from prefdesk.runs.state.deleted import (
    DeletedRun,
    deleted_runs,
    find_deleted,
    move_to_deleted,
    remove_expired,
)
from prefdesk.runs.state.folder import (
    RunFolder,
    read_status,
    read_statuses,
    readable_runs,
    run_path,
    users_of,
)
from prefdesk.runs.state.status import Status
from prefdesk.store.queries.run_names import close_requests, closed_runs, read_run_id, set_closed
from prefdesk.store.store import Store
from prefdesk.system.files import discard, move, size_of
from prefdesk.system.launchers import launcher_or_local


def delete_run(project: Path, name: str, *, now: bool = False) -> DeletedRun | None:
    """Closes its open requests. The replies and labels that it brought stay.

    It can be brought back for some days, unless it goes `now`, which gives None.
    """
    path = run_path(project, name)
    if users := [user.name for user in users_of(project, name)]:
        which = "those" if users[1:] else "that"
        raise PrefdeskError(f"{name} is needed by {', '.join(users)}: delete {which} first")
    with suppress(PrefdeskError), RunFolder(path) as run:
        run.end("stopped", ["queued"])
    require_inactive(path, "deleted")
    status = read_status(path)
    _cancel_pending_job(project, status)
    others = [other for other in read_statuses(project) if other.name != status.name]
    names = {status.name, *status.former} - {other.name for other in others if not other.id}
    retire_name(project, name)
    if now:
        discard(path)
        deleted = None
    else:
        _note_what_to_restore(path, others, names)
        deleted = move_to_deleted(path)
    # A run's folder that was copied by hand has the id of the original.
    if not (status.id and any(other.id == status.id for other in others)):
        with Store(project) as store:
            close_requests(store, status.id, names)
    for run in readable_runs(project):
        links.unlink(run, status.name, status.identity)
    remove_expired(project)
    return deleted


def _cancel_pending_job(project: Path, status: Status) -> None:
    """The worker would, but not once the run has gone. A copy leaves the original's job alone."""
    if status.job and status.job["owner"] == job_owner(project):
        launcher = launcher_or_local(status.job["launcher"])
        job = status.launched_job(project / "runs" / status.name)
        with suppress(PrefdeskError):  # a job that starts without its run ends at once
            if launcher.status(job).state == "pending":
                launcher.stop(job)


def undelete_run(project: Path, name: str, new_name: str | None = None) -> str:
    """Brings back the latest deleted run of that name, with its open requests. Gives its name."""
    deleted = find_deleted(project, name)[0]
    statuses = read_statuses(project)
    target = project / "runs" / (deleted.name if new_name is None else new_name)
    _require_free(project, deleted.name if new_name is None else new_name, statuses)
    note = read_status(deleted.path).deletion or {}
    _require_needs(project, deleted, note.get("needs", ()))
    with Store(project) as store:
        # First, so that a failure leaves a deleted run, which can be brought back again.
        run_id = read_run_id(deleted.path)
        set_closed(store, {run_id: 0} if run_id else note.get("closed", {deleted.name: 0}))
    move(deleted.path, target)
    with suppress(PrefdeskError):  # a damaged run comes back as it is
        _mend_links(target, note.get("links", {}), statuses)
        with RunFolder(target) as run:
            run.update(deletion=None)
            run.add_event(run.recorded_status().step, "undeleted", "Deleted, and brought back")
            if target.name != deleted.name:
                note_rename(run, deleted.name)
    names = {status.identity: status.name for status in read_statuses(project)}
    for run in readable_runs(project):
        links.relink(run, names)
    return target.name


def purge_runs(project: Path, names: Sequence[str] | None = None) -> Json:
    """Removes deleted runs for good: the named ones, or all. Gives their names and bytes."""
    chosen = deleted_runs(project) if names is None else [_only(project, name) for name in names]
    sizes = {run: size_of(run.path) for run in chosen}
    for run in sizes:
        discard(run.path)
    return {"runs": [run.name for run in sizes], "bytes": sum(sizes.values())}


def _only(project: Path, name: str) -> DeletedRun:
    first, *others = found = find_deleted(project, name)
    if others:
        folders = ", ".join(run.path.name for run in found)
        raise PrefdeskError(f"Several deleted runs are named {name!r}: choose from {folders}")
    return first


def _note_what_to_restore(path: Path, others: Sequence[Status], names: set[str]) -> None:
    """Other runs may be renamed or deleted meanwhile, and their names given out again."""
    with Store(path.parent.parent) as store:
        closed = closed_runs(store)
    with suppress(PrefdeskError, FileNotFoundError), RunFolder(path) as run:  # it may be damaged
        linked = links.linked_runs(run, others)
        note = {
            "links": linked,
            "needs": [identity for name, identity in linked.items() if name in run.needs],
            "closed": {name: closed.get(name, 0) for name in names},
        }
        run.update(deletion=note, round_due=False)


def _require_free(project: Path, name: str, statuses: Sequence[Status]) -> None:
    if problem := name_problem(name, statuses, project).get("name"):
        raise BadFields({"name": f"{problem}. Bring it back under another name"})
    if (project / "runs" / name).exists():
        raise BadFields({"name": f"{project / 'runs' / name} is in the way"})


def _require_needs(project: Path, deleted: DeletedRun, needs: Sequence[str]) -> None:
    for other in deleted_runs(project) if needs else ():
        if read_status(other.path).identity in needs:
            raise PrefdeskError(
                f"{deleted.name} needs {other.name}, which was deleted too: bring that back first"
            )


def _mend_links(path: Path, linked: dict[str, str], statuses: Sequence[Status]) -> None:
    """Points each name at the run that it meant, and never at a later one of that name."""
    names = {status.identity: status.name for status in statuses}
    renames = {}
    for old, identity in linked.items():
        if identity not in names:
            with RunFolder(path) as run:
                links.unlink(run, old, identity)
        renames[old] = names.get(identity, f"{old} (deleted)")
    pending = {old: new for old, new in renames.items() if old != new}
    while pending:
        # A name is taken only once it has been left. Runs that swapped names need a third.
        ready = [old for old, new in pending.items() if new not in pending]
        if ready:
            old = ready[0]
            new = pending.pop(old)
        else:
            old, final = pending.popitem()
            new = f"{old} (renamed)"
            pending[new] = final
        with RunFolder(path) as run:
            links.follow_rename(run, old, new)
