"""The runs of other copies, as of this copy's last sync, and asking one to pause or stop."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from prefdesk.domain.content import Json, random_id
from prefdesk.errors import PrefdeskError
from prefdesk.runs.remote.describing import machine_name
from prefdesk.runs.remote.requests import read_request
from prefdesk.runs.remote.update import (
    KEPT_SECONDS,
    Action,
    EndRequest,
    RunUpdate,
    can_end,
    one_line,
)
from prefdesk.runs.state.folder import read_status, run_paths
from prefdesk.runs.state.status import Status
from prefdesk.store.erasure.purge import REMOTE_RUNS
from prefdesk.store.queries.run_names import read_run_id
from prefdesk.sync.run_files import files_in, read_file
from prefdesk.system.file_names import composed
from prefdesk.system.files import replacing, unlinked
from prefdesk.system.settings import default_annotator
from prefdesk.system.wording import count, duration

STALE_SECONDS = 180  # three renewals
_DAY = 24 * 60 * 60
_LISTED = {"id", "machine", "owner", "method", "model", "state", "step", "steps", "note"}
_DETAILED = _LISTED | {"result", "metrics", "alarms", "events", "audits", "rollouts"}


@dataclass(frozen=True)
class RemoteRun:
    """A run of another copy: its last update, and this copy's request that still waits."""

    key: str
    name: str  # NAME@MACHINE, which no other in the list has
    update: RunUpdate
    updated_at: float  # never later than it came, since the owner's clock may run ahead
    request: EndRequest | None = None

    @property
    def age(self) -> float:
        return max(time.time() - self.updated_at, 0)

    @property
    def is_stale(self) -> bool:
        """Whether it was active, and should have been heard of since."""
        return self.update.active and self.age > STALE_SECONDS

    @property
    def freshness(self) -> str:
        age = self.age
        span = duration(age) if age < 2 * _DAY else count(int(age / _DAY), "day")
        return f"no update for {span}" if self.is_stale else f"updated {span} ago"

    @property
    def status(self) -> Status:
        """For searches, and for those who follow alarms and errors."""
        update = self.update
        return Status(
            self.name,
            method=update.method,
            note=update.note,
            state=update.state,
            alarm=update.alarm,
            error=update.error or None,
            queued_at=update.queued_at,
        )

    def can(self, action: Action) -> bool:
        update = self.update
        ending = self.request.action if self.request else update.ending
        is_asked = bool(self.request) and ending == action
        return bool(update.control) and not is_asked and can_end(action, update.state, ending)

    def as_json(self, *, detailed: bool = False) -> Json:
        fields = self.update.model_dump(mode="json", include=_DETAILED if detailed else _LISTED)
        updated_at = datetime.fromtimestamp(self.updated_at, UTC).isoformat(timespec="seconds")
        return {"name": self.name, **fields} | {
            "error": self.update.error or None,
            "alarm": self.update.alarm or None,
            "updated_at": updated_at,
            "age_seconds": round(self.age),
            "stale": self.is_stale,
            "control": bool(self.update.control),
            "asked": self.request and self.request.action,
        }


class RemoteRunReader:
    """Reads the cache, and each file again only when it has changed."""

    def __init__(self, project: Path) -> None:
        self._project = project
        self._read: dict[Path, tuple[object, RunUpdate]] = {}

    def read(self) -> list[RemoteRun]:
        """Oldest first. Of a run that several copies have, the one that has got furthest counts."""
        before = self._read
        self._read = {}
        runs = []
        for path in files_in(self._project / REMOTE_RUNS):
            with suppress(PrefdeskError, OSError):
                about = path.stat()
                stamp = about.st_ino, about.st_size, about.st_mtime_ns
                if path in before and before[path][0] == stamp:
                    update = before[path][1]
                else:
                    update = RunUpdate.from_bytes(read_file(path))
                self._read[path] = stamp, update
                name = f"{update.name}@{update.machine}"
                key = path.stem.partition("-")[0]
                runs.append(RemoteRun(key, name, update, min(update.at, about.st_mtime)))
        if not runs:
            return []
        runs.sort(
            key=lambda run: (_is_live(run), run.update.attempt, run.update.step, run.updated_at)
        )
        own = {read_run_id(path): path for path in run_paths(self._project)}
        runs = [
            self._with_request(run)
            for run in {run.key: run for run in runs}.values()
            if run.age < KEPT_SECONDS and not _is_here(run, own)
        ]
        names = Counter(run.name for run in runs)
        runs = [replace(r, name=f"{r.name}-{r.key[:6]}") if names[r.name] > 1 else r for r in runs]
        return sorted(runs, key=lambda run: (run.update.queued_at, run.key))

    def _with_request(self, run: RemoteRun) -> RemoteRun:
        update = run.update
        with suppress(PrefdeskError, OSError):
            request = read_request(requests_folder(self._project) / f"{run.key}.json")
            holds = (request.control, request.attempt) == (update.control, update.attempt)
            is_open = request.id not in update.answered
            if holds and is_open and can_end(request.action, update.state, update.ending):
                return replace(run, request=request)
        return run


def requests_folder(project: Path) -> Path:
    return project / "cache" / "run-requests"


def remote_runs(project: Path) -> Sequence[RemoteRun]:
    return RemoteRunReader(project).read()


def find_remote(project: Path, name: str) -> RemoteRun | None:
    """By NAME@MACHINE, or by its name alone if no run here has that. None if there is none."""
    name = composed(name)
    runs = remote_runs(project)
    found = [run for run in runs if name in (composed(run.name), composed(run.update.name))]
    if not found or name in (composed(path.name) for path in run_paths(project)):
        return None
    if len(found) > 1:
        names = ", ".join(run.name for run in found)
        raise PrefdeskError(f"Several runs are named {name!r}. Name one of these: {names}")
    return found[0]


def request_end(project: Path, run: RemoteRun, action: Action) -> None:
    """Leaves a request, which the next sync sends."""
    update = run.update
    if not update.control:
        raise PrefdeskError(
            f"The owner of {run.name} has not allowed others to pause or stop it. On "
            f"{update.machine}, `prefdesk share-run` with --control allows that"
        )
    if run.request and run.request.action == action:
        return
    if not run.can(action):
        state = "asked to stop" if run.request else update.summary
        raise PrefdeskError(f"{run.name} cannot be asked to {action}: it is {state}")
    request = EndRequest(
        id=random_id(),
        action=action,
        attempt=update.attempt,
        control=update.control,
        by=one_line(default_annotator()),
        machine=machine_name(),
    )
    with replacing(unlinked(requests_folder(project) / f"{run.key}.json")) as stream:
        stream.write(request.model_dump_json())


def _is_here(run: RemoteRun, own: Mapping[str | None, Path]) -> bool:
    """A copied project has the folder of a run that may still be at work in the original."""
    path = own.get(run.update.id) if run.update.id else None
    return path is not None and (not _is_live(run) or read_status(path).active)


def _is_live(run: RemoteRun) -> bool:
    return run.update.active and not run.is_stale
