"""Run a step on a table that is too large to hold, by reading a block of batches at a time."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np

from skdeep._algorithms.inputs import Inputs
from skdeep._backends import Array, Backend, Batch, Epoch, Operations, Step, Table

#: Enough to repay recording the step again.
_BLOCK_CELLS = 2**20


class LazyTable:
    """A table whose rows are made when they are asked for."""

    def __init__(self, shape: tuple[int, int], read: Callable[[Array], Table]) -> None:
        self.shape, self.read = shape, read

    def __getitem__(self, rows: Array | slice) -> Table:
        return self.read(np.arange(*rows.indices(self.shape[0])) if isinstance(rows, slice) else rows)


def in_blocks(function: Callable[[Table], Array], table: Table, size: int) -> Array:
    """Apply a function of rows to `size` of them at a time, and stack the results."""
    if table.shape[0] <= size:
        return function(table)
    for first in range(0, table.shape[0], size):
        result = function(_rows_of(table, first, first + size))
        if not first:
            out = np.empty((table.shape[0], *result.shape[1:]), result.dtype)
        out[first : first + size] = result
    return out


def _rows_of(table: Table, first: int, last: int) -> Table:
    """A run of rows, in the table's own form."""
    if isinstance(table, LazyTable):
        return LazyTable((min(last, table.shape[0]) - first, table.shape[1]), lambda rows: table.read(rows + first))
    rows = table[first:last]
    if not isinstance(rows, np.ndarray):  # SciPy chooses the type of a selection's indices anew
        rows.indices, rows.indptr = rows.indices.astype(np.int32), rows.indptr.astype(np.int64)
    return rows


def reading(inputs: Inputs, backend: Backend) -> Backend:
    """A back end for steps that read `inputs`."""
    return _Blockwise(backend, inputs.table.shape[1]) if isinstance(inputs.table, LazyTable) else backend


class _Blockwise:
    """The batches, rates and random numbers are those of the whole epoch."""

    def __init__(self, backend: Backend, width: int) -> None:
        self.backend, self.width = backend, width

    def compile(self, step: Step) -> Callable[[Epoch], None]:
        def run(epoch: Epoch) -> None:
            size = epoch.batch_size
            steps = max(1, _BLOCK_CELLS // (size * self.width))
            for first in range(0, -(-len(epoch.order) // size), steps):
                if epoch.cancelled and epoch.cancelled.is_set():
                    return
                rows = epoch.order[first * size : (first + steps) * size]
                rates, first_step = epoch.rates[first : first + steps], epoch.first_step + first
                block = epoch._replace(order=np.arange(len(rows)), rates=rates, first_step=first_step)
                self.backend.compile(_confined(step, rows, first * size))(block)

        return run


def _confined(step: Step, rows: Array, position: int) -> Step:
    return lambda ops, n: step(cast(Operations, _Block(ops, rows, position)), n)


class _Block:
    """Operations that see only some `rows` of every table, which begin at a `position` in the epoch."""

    def __init__(self, ops: Operations, rows: Array, position: int) -> None:
        self.ops, self.rows, self.position = ops, rows, position

    def gather(self, table: Table, out: Array) -> None:
        self.ops.gather(table[self.rows], out)

    def batch(self, table: Table) -> Batch:
        return self.ops.batch(table[self.rows])

    def scatter(self, x: Array, out: Array) -> None:
        self.ops.scatter(x, out[self.position : self.position + len(self.rows)])

    def __getattr__(self, name: str) -> Any:
        return getattr(self.ops, name)
