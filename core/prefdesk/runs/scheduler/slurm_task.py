"""A task of a Slurm job: it starts one training process, and answers Slurm's signals for it.

SIGUSR2 comes before the time limit, and SIGTERM with a pre-emption, a requeue or a cancel. On
either, the first task has the run save a checkpoint and go back to the queue. Tasks and windows
agree through run.db alone, since process ids and signals do not cross machines.
"""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from prefdesk.errors import PrefdeskError
from prefdesk.runs.state.folder import RunFolder
from prefdesk.runs.state.status import Allocation, Status
from prefdesk.store.sqlite.database import SHARE_MARKER
from prefdesk.system.launchers.slurm.controller import list_jobs, slurm_command
from prefdesk.system.launchers.slurm.launcher import JOB_VARIABLE
from prefdesk.system.processes import kill_tree
from prefdesk.system.subprocesses import NO_CONSOLE, append_to_log

_POLL_SECONDS = 0.5
_RECORD_SECONDS = 120  # for the worker to record a job that it has submitted
_SIGNALS = ("SIGUSR2", "SIGTERM")
# Slurm signals every process of a task. What a shell ignores, its children ignore too.
_IGNORING_SIGNALS = ("/bin/sh", "-c", 'trap "" USR2 TERM; exec "$@"', "sh")
_NO_PROGRESS = (
    "It made no step within its job's time limit, so it is not requeued. "
    "Raise `time` in the Slurm profile, and resume it."
)


def run_task(folder: str, commands: Sequence[list[str]], submitted_on: str) -> None:
    """`commands` has each rank's training command."""
    from submitit import JobEnvironment

    received: set[str] = set()
    for name in _SIGNALS:  # in place of submitit's handlers, which requeue without waiting
        signal.signal(signal.Signals[name], lambda n, _: received.add(signal.Signals(n).name))
    job = JobEnvironment()
    allocation = Allocation(
        job=job.job_id,
        nodes=os.environ["SLURM_JOB_NODELIST"],
        restarts=int(os.environ.get("SLURM_RESTART_COUNT", 0)),
    )
    os.environ[JOB_VARIABLE] = job.job_id
    os.environ.setdefault("OMP_NUM_THREADS", os.environ.get("SLURM_CPUS_PER_TASK", "1"))
    try:
        require_shared_project(Path(folder), submitted_on)
        with RunFolder(Path(folder)) as run:
            if job.global_rank:
                _follow(run, commands[job.global_rank], allocation, received)
            else:
                _lead(run, commands[0], allocation, received)
    except PrefdeskError as error:
        sys.exit(str(error))


def require_shared_project(run: Path, submitted_on: str) -> None:
    """Raises unless this node can use the run's databases. Call it before either is opened."""
    node = socket.gethostname()
    project = run.parent.parent
    for database in (project / "project.db", run / "run.db"):
        try:
            with database.open("rb") as stream:
                has_wal = stream.read(20)[18:] == b"\2\2"
        except OSError as error:
            raise PrefdeskError(
                f"The node {node} cannot read {database}: {error.strerror}. "
                "Keep the project on a file system that the nodes share."
            ) from None
        if has_wal and node != submitted_on:
            raise PrefdeskError(
                f"{submitted_on} uses the project as on a local disk, so {node} could damage it. "
                f"Close it everywhere, make an empty file {project / SHARE_MARKER}, and resume."
            )


def _lead(run: RunFolder, command: list[str], allocation: Allocation, received: set[str]) -> None:
    deadline = time.monotonic() + _RECORD_SECONDS
    while not (status := run.recorded_status()).job and status.active:
        if time.monotonic() > deadline:
            return
        time.sleep(_POLL_SECONDS)
    if not _is_wanted(status, allocation):
        return
    run.requeue(allocation["restarts"])  # if its last start was killed without warning
    run.update(["queued"], allocation=allocation, phase="")
    first_step = max(run.checkpoints(), default=status.step)

    def pass_on_signals(process: int) -> None:
        if received:
            run.ask_to_requeue()
            stop_by = run.recorded_status().stop_by
            if stop_by and time.time() > stop_by:
                kill_tree(process)

    code = _train(run, command, pass_on_signals)
    after = run.recorded_status()
    if not _is_wanted(after, allocation):
        return
    if not received:
        raise PrefdeskError(f"Its training process ended with status {code}: see the run's log")
    run.requeue(allocation["restarts"] + 1)
    if received == {"SIGUSR2"} and after.step <= first_step:
        run.end("interrupted", ["queued"], error=_NO_PROGRESS)
    elif run.recorded_status().state == "queued":
        _requeue_job(allocation["job"])


def _follow(run: RunFolder, command: list[str], allocation: Allocation, received: set[str]) -> None:
    """Starts once the first task's process has claimed the run, in this start of the job."""
    deadline = time.monotonic() + _RECORD_SECONDS
    while (status := run.recorded_status()).allocation != allocation or status.state == "queued":
        is_over = time.monotonic() > deadline and not _is_wanted(status, allocation)
        if received or is_over or not status.active:
            return
        time.sleep(_POLL_SECONDS)
    if status.state == "running" and _train(run, command, lambda _: None) and not received:
        error = "One of its processes was killed, or its node ran out of memory."
        run.end("failed", ["running"], status.attempt, error=error)


def _is_wanted(status: Status, allocation: Allocation) -> bool:
    """Not if the run has ended, or was resumed and waits for another job."""
    job = status.job
    is_ours = job is not None and job["handle"].get("id") == allocation["job"]
    return status.active and is_ours and job is not None and job["attempt"] == status.attempt


def _train(run: RunFolder, command: list[str], watch: Callable[[int], None]) -> int:
    """Gives the process's exit status. `watch` is called with its id for as long as it lives."""
    with append_to_log(run.log) as log:
        process = subprocess.Popen(
            [*_IGNORING_SIGNALS, *command],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=subprocess.STDOUT,
            creationflags=NO_CONSOLE,
        )
    while True:
        with suppress(subprocess.TimeoutExpired):
            return process.wait(_POLL_SECONDS)
        with suppress(PrefdeskError):  # run.db may be busy, and the next look will do
            watch(process.pid)


def _requeue_job(job_id: str) -> None:
    """Unless Slurm is ending it already: it requeues that job itself, or it was cancelled."""
    listed = list_jobs(f"--jobs={job_id}").get(job_id)
    if listed and listed.state == "RUNNING":
        slurm_command(*_IGNORING_SIGNALS, "scontrol", "requeue", job_id)  # which signals us too
