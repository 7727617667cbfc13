"""The algorithms on the real back end, against finite differences and exact enumeration."""

import itertools
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logsumexp, softmax
from specification import NumPyBackend

from skdeep.algorithms.backprop import Backprop, Head, Objective
from skdeep.algorithms.contrastive import RBM, ContrastiveDivergence
from skdeep.algorithms.inputs import Inputs
from skdeep.algorithms.layers import SCALE_PACE, Dense, Periodic, Scale
from skdeep.backends.cpu import CPU
from skdeep.backends.operations import (
    EMBEDDING_SIZE,
    WAVES,
    Activation,
    Distribution,
    Epoch,
    Loss,
    Optimiser,
    Parameter,
    Solver,
)

SGD = Optimiser(Solver.SGD)
N = 7


def random(seed, *shapes):
    rng = np.random.default_rng(seed)
    return [rng.normal(0, 0.7, shape).astype("f4") for shape in shapes]


def check_gradient(arrays, arrange, X, objective, paces=None):
    """One step of SGD at rate 1 moves each array by its gradient. Dropout's masks are fixed by the seed."""
    inputs, rows = Inputs(X, np.linspace(0.5, 1.5, N, dtype="f4")[:, None]), np.arange(N)

    def step(backend, arrays, rate):
        backprop = Backprop(inputs, arrange(*map(Parameter, arrays)), objective, rows)
        backprop._losses = backprop._losses.astype(arrays[0].dtype)
        backend.compile(partial(backprop.learn, SGD))(Epoch(rows, N, np.array([rate])))
        return backprop.mean_loss()

    moved, exact = [array.copy() for array in arrays], [array.astype(float) for array in arrays]
    step(CPU(), moved, 1.0)
    for array, before, after, pace in zip(exact, arrays, moved, paces or itertools.repeat(1), strict=False):
        for index in list(np.ndindex(array.shape))[:: array.size // 25 + 1]:
            losses = []
            for nudge in 1e-6, -2e-6, 1e-6:
                array[index] += nudge
                losses.append(step(NumPyBackend(), exact, 0.0))
            assert (before - after)[index] / pace == pytest.approx((losses[0] - losses[1]) / 2e-6, rel=1e-3, abs=1e-4)


@pytest.mark.parametrize("activation", Activation)
def test_classifier_with_dropout_and_two_heads(activation):
    X, *arrays = random(0, (N, 3), (3, 5), (1, 5), (5, 4), (1, 4), (4, 4), (1, 4))
    targets = np.float32([np.arange(N) % 3, np.arange(N) % 2]).T.copy()
    heads = [Head(Loss.SOFTMAX, slice(3), slice(1)), Head(Loss.SIGMOID, slice(3, 4), slice(1, 2))]

    def arrange(*p):
        return [Dense(*p[:2], activation, 0.25), Dense(*p[2:4], activation, 0.25), Dense(*p[4:])]

    check_gradient(arrays, arrange, X, Objective(heads, targets, 0.1))


@pytest.mark.parametrize("loss", [Loss.SQUARED, Loss.POISSON, Loss.PINBALL])
def test_regressor_with_an_embedding(loss):
    width = 3 + 2 * EMBEDDING_SIZE
    X, y, *arrays = random(1, (N, 3), (N, 2), ((2 + EMBEDDING_SIZE) * WAVES, 2), (1, width), (width, 2), (1, 2))
    arrays[2] /= 10

    def arrange(waves, factors, *p):
        return [Periodic(waves, 3), Scale(factors), Dense(*p)]

    check_gradient(arrays, arrange, X, Objective([Head(loss)], abs(y), 0.3), paces=[1, SCALE_PACE, 1, 1])


@pytest.mark.parametrize("loss", [Loss.SQUARED, Loss.SIGMOID])
def test_denoising_autoencoder_with_tied_weights(loss):
    X, *arrays = random(2, (N, 5), (5, 4), (4, 2), (1, 4), (1, 2), (1, 4), (1, 5))

    def arrange(outer, inner, *b):
        tanh = Activation.TANH
        return [
            Dense(outer, b[0], tanh),
            Dense(inner, b[1]),
            Dense(inner, b[2], tanh, tied=True),
            Dense(outer, b[3], tied=True),
        ]

    check_gradient(arrays, arrange, expit(X), Objective([Head(loss)], corruption=0.3))


def states(n):
    return np.array(list(itertools.product([0.0, 1.0], repeat=n)))


def log_likelihood(X, row_weights, visible, W, a, c):
    """The visible units are summed, or integrated, out of each hidden state."""
    hidden = states(W.shape[1])
    fields = hidden @ W.T + a
    if visible == Distribution.BERNOULLI:
        partition, own = logsumexp(hidden @ c[0] + np.logaddexp(0, fields).sum(axis=1)), X @ a[0]
    else:
        partition, own = logsumexp(hidden @ c[0] + (fields**2).sum(axis=1) / 2), X @ a[0] - (X**2).sum(axis=1) / 2
    return np.average(own + np.logaddexp(0, X @ W + c).sum(axis=1) - partition, weights=row_weights)


@pytest.mark.parametrize("persistent", [False, True])
@pytest.mark.parametrize("visible", Distribution)
def test_long_chains_give_the_exact_rbm_gradient(visible, persistent):
    arrays, n = random(3, (4, 3), (1, 4), (1, 3)), 100_000
    patterns, pattern_weights = states(4)[[1, 6, 7, 12]], np.array([0.4, 0.8, 1.2, 1.6])
    X, weights = np.tile(patterns, (n // 4, 1)).astype("f4"), np.tile(pattern_weights, n // 4).astype("f4")[:, None]
    moved = [array.copy() for array in arrays]
    chains = np.zeros((n, 3), "f4") if persistent else None
    algorithm = ContrastiveDivergence(
        RBM(*map(Parameter, moved), visible), Inputs(X, weights), 1 if persistent else 20, SGD, chains
    )
    learn, waits = CPU().compile(algorithm.learn), 20 if persistent else 0
    for step in range(waits + 1):  # persistent chains mix while the rate is zero
        learn(Epoch(np.arange(n), n, np.array([step == waits]), step))

    exact = [array.astype(float) for array in arrays]
    for array, before, after in zip(exact, arrays, moved, strict=True):
        for index in np.ndindex(array.shape):
            base = log_likelihood(patterns, pattern_weights, visible, *exact)
            array[index] += 1e-7
            slope = (log_likelihood(patterns, pattern_weights, visible, *exact) - base) / 1e-7
            assert (after - before)[index] == pytest.approx(slope, abs=0.015)


def test_one_step_chains_give_the_enumerated_contrastive_divergence():
    (W, a, c), v, n = random(4, (4, 3), (1, 4), (1, 3)), np.array([[1.0, 0, 1, 1]]), 100_000
    hidden, visible = states(3), states(4)
    reached = softmax(hidden @ (v @ W + c)[0]) @ softmax((hidden @ W.T + a) @ visible.T, axis=1)
    expected = v.T @ expit(v @ W + c) - (visible.T * reached) @ expit(visible @ W + c)
    rbm = RBM(Parameter(W.copy()), Parameter(a), Parameter(c), Distribution.BERNOULLI)
    algorithm = ContrastiveDivergence(rbm, Inputs(v.astype("f4")), 1, SGD, None)
    CPU().compile(algorithm.learn)(Epoch(np.zeros(n, int), n, np.ones(1)))
    assert_allclose(rbm.weights.value - W, expected, atol=0.006)
