"""The transformer that encodes a user's table."""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import narwhals as nw
import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skdeep._backends import Array, Table
from skdeep._utils import require, versioned
from skdeep.preprocessing._categories import CategoryCounts, CategoryEncoder, count_categories, fit_categories
from skdeep.preprocessing._description import describe_columns, warn_of_identifiers
from skdeep.preprocessing._features.choice import choose_means, fit_features
from skdeep.preprocessing._matrices import dense
from skdeep.preprocessing._numbers import NumberEncoder, fit_numbers
from skdeep.preprocessing._ranges import Ranges, measure_brightness, measure_ranges
from skdeep.preprocessing._scalers import PixelScaler, TailScaler
from skdeep.preprocessing._scaling import min_max_scaler, sample_rows, soften_by_bulk
from skdeep.preprocessing._table_encoder import TableEncoder
from skdeep.preprocessing._tables.columns import Columns, read_columns
from skdeep.preprocessing._tables.containers import as_frame, column_names, holds_numbers, listed_categories

#: Fewer columns make no image.
_FEWEST_PIXELS = 36


class EncodingOptions(NamedTuple):
    """What the encoding is for."""

    #: The width of the targets' responses, or 0 if there are no targets.
    n_responses: int = 0
    #: Whether more rows will follow, as in partial_fit.
    is_stream: bool = False
    #: Whether the model looks for outliers, which the scaling must then not draw in.
    keeps_outliers: bool = False


class Statistics(NamedTuple):
    """What the encoders must know about all the rows, beyond a sample. Those of several partitions merge."""

    n_rows: int
    ranges: Ranges
    counts: list[CategoryCounts]

    def merge(self, other: Statistics) -> Statistics:
        counts = list(map(CategoryCounts.merge, self.counts, other.counts, strict=True))
        return Statistics(self.n_rows + other.n_rows, self.ranges.merge(other.ranges), counts)


def measure(columns: Columns, enabled: bool, rows: Array | None = None, repeats: Array | None = None) -> Statistics:
    """Measure some rows, or all. Each may stand for a number of `repeats`."""
    if enabled or rows is not None:
        ranges = columns.check_ranges(measure_ranges(columns.numbers, rows), allow_missing=enabled)
    else:  # nothing but the bounds will be used, so the table need not be read again
        low, high = columns.check_bounds(allow_missing=False)
        ranges = Ranges(np.array([low]), np.array([high]), np.array([False]))
    counts = [
        count_categories(column if rows is None else column.take(rows), repeats) for column in columns.categoricals
    ]
    return Statistics(columns.numbers.shape[0] if rows is None else len(rows), ranges, counts)


