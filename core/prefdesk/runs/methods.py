"""The keys of each method's recipe. The New run form and the checks both come from here.

A key without a default here gets one, by device, from its built-in recipe.
"""

import re
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BeforeValidator, field_validator

from prefdesk.model.judgement import Origin
from prefdesk.model.keys import key
from prefdesk.model.value import Name, Number, Value, Whole
from prefdesk.rewards.labels import Signal
from prefdesk.rewards.server import check_address


def _from_commas(items: Any) -> Any:
    if not isinstance(items, str):
        return items
    return [item for part in items.split(",") if (item := part.strip(" []\"'")) not in ("", "none")]


_LISTED = BeforeValidator(_from_commas)
Origins = Annotated[
    tuple[Origin, ...],
    key("Labels from", "Whose labels to learn from.", basic=True, min_length=1),
    _LISTED,
]
Rank = Annotated[Whole, key("LoRA rank", "The size of the trained adapter.", ge=1, le=1024)]
LearningRate = Annotated[Number, key("Learning rate", "Of the adapter.", gt=0, le=1)]
BatchTokens = Annotated[
    Whole, key("Tokens a pass", "Lower it to use less memory. The update stays the same.", ge=1)
]


class Recipe(Value):
    method: str
    model: Annotated[
        str,
        key("Model", "A Hugging Face name, or a folder.", basic=True, min_length=1),
    ]
    steps: int | None = None
    device: Annotated[str, key("Device", "Where it runs.", basic=True)] = "auto"
    seed: Annotated[Whole, key("Seed", "For data order and sampling.", ge=0, lt=2**32)] = 0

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


class RewardRecipe(Recipe):
    steps: Annotated[
        Whole | None,
        key("Steps", "Updates. Left empty, it suits the labels.", basic=True, ge=1),
    ] = None
    tuning: Annotated[
        Literal["head", "lora"],
        key("Tuning", "head fits the score alone, in seconds; lora adapts the model.", basic=True),
    ]
    origins: Origins = ("person", "script", "unknown")
    signals: Annotated[
        tuple[Signal, ...], key("Learn from", "The kinds of judgement.", min_length=1), _LISTED
    ] = get_args(Signal)
    extras: Annotated[
        tuple[Literal["reference", "checks"], ...],
        key("Also reads", "A task's reference, and the checks of the rubrics in use."),
        _LISTED,
    ] = ("reference", "checks")
    judges: Annotated[tuple[Name, ...], key("Judges", "With commas. Empty is all."), _LISTED] = ()
    sources: Annotated[tuple[Name, ...], key("Sources", "With commas. Empty is all."), _LISTED] = ()
    versions: Annotated[
        tuple[Name, ...], key("Rubric versions", "As Tone@2, with commas. Empty is all."), _LISTED
    ] = ()
    reads: Annotated[
        Literal["auto", "text", "image", "clip", "episode"],
        key("Reads", "auto is whatever most of the labels are of."),
    ] = "auto"
    image_model: Annotated[
        Name, key("Image model", "For images and clips, if the model above reads text.")
    ] = "facebook/dinov2-small"
    ridge: Annotated[
        Number | None, key("Ridge", "Holds the head back. Empty cross-validates it.", gt=0)
    ] = None
    epochs: Annotated[
        Number, key("Passes", "Times through the labels, with lora.", gt=0, le=1e6)
    ] = 3
    batch_size: Annotated[Whole, key("Replies a step", "Scored for one update.", ge=2)] = 16
    learning_rate: LearningRate
    head_learning_rate: Annotated[
        Number, key("Head learning rate", "Of the head, while the adapter trains.", gt=0, le=10)
    ] = 0.002
    margin: Annotated[
        Number, key("Margin", 'The extra gap in score that "much better" asks for.', ge=0)
    ] = 1.0
    centering: Annotated[
        Number, key("Centring", "Pulls each pair's scores towards a sum of 0.", ge=0)
    ] = 0.01
    max_tokens: Annotated[
        Whole, key("Tokens read", "Of prompt and reply. The prompt's start is cut first.", ge=16)
    ]
    lora_rank: Rank = 8
    batch_tokens: BatchTokens


