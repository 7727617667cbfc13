"""How kernels address a `Matrix`, one of whose steps is 4. Loads and stores stop at the last column."""

from typing import Any

import numpy as np

from skdeep._backends.arguments import Matrix
from skdeep._backends.arrays import LINE, pitch
from skdeep._backends.cpu import vectors  # noqa: F401 (gives what `load` returns its operators)
from skdeep._backends.cpu.instructions import load_first, prefetch, store_first
from skdeep._backends.cpu.kernels import pointer
from skdeep._backends.maths import Real, inlined


@inlined
def lay_out(address: int, rows: int, columns: int) -> Matrix:
    return Matrix(address, rows, columns, pitch(columns), 4)


@inlined
def at(m: Matrix, row: int, column: int) -> int:
    return m.address + row * m.row_step + column * m.column_step


@inlined
def part(m: Matrix, row: int, column: int, rows: int, columns: int) -> Matrix:
    """A block of a matrix, cut short at its edges."""
    rows, columns = min(rows, m.rows - row), min(columns, m.columns - column)
    return Matrix(at(m, row, column), rows, columns, m.row_step, m.column_step)


@inlined
def values(m: Matrix, row: int) -> Any:
    return pointer(m.address + row * m.row_step, np.float32)


@inlined
def load(m: Matrix, row: int, column: int) -> Real:
    return load_first(m.address + row * m.row_step + 4 * column, m.columns - column)


@inlined
def store(m: Matrix, row: int, column: int, vector: Real) -> None:
    store_first(m.address + row * m.row_step + 4 * column, vector, m.columns - column)


@inlined
def prefetch_span(address: int, values: int) -> None:
    for line in range(address, address + 4 * values, LINE):
        prefetch(line)
