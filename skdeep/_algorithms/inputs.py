"""The rows that flow into whatever is being trained or evaluated."""

import copy
from collections.abc import Sequence
from typing import NamedTuple

from scipy.sparse import csr_array

from skdeep._algorithms.arithmetic import ones
from skdeep._algorithms.layers import Layer, Scale, takes_sparse_batches
from skdeep._backends import Array, Batch, Operations, Parameter, Table


class Inputs(NamedTuple):
    """A table, seen through layers that are fixed.

    Their outputs are computed afresh for each batch, so a greedy stack needs no more memory than one layer.
    """

    table: Table
    #: A column of row weights, which average about 1.
    weights: Array | None = None
    below: Sequence[Layer] = ()

    @property
    def width(self) -> int:
        return self.below[-1].width if self.below else self.table.shape[1]

    def through(self, *layers: Layer) -> Inputs:
        return Inputs(self.table, self.weights, (*self.below, *layers))

    def scaled(self, factors: Array) -> Inputs:
        """With a factor for each column of the table. Sparse rows stay sparse."""
        if not isinstance(table := self.table, csr_array):
            return self._replace(below=(Scale(Parameter(factors[None])), *self.below))
        table = copy.copy(table)
        table.data = table.data * factors[table.indices]
        return self._replace(table=table)

    def batch_for(self, layer: Layer, ops: Operations, n: int) -> Batch:
        """The batch, which may stay sparse if `layer` can take that."""
        if takes_sparse_batches(layer) and not self.below:
            return ops.batch(self.table)
        return self.gather(ops, ops.buffer(n, self.width))

    def gather(self, ops: Operations, out: Array) -> Array:
        """The batch, dense and in a given place."""
        if not self.below:
            ops.gather(self.table, out)
            return out
        *lower, top = self.below
        return top.forward(ops, Inputs(self.table, below=lower).batch_for(top, ops, len(out)), out)

    def batch_weights(self, ops: Operations, n: int) -> Array:
        return ones(ops, n) if self.weights is None else Inputs(self.weights).gather(ops, ops.buffer(n, 1))
