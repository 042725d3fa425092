"""Reward modelling: a score for each trajectory, and for each of its tokens, patches or moments.

A pair's loss is Bradley-Terry's, -log sigmoid(r_chosen - r_rejected - margin). The other kinds of
judgement have terms of their own, in training/reward_model/loss.py.
"""

from collections.abc import Collection
from typing import Annotated, Literal, get_args

from pydantic import ValidationInfo, field_validator

from prefdesk.domain.content import Json
from prefdesk.domain.keys import key
from prefdesk.domain.left_out import LeftOut
from prefdesk.domain.media_kinds import PICTURE_READS
from prefdesk.domain.value import Name, Number, Whole
from prefdesk.recipes.key_rules import (
    EPOCHS_OR_STEPS,
    LORA_KEYS,
    NEEDS_LORA,
    OPTIMIZER_KEYS,
    VISION_KEYS,
    needs,
)
from prefdesk.recipes.keys.common import (
    LISTED,
    BatchTokens,
    Consensus,
    ImageSize,
    Judges,
    Origins,
    Recipe,
    Signals,
    Sources,
)
from prefdesk.recipes.keys.tuning import (
    LoraKeys,
    OptimizerKeys,
    SchedulerType,
    TuningChoice,
    WeightDecay,
)
from prefdesk.recipes.method import BUILT_IN_FOLDER, METHODS, Method
from prefdesk.recipes.plots import LOSS, GridCell, PlotLayout, PlotSpec
from prefdesk.recipes.summaries import Summary, sentences, trained_on
from prefdesk.rewards.evaluation.verdict import (
    baseline_words,
    filler_words,
    interval_words,
    reason_to_distrust,
)
from prefdesk.system.registry import LazyImport
from prefdesk.system.wording import count
from prefdesk.targets.labels import ReadsOrAuto, Signal

FILLER_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
AUDIO_MODEL = "openai/whisper-tiny"


class RewardRecipe(LoraKeys, OptimizerKeys, Recipe):
    """The keys of a run that trains a reward model."""

    steps: Annotated[
        Whole | None,
        key("Steps", "Updates. Left empty, it suits the labels.", basic=True, ge=1),
    ] = None
    tuning: Annotated[
        Literal["head", "lora", "full"],
        key(
            "Tuning",
            "head fits the score alone, in seconds; lora adapts the model; full trains all of it.",
            basic=True,
        ),
    ]
    head: Annotated[
        Literal["units", "classifier"],
        key(
            "Head",
            "units scores each token; classifier scores a whole text, and can be exported.",
        ),
    ] = "units"
    origins: Origins = ("person", "script", "unknown")
    signals: Signals = get_args(Signal)
    extras: Annotated[
        tuple[Literal["reference", "checks"], ...],
        key("Also reads", "A task's reference, and the checks of the rubrics in use."),
        LISTED,
    ] = ("reference", "checks")
    detect_filler: Annotated[
        bool, key("Detect filler", "Padding, flattery and repetition then earn nothing.")
    ] = True
    filler_model: Annotated[
        Name, key("Filler model", "The sentence encoder that the filler detector reads.")
    ] = FILLER_MODEL
    judges: Judges = ()
    sources: Sources = ()
    consensus: Consensus = "off"
    versions: Annotated[
        tuple[Name, ...],
        key("Rubric versions", "As Tone@2 or task rubrics, with commas. Empty is all."),
        LISTED,
    ] = ()
    reads: Annotated[
        ReadsOrAuto,
        key("Reads", "auto is whatever most of the labels are of."),
    ] = "auto"
    image_model: Annotated[
        Name, key("Image model", "For images and clips, if the model above reads text.")
    ] = "facebook/dinov2-small"
    audio_model: Annotated[
        Name, key("Audio model", "A speech encoder for recordings, if the model above is none.")
    ] = AUDIO_MODEL
    ridge: Annotated[
        Number | None, key("Ridge", "Holds the head back. Empty suits it to the labels.", gt=0)
    ] = None
    epochs: Annotated[
        Number | None,
        key("Passes", "Times through the labels. Empty is 3, in at least 30 steps.", gt=0, le=1e6),
    ] = None
    batch_size: Annotated[Whole, key("Replies a step", "Scored for one update.", ge=2)] = 16
    lr_scheduler_type: SchedulerType = "linear"
    weight_decay: WeightDecay = 0.01
    head_learning_rate: Annotated[
        Number,
        key(
            "Head learning rate",
            "Of the head, while the model trains.",
            gt=0,
            le=10,
            section="Optimiser",
        ),
    ] = 0.002
    margin: Annotated[
        Number, key("Margin", 'The extra gap in score that "much better" asks for.', ge=0)
    ] = 1.0
    centering: Annotated[
        Number, key("Centring", "Pulls each pair's scores towards a sum of 0.", ge=0)
    ] = 0.01
    max_tokens: Annotated[
        Whole,
        key(
            "Tokens read", "At once, of prompt and reply. A longer reply is read in windows.", ge=16
        ),
    ]
    image_size: ImageSize = 512
    batch_tokens: BatchTokens
    load_in_4bit: Annotated[
        bool, key("4-bit weights", "Less memory, and slower. It scores so too.", section="Hardware")
    ] = False

    @field_validator("load_in_4bit")
    @classmethod
    def _suits_the_tuning(cls, load_in_4bit: bool, info: ValidationInfo) -> bool:
        if load_in_4bit and info.data.get("tuning") == "full":
            raise ValueError("cannot go with full tuning: 4-bit weights cannot be trained")
        return load_in_4bit

    @field_validator("reads", "load_in_4bit")
    @classmethod
    def _suits_the_head(cls, value: object, info: ValidationInfo) -> object:
        if info.data.get("head") != "classifier" or value in ("auto", "text", False):
            return value
        if info.field_name == "reads":
            raise ValueError("should be text, which is all that a classifier head reads")
        raise ValueError("cannot go with a classifier head: its export would not score alike")

    @property
    def tuning_choice(self) -> TuningChoice:
        """Of the backbone, unless the head is fitted alone."""
        return "full" if self.tuning == "full" else self.lora


