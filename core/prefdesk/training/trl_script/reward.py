"""A project's reward as a reward function of TRL's."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

import torch

from prefdesk.domain.steps import SYSTEM_ROLES
from prefdesk.domain.task import Task, Trajectory
from prefdesk.errors import PrefdeskError
from prefdesk.rewards.recipe import RewardTerms
from prefdesk.runs.scheduler.references import require_trust, term_references
from prefdesk.runs.state.folder import reward_terms
from prefdesk.store.store import Store
from prefdesk.system.plugins import project_plugins
from prefdesk.training.engine.library_settings import own_library_settings
from prefdesk.training.scoring import ReplyGroup, ScoringContext
from prefdesk.training.scoring.composite import CompositeReward
from prefdesk.training.trl_script.conversations import body_of, task_of
from prefdesk.training.trl_script.random_state import preserved_random_state

_REFERENCE_COLUMNS = ("reference", "solution", "answer")


class RewardFunction:
    """Scores each prompt's completions as a group. None is a missing score, as in TRL."""

    def __init__(self, project: Path, name: str, device: str | None) -> None:
        self.__name__ = name  # TRL's name for its curves
        with Store(project) as store:
            clock = store.clock()
        self._store = Store(project, as_of=clock)
        project = self._store.folder
        with project_plugins(project):
            self._terms = reward_terms(project, name) or RewardTerms.of_run(name)
            require_trust(term_references("reward", self._terms, project))
        self._device = torch.device(device or _own_device())
        with project_plugins(project), preserved_random_state(self._device), own_library_settings():
            context = ScoringContext(self._store, self._device)
            for run in self._terms.runs:  # now, so that a wrong name stops the script at once
                context.reward(run)
            self._reward = CompositeReward(self._terms, context)

    def __call__(
        self,
        prompts: Sequence[Any],
        completions: Sequence[Any],
        completion_ids: Sequence[Sequence[int]] | None = None,
        **columns: Any,
    ) -> list[float | None]:
        given = (columns[name] for name in _REFERENCE_COLUMNS if name in columns)
        references = next(given, [None] * len(prompts))
        scores: list[float | None] = []
        with preserved_random_state(self._device), own_library_settings():
            groups = groupby(range(len(prompts)), lambda n: (prompts[n], references[n]))
            for (prompt, reference), places in groups:
                rows = list(places)
                task = self._task(prompt, reference)
                replies = [Trajectory(task.id, body_of(completions[n])) for n in rows]
                ids = [completion_ids[n] for n in rows] if completion_ids else None
                scores += self._reward.score(ReplyGroup(task, replies, ids)).totals
        return scores

    def _task(self, prompt: Any, reference: Any) -> Task:
        """With what the project knows of it. The dataset's own reference comes first."""
        task = task_of(prompt)
        if known := self._known(task):
            task = known
        elif isinstance(prompt, list) and len(prompt) > 1 and prompt[0]["role"] in SYSTEM_ROLES:
            bare = self._known(task_of(prompt[1:]))  # a script often adds its own system prompt
            task = replace(task, details=bare.details) if bare else task
        if reference is None:
            return task
        return replace(task, details=({"reference": reference}, *task.details))

    def _known(self, task: Task) -> Task | None:
        with suppress(PrefdeskError):  # the project need not have it
            return self._store.task_data(task.id).task
        return None


def _own_device() -> str:
    """Before the trainer is made, only its launcher's variable says which card is ours."""
    if torch.cuda.is_available():
        return f"cuda:{int(os.environ.get('LOCAL_RANK', 0)) % torch.cuda.device_count()}"
    return "mps" if torch.backends.mps.is_available() else "cpu"
