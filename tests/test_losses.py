"""Quantiles, the losses for amounts and outliers, and rows that are only partly labelled."""

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.base import clone
from sklearn.linear_model import TweedieRegressor

from skdeep import DBNRegressor, DeepMLPClassifier, DeepMLPRegressor, DeepStackingClassifier, compare
from skdeep.dask import DistributedEstimator

SMALL = {"hidden_layer_sizes": (32, 32), "max_iter": 25, "random_state": 0}
LEVELS = [0.05, 0.5, 0.95]


@pytest.mark.parametrize("kind", [DeepMLPRegressor, DBNRegressor])
def test_an_interval_covers_its_share_and_follows_the_noise(kind, rng):
    X = rng.normal(size=(8000, 3))
    y = np.sin(2 * X[:, 0]) + np.exp(X[:, 1] / 2) * rng.normal(size=8000)
    model = kind(loss="quantile", quantile=LEVELS, **SMALL).fit(X[:2000], y[:2000])
    low, _, high = model.predict(X[2000:]).T
    assert 0.87 < np.mean((low <= y[2000:]) & (y[2000:] <= high)) < 0.93
    assert np.corrcoef(high - low, np.exp(X[2000:, 1] / 2))[0, 1] > 0.8


def test_close_quantiles_never_cross_and_score_by_their_pinball_loss(blobs):
    (X, y), levels = blobs, [0.49, 0.5, 0.51]
    model = DeepMLPRegressor(8, loss="quantile", quantile=np.array(levels), max_iter=1, early_stopping=False).fit(X, y)
    predicted = model.partial_fit(X, y).predict(9 * X)
    assert (np.diff(predicted) >= 0).all()
    losses = [metrics.mean_pinball_loss(y, predicted[:, n], alpha=level) for n, level in enumerate(levels)]
    assert model.score(9 * X, y) == pytest.approx(-np.mean(losses))
    assert model.set_params(quantile=[0.5]).fit(X, y).predict(X).shape == (len(X), 1)


@pytest.mark.parametrize(
    ("options", "y", "message"),
    [
        ({"quantile": LEVELS}, [1, 2], "needs loss='quantile'"),
        ({"loss": "quantile", "quantile": [0.9, 0.1]}, [1, 2], "increasing list"),
        ({"loss": "quantile", "quantile": []}, [1, 2], "increasing list"),
        ({"loss": "quantile", "quantile": LEVELS}, [[1, 2], [3, 4]], "single target"),
        ({"loss": "gamma"}, [0, 2], "above zero"),
        ({"loss": "tweedie"}, [-1, 2], "not negative"),
        ({"loss": "tweedie", "power": 2}, [1, 2], "power"),
        ({}, [1, np.nan], "NaN"),
        ({}, [[1, np.nan], [2, np.nan]], "Target 1 of y is missing in every row"),
    ],
)
def test_targets_that_a_loss_cannot_take_are_refused(options, y, message):
    with pytest.raises(ValueError, match=message):
        DeepMLPRegressor(**options).fit([[0], [1]], y)


@pytest.mark.parametrize(("loss", "power"), [("gamma", 2), ("tweedie", 1.5)])
def test_amounts_are_predicted_better_than_by_a_linear_model_and_add_up(loss, power, rng):
    X = rng.normal(size=(6000, 3))
    mean = 500 * np.exp(X[:, 0] / 2 + np.cos(2 * X[:, 1]))
    y = rng.gamma(2, mean / 2) if loss == "gamma" else rng.gamma(rng.poisson(mean / 1000), 1000)
    models = DeepMLPRegressor(loss=loss, **SMALL), TweedieRegressor(power=power, alpha=0)
    ours, linear = (model.fit(X[:2000], y[:2000]).predict(X) for model in models)
    best, *errors = (metrics.mean_tweedie_deviance(y[2000:], p[2000:], power=power) for p in (mean, ours, linear))
    assert errors[0] - best < (errors[1] - best) / 3
    assert ours[:2000].sum() == pytest.approx(y[:2000].sum(), rel=0.01)


def test_the_huber_loss_ignores_gross_errors(rng):
    X = rng.normal(size=(1500, 3))
    truth = X[:, 0] + abs(X[:, 1])
    y = truth + 0.2 * rng.normal(size=1500) + 1000 * (rng.random(1500) < 0.03)
    assert DeepMLPRegressor(loss="huber", **SMALL).fit(X, y).score(X, truth) > 0.95


