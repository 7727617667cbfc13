"""Weigh a network against a linear model on held-out rows (Wolpert, 1992), and make the result add up."""

from collections.abc import Callable

import numpy as np
from scipy import optimize

from skdeep.backends.operations import Array, Loss
from skdeep.estimators.selection.links import Link

#: Before any row is seen, the two weights add up to 1, give or take this.
_SPREAD = 0.3
#: The log likelihood that the network must earn for a weight of 1, since the same rows have chosen its epoch.
_NETWORK_COST = 2.5
#: The log likelihood that choosing an epoch, a penalty and the weights can gain on pure noise.
_LUCK = 1.5
#: The share of a network's squared error that an ensemble keeps, however large.
_SHARED_ERROR = 0.25
#: Totals are matched in at most this many passes, to within this much of an output.
_MOST_PASSES, _CLOSE = 6, 0.01


def blend(
    link: Link, network: Array, linear: Array, base: Array, y: Array, weights: Array, averaged: int
) -> tuple[Array, Array, Array]:
    """Return a, b and c for each output in ``a * network + b * linear + c``.

    `base` is the constant model's outputs, and `weights` add up to the number of independent rows. The model will
    average `averaged` times as many networks as gave each row of `network`.
    """
    owners, is_softmax = link.owners, link.losses == Loss.SOFTMAX
    center = np.average(network, axis=0, weights=weights)
    models = network - center, linear
    weights = weights[:, None] / _dispersion(link, [base + each for each in models], y, weights)
    # Held-out rows are too few for an intercept for each class, so a softmax keeps those of the network.
    offsets = is_softmax * (center - base)

    def intercept(a: Array, shift: Array) -> Array:
        return base + a * offsets + shift * np.where(is_softmax, base - base.mean(), 1)

    def fit(values: Array) -> tuple[Array, Array]:
        """The negative log likelihood of each target, and its gradient."""
        a, b, shift = values[:, owners]
        losses, errors = (weights * each for each in link.loss(a * models[0] + b * models[1] + intercept(a, shift), y))
        slopes = models[0] + offsets, models[1], np.where(is_softmax, base - base.mean(), 1)
        sums = [np.bincount(owners, each.sum(axis=0)) for each in (losses, *(errors * slope for slope in slopes))]
        return sums[0], np.array(sums[1:])

    def objective(flat: Array) -> tuple[float, Array]:
        (losses, gradient), (a, b, _) = fit(values := flat.reshape(3, -1)), values
        excess = (a + b - 1) / _SPREAD
        gradient[:2] += excess / _SPREAD + [[_NETWORK_COST], [0]]
        return (losses + excess**2 / 2 + _NETWORK_COST * a).sum(), gradient.ravel()

    n, options = owners[-1] + 1, {"maxiter": 50, "ftol": 1e-7}
    bounds = [(0, None)] * 2 * n + [(None, None)] * n
    values = optimize.minimize(objective, np.repeat([0.5, 0.5, 0], n), jac=True, bounds=bounds, options=options).x
    a, b, shift = values = values.reshape(3, n)
    constant = fit(0 * values)[0]
    gain = np.maximum(constant - fit(values)[0], _LUCK / 10)
    # Each model's weight goes as the inverse of its error, and averaging removes the part that networks do not share.
    # That holds as far as the network could stand in for the linear model.
    error = _SHARED_ERROR + (1 - _SHARED_ERROR) / averaged
    standing = np.clip((constant - fit(np.array([a + b, 0 * b, shift]))[0]) / gain, 0, 1) ** 2
    moved = standing * a * b * (1 - error) / (a + b * error + 1e-12)
    # A small gain over the constant is mostly luck. What remains of the model still ranks the rows.
    a, b, shift = (np.array([a + moved, b - moved, shift]) * gain / (gain + _LUCK))[:, owners]
    return a, b, intercept(a, shift) - a * center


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
