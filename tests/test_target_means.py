"""High-cardinality columns are learnt from, and their targets never leak."""

import pickle
from functools import partial

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss, r2_score
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline

from skdeep import DBNRegressor, DeepMLPClassifier, DeepMLPRegressor, compare
from skdeep._base import FitArguments
from skdeep._base.reading import read_in_memory
from skdeep.comparison.preprocessing import PreprocessingSteps
from skdeep.dask import DistributedEstimator, reading
from skdeep.preprocessing._matrices import dense

SMALL = {"hidden_layer_sizes": (32,), "max_iter": 20, "random_state": 0}


def shops(n, n_shops, effect=1.0, spell="s{}".format):
    """The target is a shop's effect, plus x, plus noise of 0.5."""
    rng = np.random.default_rng(0)
    codes, x = rng.integers(n_shops, size=n), rng.normal(size=n)
    y = effect * rng.normal(size=n_shops)[codes] + x + 0.5 * rng.normal(size=n)
    return pd.DataFrame({"shop": list(map(spell, codes)), "x": x}), y


@pytest.mark.parametrize("spell", ["s{}", "{:05d}", "{}"])
@pytest.mark.parametrize("kind", [DeepMLPRegressor, DBNRegressor])
def test_every_category_is_learnt_from(kind, spell):
    X, y = shops(6000, 600, effect=3, spell=spell.format)
    means = (y - X.x)[:5000].groupby(X.shop).mean()
    best = r2_score(y[5000:], X.x[5000:] + X.shop[5000:].map(means).fillna(0))
    assert kind(**SMALL).fit(X[:5000], y[:5000]).score(X[5000:], y[5000:]) > best - 0.04


@pytest.mark.parametrize("first", [1, 20])
def test_a_short_first_chunk_does_not_get_later_identifiers_stored(first):
    X, y = shops(300, 10)
    X["client"] = [f"first-{n}" if n < first else f"later-{n}" for n in range(300)]
    model = DeepMLPRegressor(4).partial_fit(X[:first], y[:first]).partial_fit(X[first:], y[first:])
    assert b"later-" not in pickle.dumps(model)


def test_the_means_are_those_of_pandas():
    X, y = shops(1000, 100)
    preprocessor = DeepMLPClassifier(4, max_iter=1).fit(X, y := y > 0).preprocessor_
    groups, prior = pd.Series(y - y.mean()).groupby(X.shop), preprocessor.encoder_.target_means[0].prior_rows
    shrunk = groups.transform("sum") / (groups.transform("size") + prior) / np.sqrt(y.var() + 1 / 1000)
    expected = np.c_[2 * np.arcsinh(shrunk / 2), np.log1p(groups.transform("size")) / 2]
    assert_allclose(dense(preprocessor.transform(X))[:, :2], expected, atol=1e-5)


@pytest.mark.parametrize("effect", [0.5, 1, 2])
def test_the_shrinkage_is_the_ratio_of_the_variances(effect):
    (means,) = (
        DeepMLPRegressor(4, max_iter=1, n_members=1)
        .fit(*shops(10_000, 1000, effect))
        .preprocessor_.encoder_.target_means
    )
    assert means.prior_rows == pytest.approx(1.25 / effect**2, rel=0.3)


def test_common_categories_can_interact_with_other_columns():
    X, _ = shops(9000, 80)
    y = X.x * np.where(X.shop.str[1:].astype(int) % 2, 1, -1)
    assert DeepMLPRegressor(**SMALL, n_members=1).fit(X[:8000], y[:8000]).score(X[8000:], y[8000:]) > 0.9


@pytest.mark.parametrize("copies", ["none", "duplicates", "groups"])
def test_a_row_does_not_see_its_own_target_or_that_of_its_copies(copies):
    X, y = shops(2000, 700, effect=0)
    X, y, rows = X, y - X.x.to_numpy(), np.arange(2000).repeat(1 if copies == "none" else 3)
    X, y = (
        X.iloc[rows].assign(x=np.random.default_rng(0).random(len(rows))) if copies == "groups" else X.iloc[rows],
        y[rows],
    )
    model = DeepMLPRegressor()
    data = read_in_memory(model, FitArguments(X, y, groups=rows if copies == "groups" else None), first=True)
    means, leaky = dense(data.inputs.table)[data.rows, 0], dense(model.preprocessor_.transform(X))[:, 0]
    assert abs(np.corrcoef(means, data.targets[data.rows, 0])[0, 1]) < 0.06
    assert np.corrcoef(leaky, y)[0, 1] > 0.4