class GeneratingRecipe(Recipe):
    model: Annotated[
        str,
        key("Model", "A Hugging Face name, a folder, or a policy run.", basic=True, min_length=1),
    ]
    max_new_tokens: Annotated[
        Whole, key("Reply tokens", "A reply is cut off here.", basic=True, ge=1)
    ]
    max_prompt_tokens: Annotated[
        Whole, key("Prompt tokens", "A longer prompt loses its start.", ge=8)
    ]
    temperature: Annotated[
        Number, key("Temperature", "Higher gives more varied replies.", ge=0.01, le=10)
    ] = 1.0


class SampleRecipe(GeneratingRecipe):
    steps: Annotated[
        Whole | None,
        key("Prompts", "Those with fewest replies go first. Empty is all.", basic=True, ge=1),
    ] = None
    samples: Annotated[
        Whole, key("Replies a prompt", "Two make a pair.", basic=True, ge=1, le=1024)
    ] = 2
    prompts_per_batch: Annotated[Whole, key("Prompts a batch", "Answered together.", ge=1)]


class GrpoRecipe(GeneratingRecipe):
    reward: Annotated[
        str, key("Reward", "A reward run, or a reward recipe.", basic=True, min_length=1)
    ]
    steps: Annotated[Whole, key("Steps", "Each samples, scores and updates.", basic=True, ge=1)]
    learning_rate: LearningRate
    kl_weight: Annotated[
        Number, key("KL weight", "How firmly it is held to the starting model.", ge=0)
    ] = 0.04
    prompts_per_step: Annotated[Whole, key("Prompts a step", "Groups in one update.", ge=1)]
    samples: Annotated[
        Whole, key("Replies a prompt", "They are compared with each other.", ge=2, le=1024)
    ] = 8
    lora_rank: Rank = 8
    batch_tokens: BatchTokens


class _JudgingRecipe(Recipe):
    asks: Annotated[
        tuple[Literal["pairs", "grades"], ...],
        key(
            "Questions",
            "Which of two is better, and each criterion of a rubric.",
            basic=True,
            min_length=1,
        ),
        _LISTED,
    ] = ("pairs", "grades")
    max_tokens: Annotated[Whole, key("Tokens read", "Longer texts lose their middles.", ge=32)]


class JudgeRecipe(_JudgingRecipe):
    model: Annotated[
        str,
        key(
            "Model",
            "A Hugging Face name, a folder, a tuned judge, or the server's name for it.",
            basic=True,
            min_length=1,
        ),
    ]
    steps: Annotated[
        Whole | None, key("Tasks", "Those with labels go first. Empty is all.", basic=True, ge=1)
    ] = None
    server: Annotated[
        str | None,
        key("Server", "An OpenAI-compatible address. Empty runs the model here.", basic=True),
        AfterValidator(check_address),
    ] = None
    rubrics: Annotated[
        tuple[Name, ...], key("Rubrics", "With commas. Empty is those in use."), _LISTED
    ] = ()
    timeout: Annotated[
        Number, key("Time-out", "Seconds to wait for the server.", gt=0, le=3600)
    ] = 60


class JudgeTuneRecipe(_JudgingRecipe):
    steps: Annotated[
        Whole | None,
        key("Steps", "Updates. Left empty, it follows from the passes.", basic=True, ge=1),
    ] = None
    origins: Origins = ("person",)
    epochs: Annotated[Number, key("Passes", "Times through the labels.", gt=0, le=1e6)] = 1
    batch_size: Annotated[Whole, key("Questions a step", "Answered for one update.", ge=1)] = 8
    learning_rate: LearningRate
    lora_rank: Rank = 8
    batch_tokens: BatchTokens


METHODS: dict[str, type[Recipe]] = {
    "sample": SampleRecipe,
    "reward": RewardRecipe,
    "grpo": GrpoRecipe,
    "judge": JudgeRecipe,
    "judge-tune": JudgeTuneRecipe,
}
