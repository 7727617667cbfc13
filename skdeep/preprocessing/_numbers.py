"""The encoder of numeric columns, and how their scaling is chosen."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from skdeep._backends import Array, Table
from skdeep._utils import Graph, Record, Tensor
from skdeep.preprocessing._matrices import dense, fill_missing, missing_mask, subtract_row
from skdeep.preprocessing._ranges import Ranges
from skdeep.preprocessing._scalers import LARGEST, ClippingScaler, IdentityScaler, LinearScaler, PixelScaler

#: Medians and spreads come from this many rows.
SAMPLE_ROWS = 10_000
_BLOCK_COLUMNS = 32


class NumberEncoder(Record):
    """Encodes all the numeric columns: scaled, and then an indicator for each that had missing values."""

    scaler: LinearScaler
    #: What stands in for a missing value.
    fill: Array
    #: The columns that have an indicator.
    marked: Array
    allows_missing: bool = True

    @property
    def n_columns(self) -> int:
        return len(self.fill)

    @property
    def width(self) -> int:
        return self.n_columns + len(self.marked)

    @property
    def groups(self) -> list[int]:
        return [1] * len(self.marked)

    def feature_names(self, names: Array) -> list[str]:
        return [*names, *(f"{name}_missing" for name in names[self.marked])]

    def transform(self, X: Table, has_missing: bool = True) -> list[Table]:
        scaled = self.scaler.transform(fill_missing(X, self.fill) if has_missing else X)
        return [scaled, missing_mask(X[:, self.marked])] if len(self.marked) else [scaled]

    def transform_with_nan(self, X: Table) -> tuple[Array, Array]:
        # The indicators are off. Left on, they would ask the model for the median.
        missing, scaled = dense(missing_mask(X)), dense(self.transform(X)[0])
        return np.pad(np.where(missing, np.nan, scaled), [(0, 0), (0, len(self.marked))]), missing

    def inverse_transform(self, encoded: Array, allow_missing: bool) -> Array:
        return self.scaler.inverse_transform(encoded[:, : self.n_columns])

    @np.errstate(over="ignore")  # the quotients are clipped
    def squared_errors(self, X: Table, encoded: Array, decoded: Array) -> Array:
        """Numbers are compared in scaled units, but with no clipping of outliers."""
        differences = (dense(X) - self.inverse_transform(decoded, True)) / self.scaler.scale
        errors = np.nan_to_num(differences.clip(-LARGEST, LARGEST)) ** 2
        errors[:, self.marked] += np.square(encoded - decoded, dtype=float)[:, self.n_columns :]
        return errors

    def to_onnx(self, graph: Graph, inputs: list[Tensor], names: Sequence[str]) -> list[str]:
        starts = np.cumsum([0, *(tensor.width or 0 for tensor in inputs)])
        for tensor, start in zip(inputs, starts, strict=False):
            if tensor.dtype is np.str_:
                raise ValueError(f"Column {names[start]!r} holds numbers, but its input is declared as strings.")
        x = graph.join(*(graph.cast(tensor.name, np.float64) for tensor in inputs))
        if not self.allows_missing:
            return [x]
        missing = graph("IsNaN", x)
        scaled = self.scaler.to_onnx(graph, graph("Where", missing, self.fill.astype(float), x))
        return [scaled, graph.take(missing, self.marked)] if len(self.marked) else [scaled]


def sample_rows(n: int) -> Array | slice:
    return np.sort(np.random.default_rng(0).choice(n, SAMPLE_ROWS, False)) if n > SAMPLE_ROWS else slice(None)


def fit_numbers(X: Table, ranges: Ranges, enabled: bool) -> NumberEncoder:
    """X may be a sample of the table whose `ranges` are given."""
    (low, high), (n, width), marked = ranges.bounds, X.shape, np.flatnonzero(ranges.has_missing)
    if not (enabled and width):
        identity = IdentityScaler(np.zeros(width), np.ones(width), np.zeros((2, 0)))
        return NumberEncoder(identity, np.zeros(width), marked, enabled)
    sample, extremes = X[sample_rows(n)], np.nan_to_num([ranges.lowest, ranges.highest])
    if low >= 0 and high <= 1:
        return NumberEncoder(*_fit_unit(sample, extremes, top=high if 0 < high < 0.01 else 1.0), marked)
    varied = extremes[1][extremes[1] > extremes[0]]
    has_background = (sample != 0).sum() < 0.75 * sample.shape[0] * width
    if low == 0 and has_background and len(varied) >= 16 and np.median(varied) >= 0.75 * high:  # pixels
        return NumberEncoder(*_fit_unit(sample, extremes, top=high), marked)
    size = width if sparse.issparse(sample) else _BLOCK_COLUMNS  # the work takes several float64 copies
    blocks = [slice(first, first + size) for first in range(0, width, size)]
    center, scale = np.hstack([_center_and_scale(sample[:, block], extremes[:, block]) for block in blocks])
    return NumberEncoder(ClippingScaler(center, scale, extremes), center, marked)


def min_max_scaler(extremes: Array) -> LinearScaler:
    """Takes each column's range to [0, 1]."""
    low, high = extremes
    if len(levels := np.unique(extremes)) == 2:  # such as -1 and 1, which a column may not both have shown yet
        low, high = (np.full(len(low), level) for level in levels)
    return LinearScaler(low, np.where(high > low, high - low, 1), extremes)


