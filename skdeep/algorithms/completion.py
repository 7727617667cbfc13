"""Complete rows with a decoder: find the likeliest code given the known cells, and decode it.

Codes and the decoder's errors are taken to be normal. With a linear decoder this is probabilistic PCA's answer.
"""

from collections.abc import Sequence
from functools import partial as bind
from typing import TypedDict

import numpy as np

from skdeep.algorithms.arithmetic import multiply, subtract
from skdeep.algorithms.backprop import ascend
from skdeep.algorithms.inference import evaluate, outputs
from skdeep.algorithms.inputs import Inputs
from skdeep.algorithms.layers import Dense
from skdeep.backends.operations import Array, Backend, Operations, Parameter

#: A spread stands for about this many of the latest rows.
MEMORY_ROWS = 512
_MOST_AXES = 128
#: The cells' errors are correlated and were measured on training rows, so each cell says less than it seems to.
_CAUTION = 2.0
_RATE = 0.15


class Spread(TypedDict):
    """How the training rows lie in the code, and around their reconstructions."""

    center: Array
    #: A row for each principal axis of the codes, as long as their deviation along it.
    axes: Array
    squared_errors: Array


def measure_spread(codes: Array, errors: Array, before: Spread | None) -> Spread:
    share = min(len(codes) / MEMORY_ROWS, 1) if before else 1
    center, squares = codes.mean(axis=0), np.square(errors, dtype=float).mean(axis=0)
    deviations = [(codes - center) * (share / len(codes)) ** 0.5]
    if before:
        deviations += [before["axes"] * (1 - share) ** 0.5, (center - before["center"]) * (share - share**2) ** 0.5]
        center = share * center + (1 - share) * before["center"]
        squares = share * squares + (1 - share) * before["squared_errors"]
    _, lengths, directions = np.linalg.svd(np.vstack(deviations), full_matrices=False)
    return Spread(center=center, axes=(lengths[:, None] * directions)[:_MOST_AXES].copy(), squared_errors=squares)


def complete(backend: Backend, decoder: Sequence[Dense], spread: Spread, n_steps: int, given: Array) -> Array:
    """NaN marks the unknown cells. The search runs along the axes, where the codes are standard normal."""
    axes, center = (Parameter(np.array(each, np.float32, ndmin=2)) for each in (spread["axes"], spread["center"]))
    layers = [Dense(axes, center), *decoder]
    precisions = ~np.isnan(given) / (_CAUTION * (spread["squared_errors"] + spread["squared_errors"].mean() + 1e-4))
    position = mean = square = np.zeros((len(given), len(spread["axes"])), np.float32)
    for step in range(n_steps):
        tables = position, np.nan_to_num(given), precisions
        gradient = position + evaluate(backend, bind(_misfit_gradient, layers), tables, position.shape[1])
        mean, square = 0.8 * mean + 0.2 * gradient, 0.95 * square + 0.05 * gradient**2  # Adam, with a short memory
        position = position - _RATE * (1 - step / n_steps) * mean / np.sqrt(square + 1e-9)
    return outputs(backend, Inputs(position, below=layers))


def _misfit_gradient(
    layers: Sequence[Dense], ops: Operations, position: Array, known: Array, precisions: Array
) -> Array:
    trace = ascend(ops, [layer._replace(dropout=0.0) for layer in layers], position, linear_top=False)
    misfit = multiply(ops, subtract(ops, trace.outputs[-1], known), precisions)
    multiply(ops, trace.errors[-1], misfit, trace.errors[-1])
    errors = [multiply(ops, ops.constant(np.ones(position.shape)), 1.0), *trace.errors]
    for depth, layer in reversed(list(enumerate(layers))):
        layer.down(ops, errors[depth + 1], errors[depth])
    return errors[0]
