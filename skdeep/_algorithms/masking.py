"""Learn to fill in missing cells, by hiding known ones."""

from typing import Any

import numpy as np

from skdeep._algorithms.arithmetic import add, apply, copy, multiply, subtract
from skdeep._algorithms.backprop import Backprop, backward_pass, forward_pass
from skdeep._algorithms.sinks import Updater
from skdeep._backends import Activation, Array, Epilogue, Loss, Operations, Optimiser

#: Quantiles of the share of its cells that a row hides. Most hide few, and some nearly all.
_QUANTILES, _HIDDEN = (0, 0.88, 1), (0.05, 0.35, 0.95)
#: How much the cells that stay visible count in the loss. Copying them teaches the network to keep their detail.
_VISIBLE_WEIGHT = 0.3
#: The spread is this quantile of the absolute error, which for normal errors is their standard deviation.
_SPREAD_QUANTILE, _SPREAD_WEIGHT = 0.68, 0.1


def with_mask(given: Array) -> Array:
    """A network's input: the cells, with zero for NaN, and then a one for each NaN."""
    return np.ascontiguousarray(np.hstack([np.nan_to_num(given), np.isnan(given)]), np.float32)


class Masked(Backprop):
    """Its rows are `with_mask`. The network's outputs are each cell's mean, and then each cell's spread."""

    def __init__(self, *network: Any, origins: Array) -> None:
        """Columns that have one number in `origins` are hidden together."""
        super().__init__(*network)
        _, first, group = np.unique(origins, return_index=True, return_inverse=True)
        leaders = first[group]
        runs = np.split(np.arange(len(origins)), np.flatnonzero(np.diff(leaders)) + 1)
        self._followers = [(slice(run[0], run[-1] + 1), leaders[run[0]]) for run in runs if leaders[run[0]] < run[-1]]

    def learn(self, optimiser: Optimiser, ops: Operations, n: int) -> None:
        rows, width = self.inputs.gather(ops, ops.buffer(n, self.inputs.width)), self.inputs.width // 2
        known, x = _complement(ops, rows[:, width:]), ops.buffer(*rows.shape)
        visible = multiply(ops, self._draw_kept(ops, n, width), known)
        multiply(ops, rows[:, :width], visible, x[:, :width])
        copy(ops, _complement(ops, visible), x[:, width:])

        tape, weights = forward_pass(ops, self.layers, x), self.inputs.batch_weights(ops, n)
        (means, spreads), (mean_errors, spread_errors) = (np.hsplit(m, 2) for m in (tape.outputs[-1], tape.errors[-1]))
        errors, hidden = subtract(ops, means, self.targets(ops, n)), subtract(ops, known, visible)
        counted = multiply(ops, errors, add(ops, multiply(ops, visible, _VISIBLE_WEIGHT), hidden))
        ops.loss(Loss.SQUARED, counted, multiply(ops, counted, 0.0), weights, mean_errors, losses := ops.buffer(n, 1))
        ops.scatter(losses, self._losses)
        sizes = add(
            ops, *(apply(ops, each, Epilogue(Activation.RELU)) for each in (errors, multiply(ops, errors, -1.0)))
        )
        spread_weights = multiply(ops, weights, _SPREAD_WEIGHT)
        ops.loss(Loss.PINBALL, spreads, sizes, spread_weights, spread_errors, ops.buffer(n, 1), _SPREAD_QUANTILE)
        multiply(ops, spread_errors, hidden, spread_errors)
        backward_pass(ops, tape, Updater(optimiser))

    def _draw_kept(self, ops: Operations, n: int, width: int) -> Array:
        chances = 1 - np.interp((np.arange(n) + 0.5) / n, _QUANTILES, _HIDDEN)
        draws, ones = ops.buffer(n, width), ops.constant(np.ones((n, width)))
        apply(ops, ops.constant(np.tile(chances[:, None], width)), Epilogue(samples=draws), draws)
        kept = copy(ops, draws, ops.buffer(n, width))
        for run, leader in self._followers:
            multiply(ops, ones[:, run], draws[:, leader : leader + 1], kept[:, run])
        return kept


def _complement(ops: Operations, flags: Array) -> Array:
    return subtract(ops, ops.constant(np.ones(flags.shape)), flags)
