"""The events of rubric writing: what a lead asks for, what is submitted, and its reviews."""

from typing import Annotated, Literal

from pydantic import Field

from prefdesk.domain.judgement import Origin
from prefdesk.domain.rubric import Rubric
from prefdesk.domain.study.event import Event
from prefdesk.domain.value import Name, Number, Value, Whole

MAX_WRITERS = 9
ReviewDecision = Literal["accepted", "returned", "rejected", "withdrawn"]


class TrialGrade(Value):
    """A grade that a rubric's author gave while trying it. It is no label until acceptance."""

    on: Name
    criterion: Name
    value: Number


class RubricSubmission(Event):
    """A whole rubric as its author proposes it. `subject` is the submission that it revises.

    The rubric's `parent` is the stored version that the author started from.
    """

    kind: Literal["rubric submission"] = "rubric submission"
    rubric: Rubric
    origin: Origin = "person"
    note: str | None = None
    grades: tuple[TrialGrade, ...] = ()
    shown: tuple[Name, ...] = ()  # the replies that it was tried on, in the order of their letters
    request: Name | None = None  # the `RubricRequest` that it answers
    seconds: Annotated[Number, Field(ge=0)] | None = None
    # What its grades are stamped with, as any label is.
    form: Name | None = None
    batch: Name | None = None


class RubricReview(Event):
    """A decision on the submission in `subject`. Only its author withdraws one."""

    kind: Literal["rubric review"] = "rubric review"
    decision: ReviewDecision
    comment: str | None = None
    version: Name | None = None  # the stored version that has what was accepted
    edited: bool | None = None  # whether the reviewer changed it first
    replaces: tuple[Name, ...] = ()  # the reviews that its reviewer had seen


class RubricRequest(Event):
    """A lead's request for a rubric for each of some tasks. It holds their ids and no content."""

    kind: Literal["rubric request"] = "rubric request"
    tasks: tuple[Name, ...]
    people: tuple[Name, ...] = ()  # none is everyone with a share
    writers: Annotated[Whole, Field(ge=1, le=MAX_WRITERS)] = 1  # for each task
    instructions: str = ""


class RubricRequestEnd(Event):
    """The end of the request in `subject`. What was submitted for it can still be reviewed."""

    kind: Literal["rubric request end"] = "rubric request end"


class RubricSkip(Event):
    """A writer's passing over a task of the request in `subject`."""

    kind: Literal["rubric skip"] = "rubric skip"
