"""The events of teaching: worked examples, practice items, and what people answer in practice."""

from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from prefdesk.domain.content import Json
from prefdesk.domain.judgement import Item, Judgement, item_of, judgement_class
from prefdesk.domain.project_settings import MAX_SIDES
from prefdesk.domain.study.event import Event
from prefdesk.domain.value import Name, Number, Value, Whole

MAX_EXPLANATION = 20_000  # characters
MAX_ROUND_SIZE = 999
MAX_TRIES = 99

TeachingPurpose = Literal["example", "practice", "removed"]
PracticeMode = Literal["closed", "optional", "required"]
_Percent = Annotated[Whole, Field(ge=1, le=100)]
_Score = Annotated[Number, Field(ge=0, le=1)]
_RoundSize = Annotated[Whole, Field(ge=0, le=MAX_ROUND_SIZE)]
_Tries = Annotated[Whole, Field(ge=0, le=MAX_TRIES)]


class _OnItem(Event):
    task: Name
    shown: Annotated[tuple[Name, ...], Field(min_length=1, max_length=MAX_SIDES)]
    answer: tuple[Json, ...] = ()  # judgements, which are no labels of the project

    @property
    def item(self) -> Item:
        return item_of(self.shown)

    @property
    def key(self) -> tuple[str, Item]:
        return self.task, self.item


class TeachingItem(_OnItem):
    """An item with its right answer and the reason for it. The last one on an item holds.

    Everyone sees its sides in the order of `shown`, since the explanation names them by letter.
    """

    kind: Literal["teaching_item"] = "teaching_item"
    purpose: TeachingPurpose
    explanation: Annotated[str, Field(max_length=MAX_EXPLANATION)] = ""

    @cached_property
    def judgements(self) -> list[Judgement]:
        return [judgement_class(fields.get("kind")).parse(fields) for fields in self.answer]

    @model_validator(mode="after")
    def _answers_its_item(self) -> Self:
        if any(side not in self.shown for j in self.judgements for side, _ in j.targets):
            raise ValueError("the answer is about a trajectory that the item does not show")
        return self

    def gives_away(self, item: Item) -> bool:
        """Whether its answer is part of the answer to that item, of the same task."""
        shared = set(item) & set(self.shown)
        alone = {j.targets[0][0] for j in self.judgements if len(j.targets) == 1}
        return len(shared) > 1 or item == self.item or not shared.isdisjoint(alone)


class PracticeRules(Value):
    """Who must practise, and what it takes to pass."""

    mode: PracticeMode = "closed"
    pass_mark: _Percent = 80
    round_size: _RoundSize = 0  # 0 is every practice item
    tries: _Tries = 3  # 0 is no limit


class PracticeRulesChange(Event):
    """The rules that a lead changed, so that two leads' changes to different ones both hold."""

    kind: Literal["practice_rules"] = "practice_rules"
    mode: PracticeMode | None = None
    pass_mark: _Percent | None = None
    round_size: _RoundSize | None = None
    tries: _Tries | None = None


class PracticeAnswer(_OnItem):
    """What someone answered to a practice item, before they saw its right answer."""

    kind: Literal["practice_answer"] = "practice_answer"
    round: Whole  # from 1
    score: _Score | None = None  # None if the right answer has nothing to compare
    seconds: Annotated[Number, Field(ge=0)] | None = None


class PracticeResult(Event):
    """A finished round. It names no task, so no later change to the items takes a pass away."""

    kind: Literal["practice_result"] = "practice_result"
    round: Whole
    score: _Score
    items: Whole
    pass_mark: _Percent  # as it was then


class PracticeWaiver(Event):
    """A lead lets someone label without a pass, or takes that back."""

    kind: Literal["practice_waiver"] = "practice_waiver"
    person: Name
    is_granted: bool = True
