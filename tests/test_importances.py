"""`feature_importances_` ranks the user's own columns."""

from functools import partial

import numpy as np
import pytest
from conftest import EVERY
from helpers import orders
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.feature_selection import RFE, SelectFromModel

from skdeep import DeepMLPClassifier, DeepMLPRegressor, plot
from skdeep._algorithms import Inputs, evaluate, outputs
from skdeep._algorithms.backprop import input_gradient
from skdeep._backends.cpu import CPU

SMALL = {"hidden_layer_sizes": (32, 32), "max_iter": 25, "random_state": 0}


@pytest.mark.parametrize("name", [name for name, model in EVERY.items() if is_classifier(model)])
def test_each_kind_of_network_has_its_input_gradient(name, blobs, rng):
    model = clone(EVERY[name]).set_params(dropout=0.0, early_stopping=False)
    model.set_params(**{"numeric_embedding": None} if hasattr(model, "numeric_embedding") else {}).fit(*blobs)
    model.coefs_ = [rng.normal(size=each.shape) for each in model.coefs_]  # a brief fit leaves slopes near zero
    (layers, *_), x, d = model._member_layers(), rng.normal(size=(20, 6)), rng.normal(size=(20, 3))

    def total(x):
        return (outputs(CPU(), Inputs(np.float32(x), below=layers)) * d).sum(axis=1)

    expected = np.transpose([(total(x + step) - total(x - step)) / 2e-3 for step in 1e-3 * np.eye(6)])
    errors = abs(evaluate(CPU(), partial(input_gradient, layers), [x, d], 6) - expected)
    assert np.quantile(errors, 0.95) < 0.02 * abs(expected).mean()  # a step may cross a kink
    assert model.feature_importances_.sum() == pytest.approx(1)


def test_importances_follow_the_size_of_each_effect(rng):
    X = rng.normal(size=(2000, 5))
    y = 3 * X[:, 0] + 2 * X[:, 1] + X[:, 2] + 0.1 * rng.normal(size=2000)
    model = DeepMLPRegressor(**SMALL).fit(X * [1e-3, 1, 1e3, 1, 1], y)
    assert_allclose(model.feature_importances_, np.array([3, 2, 1, 0, 0]) / 6, atol=0.04)


def test_every_kind_of_column_gets_one_value_and_a_bar():
    X, y = orders(1500)
    X = X.rename(columns={"size": "$size$"})
    model = DeepMLPRegressor(**SMALL, column_types={"id": "ignore"}).fit(X, y)
    display = plot.feature_importances(model)
    assert display.values_ == dict(zip(X, model.feature_importances_, strict=True))
    assert list(display.values_)[-2:] == ["weight", "id"]
    assert display.values_["id"] == 0
    assert r"\$size\$" in [label.get_text() for label in display.ax_.get_yticklabels()]


@pytest.mark.parametrize("selector", [partial(RFE, n_features_to_select=3, step=5), partial(SelectFromModel)])
def test_selectors_keep_columns_that_matter_only_together_or_not_linearly(selector, rng):
    X = rng.normal(size=(1500, 12))
    y = X[:, 3] * X[:, 7] + np.cos(2 * X[:, 9]) > 0
    assert selector(DeepMLPClassifier(**SMALL, n_members=3)).fit(X, y).get_support(indices=True).tolist() == [3, 7, 9]


def test_rare_words_of_a_wide_sparse_table_are_ranked(rng):
    X = sparse.random_array((3000, 2000), density=0.01, format="csr", rng=rng).ceil()
    model = DeepMLPRegressor(16, n_members=1, max_iter=5, random_state=0).fit(X, X[:, :20].sum(axis=1))
    assert set(np.argsort(model.feature_importances_)[-20:]) == set(range(20))


def test_a_stream_has_importances_too(rng):
    model = DeepMLPRegressor(16, random_state=0)
    for X in rng.normal(size=(30, 100, 4)):
        model.partial_fit(X, X[:, 2])
    assert model.feature_importances_[2] > 0.7
