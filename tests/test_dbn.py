"""What deep belief networks can start from, and the other ways in which they learn."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.base import clone
from sklearn.datasets import load_digits, load_wine, make_circles, make_classification
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from skdeep import DBNClassifier, DBNRegressor, DeepMLPClassifier, RBMTransformer, StackedAutoencoder

X, y = load_digits(return_X_y=True)


def small(**options):
    return DBNClassifier((16, 8), pretrain_iter=2, max_iter=2, random_state=0).set_params(**options)


@pytest.mark.parametrize(("kind", "least"), [(DBNClassifier, 0.95), (DBNRegressor, 0.7)])
def test_supervised_layers_serve_a_head_alone(kind, least):
    dbn = kind((64, 16), pretrainer="supervised", pretrain_iter=30, finetune="head", max_iter=20, random_state=0)
    dbn.set_params(linear_path=False)
    assert dbn.fit(X, y).score(X, y) > least > dbn.set_params(pretrain_iter=0).fit(X, y).score(X, y)


def test_supervised_layers_never_see_the_validation_labels():
    rows, noise = make_classification(200, 50, flip_y=1, random_state=0)
    dbn = DBNClassifier(
        64, pretrainer="supervised", pretrain_iter=100, early_stopping=True, max_iter=20, random_state=0
    )
    assert max(dbn.set_params(validation_fraction=0.3).fit(rows, noise).validation_scores_) < -0.1


@pytest.mark.parametrize(
    "source",
    [
        RBMTransformer(20, max_iter=3),
        StackedAutoencoder(5, hidden_layer_sizes=(20,), max_iter=3),
        DeepMLPClassifier((9, 7), numeric_embedding=None, max_iter=3),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_frozen_model_is_reused_and_left_alone(source):
    saved, dbn = pickle.dumps(source.fit(X, y)), small(pretrainer=FrozenEstimator(source), finetune="head")
    few = X[:50].clip(0, 9)  # on their own, these rows would be scaled differently
    assert_array_equal(clone(dbn).fit(few, y[:50]).transform(X), source.transform(X))
    dbn.set_params(finetune="backprop", warm_start=True).fit(few, y[:50]).fit(few, y[:50])
    assert not np.allclose(dbn.transform(X), source.transform(X))
    assert pickle.dumps(source) == saved
    for rows, message in (X[:, :9], "64 features"), (X * 255, "ranges from 0 to 4080"):
        with pytest.raises(ValueError, match=message):
            clone(dbn).fit(rows, y)


@pytest.mark.parametrize("source", [RBMTransformer(), StandardScaler().fit(X)], ids=["unfitted", "foreign"])
def test_only_our_fitted_models_can_be_frozen_pretrainers(source):
    with pytest.raises(ValueError, match="fitted"):
        small(pretrainer=FrozenEstimator(source)).fit(X, y)


@pytest.mark.parametrize("seed", [0, None])
@pytest.mark.parametrize("pretrainer", ["rbm", "autoencoder", "supervised"])
def test_memory_pretrains_once_for_each_fold(pretrainer, seed, tmp_path, capsys):
    dbn = small(pretrainer=pretrainer, memory=str(tmp_path), random_state=seed, verbose=2)
    grid = {"learning_rate": [0.01, 0.02], "dropout": [0.0, 0.1], "alpha": [0.5]}
    search = GridSearchCV(dbn, grid, cv=2, scoring="neg_log_loss", refit=False)
    scores = search.fit(X[:200], y[:200]).cv_results_["mean_test_score"]
    assert capsys.readouterr().out.count("layer 1, epoch 1/") == 2
    if seed is not None:
        assert_array_equal(
            search.set_params(estimator__memory=None).fit(X[:200], y[:200]).cv_results_["mean_test_score"], scores
        )


def test_memory_misses_when_pretraining_would_differ(tmp_path):
    small(memory=str(tmp_path), pretrainer=RBMTransformer()).fit(X[:200], y[:200])
    changes = [{"pretrainer__k": 2}, {"random_state": 1}, {"activation": "relu"}, {"hidden_layer_sizes": (16, 9)}]
    arguments = [{"sample_weight": y[:200] + 1}, {"X_unlabeled": X[200:300]}]
    for change, argument in [*((each, {}) for each in changes), *(({}, each) for each in arguments)]:
        cached, plain = (
            small(memory=memory, pretrainer=RBMTransformer()).set_params(**change).fit(X[:200], y[:200], **argument)
            for memory in (str(tmp_path), None)
        )
        assert_array_equal(cached.predict_proba(X), plain.predict_proba(X))


def test_unlabelled_rows_help_more_if_fine_tuning_learns_from_them_too():
    def score(seed, unlabelled, **options):
        few, many, test = np.split(np.random.default_rng(seed).permutation(len(y)), [60, 1300])
        dbn = DBNClassifier(128, max_iter=400, random_state=seed, **options)
        return dbn.fit(X[few], y[few], X_unlabeled=X[many] if unlabelled else None).score(X[test], y[test])

    alone, pretrained, consistent = np.mean(
        [[score(seed, False), score(seed, True, consistency=0), score(seed, True)] for seed in range(3)], axis=0
    )
    assert alone < pretrained < consistent - 0.02


def test_unlabelled_rows_in_any_form_shape_the_preprocessing():
    expected = small().fit(X[:50], y[:50], X_unlabeled=X[50:200]).predict_proba(X)
    for form in sparse.csr_array, np.ndarray.tolist, np.uint8:
        assert_allclose(small().fit(X[:50], y[:50], X_unlabeled=form(X[50:200])).predict_proba(X), expected, atol=1e-5)
    frame = pd.DataFrame({"size": np.arange(40.0) % 10, "kind": list("ab" * 15 + "c" * 10)})
    dbn = DBNRegressor(4, max_iter=2, early_stopping=True).fit(frame[:30], y[:30], y[:30], X_unlabeled=frame[30:])
    assert dbn.preprocessor_.categories_ == [["a", "b", "c"]]


def test_unlabelled_rows_pass_through_a_pipeline_and_a_search_but_never_unscaled():
    scaler, steps = StandardScaler().fit(X[:200]), [("scale", StandardScaler()), ("dbn", small())]
    expected = small().fit(scaler.transform(X[:200]), y[:200], X_unlabeled=scaler.transform(X[200:500]))
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(Pipeline(steps, transform_input=["X_unlabeled"]), {}, cv=2)
        search.fit(X[:200], y[:200], X_unlabeled=X[200:500])
        assert_array_equal(search.predict_proba(X), expected.predict_proba(scaler.transform(X)))
    for rows in X[200:500], X[200:500, :9]:
        with pytest.raises(ValueError, match=r"transform_input=\['X_unlabeled'\]"):
            Pipeline(steps).fit(X[:200], y[:200], dbn__X_unlabeled=rows)


def bits(n):
    return np.array(list(itertools.product([0.0, 1.0], repeat=n)))


def chance(states, fields):
    """Of each of the states, given each row of fields."""
    return np.exp(fields @ states.T - np.logaddexp(0, fields).sum(axis=1, keepdims=True))


def patterns(n_classes):
    rng = np.random.default_rng(0)
    labels = np.arange(900) % n_classes
    return (np.array([[1, 1, 0, 0], [0, 0, 1, 1], [1, 0, 0, 1]])[labels] != (rng.random((900, 4)) < 0.1)) * 1.0, labels


def top_weights(dbn, features):
    """The joint weight of each row of features and each class, with the top layer's states enumerated."""
    labels, top = np.eye(len(dbn.classes_))[:, -len(dbn.coefs_[-1]) :], bits(dbn.coefs_[-1].shape[1])
    coupled = np.exp((features @ dbn.coefs_[-2] + dbn.intercepts_[-2]) @ top.T) @ np.exp(
        top @ (labels @ dbn.coefs_[-1]).T
    )
    return (
        coupled
        * np.exp(features @ dbn.members_[0]["weights"]["generative1.bias"])[:, None]
        * softmax(labels @ dbn.intercepts_[-1])
    )


