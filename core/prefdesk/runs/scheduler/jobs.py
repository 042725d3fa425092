"""The worker's side of the launchers: starting runs' jobs, and following each to its end."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import filelock

from prefdesk.errors import PrefdeskError
from prefdesk.interpreter.command import training_command
from prefdesk.interpreter.compatibility import examine_python
from prefdesk.runs.scheduler.approval import withdraw_spent_permits
from prefdesk.runs.scheduler.permits import job_owner
from prefdesk.runs.state.folder import DISK_FULL, RunFolder, read_statuses
from prefdesk.runs.state.status import Status, StoredJob
from prefdesk.runs.sweeps.shared_labels import sweep_lock
from prefdesk.system import hardware
from prefdesk.system.files import is_disk_full
from prefdesk.system.launchers import (
    LOCAL,
    JobHandle,
    JobRequest,
    JobStatus,
    LaunchedJob,
    Launcher,
    NoCapacity,
    launcher_or_local,
    place_name,
    require_launcher,
)

_RUNNING = JobStatus("running")


@dataclass
class _TrackedJob:
    launcher: Launcher
    job: LaunchedJob
    attempt: int
    may_stop: bool = True
    status: JobStatus = _RUNNING


class JobTracker:
    """The live jobs of a project's runs, by run name, whichever worker started them."""

    def __init__(self, project: Path) -> None:
        self._project = project
        self._launchers: dict[str, Launcher] = {}
        self._jobs: dict[str, _TrackedJob] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._jobs

    def __len__(self) -> int:
        return len(self._jobs)

    def reap(self) -> None:
        """Asks after every job, and records the end of those that are over."""
        for name, tracked in list(self._jobs.items()):
            with suppress(PrefdeskError, OSError):  # its scheduler may answer next time
                tracked.status = tracked.launcher.status(tracked.job)
            if tracked.status.is_alive:
                continue
            del self._jobs[name]
            if tracked.may_stop:
                with suppress(PrefdeskError, OSError):
                    tracked.launcher.clean_up(tracked.job)
            with suppress(PrefdeskError, OSError), RunFolder(tracked.job.folder) as run:
                _record_end(run, tracked)
            withdraw_spent_permits(self._project)

    def track(self, statuses: Sequence[Status]) -> None:
        """Adopts the jobs that an earlier worker left, and tells each launcher of its own."""
        for status in statuses:
            job = status.launched_job(self._project / "runs" / status.name)
            if status.name in self._jobs:
                tracked = self._jobs[status.name]
                tracked.job = replace(job, handle=tracked.job.handle)
            elif status.job or status.pid or status.lost:
                self._adopt(job, status)
        for launcher in self._launchers.values():
            launcher.reserve([t.job for t in self._jobs.values() if t.launcher is launcher])

    def require_devices(self, run: RunFolder) -> None:
        name = run.recipe.get("launcher", LOCAL)
        require_launcher(name)
        device = run.recipe["device"]
        processes = run.recipe.get("processes", 1)
        if not hardware.can_place(device, processes, self._launcher(name).devices()):
            raise PrefdeskError(f"{place_name(name)} has no {device} for each of its processes")

    def start(self, run: RunFolder, attempt: int) -> str:
        """Gives why the run must wait, if its launcher has no room for it and says why."""
        name = run.recipe.get("launcher", LOCAL)
        launcher = self._launcher(name)
        request = _job_request(run)
        try:
            if request.sweep and launcher.takes_arrays:
                self._start_array(name, request)
            else:
                self._record_start(run, name, launcher.start(request), attempt)
        except NoCapacity as why:
            return str(why)
        return ""

    def supervise(self, run: RunFolder, status: Status) -> None:
        """Shows why a job is pending, and stops one that is overdue or no longer wanted."""
        tracked = self._jobs[run.name]
        is_pending = tracked.status.state == "pending"
        is_wanted = status.active and status.attempt == tracked.attempt
        is_overdue = status.pid and status.stop_by and time.time() > status.stop_by
        if tracked.may_stop and (is_overdue or (is_pending and not is_wanted)):
            with suppress(PrefdeskError, OSError):  # it is tried again at the next pass
                tracked.launcher.stop(tracked.job)
        elif is_pending and status.state == "running":  # it may have been killed and requeued
            run.requeue(tracked.status.restarts)
        elif is_wanted and status.state == "queued":
            phase = _pending_phase(tracked.status) if is_pending else ""
            if phase != status.phase:
                run.update(["queued"], phase=phase)

    def _start_array(self, name: str, first: JobRequest) -> None:
        """Starts all runs of its sweep that are ready, and need the same launcher and devices."""
        try:
            with sweep_lock(self._project).acquire(timeout=0):
                statuses = read_statuses(self._project)
        except filelock.Timeout:  # the rest of the sweep may be on its way
            raise NoCapacity from None
        unfinished = {s.name for s in statuses if s.active or s.state == "paused"}
        members: list[tuple[JobRequest, int]] = []
        for status in statuses:
            if status.sweep != first.sweep or status.state != "queued" or status.name in self:
                continue
            with suppress(PrefdeskError), RunFolder(first.folder.with_name(status.name)) as run:
                request = _job_request(run)
                if _resources(request) == _resources(first) and not run.needs & unfinished:
                    members.append((request, status.attempt))
        if not members:
            return
        try:
            handles = self._launcher(name).start_array([request for request, _ in members])
        except PrefdeskError as error:
            for request, attempt in members:
                with RunFolder(request.folder) as run:
                    run.end("failed", ["queued"], attempt, error=f"It could not start: {error}")
            return
        for (request, attempt), handle in zip(members, handles, strict=True):
            with suppress(PrefdeskError, OSError), RunFolder(request.folder) as run:
                self._record_start(run, name, handle, attempt)

    def _record_start(self, run: RunFolder, name: str, handle: JobHandle, attempt: int) -> None:
        job = LaunchedJob(run.path, handle)
        self._jobs[run.name] = _TrackedJob(self._launcher(name), job, attempt)
        owner = job_owner(self._project)
        stored = StoredJob(launcher=name, handle=handle, attempt=attempt, owner=owner)
        with suppress(PrefdeskError, OSError):  # it has started, and this worker knows of it
            run.update(["queued", "running"], job=stored)

    def _adopt(self, job: LaunchedJob, status: Status) -> None:
        """A run with no stored job was started by an earlier release, and so on this machine."""
        stored = status.job
        name = stored["launcher"] if stored else LOCAL
        # A local job is found by its folder. Another's handle may have come with a copy.
        may_stop = not stored or name == LOCAL or stored["owner"] == job_owner(self._project)
        attempt = stored["attempt"] if stored else status.attempt
        self._jobs[status.name] = _TrackedJob(self._launcher(name), job, attempt, may_stop)

    def _launcher(self, name: str) -> Launcher:
        if name not in self._launchers:
            self._launchers[name] = launcher_or_local(name)
        return self._launchers[name]


