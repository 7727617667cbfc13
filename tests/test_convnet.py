"""The convolutional network, against SciPy's correlation and on data where position should not matter."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, sparse
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.model_selection import cross_val_score

from skdeep import ConvNetClassifier, DeepMLPClassifier, compare, plot, to_onnx

X, y = load_digits(return_X_y=True)
SHAPES = [((7, 5, 3), 3, 2), ((6, 9), 4, 3), ((11,), 5, 2), ((1, 10, 2), 3, 1), ((2, 2), 9, 4)]


def small(**options):
    return ConvNetClassifier(n_filters=(5, 4), hidden_layer_sizes=8, max_iter=2, random_state=0).set_params(**options)


def fitted_to_noise(shape, kernel_size, pool_size):
    rows = np.random.default_rng(0).normal(size=(40, np.prod(shape)))
    return small(image_shape=shape, kernel_size=kernel_size, pool_size=pool_size).fit(rows, y[:40]), rows


@pytest.mark.parametrize("case", SHAPES, ids=str)
def test_a_layer_correlates_pools_and_rectifies(case):
    (model, rows), (shape, side, pool) = fitted_to_noise(*case), case
    images = model.preprocessor_.transform(rows).reshape(40, *((1, *shape, 1) if len(shape) == 1 else (*shape, 1)[:3]))
    for filters, bias, result in zip(model.coefs_[:2], model.intercepts_, model.layer_outputs(rows), strict=False):
        _, height, width, channels = images.shape
        filters = filters.reshape(-1, 1, min(side, 2 * height - 1), min(side, 2 * width - 1), channels)
        maps = [
            sum(ndimage.correlate(images[..., c], each[..., c], mode="constant") for c in range(channels))
            for each in filters
        ]
        maps = np.maximum(np.stack(maps, axis=-1) + bias, 0)
        images = np.maximum.reduceat(np.maximum.reduceat(maps, range(0, height, pool), 1), range(0, width, pool), 2)
        assert_allclose(result, images.reshape(40, -1), atol=1e-5)


@pytest.mark.parametrize("case", SHAPES, ids=str)
def test_onnx_agrees(case):
    model, rows = fitted_to_noise(*case)
    session = pytest.importorskip("onnxruntime").InferenceSession(to_onnx(model).SerializeToString())
    assert_allclose(session.run(None, {session.get_inputs()[0].name: rows})[1], model.predict_proba(rows), atol=1e-5)


def test_images_in_any_form_give_the_same_model():
    images = X[:90].reshape(-1, 8, 8)
    expected = small(image_shape=(8, 8), early_stopping=False).fit(X[:90], y[:90]).predict_proba(X[:90])
    forms = [images, images[..., None], list(images), images.tolist(), np.asfortranarray(images, "u1"), images / 16]
    for form in *forms, X[:90], sparse.csr_array(X[:90]):
        model = small().fit(form, y[:90], X_val=form, y_val=y[:90]).set_params(early_stopping=False).fit(form, y[:90])
        assert_allclose(model.predict_proba(form), expected, atol=1e-6)
        assert model.n_features_in_ == 64


@pytest.mark.parametrize(
    ("options", "images", "message"),
    [
        ({"image_shape": (8, 9)}, X[:9], "holds 72 values"),
        ({"image_shape": (4, 16)}, X[:9].reshape(9, 16, 4), "the model is for"),
        ({}, np.ones((9, 3, 8, 8)), "channels first"),
        ({}, np.ones((9, 3, 100)), "channels first"),
        ({}, np.ones((9, 2, 2, 2, 2)), "An array of images is"),
        ({}, [np.ones((3, 3))] * 8 + [np.ones((3, 4))], "one shape"),
        ({}, [["a", "b"]] * 9, "make no image"),
        ({"shift": 8}, X[:9], "out of sight"),
    ],
)
def test_what_makes_no_image_is_refused(options, images, message):
    with pytest.raises(ValueError, match=message):
        small(**options).fit(images, y[:9])


def test_a_huge_network_is_refused_at_once():
    with pytest.raises(MemoryError, match="GB"):
        small(n_filters=(10**6, 10**6, 1)).fit(X, y)


def test_a_channels_pixels_share_one_scaling():
    images = np.random.default_rng(0).random((50, 4, 6, 3)) * [1, 255, 1e-3] + [0, 0, 1e6]
    images[:, 0, 0, :2], images[3, 1, 1] = 0, np.nan
    encoded = small().fit(images, y[:50]).preprocessor_.transform(images.reshape(50, -1))
    pixels, encoded = np.delete(images, 3, 0).reshape(-1, 3), np.delete(encoded, 3, 0).reshape(-1, 3)
    assert_allclose(encoded[:, :2], pixels[:, :2] / [1, 255], atol=0.01)
    assert_allclose(encoded[:, 2], (pixels[:, 2] - 1e6 - 5e-4) / (1e-3 / 12**0.5), atol=0.1)


NARROW = ConvNetClassifier(n_filters=(8, 16), max_iter=40, random_state=0)


@pytest.fixture(scope="module")
def clean_score():
    return clone(NARROW).fit(X[:400], y[:400]).score(X[400:600], y[400:600])


@pytest.mark.parametrize(("rows", "value"), [(1, 999), (1, 65535), (1, -9999), (400, 65535)])
def test_an_outlying_pixel_does_not_drown_the_others(rows, value, clean_score):
    images = X[:600].copy()
    images[:rows, 10] = images[400 : 400 + rows, 10] = value
    model = clone(NARROW)
    assert model.fit(images[:400], y[:400]).score(images[400:], y[400:600]) > clean_score - 0.08 > 0.7
    encoding = model.preprocessor_
    assert_allclose(encoding.inverse_transform(encoding.transform(images)), images, rtol=1e-5)
    assert_array_equal(encoding.transform(sparse.csr_array(images)).toarray(), encoding.transform(images))
    session = pytest.importorskip("onnxruntime").InferenceSession(to_onnx(model).SerializeToString())
    assert_allclose(session.run(None, {"X": images})[1], model.predict_proba(images), atol=1e-5)


def test_a_spike_does_not_set_a_signals_scale():
    signals = np.random.default_rng(0).normal(50, 2, (40, 30))
    signals[0, 0] = 1e6
    scaling = small().fit(signals, y[:40]).preprocessor_.scaling_
    assert [scaling["center"][0], scaling["scale"][0]] == pytest.approx([50, 2], abs=0.2)


def test_ordinary_images_are_divided_by_their_largest_value():
    for images in X, 16 - X, (X > 15) * 255.0:
        assert_array_equal(small().fit(images, y).preprocessor_.transform(images), images / images.max())


@pytest.mark.parametrize(
    ("given", "taken"), [((100, 3), (1, 100, 3)), ((128, 9), (1, 128, 9)), ((16, 8), (16, 8)), ((1, 50), (1, 50))]
)
def test_a_short_last_axis_holds_a_signals_channels(given, taken):
    signals = np.random.default_rng(0).normal(size=(20, *given)) + 1000 * np.arange(given[1])
    model, told = small().fit(signals, y[:20]), small(image_shape=taken).fit(signals, y[:20])
    assert model.image_shape_ == taken
    assert_array_equal(model.predict_proba(signals), told.predict_proba(signals))


def test_the_defaults_read_digits_in_cross_validation():
    assert cross_val_score(ConvNetClassifier(random_state=0), X, y, cv=2).mean() > 0.95


def test_a_motif_is_found_anywhere_in_a_signal():
    rng, labels = np.random.default_rng(0), np.arange(400) % 2
    signals = rng.normal(0, 0.3, (400, 60))
    for signal, label, start in zip(signals, labels, rng.integers(57, size=400), strict=True):
        signal[start : start + 4] += [1, -1, -1, 1] if label else [1, -1, 1, -1]
    convolutional, dense = (
        model.fit(signals[:150], labels[:150]).score(signals[150:], labels[150:])
        for model in (ConvNetClassifier(pool_size=8, random_state=0), DeepMLPClassifier(n_members=1, random_state=0))
    )
    assert convolutional > 0.95 > dense + 0.1


@pytest.mark.parametrize("option", ["shift", "flip"])
def test_distortions_teach_their_invariance(option):
    images = np.pad(X.reshape(-1, 8, 8), [(0, 0), (2, 2), (2, 2)])[:600]
    moved = np.roll(images, (2, -2), (1, 2)) if option == "shift" else images[:, :, ::-1]
    plain = clone(NARROW)
    distorted = clone(plain).set_params(**{option: {"shift": 2, "flip": True}[option]}).fit(images, y[:600])
    assert distorted.score(moved, y[:600]) > 0.8 > plain.fit(images, y[:600]).score(moved, y[:600])


def test_threads_change_no_bit():
    one, three = (ConvNetClassifier(max_iter=1, shift=1, n_threads=n, random_state=0).fit(X, y) for n in (1, 3))
    assert_array_equal(one.predict_proba(X), three.predict_proba(X))


@pytest.mark.parametrize("case", SHAPES[:3], ids=str)
def test_deconvolution_of_one_layer_is_the_strongest_activation_times_its_gradient(case):
    model, rows = fitted_to_noise(*case)
    model.set_params(preprocessing=None).fit(rows, y[:40])
    display = plot.deconvolution(model, rows, layer=1, n_images=2, ax=Figure().subplots())
    for number, (images, projections) in enumerate(zip(*display.values_.values(), strict=True)):
        nudged = images[0] + 1e-3 * np.eye(rows.shape[1] + 1, rows.shape[1])
        peaks = model.layer_outputs(nudged)[0].reshape(len(nudged), -1, 5)[..., number].max(axis=1)
        assert peaks[-1] == pytest.approx(model.layer_outputs(rows)[0].reshape(-1, 5)[:, number].max())
        assert_allclose(projections[0], peaks[-1] * (peaks[:-1] - peaks[-1]) / 1e-3, atol=5e-3)


def test_each_plot_of_units_names_the_models_that_it_is_for():
    with pytest.raises(TypeError, match="Use deconvolution"):
        plot.weights(small().fit(X, y))
    with pytest.raises(TypeError, match="needs a ConvNetClassifier"):
        plot.deconvolution(DeepMLPClassifier(4, max_iter=1).fit(X, y), X)


def test_compare_and_the_plots_take_an_array_of_images():
    images, labels = X[:60].reshape(-1, 8, 8), y[:60] % 2
    assert len(compare(small(), images, labels, cv=2).summary.dropna(how="all")) == 5
    display = plot.representations(small().fit(images, labels), images, labels, ax=Figure().subplots())
    assert list(display.values_) == ["Input", "Layer 1", "Layer 2", "Layer 3"]


def test_signed_sparse_signals_stay_sparse():
    signals = sparse.random_array((50, 90), density=0.05, rng=0, format="csr")
    signals.data -= 0.5
    assert small().fit(signals, y[:50]).preprocessor_.transform(signals).nnz == signals.nnz
