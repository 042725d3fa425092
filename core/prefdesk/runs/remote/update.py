"""What travels through the shared folder: a run's update, and a request to pause or stop it.

Whoever can write to the folder can write these, so each is plain data of a bounded size.
"""

import json
import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field

from prefdesk.domain.value import Value
from prefdesk.errors import BadInput
from prefdesk.runs.state.status import State

FORMAT = 1
MAX_CURVES = 100
MAX_POINTS = 500  # of a curve
MAX_ROLLOUTS = 16
MAX_ROWS = 100  # alarms, events, audits, or a rollout's terms
LINE = 200  # characters
TEXT = 4000
KEPT_SECONDS = 30 * 24 * 60 * 60  # after a run's end
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def plain(text: str, most: int = TEXT) -> str:
    """Cut to a length, and without the characters that a terminal would act on."""
    text = _CONTROLS.sub("\ufffd", text.replace("\r\n", "\n"))
    return text if len(text) <= most else f"{text[: most - 1]}…"


def one_line(text: str) -> str:
    return plain(" ".join(text.split()), LINE)


Line = Annotated[str, Field(max_length=LINE), AfterValidator(one_line)]
Text = Annotated[str, Field(max_length=TEXT), AfterValidator(plain)]
Step = Annotated[int, Field(ge=0, le=10**12)]
Share = Annotated[float, Field(ge=0, le=1)]
Time = Annotated[float, Field(ge=0, le=10**11)]
Points = Annotated[list[tuple[Step, float | None]], Field(min_length=1, max_length=MAX_POINTS)]
Action = Literal["pause", "stop"]
ACTIONS: tuple[Action, ...] = ("pause", "stop")


class _Shared(Value):
    model_config = ConfigDict(extra="ignore")  # a later release may add fields

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        try:
            fields = json.loads(content)
        except (ValueError, RecursionError):
            raise BadInput("it is not whole JSON") from None
        if not isinstance(fields, dict):
            raise BadInput("it is not a JSON object")
        if fields.get("format", FORMAT) != FORMAT:
            raise BadInput("it is of a newer format")
        return cls.parse(fields)


class SharedRollout(_Shared):
    """A rollout's words and rewards. Its pictures and sound stay with the run."""

    step: Step
    prompt: Text
    reply: Text
    reward: float | None = None
    cut_off: bool = False
    terms: dict[Line, float | None] = Field(default_factory=dict, max_length=MAX_ROWS)


class SharedEvent(_Shared):
    """An alarm, or an entry in a run's history."""

    kind: Line
    step: Step | None
    text: Text


class SharedAudit(_Shared):
    """An audit's result. It names no pair, so it tells nobody which side is the policy's."""

    step: Step
    text: Text
    win_rate: Share | None = None
    interval: tuple[Share, Share] | None = None
    reward_win_rate: Share | None = None


class RunUpdate(_Shared):
    """All that another copy sees of a run, as it stood at one time."""

    format: int = FORMAT
    at: Time  # by the owner's clock
    id: Line | None
    name: Annotated[Line, Field(min_length=1)]
    machine: Line
    owner: Line
    method: Line
    based_on: Line = ""  # the recipe that it was queued from
    model: Line = ""
    state: State
    step: Step
    steps: Step | None = None
    attempt: Step = 0
    queued_at: Time
    ending: Action | None = None  # what it has been told to do, and has not done yet
    summary: Line  # for a list
    progress: Line
    result: Text = ""
    note: Text = ""
    error: Text = ""
    alarm: Text = ""  # the latest
    judges: Line = ""  # whose votes the audits' win rates are
    control: Line | None = None  # a token that a request must quote. None if none is allowed
    answered: list[Line] = Field(default_factory=list, max_length=MAX_ROWS)  # requests' ids
    shares_rollouts: bool = True
    shares_outside_prompts: bool = False
    metrics: dict[Line, Points] = Field(default_factory=dict, max_length=MAX_CURVES)
    alarms: list[SharedEvent] = Field(default_factory=list, max_length=MAX_ROWS)
    events: list[SharedEvent] = Field(default_factory=list, max_length=MAX_ROWS)
    audits: list[SharedAudit] = Field(default_factory=list, max_length=MAX_ROWS)
    rollouts: list[SharedRollout] = Field(default_factory=list, max_length=MAX_ROLLOUTS)

    @property
    def active(self) -> bool:
        return self.state in ("queued", "running")

    def is_same_but_for_time(self, other: "RunUpdate") -> bool:
        return self.model_copy(update={"at": other.at}) == other


class EndRequest(_Shared):
    """Asks the owner's copy to pause or stop one attempt at a run."""

    format: int = FORMAT
    id: Line
    action: Action
    attempt: Step
    control: Line
    by: Line
    machine: Line


def can_end(action: Action, state: State, ending: Action | None) -> bool:
    """A stop overrules a pause, and also ends a run that is paused."""
    if state in ("queued", "running"):
        return ending not in (action, "stop")
    return state == "paused" and action == "stop"
