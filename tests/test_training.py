"""Schedules, early stopping, resuming, weights and failure."""

import copy
import gc
import pickle
from unittest import mock

import numpy as np
import pytest
from conftest import MINIBATCH
from helpers import output, stream
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_regressor
from sklearn.datasets import make_classification
from sklearn.metrics import recall_score

from skdeep import (
    DBNClassifier,
    DeepMLPClassifier,
    DeepMLPRegressor,
    HopfieldNetwork,
    RBMTransformer,
    StackedAutoencoder,
)
from skdeep._training import streams
from skdeep._training.loop import EpochRunner
from skdeep._training.schedules import SCHEDULES
from skdeep._training.sharing import parts_per_epoch, threads_per_learner
from skdeep.neural_network._selection.folds import hold_out


@pytest.mark.parametrize("name", ["linear", "cosine"])
def test_a_schedule_warms_up_and_decays(name):
    assert_allclose(SCHEDULES[name](np.array([0, 0.05, 0.1, 0.55, 1])), [0, 0.5, 1, 0.5, 0], atol=1e-12)


def test_threads_and_verbosity_change_no_result(model, capsys):
    X, y = make_classification(600, 150, n_classes=3, n_informative=5, random_state=0)
    wide = {"n_components": 300} if isinstance(model, RBMTransformer) else {"hidden_layer_sizes": (300, 200)}
    model.set_params(max_iter=2, batch_size=128, **wide)
    expected = output(clone(model).set_params(n_threads=1).fit(X, y), X)
    assert capsys.readouterr().out == ""
    for threads in 2, 11:
        assert_array_equal(output(model.set_params(n_threads=threads, verbose=True).fit(X, y), X), expected)
    assert "epoch 2/2" in capsys.readouterr().out
    assert not np.array_equal(output(model.set_params(random_state=1).fit(X, y), X), expected)


@pytest.mark.parametrize("n_members", [3, 5, 7])
def test_how_the_threads_cut_an_ensembles_epochs_changes_no_result(blobs, rng, n_members):
    mlp, weights = DeepMLPClassifier(8, n_members=n_members, max_iter=3, batch_size=8, random_state=0), rng.random(150)
    alone, *others = (clone(mlp).set_params(n_threads=n).fit(*blobs, weights) for n in (1, 2, 4, 8, 16))
    for other in others:
        assert other.loss_curve_ == alone.loss_curve_
        assert_array_equal(other.predict_proba(blobs[0]), alone.predict_proba(blobs[0]))


def test_how_the_threads_cut_an_epoch_changes_no_draw_of_unlabelled_rows(blobs):
    (X, y), dbn = blobs, DBNClassifier((8,), pretrain_iter=1, max_iter=2, batch_size=8, random_state=0)
    alone, shared = (clone(dbn).set_params(n_threads=n).fit(X, y, X_unlabeled=X[::-1]) for n in (1, 4))
    assert_array_equal(shared.predict_proba(X), alone.predict_proba(X))


