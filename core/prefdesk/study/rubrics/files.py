"""Reading a rubric's file to submit it."""

import json
from pathlib import Path

from prefdesk.domain.content import Json
from prefdesk.domain.rubric import Rubric, task_rubric_name
from prefdesk.errors import BadInput
from prefdesk.store.store import refuse_database

_MAX_BYTES = 2**20


def read_rubric_file(path: Path, overrides: Json) -> Rubric:
    """One JSON object, as the Rubrics page exports it. A task's rubric needs no name."""
    refuse_database(path)
    with path.expanduser().open("rb") as stream:
        data = stream.read(_MAX_BYTES + 1)
    if len(data) > _MAX_BYTES:
        raise BadInput(f"{path} is over 1 MiB, which is too large for a rubric")
    try:
        fields = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path} is not JSON: {error}") from None
    if not isinstance(fields, dict):
        raise BadInput(f"{path} should hold one JSON object, with 'criteria'")
    fields |= overrides
    if isinstance(task := fields.get("task"), str):
        fields.setdefault("rubric", task_rubric_name(task))
    try:
        return Rubric.parse(fields)
    except BadInput as error:
        raise BadInput(f"{path}: {error}") from None