@pytest.mark.parametrize("n_classes", [2, 3])
def test_an_up_down_network_predicts_samples_and_learns_what_enumeration_says(n_classes):
    rows, labels = patterns(n_classes)
    dbn = DBNClassifier((4, 6), finetune="up_down", max_iter=150, random_state=0).fit(rows, labels)
    joint = top_weights(dbn, expit(rows @ dbn.coefs_[0] + dbn.intercepts_[0]))
    assert_allclose(dbn.predict_proba(rows), joint / joint.sum(axis=1, keepdims=True), atol=1e-4)

    generator, joint = dbn.members_[0]["weights"], top_weights(dbn, bits(4))
    by_class = (joint / joint.sum(axis=0)).T @ chance(
        bits(4), bits(4) @ generator["generative0.weights"] + generator["generative0.bias"]
    )
    for label, expected in enumerate(by_class):
        drawn, seen = dbn.sample(4000, label, n_steps=200, smooth=False), rows[labels == label]
        assert_allclose([(drawn == state).all(axis=1).mean() for state in bits(4)], expected, atol=0.03)
        assert_allclose([(seen == state).all(axis=1).mean() for state in bits(4)], expected, atol=0.12)


@pytest.mark.parametrize("widths", [(128,), (64, 128)])
def test_up_down_classifies_digits_and_draws_the_ones_asked_for(widths):
    names = np.array(list("abcdefghij"))[y]
    dbn = DBNClassifier(widths, finetune="up_down", max_iter=60, random_state=0).fit(X[::2], names[::2])
    assert dbn.score(X[1::2], names[1::2]) > 0.9
    assert LogisticRegression().fit(X / 16, names).score(dbn.sample(100, y=names[:100]) / 16, names[:100]) > 0.8
    assert dbn.sample(3).shape == (3, 64)
    with pytest.raises(ValueError, match="not in classes_"):
        dbn.sample(2, y="z")
    with pytest.raises(ValueError, match="finetune changed"):
        dbn.set_params(finetune="backprop").partial_fit(X, names)
    assert not hasattr(dbn, "sample")


