"""Every kind of column is learnt from, through every interface."""

import pickle

import dask.dataframe as dd
import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import orders, output
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.dummy import DummyRegressor
from test_storage import through_a_memory_map, through_skops

from skdeep import (
    ConvNetClassifier,
    DeepMLPClassifier,
    DeepMLPRegressor,
    Preprocessor,
    RBMTransformer,
    StackedAutoencoder,
    compare,
)
from skdeep.dask import DistributedEstimator, reading

pytestmark = pytest.mark.filterwarnings("ignore:The columns .* are ignored as identifiers")
KINDS = ["identifier", "date", "date", "duration", "number", "category", "category", "text", "number"]


def regressor(**options):
    return DeepMLPRegressor((32,), **{"n_members": 1, "max_iter": 20, "random_state": 0} | options)


@pytest.fixture(scope="module")
def fitted():
    return regressor().fit(*orders(1500))


def test_every_column_is_learnt_from(fitted):
    X, y = orders(500, seed=1)
    assert fitted.score(X, y) > 0.96  # the least of the parts has 8% of the variance
    assert_allclose(fitted.predict(X[:1]), fitted.predict(X)[:1], rtol=1e-5)


def test_describe_accounts_for_every_column_and_feature(fitted):
    table = fitted.preprocessor_.describe()
    assert table.kind.to_dict() == dict(zip(fitted.feature_names_in_, KINDS, strict=True))
    names = fitted.preprocessor_.get_feature_names_out()
    assert table.features.tolist() == [sum(name.startswith(column) for name in names) for column in table.index]
    assert "%d/%m/%Y" in table.encoding["sent"]


def test_the_notebook_shows_the_columns_as_text():
    X = pd.DataFrame({"<script>alert(1)</script>": ["a", "b"] * 10, "$a$": "5 kg"})
    assert "How the columns" not in regressor()._repr_html_()
    page = regressor(max_iter=1).fit(X, np.arange(20))._repr_mimebundle_()["text/html"].split("How the columns")[1]
    assert "<script>" not in page
    assert "&lt;script&gt;" in page
    assert "one-hot for 2 values" in page


def test_pandas_polars_and_arrow_give_one_model(table_model):
    X, y = orders(150)
    X.iloc[np.arange(9), np.arange(9)] = X.iloc[np.arange(9), np.arange(9)].mask(np.eye(9, dtype=bool))
    y = (y > y.mean()).astype(int)
    expected = output(table_model.fit(X, y), X)
    for table in pl.from_pandas(X), pa.table(X):
        assert_array_equal(output(table_model.fit(table, y), table), expected)
    assert np.isfinite(output(table_model.partial_fit(X, y), X)).all()


@pytest.mark.parametrize("reload", [through_a_memory_map, through_skops])
def test_a_saved_model_reads_and_learns_on_and_holds_no_text(fitted, reload, tmp_path):
    (X, y), loaded = orders(100, seed=1), reload(fitted, tmp_path / "model")
    assert_array_equal(loaded.predict(X), fitted.predict(X))
    assert_array_equal(
        loaded.partial_fit(X, y).predict(X), pickle.loads(pickle.dumps(fitted)).partial_fit(X, y).predict(X)
    )
    assert b"order-" not in pickle.dumps(loaded) + pickle.dumps(regressor().partial_fit(X, y))
    assert b"strap" not in pickle.dumps(regressor(max_iter=1).fit(X, y))


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas, pa.table])
@pytest.mark.parametrize("model", [RBMTransformer(8), StackedAutoencoder(4, hidden_layer_sizes=16)], ids=["rbm", "ae"])
def test_impute_fills_dates_and_prices_in_their_own_types(model, library):
    X = orders(300)[0].drop(columns=["id", "review"])
    X["zoned"], X["date"] = X.day.dt.tz_localize("Europe/Oslo"), X.day.dt.date
    holed = library(X.mask(np.eye(*X.shape, dtype=bool)))
    model = clone(model).set_params(max_iter=15, random_state=0).fit(library(X))
    filled = model.impute(holed, n_steps=10)
    assert nw.from_native(filled).schema == nw.from_native(holed).schema
    filled = filled if library is pd.DataFrame else filled.to_pandas()
    assert not filled.isna().any(axis=None)
    assert library is not pd.DataFrame or filled.dtypes.equals(X.dtypes)
    assert (filled[9:].astype(str) == X[9:].astype(str))[["day", "sent", "price", "zoned"]].all(axis=None)
    assert abs(filled.day[0] - X.day[0]) < pd.Timedelta(days=300) < X.day.max() - X.day.min()
    assert X.day.min() <= pd.to_datetime(filled.sent[1], format="%d/%m/%Y %H:%M:%S") <= X.day.max()
    assert np.isfinite(model.score_samples(filled)).all()


