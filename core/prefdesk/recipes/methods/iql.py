"""Implicit Q-learning (IQL): a control policy from recorded episodes, with a learned reward.

With u = min(Q1, Q2) - V, the value loss is |expectile - 1[u < 0]| u^2, Q regresses on
r + gamma V(s'), and the policy's loss is -min(exp(beta u), 100) log pi(a|s). As in
github.com/ikostrikov/implicit_q_learning.
"""

from collections.abc import Collection
from functools import partial
from typing import Annotated, Literal

from pydantic import ValidationInfo, field_validator

from prefdesk.domain.keys import key
from prefdesk.domain.value import Number, Whole
from prefdesk.recipes.key_rules import AUDIT_RULES, needs
from prefdesk.recipes.keys.control import LEARNED_REWARD_RULES, ControlPolicyRecipe
from prefdesk.recipes.method import BUILT_IN_FOLDER, METHODS, Method
from prefdesk.recipes.plots import (
    LOSS,
    TRUE_RETURN,
    VALUE_LOSS,
    PlotLayout,
    PlotSpec,
    in_rows,
    logged,
)
from prefdesk.recipes.summaries import control_summary
from prefdesk.system.registry import LazyImport

_agent = partial(key, section="Agent")


class IqlRecipe(ControlPolicyRecipe):
    """The keys of a run that trains a control policy offline."""

    updates: Annotated[Whole, _agent("Updates a step", "Each reads one batch.", ge=1)] = 500
    expectile: Annotated[
        Number, _agent("Expectile", "Higher values a state by its best actions.", ge=0.5, lt=1)
    ] = 0.7
    beta: Annotated[
        Number, _agent("Beta", "Higher copies only the best actions. 0 copies all.", ge=0)
    ] = 3
    endings: Annotated[
        Literal["auto", "final", "cut"],
        _agent("Endings", "Whether an episode ended or was cut. auto: the longest were cut."),
    ] = "auto"

    @field_validator("env_options", "episode_steps")
    @classmethod
    def _has_an_environment(cls, value: object, info: ValidationInfo) -> object:
        if value and not info.data.get("env", True):
            raise ValueError("needs an `env`")
        return value


_RULES = (
    needs("film_every frame_size frame_rate audit_every audit_pairs audit_reserve", "env"),
    *LEARNED_REWARD_RULES,
    *AUDIT_RULES,
)


def _plots(metrics: Collection[str], audited: bool) -> PlotLayout:
    losses = [LOSS, PlotSpec("q_loss", "Q loss"), VALUE_LOSS]
    return in_rows([*logged([TRUE_RETURN], metrics), *losses])


METHODS.register(
    "iql",
    Method(
        schema=IqlRecipe,
        loop=LazyImport("prefdesk.training.control.offline:run"),
        defaults=BUILT_IN_FOLDER / "iql.toml",
        heading="Control",
        usual_recipe="iql",
        starts_from=(),
        extra="control",
        policy="actions",
        saves="control_policy",
        rules=_RULES,
        changeable=("learning_rate",),
        summary=control_summary,
        plots=_plots,
        card_notes=("PPO only holds the network, which IQL trained.",),
    ),
)
