"""The keys of online training, and the checks that refuse values which cannot go together."""

from functools import partial
from typing import Annotated, Literal

from pydantic import ValidationInfo, field_validator

from prefdesk.domain.judgement import Origin
from prefdesk.domain.keys import key
from prefdesk.domain.value import Number, Whole
from prefdesk.recipes.keys.audit import Rounds
from prefdesk.recipes.keys.common import LISTED, AnswerFormat, Temperature, TopK, TopP, Truncation
from prefdesk.recipes.keys.held_out import HeldOutKeys
from prefdesk.recipes.keys.policy import PolicyRecipe
from prefdesk.recipes.parts.advantages import ADVANTAGES, AdvantageSpec
from prefdesk.recipes.parts.options import ChosenFrom, parts_with
from prefdesk.recipes.parts.prompt_samplers import PROMPT_SAMPLERS, PromptSamplerSpec
from prefdesk.recipes.parts.samplers import SamplerName

_loss = partial(key, section="Loss")
_reward = partial(key, section="Rewards")
_prompts = partial(key, section="Prompts")

# Training stores the tokens that were kept at each position, so their number needs a bound.
_TOP_K_WITH_TOP_P = 512
_MAX_TOP_K = 1024


class OnlineRecipe(HeldOutKeys, PolicyRecipe):
    """The keys of a run that trains a language policy on its own replies."""

    reward: Annotated[
        str,
        key(
            "Reward",
            "A reward run, a recipe, a built-in term, or a model's name or folder.",
            basic=True,
            min_length=1,
        ),
    ]
    steps: Annotated[Whole, key("Steps", "Each samples, scores and updates.", basic=True, ge=1)]
    prompts_per_step: Annotated[Whole, key("Prompts a step", "Groups in one update.", ge=1)]
    temperature: Temperature = 1.0
    top_p: TopP = 1.0
    top_k: TopK = 0
    sampler: SamplerName = "auto"
    answer_format: AnswerFormat = "auto"
    rounds: Rounds = 0

    advantage: Annotated[
        str,
        _reward("Advantage", "auto is gdpo for a weighted sum of terms, and else grpo."),
        ChosenFrom(ADVANTAGES),
    ] = "auto"
    samples: Annotated[
        Whole, key("Replies a prompt", "They are compared with each other.", ge=1, le=1024)
    ] = 8
    pass_mark: Annotated[
        Number, _reward("Pass mark", "A reply passes if the reward's first term reaches this.")
    ] = 0.5
    credit: Annotated[
        Literal["reply", "span", "step", "implicit"],
        _reward("Credit by", "span and step add local scores. implicit learns them from outcomes."),
    ] = "reply"
    credit_weight: Annotated[
        Number, _reward("Credit weight", "Of local scores, beside the whole reward.", ge=0)
    ] = 1.0
    implicit_beta: Annotated[
        Number, _reward("Implicit beta", "Of the DPO loss that learns implicit credit.", gt=0)
    ] = 0.05
    credit_gate: Annotated[
        bool, _reward("Gate the credit", "Only replies that pass get local scores.")
    ] = False
    overlong: Annotated[
        Literal["keep", "mask", "penalise"],
        _reward("Over-long replies", "mask drops those cut off; penalise charges the last tokens."),
    ] = "keep"
    overlong_share: Annotated[
        Number, _reward("Penalised share", "Of the reply tokens, at their end.", gt=0, le=1)
    ] = 0.2
    false_positives: Annotated[
        Number,
        _reward("False positives", "How often the checker passes a wrong reply.", ge=0, lt=1),
    ] = 0
    false_negatives: Annotated[
        Number, _reward("False negatives", "How often it fails a right one.", ge=0, lt=1)
    ] = 0
    correction: Annotated[
        Literal["none", "backward", "forward"],
        _reward("Checker correction", "For those errors, in the reward's first term."),
    ] = "none"
    value_learning_rate: Annotated[
        Number, _reward("Value learning rate", "Of ppo's value head.", gt=0, le=10)
    ] = 0.02

    updates: Annotated[
        Whole, _loss("Updates a step", "On the same replies. Clipping needs two.", ge=1, le=100)
    ] = 1
    ratio: Annotated[
        Literal["token", "sequence", "whole"],
        _loss("Ratio", "Each token's own, their geometric mean, or the whole reply's."),
    ] = "token"
    average: Annotated[
        Literal["reply", "token", "fixed"],
        _loss("Average over", "Each reply's tokens, the step's, or the token limit."),
    ] = "reply"
    clip_low: Annotated[Number, _loss("Clip below", "How far a ratio may fall.", gt=0, le=1)] = 0.2
    clip_high: Annotated[Number, _loss("Clip above", "How far a ratio may rise.", gt=0)] = 0.2
    clip_elastic: Annotated[
        Number, _loss("Elastic clip", "Widens it for good replies and mixed groups.", ge=0, le=1)
    ] = 0
    entropy_share: Annotated[
        Number, _loss("Entropy mask", "The share of tokens trained: the least sure.", gt=0, le=1)
    ] = 1.0
    kl_weight: Annotated[
        Number, _loss("KL weight", "How firmly it is held to the starting model.", ge=0)
    ] = 0.04
    kl_in: Annotated[
        Literal["loss", "reward"], _loss("KL in", "A term of the loss, or a charge on the reward.")
    ] = "loss"
    kl_control: Annotated[
        Literal["fixed", "target", "accuracy"],
        _loss("KL control", "The weight can steer to a target, or follow the pass rate."),
    ] = "fixed"
    kl_target: Annotated[Number, _loss("KL target", "In nats a token.", gt=0)] = 0.1
    sft_weight: Annotated[
        Number, _loss("SFT weight", "Of a term that imitates winners and corrections.", ge=0)
    ] = 0
    sft_origins: Annotated[
        tuple[Origin, ...],
        _loss("SFT labels from", "Whose winners to imitate.", min_length=1),
        LISTED,
    ] = ("person", "script", "unknown")

    prompts: Annotated[
        Literal["tasks", "boxes"],
        _prompts("Prompts", "boxes asks where each thing is that was boxed in an image."),
    ] = "tasks"
    prompt_sampling: Annotated[
        str,
        _prompts("Draw prompts", "Evenly, by a pass rate near a half, or by varied rewards."),
        ChosenFrom(PROMPT_SAMPLERS),
    ] = "uniform"
    refills: Annotated[
        Whole, _prompts("Refills", "Rounds that replace groups with equal rewards.", ge=0, le=100)
    ] = 0
    keep: Annotated[
        Number, _prompts("Share kept", "Of each group: its best and its worst.", gt=0, le=1)
    ] = 1.0
    hints: Annotated[
        Literal["none", "rubric", "draft"],
        _prompts("Hints", "If no reply passes, retry with the unmet criteria or the best draft."),
    ] = "none"

    @property
    def advantage_spec(self) -> AdvantageSpec:
        return ADVANTAGES[self.advantage]

    @property
    def prompt_sampler_spec(self) -> PromptSamplerSpec:
        return PROMPT_SAMPLERS[self.prompt_sampling]

    @property
    def truncation(self) -> Truncation:
        return Truncation(self.top_p, self.top_k or (_TOP_K_WITH_TOP_P if self.top_p < 1 else 0))

    @field_validator("top_k")
    @classmethod
    def _can_be_trained(cls, top_k: int) -> int:
        if top_k == 1:
            raise ValueError("of 1 leaves no choice of token, so nothing would be learned")
        if top_k > _MAX_TOP_K:
            raise ValueError(f"should be at most {_MAX_TOP_K:,} in training, or 0 for all")
        return top_k

    @field_validator("sampler")
    @classmethod
    def _has_the_whole_model(cls, sampler: str, info: ValidationInfo) -> str:
        if sampler == "static" and info.data.get("shard"):
            raise ValueError("cannot be static with a sharded model: set `shard` to false")
        return sampler

    @field_validator("hints")
    @classmethod
    def _is_not_truncated(cls, hints: str, info: ValidationInfo) -> str:
        if hints != "none" and (info.data.get("top_k") or info.data.get("top_p", 1) < 1):
            raise ValueError(
                "cannot go with `top_p` or `top_k`, which keep other tokens with a hint"
            )
        return hints

    @field_validator("samples")
    @classmethod
    def _can_be_compared(cls, samples: int, info: ValidationInfo) -> int:
        name, advantage = _chosen_advantage(info)
        if samples < advantage.min_group_size:
            least = advantage.min_group_size
            raise ValueError(f"should be at least {least}, so that replies can be compared")
        if samples % 2 and advantage.paired:
            raise ValueError(f"should be even, since {name} takes replies in pairs")
        return samples

    @field_validator("credit", "ratio", "entropy_share", "keep", "hints")
    @classmethod
    def _leaves_pairs_whole(cls, value: object, info: ValidationInfo) -> object:
        usual = cls.model_fields[str(info.field_name)].default
        name, advantage = _chosen_advantage(info)
        if advantage.paired and value != usual:
            raise ValueError(f"should be {usual} with {name}, which weighs whole replies in pairs")
        return value

    @field_validator("average")
    @classmethod
    def _counts_replies(cls, average: str, info: ValidationInfo) -> str:
        _, advantage = _chosen_advantage(info)
        as_one = advantage.paired or info.data.get("ratio") == "whole"
        if as_one and average != "reply":
            raise ValueError("should be reply, since here a whole reply is one action")
        return average

    @field_validator("credit_gate")
    @classmethod
    def _has_credit(cls, gate: bool, info: ValidationInfo) -> bool:
        if gate and info.data.get("credit") == "reply":
            raise ValueError("needs local credit: set `credit`")
        return gate

    @field_validator("ratio")
    @classmethod
    def _one_action(cls, ratio: str, info: ValidationInfo) -> str:
        _, advantage = _chosen_advantage(info)
        by_token = info.data.get("credit", "reply") != "reply" or advantage.needs_value_head
        if ratio == "whole" and by_token:
            raise ValueError("whole makes a reply one action, so its tokens cannot get credit")
        return ratio

    @field_validator("false_negatives")
    @classmethod
    def _better_than_chance(cls, rate: float, info: ValidationInfo) -> float:
        if rate + info.data.get("false_positives", 0) >= 1:
            raise ValueError("and the false positives should add up to less than 1")
        return rate

    @field_validator("correction")
    @classmethod
    def _is_not_cancelled(cls, correction: str, info: ValidationInfo) -> str:
        works = parts_with(ADVANTAGES, lambda advantage: correction in advantage.corrections)
        if works and "advantage" in info.data and info.data["advantage"] not in works:
            raise ValueError(
                f"would be cancelled by this advantage: with {correction}, use {' or '.join(works)}"
            )
        return correction

    @field_validator("kl_control")
    @classmethod
    def _has_a_weight(cls, control: str, info: ValidationInfo) -> str:
        if control != "fixed" and info.data.get("kl_weight") == 0:
            raise ValueError("needs a KL weight above 0 to start from")
        return control

    @field_validator("refills")
    @classmethod
    def _has_groups(cls, refills: int, info: ValidationInfo) -> int:
        if refills and info.data.get("samples") == 1:
            raise ValueError("needs at least 2 replies a prompt")
        return refills


def _chosen_advantage(info: ValidationInfo) -> tuple[str, AdvantageSpec]:
    """A wrong name is refused by itself. The other keys are then checked against the default."""
    name = info.data.get("advantage", "auto")
    return name, ADVANTAGES[name]