_RULES = (
    NEEDS_LORA,
    needs(
        f"{OPTIMIZER_KEYS} head_learning_rate epochs batch_size checkpoint_minutes",
        "tuning",
        "lora",
        "full",
    ),
    EPOCHS_OR_STEPS,
    needs("max_tokens extras load_in_4bit", "reads", "auto", "text", "multimodal"),
    needs("image_model", "reads", "auto", *PICTURE_READS),
    needs("audio_model", "reads", "auto", "audio"),
    needs("image_size", "reads", "auto", "multimodal"),
    needs(LORA_KEYS, "reads", "auto", "text", "multimodal", *PICTURE_READS, "audio"),
    needs("extras image_model audio_model image_size", "head", "units"),
    needs("detect_filler filler_model", "head", "units"),
    needs("detect_filler filler_model", "reads", "auto", "text", "multimodal"),
    needs("filler_model", "detect_filler"),
    VISION_KEYS,
)


_ACCURACY = PlotSpec(
    "accuracy",
    "Held-out accuracy, with its 95% interval",
    share=True,
    band=("accuracy_low", "accuracy_high"),
    baselines=(
        ("longer_wins", "the longer reply wins"),
        ("shorter_wins", "the shorter reply wins"),
        ("louder_wins", "the louder one wins"),
        ("quieter_wins", "the quieter one wins"),
        ("reference_overlap", "word overlap with the reference"),
        ("pretrained_head", "the pretrained head"),
    ),
)


def _summary(report: Json) -> Summary:
    notes: list[str | None] = []
    if first := report.get("first_error"):
        notes.append(
            f"It finds the first wrong step in {first['accuracy']:.0%} of "
            f"{count(first['traces'], 'held-out trace')} "
            f"({interval_words(first['accuracy_interval'])}), and guessing by position in "
            f"{first['by_position']:.0%}."
        )
    auroc = report.get("span_auroc")
    if auroc is not None:
        notes.append(f"It finds held-out faults with an AUROC of {auroc:.2f} (chance is 0.50).")
    notes.append(trained_on(report, "max_tokens"))
    if report.get("starts_cut"):
        notes.append(
            f"{count(report['starts_cut'], 'text')} of {report['replies']:,} lost their start. "
            "Raise max_tokens to read more."
        )
    notes.append(filler_words(report))
    if report.get("head") == "classifier":
        notes.append(
            "A classifier head reads no references or checks, has no scores for tokens or "
            "criteria, and has no defence against filler."
        )
    if report.get("accuracy") is None:
        why = "No decided pair is in the test split yet"
        if report["test_pairs"]:
            why = "It stopped before it was tested"
        elif LeftOut.OTHER_SIGNAL.of("preferences") in report.get("left_out", {}):
            why = "Preferences are not among its `signals`, and did not test it"
            notes.append("`prefdesk evaluate-reward` tests it on those of the test split.")
        return Summary(f"{why}, so its accuracy is unknown.", sentences(*notes))
    tested = (
        f"Tested on {count(report['test_pairs'], 'decided comparison')} "
        f"from {count(report['test_tasks'], 'task')}."
    )
    return Summary(
        f"Held-out accuracy {report['accuracy']:.0%} "
        f"(95% interval {interval_words(report['accuracy_interval'])}). {baseline_words(report)}",
        sentences(reason_to_distrust(report), tested, *notes),
    )


def _plots(metrics: Collection[str], audited: bool) -> PlotLayout:
    return {_ACCURACY: GridCell(0, 0, columns=2), LOSS: GridCell(0, 2)}


METHODS.register(
    "reward",
    Method(
        schema=RewardRecipe,
        loop=LazyImport("prefdesk.training.reward_model.train:run"),
        defaults=BUILT_IN_FOLDER / "reward.toml",
        heading="Data and rewards",
        saves="reward_model",
        rules=_RULES,
        summary=_summary,
        plots=_plots,
    ),
)
