"""The algorithms on the real back end, against finite differences and exact enumeration."""

import itertools
from functools import partial

import numpy as np
import pytest
from scipy.special import expit
from specification import NumPyBackend

from skdeep.algorithms.backprop import Backprop, Head, Objective
from skdeep.algorithms.inputs import Inputs
from skdeep.algorithms.layers import SCALE_PACE, Dense, Periodic, Scale
from skdeep.backends.cpu import CPU
from skdeep.backends.operations import (
    EMBEDDING_SIZE,
    WAVES,
    Activation,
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
        return backprop.mean_loss(rows)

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
