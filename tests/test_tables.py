"""Raw tables: strings, categories, missing values and columns that cannot be used."""

import datetime
import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import output
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_digits, load_wine, make_classification
from sklearn.decomposition import PCA
from sklearn.preprocessing import MinMaxScaler, RobustScaler, StandardScaler

from skdeep import DBNRegressor, DeepMLPClassifier, Preprocessor, StackedAutoencoder, compare


@pytest.fixture
def cells():
    rng = np.random.default_rng(0)
    return {
        "income": [None if i % 7 == 0 else float(value) for i, value in enumerate(rng.lognormal(10, 1, 120))],
        "city": [["Oslo", "Lima", None, "Pune"][i % 4] for i in range(120)],
        "children": [None if i % 11 == 0 else i % 3 for i in range(120)],
        "member": [None if i % 13 == 0 else i % 2 == 0 for i in range(120)],
        "constant": [5.0] * 120,
        "empty": [None] * 120,
        "id": [f"customer {i}" for i in range(120)],
    }


Y = np.arange(120) % 3
pytestmark = pytest.mark.filterwarnings("ignore:The columns .* are ignored as identifiers")


def test_every_kind_of_frame_gives_the_same_model(table_model, cells):
    frame = pd.DataFrame(cells)
    expected = output(table_model.fit(frame, Y), frame)
    assert np.isfinite(expected).all()
    for table in (
        frame.convert_dtypes(),
        frame.astype({"city": "category"}).set_index(np.arange(120)[::-1]),
        frame.astype(object),
        frame.fillna({"city": ""}),
        frame.to_numpy(),
        frame.to_numpy().tolist(),
        pl.DataFrame(cells),
        pl.DataFrame(cells).cast({"city": pl.Categorical}),
    ):
        assert_allclose(output(table_model.fit(table, Y), table), expected, atol=1e-6)


def test_an_arrow_table_gives_the_model_of_the_pandas_frame(table_model, cells):
    frame, table = pd.DataFrame(cells), pa.table(cells)
    expected = output(table_model.fit(frame, Y), frame)
    for each in table, pa.concat_tables([table[:50], table[50:]]):
        assert_array_equal(output(table_model.fit(each, Y), each), expected)
        assert table_model.feature_names_in_.tolist() == list(cells)


@pytest.mark.parametrize("last", ["Oslo", None])
def test_an_arrow_dictionary_is_read_like_its_strings(last):
    cities = pa.array(["Oslo", "Lima", "Pune", last] * 5)
    plain, coded = (Preprocessor().fit_transform(pa.table({"city": x})) for x in (cities, cities.dictionary_encode()))
    assert_array_equal(coded, plain)


def test_the_encoded_columns_are_named(cells):
    names = Preprocessor().fit(pd.DataFrame(cells)).get_feature_names_out().tolist()
    numbers = ["income", "children", "member", "constant", "empty"]
    markers = [f"{name}_missing" for name in numbers if name != "constant"]
    assert names == [*numbers, *markers, "city_missing", "city_Lima", "city_Oslo", "city_Pune"]


def test_identifiers_are_neither_encoded_nor_stored(table_model, cells):
    assert b"customer" not in pickle.dumps(table_model.fit(pd.DataFrame(cells), Y))


def test_many_categories_are_capped_and_stay_sparse():
    encoded = Preprocessor().fit_transform(pd.DataFrame({"shop": [f"s{n % 1000}" for n in range(5000)]}))
    assert sparse.issparse(encoded)
    assert encoded.shape == (5000, 256)


def test_new_missing_values_and_categories_are_accepted_and_teach_nothing(table_model, cells):
    frame = pd.DataFrame(cells)
    before = pickle.dumps(table_model.fit(frame, Y))
    assert np.isfinite(output(table_model, frame.assign(city="Atlantis", constant=np.nan, income=1e300))).all()
    assert np.isfinite(output(table_model, frame.assign(city=np.nan)[:1])).all()
    assert pickle.dumps(table_model) == before


def test_a_text_column_that_was_empty_in_training_takes_words(table_model):
    cells = {"number": np.arange(30.0), "note": [None] * 29 + ["rare"]}
    for frame in pd.DataFrame(cells).astype({"note": "string"}), pl.DataFrame(cells):
        assert np.isfinite(output(table_model.fit(frame[:20], Y[:20]), frame)).all()


@pytest.mark.parametrize("column", [["a", "b", None], [1.0, 1.0, np.nan]])
def test_categories_and_missing_values_carry_signal(column):
    X, y = pd.DataFrame({"x": column * 30}), [0, 0, 1] * 30
    assert DeepMLPClassifier((16,), random_state=0).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("declared", [["zip"], [1], [False, True], pd.Index(["zip"])])
