"""What a layer is, and the layers of dense networks."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from skdeep._algorithms.arithmetic import add, copy, multiply
from skdeep._algorithms.sinks import GradientSink, add_bias_gradient
from skdeep._backends import EMBEDDING_SIZE, Activation, Array, Batch, Epilogue, Operations, Parameter

#: How much faster than the weights a `Scale` learns.
SCALE_RATE = 10.0


class Layer(Protocol):
    """A named tuple of parameters and options, which maps a batch of rows to `width` columns."""

    @property
    def width(self) -> int: ...

    def forward(self, ops: Operations, x: Batch, out: Array, derivative: Array | None = None) -> Array:
        """Fill in and return `out`. Asking for the activation's `derivative` means training, and turns dropout on."""


class TrainableLayer(Layer, Protocol):
    def backward(self, ops: Operations, x: Batch, d: Array, below: Array | None, sink: GradientSink) -> None:
        """Give `sink` the parameters' gradients, for the input `x` and the error signal `d`.

        `below` holds the derivative of the layer below, if there is one, and becomes that layer's error signal.
        """


class Dense(NamedTuple):
    weights: Parameter
    bias: Parameter
    activation: Activation = Activation.IDENTITY
    dropout: float = 0.0
    #: Whether this layer multiplies by the transpose of an earlier layer's weights.
    tied: bool = False

    @property
    def width(self) -> int:
        return self.weights.value.shape[0 if self.tied else 1]

    def forward(self, ops: Operations, x: Batch, out: Array, derivative: Array | None = None) -> Array:
        dropout = 0.0 if derivative is None else self.dropout
        epilogue = Epilogue(self.activation, self.bias.value, dropout, derivative=derivative)
        (ops.backward if self.tied else ops.forward)(x, self.weights.value, epilogue, out)
        return out

    def backward(self, ops: Operations, x: Batch, d: Array, below: Array | None, sink: GradientSink) -> None:
        if below is not None:
            self.propagate(ops, d, below)
        if self.tied:
            sink.deferred.add_product(ops, self.weights, d, x)
        else:
            sink.add_product(ops, self.weights, x, d)
        add_bias_gradient(ops, sink, self.bias, d)

    def propagate(self, ops: Operations, d: Array, below: Array) -> None:
        """Turn the derivative of the layer below into its error signal."""
        (ops.forward if self.tied else ops.backward)(d, self.weights.value, Epilogue(scale=below), below)


class Ensemble(NamedTuple):
    """Fixed networks that read one input. Their outputs lie side by side, each with the linear path's added."""

    members: Sequence[Sequence[Layer]]
    #: One layer, or none.
    linear_path: Sequence[Layer]

    @property
    def width(self) -> int:
        return len(self.members) * self.members[0][-1].width

    def forward(self, ops: Operations, x: Batch, out: Array, derivative: Array | None = None) -> Array:
        n, width = len(out), self.members[0][-1].width
        linear = [layer.forward(ops, x, ops.buffer(n, width)) for layer in self.linear_path]
        for number, (*lower, top) in enumerate(self.members):
            hidden = x
            for layer in lower:
                hidden = layer.forward(ops, hidden, ops.buffer(n, layer.width))
            z = top.forward(ops, hidden, out[:, number * width : (number + 1) * width])
            for term in linear:
                add(ops, z, term, z)
        return out


def takes_sparse_batches(layer: Layer) -> bool:
    if isinstance(layer, Ensemble):
        return all(takes_sparse_batches(layers[0]) for layers in layer.members)
    return isinstance(layer, Dense)


class PiecewiseLinear(NamedTuple):
    """A fixed first layer: some piecewise-linear functions of each numeric input.

    The first function takes the input's place, and each other one gives a block of features after the inputs.
    """

    #: The `pieces` of each function, one above the other.
    functions: Parameter
    n_inputs: int

    @property
    def n_numbers(self) -> int:
        return self.functions.value.shape[2]

    @property
    def width(self) -> int:
        return self.n_inputs + (len(self.functions.value) - 1) * self.n_numbers

    def forward(self, ops: Operations, x: Batch, out: Array, derivative: Array | None = None) -> Array:
        n = self.n_numbers
        copy(ops, x, out[:, : self.n_inputs])
        for pieces, start in zip(self.functions.value, [0, *range(self.n_inputs, self.width, n)], strict=True):
            ops.piecewise_linear(x[:, :n], pieces, out[:, start : start + n])
        return out


class PeriodicEmbedding(NamedTuple):
    """A first layer: the inputs, and learnt cosines of each numeric one (Gorishniy, Rubachev and Babenko, 2022)."""

    waves: Parameter
    n_inputs: int

    @property
    def n_numbers(self) -> int:
        return self.waves.value.shape[1]

    @property
    def width(self) -> int:
        return self.n_inputs + EMBEDDING_SIZE * self.n_numbers

    def forward(self, ops: Operations, x: Batch, out: Array, derivative: Array | None = None) -> Array:
        ops.periodic_embedding(x, self.waves.value, out)
        return out

    def backward(self, ops: Operations, x: Batch, d: Array, below: Array | None, sink: GradientSink) -> None:
        ops.embedding_gradient(x, d, self.waves.value, gradient := ops.buffer(*self.waves.value.shape))
        sink.add_matrix(ops, self.waves, gradient, decay=False)


class Scale(NamedTuple):
    """A quickly learnt factor for each input, which lets a network ignore useless ones (Holzmüller et al., 2024).

    It must not follow a layer that has an activation, whose derivative it would leave out.
    """

    factors: Parameter

    @property
    def width(self) -> int:
        return self.factors.value.shape[1]

    def forward(self, ops: Operations, x: Batch, out: Array, derivative: Array | None = None) -> Array:
        ops.activate(x, Epilogue(scale=self.factors.value, derivative=derivative), out)
        return out

    def backward(self, ops: Operations, x: Batch, d: Array, below: Array | None, sink: GradientSink) -> None:
        if below is not None:
            self.forward(ops, d, below)
        add_bias_gradient(ops, sink, self.factors, multiply(ops, x, d, d), SCALE_RATE)
