"""The way in from a script, which leaves its settings and its random draws as they are."""

from typing import Any

import torch

from prefdesk.training.engine.library_settings import import_for_script
from prefdesk.training.trl_script.random_state import preserved_random_state


def load(module: str, name: str) -> Any:
    """A class of this package."""
    with preserved_random_state(torch.device("cpu")):
        return getattr(import_for_script(f"trl_script.{module}"), name)
