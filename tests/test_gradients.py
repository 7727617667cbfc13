"""The algorithms on the real back end, against finite differences and exact enumeration."""

import itertools
from functools import partial

import numpy as np
import pytest
from scipy.special import expit
from specification import NumPyBackend

from skdeep._algorithms import consistency, convolution, penalties
from skdeep._algorithms.backprop import Augmented, Backprop, Head, Objective, backward_pass, forward_pass
from skdeep._algorithms.inputs import Inputs
from skdeep._algorithms.layers import SCALE_RATE, Dense, PeriodicEmbedding, Scale
from skdeep._algorithms.sinks import Accumulator, Updater
from skdeep._backends.cpu import CPU, chunks
from skdeep._backends.operations import (
    EMBEDDING_SIZE,
    WAVES,
    Activation,
    Distribution,
    Epoch,
    Loss,
    Optimiser,
    Parameter,
    Solver,
    Window,
)

SGD = Optimiser(Solver.SGD)
N = 7
WEIGHTS = np.linspace(0.5, 1.5, N)


def random(seed, *shapes):
    rng = np.random.default_rng(seed)
    return [rng.normal(0, 0.7, shape).astype("f4") for shape in shapes]


def check_gradient(arrays, arrange, X, objective, rate_scales=None, rule=Backprop, penalty=None):
    """One step of SGD at rate 1 moves each array by its gradient. Dropout's masks are fixed by the seed."""
    inputs, rows = Inputs(X, np.float32([*WEIGHTS, *[1] * (len(X) - N)])[:, None]), np.arange(N)

    def step(backend, arrays, rate):
        backprop = rule(inputs, arrange(*map(Parameter, arrays)), objective, rows)
        backprop._losses = backprop._losses.astype(arrays[0].dtype)
        backend.compile(partial(backprop.learn, SGD))(backprop.extend(Epoch(rows, N, np.array([rate]))))
        return backprop.total_loss(Epoch(rows, len(rows), np.zeros(1))) / len(rows) + (
            penalty(*arrays) if penalty else 0
        )

    moved, exact = [array.copy() for array in arrays], [array.astype(float) for array in arrays]
    step(CPU(), moved, 1.0)
    for array, before, after, rate_scale in zip(exact, arrays, moved, rate_scales or itertools.repeat(1), strict=False):
        for index in list(np.ndindex(array.shape))[:: array.size // 25 + 1]:
            losses = []
            for change in 1e-6, -2e-6, 1e-6:
                array[index] += change
                losses.append(step(NumPyBackend(), exact, 0.0))
            assert (before - after)[index] / rate_scale == pytest.approx(
                (losses[0] - losses[1]) / 2e-6, rel=1e-3, abs=1e-4
            )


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
        return [PeriodicEmbedding(waves, 3), Scale(factors), Dense(*p)]

    check_gradient(
        arrays,
        arrange,
        X,
        Objective([Head(loss, option=1.3 if loss == Loss.TWEEDIE else 0.3)], abs(y)),
        rate_scales=[1, SCALE_RATE, 1, 1],
    )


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


@pytest.mark.parametrize("patch_values", [700, 10**6], ids=["in parts", "whole"])
def test_two_convolutions_with_dropout_on_shifted_images(patch_values, monkeypatch):
    monkeypatch.setattr(chunks, "_PART_VALUES", patch_values)
    monkeypatch.setattr(chunks, "_CHUNKS", 2)
    X, *arrays = random(6, (N, 5 * 4 * 2), (3, 3 * 2 * 2), (1, 3), (2, 3 * 3 * 3), (1, 2), (3 * 1 * 2, 3), (1, 3))

    def arrange(*p):
        return [
            convolution.Convolution(*p[:2], Window(5, 4, 2, 3, 2), (2, 2), Activation.TANH),
            convolution.Convolution(*p[2:4], Window(3, 2, 3, 3, 3), (1, 2), Activation.RELU, 0.25),
            Dense(*p[4:]),
        ]

    objective = Objective([Head(Loss.SOFTMAX)], np.float32(np.arange(N) % 3)[:, None])
    check_gradient(arrays, arrange, X, objective, rule=partial(Augmented, window=Window(5, 4, 2, 3, 1), flip=True))


def test_an_accumulator_adds_up_the_gradients_that_an_updater_would_apply():
    X, y, *arrays = random(7, (N, 6), (N, 6), (1, 3), (1, 1), (1, 6), (6, 4), (1, 4), (1, 6))

    def run(make_sink, passes):
        filters, bias, factors, weights, *biases = parameters = [Parameter(array.astype(float)) for array in arrays]
        layers = [
            convolution.Convolution(filters, bias, Window(1, 6, 1, 1, 3), (1, 1), Activation.IDENTITY),
            Scale(factors),
            Dense(weights, biases[0], Activation.TANH),
            Dense(weights, biases[1], tied=True),
        ]
        sink = make_sink()

        def step(ops, n):
            for rows in passes:
                tape = forward_pass(ops, layers, X[rows])
                tape.errors[-1][...] = tape.outputs[-1] - y[rows]
                backward_pass(ops, tape, sink)

        NumPyBackend().compile(step)(Epoch(np.arange(N), N, np.ones(1)))
        return parameters, sink

    moved, _ = run(partial(Updater, SGD), [slice(None)])
    unmoved, accumulator = run(Accumulator, [slice(3), slice(3, None)])
    for before, after, rate_scale in zip(unmoved, moved, [1, 1, SCALE_RATE, 1, 1, 1], strict=True):
        assert (before.value - after.value) / rate_scale == pytest.approx(accumulator.total(before) / N)


def autoencoder(W, b, V, c):
    return [Dense(W, b, Activation.LOGISTIC), Dense(V, c)]


def test_sparse_autoencoder_with_gaussian_noise():
    X, *arrays = random(3, (N, 5), (5, 3), (1, 3), (3, 5), (1, 5))

    def penalty(W, b, *_):
        means = np.average(expit(X @ W + b), axis=0, weights=WEIGHTS)
        return penalties.SPARSITY_COST * ((means - 0.2) ** 2).sum() / (2 * 0.2 * 0.8)

    rule = partial(penalties.Penalised, sparsity=0.2, contraction=0)
    check_gradient(arrays, autoencoder, X, Objective([Head(Loss.SQUARED)]), rule=rule, penalty=penalty)
    check_gradient(arrays, autoencoder, X, Objective([Head(Loss.SQUARED)], corruption=0.5, noise=Distribution.GAUSSIAN))


def test_contraction_descends_the_norm_of_a_deep_encoders_jacobian(monkeypatch):
    monkeypatch.setattr(penalties, "STEP_SIZE", 0.01)  # the usual steps are long enough to see some curvature
    x, *arrays = random(4, (1, 3), (3, 4), (1, 4), (4, 2), (1, 2), (2, 4), (1, 4), (4, 3), (1, 3))
    rows, moved = np.zeros(200_000, int), []
    for contraction in 0, 2.0:
        p = [Parameter(array.copy()) for array in arrays]
        layers = [*(Dense(*p[i : i + 2], Activation.TANH) for i in (0, 2, 4)), Dense(*p[6:])]
        rule = penalties.Penalised(
            Inputs(x), layers, Objective([Head(Loss.SQUARED)]), rows, sparsity=None, contraction=contraction
        )
        CPU().compile(partial(rule.learn, SGD))(Epoch(rows, len(rows), np.ones(1)))
        moved.append(p[0].value)

    def norm(W):
        hidden = np.tanh(x @ W + arrays[1])
        code = np.tanh(hidden @ arrays[2] + arrays[3])
        return (((W * (1 - hidden**2)) @ arrays[2] * (1 - code**2)) ** 2).sum()

    derivative = [
        (norm(arrays[0] + step) - norm(arrays[0] - step)) / 2e-4 for step in 1e-4 * np.eye(12).reshape(12, 3, 4)
    ]
    assert np.ravel(moved[0] - moved[1]) == pytest.approx(
        2 * np.array(derivative), abs=0.04 * 2 * np.abs(derivative).max()
    )


def test_consistency_keeps_an_unlabelled_rows_prediction_under_the_worst_move():
    """With one logit, that move is along the weights, one way or the other. At a logit of 0, both cost the same."""
    X, *arrays = random(5, (N + 1, 3), (3, 1), (1, 1))
    X[-1] = arrays[1][0] = 0
    distances = np.sort(np.linalg.norm(X - X[:, None], axis=2))[:, 1]
    move = consistency.RADIUS * np.median(distances) * arrays[0].T / np.linalg.norm(arrays[0])
    objective = Objective([Head(Loss.SIGMOID)], np.float32(np.arange(N + 1) % 2)[:, None], 0.1)
    rule, bias = partial(consistency.Consistency, unlabeled=np.array([N]), cost=3.0), Parameter(arrays.pop())

    def penalty(W):
        return 3 * (np.logaddexp(0, move @ W) - move @ W / 2).item()

    check_gradient(arrays, lambda W: [Dense(W, Parameter(0 * bias.value))], X, objective, rule=rule, penalty=penalty)
