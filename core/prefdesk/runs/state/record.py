"""run.db: a run's state, curves, rollouts, alarms, audits, and all that was done to it."""

import json
import math
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

from prefdesk.domain.content import Json, printable, random_id, to_json
from prefdesk.runs.state.schema import SCHEMA
from prefdesk.runs.state.status import State, Status
from prefdesk.store.queries.run_names import read_run_id
from prefdesk.store.sqlite.database import Database
from prefdesk.system.files import unlinked

_MOST_FOLLOWED = 2000
_REQUEUE_SECONDS = 24 * 3600  # the cluster kills a run that takes too long, so we need not
# A file beside the runs. Its content changes after any run's status is set.
CHANGE_MARKER = ".changed"


@dataclass(frozen=True)
class Rollout:
    """One reply, image or episode that a policy sampled in training, with its reward."""

    task: str
    prompt: str  # its last turn
    reply: str
    reward: float | None = None
    cut_off: bool = False
    terms: Mapping[str, float | None] = field(default_factory=dict)  # weighted, if several
    step: int = 0  # set when it is read
    messages: list[Json] | None = None  # of a trace, whose `reply` is only its words
    images: Sequence[str] = ()  # of the prompt
    media: Json | None = None  # an image or an episode, which `reply` then only describes
    details: Json | None = None  # of such a trajectory
    curve: Sequence[float] = ()  # an episode's learned reward at each of its steps

    @property
    def body(self) -> Json:
        return self.media or (
            {"messages": self.messages} if self.messages else {"text": self.reply}
        )


@dataclass(frozen=True)
class AuditPair:
    """The policy's reply to an audit prompt, and the starting model's reply to the same."""

    step: int
    task: str
    own: str  # the ids of the policy's reply, and of the starting model's
    start: str
    lead: float | None  # of the policy's reply, by the reward


class MeanRewards(NamedTuple):
    """The mean reward of each side of an audit: the policy's, and the starting model's."""

    own: float
    start: float


@dataclass(frozen=True)
class RunEvent:
    """An entry in a run's history, such as a pause, a fork or a change of its `keys`."""

    step: int | None  # the last one that was made before it
    at: float
    kind: str
    text: str
    keys: Json


