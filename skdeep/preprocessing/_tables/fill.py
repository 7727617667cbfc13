"""Write cells into a copy of a user's table, whatever holds it."""

from decimal import Decimal
from numbers import Real
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse

from skdeep._backends import Array
from skdeep.preprocessing._tables.categorical import is_missing, means_missing, objects
from skdeep.preprocessing._tables.containers import as_frame, columns_of, to_array
from skdeep.preprocessing._tables.schema import Schema


def with_cells(X: Any, rows: Array, columns: Array, values: Array, schema: Schema) -> Any:
    """No other cell changes, and a column keeps its dtype unless that cannot hold the new categories."""
    if sparse.issparse(X):
        table = X.tocsr(copy=True)
        table.sum_duplicates()
        table[rows, columns] = values.astype(table.dtype)
        return table.asformat(X.format)
    if isinstance(X, np.ndarray) and X.dtype.kind == "f" and not schema.is_categorical.any():
        (table := np.array(X))[rows, columns] = values
        return table
    if (frame := as_frame(X)) is None:
        table, replace = np.array(X, object if np.asarray(X).dtype.kind in "US" else None), _replace_in_array
    else:  # narwhals cannot express all of pandas' dtypes
        is_pandas = frame.implementation.is_pandas()
        table, replace = frame.clone().to_native(), _replace_in_pandas if is_pandas else _replace_in_frame
    originals = columns_of(table if frame is None else frame)
    for j in np.unique(columns).tolist():
        own, cells = rows[columns == j], values[columns == j]
        if schema.format_of(j) in schema.formats:  # a word such as "Free" is missing to the model, but is known
            is_empty = list(map(_is_empty, to_array(originals[j][own])))
            own, cells = own[is_empty], objects(list(map(schema.format_of(j).restore, cells[is_empty].tolist())))
        if len(own):
            table = replace(table, j, own, cells.tolist(), schema.is_categorical[j])
    return table


def _is_empty(cell: Any) -> bool:
    return means_missing(cell) if isinstance(cell, str) else is_missing(cell)


def _replace_in_array(table: Any, j: int, rows: Array, values: list[Any], is_categorical: bool) -> Any:
    cells, fits = _adapt(values, np.delete(table[:, j], rows), is_categorical)
    table = table if fits else table.astype(object, copy=False)
    table[rows, j] = cells
    return table


def _replace_in_pandas(table: Any, j: int, rows: Array, values: list[Any], is_categorical: bool) -> Any:
    old = table.iloc[:, j]
    cells, fits = _adapt(values, np.asarray(old.iloc[np.delete(np.arange(len(old)), rows)]), is_categorical)
    if old.dtype == "category":
        old, fits = old.cat.add_categories(list(set(cells) - set(old.cat.categories) - {None})), True
    new = old.astype(object)
    new.iloc[rows] = objects(cells)
    table.isetitem(j, new.astype(old.dtype) if fits or old.dtype == object else new.infer_objects())
    return table


def _replace_in_frame(table: Any, j: int, rows: Array, values: list[Any], is_categorical: bool) -> Any:
    old = (frame := as_frame(table))[:, j]
    cells, dtype = np.array(old.to_list(), object), old.dtype
    known = to_array(old[np.delete(np.arange(len(old)), rows)])
    cells[rows], fits = _adapt(values, known, is_categorical)
    if dtype == nw.Enum:
        dtype = nw.Enum([each for each in dict.fromkeys([*dtype.categories, *cells]) if each is not None])
    dtype = dtype if fits and dtype not in (nw.Unknown, nw.Decimal) else None
    new = nw.new_series(old.name, cells.tolist(), dtype, backend=frame.implementation)
    if old.dtype == nw.Decimal:  # whose precision and scale only the library's own type holds
        native = old.to_native()
        cast = new.to_native().cast(native.type if frame.implementation.is_pyarrow() else native.dtype)
        new = nw.from_native(cast, series_only=True).alias(old.name)
    return frame.with_columns(new).to_native()


def _adapt(values: list[Any], known: Array, is_categorical: bool) -> tuple[list[Any], bool]:
    """The values as cells to stand among the `known` ones, and whether their column's dtype can hold them."""
    if not all(isinstance(value, Real | np.bool_) for value in values):
        return values, known.dtype == object or (known.dtype.kind in "mM" and not isinstance(values[0], str))
    cells = _nearest(values, known)
    if is_categorical and cells != values:
        return values, False
    return cells, known.dtype != object or len(known) > 0


def _nearest(numbers: list[Any], known: Array) -> list[Any]:
    """Round each number to the type of the `known` cells."""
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
