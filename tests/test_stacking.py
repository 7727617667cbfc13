"""The deep stacking network against its definition. The tests of every estimator cover the rest."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.base import clone
from sklearn.datasets import (
    load_breast_cancer,
    load_digits,
    load_iris,
    load_wine,
    make_classification,
    make_multilabel_classification,
)
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skdeep import DeepStackingClassifier

X, y = load_digits(return_X_y=True)
X = X / 16
SMALL = DeepStackingClassifier((20, 12, 16), max_iter=5, random_state=0)


def walk(model, x):
    """Each module's input, hidden units, predictions and logits."""
    layers, predictions = list(zip(model.coefs_, model.intercepts_, strict=True)), 0
    for (W, b), (U, c), (V, d) in zip(layers[::3], layers[1::3], layers[2::3], strict=True):
        h = np.maximum(x @ W + b, 0)
        predictions = predictions + h @ U + c
        yield x, h, predictions, predictions @ V + d
        x = np.hstack([x, predictions])


def test_each_module_reads_the_input_and_the_predictions_below_it():
    model = clone(SMALL).fit(X, y)
    inputs, hidden, _, logits = zip(*walk(model, X), strict=True)
    logits = np.array(logits) + model.preprocessor_.transform(X) @ model.linear_coef_ + model.linear_intercept_
    assert [x.shape[1] for x in inputs] == [64, 74, 84]
    for found, expected in zip(model.layer_outputs(X), hidden, strict=True):
        assert_allclose(found, expected, atol=1e-5)
    assert_allclose(model.transform(X), hidden[-1], atol=1e-5)
    assert_allclose(list(model.staged_predict_proba(X)), softmax(logits, axis=2), atol=1e-5)
    assert_array_equal(list(model.staged_predict(X)), np.argmax(logits, axis=2))
    assert_array_equal(list(model.staged_predict(X))[-1], model.predict(X))


@pytest.mark.parametrize("dropout", [0.0, 0.3])
def test_the_output_weights_are_a_weighted_ridge_regression(dropout):
    weights = np.linspace(0, 3, len(X))
    model, below = clone(SMALL).set_params(dropout=dropout).fit(X, y, weights), 0
    for _, h, predictions, _ in walk(model, X):
        scales = np.sqrt(weights @ h**2 * dropout / (1 - dropout) + 1e-5 * weights.sum())
        ridge = Ridge(alpha=1).fit(h / scales, np.eye(10)[y] - 0.1 - below, weights)
        assert_allclose(predictions, below + ridge.predict(h / scales), atol=1e-4)
        below = predictions


def test_a_step_descends_each_modules_own_error_and_no_other():
    settings = {"solver": "sgd", "momentum": 0.0, "learning_rate": 0.1, "alpha": 0.0, "precision": "float32"}
    model = clone(SMALL).set_params(dropout=0.0, corruption=0.0, batch_size=50, **settings).fit(X[:300], y[:300])
    rows, wanted = X[300:350], np.eye(10)[y[300:350]] - 0.1
    before, directions, slopes = [W.copy() for W in model.coefs_], [], []
    for depth in range(3):  # by finite differences, along a random direction of the hidden weights
        directions.append(np.random.default_rng(depth).normal(size=before[3 * depth].shape))
        losses = []
        for step in -1e-6, 1e-6, 0:
            model.coefs_[3 * depth] = before[3 * depth] + step * directions[-1]
            losses.append(np.square(list(walk(model, rows))[depth][2] - wanted).sum() / 2 / 50)
        slopes.append((losses[1] - losses[0]) / 2e-6)
    model.partial_fit(rows, y[300:350])
    moves = [np.vdot(old - new, d) for old, new, d in zip(before[::3], model.coefs_[::3], directions, strict=True)]
    assert_allclose(moves, 0.1 * np.array(slopes), rtol=2e-3)


def test_held_out_error_falls_as_modules_are_added():
    rows, labels = make_classification(
        8000, 12, n_informative=10, n_classes=4, n_clusters_per_class=4, flip_y=0, random_state=0
    )
    model = DeepStackingClassifier((32,) * 4, max_iter=40, random_state=0).fit(rows[:4000], labels[:4000])
    errors = [np.mean(stage != labels[4000:]) for stage in model.staged_predict(rows[4000:])]
    assert (np.diff(errors) < 0).all()
    assert errors[-1] < 0.9 * errors[0]


@pytest.mark.parametrize("load", [load_iris, load_wine, load_breast_cancer, load_digits])
def test_the_defaults_match_logistic_regression(load):
    rows, labels = load(return_X_y=True)
    train, test, y_train, y_test = train_test_split(rows, labels, test_size=0.5, stratify=labels, random_state=0)
    linear = make_pipeline(StandardScaler(), LogisticRegression()).fit(train, y_train)
    model = DeepStackingClassifier(random_state=0).fit(train, y_train)
    assert model.score(test, y_test) > linear.score(test, y_test) - 0.02
    assert log_loss(y_test, model.predict_proba(test)) < log_loss(y_test, linear.predict_proba(test)) + 0.1


def test_stages_answer_for_several_targets_and_with_strings():
    rows, labels = make_multilabel_classification(300, n_classes=3, random_state=0)
    several = np.column_stack([np.array(["no", "yes"])[labels[:, 0]], labels.sum(axis=1).astype(str)])
    for targets in labels, several:
        model = clone(SMALL).set_params(max_iter=60).fit(rows, targets)
        stages = list(model.staged_predict(rows))
        assert np.shape(stages) == (3, *targets.shape)
        assert_array_equal(stages[-1], model.predict(rows))
        assert np.mean(stages[-1] == targets) > 0.75


def test_a_stream_alone_learns():
    model = clone(SMALL)
    for _ in range(20):
        model.partial_fit(X[::2], y[::2], classes=range(10))
    assert model.score(X[1::2], y[1::2]) > 0.9


def test_a_stack_needs_a_module_and_none_too_wide_to_solve():
    with pytest.raises(ValueError, match="at most 8,192"):
        DeepStackingClassifier((8, 10_000)).fit(X, y)
    with pytest.raises(ValueError, match="at least one module"):
        DeepStackingClassifier(()).fit(X, y)
