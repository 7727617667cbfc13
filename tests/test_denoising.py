"""The imputer and the outlier detector."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
import skops.io
from helpers import orders
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks
from test_cells import people, with_missing_values
from test_sklearn import expected_failures

from skdeep import AutoencoderImputer, AutoencoderOutlierDetector, DBNClassifier, DeepMLPClassifier, to_onnx
from skdeep._algorithms import Head, Inputs, Objective
from skdeep._algorithms.masking import Masked, with_mask
from skdeep._algorithms.normal import conditional_moments, fit_normal, update_normal
from skdeep._backends import Epoch, Loss
from skdeep._backends.cpu import CPU
from skdeep.dask import DistributedEstimator
from skdeep.search import search_space

QUICK = [kind((8,), max_iter=2, random_state=0) for kind in (AutoencoderImputer, AutoencoderOutlierDetector)]
imputer = partial(AutoencoderImputer, (64, 64), max_iter=60, n_members=2, random_state=0)
detector = partial(AutoencoderOutlierDetector, (48, 48), max_iter=60, random_state=0)


@pytest.fixture(params=QUICK, ids=lambda model: type(model).__name__)
def quick(request):
    return clone(request.param)


@pytest.mark.filterwarnings("default")
@estimator_checks.parametrize_with_checks(QUICK, expected_failed_checks=expected_failures)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    "check",
    [
        "check_dataframe_column_names_consistency",
        "check_transformer_get_feature_names_out_pandas",
        "check_get_feature_names_out_error",
        "check_set_output_transform_pandas",
        "check_global_output_transform_pandas",
        "check_set_output_transform_polars",
    ],
)
def test_feature_names_and_output_containers(quick, check):
    getattr(estimator_checks, check)(type(quick).__name__, quick)


def test_every_kind_of_column_survives_saving_and_any_number_of_threads(quick):
    X = with_missing_values(orders(200)[0].drop(columns="id"))
    expected = pd.DataFrame(quick.set_params(n_threads=1).fit_transform(X))
    trusted = ["skdeep.Preprocessor", f"skdeep.{type(quick).__name__}"]
    loaded = pickle.loads(pickle.dumps(quick)), skops.io.loads(skops.io.dumps(quick), trusted=trusted)
    for model in *loaded, clone(quick).set_params(n_threads=2).fit(X):
        pd.testing.assert_frame_equal(pd.DataFrame(model.transform(X)), expected, check_exact=True)


def test_sparse_rows_and_rows_without_weight_change_nothing(quick, rng):
    X = np.where(rng.random((100, 4)) < 0.1, np.nan, rng.poisson(2, (100, 4)))
    expected = clone(quick).fit_transform(X)
    result = clone(quick).fit_transform(sparse.csr_array(X))
    assert_allclose(result.toarray() if sparse.issparse(result) else result, expected, atol=1e-4)
    quick.fit(np.r_[X, 50 * X], sample_weight=np.arange(200) < 100)
    assert_allclose(quick.transform(X), expected, atol=1e-4)


def test_a_notebook_can_show_a_fitted_model(quick, blobs):
    assert "hidden_layer_sizes" in quick.fit(blobs[0])._repr_mimebundle_()["text/html"]
    assert "transform" in dir(quick)


def test_the_tools_that_need_features_or_streams_refuse_them(quick, blobs):
    assert not hasattr(quick.fit(blobs[0]), "partial_fit")
    assert list(search_space(make_pipeline(quick, mlp := DeepMLPClassifier()))) == [
        f"deepmlpclassifier__{name}" for name in search_space(mlp)
    ]
    with pytest.raises(ValueError, match="has partial_fit"):
        DistributedEstimator(quick).fit(blobs[0])
    with pytest.raises(ValueError, match="learns no features"):
        DBNClassifier(pretrainer=FrozenEstimator(quick)).fit(*blobs)
    with pytest.raises(TypeError, match=type(quick).__name__):
        to_onnx(quick)


COVARIANCE = np.array([[1, 0.8, 0.3], [0.8, 2, -0.5], [0.3, -0.5, 1]])


def test_a_normal_is_recovered_when_values_are_missing_because_of_others(rng):
    X = rng.multivariate_normal([1, 2, 3], COVARIANCE, 20_000)
    X[(X[:, 0] > 1.5) & (rng.random(len(X)) < 0.8), 1] = np.nan
    normal = fit_normal(X, np.ones(len(X)))
    assert np.nanmean(X[:, 1]) < 1.8
    assert_allclose(normal["mean"], [1, 2, 3], atol=0.04)
    assert_allclose(normal["covariance"], COVARIANCE, atol=0.06)


def test_the_conditional_moments_are_those_of_the_schur_complement():
    normal = {"mean": np.zeros(3), "covariance": COVARIANCE, "n_rows": 10**9}
    given = np.where(np.unpackbits(np.uint8(range(8))[:, None], axis=1)[:, 5:], np.nan, [0.5, -1, 2])
    for row, mean, variance in zip(given, *conditional_moments(normal, given), strict=True):
        m, k = np.isnan(row), ~np.isnan(row)
        slopes = COVARIANCE[m][:, k] @ np.linalg.inv(COVARIANCE[k][:, k])
        assert_allclose(mean[m], slopes @ row[k], atol=1e-4)
        assert_allclose(variance[m], np.diag(COVARIANCE[m][:, m] - slopes @ COVARIANCE[k][:, m]), atol=1e-4)
        assert_array_equal(mean[k], row[k])


def test_a_stream_of_chunks_gives_the_normal_of_all_their_rows(rng):
    X = np.sort(rng.normal(size=(90, 3)), axis=0)
    normal = update_normal(fit_normal(X[:20], np.ones(20)), X[20:], np.ones(70))
    assert_allclose(normal["mean"], X.mean(axis=0))
    assert_allclose(normal["covariance"], np.cov(X.T, bias=True))


def test_the_encoded_columns_of_one_column_are_hidden_together():
    inputs, n = Inputs(with_mask(np.zeros((4000, 6)))), 4000
    rule = Masked(inputs, [], Objective([Head(Loss.SQUARED)]), np.arange(n), origins=np.array([2, 2, 0, 2, 1, 1]))
    kept = np.empty((n, 6), "f4")
    CPU(1).compile(lambda ops, n: ops.scatter(rule._draw_kept(ops, n, 6), kept))(Epoch(np.arange(n), 50, np.zeros(80)))
    assert_array_equal(kept[:, [1, 3, 5]], kept[:, [0, 0, 4]])
    assert_allclose(kept.mean(axis=0), 0.746, atol=0.03)
    assert np.corrcoef(kept[:, 0], kept[:, 4])[0, 1] < 0.3


def test_the_imputer_is_a_pipeline_step_that_keeps_dtypes_and_known_cells():
    truth = people(1000, 0).astype({"age": "Int16", "hours": "f4"}).assign(senior=lambda X: X.age > 35)
    holed = with_missing_values(truth)
    filled, missing = imputer().set_output(transform="pandas").fit_transform(holed), holed.isna()
    pd.testing.assert_series_equal(filled.dtypes, truth.dtypes)
    pd.testing.assert_frame_equal(filled.mask(missing), holed)
    for name in "job", "site", "senior":
        assert (filled[name] == truth[name])[missing[name]].mean() > 0.95
    numbers = holed[["hours", "pay"]]
    assert make_pipeline(imputer(), LogisticRegression()).fit(numbers, truth.job).predict(numbers).shape == (1000,)


def test_the_imputer_learns_curves_and_loses_nothing_on_lines_and_noise(rng):
    a, b, noise = rng.normal(size=(3, 2000))
    truth = np.c_[a, abs(a), b, a + b, noise]
    model = imputer().fit(np.where(rng.random(truth.shape) < 0.1, np.nan, truth)[:1500])
    for j, most in (1, 0.1), (3, 0.03), (4, 1.03):
        filled = model.transform(np.where(np.arange(5) == j, np.nan, truth[1500:]))
        assert np.sqrt(np.mean((filled - truth[1500:])[:, j] ** 2)) < most * truth[1500:, j].std()


def test_draws_have_the_uncertainty_of_each_row_and_agree_with_each_other(rng):
    a, b, c, d = rng.normal(size=(4, 3000))
    truth = pd.DataFrame({"a": a, "b": a + np.where(a > 0, 1, 0.2) * b, "c": c, "twin": c + d / 10})
    truth = truth.assign(flag=(rng.random(3000) < 0.1) * 1.0, kind=np.where(rng.random(3000) < 0.3, "x", "y"))
    model, holed = (
        imputer(max_iter=200).fit(truth),
        truth.assign(b=np.nan, c=np.nan, twin=np.nan, flag=np.nan, kind=None),
    )
    first, second = model.draw(holed, 2)
    pd.testing.assert_frame_equal(model.draw(holed, 1)[0], first)
    assert_array_equal(first.a, a)
    assert (first.b != second.b).mean() > 0.95
    assert (first.b - a)[a > 0.5].std() == pytest.approx(1, rel=0.2)
    assert (first.b - a)[a < -0.5].std() == pytest.approx(0.2, abs=0.1)
    assert stats.ks_2samp(first.c, c).statistic < 0.08
    assert first.c.corr(first.twin) > 0.95
    assert set(first.flag) == {0, 1}
    assert_allclose([first.flag.mean(), (first.kind == "x").mean()], [0.1, 0.3], atol=0.04)


def test_pixels_are_filled_and_drawn_within_their_range(rng):
    X = np.where(rng.random((300, 64)) < 0.2, np.nan, load_digits().data[:300])
    model = imputer(max_iter=20).fit(X)
    for filled in model.transform(X), *model.draw(X, 1):
        assert (filled.min(), filled.max()) == (0, 16)


def test_a_table_that_is_too_wide_to_impute_is_refused():
    with pytest.raises(ValueError, match="limit is 4,096"):
        AutoencoderImputer().fit(sparse.eye_array(5000, format="csr"))


def test_faults_beside_long_tails_top_the_list_and_their_column_is_blamed(rng):
    X = np.c_[rng.lognormal(0, 1.5, (3000, 2)), rng.normal(size=(3000, 6))]
    X[:50, 4] = 6
    model = detector(contamination=50 / 3000)
    assert (model.fit_predict(X)[:50] == -1).sum() >= 45
    assert (model.transform(X[:50]).argmax(axis=1) == 4).all()
    assert_allclose(model.transform(X[:50]).sum(axis=1), -model.score_samples(X[:50]))


def test_wrong_combinations_are_found_though_training_saw_them():
    X, others = people(1500, 0), people(1500, 1)
    X.loc[X.index[:150], "site"] = others.site[:150]
    is_odd = (X.site != people(1500, 0).site).to_numpy()
    assert (detector(contamination=is_odd.mean()).fit_predict(X)[is_odd] == -1).mean() > 0.85


def test_most_new_rows_pass_though_the_training_rows_could_be_memorised(rng):
    """A threshold from rows that the networks had seen would flag nearly all."""
    X = rng.normal(size=(2300, 30))
    model = detector(contamination=0.1, max_iter=400).fit(X[:300])
    assert (model.predict(X[:300]) == -1).sum() == 30
    assert 0.05 < (model.predict(X[300:]) == -1).mean() < 0.3


@pytest.mark.parametrize("change", [{"hours": 1e300}, {"job": "spy"}], ids=str)
def test_an_extreme_or_unknown_value_is_an_outlier(change):
    model, new = detector().fit(people(500, 0)), people(200, 1)
    assert (model.predict(new) == 1).mean() > 0.85
    assert (model.predict(new.assign(**change)) == -1).all()
    assert (new.columns[model.transform(new.assign(**change)).argmax(axis=1)] == next(iter(change))).all()


@pytest.mark.parametrize("gaps", [0, 0.05])
def test_gaps_later_dates_and_usual_rare_categories_raise_no_alarm(gaps, rng):
    X = pd.DataFrame(rng.normal(size=(1300, 1)) + rng.normal(0, 0.3, (1300, 4))).add_prefix("x")
    X = X.assign(day=pd.date_range("2020", periods=1300), city=[f"c{each}" for each in rng.zipf(1.5, 1300)])
    model = detector().fit(X[:1000].assign(x0=X.x0.mask(rng.random(1300) < gaps)))
    for new in X[1000:], X[1000:].assign(x0=np.nan), X[1000:].assign(city="unheard of"):
        assert (model.predict(new) == -1).mean() < 0.05
    assert (model.predict(X[1000:].assign(x1=X.x1 + 5, x0=np.nan)) == -1).mean() > 0.95
