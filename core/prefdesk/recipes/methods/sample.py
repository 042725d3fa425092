"""Sampling: a model answers the project's prompts, with replies or with images.

The model runs here, or on a `server`.
With `search`, a reward chooses among whole replies, lines or next tokens.
"""

from collections.abc import Collection
from functools import partial
from typing import Annotated, Literal

from pydantic import AfterValidator, ValidationInfo, field_validator

from prefdesk.domain.content import Json
from prefdesk.domain.keys import key
from prefdesk.domain.value import Name, Number, Whole
from prefdesk.judges.server import check_address
from prefdesk.recipes.key_rules import (
    CONDITIONAL_KEYS,
    TOOL_KEYS,
    TOOL_LIMITS,
    VISION_KEYS,
    KeyRule,
    needs,
)
from prefdesk.recipes.keys.common import (
    AnswerFormat,
    GeneratingRecipe,
    Temperature,
    TopK,
    TopP,
    Truncation,
)
from prefdesk.recipes.keys.image import ImageSamplingRecipe
from prefdesk.recipes.keys.server import ConcurrentRequests, ReplyTimeout, server_key
from prefdesk.recipes.method import BUILT_IN_FOLDER, METHODS, Method
from prefdesk.recipes.parts.samplers import SamplerName
from prefdesk.recipes.plots import (
    IMAGE_SPEED,
    LENGTH,
    TOKEN_SPEED,
    GridCell,
    PlotLayout,
    PlotSpec,
    in_rows,
    logged,
)
from prefdesk.recipes.summaries import Summary, images_left_out, sentences
from prefdesk.system.registry import LazyImport
from prefdesk.system.wording import count

_search = partial(key, section="Search")


class SampleRecipe(GeneratingRecipe, ImageSamplingRecipe):
    """The keys of a run that samples replies or images."""

    model: Annotated[
        str,
        key(
            "Model",
            "A Hugging Face name, a folder, a policy run, or the server's name for it.",
            basic=True,
            min_length=1,
        ),
    ]
    steps: Annotated[
        Whole | None,
        key("Prompts", "Those with fewest samples go first. Empty is all.", basic=True, ge=1),
    ] = None
    samples: Annotated[
        Whole,
        key("Samples a prompt", "Replies or images. Two make a pair.", basic=True, ge=1, le=1024),
    ] = 2
    server: Annotated[
        str | None,
        key("Server", "An OpenAI-compatible address. Empty runs the model here.", basic=True),
        AfterValidator(check_address),
    ] = None
    concurrent_requests: ConcurrentRequests = 8
    timeout: ReplyTimeout = 600
    send_images: Annotated[
        bool,
        server_key("Send images", "The server's model sees, and may be sent prompts' pictures."),
    ] = False
    temperature: Temperature = 1.0
    top_p: TopP = 1.0
    top_k: TopK = 0
    sampler: SamplerName = "auto"
    prompts_per_batch: Annotated[Whole, key("Prompts a batch", "Answered together.", ge=1)]
    search: Annotated[
        Literal["none", "best_of_n", "beam", "guided"],
        _search("Search", "How a reward finds each prompt's first reply. The rest are plain."),
    ] = "none"
    reward: Annotated[
        Name | None, _search("Reward", "A reward run. best_of_n also takes a recipe or a model.")
    ] = None
    answer_format: AnswerFormat = "auto"
    candidates: Annotated[
        Whole,
        _search("Candidates", "Replies, next lines of a beam, or next tokens.", ge=2, le=1024),
    ] = 8
    beams: Annotated[Whole, _search("Beams", "Kept after each line.", ge=1, le=256)] = 2
    guidance: Annotated[
        Number, _search("Guidance", "In guided, the weight of a token's reward.", ge=0)
    ] = 2.0

    @property
    def truncation(self) -> Truncation:
        return Truncation(self.top_p, self.top_k)

    @field_validator("search")
    @classmethod
    def _can_branch(cls, search: str, info: ValidationInfo) -> str:
        if search in ("beam", "guided") and (
            info.data.get("tools") or info.data.get("environment")
        ):
            raise ValueError("should be best_of_n with tools, whose effects cannot be taken back")
        if search in ("beam", "guided") and info.data.get("server"):
            raise ValueError("should be best_of_n with a `server`, which gives only whole replies")
        return search


