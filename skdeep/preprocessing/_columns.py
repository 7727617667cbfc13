"""Sort a user's table into columns of numbers and columns of categories."""

import math
import re
from collections.abc import Sequence
from numbers import Number
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_array, validate_data

from skdeep._backends import Array, Table
from skdeep._utils import limits
from skdeep.preprocessing._matrices import missing_mask
from skdeep.preprocessing._ranges import Ranges, measure_ranges

_DECIMAL, _INTEGER, _DATE = r"[-+]?\d*\.\d+([eE][-+]?\d+)?", r"[-+]?\d+", r"\d{4}-\d\d-\d\d([ T].*)?"
_BLOCK_CELLS = 2**17
#: What the statistics of a column take while they are found.
_COLUMN_BYTES = 200


class ColumnError(ValueError, TypeError):
    """A column that cannot be used. scikit-learn raises either of these for one."""


class Columns(NamedTuple):
    #: Missing values are NaN.
    numbers: Table
    #: An object array for each categorical column. Missing values are None.
    labels: list[Array]
    is_categorical: Array
    #: The lowest and highest of the numbers, or NaN if any is missing.
    bounds: tuple[float, float]
    names: Array | None

    @property
    def cells(self) -> list[Any]:
        """What each encoder reads."""
        return [self.numbers, *self.labels]

    def name(self, position: Any) -> str:
        return f"x{position}" if self.names is None else self.names[position]

    def take(self, rows: Any) -> "Columns":
        numbers = self.numbers[rows]
        return self._replace(numbers=numbers, labels=[column[rows] for column in self.labels], bounds=_bounds(numbers))

    def append(self, more: "Columns") -> "Columns":
        parts = self.numbers, more.numbers
        is_sparse = any(map(sparse.issparse, parts))
        numbers = sparse.vstack(list(map(sparse.csr_array, parts)), "csr") if is_sparse else np.vstack(parts)
        labels = list(map(np.concatenate, zip(self.labels, more.labels, strict=True)))
        return self._replace(numbers=numbers, labels=labels, bounds=_bounds(numbers))

    def incomplete_rows(self) -> Array:
        absent = sum(np.array([cell is None for cell in column]) for column in self.labels)
        return np.flatnonzero(missing_mask(self.numbers).sum(axis=1) + absent)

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
        raise ValueError(f"Column {self.name(np.flatnonzero(~self.is_categorical)[bad][0])!r} of X contains {problem}.")


def read_columns(model: Any, X: Any, declared: Any = "from_dtype", fitted: Array | None = None) -> Columns:
    """Check X against the columns that the model knows, or record them if no mask of categories is `fitted` yet."""
    X = _read_table(model, on_host(X), reset=fitted is None)
    is_frame, names = isinstance(X, nw.DataFrame), getattr(model, "feature_names_in_", None)
    is_categorical = _categorical_mask(declared, model) if fitted is None else fitted
    if not (is_frame or X.dtype.kind not in "biuf" or is_categorical.any()):
        return Columns(X, [], is_categorical, _bounds(X), names)

    if sparse.issparse(X):
        rest = X[:, np.flatnonzero(~is_categorical)]
        labels = [_cells(column.astype(object), "") for column in X[:, np.flatnonzero(is_categorical)].toarray().T]
        return Columns(rest, labels, is_categorical, _bounds(rest), names)

    is_categorical, numbers, labels = is_categorical.copy(), [], []
    for j, (name, column) in enumerate(zip(column_names(model), X.iter_columns() if is_frame else X.T, strict=True)):
        values = _cells(column, name)
        if fitted is None and declared is not None and not is_categorical[j]:
            is_categorical[j] = (is_frame and _has_categorical_dtype(column, values)) or _is_text(values, name)
        if is_categorical[j]:
            labels.append(values if values.dtype == object else _cells(values.astype(object), name))
        else:
            numbers.append(_as_numbers(values, name))
    table = np.array(numbers).T if numbers else np.empty((X.shape[0], 0))
    return Columns(table, labels, is_categorical, _bounds(table), names)


def as_frame(X: Any) -> Any:
    """X as a narwhals DataFrame, or None if it is no frame."""
    frame = None if isinstance(X, np.ndarray) else nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError(
            "X is a lazy frame, which holds no rows yet. Pass X.collect() or, for Dask, use DistributedEstimator."
        )
    return frame if isinstance(frame, nw.DataFrame) else None


def to_array(column: Any) -> Array:
    """An array or a narwhals Series as an array. NumPy alone would lose the nulls of Arrow's dictionaries."""
    if isinstance(column, nw.Series) and column.implementation.is_pyarrow() and column.dtype == nw.Categorical:
        return np.array(column.to_list(), object)
    return np.asarray(nw.to_native(column, pass_through=True))


def on_host(data: Any) -> Any:
    """Take CuPy's arrays too. Checking and encoding are NumPy code, so even a fit on a GPU starts from the host."""
    return data.get() if type(data).__module__.partition(".")[0] in ("cupy", "cupyx") else data


def column_names(model: Any) -> list[str]:
    return list(getattr(model, "feature_names_in_", [f"x{j}" for j in range(model.n_features_in_)]))


def _read_table(model: Any, X: Any, reset: bool) -> Any:
    """A narwhals frame with columns that are not plain numbers, an array, or a canonical CSR array."""
    if (
        not (reset or hasattr(model, "feature_names_in_"))
        and (plain := _fast_path(X, model.n_features_in_)) is not None
    ):
        return plain
    if (frame := as_frame(X)) is not None and min(frame.shape) > 0 and not _is_all_numeric(X):
        validate_data(model, X, reset=reset, skip_check_array=True)
        return frame
    if reset and len(getattr(X, "shape", ())) == 2:
        limits.check_count(X.shape[1], limits.MOST_COLUMNS, "X", "columns")
        limits.check_memory(_COLUMN_BYTES * int(X.shape[1]), f"A table of {X.shape[1]:,} columns")
    check_indices(X)
    dtype = object if isinstance(X, list | tuple) and np.asarray(X).dtype.kind in "US" else None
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


