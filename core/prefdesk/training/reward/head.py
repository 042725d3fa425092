"""The linear head: a score for each unit, for the reward and for each graded criterion."""

from collections.abc import Sequence

import torch

# The prior precision of a standardised clue's weight, and of a bias.
_CLUE_RIDGE = 10.0
_BIAS_RIDGE = 0.1


class Head(torch.nn.Module):
    """A row is a piece's mean hidden features, its mean clues, and the clues about its whole.

    Being linear, the head gives a piece the mean of its units' scores. Only a whole trajectory
    gets the last columns, and the bias.
    """

    centre: torch.Tensor
    scale: torch.Tensor
    bounds: torch.Tensor

    def __init__(self, names: Sequence[str], hidden: int, clues: int, whole: int) -> None:
        super().__init__()
        self.names, self.sizes = list(names), (hidden, clues, whole)
        self.weight = torch.nn.Parameter(torch.zeros(len(names), hidden + clues + whole + 1))
        self.register_buffer("centre", torch.zeros(hidden + clues + whole))
        self.register_buffer("scale", torch.ones(hidden + clues + whole))
        self.register_buffer("bounds", torch.tensor([[-torch.inf], [torch.inf]]).repeat(1, whole))

    def measure(self, rows: torch.Tensor, is_whole: torch.Tensor, units: torch.Tensor) -> None:
        """Takes the centre and the scale of each column from the rows that it will learn from.

        `units` has single units' clues. A clue's mean may hardly vary between replies, and on that
        scale an odd reply would lie a hundred deviations out, with a score for a policy to chase.
        """
        hidden, clues, _ = self.sizes
        wholes = rows[is_whole] if is_whole.any() else rows
        self.centre.copy_(wholes.mean(0))
        spread = (rows - self.centre).square().mean(0)
        spread[hidden + clues :] = (wholes - self.centre)[:, hidden + clues :].square().mean(0)
        spread[hidden : hidden + clues] = (units - units.mean(0)).square().mean(0)
        self.bounds.copy_(torch.stack(wholes[:, hidden + clues :].aminmax(dim=0)))
        # One scale for all hidden features, which keeps their geometry.
        spread[:hidden] = spread[:hidden].sum()
        self.scale.copy_(torch.where(spread > 1e-10, spread.sqrt(), torch.inf))

    def inputs(self, rows: torch.Tensor, is_whole: torch.Tensor) -> torch.Tensor:
        units = sum(self.sizes[:2])
        # A reply far shorter or longer than any that was judged counts as the nearest that was.
        rows = torch.cat([rows[:, :units], rows[:, units:].clamp(*self.bounds)], 1)
        scaled, whole = (rows - self.centre) / self.scale, is_whole[:, None].to(rows.dtype)
        return torch.cat([scaled[:, :units], scaled[:, units:] * whole, whole], 1)

    def forward(self, rows: torch.Tensor, is_whole: torch.Tensor) -> torch.Tensor:
        return self.inputs(rows, is_whole) @ self.weight.T

    def precision(self, ridge: float) -> torch.Tensor:
        """Of each weight's prior. `ridge` is the hidden features'."""
        hidden, clues, whole = self.sizes
        values = [ridge] * hidden + [_CLUE_RIDGE] * (clues + whole) + [_BIAS_RIDGE]
        return torch.tensor(values, device=self.weight.device)
