"""Checks on what users pass to the estimators."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_array, validate_data

from skdeep.backends.operations import Array, Table


def read_table(model: Any, X: Any, reset: bool) -> Table:
    """`X` as a numeric array or a canonical CSR array, with the columns that the model was fitted on."""
    if type(X) is np.ndarray and X.dtype.kind == "f" and not reset and not hasattr(model, "feature_names_in_"):
        if X.shape[1:] == (model.n_features_in_,) and len(
            X
        ):  # scikit-learn's checks take longer than a small prediction
            return X
    if sparse.issparse(X) and X.format in ("csr", "csc", "bsr"):  # SciPy itself crashes on a stray index
        type(X)((X.data, X.indices, X.indptr), X.shape).check_format()
    X = validate_data(model, X, reset=reset, accept_sparse="csr", ensure_all_finite=False)
    if not sparse.issparse(X):
        return X
    X = sparse.csr_array(X)
    if not (X.has_canonical_format and X.data.all()):
        X = X.copy()
        X.sum_duplicates()
        X.eliminate_zeros()
    return X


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
    typical = [np.median(size[size > 0]) for size in sizes if (size > 0).any()]
    differs = bool(typical) and max(typical) > 8 * min(typical)
    if not (differs or sparse.issparse(X) or sparse.issparse(other)):
        varied = X.std(axis=0) > 0
        z = (other - X.mean(axis=0))[:, varied] / X.std(axis=0)[varied]
        far = np.minimum(z**2, 100).mean(axis=0) > 9  # capped, so that a few outliers cannot decide
        differs = far.any() and far.mean() >= 0.5
    if differs:
        raise ValueError(f"{name} is not on the scale of X. {pipeline_remedy(name)}")


def pipeline_remedy(name: str) -> str:
    return (
        f"A Pipeline passes {name} on untransformed, unless it is built with transform_input=[{name!r}] "
        "and sklearn.set_config(enable_metadata_routing=True) is on."
    )
