"""Multiply two blocks that lie in the cache, by dense tiles or by skipping the zeros of the left one.

These are kernels of their own so that the tiles, which are most of the machine code, compile once.
Their arguments are those of the epilogue to prefetch for, or 0.
"""

from typing import NamedTuple

import numpy as np

from skdeep._backends.arguments import Matrix
from skdeep._backends.arrays import LINE
from skdeep._backends.cpu.host import LANES, SKIP_VECTORS, TILE_VECTORS
from skdeep._backends.cpu.kernels import Kernel, pointer, read
from skdeep._backends.cpu.matrices import at, part, prefetch_span
from skdeep._backends.cpu.tiles import dense_tile, skipping_tile
from skdeep._backends.maths import inlined

#: The depth, in words, at which the part of `b` that a dense tile reads still fits the first cache.
_DENSE_DEPTH = 128


class Operands(NamedTuple):
    """The context for ``c = a @ b``, or ``c += a @ b``."""

    a: Matrix
    b: Matrix
    c: Matrix
    adds: int
    paired: int
    #: A column of 32-bit masks for each row of `a`, with a bit for each word that is not zero.
    marks: Matrix
    #: Where `c` lies in the whole product.
    row: int
    column: int


class _EpilogueOutputs(NamedTuple):
    """The three matrices that an epilogue may write, with which its arguments always start."""

    first: Matrix
    second: Matrix
    third: Matrix


@inlined
def _prefetch_outputs(epilogue_arguments: int, row: int, column: int, rows: int, columns: int) -> None:
    """Bring what the epilogue will touch into the cache while a tile computes."""
    for m in read(epilogue_arguments, _EpilogueOutputs):
        if m.address:
            for i in range(row, row + rows):
                prefetch_span(at(m, i, column), columns)


@Kernel
def dense(arguments: int, caller: int) -> None:
    a, b, c, adds, paired, _, row, column = read(caller, Operands)
    width = TILE_VECTORS * LANES
    for j in range(0, b.columns, width):
        for k in range(0, a.columns, _DENSE_DEPTH):
            i, rows = 0, 8 if b.columns - j <= TILE_VECTORS // 2 * LANES else 4
            while i < a.rows:
                while i + rows > a.rows:
                    rows >>= 1
                left, right = part(a, i, k, rows, _DENSE_DEPTH), part(b, k, j, _DENSE_DEPTH, width)
                if k == 0 and arguments:
                    _prefetch_outputs(arguments, row + i, column + j, rows, right.columns)
                dense_tile(left, right, part(c, i, j, rows, width), paired, k + adds)
                i += rows


@Kernel
def skipping(arguments: int, caller: int) -> None:
    a, b, c, adds, paired, marks, row, column = read(caller, Operands)
    vectors, panels = _panels(b.columns)
    width = (vectors + panels - 1) // panels * LANES
    for j in range(0, b.columns, width):
        for k in range(0, a.columns, 64):
            low, high = pointer(at(marks, k // 32, 0), np.uint32), pointer(at(marks, k // 32 + 1, 0), np.uint32)
            for i in range(a.rows):
                left, right = part(a, i, k, 1, 64), part(b, k, j, 64, width)
                if k == 0 and arguments:
                    _prefetch_outputs(arguments, row + i, column + j, 1, right.columns)
                nonzero = np.int64(low[i]) | np.int64(high[i]) << 32
                skipping_tile(left, right, part(c, i, j, 1, width), paired, k + adds, nonzero)


@inlined
def _panels(columns: int) -> tuple[int, int]:
    vectors = (columns + LANES - 1) // LANES
    return vectors, (vectors + SKIP_VECTORS - 1) // SKIP_VECTORS


@inlined
def skipping_pays(a: Matrix, b: Matrix, paired: int, nonzeros: int) -> bool:
    # Costs are in multiply-adds. A skipping tile waits on loads or on its own last result, and its
    # loop ends unpredictably. A dense tile of few rows waits too.
    vectors, panels = _panels(b.columns)
    straddling = (b.address | b.row_step) % LINE != 0
    each_word = max((1.3 + straddling) * vectors, panels * (8 + 4 * paired))
    tiles = a.rows * ((a.columns + 63) // 64) * panels
    return nonzeros * each_word + 70 * tiles < max(a.rows, 3) * a.columns * vectors
