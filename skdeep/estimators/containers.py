"""Write cells into a copy of a user's table, whatever holds it."""

from typing import Any

import numpy as np
from scipy import sparse

from skdeep.backends.operations import Array


def with_cells(X: Any, rows: Array, columns: Array, values: Array, is_categorical: Array) -> Any:
    """A column keeps its dtype if that can hold the new values."""
    if hasattr(X, "columns"):
        X, replace = (X.copy(), _replace_in_pandas) if hasattr(X, "iloc") else (X.clone(), _replace_in_polars)
        for j in np.unique(columns).tolist():
            replace(X, j, rows[columns == j], values[columns == j], is_categorical[j])
        return X
    if sparse.issparse(X):
        table = X.tocsr(copy=True)
        table.sum_duplicates()
        table[rows, columns] = values.astype(table.dtype)
        return table.asformat(X.format)
    table = np.array(X)
    if table.dtype.kind in "US":
        table = np.array(X, object)
    elif len(rows) and table.dtype.kind in "biuf":
        text = any(isinstance(value, str) for value in values[is_categorical[columns]])
        table = table.astype(object if text else table.dtype if table.dtype.kind == "f" else float)
    table[rows, columns] = values
    return table


def _replace_in_pandas(frame: Any, j: int, rows: Array, values: Array, is_categorical: bool) -> None:
    old = frame.iloc[:, j]
    new = old.astype(object)
    new.iloc[rows] = values
    if old.dtype == "category":
        new = new.astype(old.cat.add_categories(list(set(values) - set(old.cat.categories) - {None})).dtype)
    elif old.dtype != object:
        kept = old.dtype.kind == "O" if is_categorical else old.dtype.kind == "f"
        new = new.astype(old.dtype) if kept else new.infer_objects() if is_categorical else new.astype(float)
    frame.isetitem(j, new)


def _replace_in_polars(frame: Any, j: int, rows: Array, values: Array, is_categorical: bool) -> None:
    old = frame[:, j]
    cells = np.array(old.to_list(), object)
    cells[rows] = values
    kept = not (old.dtype.is_numeric() or old.is_null().all()) if is_categorical else old.dtype.is_float()
    cells = cells if is_categorical else cells.astype(float)
    frame.replace_column(j, type(old)(old.name, cells.tolist(), old.dtype if kept else None, strict=False))
