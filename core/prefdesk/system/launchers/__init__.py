"""Launchers: where a run's training process is started, such as on this machine or a cluster.

To add one, subclass `Launcher` and call `LAUNCHERS.register`. A recipe's `launcher` key names it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

from prefdesk.errors import PrefdeskError, suggest
from prefdesk.system.hardware import Device
from prefdesk.system.registry import Registry

LOCAL = "local"
SLURM = "slurm"  # `slurm:NAME` names a profile
# What a launcher needs to find a job again, such as its id. It is stored as JSON in run.db.
JobHandle = dict[str, Any]


@dataclass(frozen=True)
class JobRequest:
    """A queued run, as a launcher is asked to start it."""

    folder: Path
    log: Path  # takes the job's standard output and error
    recipe: Mapping[str, Any]
    device: str  # as the recipe has it: `auto`, `cuda`, `cuda:1` ...
    processes: int  # each needs a device, and only the CPU can hold several
    command: Callable[[Sequence[str]], list[str]]  # the command line, given those devices' names
    machines: int = 1  # each with that many processes
    sweep: str | None = None
    # For a launcher that starts each process itself, and so gives `command` only the first device:
    # the command line of a further one, given its device and its rank.
    follower_command: Callable[[str, int], list[str]] = lambda device, rank: []


@dataclass(frozen=True)
class LaunchedJob:
    """One attempt at a run that a launcher has accepted."""

    folder: Path
    handle: JobHandle
    # The run's process reports these two while it trains. They are of the machine that it is on.
    pid: int | None = None
    devices: Sequence[str] = ()


@dataclass(frozen=True)
class JobStatus:
    """What a launcher says of a job.

    A run stays queued while its job is `pending`. If the job has `ended` before the run began, the
    run fails; if it is `unknown`, as after a restart of the machine, the run is started again.
    """

    state: Literal["pending", "running", "ended", "unknown"]
    reason: str = ""  # why it waits, or why it ended
    restarts: int = 0  # how often its scheduler has requeued it

    @property
    def is_alive(self) -> bool:
        return self.state in ("pending", "running")


class NoCapacity(Exception):
    """Raised by `Launcher.start` to be asked again shortly. Any message is shown beside the run."""


class Launcher(ABC):
    """Starts, watches and stops the jobs of runs.

    A worker keeps one instance, but a job can outlive it: `status` and `stop` must work from the
    handle alone. Whoever lists runs calls `status` too, on a new instance and several times a
    second, so cache a slow scheduler's answers. Raise PrefdeskError for what a user can mend.
    """

    takes_arrays = False  # whether a sweep's runs go to `start_array` together

    @abstractmethod
    def devices(self) -> Sequence[Device]:
        """The devices that a job can have, best first. They choose a recipe's defaults."""

    @abstractmethod
    def start(self, request: JobRequest) -> JobHandle:
        """Submits a job, and does not wait for it."""

    @abstractmethod
    def status(self, job: LaunchedJob) -> JobStatus: ...

    @abstractmethod
    def stop(self, job: LaunchedJob) -> None:
        """Cancels a pending job, or kills one that did not stop when it was asked to.

        It is called again until `status` says that the job is over.
        """

    def start_array(self, requests: Sequence[JobRequest]) -> list[JobHandle]:
        """Submits the jobs of runs that need the same devices: all of them, or none."""
        raise NotImplementedError

    def defaults(self, device: str) -> Mapping[str, Any]:
        """Values for keys that a recipe leaves out, given its `device`."""
        return {}

    def require_ready(self) -> None:  # noqa: B027
        """Raises PrefdeskError if it could not start any run. Called before one is queued."""

    def reserve(self, jobs: Sequence[LaunchedJob]) -> None:  # noqa: B027
        """Hears of all its live jobs before each pass over the queue, to keep their devices."""

    def clean_up(self, job: LaunchedJob) -> None:  # noqa: B027
        """Called once a job is over, to remove what it left behind."""


LAUNCHERS: Registry[type[Launcher]] = Registry("launcher", "prefdesk.system.launchers.built_in")


def require_launcher(name: str) -> Callable[[], Launcher]:
    if name.startswith(f"{SLURM}:"):
        with_profile: Callable[..., Launcher] = LAUNCHERS[SLURM]
        return partial(with_profile, name.partition(":")[2])
    if name not in LAUNCHERS:
        raise PrefdeskError(f"there is no launcher named {name!r}: {suggest(name, LAUNCHERS)}")
    return LAUNCHERS[name]


def launcher_or_local(name: object) -> Launcher:
    """For looking at runs and recipes, which must work without the plugin that they name."""
    try:
        make = require_launcher(str(name or LOCAL))
    except PrefdeskError:
        make = LAUNCHERS[LOCAL]
    return make()


def place_name(launcher: str) -> str:
    """Where a launcher's jobs run, as the subject of a sentence."""
    return "this machine" if launcher == LOCAL else f"the launcher {launcher}"
