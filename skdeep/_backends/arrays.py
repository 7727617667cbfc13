"""Plain NumPy arrays that start on a cache line, so that no vector straddles two."""

import math

import numpy as np

from skdeep._backends.operations import Array

#: Bytes in a cache line.
LINE = 64


def _align(raw: Array, shape: tuple[int, ...]) -> Array:
    return np.ndarray(shape, np.float32, raw, -raw.ctypes.data % LINE)


def aligned_empty(shape: tuple[int, ...]) -> Array:
    return _align(np.empty(4 * math.prod(shape) + LINE, np.uint8), shape)


def aligned_zeros(shape: tuple[int, ...]) -> Array:
    return _align(np.zeros(4 * math.prod(shape) + LINE, np.uint8), shape)


def trainable(array: Array) -> Array:
    """Return the array itself if kernels can update it at full speed, or else a copy that they can."""
    if array.dtype == np.float32 and array.flags.carray and array.ctypes.data % LINE == 0:
        return array
    copy = aligned_empty(array.shape)
    copy[...] = array
    return copy
