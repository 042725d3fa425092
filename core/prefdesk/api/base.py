"""What all of `Project`'s methods share."""

import inspect
import os
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar

from prefdesk.store.store import Store
from prefdesk.system.plugins import naming_plugins, project_plugins

PathLike = str | os.PathLike[str]
_Class = TypeVar("_Class", bound=type)


class ProjectBase:
    """The state of an open project."""

    folder: Path
    _store: Store


def with_its_plugins(cls: _Class) -> _Class:
    """Each public method runs with its own project's plugins, whatever others are open."""

    def scoped(method: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(method)
        def call(self: ProjectBase, /, *arguments: Any, **keywords: Any) -> Any:
            with project_plugins(self.folder), naming_plugins():
                return method(self, *arguments, **keywords)

        return call

    for name, method in list(vars(cls).items()):
        if inspect.isfunction(method) and not name.startswith("_"):
            setattr(cls, name, scoped(method))
    return cls


def expanded(given: PathLike) -> Path:
    """No shell works out a script's `~`. A file whose name only starts with one stays as it is."""
    return Path(os.path.expanduser(given))  # noqa: PTH111
