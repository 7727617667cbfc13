"""Copy a product's operands into the form that the tiles read.

Weights stay plain arrays, so this happens on every product, a cache-sized block at a time. It
rounds to bfloat16 if the product is `paired`: each word then holds two neighbours along the depth.
"""

import numpy as np

from skdeep.backends.cpu.bfloat16 import pair_lanes, pair_neighbours
from skdeep.backends.cpu.host import LANES
from skdeep.backends.cpu.instructions import broadcast, store_whole, transpose_square
from skdeep.backends.cpu.matrices import Matrix, at, lay_out, load, part, transposed
from skdeep.backends.maths import inlined


@inlined
def _pack_along(m: Matrix, paired: int, space: int) -> Matrix:
    """For a matrix whose depth runs along its rows."""
    out = lay_out(space, m.rows, (m.columns + paired) >> paired)
    for i in range(m.rows):
        for j in range(0, out.columns, LANES):
            vector = pair_neighbours(load(m, i, 2 * j), load(m, i, 2 * j + LANES)) if paired else load(m, i, j)
            store_whole(out.address + i * out.row_step + 4 * j, vector)
    return out


@inlined
def _pair_across(m: Matrix, space: int) -> Matrix:
    """For a matrix whose depth runs across its rows."""
    out = lay_out(space, (m.rows + 1) // 2, m.columns)
    for i in range(out.rows):
        for j in range(0, m.columns, LANES):
            second = load(m, 2 * i + 1, j) if 2 * i + 1 < m.rows else broadcast(np.float32(0))
            store_whole(out.address + i * out.row_step + 4 * j, pair_lanes(load(m, 2 * i, j), second))
    return out


@inlined
def pair_left(a: Matrix, space: int) -> Matrix:
    if a.column_step == 4:
        return _pack_along(a, 1, space)
    return transposed(_pair_across(transposed(a), space))


@inlined
def pack_right(b: Matrix, paired: int, space: int, spare: int) -> Matrix:
    """Return `b` with contiguous rows. Both spaces have room for whole squares of LANES."""
    if b.column_step == 4:
        return _pair_across(b, space) if paired else _pack_along(b, 0, space)
    out = lay_out(space, (b.rows + paired) >> paired, b.columns)
    for j in range(0, b.columns, LANES):
        strip = _pack_along(transposed(part(b, 0, j, b.rows, LANES)), paired, spare)
        for k in range(0, out.rows, LANES):
            transpose_square(at(strip, 0, k), strip.row_step, at(out, k, j), out.row_step)
    return out
