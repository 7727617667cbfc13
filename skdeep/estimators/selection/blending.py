"""Weigh a network against a linear model on held-out rows (Wolpert, 1992), and make the result add up."""

import os
from collections.abc import Callable, Iterable

import numpy as np
from scipy import optimize

from skdeep.backends.operations import Array, Loss
from skdeep.estimators.selection.links import Link

#: Before any row is seen, the two weights add up to 1, give or take this.
_SPREAD = float(os.environ.get("K_SPREAD", 0.3))
#: The log likelihood that the network must earn for a weight of 1. The same rows have chosen its epoch.
_NETWORK_COST = float(os.environ.get("K_COST", 1.0))
#: Totals are matched in at most this many passes, to within this much of an output.
_MOST_PASSES, _CLOSE = 6, 0.01


def blend(link: Link, network: Array, linear: Array | None, base: Array, y: Array, weights: Array) -> tuple[Array, ...]:
    """Return the likeliest a, b and c for each output in ``a * network + b * linear + c``.

    `base` is the constant model's outputs, and `weights` add up to the number of independent rows.
    """
    owners, is_softmax = link.owners, link.losses == Loss.SOFTMAX
    center = np.average(network, axis=0, weights=weights)
    models = network - center, np.zeros_like(network) if linear is None else linear
    # Held-out rows are too few for an intercept for each class, so a softmax's follow the classes' shares.
    anchor, direction = np.where(is_softmax, center, base), np.where(is_softmax, base - base.mean(), 1)
    weights = weights[:, None] / _dispersion(link, [base + each for each in models], y, weights)

    def unpack(values: Array) -> tuple[Array, Array, Array]:
        a, b, shift = values.reshape(3, -1)[:, owners]
        return a, b, np.where(is_softmax, base + a * (anchor - base), base) + shift * direction

    def objective(values: Array) -> tuple[float, Array]:
        (a, b, c), (own_a, own_b, _) = unpack(values), values.reshape(3, -1)
        losses, errors = link.loss(a * models[0] + b * models[1] + c, y)
        errors *= weights
        by_c = errors.sum(axis=0)
        by_a = (errors * models[0]).sum(axis=0) + by_c * is_softmax * (anchor - base)
        by_a, by_b, by_c = (np.bincount(owners, each) for each in (by_a, (errors * models[1]).sum(axis=0), by_c * direction))
        excess = (own_a + own_b - 1) / _SPREAD
        total = (weights * losses).sum() + (excess**2 / 2 + _NETWORK_COST * own_a).sum()
        return total, np.r_[by_a + excess / _SPREAD + _NETWORK_COST, by_b + excess / _SPREAD, by_c]

    n = owners[-1] + 1
    bounds = [(0, None)] * 2 * n + [(None, None)] * n
    found = optimize.minimize(objective, np.repeat([0.5, 0.5, 0], n), jac=True, bounds=bounds, options={"maxiter": 50, "ftol": 1e-7})
    a, b, c = unpack(found.x)
    return a, b, c - a * center


def _dispersion(link: Link, candidates: list[Array], y: Array, weights: Array) -> Array:
    """What each output's loss is divided by, to be a negative log likelihood."""

    def mean(cells: Array) -> Array:
        return np.average(cells, axis=0, weights=weights)

    if link.quantile is not None:
        each = [mean(link.loss(z, y)[0]) for z in candidates]
    elif link.heads[0].loss in (Loss.SQUARED, Loss.POISSON):
        each = [mean((link.means(z) - y) ** 2) for z in candidates]  # a Poisson target's mean has been scaled to 1
    else:
        return np.ones(link.width)
    return np.min(each, axis=0) + 1e-9


def match_totals(link: Link, mean_prediction: Callable[[Array], Array], mean_target: Array) -> Array:
    """The shift of the outputs under which the mean prediction is the mean target, by iterative scaling."""
    shift = np.zeros(link.width)
    for _ in range(_MOST_PASSES):
        shift += (gap := link.outputs(mean_target) - link.outputs(mean_prediction(shift)))
        if abs(gap).max() < _CLOSE or link.heads[0].loss in (Loss.SQUARED, Loss.POISSON):
            break
    return shift
