"""Prefdesk in the caller's own TRL script: a callback that supervises it, and rewards for it."""

import importlib
from collections.abc import Callable
from typing import Any

from prefdesk.api.base import PathLike, expanded
from prefdesk.api.project import Project
from prefdesk.errors import BadFields
from prefdesk.recipes.methods.trl import check_callback_keys
from prefdesk.runs.scheduler.run_names import form_problem


def _load(module: str, name: str) -> Any:
    # By name, as in `load_reward`: only a caller's own script opens this door into training.
    return importlib.import_module("prefdesk.training.trl_script.entry").load(module, name)


class TrlCallback:
    """Makes a TRL trainer's training a run of the project. Pass it in the trainer's `callbacks`.

    A wrong name or key raises here. Nothing that goes wrong later reaches the script.
    """

    def __init__(self, project: PathLike | Project, name: str | None = None, **keys: Any) -> None:
        folder = project.folder if isinstance(project, Project) else expanded(project).absolute()
        check_callback_keys(keys)
        if name is not None and (problem := form_problem(name)):
            raise BadFields(problem)
        self._supervisor = _load("supervisor", "ScriptSupervisor")(folder, name, keys)

    @property
    def name(self) -> str | None:
        """The run's name, once training has begun. None in all but the main process."""
        name: str | None = self._supervisor.run_name
        return name

    def __getattr__(self, event: str) -> Any:
        # Not a subclass of `TrainerCallback`, so that naming this class loads no torch.
        if not event.startswith("on_"):
            raise AttributeError(f"'TrlCallback' object has no attribute {event!r}")
        return getattr(self._supervisor, event)


def trl_reward(
    project: PathLike | Project, reward: str, *, device: str | None = None
) -> Callable[..., list[float | None]]:
    """A reward run, reward recipe or built-in term, as a function for TRL's `reward_funcs`."""
    folder = project.folder if isinstance(project, Project) else expanded(project)
    make = _load("reward", "RewardFunction")
    function: Callable[..., list[float | None]] = make(folder, reward, device)
    return function
