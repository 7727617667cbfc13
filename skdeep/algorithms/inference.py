"""Run a step over some rows without learning."""

from collections.abc import Callable, Sequence

import numpy as np

from skdeep.algorithms.layers import Inputs
from skdeep.backends.operations import Array, Backend, Epoch, Operations


def in_order(rows: Array, widths: Sequence[int], seed: int = 0) -> Epoch:
    """An epoch whose batches amortise reading the weights, while layers of these widths stay in the cache."""
    batch_size = min(max(2**20 // max(widths), 32), 1024)
    return Epoch(rows, batch_size, np.zeros(len(rows) // batch_size + 1, np.float32), seed=seed)


def collect(
    backend: Backend, compute: Callable[[Operations, int], Array], rows: Array, widths: Sequence[int], seed: int = 0
) -> Array:
    """Stack what `compute` returns for each batch, which has the last of `widths`."""
    out = np.empty((len(rows), widths[-1]), np.float32)
    backend.compile(lambda ops, n: ops.scatter(compute(ops, n), out))(in_order(rows, widths, seed))
    return out


def outputs(backend: Backend, inputs: Inputs, rows: Array | None = None) -> Array:
    """What comes out of the last layer of `inputs`."""
    widths = [layer.width for layer in inputs.below] or [inputs.width]
    rows = np.arange(inputs.table.shape[0]) if rows is None else rows
    return collect(backend, lambda ops, n: inputs.gather(ops, ops.buffer(n, widths[-1])), rows, widths)
