"""Imputation and anomaly scores, on tables as users have them."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.impute import IterativeImputer
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import minmax_scale

from skdeep import AutoencoderImputer, RBMTransformer, StackedAutoencoder
from skdeep._algorithms.completion import CodeDistribution, complete
from skdeep._algorithms.layers import Dense
from skdeep._backends.cpu import CPU
from skdeep._backends.operations import Activation, Parameter

MODELS = [
    RBMTransformer(32, random_state=0),
    StackedAutoencoder(2, hidden_layer_sizes=(64,), corruption=0.2, random_state=0),
]


def people(n, seed):
    """The job decides the hours, the pay and the site."""
    rng = np.random.default_rng(seed)
    job = rng.choice(3, n, p=[0.5, 0.45, 0.05])
    return pd.DataFrame(
        {
            "hours": rng.normal(20 + 15 * job, 2),
            "job": np.array(["clerk", "nurse", "pilot"])[job],
            "pay": 1e9 + rng.normal(1000 * job, 150),
            "site": pd.Categorical(np.array(["office", "ward", "air"])[job]),
            "age": rng.normal(30 + 10 * job, 2).round(),
        },
        index=np.arange(n) * 2,
    )


def with_missing_values(frame, share=0.15):
    return frame.mask(np.random.default_rng(1).random(frame.shape) < share)


@pytest.fixture(params=MODELS, ids=lambda model: type(model).__name__, scope="module")
def fitted(request):
    return clone(request.param).fit(with_missing_values(people(1500, 0), 0.05))


def test_impute_recovers_cells_and_changes_no_other(fitted):
    truth = people(300, 2)
    holed = with_missing_values(truth)
    filled, missing = fitted.impute(holed), holed.isna()
    pd.testing.assert_frame_equal(filled.mask(missing), holed)
    pd.testing.assert_frame_equal(holed, with_missing_values(truth))
    assert not filled.isna().any(axis=None)
    for name in "job", "site":
        assert (filled[name] == truth[name])[missing[name]].mean() > 0.9
    for name in "hours", "pay":
        assert (
            abs(filled[name] - truth[name])[missing[name]].mean() < 0.5 * abs(truth[name] - truth[name].median()).mean()
        )
    pd.testing.assert_frame_equal(fitted.impute(truth), truth)


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_impute_answers_in_the_container_that_it_was_given(fitted):
    holed = with_missing_values(people(40, 2))
    expected, cells = fitted.impute(holed), holed.astype(object).where(holed.notna(), None)
    tables = [
        pl.DataFrame(cells.to_dict("list")),
        holed.convert_dtypes().astype({"age": "Float64"}),
        holed.assign(job=holed.job.astype("category").cat.remove_unused_categories()),
        cells.to_numpy(),
    ]
    for table in tables:
        assert type(filled := fitted.impute(table)) is type(table)
        assert np.asarray(filled).tolist() == expected.to_numpy().tolist()
    alone = pd.DataFrame({"hours": [35.0], "job": np.nan, "pay": None, "site": "ward", "age": 40})
    assert fitted.impute(alone).job[0] == fitted.impute(pl.DataFrame(alone.to_dict("list")))["job"][0] == "nurse"


BIG = 1_700_000_000_000_001_002
TYPED = [
    (pd, [BIG, BIG + 10**12], ["Int64", "UInt64", "int64[pyarrow]"]),
    (pd, [False, True], ["boolean", "bool[pyarrow]", object, "category"]),
    (pd, [Decimal("0.50"), Decimal("9.25")], [object]),
    (pl, [BIG, BIG + 10**12], [pl.Int64]),
    (pl, [0, 255], [pl.UInt8]),
    (pl, [False, True], [pl.Boolean]),
    (pl, [Decimal("0.50"), Decimal("9.25")], [pl.Decimal(5, 2)]),
]


@pytest.mark.parametrize("declared", ["from_dtype", ["typed"]], ids=str)
@pytest.mark.parametrize(
    ("library", "levels", "dtype"),
    [(*case, each) for *case, all in TYPED for each in all],
    ids=lambda value: getattr(value, "__name__", str(value)),
)
def test_impute_keeps_a_columns_dtype_and_known_cells(library, levels, dtype, declared):
    def table(cells):
        return library.DataFrame({"hint": 5.0 * (np.arange(200) % 2), "typed": library.Series(cells, dtype=dtype)})

    model = RBMTransformer(4, categorical_features=declared, random_state=0).fit(truth := table(levels * 100))
    filled = model.impute(table([None, None, *levels * 99]))["typed"]
    low, high, *known = filled.to_list()
    assert (filled.dtype, known) == (truth["typed"].dtype, levels * 99)
    assert {type(low), type(high)} == {type(levels[0])}
    assert low < sum(levels) / 2 < high


def test_impute_keeps_masked_integers_and_numbers_in_text():
    X = np.c_[np.arange(60), BIG + np.arange(60) * 10**12]
    model, mask = RBMTransformer(4, max_iter=2, random_state=0), np.eye(60, 2, dtype=bool)
    filled = model.fit(X).impute(np.ma.array(X, mask=mask))
    assert (filled.dtype, filled[~mask].tolist()) == (X.dtype, X[~mask].tolist())
    text = pd.DataFrame({"price": [None, *(f"{i}.50" for i in range(59))], "n": np.arange(60)})
    filled = model.fit(text).impute(text)
    pd.testing.assert_frame_equal(filled[1:], text[1:])
    assert 0 < float(filled.price[0]) < 59


@pytest.mark.parametrize("preprocessing", ["auto", None])
@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_impute_restores_half_an_image(model, preprocessing):
    X = (load_digits().data / 16).astype("f4")
    model = clone(model).set_params(n_components=24, max_iter=40, preprocessing=preprocessing).fit(X[100:])
    holed = np.where(np.arange(64) < 32, X[:100], np.nan)
    filled = model.impute(holed)
    assert filled.dtype == np.float32
    assert ((filled - X[:100])[:, 32:] ** 2).mean() < 0.9 * X[:100, 32:].var(axis=0).mean()
    assert_array_equal(model.impute(sparse.csc_array(holed)).toarray(), filled)
    assert_array_equal(model.impute(np.ma.array(X[:100], mask=np.isnan(holed))), filled)


def test_an_autoencoder_imputes_the_mean_over_codes_and_not_the_likeliest_one():
    """The code is one standard normal number z, and the cells are relu(z) and relu(-z)."""
    rows = (Parameter(np.float32([row])) for row in ([1, -1], [0, 0]))
    decoder, spread = (
        [Dense(*rows, Activation.RELU)],
        CodeDistribution(center=[0], axes=np.ones((1, 1)), squared_errors=np.ones(2) / 8),
    )
    known, z = np.c_[[0, 0.5, 1.5]], np.linspace(-6, 6, 1201)
    posterior = np.exp(-(z**2) / 2 - (z.clip(0) - known) ** 2)  # the errors' variance is taken as 2 (1/8 + 1/8)
    filled, _ = complete(CPU(1), decoder, spread, 4000, np.c_[known, [np.nan] * 3])
    assert_allclose(filled[:, 1], posterior @ (-z).clip(0) / posterior.sum(axis=1), atol=0.06)


@pytest.mark.parametrize("change", [{"hours": 400.0}, {"job": "spy"}, {"site": "air", "job": "clerk"}], ids=str)
def test_anomalies_score_low(fitted, change):
    normal = people(300, 3)
    scores = fitted.score_samples(pd.concat([normal, normal.assign(**change)]))
    assert roc_auc_score(np.arange(600) < 300, scores) > 0.95
    assert_allclose(fitted.score_samples(normal[::-1])[::-1], scores[:300], rtol=1e-6)


def test_a_further_outlier_scores_lower(fitted):
    scores = fitted.score_samples(people(1, 0).iloc[[0] * 4].assign(hours=[1e2, 1e3, 1e6, 1e300]))
    assert np.isfinite(scores).all()
    assert (np.diff(scores) < 0).all()


def test_the_errors_are_those_of_the_reconstruction_by_column():
    X = people(300, 0)
    model = clone(MODELS[1]).fit(X)
    errors, rebuilt = model.reconstruction_error(X), model.inverse_transform(model.transform(X))
    expected = (
        (X[["hours", "pay", "age"]].to_numpy() - rebuilt[["hours", "pay", "age"]])
        / model.preprocessor_.scaling_["scale"]
    ) ** 2
    assert_allclose(errors[:, [0, 2, 4]], expected, atol=1e-4)
    assert_allclose(model.score_samples(X), -errors.sum(axis=1))
    assert (model.reconstruction_error(X.assign(age=500)).argmax(axis=1) == 4).all()
    unseen, rarest = (model.reconstruction_error(X.assign(job=job))[:, 1].mean() for job in ("spy", "pilot"))
    assert unseen >= rarest


def test_samples_have_the_users_columns_and_associations():
    rows = clone(MODELS[0]).fit(people(1500, 0)).sample(500)
    assert list(rows) == ["hours", "job", "pay", "site", "age"]
    assert (rows.job.map({"clerk": "office", "nurse": "ward", "pilot": "air"}) == rows.site).mean() > 0.9
    assert rows.groupby("job").hours.median()[["clerk", "nurse"]].tolist() == pytest.approx([20, 35], abs=4)


def share_error(drawn, known):
    """The most by which the share of a category, or of missing values, differs between two columns."""
    ours, theirs = (column.fillna("missing").value_counts(normalize=True) for column in (drawn, known))
    return ours.sub(theirs, fill_value=0).abs().max()


def test_samples_have_the_shares_of_clusters_that_lie_far_apart():
    """One fit can be lucky or unlucky, so several are averaged. Without tempering, the chains seldom change job."""
    X = people(1500, 0)
    machines = (RBMTransformer(32, random_state=seed).fit(X) for seed in range(5))
    assert np.mean([share_error(rbm.sample(2000, n_steps=300).job, X.job) for rbm in machines]) < 0.05


def test_a_rare_category_is_drawn_as_none():
    rng = np.random.default_rng(0)
    city = np.where(rng.random(600) < 0.5, rng.choice(list("ABCDE"), 600), [f"u{i}" for i in range(600)])
    X = pd.DataFrame({"size": rng.normal(size=600), "city": city})
    rbm = RBMTransformer(8, random_state=0).fit(X)
    for rows in rbm.sample(9000, n_steps=20), rbm.gibbs(pd.concat([X] * 15), random_state=0):
        assert share_error(rows.city, X.city.where(X.city.isin(list("ABCDE")))) < 0.025  # five standard errors
    for rows in rbm.sample(50, n_steps=100, smooth=True), rbm.inverse_transform(rbm.transform(X)):
        assert rows.city.notna().all()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "X",
    [
        people(60, 0)[["hours", "job"]].set_axis([7, 3], axis=1),
        people(60, 0)[["hours", "age"]].astype("f4"),
        pl.from_pandas(people(60, 0)[["hours", "age"]]),
    ],
)
def test_drawn_rows_can_be_given_back_to_the_model(X):
    rbm = RBMTransformer(4, max_iter=2, random_state=0).fit(X)
    for rows in rbm.sample(2, n_steps=2), rbm.gibbs(X):
        assert (type(rows), list(rows.columns)) == (type(X), list(X.columns))
        assert np.isfinite(rbm.score(rows))
    assert list(rows.dtypes) == list(X.dtypes)


def test_a_search_can_rank_machines_by_their_score():
    search = GridSearchCV(
        RBMTransformer(max_iter=10, random_state=0), {"n_components": [2, 32], "learning_rate": [1e-4, 0.2]}, cv=2
    )
    assert search.fit(load_digits().data > 7).best_params_ == {"n_components": 32, "learning_rate": 0.2}


@pytest.mark.parametrize("scale", [np.asarray, minmax_scale], ids=["raw", "in [0, 1]"])
def test_a_default_machine_learns_how_measurements_go_together(scale):
    rng = np.random.default_rng(0)
    X = scale(rng.normal(size=(1000, 1)) + rng.normal(0, 0.1, (1000, 2)))
    rbm = RBMTransformer(random_state=0).fit(X)
    assert np.polyfit(X[:200, 0], rbm.impute(X[:200] * [1, np.nan])[:, 1], 1)[0] > 0.7
    rows = rbm.sample(500, n_steps=200)
    assert np.corrcoef(rows.T)[0, 1] > 0.65
    assert_allclose(np.quantile(rows, [0.25, 0.75]), np.quantile(X, [0.25, 0.75]), atol=0.3 * X.std())


def test_a_default_machine_keeps_the_shares_of_categories_that_follow_from_each_other():
    """The shares are exact, by enumeration. Persistent chains stay in one city, which the model then abandons."""
    X = pd.DataFrame({"city": ["Lyon", "Graz", "Cork"] * 300, "country": ["France", "Austria", "Ireland"] * 300})

    def mean_error(**options):
        machines = (RBMTransformer(random_state=seed, **options).fit(X) for seed in range(16))
        return np.mean([abs(np.exp(rbm.log_likelihood(X[:3], method="exact")) - 1 / 3).max() for rbm in machines])

    assert mean_error() < 0.12 < 0.4 < mean_error(algorithm="pcd")


@pytest.mark.parametrize("width", [5, 30])
def test_samples_have_the_shares_of_distant_clusters_of_numbers(width, rng):
    X = rng.normal(size=(1000, width)) + 8 * (np.arange(1000) % 10 < 3)[:, None]
    rbm = RBMTransformer(32, random_state=0).fit(X)
    for _ in range(2):
        assert (rbm.sample(1000, n_steps=200).mean(axis=1) > 4).mean() == pytest.approx(0.3, abs=0.05)
        rbm.partial_fit(X)


@pytest.mark.parametrize("library", [pd, pl], ids=lambda library: library.__name__)
def test_a_boolean_beside_numbers_is_drawn_as_one(library, rng):
    size = rng.normal(size=1000)
    X = library.DataFrame({"size": size, "large": size > 1, "odd": 1.0 + (rng.random(1000) < 0.4)})
    rbm = RBMTransformer(64, random_state=0).fit(X)
    for rows in rbm.sample(1000, n_steps=100), rbm.gibbs(X, random_state=0):
        assert (list(rows.dtypes), set(rows["odd"])) == (list(X.dtypes), {1, 2})
        assert rows["large"].mean() == pytest.approx(X["large"].mean(), abs=0.05)
        assert np.corrcoef(rows["size"], rows["large"].to_numpy())[0, 1] > 0.4


@pytest.mark.parametrize("correlation", [0, 0.7])
@pytest.mark.parametrize(
    "model", [RBMTransformer(), StackedAutoencoder(), AutoencoderImputer(max_iter=30)], ids=lambda m: type(m).__name__
)
def test_a_skewed_column_is_imputed_at_its_mean(model, correlation, rng):
    """Without a correction, the mean is 30% or more too low."""
    X = rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], 2000)
    X[:, 1] = np.exp(1.2 * X[:, 1])
    fill = getattr(model := clone(model).set_params(random_state=0).fit(X), "impute", model.transform)
    assert fill(X * [1, np.nan])[:, 1].mean() == pytest.approx(X[:, 1].mean(), rel=0.15)


def test_an_autoencoder_imputes_linear_data_as_well_as_a_linear_model(rng):
    X = rng.normal(size=(1000, 5)) @ rng.normal(size=(5, 8)) + rng.normal(0, 0.2, (1000, 8))
    holed = np.where(rng.random(X.shape) < 0.15, np.nan, X)
    ours, theirs = StackedAutoencoder(random_state=0).fit(holed).impute(holed), IterativeImputer(max_iter=50)
    assert np.linalg.norm(ours - X) < 1.05 * np.linalg.norm(theirs.fit_transform(holed) - X)


def test_many_bernoulli_units_learn_collinear_columns(rng):
    X = rng.normal(size=(300, 1)) + rng.normal(0, 0.1, (300, 120))
    rbm = RBMTransformer(1024, random_state=0).fit(X)
    assert np.mean((rbm.inverse_transform(rbm.transform(X)) - X) ** 2) < 0.3


@pytest.mark.parametrize("hidden", ["rectified", "gaussian"])
@pytest.mark.parametrize("options", [{}, {"batch_size": 1, "max_iter": 5}], ids=str)
def test_unbounded_hidden_units_learn_collinear_columns(hidden, options, rng):
    X = rng.normal(size=(300, 1)) + rng.normal(0, 0.05, (300, 200))
    rbm = RBMTransformer(16, hidden=hidden, random_state=0, **options).fit(X)
    assert np.mean((rbm.inverse_transform(rbm.transform(X)) - X) ** 2) < 0.3