@pytest.mark.parametrize("n_threads", [2, 4, 8, 16])
@pytest.mark.parametrize("n_learners", range(1, 9))
def test_learners_keep_most_threads_busy(n_learners, n_threads):
    each = threads_per_learner(n_learners, n_threads)
    at_once = min(n_threads // each, n_learners)
    parts = parts_per_epoch(n_learners, at_once)
    queue, turns = [parts] * n_learners, 0
    while queue:
        queue, turns = queue[at_once:] + [left - 1 for left in queue[:at_once] if left > 1], turns + 1
    assert each * at_once <= n_threads
    assert threads_per_learner(1, n_threads) == n_threads
    assert n_learners * parts * each / (turns * n_threads) >= 7 / 8


@pytest.mark.parametrize("patience", [3, 1000])
def test_the_best_weights_are_restored_however_training_ends(patience):
    (X, _), weights = make_classification(200, 5, random_state=0), np.linspace(0, 1, 100)
    model = StackedAutoencoder(2, hidden_layer_sizes=(64,), pretrainer=None, preprocessing=None, precision="float32")
    model.set_params(max_iter=200, learning_rate=0.02, n_iter_no_change=patience, random_state=0)
    scores = model.fit(X[:12], X_val=X[100:], sample_weight_val=weights).validation_scores_
    kept = np.argmin(abs(np.average(model.score_samples(X[100:]), weights=weights) / 2 - scores))
    assert scores[kept] == pytest.approx(np.average(model.score_samples(X[100:]), weights=weights) / 2, rel=1e-4)
    assert np.argmax(scores) <= kept
    assert kept + 1 < model.n_iter_ == min(200, kept + 1 + patience)


def test_a_classifier_validates_by_the_weighted_brier_score():
    (X, y), weights = make_classification(200, flip_y=0.5, random_state=0), np.linspace(0, 1, 100)
    mlp = DeepMLPClassifier((64,), max_iter=3, n_members=1, precision="float32", random_state=0, warm_start=True)
    mlp.fit(X[:100], y[:100]).set_params(early_stopping=False)  # the linear path stays, and counts in the score
    mlp.fit(X[:100], y[:100], X_val=X[100:], y_val=y[100:], sample_weight_val=weights)
    brier = np.average((mlp.predict_proba(X[100:])[:, 1] - y[100:]) ** 2, weights=weights)
    assert mlp.linear_coef_.any()
    assert -2 * mlp.validation_scores_[-1] == pytest.approx(brier, rel=1e-4)


def test_nothing_is_learnt_from_the_validation_set(network, blobs):
    X, y = blobs
    watched = (
        clone(network)
        .set_params(early_stopping=False)
        .fit(X, y, X_val=X[:50] * 1.5, **validation_targets(network, y[:50]))
    )
    assert len(watched.validation_scores_) == 4
    assert_array_equal(output(watched, X), output(network.set_params(early_stopping=False).fit(X, y), X))


def validation_targets(model, y):
    return {"y_val": y} if hasattr(model, "predict") else {}


@pytest.mark.parametrize("rows", [2, 3, 9, 10, 25])
def test_early_stopping_takes_few_rows_and_string_labels(classifier, rows):
    y = np.array(["lonely"] + ["common"] * (rows - 1))
    classifier.set_params(early_stopping=True).fit(np.arange(rows)[:, None], y)
    assert np.isfinite(classifier.predict_proba([[0]])).all()
    assert len(classifier.validation_scores_) == (4 if rows >= 10 else 0)


def test_splits_are_stratified_and_the_folds_cover_every_row():
    rows, strata = np.arange(1000), np.repeat([0, 1, 2], [900, 99, 1])
    held = [hold_out(rows, strata, None, 0.2, seed=1, fold=fold)[1] for fold in range(5)]
    assert all((strata[each] == 0).sum() == 180 for each in held)
    assert sorted(np.concatenate(held)) == list(range(999))  # the class of one row is never held out


@pytest.mark.parametrize("n_groups", [2, 3, 40])
@pytest.mark.parametrize("fold", range(5))
def test_splits_keep_groups_whole(n_groups, fold):
    groups = np.arange(400) % n_groups
    kept, held = hold_out(np.arange(400), None, groups, 0.2, seed=1, fold=fold)
    assert len(held) > 0 < len(kept)
    assert not set(groups[kept]) & set(groups[held])


def test_groups_stop_twins_from_flattering_the_validation_score():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(60), 8)
    X, y = rng.normal(size=(60, 20))[groups], rng.integers(2, size=60)[groups]
    mlp = DeepMLPClassifier((64,), early_stopping=True, n_members=1, random_state=0)
    assert max(mlp.fit(X, y, groups=np.arange(480)).validation_scores_) > -0.01
    assert max(mlp.fit(X, y, groups=groups).validation_scores_) < -0.08
    assert max(mlp.fit(X, y).validation_scores_) < -0.08


def test_warm_start_trains_on(model, blobs):
    model.set_params(warm_start=True, schedule="constant")
    for call in 1, 2, 3:
        assert model.fit(*blobs).n_iter_ == len(model.loss_curve_) == 4 * call
    assert model.loss_curve_[-1] < model.loss_curve_[0]
    before = output(model, blobs[0])
    model.set_params(**{"early_stopping": False} if hasattr(model, "early_stopping") else {})  # it would move the bias
    assert_allclose(output(model.set_params(learning_rate=1e-12).fit(*blobs), blobs[0]), before, atol=1e-6)


def test_resuming_refuses_another_structure(model, blobs):
    before = output(model.set_params(warm_start=True).fit(*blobs), blobs[0])
    name = "n_components" if "n_components" in model.get_params() else "hidden_layer_sizes"
    for resume in model.fit, model.partial_fit:
        model.set_params(**{name: 5})
        with pytest.raises(ValueError, match=f"{name} changed"):
            resume(*blobs)
    assert_array_equal(output(model, blobs[0]), before)


