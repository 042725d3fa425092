"""The keys that several methods share.

A key without a default gets one, by device, from its built-in recipe.
"""

import re
from functools import partial
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BeforeValidator, ValidationInfo, field_validator

from prefdesk.domain.judgement import Origin
from prefdesk.domain.keys import key
from prefdesk.domain.value import Name, Number, Value, Whole
from prefdesk.targets.labels import ConsensusMode, Signal


def _from_commas(items: Any) -> Any:
    if not isinstance(items, str):
        return items
    parts = [part.strip(" []\"'") for part in items.split(",")]
    if len(parts) > 1 and not any(parts):
        raise ValueError("has commas but no names: give the names, or leave it empty")
    return [part for part in parts if part not in ("", "none")]


LISTED = BeforeValidator(_from_commas)
Origins = Annotated[
    tuple[Origin, ...],
    key("Labels from", "Whose labels to learn from.", basic=True, min_length=1),
    LISTED,
]
Signals = Annotated[
    tuple[Signal, ...], key("Learn from", "The kinds of judgement.", min_length=1), LISTED
]
Judges = Annotated[tuple[Name, ...], key("Judges", "With commas. Empty is all."), LISTED]
Sources = Annotated[tuple[Name, ...], key("Sources", "With commas. Empty is all."), LISTED]
Consensus = Annotated[
    ConsensusMode,
    key("Consensus", "off learns from every answer; weighted trusts reliable judges more."),
]
Temperature = Annotated[
    Number, key("Temperature", "Higher gives more varied replies.", ge=0.01, le=10)
]
TopP = Annotated[
    Number, key("Top-p", "Samples among the likeliest tokens with this much mass.", gt=0, le=1)
]
TopK = Annotated[Whole, key("Top-k", "Samples among this many likeliest tokens. 0 is off.", ge=0)]
ThinkingMode = Literal["auto", "on", "off"]
Thinking = Annotated[
    ThinkingMode,
    key("Thinking", "Whether a reasoning model thinks first. auto is its default."),
]
AnswerFormat = Annotated[
    Literal["auto", "off"],
    key("Ask for an answer format", "auto adds a sentence where the reward's check needs one."),
]
BatchTokens = Annotated[
    Whole,
    key(
        "Tokens a pass",
        "Lower it to use less memory. The update stays the same.",
        ge=1,
        section="Hardware",
    ),
]
ImageSize = Annotated[
    Whole, key("Picture side", "In pixels. A larger picture is shrunk to it.", ge=16, le=8192)
]
_tools = partial(key, section="Tools")


Alarm = Literal[
    "audit_falls", "audit_loses", "kl", "entropy", "length", "repetition", "no_signal", "cut_off",
    "nan", "missing", "stall", "disk", "tools", "sampler_gap", "reward_cut", "flagged", "unsent",
]  # fmt: skip
TrackerName = Literal["mlflow", "wandb", "tensorboard"]


class TokenLimits(NamedTuple):
    """The most tokens in each part of a rollout."""

    prompt: int
    reply: int  # or turn
    trace: int


class Truncation(NamedTuple):
    """Which of the likeliest tokens are sampled from: the `top_k`, and of those the `top_p`."""

    top_p: float = 1
    top_k: int = 0  # 0 is all


