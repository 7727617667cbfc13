"""The steps of a supervised fit that use held-out rows: before its networks train, and after."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skdeep.algorithms.inference import BLOCK_CELLS, outputs
from skdeep.algorithms.layers import Dense, Layer
from skdeep.backends.operations import Array, Backend
from skdeep.estimators.data import Data
from skdeep.estimators.selection.blending import blend, match_totals
from skdeep.estimators.selection.links import Link
from skdeep.estimators.selection.moments import measure
from skdeep.estimators.selection.ridge import HeldOut, fit_ridge
from skdeep.estimators.selection.screening import screen
from skdeep.training.probes import some
from skdeep.training.splits import effective_size
from skdeep.training.state import fixed

#: Of a larger table, the linear model and the screening see a sample.
_MOST_CELLS = 2**27


class Linear(NamedTuple):
    coef: Array
    intercept: Array

    @property
    def layer(self) -> Dense:
        return Dense(fixed(self.coef), fixed(self.intercept))


class Supervision:
    def __init__(self, backend: Backend, link: Link, data: Data, splits: Sequence[Data]) -> None:
        self.backend, self.link, self.data = backend, link, data
        self.held = [split.validation for split in splits if split.validation]
        self.y = np.vstack([link.expand(each.encoded_targets[each.rows]) for each in self.held])
        sizes = (effective_size(each.rows, each.groups, each.weights) for each in self.held)
        self.weights = np.concatenate([each.weights for each in self.held])
        self.weights *= sum(sizes) / self.weights.sum()
        table = data.inputs.table
        row_cells = max(table.nnz // table.shape[0] if sparse.issparse(table) else table.shape[1], link.width)
        samples = [each._replace(rows=some(each.rows, _MOST_CELLS // row_cells + 1000)) for each in (*splits, data)]
        self.moments = measure(samples, lambda rows: link.response(link.expand(data.encoded_targets[rows])))
        self.relevance = screen(self.moments, self.moments.sizes * data.n_rows / len(samples[-1].rows))
        self.linear: Linear | None = None
        self.linear_outputs = np.zeros(self.y.shape)

    def gates(self, fold: int) -> Array:
        """For a network that trains on a fold's rows or, at -1, on all of them."""
        return self.relevance.gates[:, fold].copy()

    def fit_linear(self, deadline: float | None) -> None:
        """The penalty is either even, or light on the columns that passed the screening."""
        moments, variances = self.moments, self.moments.variances
        priors = 1 / (variances + 0.1 * variances.mean(axis=0) + 1e-12), self.relevance.priors
        held = HeldOut(self.held, self.link.response(self.y), self.weights)
        ridge = fit_ridge(self.backend, moments, held, priors, self.link.owners, deadline)
        slopes = self.link.slopes(moments.response_means[-1], ridge.explained)
        coef = ridge.coef * slopes
        self.linear = Linear(coef, -(coef * moments.powers[0, :, -1:]).sum(axis=0))
        self.linear_outputs = ridge.predictions * slopes

    def calibrate(
        self, validated: Sequence[Sequence[Layer]], members: Sequence[Sequence[Layer]]
    ) -> tuple[Array, Array, Linear | None]:
        """Return a factor and a term for the members' outputs, and the linear model to add to them.

        The `validated` networks have trained on the folds, in turn.
        """
        link, data, folds = self.link, self.data, len(self.held)
        network = np.vstack(
            [np.mean(self._outputs(each, validated[fold::folds]), axis=0) for fold, each in enumerate(self.held)]
        )
        if link.quantile is None:
            if data.remote:
                mean = data.remote.mean_target(link.expand)
            else:
                mean = self._mean(lambda block: link.expand(block.encoded_targets[block.rows]))
            base = link.outputs(mean)
        else:
            base = np.quantile(self.y, link.quantile, axis=0)
        factor, weight, term = blend(
            link,
            network,
            self.linear_outputs,
            base,
            self.y,
            self.weights,
            max(len(members) * folds // len(validated), 1),
        )
        linear = None
        if self.linear and weight.any():
            linear = Linear(*((weight * each).astype(np.float32) for each in self.linear))

        def predict(shift: Array, block: Data) -> Array:
            offset = term + shift + (self._outputs(block, [[linear.layer]])[0] if linear else 0)
            return np.mean([link.means(factor * z + offset) for z in self._outputs(block, members)], axis=0)

        if link.quantile is None:
            term += match_totals(link, lambda shift: self._mean(lambda block: predict(shift, block)), mean)
        return factor, term, linear

    def _outputs(self, data: Data, networks: Sequence[Sequence[Layer]]) -> list[Array]:
        return [outputs(self.backend, data.inputs.through(*layers), data.rows).astype(float) for layers in networks]

    def _mean(self, function: Callable[[Data], Array]) -> Array:
        """Over all the rows, a block at a time."""
        rows, size = self.data.rows, BLOCK_CELLS // 8 // self.link.width + 1
        blocks = (self.data._replace(rows=each) for each in np.split(rows, range(size, len(rows), size)))
        return sum(np.einsum("i,ij->j", block.weights, function(block)) for block in blocks) / self.data.weights.sum()
