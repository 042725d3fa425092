"""`Encoder`, the backbone of a reward model, and `ENCODERS`, the registry of their kinds."""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy
import torch
from numpy.typing import NDArray

from prefdesk.domain.content import Json
from prefdesk.domain.region import Region
from prefdesk.domain.task import Task, Trajectory
from prefdesk.recipes.keys.tuning import TuningChoice
from prefdesk.rewards.lexical_features import Floats
from prefdesk.system.registry import Registry
from prefdesk.training.backbone.tokens import by_token_budget
from prefdesk.training.reward_model.head import RewardHead
from prefdesk.training.tuning.base import Tuning
from prefdesk.training.tuning.full import FullBackboneTuning
from prefdesk.training.tuning.lora import LoraTuning

Units = NDArray[numpy.int64]
SCORING_TOKENS = 2048  # in a pass, outside training


@dataclass(frozen=True)
class Encoded:
    """A trajectory that is ready for the backbone, like a tokenizer's output."""

    key: str  # equal for trajectories that the backbone cannot tell apart
    inputs: Any  # for the encoder's own use
    cost: int  # in tokens, or their like
    positions: NDArray[Any]  # a row for each unit, which says where it lies
    unit_features: Floats  # extra features, such as lexical ones, with a row for each unit
    whole_features: Floats  # extra features of all of it, such as its length
    prompt_cut: bool = False
    has_reference: bool = False
    was_cut: bool = False  # its start, be that the prompt's or the reply's, as a classifier cuts


class Encoder:
    """A backbone with its preprocessing, which gives a hidden state for each unit."""

    backbone: Any
    settings: Json  # all that is needed to make it again
    head_class: Callable[..., RewardHead] = RewardHead
    scores_units = True  # or else a trajectory is one unit, and has no regions
    # The head's prior, for an encoder that has one of its own: the ridge of the hidden features,
    # unless the labels clearly favour another, and that of each extra feature.
    default_ridge: float | None = None
    feature_ridges: Sequence[float] = ()
    max_ridge = math.inf  # that cross-validation may choose
    _tuning: Tuning | None = None
    _saved_as = "adapter"  # the folder of its tuned weights

    @property
    def device(self) -> torch.device:
        device: torch.device = next(self.backbone.parameters()).device
        return device

    @property
    def reference_columns(self) -> list[int]:
        """The extra features that need a reference, counted over a unit's and then the whole's."""
        return []

    @property
    def check_columns(self) -> list[int]:
        """The extra features that are the results of checks, counted in the same way."""
        return []

    def encode(self, task: Task, trajectory: Trajectory, media: Path) -> Encoded:
        raise NotImplementedError

    def cost(self, items: Sequence[Encoded]) -> int:
        """Of reading them together."""
        return sum(item.cost for item in items)

    def batches(self, items: Sequence[Encoded], budget: int) -> Iterable[list[int]]:
        """Indices for each pass."""
        return by_token_budget([item.cost for item in items], budget)

    def hidden(self, batch: Sequence[Encoded], budget: int = SCORING_TOKENS) -> list[torch.Tensor]:
        """For each, a row of features for each unit. One over the `budget` may take many passes."""
        raise NotImplementedError

    def cover(self, encoded: Encoded, trajectory: Trajectory, region: Region) -> Units:
        """The units that lie in a region."""
        raise NotImplementedError

    def region(self, encoded: Encoded, trajectory: Trajectory, unit: int) -> Region | None:
        """Where a unit lies. None for one that shows nowhere, such as an end token."""
        raise NotImplementedError

    def tune(self, choice: TuningChoice) -> list[torch.nn.Parameter]:
        """Makes the backbone trainable, and gives the parameters for an optimiser."""
        tuning = (
            FullBackboneTuning(self.backbone, self.settings["model"], self.device)
            if choice == "full"
            else LoraTuning.create(self.backbone, choice)
        )
        self._use(tuning)
        self._saved_as = "backbone" if choice == "full" else "adapter"
        return tuning.parameters

    def weights_updated(self) -> None:
        """Called when an optimiser or a checkpoint has changed those parameters."""
        if self._tuning:
            self._tuning.weights_updated()

    def dropout(self, optimizer: torch.optim.Optimizer, seed: int) -> AbstractContextManager[None]:
        """The context of the passes that are trained."""
        return self._tuning.dropout(optimizer, seed) if self._tuning else nullcontext()

    def save(self, folder: Path) -> None:
        if self._tuning:
            self._tuning.save(folder / self._saved_as)

    def restore(self, folder: Path) -> None:
        if (folder / "adapter").is_dir():
            self._use(LoraTuning.from_adapter(self.backbone, folder / "adapter"))
        elif (folder / "backbone").is_dir():
            FullBackboneTuning.restore(self.backbone, folder / "backbone")

    def _use(self, tuning: Tuning) -> None:
        self._tuning = tuning
        self.backbone = tuning.model


@dataclass(frozen=True)
class EncoderSpec:
    """How to make the encoder for one way of reading trajectories."""

    what: str  # completes "this reward model reads … alone"
    # From its settings, its device, and the folder that it was saved in, if it was.
    make: Callable[[Json, torch.device, Path | None], Encoder]


# By a reward model's `reads`: text, multimodal, or one of a `MediaKind`'s.
ENCODERS: Registry[EncoderSpec] = Registry(
    "encoder", "prefdesk.training.reward_model.encoders.built_in"
)


def units_in_time_range(positions: NDArray[Any], region: Region) -> Units:
    """For units whose places are a start and an end in seconds. An instant has one unit."""
    if region.time is None:
        return numpy.arange(len(positions))
    start, end = region.time
    middles = positions.mean(1)
    inside = numpy.flatnonzero((start <= middles) & (middles < end))
    holder = numpy.flatnonzero(
        (positions[:, 0] <= (start + end) / 2) & ((start + end) / 2 < positions[:, 1])
    )
    return inside if len(inside) else holder


def time_places(times: Sequence[float], duration: float, most: int) -> tuple[Units, NDArray[Any]]:
    """Up to `most` evenly spread frames, and the stretch of time that each stands for."""
    edges = numpy.unique(
        numpy.linspace(0, len(times), min(len(times), most) + 1).round().astype(int)
    )
    seconds = numpy.array([*times, duration])[edges]
    return (edges[:-1] + edges[1:] - 1) // 2, numpy.c_[seconds[:-1], seconds[1:]]
