"""Virtual adversarial training (Miyato et al., 2018).

An unlabelled row's prediction should survive the small move that changes it most. That pushes the boundaries between
classes into the gaps between the rows.
"""

from collections.abc import Sequence

import numpy as np

from skdeep._algorithms.arithmetic import add, multiply, ones, subtract
from skdeep._algorithms.backprop import (
    Backprop,
    Objective,
    add_noise,
    backward_pass,
    backward_to_input,
    evaluate_loss,
    forward_pass,
)
from skdeep._algorithms.inference import BLOCK_CELLS, outputs
from skdeep._algorithms.inputs import Inputs
from skdeep._algorithms.layers import Dense, Layer
from skdeep._algorithms.sinks import Updater
from skdeep._backends import Array, Epoch, Operations, Optimiser
from skdeep._backends.hardware import Hardware

#: Unlabelled rows in a batch, for each labelled one.
RATIO = 8
#: The lengths of the move, and of the random probe that finds its direction, in distances between nearest neighbours.
RADIUS, PROBE = 0.2, 0.1
_NEIGHBOURHOOD_ROWS = 2000


class Consistency(Backprop):
    def __init__(
        self,
        inputs: Inputs,
        layers: Sequence[Layer],
        objective: Objective,
        rows: Array,
        *,
        unlabeled: Array,
        cost: float,
        sharpening: float = 1.0,
    ) -> None:
        """`unlabeled` numbers the rows whose targets are mere placeholders. `sharpening` scales the taught logits."""
        super().__init__(inputs, layers, objective, rows)
        self.unlabeled, self.cost, self.sharpening = unlabeled, cost, sharpening
        self._losses = np.tile(self._losses, (1 + RATIO, 1))
        most = min(_NEIGHBOURHOOD_ROWS, BLOCK_CELLS // inputs.width + 2)
        sample = np.sort(np.random.default_rng(0).permutation(np.r_[rows, unlabeled])[:most])
        self.distance = neighbour_distance(outputs(Hardware(1).for_inference(), inputs, sample))

    def extend(self, epoch: Epoch) -> Epoch:
        """Put unlabelled rows after the labelled ones of each batch."""
        # A step's draws follow from its number, however the threads cut the epoch.
        rng = np.random.Generator(np.random.PCG64(epoch.seed).advance(RATIO * epoch.batch_size * epoch.first_step))
        drawn = self.unlabeled[(len(self.unlabeled) * rng.random(RATIO * len(epoch.order))).astype(int)]
        batches = np.r_[np.arange(len(epoch.order)), np.arange(len(drawn)) // RATIO] // epoch.batch_size
        order = np.r_[epoch.order, drawn][np.argsort(batches, kind="stable")]
        return epoch._replace(order=order, batch_size=(1 + RATIO) * epoch.batch_size)

    def learn(self, optimiser: Optimiser, ops: Operations, n: int) -> None:
        inputs, labelled = self.inputs, n // (1 + RATIO)
        x, targets = inputs.gather(ops, ops.buffer(n, inputs.width)), self.targets(ops, n)
        teacher = x[labelled:]
        for layer in self.layers:
            teacher = layer.forward(ops, teacher, ops.buffer(len(teacher), layer.width))
        add(ops, x[labelled:], self._worst_move(ops, x[labelled:], teacher, targets[labelled:]), x[labelled:])
        self.corrupt(ops, x[:labelled], x[:labelled])

        # Each part of the batch counts by its own mean, and the loss curve shows the labelled part.
        is_labelled = np.arange(n)[:, None] < labelled
        shares = (1 + RATIO) * np.where(is_labelled, 1, self.cost / RATIO)
        weights = multiply(ops, inputs.batch_weights(ops, n), ops.constant(shares))
        tape = forward_pass(ops, self.layers, x)
        student, teacher = (self.with_linear_path(ops, z, n) for z in (tape.outputs[-1], teacher))
        losses = evaluate_loss(ops, self.objective, student, targets, weights, errors := tape.errors[-1])
        ops.scatter(multiply(ops, losses, ops.constant(is_labelled / (1 + RATIO))), self._losses)
        self._follow(
            ops, errors[labelled:], multiply(ops, teacher, self.sharpening), targets[labelled:], weights[labelled:]
        )
        backward_pass(ops, tape, Updater(optimiser))

    def _worst_move(self, ops: Operations, x: Array, teacher: Array, placeholders: Array) -> Array:
        """One step of power iteration: the gradient, after a random probe, of the divergence from the teacher."""
        probe, weights = add_noise(ops, ops.constant(np.zeros(x.shape)), 1.0), ones(ops, len(x))
        ops.normalise(probe, PROBE * self.distance, probe)
        layers = [each._replace(dropout=0.0) if isinstance(each, Dense) else each for each in self.layers]
        tape = forward_pass(ops, layers, add(ops, x, probe, probe))
        evaluate_loss(ops, self.objective, tape.outputs[-1], placeholders, weights, tape.errors[-1])
        self._follow(ops, tape.errors[-1], teacher, placeholders, weights)
        ops.normalise(move := backward_to_input(ops, tape), RADIUS * self.distance, move)
        return move

    def _follow(self, ops: Operations, errors: Array, teacher: Array, placeholders: Array, weights: Array) -> None:
        """An error is a prediction less a target, so the teacher's error takes the placeholders out again."""
        evaluate_loss(ops, self.objective, teacher, placeholders, weights, taught := ops.buffer(*teacher.shape))
        subtract(ops, errors, taught, errors)


def neighbour_distance(rows: Array) -> float:
    """The median distance from each distinct row to its nearest neighbour, or 0 if they are all alike."""
    lengths = np.vecdot(centred := rows - rows.mean(axis=0, dtype=float), centred)
    blocks = np.array_split(np.arange(len(rows)), len(rows) // 64 + 1)
    squares = (lengths + lengths[block, None] - 2 * centred[block] @ centred.T for block in blocks)
    nearest = np.hstack([each.min(axis=1, where=each > 1e-9 * lengths.max(), initial=np.inf) for each in squares])
    return float(np.median(nearest) ** 0.5) if np.isfinite(nearest).all() else 0.0
