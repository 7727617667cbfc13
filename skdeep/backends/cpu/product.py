"""The one matrix product behind forward, backward and learn: ``ending(a @ b)``, a block at a time.

The ending is another kernel, called on each block of sums while that is still in the cache.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from skdeep.backends.arrays import LINE
from skdeep.backends.cpu.endings import Block
from skdeep.backends.cpu.host import LANES, SKIP_VECTORS, TILE_VECTORS
from skdeep.backends.cpu.kernels import Call, Kernel, invoke, pointer, read
from skdeep.backends.cpu.matrices import Matrix, lay_out, part, pitch, transposed
from skdeep.backends.cpu.multiply import Operands, Upcoming, dense, skipping, skipping_pays
from skdeep.backends.cpu.packing import Packing, mark_nonzeros, pack
from skdeep.backends.cpu.team import Turn, share_of

_BLOCK_ROWS = 64
_BLOCK_COLUMNS = 512
#: The part of the second cache that a packed block of `b` may take.
_PACKED_BYTES = 300_000
#: An ending's matrices that are larger than this are unlikely to be in the second cache.
_FAR_BYTES = 1_000_000


class Scratch(NamedTuple):
    """Offsets into a thread's scratch, which starts with a block of sums."""

    spare: int
    right: int
    #: Each block of rows of `a` has a slot: its count of non-zeros, its marks and, if paired, its copy.
    slots: int
    slot_step: int
    copy_in_slot: int


class Product(NamedTuple):
    a: Matrix
    b: Matrix
    pack: Call
    dense: Call
    skipping: Call
    ending: Call
    scratch: Scratch
    #: Whether to multiply in bfloat16.
    paired: int
    #: Whether to copy `b` first.
    packed: int
    #: Whether to look for zeros in `a`.
    marked: int
    #: Whether threads take different columns, or else different rows.
    by_columns: int
    block_columns: int


@Kernel
def product(arguments: int, context: int) -> None:
    call, turn = read(arguments, Product), read(context, Turn)
    top, bottom = (0, call.a.rows) if call.by_columns else share_of(call.a.rows, LANES, turn)
    first, last = share_of(call.b.columns, LANES, turn) if call.by_columns else (0, call.b.columns)
    depth, words, spare = (
        call.a.columns,
        (call.a.columns + call.paired) >> call.paired,
        turn.scratch + call.scratch.spare,
    )
    for j in range(first, last, call.block_columns):
        b = part(call.b, 0, j, depth, min(call.block_columns, last - j))
        if call.packed:
            source, b = b, lay_out(turn.scratch + call.scratch.right, words, b.columns)
            invoke(call.pack, Packing(source, b, call.paired, spare))
        slot = turn.scratch + call.scratch.slots
        for i in range(top, bottom, _BLOCK_ROWS):
            a = part(call.a, i, 0, min(_BLOCK_ROWS, bottom - i), depth)
            if call.paired:
                source, copy = a, slot + call.scratch.copy_in_slot
                a = lay_out(copy, a.rows, words) if a.column_step == 4 else transposed(lay_out(copy, words, a.rows))
                if j == first:
                    invoke(call.pack, Packing(transposed(source), transposed(a), call.paired, spare))
            nonzeros, marks = pointer(slot, np.int64), lay_out(slot + LINE, (words + 63) // 64 * 2, a.rows)
            if call.marked and j == first:
                nonzeros[0] = mark_nonzeros(a, marks)
            sums = lay_out(turn.scratch, a.rows, b.columns)
            skip = call.marked and skipping_pays(a, b, call.paired, nonzeros[0])
            invoke(call.skipping if skip else call.dense, Operands(a, b, sums, call.paired, marks, i, j))
            invoke(call.ending, Block(sums, i, j, turn))
            slot += call.scratch.slot_step


def plan(
    a: Matrix,
    b: Matrix,
    ending: Call,
    upcoming: Upcoming,
    paired: bool,
    shares: int,
    bind: Callable[[Kernel, Any], Call],
) -> tuple[Product, int]:
    """Choose how to run a product. Also returns the bytes of scratch that each thread needs."""
    words = (a.columns + paired) >> paired
    by_columns = b.columns > a.rows
    rereads_scattered_rows = a.rows > 16 and b.rows * b.row_step > 32_768 and b.row_step != pitch(b.columns)
    packed = paired or b.column_step != 4 or rereads_scattered_rows
    marked = b.columns > TILE_VECTORS * LANES and words >= 8

    vectors = -(-b.columns // LANES // (shares if by_columns else 1))
    widest = max(min(_PACKED_BYTES // (4 * words), _BLOCK_COLUMNS) // LANES // SKIP_VECTORS, 1) * SKIP_VECTORS
    block_columns = min(vectors, widest) * LANES

    spare = _BLOCK_ROWS * pitch(block_columns)
    right = spare + LANES * pitch(words)
    slots = right + packed * (words + LANES) * pitch(block_columns)
    copy = LINE + (words // 32 + 2) * pitch(_BLOCK_ROWS)
    slot = copy + paired * max(_BLOCK_ROWS * pitch(words), words * pitch(_BLOCK_ROWS))
    slot_step = slot if vectors > widest else 0  # with one block of columns, no slot is read twice
    scratch = Scratch(spare, right, slots, slot_step, copy)

    fetch = bind(dense, upcoming if 4 * a.rows * b.columns > _FAR_BYTES else Upcoming())
    kernels = Call(pack.compiled.address, 0), fetch, Call(skipping.compiled.address, fetch.arguments), ending
    size = slots + slot + a.rows // _BLOCK_ROWS * slot_step
    return Product(a, b, *kernels, scratch, paired, packed, marked, by_columns, block_columns), size
