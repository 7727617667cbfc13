"""What a sample of rows could miss about numeric columns: their extremes, and whether any value is missing."""

from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skdeep._backends import Array, Table

_BLOCK_CELLS = 2**19


class Ranges(NamedTuple):
    #: NaN where every value is missing.
    lowest: Array
    highest: Array
    has_missing: Array

    @property
    def bounds(self) -> tuple[float, float]:
        """The lowest and highest value of all."""
        present = ~np.isnan(self.lowest)
        return (float(self.lowest[present].min()), float(self.highest[present].max())) if present.any() else (0.0, 0.0)

    def merge(self, other: "Ranges") -> "Ranges":
        lowest, highest = np.fmin(self.lowest, other.lowest), np.fmax(self.highest, other.highest)
        return Ranges(lowest, highest, self.has_missing | other.has_missing)


def measure_ranges(X: Table, rows: Array | None = None) -> Ranges:
    """Measure some rows, or all. A dense table is read a block at a time."""
    if sparse.issparse(X):
        return _measure_sparse(X if rows is None else X[rows])
    n, size = X.shape[0] if rows is None else len(rows), _BLOCK_CELLS // max(X.shape[1], 1) + 1
    spans = (slice(first, first + size) for first in range(0, n, size))
    return reduce(Ranges.merge, (_measure_dense(X[span if rows is None else rows[span]]) for span in spans))


def _measure_dense(X: Array) -> Ranges:
    lowest, highest = X.min(axis=0), X.max(axis=0)
    if (has_missing := np.isnan(lowest)).any():
        lowest, highest = np.fmin.reduce(X), np.fmax.reduce(X)
    return Ranges(lowest.astype(float), highest.astype(float), has_missing)


def _measure_sparse(X: Table) -> Ranges:
    filled = np.bincount(X.indices, minlength=X.shape[1]) == X.shape[0]
    lowest, highest = np.tile(np.where(filled, np.nan, 0), (2, 1))
    np.fmin.at(lowest, X.indices, data := X.data.astype(float))
    np.fmax.at(highest, X.indices, data)
    return Ranges(lowest, highest, np.bincount(X.indices[np.isnan(data)], minlength=X.shape[1]) > 0)
