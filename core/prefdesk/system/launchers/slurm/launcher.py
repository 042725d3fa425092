"""The `slurm` launcher. `runs/scheduler/slurm_task.py` is its other half, on the job's nodes."""

import os
import re
import shutil
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from prefdesk.errors import PrefdeskError
from prefdesk.system import hardware
from prefdesk.system.files import clear_away
from prefdesk.system.launchers import JobHandle, JobRequest, JobStatus, LaunchedJob, Launcher
from prefdesk.system.launchers.slurm import controller
from prefdesk.system.launchers.slurm.profiles import SlurmProfile, find_profile
from prefdesk.system.settings import data_folder
from prefdesk.system.subprocesses import append_to_log

# Holds the job's id in its training processes, which then need not ask Slurm whether it lives.
JOB_VARIABLE = "PREFDESK_SLURM_JOB"
_PENDING = ("PENDING", "REQUEUED", "REQUEUE_HOLD", "REQUEUE_FED", "RESV_DEL_HOLD", "SPECIAL_EXIT")
_TAKEN_AWAY = ("PREEMPTED", "NODE_FAIL")  # and not requeued by Slurm, so it is submitted again
_ENDED = ("BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "OUT_OF_MEMORY", "TIMEOUT")
_REASONS = {
    "Priority": "jobs of higher priority are ahead",
    "Resources": "the nodes that it needs are busy",
    "BeginTime": "its start time has not come",
    "JobHeldUser": "it is held",
    "JobHeldAdmin": "it is held by an administrator",
    "PartitionTimeLimit": "its time limit is above the partition's",
    "PartitionNodeLimit": "the partition does not allow that many nodes",
    "PartitionConfig": "the partition cannot give what it asks for",
    "PartitionDown": "the partition is down",
}


class SlurmLauncher(Launcher):
    """Submits runs with one of the user's profiles. A job's handle does not depend on it."""

    takes_arrays = True

    def __init__(self, profile: str = "") -> None:
        self._profile_name = profile
        self._cancelled_at: dict[str, float] = {}

    def devices(self) -> Sequence[hardware.Device]:
        profile = self._profile_or_default()
        kind = f", {profile.gpu_type}" if profile.gpu_type else ""
        gpus = (hardware.Device(f"cuda:{n}", f"GPU {n}{kind}") for n in range(profile.gpus))
        return *gpus, hardware.CPU

    def defaults(self, device: str) -> Mapping[str, Any]:
        profile = self._profile_or_default()
        processes = len(hardware.candidates(device, self.devices()))
        return {"machines": profile.nodes, "processes": max(processes, 1)}

    def require_ready(self) -> None:
        find_profile(self._profile_name)
        if not (shutil.which("sbatch") and shutil.which("srun")):
            raise PrefdeskError("this machine has no sbatch and srun: queue it on a login node")

    def start(self, request: JobRequest) -> JobHandle:
        return self.start_array([request])[0]

    def start_array(self, requests: Sequence[JobRequest]) -> list[JobHandle]:
        from prefdesk.system.launchers.slurm.submitting import submit

        self.require_ready()
        on_gpus = hardware.device_kind(requests[0].device, self.devices()) == "cuda"
        # Not in the project, where others could change the script and the pickle that a job runs.
        _submissions().mkdir(parents=True, exist_ok=True)
        folder = Path(mkdtemp(dir=_submissions()))
        try:
            ids = submit(requests, find_profile(self._profile_name), on_gpus, folder)
        except PrefdeskError:
            clear_away(folder)
            raise
        return [{"id": each, "user": folder.stat().st_uid, "files": folder.name} for each in ids]

    def status(self, job: LaunchedJob) -> JobStatus:
        job_id = _job_id(job)
        if os.environ.get(JOB_VARIABLE) == job_id:
            return JobStatus("running")
        listed = controller.listed_job(job_id, job.handle["user"])
        if listed and listed.state in _PENDING:
            words = _REASONS.get(listed.reason)
            reason = f"{words} ({listed.reason})" if words else listed.reason
            return JobStatus("pending", reason, listed.restarts)
        if listed and listed.state in _TAKEN_AWAY:
            return JobStatus("unknown", f"Slurm's job {job_id} is {listed.state}")
        if listed and listed.state not in _ENDED:
            return JobStatus("running")
        ending = f"is {listed.state}" if listed else "is no longer listed"
        last_line = _output(job)[-1:] if not listed or listed.state == "FAILED" else []
        return JobStatus("ended", ". ".join([f"Slurm's job {job_id} {ending}", *last_line]))

    def stop(self, job: LaunchedJob) -> None:
        job_id = _job_id(job)
        last = self._cancelled_at.get(job_id)
        if last is None or time.monotonic() - last > controller.POLL_SECONDS:
            self._cancelled_at[job_id] = time.monotonic()
            controller.slurm_command("scancel", job_id)

    def clean_up(self, job: LaunchedJob) -> None:
        """Moves what the set-up lines and Slurm printed to the run's log."""
        with suppress(OSError), append_to_log(job.folder / "log.txt") as log:
            log.writelines(f"{line}\n".encode() for line in _output(job, with_slurms=True))
        folder = _files(job)
        for path in folder.glob(f"{_job_id(job)}_*"):
            clear_away(path)
        if not any(folder.glob("*_submitted.pkl")):  # of the array's other jobs
            clear_away(folder)

    def _profile_or_default(self) -> SlurmProfile:
        """Another user's run can be looked at without their profile."""
        try:
            return find_profile(self._profile_name)
        except PrefdeskError:
            return SlurmProfile()


def _submissions() -> Path:
    return data_folder().absolute() / "slurm"


def _job_id(job: LaunchedJob) -> str:
    """Checks the whole handle, since run.db may have come from someone else."""
    handle = job.handle
    text = f"{handle.get('id')} {handle.get('user')} {handle.get('files')}"
    if not re.fullmatch(r"\d+(_\d+)? \d+ \w+", text, re.ASCII):
        raise PrefdeskError(f"{job.folder.name} has no valid record of its Slurm job")
    return str(handle["id"])


def _files(job: LaunchedJob) -> Path:
    return _submissions() / str(job.handle["files"])


def _output(job: LaunchedJob, *, with_slurms: bool = False) -> list[str]:
    """The lines that the job printed outside its training processes, but for submitit's own."""
    noise = ("submitit ",) if with_slurms else ("submitit ", "srun: ", "slurmstepd")
    lines = []
    for path in sorted(_files(job).glob(f"{_job_id(job)}_*_log.out")):
        with suppress(OSError):
            lines += path.read_text(encoding="utf-8", errors="replace").splitlines()
    return [line for line in lines if line.strip() and not line.startswith(noise)]
