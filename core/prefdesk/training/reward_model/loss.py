"""The Bradley-Terry loss that every kind of label shares, and the labels as its tensors."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy
import torch
from torch.nn.functional import binary_cross_entropy_with_logits

from prefdesk.targets.label_targets import LabelTarget, Segment
from prefdesk.targets.labels import LabelExample
from prefdesk.training.reward_model.encoders.base import Units

# A marked region is trained in runs of this many units, so that all of it must score as marked.
_RUN = 8
_RUN_WEIGHT = 0.25

Row = tuple[str, tuple[int, ...] | None]  # a trajectory, and some of its units or else the whole


def bradley_terry_loss(
    first: torch.Tensor,
    second: torch.Tensor,
    target: torch.Tensor,
    offset: torch.Tensor,
    centering: torch.Tensor,
) -> torch.Tensor:
    """The loss of each comparison, from the scores of its two sides.

        p    = sigmoid(first - second + offset)
        loss = -target * log(p) - (1 - target) * log(1 - p) + centering * (first + second)^2

    With a target of 1 and no offset, this is the loss of TRL's RewardTrainer,
    -log sigmoid(chosen - rejected) (Bradley and Terry 1952, "Rank Analysis of Incomplete Block
    Designs"). A tie has a target of 1/2, and "much better" an offset of -margin. A thumb, a mark or
    a grade is the same loss with a second score of 0.

    `centering` is TRL's `center_rewards_coefficient` (arXiv:2312.09244, equation 2). Preferences
    fix only gaps. Without it, each prompt's scores drift to a level of their own, and a policy's
    reward curve shows which prompts it drew.
    """
    logits = first - second + offset
    cross_entropy = binary_cross_entropy_with_logits(logits, target, reduction="none")
    return cross_entropy + centering * (first + second).square()


@dataclass(frozen=True)
class LossTerms:
    """The terms of the loss as columns, with one entry for each. A label gives one or more."""

    first: torch.Tensor  # the number of a row of the table
    second: torch.Tensor  # the same, or -1 for none
    head: torch.Tensor
    offset: torch.Tensor
    target: torch.Tensor
    weight: torch.Tensor
    centering: torch.Tensor
    example: torch.Tensor  # the number of the `LabelExample` that it comes from

    def __getitem__(self, which: torch.Tensor) -> Self:
        return type(self)(*(getattr(self, field.name)[which] for field in fields(self)))

    def moved(self, move: Callable[[torch.Tensor], torch.Tensor]) -> Self:
        """With each column on the device to which `move` takes it."""
        return type(self)(*(move(getattr(self, field.name)) for field in fields(self)))

    def losses(self, scores: torch.Tensor) -> torch.Tensor:
        """Each term's weighted loss. `scores` has the table's rows, and a column for each head."""
        first = scores[self.first, self.head]
        second = scores[self.second, self.head] * (self.second >= 0)
        losses = bradley_terry_loss(first, second, self.target, self.offset, self.centering)
        return self.weight * losses


@dataclass(frozen=True)
class TargetTable:
    """A training set as tensors: the segments to score, and the loss's terms over them."""

    rows: list[Row]
    terms: LossTerms
    base_odds: float  # the log-odds that a marked segment is good, which scores leave out


def build_table(
    examples: Sequence[LabelExample],
    units: Callable[[Segment], Units],
    heads: Sequence[str],
    margin: float,
    centering: float,
    device: torch.device,
    compared_thumb_weight: float = 1.0,
) -> TargetTable:
    """The loss's terms for these examples. Every trajectory also gets a row for its whole.

    `compared_thumb_weight` multiplies a thumb on a trajectory that is also in a compared pair.
    """
    pairs = (e.label_target for e in examples if e.label_target.second)
    compared = {side for pair in pairs if pair.first.is_whole for side in pair.sides}
    rows: dict[Row, int] = {}
    indices = []
    numbers = []
    marks = []
    for number, example in enumerate(examples):
        label_target = example.label_target
        for side in label_target.sides:
            rows.setdefault((side, None), len(rows))
        weight_of_label = label_target.weight
        is_thumb = label_target.judgement.kind == "mark" and label_target.first.is_whole
        if is_thumb and label_target.first.side in compared:
            weight_of_label *= compared_thumb_weight
        for first, second, share in _compared_rows(label_target, units):
            row_numbers = [
                rows.setdefault(row, len(rows)) if row else -1 for row in (first, second)
            ]
            indices.append([*row_numbers, heads.index(label_target.head), number])
            is_whole_pair = second is not None and label_target.first.is_whole
            numbers.append(
                [
                    -margin if label_target.strong else 0.0,
                    label_target.target,
                    weight_of_label * share,
                    centering if is_whole_pair else 0.0,
                ]
            )
            marks.append(second is None and not label_target.first.is_whole)
    firsts, seconds, head, example_numbers = torch.tensor(indices, device=device).reshape(-1, 4).T
    offset, target, weight, coefficient = torch.tensor(numbers, device=device).reshape(-1, 4).T
    is_mark = torch.tensor(marks, dtype=torch.bool, device=device)
    good, bad = ((weight * share)[is_mark].sum().item() for share in (target, 1 - target))
    # Most of a reviewed text is fine. That base rate is no merit of any unit's.
    base_odds = math.log(good / bad) if good and bad else 0
    offset = torch.where(is_mark, offset + base_odds, offset)
    terms = LossTerms(firsts, seconds, head, offset, target, weight, coefficient, example_numbers)
    return TargetTable(list(rows), terms, base_odds)


def _compared_rows(
    label_target: LabelTarget, units: Callable[[Segment], Units]
) -> Iterator[tuple[Row, Row | None, float]]:
    def row(segment: Segment) -> Row:
        return segment.side, None if segment.is_whole else tuple(units(segment).tolist())

    first = label_target.first
    region = first.region
    # A bad step may be bad in one word, so a step is judged as one.
    is_step = region is not None and not (region.span or region.box or region.mask or region.time)
    if label_target.second or first.is_whole or is_step:
        yield row(first), row(label_target.second) if label_target.second else None, 1
        return
    covered = units(first)
    for run in numpy.array_split(covered, math.ceil(len(covered) / _RUN)):
        # A mark of a single word is still a whole judgement.
        size = len(run) / min(len(covered), _RUN) if region else len(run) / _RUN
        yield (first.side, tuple(run.tolist())), None, _RUN_WEIGHT * size
