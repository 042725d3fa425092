"""Whether a trajectory gives its task's reference answer."""

import ast
import json
import re
import warnings
from contextlib import suppress
from typing import Any

from prefdesk.domain.answers.committed import MOST_READ, committed_answer
from prefdesk.domain.answers.matching import Attempt, matches_any
from prefdesk.domain.reference import answers_in, is_conversation, reference_of, references
from prefdesk.domain.task import Task, Trajectory

_FENCED_BLOCK = re.compile(r"```\w*[ \t\r]*\n(.*?)```", re.DOTALL)


def reference_verdict(task: Task, trajectory: Trajectory) -> bool | None:
    """None if the task has no reference."""
    verdict = structure_verdict(task, trajectory)
    if verdict is not None:
        return verdict
    wanted = references(task)
    return matches_any(attempt_of(task, trajectory), wanted) if wanted else None


def attempt_of(task: Task, trajectory: Trajectory) -> Attempt:
    question = next((step.text for step in reversed(task.steps) if step.role == "user"), "")
    return Attempt(trajectory.reply or "", question, trajectory.cut_off)


def structure_verdict(task: Task, trajectory: Trajectory) -> bool | None:
    """Whether the reply spells a reference that is an object or a list.

    None where that does not decide: the reference is text, or it lists answers to compare with.
    """
    given = reference_of(task)
    if not given or not isinstance(given, dict | list) or is_conversation(given):
        return None
    reply = trajectory.reply or ""
    answer = committed_answer(reply, cut_off=trajectory.cut_off)
    texts = [reply, *_FENCED_BLOCK.findall(reply)[-1:], answer.text if answer else ""]
    if any(_spelt_value(text) == given for text in texts):
        return True
    return False if answers_in(given) is None else None


def _spelt_value(text: str) -> Any:
    """What a text spells as JSON or in Python. `1, 2` and `(1, 2)` are lists too."""
    text = text.strip().strip("$").removesuffix(".")
    if len(text) > MOST_READ:
        return None
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    with (
        suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError),
        warnings.catch_warnings(action="ignore"),
    ):
        return json.loads(json.dumps(ast.literal_eval(text)))
    return None
