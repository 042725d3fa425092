"""What a recipe would use that needs trust: servers, trackers, data to read, and code to run.

A project may come from anyone, so each of these must be typed by this user, or trusted.
"""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from prefdesk.errors import BadFields
from prefdesk.judges.server import check_address
from prefdesk.rewards.recipe import RewardTerms
from prefdesk.store.records import is_original
from prefdesk.store.store import Store
from prefdesk.system.network_paths import network_path
from prefdesk.system.trust import SENDING_TRACKERS, Kind, is_trusted, why_untrusted

_SERVER_KEYS = ("server", "audit_server", "judge_server")
# These need trust where they name another machine.
_MODEL_KEYS = (
    "model",
    "image_model",
    "audio_model",
    "filler_model",
    "reward",
    "judge",
    "audit_judge",
)
_PATH_KEYS = (*_MODEL_KEYS, "tools", "environment", "env")
_TERM_PATH_KEYS = ("model", "file", "database")


class Reference(NamedTuple):
    """A server, tracker, path, module or project that a recipe's key names. It needs trust."""

    key: str  # of the run's recipe
    kind: Kind
    name: str


def recipe_references(values: Mapping[str, Any], project: Path) -> Iterator[Reference]:
    """Those in a run's own keys. A wrong value is passed over: checking the keys refuses it."""
    for key in _SERVER_KEYS:
        with suppress(ValueError):
            if values.get(key):
                yield Reference(key, "server", str(check_address(str(values[key]))))
    for tracker in SENDING_TRACKERS:
        if tracker in str(values.get("report_to")):  # a list, or names with commas
            yield Reference("report_to", "tracker", tracker)
    subjects = values.get("subjects") or ()
    paths = [(key, values.get(key)) for key in _PATH_KEYS]
    paths += [("subjects", x) for x in (subjects if isinstance(subjects, list) else [subjects])]
    for key, value in paths:
        remote = network_path(value, project)
        if remote:
            yield Reference(key, "data", remote)
    read = [("environment_data", values.get("environment_data"))]
    read += [("env_options", text) for text in _option_texts(values.get("env_options"))]
    for key, value in read:
        data = network_path(value, project) or _outside_data(value, project)
        if data:
            yield Reference(key, "data", str(data))
    env = str(values.get("env") or "").strip()
    if ":" in env and ".py" not in env.lower():  # Gymnasium imports the module of `module:id`
        yield Reference("env", "module", env)


def term_references(key: str, reward: RewardTerms | None, project: Path) -> Iterator[Reference]:
    """A reward's servers and network paths, and the project if it would run others' code."""
    if not reward:
        return
    for server in reward.servers:
        yield Reference(key, "server", server)
    for term in reward.terms:
        for field in _TERM_PATH_KEYS:
            remote = network_path(getattr(term, field, None), project)
            if remote:
                yield Reference(key, "data", remote)
    if reward.runs_replies:
        with Store(project) as store:
            is_own = is_original(store.db)
        if not is_own:
            yield Reference(key, "project", str(store.folder))


def servers_among(references: Iterable[Reference]) -> list[str]:
    return list(dict.fromkeys(each.name for each in references if each.kind == "server"))


def untrusted(
    references: Iterable[Reference], typed: Collection[Reference] = ()
) -> list[Reference]:
    named = {each.name for each in typed}
    others = (each for each in references if each.name not in named)
    return [each for each in others if not is_trusted(each.kind, each.name)]


def trust_problems(references: Iterable[Reference]) -> dict[str, str]:
    return {each.key: why_untrusted(each.kind, each.name) for each in references}


def require_trust(references: Iterable[Reference]) -> None:
    problems = trust_problems(untrusted(references))
    if problems:
        raise BadFields(problems)


def _option_texts(options: object) -> Iterator[str]:
    """The text in the values of `name=value` options, also within a JSON value."""
    listed = options if isinstance(options, list | tuple) else str(options or "").split(",")
    for option in listed:
        text = str(option).partition("=")[2].strip()
        try:
            yield from _texts_in(json.loads(text))
        except ValueError:
            yield text


def _texts_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(inner)


def _outside_data(value: object, project: Path) -> Path | None:
    """The file or folder that a value names, unless all of that lies in the project."""
    if not value:
        return None
    try:
        path = Path(str(value)).expanduser().resolve()
        if not path.exists():
            return None
        is_inside = path.is_relative_to(project.resolve())
        return None if is_inside and not any(map(Path.is_symlink, path.rglob("*"))) else path
    except (OSError, RuntimeError, ValueError):  # an environment's data need not be a path
        return None