@pytest.mark.parametrize("change", [{"pretrainer": "autoencoder"}, {"activation": "relu"}, {"hidden_layer_sizes": ()}])
def test_up_down_refuses_what_is_not_a_belief_network(change):
    with pytest.raises(ValueError, match="finetune='up_down' needs"):
        small(finetune="up_down", **change).fit(X, y)


@pytest.mark.parametrize("seed", range(3))
def test_a_second_machine_survives_features_that_vary_little(seed):
    X, y = make_circles(2000, noise=0.05, random_state=0)
    assert DBNClassifier(random_state=seed).fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9
    X, y = load_wine(return_X_y=True)
    assert DBNClassifier(finetune="head", random_state=seed).fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9


def test_a_head_on_fixed_rbms_separates_two_circles():
    points, labels = make_circles(600, noise=0.08, factor=0.5, random_state=0)
    dbn = DBNClassifier(finetune="head", random_state=0).fit(points[:400], labels[:400])
    assert dbn.score(points[400:], labels[400:]) > 0.95


@pytest.mark.filterwarnings("error")
def test_a_seldom_lit_pixel_brings_no_warning_about_the_unlabelled_rows():
    rows, others = np.random.default_rng(0).random((2, 100, 3))
    rows[:, 0], others[:, 0] = np.r_[[0] * 88, [0.004] * 12], np.r_[[0] * 88, [0.9] * 12]
    assert small().fit(rows, y[:100], X_unlabeled=others).n_features_in_ == 3