def test_numbers_can_be_declared_categories(declared):
    frame = pd.DataFrame({"age": [0.1, 0.2, 0.3], "zip": [7, 9, 7]})
    preprocessor = Preprocessor(categorical_features=declared).fit(frame)
    for dtype in int, float, str:
        assert_array_equal(preprocessor.transform(frame.astype({"zip": dtype}))[:, 1:], [[1, 0], [0, 1], [1, 0]])


def test_measurements_read_as_text_are_numbers():
    numbers = pd.DataFrame({"x": np.linspace(-3, 50, 40)})
    assert_allclose(Preprocessor().fit_transform(numbers.astype(str)), Preprocessor().fit_transform(numbers))


@pytest.mark.parametrize(
    "column",
    [
        [datetime.date(2020, 1, 1), 7] * 20,
        [[1, 2]] * 40,
        [1j] * 40,
        [np.inf] * 40,
        ["01/02/2020", "03/04/2020"] * 20,
        [f"{n} {unit}" for n in range(20) for unit in ("kg", "lb")],
    ],
)
def test_an_unusable_column_is_named(table_model, column):
    with pytest.raises(ValueError, match="Column 'odd'"):
        table_model.fit(pd.DataFrame({"fine": np.arange(40), "text": "a", "odd": column}), Y[:40])


def test_a_lazy_frame_is_told_what_to_do(table_model):
    with pytest.raises(TypeError, match=r"X\.collect\(\)"):
        table_model.fit(pl.LazyFrame({"a": np.arange(40)}), Y[:40])
    with pytest.raises(TypeError, match=r"X\.collect\(\)"):
        compare(DeepMLPClassifier(), pl.LazyFrame({"a": np.arange(40)}), Y[:40])


@pytest.mark.parametrize("column", [["a", "b"], [1, np.nan], pd.date_range("2020", periods=2)])
def test_without_preprocessing_only_numbers_pass(table_model, column):
    with pytest.raises(ValueError, match=r"Column 'odd'.*preprocessing='auto'"):
        table_model.set_params(preprocessing=None).fit(pd.DataFrame({"odd": column}), [0, 1])


def test_robust_scaling_is_scikit_learns_with_long_tails_compressed():
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(5, 2, 101), rng.lognormal(0, 2, size=(101, 2))]
    X[::9, 1] = np.nan
    z = np.nan_to_num(RobustScaler(unit_variance=True).fit_transform(X))
    for table in X, np.ma.array(np.nan_to_num(X), mask=np.isnan(X)):
        scaled = Preprocessor().fit_transform(table)[:, :3]
        assert np.corrcoef(scaled[:, 0], z[:, 0])[0, 1] > 0.99999
        assert_allclose(scaled[:, 1:][abs(z[:, 1:]) < 0.1], z[:, 1:][abs(z[:, 1:]) < 0.1], atol=1e-3)
        assert_allclose(np.sort(scaled[:, 1:], axis=0)[-3], 4, atol=0.01)
    assert_array_equal(Preprocessor().fit_transform(sparse.csr_array(X)).toarray(), Preprocessor().fit_transform(X))


def test_pixels_are_scaled_as_by_hand():
    X = load_digits().data
    for table in X, X / 16:
        assert_array_equal(Preprocessor().fit_transform(table), X / 16)


@pytest.mark.parametrize("library", [pd, pl])
def test_reconstructions_come_in_the_users_columns_and_units(library):
    kind = np.arange(300) % 3
    frame = library.DataFrame({"size": np.array(["S", "M", "L"])[kind], "price": 1000.0 + 500 * kind})
    autoencoder = StackedAutoencoder(2, hidden_layer_sizes=(16,), learning_rate=0.01, random_state=0)
    codes = autoencoder.fit_transform(frame)
    rebuilt = autoencoder.inverse_transform(codes)
    assert type(rebuilt) is type(frame)
    assert list(rebuilt["size"]) == list(frame["size"])
    assert_allclose(rebuilt["price"], frame["price"], rtol=0.02)
    assert autoencoder.inverse_transform(codes[:1])["price"][0] == rebuilt["price"][0]


def test_a_validation_set_on_another_scale_is_refused(classifier):
    X, y = load_digits(return_X_y=True)
    standard = (X - X.mean(axis=0)) / (X.std(axis=0) + 1e-9)
    for train, other in (X / 16, X), (X, X / 16), (standard, X), (X[:, :9], X):
        with pytest.raises(ValueError, match="transform_input"):
            clone(classifier).fit(train, y, X_val=other[:99], y_val=y[:99])


