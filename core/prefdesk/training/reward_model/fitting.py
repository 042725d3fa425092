"""Fitting the head to fixed features. The loss is convex, so this is quick and has one answer."""

import math
from collections.abc import Callable, Iterator, Sequence

import torch

from prefdesk.domain.content import content_id
from prefdesk.training.reward_model.head import Prior
from prefdesk.training.reward_model.loss import LossTerms

RIDGES = (1000.0, 100.0, 10.0, 1.0, 0.1, 0.01)
_FOLDS = 3
_CLEARLY = 2  # standard errors
_MAX_STEPS = 60


def fit_steps(
    inputs: torch.Tensor, terms: LossTerms, prior: Prior, weight: torch.Tensor
) -> Iterator[float]:
    """Improves `weight` in place by L-BFGS, and gives the mean loss before each step."""
    # In these units each direction is about as steep as any other, which halves the steps needed.
    total = max(terms.weight.sum().item(), 1e-6)
    curvature_scale = (prior.precision + inputs.square().mean(0) * total / 4).sqrt()
    scaled = (weight.detach() * curvature_scale).requires_grad_()
    optimizer = torch.optim.LBFGS(
        [scaled], max_iter=1, max_eval=20, history_size=20, line_search_fn="strong_wolfe"
    )

    def loss() -> torch.Tensor:
        optimizer.zero_grad()
        value = terms.losses(inputs @ (scaled / curvature_scale).T).sum()
        value = value + prior.penalty(scaled / curvature_scale)
        value.backward()
        return value

    while True:
        with torch.enable_grad():
            before = optimizer.step(loss).item()
        weight.data.copy_(scaled.detach() / curvature_scale)
        yield before / total


def fit(inputs: torch.Tensor, terms: LossTerms, prior: Prior, start: torch.Tensor) -> torch.Tensor:
    """The weights that minimise the summed loss plus the prior's penalty."""
    weight = start.detach().clone()
    last = torch.inf
    for _, loss in zip(range(_MAX_STEPS), fit_steps(inputs, terms, prior, weight), strict=False):
        if last - loss < 1e-5:
            break
        last = loss
    return weight


def choose_ridge(
    inputs: torch.Tensor,
    terms: LossTerms,
    groups: Sequence[str],
    prior: Callable[[float], Prior],
    heartbeat: Callable[[], None],
    default: float | None = None,
) -> float:
    """The ridge with the least cross-validated loss. `groups` has each example's cluster.

    A `default`, which is one of `RIDGES`, is kept unless that ridge is clearly better. With few
    labels the least loss is often luck, and a weak ridge then costs more than it can gain.
    """
    order = sorted(set(groups), key=content_id)
    if len(order) < _FOLDS:
        return default or 1.0
    place_of = {group: place for place, group in enumerate(order)}
    places = torch.tensor([place_of[group] for group in groups], device=inputs.device)
    clusters = places[terms.example]
    folds = clusters % _FOLDS
    weights = [prior(RIDGES[0]).mean] * _FOLDS
    losses: dict[float, torch.Tensor] = {}  # by ridge, of each cluster while it was held out
    best = RIDGES[0]
    for ridge in RIDGES:
        heartbeat()
        weights = [fit(inputs, terms[folds != n], prior(ridge), w) for n, w in enumerate(weights)]
        of_terms = torch.stack([terms.losses(inputs @ weight.T) for weight in weights])
        held_out = of_terms.gather(0, folds[None])[0]
        losses[ridge] = torch.bincount(clusters.cpu(), held_out.cpu(), len(order))
        if losses[ridge].sum() <= losses[best].sum():
            best = ridge
        elif default is None or ridge <= default:
            break
    if default is None:
        return best
    gains = losses[default] - losses[best]
    return best if gains.mean() > _CLEARLY * gains.std() / math.sqrt(len(gains)) else default
