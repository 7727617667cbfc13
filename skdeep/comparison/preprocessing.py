"""The usual preprocessing for shallow models, on any table that the deep ones can read."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MaxAbsScaler, OneHotEncoder, OrdinalEncoder, StandardScaler

from skdeep._backends import Array, Table
from skdeep.preprocessing._columns import read_columns
from skdeep.preprocessing._matrices import dense

#: Histogram boosting takes no more. The rarest categories share the last code.
_MOST_LEVELS = 255


class ZeroEmptyColumns(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Fills with zeros each column that has no value in the training rows, since histogram boosting fails on one."""

    def fit(self, X: Array, y: Any = None) -> Self:
        self.empty_ = np.isnan(X).all(axis=0)
        return self

    def transform(self, X: Array) -> Array:
        return np.where(self.empty_, 0, X)


class PreprocessingSteps(BaseEstimator):
    """Pipeline steps for one table. They read it as floats: a code for each category, and then the numbers.

    The kinds of column and the arbitrary codes come from all the rows. The steps learn all else within a fold.
    """

    def fit(self, X: Any, categorical_features: Any) -> Self:
        columns = read_columns(self, X, "from_dtype" if sparse.issparse(X) else categorical_features)
        self.is_categorical_, self.is_sparse_ = columns.is_categorical, sparse.issparse(columns.numbers)
        self.codes_ = [{label: code for code, label in enumerate(dict.fromkeys(each))} for each in columns.labels]
        self.categorical_ = list(range(len(self.codes_)))
        self.n_rows_ = columns.numbers.shape[0]
        self.filled_per_row_ = (columns.numbers != 0).sum() / self.n_rows_ + len(self.codes_)
        return self

    def standardised(self) -> list[Any]:
        """The steps for linear and kernel models: no missing values, one scale, and one-hot categories."""
        if self.is_sparse_:  # centring would fill it
            zeros = SimpleImputer(strategy="constant", add_indicator=True, keep_empty_features=True)
            return [FunctionTransformer(self._as_floats), zeros, MaxAbsScaler()]
        medians = SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True)
        one_hot = OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=_MOST_LEVELS)
        return self._column_steps(one_hot, numbers=make_pipeline(medians, StandardScaler()))

    def ordinal(self) -> list[Any]:
        """The steps for trees, which handle missing values and categories themselves, but need a dense table."""
        if self.is_sparse_:
            return [FunctionTransformer(self._as_floats), FunctionTransformer(dense), ZeroEmptyColumns()]
        codes = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan, max_categories=_MOST_LEVELS)
        return self._column_steps(codes, numbers=ZeroEmptyColumns())

    def _column_steps(self, categories: Any, numbers: Any) -> list[Any]:
        columns = make_column_transformer((categories, self.categorical_), remainder=numbers)
        return [FunctionTransformer(self._as_floats), columns]

    def _as_floats(self, X: Any) -> Table:
        columns = read_columns(self, X, fitted=self.is_categorical_)
        numbers = columns.numbers.astype(float)
        if self.is_sparse_:  # this constructor narrows the indices to 32 bits, which libsvm needs
            return sparse.csr_matrix((numbers.data, numbers.indices, numbers.indptr), numbers.shape)
        coded = ([codes[label] for label in each] for codes, each in zip(self.codes_, columns.labels, strict=True))
        return np.column_stack([*coded, numbers])