def _job_request(run: RunFolder) -> JobRequest:
    path = run.path
    recipe = run.recipe

    def command(devices: Sequence[str]) -> list[str]:
        examine_python().require()  # again: it may have waited for days
        return training_command("run", path, ",".join(devices))

    return JobRequest(
        path,
        run.log,
        recipe,
        recipe["device"],
        recipe.get("processes", 1),
        command,
        recipe.get("machines", 1),
        run.recorded_status().sweep,
        partial(training_command, "follow", path),
    )


def _resources(request: JobRequest) -> tuple[object, ...]:
    return request.recipe.get("launcher"), request.device, request.processes, request.machines


def _pending_phase(status: JobStatus) -> str:
    return f"its job is pending: {status.reason}" if status.reason else "its job is pending"


def _record_end(run: RunFolder, tracked: _TrackedJob) -> None:
    allocation = run.recorded_status().allocation
    if allocation and allocation["job"] == tracked.job.handle.get("id"):  # the job had begun
        status = run.recorded_status()
        if tracked.status.state == "unknown":  # it was taken away, so another is submitted
            run.requeue()
        elif status.requeueing or not status.stop_by:
            error = f"{tracked.status.reason}."
            run.end("interrupted", ["queued", "running"], tracked.attempt, error=error)
    run.record_death()
    if tracked.status.state == "ended" and run.recorded_status().state == "queued":
        run.end("failed", ["queued"], tracked.attempt, error=_why_not_begun(run, tracked.status))
    if run.recorded_status().job:
        run.update(job=None)


def _why_not_begun(run: RunFolder, status: JobStatus) -> str:
    if is_disk_full(run.path):
        return DISK_FULL
    if status.reason:
        return f"Its job ended before it began: {status.reason}"
    log = run.log.read_text(encoding="utf-8", errors="replace") if run.log.exists() else ""
    last_line = log.strip().rpartition("\n")[2]
    return (
        f"The training interpreter could not start it: {last_line}. "
        "`prefdesk doctor` says how to set training up."
    )
