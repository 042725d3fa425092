"""Keeping a plugin's launcher from ending the worker, which serves the other runs too."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from prefdesk.errors import PrefdeskError
from prefdesk.system.launchers import Launcher, NoCapacity
from prefdesk.system.plugins import registering_plugin, warn_once


def guarded(launcher: type[Launcher]) -> type[Launcher]:
    """A subclass whose unexpected errors become the PrefdeskError that callers expect."""
    plugin = registering_plugin()

    def guard(name: str) -> Callable[..., Any]:
        method = getattr(launcher, name)

        @wraps(method)
        def call(*arguments: Any) -> Any:
            try:
                return method(*arguments)
            except NoCapacity:
                raise
            except Exception as error:
                if isinstance(error, PrefdeskError) and name != "reserve":
                    raise
                warn_once(plugin.failure(error))
                if name == "reserve":  # it is about no one run, so there is none to fail
                    return None
                raise PrefdeskError(plugin.failure(error)) from error

        return call

    names = (
        *("__init__", "devices", "defaults", "require_ready", "start", "start_array"),
        *("status", "stop", "reserve", "clean_up"),
    )
    return type(launcher.__name__, (launcher,), {name: guard(name) for name in names})
