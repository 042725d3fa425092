"""A script's run folder: making or finding it, and showing that the script lives."""

import os
import shutil
from pathlib import Path

import filelock

from prefdesk.domain.content import Json, content_id, random_id
from prefdesk.recipes.keys.common import Recipe
from prefdesk.runs.audits.reserve import FOLDER as RESERVE
from prefdesk.runs.scheduler.permits import permit_path
from prefdesk.runs.scheduler.run_names import free_name, name_problem
from prefdesk.runs.state.folder import RunFolder, read_statuses
from prefdesk.runs.state.status import Status, StoredJob
from prefdesk.store.store import Store
from prefdesk.system.files import clear_away, move, remove
from prefdesk.system.launchers.local import ALIVE_LOCK

# As exchange lines among the reserves, where an erasure finds their tasks.
STARTING_REPLIES = Path(RESERVE, "starting-model.jsonl")
_TRAINING_KEYS = ("learning_rate", "kl_weight", "samples", "seed")
_OUTPUT_FILE = "output.txt"  # a hash of the script's `output_dir`, by which a resumed one is known
# Of no launcher and no owner, so a worker follows it by its lock, and never kills it.
_SCRIPT_JOB = StoredJob(launcher="script", handle={}, attempt=0, owner="")


class RunClaim:
    """Makes a new run, or takes up the one that the script resumes, and holds its lock."""

    def __init__(
        self, project: Path, name: str | None, recipe: Recipe, step: int, output: str, about: Json
    ) -> None:
        self.project = project
        self.path: Path | None = None
        self.is_taken = False
        self._name = name
        self._recipe = recipe
        self._step = step
        self._output = content_id(output)
        self._about = about
        self._lock: filelock.BaseFileLock | None = None

    def take(self) -> None:
        """It can be called again after a failure."""
        with Store(self.project) as store:
            clock = store.clock()
        if not self.path:
            statuses = read_statuses(self.project)
            earlier = self._resumed(statuses)
            goes_on = earlier and not self._is_rolled_back(earlier)
            self.path = earlier if earlier and goes_on else self._created(statuses, earlier)
        with RunFolder(self.path) as run:
            if not self._lock:
                run.record_death()
                lock = filelock.FileLock(self.path / ALIVE_LOCK, timeout=5, thread_local=False)
                lock.acquire()
                self._lock = lock
            before = run.recorded_status()
            attempt = before.attempt + bool(before.started_at)
            fresh = dict.fromkeys(("error", "report", "stop_by", "step_seconds"))
            run.update((), state="queued", pausing=False, attempt=attempt, **fresh)
            run.begin(
                self._step,
                pid=os.getpid(),
                job=_SCRIPT_JOB | {"attempt": attempt},
                steps=self._recipe.steps,
                clock=clock if before.clock is None else before.clock,
                **self._about,
            )
        self.is_taken = True

    def release(self) -> None:
        if self._lock:
            self._lock.release()

    def _resumed(self, statuses: list[Status]) -> Path | None:
        """The run of that name, or else the latest with the same `output_dir`."""
        if not self._step:
            return None
        ended = [s for s in statuses if s.method == self._recipe.method and not s.active]
        paths = [self.project / "runs" / s.name for s in reversed(ended)]
        same = [path for path in paths if _output_of(path) == self._output]
        if self._name:  # a name that was taken got a number
            same = [path for path in same if path.name.startswith(self._name)]
            same += [path for path in paths if path.name == self._name]
        return next(iter(same), None)

    def _is_rolled_back(self, path: Path) -> bool:
        """Whether the run has audits of weights that the script now leaves behind.

        One that was only interrupted, and has the same settings, makes those steps again.
        """
        with RunFolder(path) as run:
            if max(run.audited_steps(), default=0) <= self._step:
                return False
            is_same = all(run.recipe.get(k) == getattr(self._recipe, k) for k in _TRAINING_KEYS)
            return not (is_same and run.status().state == "interrupted")

    def _created(self, statuses: list[Status], earlier: Path | None) -> Path:
        """It is audited against the same starting model as `earlier`."""
        name = self._name
        if not name or name_problem(name, statuses, self.project):
            name = free_name(name or self._about["based_on"], statuses, self.project)
        building = self.project / "runs" / f".{random_id()}"
        try:
            RunFolder.create(building, self._recipe)
            (building / _OUTPUT_FILE).write_bytes(self._output.encode())
            if earlier and (earlier / STARTING_REPLIES).is_file():
                (building / RESERVE).mkdir(exist_ok=True)
                shutil.copyfile(earlier / STARTING_REPLIES, building / STARTING_REPLIES)
            if permit := permit_path(building):  # without one, no worker tries to start it
                remove(permit)
            return move(building, building.with_name(name))
        finally:
            clear_away(building)


def _output_of(run: Path) -> str:
    path = run / _OUTPUT_FILE
    return path.read_text(encoding="ascii", errors="replace") if path.is_file() else ""
