"""A rubric version: criteria that grades refer to, named by their text and parent."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import count
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from prefdesk.domain.checks import Check
from prefdesk.domain.content import Json, content_id
from prefdesk.domain.media_kinds import Medium
from prefdesk.domain.task import Task, Trajectory
from prefdesk.domain.value import Name, Number, Value, Whole
from prefdesk.errors import BadInput, suggest

RETIRED = "retired"  # a key of a rubric's `meta`


class Criterion(Value):
    """One thing that a rubric grades, with its scale and its weight."""

    id: Name
    text: str
    hard: bool | None = None  # a hard rule; otherwise a principle
    scale: tuple[Whole, Whole] | None = None  # None is no (0) or yes (1)
    levels: tuple[str, ...] | None = None  # what each point of the scale means, from the lowest
    weight: Number | None = None  # None is 1
    check: Check | None = None  # None is graded by people
    meta: Json | None = None

    @model_validator(mode="after")
    def _fits_its_scale(self) -> Self:
        low, high = self.bounds
        if low >= high:
            raise ValueError(f"'scale' should run from low to high, not {[low, high]}")
        if self.levels is not None and len(self.levels) != high - low + 1:
            raise ValueError(f"'levels' needs one text for each point from {low} to {high}")
        if self.check and self.scale:
            raise ValueError("a check answers yes or no, so it takes no 'scale'")
        return self

    @property
    def bounds(self) -> tuple[int, int]:
        return self.scale or (0, 1)

    @property
    def points(self) -> float:
        return 1.0 if self.weight is None else self.weight

    @property
    def question(self) -> tuple[object, ...]:
        """What it asks. A grade holds for as long as this stays the same."""
        return self.text, self.bounds, self.levels, self.check

    def share(self, value: float) -> float:
        low, high = self.bounds
        return (value - low) / (high - low)

    def merit(self, value: float) -> float:
        """From 0, the worst that a reply can do on this criterion, to 1, the best."""
        return 1 - self.share(value) if self.points < 0 else self.share(value)

    def check_value(self, value: float) -> None:
        low, high = self.bounds
        if not low <= value <= high:
            raise BadInput(f"value {value} is outside the scale of {self.id!r}, {low} to {high}")


class Rubric(Value):
    """One immutable version of a named list of criteria."""

    rubric: Name
    parent: Name | None = None
    task: Name | None = None  # for the criteria of one task
    suits: Medium | None = None  # None suits every kind of trajectory
    criteria: Annotated[tuple[Criterion, ...], Field(min_length=1)]
    meta: Json | None = None

    @model_validator(mode="after")
    def _ids_differ(self) -> Self:
        if len({criterion.id for criterion in self.criteria}) < len(self.criteria):
            raise ValueError("two criteria have the same id")
        return self

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Without the cached properties, which pydantic would carry over to the changed copy."""
        copied = super().model_copy(update=update, deep=deep)
        for name in ("version", "by_id"):
            copied.__dict__.pop(name, None)
        return copied

    @cached_property
    def by_id(self) -> dict[str, Criterion]:
        return {criterion.id: criterion for criterion in self.criteria}

    @cached_property
    def version(self) -> str:
        return content_id("rubric", self.dump())

    @property
    def is_retired(self) -> bool:
        """Whether this version takes a task's rubric out of use."""
        return (self.meta or {}).get(RETIRED) is True

    def retired(self, is_retired: bool = True) -> Self:
        """The next version: the same criteria, out of use or in use again."""
        meta = {key: value for key, value in (self.meta or {}).items() if key != RETIRED}
        meta |= {RETIRED: True} if is_retired else {}
        return self.model_copy(update={"parent": self.version, "meta": meta or None})

    def criterion(self, name: str) -> Criterion:
        by_id = self.by_id
        if name not in by_id:
            raise BadInput(
                f"rubric {self.rubric!r} has no criterion {name!r}: {suggest(name, by_id)}"
            )
        return by_id[name]

    def checked(self, task: Task, trajectory: Trajectory) -> dict[str, float]:
        """The value of each criterion whose check can tell."""
        results = {c.id: c.check.passes(task, trajectory) for c in self.criteria if c.check}
        return {name: int(passed) for name, passed in results.items() if passed is not None}

    def score(self, values: Mapping[str, float]) -> float | None:
        """Points earned over positive points, among the criteria that have a value."""
        graded = [(c, values[c.id]) for c in self.criteria if c.id in values]
        earned = sum(c.points * c.share(value) for c, value in graded)
        if possible := sum(max(c.points, 0) for c, _ in graded):
            score = earned / possible
        elif penalties := sum(-c.points for c, _ in graded):
            score = 1 + earned / penalties
        elif any(c.hard for c, _ in graded):
            score = 1
        else:
            return None
        broken = any(c.hard and c.merit(value) == 0 for c, value in graded)
        return min(score, 0) if broken else score


def edits_apart(versions: Sequence[Rubric]) -> list[int]:
    """The numbers, from 1, of the versions that the newest was written without having seen."""
    names = [each.version for each in versions]
    parent = versions[-1].parent if versions else None
    return list(range(names.index(parent) + 2 if parent in names else 1, len(names)))


def task_rubric_name(task: str) -> str:
    return f"task-{task[:12]}"


def free_criterion_id(taken: Iterable[str]) -> str:
    names = set(taken)
    return next(name for n in count(len(names) + 1) if (name := f"c{n}") not in names)


def is_similar(one: str, other: str) -> bool:
    """Whether two criteria's texts share at least seven in ten of their words."""
    words, others = (set(re.findall(r"\w+", text.lower())) for text in (one, other))
    return bool(words) and len(words & others) >= 0.7 * len(words | others)
