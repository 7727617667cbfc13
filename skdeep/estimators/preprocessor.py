"""Turn a table into the float32 numbers that a network learns from, and back."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags, gen_batches
from sklearn.utils.validation import check_is_fitted

from skdeep.backends.operations import Array, Table
from skdeep.estimators.storage import Stored, public
from skdeep.estimators.validation import read_table

#: Scaled values approach this bound smoothly.
_BOUND = 3.0
#: Squares of larger values overflow float32 during training.
_LARGEST = 1e15
_SAMPLE_ROWS = 10_000
_BLOCK_CELLS = 2**16


@public
class Preprocessor(OneToOneFeatureMixin, TransformerMixin, Stored):
    """The scaling behind ``preprocessing="auto"``; a fitted model has one as ``preprocessor_``.

    Parameters
    ----------
    scale : bool, default=True
        Whether to scale the columns, or only check them.

    Attributes
    ----------
    scaling_ : {None, "shared", "robust"}
        None leaves the data alone. "shared" divides intensities, such as pixels, by their common maximum.
        "robust" scales each column by its median and quartiles, and squashes outliers into (-3, 3).

    center_, scale_ : ndarray of shape (n_features,)
        What is subtracted from each column, and what it is then divided by.

    range_ : ndarray of shape (2, n_features)
        Each column's lowest and highest value.

    unit_range_ : bool
        Whether the encoded training data lies in [0, 1].
    """

    def __init__(self, scale: bool = True) -> None:
        self.scale = scale

    def fit(self, X: Any, y: None = None) -> Self:
        """Learn the scaling of X."""
        return self._fit(read_table(self, X, reset=True))

    def transform(self, X: Any) -> Table:
        """Return X as the model sees it. Sparse input stays sparse."""
        check_is_fitted(self)
        return self._encode(read_table(self, X, reset=False))

    def inverse_transform(self, X: Array) -> Array:
        """Return encoded rows in the original units."""
        check_is_fitted(self)
        if self.scaling_ is None:
            return np.asarray(X)
        X = np.asarray(X, np.float64)
        if self.scaling_ == "shared":
            return X * self.scale_
        unsquashed = X / np.sqrt(np.maximum(1 - (X / _BOUND) ** 2, 1e-300))
        return np.clip(unsquashed * self.scale_ + self.center_, *self.range_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _fit(self, X: Table) -> Self:
        self.n_features_in_ = X.shape[1]
        self.range_ = low, high = _extremes(X)
        self._check(self.range_, np.inf)
        self.center_, self.scale_ = np.zeros_like(low), np.ones_like(low)
        varied = high[high > low]
        if not self.scale or (low.min() >= 0 and high.max() <= 1):
            self.scaling_ = None
        elif low.min() == 0 and len(varied) >= 16 and np.median(varied) >= 0.75 * high.max():
            self.scaling_ = "shared"
            self.scale_ *= high.max()
        else:
            self.scaling_ = "robust"
            self._fit_robust(X)
        self.unit_range_ = self.scaling_ == "shared" or bool(low.min() >= 0 and high.max() <= 1)
        return self

    def _fit_robust(self, X: Table) -> None:
        if X.shape[0] > _SAMPLE_ROWS:
            X = X[np.sort(np.random.default_rng(0).choice(X.shape[0], _SAMPLE_ROWS, replace=False))]
        X, spread = X.astype(np.float64), np.zeros(X.shape[1])
        busy = np.flatnonzero((X != 0).sum(axis=0) >= (X.shape[0] - 1) / 4)  # other columns' quartiles are zero
        for block in np.array_split(busy, len(busy) // 256 + 1):
            lower, self.center_[block], upper = np.quantile(_dense(X[:, block]), [0.25, 0.5, 0.75], axis=0)
            spread[block] = (upper - lower) / 1.349  # the standard deviation, if the column is normal
        # A column that mostly holds one value is scaled by how far its other values lie.
        deviations = abs(_subtract(X, self.center_))
        typical = deviations.sum(axis=0) / np.maximum((deviations != 0).sum(axis=0), 1)
        choices = [spread, typical, self.range_[1] - self.range_[0]]
        self.scale_ = np.select([choice > 0 for choice in choices], choices, default=1.0)

    def _encode(self, X: Table) -> Table:
        self._check(X, np.inf if self.scaling_ == "robust" else _LARGEST)
        if sparse.issparse(X):
            if self.scaling_:
                X = _subtract(X.astype(np.float64), self.center_)
                X.data = self._squash(X.data / self.scale_[X.indices])
            out = sparse.csr_array((np.ascontiguousarray(X.data, np.float32), X.indices, X.indptr), X.shape)
            out.indices, out.indptr = (
                np.ascontiguousarray(X.indices, np.int32),
                np.ascontiguousarray(X.indptr, np.int64),
            )
            return out
        if not self.scaling_:
            return np.require(X, np.float32, "CAE")
        out = np.empty(X.shape, np.float32)
        for rows in gen_batches(len(X), _BLOCK_CELLS // X.shape[1] + 1):  # in float64, which keeps 1e9 + noise
            out[rows] = self._squash((X[rows] - self.center_) / self.scale_)
        return out

    def _squash(self, z: Array) -> Array:
        if self.scaling_ != "robust":
            return z
        z = np.clip(z, -_LARGEST, _LARGEST)
        return z / np.sqrt(1 + (z / _BOUND) ** 2)

    def _check(self, X: Table, limit: float) -> None:
        cells = X.data if sparse.issparse(X) else X
        if -limit < float(cells.min(initial=0)) and float(cells.max(initial=0)) < limit:
            return
        sizes = abs(_extremes(X)).max(axis=0)
        column = np.flatnonzero(~(sizes < limit))[0]
        problem = "NaN" if np.isnan(sizes[column]) else "infinity" if np.isinf(sizes[column]) else None
        problem = problem or f"values as large as {sizes[column]:g}, which overflow float32 unless they are scaled"
        raise ValueError(f"Column {self.get_feature_names_out()[column]!r} of X contains {problem}.")


def _dense(X: Table) -> Array:
    return X.toarray() if sparse.issparse(X) else X


def _extremes(X: Table) -> Array:
    return np.array([_dense(X.min(axis=0)).ravel(), _dense(X.max(axis=0)).ravel()], np.float64)


def _subtract(X: Table, center: Array) -> Table:
    """A median is zero unless its column is mostly filled, so sparse data stays sparse."""
    if not sparse.issparse(X):
        return X - center
    return (
        X - sparse.kron(np.ones((X.shape[0], 1)), sparse.csr_array(center[None]), format="csr") if center.any() else X
    )
