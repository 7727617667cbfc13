"""Cross-validate each model, and each baseline, in the same way."""

import itertools
import warnings
from collections.abc import Container, Mapping
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier, is_regressor
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import cross_validate
from sklearn.pipeline import Pipeline
from sklearn.utils import check_array, indexable

from skdeep._backends import Array
from skdeep.comparison import arguments, baselines
from skdeep.comparison.log_loss import LogLossEvaluator
from skdeep.comparison.preprocessing import PreprocessingSteps
from skdeep.comparison.result import Comparison
from skdeep.preprocessing._class_targets import ClassTargets, side_by_side
from skdeep.preprocessing._images import flatten
from skdeep.preprocessing._tables.containers import as_frame
from skdeep.preprocessing._targets import check_targets


def compare(
    models: Any,
    X: Any,
    y: Any,
    *,
    cv: Any = None,
    scoring: Any = None,
    groups: Any = None,
    params: dict[str, Any] | None = None,
    n_jobs: int | None = None,
) -> Comparison:
    """Cross-validate models beside an untuned dummy, linear model, SVM and gradient boosting, on the same folds.

    Parameters
    ----------
    models : dict of str to estimator, list of estimators, or estimator
        Classifiers or regressors, from any library. One that fails gives a warning and no scores,
        unless all of them fail.

    X : array, DataFrame or sparse matrix of shape (n_samples, n_features)
        The rows. `models` get them as they are, and the baselines get the usual preprocessing.

    y : array of shape (n_samples,) or (n_samples, n_outputs)
        Their targets.

    cv : int, splitter or iterable of splits, default=None
        As in ``cross_validate``, except that None shuffles the rows into its five folds, with a fixed seed,
        and that None and an int keep `groups` whole.

    scoring : str, callable, list or dict, default=None
        As in ``cross_validate``. The first measure ranks the models. None is the negated log loss, balanced
        accuracy and accuracy, or R² and the negated root mean squared error. For that log loss, a classifier
        with no ``predict_proba`` is calibrated, by three more fits in each fold.

    groups : array of shape (n_samples,), default=None
        Each row's group, for `cv`.

    params : dict, default=None
        Arguments of ``fit`` and, with metadata routing, of the scorers. Each model gets those that it takes.
        The baselines take ``sample_weight``, and so does the default log loss.

    n_jobs : int, default=None
        The number of folds to fit at once.

    Returns
    -------
    Comparison
        The scores. It shows as a table.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skdeep import DeepMLPClassifier, compare
    >>> result = compare({"mlp": DeepMLPClassifier(16, n_members=1)}, *load_iris(return_X_y=True), cv=2)
    >>> sorted(result.summary.index)[::2]
    ['SVM (untuned)', 'gradient boosting (untuned)', 'mlp']
    """
    models = _name_models(models)
    classify = _are_classifiers(models)
    as_frame(X)  # it refuses a lazy frame
    X, y = indexable(X, _read_targets(y, classify))
    params = dict(params or {})
    groups = params.get("groups") if groups is None else groups
    if arguments.routing_enabled() and groups is not None:
        params["groups"] = groups
    splits = arguments.make_splits(cv, X, y, groups, classify)
    by_log_loss = classify and scoring is None
    scoring = arguments.default_scoring(y, classify) if scoring is None else scoring
    scoring = [scoring] if isinstance(scoring, str) else scoring  # so that the measure keeps its name
    arguments.check_params_used(params, list(models.values()), scoring)

    def run(name: str, model: Any, X: Any) -> dict[str, Array] | Exception:
        taken = arguments.params_for(name, model, params, scoring)
        try:
            if by_log_loss:
                weights = arguments.row_weights(params)
                weights = np.ones(len(y)) if weights is None else np.asarray(weights, float)
                found = LogLossEvaluator(model, X, y, scoring, taken, groups, weights).run(splits, n_jobs)
            else:
                found = cross_validate(model, X, y, cv=splits, scoring=scoring, params=taken, n_jobs=n_jobs)
        except (ValueError, TypeError) as error:
            return error
        if all(np.isnan(values).all() for key, values in found.items() if key.startswith("test_")):
            return ValueError(f"scoring={scoring!r} gave {name!r} no score on any fold. The warnings above say why.")
        return found

    runs = {name: run(name, model, X) for name, model in models.items()}
    if len(errors := [each for each in runs.values() if isinstance(each, Exception)]) == len(runs):
        raise errors[0]
    train_rows, test_rows = np.mean([(len(train), len(test)) for train, test in splits], axis=0)
    table, _ = flatten(X)
    for label, model in _baselines(models, table, y, classify, scoring, train_rows).items():
        runs[_unique_name(label, runs)] = run(label, model, table)
    for name, outcome in runs.items():
        if isinstance(outcome, Exception):
            warnings.warn(f"{name!r} failed, and has no scores: {outcome}", FitFailedWarning, stacklevel=2)
    scores = {name: {} if isinstance(outcome, Exception) else outcome for name, outcome in runs.items()}
    return Comparison(scores, given=list(models), test_to_train=test_rows / train_rows)