@versioned
class Preprocessor(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """The encoding behind ``preprocessing="auto"``. A fitted model has one as ``preprocessor_``.

    Its output is the features that it derives from dates, text and high-cardinality columns; the numeric
    columns, scaled; an indicator for each of those that had missing values; and a one-hot column for each common
    category. Only a classifier's or regressor's has target means. On the rows that it was fitted to, they include
    the row's own target.

    Parameters
    ----------
    enabled : bool, default=True
        If False, X must be finite numbers, and is only checked.

    categorical_features : default="from_dtype"
        As on the estimators.

    to_unit_range : bool, default=False
        Whether numbers that do not lie in [0, 1] are stretched to fill it, instead of being scaled robustly.
        No features are derived then.

    column_types : dict, default=None
        As on the estimators.

    Attributes
    ----------
    scaling_ : dict
        The numeric columns' ``"center"`` and ``"scale"``, and the ``"kind"`` of scaling. "none" leaves
        data in [0, 1] alone, and "stretched" widens its narrow columns. "shared" divides
        intensities, such as pixels, by their common maximum.
        "damped" is for images with outliers: see `ImagePreprocessor`.
        "robust" scales each column by its median and quartiles, compresses a long tail, and clips at -6 and 6.

    is_categorical_ : ndarray of bool
        Which columns of X are not read as numbers or dates.

    categories_ : list of list
        The categories that each of them has a one-hot column for.

    marked_ : ndarray of int
        Which of the numeric columns have an indicator for missing values.

    unit_range_ : bool
        Whether the encoded training data lies in [0, 1].
    """

    #: Whether a model with targets may add crosses to the encoder.
    _takes_crosses = True

    is_categorical_ = property(lambda self: self.encoder_.schema.is_categorical)
    categories_ = property(lambda self: [encoder.categories for encoder in self.encoder_.categories])
    marked_ = property(lambda self: self.encoder_.numbers.marked)
    unit_range_ = property(lambda self: self.encoder_.unit_range)

    def __init__(
        self,
        enabled: bool = True,
        categorical_features: Any = "from_dtype",
        to_unit_range: bool = False,
        column_types: Any = None,
    ) -> None:
        self.enabled = enabled
        self.categorical_features = categorical_features
        self.to_unit_range = to_unit_range
        self.column_types = column_types

    @property
    def scaling_(self) -> dict[str, Any]:
        numbers = self.encoder_.numbers
        return {"kind": numbers.scaler.kind, **vars(numbers.scaler), "fill": numbers.fill}

    def fit(self, X: Any, y: None = None) -> Self:
        """Learn the encoding of X."""
        columns = read_columns(self, self._as_table(X))
        self._fit(columns, measure(columns, self.enabled), X, EncodingOptions())
        warn_of_identifiers(self)
        return self

    def transform(self, X: Any) -> Table:
        """Return X as the model sees it. It is sparse if X is, or if it is mostly one-hot columns."""
        check_is_fitted(self)
        encoded = self.encoder_.transform(read_columns(self, self._as_table(X), self.encoder_.schema_for_new_rows))
        return encoded.copy() if sparse.issparse(encoded) else encoded  # which gives its indices the usual dtypes

    def inverse_transform(self, X: Table) -> Any:
        """Return encoded rows in the original columns and units: a frame, if categories or dates came in one.

        A category is the largest of its one-hot columns, or None if they are all zero, as for a rare one.
        """
        check_is_fitted(self)
        table = self.encoder_.inverse_transform(dense(X))
        return self._as_frame(table) if table.dtype == object else table

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the names of the encoded columns."""
        check_is_fitted(self)
        names = np.array(column_names(self) if input_features is None else input_features, object)
        if len(names) != self.n_features_in_:
            raise ValueError(f"input_features should have length equal to {self.n_features_in_}, got {len(names)}.")
        lists = [each.feature_names("_".join(map(str, names[each.columns]))) for each in self.encoder_.features]
        lists += [encoder.feature_names(names[columns]) for encoder, columns, _ in self.encoder_.parts]
        return np.array([name for each in lists for name in each], object)

    def describe(self) -> Any:
        """Return a pandas DataFrame that says, for each column of X, how it is read and what becomes of it.

        Its columns are the ``kind``, the ``encoding`` in words, and the number of encoded ``features``.
        """
        check_is_fitted(self)
        rows = describe_columns(self, range(self.n_features_in_))
        return require("pandas", "notebook").DataFrame(rows).set_index("column")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.allow_nan = True, self.enabled
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _as_table(self, X: Any) -> Any:
        """X as rows by columns."""
        return X

    def _fit(self, sample: Columns, statistics: Statistics, X: Any, options: EncodingOptions) -> None:
        """The `sample` may be all the rows. X shows which kind of frame they came in."""
        self.encoder_ = self._fit_encoder(sample, statistics, X, options)
        frame = as_frame(X)
        self._library = None if frame is None else frame.implementation.name.lower()
        names = [] if frame is None else frame.columns  # scikit-learn records only strings
        self._numeric_names = names if all(isinstance(name, int | float) for name in names) else []
        self._booleans = (
            [] if frame is None else [j for j, each in enumerate(frame.schema.dtypes()) if each == nw.Boolean]
        )

    def _fit_encoder(self, sample: Columns, statistics: Statistics, X: Any, options: EncodingOptions) -> TableEncoder:
        schema, (low, high) = sample.schema, statistics.ranges.bounds
        if not self.enabled and (column := schema.first_non_number()) is not None:
            kind = schema.kind_of(column)
            raise ValueError(
                f"Column {sample.name(column)!r} of X is of the kind {kind!r}, which needs preprocessing='auto'."
            )
        has_targets, is_stream = options.n_responses > 0, options.is_stream
        numbers = fit_numbers(sample.numbers, statistics.ranges, self.enabled, has_targets, is_stream)
        if options.keeps_outliers and isinstance(numbers.scaler, TailScaler):
            rows = sample.numbers[sample_rows(sample.numbers.shape[0])]
            numbers = replace(numbers, scaler=soften_by_bulk(numbers.scaler, rows))
        unit_range = isinstance(numbers.scaler, PixelScaler) or (low >= 0 and high <= 1)
        is_image = self.enabled and unit_range and numbers.n_columns >= _FEWEST_PIXELS and high > 0
        if self.to_unit_range and not unit_range:
            if not self.enabled:
                raise ValueError(f"preprocessing=None needs data in [0, 1], but X ranges from {low:g} to {high:g}.")
            numbers = NumberEncoder(min_max_scaler(numbers.scaler.range), numbers.fill, numbers.marked)
            unit_range = True

        categories = []
        for column, counts in zip(np.flatnonzero(schema.is_categorical).tolist(), statistics.counts, strict=True):
            expected = listed_categories(X, column) if is_stream else []
            one_hot = fit_categories(counts, statistics.n_rows, expected, has_means=has_targets)
            if column in schema.ignored:
                one_hot = CategoryEncoder([], rest="numbers" if holds_numbers(X, column) else "text")
            categories.append(one_hot)
        features = [] if self.to_unit_range else fit_features(sample, is_stream)
        features += choose_means(sample, categories, options.n_responses, is_stream) if has_targets else []
        brightness = measure_brightness(sample.numbers, high) if is_image else None
        return TableEncoder(numbers, categories, schema, unit_range and not features, features, brightness)

    def _as_frame(self, table: Array) -> Any:
        """Decoded rows in the kind of frame that X was, if it was one."""
        if self._library is None:
            return table
        names = getattr(self, "feature_names_in_", self._numeric_names or range(self.n_features_in_))
        columns = [column.tolist() if table.dtype == object else column for column in table.T]
        for j in self._booleans:
            if set(columns[j]) <= {0, 1}:  # expected values lie between
                columns[j] = np.array(columns[j], bool)
        return nw.from_dict(dict[Any, Any](zip(names, columns, strict=True)), backend=self._library).to_native()
