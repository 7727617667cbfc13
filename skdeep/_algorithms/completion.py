"""Complete rows with a decoder: draw codes that could explain the known cells, and average what they decode to.

Codes and the decoder's errors are taken to be normal. With a linear decoder this is probabilistic PCA's answer.
The likeliest code alone would be overconfident: where the known cells say little, it does worse than the column means.
"""

from collections.abc import Sequence
from functools import partial
from typing import TypedDict

import numpy as np

from skdeep._algorithms.arithmetic import multiply, subtract
from skdeep._algorithms.backprop import forward_pass
from skdeep._algorithms.inference import evaluate, noise_streams, outputs
from skdeep._algorithms.inputs import Inputs
from skdeep._algorithms.layers import Dense
from skdeep._algorithms.normal import Moments
from skdeep._backends import Array, Backend, Operations, Parameter

#: The distribution stands for about this many of the latest rows.
MEMORY_ROWS = 512
_MOST_AXES = 128
#: The cells' errors are correlated and were measured on training rows, so each cell says less than it seems to.
_VARIANCE_FACTOR = 2.0
_RATE, _MOMENTUM = 0.15, 0.85
#: Neighbouring steps are too alike for each to be worth decoding.
_THINNING = 3
#: The random streams that are shared out among the rows.
_STREAMS = 64


class CodeDistribution(TypedDict):
    """How the training rows lie in the code, and around their reconstructions."""

    center: Array
    #: A row for each principal axis of the codes, as long as their standard deviation along it.
    axes: Array
    squared_errors: Array


def measure_codes(codes: Array, errors: Array, before: CodeDistribution | None) -> CodeDistribution:
    share = min(len(codes) / MEMORY_ROWS, 1) if before else 1
    center, squares = codes.mean(axis=0), np.square(errors, dtype=float).mean(axis=0)
    deviations = [(codes - center) * (share / len(codes)) ** 0.5]
    if before:
        deviations += [before["axes"] * (1 - share) ** 0.5, (center - before["center"]) * (share - share**2) ** 0.5]
        center = share * center + (1 - share) * before["center"]
        squares = share * squares + (1 - share) * before["squared_errors"]
    _, lengths, directions = np.linalg.svd(np.vstack(deviations), full_matrices=False)
    axes = (lengths[:, None] * directions)[:_MOST_AXES].copy()
    return CodeDistribution(center=center, axes=axes, squared_errors=squares)


def complete(
    backend: Backend, decoder: Sequence[Dense], codes: CodeDistribution, n_steps: int, given: Array
) -> Moments:
    """NaN marks the unknown cells. Langevin dynamics move along the axes, where the codes are standard normal."""
    axes, center = (Parameter(np.array(each, np.float32, ndmin=2)) for each in (codes["axes"], codes["center"]))
    layers, n_axes = [Dense(axes, center), *decoder], len(axes.value)
    variances = _VARIANCE_FACTOR * (codes["squared_errors"] + codes["squared_errors"].mean() + 1e-4)
    evidence = np.nan_to_num(given), (~np.isnan(given) / variances).astype(np.float32)
    position = velocity = square = np.zeros((len(given), n_axes), np.float32)
    rng, kept = np.random.default_rng(0), range(n_steps - 1, n_steps // 4 - 1, -_THINNING)
    (means, squares), streams = np.zeros((2, *given.shape)), noise_streams(given, _STREAMS)
    for step in range(n_steps):
        gradient = position + evaluate(backend, partial(_error_gradient, layers), (position, *evidence), n_axes)
        square = square + max(1 / (step + 1), 0.05) * (gradient**2 - square)
        rate = _RATE / np.sqrt(square + 1)  # shorter steps along steep axes, as in RMSProp
        noise = rng.standard_normal((_STREAMS, n_axes), np.float32)[streams]
        velocity = _MOMENTUM * velocity - rate * gradient + np.sqrt(2 * (1 - _MOMENTUM) * rate) * noise
        position = position + velocity
        if step in kept:
            decoded = outputs(backend, Inputs(position, below=layers)).astype(float)
            means += decoded / len(kept)
            squares += decoded**2 / len(kept)
    return means, (squares - means**2).clip(0) + codes["squared_errors"]


def favour_surer(first: Moments, second: Moments) -> Moments:
    """Blend two estimates. They share their evidence, so the less sure one adds little."""
    share = second[1] ** 2 / (first[1] ** 2 + second[1] ** 2 + 1e-30)
    return second[0] + share * (first[0] - second[0]), second[1] + share * (first[1] - second[1])


def _error_gradient(layers: list[Dense], ops: Operations, position: Array, known: Array, precisions: Array) -> Array:
    tape = forward_pass(ops, [layer._replace(dropout=0.0) for layer in layers], position, linear_top=False)
    residuals = multiply(ops, subtract(ops, tape.outputs[-1], known), precisions)
    multiply(ops, tape.errors[-1], residuals, tape.errors[-1])
    errors = [multiply(ops, ops.constant(np.ones(position.shape)), 1.0), *tape.errors]
    for depth, layer in reversed(list(enumerate(layers))):
        layer.propagate(ops, errors[depth + 1], errors[depth])
    return errors[0]
