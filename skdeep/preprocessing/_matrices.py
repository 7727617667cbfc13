"""Operations that treat dense and sparse matrices of numbers alike."""

import numpy as np
from scipy import sparse

from skdeep._backends import Array, Table


def dense(X: Table) -> Array:
    return X.toarray() if sparse.issparse(X) else X


def with_values(X: sparse.csr_array, values: Array) -> sparse.csr_array:
    """X with other values in its stored cells. Any other way to make it takes as long as predicting a row."""
    twin = object.__new__(sparse.csr_array)
    twin.__dict__.update(vars(X), data=values)
    return twin


def missing_mask(X: Table) -> Table:
    return with_values(X, np.isnan(X.data)) if sparse.issparse(X) else np.isnan(X)


def fill_missing(X: Table, fill: Array) -> Table:
    if sparse.issparse(X):
        return with_values(X, np.where(np.isnan(X.data), fill[X.indices], X.data))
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


def clip(X: Table, bound: float) -> Table:
    if sparse.issparse(X):
        return with_values(X, X.data.clip(-bound, bound))
    return X.clip(-bound, bound)


def pin_columns(X: Table, columns: Array, values: Array) -> Table:
    """X with one value throughout each of these columns, which are sorted. It is copied only if that changes it."""
    if sparse.issparse(X):
        is_pinned = columns.take(columns.searchsorted(X.indices), mode="clip") == X.indices
        rest = with_values(X, np.where(is_pinned, 0, X.data))
        if not np.count_nonzero(values):
            return rest
        (row := np.zeros(X.shape[1], X.dtype))[columns] = values
        return subtract_row(rest, -row).astype(X.dtype)
    if (X.take(columns, axis=1) != values).any():
        (X := X.copy())[:, columns] = values
    return X


def one_hot(codes: Array, width: int) -> Table:
    """A code of -1 gives a row of zeros. A few rows are dense, since a sparse array takes long to make."""
    if len(codes) * width <= 2**12:
        return (codes[:, None] == np.arange(width)).astype(np.float32)
    known = codes[codes >= 0]
    return sparse.csr_array(
        (np.ones(len(known), np.float32), known, np.r_[0, (codes >= 0).cumsum()]), (len(codes), width)
    )


def side_by_side(blocks: list[Table], as_sparse: bool) -> Table:
    """In float32, as kernels read it. A single block stays as it is."""
    if as_sparse:
        return in_kernel_layout(sparse.hstack([sparse.csr_array(each, dtype=np.float32) for each in blocks], "csr"))
    if len(blocks) == 1:
        return in_kernel_layout(blocks[0])
    return np.ascontiguousarray(np.hstack([dense(each) for each in blocks], dtype=np.float32))
