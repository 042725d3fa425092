"""Quicker ways to the same products."""

import torch

_FEW_ROWS = 64


def linear(rows: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
    """For a few rows on a CPU, BLAS is up to twice as fast with the weight on the left."""
    if not rows.is_cpu or len(rows) > _FEW_ROWS:
        return torch.nn.functional.linear(rows, weight, bias)
    product = (weight @ rows.T).T.contiguous()
    return product if bias is None else product + bias
