"""Following a project's runs: each look reads only what is new."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy
from numpy.typing import NDArray

from prefdesk.errors import PrefdeskError
from prefdesk.model.content import Json
from prefdesk.runs.control import list_runs
from prefdesk.runs.folder import Rollout, RunFolder, Status
from prefdesk.runs.policies import saved_steps

_LOG_BYTES = 200_000

Curve = tuple[NDArray[numpy.float64], NDArray[numpy.float64]]


@dataclass(frozen=True)
class RunView:
    status: Status
    recipe: Json
    curves: dict[str, Curve]  # the same object for as long as there is no new point
    rollouts: tuple[int, list[Rollout]]
    alarms: list[Json]
    log: str
    saved: Sequence[int | None] = ()  # of a policy, as `saved_steps` gives them


class Watcher:
    def __init__(self, project: Path) -> None:
        self._project = project
        self._run: tuple[str, float] | None = None
        self._read = 0
        self._curves: dict[str, Curve] = {}

    def look(self, name: str | None) -> tuple[list[Status], RunView | None]:
        """All runs, and the named one in full; the newest, if there is none of that name."""
        statuses = list_runs(self._project)
        if not statuses:
            return [], None
        status = next((status for status in statuses if status.name == name), statuses[-1])
        try:
            with RunFolder(self._project / "runs" / status.name) as run:
                self._add_points(run, status)
                more = run.latest_rollouts(), run.alarms(), _tail(run.log), saved_steps(run)
                return statuses, RunView(status, run.recipe, self._curves, *more)
        except (PrefdeskError, OSError):  # the status says what is wrong with it
            return statuses, RunView(status, {}, {}, (0, []), [], "")

    def _add_points(self, run: RunFolder, status: Status) -> None:
        if self._run != (status.name, status.queued_at):
            self._run, self._read, self._curves = (status.name, status.queued_at), 0, {}
        new: dict[str, list[tuple[int, float | None]]] = {}
        for self._read, metric, step, value in run.points(self._read):  # noqa: B020
            new.setdefault(metric, []).append((step, value))
        for metric, points in new.items():
            steps, values = numpy.array(points, dtype=float).T  # None becomes NaN
            old = self._curves.get(metric, ((), ()))
            joined = numpy.r_[old[0], steps], numpy.r_[old[1], values]
            self._curves = self._curves | {metric: joined}


def _tail(log: Path) -> str:
    if not log.exists():
        return ""
    with log.open("rb") as stream:
        start = stream.seek(max(0, log.stat().st_size - _LOG_BYTES))
        text = stream.read().decode(errors="replace")
    return f"(the start is in {log})\n" + text.partition("\n")[2] if start else text
