"""Bring columns of numbers to a size that networks learn from. Dense and sparse tables give the same values."""

from functools import reduce
from typing import Literal, NamedTuple, TypedDict

import numpy as np
from scipy import sparse

from skdeep._backends.operations import Array, Table

#: Robustly scaled values approach this bound smoothly.
BOUND = 3.0
#: Medians and spreads come from this many rows.
SAMPLE_ROWS = 10_000
_BLOCK_CELLS = 2**15
_BLOCK_COLUMNS = 32


class Scaling(TypedDict):
    kind: Literal["none", "stretched", "shared", "damped", "robust"]
    center: Array
    scale: Array
    #: Each column's lowest and highest value.
    range: Array
    #: What stands in for a missing cell.
    fill: Array


class Extent(NamedTuple):
    """What a sample could miss about each column."""

    #: NaN where every cell is missing.
    lowest: Array
    highest: Array
    has_gaps: Array

    @property
    def bounds(self) -> tuple[float, float]:
        present = ~np.isnan(self.lowest)
        return (float(self.lowest[present].min()), float(self.highest[present].max())) if present.any() else (0.0, 0.0)

    def union(self, other: "Extent") -> "Extent":
        lowest, highest = np.fmin(self.lowest, other.lowest), np.fmax(self.highest, other.highest)
        return Extent(lowest, highest, self.has_gaps | other.has_gaps)


def measure(X: Table, rows: Array | None = None) -> Extent:
    """Of some rows or all. A dense table is read a block at a time."""
    if sparse.issparse(X):
        return _measure_sparse(X if rows is None else X[rows])
    n, size = X.shape[0] if rows is None else len(rows), 16 * _BLOCK_CELLS // max(X.shape[1], 1) + 1
    spans = (slice(first, first + size) for first in range(0, n, size))
    return reduce(Extent.union, (_measure_dense(X[span if rows is None else rows[span]]) for span in spans))


def sample_rows(n: int) -> Array | slice:
    return np.sort(np.random.default_rng(0).choice(n, SAMPLE_ROWS, False)) if n > SAMPLE_ROWS else slice(None)


def fit_scaling(X: Table, extent: Extent, wanted: bool) -> Scaling:
    """X may be a sample of the table whose `extent` is given."""
    (low, high), (n, width) = extent.bounds, X.shape
    if not (wanted and width):
        return Scaling(
            kind="none", center=np.zeros(width), scale=np.ones(width), range=np.zeros((2, 0)), fill=np.zeros(width)
        )
    sample, extremes = X[sample_rows(n)], np.nan_to_num([extent.lowest, extent.highest])
    if low >= 0 and high <= 1:
        return _fit_unit(sample, extremes, top=high if 0 < high < 0.01 else 1.0)
    varied = extremes[1][extremes[1] > extremes[0]]
    has_background = (sample != 0).sum() < 0.75 * sample.shape[0] * width
    if low == 0 and has_background and len(varied) >= 16 and np.median(varied) >= 0.75 * high:  # pixels
        return _fit_unit(sample, extremes, top=high)
    return _fit_robust(sample, extremes)


