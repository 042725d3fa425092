"""Looking after runs: their order in the queue, their names, notes and checkpoints."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from prefdesk.errors import BadFields, PrefdeskError, suggest
from prefdesk.rewards.recipe import recipe_names, recipe_path
from prefdesk.runs.scheduler.run_names import name_problem, retired_names
from prefdesk.runs.state import retention
from prefdesk.runs.state.folder import (
    RunFolder,
    read_statuses,
    readable_runs,
    run_path,
    users_of,
)
from prefdesk.runs.state.links import follow_rename, rename_in_reward
from prefdesk.runs.state.status import Status
from prefdesk.store.queries.run_names import record_rename
from prefdesk.store.store import Store
from prefdesk.system.files import move, unlinked
from prefdesk.system.processes import kill_marked


def queue_order(statuses: Sequence[Status]) -> list[str]:
    return [s.name for s in sorted(statuses, key=lambda s: s.place) if s.state == "queued"]


def reorder_queue(project: Path, first: Sequence[str]) -> list[str]:
    """The named runs go to the front, in that order."""
    statuses = read_statuses(project)
    queued = queue_order(statuses)
    for name in (name for name in first if name not in queued):
        raise PrefdeskError(f"No queued run is named {name!r}: {suggest(name, queued)}")
    order = list(dict.fromkeys([*first, *queued]))
    front = min((status.place for status in statuses), default=0) - len(order)
    for number, name in enumerate(order if first else ()):
        with RunFolder(run_path(project, name)) as run:
            run.update(place=front + number)
    return order


def set_note(project: Path, name: str, note: str) -> None:
    with RunFolder(run_path(project, name)) as run:
        run.update(note=note.strip())


def keep_checkpoints(project: Path, name: str, rule: str) -> list[int]:
    """Sets the rule, and gives the steps that it removed."""
    if rule not in retention.RULES:
        raise PrefdeskError(f"Unknown rule {rule!r}: {suggest(rule, retention.RULES)}")
    with RunFolder(run_path(project, name)) as run:
        before = run.checkpoints()
        run.update(keeps=rule)
        retention.prune(run)
        return sorted(set(before) - set(run.checkpoints()))


def rename_run(project: Path, name: str, new: str) -> None:
    """The runs and the reward recipes that name it follow."""
    path = run_path(project, name)
    others = [status for status in read_statuses(project) if status.name != name]
    if problem := name_problem(new, others, project):
        raise BadFields(problem)
    for user in users_of(project, name):
        if user.active:
            raise PrefdeskError(f"{user.name} is using {name}: pause it, or let it end, first")
    require_inactive(path, "renamed")
    retire_name(project, name)
    renamed = move(path, path.with_name(new))
    for recipe in (recipe_path(project, each) for each in recipe_names(project)):
        rename_in_reward(recipe, name, new)
    for run in readable_runs(project):
        follow_rename(run, name, new)
    with RunFolder(renamed) as run:
        note_rename(run, name)


def note_rename(run: RunFolder, old: str) -> None:
    """In the run's record, and in the project, whose replies have the old name."""
    status = run.recorded_status()
    former = [*status.former, old]
    run.update(former=former)
    run.add_event(status.step, "renamed", f"Renamed from {old}")
    with Store(run.project) as store:
        record_rename(store, run.id, former, run.name)


def retire_name(project: Path, name: str) -> None:
    """Records and exports still hold the name, so it is never given out by itself again."""
    path = retired_names(project)
    with suppress(OSError), unlinked(path).open("a", encoding="utf-8", newline="\n") as stream:
        stream.write(f"{name}\n")


def require_inactive(path: Path, verb: str) -> None:
    active = False
    with suppress(PrefdeskError), RunFolder(path) as run:  # a damaged run can go too
        if not (active := run.status().active):
            run.record_death()
            kill_marked(path)  # its process may still be on its way out
    if active:
        raise PrefdeskError(f"{path.name} cannot be {verb} while it is active: pause or stop it")
