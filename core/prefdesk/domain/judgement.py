"""What one judge said. The fields are those of the exchange format."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from prefdesk.domain.content import Json
from prefdesk.domain.region import Region
from prefdesk.domain.steps import Step
from prefdesk.domain.value import Index, Name, Number, Value, Whole
from prefdesk.errors import BadInput, suggest

Origin = Literal["person", "model", "script", "unknown"]
Choice = Literal["a", "b", "tie", "both_bad"]
Item = tuple[str, ...]  # the trajectories that are judged together, sorted


def item_of(trajectories: Iterable[str]) -> Item:
    return tuple(sorted(set(trajectories)))


class Judgement(Value):
    """The base of every label: who gave it, when, and what it replaces."""

    kind: str
    id: Name | None = None  # None only until it is stored
    by: Name | None = None
    origin: Origin = "unknown"
    note: str | None = None
    at: str | None = None
    seconds: Annotated[Number, Field(ge=0)] | None = None
    shown: tuple[Name, ...] | None = None
    replaces: Name | None = None
    request: Name | None = None
    form: Name | None = None  # the version of the form and guidelines that it was given under
    batch: Name | None = None  # the id of the batch that its item was given out in
    meta: Json | None = None

    @field_validator("at")
    @classmethod
    def _is_a_time(cls, at: str | None) -> str | None:
        try:
            if at is not None:
                datetime.fromisoformat(at)
        except ValueError:
            raise ValueError(f"should be an ISO 8601 time, not {at!r:.60}") from None
        return at

    @model_validator(mode="after")
    def _replaces_another(self) -> Self:
        if self.id is not None and self.id == self.replaces:
            raise ValueError("a judgement cannot replace itself")
        return self

    @property
    def targets(self) -> tuple[tuple[str, Region | None], ...]:
        """Each trajectory that is judged, with the region if only a piece of it is."""
        return ()

    @property
    def is_verdict(self) -> bool:
        """Whether it judges whole trajectories overall, or passes over them."""
        return False

    @property
    def item(self) -> Item | None:
        """What was before the judge, where that is known."""
        judged = [trajectory for trajectory, _ in self.targets] if self.is_verdict else None
        return item_of(judged or self.shown or ()) or None

    def rename(self, name: Callable[[str], str]) -> Self:
        """The same judgement with other ids for its trajectories."""
        renamed = self._renamed(name)
        if self.shown:
            renamed["shown"] = tuple(map(name, self.shown))
        return self.model_copy(update=renamed)

    def _renamed(self, name: Callable[[str], str]) -> Json:
        return {}

    def check_regions(self, steps: Mapping[str, Sequence[Step]]) -> None:
        for trajectory, region in self.targets:
            try:
                if region:
                    region.locate(steps[trajectory])
            except BadInput as error:
                raise BadInput(f"in trajectory {trajectory!r}, {error}") from None


class Preference(Judgement):
    """A choice between two trajectories or two regions, overall or on one criterion."""

    kind: Literal["preference"] = "preference"
    a: Name
    b: Name
    choice: Choice
    strength: Annotated[Whole, Field(ge=1, le=2)] | None = None
    rubric: Name | None = None
    version: Name | None = None
    criterion: Name | None = None
    region_a: Region | None = None
    region_b: Region | None = None

    @model_validator(mode="after")
    def _has_both_regions_or_none(self) -> Self:
        if (self.region_a is None) != (self.region_b is None):
            raise ValueError("'region_a' and 'region_b' go together")
        return self

    @property
    def targets(self) -> tuple[tuple[str, Region | None], ...]:
        return (self.a, self.region_a), (self.b, self.region_b)

    @property
    def is_verdict(self) -> bool:
        return not self.region_a and not self.criterion

    def _renamed(self, name: Callable[[str], str]) -> Json:
        return {"a": name(self.a), "b": name(self.b)}


class Ranking(Judgement):
    """Trajectories in tiers, the best first. Those of one tier are tied."""

    kind: Literal["ranking"] = "ranking"
    order: tuple[tuple[Name, ...], ...]

    @model_validator(mode="after")
    def _ranks_several(self) -> Self:
        if len(self.targets) < 2 or not all(self.order):
            raise ValueError("'order' needs at least two trajectories, and no empty list")
        return self

    @property
    def targets(self) -> tuple[tuple[str, Region | None], ...]:
        return tuple((trajectory, None) for tier in self.order for trajectory in tier)

    @property
    def is_verdict(self) -> bool:
        return True

    def _renamed(self, name: Callable[[str], str]) -> Json:
        return {"order": tuple(tuple(map(name, tier)) for tier in self.order)}


class _OnOne(Judgement):
    on: Name

    @property
    def targets(self) -> tuple[tuple[str, Region | None], ...]:
        return ((self.on, None),)

    def _renamed(self, name: Callable[[str], str]) -> Json:
        return {"on": name(self.on)}


class Mark(_OnOne):
    """A verdict on one region, or without a region a thumb up or down for the trajectory."""

    kind: Literal["mark"] = "mark"
    verdict: Literal["good", "bad", "neutral"]  # a neutral one only says what its region is
    region: Region | None = None
    tag: str | None = None

    @model_validator(mode="after")
    def _is_a_thumb_or_has_a_region(self) -> Self:
        if self.verdict == "neutral" and self.region is None:
            raise ValueError("a neutral mark needs a 'region'")
        return self

    @property
    def targets(self) -> tuple[tuple[str, Region | None], ...]:
        return ((self.on, self.region),)

    @property
    def is_verdict(self) -> bool:
        return self.region is None


class Reviewed(_OnOne):
    """A judge looked for faults in a trajectory, so what they left unmarked is fine."""

    kind: Literal["reviewed"] = "reviewed"


class Grade(_OnOne):
    """One trajectory's score on one criterion of a rubric."""

    kind: Literal["grade"] = "grade"
    rubric: Name
    version: Name | None = None
    criterion: Name
    value: int | float

    @field_validator("value", mode="before")
    @classmethod
    def _is_a_number(cls, value: Any) -> Any:
        if not isinstance(value, int | float):
            raise ValueError(f"should be a number, true or false, not {value!r:.60}")
        return int(value) if isinstance(value, bool) else value


