"""A large memory map is encoded a block at a time."""

import tracemalloc

import numpy as np
import pytest
from conftest import MINIBATCH
from helpers import output, stream
from numpy.testing import assert_array_equal
from sklearn.base import clone

from skdeep import DBNClassifier, DeepMLPClassifier, RBMTransformer
from skdeep._algorithms import blocks
from skdeep.preprocessing import _ranges, _scalers, _scaling
from skdeep.preprocessing._tables import memory_map


def on_disk(X, path):
    np.save(path, X)
    return np.load(path, mmap_mode="r")


@pytest.fixture
def tiny_blocks(monkeypatch):
    """So that a small table takes the path of a large one."""
    monkeypatch.setattr(memory_map, "_MOST_COPIED_CELLS", 0)
    monkeypatch.setattr(blocks, "_BLOCK_CELLS", 500)
    monkeypatch.setattr(_scalers, "_BLOCK_CELLS", 10)
    monkeypatch.setattr(_ranges, "_BLOCK_CELLS", 160)
    monkeypatch.setattr(_scaling, "SAMPLE_ROWS", 100)


@pytest.mark.usefixtures("tiny_blocks")
@pytest.mark.parametrize("model", MINIBATCH.values(), ids=MINIBATCH)
def test_blocks_give_the_model_that_memory_does(model, blobs, tmp_path):
    (X, y), weights = blobs, np.arange(150) % 4
    X[[0, 7], 2], X[4, 3], X[8, 0] = np.nan, np.nan, 1e6  # rows 0, 4 and 8 have no weight, so they must leave no trace
    file = on_disk(X, tmp_path / "X.npy")
    ours, theirs = (clone(model).fit(table, y, sample_weight=weights) for table in (file, X))
    assert isinstance(ours._inputs(file)[0].table, blocks.LazyTable)
    assert ours.preprocessor_.marked_.tolist() == ([] if hasattr(model, "image_shape") else [2])
    assert ours.loss_curve_ == theirs.loss_curve_
    assert_array_equal(output(stream(ours, file, y), file), output(stream(theirs, X, y), X))


@pytest.mark.usefixtures("tiny_blocks")
def test_unlabelled_and_validation_rows_may_be_maps(blobs, tmp_path):
    X, y = blobs
    parts = X[:40], X[40:120], X[120:]
    files = [on_disk(part, tmp_path / f"{n}.npy") for n, part in enumerate(parts)]
    model = DBNClassifier((12,), pretrain_iter=2, max_iter=3, random_state=0)
    ours, theirs = (clone(model).fit(a, y[:40], X_unlabeled=b, X_val=c, y_val=y[120:]) for a, b, c in (files, parts))
    assert ours.validation_scores_ == theirs.validation_scores_
    assert_array_equal(output(ours, X), output(theirs, X))


@pytest.mark.usefixtures("tiny_blocks")
def test_a_bad_cell_is_refused_before_any_block_trains(blobs, tmp_path):
    X, y = blobs
    model = stream(DeepMLPClassifier((8,), random_state=0), X, y)
    before, bad = output(model, X), X.copy()
    bad[-1, 4] = -np.inf
    with pytest.raises(ValueError, match="'x4' of X contains infinity"):
        model.partial_fit(on_disk(bad, tmp_path / "X.npy"), y)
    assert_array_equal(output(model, X), before)


ROWS, COLUMNS = 200_000, 128


def large(path, kind):
    """Its first column tells the labels."""
    rng, y = np.random.default_rng(0), np.arange(ROWS) % 2
    block = rng.integers(0, 256, (2000, COLUMNS)) * (rng.random((2000, COLUMNS)) < 0.5)
    block[:, 0] = 255 * y[:2000]
    block = {"uint8": block.astype(np.uint8), "unit": np.float32(block / 255), "float64": block - 99.0}[kind]
    X = np.memmap(path, block.dtype, "w+", shape=(ROWS, COLUMNS))
    X.reshape(-1, *block.shape)[:] = block
    if kind == "float64":
        X[-1, -1] = np.nan
    return np.memmap(path, block.dtype, "r", shape=X.shape), y


def peak_share(function):
    """Of what a float32 copy would take."""
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1] / (4 * ROWS * COLUMNS)
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("kind", ["uint8", "unit", "float64"])
def test_a_large_map_is_never_copied(kind, tmp_path):
    X, y = large(tmp_path / "X", kind)
    model = DeepMLPClassifier((8,), n_members=1, max_iter=1, random_state=0)
    weights = np.arange(ROWS) > 0 if kind == "float64" else None
    model.fit(X[:6000], y[:6000]).predict(X[:100])  # compiling takes memory too
    assert peak_share(lambda: model.fit(X, y, weights).predict(X)) < 0.4
    assert model.score(X[:2000], y[:2000]) > 0.99


def test_pre_training_on_a_large_map_copies_nothing(tmp_path):
    X, y = large(tmp_path / "X", "uint8")
    model = DBNClassifier((8,), pretrainer=RBMTransformer(batch_size=256), pretrain_iter=1, max_iter=1)
    model.fit(X[:200], y[:200], X_unlabeled=X[:200])
    assert peak_share(lambda: model.fit(X[:200], y[:200], X_unlabeled=X)) < 0.4
