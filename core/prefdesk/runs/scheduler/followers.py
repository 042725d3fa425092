"""The further processes of a run, on its own machine and on others."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from prefdesk.errors import PrefdeskError
from prefdesk.interpreter.command import training_command, training_python
from prefdesk.interpreter.compatibility import examine_python
from prefdesk.recipes.files import check_recipe
from prefdesk.recipes.keys.common import Recipe
from prefdesk.recipes.keys.policy import PolicyRecipe
from prefdesk.runs.scheduler.approval import approving_join
from prefdesk.runs.state.folder import RunFolder, run_path
from prefdesk.runs.state.status import Status
from prefdesk.system import hardware
from prefdesk.system.gpu_locks import GpuLocks
from prefdesk.system.launchers import SLURM
from prefdesk.system.processes import kill_tree
from prefdesk.system.subprocesses import KEY_VARIABLE, environment_without

_POLL_SECONDS = 0.5
Followers = list[subprocess.Popen[bytes]]


@contextmanager
def with_followers(run: RunFolder, recipe: Recipe, devices: Sequence[str]) -> Iterator[None]:
    """Starts a follower on each device, and ends this process if the run ends without it.

    A process that waits for another inside NCCL would wait there for hours.
    """
    if not isinstance(recipe, PolicyRecipe) or recipe.world_size == 1:
        yield
        return
    (run.path / "team").mkdir(exist_ok=True)
    followers = _start(run, sys.executable, devices, 1)
    over = threading.Event()

    def watch() -> None:
        with RunFolder(run.path) as own:
            while not over.wait(_POLL_SECONDS):
                if not _is_running(own, followers) and not over.is_set():
                    os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    except RuntimeError:
        # A lost process shows here as a broken connection. Let its watcher name the cause first.
        time.sleep(3 * _POLL_SECONDS)
        raise
    finally:
        over.set()


def join_run(project: Path, name: str, watch: Callable[[Status], None]) -> Status:
    """Lends this machine to a run that asks for several, until the run ends."""
    with RunFolder(run_path(project, name)) as run, approving_join(run):
        recipe = check_recipe(run.recipe)
        if not isinstance(recipe, PolicyRecipe) or recipe.machines == 1:
            raise PrefdeskError(f"{name} runs on one machine: its `machines` is 1")
        if (recipe.launcher or "").partition(":")[0] == SLURM:
            raise PrefdeskError(f"{name} cannot be joined: Slurm gives it its machines")
        examine_python().require()
        while (status := run.status()).state == "queued":
            watch(status)
            time.sleep(_POLL_SECONDS)
        if not status.active:
            raise PrefdeskError(f"{name} cannot be joined: its state is {status.state}")
        kind = hardware.device_kind(status.device or "cpu")
        gpu_locks = GpuLocks()
        if not (devices := gpu_locks.take(kind, recipe.processes)):
            raise PrefdeskError(
                f"{name} needs {recipe.processes} of {kind} on each machine, free of other runs"
            )
        first = _claim_machine_number(run, recipe.machines) * recipe.processes
        followers = _start(run, training_python(), devices, first)
        try:
            while _is_running(run, followers):
                watch(run.status())
                time.sleep(_POLL_SECONDS)
        finally:
            if run.status().active:
                run.end("failed", ["running"], error="A machine that had joined it left.")
            for follower in followers:
                kill_tree(follower.pid)
                follower.wait()
            gpu_locks.keep(())
        return run.status()


def _claim_machine_number(run: RunFolder, machines: int) -> int:
    for number in range(1, machines):
        with suppress(FileExistsError):
            (run.path / "team" / f"machine-{number}").mkdir(parents=True)
            return number
    raise PrefdeskError(f"{run.name} has its {machines} machines already")


def _start(run: RunFolder, python: str, devices: Sequence[str], first: int) -> Followers:
    # Each numbers GPUs as the driver does.
    environment = {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"} | environment_without(KEY_VARIABLE)
    return [
        subprocess.Popen(
            training_command("follow", run.path, device, rank, python=python),
            stdin=subprocess.DEVNULL,
            env=environment,
            creationflags=0,  # it shares our console, which a run and a command both have
        )
        for rank, device in enumerate(devices, first)
    ]


def _is_running(run: RunFolder, followers: Followers) -> bool:
    if run.status().state == "running" and any(follower.poll() for follower in followers):
        error = "One of its processes was killed, or the system ran out of memory."
        run.end("failed", ["running"], error=error)
    return run.status().state == "running"
