"""What a tracker is given, and what each tracker's adapter does with it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from prefdesk.domain.content import Json

Outcome = Literal["done", "stopped", "paused", "failed", "interrupted"]


class TrackedPoint(NamedTuple):
    """A curve's value at a step. One that was not finite is NaN."""

    metric: str
    step: int
    value: float


@dataclass(frozen=True)
class TrackedRun:
    """All that a tracker is told of a run, besides its curves."""

    id: str
    name: str
    project: str  # the name of its folder
    settings: Json
    resumed_step: int  # later steps that the tracker has are being made again
    folder: Path  # for a tracker that only writes files. It is never sent


class Tracker(ABC):
    """One run in one tracker. Making it connects, and finds the run or creates it."""

    is_new: bool  # the tracker has none of the run's curves yet

    @abstractmethod
    def __init__(self, run: TrackedRun) -> None: ...

    @abstractmethod
    def add_points(self, points: Sequence[TrackedPoint]) -> None:
        """At most a thousand, in the order in which they were recorded."""

    @abstractmethod
    def change_settings(self, changed: Mapping[str, float]) -> None:
        """The newest values of the keys that were changed in the course of the run."""

    @abstractmethod
    def finish(self, outcome: Outcome) -> None: ...
