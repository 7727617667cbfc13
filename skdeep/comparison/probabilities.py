"""Class probabilities from any classifier, and their log loss."""

from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, special
from sklearn.multioutput import MultiOutputClassifier
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC, NuSVC

from skdeep._backends import Array

_CALIBRATION_FOLDS = 3


class Answer(NamedTuple):
    """What a model says of some rows. For each target, it has a column for each class of the training rows."""

    values: list[Array]
    #: If not, they are margins, on a scale of the model's own.
    are_probabilities: bool


def columns(y: Array) -> list[Array]:
    return list(y.reshape(len(y), -1).T)


def one_hot(labels: Array, classes: Array) -> Array:
    return np.asarray(labels)[:, None] == classes


def ask(model: Any, X: Any, classes: list[Array]) -> Answer:
    """Its probabilities, or else its decision function, or else its labels."""
    if isinstance(model, Pipeline) and isinstance(model[-1], MultiOutputClassifier):
        return ask(model[-1], model[:-1].transform(X) if len(model) > 1 else X, classes)
    if isinstance(model, MultiOutputClassifier):  # it hides its models' decision functions
        answers = [ask(each, X, [known]) for each, known in zip(model.estimators_, classes, strict=True)]
        return Answer([each.values[0] for each in answers], all(each.are_probabilities for each in answers))
    if hasattr(model, "predict_proba"):
        return Answer(_by_class(model.predict_proba(X), model.classes_, classes, total=1), True)
    if hasattr(model, "decision_function") and not _lost_a_class(_innermost(model)):
        return Answer(_by_class(_margins(model, X), model.classes_, classes, total=0), False)
    labels = columns(np.asarray(model.predict(X)))
    return Answer([one_hot(each, known) * 1.0 for each, known in zip(labels, classes, strict=True)], False)


def _innermost(model: Any) -> Any:
    inner = (
        model[-1] if isinstance(model, Pipeline) else getattr(model, "best_estimator_", getattr(model, "model_", None))
    )
    return model if inner is None else _innermost(inner)


def _lost_a_class(model: Any) -> bool:
    """An SVC drops a class whose rows all weigh nothing, and its decision function then fails."""
    return isinstance(model, SVC | NuSVC) and len(model.n_support_) < len(model.classes_)


def _margins(model: Any, X: Any) -> Array:
    """Among many classes, an SVC reports mostly votes. A class's narrowest win over another says how sure it is."""
    svm = _innermost(model)
    if not isinstance(svm, SVC | NuSVC) or (n_classes := len(svm.classes_)) == 2:
        return model.decision_function(X)
    shape, svm.decision_function_shape = svm.decision_function_shape, "ovo"
    duels = model.decision_function(X)
    svm.decision_function_shape = shape
    first, second = np.triu_indices(n_classes, 1)
    return np.column_stack([np.c_[duels[:, first == k], -duels[:, second == k]].min(axis=1) for k in range(n_classes)])


def _by_class(values: Any, own: Any, classes: list[Array], total: float) -> list[Array]:
    """Where a model speaks only of the second of two classes, the first gets the rest of `total`."""
    if len(classes) == 1:
        values, own = [values], [own]
    elif not isinstance(values, list):  # multilabel
        both = np.unique(np.concatenate(classes))
        values, own = list(values.T), [both[[0, -1]]] * len(classes)
    tables = (np.column_stack([total - each, each]) if each.ndim == 1 else each for each in values)
    # A model of one class may still give two columns.
    return [
        table[:, : len(names)] @ one_hot(names, known).astype(float)
        for table, names, known in zip(tables, own, classes, strict=True)
    ]


def calibration_folds(rows: Array, y: Array, groups: Any) -> list[tuple[Array, Array]]:
    """Splits of `rows` that all train on every class, however rare."""
    targets = [np.unique(each, return_inverse=True)[1] for each in columns(y[rows])]
    places = np.lexsort(targets).argsort()  # dealt out in this order, each class is spread evenly
    if groups is not None and (codes := np.unique(np.asarray(groups)[rows], return_inverse=True)[1]).any():
        places = codes
    splits = []
    for fold in range(_CALIBRATION_FOLDS):
        held = places % _CALIBRATION_FOLDS == fold
        held &= np.all([np.isin(each, each[~held]) for each in targets], axis=0)
        if held.any():
            splits.append((rows[~held], rows[held]))
    return splits


def calibrate(margins: Array, held_out: Array, truth: Array, weights: Array) -> Array:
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


def neg_log_loss(probabilities: Array, truth: Array, weights: Array) -> float:
    """Rows of a class that no model was shown are left out, since their loss would drown all the rest."""
    weights = weights * truth.any(axis=1)
    chances = (probabilities * truth).sum(axis=1).clip(np.finfo(float).eps, 1)
    return float(weights @ np.log(chances) / (weights.sum() or 1))
