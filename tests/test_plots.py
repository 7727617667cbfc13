"""The plots show the model's own numbers, under the right labels."""

import copy
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.cbook import is_math_text
from matplotlib.text import Text
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_digits, load_iris
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler
from sklearn.random_projection import GaussianRandomProjection
from specification import embedding

from skdeep import DBNClassifier, DeepMLPRegressor, RBMTransformer, StackedAutoencoder, plot

QUICK = {"max_iter": 3, "random_state": 0}
X, y = (part[:120] for part in load_digits(return_X_y=True))
IRIS, SPECIES = load_iris(return_X_y=True)
plt.switch_backend("agg")


class Numbered(RBMTransformer):
    def sample(self, n_samples, smooth):
        return np.arange(n_samples)[:, None] * np.ones(self.n_features_in_)


class Labelled(DBNClassifier):
    def sample(self, n_samples, y, smooth):
        assert len(y) == n_samples
        return np.searchsorted(self.classes_, y)[:, None] * np.ones(self.n_features_in_)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def dbn():
    return DBNClassifier((12, 6), pretrain_iter=2, early_stopping=True, **QUICK).fit(X, y)


@pytest.fixture(scope="module")
def rbm():
    return RBMTransformer(9, **QUICK).fit(X)


def texts(labels):
    return [label.get_text() for label in labels]


def tile(display, line, place, height=8, width=8, panel=0):
    """One image of a mosaic, whose pixels are enlarged threefold and whose gaps are one wide."""
    mosaic = np.asarray(display.artists_[panel].get_array())
    return mosaic[1 + line * (3 * height + 1) :: 3, 1 + place * (3 * width + 1) :: 3][:height, :width]


def test_every_model_has_curves_weights_and_representations(model, blobs):
    model.fit(*blobs)
    units = plot.deconvolution(model, blobs[0]) if hasattr(model, "n_filters") else plot.weights(model)
    for display in plot.training_curves(model), units, plot.representations(model, *blobs):
        assert [ax.get_title() for ax in display.axes_] == list(display.values_)
        assert [artist.axes for artist in display.artists_] == list(display.axes_)
        assert all(np.isfinite(values).all() for values in display.values_.values())


def test_curves_cover_every_stage(dbn):
    display = plot.training_curves(dbn)
    assert list(display.values_) == ["Pre-training, layer 1", "Pre-training, layer 2", "Training", "Validation"]
    expected = [*dbn.pretraining_curves_, dbn.loss_curve_, [-score for score in dbn.validation_scores_]]
    for line, curve in zip(display.artists_, expected, strict=True):
        assert_array_equal(line.get_xydata(), list(enumerate(curve, 1)))


def test_the_free_energy_gap_is_drawn_if_there_is_one(rbm):
    rbm = copy.copy(rbm)
    vars(rbm).pop("free_energy_gap_", None)
    assert list(plot.training_curves(rbm).values_) == ["Training"]
    rbm.free_energy_gap_ = []
    assert list(plot.training_curves(rbm).values_) == ["Training"]
    rbm.free_energy_gap_ = [-0.5, 2.0]
    display = plot.training_curves(rbm)
    assert_array_equal(display.artists_[1].get_ydata(), [-0.5, 2.0])
    assert [ax.get_xlabel() for ax in display.axes_] == ["Epoch", "Validated epoch"]


@pytest.mark.parametrize("kind", ["subplot", "free", "subfigure"])
def test_one_axes_is_subdivided_within_its_bounds(dbn, kind):
    figure = plt.figure()
    ax = {
        "subplot": lambda: figure.add_subplot(2, 2, 4),
        "free": lambda: figure.add_axes((0.2, 0.3, 0.5, 0.4)),
        "subfigure": lambda: figure.subfigures(2)[1].add_subplot(),
    }[kind]()
    display = plot.training_curves(dbn, ax=ax)
    boxes = [panel.get_position() for panel in display.axes_]
    assert display.ax_ is ax
    assert display.figure_ is ax.figure
    assert_allclose(boxes[0].union(boxes).extents, ax.get_position().extents)
    assert boxes[0].count_overlaps(boxes) == 1
    assert len(plt.get_fignums()) == 1


def test_an_axes_for_each_panel(dbn):
    _, axes = plt.subplots(2, 2)
    assert list(plot.training_curves(dbn, ax=axes).axes_) == list(axes.flat)
    with pytest.raises(ValueError, match="has 2 panel"):
        plot.weights(dbn, ax=axes)


def test_deeper_weights_are_projected_to_the_input(dbn):
    display = plot.weights(dbn)
    projected = (dbn.coefs_[0] @ dbn.coefs_[1]).T
    assert_array_equal(display.values_["Layer 1"], dbn.coefs_[0].T)
    assert_allclose(display.values_["Layer 2"], projected, atol=1e-6)
    unit = projected[5].reshape(8, 8)
    assert_allclose(tile(display, 1, 1, panel=1)[..., 0], 0.5 + unit / abs(unit).max() / 2, atol=1e-5)


