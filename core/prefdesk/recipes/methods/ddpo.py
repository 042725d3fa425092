"""DDPO: policy gradients for an image generator, with each denoising step as an action.

All steps of an image share its reward, standardised within its prompt's group, as the advantage in
PPO's clipped loss. Training Diffusion Models with Reinforcement Learning, arXiv:2305.13301. A flow
model takes the stochastic steps of Flow-GRPO, github.com/yifan123/flow_grpo.
"""

from collections.abc import Collection
from functools import partial
from typing import Annotated

from prefdesk.domain.content import Json
from prefdesk.domain.keys import key
from prefdesk.domain.value import Number, Whole
from prefdesk.recipes.key_rules import (
    AUDIT_RULES,
    CONDITIONAL_KEYS,
    HELD_OUT_EVERY,
    NEW_ADAPTER_KEYS,
    ONE_UPDATE,
    KeyRule,
)
from prefdesk.recipes.keys.audit import Rounds
from prefdesk.recipes.keys.held_out import HeldOutKeys
from prefdesk.recipes.keys.image import ImagePolicyRecipe
from prefdesk.recipes.method import BUILT_IN_FOLDER, METHODS, Method
from prefdesk.recipes.plots import CLIPPED, KL, REWARD, PlotLayout, held_out_plot, in_rows
from prefdesk.recipes.summaries import (
    Summary,
    held_out_reward_summary,
    images_left_out,
    missing_rewards,
)
from prefdesk.system.registry import LazyImport
from prefdesk.system.wording import count

_loss = partial(key, section="Loss")


class DdpoRecipe(HeldOutKeys, ImagePolicyRecipe):
    """The keys of a run that trains an image generator against a reward."""

    reward: Annotated[
        str, key("Reward", "A reward run on images, or a recipe.", basic=True, min_length=1)
    ]
    steps: Annotated[Whole, key("Steps", "Each draws, scores and updates.", basic=True, ge=1)]
    prompts_per_step: Annotated[Whole, key("Prompts a step", "Groups that are drawn.", ge=1)]
    samples: Annotated[
        Whole, key("Images a prompt", "They are compared with each other.", ge=2, le=1024)
    ] = 8
    rounds: Rounds = 0
    updates: Annotated[
        Whole, _loss("Updates a step", "Each on a share of the step's images.", ge=1, le=100)
    ] = 2
    trained_share: Annotated[
        Number, _loss("Share trained", "Of each image's denoising steps.", gt=0, le=1)
    ] = 1.0
    clip: Annotated[Number, _loss("Clip", "How far a ratio may move.", gt=0, le=1)] = 1e-4
    guard: Annotated[
        bool, _loss("Normalised ratio", "GRPO-Guard's: centred, and alike at every noise level.")
    ] = False
    kl_weight: Annotated[
        Number, _loss("KL weight", "How firmly it is held to the starting model.", ge=0)
    ] = 0
    flow_noise: Annotated[
        Number, _loss("Flow noise", "How much a flow model explores.", gt=0, le=2)
    ] = 0.7


_RULES = (
    KeyRule("clip", lambda values, _: values["updates"] > 1 or values["lora_dropout"], ONE_UPDATE),
    KeyRule(
        "flow_noise",
        lambda _, model: model.is_flow is not False,
        "has no effect unless `model` is a flow model",
    ),
    HELD_OUT_EVERY,
    CONDITIONAL_KEYS,
    NEW_ADAPTER_KEYS,
    *AUDIT_RULES,
)


def _summary(report: Json) -> Summary:
    drew = f"It drew {count(report['images'], 'image')}."
    return held_out_reward_summary(report, drew, missing_rewards(report), images_left_out(report))


def _plots(metrics: Collection[str], audited: bool) -> PlotLayout:
    return in_rows([*held_out_plot(metrics), REWARD, KL, CLIPPED])


METHODS.register(
    "ddpo",
    Method(
        schema=DdpoRecipe,
        loop=LazyImport("prefdesk.training.diffusion.online:run"),
        defaults=BUILT_IN_FOLDER / "ddpo.toml",
        heading="Image generators",
        usual_recipe="ddpo",
        starts_from=("image_generator",),
        adapter="continues",
        needs_reward=True,
        extra="images",
        policy="images",
        saves="image_generator",
        rules=_RULES,
        changeable=("learning_rate", "kl_weight"),
        summary=_summary,
        plots=_plots,
    ),
)
