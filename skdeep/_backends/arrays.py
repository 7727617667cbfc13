"""Plain NumPy arrays that start on a cache line, so that no vector straddles two."""

import math

import numpy as np

from skdeep._backends.maths import inlined
from skdeep._backends.operations import Array

#: Bytes in a cache line.
LINE = 64


def _align(raw: Array, shape: tuple[int, ...]) -> Array:
    return np.ndarray(shape, np.float32, raw, -raw.ctypes.data % LINE)


def aligned_empty(shape: tuple[int, ...]) -> Array:
    return _align(np.empty(4 * math.prod(shape) + LINE, np.uint8), shape)


def aligned_zeros(shape: tuple[int, ...]) -> Array:
    return _align(np.zeros(4 * math.prod(shape) + LINE, np.uint8), shape)


@inlined
def pitch(columns: int) -> int:
    """The row step of a padded matrix: an odd number of lines, so that a column spreads over the cache."""
    return ((4 * columns + LINE - 1) // LINE | 1) * LINE


def padded_empty(rows: int, columns: int) -> Array:
    return aligned_empty((rows, pitch(columns) // 4))[:, :columns]


def padded_copy(matrix: Array) -> Array:
    """A copy that products read where it lies. They would copy other large matrices each time."""
    copy = padded_empty(*matrix.shape)
    copy[...] = matrix
    return copy


def trainable(array: Array) -> Array:
    """Return the array itself if kernels can update it at full speed, or else a copy that they can."""
    if array.dtype == np.float32 and array.flags.carray and array.ctypes.data % LINE == 0:
        return array
    copy = aligned_empty(array.shape)
    copy[...] = array
    return copy
