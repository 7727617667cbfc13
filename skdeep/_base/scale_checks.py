"""Whether extra rows have been through the same transformers as X, which a Pipeline does not see to by default."""

import warnings

import numpy as np
from scipy import sparse

from skdeep._backends import Array, Table
from skdeep.preprocessing._matrices import dense


@np.errstate(all="ignore")  # an extreme column is masked, or counts as far
def check_same_scale(X: Table, other: Table, name: str) -> None:
    """Refuse rows that have plainly not been through the same transformers as `X`."""
    X, other = _thinned(X), _thinned(other)
    if min(X.shape[0], other.shape[0]) < 10:
        return
    sizes = [abs(table.data if sparse.issparse(table) else table) for table in (X, other)]
    typical = [np.quantile(size[size > 0], 0.9) for size in sizes if (size > 0).any()]
    differs = bool(typical) and max(typical) > 8 * min(typical)
    if not (differs or sparse.issparse(X) or sparse.issparse(other)):
        columns = _comparable(X)
        X, other = np.ma.masked_invalid(X[:, columns]), np.ma.masked_invalid(other[:, columns])
        z = (other - X.mean(axis=0)) / X.std(axis=0)  # constant columns are masked too
        far = (z.clip(-10, 10) ** 2).mean(axis=0).compressed() > 9  # capped, so that a few outliers cannot decide
        differs = far.any() and far.mean() > 0.5
    if differs:
        raise ValueError(f"{name} is not on the scale of X. {pipeline_remedy(name)}")


@np.errstate(all="ignore")
def warn_if_unlike(X: Table, unlabeled: Table) -> None:
    """Compare the middle 80% of each column. Warn if most overlap by under half, or any is fifty times out.

    Rows that missed a gentle scaler look just like rows of another population, so neither are refused.
    """
    X, unlabeled = _thinned(X), _thinned(unlabeled)
    if (n := min(X.shape[0], unlabeled.shape[0])) < 10:
        return
    columns = np.arange(X.shape[1])[slice(None) if sparse.issparse(X) else _comparable(X)][:: X.shape[1] // 1000 + 1]
    with warnings.catch_warnings(action="ignore"):  # about a column with no values
        deciles = [np.nanquantile(dense(each[:, columns]), [0.1, 0.9], axis=0) for each in (X, unlabeled)]
    low, high = np.stack(deciles, axis=1)
    varies = (high > low).all(axis=0)
    overlap = (high.min(axis=0) - low.max(axis=0))[varies] / (high.max(axis=0) - low.min(axis=0))[varies]
    if (
        2 * np.sum(overlap < 0.5 - 0.3 / n**0.5) > len(overlap)
        or (np.min(high - low, axis=0) * 50 < np.ptp(high, axis=0))[varies].any()
    ):
        problem = "The columns of X_unlabeled have different ranges from those of X. Was it scaled as X was?"
        warnings.warn(f"{problem} {pipeline_remedy('X_unlabeled')}", stacklevel=2)


def _thinned(table: Table) -> Table:
    return table[:: table.shape[0] // 500 + 1].astype(float)


def _comparable(X: Array) -> slice:
    """The columns, but for the later principal components of a few rows, which are far narrower in those rows."""
    n, width = X.shape
    return slice(n // 3 if width <= n < min(3 * width, 500) and _is_uncorrelated(X) else None)


def _is_uncorrelated(centred: Array) -> bool:
    products = np.matmul(centred.T, centred, dtype=float)
    return len(products) > 1 and bool(abs(np.triu(products, 1)).max() < 1e-5 * products.max())


def pipeline_remedy(name: str) -> str:
    return (
        f"A Pipeline passes {name} on untransformed, unless it is built with transform_input=[{name!r}] "
        "and sklearn.set_config(enable_metadata_routing=True) is on."
    )
