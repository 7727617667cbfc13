"""Write cells into a copy of a user's table, whatever holds it."""

from collections.abc import Callable
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from skdeep._backends.operations import Array


def with_cells(X: Any, rows: Array, columns: Array, values: Array, is_categorical: Array) -> Any:
    """No other cell changes, and a column keeps its dtype unless that cannot hold the new categories."""
    if sparse.issparse(X):
        table = X.tocsr(copy=True)
        table.sum_duplicates()
        table[rows, columns] = values.astype(table.dtype)
        return table.asformat(X.format)
    replace: Callable[..., Any]
    if hasattr(X, "columns"):
        table, replace = (X.copy(), _replace_in_pandas) if hasattr(X, "iloc") else (X.clone(), _replace_in_polars)
    else:
        table, replace = np.array(X), _replace_in_array
        if table.dtype.kind == "f" and not is_categorical.any():
            table[rows, columns] = values
            return table
        table = np.array(X, object) if table.dtype.kind in "US" else table
    for j in np.unique(columns).tolist():
        table = replace(table, j, rows[columns == j], values[columns == j].tolist(), is_categorical[j])
    return table


def _replace_in_array(table: Array, j: int, rows: Array, values: list[Any], is_categorical: bool) -> Array:
    cells, fits = _adapt(values, np.delete(table[:, j], rows), is_categorical)
    table = table if fits else table.astype(object, copy=False)
    table[rows, j] = cells
    return table


def _replace_in_pandas(frame: Any, j: int, rows: Array, values: list[Any], is_categorical: bool) -> Any:
    old = frame.iloc[:, j]
    cells, fits = _adapt(values, np.asarray(old.iloc[np.delete(np.arange(len(old)), rows)]), is_categorical)
    if old.dtype == "category":
        old, fits = old.cat.add_categories(list(set(cells) - set(old.cat.categories) - {None})), True
    new = old.astype(object)
    new.iloc[rows] = np.array(cells, object)
    frame.isetitem(j, new.astype(old.dtype) if fits or old.dtype == object else new.infer_objects())
    return frame


def _replace_in_polars(frame: Any, j: int, rows: Array, values: list[Any], is_categorical: bool) -> Any:
    old = frame[:, j]
    new = np.array(old.to_list(), object)
    new[rows], fits = _adapt(values, np.asarray(old[np.delete(np.arange(len(old)), rows)]), is_categorical)
    dtype = old.dtype if fits and str(old.dtype) != "Null" else None
    return frame.replace_column(j, type(old)(old.name, new.tolist(), dtype, strict=False))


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
