"""What held-out rows decide besides the epoch: the gates, the linear path, and its weight beside the network."""

import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skdeep._algorithms import Dense, Layer, outputs
from skdeep._backends import MISSING, Array, Backend, Loss
from skdeep._training import TrainingData, fixed
from skdeep._training.data import known_sums
from skdeep.neural_network._selection.blending import blend
from skdeep.neural_network._selection.folds import FEWEST_ROWS, effective_size
from skdeep.neural_network._selection.links import Link
from skdeep.neural_network._selection.moments import measure
from skdeep.neural_network._selection.ridge import ITERATIONS, ITERATIONS_FOR_WORDS, HeldOut, fit_ridge
from skdeep.neural_network._selection.screening import screen
from skdeep.neural_network._selection.words import is_bag_of_words

#: Of a larger table, the linear model and the screening see a sample.
_MOST_CELLS = 2**27
#: The most of the remaining time that the linear model takes.
_TIME_SHARE = 0.2
#: Blending counts in full from this many held-out rows on, and in a table of this many more than `FEWEST_ROWS`.
_ENOUGH_HELD_OUT, _ENOUGH_MORE = 50, 20


class Linear(NamedTuple):
    coef: Array
    intercept: Array

    @property
    def layer(self) -> Dense:
        return Dense(fixed(self.coef), fixed(self.intercept))


class Selector:
    """Screening, the linear path and blending, which share their held-out rows and sums."""

    def __init__(self, backend: Backend, link: Link, data: TrainingData, splits: Sequence[TrainingData]) -> None:
        self.backend, self.link, self.data = backend, link, data
        self.held = [split.validation for split in splits if split.validation]
        self.y = np.vstack([link.expand(each.targets[each.rows]) for each in self.held])
        self.weights = np.concatenate([each.weights for each in self.held])
        n_independent = sum(effective_size(each.rows, each.groups, each.weights) for each in self.held)
        self.weights *= n_independent / self.weights.sum()
        # All the rows make one more fold, the last.
        samples = [_sample(each, link.width) for each in (*splits, data)]
        self.response = _Response(link, samples[-1])
        self.moments = measure(samples, lambda rows: self.response(link.expand(data.targets[rows])))
        self.relevance = screen(backend, self.moments, self.moments.sizes * data.n_rows / len(samples[-1].rows))
        self.linear: Linear | None = None
        self.linear_outputs = np.zeros(self.y.shape)

    def gates(self, fold: int | None) -> Array:
        """The factor on each input of a network that trains on a fold's rows, or on all of them."""
        return self.relevance.gates[:, -1 if fold is None else fold].copy()

    def fit_linear(self, deadline: float | None) -> None:
        """The penalty is either even, or light on the columns that passed the screening."""
        moments, priors = self.moments, (1 / self.moments.spreads, self.relevance.priors)
        held = HeldOut(self.held, self.response(self.y), self.weights)
        deadline = deadline and time.monotonic() + _TIME_SHARE * (deadline - time.monotonic())
        iterations = ITERATIONS_FOR_WORDS if is_bag_of_words(self.data) else ITERATIONS
        ridge = fit_ridge(self.backend, moments, held, priors, self.link.owners, deadline, iterations)
        sample = ridge.predictions * np.sqrt(self.weights / self.weights.sum())[:, None]
        changes, offsets = self.link.from_least_squares(np.vstack(ridge), moments.response_means[-1], sample)
        coef, predictions = np.split(changes, [len(ridge.coef)])
        self.linear = Linear(coef, offsets - (coef * moments.powers[0, :, -1:]).sum(axis=0))
        self.linear_outputs = predictions + offsets

    def blend(
        self, validated: Sequence[Sequence[Layer]], n_members: int, mean: Array | None
    ) -> tuple[Array, Array, Linear | None]:
        """Return a factor and a term for the members' outputs, and the linear model to add to them.

        The `validated` networks have trained on the folds, in turn. A quantile has no `mean` target.
        """
        link, n_folds = self.link, len(self.held)
        network = np.vstack([self._mean_outputs(rows, validated[n::n_folds]) for n, rows in enumerate(self.held)])
        base = self._quantile(self.y) if mean is None else link.outputs(mean)
        averaged = max(n_members * n_folds // len(validated), 1)
        a, b, c = blend(link, network, self.linear_outputs, base, self.y, self.weights, averaged)
        if link.heads[0].loss == Loss.PINBALL:
            c = self._quantile(self.y - a * network - b * self.linear_outputs)
        # A handful of rows cannot overrule the network.
        n_held, n_rows = (~np.isnan(self.y)).sum(axis=0), len(self.data.rows) * self.response.known_shares
        trust = np.minimum(n_held / np.minimum(_ENOUGH_HELD_OUT, n_rows / 10), (n_rows - FEWEST_ROWS) / _ENOUGH_MORE)
        trust = trust.clip(0, 1)
        a, b, c = 1 + trust * (a - 1), trust * b, trust * c
        if not (self.linear and b.any()):
            return a, c, None
        return a, c, Linear(*((b * each).astype(np.float32) for each in self.linear))

    def _mean_outputs(self, data: TrainingData, networks: Sequence[Sequence[Layer]]) -> Array:
        each = [outputs(self.backend, data.inputs.through(*layers), data.rows) for layers in networks]
        return np.mean(each, axis=0, dtype=float)

    def _quantile(self, values: Array) -> Array:
        results = np.zeros(self.link.width)
        for j, (column, level) in enumerate(zip(values.T.astype(float), self.link.quantiles, strict=True)):
            if (known := ~np.isnan(column)).any():
                results[j] = np.quantile(column[known], level, method="inverted_cdf", weights=self.weights[known])
        return results


class _Response:
    """What least squares learns. Missing cells get the mean, and the others spread out to keep their covariances."""

    def __init__(self, link: Link, data: TrainingData) -> None:
        self.link, self.known_shares, self.mean = link, np.ones(link.width), None
        if (data.targets == MISSING).any():
            total, weight = known_sums(link.response(link.expand(data.targets[data.rows])), data.weights)
            self.known_shares, self.mean = (weight / data.weights.sum()).clip(1e-9), total / weight.clip(1e-30)

    def __call__(self, y: Array) -> Array:
        response = self.link.response(y)
        return response if self.mean is None else self.mean + np.nan_to_num(response - self.mean) / self.known_shares


def _sample(data: TrainingData, n_outputs: int) -> TrainingData:
    table = data.inputs.table
    row_cells = max(table.nnz // table.shape[0] if sparse.issparse(table) else table.shape[1], n_outputs)
    share = (_MOST_CELLS // row_cells + 1000) / len(data.rows)
    return data._replace(rows=data.rows[np.random.default_rng(0).random(table.shape[0])[data.rows] < share])
