"""The code, servers and data that this user lets projects use. The lists are in no project."""

from pathlib import Path
from typing import Literal

from prefdesk.errors import PrefdeskError
from prefdesk.system.settings import load_settings, update_settings
from prefdesk.system.wording import as_typed

Kind = Literal["server", "data", "module", "project", "tracker"]
# The trackers that can send to another machine. TensorBoard only gets files in the run's folder.
SENDING_TRACKERS = ("mlflow", "wandb")
RISKS: dict[Kind, str] = {
    "server": "A server gets the project's tasks, and a key that you give it",
    "data": "What a run reads there may end up in its replies, and so in the project",
    "module": "Importing a module runs its code, as you",
    "project": "Its reward runs the project's replies and tests, as you",
    "tracker": "A tracker gets the run's curves and settings, under your account",
}
_SETTINGS = {
    "server": "trusted_servers",
    "data": "trusted_data",
    "module": "trusted_code",
    "project": "trusted_projects",
    "tracker": "trusted_trackers",
}


def trust(kind: Kind, name: str) -> None:
    """`name` is a server's checked address, a resolved path, a `module:id` or a tracker."""
    if not is_trusted(kind, name):
        setting = _SETTINGS[kind]
        update_settings(**{setting: sorted([*getattr(load_settings(), setting), name])})


def is_trusted(kind: Kind, name: str) -> bool:
    settings = load_settings(forgiving=True)
    # A file that may be run may also be read.
    return name in getattr(settings, _SETTINGS[kind]) or name in settings.trusted_code


def forget(name: str) -> bool:
    """Says whether it was trusted."""
    settings = load_settings()
    lists = {key: getattr(settings, key) for key in _SETTINGS.values()}
    holding = {key: names for key, names in lists.items() if name in names}
    update_settings(**{key: sorted(set(names) - {name}) for key, names in holding.items()})
    return bool(holding)


def why_untrusted(kind: Kind, name: str) -> str:
    what = "the project was not begun here" if kind == "project" else f"the project names {name}"
    return (
        f"{what}, and you have not trusted that on this machine. {RISKS[kind]}. "
        f"If you trust it, run `{as_typed('prefdesk', 'trust', name)}`"
    )


def trust_file(file: Path) -> Path:
    path = file.expanduser().resolve()
    if not path.is_file():
        raise PrefdeskError(f"{file} is not a file")
    update_settings(trusted_code=sorted({*load_settings().trusted_code, str(path)}))
    return path


def require_trusted(file: Path) -> Path:
    path = file.expanduser().resolve()
    if str(path) not in load_settings().trusted_code:
        raise PrefdeskError(
            f"{path} is code that you have not chosen on this machine. If you trust it, choose it "
            "in the window, or run `prefdesk trust` on it"
        )
    return path


def may_run_replies() -> bool:
    return load_settings().run_replies


def allow_replies(allowed: bool) -> None:
    update_settings(run_replies=allowed)


def require_replies_allowed() -> None:
    if not may_run_replies():
        raise PrefdeskError(
            "Running the code and queries that a model writes is turned off on this machine. "
            "Turn it on in the reward recipe's editor, or with `prefdesk trust --replies`"
        )
