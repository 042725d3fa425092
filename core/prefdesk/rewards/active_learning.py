"""Active learning: the pairs whose labels would tell a reward model most.

The model is Bradley-Terry with a linear reward, P(a beats b) = sigmoid(w . x), where x is the
difference between the features of a and b, reduced to a few principal components. The posterior
of w is a Laplace approximation (MacKay 1992, "The Evidence Framework Applied to Classification
Networks").
"""

from collections.abc import Sequence
from typing import Any

import numpy
from numpy.typing import NDArray

Floats = NDArray[numpy.floating[Any]]
Ints = NDArray[numpy.int64]

COMPONENTS = 64


def sigmoid(values: Floats) -> Floats:
    probabilities: Floats = (1 + numpy.tanh(values / 2)) / 2
    return probabilities


def fit_logistic(inputs: Floats, targets: Floats, prior: float) -> tuple[Floats, Floats]:
    """The Laplace approximation of Bayesian logistic regression: its mean and its covariance.

    The mean is the MAP estimate under a prior N(0, I / prior), found by Newton's method. The
    covariance is the inverse of the Hessian there, X' diag(p * (1 - p)) X + prior * I.
    """
    weights = numpy.zeros(inputs.shape[1])
    for _ in range(25):
        probabilities = sigmoid(inputs @ weights)
        hessian = (inputs.T * (probabilities * (1 - probabilities))) @ inputs + prior * numpy.eye(
            len(weights)
        )
        step = numpy.linalg.solve(hessian, inputs.T @ (targets - probabilities) - prior * weights)
        weights += step
        if numpy.abs(step).max() < 1e-6:
            break
    return weights, numpy.linalg.inv(hessian)


def rescale_features(rows: Floats, ridge: float, feature_ridges: Sequence[float]) -> Floats:
    """In units in which a reward head's prior is N(0, I).

    The first columns are hidden features, which share one scale and one `ridge`. Each of the
    others is standardised, and has its own.
    """
    hidden = rows.shape[1] - len(feature_ridges)
    variance = rows.var(0)
    variance[:hidden] = variance[:hidden].sum()
    variance = numpy.where(variance > 1e-10, variance, numpy.inf)
    scaled: Floats = rows / numpy.sqrt(variance * [*[ridge] * hidden, *feature_ridges])
    return scaled


def principal_components(differences: Floats) -> Floats:
    """A projection onto the main directions in which pairs differ. It needs no labels."""
    _, directions = numpy.linalg.eigh(differences.T.astype(float) @ differences)
    kept: Floats = directions[:, -COMPONENTS:]
    return kept


def most_informative(
    candidates: Floats, weights: Floats, covariance: Floats, number: int, tasks: Ints, labels: Ints
) -> list[int]:
    """The candidates that would shrink the posterior most, picked greedily.

        variance = x' covariance x
        p        = sigmoid(w . x / sqrt(1 + pi * variance / 8))
        gain     = p * (1 - p) * variance

    A label divides the covariance's determinant by 1 + gain. Each pick counts as answered before
    the next, so that a batch asks nothing twice.

    `tasks` has each candidate's task, as a place in `labels`, which counts each task's labels. The
    gain is divided by 1 + that count. The model takes labels as independent, but those of one task
    share its replies and their errors, and a task with one odd reply would take a whole batch.
    """
    chosen: list[int] = []
    covariance, labels = covariance.copy(), labels.copy()
    means = candidates @ weights
    variance = ((candidates @ covariance) * candidates).sum(1)
    for _ in range(min(number, len(candidates))):
        # Moderated by its variance, or a wrong early guess would never be tested.
        probabilities = sigmoid(means / numpy.sqrt(1 + numpy.pi * variance.clip(0) / 8))
        information = probabilities * (1 - probabilities)
        gains = information * variance / (1 + labels[tasks])
        gains[chosen] = -numpy.inf
        best = int(gains.argmax())
        chosen.append(best)
        labels[tasks[best]] += 1
        along = covariance @ candidates[best]
        shrink = information[best] / (1 + information[best] * variance[best])
        covariance -= shrink * numpy.outer(along, along)
        variance = variance - shrink * (candidates @ along) ** 2
    return chosen
