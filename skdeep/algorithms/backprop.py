"""Backpropagation (Rumelhart, Hinton and Williams, 1986), for classifiers, regressors and autoencoders alike."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from skdeep.algorithms.inputs import Inputs
from skdeep.algorithms.layers import Layer, ones
from skdeep.backends.operations import Array, Batch, Ending, Loss, Operations, Optimiser


class Head(NamedTuple):
    """Some of the last layer's outputs, and the columns of the targets that they predict."""

    loss: Loss
    outputs: slice = slice(None)
    targets: slice = slice(None)


class Objective(NamedTuple):
    heads: Sequence[Head]
    #: A row for each row of the inputs. With none, the network reconstructs its input.
    targets: Array | None = None
    #: As for `Operations.loss`.
    option: float = 0.0
    #: The share of an autoencoder's inputs that are zeroed.
    corruption: float = 0.0
    #: Whether to validate by the Brier score. Cross-entropy starts to rise while accuracy still improves.
    brier: bool = False


class Backprop:
    def __init__(self, inputs: Inputs, layers: Sequence[Layer], objective: Objective, rows: Array) -> None:
        self.inputs, self.layers, self.objective = inputs, layers, objective
        self._losses = np.empty((len(rows), len(objective.heads)), np.float32)
        self._total_weight = len(rows) if inputs.weights is None else inputs.weights[rows].sum(dtype=float)

    def mean_loss(self) -> float:
        """The weighted mean loss of the epoch that has just run."""
        return float(self._losses.sum(dtype=float) / self._total_weight)

    def learn(self, optimiser: Optimiser, ops: Operations, n: int) -> None:
        x, target = self._read(ops, n)
        if self.objective.corruption:
            ops.activate(target, Ending(dropout=self.objective.corruption), x := ops.buffer(*target.shape))

        # Each layer leaves its slopes where its error signal will go, to be multiplied in place.
        xs, deltas = [x], [ops.buffer(n, layer.width) for layer in self.layers]
        for layer, slopes in zip(self.layers, [*deltas[:-1], None], strict=True):
            xs.append(layer.up(ops, xs[-1], ops.buffer(n, layer.width), slopes))
        weights = self.inputs.batch_weights(ops, n)
        ops.scatter(_compare(ops, self.objective, xs[-1], target, weights, deltas[-1]), self._losses)

        waiting: dict[int, Array] = {}
        for depth, layer in reversed(list(enumerate(self.layers))):
            if depth:
                layer.down(ops, deltas[depth], deltas[depth - 1])
            layer.learn(ops, xs[depth], deltas[depth], optimiser, waiting)

    def measure(self, ops: Operations, n: int) -> None:
        """Record the losses of a batch as it is, with no dropout or corruption."""
        (x, target), objective = self._read(ops, n), self.objective
        for layer in self.layers:
            x = layer.up(ops, x, ops.buffer(n, layer.width))
        errors = ops.buffer(*x.shape)
        if objective.brier:  # cross-entropy's derivative is the probabilities' error
            _compare(ops, objective._replace(option=0.0), x, target, ones(ops, n), errors)
            objective = Objective([Head(Loss.SQUARED, head.outputs, head.outputs) for head in objective.heads])
            x, target = errors, ops.constant(np.zeros(errors.shape))
        ops.scatter(_compare(ops, objective, x, target, self.inputs.batch_weights(ops, n), errors), self._losses)

    def _read(self, ops: Operations, n: int) -> tuple[Batch, Array]:
        """The batch's inputs and targets."""
        if self.objective.targets is None:
            x = self.inputs.gather(ops, ops.buffer(n, self.inputs.width))
            return x, x
        ops.gather(self.objective.targets, target := ops.buffer(n, self.objective.targets.shape[1]))
        return self.inputs.batch_for(self.layers[0], ops, n), target


def _compare(ops: Operations, objective: Objective, z: Array, target: Array, weights: Array, delta: Array) -> Array:
    """Fill in `delta`, and return a column of losses for each head."""
    losses = ops.buffer(len(z), len(objective.heads))
    for number, (loss, outputs, targets) in enumerate(objective.heads):
        out = losses[:, number : number + 1]
        ops.loss(loss, z[:, outputs], target[:, targets], weights, delta[:, outputs], out, objective.option)
    return losses
