"""Batches: named sets of tasks with their own people, overlap and priority, and their events."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field

from prefdesk.domain.content import content_id
from prefdesk.domain.project_settings import MAX_OVERLAP
from prefdesk.domain.roster import MAX_SHARE, name_key
from prefdesk.domain.study.event import Event
from prefdesk.domain.value import Name, Number, Whole, typed_name
from prefdesk.errors import BadInput, suggest

MAX_NAME = 80
MAX_PRIORITY = 1000
BatchState = Literal["open", "paused", "closed"]
_Overlap = Annotated[Whole, Field(ge=1, le=MAX_OVERLAP)]
_Priority = Annotated[Whole, Field(ge=-MAX_PRIORITY, le=MAX_PRIORITY)]


def batch_id(name: str) -> str:
    """What a batch's labels and events name it by. Batches of one name, made apart, are one."""
    return content_id("batch", name_key(name))


class BatchMade(Event):
    """A new batch. One record holds it and its `BatchTask` events."""

    kind: Literal["batch"] = "batch"
    name: Annotated[Name, Field(max_length=MAX_NAME), AfterValidator(typed_name)]
    people: tuple[Name, ...] = ()  # none stands for everyone who has a share
    overlap: _Overlap = 1
    priority: _Priority = 0  # higher is served sooner
    is_pilot: bool = False  # its labels are kept out of training
    chosen_by: dict[str, str] = Field(default_factory=dict)  # the filters


class BatchTask(Event):
    """Puts its task in the batch that is its subject."""

    kind: Literal["batch_task"] = "batch_task"
    answered: tuple[Name, ...] = ()  # the `answer_key` of each answer that the task had then


class BatchChanged(Event):
    """Sets the fields that it has, so that two leads' changes to different ones both hold."""

    kind: Literal["batch_changed"] = "batch_changed"
    state: BatchState | None = None
    people: tuple[Name, ...] | None = None
    overlap: _Overlap | None = None
    priority: _Priority | None = None
    is_pilot: bool | None = None


class WorkHandedOn(Event):
    """Takes someone off a batch. Their items go to a successor, or else to its other people."""

    kind: Literal["batch_handed_on"] = "batch_handed_on"
    leaver: Annotated[Name, Field(max_length=200)]
    successor: Name | None = None
    share: Annotated[Number, Field(ge=0, le=MAX_SHARE)] = 1.0  # by which the leaver was dealt items


class RestChanged(Event):
    """Releases the tasks that are in no batch to the ordinary queue, or holds them again."""

    kind: Literal["batch_rest"] = "batch_rest"
    is_released: bool


BATCH_EVENTS = (BatchMade, BatchChanged, WorkHandedOn, RestChanged)


@dataclass(frozen=True)
class StudyBatch:
    """A batch as its events leave it."""

    name: str
    at: str = ""  # when it was made
    state: BatchState = "open"
    people: tuple[str, ...] = ()
    overlap: int = 1
    priority: int = 0
    is_pilot: bool = False
    chosen_by: dict[str, str] = field(default_factory=dict, compare=False)
    handed_on: tuple[WorkHandedOn, ...] = ()

    @cached_property
    def id(self) -> str:
        return batch_id(self.name)

    @classmethod
    def made(cls, event: BatchMade) -> Self:
        terms = event.people, event.overlap, event.priority, event.is_pilot
        return cls(event.name, event.at, "open", *terms, event.chosen_by)

    def after(self, event: Event) -> Self:
        if isinstance(event, BatchMade):  # on another copy, under the same name
            again = self.made(event)
            return replace(again, at=self.at, is_pilot=self.is_pilot or again.is_pilot)
        if isinstance(event, WorkHandedOn):
            return replace(self, handed_on=self._handed_on_after(event))
        names = BatchChanged.model_fields.keys() - Event.model_fields.keys()
        changes = {name: value for name in names if (value := getattr(event, name)) is not None}
        return replace(self, **changes, handed_on=() if "people" in changes else self.handed_on)

    def _handed_on_after(self, event: WorkHandedOn) -> tuple[WorkHandedOn, ...]:
        """What the leaver had been handed goes on too, so that each names its last successor."""
        leaver = name_key(event.leaver)
        passed = {"successor": event.successor}
        earlier = tuple(
            each.model_copy(update=passed) if name_key(each.successor or "") == leaver else each
            for each in self.handed_on
        )
        has_left = any(name_key(each.leaver) == leaver for each in earlier)
        return earlier if has_left else (*earlier, event)


@dataclass(frozen=True)
class Batches:
    """A project's batches, oldest first. It is false if there are none."""

    all: tuple[StudyBatch, ...] = ()
    is_rest_released: bool = False  # whether the tasks in no batch are given out

    @classmethod
    def of(cls, events: Iterable[Event]) -> Self:
        found: dict[str, StudyBatch] = {}
        is_released = False
        for event in events:
            if isinstance(event, RestChanged):
                is_released = event.is_released
            elif event.subject in found:
                found[event.subject] = found[event.subject].after(event)
            elif isinstance(event, BatchMade):
                found[batch_id(event.name)] = StudyBatch.made(event)
        return cls(tuple(found.values()), is_released)

    def __bool__(self) -> bool:
        return bool(self.all)

    @cached_property
    def by_id(self) -> dict[str, StudyBatch]:
        return {batch.id: batch for batch in self.all}

    @cached_property
    def pilots(self) -> frozenset[str]:
        """The ids of the batches whose labels are kept out of training."""
        return frozenset(batch.id for batch in self.all if batch.is_pilot)

    @property
    def served(self) -> list[StudyBatch]:
        """The open ones, in the order in which their items are given out."""
        return sorted((b for b in self.all if b.state == "open"), key=lambda b: -b.priority)

    @property
    def holds_work(self) -> bool:
        """Whether there may be items that wait for the lead to let them out."""
        is_paused = any(batch.state == "paused" for batch in self.all)
        return bool(self.all) and (is_paused or not self.is_rest_released)

    def named(self, name: str) -> StudyBatch:
        if batch := self.by_id.get(batch_id(name)):
            return batch
        hint = suggest(name, [batch.name for batch in self.all]) if self else "it has none"
        raise BadInput(f"the project has no batch {name!r}: {hint}")

    def owner(self, takers: Sequence[str]) -> StudyBatch | None:
        """Of the batches that took a task, oldest first, the one that deals it.

        That is the last that is not closed, or else the last.
        """
        known = [self.by_id[each] for each in reversed(takers) if each in self.by_id]
        return min(known, key=lambda batch: batch.state == "closed", default=None)
