"""A run's folder: its recipe, and run.db with its state, curves, rollouts and alarms."""

import json
import math
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import tomli_w

from prefdesk.errors import PrefdeskError, suggest
from prefdesk.files import read_toml, replacing
from prefdesk.model.content import Json, printable, to_json
from prefdesk.rewards.recipe import RewardTerms, load_recipe, recipe_names, recipe_path, save_recipe
from prefdesk.runs.common_keys import Recipe
from prefdesk.runs.processes import is_held
from prefdesk.store.database import Database, Schema

State = Literal["queued", "running", "paused", "stopped", "done", "failed", "interrupted"]

if TYPE_CHECKING:
    import sqlite_utils


def m001_run(db: "sqlite_utils.Database") -> None:
    db.execute("CREATE TABLE status (key TEXT PRIMARY KEY, value TEXT NOT NULL)")
    db.execute("CREATE TABLE metrics (n INTEGER PRIMARY KEY, name TEXT, step INTEGER, value REAL)")
    db.execute("CREATE TABLE rollouts (n INTEGER PRIMARY KEY, step INTEGER, body TEXT)")
    db.execute("CREATE TABLE alarms (kind TEXT PRIMARY KEY, step INTEGER, text TEXT)")
    db.execute("CREATE TABLE judgements (task TEXT, id TEXT, split TEXT)")
    db.table("rollouts").create_index(["step"])


_SCHEMA = Schema("run", application_id=0x50524652, migrations=[m001_run])


@dataclass(frozen=True)
class Status:
    name: str
    method: str = ""
    state: State = "queued"
    step: int = 0
    steps: int | None = None
    pid: int | None = None
    device: str | None = None
    phase: str = ""  # what a running run is doing between steps
    seconds_left: float | None = None
    error: str | None = None
    report: Json | None = None
    queued_at: float = 0.0
    started_at: float | None = None
    ended_at: float | None = None
    stop_by: float | None = None  # set by a stop: the run is killed if it is still alive then

    @property
    def active(self) -> bool:
        return self.state in ("queued", "running")


@dataclass(frozen=True)
class Rollout:
    task: str
    prompt: str  # its last turn
    reply: str
    reward: float | None = None
    cut_off: bool = False


def run_paths(project: Path) -> list[Path]:
    paths = (project / "runs").glob("*/run.db")
    return sorted(path.parent for path in paths if not path.parent.name.startswith("."))


def run_path(project: Path, name: str) -> Path:
    paths = {path.name: path for path in run_paths(project)}
    if name not in paths:
        raise PrefdeskError(f"{project} has no run named {name!r}: {suggest(name, paths)}")
    return paths[name]


def reward_folder(project: Path, name: str) -> Path:
    with RunFolder(run_path(project, name)) as run:
        status = run.status()
        if status.method != "reward":
            raise PrefdeskError(f"{name} is a {status.method} run, not a reward run")
        if not run.model.is_dir():
            raise PrefdeskError(f"The reward run {name} has no model: its state is {status.state}")
        return run.model


def reward_terms(project: Path, name: str) -> RewardTerms | None:
    """The reward recipe of that name, unless a run has it."""
    if name not in recipe_names(project) or name in (path.name for path in run_paths(project)):
        return None
    return load_recipe(recipe_path(project, name))


def model_address(project: Path, model: str) -> str:
    """A run's name stands for the language model that it saved."""
    if model not in (path.name for path in run_paths(project)):
        return model
    with RunFolder(run_path(project, model)) as run:
        if run.status().method == "reward" or not run.model.is_dir():
            raise PrefdeskError(f"The run {model} has no language model to start from.")
        return str(run.model)


def read_statuses(project: Path) -> list[Status]:
    """Oldest first. A run that cannot be read shows as failed, and hides no other."""
    statuses = []
    for path in run_paths(project):
        try:
            with RunFolder(path) as run:
                statuses.append(run.status())
        except (PrefdeskError, OSError) as error:
            statuses.append(Status(path.name, state="failed", error=str(error)))
    return sorted(statuses, key=lambda status: status.queued_at)


