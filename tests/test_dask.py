"""Most tests run Dask's tasks in this process. Those that take a `client` run them on worker processes."""

import pickle

import dask
import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import psutil
import pytest
from conftest import MINIBATCH, name_of
from distributed import Client, LocalCluster, get_task_stream
from helpers import output, stream
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.datasets import load_digits
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV

from skdeep import (
    ConvNetClassifier,
    DBNClassifier,
    DeepMLPClassifier,
    DeepMLPRegressor,
    RBMTransformer,
    StackedAutoencoder,
)
from skdeep.dask import DistributedEstimator, reading, rounds, shards
from skdeep.dask.tasks import constant

has_identifier = pytest.mark.filterwarnings("ignore:The columns .* are ignored as identifiers")
SMALL = {"hidden_layer_sizes": (16,), "n_members": 1, "max_iter": 3, "random_state": 0}


@pytest.fixture(autouse=True)
def scheduler(request):
    with dask.config.set(scheduler="dask.distributed" if "client" in request.fixturenames else "sync"):
        yield


@pytest.fixture(scope="module")
def cluster():
    # Even without a dashboard the scheduler serves HTTP, by default on a port that may be taken.
    ports = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(n_workers=2, threads_per_worker=1, **ports) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        client.wait_for_workers(2)
        yield client


@pytest.fixture(scope="module")
def digits():
    """Training rows, sorted by label, and test rows."""
    X, y = load_digits(return_X_y=True)
    order = np.argsort(y[::2], kind="stable")
    return X[::2][order], y[::2][order], X[1::2], y[1::2]


@pytest.fixture
def frame():
    """Each oddity is in one partition of four."""
    rng, n = np.random.default_rng(0), 400
    table = pd.DataFrame({"size": rng.lognormal(5, 1, n), "count": rng.integers(0, 9, n)})
    table["colour"] = [None] * 100 + rng.choice(["red", "blue"], 299).tolist() + ["green"]
    table["id"] = [f"row {i}" for i in range(n)]
    table["kind"] = pd.Categorical(rng.choice(["a", "b"], n))
    table.loc[150, "size"], table.loc[250, "count"] = np.nan, -50
    return table.assign(label=np.where(table["count"] > 4, "many", np.where(table.index == 0, "first", "few")))


def assert_same_encoding(ours, theirs):
    assert ours.get_feature_names_out().tolist() == theirs.get_feature_names_out().tolist()
    assert (ours.scaling_["kind"], ours.unit_range_) == (theirs.scaling_["kind"], theirs.unit_range_)
    for name in "center", "scale", "range", "fill":
        assert_allclose(ours.scaling_[name], theirs.scaling_[name], rtol=1e-12)


@pytest.mark.parametrize("model", MINIBATCH.values(), ids=MINIBATCH)
def test_every_model_fits_and_is_then_an_ordinary_one(model, blobs):
    X, y = blobs
    lazy = da.from_array(X, (40, 4))
    fitted = DistributedEstimator(model, n_workers=2).fit(lazy, da.from_array(y, 70))
    ours, theirs = fitted.estimator_, clone(model).fit(X, y)
    assert vars(ours).keys() == vars(theirs).keys()
    assert (ours.get_params(), ours.settings_) == (theirs.get_params(), theirs.settings_)
    assert list(map(len, getattr(ours, "pretraining_curves_", []))) == list(
        map(len, getattr(theirs, "pretraining_curves_", []))
    )
    assert_same_encoding(ours.preprocessor_, theirs.preprocessor_)
    assert_allclose(output(fitted, lazy), output(ours, X), rtol=1e-6)
    assert hasattr(fitted, "score") == hasattr(ours, "score")
    assert not hasattr(ours, "score") or fitted.score(lazy, y) == pytest.approx(ours.score(X, y))
    assert b"dask" not in pickle.dumps(ours)
    assert stream(ours, X, y).n_iter_ == model.max_iter + 1


