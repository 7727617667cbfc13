"""A corrupted unlabelled row should get a surer form of the clean row's prediction (Xie et al., 2020)."""

from typing import Any

import numpy as np

from skdeep._algorithms.arithmetic import multiply, subtract
from skdeep._algorithms.backprop import Backprop, backward_pass, evaluate_loss, forward_pass
from skdeep._algorithms.sinks import Updater
from skdeep._backends import Array, Epoch, Operations, Optimiser

#: Unlabelled rows in a batch, for each labelled one.
RATIO = 4
SHARPENING = 2.0


class Consistency(Backprop):
    def __init__(self, *network: Any, unlabeled: Array, cost: float) -> None:
        """`unlabeled` numbers the rows whose targets are mere placeholders."""
        super().__init__(*network)
        self.unlabeled, self.cost = unlabeled, cost
        self._losses = np.tile(self._losses, (1 + RATIO, 1))

    def extend(self, epoch: Epoch) -> Epoch:
        """Put unlabelled rows after the labelled ones of each batch."""
        drawn = np.random.default_rng([epoch.seed, epoch.first_step]).choice(self.unlabeled, RATIO * len(epoch.order))
        batches = np.r_[np.arange(len(epoch.order)), np.arange(len(drawn)) // RATIO] // epoch.batch_size
        order = np.r_[epoch.order, drawn][np.argsort(batches, kind="stable")]
        return epoch._replace(order=order, batch_size=(1 + RATIO) * epoch.batch_size)

    def mean_loss(self, rows: Array) -> float:
        losses = self._losses[: (1 + RATIO) * len(rows)]
        self._losses[: len(rows)] = losses.reshape(1 + RATIO, len(rows), -1).sum(axis=0)
        return super().mean_loss(rows)

    def learn(self, optimiser: Optimiser, ops: Operations, n: int) -> None:
        inputs, labelled = self.inputs, n // (1 + RATIO)
        x, targets = inputs.gather(ops, ops.buffer(n, inputs.width)), self.targets(ops, n)
        teacher = x[labelled:]
        for layer in self.layers:
            teacher = layer.forward(ops, teacher, ops.buffer(len(teacher), layer.width))

        # Each part of the batch counts by its own mean, and the loss curve shows the labelled part.
        is_labelled = np.arange(n)[:, None] < labelled
        shares = (1 + RATIO) * np.where(is_labelled, 1, self.cost / RATIO)
        weights = multiply(ops, inputs.batch_weights(ops, n), ops.constant(shares))
        tape = forward_pass(ops, self.layers, self.corrupt(ops, x))
        student, teacher = (self.with_linear_path(ops, z, n) for z in (tape.outputs[-1], teacher))
        losses = evaluate_loss(ops, self.objective, student, targets, weights, errors := tape.errors[-1])
        ops.scatter(multiply(ops, losses, ops.constant(is_labelled / (1 + RATIO))), self._losses)

        # An error is a prediction less a target, so the teacher's error takes the placeholders out again.
        teacher, taught = multiply(ops, teacher, SHARPENING), ops.buffer(*teacher.shape)
        evaluate_loss(ops, self.objective, teacher, targets[labelled:], weights[labelled:], taught)
        subtract(ops, errors[labelled:], taught, errors[labelled:])
        backward_pass(ops, tape, Updater(optimiser))
