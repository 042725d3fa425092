"""Giving a run its permit when this user queues, resumes, forks or joins it, and taking it back."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from prefdesk.errors import PrefdeskError
from prefdesk.judges.server_keys import Keys, assign_keys, describe_servers
from prefdesk.recipes.files import RecipeSource
from prefdesk.rewards.recipe import RewardTerms
from prefdesk.runs.scheduler import permits
from prefdesk.runs.scheduler.permits import Permit
from prefdesk.runs.scheduler.references import (
    Reference,
    recipe_references,
    require_trust,
    servers_among,
    term_references,
)
from prefdesk.runs.state.folder import RunFolder, reward_terms, run_paths
from prefdesk.runs.state.status import Status
from prefdesk.store.store import is_project
from prefdesk.system.files import remove
from prefdesk.system.trust import trust

SERVER_EVENT = "server"
_BUILDING_SECONDS = 600  # a run that is being queued has its permit before it has its name


def planned_references(
    values: Mapping[str, Any], project: Path, reward: RewardTerms | None = None
) -> list[Reference]:
    """Of a run that is not queued yet. A fork brings its own `reward`."""
    found = list(recipe_references(values, project))
    for key, given in (("reward", reward), ("audit_judge", None)):
        if values.get(key):
            with suppress(PrefdeskError):  # checking the key says what is wrong
                terms = given or reward_terms(project, str(values[key]))
                found += term_references(key, terms, project)
    return found


def typed_references(
    source: RecipeSource, changes: Mapping[str, Any], project: Path
) -> list[Reference]:
    """Those in the user's changes, and in a recipe file of theirs that lies in no project."""
    typed = dict(changes)
    if source.file:
        folders = [*source.file.absolute().parents, *source.file.resolve().parents]
        if not any(map(is_project, folders)):
            typed = source.file_keys(changes) | typed
    return list(recipe_references(typed, project))


def approve_queued(run: RunFolder, source: RecipeSource, changes: Mapping[str, Any]) -> None:
    """For a run whose folder is complete. It keeps the keys that a fork took from its parent."""
    references = run.references()
    require_trust(references)
    typed = servers_among(typed_references(source, changes, run.project))
    inherited = permits.permitted_keys(run.path)
    given = assign_keys(servers_among(references), typed)
    keys = {server: key or inherited.get(server, "") for server, key in given.items()}
    permits.write_permit(run.path, Permit(0, keys))
    _announce(run, 0)


def inherit_keys(parent: RunFolder, child: RunFolder) -> None:
    """An unattended round is queued by the worker, which has no key of its own."""
    permits.write_permit(child.path, Permit(0, permits.permitted_keys(parent.path)))


def approve_resumed(run: RunFolder, status: Status) -> None:
    references = run.references()
    require_trust(references)
    if status.phase == permits.QUEUED_ELSEWHERE:
        run.end("paused", ["queued"])  # as it has shown here
    keys = assign_keys(servers_among(references))
    permits.issue_permit(run.path, Permit(status.attempt + 1, keys))
    _announce(run, status.step)


@contextmanager
def approving_join(run: RunFolder) -> Iterator[None]:
    """A permit on a further machine, for as long as it takes part."""
    if permits.has_permit(run.path):  # the machines share a home folder
        yield
        return
    references = run.references()
    require_trust(references)
    keys = assign_keys(servers_among(references))
    permits.write_permit(run.path, Permit(run.recorded_status().attempt, keys))
    path = permits.permit_path(run.path)
    try:
        yield
    finally:
        if path:
            remove(path)


def job_keys(project: Path, arguments: Mapping[str, Any]) -> Keys:
    """For an inference job: each server that its `server`, `reward` or `recipe` names."""
    references = list(recipe_references({"server": arguments.get("server")}, project))
    if arguments.get("reward"):
        references += term_references("reward", reward_terms(project, arguments["reward"]), project)
    if "terms" in (arguments.get("recipe") or {}):
        references += term_references("reward", RewardTerms.parse(arguments["recipe"]), project)
    require_trust(references)
    return assign_keys(servers_among(references))


def approve_job(references: Sequence[Reference], typed: Sequence[Reference]) -> list[str]:
    """Trusts what the user has `typed`, requires it of the rest, and describes each server."""
    for each in typed:
        trust(each.kind, each.name)
    require_trust(references)
    return describe_servers(assign_keys(servers_among(references), servers_among(typed)))


def server_notice(run: RunFolder) -> str:
    """What was said of its servers when it was last queued. Empty if it has none."""
    notices = [event.text for event in run.events() if event.kind == SERVER_EVENT]
    return notices[-1] if notices else ""


def withdraw_spent_permits(project: Path) -> None:
    """Those of runs that have ended or are gone, with their keys. Never raises."""
    with suppress(OSError):
        files = list(permits.permits_folder(project).glob("*.json"))
        runs = {permits.permit_path(path): path for path in run_paths(project)} if files else {}
        for file in files:
            with suppress(PrefdeskError, OSError):
                if file in runs:
                    _withdraw_if_spent(runs[file], file)
                elif time.time() - file.stat().st_mtime > _BUILDING_SECONDS:
                    remove(file)


def _withdraw_if_spent(path: Path, file: Path) -> None:
    permit = permits.read_permit(path)
    with RunFolder(path) as run:
        status = run.status()
        if not permit or permit.attempt > status.attempt or status.active or status.round_due:
            return
        if status.successor or not run.recipe.get("rounds"):
            remove(file)
        elif permit.keys:  # labels that come later may still start a round
            permits.write_permit(path, Permit(permit.attempt, {}))


def _announce(run: RunFolder, step: int) -> None:
    lines = describe_servers(permits.permitted_keys(run.path))
    if lines:
        run.add_event(step, SERVER_EVENT, " ".join(lines))
