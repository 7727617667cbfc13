"""Cross-validate a classifier by log loss, which scikit-learn's scorer cannot do for every model, target and fold."""

import contextlib
import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, special
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import cross_validate
from sklearn.multioutput import MultiOutputClassifier
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC, NuSVC
from sklearn.utils.parallel import Parallel, delayed

from skdeep._backends import Array

_CALIBRATION_FOLDS = 3


class _Response(NamedTuple):
    """A classifier's output: a table for each target, with a column for each class of the training rows."""

    values: list[Array]
    #: If false, the values are margins, on a scale of the model's own.
    are_probabilities: bool


@dataclass
class LogLossEvaluator:
    """Runs `cross_validate` on a classifier, and puts the log loss before the metrics in `scoring`."""

    model: Any
    X: Any
    y: Array
    scoring: dict[str, Any]
    params: dict[str, Any]
    groups: Any
    weights: Array

    def run(self, splits: list[tuple[Array, Array]], n_jobs: int | None) -> dict[str, Array]:
        """Return the scores, and "calibrated": for each fold, whether the model gave no probabilities of its own."""
        folds = Parallel(n_jobs)(delayed(self._score_fold)(*split) for split in splits)
        errors = [each for each in folds if isinstance(each, Exception)]
        if len(errors) == len(folds):
            raise errors[0]
        if errors:
            warnings.warn(f"{len(errors)} of {len(folds)} folds failed: {errors[0]}", FitFailedWarning, stacklevel=2)
        keys = next(each for each in folds if isinstance(each, dict))
        return {key: np.hstack([each[key] if isinstance(each, dict) else np.nan for each in folds]) for key in keys}

    def _score_fold(self, train: Array, test: Array) -> dict[str, Any] | Exception:
        classes = [np.unique(each) for each in _target_columns(self.y[train])]
        try:
            scores, (values, are_probabilities) = self._fit(train, test, classes)
            probabilities = values if are_probabilities else self._calibrate(values, train, classes)
        except (ValueError, TypeError) as error:
            return error
        targets = zip(probabilities, _one_hot_targets(self.y[test], classes), strict=True)
        score = np.mean([_neg_log_loss(*each, self.weights[test]) for each in targets])
        return scores | {"test_neg_log_loss": score, "calibrated": not are_probabilities}

    def _fit(self, train: Array, test: Array, classes: list[Array]) -> tuple[dict[str, Any], _Response]:
        """Fit and score one split. `cross_validate` can split X and `params`, but only a scorer sees the test rows."""
        responses = []

        def record(model: Any, X: Any, y: Array) -> float:
            responses.append(_get_response(model, X, classes))
            return np.nan

        scoring = {"neg_log_loss": record, **self.scoring}
        scores = cross_validate(self.model, self.X, self.y, cv=[(train, test)], scoring=scoring, params=self.params)
        if not responses:
            raise ValueError("The model could not predict. The warnings above say why.")
        return scores, responses[0]

    def _calibrate(self, margins: list[Array], train: Array, classes: list[Array]) -> list[Array]:
        """Turn the test rows' margins into probabilities, by a calibration that sees only the training rows."""
        held, responses = [], []
        for inner, outer in _calibration_splits(train, self.y, self.groups):
            # The real fit has given its warnings, and a smaller one may have too few rows for the model.
            with warnings.catch_warnings(action="ignore"), contextlib.suppress(ValueError):
                responses.append(self._fit(inner, outer, classes)[1].values)
                held.append(outer)
        if not held:  # too few rows to hold any out
            held, responses = [train], [self._fit(train, train, classes)[1].values]
        rows, held_out = np.concatenate(held), map(np.vstack, zip(*responses, strict=True))
        targets = zip(margins, held_out, _one_hot_targets(self.y[rows], classes), strict=True)
        return [_calibrated_softmax(*each, self.weights[rows]) for each in targets]


def _target_columns(y: Array) -> list[Array]:
    return list(y.reshape(len(y), -1).T)


def _one_hot(labels: Array, classes: Array) -> Array:
    return (np.asarray(labels)[:, None] == classes).astype(float)


def _one_hot_targets(y: Array, classes: list[Array]) -> list[Array]:
    return [_one_hot(*each) for each in zip(_target_columns(y), classes, strict=True)]


