"""A table that has been read: one matrix of its numbers and dates, and a `Categorical` for each other column."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skdeep._backends import Array, Table
from skdeep.preprocessing._matrices import dense, missing_mask
from skdeep.preprocessing._ranges import Ranges, measure_ranges
from skdeep.preprocessing._tables.categorical import Categorical
from skdeep.preprocessing._tables.containers import Cells, cells_of, check_table, column_names, columns_of, is_matrix
from skdeep.preprocessing._tables.inference import ValueSample, declared_kinds, infer_schema, survey
from skdeep.preprocessing._tables.schema import Schema

_BLOCK_CELLS = 2**17


class Columns(NamedTuple):
    #: Dates and durations are in seconds. Missing values are NaN.
    numbers: Table
    categoricals: list[Categorical]
    schema: Schema
    #: The lowest and highest of the numbers, or NaN if any is missing.
    bounds: tuple[float, float]
    names: Array | None

    @property
    def cells(self) -> list[Any]:
        """What each encoder reads."""
        return [self.numbers, *self.categoricals]

    def name(self, position: Any) -> str:
        return f"x{position}" if self.names is None else self.names[position]

    def numbers_of(self, position: int) -> Array:
        return dense(self.numbers[:, [self.schema.place(position)]])[:, 0].astype(float)

    def categorical_at(self, position: int) -> Categorical:
        if self.schema.is_categorical[position]:
            return self.categoricals[self.schema.place(position)]
        return Categorical.of(self.numbers_of(position))

    def take(self, rows: Any) -> Columns:
        numbers, categoricals = self.numbers[rows], [column.take(rows) for column in self.categoricals]
        return self._replace(numbers=numbers, categoricals=categoricals, bounds=_bounds(numbers))

    def append(self, more: Columns) -> Columns:
        parts = self.numbers, more.numbers
        is_sparse = any(map(sparse.issparse, parts))
        numbers = sparse.vstack(list(map(sparse.csr_array, parts)), "csr") if is_sparse else np.vstack(parts)
        categoricals = list(map(Categorical.append, self.categoricals, more.categoricals, strict=True))
        return self._replace(numbers=numbers, categoricals=categoricals, bounds=_bounds(numbers))

    def incomplete_rows(self) -> Array:
        n_missing = missing_mask(self.numbers).sum(axis=1) + sum(each.is_missing for each in self.categoricals)
        return np.flatnonzero(n_missing)

    def check_bounds(self, limit: float = math.inf, allow_missing: bool = True) -> tuple[float, float]:
        """Return the lowest and highest number, ignoring NaN, unless `check_ranges` refuses them."""
        if -limit < self.bounds[0] and self.bounds[1] < limit:
            return self.bounds
        return self.check_ranges(measure_ranges(self.numbers), limit, allow_missing).bounds

    def check_ranges(self, ranges: Ranges, limit: float = math.inf, allow_missing: bool = True) -> Ranges:
        """Refuse the first numeric column that reaches `limit`, or that lacks a value and may not."""
        farthest = np.where(-ranges.lowest > ranges.highest, ranges.lowest, ranges.highest)
        bad = (abs(farthest) >= limit) | (ranges.has_missing & (not allow_missing))
        if not bad.any():
            return ranges
        if abs(value := farthest[bad][0]) >= limit:
            problem = "infinity" if np.isinf(value) else f"{value:g}, which is too large to use unscaled in float32"
        else:
            problem = "NaN. Missing values need preprocessing='auto'"
        raise ValueError(
            f"Column {self.name(np.flatnonzero(~self.schema.is_categorical)[bad][0])!r} of X contains {problem}."
        )


def read_columns(model: Any, X: Any, schema: Schema | None = None) -> Columns:
    """Check X against the columns that the model knows. Without a `schema`, record them and infer one."""
    if schema is None:
        table, cells, surveys = _survey_table(model, X)
        schema = infer_schema(model, surveys)
    else:
        table, cells = check_table(model, X, reset=False, by_column=bool(schema.is_categorical.any())), {}
    names = getattr(model, "feature_names_in_", None)
    if schema.is_plain and is_matrix(table):
        return Columns(table, [], schema, _bounds(table), names)
    numbers, categoricals = (
        schema.read_sparse(table) if sparse.issparse(table) else schema.read(table, column_names(model), cells)
    )
    return Columns(numbers, categoricals, schema, _bounds(numbers), names)


def survey_columns(model: Any, X: Any) -> dict[int, ValueSample]:
    """Record the columns of X on the model, and survey those whose kind must be inferred."""
    return _survey_table(model, X)[2]


def _survey_table(model: Any, X: Any) -> tuple[Any, dict[int, Cells], dict[int, ValueSample]]:
    """X checked, with the cells and a survey of some of its columns."""
    categorical: Any = getattr(model, "categorical_features", None)
    table = check_table(
        model, X, reset=True, by_column=bool(np.ndim(categorical) or getattr(model, "column_types", None))
    )
    declared = declared_kinds(model)
    if is_matrix(table) and (sparse.issparse(table) or "date" not in declared.values()):
        return table, {}, {}
    columns, names = columns_of(table), column_names(model)
    cells = {j: cells_of(column, names[j]) for j, column in enumerate(columns) if declared.get(j) != "ignore"}
    return table, cells, {j: survey(columns[j], each, declared.get(j)) for j, each in cells.items()}


def _bounds(numbers: Table) -> tuple[float, float]:
    values = numbers.data if (is_sparse := sparse.issparse(numbers)) else numbers
    blocks: Sequence[Array] = [values]
    if values.size > _BLOCK_CELLS and values.flags.c_contiguous:  # so that memory is read once
        blocks = np.array_split(values, values.size // _BLOCK_CELLS)
    extremes = [(float(block.min()), float(block.max())) for block in blocks if block.size] or [(0.0, 0.0)]
    low, high = extremes[0] if len(extremes) == 1 else (float(np.min(extremes)), float(np.max(extremes)))
    has_zeros = is_sparse and len(values) < math.prod(numbers.shape)
    return (min(low, 0.0), max(high, 0.0)) if has_zeros else (low, high)  # a NaN that comes first stays