def test_partial_fit_is_one_minibatched_pass(blobs):
    settings = {"batch_size": 10, "schedule": "constant", "max_iter": 1, "n_members": 1, "random_state": 0}
    settings |= {"early_stopping": False, "label_smoothing": 0.03}
    streamed, fitted = stream(DeepMLPClassifier(**settings), *blobs), DeepMLPClassifier(**settings).fit(*blobs)
    assert streamed.members_[0]["steps"] == 15
    assert_array_equal(streamed.predict_proba(blobs[0]), fitted.predict_proba(blobs[0]))


def test_partial_fit_takes_single_rows_and_follows_fit(model, blobs):
    X, y = blobs
    assert stream(clone(model), X[:1], y[:1]).n_iter_ == 1
    scaling = model.fit(X, y).preprocessor_.scaling_["center"].copy()
    assert model.partial_fit(X[:1] + 1, y[:1]) is model
    assert model.n_iter_ == 5
    assert_array_equal(model.preprocessor_.scaling_["center"], scaling)


@pytest.mark.parametrize("name", MINIBATCH)
def test_a_kept_learner_changes_no_bit_of_a_stream(name, blobs, monkeypatch):
    X, y = blobs
    X = (np.median(X, axis=0) < X).astype(float)

    def run():
        model, shown = clone(MINIBATCH[name]), []
        for number, first in enumerate([0, 30, 60, 90, 130, 10, 40, 70, 100, 20]):  # one chunk is short
            stream(model, X[first : first + 30], y[first : first + 30])
            shown.append(copy.copy(model))
            if number == 6:
                model.set_params(alpha=0.3)
            if number == 8:
                next(iter(model._states[0]["weights"].values()))[...] *= 0.5
        return [output(each, X) for each in shown], model.loss_curve_

    with mock.patch.object(streams, "_load", wraps=streams._load) as load:
        kept = run()
    assert load.call_count >= 5
    monkeypatch.setattr(streams, "_MOST_VALUES", 0)
    for result, expected in zip(kept, run(), strict=True):
        assert_array_equal(result, expected)


def test_a_stream_holds_nothing_once_its_model_is_gone(model, blobs):
    gc.collect()
    before = len(streams._kept)
    model = stream(stream(clone(model), *blobs), *blobs)
    assert len(streams._kept) == before + 1
    del model
    gc.collect()
    assert len(streams._kept) == before


def test_an_undeclared_label_changes_nothing(classifier, blobs):
    X, y = blobs
    before = pickle.dumps(stream(classifier, X[y == 0], y[y == 0]))
    for labels in y + 1, y.astype(str):
        with pytest.raises(ValueError, match="not in classes_"):
            classifier.partial_fit(X, labels)
    assert pickle.dumps(classifier) == before


@pytest.mark.parametrize("resume", ["fit", "warm_start", "partial_fit"])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"learning_rate": 1e30, "alpha": 0.0}, r"diverged in epoch \d.*learning_rate"),
        ({"batch_size": 0}, "'batch_size' parameter"),
        ({}, "'x2' .* infinity"),
    ],
)
def test_a_failed_fit_leaves_the_previous_model(model, blobs, resume, change, message):
    X, y = blobs
    before, bad = output(model.fit(X, y), X), X.copy()
    bad[3, 2] = X[3, 2] if change else np.inf
    model.set_params(warm_start=resume == "warm_start", **change)
    with pytest.raises(ValueError, match=message):
        getattr(model, "partial_fit" if resume == "partial_fit" else "fit")(bad, y)
    assert_array_equal(output(model, X), before)
    assert model.n_iter_ == 4


def with_each_solver(name, model):
    solvers = [{"solver": "adam"}, {"solver": "sgd"}] if "solver" in model.get_params() else [{}]
    return {"-".join([name, *solver.values()]): clone(model).set_params(**solver) for solver in solvers}


STREAMS = {key: each for pair in MINIBATCH.items() for key, each in with_each_solver(*pair).items()}


def assert_as_if_never_called(model, twin, X, y):
    """The next call shows the moments, the chains and the count of steps, which no output does."""
    assert model.loss_curve_ == twin.loss_curve_
    assert_array_equal(output(model, X), output(twin, X))
    assert_array_equal(output(stream(model, X, y), X), output(stream(twin, X, y), X))


