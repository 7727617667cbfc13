"""Backpropagation (Rumelhart, Hinton and Williams, 1986), for classifiers, regressors and autoencoders alike."""

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from skdeep._algorithms.arithmetic import add, apply, copy, multiply, ones
from skdeep._algorithms.convolution import Convolution
from skdeep._algorithms.inputs import Inputs
from skdeep._algorithms.layers import Layer, TrainableLayer
from skdeep._algorithms.sinks import Discarder, GradientSink, Updater
from skdeep._backends import Array, Batch, Distribution, Epilogue, Epoch, Loss, Operations, Optimiser, Window


class Head(NamedTuple):
    """Some of the last layer's outputs, and the columns of the targets that they predict."""

    loss: Loss
    outputs: slice = slice(None)
    targets: slice = slice(None)
    #: The quantile, Huber's threshold or Tweedie's power.
    option: float = 0.0


class Objective(NamedTuple):
    heads: Sequence[Head]
    #: A row for each row of the inputs. With none, the network reconstructs its input.
    targets: Array | None = None
    #: The label smoothing of a cross-entropy.
    smoothing: float = 0.0
    #: The share of the inputs that training zeroes, or the standard deviation of the noise that it adds to them.
    corruption: float = 0.0
    noise: Distribution = Distribution.BERNOULLI
    #: Whether to validate by the Brier score. Cross-entropy starts to rise while accuracy still improves.
    brier: bool = False
    #: A fixed linear model of the table's columns, whose outputs are added to the network's.
    linear_path: Sequence[Layer] = ()


class Backprop:
    def __init__(self, inputs: Inputs, layers: Sequence[Layer], objective: Objective, rows: Array) -> None:
        self.inputs, self.layers, self.objective = inputs, layers, objective
        self._losses = np.empty((len(rows), len(objective.heads)), np.float32)
        self._mean_weight = 1.0 if inputs.weights is None else float(inputs.weights[rows].mean(dtype=float))

    def extend(self, epoch: Epoch) -> Epoch:
        """The epoch to run `learn` on, given one over the rows."""
        return epoch

    def total_loss(self, epoch: Epoch) -> float:
        """The weighted sum of the losses of the extended epoch that has just run."""
        return float(self._losses[: len(epoch.order)].sum(dtype=float)) / self._mean_weight

    def row_losses(self, rows: Array) -> Array:
        """The weighted loss of each of the rows that have just been measured."""
        return self._losses[: len(rows)].sum(axis=1, dtype=float) / self._mean_weight

    def learn(self, optimiser: Optimiser, ops: Operations, n: int) -> None:
        x, target = self._read(ops, n)
        tape = forward_pass(ops, self.layers, self.corrupt(ops, x))
        self.record_loss(ops, tape.outputs[-1], target, self.inputs.batch_weights(ops, n), tape.errors[-1])
        backward_pass(ops, tape, Updater(optimiser))

    def measure(self, ops: Operations, n: int) -> None:
        """Record the losses of a batch as it is, with no dropout or corruption."""
        (x, target), objective = self._read(ops, n), self.objective
        for layer in self.layers:
            x = layer.forward(ops, x, ops.buffer(n, layer.width))
        x, errors = self.with_linear_path(ops, x, n), ops.buffer(*x.shape)
        if objective.brier:  # cross-entropy's derivative is the probabilities' error
            evaluate_loss(ops, objective._replace(smoothing=0.0), x, target, ones(ops, n), errors)
            objective = Objective([Head(Loss.SQUARED, head.outputs, head.outputs) for head in objective.heads])
            x, target = errors, ops.constant(np.zeros(errors.shape))
        ops.scatter(evaluate_loss(ops, objective, x, target, self.inputs.batch_weights(ops, n), errors), self._losses)

    def record_loss(self, ops: Operations, z: Array, target: Array, weights: Array, errors: Array) -> None:
        """Keep the batch's losses, and put their derivatives in `errors`."""
        z = self.with_linear_path(ops, z, len(z))
        ops.scatter(evaluate_loss(ops, self.objective, z, target, weights, errors), self._losses)

    def with_linear_path(self, ops: Operations, z: Array, n: int) -> Array:
        """The model's outputs, given the network's for the last rows of a batch of `n`."""
        if not self.objective.linear_path:
            return z
        path = Inputs(self.inputs.table, below=self.objective.linear_path)
        return add(ops, z, path.gather(ops, ops.buffer(n, z.shape[1]))[n - len(z) :])

    def targets(self, ops: Operations, n: int) -> Array:
        table = Inputs(self.objective.targets)
        return table.gather(ops, ops.buffer(n, table.width))

    def corrupt(self, ops: Operations, x: Batch, out: Array | None = None) -> Batch:
        amount = self.objective.corruption
        if amount and self.objective.noise == Distribution.GAUSSIAN:
            return add_noise(ops, x, amount, out)
        return apply(ops, x, Epilogue(dropout=amount), out) if amount or out is not None else x

    def _read(self, ops: Operations, n: int) -> tuple[Batch, Array]:
        """The batch's inputs and targets."""
        if self.objective.targets is None or self.objective.corruption:
            x = self.inputs.gather(ops, ops.buffer(n, self.inputs.width))
        else:
            x = self.inputs.batch_for(self.layers[0], ops, n)
        return x, x if self.objective.targets is None else self.targets(ops, n)


