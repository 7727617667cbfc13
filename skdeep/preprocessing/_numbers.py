"""The encoder of numeric columns."""

import math
from collections.abc import Sequence
from dataclasses import field, fields, replace
from enum import IntEnum
from functools import cached_property

import numpy as np

from skdeep._backends import Array, Table
from skdeep._utils import Graph, Record, Tensor
from skdeep.preprocessing._matrices import clip, dense, fill_missing, missing_mask, pin_columns
from skdeep.preprocessing._ranges import Ranges
from skdeep.preprocessing._scalers import BOUND, IdentityScaler, LinearScaler, TailScaler
from skdeep.preprocessing._scaling import choose_scaler, fit_robustly, sample_rows

#: A chunk of this many rows settles the scale of a column.
_ENOUGH_ROWS = 20


class Seen(IntEnum):
    """What training has shown of a column. One that is empty or constant keeps its value, whatever comes later."""

    EMPTY, CONSTANT, FEW_ROWS, ONE_CHUNK, ENOUGH = range(5)


class NumberEncoder(Record):
    """Encodes all the numeric columns: scaled, and then an indicator for each that had missing values."""

    scaler: LinearScaler
    #: What stands in for a missing value.
    fill: Array
    #: The columns that have an indicator.
    marked: Array
    allows_missing: bool = True
    #: Each column's `Seen` state. If this is empty, all are ENOUGH.
    seen: Array = field(default_factory=lambda: np.zeros(0, np.int8))
    #: The largest size of a scaled value, if the scaler sets none.
    bound: float = math.inf

    @property
    def n_columns(self) -> int:
        return len(self.fill)

    @property
    def width(self) -> int:
        return self.n_columns + len(self.marked)

    @property
    def groups(self) -> list[int]:
        return [1] * len(self.marked)

    @cached_property
    def constant_columns(self) -> Array:
        return np.flatnonzero(self.seen <= Seen.CONSTANT)

    @cached_property
    def is_unsettled(self) -> bool:
        return bool((self.seen < Seen.ENOUGH).any())

    def feature_names(self, names: Array) -> list[str]:
        return [*names, *(f"{name}_missing" for name in names[self.marked])]

    def transform(self, X: Table, bounds: tuple[float, float] = (math.nan, math.nan)) -> list[Table]:
        """The `bounds` of X save work, unless they are NaN."""
        scaled = self.scaler.transform(fill_missing(X, self.fill) if math.isnan(bounds[0]) else X)
        if self.bound < math.inf and not self._is_identity_for(*bounds):
            scaled = clip(scaled, self.bound)
        if len(self.constant_columns):
            scaled = pin_columns(scaled, self.constant_columns, self._pinned)
        if not len(self.marked):
            return [scaled]
        missing = missing_mask(X[:, self.marked])
        return [scaled, dense(missing) | self._is_empty if self._is_empty.any() else missing]

    def leaves_unchanged(self, ranges: Ranges) -> bool:
        columns = self.constant_columns
        is_pinned = (ranges.lowest[columns] == self._pinned) & (ranges.highest[columns] == self._pinned)
        is_complete = not (len(self.marked) or ranges.has_missing.any())
        return self._is_identity_for(*ranges.bounds) and is_complete and bool(is_pinned.all())

    def scale_new_columns(self, X: Table, rows: Array, ranges: Ranges) -> NumberEncoder:
        """Return an encoder that has also seen these rows, and so can scale the columns that now vary."""
        known = np.where(self.seen == Seen.EMPTY, np.nan, self.scaler.range)
        extremes = np.array([np.fmin(known[0], ranges.lowest), np.fmax(known[1], ranges.highest)])
        has_grown = (extremes != known).any(axis=0) & ~np.isnan(extremes[0])
        columns = np.flatnonzero(has_grown & (self.seen < Seen.ONE_CHUNK))
        if not len(columns):
            return self
        extremes, seen, fill = extremes[:, columns], self.seen.copy(), self.fill.copy()
        seen[columns] = np.where(varies := extremes[1] > extremes[0], Seen.FEW_ROWS, Seen.CONSTANT)
        if not isinstance(self.scaler, TailScaler):
            scale = np.maximum(self.scaler.scale[columns], abs(extremes).max(axis=0))
            part = LinearScaler(self.scaler.center[columns], scale, extremes)
            fill[columns] = fill[columns].clip(*extremes)
        else:
            is_enough = len(rows) >= _ENOUGH_ROWS
            few = np.vstack([extremes, fill[columns].clip(*extremes)])  # whose median stays where it was
            part = fit_robustly(X[rows[sample_rows(len(rows))]][:, columns] if is_enough else few, extremes)
            fill[columns], seen[columns[varies & is_enough]] = part.center, Seen.ONE_CHUNK
        return replace(self, scaler=self.scaler.with_columns(columns, part), fill=fill, seen=seen)

    def rescale_drifted(self, X: Table, rows: Array, ranges: Ranges) -> NumberEncoder:
        """Widen the scale of a column that has drifted past the bound, as dates do in a stream that is in order."""
        if not (isinstance(scaler := self.scaler, TailScaler) and len(rows) >= _ENOUGH_ROWS):
            return self
        is_clipped = (abs(scaler.transform(np.array(ranges[:2]))) >= BOUND).any(axis=0)
        if not len(columns := np.flatnonzero(is_clipped & (self.seen == Seen.ONE_CHUNK))):
            return self
        chunk = dense(X[rows[sample_rows(len(rows))]][:, columns])
        scaled = TailScaler(*(getattr(scaler, each.name)[..., columns] for each in fields(scaler))).transform(chunk)
        if not (has_drifted := (abs(scaled) >= BOUND).mean(axis=0) > 0.5).any():
            return self
        chunk, columns, fill = chunk[:, has_drifted], columns[has_drifted], self.fill.copy()
        extremes = np.array([np.fmin(scaler.range[0], ranges.lowest), np.fmax(scaler.range[1], ranges.highest)])
        part = fit_robustly(np.vstack([chunk, np.tile(fill[columns], (len(chunk), 1))]), extremes[:, columns])
        fill[columns] = part.center
        return replace(self, scaler=scaler.with_columns(columns, part), fill=fill)

    def transform_with_nan(self, X: Table) -> tuple[Array, Array]:
        # The indicators are off. Left on, they would ask the model for the median.
        missing, scaled = dense(missing_mask(X)), dense(self.transform(X)[0])
        return np.pad(np.where(missing, np.nan, scaled), [(0, 0), (0, len(self.marked))]), missing

    def inverse_transform(self, encoded: Array, allow_missing: bool) -> Array:
        return self.scaler.inverse_transform(encoded[:, : self.n_columns])

    def squared_errors(self, X: Table, encoded: Array, decoded: Array) -> Array:
        """Numbers are compared in scaled units, but with no bound on outliers."""
        errors = np.nan_to_num(self.scaler.differences(dense(X), decoded[:, : self.n_columns])) ** 2
        errors[:, np.flatnonzero(self.seen == Seen.EMPTY)] = 0
        errors[:, self.marked] += np.square(encoded - decoded, dtype=float)[:, self.n_columns :]
        return errors

    def outlier_costs(self, X: Table) -> Array:
        """For each row, what a likelihood of its encoding leaves out, in nats."""
        costs = self.scaler.outlier_cost(dense(X)) if self.allows_missing else np.zeros(X.shape)
        return np.delete(costs, np.flatnonzero(self.seen == Seen.EMPTY), axis=1).sum(axis=1)

    def to_onnx(self, graph: Graph, inputs: list[Tensor], names: Sequence[str]) -> list[str]:
        starts = np.cumsum([0, *(tensor.width or 0 for tensor in inputs)])
        for tensor, start in zip(inputs, starts, strict=False):
            if tensor.dtype is np.str_:
                raise ValueError(f"Column {names[start]!r} holds numbers, but its input is declared as strings.")
        x = graph.join(*(graph.cast(tensor.name, np.float64) for tensor in inputs))
        if not self.allows_missing:
            return [x]
        missing, is_constant = graph("IsNaN", x), np.isin(np.arange(self.n_columns), self.constant_columns)
        filled = graph("Where", graph("Or", missing, is_constant), self.fill.astype(float), x)
        scaled = self.scaler.to_onnx(graph, filled)
        if self.bound < math.inf:
            scaled = graph("Clip", graph.cast(scaled, np.float64), -self.bound, self.bound)
        return [scaled, graph("Or", graph.take(missing, self.marked), self._is_empty)] if len(self.marked) else [scaled]

    @cached_property
    def _pinned(self) -> Array:
        """The scaled value of each constant column."""
        columns = self.constant_columns
        return self.scaler.transform(self.fill[None])[0, columns] if len(columns) else np.zeros(0)

    @cached_property
    def _is_empty(self) -> Array:
        """For each indicator."""
        return np.isin(self.marked, np.flatnonzero(self.seen == Seen.EMPTY))

    def _is_identity_for(self, low: float, high: float) -> bool:
        return isinstance(self.scaler, IdentityScaler) and -self.bound <= low and high <= self.bound


