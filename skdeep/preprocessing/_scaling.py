"""Choose how a table's numeric columns are scaled."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from skdeep._backends import Array, Table
from skdeep.preprocessing._matrices import dense, fill_missing, missing_mask, subtract_row
from skdeep.preprocessing._scalers import IdentityScaler, LinearScaler, PixelScaler, TailScaler

#: Medians and spreads come from this many rows.
SAMPLE_ROWS = 10_000
_BLOCK_COLUMNS = 32
#: A column's tail is compressed just enough to end here, as a normal one does.
_TAIL_END = 4.0
#: Where 95% of a normal column ends.
_BULK_END = 2.0
#: The choices of softness, and how far a tail may reach under each.
_SOFTNESS = np.geomspace(0.5, 1000, 200)
_REACH = _SOFTNESS * np.sinh(_TAIL_END / _SOFTNESS)


def sample_rows(n: int) -> Array | slice:
    return np.sort(np.random.default_rng(0).choice(n, SAMPLE_ROWS, False)) if n > SAMPLE_ROWS else slice(None)


def choose_scaler(sample: Table, extremes: Array, low: float, high: float) -> tuple[LinearScaler, Array]:
    """The scaler, and each column's median. `extremes` holds each column's range, and all lie from `low` to `high`."""
    if low >= 0 and high <= 1:
        return _fit_unit(sample, extremes, top=high if 0 < high < 0.01 else 1.0)
    varied = extremes[1][extremes[1] > extremes[0]]
    has_background = (sample != 0).sum() < 0.75 * sample.shape[0] * sample.shape[1]
    if low == 0 and has_background and len(varied) >= 16 and np.median(varied) >= 0.75 * high:  # pixels
        return _fit_unit(sample, extremes, top=high)
    return (scaler := fit_robustly(sample, extremes)), scaler.center


def fit_robustly(sample: Table, extremes: Array) -> TailScaler:
    width = sample.shape[1]
    size = width if sparse.issparse(sample) else _BLOCK_COLUMNS  # the work takes several float64 copies
    blocks = [slice(first, first + size) for first in range(0, width, size)]
    center, scale, softness = np.hstack([_describe(sample[:, block], extremes[:, block]) for block in blocks])
    return TailScaler(center, scale, extremes, softness)


def soften_by_bulk(scaler: TailScaler, sample: Table) -> TailScaler:
    """Compress no tail more than its 95th percentile calls for, so that a few percent of outliers stay far out."""
    distances = abs(subtract_row(fill_missing(sample, scaler.center), scaler.center))
    ranked = _Ranked(distances)
    bulk = ranked.at(ranked.count_from(1e-6 * scaler.scale) // 20) / scaler.scale
    reach = _SOFTNESS * np.sinh(_BULK_END / _SOFTNESS)
    return replace(scaler, softness=np.maximum(scaler.softness, np.interp(bulk, reach[::-1], _SOFTNESS[::-1])))


def min_max_scaler(extremes: Array) -> LinearScaler:
    """Takes each column's range to [0, 1]."""
    low, high = extremes
    if len(levels := np.unique(extremes)) == 2:  # such as -1 and 1, which a column may not both have shown yet
        low, high = (np.full(len(low), level) for level in levels)
    return LinearScaler(low, np.where(high > low, high - low, 1), extremes)


def _fit_unit(sample: Table, extremes: Array, top: float) -> tuple[LinearScaler, Array]:
    """Divide by `top`. A column that spans little of that would be lost, and is stretched."""
    (n, width), spans = sample.shape, extremes[1] - extremes[0]
    medians = _quartiles(sample[:: n // 256 + 1])[1]
    little = 0.1 if top == 1 else 0.25 * top  # beside pixels, such a column is some other measurement
    narrow = (spans > 0) & (spans < little) & (n >= 20) & (top != 1 or width <= 1000)  # tf-idf weights are narrow too
    # A pixel in an image's corner is seldom lit. Even so, it spans a 255th of the range.
    is_lit = (sample[:, np.flatnonzero(narrow)] != 0).sum(axis=0) >= max(n / 100, 10)
    narrow[narrow] = is_lit | (spans[narrow] < top / 300)
    kind = PixelScaler if top != 1 else LinearScaler if narrow.any() else IdentityScaler
    return kind(np.where(narrow, extremes[0], 0), np.where(narrow, spans, top), extremes), medians


def _describe(sample: Table, extremes: Array) -> Array:
    """Each column's centre, scale and softness."""
    lower, center, upper = _quartiles(sample)
    distances = abs(subtract_row(fill_missing(sample, center), center))
    ranked, count = _Ranked(distances), sample.shape[0] - missing_mask(sample).sum(axis=0)
    # The two farthest values may be mistakes, or codes for "missing".
    far = ranked.at(np.zeros(len(center), int))
    for _ in range(2):
        far = np.where((nearer := ranked.at(ranked.count_from(far))) > 0, nearer, far)
    # What is this much nearer than the far values is the residue of rounding, in float32 or in float64.
    residue = np.maximum(1e-6 * np.minimum(ranked.at(count // 100), far), 1e-12 * far)
    # Both estimate a normal column's standard deviation. Outliers inflate the second, and two clusters the first.
    spread = np.minimum((upper - lower) / 1.349, distances.sum(axis=0) / np.maximum(count, 1) * 1.253)
    # A column that mostly holds one value is scaled by how far its other values lie.
    spreads = [spread, ranked.at(ranked.count_from(residue) // 2), extremes[1] - extremes[0]]
    scale = np.select([each > residue for each in spreads], spreads, default=1.0)
    return np.array([center, scale, np.interp(far / scale, _REACH[::-1], _SOFTNESS[::-1])])


class _Ranked:
    """The positive cells of each column, in descending order."""

    def __init__(self, table: Table) -> None:
        if sparse.issparse(table):
            self._values = table.data[np.lexsort((-table.data, table.indices))].astype(float)
            self._sizes = np.bincount(table.indices, minlength=table.shape[1])
        else:
            self._values = -np.sort(-table.T.astype(float, order="C")).ravel()
            self._sizes = np.full(table.shape[1], len(table))
        self._starts, self._values = np.r_[0, self._sizes.cumsum()], np.r_[self._values, 0]

    def at(self, ranks: Array) -> Array:
        """Zero, where a column has no such rank."""
        return self._values[np.where(ranks < self._sizes, self._starts[:-1] + ranks, -1)]

    def count_from(self, lowest: Array) -> Array:
        is_counted = (self._values[:-1] >= lowest.repeat(self._sizes)) & (self._values[:-1] > 0)
        return np.diff(np.r_[0, is_counted.cumsum()][self._starts])


def _quartiles(X: Table) -> Array:
    quartiles = np.zeros((3, X.shape[1]))
    busy = np.flatnonzero((X != 0).sum(axis=0) >= (X.shape[0] - 1) / 4)  # other columns' quartiles are zero
    for block in np.array_split(busy, len(busy) // 256 + 1):
        ranked = np.sort(dense(X[:, block]).T.astype(float, order="C"))  # missing values come last
        positions = np.array([[0.25], [0.5], [0.75]]) * np.maximum((~np.isnan(ranked)).sum(axis=1) - 1, 0)
        below, above = (ranked[np.arange(len(block)), end(positions).astype(int)] for end in (np.floor, np.ceil))
        quartiles[:, block] = np.nan_to_num(below + (above - below) * (positions % 1))
    return quartiles
