"""Prefdesk's Python API. The names in `__all__` are public; every other module is internal."""

from typing import TYPE_CHECKING, Any

from prefdesk.errors import PrefdeskError

if TYPE_CHECKING:
    from prefdesk.api import (
        Project,
        TrlCallback,
        load_reward,
        open_project,
        trl_reward,
        trust_server,
    )

__all__ = [
    "PrefdeskError",
    "Project",
    "TrlCallback",
    "load_reward",
    "open_project",
    "trl_reward",
    "trust_server",
]


def __getattr__(name: str) -> Any:
    # On first use, so that importing one small module does not load them all.
    if name not in __all__:
        raise AttributeError(f"module 'prefdesk' has no attribute {name!r}")
    from prefdesk import api

    return getattr(api, name)
