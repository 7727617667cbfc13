"""Run rows through fixed layers."""

from collections.abc import Callable, Sequence

import numpy as np

from skdeep._algorithms.blocks import reading
from skdeep._algorithms.inputs import Inputs
from skdeep._algorithms.layers import Ensemble, Layer
from skdeep._backends import Array, Backend, Epoch, Operations

#: The size of the blocks in which NumPy code takes a table.
BLOCK_CELLS = 2**20


def in_order(rows: Array, widest: int) -> Epoch:
    """An epoch whose batches amortise reading the weights, while the widest layer stays in the cache."""
    batch_size = min(max(2**20 // widest, 32), 1024)
    return Epoch(rows, batch_size, np.zeros(len(rows) // batch_size + 1, np.float32))


def outputs(backend: Backend, inputs: Inputs, rows: Array | None = None) -> Array:
    """What comes out of the last layer of `inputs`."""
    rows = np.arange(inputs.table.shape[0]) if rows is None else rows
    out = np.empty((len(rows), inputs.width), np.float32)
    widest = max(map(_widest, inputs.below), default=inputs.width)
    compile_outputs(backend, inputs, out)(in_order(rows, widest))
    return out


def compile_outputs(backend: Backend, inputs: Inputs, out: Array) -> Callable[[Epoch], None]:
    """A program that puts the `outputs` of an epoch's rows in `out`."""
    return reading(inputs, backend).compile(
        lambda ops, n: ops.scatter(inputs.gather(ops, ops.buffer(n, inputs.width)), out)
    )


def evaluate(
    backend: Backend, function: Callable[..., Array], tables: Sequence[Array], width: int, seed: int = 0
) -> Array:
    """``function(ops, *batches)`` for all the rows of some dense tables."""
    tables, n = [np.ascontiguousarray(table, np.float32) for table in tables], len(tables[0])
    out = np.empty((n, width), np.float32)

    def step(ops: Operations, n: int) -> None:
        ops.scatter(function(ops, *(Inputs(table).gather(ops, ops.buffer(n, table.shape[1])) for table in tables)), out)

    backend.compile(step)(in_order(np.arange(n), max(width, tables[0].shape[1]))._replace(seed=seed))
    return out


def noise_streams(rows: Array, count: int) -> Array:
    """Which of some random streams each row gets, by its content alone. With one, all the rows would err alike."""
    bits = np.nan_to_num(rows).clip(-1e4, 1e4).astype(np.float16).view(np.uint16)
    return bits @ np.arange(1, 2 * rows.shape[1], 2) % 65537 % count


def _widest(layer: Layer) -> int:
    """The members of an ensemble each have buffers of their own."""
    return sum(max(map(_widest, layers)) for layers in layer.members) if isinstance(layer, Ensemble) else layer.width
