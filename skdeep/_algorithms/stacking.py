"""Deep stacking (Deng and Yu, 2011): each module learns the targets from the input and the predictions below it."""

from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np
from scipy import linalg

from skdeep._algorithms.arithmetic import add, copy, multiply, ones, subtract
from skdeep._algorithms.backprop import Backprop, Objective, backward_pass, evaluate_loss, forward_pass, input_gradient
from skdeep._algorithms.blocks import reading
from skdeep._algorithms.inference import in_order
from skdeep._algorithms.inputs import Inputs
from skdeep._algorithms.layers import Dense, Layer
from skdeep._algorithms.sinks import GradientSink, Updater
from skdeep._backends import Array, Backend, Batch, Loss, Operations, Optimiser

#: How much faster than the other weights a calibration learns. It has far to go, and few weights.
_CALIBRATION_RATE = 10.0
#: A floor under the ridge, for units that are dead or alike.
_LEAST_RIDGE = 1e-5
#: Few blocks, since the threads of BLAS go on spinning beside the engine's after each.
_BLOCK_ROWS = 4096


class Module(NamedTuple):
    """Its predictions are those of the module below plus its own outputs, and they estimate `indicators`."""

    hidden: Dense
    output: Dense
    #: From the predictions to logits. It has no say in what the modules learn.
    calibration: Dense
    is_first: bool
    #: As a layer, the last gives its predictions alone. The others append them to their input.
    is_last: bool = False

    @property
    def n_inputs(self) -> int:
        return len(self.hidden.weights.value)

    @property
    def width(self) -> int:
        return self.output.width + (0 if self.is_last else self.n_inputs)

    def forward(self, ops: Operations, x: Batch, out: Array, derivative: Array | None = None) -> Array:
        h, n = self.hidden.forward(ops, x, ops.buffer(len(x), self.hidden.width)), self.output.width
        self.predict(ops, x, self.output.forward(ops, h, out[:, -n:]))
        if not self.is_last:
            copy(ops, x, out[:, :-n])
        if derivative is not None:
            copy(ops, ops.constant(np.ones(out.shape)), derivative)
        return out

    def backward(self, ops: Operations, x: Batch, d: Array, below: Array | None, sink: GradientSink) -> None:
        """Only passes the error signal on, since a module learns from its own."""
        n = self.output.width
        signal = input_gradient([self.hidden, self.output], ops, x, d[:, -n:])
        if not self.is_first:
            add(ops, signal[:, -n:], d[:, -n:], signal[:, -n:])
        if below is not None:
            multiply(ops, signal if self.is_last else add(ops, signal, d[:, :-n]), below, below)

    def predict(self, ops: Operations, x: Array, own: Array) -> Array:
        """Turn this module's outputs into its predictions, in place."""
        return own if self.is_first else add(ops, own, x[:, -own.shape[1] :], own)


def to_hidden(modules: Sequence[Module]) -> list[Layer]:
    """The layers from the input to the top module's hidden units."""
    return [*modules[:-1], modules[-1].hidden]


def to_logits(modules: Sequence[Module]) -> list[Layer]:
    return [*modules[:-1], modules[-1]._replace(is_last=True), modules[-1].calibration]


def indicators(ops: Operations, objective: Objective, target: Array, width: int) -> Array:
    """Each class's one or zero, less its share under a uniform guess: the cross-entropy's descent at logits of 0."""
    errors = ops.buffer(len(target), width)
    evaluate_loss(ops, objective, ops.constant(np.zeros(errors.shape)), target, ones(ops, len(target)), errors)
    return multiply(ops, errors, -1.0, errors)


class Stacking(Backprop):
    """The modules learn side by side, each from its own error. None passes an error signal to another.

    A finished module is right about nearly every training row, which would leave the one above nothing to learn.
    Here that one sees predictions made under corruption and dropout, by a module that is still learning.
    """

    def learn(self, optimiser: Optimiser, ops: Operations, n: int) -> None:
        modules, n_inputs, n_outputs = cast(list[Module], self.layers[:-1]), self.inputs.width, self.layers[-1].width
        clean = self.inputs.gather(ops, ops.buffer(n, n_inputs))
        target, weights = self.targets(ops, n), self.inputs.batch_weights(ops, n)
        wanted = indicators(ops, self.objective, target, n_outputs)
        known = ops.buffer(n, n_inputs + n_outputs * len(modules))
        for module in modules:
            x, above = np.hsplit(known, [module.n_inputs])
            self.corrupt(ops, clean, x[:, :n_inputs])
            tape = forward_pass(ops, [module.hidden, module.output], x)
            predictions = copy(ops, module.predict(ops, x, tape.outputs[-1]), above[:, :n_outputs])
            ops.loss(Loss.SQUARED, predictions, wanted, weights, tape.errors[-1], ops.buffer(n, 1))
            backward_pass(ops, tape, Updater(optimiser))

            tape = forward_pass(ops, [module.calibration], predictions)
            self.record_loss(ops, tape.outputs[-1], target, weights, tape.errors[-1])  # the top module's losses remain
            backward_pass(ops, tape, Updater(optimiser._replace(decay=0.0, rate_scale=_CALIBRATION_RATE)))


def solve_outputs(
    backend: Backend, modules: Sequence[Module], inputs: Inputs, objective: Objective, rows: Array
) -> None:
    """From the bottom up, give each module the output weights with the least squared error, averaged over dropout.

    That is ridge regression in which each unit's penalty follows its mean square (Wager, Wang and Liang, 2013).
    """
    for depth, module in enumerate(modules):
        size, n_outputs = module.output.weights.value.shape
        gram, moments = np.zeros((size + 1, size + 1)), np.zeros((size + 1, n_outputs))
        for block in np.array_split(rows, len(rows) // _BLOCK_ROWS + 1):
            roots = np.ones((len(block), 1)) if inputs.weights is None else np.sqrt(inputs.weights[block], dtype=float)
            h, errors = _regression(backend, module, inputs.through(*modules[:depth]), objective, block)
            h = np.hstack([h * roots, roots])
            gram += h.T @ h
            moments += h.T @ (errors * roots)
        units = np.arange(size)
        gram[units, units] = gram[units, units] / (1 - module.hidden.dropout) + _LEAST_RIDGE * gram[-1, -1]
        solution = linalg.cho_solve(linalg.cho_factor(gram, overwrite_a=True), moments)
        module.output.weights.value[...], module.output.bias.value[...] = solution[:-1], solution[-1:]


def _regression(backend: Backend, module: Module, inputs: Inputs, objective: Objective, rows: Array) -> list[Array]:
    """A module's hidden units, and what the module below has left of the targets."""
    size, n_outputs = module.output.weights.value.shape
    out = np.empty((len(rows), size + n_outputs), np.float32)

    def step(ops: Operations, n: int) -> None:
        x, both = inputs.gather(ops, ops.buffer(n, inputs.width)), ops.buffer(n, out.shape[1])
        target = Inputs(objective.targets).gather(ops, ops.buffer(n, cast(Array, objective.targets).shape[1]))
        module.hidden.forward(ops, x, both[:, :size])
        wanted = copy(ops, indicators(ops, objective, target, n_outputs), both[:, size:])
        if not module.is_first:
            subtract(ops, wanted, x[:, -n_outputs:], wanted)
        ops.scatter(both, out)

    reading(inputs, backend).compile(step)(in_order(rows, max(size, inputs.width)))
    return np.hsplit(out, [size])
