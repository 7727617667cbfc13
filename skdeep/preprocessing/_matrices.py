"""Operations that treat dense and sparse matrices of numbers alike."""

import numpy as np
from scipy import sparse

from skdeep._backends import Array, Table


def dense(X: Table) -> Array:
    return X.toarray() if sparse.issparse(X) else X


def missing_mask(X: Table) -> Table:
    return sparse.csr_array((np.isnan(X.data), X.indices, X.indptr), X.shape) if sparse.issparse(X) else np.isnan(X)


def fill_missing(X: Table, fill: Array) -> Table:
    if sparse.issparse(X):
        return sparse.csr_array((np.where(np.isnan(X.data), fill[X.indices], X.data), X.indices, X.indptr), X.shape)
    return np.where(np.isnan(X), fill, X)


def subtract_row(X: Table, center: Array) -> Table:
    """A median is zero unless its column is mostly filled, so sparse data stays sparse."""
    if not sparse.issparse(X):
        return X - center
    if not center.any():
        return X
    return X - sparse.kron(np.ones((X.shape[0], 1)), sparse.csr_array(center[None]), format="csr")


def in_kernel_layout(table: Table) -> Table:
    """Kernels read sparse indices of these types only."""
    if sparse.issparse(table):
        table.indices = np.ascontiguousarray(table.indices, np.int32)
        table.indptr = np.ascontiguousarray(table.indptr, np.int64)
    return table
