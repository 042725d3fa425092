"""The three-way split. It depends on content alone, so it holds as labels arrive."""

from collections.abc import Sequence
from typing import Literal

from prefdesk.model.content import content_id
from prefdesk.model.task import Task

Split = Literal["train", "audit", "test"]

TEST_SHARE = 0.15
AUDIT_SHARE = 0.10


def split_place(key: str) -> float:
    """From 0 to 1. The lowest are the most held out."""
    return int(content_id("split", key)[:8], 16) / 16**8


def split_key(task: Task) -> str:
    return task.id if task.group is None else f"group {task.group}"


def _split(key: str) -> Split:
    place = split_place(key)
    if place < TEST_SHARE:
        return "test"
    return "audit" if place < TEST_SHARE + AUDIT_SHARE else "train"


def task_split(task: Task) -> Split:
    return _split(split_key(task))


def train_and_audit(tasks: Sequence[Task]) -> tuple[list[Task], list[Task]]:
    """A lone task is trained on, whatever its split."""
    if len(tasks) == 1:
        return list(tasks), []
    train, audit = ([t for t in tasks if task_split(t) == split] for split in ("train", "audit"))
    return train, audit


def episode_split(*trajectories: str) -> Split:
    """For a project with a single task. A pair is as held out as its most held-out side."""
    splits = {_split(trajectory) for trajectory in trajectories}
    return "test" if "test" in splits else "audit" if "audit" in splits else "train"
