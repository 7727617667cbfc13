"""Write cells into a copy of a user's table, whatever holds it."""

from decimal import Decimal
from numbers import Real
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse

from skdeep._backends import Array
from skdeep.preprocessing._columns import as_frame


def with_cells(X: Any, rows: Array, columns: Array, values: Array, is_categorical: Array) -> Any:
    """No other cell changes, and a column keeps its dtype unless that cannot hold the new categories."""
    if sparse.issparse(X):
        table = X.tocsr(copy=True)
        table.sum_duplicates()
        table[rows, columns] = values.astype(table.dtype)
        return table.asformat(X.format)
    if isinstance(X, np.ndarray) and X.dtype.kind == "f" and not is_categorical.any():
        (table := np.array(X))[rows, columns] = values
        return table
    changes = [(j, rows[columns == j], values[columns == j].tolist()) for j in np.unique(columns).tolist()]
    if (frame := as_frame(X)) is not None:
        filled = [_fill_series(frame[:, j], places, cells, is_categorical[j]) for j, places, cells in changes]
        return frame.clone().with_columns(filled).to_native()
    table = np.array(X, object if np.asarray(X).dtype.kind in "US" else None)
    for j, places, cells in changes:
        cells, fits = _adapt(cells, np.delete(table[:, j], places), is_categorical[j])
        table = table if fits else table.astype(object, copy=False)
        table[places, j] = cells
    return table


def _fill_series(series: Any, rows: Array, values: list[Any], is_categorical: bool) -> Any:
    known = np.asarray(series[np.delete(np.arange(len(series)), rows)].to_native())
    cells, fits = _adapt(values, known, is_categorical)
    if series.implementation.is_pandas() and (native := series.to_native()).dtype == "category":
        native = native.cat.add_categories(list(set(cells) - set(native.cat.categories) - {None}))
        series, fits = nw.from_native(native, series_only=True), True
    if fits and len(known):
        return series.scatter(rows.tolist(), cells)
    column = np.array(series.to_list(), object)
    column[rows] = cells
    return nw.new_series(series.name, column.tolist(), backend=series.implementation)


def _adapt(values: list[Any], known: Array, is_categorical: bool) -> tuple[list[Any], bool]:
    """The values as cells to stand among the `known` ones, and whether their column's dtype can hold them."""
    if not all(isinstance(value, Real | np.bool_) for value in values):
        return values, known.dtype == object
    cells = _nearest(values, known)
    if is_categorical and cells != values:
        return values, False
    return cells, known.dtype != object or len(known) > 0


def _nearest(numbers: list[Any], known: Array) -> list[Any]:
    """To each number, among the cells of the type that the `known` ones have."""
    types = set(map(type, known)) if known.dtype == object else {known.dtype.type}
    if types and types <= {bool, np.bool_}:
        return [bool(number > 0.5) for number in numbers]
    if known.dtype.kind in "iu":
        limits = np.iinfo(known.dtype)
        return [min(max(round(number), limits.min), limits.max) for number in numbers]
    if types == {Decimal}:
        places = max(-cell.as_tuple().exponent for cell in known)
        return [round(Decimal(str(number)), places) for number in numbers]
    return list(map(str, numbers)) if types == {str} else numbers
