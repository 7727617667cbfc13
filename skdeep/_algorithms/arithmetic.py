"""Arithmetic on whole matrices, spelt in epilogues. Each function returns its result, in `out` or a new buffer."""

import numpy as np

from skdeep._backends import Array, Epilogue, Operations


def ones(ops: Operations, n: int) -> Array:
    """The input that a bias multiplies."""
    return ops.constant(np.ones((n, 1), np.float32))


def apply(ops: Operations, x: Array, epilogue: Epilogue, out: Array | None = None) -> Array:
    out = ops.buffer(*x.shape) if out is None else out
    ops.activate(x, epilogue, out)
    return out


def copy(ops: Operations, x: Array, out: Array) -> Array:
    return apply(ops, x, Epilogue(), out)


def add(ops: Operations, x: Array, term: Array, out: Array | None = None) -> Array:
    """`term` is a matrix or a row."""
    return apply(ops, x, Epilogue(bias=term), out)


def subtract(ops: Operations, x: Array, term: Array, out: Array | None = None) -> Array:
    return add(ops, x, multiply(ops, term, -1.0), out)


def multiply(ops: Operations, x: Array, factor: Array | float, out: Array | None = None) -> Array:
    """`factor` is a matrix, a row, a column or a number."""
    scale = ops.constant(np.full((1, x.shape[1]), factor)) if isinstance(factor, float | int) else factor
    return apply(ops, x, Epilogue(scale=scale), out)


def sum_rows(ops: Operations, x: Array, weights: Array, out: Array | None = None) -> Array:
    """One row: the sum of the rows, each times its entry in the column `weights`."""
    out = ops.buffer(1, x.shape[1]) if out is None else out
    ops.gradient(weights, x, out)
    return out


def dot(ops: Operations, x: Array, row: Array, plus: Array | None = None) -> Array:
    """One column: each row of `x` times `row`."""
    ops.backward(x, row, Epilogue(bias=plus), out := ops.buffer(len(x), 1))
    return out
