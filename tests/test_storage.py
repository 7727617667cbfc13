"""Saved models open, predict the same and go on training."""

import pickle
from pathlib import Path

import joblib
import numpy as np
import pytest
import skops.io
from conftest import MINIBATCH
from helpers import output, stream
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from stored.write import MODELS, table

from skdeep._utils import persistence


def through_pickle(model, path):
    return pickle.loads(pickle.dumps(model))


def through_a_memory_map(model, path):
    joblib.dump(model, path)
    return joblib.load(path, mmap_mode="r")


def through_skops(model, path):
    return skops.io.loads(
        skops.io.dumps(model),
        trusted=[f"skdeep.{type(each).__name__}" for each in (model, getattr(model, "preprocessor_", model))],
    )


@pytest.mark.parametrize("reload", [through_pickle, through_a_memory_map, through_skops])
def test_saving_between_calls_changes_nothing(model, reload, tmp_path):
    X, y = table(model)
    loaded = reload(stream(model.set_params(warm_start=True), X, y), tmp_path / "first")
    assert_array_equal(output(loaded, X), output(model, X))
    loaded = reload(loaded.partial_fit(X, y), tmp_path / "second").fit(X, y)
    assert_array_equal(output(loaded, X), output(model.partial_fit(X, y).fit(X, y), X))


@pytest.mark.parametrize("reload", [through_pickle, through_a_memory_map, through_skops])
@pytest.mark.parametrize("name", ["RBMTransformer", "UpDown"])
def test_a_saved_model_draws_the_same_samples(name, reload, tmp_path):
    model = clone(MINIBATCH[name]).fit(*table(MINIBATCH[name]))
    assert_array_equal(reload(model, tmp_path / "model").sample(9, n_steps=5), model.sample(9, n_steps=5))


def test_a_model_holds_no_training_rows(model):
    X, y = np.random.default_rng(0).uniform(-1, 1, (5000, 3)), np.arange(5000) % 3
    model.set_params(batch_size=20)
    assert len(pickle.dumps(model.fit(X, y))) < len(pickle.dumps(model.fit(X[:500], y[:500]))) + 100
    saved, encoded = pickle.dumps(model), model.preprocessor_.transform(X[:100])
    assert not any(row.tobytes() in saved for row in [*X[:100], *encoded])


def test_pickled_weights_are_a_plain_list(network, blobs):
    for arrays in network.fit(*blobs).coefs_, network.intercepts_:
        saved = pickle.dumps(arrays)
        assert b"skdeep" not in saved
        assert type(pickle.loads(saved)) is list
        np.testing.assert_equal(pickle.loads(saved), list(arrays))


@pytest.mark.parametrize(
    ("version", "advice"), [(1, "reads formats 2 to"), (persistence.FORMAT + 1, "upgrade skdeep")], ids=["old", "new"]
)
def test_a_format_that_cannot_be_read_is_refused(model, version, advice, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(persistence, "FORMAT", version)
        saved = pickle.dumps(model)
    with pytest.raises(ValueError, match=f"{type(model).__name__} was saved in format {version}, .*{advice}"):
        pickle.loads(saved)


STORED = sorted(Path(__file__).with_name("stored").glob("*.pickle"))


def test_the_current_format_has_a_fixture_of_each_kind():
    assert {f"{name}-{persistence.FORMAT}" for name in MODELS} <= {path.stem for path in STORED}


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.stem)
def test_models_in_every_format_still_open(path):
    stored, expected, after_more = pickle.loads(path.read_bytes())
    X, y = table(stored)
    assert_allclose(output(stored, X), expected, atol=1e-4)
    assert_allclose(output(stored.partial_fit(X, y), X), after_more, atol=2e-3)
    assert set(vars(stored)) == set(vars(clone(stored).fit(X, y)))
    if hasattr(stored, "impute"):
        assert np.isfinite(stored.score_samples(X)).all()
        assert None not in stored.impute(X)


def test_dropping_the_optimisers_state_keeps_the_outputs_and_training_resumes(model, blobs):
    before, size = output(model.set_params(momentum=0.5).fit(*blobs), blobs[0]), len(pickle.dumps(model))
    lean = pickle.dumps(model.drop_optimizer_state())
    n_weights = sum(each.size for state in model._states for each in state["weights"].values())
    assert size - len(lean) > 4 * n_weights
    assert_array_equal(output(loaded := pickle.loads(lean), blobs[0]), before)
    assert loaded.set_params(warm_start=True).fit(*blobs).n_iter_ > model.n_iter_
