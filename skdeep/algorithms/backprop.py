"""Backpropagation (Rumelhart, Hinton and Williams, 1986), for classifiers and autoencoders alike."""

from collections.abc import Sequence
from typing import NamedTuple

from skdeep.algorithms.layers import Inputs, Layer
from skdeep.backends.operations import Array, Batch, Ending, Loss, Operations, Optimiser


class Objective(NamedTuple):
    loss: Loss
    #: A row for each row of the inputs. With none, the network reconstructs its input.
    targets: Array | None = None
    smoothing: float = 0.0
    #: The share of an autoencoder's inputs that are zeroed.
    corruption: float = 0.0


class Backprop(NamedTuple):
    inputs: Inputs
    layers: Sequence[Layer]
    objective: Objective
    #: Receives the loss of each row of the epoch.
    losses: Array

    def measure(self, ops: Operations, n: int) -> None:
        """Record the losses of a batch as it is: no dropout, corruption or smoothing."""
        x, target = self._read(ops, n)
        for layer in self.layers:
            x = layer.apply(ops, x)
        self._compare(ops, x, target, delta=ops.buffer(*x.shape), smoothing=0.0)

    def learn(self, optimiser: Optimiser, ops: Operations, n: int) -> None:
        x, target = self._read(ops, n)
        if self.objective.corruption:
            ops.activate(target, Ending(dropout=self.objective.corruption), x := ops.buffer(*x.shape))

        # Each layer leaves its slopes where its error signal will go, to be multiplied in place.
        xs, deltas = [x], [ops.buffer(n, layer.width) for layer in self.layers]
        for layer, slopes in zip(self.layers, [*deltas[:-1], None], strict=True):
            xs.append(layer.apply(ops, xs[-1], slopes=slopes))
        self._compare(ops, xs[-1], target, deltas[-1], self.objective.smoothing)

        tied_gradients: dict[int, Array] = {}
        for depth, layer in reversed(list(enumerate(self.layers))):
            x, d, weights = xs[depth], deltas[depth], layer.weights.value
            if depth:
                below = deltas[depth - 1]
                (ops.forward if layer.tied else ops.backward)(d, weights, Ending(gain=below), below)
            if layer.tied:  # the update waits for the encoder, which has still to read these weights
                tied_gradients[id(weights)] = ops.buffer(*weights.shape)
                ops.gradient(d, x, tied_gradients[id(weights)])
            else:
                ops.learn(x, d, layer.weights, optimiser, plus=tied_gradients.get(id(weights)))
            ops.learn(ops.ones(n), d, layer.bias, optimiser._replace(decay=0.0))

    def mean_loss(self, rows: Array) -> float:
        """The weighted mean loss of an epoch over `rows`."""
        total_weight = len(rows) if self.inputs.weights is None else self.inputs.weights[rows].sum(dtype=float)
        return float(self.losses.sum(dtype=float) / total_weight)

    def _read(self, ops: Operations, n: int) -> tuple[Batch, Array]:
        """The batch's inputs and targets."""
        if self.objective.targets is None:
            x = self.inputs.gather(ops, ops.buffer(n, self.inputs.width))
            return x, x
        ops.gather(self.objective.targets, target := ops.buffer(n, self.objective.targets.shape[1]))
        return self.inputs.batch(ops), target

    def _compare(self, ops: Operations, z: Array, target: Array, delta: Array, smoothing: float) -> None:
        losses = ops.buffer(len(z), 1)
        ops.loss(self.objective.loss, z, target, self.inputs.batch_weights(ops, len(z)), delta, losses, smoothing)
        ops.scatter(losses, self.losses)
