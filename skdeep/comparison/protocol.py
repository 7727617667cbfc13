"""What all the models of a comparison share: the folds, the measures and the arguments of `fit`."""

import inspect
import warnings
from numbers import Integral
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.metrics import balanced_accuracy_score, check_scoring, get_scorer, make_scorer
from sklearn.model_selection import GroupKFold, KFold, StratifiedGroupKFold, StratifiedKFold, check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object

from skdeep._backends import Array


def routing() -> bool:
    return get_config()["enable_metadata_routing"]


def folds(cv: Any, X: Any, y: Array, groups: Any, classify: bool) -> list[tuple[Array, Array]]:
    """A list, since an unseeded splitter would give each model other rows, and a generator would run dry."""
    if cv is None or isinstance(cv, Integral):
        plain, stratified = (KFold, StratifiedKFold) if groups is None else (GroupKFold, StratifiedGroupKFold)
        kind = stratified if classify and y.ndim == 1 else plain
        cv = kind(5, shuffle=True, random_state=0) if cv is None else kind(cv)
    splits = [(np.asarray(train), np.asarray(test)) for train, test in check_cv(cv).split(X, y, groups)]
    if not splits:
        raise ValueError("cv gave no splits. Is it a generator that was already used?")
    return [(np.arange(len(y))[train], np.arange(len(y))[test]) for train, test in splits]  # they may be masks


def default_scoring(y: Array, classify: bool) -> dict[str, Any]:
    """For classifiers, these follow the log loss of a `Trial`."""
    if classify and y.ndim > 1:
        scorers = {"balanced_accuracy": make_scorer(_mean_balanced_accuracy), "accuracy": make_scorer(_all_correct)}
    else:
        names = ("balanced_accuracy", "accuracy") if classify else ("r2", "neg_root_mean_squared_error")
        scorers = {name: get_scorer(name) for name in names}
    return {name: each.set_score_request(sample_weight=True) if routing() else each for name, each in scorers.items()}


def _mean_balanced_accuracy(y: Array, predicted: Array, sample_weight: Any = None) -> float:
    targets = zip(y.T, predicted.T, strict=True)
    return np.mean([balanced_accuracy_score(a, b, sample_weight=sample_weight) for a, b in targets])


def _all_correct(y: Array, predicted: Array, sample_weight: Any = None) -> float:
    return float(np.average((y == predicted).all(axis=1), weights=sample_weight))


def check_taken(params: dict[str, Any], models: list[Any], scoring: Any) -> None:
    """Each model gets only what it takes, so a misspelt name would otherwise pass unnoticed."""
    taken = {name for model in models for name in params if _takes(model, name, scoring)}
    if unused := params.keys() - taken - {"groups", "sample_weight"}:
        raise ValueError(f"No model {'or scorer requests' if routing() else 'takes'} {sorted(unused)} from params.")


def params_for(name: str, model: Any, params: dict[str, Any], scoring: Any) -> dict[str, Any]:
    """The part of `params` that a model takes. The rows' weights, under whichever name, are for every model."""
    taken = {key: value for key, value in params.items() if _takes(model, key, scoring)}
    if (weights := row_weights(params)) is None:
        return taken
    # Under routing, it is for scikit-learn to object to a model that has not said whether it wants them.
    key = "sample_weight" if routing() else _weights_key(model)
    if routing() or _takes(model, key, scoring):
        return {key: weights, **taken}
    warnings.warn(f"{name!r} takes no sample_weight, so it is fitted without the others' weights.", stacklevel=2)
    return taken


def row_weights(params: dict[str, Any]) -> Any:
    weights = [value for key, value in params.items() if key.split("__")[-1] == "sample_weight" and value is not None]
    return weights[-1] if weights else None


def _weights_key(model: Any) -> str:
    if isinstance(model, Pipeline) and "sample_weight" not in inspect.signature(model.fit).parameters:
        return f"{model.steps[-1][0]}__{_weights_key(model[-1])}"
    return "sample_weight"


def _takes(model: Any, key: str, scoring: Any) -> bool:
    if routing():
        consumers = (model, "fit"), (check_scoring(model, scoring), "score")
        return any(get_routing_for_object(each).consumes(method, [key]) for each, method in consumers)
    arguments = inspect.signature(model.fit).parameters
    if key in arguments or not any(each.kind is each.VAR_KEYWORD for each in arguments.values()):
        return key in arguments
    if isinstance(model, Pipeline):
        step, _, rest = key.partition("__")
        return step in model.named_steps and _takes(model[step], rest, scoring)
    # A search or another wrapper passes on whatever it is given.
    inner = getattr(model, "estimator", None)
    return inner is None or key == "groups" or _takes(inner, key, scoring)
