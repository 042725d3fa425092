"""Reward models in the caller's own process."""

import importlib
import sys
from collections.abc import Sequence
from typing import Any, Protocol

from prefdesk.api.base import PathLike, expanded
from prefdesk.domain.content import Json
from prefdesk.domain.steps import Conversation
from prefdesk.errors import PrefdeskError


class Reward(Protocol):
    """A trained reward model in the caller's own process. Get one from `load_reward`."""

    def score(
        self,
        prompt: Conversation,
        replies: Sequence[Conversation | Json],
        tools: list[Json] | None = None,
        reference: Any = None,
    ) -> list[float]:
        """A score for each reply: text, messages, or `{"image": path}` and the like."""

    def explain(
        self,
        prompt: Conversation,
        reply: Conversation | Json,
        tools: list[Json] | None = None,
        reference: Any = None,
    ) -> Json:
        """Its `score`, its `criteria`, and its `units`, each with a region and a score."""


def load_reward(folder: PathLike, *, device: str | None = None) -> Reward:
    """Loads a reward run's folder, or a SequenceClassification model, here. Needs torch."""
    # By name: this is the one door into training, and only a caller's own script opens it.
    try:
        settings = importlib.import_module("prefdesk.training.engine.library_settings")
        load = settings.import_for_script("reward_model.pretrained").load_any_reward
    except ModuleNotFoundError as error:  # as in an installed copy, which trains in another Python
        raise PrefdeskError(
            f"{sys.executable} lacks {error.name}, which a reward model needs. Run this script "
            "in a Python that has Prefdesk's `train` extra, or use `prefdesk score`."
        ) from error
    reward: Reward = load(expanded(folder), device)
    return reward
