"""What a recipe would use that needs trust: servers, data to read, and code to run.

A project may come from anyone, so each of these must be typed by this user, or trusted.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from prefdesk.errors import BadFields
from prefdesk.rewards.recipe import RewardTerms
from prefdesk.rewards.server import check_address
from prefdesk.store.records import is_original
from prefdesk.store.store import Store
from prefdesk.trust import Kind, is_trusted, why_untrusted

_SERVER_KEYS = ("server", "audit_server", "judge_server")


class Reference(NamedTuple):
    key: str  # of the run's recipe
    kind: Kind
    name: str


def recipe_references(values: Mapping[str, Any], project: Path) -> Iterator[Reference]:
    """Those in a run's own keys. A wrong value is passed over: checking the keys refuses it."""
    for key in _SERVER_KEYS:
        with suppress(ValueError):
            if values.get(key):
                yield Reference(key, "server", str(check_address(str(values[key]))))
    data = _outside_data(values.get("environment_data"), project)
    if data:
        yield Reference("environment_data", "data", str(data))
    env = str(values.get("env") or "").strip()
    if ":" in env and ".py" not in env.lower():  # Gymnasium imports the module of `module:id`
        yield Reference("env", "module", env)


def term_references(key: str, reward: RewardTerms | None, project: Path) -> Iterator[Reference]:
    """The servers of the reward that a key names, and the project if it would run others' code."""
    if not reward:
        return
    for server in reward.servers:
        yield Reference(key, "server", server)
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