def test_impute_writes_cells_as_the_column_does_and_keeps_strays():
    X = pd.DataFrame({"price": ["Free", "?", None, *(f"${n}.50" for n in range(40))], "n": np.arange(43)})
    filled = RBMTransformer(4, max_iter=2, random_state=0).fit(X).impute(X).price
    assert filled[0] == "Free"
    assert filled[1:].str.fullmatch(r"\$\d+\.\d\d").all()


def test_samples_can_be_read_again():
    X = orders(200)[0]
    rbm = RBMTransformer(8, max_iter=2, random_state=0).fit(X)
    drawn = rbm.sample(5, n_steps=5)
    assert drawn.day.between(X.day.min(), X.day.max()).all()
    assert np.isfinite(rbm.transform(drawn)).all()


def test_the_baselines_learn_from_dates_prices_and_text():
    X, y = orders(400)
    result = compare(DummyRegressor(), X, y, cv=2, scoring="r2")
    assert result.summary.r2.max() > 0.8


def test_dask_types_columns_by_all_the_rows(monkeypatch):
    monkeypatch.setattr(reading, "_PREVIEW_ROWS", 4)
    X, y = orders(3000)
    X["rare"] = ["01/02/2020"] * 2999 + ["13/02/2020"]
    X["padded"] = ["007", *map(str, np.arange(2999) % 100)]
    lazy, model = dd.from_pandas(X.assign(y=y), npartitions=3), regressor(max_iter=5)
    ours = DistributedEstimator(model, n_workers=1).fit(lazy[list(X)], lazy.y)
    pd.testing.assert_frame_equal(ours.estimator_.preprocessor_.describe(), model.fit(X, y).preprocessor_.describe())
    assert_array_equal(ours.predict(lazy[list(X)]).compute(), ours.estimator_.predict(X))


@pytest.mark.parametrize(
    "script",
    ["abcdefghij", "абвгдежзик", "कखगघचछजझटठ", "".join(map(chr, range(0x4E00, 0x4F00)))],
    ids=lambda script: str(ord(script[0])),
)
def test_text_in_any_script_is_learnt_from(script):
    rng, space = np.random.default_rng(0), " " * (script[0] != "一")
    words = ["".join(rng.choice(list(script), 4)) for _ in range(200)]
    y = rng.integers(2, size=800)
    X = pd.DataFrame(
        {
            "x": [
                space.join(rng.permutation([*rng.choice(words[10:], 8), words[rng.integers(5) + 5 * each]]))
                for each in y
            ]
        }
    )
    assert DeepMLPClassifier((32,), n_members=1, random_state=0).fit(X[:600], y[:600]).score(X[600:], y[600:]) > 0.85


def beside_noise(column):
    return np.c_[column, np.random.default_rng(1).normal(size=len(column))]


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("holder", [np.array, sparse.csr_array])
def test_residue_and_a_wild_cell_leave_the_scale_of_a_mostly_zero_column(dtype, holder):
    rng = np.random.default_rng(0)
    a, b = rng.uniform(1, 500, (2, 2000)).astype(dtype)
    owed = (rng.uniform(10, 1000, 2000) * (rng.random(2000) < 0.2)).astype(dtype)
    clean = Preprocessor().fit_transform(beside_noise(owed))
    for column in a + b + owed - a - b, np.r_[999_999_999, owed[1:]]:
        encoded = Preprocessor().fit_transform(holder(beside_noise(column)))
        assert_allclose(sparse.csr_array(encoded).toarray()[1:], clean[1:], atol=0.02)


def test_a_long_tail_is_resolved_to_its_end():
    X = beside_noise(np.random.default_rng(0).lognormal(0, 2, 4000))
    preprocessor = Preprocessor().fit(X)
    top = preprocessor.transform([[X[:, 0].max() / 2, 0], [X[:, 0].max(), 0]])[:, 0]
    assert top[1] - top[0] > 0.3
    assert_allclose(preprocessor.inverse_transform(preprocessor.transform(X)), X, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("model", [StackedAutoencoder(2, hidden_layer_sizes=16), RBMTransformer(8)], ids=["ae", "rbm"])
def test_long_tails_do_not_fill_the_list_of_anomalies(model):
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(4000, 1)) + 0.5 * rng.normal(size=(4000, 6)), rng.lognormal(0, 1.5, (4000, 2))]
    X[:20, 0] += 7
    scores = clone(model).set_params(max_iter=10, random_state=0).fit(X[2000:]).score_samples(X[:2000])
    assert (scores.argsort()[:20] < 20).sum() >= 15


@pytest.mark.parametrize("share", [0.02, 0.35])
@pytest.mark.parametrize("top", [60, 1440])
def test_a_flag_is_not_lost_among_amounts_that_look_like_pixels(share, top):
    rng = np.random.default_rng(0)
    X = np.c_[rng.integers(top, size=(1000, 20)) * (rng.random((1000, 20)) < 0.6), rng.random(1000) < share]
    assert_array_equal(Preprocessor().fit_transform(X)[:, -1], X[:, -1])


