"""Layers, and the rows that flow into them."""

from collections.abc import Sequence
from typing import NamedTuple

from skdeep.backends.operations import Activation, Array, Batch, Ending, Operations, Parameter, Table


class Layer(NamedTuple):
    weights: Parameter
    bias: Parameter
    activation: Activation = Activation.IDENTITY
    dropout: float = 0.0
    #: Whether this layer multiplies by the transpose of an earlier layer's weights.
    tied: bool = False

    @property
    def width(self) -> int:
        return self.weights.value.shape[0 if self.tied else 1]

    def apply(self, ops: Operations, x: Batch, out: Array | None = None, slopes: Array | None = None) -> Array:
        """Pass a batch through. Asking for `slopes` means training, and turns dropout on."""
        out = ops.buffer(x.shape[0], self.width) if out is None else out
        dropout = 0.0 if slopes is None else self.dropout
        ending = Ending(self.activation, self.bias.value, dropout, slopes=slopes)
        (ops.backward if self.tied else ops.forward)(x, self.weights.value, ending, out)
        return out


class Inputs(NamedTuple):
    """A table, seen through the layers that greedy training has already fixed.

    Their outputs are computed afresh for each batch, so a stack needs no more memory than one layer.
    """

    table: Table
    #: A column of row weights, which average about 1.
    weights: Array | None = None
    below: Sequence[Layer] = ()

    @property
    def width(self) -> int:
        return self.below[-1].width if self.below else self.table.shape[1]

    def through(self, *layers: Layer) -> "Inputs":
        return self._replace(below=(*self.below, *layers))

    def batch(self, ops: Operations) -> Batch:
        x = ops.batch(self.table)
        for layer in self.below:
            x = layer.apply(ops, x)
        return x

    def gather(self, ops: Operations, out: Array) -> Array:
        """The batch, dense and in a given place."""
        if self.below:
            self.below[-1].apply(ops, self._replace(below=self.below[:-1]).batch(ops), out)
        else:
            ops.gather(self.table, out)
        return out

    def batch_weights(self, ops: Operations, n: int) -> Array:
        if self.weights is None:
            return ops.ones(n)
        ops.gather(self.weights, out := ops.buffer(n, 1))
        return out
