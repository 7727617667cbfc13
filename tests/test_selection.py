"""The parts that held-out rows steer, each against something independent."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge

from skdeep import DBNClassifier, DeepMLPClassifier, DeepMLPRegressor, DeepStackingClassifier
from skdeep._algorithms.backprop import Head, Objective
from skdeep._algorithms.inference import outputs
from skdeep._algorithms.inputs import Inputs
from skdeep._backends.cpu import CPU
from skdeep._backends.operations import Loss
from skdeep._base.validation import as_counts
from skdeep._training.data import INDEPENDENT, TrainingData
from skdeep._training.plan import Job
from skdeep._training.stopping import Average, EarlyStopping
from skdeep.neural_network._selection import ridge
from skdeep.neural_network._selection.blending import blend
from skdeep.neural_network._selection.duplicates import group_duplicates
from skdeep.neural_network._selection.links import Link
from skdeep.neural_network._selection.moments import measure
from skdeep.neural_network._selection.screening import screen
from skdeep.neural_network._selection.validation import absorb_gates
from skdeep.neural_network._trainer import gated_inputs
from skdeep.preprocessing._matrices import in_kernel_layout


def as_data(X, y, weights=None):
    table = in_kernel_layout(X.astype("f4"))
    inputs, rows = Inputs(table, None if weights is None else weights.astype("f4")[:, None]), np.arange(len(y))
    return TrainingData(inputs, rows, False, (), rows[:0], np.reshape(y, (len(y), -1)).astype("f4"))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_the_path_of_each_fold_is_ridge_regression(form, rng):
    X, weights = rng.random((1500, 12)) * (rng.random((1500, 12)) < 0.03), rng.random(1500)
    data = as_data(form(X), y := X @ rng.normal(size=(12, 2)) + 5, weights)
    folds = [data._replace(rows=rows) for rows in (np.arange(700), np.arange(300, 1500))]
    moments = measure(folds, data.targets.__getitem__)
    path = ridge.ridge_path(ridge.gram_product(CPU(), moments), moments, np.ones((12, 2)), ratios := [100, 1, 0.01])
    for ratio, coefs in zip(ratios, path, strict=True):
        for n, (_, rows, *_) in enumerate(folds):
            alpha = ratio * moments.variances[:, n].sum() / moments.sizes[n] * weights[rows].sum()
            assert_allclose(coefs[:, n], Ridge(alpha).fit(X[rows], y[rows], weights[rows]).coef_.T, atol=0.01)


@pytest.mark.parametrize("loss", Loss)
def test_a_links_loss_has_its_derivative_and_its_means_an_inverse(loss, rng):
    link, z = Link.of(Objective([Head(loss, option=1.3 if loss == Loss.TWEEDIE else 0.3)]), 3), rng.normal(size=(4, 3))
    y = link.expand(rng.integers(2, size=(4, 1 if loss == Loss.SOFTMAX else 3)))
    slopes = optimize.approx_fprime(z.ravel(), lambda z: link.loss(z.reshape(4, 3), y)[0].sum())
    assert_allclose(link.loss(z, y)[1].ravel(), slopes, atol=1e-5)
    if link.has_mean:
        assert_allclose(link.means(link.outputs(link.means(z))), link.means(z))


def test_least_squares_on_indicators_becomes_discriminant_analysis(rng):
    """The middle class is never the likeliest under least squares itself."""
    labels = rng.choice(3, 3000, p=[0.5, 0.2, 0.3])
    X, link = rng.normal(size=(3000, 2)) + 2 * labels[:, None], Link.of(Objective([Head(Loss.SOFTMAX)]), 3)
    shares = (y := link.expand(labels[:, None])).mean(axis=0)
    predictions = Ridge(1e-9).fit(X, y).predict(X) - shares
    changes, offsets = link.from_least_squares(predictions, shares, predictions / 3000**0.5)
    expected = LinearDiscriminantAnalysis().fit(X, labels).predict_proba(X)
    assert_allclose(link.means(changes + offsets + np.log(shares)), expected, atol=0.002)


def test_blending_recovers_the_weights_of_each_target(rng):
    network, linear = rng.normal(size=(2, 20_000, 2))
    y = [0.9, 0.0] * network + [0.2, 1.1] * linear + [0.5, -1] + rng.normal(size=network.shape)
    found = blend(Link.of(Objective([Head(Loss.SQUARED)]), 2), network, linear, np.zeros(2), y, np.ones(len(y)), 1)
    assert_allclose(found, [[0.9, 0.0], [0.2, 1.1], [0.5, -1]], atol=0.02)


@pytest.mark.parametrize(("useless", "least", "most"), [(3, 1, 1), (500, 0, 0.05)])
def test_screening_mutes_useless_columns_only_when_they_are_many(useless, least, most, rng):
    X = rng.normal(size=(600, 2 + useless))
    data = as_data(X, X[:, 0] + X[:, 1] ** 2 + rng.normal(size=600))
    gates = screen(CPU(), measure([data], data.targets.__getitem__), np.array([600])).gates[:, 0]
    assert_array_equal(gates[:2], 1)
    assert least <= np.median(gates[2:]) <= most


def test_screening_finds_a_column_that_a_stronger_one_hides(rng):
    X = rng.normal(size=(300, 1000))
    data = as_data(X, 10 * X[:, 0] + X[:, 1] + rng.normal(size=300))
    gates = screen(CPU(), measure([data], data.targets.__getitem__), np.array([300])).gates[:, 0]
    assert gates[1] > 0.9 > 0.2 > np.median(gates)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "model", [DeepMLPClassifier(8), DBNClassifier(8, pretrain_iter=1), DeepStackingClassifier((8, 8))], ids=str
)
def test_gates_become_part_of_the_weights(model, form, blobs, rng):
    model = clone(model).set_params(max_iter=2, early_stopping=False).fit(*blobs)
    inputs, member = model._inputs(form(blobs[0]))[0], model.members_[0]
    member["fixed"]["gates"] = rng.random(6, np.float32)
    gated = gated_inputs(Job(member, as_data(*blobs)._replace(inputs=inputs)))
    expected = outputs(CPU(), gated.through(*model._member_layers()[0]))
    absorb_gates(model._network, [member])
    assert_allclose(outputs(CPU(), inputs.through(*model._member_layers()[0])), expected, atol=1e-5)


@pytest.mark.parametrize(("columns", "rows", "copies"), [(3, 100, 6), (10, 2000, 3), (200, 60, 10)])
def test_near_copies_are_grouped(columns, rows, copies, rng):
    truth = rng.permutation(np.arange(rows).repeat(copies))
    X = rng.normal(size=(rows, columns))[truth] + 0.01 * rng.normal(size=(len(truth), columns))
    groups = group_duplicates(CPU(), as_data(X, truth % 2)).groups
    assert len(set(zip(truth, groups, strict=True))) == rows  # no set of copies is parted
    assert len(set(groups)) > 0.7 * rows


@pytest.mark.parametrize("columns", [2, 5, 30])
def test_random_rows_and_large_clusters_are_not_copies(columns, rng):
    X = rng.normal(size=(1000, columns)) + 100 * (np.arange(1000) % 4)[:, None]
    assert len(set(group_duplicates(CPU(), as_data(X, X[:, 0])).groups)) > 900


def test_equal_rows_are_copies_unless_their_targets_differ(rng):
    X = rng.normal(size=(50, 4)).repeat(2, axis=0)
    data = group_duplicates(CPU(), as_data(X, np.r_[0, 1, np.zeros(98)]))
    assert_array_equal(data.rows, [0, 1, *range(2, 100, 2)])
    assert_array_equal(data.groups[data.rows] == INDEPENDENT, data.rows < 2)
    assert_allclose(data.weights / data.weights[0], [1, 1, *[2] * 49])


def test_repeating_every_row_changes_no_prediction(rng):
    X, y = rng.random((80, 4)), rng.random(80)
    mlp = DeepMLPRegressor(8, max_iter=5, random_state=0)
    assert_allclose(clone(mlp).fit(np.tile(X, (7, 1)), np.tile(y, 7)).predict(X), mlp.fit(X, y).predict(X), atol=1e-6)


@pytest.mark.parametrize(
    ("weights", "counts"),
    [([30, 0, 50], [3, 0, 5]), ([0.2, 0.3, 0.5], [2, 3, 5]), ([2, 2, 0], None), ([1, np.pi, 2], None)],
)
def test_weights_are_read_as_counts_whatever_their_scale(weights, counts):
    assert_array_equal(as_counts(np.array(weights, float)), counts)


def test_the_average_favours_late_epochs():
    average = Average([weights := np.zeros(1)])
    for weights[0] in range(1, 101):
        average.update()
    average.swap()
    assert weights[0] == pytest.approx((8 * 100 + 1) / 9)  # the mean under weights that grow as the seventh power
    assert average.means[0] == 100


def test_a_later_epoch_is_kept_unless_the_rows_show_it_to_be_worse(rng):
    stopping, losses, noise = EarlyStopping(2, 0.0), rng.random(400), rng.normal(size=400)
    noise -= noise.mean()
    assert [stopping.prefers(each) for each in (losses, losses + noise + 0.01, losses + 0.01)] == [True, True, False]
    assert not stopping.is_stuck
    stopping.prefers(losses + noise + 0.1)
    assert stopping.is_stuck


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_training_goes_on_around_the_linear_path(form, rng):
    X = rng.normal(size=(1000, 60)) * (rng.random((1000, 60)) < 0.03)
    y = X.sum(axis=1) + 0.3 * rng.normal(size=1000)
    mlp = DeepMLPRegressor(16, numeric_embedding=None, max_iter=2, n_members=1, random_state=0).fit(form(X), y)
    plain = copy.deepcopy(mlp)
    plain.linear_coef_ = None
    assert plain.score(X, y) < 0.3 < 0.85 < mlp.score(X, y)
    for _ in range(5):
        mlp.partial_fit(form(X), y + 1)
    assert mlp.score(X, y + 1) > 0.85


def test_an_ensembles_tolerance_ends_at_half_as_many_epochs_again():
    stopping, curve = EarlyStopping(9, 0.04), [2, 1.5, 1.2, 1, 1.01, 1.01, 1.01]
    assert [stopping.prefers(np.full(10, loss)) for loss in curve] == [True] * 6 + [False]
