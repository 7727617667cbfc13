"""Copy a product's operands into the form that the tiles read.

Weights stay plain arrays, so this happens on every product, a cache-sized block at a time. It
rounds to bfloat16 if the product is `paired`: each word then holds two neighbours along the depth.
"""

from typing import NamedTuple

import numpy as np

from skdeep._backends.arguments import Matrix, transposed
from skdeep._backends.cpu import instructions
from skdeep._backends.cpu.bfloat16 import pair_lanes, pair_neighbours
from skdeep._backends.cpu.host import LANES
from skdeep._backends.cpu.instructions import as_words, broadcast, nonzero_lanes, prefetch, store_whole
from skdeep._backends.cpu.kernels import Kernel, pointer, read
from skdeep._backends.cpu.matrices import at, lay_out, load, part
from skdeep._backends.maths import inlined

_ROWS_AHEAD = 8
#: Leaves out the signs of a pair of bfloat16, since -0 is a zero too.
_MAGNITUDES = 0x7FFF7FFF


class Packing(NamedTuple):
    """The context for packing an operand whose depth runs down its columns."""

    source: Matrix
    #: Either in the source's layout, or with contiguous rows and room for whole squares of LANES.
    out: Matrix
    paired: int
    #: Room for LANES columns of `out`.
    spare: int


@inlined
def _pack_along(m: Matrix, out: Matrix, paired: int) -> None:
    """Copy a matrix row by row. If it is paired, its depth runs along the rows."""
    for i in range(m.rows):
        for j in range(0, out.columns, LANES):
            prefetch(at(m, i + _ROWS_AHEAD, j << paired))
            if paired:
                prefetch(at(m, i + _ROWS_AHEAD, 2 * j + LANES))
            vector = pair_neighbours(load(m, i, 2 * j), load(m, i, 2 * j + LANES)) if paired else load(m, i, j)
            store_whole(out.address + i * out.row_step + 4 * j, vector)


@inlined
def _pair_across(m: Matrix, out: Matrix) -> None:
    for i in range(out.rows):
        for j in range(0, m.columns, LANES):
            prefetch(at(m, 2 * i + _ROWS_AHEAD, j))
            prefetch(at(m, 2 * i + _ROWS_AHEAD + 1, j))
            second = load(m, 2 * i + 1, j) if 2 * i + 1 < m.rows else broadcast(np.float32(0))
            store_whole(out.address + i * out.row_step + 4 * j, pair_lanes(load(m, 2 * i, j), second))


@Kernel
def pack(arguments: int, caller: int) -> None:
    source, out, paired, spare = read(caller, Packing)
    if source.column_step == 4 and out.column_step == 4:
        if paired:
            _pair_across(source, out)
        else:
            _pack_along(source, out, paired)
    elif out.column_step != 4:
        _pack_along(transposed(source), transposed(out), paired)
    else:
        strip = lay_out(spare, LANES, out.rows)
        for j in range(0, out.columns, LANES):
            _pack_along(transposed(part(source, 0, j, source.rows, LANES)), strip, paired)
            for k in range(0, out.rows, LANES):
                instructions.transpose_square(at(strip, 0, k), strip.row_step, at(out, k, j), out.row_step)


@inlined
def mark_nonzeros(a: Matrix, marks: Matrix) -> int:
    """Set a bit for each word of `a` that is not zero, in a column of 32-bit masks for each row, and count them."""
    if a.column_step == 4:
        for i in range(a.rows):
            for block in range(marks.rows):
                bits = 0
                for k in range(0, 32, LANES):
                    bits |= nonzero_lanes(as_words(load(a, i, 32 * block + k)) & _MAGNITUDES) << k
                pointer(at(marks, block, i), np.uint32)[0] = bits
    else:
        by_depth = transposed(a)
        for block in range(marks.rows):
            for i in range(0, a.rows, LANES):
                masks = as_words(broadcast(np.float32(0)))
                for k in range(min(32, a.columns - 32 * block)):
                    masks |= ((as_words(load(by_depth, 32 * block + k, i)) & _MAGNITUDES) != 0) << k
                store_whole(at(marks, block, i), instructions.as_floats(masks))
    total = 0
    for block in range(marks.rows):
        for i in range(a.rows):
            total += instructions.count_bits(pointer(at(marks, block, 0), np.uint32)[i])
    return total
