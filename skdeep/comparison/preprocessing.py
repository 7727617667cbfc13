"""The usual preprocessing for shallow models, on any table that the deep ones can read."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MaxAbsScaler, OneHotEncoder, OrdinalEncoder, StandardScaler

from skdeep._backends import Array, Table
from skdeep.preprocessing._categories import CategoryEncoder
from skdeep.preprocessing._features.choice import choose_means, fit_features
from skdeep.preprocessing._features.target_means import target_statistics
from skdeep.preprocessing._matrices import dense
from skdeep.preprocessing._tables.columns import Columns, read_columns
from skdeep.preprocessing._vocabulary import Vocabulary

#: Histogram boosting takes no more. The rarest categories share the last code.
_MOST_LEVELS = 255


class ZeroEmptyColumns(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Fills with zeros each column that has no value in the training rows, since histogram boosting fails on one."""

    def fit(self, X: Array, y: Any = None) -> Self:
        self.empty_ = np.isnan(X).all(axis=0)
        return self

    def transform(self, X: Array) -> Array:
        return np.where(self.empty_, 0, X)


def _duplicate_ids(X: Array, y: Array) -> Array:
    """A number for each row, which its duplicates share. Equal rows whose targets differ are alike by chance."""
    _, first, ids = np.unique(np.nan_to_num(X, nan=np.inf), axis=0, return_index=True, return_inverse=True)
    is_mixed = np.isin(ids, ids[(y != y[first][ids]).any(axis=1)])
    return np.where(is_mixed, len(first) + np.arange(len(y)), ids)


class WithDerivedFeatures(TransformerMixin, BaseEstimator):
    """Reads a table as floats, and adds what a network would derive from its dates, text and categories."""

    def __init__(self, read: Callable[[Any], tuple[Columns, Array]], classify: bool) -> None:
        self.read = read
        self.classify = classify

    def fit(self, X: Any, y: Any) -> Self:
        self.fit_transform(X, y)
        return self

    def fit_transform(self, X: Any, y: Any) -> Array:
        """No row's target means hold its own target, or that of an exact duplicate."""
        (columns, floats), y = self.read(X), np.reshape(y, (len(y), -1))
        self.features_ = fit_features(columns, is_stream=False)
        blocks = [each.transform(columns) for each in self.features_]
        no_one_hots = [CategoryEncoder([])] * len(columns.categoricals)
        if choose_means(columns, no_one_hots, 1, is_stream=False):
            encoder = OneHotEncoder(drop="if_binary", sparse_output=False) if self.classify else StandardScaler()
            responses = np.asarray(encoder.fit_transform(y))
            statistics = target_statistics(responses, np.ones(len(y)), _duplicate_ids(floats, y))
            for each in choose_means(columns, no_one_hots, responses.shape[1], is_stream=False):
                means, block = each.learn(columns, statistics)
                self.features_.append(means)
                blocks.append(block)
        return np.hstack([floats, *blocks])

    def transform(self, X: Any) -> Array:
        columns, floats = self.read(X)
        return np.hstack([floats, *(each.transform(columns) for each in self.features_)])

    def set_output(self, *, transform: str | None = None) -> Self:
        """The output is always an array."""
        return self


class PreprocessingSteps(BaseEstimator):
    """Pipeline steps for one table. They read it as floats: a code for each category, and then the numbers.

    The kinds of column and the arbitrary codes come from all the rows. The steps learn all else within a fold.
    """

    def __init__(self, categorical_features: Any = "from_dtype", column_types: Any = None) -> None:
        self.categorical_features = categorical_features
        self.column_types = column_types

    def fit(self, X: Any, classify: bool) -> Self:
        columns, self.classify_ = read_columns(self, X), classify
        self.schema_, self.is_sparse_ = columns.schema, sparse.issparse(columns.numbers)
        self.vocabularies_ = [Vocabulary(each.texts, takes_other_spellings=False) for each in columns.categoricals]
        self.categorical_ = list(range(len(columns.categoricals)))
        self.n_rows_ = columns.numbers.shape[0]
        self.filled_per_row_ = (columns.numbers != 0).sum() / self.n_rows_ + len(columns.categoricals)
        return self

    def standardised(self) -> list[Any]:
        """The steps for linear and kernel models: no missing values, one scale, and one-hot categories."""
        if self.is_sparse_:  # centring would fill it
            zeros = SimpleImputer(strategy="constant", add_indicator=True, keep_empty_features=True)
            return [FunctionTransformer(self._read_sparse), zeros, MaxAbsScaler()]
        medians = SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True)
        one_hot = OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=_MOST_LEVELS)
        return self._column_steps(one_hot, numbers=make_pipeline(medians, StandardScaler()))

    def ordinal(self) -> list[Any]:
        """The steps for trees, which handle missing values and categories themselves, but need a dense table."""
        if self.is_sparse_:
            return [FunctionTransformer(self._read_sparse), FunctionTransformer(dense), ZeroEmptyColumns()]
        codes = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan, max_categories=_MOST_LEVELS)
        return self._column_steps(codes, numbers=ZeroEmptyColumns())

    def _column_steps(self, categories: Any, numbers: Any) -> list[Any]:
        columns = make_column_transformer((categories, self.categorical_), remainder=numbers)
        return [WithDerivedFeatures(self._read, self.classify_), columns]

    def _read(self, X: Any) -> tuple[Columns, Array]:
        columns = read_columns(self, X, self.schema_)
        pairs = zip(self.vocabularies_, columns.categoricals, strict=True)
        codes = [vocabulary.find(each.texts)[each.codes] for vocabulary, each in pairs]
        return columns, np.column_stack([*codes, columns.numbers.astype(float)])

    def _read_sparse(self, X: Any) -> Table:
        numbers = read_columns(self, X, self.schema_).numbers.astype(float)
        # This constructor narrows the indices to 32 bits, which libsvm needs.
        return sparse.csr_matrix((numbers.data, numbers.indices, numbers.indptr), numbers.shape)
