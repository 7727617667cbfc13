"""The one matrix product behind forward, backward and learn: ``epilogue(a @ b)``, a block at a time.

The epilogue is another kernel, called on each block of sums while that is still in the cache.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from skdeep._backends.arguments import Matrix, transposed
from skdeep._backends.arrays import LINE, pitch
from skdeep._backends.cpu.epilogues import Block
from skdeep._backends.cpu.host import LANES, SKIP_VECTORS, TILE_VECTORS
from skdeep._backends.cpu.kernels import Call, Kernel, invoke, pointer, read
from skdeep._backends.cpu.matrices import lay_out, part
from skdeep._backends.cpu.multiply import Operands, dense, skipping, skipping_pays
from skdeep._backends.cpu.packing import Packing, mark_nonzeros, pack
from skdeep._backends.cpu.thread_pool import KernelContext, share_of

_BLOCK_ROWS, _BLOCK_COLUMNS = 64, 512
#: The part of the second cache that a packed block of `b` may take.
_PACKED_BYTES = 300_000
#: An epilogue's matrices come from main memory if they are this large, and are worth fetching early.
_PREFETCH_BYTES = 1_000_000


class Blocking(NamedTuple):
    """How a product of one shape is cut into blocks, and where a thread keeps them."""

    #: Whether to multiply in bfloat16; to copy `b` first; to look for zeros in `a`; to prefetch for the epilogue.
    paired: int
    packed: int
    marked: int
    prefetches: int
    #: Whether threads take different columns, or else different rows.
    by_columns: int
    block_columns: int
    # Offsets into a thread's scratch, which starts with a block of sums. Each block of rows of `a`
    # has a slot there, for its count of non-zeros, its marks and, if it is paired, its copy.
    spare: int
    right: int
    slots: int
    slot_step: int
    copy_in_slot: int
    scratch_bytes: int
    # The addresses of kernels.
    pack: int
    dense: int
    skipping: int


class Product(NamedTuple):
    a: Matrix
    b: Matrix
    epilogue: Call
    #: With no epilogue, the sums go straight here. They may be added to what it holds.
    out: Matrix
    adds: int
    blocking: Blocking


@Kernel
def product(arguments: int, caller: int) -> None:
    whole_a, whole_b, epilogue, out, adds, blocking = read(arguments, Product)
    context = read(caller, KernelContext)
    share = share_of(whole_b.columns if blocking.by_columns else whole_a.rows, LANES, context)
    top, bottom = (0, whole_a.rows) if blocking.by_columns else (share.start, share.stop)
    first, last = (share.start, share.stop) if blocking.by_columns else (0, whole_b.columns)
    depth, paired, spare = whole_a.columns, blocking.paired, context.scratch + blocking.spare
    words = (depth + paired) >> paired
    packer, upcoming = Call(blocking.pack, 0), epilogue.arguments if blocking.prefetches else 0
    for j in range(first, last, blocking.block_columns):
        b = part(whole_b, 0, j, depth, min(blocking.block_columns, last - j))
        if blocking.packed:
            source, b = b, lay_out(context.scratch + blocking.right, words, b.columns)
            invoke(packer, Packing(source, b, paired, spare))
        slot = context.scratch + blocking.slots
        for i in range(top, bottom, _BLOCK_ROWS):
            a = part(whole_a, i, 0, min(_BLOCK_ROWS, bottom - i), depth)
            if paired:
                source, copy = a, slot + blocking.copy_in_slot
                a = lay_out(copy, a.rows, words) if a.column_step == 4 else transposed(lay_out(copy, words, a.rows))
                if j == first:
                    invoke(packer, Packing(transposed(source), transposed(a), paired, spare))
            nonzeros, marks = pointer(slot, np.int64), lay_out(slot + LINE, (words + 63) // 64 * 2, a.rows)
            if blocking.marked and j == first:
                nonzeros[0] = mark_nonzeros(a, marks)
            sums = part(out, i, j, a.rows, b.columns) if out.address else lay_out(context.scratch, a.rows, b.columns)
            skip = blocking.marked and skipping_pays(a, b, paired, nonzeros[0])
            operands = Operands(a, b, sums, adds, paired, marks, i, j)
            invoke(Call(blocking.skipping if skip else blocking.dense, upcoming), operands)
            if not out.address:
                invoke(epilogue, Block(sums, i, j, context))
            slot += blocking.slot_step if last - first > blocking.block_columns else 0  # else no slot is read twice


@lru_cache(1024)
def choose_blocking(rows: int, depth: int, columns: int, b_steps: tuple[int, int], paired: bool) -> Blocking:
    words, (row_step, column_step) = (depth + paired) >> paired, b_steps
    rereads_scattered_rows = rows > 16 and depth * row_step > 32_768 and row_step != pitch(columns)
    packed = paired or column_step != 4 or rereads_scattered_rows
    marked = columns > TILE_VECTORS * LANES and words >= 8
    by_columns = columns > rows

    vectors = -(-columns // LANES)
    widest = max(min(_PACKED_BYTES // (4 * words), _BLOCK_COLUMNS) // LANES // SKIP_VECTORS, 1) * SKIP_VECTORS
    block_columns = min(vectors, widest) * LANES

    spare = _BLOCK_ROWS * pitch(block_columns)
    right = spare + LANES * pitch(words)
    slots = right + packed * (words + LANES) * pitch(block_columns)
    copy = LINE + (words // 32 + 2) * pitch(_BLOCK_ROWS)
    slot = copy + paired * max(_BLOCK_ROWS * pitch(words), words * pitch(_BLOCK_ROWS))
    scratch = spare, right, slots, slot, copy, slots + slot * (1 + rows // _BLOCK_ROWS * (vectors > widest))
    choices = paired, packed, marked, 4 * rows * columns > _PREFETCH_BYTES, by_columns, block_columns
    return Blocking(*choices, *scratch, pack.address, dense.address, skipping.address)