class Tape(NamedTuple):
    """What a forward pass keeps for the backward pass."""

    layers: Sequence[TrainableLayer]
    #: The input, and then each layer's output.
    outputs: list[Batch]
    #: Each layer's derivative, which the error signal from above multiplies in place.
    errors: list[Array]


def forward_pass(ops: Operations, layers: Sequence[Layer], x: Batch, linear_top: bool = True) -> Tape:
    layers = [each.with_switches(ops, x.shape[0]) if isinstance(each, Convolution) else each for each in layers]
    tape = Tape(cast(list[TrainableLayer], layers), [x], [ops.buffer(x.shape[0], layer.width) for layer in layers])
    for layer, derivative in zip(layers, tape.errors, strict=True):
        wanted = None if linear_top and derivative is tape.errors[-1] else derivative
        tape.outputs.append(layer.forward(ops, tape.outputs[-1], ops.buffer(*derivative.shape), wanted))
    return tape


def backward_pass(ops: Operations, tape: Tape, sink: GradientSink, below: Array | None = None) -> None:
    """Pass the top layer's error signal back, as far as the derivative `below` the first layer."""
    for depth, layer in reversed(list(enumerate(tape.layers))):
        layer.backward(ops, tape.outputs[depth], tape.errors[depth], tape.errors[depth - 1] if depth else below, sink)


def input_gradient(layers: Sequence[Layer], ops: Operations, x: Array, d: Array) -> Array:
    """The error signal at the input `x` of some layers, given that of their linear outputs."""
    tape = forward_pass(ops, layers, x)
    copy(ops, d, tape.errors[-1])
    return backward_to_input(ops, tape)


def backward_to_input(ops: Operations, tape: Tape) -> Array:
    """Pass the top layer's error signal back to the input, and change no parameter."""
    shape = tape.outputs[0].shape
    below = copy(ops, ops.constant(np.ones(shape)), ops.buffer(*shape))
    backward_pass(ops, tape, Discarder(), below)
    return below


def evaluate_loss(ops: Operations, objective: Objective, z: Array, y: Array, weights: Array, delta: Array) -> Array:
    """Fill in `delta`, and return a column of losses for each head."""
    losses = ops.buffer(len(z), len(objective.heads))
    for number, (loss, outputs, targets, option) in enumerate(objective.heads):
        out = losses[:, number : number + 1]
        ops.loss(loss, z[:, outputs], y[:, targets], weights, delta[:, outputs], out, option or objective.smoothing)
    return losses


def add_noise(ops: Operations, x: Array, std: float, out: Array | None = None) -> Array:
    """Add Gaussian noise."""
    out = multiply(ops, x, 1 / std, out)
    return multiply(ops, apply(ops, out, Epilogue(samples=out, distribution=Distribution.GAUSSIAN), out), std, out)


class Augmented(Backprop):
    """Backpropagation on images at random offsets within a window and, with `flip`, half of them mirrored."""

    def __init__(self, *network: Any, window: Window, flip: bool) -> None:
        super().__init__(*network)
        self.window, self.flip = window, flip

    def corrupt(self, ops: Operations, x: Batch, out: Array | None = None) -> Batch:
        ops.shift(x, self.window, self.flip, out := ops.buffer(*x.shape))
        return out
