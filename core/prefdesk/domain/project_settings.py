"""A project's settings: what its annotators are asked for, and what they are told."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from prefdesk.domain.keys import key
from prefdesk.domain.study.questions import MAX_QUESTIONS, ExtraQuestion, Line, TagDefinition
from prefdesk.domain.value import Name, Value, Whole

MAX_SIDES = 9
MAX_OVERLAP = 99
MAX_RATE = 10_000
EarlierTurns = Literal["fit", "all", "last"]
Ask = Literal["preference", "grades", "marks", "correction"]
Required = Literal["grades", "note", "tags", "review"]

# The headings of the settings form, in its order.
_ASKING = "Ask for"
_COMPARING = "Compare trajectories"
_ALONE = "Judge alone, with a thumb or grades"
_GRADING = "With a rubric, pairs get"
_ALSO = "Also ask for"
_SCALE = "Strength of a preference, weakest first"
_TIES = "Also allow"
_REQUIRED = "Required before an answer counts"
SECTIONS = (_ASKING, _COMPARING, _ALONE, _GRADING, _SCALE, _TIES, _ALSO, _REQUIRED)
_ASKS = {
    "preference": "A preference: a pair, a ranking or a thumb",
    "grades": "Grades by the rubric, for each trajectory",
    "marks": "Marks on regions, for each trajectory",
    "correction": "A corrected reply, for each trajectory",
}
_PARTS = {
    "grades": "Every grade",
    "note": "A note",
    "tags": "A tag on each mark",
    "review": "Each side checked for faults",
}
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
        tuple[Name, ...], key("Tags", "", placeholder="One a line", multiline=True)
    ] = ()
    tag_definitions: tuple[TagDefinition, ...] = ()
    ask: Annotated[Ask, key("Ask for", "", section=_ASKING, labels=_ASKS)] = "preference"
    # What follows "A" and "B" on the buttons. With one, a preference has no strength.
    strengths: Annotated[
        tuple[Annotated[Line, Field(max_length=24)], ...],
        key("Strengths", "", section=_SCALE, placeholder="One or two. Separate them by a comma"),
    ] = ("better", "much better")
    ties: Annotated[bool, key("Ties", "", section=_TIES)] = True
    both_bad: Annotated[bool, key("“Both bad”, as a kind of tie", "", section=_TIES)] = True
    require: Annotated[
        tuple[Required, ...], key("Required", "", section=_REQUIRED, labels=_PARTS)
    ] = ()
    questions: Annotated[tuple[ExtraQuestion, ...], Field(max_length=MAX_QUESTIONS)] = ()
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
    review_rubrics: bool = True  # off, what anyone submits is in use at once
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

    @property
    def compared(self) -> Literal["pairs", "rankings", "none"]:
        """`compare`, unless something other than a preference is asked of each trajectory."""
        return self.compare if self.ask == "preference" else "none"

    @property
    def definitions(self) -> dict[str, str]:
        return {each.tag: each.text for each in self.tag_definitions if each.tag in self.tags}

    def needs(self, part: Required, asked: str) -> bool:
        """Whether an answer needs this part, where `asked` is the item's main question."""
        return part in self.require or part == asked

    @model_validator(mode="after")
    def _asks_for_something(self) -> Self:
        if self.ask == "preference" and self.compare == self.singles == "none":
            raise ValueError("with no comparisons and no singles there is nothing to label")
        return self

    @model_validator(mode="after")
    def _can_be_answered(self) -> Self:
        if not self.regions and (self.ask == "marks" or {"tags", "review"} & set(self.require)):
            raise ValueError("marks, tags and a check for faults need marks on regions to be on")
        if not self.edits and self.ask == "correction":
            raise ValueError("to ask for a correction, corrected replies must be on")
        if not 1 <= len(set(self.strengths)) == len(self.strengths) <= 2:
            raise ValueError("a preference has one strength, or two different ones")
        if len({question.id for question in self.questions}) < len(self.questions):
            raise ValueError("two extra questions have the same id")
        return self
