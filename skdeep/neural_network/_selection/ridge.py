"""Cross-validated ridge regression, by conjugate gradients on the engine: all folds and outputs at once."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from skdeep._algorithms import Dense, Inputs, in_order, outputs, reading
from skdeep._algorithms.arithmetic import multiply
from skdeep._backends import Array, Backend, Operations, Optimiser, Parameter, Solver, aligned_zeros
from skdeep._training import TrainingData, fixed
from skdeep.neural_network._selection.moments import Moments

#: The ratios of the noise's variance to the signal's that are tried.
_NOISE_RATIOS = np.logspace(2, -3, 11)
_TOLERANCE = 1e-3
#: The most iterations for each ratio. Words are nearly uncorrelated, and need fewer.
ITERATIONS, ITERATIONS_FOR_WORDS = 10, 4
#: A path ends when its held-out log likelihood is this far below its best.
_HOPELESS = 5.0
#: What each prior must gain over the one before it, in log likelihood.
_DOUBT = 1.5


class HeldOut(NamedTuple):
    """The validation rows of every fold but the last, which has none."""

    folds: Sequence[TrainingData]
    #: The response and the weights of all their rows. The weights add up to the number of independent rows.
    response: Array
    weights: Array


class Ridge(NamedTuple):
    #: The coefficients of the last fold.
    coef: Array
    #: The predictions for the held-out rows, less the response's mean.
    predictions: Array


def fit_ridge(
    backend: Backend,
    moments: Moments,
    held: HeldOut,
    priors: Sequence[Array],
    owners: Array,
    deadline: float | None,
    iterations: int = ITERATIONS,
) -> Ridge:
    """Average the solutions on each prior's path of penalties, weighted by their held-out likelihoods.

    A prior has a variance for each input and fold. Outputs that have one owner are judged together.
    """
    gram, sizes = gram_product(backend, moments), [len(fold.rows) for fold in held.folds]
    residuals = held.response - np.repeat(moments.response_means[:-1], sizes, axis=0)

    def predict(coefs: Array, fold: int) -> Array:
        layer = Dense(fixed(coefs), fixed(-(coefs * moments.powers[0, :, fold, None]).sum(axis=0)))
        return outputs(backend, held.folds[fold].inputs.through(layer), held.folds[fold].rows)

    def errors(predictions: Array) -> Array:
        return np.bincount(owners, np.einsum("i,ij->j", held.weights, (residuals - predictions) ** 2))[owners] + 1e-12

    coef, predictions = np.zeros((moments.inputs.width, len(owners))), np.zeros(residuals.shape)
    evidence, observations = np.full(len(owners), -np.inf), held.weights.sum() * np.sqrt(np.bincount(owners)[owners])
    for rank, prior in enumerate(priors):
        best = np.full(len(owners), -np.inf)
        for coefs in ridge_path(gram, moments, prior, _NOISE_RATIOS, iterations):
            guesses = np.vstack([predict(coefs[:, fold], fold) for fold in range(len(sizes))])
            likelihood = -observations / 2 * np.log(errors(guesses)) - _DOUBT * rank
            evidence, best = np.logaddexp(evidence, likelihood), np.maximum(best, likelihood)
            share = np.exp(likelihood - evidence)
            coef += share * (coefs[:, -1] - coef)
            predictions += share * (guesses - predictions)
            if (likelihood < best - _HOPELESS).all() or time.monotonic() > (deadline or math.inf):
                break
    return Ridge(coef, predictions)


def ridge_path(
    gram: Callable[[Array], Array],
    moments: Moments,
    prior: Array,
    noise_ratios: Iterable[float],
    iterations: int = ITERATIONS,
) -> Iterator[Array]:
    """Solve ``(gram + penalty) @ coefs = covariances`` for falling penalties, each time from the last solution."""
    variances, covariances = moments.variances[..., None], moments.covariances[0].astype(np.float32)
    prior = prior[..., None]
    unit = ((prior * variances).sum(axis=0) + 1e-12) / moments.sizes[:, None] / np.maximum(prior, 1e-12)
    coefs, unexplained = np.zeros_like(covariances), covariances
    for ratio in noise_ratios:
        penalty = (ratio * unit).astype(np.float32)
        preconditioner = ((variances > 0) / (variances + penalty)).astype(np.float32)
        enough = _TOLERANCE**2 * _dot(covariances, preconditioner * covariances)
        direction, before = np.zeros_like(coefs), np.ones_like(enough)
        for _ in range(iterations):
            descent = unexplained - penalty * coefs
            size = _dot(descent, steepest := preconditioner * descent)
            if (size <= enough).all():
                break
            size *= size > 1e-6 * enough  # a system that is solved would go on with nothing but rounding errors
            direction, before = steepest + _ratio(size, before) * direction, size
            change = gram(direction)
            step = _ratio(size, _dot(direction, change + penalty * direction))
            coefs, unexplained = coefs + step * direction, unexplained - step * change
        yield coefs


def gram_product(backend: Backend, moments: Moments) -> Callable[[Array], Array]:
    """A function that multiplies each fold's coefficients by the covariance matrix of its inputs."""
    shape, table, center = moments.covariances[0].shape, moments.inputs.table, moments.powers[0, ..., None]
    width = shape[1] * shape[2]
    weights, bias, sums = (Parameter(aligned_zeros((rows, width))) for rows in (shape[0], 1, shape[0]))

    def step(ops: Operations, n: int) -> None:
        x, shares = ops.batch(table), Inputs(moments.shares).gather(ops, ops.buffer(n, shape[1]))
        z = Dense(weights, bias).forward(ops, x, ops.buffer(n, width))
        for fold, part in enumerate(np.hsplit(z, shape[1])):
            multiply(ops, part, shares[:, fold : fold + 1], part)
        ops.learn(x, z, sums, Optimiser(Solver.SGD))

    # Unlike `gradient`, `learn` takes sparse rows. At these rates, each of its steps adds a batch's sums.
    epoch, run = in_order(moments.rows, max(width, shape[0] // 16)), reading(moments.inputs, backend).compile(step)
    epoch = epoch._replace(rates=-np.diff([*range(0, len(moments.rows), epoch.batch_size), len(moments.rows)]))

    def product(coefs: Array) -> Array:
        weights.value[...], sums.value[...] = coefs.reshape(-1, width), 0
        bias.value[...] = -np.einsum("ijk,ij->jk", coefs, center[..., 0].astype(np.float32)).ravel()
        run(epoch)
        return sums.value.reshape(shape)

    return product


def _dot(a: Array, b: Array) -> Array:
    return np.einsum("ijk,ijk->jk", a, b)


def _ratio(top: Array, bottom: Array) -> Array:
    """The quotient, or zero for a system that is solved already."""
    return np.divide(top, bottom, out=np.zeros_like(top), where=bottom > 1e-30)
