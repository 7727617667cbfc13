"""The restricted Boltzmann machine's conditionals, as it is and at higher temperatures."""

from functools import partial
from typing import NamedTuple

import numpy as np

from skdeep._algorithms.arithmetic import dot, multiply, subtract
from skdeep._algorithms.energy.units import Units
from skdeep._algorithms.layers import Dense
from skdeep._backends import Array, Epilogue, Operations, Parameter, padded_copy


class RBM(NamedTuple):
    #: Visible units by hidden ones.
    weights: Parameter
    visible_bias: Parameter
    hidden_bias: Parameter
    visible: Units = Units()
    hidden: Units = Units()
    #: The transpose of the weights, in a machine that is `frozen`.
    transposed: Array | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.weights.value.shape

    def frozen(self) -> RBM:
        """A copy for long chains. It cannot learn, and in return no product has to rearrange its weights."""
        weights = self.weights.value
        return self._replace(weights=Parameter(padded_copy(weights)), transposed=padded_copy(weights.T))

    def visible_product(self, ops: Operations, h: Array, epilogue: Epilogue, out: Array) -> None:
        if self.transposed is None:
            ops.backward(h, self.weights.value, epilogue, out)
        else:
            ops.forward(h, self.transposed, epilogue, out)

    def sample_hidden(self, ops: Operations, v: Array, means: Array, samples: Array | None = None) -> None:
        """Hidden units given visible ones."""
        self.hidden.infer(ops, partial(ops.forward, v, self.weights.value), self.hidden_bias.value, means, samples)

    def sample_visible(self, ops: Operations, h: Array, means: Array, samples: Array | None = None) -> None:
        """Visible units given hidden ones."""
        self.visible.infer(ops, partial(self.visible_product, ops, h), self.visible_bias.value, means, samples)

    def hidden_fields(self, ops: Operations, v: Array) -> Array:
        """The total input of each hidden unit."""
        return Dense(self.weights, self.hidden_bias).forward(ops, v, ops.buffer(len(v), self.shape[1]))

    def annealed_from(self, visible_mean: Array) -> AnnealingPath:
        """The path that starts at independent visible units with these means."""
        return AnnealingPath(self, self.visible.fields(visible_mean))

    def visible_means(self, ops: Operations, h: Array) -> Array:
        self.sample_visible(ops, h, means := ops.buffer(len(h), self.shape[0]))
        return means


class AnnealingPath(NamedTuple):
    """The machines between independent units, at beta 0, and an RBM, at beta 1. Each row has its own beta."""

    rbm: RBM
    #: A row: the visible units' fields at beta 0. The hidden units have none.
    base: Array

    def sample_hidden(self, ops: Operations, v: Array, betas: Array, means: Array, samples: Array) -> Array:
        """Return a column: the derivative by beta of each new state's log weight."""
        z = self.rbm.hidden_fields(ops, v)
        self.rbm.hidden.infer(ops, partial(ops.activate, multiply(ops, z, betas)), None, means, samples)
        coupling = dot(ops, multiply(ops, z, samples, z), ops.constant(np.ones((1, z.shape[1]))))
        return dot(ops, v, self._shift(ops), plus=coupling)

    def sample_visible(self, ops: Operations, h: Array, betas: Array, means: Array, samples: Array) -> None:
        z = ops.buffer(*means.shape)
        self.rbm.visible_product(ops, h, Epilogue(bias=self._shift(ops), scale=betas), z)
        self.rbm.visible.infer(ops, partial(ops.activate, z), ops.constant(self.base), means, samples)

    def _shift(self, ops: Operations) -> Array:
        return subtract(ops, self.rbm.visible_bias.value, ops.constant(self.base))
