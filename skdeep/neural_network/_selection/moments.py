"""One pass over the table, for the sums that screening and ridge regression start from."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skdeep._algorithms import Inputs
from skdeep._backends import Array
from skdeep._training import TrainingData
from skdeep.neural_network._selection.folds import effective_size

_BLOCK_CELLS = 2**17


class Moments(NamedTuple):
    """Weighted means over the training rows of each fold. Their axes are input, fold and output, as they apply."""

    inputs: Inputs
    #: The distinct rows, and each row's share of each fold's weight.
    rows: Array
    shares: Array
    #: How many independent rows each fold is worth.
    sizes: Array
    response_means: Array
    response_variances: Array
    #: The first four powers of the inputs.
    powers: Array
    #: The covariances of the response with the inputs, and with their squares.
    covariances: Array

    @property
    def variances(self) -> Array:
        """Each input's variance, which is exactly zero for one that is constant but for rounding."""
        variances = self.powers[1] - self.powers[0] ** 2
        return variances * (variances > 1e-9 * self.powers[1])

    @property
    def spreads(self) -> Array:
        """What to standardise by. A rare category's own variance would blow it up."""
        return self.variances + 0.1 * self.variances.mean(axis=0) + 1e-12


def measure(folds: Sequence[TrainingData], response: Callable[[Array], Array]) -> Moments:
    """`response` gives the values to predict, for some rows."""
    table, n_outputs = folds[0].inputs.table, response(folds[0].rows[:1]).shape[1]
    shares = np.empty((table.shape[0], len(folds)), np.float32)
    for column, fold in zip(shares.T, folds, strict=True):
        column[:] = np.bincount(fold.rows, fold.weights, len(shares)) / fold.weights.sum()
    distinct = np.flatnonzero(shares.any(axis=1))
    size = _BLOCK_CELLS // max(1 if sparse.issparse(table) else table.shape[1], len(folds) * n_outputs) + 256
    powers, products = np.zeros((4, table.shape[1], len(folds))), np.zeros((2, table.shape[1], len(folds) * n_outputs))
    totals, (means, squares) = shares.sum(axis=0, dtype=float), np.zeros((2, len(folds), n_outputs))
    for rows in np.split(distinct, range(size, len(distinct), size)):
        x, y, weights = table[rows].astype(float), response(rows).astype(float), shares[rows] / totals
        square, weighted = x * x, (weights[..., None] * y[:, None]).reshape(len(rows), -1)
        powers += [each.T @ weights for each in (x, square, square * x, square * square)]
        products += [each.T @ weighted for each in (x, square)]
        means, squares = means + weights.T @ y, squares + weights.T @ (y * y)
    covariances = products.reshape(2, -1, *means.shape) - powers[:2, ..., None] * means
    sizes = np.array([effective_size(fold.rows, fold.groups, fold.weights) for fold in folds])
    variances = np.maximum(squares - means**2, 0)
    return Moments(folds[0].inputs, distinct, shares, sizes, means, variances, powers, covariances)
