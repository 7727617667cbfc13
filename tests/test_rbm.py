"""Tiny RBMs against sums over their joint states. Continuous units are summed over a fine grid."""

import itertools
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logsumexp, softmax

from skdeep import RBMTransformer
from skdeep._algorithms.energy import contrastive
from skdeep._algorithms.energy.rbm import RBM, AnnealingPath
from skdeep._algorithms.energy.units import Units
from skdeep._algorithms.inputs import Inputs
from skdeep._backends.cpu import CPU
from skdeep._backends.operations import Distribution, Epoch, Optimiser, Parameter, Solver
from skdeep.preprocessing._marginals import Marginals

SGD, STEP = Optimiser(Solver.SGD), 0.25
#: Each kind of unit's values, and the logarithm of the weight of each.
VALUES = {
    "bernoulli": np.array([0.0, 1.0]),
    "gaussian": np.arange(-9, 9.1, 3 * STEP),
    "rectified": np.arange(STEP / 4, 8, STEP / 2),
}
DEVIATIONS = {"bernoulli": 1, "gaussian": 0.7}


def layer(kind, n, groups=(), deviation=1):
    """All the states of n plain units and some one-hot groups, and their log weights."""
    values = VALUES[kind] * deviation
    parts = [values[:, None]] * n + [np.eye(size + 1, size) for size in groups]
    states = np.array([np.concatenate(each) for each in itertools.product(*parts)])
    squares = (states[:, :n] ** 2).sum(axis=1) / deviation**2
    return states, n * np.log(values[1] - values[0]) - (kind != "bernoulli") * squares / 2


def log_weight(v, hidden, W, a, c):
    """Without the visible units' own measure."""
    h, measure = layer(hidden, W.shape[1])
    return v @ np.ravel(a) + logsumexp((v @ W + c) @ h.T + measure, axis=1)


class Tiny:
    """A fitted RBM with strong random weights, beside its exact distribution."""

    def __init__(self, visible="bernoulli", hidden="bernoulli", categories=False, n_hidden=2):
        rng, self.n = np.random.default_rng(0), 3 if visible == "bernoulli" else 2
        self.X = (rng.random((40, self.n)) < 0.4) * 1.0
        if categories:
            self.X = pd.DataFrame(self.X).add_prefix("x").assign(colour=rng.choice(["red", "green", "blue"], 40))
        self.deviation = DEVIATIONS[visible]
        self.rbm = RBMTransformer(n_hidden, visible=visible, hidden=hidden, deviation=DEVIATIONS["gaussian"])
        self.rbm.set_params(max_iter=1, random_state=0).fit(self.X)
        # The rows only give the machine its shape. Its Gaussian units are not to be taken for flags, or clipped.
        self.rbm._marginals, self.rbm.preprocessor_.encoder_.clip = Marginals(), lambda encoded: encoded
        size = 0.3 if "bernoulli" not in (visible, hidden) else 1.2 if visible == hidden else 0.7
        self.rbm.components_ = rng.normal(0, size * (2 / n_hidden) ** 0.5, self.rbm.components_.shape)
        self.rbm.intercept_hidden_ = rng.normal(0, 0.5, n_hidden)
        self.rbm.intercept_visible_[: self.n] = rng.normal(0, 0.5, self.n)
        self.states, measure = layer(visible, self.n, [3] * categories, self.deviation)
        self.log_partition = logsumexp(scores := self.log_weight(self.states) + measure)
        self.chances = softmax(scores)

    def log_weight(self, v):
        rbm = self.rbm
        return log_weight(v, rbm.hidden, rbm.components_.T, rbm.intercept_visible_, rbm.intercept_hidden_)

    def log_density(self, v):
        own = -(v[:, : self.n] ** 2).sum(axis=1) / 2 / self.deviation**2 if self.rbm.visible == "gaussian" else 0
        return self.log_weight(v) + own - self.log_partition

    def encoded(self, X=None):
        return self.rbm.preprocessor_.transform(self.X if X is None else X).astype(float)


KINDS = [
    ("bernoulli", "bernoulli", False),
    ("bernoulli", "bernoulli", True),
    ("bernoulli", "gaussian", True),
    ("bernoulli", "rectified", False),
    ("gaussian", "bernoulli", True),
    ("gaussian", "gaussian", False),
]


@pytest.fixture(params=KINDS, ids=str, scope="module")
def tiny(request):
    return Tiny(*request.param)


@pytest.mark.parametrize("method", ["auto", "forward", "reverse"])
def test_log_likelihood(tiny, method):
    exact = method == "auto" and "bernoulli" in (tiny.rbm.visible, tiny.rbm.hidden)
    estimate = tiny.rbm.log_likelihood(tiny.X, method=method, n_steps=1000)
    assert_allclose(estimate, tiny.log_density(tiny.encoded()), atol=3e-3 if exact else 0.05)
    assert_allclose(tiny.rbm.log_likelihood(tiny.X[::-1], method=method, n_steps=1000)[::-1], estimate, atol=1e-9)


