"""Checks on what users pass to the estimators."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_array, column_or_1d

from skdeep._backends import Array

#: Sums of weights must stay finite.
_HEAVIEST = 1e200


def read_weights(weights: Any, n_rows: int, name: str, may_be_zero: bool = False) -> Array | None:
    if weights is None:
        return None
    weights = np.full(n_rows, weights) if np.isscalar(weights) else weights
    weights = check_array(weights, ensure_2d=False, dtype=np.float64, ensure_non_negative=True, input_name=name)
    if weights.shape != (n_rows,):
        raise ValueError(f"{name}.shape == {weights.shape}, expected ({n_rows},): one weight for each row.")
    if not (may_be_zero or weights.any()):
        raise ValueError(f"Every weight in {name} is zero.")
    if weights.max() > _HEAVIEST:
        raise ValueError(f"{name} reaches {weights.max():g}. Only the proportions matter, so scale it down.")
    return weights


def as_counts(weights: Array | None) -> Array | None:
    """The smallest whole numbers that are in the weights' proportions, if they differ and there are any."""
    if weights is None or len(levels := np.unique(np.r_[0, weights])) < 3:
        return None
    counts = weights if (levels % 1 == 0).all() else weights / np.diff(levels).min()
    if counts.max() > 2**53 or abs(counts - counts.round()).max() > 1e-6:
        return None
    counts = counts.round().astype(np.int64)
    return counts // np.gcd.reduce(counts)


def read_groups(groups: Any, n_unlabeled: int) -> Array:
    """A number for each row. Each unlabelled row is a group of its own."""
    try:
        numbers = np.unique(column_or_1d(groups), return_inverse=True)[1]
    except TypeError as error:
        raise ValueError("groups must be all numbers or all strings, with none missing.") from error
    return np.r_[numbers, len(numbers) + np.arange(n_unlabeled)]


def check_codes(codes: Any, width: int) -> Array:
    """The argument of `inverse_transform`."""
    codes = check_array(codes, dtype=[np.float64, np.float32], input_name="X")
    if codes.shape[1] != width:
        raise ValueError(f"X has {codes.shape[1]} columns, but the model has {width} components.")
    if abs(codes).max() > np.finfo(np.float32).max:
        raise ValueError(f"X holds a code of {abs(codes).max():g}, which is too large for float32.")
    return codes


def check_output(output: Array) -> Array:
    if not np.isfinite(output).all():
        raise ValueError(
            "The model's output is not finite. Either X is far beyond the rows that it learnt from, "
            "or its weights are too large: lower learning_rate, or raise alpha."
        )
    return output
