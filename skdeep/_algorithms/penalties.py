"""Backpropagation through an autoencoder whose code is to be sparse, or to change little with the input."""

from typing import Any

import numpy as np

from skdeep._algorithms.arithmetic import add, apply, multiply, subtract, sum_rows
from skdeep._algorithms.backprop import Backprop, add_noise, backward_pass, forward_pass
from skdeep._algorithms.sinks import Updater
from skdeep._backends import Array, Epilogue, Operations, Optimiser

SPARSITY_COST = 3.0
#: The standard deviation of the random steps that measure the code's Jacobian. bfloat16 would blur smaller ones.
STEP_SIZE = 0.1


class Penalised(Backprop):
    """Two penalties, of which either may be absent.

    Each code unit's mean is drawn towards `sparsity`, by the quadratic part of their Kullback-Leibler divergence.
    `contraction` is the cost of the squared norm of the encoder's Jacobian (Rifai et al., 2011).
    """

    def __init__(self, *network: Any, sparsity: float | None, contraction: float) -> None:
        super().__init__(*network)
        self.sparsity, self.contraction = sparsity, contraction

    def learn(self, optimiser: Optimiser, ops: Operations, n: int) -> None:
        inputs, depth = self.inputs, len(self.layers) // 2
        target, weights = inputs.gather(ops, ops.buffer(n, inputs.width)), inputs.batch_weights(ops, n)
        # Copies of the rows, a small random step away, give the norm at any depth with no second derivative.
        x = ops.buffer(2 * n if self.contraction else n, inputs.width)
        self.corrupt(ops, target, x[:n])
        if self.contraction:
            add_noise(ops, x[:n], STEP_SIZE, x[n:])
        encoder = forward_pass(ops, self.layers[:depth], x, linear_top=False)
        decoder = forward_pass(ops, self.layers[depth:], encoder.outputs[-1][:n])
        self.record_loss(ops, decoder.outputs[-1], target, weights, decoder.errors[-1])

        errors = encoder.errors[-1]
        penalty_errors = multiply(ops, self._gradient(ops, encoder.outputs[-1], weights), errors)
        sink = Updater(optimiser)
        backward_pass(ops, decoder, sink, below=errors[:n])
        add(ops, penalty_errors[:n], errors[:n], penalty_errors[:n])
        backward_pass(ops, encoder._replace(errors=[*encoder.errors[:-1], penalty_errors]), sink)

    def _gradient(self, ops: Operations, codes: Array, weights: Array) -> Array:
        """The gradient of the penalties by the codes."""
        n = len(weights)
        gradient = multiply(ops, codes, 0.0)
        if self.contraction:
            factors = multiply(ops, weights, 2 * self.contraction / STEP_SIZE**2)
            multiply(ops, subtract(ops, codes[:n], codes[n:]), factors, gradient[:n])
            multiply(ops, gradient[:n], -1.0, gradient[n:])
        if self.sparsity:
            excess = add(ops, codes[:n], ops.constant(np.full((1, codes.shape[1]), -self.sparsity)))
            cost = SPARSITY_COST / (self.sparsity * (1 - self.sparsity) * n)
            mean = sum_rows(ops, excess, multiply(ops, weights, cost))
            term = apply(ops, multiply(ops, excess, 0.0), Epilogue(bias=mean, scale=weights))
            add(ops, gradient[:n], term, gradient[:n])
        return gradient
