"""The operations on a batch of a CSR table."""

from typing import Any, NamedTuple

import numpy as np

from skdeep._backends.arguments import Matrix, Update
from skdeep._backends.arrays import pitch
from skdeep._backends.cpu.epilogues import Block, update_weights
from skdeep._backends.cpu.host import LANES
from skdeep._backends.cpu.instructions import broadcast, multiply_add
from skdeep._backends.cpu.kernels import Call, Kernel, invoke, pointer, read
from skdeep._backends.cpu.matrices import at, lay_out, load, prefetch_span, store, values
from skdeep._backends.cpu.thread_pool import KernelContext, share_of
from skdeep._backends.maths import inlined

#: Threads take turns at runs of this many columns, since a vocabulary may be sorted by frequency.
_RUN = 32


class Csr(NamedTuple):
    data: int
    indices: int
    indptr: int


@inlined
def _cells(table: Csr, context: KernelContext, i: int) -> Any:
    """The positions of the stored cells in row `i` of the batch."""
    starts, row = pointer(table.indptr, np.int64), pointer(context.order, np.int64)[i]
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
def densify(arguments: int, caller: int) -> None:
    call, context = read(arguments, Densify), read(caller, KernelContext)
    data, indices = pointer(call.table.data, np.float32), pointer(call.table.indices, np.int32)
    for i in share_of(call.out.rows, 1, context):
        _clear(call.out, i)
        for cell in _cells(call.table, context, i):
            values(call.out, i)[indices[cell]] = data[cell]


class SparseProduct(NamedTuple):
    table: Csr
    weights: Matrix
    epilogue: Call


@Kernel
def sparse_product(arguments: int, caller: int) -> None:
    call, context = read(arguments, SparseProduct), read(caller, KernelContext)
    data, indices = pointer(call.table.data, np.float32), pointer(call.table.indices, np.int32)
    sums = lay_out(context.scratch, 1, call.weights.columns)
    for i in share_of(context.batch_size, 1, context):
        _clear(sums, 0)
        cells = _cells(call.table, context, i)
        for cell in cells:
            prefetch_span(at(call.weights, indices[min(cell + 4, cells.stop - 1)], 0), sums.columns)
            _add_row(sums, data[cell], call.weights, indices[cell])
        invoke(call.epilogue, Block(sums, i, 0, context))


class SparseLearn(NamedTuple):
    table: Csr
    d: Matrix
    #: The address of an `Update`.
    update: int
    #: A zeroed int32 for each column of the table, kept between steps: how many it has missed.
    missed: Matrix


@Kernel
def sparse_learn(arguments: int, caller: int) -> None:
    """Update the weight rows that this batch read, and bring up to date those that the next will read.

    The other rows fall behind, and later take the steps that they missed while they sit in the
    cache. So the result is that of a dense batch, without a pass over all the weights at each step.
    """
    call, context = read(arguments, SparseLearn), read(caller, KernelContext)
    update = read(call.update, Update)
    data, indices = pointer(call.table.data, np.float32), pointer(call.table.indices, np.int32)
    missed, n_columns, width = pointer(call.missed.address, np.int32), call.missed.columns, call.d.columns
    sums, zeros = lay_out(context.scratch, 1, width), lay_out(context.scratch + pitch(width), 1, width)
    lists = context.scratch + 2 * pitch(width)
    due, heads = pointer(lists, np.int32), pointer(lists + 4 * n_columns, np.int32)
    wanted, chains = pointer(lists + 8 * n_columns, np.int32), lists + 12 * n_columns
    our_runs = range(_RUN * context.share, n_columns, _RUN * context.shares)
    _clear(zeros, 0)
    for run in our_runs:
        for column in range(run, min(run + _RUN, n_columns)):
            heads[column] = wanted[column] = 0

    # Chain each column's cells in row order, as (row, next link, value). Testing whose column it is would take longer.
    links, factors = pointer(chains, np.int32), pointer(chains, np.float32)
    link = 0
    for i in range(context.batch_size - 1, -1, -1):
        for cell in _cells(call.table, context, i):
            link, column = link + 3, indices[cell]
            links[link], links[link + 1], factors[link + 2] = i, heads[column], data[cell]
            heads[column] = link

    last_batch = context.remaining < context.batch_size  # a short one has a recording of its own
    for i in range(context.batch_size, context.batch_size if last_batch else 2 * context.batch_size):
        for cell in _cells(call.table, context, i):
            wanted[indices[cell]] = 1

    count = 0
    for run in our_runs:
        for column in range(run, min(run + _RUN, n_columns)):
            due[count] = column
            count += (heads[column] | wanted[column] | last_batch) != 0
            missed[column] += 1

    for index in range(count):
        column, soon = due[index], due[min(index + 2, count - 1)]
        for m in update.value, update.mean, update.square:
            prefetch_span(at(m, soon, 0), m.columns)
        link = heads[column]
        gradient = sums if link else zeros
        _clear(sums, 0)
        while link:
            _add_row(sums, factors[link + 2], call.d, links[link])
            link = links[link + 1]
        for steps_ago in range(missed[column] - 1, -1, -1):  # a row that this batch read has missed only this step
            update_weights(update, gradient, column * width, context, steps_ago)
        missed[column] = 0


def learn_scratch(cells: int, shape: tuple[int, int]) -> int:
    if 3 * (cells + 1) >= 2**31:  # the links are int32
        raise ValueError(f"A batch of this sparse table may hold {cells:,} values, too many. Lower batch_size.")
    return 2 * pitch(shape[1]) + 12 * shape[0] + 12 * (cells + 1)
