"""The one matrix product behind forward, backward and learn: ``ending(a @ b)``, a block at a time.

The ending is another kernel, called on each block of sums while that is still in the cache.
"""

from typing import NamedTuple

import numpy as np

from skdeep.backends.cpu.endings import Block
from skdeep.backends.cpu.host import LANES, SKIP_VECTORS, TILE_ROWS, TILE_VECTORS
from skdeep.backends.cpu.instructions import as_floats, as_words, broadcast, count_bits, nonzero_lanes, store_whole
from skdeep.backends.cpu.kernels import Call, Kernel, invoke, pointer, read
from skdeep.backends.cpu.matrices import Matrix, at, lay_out, load, part, pitch, transposed
from skdeep.backends.cpu.packing import pack_right, pair_left
from skdeep.backends.cpu.team import Turn, share_of
from skdeep.backends.cpu.tiles import dense_tile, skipping_tile
from skdeep.backends.maths import inlined

BLOCK_ROWS = 64
#: The depth, in words, at which the part of `b` that a dense tile reads still fits the first cache.
DENSE_DEPTH = 128
#: The part of the second cache that a packed block of `b` may take.
PACKED_BYTES = 300_000
#: Leaves out the signs of a pair of bfloat16, since -0 is a zero too.
_MAGNITUDES = 0x7FFF7FFF


class Product(NamedTuple):
    a: Matrix
    b: Matrix
    ending: Call
    #: Whether to multiply in bfloat16.
    paired: int
    #: Whether to copy `b` first.
    packed: int
    #: Whether threads take different columns, or else different rows.
    by_columns: int
    block_columns: int


@inlined
def scratch_layout(depth: int, columns: int) -> tuple[int, int, int, int, int]:
    """Where the marks, the left and the right operand start (the sums come first), and two ends."""
    depth += 2 * LANES
    marks = BLOCK_ROWS * pitch(columns)
    left = marks + (depth // 32 + 2) * pitch(BLOCK_ROWS)
    right = left + max(BLOCK_ROWS * pitch(depth), depth * pitch(BLOCK_ROWS))
    return marks, left, right, right + depth * pitch(columns), 0


@inlined
def _mark_nonzeros(a: Matrix, space: int) -> tuple[Matrix, int]:
    """Return a column of 32-bit masks for each row of `a`, and the number of bits set."""
    marks = lay_out(space, (a.columns + 63) // 64 * 2, a.rows)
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
                store_whole(at(marks, block, i), as_floats(masks))
    total = 0
    for block in range(marks.rows):
        for i in range(a.rows):
            total += count_bits(pointer(at(marks, block, 0), np.uint32)[i])
    return marks, total


@inlined
def _multiply_dense(a: Matrix, b: Matrix, c: Matrix, paired: int) -> None:
    width = TILE_VECTORS * LANES
    for j in range(0, b.columns, width):
        for k in range(0, a.columns, DENSE_DEPTH):
            i, rows = 0, TILE_ROWS
            while i < a.rows:
                while i + rows > a.rows:
                    rows >>= 1
                left, right = part(a, i, k, rows, DENSE_DEPTH), part(b, k, j, DENSE_DEPTH, width)
                dense_tile(left, right, part(c, i, j, rows, width), paired, k)
                i += rows


@inlined
def _multiply_skipping(a: Matrix, b: Matrix, c: Matrix, paired: int, marks: Matrix, width: int) -> None:
    for j in range(0, b.columns, width):
        for k in range(0, a.columns, 64):
            low, high = pointer(at(marks, k // 32, 0), np.uint32), pointer(at(marks, k // 32 + 1, 0), np.uint32)
            for i in range(a.rows):
                nonzero = np.int64(low[i]) | np.int64(high[i]) << 32
                skipping_tile(
                    part(a, i, k, 1, 64), part(b, k, j, 64, width), part(c, i, j, 1, width), paired, k, nonzero
                )


@inlined
def _multiply(a: Matrix, b: Matrix, c: Matrix, paired: int, space: int) -> None:
    vectors = (b.columns + LANES - 1) // LANES
    if vectors > TILE_VECTORS:
        marks, nonzeros = _mark_nonzeros(a, space)
        panels = (vectors + SKIP_VECTORS - 1) // SKIP_VECTORS
        # Both costs are in multiply-adds. A skipping tile waits on loads or on its own last result,
        # and its loop ends unpredictably.
        skipping = nonzeros * max(1.4 * vectors, panels * (8 + 4 * paired)) + a.rows * marks.rows * panels * 30
        if skipping < max(a.rows, 3) * a.columns * vectors:
            _multiply_skipping(a, b, c, paired, marks, (vectors + panels - 1) // panels * LANES)
            return
    _multiply_dense(a, b, c, paired)


@Kernel
def product(arguments: int, context: int) -> None:
    call, turn = read(arguments, Product), read(context, Turn)
    top, bottom = (0, call.a.rows) if call.by_columns else share_of(call.a.rows, LANES, turn)
    first, last = share_of(call.b.columns, LANES, turn) if call.by_columns else (0, call.b.columns)
    depth = call.a.columns
    marks, left, right, _, _ = scratch_layout((depth + call.paired) >> call.paired, call.block_columns)
    for j in range(first, last, call.block_columns):
        b = part(call.b, 0, j, depth, min(call.block_columns, last - j))
        if call.packed:
            b = pack_right(b, call.paired, turn.scratch + right, turn.scratch + left)
        for i in range(top, bottom, BLOCK_ROWS):
            a = part(call.a, i, 0, min(BLOCK_ROWS, bottom - i), depth)
            if call.paired:
                a = pair_left(a, turn.scratch + left)
            sums = lay_out(turn.scratch, a.rows, b.columns)
            _multiply(a, b, sums, call.paired, turn.scratch + marks)
            invoke(call.ending, Block(sums, i, j, turn))


def plan(a: Matrix, b: Matrix, ending: Call, paired: bool, shares: int) -> tuple[Product, int]:
    """Choose how to run a product. Also returns the bytes of scratch that each thread needs."""
    words = (a.columns + paired) >> paired
    by_columns = b.columns >= a.rows
    rereads_scattered_rows = a.rows > 16 and b.rows * b.row_step > 32_768 and b.row_step != pitch(b.columns)
    packed = paired or b.column_step != 4 or rereads_scattered_rows
    vectors = -(-b.columns // LANES // (shares if by_columns else 1))
    blocks = -(-vectors // max(SKIP_VECTORS, min(PACKED_BYTES // (4 * LANES * words), 512 // LANES)))
    block_columns = -(-vectors // blocks) * LANES
    scratch = scratch_layout(words, block_columns)[3]
    return Product(a, b, ending, paired, packed, by_columns, block_columns), scratch
