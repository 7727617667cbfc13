"""The classifiers inside scikit-learn's other tools."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_blobs
from sklearn.ensemble import StackingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.inspection import PartialDependenceDisplay, permutation_importance
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.semi_supervised import SelfTrainingClassifier

from skdeep import DBNClassifier, DeepMLPClassifier, DeepMLPRegressor

QUICK = {"hidden_layer_sizes": 24, "max_iter": 20, "learning_rate": 0.03, "dropout": 0.0, "random_state": 0}
PLANS = {"basic": 1.5, "gold": -1.5, "silver": 0.0}


@pytest.fixture(params=["mlp", "dbn"])
def net(request):
    return (
        DeepMLPClassifier(n_members=2, **QUICK) if request.param == "mlp" else DBNClassifier(pretrain_iter=2, **QUICK)
    )


def customers(seed, n=1200):
    """A raw frame, its labels, and the true logits behind them."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"debt": rng.normal(5e4, 1e4, n), "plan": rng.choice(list(PLANS), n), "noise": rng.normal(size=n)})
    logits = (2 * (X.debt - 5e4) / 1e4 + X.plan.map(PLANS) - 1).to_numpy()
    X.loc[::10, "noise"] = np.nan
    return X, np.where(rng.random(n) < expit(logits), "leaves", "holds"), logits


X, y, LOGITS = customers(0)
X_test, y_test, LOGITS_TEST = customers(1)


@pytest.mark.parametrize("frozen", [False, True])
def test_calibration_recovers_the_true_probabilities(net, frozen):
    def error(model):
        return abs(model.predict_proba(X_test)[:, 1] - expit(LOGITS_TEST)).mean()

    net.set_params(label_smoothing=0.5, early_stopping=False).fit(*customers(2)[:2])  # far too timid
    calibrated = CalibratedClassifierCV(FrozenEstimator(net) if frozen else net, cv=2).fit(X, y)
    assert error(calibrated) < 0.05 < 0.12 < error(net)


def test_a_stack_combines_models_that_each_see_one_cause(net):
    by_plan = make_pipeline(make_column_transformer(("passthrough", ["plan"])), net)
    by_debt = make_pipeline(make_column_transformer(("passthrough", ["debt"])), net)
    stack = StackingClassifier([("plan", by_plan), ("debt", by_debt)], LogisticRegression(), cv=2).fit(X, y)
    alone = [part.score(X_test, y_test == "leaves") for part in stack.estimators_]
    assert stack.score(X_test, y_test) > max(alone) + 0.02


def test_a_stack_takes_a_raw_frame_with_a_network_on_top(net):
    stack = StackingClassifier([("net", net)], net, cv=2).fit(X, y)
    assert stack.score(X_test, y_test) > np.mean((LOGITS_TEST > 0) == (y_test == "leaves")) - 0.03


@pytest.mark.parametrize("names", [np.arange(3), np.array(["a", "b", "c"], object)], ids=["numbers", "strings"])
def test_self_training_labels_the_rest_correctly(net, names):
    rows, truth = make_blobs(300, centers=[[0, 0], [60, 0], [0, 60]], cluster_std=10, random_state=0)
    labels = names[truth]
    labels[30:] = -1
    model = SelfTrainingClassifier(net.set_params(max_iter=50), max_iter=3).fit(rows, labels)
    added = model.labeled_iter_ > 0
    assert added.sum() > 250
    assert np.mean(model.transduction_[added] == names[truth][added]) > 0.97
    assert np.mean(model.predict(rows) == names[truth]) > 0.97


def test_permutation_importance_finds_the_causes_in_a_raw_frame(net):
    found = permutation_importance(net.fit(X, y), X_test, y_test, scoring="roc_auc", n_repeats=2, random_state=0)
    debt, plan, noise = found.importances_mean
    assert debt > plan > 0.04
    assert abs(noise) < 0.01


@pytest.mark.parametrize("dtype", [object, "category"])
def test_partial_dependence_follows_the_true_effects(net, dtype):
    frame, options = X.astype({"plan": dtype}), {"categorical_features": ["plan"], "grid_resolution": 5}
    display = PartialDependenceDisplay.from_estimator(
        net.fit(frame, y), frame, ["debt", "plan"], ax=Figure().subplots(), **options
    )
    debts, curve = display.lines_[0, 0].get_data()
    assert curve == pytest.approx([expit(LOGITS + 2 * (debt - X.debt) / 1e4).mean() for debt in debts], abs=0.06)
    others, heights = LOGITS - X.plan.map(PLANS), [bar.get_height() for bar in display.axes_[0, 1].patches]
    assert heights == pytest.approx([expit(others + effect).mean() for effect in PLANS.values()], abs=0.06)


def test_partial_dependence_of_a_regressor_shows_a_bend():
    rows = np.random.default_rng(0).uniform(-2, 2, (600, 2))
    model = DeepMLPRegressor(n_members=1, **QUICK).fit(rows, 100 * rows[:, 0] ** 2 + 50 * rows[:, 1])
    display = PartialDependenceDisplay.from_estimator(model, rows, [0], grid_resolution=9, ax=Figure().subplots())
    grid, curve = display.lines_[0, 0].get_data()
    assert curve == pytest.approx(100 * grid**2 + 50 * rows[:, 1].mean(), abs=15)
