"""The linear head: a score for each unit, for the reward and for each graded criterion."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import torch

# The prior precision of an extra feature's weight, of a pretrained score's, and of a bias.
FEATURE_RIDGE = 10.0
_PRETRAINED_RIDGE = 1.0
_BIAS_RIDGE = 0.1


class Prior(NamedTuple):
    """A Gaussian prior on a head's weights."""

    mean: torch.Tensor
    precision: torch.Tensor

    def penalty(self, weight: torch.Tensor) -> torch.Tensor:
        """The negative log-prior, sum(precision * (weight - mean)^2) / 2: a ridge penalty."""
        return (self.precision * (weight - self.mean).square()).sum() / 2


class RewardHead(torch.nn.Module):
    """A linear layer on standardised features, with an output for the reward and each criterion.

    Its input is a segment's mean hidden state, its units' mean extra features, and the extra
    features of its whole. Being linear, it gives a segment the mean of its units' scores. Only a
    whole trajectory gets the last columns, and the bias. If `pretrained`, the last hidden feature
    is a pretrained head's score, which also counts only for a whole, and which the untrained head
    repeats.

    `shared_weight` has two extra features, counted over a unit's and then the whole's, that measure
    one thing: a feature of the whole, and a unit's. A region reads the second in place of the
    first. So what labels of wholes teach about that feature also shows in the scores of units.
    """

    centre: torch.Tensor
    scale: torch.Tensor
    bounds: torch.Tensor

    def __init__(
        self,
        names: Sequence[str],
        hidden: int,
        unit_features: int,
        whole: int,
        *,
        pretrained: bool = False,
        shared_weight: tuple[int, int] | None = None,
    ) -> None:
        super().__init__()
        self.pretrained = pretrained
        self.shared_weight = shared_weight
        self.names = list(names)
        self.sizes = (hidden, unit_features, whole)
        self.weight = torch.nn.Parameter(
            torch.zeros(len(names), hidden + unit_features + whole + 1)
        )
        self.register_buffer("centre", torch.zeros(hidden + unit_features + whole))
        self.register_buffer("scale", torch.ones(hidden + unit_features + whole))
        self.register_buffer("bounds", torch.tensor([[-torch.inf], [torch.inf]]).repeat(1, whole))

    def measure(self, rows: torch.Tensor, is_whole: torch.Tensor, units: torch.Tensor) -> None:
        """Takes the centre and the scale of each column from the rows that it will learn from.

        `units` has single units' extra features. Their mean may hardly vary between replies, and on
        that scale an odd reply would lie a hundred deviations out, with a score for a policy to
        chase.
        """
        hidden, unit_features, _ = self.sizes
        wholes = rows[is_whole] if is_whole.any() else rows
        self.centre.copy_(wholes.mean(0))
        variance = (rows - self.centre).square().mean(0)
        variance[hidden + unit_features :] = (
            (wholes - self.centre)[:, hidden + unit_features :].square().mean(0)
        )
        variance[hidden : hidden + unit_features] = (units - units.mean(0)).square().mean(0)
        self.bounds.copy_(torch.stack(wholes[:, hidden + unit_features :].aminmax(dim=0)))
        # One scale for all hidden features, which keeps their geometry.
        states = hidden - 1 if self.pretrained else hidden
        variance[:states] = variance[:states].sum()
        variance[states:hidden] = variance[states:hidden].clamp(min=1e-6)
        self.scale.copy_(torch.where(variance > 1e-10, variance.sqrt(), torch.inf))
        self.weight.data = self._initial_weight()

    def copy_measures(self, other: Self, columns: torch.Tensor) -> None:
        """Takes the centre, the scale and the bounds of the marked columns from another head."""
        for name in ("centre", "scale", "bounds"):
            own = self.get_buffer(name)
            marked = columns[len(columns) - own.shape[-1] :]
            own.copy_(torch.where(marked, other.get_buffer(name), own))
        self.weight.data = self._initial_weight()

    def inputs(self, rows: torch.Tensor, is_whole: torch.Tensor) -> torch.Tensor:
        units = sum(self.sizes[:2])
        # A reply far shorter or longer than any that was judged counts as the nearest that was.
        rows = torch.cat([rows[:, :units], rows[:, units:].clamp(*self.bounds)], 1)
        scaled = (rows - self.centre) / self.scale
        whole = is_whole[:, None].to(rows.dtype)
        of_whole = torch.arange(rows.shape[1], device=rows.device) >= units
        if self.pretrained:
            of_whole[self.sizes[0] - 1] = True
        inputs = torch.cat([torch.where(of_whole, scaled * whole, scaled), whole], 1)
        if self.shared_weight:
            whole_column, unit_column = (self.sizes[0] + n for n in self.shared_weight)
            inputs[:, whole_column] += scaled[:, unit_column] * ~is_whole
        return inputs

    def forward(self, rows: torch.Tensor, is_whole: torch.Tensor) -> torch.Tensor:
        return self.inputs(rows, is_whole) @ self.weight.T

    def prior(self, ridge: float, feature_ridges: Sequence[float] = ()) -> Prior:
        """From the precision of the hidden features' weights, and of each extra feature's."""
        hidden, unit_features, whole = self.sizes
        extras = feature_ridges or [FEATURE_RIDGE] * (unit_features + whole)
        values = [*[ridge] * hidden, *extras, _BIAS_RIDGE]
        if self.pretrained:
            values[hidden - 1] = _PRETRAINED_RIDGE
        return Prior(self._initial_weight(), torch.tensor(values, device=self.weight.device))

    def _initial_weight(self) -> torch.Tensor:
        """The weights before training: they give the pretrained head's score, or else 0."""
        weight = torch.zeros_like(self.weight)
        if self.pretrained:
            column = self.sizes[0] - 1
            weight[0, column] = self.scale[column]
            weight[0, -1] = self.centre[column]
        return weight