class RunRecord:
    """A connection to one run's run.db. The run, the worker and the window each open their own."""

    def __init__(self, path: Path, *, create: bool = False) -> None:
        self.name = path.name
        self.path = path
        self._has_set_status = False
        self.db = Database(path / "run.db", SCHEMA, create=create, durable=False)

    def close(self) -> None:
        self.db.close()
        if self._has_set_status and self.path.parent.name == "runs":
            with suppress(OSError):  # without it, the change only shows later
                unlinked(self.path.with_name(CHANGE_MARKER)).write_bytes(random_id().encode())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def id(self) -> str | None:
        return read_run_id(self.path)

    @property
    def origin(self) -> Json:
        """The fields by which a trajectory or a request names this run."""
        return {"run": self.name} | ({"run_id": self.id} if self.id else {})

    def recorded_status(self) -> Status:
        stored = dict(self.db.rows("SELECT key, value FROM status"))
        known = {f.name: json.loads(stored[f.name]) for f in fields(Status) if f.name in stored}
        return Status(self.name, id=self.id, **known)

    def update(self, only_if: Sequence[State] = (), **changes: Any) -> bool:
        with self.db.writing():
            if only_if and self.recorded_status().state not in only_if:
                return False
            self._set(changes)
        return True

    def begin(self, step: int, **changes: Any) -> bool:
        """Claims a queued run, which goes on after `step`. Later steps will be made again."""
        with self.db.writing():
            before = self.recorded_status()
            if before.state != "queued":
                return False
            for table in ("metrics", "rollouts"):
                self.db.execute(f"DELETE FROM {table} WHERE step > ?", (step or -1,))
            if before.started_at:
                self._add_event(step, "resumed", f"Resumed from step {step:,}")
                changes["seconds_before"] = before.seconds_before + max(
                    (before.ended_at or 0) - before.started_at, 0
                )
            now = {"state": "running", "step": step, "started_at": time.time(), "ended_at": None}
            self._set(now | changes)
        return True

    def end(
        self, state: State, only_if: Sequence[State] = (), of: int | None = None, **changes: Any
    ) -> bool:
        """With `of`, only that attempt: the run may have been resumed since it was looked at."""
        over = dict.fromkeys(("pid", "seconds_left", "usage", "stop_by")) | {"phase": ""}
        with self.db.writing():
            before = self.recorded_status()
            if (only_if and before.state not in only_if) or of not in (None, before.attempt):
                return False
            if before.requeueing:
                changes["requeueing"] = False
            if before.state == "running":
                changes |= {"ended_at": time.time(), "job": None}
            if state != "done":
                self._add_event(before.step, state, state.capitalize())
            self._set(over | {"state": state} | changes)
        return True

    def ask_to_requeue(self) -> None:
        """Has a running run save a checkpoint and go back to the queue, unless it is ending."""
        with self.db.writing():
            status = self.recorded_status()
            if status.state == "running" and not status.stop_by:
                stop_by = time.time() + _REQUEUE_SECONDS
                self._set({"stop_by": stop_by, "pausing": True, "requeueing": True})

    def requeue(self, restarts: int | None = None) -> bool:
        """Puts a running run back in the queue. It keeps its job, which will start again.

        With the job's count of `restarts`, only if the run is of an earlier start than that.
        A pause or a stop that the user has asked for takes effect instead.
        """
        with self.db.writing():
            before = self.recorded_status()
            if before.state != "running" or not before.allocation:
                return False
            if restarts is not None and restarts <= before.allocation["restarts"]:
                return False
            if before.stop_by and not before.requeueing:
                state = "paused" if before.pausing else "stopped"
                self._add_event(before.step, state, state.capitalize())
            else:
                state = "queued"
                self._add_event(before.step, "requeued", "Requeued")
            over = dict.fromkeys(("pid", "seconds_left", "usage", "stop_by")) | {"phase": ""}
            asked = {"pausing": False, "requeueing": False}
            self._set(over | asked | {"state": state, "ended_at": time.time()})
        return True

    def add_step(
        self, step: int, metrics: Mapping[str, float], rollouts: Iterable[Rollout], **status: Any
    ) -> None:
        with self.db.writing():
            for name, value in metrics.items():
                self.db.execute(
                    "INSERT INTO metrics (name, step, value) VALUES (?, ?, ?)",
                    (printable(name), step, value if math.isfinite(value) else None),
                )
            for rollout in rollouts:
                self.db.execute(
                    "INSERT INTO rollouts (step, task, body) VALUES (?, ?, ?)",
                    (step, rollout.task, to_json(vars(rollout) | {"step": step})),
                )
            self._set({"step": step} | status)

    def points(self, after: int = 0) -> list[tuple[int, str, int, float | None]]:
        """Row number, metric, step and value. A value that was not finite is None."""
        return self.db.rows("SELECT * FROM metrics WHERE n > ? ORDER BY n", (after,))

    def curve(self, name: str) -> dict[int, float]:
        sql = "SELECT step, value FROM metrics WHERE name = ? AND value NOT NULL ORDER BY n"
        return dict(self.db.rows(sql, (name,)))

    def metric_names(self) -> list[str]:
        return [name for (name,) in self.db.rows("SELECT DISTINCT name FROM metrics")]

    def rollouts(self, near: int | None = None) -> list[Rollout]:
        """Those of one step: the nearest that has any, or else the latest."""
        found = (
            self.db.value(f"SELECT {pick}(step) FROM rollouts WHERE step {side} ?", (step,))
            for pick, side, step in (
                ("max", "<=", 2**62 if near is None else near),
                ("min", ">", near),
            )
        )
        steps = sorted((s for s in found if s is not None), key=lambda s: abs(s - (near or 0)))
        return self._rollouts("step = ? ORDER BY n", steps[0]) if steps else []

    def rollouts_of(self, task: str) -> list[Rollout]:
        """The latest, if there are thousands."""
        return self._rollouts(f"task = ? ORDER BY n DESC LIMIT {_MOST_FOLLOWED}", task)[::-1]

    def rollouts_after(self, row: int, step: int | None, task: str | None) -> dict[int, Rollout]:
        """The next few hundred by their row numbers, of one step or one task if that is given."""
        sql = """SELECT n, body FROM rollouts WHERE n > ? AND step = coalesce(?, step)
                 AND task = coalesce(?, task) ORDER BY n LIMIT 500"""
        return {n: Rollout(**json.loads(body)) for n, body in self.db.rows(sql, (row, step, task))}

    def rollouts_numbered(self, rows: Sequence[int]) -> list[Rollout]:
        return self._rollouts("n IN (SELECT value FROM json_each(?)) ORDER BY n", to_json(rows))

    def rollout_files(self) -> set[str]:
        sql = """SELECT file.value FROM rollouts, json_each(body, '$.media') AS file
                 WHERE file.value NOT NULL"""
        return {name for (name,) in self.db.rows(sql)}

    def inherit(self, parent: "RunRecord", step: int) -> None:
        """Takes over its curves, rollouts and changes up to the step. A fork has its own audits."""
        with self.db.writing():
            for table, more in (("metrics", ""), ("rollouts", ""), ("events", _INHERITED)):
                sql = f"SELECT * FROM {table} WHERE step <= ?1 {more} ORDER BY n"
                for row in parent.db.execute(sql, (step,)):
                    self.db.execute(
                        f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", row
                    )
            # Their values are in the fork's own recipe by now.
            self.db.execute("UPDATE events SET keys = '{}'")

    def add_alarm(self, kind: str, step: int, text: str) -> bool:
        """Says whether it is the first of its kind, which alone is kept."""
        if self.db.value("SELECT 1 FROM alarms WHERE kind = ?", (kind,)):
            return False
        with self.db.writing():
            sql = "INSERT OR IGNORE INTO alarms VALUES (?, ?, ?)"
            if is_new := bool(self.db.execute(sql, (kind, step, printable(text))).rowcount):
                self._set({"alarm": text})
        return is_new

    def reword_alarm(self, kind: str, text: str) -> None:
        if self.db.value("SELECT text FROM alarms WHERE kind = ?", (kind,)) != printable(text):
            with self.db.writing():
                self.db.execute(
                    "UPDATE alarms SET text = ? WHERE kind = ?", (printable(text), kind)
                )

    def alarms(self) -> list[Json]:
        rows = self.db.rows("SELECT kind, step, text FROM alarms ORDER BY step")
        return [{"kind": kind, "step": step, "text": text} for kind, step, text in rows]

    def add_event(self, step: int | None, kind: str, text: str, keys: Json | None = None) -> None:
        with self.db.writing():
            self._add_event(step, kind, text, keys)

    def events(self) -> list[RunEvent]:
        rows = self.db.rows("SELECT step, at, kind, text, keys FROM events ORDER BY n")
        return [
            RunEvent(step, at, kind, text, json.loads(keys)) for step, at, kind, text, keys in rows
        ]

    def take_changes(self, step: int) -> None:
        """Those that wait come into force after this step, also if it has to be made again."""
        if self.db.value("SELECT 1 FROM events WHERE step IS NULL"):
            with self.db.writing():
                self.db.execute("UPDATE events SET step = ? WHERE step IS NULL", (step,))

    def changes(self, step: int | None = None) -> Json:
        """The changed keys that hold for that step. Without one, all that were asked for."""
        sql = (
            "SELECT keys FROM events WHERE kind = 'change' AND (?1 IS NULL OR step < ?1) ORDER BY n"
        )
        return {k: v for (keys,) in self.db.rows(sql, (step,)) for k, v in json.loads(keys).items()}

    def rename_terms(self, names: Mapping[str, str]) -> None:
        """A term that has no name of its own goes by its run's, and so do changes of its weight."""
        keys = {f"weight.{old}": f"weight.{new}" for old, new in names.items()}
        with self.db.writing():
            for n, text in self.db.rows("SELECT n, keys FROM events WHERE kind = 'change'"):
                renamed = {keys.get(key, key): value for key, value in json.loads(text).items()}
                self.db.execute("UPDATE events SET keys = ? WHERE n = ?", (to_json(renamed), n))
            for old, new in names.items():
                sql = "UPDATE metrics SET name = ? WHERE name = ?"
                self.db.execute(sql, (f"term/{new}", f"term/{old}"))

    def set_judgements(self, seen: Iterable[tuple[str, str | None, str]]) -> None:
        """The task, id and split of each judgement that the run saw."""
        with self.db.writing():
            self.db.execute("DELETE FROM judgements")
            for row in seen:
                self.db.execute("INSERT INTO judgements VALUES (?, ?, ?)", row)

    def trained_tasks(self) -> list[str]:
        sql = "SELECT DISTINCT task FROM judgements WHERE split != 'test'"
        return [task for (task,) in self.db.rows(sql)]

    def trained_on(self, task: str) -> set[str]:
        sql = "SELECT id FROM judgements WHERE task = ? AND split != 'test'"
        return {judgement for (judgement,) in self.db.rows(sql, (task,))}

    def _rollouts(self, which: str, value: object) -> list[Rollout]:
        rows = self.db.rows(f"SELECT body FROM rollouts WHERE {which}", (value,))
        return [Rollout(**json.loads(body)) for (body,) in rows]

    def _add_event(self, step: int | None, kind: str, text: str, keys: Json | None = None) -> None:
        values = step, time.time(), kind, printable(text), to_json(keys or {})
        self.db.execute("INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?)", values)

    def _set(self, changes: Json) -> None:
        self._has_set_status = True
        for key, value in changes.items():
            self.db.execute("INSERT OR REPLACE INTO status VALUES (?, ?)", (key, to_json(value)))


# A change at the fork's own step came too late for its checkpoint.
_INHERITED = "AND (kind = 'forked' OR (kind = 'change' AND step < ?1))"
