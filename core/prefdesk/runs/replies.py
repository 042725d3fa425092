"""The exchange lines that put a model's replies before the annotators."""

from collections.abc import Callable

from prefdesk.domain.content import Json
from prefdesk.domain.task import Task, Trajectory
from prefdesk.errors import Cancelled
from prefdesk.store.media import is_remote


def priority_at(clock: int) -> int:
    """A request's priority. Later ones go first, so a live run never waits behind old audits."""
    return 10 + clock


def reply_fields(task: str, body: Json, cut_off: bool, **details: object) -> Json:
    """A trajectory of an exchange line, under the id that it will be stored by."""
    name = Trajectory(task, body).id
    return {"id": name} | body | details | ({"cut_off": True} if cut_off else {})


def with_media_in(place: Callable[[str], object], line: Json) -> Json:
    """An exchange line whose stored media's names lead to their files."""

    def moved(_: str, name: str) -> str:
        return name if is_remote(name) else str(place(name))

    sides = [
        side | Trajectory.given("", side).map_media(moved).body
        for side in line.get("trajectories", ())
    ]
    return line | Task(line["prompt"]).map_media(moved).body | {"trajectories": sides}


def cancel_if_waiting(done: float, stage: str = "") -> None:
    """An import's `Progress`. Nothing done yet means that another import has the project."""
    if not done:
        raise Cancelled
