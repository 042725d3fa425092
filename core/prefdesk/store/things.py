"""Values as the rows that hold them: plain tuples, which cost little to pass between processes.

A "thing" is one rubric, task, trajectory, judgement, request or event, as `entries` has it.
"""

from collections.abc import Callable, Sequence
from typing import Any

from prefdesk.domain.content import Json, content_id, printable, to_json
from prefdesk.domain.judgement import Judgement, item_of
from prefdesk.domain.request import Request
from prefdesk.domain.rubric import Rubric
from prefdesk.domain.task import Task, Trajectory
from prefdesk.domain.task_data import TaskData

# Each table's key, within its task where it has one, and its other columns.
COLUMNS = {
    "rubrics": (("id",), ("name", "task", "body")),
    "tasks": (("id",), ("body",)),
    "trajectories": (("id",), ("body",)),
    "judgements": (
        ("id", "hash"),
        ("kind", "judge", "origin", "replaces", "item", "tag", "rubric", "body"),
    ),
    "requests": (("id",), ("priority", "item", "body")),
    "events": (("id",), ("kind", "task", "subject", "body")),
}

# The table, the key, the other columns, and the details of each place that it came from.
Thing = tuple[str, tuple[Any, ...], tuple[Any, ...], Sequence[str]]
# From the hash of a judgement's task and content, and its judge, to its id.
JudgementNamer = Callable[[str, str | None], str]


def task_things(task_data: TaskData, name: JudgementNamer) -> list[Thing]:
    """A task and then all its things. `name` gives an id to each judgement that has none."""
    things = [task_thing(task_data.task), *map(trajectory_thing, task_data.trajectories)]
    for judgement in task_data.judgements:
        body = judgement.dump()
        if judgement.id is None:
            digest = content_id("judgement", task_data.task.id, body)
            body = {"kind": judgement.kind, "id": name(digest, judgement.by)} | body
        things.append(judgement_thing(judgement, body))
    things += map(request_thing, task_data.requests)
    return things


def rubric_thing(rubric: Rubric) -> Thing:
    return "rubrics", (rubric.version,), (rubric.rubric, rubric.task, to_json(rubric.dump())), ()


def task_thing(task: Task) -> Thing:
    return "tasks", (task.id,), (to_json(task.body),), _texts(task.details)


def trajectory_thing(trajectory: Trajectory) -> Thing:
    body = to_json(trajectory.body)
    return "trajectories", (trajectory.id,), (body,), _texts(trajectory.details)


def judgement_thing(judgement: Judgement, body: Json | None = None) -> Thing:
    """`body` is its dump with its id, where the caller has that already."""
    body = body or judgement.dump()
    about = judgement.kind, judgement.by, judgement.origin, judgement.replaces
    item = " ".join(judgement.item or ()) or None
    tag = printable(body.get("tag", "")) or None
    columns = (*about, item, tag, body.get("rubric"), to_json(body))
    return "judgements", (body["id"], judgement_hash(body)), columns, ()


def judgement_hash(body: Json) -> str:
    """Without `batch`: an export states another for a pilot's label, which is still that label."""
    return content_id({k: v for k, v in body.items() if k != "batch"} if "batch" in body else body)


def request_thing(request: Request) -> Thing:
    item = " ".join(item_of(request.trajectories))
    return "requests", (request.id,), (request.priority, item, to_json(request.dump())), ()


def event_thing(body: Json) -> Thing:
    """From its fields, since it may be of a kind that only a later version knows."""
    columns = body["kind"], body.get("task"), body.get("subject"), to_json(body)
    return "events", (content_id("event", body),), columns, ()


def is_worded(judgement: Judgement) -> bool:
    """Whether it can change what a search finds."""
    return any(map(vars(judgement).get, ("note", "tag", "text", "replaces")))


def replaces_any(things: Sequence[Thing]) -> bool:
    at = COLUMNS["judgements"][1].index("replaces")
    return any(table == "judgements" and columns[at] for table, _, columns, _ in things)


def _texts(details: Sequence[Json]) -> list[str]:
    return [to_json(fields) for fields in details if fields]
