"""Read and encode class labels, keeping their types."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array
from sklearn.utils.multiclass import type_of_target

from skdeep._backends.operations import Array
from skdeep.estimators import limits
from skdeep.estimators.columns import check_indices, is_missing


def as_targets(y: Any) -> Any:
    """Something dense, with one dimension or two."""
    check_indices(y)
    y = y.toarray() if sparse.issparse(y) else y if hasattr(y, "shape") else np.asarray(y)
    if len(y.shape) not in (1, 2):
        raise ValueError(f"y must have one dimension or two. Its shape is {y.shape}.")
    return y


def label_columns(y: Any) -> list[Array]:
    """One array for each target."""
    if len(y.shape) == 1:
        return [_labels(y)]
    return [_labels(y.iloc[:, j] if hasattr(y, "iloc") else y[:, j]) for j in range(y.shape[1])]


def _labels(column: Any) -> Array:
    labels = np.asarray(column)
    if labels.dtype == object:
        cells = labels.tolist()
        if any(is_missing(cell) for cell in cells if not isinstance(cell, str)):
            raise ValueError("Input y contains NaN or other missing labels. Drop those rows.")
        if len(kinds := {isinstance(cell, str) for cell in cells}) > 1:
            raise ValueError("Unknown label type: y mixes strings with other labels.")
        labels = labels if True in kinds else np.array(cells)
    return check_array(labels, ensure_2d=False, dtype=None, input_name="y") if labels.dtype.kind in "fc" else labels


def find_classes(labels: Array, declared: Any = None) -> Array:
    if type_of_target(labels, input_name="y", raise_unknown=True) == "continuous":
        raise ValueError("Unknown label type: continuous. A classifier needs classes; for numbers, use a regressor.")
    classes = np.unique(labels if declared is None else list(declared))
    if len(classes) < 2:
        raise ValueError(f"A classifier needs at least two classes, but y has one class: {classes.tolist()}.")
    limits.check_count(len(classes), limits.MOST_CLASSES, "y", "classes")
    return classes


def encode(labels: Array, classes: Array) -> Array:
    try:
        codes = np.searchsorted(classes, labels).clip(max=len(classes) - 1)
        unknown = labels[classes[codes] != labels]
    except TypeError:  # numbers against strings
        unknown = labels
    if len(unknown):
        raise ValueError(f"y has labels that are not in classes_: {list(dict.fromkeys(unknown.tolist()))[:10]}.")
    return codes


def side_by_side(columns: list[Array]) -> Array:
    alike = len({column.dtype.kind for column in columns}) == 1
    return np.column_stack(columns if alike else [column.astype(object) for column in columns])


def class_weights(class_weight: Any, classes: Array, codes: Array, weights: Array) -> Array:
    """The factor on each row's weight, for one target."""
    if class_weight == "balanced":
        totals = np.bincount(codes, weights)[codes]
        return np.divide(weights.sum(), totals, out=np.zeros(len(codes)), where=totals > 0)
    names = classes.tolist()
    # A fold may lack a class that has a weight, but then no class that it has can lack one.
    if not isinstance(class_weight, dict) or (set(class_weight) - set(names) and set(names) - set(class_weight)):
        raise ValueError(f"class_weight must be a dict on the classes {names}. Got {class_weight!r}.")
    return np.array([class_weight.get(name, 1) for name in names], float)[codes]
