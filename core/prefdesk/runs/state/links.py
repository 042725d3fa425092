"""Runs name each other: a model or reward that they load, a parent, a successor. Those follow a
rename, and come back with a deleted run."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import tomli_w

from prefdesk.domain.content import Json
from prefdesk.errors import PrefdeskError
from prefdesk.rewards.recipe import load_recipe, save_recipe
from prefdesk.runs.state.folder import RunFolder
from prefdesk.runs.state.status import Status
from prefdesk.system.files import replacing


def linked_runs(run: RunFolder, statuses: Sequence[Status]) -> dict[str, str]:
    """The name and identity of each run that this one names."""
    status = run.recorded_status()
    names = {*run.needs, status.successor, _live_parent(status)}
    return {other.name: other.identity for other in statuses if other.name in names}


def follow_rename(run: RunFolder, old: str, new: str) -> None:
    reward = run.reward
    status = run.recorded_status()
    if old in (*run.needs, status.successor, _live_parent(status)):
        run.add_event(status.step, "renamed", f"{old} is now named {new}")
    for path in (run.path / "reward.toml", run.path / "audit_judge.toml"):
        rename_in_reward(path, old, new)
    naming = ["reward", "judge", "audit_judge"]
    if not run.recipe.get("server"):  # which has its own names for models
        naming.append("model")
    named: Json = {key: new for key in naming if run.recipe.get(key) == old}
    subjects = [name.partition("@") for name in run.recipe.get("subjects", ())]
    if any(name == old for name, _, _ in subjects):
        named["subjects"] = ["".join([new if x == old else x, *step]) for x, *step in subjects]
    if named:
        with replacing(run.path / "recipe.toml") as stream:
            stream.write(tomli_w.dumps(run.recipe | named))
    if reward and old in reward.runs:
        names = zip(reward.names, reward.with_runs({old: new}).names, strict=True)
        run.rename_terms({before: after for before, after in names if before != after})
    if status.parent and _live_parent(status) == old:
        run.update(parent=status.parent | {"run": new})
    if status.successor == old:
        run.update(successor=new)


def rename_in_reward(path: Path, old: str, new: str) -> None:
    with suppress(PrefdeskError, FileNotFoundError):
        terms = load_recipe(path, allow_absent=True)
        if old in terms.needs:
            save_recipe(path, terms.with_runs({old: new}))


def unlink(run: RunFolder, name: str, identity: str) -> None:
    """Marks a parent or a successor as deleted, and notes which run it was."""
    status = run.recorded_status()
    deleted = dict(status.deleted_links or {})
    if status.parent and _live_parent(status) == name:
        deleted["parent"] = identity
        run.update(parent=status.parent | {"deleted": True}, deleted_links=deleted)
    if status.successor == name:
        deleted["successor"] = identity
        run.update(successor=None, deleted_links=deleted)


def relink(run: RunFolder, names: Mapping[str, str]) -> None:
    """Undoes `unlink` for the runs that are back. `names` has every run's, by its identity."""
    status = run.recorded_status()
    deleted = status.deleted_links or {}
    back = {role: names[identity] for role, identity in deleted.items() if identity in names}
    if "parent" in back:
        run.update(parent={"run": back["parent"], "step": status.forked})
    if "successor" in back and not status.successor:
        run.update(successor=back["successor"])
    if back:
        run.update(deleted_links={role: deleted[role] for role in deleted.keys() - back.keys()})


def _live_parent(status: Status) -> str | None:
    parent = status.parent or {}
    return None if parent.get("deleted") else parent.get("run")
