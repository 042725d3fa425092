"""The memory that a reward model needs, to be trained and to score."""

import torch

from prefdesk.domain.content import Json
from prefdesk.domain.media_kinds import PICTURE_READS
from prefdesk.recipes.methods.reward import RewardRecipe
from prefdesk.training.backbone.loading import is_image_model
from prefdesk.training.backbone.speech import is_speech_model
from prefdesk.training.engine.devices import precision
from prefdesk.training.memory.estimate import MemoryEstimate, Need, Room, advice_for, tuning_need
from prefdesk.training.memory.footprint import Footprint
from prefdesk.training.reward_model.encoders.audio import WINDOW_STATES
from prefdesk.training.reward_model.encoders.base import SCORING_TOKENS

_PATCHES = 1024  # of a picture, at most in the usual image models


def estimate_reward_training(
    address: str, recipe: RewardRecipe, room: Room
) -> MemoryEstimate | None:
    """None for episodes, whose network is tiny. `reads = "auto"` is taken to mean the `model`."""
    if recipe.reads == "episode":
        return None
    if recipe.reads in PICTURE_READS and not is_image_model(address):
        address = recipe.image_model
    if recipe.reads == "audio" and not is_speech_model(address):
        address = recipe.audio_model
    model, length = _footprint(address, recipe.max_tokens, room.device)
    tokens = max(recipe.batch_tokens, length)
    frozen = Need(model.weights(four_bit=recipe.load_in_4bit), model.working(tokens, length))
    tuning = None if recipe.tuning == "head" else recipe.tuning_choice
    advice = advice_for(tuning, recipe.load_in_4bit, "a lower `max_tokens`")
    if not tuning:
        return room.estimate(frozen, advice)
    tuned = frozen.beside(tuning_need(model, tuning))
    return room.estimate_training(
        tuned.beside(Need(0, model.activations(tokens, length))),
        tuned.beside(Need(0, model.activations(tokens, length, checkpointing=True))),
        advice,
    )


def scoring_need(settings: Json, device: torch.device) -> Need:
    """From an encoder's settings, or from the recipe of a run that has saved none yet."""
    if "model" not in settings:
        return Need()
    model, length = _footprint(settings["model"], settings.get("max_tokens", _PATCHES), device)
    weights = model.weights(four_bit=settings.get("load_in_4bit", False))
    return Need(weights, model.working(max(length, SCORING_TOKENS), length))


def _footprint(name: str, max_tokens: int, device: torch.device) -> tuple[Footprint, int]:
    """With the most tokens, patches or states of sound that it reads at once."""
    if is_speech_model(name):
        return Footprint.of_speech_encoder(name, precision(device)), WINDOW_STATES
    model = Footprint.of_backbone(name, precision(device))
    return model, _PATCHES if is_image_model(name) else min(max_tokens, model.context)