class RunFolder:
    def __init__(self, path: Path, *, create: bool = False) -> None:
        self.path = path
        self.name = path.name
        self.project = path.parent.parent
        self.model = path / "model"
        self.outbox = path / "outbox"
        self.log = path / "log.txt"
        # The run's process holds this while it lives, which a reused process id cannot fake.
        self.alive = path / "alive.lock"
        self.db = Database(path / "run.db", _SCHEMA, create=create, durable=False)

    @classmethod
    def create(cls, path: Path, recipe: Recipe) -> None:
        path.mkdir(parents=True)
        (path / "recipe.toml").write_text(tomli_w.dumps(recipe.dump()), encoding="utf-8")
        # A copy, so that the run keeps the reward that it was queued with.
        if terms := reward_terms(path.parent.parent, getattr(recipe, "reward", "")):
            save_recipe(path / "reward.toml", terms)
        with cls(path, create=True) as run:
            run.update(
                state="queued", method=recipe.method, steps=recipe.steps, queued_at=time.time()
            )

    def close(self) -> None:
        self.db.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def recipe(self) -> Json:
        return read_toml(self.path / "recipe.toml")

    @cached_property
    def reward(self) -> RewardTerms | None:
        if (self.path / "reward.toml").is_file():
            return load_recipe(self.path / "reward.toml")
        name = self.recipe.get("reward")
        return RewardTerms.of_run(name) if name else None

    def checkpoint(self, step: int) -> Path:
        return self.path / "checkpoints" / f"step-{step}"

    def checkpoints(self) -> list[int]:
        """The steps at which a policy was saved on the way to `model`."""
        steps = (path.name.removeprefix("step-") for path in self.path.glob("checkpoints/step-*"))
        return sorted(int(step) for step in steps if step.isdecimal())

    def card(self) -> Json | None:
        path = self.path / "card.json"
        found: Json | None = json.loads(path.read_bytes()) if path.is_file() else None
        return found

    def write_card(self, figures: Json) -> None:
        with replacing(self.path / "card.json") as stream:
            stream.write(to_json(figures))

    def recorded_status(self) -> Status:
        stored = dict(self.db.rows("SELECT key, value FROM status"))
        known = {f.name: json.loads(stored[f.name]) for f in fields(Status) if f.name in stored}
        return Status(self.name, **known)

    def status(self) -> Status:
        """As it really is: a run whose process has died is interrupted, whatever it last wrote."""
        status = self.recorded_status()
        if status.state == "running" and not is_held(self.alive):
            status = self.recorded_status()  # it may have ended well a moment ago
            if status.state == "running":
                return replace(status, **self._after_death(status))
        if status.state in ("done", "stopped") and self.unsent():
            return replace(status, state="running", phase="Adding its results to the project")
        return status

    def update(self, only_if: Sequence[State] = (), **changes: Any) -> bool:
        with self.db.writing():
            if only_if and self.recorded_status().state not in only_if:
                return False
            self._set(changes)
        return True

    def end(self, state: State, only_if: Sequence[State] = (), **changes: Any) -> bool:
        over = {"pid": None, "phase": "", "seconds_left": None, "ended_at": time.time()}
        return self.update(only_if, state=state, **over | changes)

    def record_death(self) -> None:
        status = self.recorded_status()
        if status.state == "running" and not is_held(self.alive):
            self.end(only_if=["running"], **self._after_death(status))

    def add_step(
        self, step: int, metrics: Mapping[str, float], rollouts: Iterable[Rollout], **status: Any
    ) -> None:
        with self.db.writing():
            for name, value in metrics.items():
                self.db.execute(
                    "INSERT INTO metrics (name, step, value) VALUES (?, ?, ?)",
                    (name, step, value if math.isfinite(value) else None),
                )
            for rollout in rollouts:
                self.db.execute(
                    "INSERT INTO rollouts (step, body) VALUES (?, ?)",
                    (step, to_json(vars(rollout))),
                )
            self._set({"step": step} | status)

    def add_alarm(self, kind: str, step: int, text: str) -> bool:
        """Says whether it is the first of its kind, which alone is kept."""
        with self.db.writing():
            sql = "INSERT OR IGNORE INTO alarms VALUES (?, ?, ?)"
            return bool(self.db.execute(sql, (kind, step, printable(text))).rowcount)

    def add_judgements(self, seen: Iterable[tuple[str, str | None, str]]) -> None:
        """The task, id and split of each judgement that the run saw."""
        with self.db.writing():
            for row in seen:
                self.db.execute("INSERT INTO judgements VALUES (?, ?, ?)", row)

    def points(self, after: int = 0) -> list[tuple[int, str, int, float | None]]:
        """Row number, metric, step and value. A value that was not finite is None."""
        return self.db.rows("SELECT * FROM metrics WHERE n > ? ORDER BY n", (after,))

    def latest_rollouts(self) -> tuple[int, list[Rollout]]:
        step = self.db.value("SELECT max(step) FROM rollouts") or 0
        rows = self.db.rows("SELECT body FROM rollouts WHERE step = ? ORDER BY n", (step,))
        return step, [Rollout(**json.loads(body)) for (body,) in rows]

    def alarms(self) -> list[Json]:
        rows = self.db.rows("SELECT kind, step, text FROM alarms ORDER BY step")
        return [{"kind": kind, "step": step, "text": text} for kind, step, text in rows]

    def unsent(self) -> list[Path]:
        return sorted(self.outbox.glob("*.jsonl"))

    def _set(self, changes: Json) -> None:
        for key, value in changes.items():
            self.db.execute("INSERT OR REPLACE INTO status VALUES (?, ?)", (key, to_json(value)))

    @staticmethod
    def _after_death(status: Status) -> Json:
        gone = {"pid": None, "phase": "", "seconds_left": None}
        if status.stop_by:
            return gone | {"state": "stopped"}
        error = (
            "Its process ended without a word: it was killed, the machine restarted, "
            "or the system ran out of memory."
        )
        return gone | {"state": "interrupted", "error": error}