def test_either_layer_can_be_enumerated():
    wide = Tiny(categories=True, n_hidden=7)
    assert_allclose(wide.rbm.log_likelihood(wide.X, method="exact"), wide.log_density(wide.encoded()), atol=1e-5)
    with pytest.raises(ValueError, match="few enough states"):
        RBMTransformer(50, max_iter=1).fit(np.eye(50)).log_likelihood(np.eye(50), method="exact")


def test_short_annealing_brackets_the_truth():
    X = np.random.default_rng(0).random((8, 60)).round().repeat(50, axis=0)
    rbm = RBMTransformer(12, algorithm="cd", random_state=0).fit(X)
    forward, exact, reverse = (
        rbm.log_likelihood(X, method=method, n_steps=10, n_chains=20).mean()
        for method in ("forward", "exact", "reverse")
    )
    assert forward > exact + 1 > reverse + 2


def test_free_energy(tiny):
    own = (
        (tiny.rbm.intercept_visible_[: tiny.n] ** 2).sum() * tiny.deviation**2 / 2
        if tiny.rbm.visible == "gaussian"
        else 0
    )
    expected = own - tiny.log_density(tiny.encoded()) - tiny.log_partition
    assert_allclose(tiny.rbm.free_energy(tiny.X), expected, atol=3e-3)


def test_score_samples_is_the_pseudo_likelihood(tiny):
    v, values, expected = tiny.encoded(), VALUES[tiny.rbm.visible] * tiny.deviation, 0
    options = [(slice(j, j + 1), values[:, None], values[1] - values[0]) for j in range(tiny.n)]
    for span, alternatives, spacing in options + [(slice(tiny.n, None), np.eye(4, 3), 1)] * (v.shape[1] > tiny.n):
        scores = []
        for alternative in alternatives:
            (changed := v.copy())[:, span] = alternative
            scores.append(tiny.log_density(changed))
        expected += tiny.log_density(v) - logsumexp(scores, axis=0, b=spacing)
    assert_allclose(tiny.rbm.score_samples(tiny.X), expected, atol=5e-3)
    assert tiny.rbm.score(tiny.X) == pytest.approx(expected.mean(), abs=5e-3)


@pytest.mark.parametrize("sampler", ["sample", "gibbs"])
def test_the_samplers_reach_the_models_distribution(tiny, sampler):
    if sampler == "sample":
        rows = tiny.rbm.sample(8000, n_steps=60)
    else:
        rows = tiny.rbm.gibbs(
            pd.concat([tiny.X] * 200) if hasattr(tiny.X, "iloc") else tiny.X.repeat(200, 0), 40, random_state=0
        )
    v, tolerance = tiny.encoded(rows), 0.02 if tiny.rbm.visible == "bernoulli" else 0.15
    assert_allclose(v.T @ v / len(v), (tiny.states.T * tiny.chances) @ tiny.states, atol=tolerance)
    if tiny.rbm.visible == "bernoulli":
        assert_allclose([(v == state).all(axis=1).mean() for state in tiny.states], tiny.chances, atol=0.015)


def test_sample_follows_the_models_seed_and_gibbs_does_not_repeat_itself():
    rbm, X = Tiny().rbm, np.zeros((200, 3))
    assert_array_equal(rbm.sample(200, n_steps=5), rbm.sample(200, n_steps=5))
    assert not np.array_equal(rbm.sample(200, n_steps=5), rbm.sample(200, n_steps=5, random_state=1))
    assert not np.array_equal(rbm.gibbs(X), rbm.gibbs(X))


@pytest.mark.parametrize("kind", [*KINDS, ("bernoulli", "bernoulli", True, 11)], ids=str)
def test_impute_gives_the_conditional_means(kind):
    tiny = Tiny(*kind)
    X = pd.DataFrame(tiny.X)[:8].copy()
    X.iloc[:, 0], X.iloc[4:, -1] = np.nan, None
    X = X if hasattr(tiny.X, "iloc") else X.to_numpy()
    filled = tiny.rbm.impute(X, n_steps=6000)
    assert_array_equal(tiny.rbm.impute(X[::-1], n_steps=6000)[::-1], filled)
    for number, (row, result) in enumerate(zip(tiny.encoded()[:8], tiny.encoded(filled), strict=True)):
        last = np.arange(len(row)) >= (tiny.n if len(row) > tiny.n else len(row) - 1)
        free = (np.arange(len(row)) == 0) | (last & (number >= 4))
        candidates = np.unique(np.where(free, tiny.states, row), axis=0)
        expected = softmax(tiny.log_density(candidates)) @ candidates
        assert_allclose(result[: tiny.n], expected[: tiny.n], atol=0.04)
        if len(row) > tiny.n:
            assert result[tiny.n :] @ expected[tiny.n :] > expected[tiny.n :].max() - 0.04


