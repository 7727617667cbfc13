"""Default models on noisy, rare, wide and repeated data: a quick corner of benchmarks/sweep.py."""

import tracemalloc

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit
from sklearn.base import clone
from sklearn.datasets import load_diabetes, load_digits, make_blobs, make_friedman1
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC

from skdeep import (
    ConvNetClassifier,
    DBNClassifier,
    DBNRegressor,
    DeepMLPClassifier,
    DeepMLPRegressor,
    DeepStackingClassifier,
)
from skdeep.dask import DistributedEstimator


class OnDask(DistributedEstimator):
    """It takes rows in memory."""

    def fit(self, X, y, sample_weight=None):
        lazy = dd.from_pandas(X, npartitions=3) if hasattr(X, "iloc") else da.from_array(X, (len(X) // 3 + 1, -1))
        return super().fit(lazy, y, sample_weight)


def kinds(mlp, dbn, *others):
    distributed = OnDask(mlp((64,), n_members=2, max_iter=15, random_state=0), n_workers=2, rounds_per_epoch=1)
    models = {"mlp": mlp(random_state=0), "single": mlp(n_members=1, random_state=0), "dbn": dbn(random_state=0)}
    return models | {"dask": distributed} | {type(model).__name__: model for model in others}


REGRESSORS = kinds(DeepMLPRegressor, DBNRegressor)
CLASSIFIERS = kinds(
    DeepMLPClassifier,
    DBNClassifier,
    DeepStackingClassifier((64, 64), random_state=0),
    ConvNetClassifier(n_filters=8, hidden_layer_sizes=32, random_state=0),
)


@pytest.fixture(params=REGRESSORS)
def regressor(request):
    return clone(REGRESSORS[request.param])


@pytest.fixture(params=CLASSIFIERS)
def classifier(request):
    return clone(CLASSIFIERS[request.param])


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def test_a_small_noisy_table_is_not_overfitted(regressor):
    X, y = load_diabetes(return_X_y=True)
    ridge = RidgeCV(np.logspace(-3, 2)).fit(X[:250], y[:250])
    assert regressor.fit(X[:250], y[:250]).score(X[250:], y[250:]) > ridge.score(X[250:], y[250:]) - 0.03


def test_pure_noise_gives_the_constant(classifier, rng):
    X, y = rng.normal(size=(3000, 30)), rng.random(3000) < 0.3
    ours = log_loss(y[800:], classifier.fit(X[:800], y[:800]).predict_proba(X[800:]))
    assert ours < 1.02 * log_loss(y[800:], np.full(2200, y[:800].mean()))


def test_rare_events_are_ranked_and_add_up(classifier, rng):
    X = rng.normal(size=(22_000, 10))
    y = rng.random(len(X)) < expit(X[:, 0] + 0.7 * X[:, 1] - 4.5)
    ours, linear = (m.fit(X[:2000], y[:2000]).predict_proba(X[2000:])[:, 1] for m in (classifier, LogisticRegression()))
    assert ours.mean() == pytest.approx(y[:2000].mean(), rel=0.1)
    assert roc_auc_score(y[2000:], ours) > roc_auc_score(y[2000:], linear) - 0.03


@pytest.mark.parametrize("columns", [1, 3], ids=["multiclass", "several"])
def test_weighted_probabilities_add_up_for_every_class(columns, rng):
    X, weights = rng.normal(size=(900, 5)), rng.lognormal(size=900)
    y = np.digitize(X[:, :columns] + rng.normal(size=(900, columns)), [1.5, 3])
    chances = DeepMLPClassifier((32,), random_state=0).fit(X, y.squeeze(), weights).predict_proba(X)
    for labels, each in zip(y.T, np.reshape(chances, (columns, 900, 3)), strict=True):
        assert_allclose(weights @ each, np.bincount(labels, weights), rtol=0.03)


def test_weighted_poisson_means_add_up(regressor, rng):
    X, weights = rng.normal(size=(800, 5)), rng.lognormal(size=800)
    y = rng.poisson(np.exp(X[:, 0] - 3))
    getattr(regressor, "estimator", regressor).set_params(loss="poisson")
    assert weights @ regressor.fit(X, y, weights).predict(X) == pytest.approx(weights @ y, rel=0.01)


def test_a_stream_puts_no_floor_under_a_rare_class(rng):
    X, model = rng.normal(size=(20_000, 3)), DeepMLPClassifier((16,), learning_rate=0.002, random_state=0)
    y = rng.random(len(X)) < 0.005
    for _ in range(10):
        model.partial_fit(X, y, classes=[False, True])
    assert model.predict_proba(X)[:, 1].mean() < 1.5 * y.mean()  # a smoothing of 0.03 would give four times


@pytest.mark.parametrize("jitter", [0, 0.05])
def test_copies_do_not_hide_overfitting(regressor, jitter, rng):
    X = rng.normal(size=(2200, 8))
    y, rows = X[:, 0] + rng.normal(size=2200), rng.permutation(np.arange(200).repeat(rng.integers(3, 8, 200)))
    regressor.fit(X[rows] + jitter * rng.normal(size=(len(rows), 8)), y[rows])
    assert regressor.score(X[200:], y[200:]) > RidgeCV().fit(X[:200], y[:200]).score(X[200:], y[200:]) - 0.04


def test_a_cluster_leaves_the_validation_rows_and_their_copies_out(rng, monkeypatch):
    monkeypatch.setattr("skdeep.dask.reading._MOST_SAMPLED", 1000)
    X, y = np.tile(rng.normal(size=(1000, 40)), (3, 1)), np.tile(rng.normal(size=1000), 3)
    model = OnDask(DeepMLPRegressor((128,), numeric_embedding=None, max_iter=8, batch_size=32, random_state=0))
    fitted = model.set_params(n_workers=1, estimator__n_members=1).fit(X, y).estimator_
    assert fitted.loss_curve_[-1] < 0.3 < 0.4 < -max(fitted.validation_scores_)


@pytest.mark.parametrize("name", ["mlp", "dbn", "dask"])
def test_a_table_of_counts_gives_the_model_of_its_rows(name, rng):
    """Two columns interact, so that the linear path is no help."""
    events = rng.binomial(60, rng.uniform(0.05, 0.95, 80)).clip(1, 59)
    cells = pd.DataFrame({"state": [f"s{n % 40}" for n in range(80)], "plan": ["a"] * 40 + ["b"] * 40})
    X = pd.concat([cells, cells], ignore_index=True)
    y, counts = pd.Series(np.arange(160) < 80), pd.Series(np.r_[events, 60 - events])
    chances = clone(CLASSIFIERS[name]).fit(X, y, counts).predict_proba(cells)[:, 1]
    assert abs(chances - events / 60).mean() < 0.06


def test_a_table_that_lists_every_case_is_learnt_by_heart(rng):
    X, y = np.tile(np.indices((5, 5)).reshape(2, -1).T, (20, 1)), np.tile(rng.integers(2, size=25), 20)
    assert DeepMLPClassifier(random_state=0).fit(X, y).score(X, y) == 1


def test_weights_do_not_make_an_identifier_a_category():
    X = pd.DataFrame({"name": [f"n{n}" for n in range(100)], "x": np.arange(100)})
    with pytest.warns(UserWarning, match="ignored as identifiers"):
        model = DeepMLPRegressor(4, max_iter=1).fit(X, X.x, np.resize([1, 10], 100))
    assert list(model.preprocessor_.get_feature_names_out()) == ["x"]


def test_useless_columns_cost_little():
    X, y = make_friedman1(1500, 1000, noise=0.5, random_state=0)
    few, *many = (
        DeepMLPRegressor(random_state=0).fit(X[:700, :n], y[:700]).score(X[700:, :n], y[700:]) for n in (5, 150, 1000)
    )
    assert min(many) > few - 0.1


def test_a_few_telling_columns_are_found_among_thousands(rng):
    X, y = rng.normal(size=(600, 3000)), rng.integers(2, size=600)
    X[:, :10] += y[:, None]
    assert DeepMLPClassifier((64,), random_state=0).fit(X[:100], y[:100]).score(X[100:], y[100:]) > 0.85


def test_members_and_epochs_fall_gradually_as_the_rows_grow(monkeypatch, rng):
    monkeypatch.setattr("skdeep.neural_network._mlp.BUDGET", 40 * 5 * 100 * 20)
    X = rng.normal(size=(400, 4))
    mlp = DeepMLPRegressor(4, numeric_embedding=None, max_iter=2)
    fits = [clone(mlp).fit(X[:n], X[:n, 0]) for n in (100, 101, 126, 167, 251)]
    assert [len(each.members_) for each in fits] == [5, 4, 3, 2, 1]
    assert all(len(each.validation_scores_) == 2 for each in fits)


def test_labels_are_predicted_in_blocks(rng):
    X, y = rng.normal(size=(10_000, 5)), np.arange(10_000) % 500
    model = DeepMLPClassifier(16, max_iter=1, random_state=0).fit(X[:1500], y[:1500])
    tracemalloc.start()
    labels, peak = model.predict(X), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60e6  # one float64 for each row, class and member would be 200 MB
    assert (labels[-700:] == model.predict_proba(X[-700:]).argmax(axis=1)).all()


@pytest.mark.parametrize("classes", [2, 50])
def test_clusters_are_not_taken_for_copies(classes):
    X, blob = make_blobs(3000, 10, centers=50, random_state=0)
    model = DeepMLPClassifier((64, 64), random_state=0).fit(X[:2000], blob[:2000] % classes)
    assert model.score(X[2000:], blob[2000:] % classes) > 0.97


def test_no_class_is_held_out_whole():
    X, y = load_digits(return_X_y=True)
    assert DeepMLPClassifier(32, random_state=0).fit(X[:10], y[:10]).score(X[:10], y[:10]) == 1
    assert DeepMLPClassifier(32, random_state=0).fit(X[::2], y[::2], groups=y[::2]).score(X[1::2], y[1::2]) > 0.93


@pytest.mark.parametrize("case", ["two groups", "three validation rows", "heavy rows"])
def test_scant_evidence_does_not_discard_the_network(case):
    X, y = make_friedman1(2000, noise=1, random_state=0)
    arguments = {
        "two groups": {"groups": np.arange(1000) % 2},
        "three validation rows": {"X_val": X[-3:], "y_val": y[-3:]},
        "heavy rows": {"sample_weight": np.r_[[200] * 3, np.ones(997)]},
    }[case]
    model = DeepMLPRegressor((32, 32), random_state=0).fit(X[:1000], y[:1000], **arguments)
    assert model.score(X[1000:], y[1000:]) > 0.85  # a linear model has 0.72


def test_proportions_serve_as_weights(rng):
    shares, X = rng.dirichlet(np.ones(3), 12), pd.DataFrame({"state": np.repeat(list("abcdefghijkl"), 3)})
    model = DeepMLPClassifier((32, 32), random_state=0).fit(X, np.tile(range(3), 12), shares.ravel())
    assert_allclose(model.predict_proba(X[::3]), shares, atol=0.06)


def test_a_warm_start_matches_the_totals_again(rng):
    X, model = rng.normal(size=(2000, 5)), DeepMLPClassifier(16, max_iter=3, warm_start=True, random_state=0)
    for rate in 0.05, 0.02:
        y = rng.random(2000) < rate
        assert model.fit(X, y).predict_proba(X)[:, 1].sum() == pytest.approx(y.sum(), rel=0.01)


def test_a_quantile_covers_its_share_of_new_rows(rng):
    X = rng.normal(size=(5000, 10))
    y = X[:, 0] + rng.standard_t(2, 5000)
    model = DeepMLPRegressor((64, 64), loss="quantile", quantile=0.9, random_state=0).fit(X[:1000], y[:1000])
    assert (y[1000:] < model.predict(X[1000:])).mean() == pytest.approx(0.9, abs=0.025)


def documents(n, rng):
    """TF-IDF of words by Zipf's law, of which each of four topics favours some."""
    y, favoured = rng.integers(4, size=n), np.exp(0.6 * rng.normal(size=(4, 3000)))
    rates = favoured[y] * 8 / (10 + np.arange(3000)) * rng.lognormal(0, 0.6, (n, 1))
    return TfidfTransformer().fit_transform(sparse.csr_array(rng.poisson(rates))), y


def test_a_bag_of_words_gets_one_small_network_that_matches_a_linear_model(rng):
    X, y = documents(2400, rng)
    mlp = DeepMLPClassifier(random_state=0).fit(X[:1200], y[:1200])
    assert (mlp.settings_["hidden_layer_sizes"], mlp.settings_["n_members"]) == ((128,), 1)
    assert mlp.score(X[1200:], y[1200:]) >= LinearSVC().fit(X[:1200], y[:1200]).score(X[1200:], y[1200:]) - 0.01


@pytest.mark.parametrize("kind", ["words", "dense words", "one-hot", "measurements"])
def test_other_sparse_tables_are_not_taken_for_words(kind, rng):
    X, y = documents(300, rng)
    X = {
        "words": X,
        "dense words": X.toarray(),
        "one-hot": OneHotEncoder().fit_transform(rng.integers(200, size=(300, 12))),
        "measurements": sparse.hstack([rng.random((300, 2)), X], "csr"),
    }[kind]
    mlp = DeepMLPClassifier(max_iter=1, n_members=1, early_stopping=False).fit(X, y)
    assert (mlp.settings_["hidden_layer_sizes"] == (128,)) == kind.endswith("words")
