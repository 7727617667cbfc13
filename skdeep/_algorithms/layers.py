"""The kinds of layer. Each passes a batch up, passes an error signal down, and learns from it."""

from typing import NamedTuple, TypeAlias

import numpy as np

from skdeep._algorithms.arithmetic import add, ones
from skdeep._algorithms.convolution import Convolution
from skdeep._backends.operations import (
    EMBEDDING_SIZE,
    Activation,
    Array,
    Batch,
    Distribution,
    Epilogue,
    Operations,
    Optimiser,
    Parameter,
)

#: How much faster than the weights a `Scale` learns.
SCALE_RATE = 10.0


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
        """Asking for `derivative` means training, and turns dropout on."""
        epilogue = Epilogue(
            self.activation, self.bias.value, 0.0 if derivative is None else self.dropout, derivative=derivative
        )
        (ops.backward if self.tied else ops.forward)(x, self.weights.value, epilogue, out)
        return out

    def down(self, ops: Operations, d: Array, below: Array) -> None:
        """Turn the derivative of the layer below into its error signal."""
        (ops.forward if self.tied else ops.backward)(d, self.weights.value, Epilogue(scale=below), below)

    def learn(self, ops: Operations, x: Batch, d: Array, optimiser: Optimiser, waiting: dict[int, Array]) -> None:
        """A tied layer leaves its gradient in `waiting`, since the earlier layer has still to read the weights."""
        weights = self.weights.value
        if self.tied:
            ops.gradient(d, x, waiting.setdefault(id(weights), ops.buffer(*weights.shape)))
        else:
            ops.learn(x, d, self.weights, optimiser, plus=waiting.get(id(weights)))
        ops.learn(ones(ops, len(d)), d, self.bias, optimiser._replace(decay=0.0))


class Periodic(NamedTuple):
    """Learnt cosines of each numeric column, beside the inputs (Gorishniy, Rubachev and Babenko, 2022)."""

    waves: Parameter
    n_inputs: int

    @property
    def width(self) -> int:
        return self.n_inputs + EMBEDDING_SIZE * self.waves.value.shape[1]

    def forward(self, ops: Operations, x: Batch, out: Array, derivative: Array | None = None) -> Array:
        ops.periodic_embedding(x, self.waves.value, out)
        return out

    def down(self, ops: Operations, d: Array, below: Array) -> None:
        raise TypeError("A periodic embedding can only be the first layer.")

    def learn(self, ops: Operations, x: Batch, d: Array, optimiser: Optimiser, waiting: dict[int, Array]) -> None:
        ops.learn_periodic_embedding(x, d, self.waves, optimiser._replace(decay=0.0))


class Scale(NamedTuple):
    """A quickly learnt factor for each input, which lets a network ignore useless ones (Holzmüller et al., 2024)."""

    factors: Parameter

    @property
    def width(self) -> int:
        return self.factors.value.shape[1]

    def forward(self, ops: Operations, x: Batch, out: Array, derivative: Array | None = None) -> Array:
        ops.activate(x, Epilogue(scale=self.factors.value, derivative=derivative), out)
        return out

    def down(self, ops: Operations, d: Array, below: Array) -> None:
        self.forward(ops, d, below)

    def learn(self, ops: Operations, x: Batch, d: Array, optimiser: Optimiser, waiting: dict[int, Array]) -> None:
        ops.activate(x, Epilogue(scale=d), d)
        ops.learn(ones(ops, len(d)), d, self.factors, optimiser._replace(decay=0.0, rate_scale=SCALE_RATE))


class Recognition(NamedTuple):
    """The logits of an RBM's label units, given its other visible units, with the hidden ones summed out."""

    weights: Parameter
    bias: Parameter
    #: Label units by hidden units.
    label_weights: Parameter
    label_bias: Parameter

    @property
    def width(self) -> int:
        return len(self.label_weights.value)

    def forward(self, ops: Operations, x: Batch, out: Array, derivative: Array | None = None) -> Array:
        return self.logits(ops, self.fields(ops, x), out)

    def fields(self, ops: Operations, x: Array) -> Array:
        """Those of the hidden units, with no label."""
        return (layer := Dense(self.weights, self.bias)).forward(ops, x, ops.buffer(len(x), layer.width))

    def logits(self, ops: Operations, fields: Array, out: Array) -> Array:
        ops.log_partition_change(
            fields, ops.constant(np.ones(out.shape)), self.label_weights.value, Distribution.BERNOULLI, out
        )
        return add(ops, out, self.label_bias.value, out)

    def down(self, ops: Operations, d: Array, below: Array) -> None:
        raise TypeError("The top RBM learns by up-down.")

    def learn(self, ops: Operations, x: Batch, d: Array, optimiser: Optimiser, waiting: dict[int, Array]) -> None:
        raise TypeError("The top RBM learns by up-down.")


Layer: TypeAlias = Dense | Periodic | Scale | Recognition | Convolution