@pytest.mark.parametrize("rate", [1e-5, "auto"])
@pytest.mark.parametrize("name", STREAMS)
def test_an_interrupted_partial_fit_leaves_the_previous_model(name, rate, blobs, monkeypatch):
    model, twin = (stream(clone(STREAMS[name]).set_params(learning_rate=rate), *blobs) for _ in range(2))

    def train_and_interrupt(runner, advance=EpochRunner.advance):
        advance(runner)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(EpochRunner, "advance", train_and_interrupt)
        with pytest.raises(KeyboardInterrupt):
            stream(model, *blobs)
    assert_as_if_never_called(model, twin, *blobs)


@pytest.mark.parametrize("rule", ["projection", "hebbian"])
def test_an_interrupted_hopfield_network_keeps_its_patterns(rule, monkeypatch):
    X = np.random.default_rng(0).integers(2, size=(3, 100))
    network = HopfieldNetwork(rule=rule).partial_fit(X[:2])
    before = pickle.dumps(network)
    monkeypatch.setattr(HopfieldNetwork, "_warn_if_full", mock.Mock(side_effect=KeyboardInterrupt))  # the last step
    with pytest.raises(KeyboardInterrupt):
        network.partial_fit(X[2:])
    assert pickle.dumps(network) == before


@pytest.mark.parametrize("name", STREAMS)
def test_a_partial_fit_that_diverges_leaves_the_previous_model(name, blobs):
    model, twin = (stream(clone(STREAMS[name]).set_params(alpha=0.0), *blobs) for _ in range(2))
    with pytest.raises(ValueError, match="diverged"):
        stream(model.set_params(learning_rate=1e30), *blobs)
    assert_as_if_never_called(model.set_params(learning_rate=twin.settings_["learning_rate"]), twin, *blobs)


@pytest.mark.parametrize(("rate", "factor"), [(0.006, 1e14), (1e3, 1)])
def test_a_stream_that_diverges_under_adam_keeps_the_previous_model(rate, factor):
    X = np.random.default_rng(0).random((200, 5))
    mlp = DeepMLPRegressor((30, 30), activation="relu", numeric_embedding=None, learning_rate=rate, alpha=0.0)
    before = mlp.set_params(preprocessing=None, random_state=0).partial_fit(X[:9], X[:9, 0]).predict(X)
    with pytest.raises(ValueError, match="diverged"):
        mlp.partial_fit(X * factor, X[:, 0])
    assert_array_equal(mlp.predict(X), before)


def test_groups_go_with_unlabelled_rows_and_may_not_be_missing(blobs):
    pretrainer = StackedAutoencoder(early_stopping=True, validation_fraction=0.3)
    dbn, groups = DBNClassifier(4, pretrainer=pretrainer, pretrain_iter=2, max_iter=1), np.resize(["a", "b", "c"], 150)
    assert len(dbn.fit(*blobs, groups=groups, X_unlabeled=blobs[0]).pretraining_curves_[0]) == 2
    with pytest.raises(ValueError, match="groups must be"):
        dbn.fit(*blobs, groups=[None, *groups[1:]])


def test_divergence_names_the_layer(blobs):
    with pytest.raises(ValueError, match="layer 1 diverged"):
        DBNClassifier(pretrainer=RBMTransformer(learning_rate=50)).fit(*blobs)


def test_every_parameter_is_checked(model, blobs):
    for name in model.get_params():
        with pytest.raises(ValueError, match=f"The '{name}' parameter"):
            clone(model).set_params(**{name: -1 if name == "memory" else "nonsense"}).fit(*blobs)


def test_a_model_too_large_for_memory_is_refused(model, blobs):
    name = "n_components" if "n_components" in model.get_params() else "hidden_layer_sizes"
    with pytest.raises(MemoryError, match=r"needs about [\d,]+ GB"):
        model.set_params(**{name: 10**11}).fit(*blobs)


def test_only_the_proportions_of_weights_matter_and_zero_removes_a_row(model, blobs):
    (X, y), weights = blobs, np.resize([1.0, 3.0], 150)
    expected = output(clone(model).fit(X, y, weights), X)
    assert not np.allclose(output(clone(model).fit(X, y), X), expected)
    model.fit(
        np.vstack([X, 1e6 * X[:9]]), np.r_[y, y[:9] + 1000 * is_regressor(model)], np.r_[weights * 1024, np.zeros(9)]
    )
    assert_allclose(output(model, X), expected, atol=1e-5)