def test_the_strongest_units_and_columns_are_shown():
    model = RBMTransformer(5, **QUICK).fit(sparse.random_array((30, 50), density=0.3, rng=0))
    model.components_[[1, 3], 10:] = 9
    display = plot.weights(model, n_units=2)
    assert_array_equal(display.values_["Layer 1"], model.components_[[1, 3]])
    assert texts(display.ax_.get_xticklabels()) == ["1", "3"]
    assert texts(display.ax_.get_yticklabels()) == [f"x{j}" for j in range(10, 50)]


def test_weights_include_the_first_members_embedding():
    model = DeepMLPRegressor((5,), n_members=2, numeric_embedding="periodic", **QUICK).fit(IRIS, SPECIES)
    waves, factors = (model.members_[0]["weights"][f"embedding.{name}"] for name in ("waves", "factors"))
    rise = (embedding(np.eye(4), waves) - embedding(-np.eye(4), waves)) * factors @ model.coefs_[0]
    assert_allclose(plot.weights(model).values_["Layer 1"], rise.T / 2, atol=1e-4)


@pytest.mark.parametrize("form", [np.array, np.ndarray.tolist, sparse.coo_matrix, sparse.csc_array])
def test_reconstructions_lie_under_their_originals(rbm, form):
    display = plot.reconstructions(rbm, form(X), n_samples=12)
    remade = rbm.inverse_transform(rbm.transform(X[:12]))
    assert_allclose(display.values_["Reconstructed"], remade, atol=1e-4)
    assert texts(display.ax_.get_yticklabels()) == ["Original", "Reconstructed"] * 2
    assert_allclose(tile(display, 2, 1)[..., 0].ravel(), X[11] / 16)
    assert_allclose(tile(display, 3, 1)[..., 0].ravel(), remade[11] / 16, atol=1e-4)


def test_a_missing_pixel_is_not_grey(rbm):
    rows = X[:2].copy()
    rows[0, 3] = np.nan
    image = tile(plot.reconstructions(rbm, rows), 0, 0)
    assert_array_equal(np.flatnonzero(np.ptp(image, axis=2)), [3])


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 3, 1, 2)])
def test_colour_channels_come_last_or_first(order):
    images = np.random.default_rng(0).integers(0, 256, (10, 5, 8, 3), np.uint8)
    rows = images.transpose(order).reshape(10, -1)
    model = RBMTransformer(4, **QUICK).fit(rows)
    display = plot.reconstructions(model, rows, image_shape=images.transpose(order).shape[1:])
    assert_allclose(tile(display, 0, 2, 5, 8), images[2] / 255)
    with pytest.raises(ValueError, match="120 columns are too many for a table"):
        plot.reconstructions(model, rows)


@pytest.mark.parametrize("library", [pd, pl])
def test_a_table_shows_the_users_names_and_values_as_text(library):
    kinds = [r"$\bad$", "_b", "c"] * 10
    frame = library.DataFrame({r"$\price$": [None, *np.arange(29) + 1000.0], "kind": kinds})
    model = StackedAutoencoder(2, hidden_layer_sizes=(), **QUICK).fit(frame)
    rows, weights = plot.reconstructions(model, frame, n_samples=2), plot.weights(model)
    points = plot.representations(model, frame, frame["kind"])
    cells = np.reshape(texts(rows.ax_.texts), (4, 2))
    assert cells[::2].tolist() == [["", r"\$\bad\$"], ["1000", "_b"]]
    assert texts(rows.ax_.get_xticklabels()) == [r"\$\price\$", "kind"]
    assert texts(weights.ax_.get_yticklabels())[-2:] == ["kind__b", "kind_c"]
    assert texts(points.axes_[-1].get_legend().get_texts()) == [r"\$\bad\$", "_b", "c"]
    for display in rows, weights, points:
        assert not any(is_math_text(text.get_text()) for text in display.figure_.findobj(Text))


def test_samples_fill_a_grid():
    display = plot.samples(Numbered(4, **QUICK).fit(X), n_samples=13)
    assert display.values_["Samples"].shape == (13, 64)
    assert_allclose(tile(display, 1, 1), 11 / 12)


