"""The checks that targets of every kind pass."""

from typing import Any

import numpy as np
from scipy import sparse

from skdeep.preprocessing._tables.containers import check_indices


def check_targets(y: Any, n_rows: int | None = None) -> Any:
    """y as something dense, with one dimension or two."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    check_indices(y)
    y = y.toarray() if sparse.issparse(y) else y if hasattr(y, "shape") else np.asarray(y)
    if len(y.shape) not in (1, 2):
        raise ValueError(f"y must have one dimension or two. Its shape is {y.shape}.")
    if (values := np.asarray(y)).dtype.kind in "mM" and np.isnat(values).any():  # as a number, it would be -9e18
        raise ValueError("Input y contains NaT, a missing date or duration. Drop those rows.")
    if n_rows not in (None, len(y)):
        raise ValueError(f"Found input variables with inconsistent numbers of samples: X has {n_rows}, y has {len(y)}.")
    return y