@pytest.mark.parametrize("n_shops", [40, 400, 2000])
def test_validation_is_not_flattered(n_shops):
    X, y = shops(4000, n_shops, effect=0)
    y, model = y - X.x.to_numpy(), DeepMLPRegressor(**SMALL | {"max_iter": 40}, validation_fraction=0.2)
    model.fit(X[:3000], y[:3000])
    useless = DeepMLPRegressor(**SMALL, validation_fraction=0.2).fit(X[["x"]][:3000], y[:3000])
    assert max(model.validation_scores_) < 0.98 * max(useless.validation_scores_)  # both are negative
    assert model.score(X[3000:], y[3000:]) > -0.01


def test_a_lone_category_and_its_table_of_counts_give_its_rates():
    rng = np.random.default_rng(0)
    codes, rates = rng.integers(400, size=16_000), rng.beta(1, 2, 400)
    X, y = pd.DataFrame({"shop": [f"s{n}" for n in codes]}), rng.random(16_000) < rates[codes]
    counts = X[:12_000].assign(y=y[:12_000]).value_counts().reset_index()
    model, best = DeepMLPClassifier(**SMALL | {"max_iter": 5}), log_loss(y[12_000:], rates[codes[12_000:]])
    for arguments in (X[:12_000], y[:12_000]), (counts[["shop"]], counts.y, counts["count"]):
        assert log_loss(y[12_000:], model.fit(*arguments).predict_proba(X[12_000:])) < best + 0.03


def test_a_category_may_decide_among_many_classes():
    codes = np.random.default_rng(0).integers(1000, size=8000)
    X, y = pd.DataFrame({"shop": [f"s{n}" for n in codes]}), codes % 50
    assert DeepMLPClassifier(**SMALL, n_members=1).fit(X[:7000], y[:7000]).score(X[7000:], y[7000:]) > 0.95


@pytest.mark.parametrize("how", ["epochs", "fit, then chunks", "warm start"])
def test_rows_that_come_again_do_not_leak(how):
    X, y = shops(7000, 4000, effect=0)
    model, rng = DeepMLPRegressor(**SMALL | {"max_iter": 4}, n_members=1, warm_start=True), np.random.default_rng(0)
    for epoch in range(4):
        if how == "warm start" or (how != "epochs" and not epoch):
            model.fit(X[:6000], y[:6000])
        else:
            for rows in rng.permutation(6000).reshape(-1, 500):
                model.partial_fit(X.iloc[rows], y[rows])
    assert model.score(X[6000:], y[6000:]) > 0.75  # the best is 0.8


def test_a_later_step_of_a_pipeline_gets_no_leak():
    X, y = shops(4000, 2000, effect=0.7)
    network = DeepMLPRegressor(**SMALL, n_members=1)
    alone = network.fit(X[:3000], y[:3000]).score(X[3000:], y[3000:])
    assert make_pipeline(network, Ridge()).fit(X[:3000], y[:3000]).score(X[3000:], y[3000:]) > alone - 0.02


def noise_in_triplicate():
    """Nothing predicts y, but each row comes three times."""
    X, y = shops(1500, 700, effect=0)
    rows = np.random.default_rng(0).permutation(np.arange(1500).repeat(3))
    return X.iloc[rows].reset_index(drop=True), (y - X.x.to_numpy())[rows]


@pytest.mark.parametrize("where", ["memory", "dask"])
def test_fit_transform_gives_away_no_target_of_a_row_or_its_duplicates(where):
    X, y = noise_in_triplicate()
    # Its features are a linear image of all the encoded columns, none of which is screened out.
    settings = {"activation": "identity", "numeric_embedding": None, "early_stopping": False}
    model = DeepMLPRegressor(64, max_iter=1, n_members=1, random_state=0, **settings)
    if where == "dask":
        lazy, model = dd.from_pandas(X.assign(y=y), npartitions=2), DistributedEstimator(model, n_workers=1)
        features = model.fit_transform(lazy[list(X)], lazy.y).compute()
    else:
        features = model.fit_transform(X, y)
    scores = partial(cross_val_score, Ridge(1e-3), y=y, groups=X.x, cv=GroupKFold())
    assert scores(features).mean() < 0
    assert scores(model.transform(X)).mean() > 0.2


