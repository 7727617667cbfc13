"""The last steps of a fit: weigh the network against a linear model (Wolpert, 1992), and correct the intercept."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
from scipy import optimize

from skdeep._algorithms import BLOCK_CELLS, Layer, outputs
from skdeep._backends import Array, Backend, Loss
from skdeep._training import TrainingData
from skdeep._training.data import known_mean, known_sums
from skdeep.neural_network._selection.links import Link

#: Before any row is seen, the two weights add up to 1, give or take this.
_SPREAD = 0.3
#: The log likelihood that the network must earn for a weight of 1, since the same rows have chosen its epoch.
_NETWORK_COST = 2.5
#: The log likelihood that choosing an epoch, a penalty and the weights can gain on pure noise.
_LUCK = 1.5
#: The share of a network's squared error that an ensemble keeps, however large.
_SHARED_ERROR = 0.25
#: An error of this many robust standard deviations of y is an outlier.
_OUTLYING = 5.0
#: Totals are matched in at most this many passes, to within this much of an output.
_MOST_PASSES, _CLOSE = 6, 0.005
#: The most outputs to cache between the passes.
_MOST_KEPT = 2**24


def blend(
    link: Link, network: Array, linear: Array, base: Array, y: Array, weights: Array, averaged: int
) -> tuple[Array, Array, Array]:
    """Return a, b and c for each output in ``a * network + b * linear + c``.

    `base` is the constant model's outputs, and `weights` add up to the number of independent rows. The model will
    average `averaged` times as many networks as gave each row of `network`.
    """
    mixture = _Mixture(link, network, linear, base, y, weights)
    a, b, shift = _most_probable(mixture)
    gain = np.maximum(mixture.gain(a, b, shift), _LUCK / 10)

    # Each model's weight goes as the inverse of its error, and averaging removes the part that networks do not share.
    # That holds as far as the network could stand in for the linear model.
    error = _SHARED_ERROR + (1 - _SHARED_ERROR) / averaged
    standing = np.clip(mixture.gain(a + b, 0 * b, shift) / gain, 0, 1) ** 2
    moved = standing * a * b * (1 - error) / (a + b * error + 1e-12)

    # A small gain over the constant is mostly luck. What remains of the model still ranks the rows.
    return mixture.coefficients(np.array([a + moved, b - moved, shift]) * gain / (gain + _LUCK))


class _Mixture:
    """Its parameters are three rows, with a column for each target: the two weights, and a shift of the intercept."""

    def __init__(self, link: Link, network: Array, linear: Array, base: Array, y: Array, weights: Array) -> None:
        self.link, self.owners, self.base, self.y = link, link.owners, base, y
        center, is_softmax = np.average(network, axis=0, weights=weights), link.losses == Loss.SOFTMAX
        # Held-out rows are too few for an intercept for each class. A softmax keeps the network's, and its shift
        # favours the common classes or the rare ones.
        self.origin = np.where(is_softmax, base, center)
        self.terms = network - self.origin, linear, np.where(is_softmax, base - base.mean(), 1)
        self.weights = weights[:, None] / _dispersion(link, [network - center + base, linear + base], y, weights)

    def coefficients(self, parameters: Array) -> tuple[Array, Array, Array]:
        a, b, shift = parameters[:, self.owners]
        return a, b, self.base + shift * self.terms[2] - a * self.origin

    def loss(self, parameters: Array) -> tuple[Array, Array]:
        """The negative log likelihood of each target, and its gradient."""
        z = self.base + sum(each * term for each, term in zip(parameters[:, self.owners], self.terms, strict=True))
        losses, errors = self.link.loss(z, self.y)
        return self._total(losses), np.array([self._total(errors * term) for term in self.terms])

    def gain(self, *parameters: Array) -> Array:
        """The gain in log likelihood over the constant model."""
        return self.loss(np.zeros_like(parameters))[0] - self.loss(np.array(parameters))[0]

    def _total(self, cells: Array) -> Array:
        return np.bincount(self.owners, (self.weights * cells).sum(axis=0))


def _most_probable(mixture: _Mixture) -> Array:
    def objective(flat: Array) -> tuple[float, Array]:
        a, b, _ = parameters = flat.reshape(3, -1)
        losses, gradient = mixture.loss(parameters)
        excess = (a + b - 1) / _SPREAD
        gradient[:2] += excess / _SPREAD + [[_NETWORK_COST], [0]]
        return (losses + excess**2 / 2 + _NETWORK_COST * a).sum(), gradient.ravel()

    n, options = mixture.owners[-1] + 1, {"maxiter": 50, "ftol": 1e-7}
    start, bounds = np.repeat([0.5, 0.5, 0], n), [(0, None)] * 2 * n + [(None, None)] * n
    return optimize.minimize(objective, start, jac=True, bounds=bounds, options=options).x.reshape(3, n)


def _dispersion(link: Link, candidates: list[Array], y: Array, weights: Array) -> Array:
    """What each output's loss is divided by, to be a negative log likelihood."""
    if link.power:  # y's mean is 1
        cells = [(means - y) ** 2 / np.maximum(means, 1) ** link.power for means in map(link.means, candidates)]
    elif (loss := link.heads[0].loss) in (Loss.SOFTMAX, Loss.SIGMOID):
        return np.ones(link.width)
    elif loss == Loss.SQUARED:
        cells = [(z - y) ** 2 for z in candidates]
    else:  # the outliers that such a loss ignores must not drown the evidence
        factor = 2 if loss == Loss.HUBER else 1
        cells = [factor * link.loss(z, y.clip(z - _OUTLYING, z + _OUTLYING))[0] for z in candidates]
    totals = np.nansum(weights[:, None] * cells, axis=1).min(axis=0)
    return totals / (weights @ ~np.isnan(y) + 1e-9) + 1e-9


def match_totals(
    backend: Backend,
    link: Link,
    data: TrainingData,
    members: Sequence[Sequence[Layer]],
    linear_path: Sequence[Layer],
    mean: Array,
) -> Array:
    """The shift of the outputs that makes the mean prediction the `mean` target, by iterative scaling."""
    wanted, shift = link.outputs(mean), np.zeros(link.width)
    is_small = len(data.rows) * link.width * len(members) <= _MOST_KEPT

    @lru_cache(None if is_small else 0)
    def logits(first: int, last: int) -> list[Array]:
        rows = data.rows[first:last]
        linear = outputs(backend, data.inputs.through(*linear_path), rows) if linear_path else 0
        return [outputs(backend, data.inputs.through(*layers), rows) + linear for layers in members]

    def predict(first: int, last: int) -> Array:
        means = np.mean([link.means(z + shift) for z in logits(first, last)], axis=0)
        return np.where(np.isnan(link.expand(data.targets[data.rows[first:last]])), np.nan, means)

    for _ in range(_MOST_PASSES):
        change = np.nan_to_num(wanted - link.outputs(_mean(predict, data, link.width)))
        if abs(change).max() < _CLOSE:
            break
        shift += change
    return shift


def mean_target(link: Link, data: TrainingData) -> Array:
    if data.remote:
        return data.remote.mean_target(link.expand)
    return _mean(lambda first, last: link.expand(data.targets[data.rows[first:last]]), data, link.width)


def _mean(function: Callable[[int, int], Array], data: TrainingData, width: int) -> Array:
    """Over the weighted rows, a block at a time, and without the cells that are NaN."""
    size, weights = BLOCK_CELLS // 8 // width + 1, data.weights
    starts = range(0, len(weights), size)
    return known_mean([known_sums(function(first, first + size), weights[first : first + size]) for first in starts])
