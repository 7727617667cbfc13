"""The Boltzmann machine (Ackley, Hinton and Sejnowski, 1985), in which any two binary units may be connected.

So no two units can be drawn at once, as those of an RBM's layer are.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from skdeep._algorithms.arithmetic import apply, copy, multiply, ones, subtract
from skdeep._algorithms.energy.units import Units
from skdeep._algorithms.inference import BLOCK_CELLS
from skdeep._algorithms.inputs import Inputs
from skdeep._backends import Activation, Array, Backend, Epilogue, Epoch, Loss, Operations, Optimiser, Parameter

#: Sweeps over the hidden units alone, which start afresh for each row: to draw them, and to find their means.
_CLAMPED_SWEEPS, _MEAN_FIELD_SWEEPS = 5, 20
_TEMPERATURES = 50


class Machine(NamedTuple):
    #: Symmetric, with a zero diagonal. The visible units come first.
    weights: Parameter
    bias: Parameter
    n_visible: int

    @property
    def n_units(self) -> int:
        return len(self.weights.value)

    def sweep(self, ops: Operations, states: Array, first: int = 0, draw: bool = True) -> None:
        """Give each unit in turn, from `first` on, a draw or its mean, given all the others."""
        spare = ops.buffer(len(states), 1)
        for unit in (slice(i, i + 1) for i in range(first, self.n_units)):
            epilogue = Epilogue(Activation.LOGISTIC, self.bias.value[:, unit], samples=spare if draw else None)
            ops.backward(states, self.weights.value[unit], epilogue, spare)
            copy(ops, spare, states[:, unit])

    def clamp(self, ops: Operations, v: Array, draw: bool) -> Array:
        """All the states, with the hidden ones settled beside `v`."""
        states = ops.buffer(len(v), self.n_units)
        copy(ops, ops.constant(np.full(states.shape, 0.5)), states)
        copy(ops, v, states[:, : self.n_visible])
        for _ in range(_CLAMPED_SWEEPS if draw else _MEAN_FIELD_SWEEPS):
            self.sweep(ops, states, self.n_visible, draw)
        return states

    def visible_means(self, ops: Operations, states: Array, activation: Activation = Activation.LOGISTIC) -> Array:
        """The mean of each visible unit given all the other units or, with no activation, its logit."""
        weights, bias = self.weights.value[: self.n_visible], self.bias.value[:, : self.n_visible]
        ops.backward(states, weights, Epilogue(activation, bias), out := ops.buffer(len(states), self.n_visible))
        return out

    def features(self, ops: Operations, v: Array) -> Array:
        """The hidden units' means, or the visible ones' if there are no others."""
        states = self.clamp(ops, v, draw=False)
        return states[:, self.n_visible :] if self.n_units > self.n_visible else self.visible_means(ops, states)

    def log_weights(self, states: Array) -> Array:
        """Each row's negated energy, in NumPy."""
        return np.einsum("ij,ij->i", states @ self.weights.value / 2 + self.bias.value, states)


def learn(
    machine: Machine, optimiser: Optimiser, means: Array, chains: Array, k: int, inputs: Inputs, ops: Operations, n: int
) -> None:
    """Raise each weight by how much more its units agree beside the data than in persistent `chains`.

    Units count as their distance from `means`, which steadies learning (Montavon and Müller, 2012).
    """
    clamped = machine.clamp(ops, _visible_states(inputs, ops, n), draw=True)
    for _ in range(k):
        machine.sweep(ops, chains[:n])

    # The rows' weights come as square roots, one for each factor, so that the update is symmetric to the last bit.
    roots, centred, signed = inputs.batch_weights(ops, n), *(ops.buffer(2 * n, machine.n_units) for _ in range(2))
    factors = ops.buffer(2 * n, 1)
    for half, states, sign in (np.s_[:n], clamped, -1.0), (np.s_[n:], chains[:n], 1.0):
        multiply(ops, subtract(ops, states, means), roots, centred[half])
        multiply(ops, centred[half], sign, signed[half])
        copy(ops, roots, factors[half])

    weights, bias = machine.weights.value, machine.bias.value
    ops.forward(means, weights, Epilogue(bias=bias), bias)  # the biases of centred units
    ops.learn(factors, signed, machine.bias, optimiser._replace(decay=0.0))
    ops.learn(centred, signed, machine.weights, optimiser)
    multiply(ops, weights, ops.constant(1 - np.eye(machine.n_units, dtype=np.float32)), weights)
    ops.forward(multiply(ops, means, -1.0), weights, Epilogue(bias=bias), bias)


def reconstruct(machine: Machine, inputs: Inputs, errors: Array, ops: Operations, n: int) -> None:
    """Record the cross-entropy of each row's visible units, each predicted from the other units."""
    v, error = _visible_states(inputs, ops, n), ops.buffer(n, 1)
    logits = machine.visible_means(ops, machine.clamp(ops, v, draw=False), Activation.IDENTITY)
    ops.loss(Loss.SIGMOID, logits, v, ones(ops, n), logits, error)
    ops.scatter(error, errors)


def _visible_states(inputs: Inputs, ops: Operations, n: int) -> Array:
    """A draw from the batch's probabilities. One beyond 0 or 1 is certain."""
    v = inputs.gather(ops, ops.buffer(n, inputs.width))
    return apply(ops, v, Epilogue(samples=v), v)


def sample(backend: Backend, machine: Machine, base: Array, n_chains: int, n_sweeps: int, seed: int) -> Array:
    """Cool chains from independent units with the biases `base` for half of the sweeps, and then let them settle."""
    states, weights, bias = np.zeros((n_chains, machine.n_units), np.float32), machine.weights.value, machine.bias.value
    warm = Machine(Parameter(weights.copy()), Parameter(bias.copy()), machine.n_visible)
    run = backend.compile(lambda ops, n: warm.sweep(ops, states))
    stages = np.array_split(np.arange(n_sweeps), min(2 * _TEMPERATURES, n_sweeps))
    for number, sweeps in enumerate(stages, 1):
        beta = min(2 * number / len(stages), 1)
        warm.weights.value[...], warm.bias.value[...] = beta * weights, base + beta * (bias - base)
        run(Epoch(np.repeat(sweeps, n_chains), n_chains, np.zeros(len(sweeps)), int(sweeps[0]), seed))
    return states


def log_marginals(machine: Machine, v: Array) -> Array:
    """For each row, the logarithm of the total weight of the states that begin with it. `v` may have no columns."""
    known, weights, bias = v.shape[1], machine.weights.value, machine.bias.value
    head = Machine(Parameter(weights[:known, :known]), Parameter(bias[:, :known]), 0)
    rest = Machine(Parameter(weights[known:, known:]), Parameter(bias[:, known:]), 0)
    if not rest.n_units:
        return head.log_weights(v)
    fields, blocks = v @ weights[:known, known:], Units().states(rest.n_units, min(BLOCK_CELLS // len(v), 2**14))
    return head.log_weights(v) + logsumexp([logsumexp(fields @ s.T + rest.log_weights(s), axis=1) for s in blocks], 0)
