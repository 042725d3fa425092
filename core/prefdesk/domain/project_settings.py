"""A project's settings: what its annotators are asked for, and what they are told."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from prefdesk.domain.keys import key
from prefdesk.domain.value import Name, Value, Whole

MAX_SIDES = 9
MAX_OVERLAP = 99
MAX_RATE = 10_000
EarlierTurns = Literal["fit", "all", "last"]

# The headings of the settings form, in its order.
_COMPARING = "Compare trajectories"
_ALONE = "Judge alone, with a thumb or grades"
_GRADING = "With a rubric, pairs get"
_ALSO = "Also ask for"
_TAGS = "Tags for regions"
SECTIONS = (_COMPARING, _ALONE, _GRADING, _ALSO, _TAGS)
_SINGLES = {"lone": "Those with nothing to compare to", "all": "Every trajectory", "none": "None"}
_SHOWN_TURNS = {"fit": "The turns that fit", "all": "Every turn", "last": "The last turn"}
_GRADES = {"each": "A grade for each side", "preference": "A preference for each criterion"}


class ProjectSettings(Value):
    """The design of the labelling task, which every copy of a project shares."""

    question: Annotated[str, key("Question", "", placeholder="Which reply is better?")] = ""
    guidelines: Annotated[
        str,
        key(
            "Guidelines", "", placeholder="What annotators should know, in Markdown", multiline=True
        ),
    ] = ""
    tags: Annotated[
        tuple[Name, ...], key("Tags", "", section=_TAGS, placeholder="One a line", multiline=True)
    ] = ()
    # Keys of a task's `meta`, or `reference`. A dot leads into an object.
    show: Annotated[
        tuple[Name, ...],
        key("Fields to show beside each item", "", placeholder="None. Separate names by commas"),
    ] = ()
    compare: Annotated[
        Literal["pairs", "rankings", "none"], key("Compare", "", section=_COMPARING)
    ] = "pairs"
    ranking_size: Annotated[Whole, Field(ge=3, le=MAX_SIDES)] = 5
    singles: Annotated[
        Literal["lone", "all", "none"], key("Judge alone", "", section=_ALONE, labels=_SINGLES)
    ] = "lone"
    active: Annotated[bool, key("Let a quick model pick the pairs", "", section=_COMPARING)] = True
    regions: Annotated[bool, key("Marks on regions", "", section=_ALSO)] = True
    edits: Annotated[bool, key("Corrected replies", "", section=_ALSO)] = True
    rubrics: tuple[Name, ...] = ()
    grading: Annotated[
        Literal["each", "preference"], key("Grade pairs by", "", section=_GRADING, labels=_GRADES)
    ] = "each"
    earlier_turns: Annotated[
        EarlierTurns, key("Of a conversation, show", "", labels=_SHOWN_TURNS)
    ] = "fit"
    # These three hold once there is a roster. A rate of 0 mixes in none.
    overlap: Annotated[Whole, Field(ge=1, le=MAX_OVERLAP)] = 1  # how many people answer each item
    gold_every: Annotated[Whole, Field(ge=0, le=MAX_RATE)] = 20
    repeat_every: Annotated[Whole, Field(ge=0, le=MAX_RATE)] = 50

    @model_validator(mode="after")
    def _asks_for_something(self) -> Self:
        if self.compare == self.singles == "none":
            raise ValueError("with no comparisons and no singles there is nothing to label")
        return self