def _fit_unit(sample: Table, extremes: Array, top: float) -> tuple[LinearScaler, Array]:
    """Divide by `top`. A well-filled column of a table that spans little of that would be lost, and is stretched."""
    medians, spans = _quartiles(sample[:: sample.shape[0] // 256 + 1])[1], extremes[1] - extremes[0]
    little = 0.1 if top == 1 else 0.25 * top  # beside pixels, such a column is some other measurement
    narrow = (medians > 0) & (spans > 0) & (spans < little) & (sample.shape[0] >= 20) & (sample.shape[1] <= 1000)
    kind = PixelScaler if top != 1 else LinearScaler if narrow.any() else IdentityScaler
    return kind(np.where(narrow, extremes[0], 0), np.where(narrow, spans, top), extremes), medians


def _center_and_scale(sample: Table, extremes: Array) -> Array:
    lower, center, upper = _quartiles(sample)
    distances = abs(subtract_row(fill_missing(sample, center), center))
    total, count = distances.sum(axis=0), sample.shape[0] - missing_mask(sample).sum(axis=0)
    # Both estimate a normal column's standard deviation. Outliers inflate the second, and two clusters the first.
    spread = np.minimum((upper - lower) / 1.349, total / np.maximum(count, 1) * 1.253)
    # A column that mostly holds one value is scaled by how far its other values lie.
    spreads = [spread, total / np.maximum((distances != 0).sum(axis=0), 1), extremes[1] - extremes[0]]
    return np.array([center, np.select([spread > 0 for spread in spreads], spreads, default=1.0)])


def _quartiles(X: Table) -> Array:
    quartiles = np.zeros((3, X.shape[1]))
    busy = np.flatnonzero((X != 0).sum(axis=0) >= (X.shape[0] - 1) / 4)  # other columns' quartiles are zero
    for block in np.array_split(busy, len(busy) // 256 + 1):
        ranked = np.sort(dense(X[:, block]).T.astype(float, order="C"))  # missing values come last
        positions = np.array([[0.25], [0.5], [0.75]]) * np.maximum((~np.isnan(ranked)).sum(axis=1) - 1, 0)
        below, above = (ranked[np.arange(len(block)), end(positions).astype(int)] for end in (np.floor, np.ceil))
        quartiles[:, block] = np.nan_to_num(below + (above - below) * (positions % 1))
    return quartiles