def _fast_path(X: Any, width: int) -> Array | None:
    """X, if it plainly needs no checks: they take longer than a small prediction."""
    if type(X) is np.ndarray:
        return X if X.dtype.kind in "biuf" and X.shape[1:] == (width,) and len(X) else None
    is_sparse_row = sparse.issparse(X) and X.format == "csr" and X.shape == (1, width) and X.dtype.kind == "f"
    if not (is_sparse_row and width <= 2**15 and 0 <= X.indices.min(initial=0) <= X.indices.max(initial=0) < width):
        return None
    row = np.zeros(X.shape, X.dtype)
    np.add.at(row[0], X.indices[: X.nnz], X.data[: X.nnz])
    return row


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


def _is_all_numeric(frame: Any) -> bool:
    """Whether all the columns are NumPy's numbers, or all are sparse, so that scikit-learn can convert them at once."""
    dtypes = getattr(frame, "dtypes", [None])
    is_sparse = all(getattr(dtype, "fill_value", None) == 0 for dtype in dtypes)
    return is_sparse or all(isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in dtypes)


def _has_categorical_dtype(column: Any, values: Array) -> bool:
    """Strings that are all missing count too: a fold may hold none of a column's words, and must take them later."""
    is_text = column.dtype == nw.String and str(getattr(column.to_native(), "dtype", "")) != "object"
    return column.dtype in (nw.Categorical, nw.Enum) or (is_text and all(cell is None for cell in values))


def _categorical_mask(declared: Any, model: Any) -> Array:
    mask = np.zeros(model.n_features_in_, bool)
    if declared is None or isinstance(declared, str) or not len(declared):
        return mask
    names, declared = column_names(model), np.asarray(declared)
    try:
        mask[[names.index(name) for name in declared.tolist()] if declared.dtype.kind in "UO" else declared] = True
    except (ValueError, IndexError) as error:
        raise ValueError(
            f"categorical_features must be names, positions or a mask of the columns of X: {error}"
        ) from error
    return mask


def _cells(column: Any, name: str) -> Array:
    """Numbers as they are; anything else as objects, with None for each kind of empty cell."""
    values = to_array(column)
    if values.dtype.kind in "biuf" and values.ndim == 1:
        return values
    if values.dtype.kind in "mM" and isinstance(column, nw.Series) and column.dtype in (nw.Categorical, nw.Enum):
        raise ColumnError(
            f"Column {name!r} has categories of the type {values.dtype}. "
            "Convert them to strings, with .cat.rename_categories(str), or to numbers."
        )
    if values.dtype.kind not in "OUST" or values.ndim != 1:
        raise ColumnError(f"Column {name!r} has the type {column.dtype}. Convert it to numbers, or drop it.")
    return np.fromiter((None if is_missing(cell) else cell for cell in values.tolist()), object, len(values))


def is_missing(cell: Any) -> bool:
    if isinstance(cell, str):
        return not cell
    is_nan = isinstance(cell, float | np.floating) and math.isnan(cell)
    return cell is None or is_nan or type(cell).__name__ in ("NAType", "NaTType")


def _is_text(values: Array, name: str) -> bool:
    kinds = {type(cell) for cell in values if cell is not None} if values.dtype == object else set()
    if all(issubclass(kind, Number | np.bool_) for kind in kinds):
        return False
    if not all(issubclass(kind, str | bytes) for kind in kinds):
        raise ColumnError(
            f"Column {name!r} holds {' and '.join(sorted(kind.__name__ for kind in kinds))}. "
            "Each cell of an argument must be a string or a number, and a column must not mix the two."
        )
    sample = values[:: len(values) // 1000 + 1].tolist()
    distinct = {cell.strip() for cell in sample if isinstance(cell, str)}

    def mostly(pattern: str, fewest: float) -> bool:
        return sum(bool(re.fullmatch(pattern, cell)) for cell in distinct) > max(len(distinct) / 2, fewest)

    if mostly(_DATE, 32):
        raise ColumnError(f"Column {name!r} holds dates. Convert it to numbers, or drop it.")
    # Measurements that were read as text are not categories. `_as_numbers` converts them, or names the stray cell.
    return not (mostly(_DECIMAL, 10) or (mostly(_INTEGER, 32) and len(set(values)) > len(values) / 3))


def _as_numbers(values: Array, name: str) -> Array:
    try:
        return values.astype(float) if values.dtype == object else values
    except (ValueError, TypeError) as error:
        raise ColumnError(f"Column {name!r} is taken for numbers, but it holds something else: {error}.") from error


def _bounds(numbers: Table) -> tuple[float, float]:
    blocks: Sequence[Array] = [numbers.data if sparse.issparse(numbers) else numbers]
    if blocks[0].size > _BLOCK_CELLS and blocks[0].flags.c_contiguous:  # so that memory is read once
        blocks = np.array_split(blocks[0], blocks[0].size // _BLOCK_CELLS)
    extremes = [(float(block.min()), float(block.max())) for block in blocks if block.size] or [(0.0, 0.0)]
    if sparse.issparse(numbers) and numbers.nnz < math.prod(numbers.shape):
        extremes.append((0.0, 0.0))
    return extremes[0] if len(extremes) == 1 else (float(np.min(extremes)), float(np.max(extremes)))