TABLES = {
    "digits": load_digits().data / 16,
    "wine": load_wine().data,
    "cancer": load_breast_cancer().data,
    "centred": make_classification(600, n_informative=8, n_redundant=8, random_state=0)[0],
}


def fit_beside(rows, unlabeled):
    DBNRegressor(2, max_iter=1, pretrain_iter=1).fit(rows, np.arange(len(rows)), X_unlabeled=unlabeled)


@pytest.mark.parametrize("step", [StandardScaler(), MinMaxScaler(), RobustScaler(), PCA()], ids=str)
@pytest.mark.parametrize("name", ["wine", "cancer"])
def test_unlabelled_rows_on_another_scale_are_refused(name, step):
    with pytest.raises(ValueError, match="transform_input"):
        fit_beside(step.fit_transform(TABLES[name][:100]), TABLES[name][100:])


@pytest.mark.parametrize("step", [StandardScaler(), PCA()], ids=str)
def test_unlabelled_rows_that_missed_a_gentle_transformer_do_not_pass_in_silence(step):
    with pytest.raises((UserWarning, ValueError), match="transform_input"):  # warnings are errors here
        fit_beside(step.fit_transform(TABLES["digits"][:100]), TABLES["digits"][100:])


def test_one_unscaled_column_among_many_brings_a_warning():
    X = TABLES["centred"]
    with pytest.warns(UserWarning, match="transform_input"):
        fit_beside(X[:100], X[100:] + 5000 * (np.arange(20) == 3))


def test_unlabelled_rows_of_a_shifted_population_are_taken():
    X = StandardScaler().fit_transform(TABLES["centred"][:300])
    fit_beside(X, X + 0.8)
    with pytest.warns(UserWarning, match="different ranges"):
        fit_beside(X, X + 2)


@pytest.mark.parametrize("n", [10, 20, 100])
@pytest.mark.parametrize("name", TABLES)
def test_unlabelled_rows_that_went_through_it_are_taken(name, n):
    X = np.random.default_rng(0).permutation(TABLES[name])
    for step in StandardScaler(), MinMaxScaler(), RobustScaler():
        fit_beside(step.fit_transform(X[:n]), step.transform(X[n:]))
    with warnings.catch_warnings(action="ignore"):  # the last components of a few rows do differ on other rows
        fit_beside((step := PCA()).fit_transform(X[:n]), step.transform(X[n:]))


@pytest.mark.parametrize(("low", "span", "flag"), [(0.01, 0.02, 1), (0.95, 0.01, 1), (0, 1e-3, 1), (0, 0.1, 100)])
def test_a_narrow_column_is_not_lost_among_flags(low, span, flag):
    rng = np.random.default_rng(0)
    z = rng.random(400)
    X = np.column_stack([low + span * z, flag * rng.integers(2, size=(400, 20))])
    assert DeepMLPClassifier((32,), random_state=0).fit(X[::2], z[::2] > 0.5).score(X[1::2], z[1::2] > 0.5) > 0.85
    preprocessor = Preprocessor().fit(X)
    assert_allclose(preprocessor.inverse_transform(preprocessor.transform(X)), X, atol=1e-6)


def test_a_table_of_categories_alone_takes_extra_rows():
    X = pd.DataFrame({"city": ["Oslo", "Lima", "Pune"] * 40})
    model = DBNRegressor(2, max_iter=3, pretrain_iter=1).fit(X, Y, X_val=X[:30], y_val=Y[:30], X_unlabeled=X)
    assert len(model.validation_scores_) == 3


def test_a_later_period_is_a_fair_validation_set(classifier):
    X, y = np.column_stack([np.arange(600), np.random.default_rng(0).normal(size=600)]), np.arange(600) % 2
    assert len(classifier.fit(X[:500], y[:500], X_val=X[500:], y_val=y[500:]).validation_scores_) == 4


@pytest.mark.parametrize("dtype", ["Int64", "boolean", "category", object, "string"])
def test_labels_keep_their_type(classifier, blobs, dtype):
    y = pd.Series(blobs[1] % 2).astype(dtype)
    assert {repr(label) for label in classifier.fit(blobs[0], y).classes_.tolist()} == set(map(repr, y.tolist()))


def test_targets_may_differ_in_type(classifier, blobs):
    y = pd.DataFrame({"word": np.array(["a", "b", "c"])[blobs[1]], "flag": blobs[1] > 0})
    word, flag = classifier.set_params(class_weight=[{"a": 2}, {True: 3}]).fit(blobs[0], y).predict(blobs[0])[0]
    assert (type(word), type(flag)) == (str, bool)


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA])
def test_a_missing_label_is_refused(classifier, missing):
    with pytest.raises(ValueError, match="contains NaN"):
        classifier.fit(np.eye(3), pd.Series(["a", "b", missing]))
