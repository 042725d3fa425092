"""The queries behind batches. They read ids and stamps alone, never a task's text."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from prefdesk.domain.content import to_json
from prefdesk.domain.judgement import Item
from prefdesk.store.queries.items import ANSWER, ASKABLE, PURPOSE
from prefdesk.store.queries.on_request import OrdinaryTrajectories, is_ordinary
from prefdesk.store.queries.run_names import closed_runs
from prefdesk.store.store import Store

_TAKEN = "live_events WHERE kind = 'batch_task'"
_TASKS = "json_each(:tasks) AS wanted CROSS JOIN tasks AS k ON k.id = wanted.value"
# A request that a run has put at the front: sent rollouts, an evaluation's pair, or clips.
_SENT = "r.priority > 0 AND json_extract(r.body, '$.run') NOT NULL"
_RECENT = 200  # of a person's judgements, among which their place in a batch is looked for


class GivenAnswer(NamedTuple):
    """One of a person's judgements of an item, without what it says."""

    judge: str
    is_skip: bool
    batch: str | None
    at: str | None
    seconds: float | None


@dataclass
class TaskWork:
    """What decides who is still to answer a task's items."""

    id: str
    takers: list[str] = field(default_factory=list)  # the ids of the batches, oldest first
    sides: list[str] = field(default_factory=list)  # its ordinary trajectories
    requested: list[Item] = field(default_factory=list)  # by ordinary requests
    sent: list[Item] = field(default_factory=list)  # from a run. They are no batch's
    answers: dict[Item, list[GivenAnswer]] = field(default_factory=dict)


class BatchQueries:
    """Reads the tasks of batches, a page at a time. Make a new one after an import."""

    def __init__(self, store: Store) -> None:
        self._db = store.db
        gone = {"gone": json.dumps(closed_runs(store))}
        self._values = OrdinaryTrajectories(store).parameters | gone

    def pages(self, batch: str, size: int, start: str = "") -> Iterator[list[str]]:
        """The ids of the tasks that it took, in their order and once round from `start`."""
        sql = f"""SELECT DISTINCT task FROM {_TAKEN} AND subject = ? AND task > ? AND task < ?
                  ORDER BY task LIMIT {size}"""
        before = start[:-1]
        for low, high in ((before, "~"), ("", before)):
            while page := [task for (task,) in self._db.rows(sql, (batch, low, high))]:
                yield page
                low = page[-1]

    def last_answered(self, batch: str, judge: str) -> str:
        """The task of a batch that someone answered last, if that was lately."""
        sql = f"""SELECT k.id FROM (SELECT n, task FROM judgements WHERE judge = ?
                      AND origin = 'person' ORDER BY n DESC LIMIT {_RECENT}) AS j
                  CROSS JOIN tasks AS k ON k.n = j.task
                  WHERE EXISTS (SELECT 1 FROM {_TAKEN} AND subject = ? AND task = k.id)
                  ORDER BY j.n DESC LIMIT 1"""
        return self._db.value(sql, (judge, batch)) or ""

    def takers(self, task: str) -> list[str]:
        sql = """SELECT subject FROM live_events
                 WHERE task = ? AND kind = 'batch_task' ORDER BY place"""
        return [batch for (batch,) in self._db.rows(sql, (task,))]

    def sent_tasks(self) -> list[str]:
        """Those that may have items which were sent from a run."""
        sql = f"""SELECT DISTINCT k.id FROM live_requests AS r CROSS JOIN tasks AS k
                  WHERE k.n = r.task AND {_SENT} AND {PURPOSE} = 'ordinary'"""
        return [task for (task,) in self._db.rows(sql)]

    def work(self, tasks: Sequence[str]) -> list[TaskWork]:
        """In the order given. A task that is withdrawn, or has not arrived, has no sides."""
        found = {task: TaskWork(task) for task in tasks}
        values = self._values | {"tasks": to_json(list(found))}
        for task, batch in self._db.rows(
            """SELECT e.task, subject FROM json_each(:tasks) CROSS JOIN live_events AS e
               WHERE e.task = value AND kind = 'batch_task' ORDER BY place""",
            values,
        ):
            found[task].takers.append(batch)
        for task, side in self._db.rows(
            f"""SELECT k.id, side.id FROM {_TASKS} CROSS JOIN live_trajectories AS side
                WHERE side.task = k.n AND {is_ordinary("side.n")} ORDER BY side.place""",
            values,
        ):
            found[task].sides.append(side)
        for task, sides, is_sent in self._db.rows(
            f"""SELECT k.id, item, {_SENT} FROM {_TASKS} CROSS JOIN live_requests AS r
                WHERE r.task = k.n AND {PURPOSE} = 'ordinary' AND {ASKABLE}""",
            values,
        ):
            work = found[task]
            item = tuple(sides.split())
            is_apart = is_sent and not set(item) <= set(work.sides)
            (work.sent if is_apart else work.requested).append(item)
        for task, item, judge, is_skip, stamps in self._db.rows(
            f"""SELECT k.id, item, coalesce(judge, ''), kind = 'skip', stamps FROM {_TASKS}
                CROSS JOIN (SELECT *, json_extract(body, '$.batch', '$.at', '$.seconds') AS stamps
                            FROM standing WHERE {ANSWER}) AS j WHERE j.task = k.n""",
            values,
        ):
            answer = GivenAnswer(judge, bool(is_skip), *json.loads(stamps))
            found[task].answers.setdefault(tuple(item.split()), []).append(answer)
        return list(found.values())


def unbatched_count(store: Store) -> int:
    """How many tasks no batch has taken."""
    sql = f"SELECT count(*) FROM live_tasks WHERE id IN (SELECT task FROM {_TAKEN})"
    taken: int = store.db.value(sql)
    return store.task_count() - taken


def stamped_tasks(store: Store, batch: str) -> set[int]:
    """The numbers of those that may have a judgement of the batch."""
    sql = "SELECT task FROM judgements WHERE instr(body, ?)"
    return {n for (n,) in store.db.rows(sql, (to_json(batch),))}


def last_answer_time(store: Store, names: Sequence[str]) -> str | None:
    """Of the judgement that arrived last from a person, who has these spellings."""
    sql = """SELECT json_extract(body, '$.at') FROM judgements WHERE judge = ?
             AND origin = 'person' ORDER BY n DESC LIMIT 1"""
    return max(filter(None, (store.db.value(sql, (name,)) for name in names)), default=None)
