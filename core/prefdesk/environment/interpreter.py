"""Which Python trains, and the command that starts a training process in it."""

import sys
from pathlib import Path

from prefdesk.launching import module_command
from prefdesk.settings import data_folder, load_settings


def default_folder() -> Path:
    """Where an environment is made, unless another place is asked for."""
    return data_folder() / "training"


def python_in(folder: Path) -> Path:
    return folder / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")


def training_python() -> str:
    return load_settings().training_python or sys.executable


def training_command(*arguments: object, python: str | None = None) -> list[str]:
    python = python or training_python()
    return module_command(python, "prefdesk.training", *arguments)
