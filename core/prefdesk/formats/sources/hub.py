"""Hugging Face data sets, by name or as a saved folder."""

from collections.abc import Callable
from pathlib import Path

from prefdesk.errors import BadInput


def is_hub_name(path: Path) -> bool:
    return path.as_posix().startswith("hf:/")


def download(path: Path, part: str | None, pulse: Callable[[], object]) -> Path:
    raise BadInput("must be downloaded first")


def saved_parts(folder: Path) -> dict[str, list[Path]] | None:
    return None


def chosen_parts(parts: dict[str, list[Path]], part: str | None) -> dict[str, list[Path]]:
    return parts