def one_update(arrays, X, weights, units, sampler, waits, **options):
    """The change in the parameters at rate 1. Persistent chains first mix while the rate is zero."""
    rbm, n = RBM(*(Parameter(array.copy()) for array in arrays), *units), len(X)
    means = np.full((1, X.shape[1]), 0.3, "f4"), np.full((1, rbm.shape[1]), 0.6, "f4")
    contrast = contrastive.ContrastiveUpdate(rbm, SGD, *means, **options)
    learn = CPU().compile(partial(contrastive.learn_rbm, contrast, Inputs(X, weights), sampler(rbm, n)))
    for step in range(waits + 1):
        learn(Epoch(np.arange(n), n, np.array([step == waits]), step))
    return [after.value - before for after, before in zip(rbm, arrays, strict=False)], means


SAMPLERS = {
    "cd": lambda rbm, n: partial(contrastive.divergence, rbm, 20),
    "pcd": lambda rbm, n: partial(contrastive.persistence, rbm, 1, np.zeros((n, rbm.shape[1]), "f4")),
    "tempering": lambda rbm, n: partial(
        contrastive.tempering,
        AnnealingPath(rbm, np.full((1, rbm.shape[0]), -0.5)),
        1,
        np.zeros((n * contrastive.TEMPERATURES, rbm.shape[1]), "f4"),
    ),
}


def exact_gradient(arrays, patterns, weights, states, hidden):
    def objective():
        return np.average(log_weight(patterns, hidden, *exact), weights=weights) - logsumexp(
            log_weight(states[0], hidden, *exact) + states[1]
        )

    exact, derivative = [array.astype(float) for array in arrays], [np.zeros(array.shape) for array in arrays]
    for array, slope in zip(exact, derivative, strict=True):
        for index in np.ndindex(array.shape):
            before = objective()
            array[index] += 1e-7
            slope[index] = (objective() - before) / 1e-7
    return derivative


@pytest.mark.parametrize(
    ("visible", "hidden", "groups", "sampler", "centered"),
    [
        ("bernoulli", "bernoulli", (), "cd", False),
        ("bernoulli", "bernoulli", (), "pcd", True),
        ("bernoulli", "rectified", (), "pcd", False),
        ("bernoulli", "gaussian", (2,), "cd", True),
        ("gaussian", "bernoulli", (2,), "pcd", False),
        ("gaussian", "bernoulli", (2,), "tempering", True),
    ],
)
def test_long_chains_give_the_exact_gradient(visible, hidden, groups, sampler, centered):
    rng, n = np.random.default_rng(3), 20_000
    arrays = [rng.normal(0, 0.6, shape).astype("f4") for shape in ((4, 2), (1, 4), (1, 2))]
    patterns, shares = (
        np.float32([[0, 0, 0, 1], [0, 1, 1, 0], [1, 1, 0, 0], [1, 0, 1, 0]]),
        np.float32([0.4, 0.8, 1.2, 1.6]),
    )
    deviation = DEVIATIONS[visible]
    units = Units(Distribution[visible.upper()], groups, deviation), Units(Distribution[hidden.upper()])
    X, weights = np.tile(patterns, (n // 4, 1)), np.tile(shares, n // 4)[:, None]
    moves, (mu, lam) = one_update(
        arrays, X, weights, units, SAMPLERS[sampler], 12 * (sampler != "cd"), centered=centered
    )

    W, a, c = exact_gradient(arrays, patterns, shares, layer(visible, 4 - sum(groups), groups, deviation), hidden)
    variances = np.where(np.arange(4) < 4 - sum(groups), deviation**2, 1)
    W = W - mu.T @ c - a.T @ lam if centered else W  # the gradient by the parameters of the centred energy
    W, a = W / variances[:, None], a / variances
    if centered:  # carried back to the plain ones
        a, c = a - lam @ W.T, c - mu @ W
    for move, expected in zip(moves, (W, a, c), strict=True):
        assert_allclose(move, expected, atol=0.025 / deviation**2)


def test_tempering_crosses_a_barrier_that_persistent_chains_do_not():
    # Two equal modes: all units off, where the chains start, and all on.
    arrays = [np.full((6, 4), 4, "f4"), np.full((1, 6), -8, "f4"), np.full((1, 4), -12, "f4")]
    X, units = np.zeros((600, 6), "f4"), (Units(), Units())
    stuck, mixed = (-one_update(arrays, X, None, units, SAMPLERS[name], 500)[0][1] for name in ("pcd", "tempering"))
    assert stuck.max() < 0.01
    assert_allclose(mixed, 0.5, atol=0.05)


def test_one_step_chains_give_the_enumerated_contrastive_divergence():
    rng, v = np.random.default_rng(4), np.float32([[1, 0, 1, 1]])
    W, a, c = arrays = [rng.normal(0, 0.7, shape).astype("f4") for shape in ((4, 3), (1, 4), (1, 3))]
    (hidden, _), (visible, _) = layer("bernoulli", 3), layer("bernoulli", 4)
    reached = softmax(hidden @ (v @ W + c)[0]) @ softmax((hidden @ W.T + a) @ visible.T, axis=1)
    expected = v.T @ expit(v @ W + c) - (visible.T * reached) @ expit(visible @ W + c)
    moves, _ = one_update(
        arrays, v.repeat(100_000, axis=0), None, (), lambda rbm, n: partial(contrastive.divergence, rbm, 1), 0
    )
    assert_allclose(moves[0], expected, atol=0.006)
