"""A sweep as a whole: finding its runs, and stopping, resuming or waiting for them."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from prefdesk.errors import PrefdeskError, suggest
from prefdesk.runs.scheduler import queue
from prefdesk.runs.state.folder import read_statuses
from prefdesk.runs.state.status import State, Status
from prefdesk.runs.state.status_cache import StatusCache


def sweeps_of(statuses: Sequence[Status]) -> dict[str, list[Status]]:
    """Each sweep's runs, by its name. Both are in the order of `statuses`."""
    sweeps: dict[str, list[Status]] = {}
    for status in statuses:
        if status.sweep:
            sweeps.setdefault(status.sweep, []).append(status)
    return sweeps


def sweep_progress(runs: Sequence[Status]) -> str:
    """How many are in each state."""
    counts = Counter(run.state for run in runs)
    order: tuple[State, ...] = (
        "failed",
        "interrupted",
        "running",
        "done",
        "queued",
        "paused",
        "stopped",
    )
    return ", ".join(f"{counts[state]:,} {state}" for state in order if counts[state])


def is_sweep(project: Path, name: str) -> bool:
    statuses = read_statuses(project)
    return name in sweeps_of(statuses) and all(status.name != name for status in statuses)


def sweep_runs(statuses: Sequence[Status], sweep: str) -> list[Status]:
    sweeps = sweeps_of(statuses)
    if sweep not in sweeps:
        raise PrefdeskError(f"No sweep is named {sweep!r}: {suggest(sweep, sweeps)}")
    return sweeps[sweep]


def latest_rounds(runs: Sequence[Status], statuses: Sequence[Status]) -> list[Status]:
    """Each run, or the last of those that went on from it with a retrained reward."""
    by_name = {status.name: status for status in statuses}
    found = []
    for status in runs:
        while status.successor in by_name:
            status = by_name[status.successor]
        found.append(status)
    return found


def stop_sweep(project: Path, sweep: str, *, pausing: bool = False) -> list[str]:
    """Asks its unfinished runs to stop or pause, and gives their names. It does not wait."""
    statuses = read_statuses(project)
    runs = latest_rounds(sweep_runs(statuses, sweep), statuses)
    unfinished = [run for run in runs if run.active or (run.state == "paused" and not pausing)]
    if not unfinished:
        raise PrefdeskError(f"No run of {sweep} is queued or running")
    # The queued go first, or one of them would start on the device that a stop frees.
    for run in sorted(unfinished, key=lambda run: run.state == "running"):
        with suppress(PrefdeskError):  # it has ended meanwhile
            queue.stop_run(project, run.name, pausing=pausing)
    return [run.name for run in unfinished]


def resume_sweep(project: Path, sweep: str) -> list[str]:
    """Queues again each of its runs that has not come to its end, and gives their names."""
    statuses = read_statuses(project)
    runs = latest_rounds(sweep_runs(statuses, sweep), statuses)
    names = [run.name for run in runs if run.resumable]
    if not names:
        raise PrefdeskError(f"No run of {sweep} is paused, stopped, interrupted or failed")
    refusals = []
    for name in names:
        try:
            queue.resume_run(project, name)
        except PrefdeskError as error:
            refusals.append(str(error))
    if refusals:
        resumed = f"{len(names) - len(refusals)} of {len(names)} runs were resumed."
        raise PrefdeskError("\n".join([resumed, *dict.fromkeys(refusals)]))
    return names


def wait_for_sweep(project: Path, sweep: str, timeout: float | None = None) -> None:
    names = [run.name for run in sweep_runs(read_statuses(project), sweep)]
    for _ in as_they_end(project, names, timeout=timeout):
        pass


def as_they_end(
    project: Path,
    names: Sequence[str],
    watch: Callable[[Status], None] = lambda _: None,
    timeout: float | None = None,
) -> Iterator[tuple[str, Status | None]]:
    """Waits, and gives each run's name with the status of its last round. A deleted run has none.

    `watch` is called with a run that is still at work.
    """
    start = time.monotonic()
    cache = StatusCache(project)
    identities = {status.name: status.identity for status in cache.read()}
    waiting = list(names)
    while True:
        statuses = queue.list_runs(project, cache)
        by_identity = {status.identity: status for status in statuses}  # a rename keeps it
        unfinished = {}
        for name in waiting:
            run = by_identity.get(identities.get(name, ""))
            last = latest_rounds([run], statuses)[0] if run else None
            if last and (last.active or last.round_due):
                unfinished[name] = last
            else:
                yield name, last
        if not unfinished:
            return
        waiting = list(unfinished)
        watch(min(unfinished.values(), key=lambda status: status.state != "running"))
        if timeout is not None and time.monotonic() - start > timeout:
            raise TimeoutError(f"Not ended after {timeout} s: {', '.join(waiting)}")
        time.sleep(0.2)
