"""The parts of a form that a lead writes: extra questions, and what each tag means."""

import re
from collections.abc import Collection
from itertools import count
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from prefdesk.domain.value import Name, Value

MAX_QUESTIONS = 20
MAX_CHOICES = 30
QuestionKind = Literal["choice", "choices", "text"]
_SIDE = re.compile(
    r"(?:only )?(?:(?:reply|response|answer|side|output|model|image|clip) )?([abc])"
    r"(?: only| is \w+)?",
    re.IGNORECASE,
)


def _one_line(text: str) -> str:
    if len(text.strip().splitlines()) != 1:
        raise ValueError("should be one line of text")
    return text.strip()


Line = Annotated[Name, Field(max_length=500), AfterValidator(_one_line)]


class ExtraQuestion(Value):
    """A question about a whole item, answered by one of its choices, by several, or in words."""

    id: Line  # what its responses name, which stays when its text is reworded
    text: Line
    kind: QuestionKind = "choice"
    choices: Annotated[tuple[Line, ...], Field(max_length=MAX_CHOICES)] = ()
    required: bool = False

    @model_validator(mode="after")
    def _choices_suit_the_kind(self) -> Self:
        if self.kind == "text" and self.choices:
            raise ValueError("is answered in free text, so it takes no choices")
        if self.kind != "text" and len(self.choices) < 2:
            raise ValueError("needs at least two choices")
        if len(set(self.choices)) < len(self.choices):
            raise ValueError("has the same choice twice")
        letters = {found[1].lower() for found in map(_SIDE.fullmatch, self.choices) if found}
        if letters == {"a", "b"}:  # with a C, they may be grades
            raise ValueError(
                "has choices that name the sides, which are shuffled for each annotator. Ask it "
                "as a criterion of a rubric, with a preference for each criterion"
            )
        return self


class TagDefinition(Value):
    """What one tag means, as annotators are told when they tag a region."""

    tag: Name
    text: Line


def question_id(text: str, taken: Collection[str]) -> str:
    """A readable id from a question's first words."""
    stem = "-".join(re.findall(r"\w+", text.casefold())[:4])[:40] or "question"
    return next(name for n in count(1) if (name := f"{stem}-{n}" if n > 1 else stem) not in taken)