@pytest.mark.parametrize("solver", ["sgd", "adam"])
def test_one_replica_on_whole_batches_follows_one_process(solver, blobs):
    """Neither can depend on the order of the rows, so the schedule, the moments and the weights must all agree."""
    (X, y), weights = blobs, np.arange(150) % 3 + np.arange(150) // 100 * 5.0
    model = DeepMLPClassifier(**SMALL, solver=solver, batch_size=150, dropout=0, class_weight="balanced")
    model.set_params(max_iter=20, precision="float32")
    ours, theirs = (
        DistributedEstimator(model, rounds_per_epoch=1).fit(da.from_array(X, 40), y, weights).estimator_,
        model.fit(X, y, weights),
    )
    assert_allclose(ours.loss_curve_, theirs.loss_curve_, rtol=1e-4)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-4)


def test_the_mean_of_single_steps_is_one_step_on_all_the_rows(blobs, monkeypatch):
    """Ten replicas take two levels of merging, with unequal groups. The merged moments carry the momentum."""
    monkeypatch.setattr(rounds, "round_momentum", lambda replicas: 0.0)
    X, y = blobs
    model = DeepMLPRegressor(**SMALL, solver="sgd", learning_rate=0.02, batch_size=150, dropout=0).set_params(
        max_iter=8
    )
    ours = DistributedEstimator(model, n_workers=10, rounds_per_epoch=1).fit(da.from_array(X, 40), y).estimator_
    assert_allclose(ours.predict(X), model.fit(X, y).predict(X), atol=1e-4)
    assert_allclose(ours.loss_curve_, model.loss_curve_, rtol=1e-4)


def test_rounds_follow_nesterovs_method(blobs):
    X, y = blobs
    model = DeepMLPRegressor(**SMALL, solver="sgd", momentum=0, batch_size=150, dropout=0, numeric_embedding=None)
    model.set_params(schedule="constant", learning_rate=0.1, max_iter=5, early_stopping=False)
    ours = DistributedEstimator(model, n_workers=2, rounds_per_epoch=1).fit(da.from_array(X, 40), y).estimator_
    model.set_params(learning_rate=1e-30).partial_fit(X, y).set_params(learning_rate=0.1)  # the first weights
    before = [array.copy() for array in model.coefs_ + model.intercepts_]
    for _ in range(5):
        now = [array.copy() for array in model.coefs_ + model.intercepts_]
        for array, old in zip(model.coefs_ + model.intercepts_, before, strict=True):
            array += 0.5 * (array - old)
        model, before = model.partial_fit(X, y), now
    assert_allclose(ours.predict(X), model.predict(X), atol=1e-4)


