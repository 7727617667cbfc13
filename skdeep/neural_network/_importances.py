"""How much each column of X moves a model's outputs.

A column's effect is the change in the outputs when it takes its value from another row. That is exact through the
embedding, and linearised above it, so one backward pass serves all the columns.
"""

import itertools
from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy import sparse

from skdeep._algorithms import Inputs, Layer, PeriodicEmbedding, PiecewiseLinear, Scale, evaluate, outputs
from skdeep._algorithms.backprop import input_gradient
from skdeep._backends import Array, Backend, Table
from skdeep._training import TrainingData
from skdeep.preprocessing._matrices import dense, in_kernel_layout

#: Gradients are taken at this many rows, or at as many as have this many cells.
_FEWEST_ROWS, _MOST_ROWS, _MOST_CELLS = 32, 256, 2**21
#: A word of a text shows in few rows, so a sparse table's changes come from more.
_SPARSE_ROWS = 8192


def importances(
    backend: Backend,
    members: Sequence[Sequence[Layer]],
    linear_path: Sequence[Layer],
    data: TrainingData,
    sources: Table,
) -> Array:
    """Each column's share in the mean absolute effect. `sources` says which columns each encoded one comes from."""
    rng, table, weights = np.random.default_rng(0), data.inputs.table, data.weights
    n = min(int(np.clip(_MOST_CELLS // table.shape[1], _FEWEST_ROWS, _MOST_ROWS)), 2 * len(data.rows))
    stays_sparse = sparse.issparse(table) and not any(_embedding(layers) for layers in members)
    # A random sign for each output stands for them all.
    signs = rng.choice([-1.0, 1.0], (n, members[0][-1].width))
    x = table[rng.choice(data.rows, _SPARSE_ROWS if stays_sparse else n, p=weights / weights.sum())]
    x = in_kernel_layout(x) if stays_sparse else dense(x)
    effects = sum(_effects(backend, layers, x, signs / len(members)) for layers in members)
    if linear_path:
        effects = effects + _effects(backend, linear_path, x, signs)
    effects = effects @ sources
    if sparse.issparse(effects):  # SciPy's abs would sort the indices first
        totals = np.bincount(effects.indices, abs(effects.data), effects.shape[1])
    else:
        totals = abs(effects).sum(axis=0)
    return totals / (totals.sum() or 1)


def _effects(backend: Backend, layers: Sequence[Layer], x: Table, signs: Array) -> Table:
    """For each row and encoded column, what the outputs gain over the value in the row before."""
    embedding, (n, width) = _embedding(layers), x.shape
    features = outputs(backend, Inputs(x).through(*embedding)) if embedding else x
    tables = [dense(features[: len(signs)]), signs]
    gradients = evaluate(backend, partial(input_gradient, layers[len(embedding) :]), tables, features.shape[1])
    changes = features - features[np.arange(n) - 1]
    if sparse.issparse(changes):
        changes.data *= gradients[(np.arange(n) % len(signs)).repeat(np.diff(changes.indptr)), changes.indices]
        return changes
    changes *= gradients
    if changes.shape[1] > width:  # an embedding appends blocks with a feature for each number
        n_numbers = next(each.n_numbers for each in embedding if isinstance(each, PeriodicEmbedding | PiecewiseLinear))
        changes[:, :n_numbers] += changes[:, width:].reshape(n, -1, n_numbers).sum(axis=1)
    return changes[:, :width]


def _embedding(layers: Sequence[Layer]) -> list[Layer]:
    """The lowest layers, which treat each input by itself."""
    return list(itertools.takewhile(lambda each: isinstance(each, PiecewiseLinear | PeriodicEmbedding | Scale), layers))