def _get_response(model: Any, X: Any, classes: list[Array]) -> _Response:
    """The model's probabilities, or else its decision function, or else its one-hot predictions."""
    if isinstance(model, Pipeline) and isinstance(model[-1], MultiOutputClassifier):
        return _get_response(model[-1], model[:-1].transform(X) if len(model) > 1 else X, classes)
    if isinstance(model, MultiOutputClassifier):  # it hides its models' decision functions
        responses = [_get_response(each, X, [known]) for each, known in zip(model.estimators_, classes, strict=True)]
        return _Response([each.values[0] for each in responses], all(each.are_probabilities for each in responses))
    if hasattr(model, "predict_proba"):
        return _Response(_by_class(model.predict_proba(X), model.classes_, classes, total=1), True)
    if hasattr(model, "decision_function") and not _lost_a_class(_innermost(model)):
        return _Response(_by_class(_margins(model, X), model.classes_, classes, total=0), False)
    return _Response(_one_hot_targets(np.asarray(model.predict(X)), classes), False)


def _innermost(model: Any) -> Any:
    wrapped = getattr(model, "best_estimator_", getattr(model, "model_", None))
    inner = model[-1] if isinstance(model, Pipeline) else wrapped
    return model if inner is None else _innermost(inner)


def _lost_a_class(model: Any) -> bool:
    """Whether an SVC dropped a class whose rows all weigh nothing, which makes its decision function fail."""
    return isinstance(model, SVC | NuSVC) and len(model.n_support_) < len(model.classes_)


def _margins(model: Any, X: Any) -> Array:
    """The decision function. A multiclass SVC's is mostly votes, so each class gets its smallest one-vs-one margin."""
    svm = _innermost(model)
    if not isinstance(svm, SVC | NuSVC) or (n_classes := len(svm.classes_)) == 2:
        return model.decision_function(X)
    shape, svm.decision_function_shape = svm.decision_function_shape, "ovo"
    ovo = model.decision_function(X)
    svm.decision_function_shape = shape
    first, second = np.triu_indices(n_classes, 1)
    return np.column_stack([np.c_[ovo[:, first == k], -ovo[:, second == k]].min(axis=1) for k in range(n_classes)])


def _by_class(values: Any, own: Any, classes: list[Array], total: float) -> list[Array]:
    """Each target's table, by `classes`. If only the second of two has a value, the first gets the rest of `total`."""
    if len(classes) == 1:
        values, own = [values], [own]
    elif not isinstance(values, list):  # multilabel
        both = np.unique(np.concatenate(classes))
        values, own = list(values.T), [both[[0, -1]]] * len(classes)
    tables = (np.column_stack([total - each, each]) if each.ndim == 1 else each for each in values)
    targets = zip(tables, own, classes, strict=True)
    # A model of one class may still give two columns.
    return [table[:, : len(names)] @ _one_hot(names, known) for table, names, known in targets]


def _calibration_splits(rows: Array, y: Array, groups: Any) -> list[tuple[Array, Array]]:
    """Splits of `rows` that all train on every class, however rare."""
    targets = [np.unique(each, return_inverse=True)[1] for each in _target_columns(y[rows])]
    positions = np.lexsort(targets).argsort()  # taken in rotation in this order, each class is spread evenly
    if groups is not None and (codes := np.unique(np.asarray(groups)[rows], return_inverse=True)[1]).any():
        positions = codes
    splits = []
    for fold in range(_CALIBRATION_FOLDS):
        held = positions % _CALIBRATION_FOLDS == fold
        held &= np.all([np.isin(each, each[~held]) for each in targets], axis=0)
        if held.any():
            splits.append((rows[~held], rows[held]))
    return splits


def _calibrated_softmax(margins: Array, held_out: Array, truth: Array, weights: Array) -> Array:
    """A softmax of `margins`, with the slope and the classes' offsets that best fit the `held_out` margins."""
    n_rows, n_classes = truth.shape
    targets = (truth * n_rows + 1 / n_classes) / (n_rows + 1)  # one imagined row keeps the fit finite
    shares, centre, scale = weights / (weights.sum() or 1), held_out.mean(axis=0), held_out.std(axis=0).max() or 1
    held_out = (held_out - centre) / scale

    def loss(point: Array) -> tuple[float, Array]:
        logs = special.log_softmax(point[0] * held_out + point[1:], axis=1)
        errors = np.exp(logs) - targets
        return -shares @ (targets * logs).sum(axis=1), np.r_[shares @ (errors * held_out).sum(axis=1), shares @ errors]

    bounds = [(0, None)] + [(None, None)] * n_classes
    point = optimize.minimize(loss, np.zeros(1 + n_classes), jac=True, bounds=bounds).x
    return special.softmax(point[0] * (margins - centre) / scale + point[1:], axis=1)


def _neg_log_loss(probabilities: Array, truth: Array, weights: Array) -> float:
    """The mean log-likelihood, without the rows of a class unseen in training, whose loss would drown the rest."""
    weights = weights * truth.any(axis=1)
    likelihoods = (probabilities * truth).sum(axis=1).clip(np.finfo(float).eps, 1)
    return float(weights @ np.log(likelihoods) / (weights.sum() or 1))