@pytest.mark.parametrize("n_shards", [1, 3, 20])
def test_each_row_is_dealt_once_and_each_shard_has_its_share_of_every_partition(n_shards, monkeypatch):
    monkeypatch.setattr(shards, "_FAN_OUT", 3)
    pieces = np.split(np.arange(300.0)[:, None], [7, 100, 101, 250])
    parts = [constant(shards.Shard(piece, -piece, None)) for piece in pieces]
    dealt = dask.compute(*shards.deal(parts, list(map(len, pieces)), [None] * n_shards, seed=0))
    assert_array_equal(np.sort(np.vstack([each.table for each in dealt]), axis=0), np.vstack(pieces))
    assert all((each.targets == -each.table).all() and len(each.table) == 300 // n_shards for each in dealt)
    assert all(np.ptp([np.isin(each.table, piece).sum() for each in dealt]) <= 1 for piece in pieces)


@pytest.mark.parametrize("model", [DeepMLPClassifier(64, n_members=1), DBNClassifier(64, pretrain_iter=5)])
def test_partitions_sorted_by_label_learn_as_well_as_one_process(model, digits):
    X, y, X_test, y_test = digits
    model = clone(model).set_params(max_iter=30, random_state=0)
    ours = DistributedEstimator(model, n_workers=4).fit(da.from_array(X, (225, -1)), y)
    assert ours.score(X_test, y_test) > max(model.fit(X, y).score(X_test, y_test) - 0.015, 0.93)


def reconstruction_error(model, digits, n_workers=None):
    X, _, X_test, _ = digits
    if n_workers:
        model = DistributedEstimator(model, n_workers=n_workers).fit(da.from_array(X, (225, -1))).estimator_
    else:
        model = clone(model).fit(X)
    return np.square(model.inverse_transform(model.transform(X_test)) - X_test).mean()


@pytest.mark.parametrize(
    "model", [RBMTransformer(32), StackedAutoencoder(16, hidden_layer_sizes=(), learning_rate=0.002)], ids=name_of
)
def test_an_epoch_on_four_replicas_teaches_about_what_it_does_in_one_process(model, digits):
    """Averaging alone leaves a quarter of the progress. Momentum across rounds and smaller batches each double that.

    So a fit that lacked either would be like one of half the epochs. These models are still learning when they stop.
    """
    model = clone(model).set_params(batch_size=32, max_iter=20, random_state=0)
    whole, half = (reconstruction_error(clone(model).set_params(max_iter=n), digits) for n in (20, 10))
    assert reconstruction_error(model, digits, n_workers=4) < (whole + half) / 2


def test_a_pretrained_autoencoder_learns_more_than_by_plain_averaging(digits, monkeypatch):
    model = StackedAutoencoder(8, hidden_layer_sizes=(32,), max_iter=20, random_state=0)
    ours = reconstruction_error(model, digits, n_workers=4)
    monkeypatch.setattr(rounds, "round_momentum", lambda replicas: 0.0)
    monkeypatch.setattr(rounds, "replica_batch_size", lambda batch_size, replicas: batch_size)
    assert ours < 0.95 * reconstruction_error(model, digits, n_workers=4)


@has_identifier
def test_a_frame_is_encoded_from_all_its_partitions(frame):
    lazy = dd.from_pandas(frame, npartitions=4)
    model = DeepMLPClassifier(**SMALL)
    ours = DistributedEstimator(model, n_workers=2).fit(lazy.drop(columns="label"), lazy.label)
    assert_same_encoding(
        ours.estimator_.preprocessor_, model.fit(frame.drop(columns="label"), frame.label).preprocessor_
    )
    assert ours.classes_.tolist() == ["few", "first", "many"]
    assert ours.feature_names_in_.tolist() == list(frame)[:-1]
    predicted = ours.predict(lazy.drop(columns="label"))
    assert_array_equal(predicted.compute(), ours.estimator_.predict(frame.drop(columns="label")))


def test_parquet_files_that_are_filtered_and_shuffled(frame, tmp_path):
    dd.from_pandas(frame.assign(chunks=1.0), npartitions=4).to_parquet(tmp_path)
    lazy = dd.read_parquet(tmp_path).query("count >= 0").shuffle("kind", npartitions=5, shuffle_method="tasks")
    X, model = lazy[["count", "colour", "chunks"]], DeepMLPClassifier(**SMALL).set_params(max_iter=10)
    assert DistributedEstimator(model, n_workers=2).fit(X, lazy.label, lazy.chunks).score(X, lazy.label) > 0.95


def test_a_frame_that_dask_has_sorted_is_never_paired_by_position(blobs):
    X = pd.DataFrame(blobs[0]).add_prefix("x").sample(frac=1, random_state=0)
    y, lazy = pd.Series(blobs[1])[X.index], dd.from_pandas(X, npartitions=2)
    model = DistributedEstimator(DeepMLPClassifier(**SMALL).set_params(max_iter=30))
    whole = dd.from_pandas(X.assign(y=y), npartitions=2)
    for advised in (lazy, y.loc[lazy.index.compute()]), (whole.drop(columns="y"), whole.y):
        assert model.fit(*advised).score(X, y) > 0.9
    for method in model.fit, model.score:
        for labels in y, y.to_numpy(), y.tolist(), da.from_array(y.to_numpy()):
            with pytest.raises(ValueError, match="Make y a column of the frame"):
                method(lazy, labels)


@has_identifier
def test_what_the_sample_misses_still_counts(frame, monkeypatch):
    monkeypatch.setattr(reading, "SAMPLE_ROWS", 20)
    X, y, model = frame.drop(columns="label"), frame.label, DeepMLPClassifier(**SMALL).set_params(n_members="auto")
    ours, theirs = DistributedEstimator(model).fit(dd.from_pandas(X, npartitions=4), y).estimator_, model.fit(X, y)
    assert ours.preprocessor_.get_feature_names_out().tolist() == theirs.preprocessor_.get_feature_names_out().tolist()
    assert_array_equal(ours.preprocessor_.scaling_["range"], theirs.preprocessor_.scaling_["range"])
    assert_array_equal(ours.classes_, theirs.classes_)
    rbm = RBMTransformer(4, random_state=0)
    big = da.random.default_rng(0).random((3000, 3), chunks=1000)
    ours, theirs = DistributedEstimator(rbm).fit(big).estimator_.settings_, rbm.fit(big.compute()).settings_
    assert ours == theirs | {"deviation": pytest.approx(theirs["deviation"], rel=0.2)}


def test_empty_partitions_and_unknown_sizes(blobs):
    X, y = blobs
    keep = (np.arange(150) % 100 >= 50) | (np.arange(150) == 149)
    mask = da.from_array(keep, 25)
    lazy, model = da.from_array(X, (25, -1))[mask], DistributedEstimator(DeepMLPClassifier(**SMALL), n_workers=2)
    targets = da.from_array(y, 25)[mask], y[keep].tolist(), da.from_array(y[keep], 7), dd.from_array(y[keep], 20)
    first, *others = (model.fit(lazy, each).predict_proba(lazy).compute() for each in targets)
    assert first.shape == (51, 3)
    assert all((first == each).all() for each in others)


def test_rows_without_weight_add_only_their_labels(blobs):
    X, y = blobs
    X[:50], y[:50], weights = 1e9, 7, np.arange(150) >= 50
    model = DistributedEstimator(DeepMLPClassifier(**SMALL), n_workers=2).fit(da.from_array(X, 50), y, weights)
    assert model.classes_.tolist() == [0, 1, 2, 7]
    assert_same_encoding(model.estimator_.preprocessor_, DeepMLPClassifier(**SMALL).fit(X, y, weights).preprocessor_)
    assert model.score(da.from_array(X, 50), y, weights) == pytest.approx(model.estimator_.score(X, y, weights))


def test_a_partition_may_hold_only_a_class_of_no_weight(digits):
    X, y, _, _ = digits
    model = DeepMLPClassifier(**SMALL, class_weight={0: 0}).set_params(max_iter=10)
    assert 0 not in DistributedEstimator(model, n_workers=2).fit(da.from_array(X, (80, -1)), y).predict(X)


@pytest.mark.parametrize("kind", ["multilabel", "several"])
def test_several_targets(kind, blobs):
    X, y = blobs
    Y = np.c_[y == 0, np.arange(150) > 140] * 1 if kind == "multilabel" else np.c_[y, np.arange(150) // 40]
    lazy, model = da.from_array(X, (50, -1)), DeepMLPClassifier(**SMALL, class_weight="balanced")
    ours = DistributedEstimator(model, n_workers=2).fit(lazy, da.from_array(Y, (50, 1)))
    np.testing.assert_equal(ours.classes_, model.fit(X, Y).classes_)
    np.testing.assert_equal(dask.compute(ours.predict_proba(lazy))[0], ours.estimator_.predict_proba(X))


@pytest.mark.parametrize("loss", ["squared_error", "poisson", "absolute_error"])
def test_targets_are_scaled_from_all_partitions(loss, blobs):
    X, weights = blobs[0], np.arange(150) % 5
    Y = np.sort(np.random.default_rng(0).lognormal(size=(150, 2)), axis=0) * [[1, 1e4]] * (np.arange(150) > 30)[:, None]
    lazy, model = da.from_array(X, ((20, 100, 30), -1)), DeepMLPRegressor(**SMALL, loss=loss)
    ours, theirs = DistributedEstimator(model).fit(lazy, Y, weights), model.fit(X, Y, weights)
    assert_allclose(ours.estimator_.target_center_, theirs.target_center_)
    assert_allclose(ours.estimator_.target_scale_, theirs.target_scale_)
    assert ours.score(lazy, Y, weights) == pytest.approx(ours.estimator_.score(X, Y, weights))


def test_sparse_partitions_give_the_dense_model(digits):
    X, y, _, _ = digits
    lazy, model = da.from_array(X, (300, -1)), DistributedEstimator(DeepMLPClassifier(**SMALL), n_workers=2)
    ours, theirs = (
        model.fit(each, y).predict_proba(each).compute() for each in (lazy.map_blocks(sparse.csr_array), lazy)
    )
    assert_allclose(ours, theirs, atol=1e-5)


def test_a_frozen_pretrainer_keeps_its_encoding(digits):
    X, y, _, _ = digits
    rbm = RBMTransformer(16, max_iter=2, random_state=0).fit(X * 2)
    model = DBNClassifier(pretrainer=FrozenEstimator(rbm), finetune="head", max_iter=2, activation="logistic")
    ours = DistributedEstimator(model, n_workers=3).fit(da.from_array(X, (300, -1)), y)
    assert_allclose(ours.transform(X), rbm.transform(X), atol=1e-5)


def test_images_keep_their_shape(digits):
    X, y, _, _ = digits
    images, model = X.reshape(-1, 4, 16) - 3, ConvNetClassifier(n_filters=4, hidden_layer_sizes=8, max_iter=2)
    lazy = da.from_array(images, (300, 2, 16))
    ours = DistributedEstimator(model, n_workers=2).fit(lazy, y)
    assert ours.estimator_.image_shape_ == (4, 16)
    assert_same_encoding(ours.estimator_.preprocessor_, model.fit(images, y).preprocessor_)
    assert_array_equal(ours.predict(lazy), ours.estimator_.predict(images))


def test_outputs_are_lazy(blobs):
    X, y = blobs
    model = DistributedEstimator(DeepMLPClassifier(**SMALL)).fit(da.from_array(X, 50), y)
    broken = da.from_array(X, (50, -1)).map_blocks(lambda block: 1 / 0, meta=np.float32(X[:0]))
    answer = model.predict_proba(broken)
    assert (answer.chunks, answer.dtype) == (((50, 50, 50), (3,)), np.float32)
    with pytest.raises(ZeroDivisionError):
        answer.compute()
    with pytest.raises(ValueError, match="expecting 6 features"):
        model.predict(broken[:, :5])
    assert is_classifier(model)
    assert not hasattr(DistributedEstimator(RBMTransformer()), "predict")


def test_progress_and_the_clock(blobs, capsys):
    lazy, y = da.from_array(blobs[0], 50), blobs[1]
    DistributedEstimator(DBNClassifier(4, pretrain_iter=2, max_iter=3, verbose=2), n_workers=2).fit(lazy, y)
    stages = [line.split(",")[0] for line in capsys.readouterr().out.splitlines()]
    assert stages == ["Pre-training of layer 1"] * 2 + ["DBNClassifier"] * 3
    model = DeepMLPClassifier(**SMALL, max_time=0.3).set_params(max_iter=10**6)
    assert DistributedEstimator(model).fit(lazy, y).estimator_.n_iter_ < 1000


REFUSALS = {
    "warm_start=True": lambda fit, X, y: fit(X, y, warm_start=True),
    "'max_iter' parameter": lambda fit, X, y: fit(X, y, max_iter=0),
    "must be a Dask array": lambda fit, X, y: fit(X.compute(), y),
    "two dimensions": lambda fit, X, y: fit(X[:, 0], y),
    "requires y": lambda fit, X, y: fit(X, None),
    "X has 150, y has 149": lambda fit, X, y: fit(X, y[1:]),
    "A partition has 0 rows": lambda fit, X, y: fit(X[X[:, 0] > 99], da.from_array(y, 50)),
    "different indexes": lambda fit, X, y: fit(dd.from_dask_array(X), pd.Series(y)[::-1]),
    "y has no index": lambda fit, X, y: fit(dd.from_dask_array(X), y),
    "sample_weight has no index": lambda fit, X, y: fit(dd.from_dask_array(X), pd.Series(y), da.ones(150, chunks=50)),
    "X has no rows": lambda fit, X, y: fit(X[:0], y[:0]),
    "one class": lambda fit, X, y: fit(X, y * 0),
    "continuous": lambda fit, X, y: fit(X, y + 0.5),
    "Every weight": lambda fit, X, y: fit(X, y, np.zeros(150)),
    "Negative values": lambda fit, X, y: fit(X, y, -np.ones(150)),
    "'x0' of X contains infinity": lambda fit, X, y: fit(da.vstack([X[1:], X[:1] * np.inf]), y),
    r"diverged in epoch \d\. Lower learning_rate \(now 1e\+09": lambda fit, X, y: fit(
        X, y, solver="sgd", learning_rate=1e9, alpha=0
    ),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_a_refusal_names_its_cause_and_leaves_the_last_model(message, blobs):
    X, y = da.from_array(blobs[0], (50, -1)), blobs[1]
    model = DistributedEstimator(DeepMLPClassifier(**SMALL), n_workers=2).fit(X, y)
    before = model.estimator_

    def fit(X, y, weights=None, **parameters):
        model.estimator.set_params(**parameters)
        model.fit(X, y, weights)

    with pytest.raises((ValueError, TypeError), match=message):
        REFUSALS[message](fit, X, y)
    assert model.estimator_ is before


def test_a_foreign_estimator_is_refused(blobs):
    with pytest.raises(ValueError, match="has partial_fit"):
        DistributedEstimator(LogisticRegression()).fit(da.from_array(blobs[0]), blobs[1])


def test_a_search_runs_on_the_workers(client, blobs):
    search = GridSearchCV(DeepMLPClassifier(**SMALL), {"learning_rate": [1e-4, 1e-2]}, cv=3)
    expected = search.fit(*blobs).cv_results_["mean_test_score"]
    with joblib.parallel_config(backend="dask"), get_task_stream(client) as seen:
        assert_array_equal(search.set_params(n_jobs=-1).fit(*blobs).cv_results_["mean_test_score"], expected)
    assert any("fit_and_score" in str(each["key"]) for each in seen.data)


@has_identifier
def test_workers_share_the_training_and_give_the_result_of_one_process(client, frame):
    lazy = dd.from_pandas(frame, npartitions=4)
    X, y, model = (
        lazy.drop(columns="label"),
        lazy.label,
        DBNClassifier((8, 8), pretrain_iter=1, max_iter=2, random_state=0),
    )
    with get_task_stream(client) as seen:
        ours = DistributedEstimator(model).fit(X, y)
    trainers = pd.Series([each["worker"] for each in seen.data if "_train" in str(each["key"])])
    assert (ours.n_workers_, trainers.nunique()) == (2, 2)
    answer = ours.predict_proba(X).compute()
    with dask.config.set(scheduler="sync"):
        assert_array_equal(DistributedEstimator(model, n_workers=2).fit(X, y).predict_proba(X).compute(), answer)


def test_killing_a_worker_changes_nothing(client, digits, monkeypatch):
    X, y, X_test, _ = digits
    lazy, model = da.from_array(X, (225, -1)), DistributedEstimator(DeepMLPClassifier(**SMALL), rounds_per_epoch=2)
    expected = model.fit(lazy, y).predict_proba(X_test)
    victim, usual = psutil.Process(client.cluster.workers[0].pid), rounds.LocalSGD._round

    def round_and_kill(self, *arguments):
        result = usual(self, *arguments)
        if arguments[-1] == 2:
            victim.kill()
        return result

    monkeypatch.setattr(rounds.LocalSGD, "_round", round_and_kill)
    assert_array_equal(model.fit(lazy, y).predict_proba(X_test), expected)
    assert not victim.is_running()


def test_a_model_that_gives_frames_gives_a_lazy_array(blobs):
    lazy, model = da.from_array(blobs[0], (50, -1)), RBMTransformer(4, max_iter=1).set_output(transform="pandas")
    fitted = DistributedEstimator(model).fit(lazy)
    assert_allclose(fitted.transform(lazy).compute(), fitted.estimator_.transform(blobs[0]))