def test_fit_transform_ignores_the_targets_of_rows_without_weight():
    (X, y), model = shops(900, 100), DeepMLPRegressor(4, max_iter=1, n_members=1, random_state=0)
    weights = np.arange(900) % 3
    features = model.fit_transform(X, y, sample_weight=weights)
    assert_allclose(model.fit_transform(X, np.where(weights, y, -y), sample_weight=weights), features, atol=1e-5)


def test_the_baselines_means_give_away_no_target_of_a_duplicate():
    X, y = noise_in_triplicate()
    derive = PreprocessingSteps().fit(X, classify=False).ordinal()[0]
    assert abs(np.corrcoef(derive.fit_transform(X, y)[:, 2], y)[0, 1]) < 0.06
    assert np.corrcoef(derive.transform(X)[:, 2], y)[0, 1] > 0.4


def test_one_off_values_among_categories_are_not_stored():
    X, y = shops(2000, 60)
    X.loc[300:, "shop"] = [f"private{n}" for n in range(1700)]
    model = DeepMLPRegressor(4, max_iter=1).fit(X, y)
    assert b"private" not in pickle.dumps(model)
    assert len(model.preprocessor_.encoder_.target_means[0].sums) > 50


def test_the_baselines_learn_from_large_categories():
    result = compare(DummyRegressor(), *shops(3000, 600, effect=3), cv=2, scoring="r2")
    assert result.summary.r2.nlargest(3).min() > 0.7


def test_a_failed_call_leaves_the_means_as_they_were():
    X, y = shops(600, 100)
    model = DeepMLPRegressor(4, max_iter=1).fit(X[:200], y[:200])
    twin, expected = pickle.loads(pickle.dumps(model)), model.predict(X)
    with pytest.raises(ValueError, match="must be below 1"):
        model.set_params(alpha=1e9).partial_fit(X[200:], y[200:])
    assert_array_equal(model.predict(X), expected)
    model.set_params(alpha="auto").partial_fit(X[200:], y[200:])
    assert_array_equal(model.predict(X), twin.partial_fit(X[200:], y[200:]).predict(X))


def test_held_out_and_unlabelled_rows_add_nothing():
    X, y = shops(900, 100)
    plain = DBNRegressor(4, max_iter=1, pretrain_iter=1).fit(X[:300], y[:300]).preprocessor_
    more = {"X_val": X[300:600], "y_val": y[300:600], "X_unlabeled": X[600:]}
    other = DBNRegressor(4, max_iter=1, pretrain_iter=1).fit(X[:300], y[:300], **more).preprocessor_
    assert_array_equal(other.encoder_.target_means[0].sums, plain.encoder_.target_means[0].sums)


@pytest.mark.parametrize("sampled", [2000, 10_000])
def test_dask_learns_every_category_without_a_leak(sampled, monkeypatch):
    for name in "SAMPLE_ROWS", "_MOST_SAMPLED":
        monkeypatch.setattr(reading, name, sampled)
    X, y = shops(7000, 1000, effect=2)
    lazy, model = dd.from_pandas(X.assign(y=y)[:6000], npartitions=3), DeepMLPRegressor(**SMALL, n_members=1)
    ours = DistributedEstimator(model, n_workers=1).fit(lazy[list(X)], lazy.y).estimator_
    model.fit(X[:6000], y[:6000])
    merged, whole = (each.preprocessor_.encoder_.target_means[0] for each in (ours, model))
    assert_allclose(merged.sums[merged.vocabulary.find(whole.vocabulary.keys)], whole.sums, atol=1e-4)
    assert ours.score(X[6000:], y[6000:]) > model.score(X[6000:], y[6000:]) - 0.03


def test_weights_that_follow_the_target_do_not_show_in_a_rows_own_features():
    X, y = shops(2000, 50)
    labels = y > 2
    flipped = np.r_[~labels[:1], labels[1:]]
    model, weights = DeepMLPClassifier(), [np.where(each, 9.5, 1) for each in (labels, flipped)]
    tables = [read_in_memory(model, FitArguments(X, labels, each), True).inputs.table for each in weights]
    column = list(model.preprocessor_.get_feature_names_out()).index("shop_frequency")
    assert_array_equal(*(dense(each)[:, column] for each in tables))
    assert np.ptp(dense(tables[0])[X.shop == X.shop[0], column]) == 0
