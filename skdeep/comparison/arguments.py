"""The arguments of `cross_validate` that the models of a comparison share: `cv`, `scoring` and `params`."""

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
from sklearn.utils.validation import has_fit_parameter

from skdeep._backends import Array


def routing_enabled() -> bool:
    return get_config()["enable_metadata_routing"]


def make_splits(cv: Any, X: Any, y: Array, groups: Any, classify: bool) -> list[tuple[Array, Array]]:
    """List the splits, since an unseeded splitter would differ between models, and a generator would run dry."""
    if cv is None or isinstance(cv, Integral):
        kfold, stratified = (KFold, StratifiedKFold) if groups is None else (GroupKFold, StratifiedGroupKFold)
        kind = stratified if classify and y.ndim == 1 else kfold
        cv = kind(5, shuffle=True, random_state=0) if cv is None else kind(cv)
    rows = np.arange(len(y))  # a split may be a pair of masks
    splits = [(rows[np.asarray(train)], rows[np.asarray(test)]) for train, test in check_cv(cv).split(X, y, groups)]
    if not splits:
        raise ValueError("cv gave no splits. Is it a generator that was already used?")
    return splits


def default_scoring(y: Array, classify: bool) -> dict[str, Any]:
    """The default scorers. A classifier's come after the log loss, which `LogLossEvaluator` adds."""
    if classify and y.ndim > 1:
        scorers = {"balanced_accuracy": make_scorer(_mean_balanced_accuracy), "accuracy": make_scorer(_subset_accuracy)}
    else:
        names = ("balanced_accuracy", "accuracy") if classify else ("r2", "neg_root_mean_squared_error")
        scorers = {name: get_scorer(name) for name in names}
    if routing_enabled():
        return {name: each.set_score_request(sample_weight=True) for name, each in scorers.items()}
    return scorers


def _mean_balanced_accuracy(y: Array, predicted: Array, sample_weight: Any = None) -> float:
    targets = zip(y.T, predicted.T, strict=True)
    return np.mean([balanced_accuracy_score(a, b, sample_weight=sample_weight) for a, b in targets])


def _subset_accuracy(y: Array, predicted: Array, sample_weight: Any = None) -> float:
    return float(np.average((y == predicted).all(axis=1), weights=sample_weight))


def check_params_used(params: dict[str, Any], models: list[Any], scoring: Any) -> None:
    """Refuse a name that no model takes. Each gets only what it takes, so a typo would otherwise pass unnoticed."""
    taken = {name for model in models for name in params if _takes(model, name, scoring)}
    if unused := params.keys() - taken - {"groups", "sample_weight"}:
        verb = "or scorer requests" if routing_enabled() else "takes"
        raise ValueError(f"No model {verb} {sorted(unused)} from params.")


def params_for(name: str, model: Any, params: dict[str, Any], scoring: Any) -> dict[str, Any]:
    """The part of `params` that a model takes. The rows' weights, under whichever name, are for every model."""
    taken = {key: value for key, value in params.items() if _takes(model, key, scoring)}
    if (weights := row_weights(params)) is None:
        return taken
    # Under routing, it is for scikit-learn to object to a model that has not said whether it wants them.
    key = "sample_weight" if routing_enabled() else _weights_key(model)
    if routing_enabled() or _takes(model, key, scoring):
        return {key: weights, **taken}
    warnings.warn(f"{name!r} takes no sample_weight, so it is fitted without the others' weights.", stacklevel=2)
    return taken


def row_weights(params: dict[str, Any]) -> Any:
    weights = [value for key, value in params.items() if key.split("__")[-1] == "sample_weight" and value is not None]
    return weights[-1] if weights else None


def _weights_key(model: Any) -> str:
    if isinstance(model, Pipeline) and not has_fit_parameter(model, "sample_weight"):
        return f"{model.steps[-1][0]}__{_weights_key(model[-1])}"
    return "sample_weight"


def _takes(model: Any, key: str, scoring: Any) -> bool:
    if routing_enabled():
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
