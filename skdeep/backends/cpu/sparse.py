"""The operations on a batch of a CSR table."""

from typing import Any, NamedTuple

import numpy as np

from skdeep.backends.cpu.endings import Block, Descend, descend_along
from skdeep.backends.cpu.host import LANES
from skdeep.backends.cpu.instructions import broadcast, multiply_add
from skdeep.backends.cpu.kernels import Call, Kernel, invoke, pointer, read
from skdeep.backends.cpu.matrices import Matrix, at, lay_out, load, pitch, prefetch_span, store, values
from skdeep.backends.cpu.team import Turn, share_of
from skdeep.backends.maths import inlined

#: Threads take turns at runs of this many columns, since a vocabulary may be sorted by frequency.
_RUN = 32


class Csr(NamedTuple):
    data: int
    indices: int
    indptr: int


@inlined
def _cells(table: Csr, turn: Turn, i: int) -> Any:
    """The positions of the stored cells in row `i` of the batch."""
    starts, row = pointer(table.indptr, np.int64), pointer(turn.order, np.int64)[i]
    return range(starts[row], starts[row + 1])


@inlined
def _clear(m: Matrix, row: int) -> None:
    for j in range(0, m.columns, LANES):
        store(m, row, j, broadcast(np.float32(0)))


@inlined
def _add_row(sums: Matrix, factor: float, m: Matrix, row: int) -> None:
    for j in range(0, m.columns, LANES):
        store(sums, 0, j, multiply_add(broadcast(factor), load(m, row, j), load(sums, 0, j)))


class Densify(NamedTuple):
    table: Csr
    out: Matrix


@Kernel
def densify(arguments: int, context: int) -> None:
    call, turn = read(arguments, Densify), read(context, Turn)
    data, indices = pointer(call.table.data, np.float32), pointer(call.table.indices, np.int32)
    first, last = share_of(call.out.rows, 1, turn)
    for i in range(first, last):
        _clear(call.out, i)
        for cell in _cells(call.table, turn, i):
            values(call.out, i)[indices[cell]] = data[cell]


class SparseProduct(NamedTuple):
    table: Csr
    weights: Matrix
    ending: Call


@Kernel
def sparse_product(arguments: int, context: int) -> None:
    call, turn = read(arguments, SparseProduct), read(context, Turn)
    data, indices = pointer(call.table.data, np.float32), pointer(call.table.indices, np.int32)
    sums = lay_out(turn.scratch, 1, call.weights.columns)
    first, last = share_of(turn.batch_size, 1, turn)
    for i in range(first, last):
        _clear(sums, 0)
        cells = _cells(call.table, turn, i)
        for cell in cells:
            prefetch_span(at(call.weights, indices[min(cell + 4, cells.stop - 1)], 0), sums.columns)
            _add_row(sums, data[cell], call.weights, indices[cell])
        invoke(call.ending, Block(sums, i, 0, turn))


class SparseLearn(NamedTuple):
    table: Csr
    d: Matrix
    #: The address of a `Descend`.
    descend: int
    #: Three zeroed int32 for each column of the table, which last between steps.
    notes: Matrix


@inlined
def _is_ours(column: int, turn: Turn) -> bool:
    return np.uint32(column // _RUN) % np.uint32(turn.shares) == turn.share


@Kernel
def sparse_learn(arguments: int, context: int) -> None:
    """Update the weight rows that this batch read, and bring up to date those that the next will read.

    The other rows fall behind, and later take the steps that they missed while they sit in the
    cache. So the result is that of a dense batch, without a pass over all the weights at each step.
    """
    call, turn = read(arguments, SparseLearn), read(context, Turn)
    descend = read(call.descend, Descend)
    data, indices = pointer(call.table.data, np.float32), pointer(call.table.indices, np.int32)
    heads, missed = pointer(at(call.notes, 0, 0), np.int32), pointer(at(call.notes, 1, 0), np.int32)
    wanted = pointer(at(call.notes, 2, 0), np.int32)
    width = call.d.columns
    sums, zeros = lay_out(turn.scratch, 1, width), lay_out(turn.scratch + pitch(width), 1, width)
    due = pointer(turn.scratch + 2 * pitch(width), np.int32)
    _clear(zeros, 0)

    # Chain each column's cells in row order, as (row, next link, value).
    chains = turn.scratch + 2 * pitch(width) + 4 * call.notes.columns
    links, factors = pointer(chains, np.int32), pointer(chains, np.float32)
    link = 0
    for i in range(turn.batch_size - 1, -1, -1):
        for cell in _cells(call.table, turn, i):
            column = indices[cell]
            if _is_ours(column, turn):
                link += 3
                links[link], links[link + 1], factors[link + 2] = i, heads[column], data[cell]
                heads[column] = link

    last_batch = turn.remaining < turn.batch_size  # a short one has a recording of its own
    for i in range(turn.batch_size, turn.batch_size if last_batch else 2 * turn.batch_size):
        for cell in _cells(call.table, turn, i):
            if _is_ours(indices[cell], turn):
                wanted[indices[cell]] = 1

    count = 0
    for run in range(_RUN * turn.share, call.notes.columns, _RUN * turn.shares):
        for column in range(run, min(run + _RUN, call.notes.columns)):
            due[count] = column
            count += (heads[column] | wanted[column] | last_batch) != 0
            missed[column] += 1

    for index in range(count):
        column, soon = due[index], due[min(index + 2, count - 1)]
        for m in descend.value, descend.mean, descend.square:
            prefetch_span(at(m, soon, 0), m.columns)
        link = heads[column]
        gradient = sums if link else zeros
        _clear(sums, 0)
        while link:
            _add_row(sums, factors[link + 2], call.d, links[link])
            link = links[link + 1]
        for steps_ago in range(missed[column] - 1, -1, -1):  # a row that this batch read has missed only this step
            descend_along(descend, gradient, column * width, turn, steps_ago)
        heads[column] = wanted[column] = missed[column] = 0


def learn_scratch(cells: int, shape: tuple[int, int]) -> int:
    if 3 * (cells + 1) >= 2**31:  # the links are int32
        raise ValueError(f"A batch of this sparse table may hold {cells:,} values, too many. Lower batch_size.")
    return 2 * pitch(shape[1]) + 4 * shape[0] + 12 * (cells + 1)
