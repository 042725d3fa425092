"""The settings that a tracker may have. Free text stays behind unless it is known to be a name."""

import re
from collections.abc import Iterator
from pathlib import PureWindowsPath
from typing import Any, Literal, get_args, get_origin

from prefdesk.domain.content import Json
from prefdesk.recipes.method import method_of
from prefdesk.runs.export.public_names import shown_name

# Each holds the name of a part, a model or a run, or else a path that ends in one.
_NAMING_KEYS = frozenset(
    """method loss advantage sampler prompt_sampler device launcher model reward judge audit_judge
    filler_model image_model audio_model env environment tools lora_target_modules""".split()  # noqa: SIM905
)
_HUB_NAME = re.compile(r"[\w.-]+/[\w.-]+")


def shared_settings(recipe: Json) -> Json:
    """A saved recipe's numbers, switches, choices and names, without prompts, paths or servers."""
    fields = method_of(recipe["method"]).recipe_class.model_fields
    shared: Json = {}
    for key, value in recipe.items():
        items = value if isinstance(value, list) else [value]
        choices = list(_choices(fields[key].annotation)) if key in fields else []
        if not items:
            continue
        if all(isinstance(item, int | float) or item in choices for item in items):
            shared[key] = value
        elif key in _NAMING_KEYS and not any("://" in str(item) for item in items):
            names = [_without_folders(str(item)) for item in items]
            shared[key] = names if isinstance(value, list) else names[0]
    return shared


def _choices(annotation: Any) -> Iterator[object]:
    for argument in get_args(annotation):
        if get_origin(annotation) is Literal:
            yield argument
        else:
            yield from _choices(argument)


def _without_folders(name: str) -> str:
    shown = shown_name(name)
    is_relative_path = shown == name and not _HUB_NAME.fullmatch(name)
    return PureWindowsPath(name).name if is_relative_path else shown