def two_tasks(rng, n=3000):
    """The second is like the first, but is labelled in few rows, and more often where it is large."""
    X = rng.normal(size=(n, 4))
    shared = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2]
    y = np.c_[shared, 10 + shared + X[:, 3] / 2] + 0.2 * rng.normal(size=(n, 2))
    return X, y, rng.random(n) < np.where(X[:, 3] > 0, 0.15, 0.05)


@pytest.mark.parametrize("on_dask", [False, True])
def test_a_rarely_labelled_target_gains_from_another(on_dask, rng):
    X, y, is_known = two_tasks(rng)
    partly, model = np.where(np.c_[np.ones(len(y)), is_known], y, np.nan), DeepMLPRegressor(**SMALL, n_members=2)
    alone = clone(model).fit(X[is_known], y[is_known, 1]).predict(X)
    if on_dask:
        lazy = DistributedEstimator(model, n_workers=1).fit(tables := da.from_array(X, (1000, -1)), partly)
        model = lazy.estimator_
        assert lazy.score(tables, partly) == pytest.approx(model.score(X, partly))
    errors = (model if on_dask else model.fit(X, partly)).predict(X) - y
    assert np.mean(errors[:, 1] ** 2) < 0.7 * np.mean((alone - y[:, 1]) ** 2)
    assert abs(errors[:, 1].mean()) < 0.1
    scores = [metrics.r2_score(y[rows, j], (errors + y)[rows, j]) for j, rows in enumerate([slice(None), is_known])]
    assert model.score(X, partly) == pytest.approx(np.mean(scores))


@pytest.mark.parametrize("loss", ["absolute_error", "huber", "poisson", "gamma"])
def test_every_loss_takes_missing_cells_beside_target_means(loss, rng):
    X, y, is_known = two_tasks(rng, 600)
    X, y = pd.DataFrame(X).assign(shop=[f"s{n % 50}" for n in range(600)]).rename(columns=str), np.exp(y / 4)
    y[~is_known, 1] = np.nan
    predicted = DeepMLPRegressor(loss=loss, **SMALL, n_members=2).fit(X, y).predict(X)
    assert_allclose(np.median(predicted, axis=0), np.nanmedian(y, axis=0), rtol=0.1)


def test_missing_labels_are_no_class_in_any_container(rng):
    X, y, is_known = two_tasks(rng, 1200)
    sizes = np.array(["low", "mid", "high"], object)[np.digitize(y[:, 1], [9.5, 10.5])]
    labels = {"sign": (y[:, 0] > 0).tolist(), "size": np.where(is_known, sizes, None).tolist()}
    model = DeepMLPClassifier(**SMALL, n_members=2, class_weight="balanced")
    first, second = (clone(model).fit(X, frame(labels)) for frame in (pd.DataFrame, pl.DataFrame))
    assert list(first.classes_[1]) == ["high", "low", "mid"]
    assert_array_equal(predicted := first.predict(X), second.predict(X))
    assert np.mean(predicted[:, 1] == sizes) > 0.6
    is_right = (predicted[:, 0] == labels["sign"]) & ((predicted[:, 1] == sizes) | ~is_known)
    assert first.score(X, pd.DataFrame(labels)) == pytest.approx(is_right.mean())


def test_a_partly_labelled_matrix_keeps_each_labels_rate(rng):
    X, y, _ = two_tasks(rng)
    truth = y > [0, 11]
    partly = np.where(rng.random(y.shape) < 0.5, truth, np.nan)
    probabilities = DeepMLPClassifier(**SMALL, n_members=2).fit(X, partly).predict_proba(X)
    assert_allclose(probabilities.mean(axis=0), truth.mean(axis=0), atol=0.02)
    with pytest.raises(ValueError, match="needs every label"):
        DeepStackingClassifier(4).fit(X, partly)


def test_a_chunk_may_lack_a_target_but_compare_needs_every_label(blobs):
    X, y = blobs
    labels, model = np.c_[y, np.full(len(y), None)], DeepMLPClassifier(4)
    assert model.partial_fit(X, labels, classes=[[0, 1, 2], ["a", "b"]]).predict(X).shape == (len(X), 2)
    with pytest.raises(ValueError, match="missing labels"):
        compare({"mlp": model}, X, np.c_[y, np.where(y, y, np.nan)])