def fit_numbers(X: Table, ranges: Ranges, enabled: bool, is_supervised: bool, is_stream: bool) -> NumberEncoder:
    """X may be a sample of the table whose `ranges` are given."""
    (n, width), marked = X.shape, np.flatnonzero(ranges.has_missing)
    if not (enabled and width):
        identity = IdentityScaler(np.zeros(width), np.ones(width), np.zeros((2, 0)))
        return NumberEncoder(identity, np.zeros(width), marked, enabled)
    extremes = np.nan_to_num([ranges.lowest, ranges.highest])
    scaler, fill = choose_scaler(X[sample_rows(n)], extremes, *ranges.bounds)
    is_robust, is_constant = isinstance(scaler, TailScaler), extremes[0] == extremes[1]
    # To a model of probabilities, a pixel that is never lit does say something.
    constant = Seen.CONSTANT if is_robust or is_supervised else Seen.ENOUGH
    varied = (Seen.FEW_ROWS if n < _ENOUGH_ROWS else Seen.ONE_CHUNK) if is_robust and is_stream else Seen.ENOUGH
    seen = np.select([np.isnan(ranges.lowest), is_constant], [Seen.EMPTY, constant], varied).astype(np.int8)
    fill = np.where(is_constant, extremes[0], fill)
    return NumberEncoder(scaler, fill, marked, seen=seen, bound=math.inf if is_robust else BOUND)
