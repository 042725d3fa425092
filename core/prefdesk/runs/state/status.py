"""A run's status: its state, progress and job."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypedDict

from prefdesk.domain.content import Json
from prefdesk.system.launchers import JobHandle, LaunchedJob

State = Literal["queued", "running", "paused", "stopped", "done", "failed", "interrupted"]


class StoredJob(TypedDict):
    """A run's job as run.db keeps it, from its start until the run or the worker sees it end."""

    launcher: str
    handle: JobHandle
    attempt: int
    owner: str  # the user and the copy of the project that started it


class Allocation(TypedDict):
    """One start of a cluster's job, as the job itself reports it."""

    job: str
    nodes: str
    restarts: int  # how often the job had been requeued


@dataclass(frozen=True)
class Status:
    """A run's state and progress: the rows of the status table in its run.db."""

    name: str
    method: str = ""
    state: State = "queued"
    step: int = 0
    steps: int | None = None
    pid: int | None = None
    device: str | None = None
    defaults_for: str | None = None  # the kind of device that `auto` meant when it was queued
    job: StoredJob | None = None
    allocation: Allocation | None = None  # the latest, which is kept when the run ends
    phase: str = ""  # what a running run is doing between steps
    beat: int = 0  # goes up for as long as it is at work
    seconds_left: float | None = None
    step_seconds: float | None = None
    usage: Json | None = None  # bytes `used` of a `total`, and for a card how `busy` it is
    error: str | None = None
    alarm: str = ""  # the latest
    report: Json | None = None
    based_on: str = ""  # the recipe that it was queued from
    sweep: str | None = None  # the name of the sweep that queued it
    swept: Json | None = None  # its value for each key of that sweep's grid
    former: Sequence[str] = ()  # names
    note: str = ""
    queued_at: float = 0.0
    place: float = 0.0  # in the queue, where the lowest goes first
    attempt: int = 0  # how often it was resumed
    started_at: float | None = None  # of this attempt
    ended_at: float | None = None
    seconds_before: float = 0.0  # of earlier attempts
    stop_by: float | None = None  # set by a stop: the run is killed if it is still alive then
    pausing: bool = False  # that stop is a pause
    requeueing: bool = False  # that pause is its job's, and the run goes back to the queue
    clock: int | None = None  # the run sees the project as it stood then
    versions: Json | None = None
    plugins: Json | None = None  # the version of each that it uses, by name
    keeps: str = "newest"  # the rule for its checkpoints
    parent: Json | None = None  # the `run` and `step` that it was forked from
    successor: str | None = None  # the run that goes on from it, with a retrained reward
    round_due: bool = False
    deleted_links: Json | None = None  # the identity of a `parent` or `successor` that was deleted
    deletion: Json | None = None  # of a deleted run: what bringing it back has to restore
    # These three are seen, not stored.
    id: str | None = None  # None for a run that 0.1.0 queued
    lost: bool = False  # its process has died, and nobody has tidied up yet
    unsent: bool = False

    @property
    def active(self) -> bool:
        return self.state in ("queued", "running")

    @property
    def identity(self) -> str:
        """What tells it from any other run here, whatever either is named."""
        return self.id or repr(self.queued_at)

    @property
    def forked(self) -> int:
        """The last of the steps that are its parent's."""
        return int(self.parent["step"]) if self.parent else 0

    @property
    def needs_worker(self) -> bool:
        return self.active or self.lost or self.unsent or self.round_due or bool(self.job)

    @property
    def resumable(self) -> bool:
        return self.state in ("paused", "stopped", "failed", "interrupted")

    @property
    def cluster_job(self) -> Json | None:
        """The `id`, `nodes` and `restarts` of its latest job. One that waits has only an id."""
        last = self.allocation
        job_id = self.job["handle"].get("id") if self.job else None
        if last and job_id in (None, last["job"]) and self.state != "queued":
            return {"id": last["job"], "nodes": last["nodes"], "restarts": last["restarts"]}
        return None if job_id is None else {"id": str(job_id), "nodes": None, "restarts": None}

    def launched_job(self, folder: Path) -> LaunchedJob:
        """Its job as a launcher takes it, given the run's folder."""
        devices = self.device.split(",") if self.pid and self.device else []
        return LaunchedJob(folder, self.job["handle"] if self.job else {}, self.pid, devices)