def test_a_chunk_with_no_weight_changes_nothing(model, blobs):
    X, y = blobs
    with pytest.raises(ValueError, match=r"weight .* zero"):
        stream(model, X, y, sample_weight=np.zeros(150))
    before = pickle.dumps(vars(stream(model, X, y)))
    assert pickle.dumps(vars(model.partial_fit(X, y, sample_weight=np.zeros(150)))) == before


def test_a_chunk_may_hold_only_a_class_with_no_weight(classifier, blobs):
    X, y = blobs
    before = output(classifier.set_params(class_weight={2: 0}).fit(X, y), X)
    assert_array_equal(output(classifier.partial_fit(X[y == 2], y[y == 2]), X), before)
    with pytest.raises(ValueError, match=r"weight .* zero"):
        classifier.set_params(class_weight={0: 0, 1: 0, 2: 0}).fit(X, y)


def test_weights_may_span_more_than_float32(network, blobs):
    network.set_params(early_stopping=True).fit(*blobs, np.r_[1.0, np.full(149, 1e-60)])
    assert np.isfinite([network.loss_curve_, network.validation_scores_]).all()


def test_numpys_scalars_are_as_good_as_pythons(model, blobs):
    values = {"batch_size": 100, "n_components": 100, "corruption": 0.25, "contraction": 0.5, "max_time": 1024.0}
    values = {name: value for name, value in values.items() if name in model.get_params()}
    narrow = {name: (np.int8 if isinstance(value, int) else np.float16)(value) for name, value in values.items()}
    expected = output(clone(model).set_params(**values).fit(*blobs), blobs[0])
    assert_array_equal(output(model.set_params(**narrow).fit(*blobs), blobs[0]), expected)
    assert all(getattr(model, name) is value for name, value in narrow.items())


def test_weights_equal_repeated_rows_in_a_full_batch(blobs):
    (X, y), counts = blobs, np.resize([1, 3, 2], 150)
    mlp = DeepMLPClassifier(
        (9,), batch_size=300, max_iter=20, dropout=0.0, preprocessing=None, n_members=1, random_state=0
    )
    X = X / X.std(axis=0)
    weighted = mlp.fit(X, y, counts).predict_proba(X)
    assert_allclose(mlp.fit(X.repeat(counts, axis=0), y.repeat(counts)).predict_proba(X), weighted, atol=1e-3)


def test_a_chunk_can_outweigh_another():
    mlp = DeepMLPRegressor((), solver="sgd", learning_rate=0.01, numeric_embedding=None, random_state=0).partial_fit(
        [[0], [0]], [0, 1]
    )
    for _ in range(100):
        mlp.partial_fit([[0]], [0], [1]).partial_fit([[0]], [1], [9])
    assert mlp.predict([[0]]) == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize("class_weight", ["balanced", {1: 50}])
def test_class_weights_find_the_rare_class(classifier, class_weight):
    X, y = make_classification(4000, 5, weights=[0.98], flip_y=0, class_sep=0.5, random_state=0)
    classifier.set_params(learning_rate=0.02, max_iter=10)
    plain = recall_score(y, classifier.fit(X, y).predict(X))
    assert recall_score(y, classifier.set_params(class_weight=class_weight).fit(X, y).predict(X)) > max(
        0.6, plain + 0.2
    )


def test_decay_shrinks_weights_and_spares_biases():
    rbm = RBMTransformer(3, learning_rate=1e-9, schedule="constant", batch_size=4, max_iter=1, random_state=0)
    plain, decayed = (clone(rbm).set_params(alpha=alpha).fit(np.eye(4)) for alpha in (0, 0.25e9))
    assert_allclose(decayed.components_, 0.75 * plain.components_, atol=1e-7)
    assert_array_equal(decayed.intercept_visible_, plain.intercept_visible_)


def test_a_wild_target_in_a_stream_changes_nothing(blobs):
    mlp = DeepMLPRegressor((8,)).partial_fit(*blobs)
    before = pickle.dumps(mlp)
    with pytest.raises(ValueError, match=r"y reaches 2e\+10"):
        mlp.partial_fit(blobs[0], blobs[1] * 1e10)
    assert pickle.dumps(mlp) == before


@pytest.mark.parametrize("n_lists", [1, 3])
def test_classes_for_another_number_of_targets_are_refused(blobs, n_lists):
    X, y = blobs
    with pytest.raises(ValueError, match=f"classes has {n_lists} entries, but y has 2 targets"):
        DeepMLPClassifier(4).partial_fit(X, np.c_[y, y], classes=[[0, 1, 2]] * n_lists)
