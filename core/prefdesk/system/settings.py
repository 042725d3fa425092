"""One user's settings, over those that an admin made for the machine. A project has its own."""

import getpass
import os
import re
import sys
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, TypeVar

import platformdirs
import tomli_w
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from prefdesk.errors import BadInput, PrefdeskError, describe, field_problems, suggest
from prefdesk.system.files import read_toml, replacing

RECENT_PROJECTS = 8
_MODE_STAYS_ON = "Annotator mode is on until that is mended"
_PATHS = ("sync_folder", "model_cache", "training_python")
_SINGLE_QUOTES = r"write a Windows path in single quotes, as in 'C:\lab\models'"
_LONE_BACKSLASH = re.compile(rb'^\W*(\w+) *= *"(?:[^"\\\n]|\\\\)*\\[^\\]', re.MULTILINE)
_VARIABLE = re.compile(r"\$\{?[A-Za-z_]\w*\}?|%[A-Za-z_]\w*%")


class _Shared(BaseModel):
    """What either file may hold."""

    sync_folder: str | None = None
    model_cache: str | None = None
    training_python: str | None = None
    annotator_mode: bool = False


class _Site(_Shared):
    annotator_mode_except: list[str] = []


class Settings(_Shared):
    """The keys of a user's settings.toml."""

    # Keys that a later version wrote do not stop this one.
    model_config = ConfigDict(extra="allow")

    annotator: str | None = None
    text_size: float = 1.0
    volume: int = 100  # per cent
    muted: bool = False
    prompt_height: Annotated[float, Field(gt=0, le=1)] | None = None
    keys: dict[str, str] = {}
    trusted_code: list[str] = []
    trusted_servers: list[str] = []
    trusted_projects: list[str] = []
    trusted_data: list[str] = []
    trusted_trackers: list[str] = []
    tracker_variables: dict[str, str] = {}
    run_replies: bool = False
    replies_python: list[str] = []
    slurm_profiles: dict[str, dict[str, Any]] = {}  # each is checked when it is used
    recent: list[str] = []


_Kind = TypeVar("_Kind", bound=_Shared)


def settings_file() -> Path:
    home = os.environ.get("PREFDESK_HOME") or platformdirs.user_config_path("prefdesk", False)
    return Path(home) / "settings.toml"


def site_file() -> Path:
    if named := os.environ.get("PREFDESK_SITE"):
        return Path(named)
    folders = {
        "win32": os.environ.get("PROGRAMDATA") or r"C:\ProgramData",
        "darwin": "/Library/Application Support",
    }
    return Path(folders.get(sys.platform, "/etc"), "prefdesk", "settings.toml")


def data_folder() -> Path:
    return Path(os.environ.get("PREFDESK_HOME") or platformdirs.user_data_path("prefdesk", False))


def load_settings(*, forgiving: bool = False) -> Settings:
    """The user's settings over the site's. `forgiving` passes over bad keys, and does not raise."""
    settings, problems = _merged()
    if problems and not forgiving:
        raise PrefdeskError("\n".join(problems))
    return settings


def settings_problems() -> list[str]:
    """Raises if the user's own file cannot be read: that holds the name on their labels."""
    return _merged()[1]


def update_settings(**changes: object) -> None:
    """Changes the user's own file. None removes a key, so that the site's value holds again."""
    values = _read(settings_file()) | changes
    with replacing(settings_file()) as stream:
        stream.write(tomli_w.dumps({key: v for key, v in values.items() if v is not None}))


def remember_project(folder: Path) -> None:
    recent = load_settings(forgiving=True).recent
    if recent[:1] != [str(folder)]:  # writing waits for the disk
        others = [path for path in recent if path != str(folder)]
        update_settings(recent=[str(folder), *others][:RECENT_PROJECTS])


def default_annotator() -> str:
    return load_settings(forgiving=True).annotator or _account() or "annotator"


def _account() -> str:
    try:
        return getpass.getuser()
    except (ImportError, KeyError, OSError):  # an account without a name, as in some containers
        return ""


def _merged() -> tuple[Settings, list[str]]:
    own, problems = _checked(Settings, _read(settings_file()), settings_file())
    site, site_problems = _site()
    for key in _PATHS:
        is_own = getattr(own, key) is not None
        text = getattr(own if is_own else site, key)
        path = settings_file() if is_own else site_file()
        try:
            setattr(own, key, _expanded(key, text, path.parent) if text else None)
        except BadInput as error:
            setattr(own, key, None)
            problems.append(f"{path}: {key}: {error}")
    is_spared = _account().casefold() in map(str.casefold, site.annotator_mode_except)
    own.annotator_mode |= site.annotator_mode and not is_spared
    return own, site_problems + problems


def _site() -> tuple[_Site, list[str]]:
    """Where the file may ask for annotator mode and that cannot be told, the mode is on."""
    path = site_file()
    known = _Site.model_fields
    try:
        values = _read(path)
    except PrefdeskError as error:
        return _Site(annotator_mode=True), [f"{error}. {_MODE_STAYS_ON}"]
    site, problems = _checked(_Site, values, path)
    unknown = [key for key in values if key not in known]
    problems += [f"{path}: {key}: no such setting; {suggest(key, known)}" for key in unknown]
    is_wrong = "annotator_mode" in values and "annotator_mode" not in site.model_fields_set
    if is_wrong or any(_may_mean_the_mode(key, values[key]) for key in unknown):
        site.annotator_mode = True
        problems[-1] += f". {_MODE_STAYS_ON}"
    return site, problems


def _may_mean_the_mode(key: str, value: object) -> bool:
    """Whether an unknown key is a slip for `annotator_mode`, or a table that holds it."""
    if isinstance(value, dict):
        return any(_may_mean_the_mode(*item) for item in value.items())
    return get_close_matches(key.lower(), _Site.model_fields, 1, 0.75) == ["annotator_mode"]


def _checked(kind: type[_Kind], values: dict[str, Any], path: Path) -> tuple[_Kind, list[str]]:
    """The good values, and what is wrong with the others."""
    try:
        return kind.model_validate(values), []
    except ValidationError as error:
        bad = {found["loc"][0] for found in error.errors()}
        good = kind.model_validate({key: v for key, v in values.items() if key not in bad})
        return good, [f"{path}: {key}: {why}" for key, why in field_problems(error).items()]


def _read(path: Path) -> dict[str, Any]:
    try:
        return read_toml(path)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise PrefdeskError(describe(error)) from None
    except PrefdeskError as error:
        if isinstance(error.__context__, UnicodeError):
            raise PrefdeskError(f"{path}: its encoding is not known; save it as UTF-8") from None
        # Without its zero bytes, UTF-16 shows keys and quotes as UTF-8 does.
        if slip := _LONE_BACKSLASH.search(path.read_bytes().replace(b"\0", b"")):
            raise PrefdeskError(f"{path}: {slip[1].decode()}: {_SINGLE_QUOTES}") from None
        raise


def _expanded(key: str, text: str, folder: Path) -> str:
    if re.search(r"[\0-\x1f]", text):  # TOML read "C:\temp\new" as holding a tab and a new line
        raise BadInput(_SINGLE_QUOTES)
    text = os.path.expanduser(os.path.expandvars(text.strip()))  # noqa: PTH111
    unset = _VARIABLE.search(text)
    if unset and not Path(text).exists():
        raise BadInput(f"the variable {unset[0]} is not set")
    is_command = key == "training_python" and Path(text).name == text
    return text if is_command else str(folder.absolute() / text)
