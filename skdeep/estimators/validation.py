"""Checks on what users pass to the estimators."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_array, column_or_1d

from skdeep.backends.operations import Array, Table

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


def read_groups(groups: Any, n_unlabeled: int) -> Array:
    """A number for each row. Each unlabelled row is a group of its own."""
    try:
        numbers = np.unique(column_or_1d(groups), return_inverse=True)[1]
    except TypeError as error:
        raise ValueError("groups must be all numbers or all strings, with none missing.") from error
    return np.r_[numbers, len(numbers) + np.arange(n_unlabeled)]


@np.errstate(all="ignore")  # an extreme column is masked, or counts as far
def check_same_scale(X: Table, other: Table, name: str) -> None:
    """Refuse rows that have plainly not been through the same transformers as `X`."""
    X, other = (table[:: table.shape[0] // 500 + 1].astype(float) for table in (X, other))
    if min(X.shape[0], other.shape[0]) < 10:
        return
    sizes = [abs(table.data if sparse.issparse(table) else table) for table in (X, other)]
    typical = [np.quantile(size[size > 0], 0.9) for size in sizes if (size > 0).any()]
    differs = bool(typical) and max(typical) > 8 * min(typical)
    if not (differs or sparse.issparse(X) or sparse.issparse(other)):
        X, other = np.ma.masked_invalid(X), np.ma.masked_invalid(other)
        z = (other - X.mean(axis=0)) / X.std(axis=0)  # constant columns are masked too
        far = (z.clip(-10, 10) ** 2).mean(axis=0).compressed() > 9  # capped, so that a few outliers cannot decide
        differs = far.any() and far.mean() > 0.5
    if differs:
        raise ValueError(f"{name} is not on the scale of X. {pipeline_remedy(name)}")


def check_output(output: Array) -> Array:
    if not np.isfinite(output).all():
        raise ValueError(
            "The model's output is not finite. Either X is far beyond the rows that it learnt from, "
            "or its weights are too large: lower learning_rate, or raise alpha."
        )
    return output


def pipeline_remedy(name: str) -> str:
    return (
        f"A Pipeline passes {name} on untransformed, unless it is built with transform_input=[{name!r}] "
        "and sklearn.set_config(enable_metadata_routing=True) is on."
    )
