"""Sending a run's rollouts to the annotators."""

from collections.abc import Sequence
from functools import partial
from itertools import groupby, pairwise
from pathlib import Path

from prefdesk.errors import PrefdeskError
from prefdesk.formats.read.importing import import_lines
from prefdesk.recipes.method import method_of
from prefdesk.runs.replies import priority_at, reply_fields, with_media_in
from prefdesk.runs.state.folder import RunFolder, made_file, run_path
from prefdesk.runs.state.record import Rollout
from prefdesk.store.store import Store
from prefdesk.system.wording import count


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
