"""The extent of numeric columns: their extremes, whether any value is missing, and how bright an image is."""

from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skdeep._backends import Array, Table
from skdeep._utils import Record
from skdeep.preprocessing._matrices import dense

_BLOCK_CELLS = 2**19
#: The scale of X is judged by its first rows, if this many of their cells are not zero.
_JUDGED_ROWS, _FEWEST_LIT = 64, 8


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

    def merge(self, other: Ranges) -> Ranges:
        lowest, highest = np.fmin(self.lowest, other.lowest), np.fmax(self.highest, other.highest)
        return Ranges(lowest, highest, self.has_missing | other.has_missing)


class Brightness(Record):
    """The scale of images, or of other intensities, in training."""

    #: The largest value of the dimmest row that is not blank, and of the brightest.
    dimmest: float
    brightest: float

    def check(self, X: Table, high: float) -> None:
        """Refuse rows on another scale, such as 0 to 1 in place of 0 to 255. `high` is their largest value."""
        is_dim = 0 < high <= (self.dimmest / 8 if high <= 1 else self.dimmest / 50)
        if not (is_dim or high > 6 * self.brightest):
            return
        rows = X[:_JUDGED_ROWS]
        lit = (cells := rows.data if sparse.issparse(rows) else rows)[cells > 0]
        if len(lit) >= _FEWEST_LIT and (is_dim or np.median(lit) > 6 * self.brightest):
            raise ValueError(
                f"X ranges from 0 to {high:g}, but the model was fitted on values from 0 to {self.brightest:g}. "
                "Bring X to that scale."
            )


def measure_brightness(sample: Table, high: float) -> Brightness:
    rows = sample[:: sample.shape[0] // 1000 + 1]
    peaks = dense(rows.nanmax(axis=1)) if sparse.issparse(rows) else np.fmax.reduce(rows, axis=1)
    return Brightness(float(peaks[peaks > 0].astype(float).min(initial=high)), high)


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
