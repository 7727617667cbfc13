"""Checks on what users pass to the estimators."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_array

from skdeep.backends.operations import Array, Table


def read_weights(weights: Any, n_rows: int, name: str) -> Array | None:
    if weights is None:
        return None
    weights = np.full(n_rows, weights) if np.isscalar(weights) else weights
    weights = check_array(weights, ensure_2d=False, dtype=np.float64, ensure_non_negative=True, input_name=name)
    if weights.shape != (n_rows,):
        raise ValueError(f"{name}.shape == {weights.shape}, expected ({n_rows},): one weight for each row.")
    if not weights.any():
        raise ValueError(f"Every weight in {name} is zero.")
    return weights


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


def pipeline_remedy(name: str) -> str:
    return (
        f"A Pipeline passes {name} on untransformed, unless it is built with transform_input=[{name!r}] "
        "and sklearn.set_config(enable_metadata_routing=True) is on."
    )
