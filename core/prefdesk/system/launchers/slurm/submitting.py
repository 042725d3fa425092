"""Submitting runs through submitit: one as a job, and several as a job array."""

import os
import shlex
import socket
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from prefdesk.errors import PrefdeskError
from prefdesk.system.launchers import JobRequest
from prefdesk.system.launchers.slurm.profiles import SlurmProfile
from prefdesk.system.registry import LazyImport

_TASK = LazyImport("prefdesk.runs.scheduler.slurm_task:run_task")


def submit(
    requests: Sequence[JobRequest], profile: SlurmProfile, on_gpus: bool, folder: Path
) -> list[str]:
    """The jobs' ids. The requests need the same resources, and submitit's files go in `folder`."""
    import submitit
    from submitit.core.utils import FailedJobError

    python = shlex.join([sys.executable, "-I" if sys.flags.isolated else "-P", "-X", "utf8"])
    executor = submitit.SlurmExecutor(folder, python=python)
    executor.update_parameters(**sbatch_parameters(requests[0], profile, on_gpus, folder))
    tasks = [
        (str(each.folder), _commands(each, on_gpus), socket.gethostname()) for each in requests
    ]
    # Without the variables of an allocation that we may be in, which the new job would inherit.
    configuration = {name: v for name, v in os.environ.items() if name == "SLURM_CONF"}
    try:
        with submitit.helpers.clean_env():
            os.environ.update(configuration)
            jobs = executor.map_array(_TASK, *zip(*tasks, strict=True))
    except FailedJobError as error:
        lines = (
            line.removeprefix("sbatch: ").removeprefix("error: ")
            for line in str(error).splitlines()
        )
        raise PrefdeskError(f"Slurm refused the job: {'; '.join(lines)}") from None
    return [job.job_id for job in jobs]


def sbatch_parameters(
    request: JobRequest, profile: SlurmProfile, on_gpus: bool, folder: Path
) -> dict[str, Any]:
    """A task for each of the run's processes, and no more GPUs or nodes than it uses."""
    gpus = ":".join(filter(None, [profile.gpu_type, str(request.processes)]))
    options = (option.removeprefix("--").partition("=") for option in profile.options)
    own = {name.replace("-", "_"): value or True for name, _, value in options}
    cpus = [f"--cpus-per-task={profile.cpus}"] if profile.cpus else []  # srun does not inherit it
    return {
        "job_name": request.sweep or request.folder.name,
        "partition": profile.partition or None,
        "account": profile.account or None,
        "time": profile.time or None,
        "mem": profile.memory or None,
        "nodes": request.machines,
        "ntasks_per_node": request.processes,
        "cpus_per_task": profile.cpus,
        "gpus_per_node": gpus if on_gpus else None,
        "signal_delay_s": profile.save_seconds,
        "wckey": None,
        "stderr_to_stdout": True,
        # The script outlasts a SIGTERM, so that the job lasts until its checkpoint is saved.
        "setup": ["set -e", *profile.setup, "set +e", "trap '' TERM"],
        "srun_args": ["--distribution=block", "--kill-on-bad-exit=1", "--wait=0", *cpus],
        "additional_parameters": own | {"requeue": True, "chdir": str(folder)},
    }


def _commands(request: JobRequest, on_gpus: bool) -> list[list[str]]:
    """By rank. Each task sees all the job's GPUs on its node, numbered from 0."""
    ranks = range(request.processes * request.machines)
    first, *others = (f"cuda:{rank % request.processes}" if on_gpus else "cpu" for rank in ranks)
    followers = (request.follower_command(device, rank) for rank, device in enumerate(others, 1))
    return [request.command([first]), *followers]