def _name_models(models: Any) -> dict[str, Any]:
    if isinstance(models, Mapping):
        pairs = list(models.items())
    else:
        models = models if isinstance(models, list | tuple) else [models]
        pairs = [(type(each[-1] if isinstance(each, Pipeline) else each).__name__, each) for each in models]
    named: dict[str, Any] = {}
    for name, model in pairs:
        if isinstance(model, type) or not hasattr(model, "fit"):
            raise TypeError(f"models must be instances of estimators, as in {{'dbn': DBNClassifier()}}. Got {model!r}.")
        named[_unique_name(str(name), named)] = model
    return named


def _unique_name(name: str, used: Container[str]) -> str:
    numbered = (f"{name} {n}" for n in itertools.count(2))
    return next(each for each in numbered if each not in used) if name in used else name


def _are_classifiers(models: dict[str, Any]) -> bool:
    kinds = {
        name: "a classifier" if is_classifier(model) else "a regressor" if is_regressor(model) else "neither"
        for name, model in models.items()
    }
    if set(kinds.values()) not in ({"a classifier"}, {"a regressor"}):
        found = ", ".join(f"{name!r} is {kind}" for name, kind in kinds.items()) or "there are none"
        raise ValueError(f"models must all be classifiers or all be regressors, but {found}.")
    return "a classifier" in kinds.values()


def _read_targets(y: Any, classify: bool) -> Array:
    """y as a NumPy array, flat if there is one target: the baselines take fewer forms than our own models do."""
    y = check_targets(y)
    if not classify:
        y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
    elif len(columns := ClassTargets().check(y, len(y))) == 1:
        ClassTargets().fit([y := columns[0]], None)
    elif any(map(np.ma.is_masked, columns)):
        raise ValueError("Input y contains NaN or other missing labels, which the baselines cannot take.")
    else:
        y = side_by_side(columns)
        y = y.astype(str) if y.dtype == object else y  # scikit-learn cannot sort numbers among strings
    return y.ravel() if y.shape[1:] == (1,) else y


def _baselines(models: dict[str, Any], X: Any, y: Array, classify: bool, scoring: Any, rows: int) -> dict[str, Any]:
    # What a given model is told about the columns goes for the baselines too, unless they would have to densify X.
    declared = (getattr(model, "categorical_features", "from_dtype") for model in models.values())
    categorical = next((each for each in declared if np.ndim(each) == 1), "from_dtype")
    types = next(filter(None, (getattr(model, "column_types", None) for model in models.values())), None)
    inputs = PreprocessingSteps() if sparse.issparse(X) else PreprocessingSteps(categorical, types)
    try:
        inputs.fit(X, classify)
    except ValueError as error:  # a given Pipeline may read what they cannot, such as a list of documents
        warnings.warn(f"The baselines cannot read X, so only the dummy runs: {error}", FitFailedWarning, stacklevel=3)
        return baselines.dummy(classify)
    return baselines.dummy(classify) | baselines.learners(inputs, y, classify, scoring, rows)
