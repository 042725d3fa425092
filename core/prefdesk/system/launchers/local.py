"""The `local` launcher: a detached process on this machine, one run to a device."""

import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from prefdesk.system import hardware
from prefdesk.system.gpu_locks import GpuLocks
from prefdesk.system.launchers import (
    JobHandle,
    JobRequest,
    JobStatus,
    LaunchedJob,
    Launcher,
    NoCapacity,
)
from prefdesk.system.processes import (
    is_held,
    kill_leftovers,
    kill_marked,
    kill_tree,
    start_detached,
)

# In a run's folder. Its process holds this while it lives, which a reused process id cannot fake.
ALIVE_LOCK = "alive.lock"


class LocalLauncher(Launcher):
    """Its jobs are never pending: a run waits in the project's queue until a device is free."""

    def __init__(self) -> None:
        self._children: dict[Path, subprocess.Popen[bytes]] = {}
        self._busy: set[str] = set()
        self._gpu_locks = GpuLocks()

    def devices(self) -> Sequence[hardware.Device]:
        return hardware.devices()

    def start(self, request: JobRequest) -> JobHandle:
        devices = self._gpu_locks.take(request.device, request.processes, self._busy)
        if not devices:
            if hardware.places(request.device, request.processes, self._busy):
                raise NoCapacity("waiting for a GPU that another project is using")
            raise NoCapacity
        child = start_detached(request.command(devices), request.log, request.folder)
        self._children[request.folder] = child
        self._busy.update(devices)
        return {"pid": child.pid, "started": _start_time(child.pid), "devices": devices}

    def status(self, job: LaunchedJob) -> JobStatus:
        child = self._children.get(job.folder)
        if child:
            return JobStatus("running" if child.poll() is None else "ended")
        if is_held(job.folder / ALIVE_LOCK) or _is_starting(job):
            return JobStatus("running")
        return JobStatus("unknown")

    def stop(self, job: LaunchedJob) -> None:
        # Not the handle's id: in a venv on Windows, that process only starts the one that trains.
        if job.pid:
            kill_tree(job.pid)

    def reserve(self, jobs: Sequence[LaunchedJob]) -> None:
        self._busy = {name for job in jobs for name in job.devices or job.handle.get("devices", ())}
        self._gpu_locks.keep(self._busy)

    def clean_up(self, job: LaunchedJob) -> None:
        child = self._children.pop(job.folder, None)
        if child:
            kill_leftovers(child.pid)
        kill_marked(job.folder)


def _is_starting(job: LaunchedJob) -> bool:
    """Whether an earlier worker's child lives, and has yet to take its lock and claim the run."""
    started = job.handle.get("started")
    return not job.pid and started is not None and started == _start_time(job.handle["pid"])


def _start_time(pid: int) -> float | None:
    """Tells a process from a later one with its id. None once it has ended."""
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        if process.status() != psutil.STATUS_ZOMBIE:
            return process.create_time()
    return None
