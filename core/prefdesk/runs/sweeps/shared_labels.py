"""All runs of a sweep read the project as it stood when the first of them began."""

from contextlib import suppress
from pathlib import Path

import filelock

from prefdesk.errors import PrefdeskError
from prefdesk.runs.state.folder import RunFolder, readable_runs
from prefdesk.store.past import require_same_past
from prefdesk.store.store import Store
from prefdesk.system.files import replacing


def sweep_lock(project: Path) -> filelock.BaseFileLock:
    """Held while a sweep is queued, and while its first run fixes what all of them see."""
    (project / "runs").mkdir(exist_ok=True)
    return filelock.FileLock(project / "runs" / ".sweep.lock")


def starting_clock(run: RunFolder, store: Store) -> int:
    """The project's clock as a run that is about to start will see it. An empty project's is 0."""
    status = run.recorded_status()
    if status.sweep and status.clock is None:
        with sweep_lock(run.project):
            _share_clock(run, store)
        status = run.recorded_status()
    return store.clock() if status.clock is None else status.clock


def _share_clock(run: RunFolder, store: Store) -> None:
    """Gives the sweep's clock to each of its runs that has none, with the hash of those records.

    A run that has one already decides it: another may have started a moment ago, or this one may
    have been deleted at the time.
    """
    sweep = run.recorded_status().sweep
    clocks = {}
    for other in readable_runs(run.project):
        status = other.recorded_status()
        if status.sweep == sweep:
            clocks[other.path] = status.clock
    first = next((path for path, clock in clocks.items() if clock is not None), run.path)
    clock = clocks.get(first)
    if clock is None:
        clock = store.clock()
        (first / "past.txt").unlink(missing_ok=True)  # of a start that was killed here
        require_same_past(store, clock, first / "past.txt")
    past = (first / "past.txt").read_text(encoding="utf-8")
    for path in (path for path in clocks if clocks[path] is None):
        # One that is renamed or deleted just now gets it when it starts.
        with suppress(PrefdeskError, OSError), RunFolder(path) as other:
            with replacing(path / "past.txt") as stream:
                stream.write(past)
            other.update(clock=clock)
