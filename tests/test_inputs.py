"""The same numbers give the same model, however they are stored."""

import contextlib
import copy
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from conftest import EVERY
from helpers import output
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

from skdeep import (
    ConvNetClassifier,
    DBNRegressor,
    DeepMLPClassifier,
    DeepMLPRegressor,
    RBMTransformer,
    StackedAutoencoder,
)
from skdeep._algorithms.inference import in_order


def wide_indices(X):
    X = sparse.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def untidy(X):
    """Each cell stored as two halves, out of order, beside an explicit zero."""
    X = sparse.csr_array(X)
    rows = [slice(*pair) for pair in zip(X.indptr[:-1], X.indptr[1:], strict=True)]
    data = np.concatenate([np.r_[X.data[row][::-1] / 2, 0, X.data[row] / 2] for row in rows])
    indices = np.concatenate([np.r_[X.indices[row][::-1], 0, X.indices[row]] for row in rows])
    return sparse.csr_array((data, indices, 2 * X.indptr + np.arange(len(X.indptr))), X.shape)


def read_only(X):
    return np.frombuffer(X.astype("f4").tobytes(), "f4").reshape(X.shape)


FORMS = [
    sparse.csr_matrix,
    sparse.csc_array,
    sparse.coo_array,
    wide_indices,
    untidy,
    np.asfortranarray,
    read_only,
    pd.DataFrame,
    np.ndarray.tolist,
    lambda X: X.repeat(2, axis=1)[:, ::2],
    lambda X: X.astype(np.uint8),
    lambda X: X.astype(np.float16),
    lambda X: X.astype(">f8"),
    lambda X: X.astype(object),
    lambda X: sparse.csr_array(X.astype(np.uint8)),
    lambda X: pd.DataFrame(X).astype("Int64"),
]
FORMS_THAT_PASS_THE_READER = [untidy, read_only, np.asfortranarray, lambda X: X.astype(np.uint8)]


@pytest.mark.parametrize(("density", "high"), [(0.02, 2), (0.02, 9), (0.6, 9)])
def test_every_form_of_a_table_gives_the_same_model(model, density, high):
    rng = np.random.default_rng(0)
    X, y = rng.integers(1, high, (70, 110)) * (rng.random((70, 110)) < density) * 1.0, np.arange(70) % 3
    X[5] = 0
    X[:, 0] *= 3 if high > 2 else 1
    model.set_params(
        max_iter=2, **({"n_components": 40} if isinstance(model, RBMTransformer) else {"hidden_layer_sizes": (40,)})
    )
    expected = output(model.fit(X, y), X)
    # One reader serves every model but that of images. Beyond it, a table is only dense or sparse, and of some dtype.
    for form in FORMS if isinstance(model, DeepMLPClassifier | ConvNetClassifier) else FORMS_THAT_PASS_THE_READER:
        assert_allclose(output(model, form(X[:1])), expected[:1], atol=1e-6)
        assert_allclose(output(model.fit(form(X), y), form(X)), expected, atol=1e-6, err_msg=repr(form(X)))


def test_booleans_are_zeros_and_ones(model, blobs):
    X, y = blobs[0] > 0, blobs[1]
    expected = output(model.fit(X * 1.0, y), X)
    for table in X, pl.DataFrame(X), pd.DataFrame(X):
        assert_allclose(output(model.fit(table, y), table), expected, atol=1e-6)


def test_the_output_has_the_float_dtype_of_the_input(model, blobs):
    X, y = blobs
    model.fit(X, y)
    assert [output(model, X.astype(dtype)).dtype for dtype in ("f4", "f8", "i8")] == ["f4", "f8", "f8"]


def test_a_rows_output_does_not_depend_on_its_neighbours(model, blobs):
    X, y = blobs
    together = output(model.fit(X, y), X)
    assert_array_equal(output(model, X[::-1])[::-1], together)
    assert_allclose(np.concatenate([output(model, row[None]) for row in X]), together, rtol=1e-12)


@pytest.mark.parametrize("transformer", [RBMTransformer(12), StackedAutoencoder(2)], ids=["rbm", "autoencoder"])
def test_no_answer_about_a_row_depends_on_its_neighbours_or_its_format(transformer, blobs):
    X = np.where(blobs[0] > 0, blobs[0], 0)
    model = clone(transformer).set_params(max_iter=3, random_state=0).fit(X)
    X = np.where(np.eye(12, 6), np.nan, X[:12])
    names = "score_samples", "free_energy", "log_likelihood", "reconstruction_error", "impute"
    methods = [getattr(model, name) for name in names if hasattr(model, name)]
    for method in *methods, lambda X: model.inverse_transform(model.transform(X)):
        together, stored = method(X), method(sparse.csc_array(X))
        assert_allclose(method(X[::-1])[::-1], together, rtol=1e-6)
        assert_allclose(np.concatenate([method(row[None]) for row in X]), together, rtol=1e-6)
        assert_allclose(stored.toarray() if sparse.issparse(stored) else stored, together, rtol=1e-6)


