"""Whether extra rows have been through the same transformers as X, which a Pipeline does not see to by default."""

import numpy as np
from scipy import sparse, stats

from skdeep._backends.operations import Array, Table
from skdeep.estimators.mapped import stays_on_disk
from skdeep.estimators.scaling import dense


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


@np.errstate(all="ignore")  # a table that overflows bears no marks
def check_same_transform(X: Table, other: Table, name: str) -> None:
    """A closer look than `check_same_scale`, for rows that should come from the same population as `X`.

    It is taken only if X bears the mark of a transformer that was fitted on it: every column has a mean of 0,
    a median of 0, or a range of 0 to 1.
    """
    if sparse.issparse(X) or stays_on_disk(X) or min(X.shape[0], other.shape[0]) < 10:
        return
    varied = np.flatnonzero((np.fmax.reduce(X) > np.fmin.reduce(X))[_comparable(X)])
    if not len(varied):
        return
    columns = varied[:: len(varied) // 64 + 1]
    X, other = X[:, columns].astype(float), dense(_thinned(other)[:, columns])
    low, high = np.nanmin(X, axis=0), np.nanmax(X, axis=0)
    marks = np.nanmean(X, axis=0), np.nanmedian(X, axis=0), abs(low) + abs(high - 1)
    is_centred, *other_marks = ((abs(mark) < 1e-6 * (high - low).max()).all() for mark in marks)
    differs = (is_centred or any(other_marks)) and _columns_differ(_thinned(X), other)
    differs = differs or (is_centred and _is_uncorrelated(X) and _products_differ(X, other))
    if differs:
        raise ValueError(
            f"X seems to have been scaled or rotated, and {name} is not on the scale of X. {pipeline_remedy(name)}"
        )


def _thinned(table: Table) -> Table:
    return table[:: table.shape[0] // 500 + 1].astype(float)


def _comparable(X: Array) -> slice:
    """The columns, but for the later principal components of a few rows, which are far narrower in those rows."""
    n, width = X.shape
    return slice(n // 3 if width <= n < min(3 * width, 500) and _is_uncorrelated(X) else None)


def _is_uncorrelated(centred: Array) -> bool:
    products = np.matmul(centred.T, centred, dtype=float)
    return len(products) > 1 and bool(abs(np.triu(products, 1)).max() < 1e-5 * products.max())


def _columns_differ(X: Array, other: Array) -> bool:
    """Whether most columns' distributions are far apart, even allowing for chance."""
    pairs = [[column[~np.isnan(column)] for column in pair] for pair in zip(X.T, other.T, strict=True)]
    excesses = [
        stats.ks_2samp(a, b, method="asymp").statistic - 0.8 * (1 / len(a) + 1 / len(b)) ** 0.5
        for a, b in pairs
        if min(len(a), len(b)) >= 10
    ]
    return bool(excesses) and bool(np.median(excesses) > 0.25)


def _products_differ(X: Array, other: Array) -> bool:
    """Whether the columns' mean products are far apart, even allowing for chance."""
    other = np.nan_to_num(other)
    ours, theirs = (table.T @ table / len(table) for table in (X, other))
    chance = max(np.mean(np.square(table).sum(axis=1) ** 2) for table in (X, other)) * (1 / len(X) + 1 / len(other))
    size = max(np.square(ours).sum(), np.square(theirs).sum())
    return bool(np.square(ours - theirs).sum() > max(5 * chance, size / 2))


def pipeline_remedy(name: str) -> str:
    return (
        f"A Pipeline passes {name} on untransformed, unless it is built with transform_input=[{name!r}] "
        "and sklearn.set_config(enable_metadata_routing=True) is on."
    )
