"""Evaluation: several models answer the same held-out prompts, and one reward scores them all.

`runs/evaluation/queueing.py` queues it with the settings of the runs that it compares.
"""

from typing import Annotated, Literal

from pydantic import AfterValidator

from prefdesk.domain.keys import key
from prefdesk.domain.value import Name, Number, Whole
from prefdesk.judges.server import check_address
from prefdesk.recipes.evaluation_summary import evaluation_summary
from prefdesk.recipes.key_rules import TOOL_KEYS, KeyRule, needs
from prefdesk.recipes.keys.common import (
    LISTED,
    GeneratingRecipe,
    Sources,
    TopK,
    TopP,
    Truncation,
)
from prefdesk.recipes.keys.server import ConcurrentRequests, ReplyTimeout, server_key
from prefdesk.recipes.method import BUILT_IN_FOLDER, METHODS, Method
from prefdesk.recipes.parts.samplers import SamplerName
from prefdesk.recipes.plots import LENGTH
from prefdesk.system.registry import LazyImport


class EvaluateRecipe(GeneratingRecipe):
    """The keys of an evaluation. Each holds for every subject alike."""

    model: str = ""  # each subject is its own
    subjects: Annotated[
        tuple[Name, ...],
        key("Subjects", "Policy runs, RUN@STEP, or models' names or folders.", min_length=1),
        LISTED,
    ]
    reward: Annotated[
        Name, key("Reward", "A reward run, a recipe, or a built-in term.", basic=True)
    ]
    # The run keeps only its name, as its prompts are read when it is queued.
    file: Annotated[str | None, key("File", "Of prompts. Empty is the test split.", basic=True)] = (
        None
    )
    split: Annotated[
        Literal["test", "audit"], key("Split", "audit is for choosing among checkpoints.")
    ] = "test"
    sources: Sources = ()
    steps: Annotated[Whole | None, key("Prompts", "At most. Empty is all.", basic=True, ge=1)] = (
        None
    )
    samples: Annotated[
        Whole, key("Replies a prompt", "The k of pass@k.", basic=True, ge=1, le=1024)
    ] = 4
    temperature: Annotated[Number, key("Temperature", "0 is greedy.", ge=0, le=10)] = 1.0
    top_p: TopP = 1.0
    top_k: TopK = 0
    answer_format: Annotated[
        Literal["auto", "off", "as_trained"],
        key(
            "Ask for an answer format",
            "auto adds a sentence where this reward's check needs one. "
            "as_trained adds what the runs' prompts got in training.",
        ),
    ] = "auto"
    pass_mark: Annotated[
        Number | None,
        key("Pass mark", "For the reward's first term. Empty goes by the reward's checks."),
    ] = None
    sampler: SamplerName = "auto"
    prompts_per_batch: Annotated[
        Whole, key("Prompts a batch", "Answered together.", section="Hardware", ge=1)
    ]
    server: Annotated[
        str | None,
        server_key(
            "Server", "An OpenAI-compatible address, for subjects that are no run or folder."
        ),
        AfterValidator(check_address),
    ] = None
    concurrent_requests: ConcurrentRequests = 8
    timeout: ReplyTimeout = 600
    send_images: Annotated[
        bool,
        server_key("Send images", "The server's models see, and may be sent prompts' pictures."),
    ] = False

    @property
    def truncation(self) -> Truncation:
        return Truncation(self.top_p, self.top_k)


_RULES = (
    needs("concurrent_requests timeout send_images", "server"),
    KeyRule("split", lambda values, _: not values["file"], "has no effect with a file"),
    KeyRule(
        "top_p top_k", lambda values, _: values["temperature"], "has no effect at `temperature` 0"
    ),
    KeyRule(
        "checkpoint_minutes",
        lambda *_: False,
        "has no effect on an evaluation, whose every reply is kept at once",
    ),
    TOOL_KEYS,
)

METHODS.register(
    "evaluate",
    Method(
        schema=EvaluateRecipe,
        loop=LazyImport("prefdesk.training.evaluation.policies:run"),
        defaults=BUILT_IN_FOLDER / "evaluate.toml",
        listed=False,
        heading="Data and rewards",
        starts_from=(),
        needs_reward=True,
        evaluates=True,
        rules=_RULES,
        summary=evaluation_summary,
        plots=[LENGTH],
    ),
)
