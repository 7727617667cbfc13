"""From whatever holds a table to checked arrays, or to the cells of each column."""

from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_array, validate_data

from skdeep._backends import Array
from skdeep._utils import limits
from skdeep.preprocessing._matrices import with_values
from skdeep.preprocessing._tables.categorical import Categorical, ColumnError, objects

#: What the statistics of a column take while they are found.
_COLUMN_BYTES = 200
#: float64 holds every integer up to this one.
LARGEST_EXACT = 2**53
#: NumPy's numbers, dates or durations; a Series of dates that have a zone; or anything else.
type Cells = Array | nw.Series | Categorical


def check_table(model: Any, X: Any, reset: bool, by_column: bool) -> Any:
    """A narwhals frame, an array, or a canonical CSR array. `by_column` keeps integers apart from floats."""
    X = on_host(X)
    is_unnamed = not (reset or hasattr(model, "feature_names_in_"))
    if is_unnamed and (plain := _fast_path(X, model.n_features_in_)) is not None:
        return plain
    if (frame := as_frame(X)) is not None and min(frame.shape) > 0 and not _converts_at_once(X, by_column):
        validate_data(model, X, reset=reset, skip_check_array=True)
        return frame
    if reset and len(getattr(X, "shape", ())) == 2:
        limits.check_count(X.shape[1], limits.MOST_COLUMNS, "X", "columns")
        limits.check_memory(_COLUMN_BYTES * int(X.shape[1]), f"A table of {X.shape[1]:,} columns")
    check_indices(X)
    dtype = object if isinstance(X, list | tuple) and (by_column or np.asarray(X).dtype.kind in "US") else None
    table = check_array(X, accept_sparse="csr", dtype=dtype, ensure_all_finite=False, estimator=model, input_name="X")
    validate_data(model, table if frame is None else X, reset=reset, skip_check_array=True)
    if np.ma.is_masked(X):
        return np.where(X.mask, np.nan, table)
    if not sparse.issparse(table):
        return table
    table = sparse.csr_array(table)
    if not (table.has_canonical_format and table.data.all()):
        table = table.copy()
        table.sum_duplicates()
        table.eliminate_zeros()
    return table


def is_matrix(table: Any) -> bool:
    """Whether a checked table holds nothing but numbers of one type."""
    return not isinstance(table, nw.DataFrame) and table.dtype.kind in "biuf"


def columns_of(table: Any) -> list[Any]:
    return list(table.iter_columns() if isinstance(table, nw.DataFrame) else table.T)


def cells_of(column: Any, name: str) -> Cells:
    if isinstance(column, nw.Series) and getattr(column.dtype, "time_zone", None):
        return column
    values = to_array(column)
    if values.dtype.kind in "biufmM" and values.ndim == 1:
        return values
    if values.dtype.kind not in "OUST" or values.ndim != 1:
        raise ColumnError(f"Column {name!r} has the type {column.dtype}. Convert it to numbers, or drop it.")
    try:
        return Categorical.of(values)
    except TypeError as error:
        raise ColumnError(
            f"Column {name!r} holds an {error}. Each value in this argument must be a string, a number or a date."
        ) from error


def to_array(column: Any) -> Array:
    """An array or a narwhals Series as an array. NumPy alone would lose nulls and digits on the way."""
    if not isinstance(column, nw.Series):
        return np.asarray(column)
    if column.implementation.is_pyarrow() and column.dtype == nw.Categorical:
        return objects(column.to_list())
    values = np.asarray(column.to_native())
    is_rounded = values.dtype == float and (abs(values) >= LARGEST_EXACT).any() and not column.dtype.is_float()
    return objects(column.to_list()) if is_rounded or values.dtype.kind == "U" else values


def has_categorical_dtype(column: Any) -> bool:
    return isinstance(column, nw.Series) and column.dtype in (nw.Categorical, nw.Enum)


def has_string_dtype(column: Any) -> bool:
    """narwhals takes a column of pandas' objects for strings, even if it is empty."""
    is_string = isinstance(column, nw.Series) and column.dtype == nw.String
    return is_string and str(getattr(column.to_native(), "dtype", "")) != "object"


def holds_numbers(X: Any, position: int) -> bool:
    """By the column's dtype alone."""
    if (frame := as_frame(X)) is not None:
        return frame.schema.dtypes()[position].is_numeric()
    return np.dtype(getattr(X, "dtype", object)).kind in "biuf"


def listed_categories(X: Any, position: int) -> list[Any]:
    """The categories that a column's dtype lists. Those of polars' Categorical are shared, and so say nothing."""
    column = None if (frame := as_frame(X)) is None else frame[:, position]
    if column is None or not has_categorical_dtype(column):
        return []
    if column.implementation.is_pyarrow():
        return column.to_native().combine_chunks().dictionary.to_pylist()
    is_shared = column.implementation.is_polars() and column.dtype != nw.Enum
    return [] if is_shared else list(column.to_native().dtype.categories)


def as_frame(X: Any) -> Any:
    """X as a narwhals DataFrame, or None if it is no frame."""
    frame = None if isinstance(X, np.ndarray) else nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError(
            "X is a lazy frame, which holds no rows yet. Pass X.collect() or, for Dask, use DistributedEstimator."
        )
    return frame if isinstance(frame, nw.DataFrame) else None


def on_host(data: Any) -> Any:
    """Take CuPy's arrays too. Checking and encoding are NumPy code, so even a fit on a GPU starts from the host."""
    return data.get() if type(data).__module__.partition(".")[0] in ("cupy", "cupyx") else data


def column_names(model: Any) -> list[str]:
    return list(getattr(model, "feature_names_in_", [f"x{j}" for j in range(model.n_features_in_)]))


def check_indices(X: Any) -> None:
    """SciPy itself crashes on a stray index. The checks run on a twin, since they may rewrite it."""
    if sparse.issparse(X) and X.format == "coo":
        type(X)((X.data, X.coords), X.shape)
    elif sparse.issparse(X) and X.format in ("csr", "csc", "bsr"):
        type(X)((X.data, X.indices, X.indptr), X.shape).check_format()
        if (X.indptr[1:] < X.indptr[:-1]).any():  # SciPy skips this if the last one is 0
            raise ValueError("The index pointer of a sparse matrix must not decrease.")
    elif sparse.issparse(X) and X.format == "lil":
        if list(map(len, X.rows)) != list(map(len, X.data)):
            raise ValueError("Each row of a sparse matrix must have as many indices as values.")
        check_indices(X.tocsr())


def _fast_path(X: Any, width: int) -> Any:
    """X, if it plainly needs no checks: they take longer than a small prediction."""
    if type(X) is np.ndarray:
        return X if X.dtype.kind in "biuf" and X.shape[1:] == (width,) and len(X) else None
    if not (sparse.issparse(X) and X.format == "csr" and X.shape == (1, width) and X.dtype.kind == "f"):
        return None
    columns = np.concatenate([[-1], X.indices, [width]])
    is_sound = X.indptr.tolist() == [0, len(X.data)] == [0, len(X.indices)] and (columns[:-1] < columns[1:]).all()
    return with_values(X, X.data) if is_sound and np.count_nonzero(X.data) == len(X.data) else None


def _converts_at_once(frame: Any, by_column: bool) -> bool:
    """Whether all the columns are sparse, or all are NumPy's numbers, so that scikit-learn can convert them."""
    dtypes = getattr(frame, "dtypes", [None])
    is_sparse = all(getattr(dtype, "fill_value", None) == 0 for dtype in dtypes)
    return is_sparse or (not by_column and all(isinstance(each, np.dtype) and each.kind in "iuf" for each in dtypes))