def peak_memory(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def set_known(model, **parameters):
    return model.set_params(**{name: value for name, value in parameters.items() if name in model.get_params()})


#: Bytes for each cell. The smallest dense form of a table, a mask of booleans, takes twice this.
SPARSE_MEMORY = 0.5


@pytest.fixture(scope="module")
def sparse_table():
    X = sparse.random_array((20_000, 3000), density=0.0005, rng=0, format="csr") * 50
    X.data[::8000] = np.nan
    return X, np.arange(X.shape[0]) % 3


def test_sparse_input_is_never_made_dense(model, sparse_table, monkeypatch):
    # These dense blocks do not grow with the rows, but at their usual sizes a mask could hide behind them.
    monkeypatch.setattr("skdeep.preprocessing._images._SAMPLE_CELLS", 2**17)
    monkeypatch.setattr("skdeep.neural_network._autoencoder.MEMORY_ROWS", 32)
    monkeypatch.setattr("skdeep.neural_network._importances._MOST_ROWS", 32)
    monkeypatch.setattr("skdeep._algorithms.stacking._BLOCK_ROWS", 256)
    for module in "_algorithms.inference", "_algorithms.stacking", "neural_network._trainer":
        monkeypatch.setattr(f"skdeep.{module}.in_order", lambda rows, _: in_order(rows, widest=2**13))
    if isinstance(model, ConvNetClassifier):  # each validation copy has such blocks, and validates as the others do
        model.set_params(n_filters=1, early_stopping=False)
    set_known(model, max_iter=1, pretrain_iter=1, batch_size=32, n_threads=1)
    X, y = sparse_table
    output(model.fit(X[:50], y[:50]), X[:50])  # compiling takes memory too
    assert peak_memory(lambda: output(model.fit(X, y), X)) / np.prod(X.shape) < SPARSE_MEMORY


def test_a_category_among_sparse_columns_leaves_them_sparse(sparse_table):
    X, y = sparse.hstack([sparse_table[0], sparse_table[1][:, None]], "csr"), sparse_table[1]
    mlp = DeepMLPClassifier(8, max_iter=1, n_members=1, categorical_features=[3000], random_state=0)
    mlp.fit(X[:50], y[:50])
    assert peak_memory(lambda: mlp.fit(X, y)) / np.prod(X.shape) < SPARSE_MEMORY
    assert mlp.preprocessor_.categories_ == [[0, 1, 2]]
    assert_allclose(mlp.predict_proba(X[:9]), mlp.predict_proba(X[:9].toarray()), atol=1e-6)


@pytest.fixture(scope="module", params=[(np.float32(1), 0), (np.float64(9), 1)], ids=["as it is", "to be scaled"])
def mapped_table(request, tmp_path_factory):
    """With the number of copies that it may take."""
    (factor, copies), path = request.param, tmp_path_factory.mktemp("table") / "X.npy"
    np.save(path, np.random.default_rng(0).random((50_000, 200), np.float32) * factor)
    return np.load(path, mmap_mode="r"), copies


# A classifier and a regressor of one family treat X alike.
@pytest.mark.parametrize("name", sorted(set(EVERY) - {"ConvNetClassifier", "DBNRegressor", "DeepMLPClassifier"}))
def test_fit_makes_at_most_one_float32_copy(name, mapped_table):
    X, copies = mapped_table
    model = set_known(clone(EVERY[name]), max_iter=1, pretrain_iter=1, n_members=1, numeric_embedding=None)
    assert peak_memory(lambda: model.fit(X, np.arange(len(X)) % 3)) < (copies + 0.3) * 4 * X.size


@pytest.mark.parametrize("index", [-1, 6, 2**31 - 1])
@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_array, sparse.coo_array])
def test_a_stray_sparse_index_is_refused(model, blobs, form, index):
    model.fit(*blobs)
    X = form(blobs[0][:6])
    (X.coords[0] if form is sparse.coo_array else X.indices)[7] = index
    with pytest.raises(ValueError, match="ind"):
        output(model, X)


def test_edited_weights_take_effect_and_misshapen_ones_are_refused(blobs):
    mlp, row = DeepMLPClassifier((4,), max_iter=1, n_members=1, linear_path=False).fit(*blobs), blobs[0][:1]
    mlp.predict_proba(row)
    mlp.coefs_[-1][:] = 0
    mlp.intercepts_[-1][:] = np.log([0.5, 0.25, 0.25])
    assert_allclose(mlp.predict_proba(row), [[0.5, 0.25, 0.25]], rtol=1e-6)
    mlp.intercepts_ = [mlp.intercepts_[0], np.zeros(3)]
    assert_allclose(mlp.predict_proba(row), 1 / 3)
    for shape in (5, 3), (4, 2):
        mlp.coefs_[-1] = np.zeros(shape)
        for call in lambda: mlp.predict(row), lambda: mlp.partial_fit(*blobs):
            with pytest.raises(ValueError, match="shape"):
                call()