def _fit_unit(sample: Table, extremes: Array, top: float) -> Scaling:
    """Divide by `top`. A well-filled column of a table that spans little of that would be lost, and is stretched."""
    medians, spans = _quartiles(sample[:: sample.shape[0] // 256 + 1])[1], extremes[1] - extremes[0]
    little = 0.1 if top == 1 else 0.25 * top  # beside pixels, such a column is some other measurement
    narrow = (medians > 0) & (spans > 0) & (spans < little) & (sample.shape[0] >= 20) & (sample.shape[1] <= 1000)
    center, scale = np.where(narrow, extremes[0], 0), np.where(narrow, spans, top)
    return Scaling(
        kind="shared" if top != 1 else "stretched" if narrow.any() else "none",
        center=center,
        scale=scale,
        range=extremes,
        fill=medians,
    )


def _fit_robust(sample: Table, extremes: Array) -> Scaling:
    size = sample.shape[1] if sparse.issparse(sample) else _BLOCK_COLUMNS  # the work takes several float64 copies
    blocks = [slice(first, first + size) for first in range(0, sample.shape[1], size)]
    center, scale = np.hstack([_center_and_scale(sample[:, block], extremes[:, block]) for block in blocks])
    return Scaling(kind="robust", center=center, scale=scale, range=extremes, fill=center)


def _center_and_scale(sample: Table, extremes: Array) -> Array:
    lower, center, upper = _quartiles(sample)
    deviations = abs(_subtract(fill_gaps(sample, center), center))
    total = deviations.sum(axis=0)
    # Both estimate a normal column's deviation. Outliers inflate the second, and two clusters the first.
    spread = np.minimum(
        (upper - lower) / 1.349, total / np.maximum(sample.shape[0] - gaps(sample).sum(axis=0), 1) * 1.253
    )
    # A column that mostly holds one value is scaled by how far its other values lie.
    spreads = [spread, total / np.maximum((deviations != 0).sum(axis=0), 1), extremes[1] - extremes[0]]
    return np.array([center, np.select([spread > 0 for spread in spreads], spreads, default=1.0)])


def stretch(scaling: Scaling) -> Scaling:
    """Take each column's range to [0, 1] instead."""
    low, high = scaling["range"]
    if len(levels := np.unique(scaling["range"])) == 2:  # such as -1 and 1, which a column may not both have shown yet
        low, high = (np.full(len(low), level) for level in levels)
    return scaling | {"kind": "stretched", "center": low, "scale": np.where(high > low, high - low, 1)}


@np.errstate(over="ignore")  # `_squash` clips the result
def apply_scaling(scaling: Scaling, X: Table) -> Table:
    """In float32. The arithmetic is in float64, which keeps a column such as 1e9 + noise."""
    if sparse.issparse(X):
        if scaling["kind"] != "none":
            X = _subtract(X.astype(np.float64), scaling["center"])
            X.data = _squash(scaling, X.data / scaling["scale"][X.indices])
        return sparse.csr_array((np.ascontiguousarray(X.data, np.float32), X.indices, X.indptr), X.shape)
    if scaling["kind"] == "none":
        return np.asarray(X, np.float32, order="C") if X.flags.aligned else X.astype(np.float32, order="C")
    out, rows = np.empty(X.shape, np.float32), _BLOCK_CELLS // X.shape[1] + 1
    for first in range(0, len(X), rows):
        out[first : first + rows] = _squash(scaling, (X[first : first + rows] - scaling["center"]) / scaling["scale"])
    return out


@np.errstate(over="ignore")  # a robust scaling clips the result
def undo_scaling(scaling: Scaling, X: Array) -> Array:
    X = np.sinh(X) if scaling["kind"] == "damped" else X
    if scaling["kind"] != "robust":
        return X if scaling["kind"] == "none" else X * scaling["scale"] + scaling["center"]
    unsquashed = X / np.sqrt(np.maximum(1 - (X.astype(float) / BOUND) ** 2, 1e-100))
    return np.clip(unsquashed * scaling["scale"] + scaling["center"], *scaling["range"])


def gaps(X: Table) -> Table:
    return sparse.csr_array((np.isnan(X.data), X.indices, X.indptr), X.shape) if sparse.issparse(X) else np.isnan(X)


def fill_gaps(X: Table, fill: Array) -> Table:
    if sparse.issparse(X):
        return sparse.csr_array((np.where(np.isnan(X.data), fill[X.indices], X.data), X.indices, X.indptr), X.shape)
    return np.where(np.isnan(X), fill, X)


def dense(X: Table) -> Array:
    return X.toarray() if sparse.issparse(X) else X


def _squash(scaling: Scaling, z: Array) -> Array:
    z = np.clip(z, -1e15, 1e15, out=z)
    if scaling["kind"] == "damped":
        return np.arcsinh(z)
    return z / np.sqrt(1 + z * z / BOUND**2) if scaling["kind"] == "robust" else z


def _quartiles(X: Table) -> Array:
    quartiles = np.zeros((3, X.shape[1]))
    busy = np.flatnonzero((X != 0).sum(axis=0) >= (X.shape[0] - 1) / 4)  # other columns' quartiles are zero
    for block in np.array_split(busy, len(busy) // 256 + 1):
        ranked = np.sort(dense(X[:, block]).T.astype(float, order="C"))  # missing cells come last
        positions = np.array([[0.25], [0.5], [0.75]]) * np.maximum((~np.isnan(ranked)).sum(axis=1) - 1, 0)
        below, above = (
            ranked[np.arange(len(block)), index.astype(int)] for index in (np.floor(positions), np.ceil(positions))
        )
        quartiles[:, block] = np.nan_to_num(below + (above - below) * (positions % 1))
    return quartiles


def _measure_dense(X: Array) -> Extent:
    lowest, highest = X.min(axis=0), X.max(axis=0)
    if (has_gaps := np.isnan(lowest)).any():
        lowest, highest = np.fmin.reduce(X), np.fmax.reduce(X)
    return Extent(lowest.astype(float), highest.astype(float), has_gaps)


def _measure_sparse(X: Table) -> Extent:
    filled = np.bincount(X.indices, minlength=X.shape[1]) == X.shape[0]
    lowest, highest = np.tile(np.where(filled, np.nan, 0), (2, 1))
    np.fmin.at(lowest, X.indices, data := X.data.astype(float))
    np.fmax.at(highest, X.indices, data)
    return Extent(lowest, highest, np.bincount(X.indices[np.isnan(data)], minlength=X.shape[1]) > 0)


def _subtract(X: Table, center: Array) -> Table:
    """A median is zero unless its column is mostly filled, so sparse data stays sparse."""
    if not sparse.issparse(X):
        return X - center
    return (
        X - sparse.kron(np.ones((X.shape[0], 1)), sparse.csr_array(center[None]), format="csr") if center.any() else X
    )
