"""What every training loop does around its optimiser."""

import random
from collections.abc import Iterator, Sequence
from typing import TypeVar

import torch

from prefdesk.errors import PrefdeskError

T = TypeVar("T")


def endless(items: Sequence[T], seed: int) -> Iterator[T]:
    """Pass after pass, each in a new order."""
    shuffler = random.Random(seed)
    while True:
        yield from shuffler.sample(items, len(items))


def apply_gradients(optimizer: torch.optim.Optimizer) -> None:
    parameters = [p for group in optimizer.param_groups for p in group["params"]]
    if not torch.nn.utils.clip_grad_norm_(parameters, 1.0).isfinite():
        raise PrefdeskError("Training diverged: a gradient is not finite. Lower the learning rate.")
    optimizer.step()
    optimizer.zero_grad()
