"""The restricted Boltzmann machine: contrastive divergence (Hinton, 2002) and its persistent form (Tieleman, 2008)."""

from typing import NamedTuple

import numpy as np

from skdeep.algorithms.inputs import Inputs
from skdeep.algorithms.layers import ones
from skdeep.backends.operations import Activation, Array, Distribution, Ending, Loss, Operations, Optimiser, Parameter


class RBM(NamedTuple):
    weights: Parameter
    visible_bias: Parameter
    hidden_bias: Parameter
    #: Gaussian visible units have unit variance.
    visible: Distribution

    @property
    def visible_activation(self) -> Activation:
        return Activation.LOGISTIC if self.visible == Distribution.BERNOULLI else Activation.IDENTITY

    def up(self, ops: Operations, v: Array, means: Array, samples: Array | None = None) -> None:
        """Hidden units given visible ones."""
        ops.forward(v, self.weights.value, Ending(Activation.LOGISTIC, self.hidden_bias.value, samples=samples), means)

    def down(self, ops: Operations, h: Array, means: Array, samples: Array | None = None) -> None:
        """Visible units given hidden ones."""
        ending = Ending(self.visible_activation, self.visible_bias.value, samples=samples, distribution=self.visible)
        ops.backward(h, self.weights.value, ending, means)

    def reconstruct(self, inputs: Inputs, errors: Array, ops: Operations, n: int) -> None:
        """Record half the squared error of each row's mean-field reconstruction."""
        n_visible, n_hidden = self.weights.value.shape
        v, h, copy, error = (
            ops.buffer(n, n_visible),
            ops.buffer(n, n_hidden),
            ops.buffer(n, n_visible),
            ops.buffer(n, 1),
        )
        self.up(ops, inputs.gather(ops, v), h)
        self.down(ops, h, copy)
        ops.loss(Loss.SQUARED, copy, v, ones(ops, n), copy, error)
        ops.scatter(error, errors)


class ContrastiveDivergence(NamedTuple):
    rbm: RBM
    inputs: Inputs
    k: int
    optimiser: Optimiser
    #: The hidden states of persistent chains, one for each row of a batch. With none, chains start at the data.
    chains: Array | None

    def learn(self, ops: Operations, n: int) -> None:
        rbm, (n_visible, n_hidden) = self.rbm, self.rbm.weights.value.shape
        # The data above the fantasies, so that one product takes the difference of their statistics.
        v, h = ops.buffer(2 * n, n_visible), ops.buffer(2 * n, n_hidden)
        states = ops.buffer(n, n_hidden) if self.chains is None else self.chains[:n]

        rbm.up(ops, self.inputs.gather(ops, v[:n]), h[:n], samples=states if self.chains is None else None)
        for _ in range(self.k):
            rbm.down(ops, states, v[n:], samples=v[n:])
            rbm.up(ops, v[n:], h[n:], samples=states)

        # The optimiser descends, so the data count negatively. A fantasy weighs as much as its row of data.
        signs = ops.constant(np.repeat([[-1], [1]], n, axis=0))
        if self.inputs.weights is not None:
            weights, unweighted, signs = self.inputs.batch_weights(ops, n), signs, ops.buffer(2 * n, 1)
            for half in slice(n), slice(n, None):
                ops.activate(unweighted[half], Ending(gain=weights), signs[half])
        undecayed = self.optimiser._replace(decay=0.0)
        ops.learn(signs, v, rbm.visible_bias, undecayed)
        ops.learn(signs, h, rbm.hidden_bias, undecayed)
        ops.activate(h, Ending(gain=signs), h)
        ops.learn(v, h, rbm.weights, self.optimiser)
