"""The search spaces, in scikit-learn's searches and in Optuna."""

import numpy as np
import optuna
import pytest
from helpers import output
from scipy import stats
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_friedman1, make_moons
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import HalvingRandomSearchCV, ParameterSampler, RandomizedSearchCV, cross_val_score
from sklearn.pipeline import Pipeline

from skdeep import (
    BoltzmannMachine,
    DBNClassifier,
    DeepMLPClassifier,
    DeepMLPRegressor,
    RBMTransformer,
    StackedAutoencoder,
)
from skdeep.search import search_space, suggest

X, y = make_moons(200, noise=0.15, random_state=0)
NET = DeepMLPClassifier(n_members=1, max_iter=12, random_state=0)


class Extreme:
    """A trial that always takes one end of the range."""

    def __init__(self, end):
        self.end = end

    def suggest_float(self, name, low, high, log):
        return (low, high)[self.end]

    suggest_int = suggest_float

    def suggest_categorical(self, name, choices):
        return choices[self.end]


def check_both_ends(model, X, y):
    for end in (0, -1):
        fitted = clone(model).set_params(**suggest(Extreme(end), search_space(model))).fit(X, y)
        assert np.isfinite(output(fitted, X)).all()


def test_both_ends_of_each_space_train(model, blobs):
    check_both_ends(model.set_params(**{"n_members": 1} if hasattr(model, "n_members") else {}), *blobs)


def test_both_ends_train_under_sgd(network, blobs):
    check_both_ends(
        network.set_params(solver="sgd", **{"n_members": 1} if hasattr(network, "n_members") else {}), *blobs
    )


def test_a_regressors_widest_and_fastest_corner_learns_without_regularisation():
    rows, target = make_friedman1(400, random_state=0)
    model = DeepMLPRegressor(n_members=1, max_iter=40, random_state=0)
    corner = suggest(Extreme(-1), search_space(model)) | {"dropout": 0.0, "alpha": 0.0}
    assert max(model.set_params(**corner).fit(rows, target).loss_curve_) < 3 * model.loss_curve_[0]
    assert model.score(rows, target) > 0.95


def test_an_rbms_rate_is_searched_only_when_its_units_are_known():
    model = RBMTransformer(visible="bernoulli", max_iter=3, random_state=0)
    assert search_space(model).keys() - search_space(RBMTransformer()).keys() == {"learning_rate"}
    check_both_ends(model, (X > 0).astype(float), None)


def test_each_range_holds_the_default(model, blobs):
    default = type(model)(max_iter=1, **{"pretrain_iter": 0} if hasattr(model, "pretrain_iter") else {}).fit(*blobs)
    values = default.get_params() | default.settings_
    low, high = (suggest(Extreme(end), search_space(default)) for end in (0, -1))
    for name in low.keys() - {"algorithm"}:
        assert low[name] <= values[name] <= high[name] or (name, values[name]) == ("alpha", 0), name


def test_scikit_learn_draws_from_the_ranges_that_optuna_gets():
    space = search_space(NET)
    low, high = (suggest(Extreme(end), space) for end in (0, -1))
    draws = list(ParameterSampler(space, 100, random_state=0))
    assert draws[:3] == list(ParameterSampler(space, 3, random_state=0))
    assert all(low[name] <= draw[name] <= high[name] for draw in draws for name in space)
    assert {len(draw["hidden_layer_sizes"]) for draw in draws} == {1, 2, 3, 4}
    logs = np.log([draw["learning_rate"] / low["learning_rate"] for draw in draws])
    assert stats.kstest(logs / np.log(high["learning_rate"] / low["learning_rate"]), "uniform").pvalue > 0.01


def test_a_random_search_mends_a_poor_setting():
    poor = clone(NET).set_params(hidden_layer_sizes=2, learning_rate=1e-5, linear_path=False)
    search = RandomizedSearchCV(poor, search_space(poor), n_iter=3, cv=2, random_state=0).fit(X, y)
    assert cross_val_score(poor, X, y, cv=2).mean() < 0.8 < 0.9 < search.best_score_


@pytest.mark.parametrize(("resource", "least", "most"), [("n_samples", 100, 200), ("net__max_iter", 6, 12)])
def test_successive_halving_in_a_pipeline(resource, least, most):
    pipeline = Pipeline([("net", NET)])
    options = {"resource": resource, "min_resources": least, "max_resources": most, "n_candidates": 3, "factor": 2}
    search = HalvingRandomSearchCV(pipeline, search_space(pipeline), cv=2, random_state=0, **options).fit(X, y)
    assert (search.n_resources_, search.n_candidates_) == ([least, most], [3, 2])
    assert search.best_score_ > 0.9


def test_prefixes_reach_every_model_that_can_be_set():
    dbn = DBNClassifier(pretrainer=RBMTransformer())
    steps = [("old", FrozenEstimator(RBMTransformer())), ("code", StackedAutoencoder())]
    pipeline = Pipeline([*steps, ("top", CalibratedClassifierCV(dbn))])
    assert set(search_space(pipeline)) == {
        *(f"code__{name}" for name in search_space(StackedAutoencoder())),
        *(f"top__estimator__{name}" for name in search_space(DBNClassifier())),
    }
    with pytest.raises(ValueError, match="LogisticRegression is not one of skdeep's models"):
        search_space(LogisticRegression())
    with pytest.raises(TypeError, match="needs an instance"):
        search_space(DBNClassifier)


def test_optuna_sees_plain_numbers_and_its_best_trial_can_be_rebuilt():
    space = search_space(NET) | {"activation": ["relu", "silu"], "class_weight": [None, {0: 1, 1: 2}]}

    def objective(trial):
        return clone(NET).set_params(**suggest(trial, space)).fit(X[::2], y[::2]).score(X[1::2], y[1::2])

    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(n_startup_trials=3, seed=0))
    study.optimize(objective, n_trials=5)  # a tuple would warn, and warnings are errors
    best = study.best_params
    widths = (best["hidden_layer_sizes.width"],) * best["hidden_layer_sizes.depth"]
    assert suggest(study.best_trial, space)["hidden_layer_sizes"] == widths
    assert objective(optuna.trial.FixedTrial(best)) == study.best_value > 0.9
    with pytest.raises(TypeError, match="Optuna cannot draw 'dropout'"):
        suggest(study.best_trial, {"dropout": stats.uniform()})


def test_what_would_have_no_effect_is_not_searched():
    frozen = FrozenEstimator(RBMTransformer(3, max_iter=1).fit(X))
    assert set(search_space(DBNClassifier(pretrainer=frozen, finetune="up_down"))) == {"learning_rate", "alpha"}
    pipeline = Pipeline([("memory", BoltzmannMachine()), ("net", NET)])
    assert {name.partition("__")[0] for name in search_space(pipeline)} == {"net"}
