"""Turn a table into the float32 numbers that a network learns from, and back."""

import importlib
import itertools
import math
from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skdeep._algorithms.blocks import LazyTable
from skdeep._backends.operations import Array, Table
from skdeep.estimators.categories import common_categories, one_hot
from skdeep.estimators.columns import Columns, column_names, read_columns
from skdeep.estimators.mapped import stays_on_disk
from skdeep.estimators.scaling import (
    Extent,
    apply_scaling,
    dense,
    fill_gaps,
    fit_scaling,
    gaps,
    measure,
    sample_rows,
    stretch,
    undo_scaling,
)
from skdeep.estimators.storage import Stored, public

#: Squares of larger values overflow float32 during training.
_LARGEST = 1e15


def in_kernel_layout(table: Table) -> Table:
    """Kernels read sparse indices of these types only."""
    if sparse.issparse(table):
        table.indices = np.ascontiguousarray(table.indices, np.int32)
        table.indptr = np.ascontiguousarray(table.indptr, np.int64)
    return table


@public
class Preprocessor(TransformerMixin, Stored, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """The encoding behind ``preprocessing="auto"``. A fitted model has one as ``preprocessor_``.

    Its output is the numeric columns, scaled; a marker for each of those that had missing cells;
    and a one-hot column for each common category.

    Parameters
    ----------
    enabled : bool, default=True
        If False, X must be finite numbers, and is only checked.

    categorical_features : default="from_dtype"
        As on the estimators.

    to_unit_range : bool, default=False
        Whether numbers that do not lie in [0, 1] are stretched to fill it, instead of being scaled robustly.

    Attributes
    ----------
    scaling_ : dict
        The numeric columns' ``"center"`` and ``"scale"``, and the ``"kind"`` of scaling. "none" leaves
        data in [0, 1] alone, and "stretched" widens its narrow columns. "shared" divides
        intensities, such as pixels, by their common maximum.
        "damped" is for images with outliers: see `ImagePreprocessor`.
        "robust" scales each column by its median and quartiles, and squashes outliers into (-3, 3).

    is_categorical_ : ndarray of bool
        Which columns of X hold categories.

    categories_ : list of list
        The categories that each of them has a one-hot column for.

    marked_ : ndarray of int
        Which of the numeric columns have a marker for missing cells.

    unit_range_ : bool
        Whether the encoded training data lies in [0, 1].
    """

    # For those that were stored without them.
    to_unit_range = False
    _numeric_names: Sequence[float] = ()

    def __init__(
        self, enabled: bool = True, categorical_features: Any = "from_dtype", to_unit_range: bool = False
    ) -> None:
        self.enabled = enabled
        self.categorical_features = categorical_features
        self.to_unit_range = to_unit_range

    def fit(self, X: Any, y: None = None) -> Self:
        """Learn the encoding of X."""
        return self._fit(read_columns(self, X, self.categorical_features), X)

    def transform(self, X: Any) -> Table:
        """Return X as the model sees it. It is sparse if X is, or if it is mostly one-hot columns."""
        check_is_fitted(self)
        encoded = self._encode(read_columns(self, X, fitted=self.is_categorical_))
        return encoded.copy() if sparse.issparse(encoded) else encoded  # which gives its indices the usual dtypes

    def inverse_transform(self, X: Table) -> Any:
        """Return encoded rows in the original columns and units: a frame, if categories came in one.

        A category is the largest of its one-hot columns, or None if they are all zero, as for a rare one.
        """
        check_is_fitted(self)
        table = self._decode(dense(X))
        return self._framed(table) if self.categories_ else table

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the names of the encoded columns."""
        check_is_fitted(self)
        names = np.array(column_names(self) if input_features is None else input_features, object)
        if len(names) != self.n_features_in_:
            raise ValueError(f"input_features should have length equal to {self.n_features_in_}, got {len(names)}.")
        numeric, categorical = names[~self.is_categorical_], names[self.is_categorical_]
        pairs = [(name, None) for name in numeric[self.marked_]]
        pairs += [
            (name, category) for name, each in zip(categorical, self.categories_, strict=True) for category in each
        ]
        return np.array(
            [*numeric, *(f"{name}_{'missing' if value is None else value}" for name, value in pairs)], object
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.allow_nan = True, self.enabled
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    @property
    def _n_numbers(self) -> int:
        return len(self.scaling_["scale"])

    def _groups(self) -> list[int]:
        """The sizes of the one-hot groups after the numbers. A marker is a group of one."""
        return [1] * len(self.marked_) + [len(categories) for categories in self.categories_ if categories]

    def _category_spans(self) -> list[slice]:
        ends = itertools.accumulate(map(len, self.categories_), initial=self._n_numbers + len(self.marked_))
        return list(itertools.starmap(slice, itertools.pairwise(ends)))

    def _decode(self, X: Array, none_allowed: bool = True) -> Array:
        numbers = undo_scaling(self.scaling_, X[:, : self._n_numbers])
        if not self.categories_:
            return numbers
        table = np.full((len(X), self.n_features_in_), None)
        table[:, ~self.is_categorical_] = numbers
        places = zip(np.flatnonzero(self.is_categorical_), self._category_spans(), self.categories_, strict=True)
        for j, span, categories in places:
            allowed = [none_allowed or category is not None for category in categories]
            if categories:
                table[:, j] = np.array(categories, object)[np.where(allowed, X[:, span], -np.inf).argmax(axis=1)]
                table[none_allowed & ~X[:, span].any(axis=1), j] = None
        return table

    def _framed(self, table: Array) -> Any:
        """Decoded rows in the kind of frame that X was, if it was one."""
        if self._library not in ("pandas", "polars"):
            return table
        columns = (
            column.tolist() if labels else column.astype(float) if self.categories_ else column
            for column, labels in zip(table.T, self.is_categorical_, strict=True)
        )
        frame = importlib.import_module(self._library).DataFrame(dict(zip(column_names(self), columns, strict=True)))
        if not hasattr(self, "feature_names_in_"):
            frame.columns = self._numeric_names or range(self.n_features_in_)
        return frame

    def _fit(self, columns: Columns, source: Any, rows: Array | None = None, repeats: Array | None = None) -> Self:
        """From some rows, or all. Each may stand for a number of `repeats`."""
        self._begin(columns.is_categorical, source)
        if rows is not None and stays_on_disk(columns.numbers):
            extent = self._checked(measure(columns.numbers, rows), math.inf)
            return self._conclude(columns.numbers[rows[sample_rows(len(rows))]], extent, [])
        columns = columns if rows is None else columns.take(rows)
        categories = [common_categories(column, repeats) for column in columns.labels]
        return self._conclude(columns.numbers, self._extent(columns), categories)

    def _begin(self, is_categorical: Array, source: Any) -> None:
        self.is_categorical_, self._library = is_categorical, type(source).__module__.partition(".")[0]
        names = list(getattr(source, "columns", ()))  # scikit-learn records only strings
        self._numeric_names = names if all(isinstance(name, int | float) for name in names) else []
        if is_categorical.any() and not self.enabled:
            name = column_names(self)[is_categorical.argmax()]
            raise ValueError(f"Column {name!r} of X holds categories, which need preprocessing='auto'.")

    def _extent(self, columns: Columns) -> Extent:
        if self.enabled:
            return self._checked(measure(columns.numbers), math.inf)
        low, high = self._bounds(columns, math.inf)  # nothing else is used, so the table need not be read again
        return Extent(np.array([low]), np.array([high]), np.array([False]))

    def _conclude(self, numbers: Table, extent: Extent, categories: list[list[Any]]) -> Self:
        """The `numbers` may be a sample."""
        low, high = extent.bounds
        self.scaling_ = fit_scaling(numbers, extent, self.enabled)
        self.unit_range_ = self.scaling_["kind"] == "shared" or (low >= 0 and high <= 1)
        if self.to_unit_range and not self.unit_range_:
            if not self.enabled:
                raise ValueError(f"preprocessing=None needs data in [0, 1], but X ranges from {low:g} to {high:g}.")
            self.scaling_, self.unit_range_ = stretch(self.scaling_), True
        self.marked_, self.categories_ = np.flatnonzero(extent.has_gaps), categories
        if not self._n_numbers and not any(self.categories_):
            raise ValueError("X has nothing to learn from: each of its columns is text that hardly ever repeats.")
        return self

    def _table(self, columns: Columns) -> Table:
        """Like `_encode`, but the rows of a large memory map are encoded whenever they are read."""
        X = columns.numbers
        if not stays_on_disk(X):
            return self._encode(columns)
        is_ready = isinstance(X, np.ndarray) and X.dtype == np.float32 and X.flags.c_contiguous and X.flags.aligned
        if is_ready and self.scaling_["kind"] == "none" and not (self._groups() or math.isnan(columns.bounds[0])):
            return self._encode(columns)  # which is X itself
        self._check_encodable(columns)
        return LazyTable((X.shape[0], self._n_numbers + sum(self._groups())), partial(self._encode_rows, columns))

    def _encode_rows(self, columns: Columns, rows: Array) -> Table:
        return self._encode(columns.take(rows))

    def _check_encodable(self, columns: Columns) -> None:
        self._bounds(columns, math.inf if self.scaling_["kind"] == "robust" else _LARGEST)

    def _encode(self, columns: Columns) -> Table:
        self._check_encodable(columns)
        X, has_gaps = columns.numbers, math.isnan(columns.bounds[0])
        encoded = apply_scaling(self.scaling_, fill_gaps(X, self.scaling_["fill"]) if has_gaps else X)
        if len(self.marked_) or self.categories_:
            parts = [encoded, gaps(X[:, self.marked_]), *map(one_hot, columns.labels, self.categories_)]
            if sparse.issparse(X) or sum(part.shape[1] for part in parts) > 8 * self.n_features_in_:
                encoded = sparse.hstack([sparse.csr_array(part, dtype=np.float32) for part in parts], format="csr")
            else:
                encoded = np.ascontiguousarray(np.hstack([dense(part) for part in parts], dtype=np.float32))
        return in_kernel_layout(encoded)

    def _check_near_unit_range(self, columns: Columns) -> None:
        """For models that go on learning probabilities from data that was in [0, 1] at first."""
        (low, high), top = self._bounds(columns, math.inf), self.scaling_["scale"].max(initial=1)
        if low < -top or high > 2 * top:
            raise ValueError(
                f"X ranges from {low:g} to {high:g}, but the first fit took the data to lie between 0 and {top:g}. "
                "Start again with rows that are typical, or scale the data."
            )

    def _bounds(self, columns: Columns, limit: float) -> tuple[float, float]:
        """The range of the numbers that are there, once it is checked."""
        low, high = columns.bounds
        return (low, high) if -limit < low and high < limit else self._checked(measure(columns.numbers), limit).bounds

    def _checked(self, extent: Extent, limit: float) -> Extent:
        farthest = np.where(-extent.lowest > extent.highest, extent.lowest, extent.highest)
        bad = (abs(farthest) >= limit) | (extent.has_gaps & (not self.enabled))
        if not bad.any():
            return extent
        value, name = farthest[bad][0], column_names(self)[np.flatnonzero(~self.is_categorical_)[bad][0]]
        if abs(value) >= limit:
            problem = "infinity" if np.isinf(value) else f"{value:g}, which is too large to use unscaled in float32"
        else:
            problem = "NaN. Missing cells need preprocessing='auto'"
        raise ValueError(f"Column {name!r} of X contains {problem}.")
