"""Looking after runs: their order in the queue, their names and notes, and their disk space."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import tomli_w

from prefdesk.errors import BadFields, PrefdeskError, suggest
from prefdesk.files import discard, move, replacing
from prefdesk.rewards.recipe import load_recipe, recipe_names, recipe_path, save_recipe
from prefdesk.runs import retention
from prefdesk.runs.checking import name_problem, retired_names
from prefdesk.runs.folder import (
    RunFolder,
    read_statuses,
    readable_runs,
    run_path,
    run_paths,
    users_of,
)
from prefdesk.runs.processes import kill_marked
from prefdesk.runs.record import Status
from prefdesk.store.store import Store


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
    _require_rest(path, "renamed")
    _retire(project, name)
    with RunFolder(move(path, path.with_name(new))) as run:
        status = run.recorded_status()
        run.update(former=[*status.former, name])
        run.add_event(status.step, "renamed", f"Renamed from {name}")
    for recipe in (recipe_path(project, each) for each in recipe_names(project)):
        _swap_in(recipe, name, new)
    for run in readable_runs(project):
        _follow(run, name, new)


def delete_run(project: Path, name: str) -> None:
    """The replies and labels that it brought stay, but are no longer asked about first."""
    path = run_path(project, name)
    if users := [user.name for user in users_of(project, name)]:
        which = "those" if users[1:] else "that"
        raise PrefdeskError(f"{name} is needed by {', '.join(users)}: delete {which} first")
    names = [name]
    with suppress(PrefdeskError), RunFolder(path) as run:
        run.end("stopped", ["queued"])
        names += run.recorded_status().former
    _require_rest(path, "deleted")
    _retire(project, name)
    discard(path)
    with Store(project) as store:
        store.close_requests(set(names) - {path.name for path in run_paths(project)})
    for run in readable_runs(project):
        _relink(run, name, None)


def _retire(project: Path, name: str) -> None:
    """Records and exports still hold the name, so it is never given out by itself again."""
    path = retired_names(project)
    with suppress(OSError), path.open("a", encoding="utf-8", newline="\n") as stream:
        stream.write(f"{name}\n")


def _require_rest(path: Path, verb: str) -> None:
    active = False
    with suppress(PrefdeskError), RunFolder(path) as run:  # a damaged run can go too
        if not (active := run.status().active):
            run.record_death()
            kill_marked(path)  # its process may still be on its way out
    if active:
        raise PrefdeskError(f"{path.name} cannot be {verb} while it is active: pause or stop it")


def _follow(run: RunFolder, old: str, new: str) -> None:
    reward, status = run.reward, run.recorded_status()
    if old in (*run.needs, status.successor, (status.parent or {}).get("run")):
        run.add_event(status.step, "renamed", f"{old} is now named {new}")
    for path in (run.path / "reward.toml", run.path / "audit_judge.toml"):
        _swap_in(path, old, new)
    naming = "model", "reward", "judge", "audit_judge"
    if named := {key: new for key in naming if run.recipe.get(key) == old}:
        with replacing(run.path / "recipe.toml") as stream:
            stream.write(tomli_w.dumps(run.recipe | named))
    if reward and old in reward.runs:
        names = zip(reward.names, reward.with_runs({old: new}).names, strict=True)
        run.rename_terms({before: after for before, after in names if before != after})
    _relink(run, old, new)


def _swap_in(path: Path, old: str, new: str) -> None:
    with suppress(PrefdeskError, FileNotFoundError):
        if old in (terms := load_recipe(path)).needs:
            save_recipe(path, terms.with_runs({old: new}))


def _relink(run: RunFolder, old: str, new: str | None) -> None:
    status = run.recorded_status()
    if status.parent and status.parent["run"] == old and not status.parent.get("deleted"):
        run.update(parent=status.parent | ({"run": new} if new else {"deleted": True}))
    if status.successor == old:
        run.update(successor=new)