def test_a_classifiers_samples_have_a_line_for_each_class():
    model = Labelled((4,), pretrain_iter=1, **QUICK).fit(X, np.array(list("abc"))[y % 3])
    assert list(plot.samples(model).values_) == ["a", "b", "c"]
    display = plot.samples(model, n_samples=2, classes=["c", "a"])
    assert texts(display.ax_.get_yticklabels()) == ["c", "a"]
    assert_array_equal(display.values_["c"], np.full((2, 64), 2))
    assert_allclose([tile(display, line, 1).mean() for line in (0, 1)], [1, 0])
    with pytest.raises(ValueError, match="classes must be among"):
        plot.samples(model, classes=["d"])


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_representations_are_principal_components(dbn, form):
    display = plot.representations(dbn, form(X))
    for scatter, layer in zip(display.artists_, [X / 16, *dbn.layer_outputs(X)], strict=True):
        left, sizes, _ = np.linalg.svd(layer - layer.mean(axis=0), full_matrices=False)
        assert_allclose(abs(scatter.get_offsets()), abs(left[:, :2] * sizes[:2]), atol=2e-3)


def test_a_reducer_takes_only_the_wide_layers():
    model = StackedAutoencoder(1, hidden_layer_sizes=(2,), **QUICK).fit(IRIS)
    reducer = GaussianRandomProjection(2, random_state=0)
    points = plot.representations(model, IRIS, reducer=reducer).values_
    assert_allclose(points["Input"], clone(reducer).fit_transform(model.preprocessor_.transform(IRIS)))
    assert_array_equal(points["Layer 1"], model.layer_outputs(IRIS)[0])
    assert_array_equal(points["Layer 2"], np.c_[model.transform(IRIS), :150])


def test_classes_have_the_colours_of_the_legend(rbm):
    display = plot.representations(rbm, X, [None, *y[1:]])
    legend, colours = display.axes_[-1].get_legend(), display.artists_[0].get_facecolors()[:, :3]
    assert texts(legend.get_texts()) == list("0123456789")
    assert_allclose(colours[1:], [legend.legend_handles[label].get_color() for label in y[1:]])
    assert_allclose(colours[0], 0.8)


def test_numbers_have_a_colour_bar(rbm):
    regressor = DeepMLPRegressor((4,), n_members=1, **QUICK).fit(X, y)
    for model, target in (rbm, y / 3), (regressor, y):
        scatter = plot.representations(model, X, pd.Series(target, name="size")).artists_[-1]
        assert_array_equal(scatter.get_array(), target)
        assert scatter.colorbar.ax.get_ylabel() == "size"


def test_a_pipeline_is_drawn_in_the_users_units():
    pipe = make_pipeline(StandardScaler(), "passthrough", RBMTransformer(2, **QUICK), LogisticRegression()).fit(X, y)
    codes = pipe[:-1].transform(X)
    assert_array_equal(plot.representations(pipe, X).values_["Layer 1"], codes)
    assert_allclose(plot.reconstructions(pipe, X).values_["Reconstructed"], pipe[:-1].inverse_transform(codes[:10]))
    assert plot.weights(pipe).artists_[0].get_array().ndim == 3


def test_components_are_not_taken_for_pixels():
    display = plot.weights(make_pipeline(PCA(64), RBMTransformer(2, **QUICK)).fit(X))
    assert {name[:3] for name in texts(display.ax_.get_yticklabels())} == {"pca"}


def test_mistakes_are_named_and_leave_no_figure(dbn, rbm):
    one_way = make_pipeline(Normalizer(), clone(rbm)).fit(X)
    for error, message, call in [
        (NotFittedError, "not fitted", lambda: plot.weights(RBMTransformer())),
        (TypeError, "Expected a skdeep model", lambda: plot.training_curves(LogisticRegression())),
        (TypeError, "no inverse_transform method", lambda: plot.reconstructions(dbn, X)),
        (TypeError, "Normalizer has no inverse_transform", lambda: plot.reconstructions(one_way, X)),
        (TypeError, "no sample method", lambda: plot.samples(dbn)),
        (ValueError, "needs a classifier", lambda: plot.samples(Numbered(2, **QUICK).fit(X), classes=[1])),
        (ValueError, "holds 63 values, but there are 64", lambda: plot.weights(rbm, image_shape=(7, 9))),
        (ValueError, "image_shape must be", lambda: plot.weights(rbm, image_shape=(4, 4, 4))),
        (ValueError, "n_units", lambda: plot.weights(rbm, n_units=0)),
        (ValueError, "no hidden layer", lambda: plot.weights(DeepMLPRegressor((), **QUICK).fit(X, y))),
        (ValueError, "inconsistent numbers", lambda: plot.representations(rbm, X, y[1:])),
        (ValueError, "y must be one column", lambda: plot.representations(rbm, X, np.c_[y, y])),
        (ValueError, "at least 3 rows", lambda: plot.representations(rbm, X[:2])),
        (ValueError, "must give 2 columns", lambda: plot.representations(rbm, X, reducer=PCA(3))),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert plt.get_fignums() == []


def test_matplotlib_is_needed_only_to_draw(rbm, monkeypatch):
    for module in "matplotlib", "matplotlib.pyplot":
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match="pip install matplotlib"):
        plot.weights(rbm)
