"""The keys of each method's recipe. The New run form and the checks both come from here."""

from functools import partial
from typing import Annotated, Literal, get_args

from pydantic import AfterValidator, ValidationInfo, field_validator

from prefdesk.model.keys import key
from prefdesk.model.value import Name, Number, Whole
from prefdesk.rewards.labels import Signal
from prefdesk.rewards.server import check_address
from prefdesk.runs.common_keys import (
    LISTED,
    BatchTokens,
    Consensus,
    GeneratingRecipe,
    ImageSize,
    Judges,
    LearningRate,
    Origins,
    Rank,
    Recipe,
    Signals,
    Sources,
    Temperature,
)
from prefdesk.runs.control_keys import ControlRecipe, IqlRecipe
from prefdesk.runs.image_keys import DdpoRecipe, DiffusionDpoRecipe, DrawingRecipe
from prefdesk.runs.policy_keys import OfflineRecipe, OnlineRecipe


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
    signals: Signals = get_args(Signal)
    extras: Annotated[
        tuple[Literal["reference", "checks"], ...],
        key("Also reads", "A task's reference, and the checks of the rubrics in use."),
        LISTED,
    ] = ("reference", "checks")
    judges: Judges = ()
    sources: Sources = ()
    consensus: Consensus = "off"
    versions: Annotated[
        tuple[Name, ...], key("Rubric versions", "As Tone@2, with commas. Empty is all."), LISTED
    ] = ()
    reads: Annotated[
        Literal["auto", "text", "multimodal", "image", "clip", "episode"],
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
    image_size: ImageSize = 512
    lora_rank: Rank = 8
    batch_tokens: BatchTokens


_search = partial(key, section="Search")


class SampleRecipe(GeneratingRecipe, DrawingRecipe):
    steps: Annotated[
        Whole | None,
        key("Prompts", "Those with fewest samples go first. Empty is all.", basic=True, ge=1),
    ] = None
    samples: Annotated[
        Whole,
        key("Samples a prompt", "Replies or images. Two make a pair.", basic=True, ge=1, le=1024),
    ] = 2
    temperature: Temperature = 1.0
    prompts_per_batch: Annotated[Whole, key("Prompts a batch", "Answered together.", ge=1)]
    search: Annotated[
        Literal["none", "best_of_n", "beam", "guided"],
        _search("Search", "How a reward finds each prompt's first reply. The rest are plain."),
    ] = "none"
    reward: Annotated[
        Name | None, _search("Reward", "A reward run. best_of_n also takes a reward recipe.")
    ] = None
    candidates: Annotated[
        Whole,
        _search("Candidates", "Replies, next lines of a beam, or next tokens.", ge=2, le=1024),
    ] = 8
    beams: Annotated[Whole, _search("Beams", "Kept after each line.", ge=1, le=256)] = 2
    guidance: Annotated[
        Number, _search("Guidance", "In guided, the weight of a token's reward.", ge=0)
    ] = 2.0

    @field_validator("search")
    @classmethod
    def _can_branch(cls, search: str, info: ValidationInfo) -> str:
        if search in ("beam", "guided") and (
            info.data.get("tools") or info.data.get("environment")
        ):
            raise ValueError("should be best_of_n with tools, whose effects cannot be taken back")
        return search


class _JudgingRecipe(Recipe):
    asks: Annotated[
        tuple[Literal["pairs", "grades"], ...],
        key(
            "Questions",
            "Which of two is better, and each criterion of a rubric.",
            basic=True,
            min_length=1,
        ),
        LISTED,
    ] = ("pairs", "grades")
    max_tokens: Annotated[Whole, key("Tokens read", "Longer texts lose their middles.", ge=32)]
    goal: Annotated[
        Name | None, key("Goal", "What a good image or clip shows. Empty is its prompt.")
    ] = None
    frames: Annotated[Whole, key("Frames", "Shown of each clip.", ge=1, le=64)] = 4
    image_size: ImageSize = 512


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
    send_images: Annotated[
        bool, key("Send images", "The server's model sees, and may be sent the project's pictures.")
    ] = False
    rubrics: Annotated[
        tuple[Name, ...], key("Rubrics", "With commas. Empty is those in use."), LISTED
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
    "offline": OfflineRecipe,
    "online": OnlineRecipe,
    "judge": JudgeRecipe,
    "judge-tune": JudgeTuneRecipe,
    "control": ControlRecipe,
    "iql": IqlRecipe,
    "diffusion-dpo": DiffusionDpoRecipe,
    "ddpo": DdpoRecipe,
}
