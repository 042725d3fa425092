"""The estimate of memory for a run that has not been queued yet."""

from contextlib import nullcontext
from itertools import islice
from pathlib import Path

import torch

from prefdesk.interpreter.model_cache import pipeline_index
from prefdesk.recipes.keys.common import GeneratingRecipe, Recipe
from prefdesk.recipes.methods.judge import JudgeRecipe
from prefdesk.recipes.methods.judge_tune import JudgeTuneRecipe
from prefdesk.recipes.methods.reward import RewardRecipe
from prefdesk.rewards.recipe import RewardTerms
from prefdesk.runs.state.folder import judge_terms, reward_terms
from prefdesk.store.store import Store
from prefdesk.system import hardware
from prefdesk.training.backbone.loading import adapter_base
from prefdesk.training.engine.devices import is_usable
from prefdesk.training.judge.memory import estimate_judge_tuning, estimate_judging
from prefdesk.training.lm.limits import with_limits
from prefdesk.training.lm.memory import estimate_policy, scorers_need
from prefdesk.training.memory.estimate import MemoryEstimate, Need, Room
from prefdesk.training.reward_model.memory import estimate_reward_training

_SAMPLED_TASKS = 500  # that stand for the project


def estimate_memory(
    address: str, recipe: Recipe, project: Path | None = None
) -> MemoryEstimate | None:
    """None for images, control, servers and evaluations. With the `project`, its rewards count."""
    if getattr(recipe, "server", None) or not recipe.model:
        return None
    # The driver may list a card that this torch cannot use.
    device = next(filter(is_usable, hardware.places(recipe.device, 1)), "cpu")
    room = Room.on(torch.device(device))
    if isinstance(recipe, RewardRecipe):
        return estimate_reward_training(address, recipe, room)
    if isinstance(recipe, JudgeRecipe):
        return estimate_judging(address, recipe, room)
    if isinstance(recipe, JudgeTuneRecipe):
        return estimate_judge_tuning(address, recipe, room)
    if not isinstance(recipe, GeneratingRecipe) or pipeline_index(adapter_base(address) or address):
        return None
    with Store(project) if project else nullcontext() as store:
        all_task_data = islice(store.all_task_data(), _SAMPLED_TASKS) if store else ()
        recipe = with_limits(recipe, address, room.device.type, all_task_data)
        others = _scorers_need(recipe, project, room) if project else Need()
        return estimate_policy(address, recipe, room, others, store.media if store else Path())


def _scorers_need(recipe: GeneratingRecipe, project: Path, room: Room) -> Need:
    name = getattr(recipe, "reward", None)
    reward = (reward_terms(project, name) or RewardTerms.of_run(name)) if name else None
    scripted_judge = judge_terms(project, recipe.dump())
    return scorers_need(recipe, reward, scripted_judge, project, room)