@pytest.mark.parametrize("holder", [np.array, sparse.csr_array])
@pytest.mark.parametrize("scale", [1, 50])
@pytest.mark.parametrize("value", [np.nan, 0, 0.5])
def test_a_column_that_said_nothing_has_no_effect_later(value, scale, holder):
    X = np.random.default_rng(0).random((60, 3)) * scale
    model = regressor(max_iter=1).fit(before := holder(np.c_[X, np.full(60, value)]), X[:, 0])
    for later in 0, 1, 5e4:
        assert_allclose(model.predict(holder(np.c_[X, np.full(60, later)])), model.predict(before), atol=1e-5)


def test_an_empty_column_may_hold_anything_later_but_a_stream_must_be_told():
    X = pd.DataFrame({"x": np.arange(40.0), "later": np.nan})
    model = regressor(max_iter=1).fit(X, X.x)
    for cell in "hello", pd.Timestamp("2020"):
        assert_array_equal(model.predict(X.assign(later=cell)), model.predict(X))
        with pytest.raises(ValueError, match=r"'later'.*column_types"):
            model.partial_fit(X.assign(later=cell), X.x)


def test_a_stream_that_is_in_order_of_time_keeps_its_trend():
    X = pd.DataFrame({"day": pd.date_range("2020", periods=1500)})
    y, model = np.cos(np.arange(1500) / 500), regressor()
    for rows in [*np.arange(1500).reshape(-1, 50), *[np.arange(0, 1500, 2)] * 5]:
        model.partial_fit(X.iloc[rows], 5 * y[rows] + 2 * np.sin(rows * 2 * np.pi / 7))
    rows = np.arange(1, 1500, 2)
    assert model.score(X.iloc[rows], 5 * y[rows] + 2 * np.sin(rows * 2 * np.pi / 7)) > 0.9


def test_an_empty_column_has_no_effect_on_any_model(table_model):
    X = np.random.default_rng(0).random((60, 4))
    X[:, 0] = np.nan
    expected = output(table_model.fit(X, np.arange(60) % 2), X)
    assert_array_equal(output(table_model, np.nan_to_num(X, nan=5e4)), expected)


@pytest.mark.parametrize("first", [0.0, np.nan])
@pytest.mark.parametrize("size", [1, 50])
@pytest.mark.parametrize("unit", [1e-4, 1e5])
def test_a_stream_scales_a_column_once_it_varies(unit, size, first):
    rng = np.random.default_rng(0)
    x, other = rng.normal(size=(2, 1700))
    X, model = np.c_[x * unit, other], regressor()
    model.partial_fit(np.c_[np.full(50, first), other[:50]], other[:50])
    for rows in [*np.arange(50).reshape(-1, size), *np.arange(50, 1500).reshape(-1, 50)]:
        model.partial_fit(X[rows], (x + other)[rows])
    assert model.score(X[1500:], (x + other)[1500:]) > 0.9


@pytest.mark.parametrize("dtype", [str, pd.CategoricalDtype(list("abcd"))])
def test_a_stream_learns_categories_that_come_late(dtype):
    rng = np.random.default_rng(0)
    codes = np.r_[np.zeros(100, int), rng.integers(4, size=2900)]
    X = pd.DataFrame({"c": pd.Series(np.array(list("abcd"))[codes], dtype=dtype), "x": rng.normal(size=3000)})
    y, model = np.array([0, 3, -3, 6])[codes] + X.x, regressor()
    for first in range(0, 2500, 100):
        model.partial_fit(X[first : first + 100], y[first : first + 100])
    assert model.score(X[2500:], y[2500:]) > 0.9
    assert len(model.preprocessor_.categories_[0]) == (1 if dtype is str else 4)


@pytest.mark.parametrize("holder", [pd.Series, pd.DataFrame, pl.Series, np.array])
@pytest.mark.parametrize("dtype", ["m8[ms]", "M8[ms]"])
def test_a_missing_time_is_no_target(holder, dtype):
    with pytest.raises(ValueError, match="NaT"):
        regressor().fit(np.eye(3), holder(np.array([1, "NaT", 2], dtype)))


@pytest.mark.parametrize(
    "model", [ConvNetClassifier(), DeepMLPClassifier(8), RBMTransformer(8)], ids=["conv", "mlp", "rbm"]
)
@pytest.mark.parametrize(("top", "other"), [(255, 1), (1, 255), (16, 1), (65535, 255)])
def test_images_on_another_scale_are_refused(model, top, other):
    X, y = load_digits(return_X_y=True)
    model = clone(model).set_params(max_iter=1).fit(X[:200] / 16 * top, y[:200])
    for rows in X, X[1:2]:
        with pytest.raises(ValueError, match=f"from 0 to {other}, but the model was fitted on values from 0 to {top}"):
            model.transform(rows / 16 * other)
    assert np.isfinite(model.transform(X / 40 * top)).all()
    assert np.isfinite(model.transform(0 * X[:1])).all()
