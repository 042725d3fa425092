"""Putting a model's replies before the annotators."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby, pairwise
from pathlib import Path

from prefdesk.domain.content import Json
from prefdesk.domain.task import Task, Trajectory
from prefdesk.errors import Cancelled, PrefdeskError
from prefdesk.formats.read.importing import import_lines
from prefdesk.recipes.method import method_of
from prefdesk.runs.state.folder import RunFolder, made_file, run_path
from prefdesk.runs.state.record import Rollout
from prefdesk.store.media import is_remote
from prefdesk.store.store import Store
from prefdesk.system.wording import count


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


def send_step(project: Path, name: str, step: int | None) -> int:
    with RunFolder(run_path(project, name)) as run:
        rollouts = run.rollouts(step)
    if not rollouts or step not in (None, rollouts[0].step):
        near = f" at step {step}: the nearest are at {rollouts[0].step}" if rollouts else ""
        raise PrefdeskError(f"{name} has no rollouts{near}")
    return send_rollouts(project, name, rollouts)


def send_rollouts(project: Path, name: str, rollouts: Sequence[Rollout]) -> int:
    """Queues rollouts for labelling, a prompt's in pairs. Gives the number of items."""
    lines = []
    with RunFolder(run_path(project, name)) as run, Store(project) as store:
        status = run.status()
        if method_of(status.method).trains_reward:
            raise PrefdeskError(f"{name} is a reward run: what it shows is in the project already.")
        origin = run.origin | {"on_request": True}
        for task, some in groupby(sorted(rollouts, key=lambda r: r.task), lambda r: r.task):
            made = (
                reply_fields(task, r.body, r.cut_off, **origin, step=r.step, **r.details or {})
                for r in some
            )
            sides = {side["id"]: side for side in made}
            request = run.origin | {"priority": priority_at(store.clock() + 1)}
            requests = [{"trajectories": x} | request for x in [*pairwise(sides)] or [tuple(sides)]]
            line = {"trajectories": list(sides.values()), "requests": requests}
            line |= store.task_data(task).task.body
            lines.append(with_media_in(partial(made_file, run.path), line))
        import_lines(store, lines, f"rollouts of {name}", include_erased=True)  # all are present
        items = sum(len(line["requests"]) for line in lines)
        run.add_event(status.step, "sent", f"Sent {count(items, 'item')} to annotators")
    return items