class Recipe(Value):
    """A run's checked settings. Each method's schema is a subclass, which adds its own keys."""

    method: str
    model: Annotated[
        str,
        key("Model", "A Hugging Face name, or a folder.", basic=True, min_length=1),
    ]
    steps: int | None = None
    device: Annotated[str, key("Device", "Where it runs.", basic=True)] = "auto"
    # Empty is `local`. It is checked at queueing: the Python that trains need not have its plugin.
    launcher: Annotated[
        Name | None, key("Launcher", "What starts it, such as a cluster's queue.", basic=True)
    ] = None
    seed: Annotated[Whole, key("Seed", "For data order and sampling.", ge=0, lt=2**32)] = 0
    checkpoint_minutes: Annotated[
        Number,
        key(
            "Save every", "Minutes: the most work that a crash loses.", ge=0, section="Supervision"
        ),
    ] = 10
    pause_on: Annotated[
        tuple[Alarm, ...], key("Pause on", "These alarms.", section="Supervision"), LISTED
    ] = ()
    report_to: Annotated[
        tuple[TrackerName, ...],
        key(
            "Report to",
            "These get the curves and settings, and no prompts or replies.",
            section="Supervision",
            labels={
                "mlflow": "MLflow",
                "wandb": "Weights and Biases",
                "tensorboard": "TensorBoard",
            },
        ),
        LISTED,
    ] = ()

    @field_validator("model")
    @classmethod
    def _trimmed(cls, model: str) -> str:
        if not model.strip():
            raise ValueError("is empty")
        return model.strip()

    @field_validator("device")
    @classmethod
    def _is_a_device(cls, device: str) -> str:
        if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", device):
            raise ValueError(f"should be auto, cpu, mps, cuda or cuda:N, not {device!r:.60}")
        return device


class GeneratingRecipe(Recipe):
    """How a language model is prompted, how much it may write, and which tools it has."""

    model: Annotated[
        str,
        key("Model", "A Hugging Face name, a folder, or a policy run.", basic=True, min_length=1),
    ]
    max_new_tokens: Annotated[
        Whole | None,
        key(
            "Reply tokens",
            "A reply, or each turn, is cut off here. Empty suits the task.",
            basic=True,
            ge=1,
        ),
    ] = None
    max_prompt_tokens: Annotated[
        Whole | None,
        key("Prompt tokens", "A longer prompt loses its start. Empty suits the task.", ge=8),
    ] = None
    thinking: Thinking = "auto"
    system_prompt: Annotated[str | None, key("System prompt", "For prompts that have none.")] = None
    load_in_4bit: Annotated[
        bool, key("4-bit weights", "A quarter of the memory, and slower.", section="Hardware")
    ] = False
    image_size: ImageSize = 512
    tools: Annotated[
        Name | None, _tools("Tools", "A Python file, whose functions the policy may call.")
    ] = None
    environment: Annotated[
        Name | None,
        _tools("Environment", "calculator, search, or a Python file with a class of your own."),
    ] = None
    environment_data: Annotated[
        Name | None, _tools("Environment's data", "Handed to its class: for search, a folder.")
    ] = None
    max_turns: Annotated[
        Whole, _tools("Turns", "The most times that the policy writes.", ge=1, le=1000)
    ] = 6
    max_trace_tokens: Annotated[
        Whole | None,
        _tools("Trace tokens", "Of all turns and results. Empty suits the task.", ge=8),
    ] = None
    max_result_tokens: Annotated[
        Whole, _tools("Result tokens", "A longer result loses its end.", ge=1)
    ] = 256
    tool_seconds: Annotated[
        Number, _tools("Seconds a call", "Then the policy reads an error.", gt=0, le=86_400)
    ] = 10
    tool_processes: Annotated[
        Whole, _tools("Episodes at once", "Each has a process for its tools.", ge=1, le=1024)
    ] = 16

    @property
    def uses_tools(self) -> bool:
        """Whether a reply may be many turns."""
        return bool(self.tools or self.environment)

    @property
    def truncation(self) -> Truncation:
        return Truncation()

    @property
    def limits(self) -> TokenLimits:
        """Only once the run has chosen those that were left empty."""
        assert self.max_prompt_tokens and self.max_new_tokens and self.max_trace_tokens
        return TokenLimits(self.max_prompt_tokens, self.max_new_tokens, self.max_trace_tokens)

    @property
    def reply_limit(self) -> int:
        """The most tokens that the policy can write in one."""
        assert self.max_new_tokens
        if not self.uses_tools:
            return self.max_new_tokens
        return min(self.max_new_tokens * self.max_turns, self.limits.trace)

    @field_validator("environment_data")
    @classmethod
    def _has_an_environment(cls, data: str | None, info: ValidationInfo) -> str | None:
        if data and not info.data.get("environment", True):
            raise ValueError("needs an `environment`")
        return data