def test_other_damage_to_a_sparse_matrix_is_refused(classifier):
    backwards, stray, labels = sparse.csr_array(np.eye(2)), sparse.lil_array(np.eye(2)), sparse.csr_array(np.eye(2))
    backwards.indptr[1:], stray.rows[0][0], labels.indices[0] = [2**30, 0], 2**30, 2**30
    for X, y in (backwards, [0, 1]), (stray, [0, 1]), (np.eye(2), labels):
        with pytest.raises(ValueError, match="ind"):
            classifier.fit(X, y)


def weight_places(model):
    """Where each array of weights is kept, as a container and a key."""
    return [(model._states[0]["weights"], name) for name in list(model._states[0]["weights"])]


def test_any_array_of_another_shape_is_refused(model, blobs):
    X, y = blobs
    before = output(model.fit(X, y), X)
    for number in range(len(weight_places(model))):
        for change in lambda a: a[:0], lambda a: np.concatenate([a, a]), lambda a: np.stack([a, a], axis=-1):
            edited = copy.deepcopy(model)
            container, key = weight_places(edited)[number]
            container[key] = change(container[key])
            with pytest.raises(ValueError):  # noqa: PT011 (NumPy may object before the engine does)
                edited.partial_fit(X, y)
            with contextlib.suppress(ValueError):  # it need not read that array
                assert_array_equal(output(edited, X), before)


def test_a_head_of_another_width_is_refused(network, blobs):
    network.fit(*blobs)
    network.coefs_[-1], network.intercepts_[-1] = np.tile(network.coefs_[-1], 2), np.tile(network.intercepts_[-1], 2)
    with pytest.raises(ValueError, match="coefs_ has a shape"):
        output(network, blobs[0])


def test_weights_that_are_not_finite_give_no_answer(model, blobs):
    output(model.fit(*blobs), blobs[0][:1])
    for container, key in weight_places(model):
        container[key][...] = np.nan
    with pytest.raises(ValueError, match="not finite"):
        output(model, blobs[0][:1])


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "poisson"])
@pytest.mark.parametrize("factor", [2.0**-1000, 2.0**1020])
def test_targets_at_the_ends_of_float64_are_learnt_like_any(blobs, loss, factor):
    (X, y), mlp = blobs, DeepMLPRegressor(8, loss=loss, max_iter=3, n_members=1, random_state=0)
    assert_allclose(clone(mlp).fit(X, y * factor).predict(X) / factor, mlp.fit(X, y).predict(X), rtol=1e-12)


@pytest.mark.parametrize("low", [0, -1])
def test_rows_far_beyond_a_tiny_scale_stay_finite(table_model, low):
    X = np.random.default_rng(0).uniform(low, 1, (60, 3))
    assert np.isfinite(
        output(table_model.fit(X * 1e-300, np.arange(60) % 3), X * 1e-100 if low == 0 else X * 1e300)
    ).all()


def test_a_dbn_learns_from_measurements_of_every_size():
    z = np.random.default_rng(0).normal(size=(400, 10))
    X, y = (z + 5) * np.logspace(-3, 6, 10), z[:, 0] + z[:, -1]
    assert DBNRegressor((32,), random_state=0).fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9


def test_a_large_offset_does_not_flatten_a_column(model, blobs):
    X, y = blobs[0].round(2), blobs[1]
    assert_allclose(output(clone(model).fit(X + 1e9, y), X + 1e9), output(model.fit(X, y), X), atol=2e-3)


def test_values_past_float32_are_scaled_or_named(table_model, blobs):
    X, y = blobs
    huge = X * [1, 1, 2.0**200, 1, 1, 1]
    assert_allclose(output(clone(table_model).fit(huge, y), huge), output(table_model.fit(X, y), X), atol=1e-6)
    with pytest.raises(ValueError, match=r"'x2' .* too large"):
        table_model.set_params(preprocessing=None).fit(huge, y)


@pytest.mark.parametrize("transformer", [RBMTransformer(4), StackedAutoencoder(2)])
def test_a_model_of_probabilities_refuses_a_chunk_far_outside_them(transformer):
    transformer = clone(transformer).partial_fit(np.eye(3))
    transformer.partial_fit(np.eye(3) * 1.1)
    with pytest.raises(ValueError, match="from 0 to 255"):
        transformer.partial_fit(np.eye(3) * 255)
