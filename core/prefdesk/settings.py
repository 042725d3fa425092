"""One user's settings on one machine. A project's own settings are in its store."""

import getpass
import os
import tomllib
from pathlib import Path

import platformdirs
import tomli_w
from pydantic import BaseModel, ConfigDict, ValidationError

from prefdesk.errors import BadFields, PrefdeskError, field_problems
from prefdesk.files import replacing

RECENT_PROJECTS = 8


class Settings(BaseModel):
    # Keys that a later version wrote survive a save by this one.
    model_config = ConfigDict(extra="allow")

    annotator: str | None = None
    training_python: str | None = None
    model_cache: str | None = None
    text_size: float = 1.0
    keys: dict[str, str] = {}
    trusted_code: list[str] = []
    recent: list[str] = []


def settings_file() -> Path:
    home = os.environ.get("PREFDESK_HOME") or platformdirs.user_config_path("prefdesk", False)
    return Path(home) / "settings.toml"


def data_folder() -> Path:
    return Path(os.environ.get("PREFDESK_HOME") or platformdirs.user_data_path("prefdesk", False))


def load_settings() -> Settings:
    path = settings_file()
    try:
        return Settings.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except FileNotFoundError:
        return Settings()
    except ValidationError as error:
        raise PrefdeskError(f"{path}: {BadFields(field_problems(error))}") from None
    except ValueError as error:
        raise PrefdeskError(f"{path}: not valid TOML: {error}") from None


def update_settings(**changes: object) -> None:
    values = load_settings().model_dump(exclude_none=True) | changes
    with replacing(settings_file()) as stream:
        stream.write(tomli_w.dumps(values))


def remember_project(folder: Path) -> None:
    others = [path for path in load_settings().recent if path != str(folder)]
    update_settings(recent=[str(folder), *others][:RECENT_PROJECTS])


def default_annotator() -> str:
    try:
        return load_settings().annotator or getpass.getuser()
    except (KeyError, OSError):  # an account without a name, as in some containers
        return "annotator"