class Edit(_OnOne):
    """A judge's corrected text for one step of a trajectory."""

    kind: Literal["edit"] = "edit"
    step: Index = 0
    text: str

    @property
    def targets(self) -> tuple[tuple[str, Region | None], ...]:
        return ((self.on, Region(step=self.step)),)


class Response(Judgement):
    """A judge's answer to one of the form's extra questions. It says nothing of what is better."""

    kind: Literal["response"] = "response"
    shown: Annotated[tuple[Name, ...], Field(min_length=1)]
    question: Name
    choices: Annotated[tuple[Name, ...], Field(min_length=1)] | None = None
    text: str | None = None

    @model_validator(mode="after")
    def _has_choices_or_text(self) -> Self:
        if (self.choices is None) == (self.text is None):
            raise ValueError("a response has either 'choices' or 'text'")
        return self


class Skip(Judgement):
    """A judge saw these trajectories and gave no answer."""

    kind: Literal["skip"] = "skip"
    shown: Annotated[tuple[Name, ...], Field(min_length=1)]

    @property
    def is_verdict(self) -> bool:
        return True


class Retract(Judgement):
    """Takes back the judgement that `replaces` names, which stays in the history."""

    kind: Literal["retract"] = "retract"
    replaces: Name


def is_neutral(judgement: Judgement) -> bool:
    """Whether it only tags a region, and so says nothing of how good a reply is."""
    return isinstance(judgement, Mark) and judgement.verdict == "neutral"


KINDS: dict[str, type[Judgement]] = {
    "preference": Preference,
    "ranking": Ranking,
    "mark": Mark,
    "reviewed": Reviewed,
    "grade": Grade,
    "edit": Edit,
    "response": Response,
    "skip": Skip,
    "retract": Retract,
}


def judgement_class(kind: Any) -> type[Judgement]:
    if kind is None:
        raise BadInput("'kind' is missing")
    if not isinstance(kind, str) or kind not in KINDS:
        raise BadInput(f"unknown kind {kind!r:.60}: {suggest(str(kind), KINDS)}")
    return KINDS[kind]
