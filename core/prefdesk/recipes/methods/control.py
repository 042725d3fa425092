"""Preference-based RL in a Gymnasium environment: the policy acts, and asks which clip is better.

P(clip 1 wins) = sigmoid(sum_t r(clip 1) - sum_t r(clip 2)), fitted by an ensemble whose
disagreement chooses the next pairs. SAC or PPO maximises the ensemble's mean. After Christiano et
al. and PEBBLE, as in github.com/rll-research/BPref.
"""

from functools import partial
from typing import Annotated, Literal

from pydantic import AfterValidator, ValidationInfo, field_validator

from prefdesk.domain.keys import key
from prefdesk.domain.value import Name, Number, Whole
from prefdesk.judges.server import check_address
from prefdesk.recipes.key_rules import AUDIT_RULES, needs
from prefdesk.recipes.keys.common import LISTED
from prefdesk.recipes.keys.control import ENV_HINT, LEARNED_REWARD_RULES, ControlPolicyRecipe
from prefdesk.recipes.method import BUILT_IN_FOLDER, METHODS, Method
from prefdesk.recipes.plots import TRUE_RETURN, PlotSpec
from prefdesk.recipes.summaries import control_summary
from prefdesk.rewards.heron import read_signal
from prefdesk.system.registry import LazyImport

_clips = partial(key, section="Clips")
_agent = partial(key, section="Agent")
_stand_in = partial(key, section="Labels by rule or model")


class ControlRecipe(ControlPolicyRecipe):
    """The keys of a run that trains a control policy while its clips are labelled."""

    steps: Annotated[Whole, key("Steps", "Each acts, learns, and asks.", basic=True, ge=1)]
    env: Annotated[Name, key("Environment", ENV_HINT, basic=True)]
    goal: Annotated[
        Name | None,
        key("Goal", "What judges look for. Empty is the environment's name.", basic=True),
    ] = None
    labels: Annotated[
        Whole, key("Pairs to ask", "The most, in the whole run.", basic=True, ge=0)
    ] = 300
    pairs_per_step: Annotated[
        Whole, _clips("Pairs a step", "At most twice as many wait for labels.", ge=1, le=1000)
    ] = 10
    algorithm: Annotated[
        Literal["auto", "sac", "ppo"],
        _agent("Algorithm", "auto is sac for continuous actions, and else ppo."),
    ] = "auto"
    env_steps: Annotated[
        Whole, _agent("Environment steps", "In each step of the run.", ge=2, le=10**7)
    ] = 500
    memory_steps: Annotated[
        Whole, _agent("Remembered steps", "For replay, and to cut clips from.", ge=2, le=10**8)
    ] = 200_000
    ranked_signals: Annotated[
        tuple[Name, ...],
        _stand_in("Ranked signals", "HERON. Such as state.0, -abs(action.1), info.cost, steps."),
        LISTED,
    ] = ()
    signal_margin: Annotated[
        Number, _stand_in("Signal margin", "The gap that decides, in deviations.", ge=0)
    ] = 1.0
    judge: Annotated[
        Name | None, _stand_in("Model judge", "A vision-language model that labels by the goal.")
    ] = None
    judge_server: Annotated[
        str | None,
        _stand_in("Model judge's server", "An OpenAI-compatible address. It needs Send images."),
        AfterValidator(check_address),
    ] = None
    frames: Annotated[Whole, _stand_in("Frames", "Of a clip, for that judge.", ge=1, le=64)] = 4

    @field_validator("ranked_signals")
    @classmethod
    def _can_rank(cls, signals: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
        for signal in signals:
            read_signal(signal)
        if signals:
            _require_origin("script", info)
        return signals

    @field_validator("judge")
    @classmethod
    def _can_judge(cls, judge: str | None, info: ValidationInfo) -> str | None:
        if judge and info.data.get("ranked_signals"):
            raise ValueError("cannot go with `ranked_signals`: choose one to label")
        if judge and not info.data.get("goal", True):
            raise ValueError("needs a `goal` in words")
        if judge:
            _require_origin("model", info)
        return judge

    @field_validator("judge_server")
    @classmethod
    def _has_a_judge(cls, server: str | None, info: ValidationInfo) -> str | None:
        if server and not info.data.get("judge", True):
            raise ValueError("needs the server's name for its model, in `judge`")
        return server


def _require_origin(origin: str, info: ValidationInfo) -> None:
    """Raises unless labels of this origin would reach the reward."""
    if info.data.get("reward"):
        raise ValueError("cannot go with a `reward` run, which learns nothing from new labels")
    if origin not in info.data.get("origins", (origin,)):
        raise ValueError(f"gives labels of the origin {origin}: add that to `origins`")


_RULES = (
    needs("signal_margin", "ranked_signals"),
    needs("frames", "judge"),
    *LEARNED_REWARD_RULES,
    *AUDIT_RULES,
)
_PLOTS = (
    PlotSpec("true_return", TRUE_RETURN.title, rival=("held_out_return", "held out")),
    PlotSpec("reward", "Learned reward"),
    PlotSpec("labels", "Labels", exact=True, rival=("waiting", "waiting")),
)


METHODS.register(
    "control",
    Method(
        schema=ControlRecipe,
        loop=LazyImport("prefdesk.training.control.online:run"),
        defaults=BUILT_IN_FOLDER / "control.toml",
        heading="Control",
        starts_from=(),
        extra="control",
        policy="actions",
        saves="control_policy",
        makes="queries",
        rules=_RULES,
        changeable=("learning_rate",),
        summary=control_summary,
        plots=_PLOTS,
    ),
)