_RULES = (
    needs("concurrent_requests timeout send_images", "server"),
    KeyRule(
        "sampler load_in_4bit max_prompt_tokens",
        lambda values, _: not values["server"],
        "has no effect with a `server`, which runs the model itself",
    ),
    KeyRule(
        f"tools environment environment_data max_trace_tokens {TOOL_LIMITS}",
        lambda values, _: not values["server"],
        "has no effect with a `server`, whose tool calls are stored and not run",
    ),
    KeyRule(
        "denoising_steps guidance_scale resolution batch_images",
        lambda values, _: not values["server"],
        "has no effect with a `server`, which draws no images",
    ),
    KeyRule(
        "image_size",
        lambda values, _: not values["server"] or values["send_images"],
        "has no effect with a `server`, unless `send_images` is on",
    ),
    KeyRule(
        "max_new_tokens max_prompt_tokens temperature sampler prompts_per_batch load_in_4bit "
        "image_size thinking system_prompt answer_format search reward candidates beams "
        "top_p top_k "
        f"guidance tools environment environment_data max_trace_tokens {TOOL_LIMITS}",
        lambda _, model: not model.is_pipeline,
        "has no effect unless `model` is a language model",
    ),
    KeyRule(
        "denoising_steps guidance_scale resolution batch_images",
        lambda _, model: model.is_pipeline is not False,
        "has no effect unless `model` is an image generator",
    ),
    KeyRule(
        "reward", lambda values, _: values["search"] != "none", "is for a search: set `search`"
    ),
    needs("candidates answer_format", "search", "best_of_n", "beam", "guided"),
    needs("beams", "search", "beam"),
    needs("guidance", "search", "guided"),
    TOOL_KEYS,
    VISION_KEYS,
    CONDITIONAL_KEYS,
)


_NOTES = {
    "repeats": "repeated another reply, and added nothing.",
    "failed": "of the searches found no reply that passes, and gave no thumb up.",
    "missing": "got no reply from the server: the log says why.",
    "cut_off": "reached the token limit.",
    "prompts_cut": "of the prompts lost their start.",
}
_FOUND = PlotSpec(
    "reward", "Reward of what the search found", rival=("plain_reward", "plain replies")
)


def _summary(report: Json) -> Summary:
    prompts = count(report["prompts"], "prompt")
    if "images" in report:
        made = f"{count(report['images'], 'new image')} for {prompts}."
        details = "This model reads no prompt." if report["unprompted"] else ""
        return Summary(sentences(made, images_left_out(report)), details)
    headline = f"{count(report['replies'], 'new reply', 'new replies')} to {prompts}."
    found = report.get("reward")
    plain = report.get("plain_reward")
    if found is not None and plain is not None:
        headline += f" The search's mean reward is {found:z.2f}, and plain replies' {plain:z.2f}."
    notes = (f"{report[name]:,} {note}" for name, note in _NOTES.items() if report.get(name))
    return Summary(headline, sentences(*notes))


def _plots(metrics: Collection[str], audited: bool) -> PlotLayout:
    if _FOUND.metric in metrics:
        return {
            _FOUND: GridCell(0, 0, rows=3, columns=2),
            LENGTH: GridCell(3, 0, rows=2),
            TOKEN_SPEED: GridCell(3, 1, rows=2),
        }
    return in_rows(logged([IMAGE_SPEED], metrics) or [LENGTH, TOKEN_SPEED])


METHODS.register(
    "sample",
    Method(
        schema=SampleRecipe,
        loop=LazyImport("prefdesk.training.sample:run"),
        defaults=BUILT_IN_FOLDER / "sample.toml",
        heading="Data and rewards",
        starts_from=("language_model", "image_generator"),
        makes="samples",
        rules=_RULES,
        summary=_summary,
        plots=_plots,
    ),
)
