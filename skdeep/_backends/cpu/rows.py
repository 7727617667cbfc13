"""The light operations, which work a row at a time: copies, epilogues with no product, and losses."""

import math
from typing import NamedTuple

import numpy as np

from skdeep._backends import maths
from skdeep._backends.arguments import Matrix, Normalise, RowLoss, Update
from skdeep._backends.cpu.epilogues import Block, update_weights
from skdeep._backends.cpu.host import LANES
from skdeep._backends.cpu.instructions import broadcast, count_from, largest_lane, pad, sum_of_lanes
from skdeep._backends.cpu.kernels import Call, Kernel, invoke, pointer, read
from skdeep._backends.cpu.matrices import at, load, part, prefetch_span, store, values
from skdeep._backends.cpu.thread_pool import KernelContext, share_of
from skdeep._backends.maths import inlined
from skdeep._backends.operations import MISSING, Loss

_VALUES_AHEAD = 1024


class Copy(NamedTuple):
    source: Matrix
    out: Matrix


@inlined
def _copy_row(call: Copy, source_row: int, out_row: int) -> None:
    if call.out.columns == 1:
        values(call.out, out_row)[0] = values(call.source, source_row)[0]
        return
    for j in range(0, call.out.columns, LANES):
        store(call.out, out_row, j, load(call.source, source_row, j))


@Kernel
def gather(arguments: int, caller: int) -> None:
    call, context = read(arguments, Copy), read(caller, KernelContext)
    order, ahead = pointer(context.order, np.int64), min(_VALUES_AHEAD // call.source.columns + 1, 16)
    for i in share_of(call.out.rows, 1, context):
        if i + ahead < context.batch_size + context.remaining:  # shuffled rows defeat the processor's own guess
            prefetch_span(at(call.source, order[i + ahead], 0), min(call.source.columns, _VALUES_AHEAD))
        _copy_row(call, order[i], i)


@Kernel
def scatter(arguments: int, caller: int) -> None:
    call, context = read(arguments, Copy), read(caller, KernelContext)
    for i in share_of(call.source.rows, 1, context):
        _copy_row(call, i, context.position + i)


class Apply(NamedTuple):
    x: Matrix
    epilogue: Call


@Kernel
def apply(arguments: int, caller: int) -> None:
    """Run an epilogue on a matrix, with no product before it."""
    call, context = read(arguments, Apply), read(caller, KernelContext)
    rows = share_of(call.x.rows, 1, context)
    invoke(call.epilogue, Block(part(call.x, rows.start, 0, len(rows), call.x.columns), rows.start, 0, context))


@Kernel
def update(arguments: int, caller: int) -> None:
    """Take an optimiser's step on a given gradient, which is left unchanged."""
    (gradient, epilogue), context = read(arguments, Apply), read(caller, KernelContext)
    call = read(epilogue.arguments, Update)
    for i in share_of(gradient.rows, 1, context):
        update_weights(call, part(gradient, i, 0, 1, gradient.columns), i * gradient.columns, context, 0)


@Kernel
def normalise(arguments: int, caller: int) -> None:
    (x, out, length), context = read(arguments, Normalise), read(caller, KernelContext)
    for i in share_of(x.rows, 1, context):
        squares = broadcast(np.float32(0))
        for j in range(0, x.columns, LANES):
            squares += pad(load(x, i, j) * load(x, i, j), x.columns - j, 0)
        factor = np.float32(maths.rescaling(sum_of_lanes(squares), length))
        for j in range(0, x.columns, LANES):
            store(out, i, j, load(x, i, j) * factor)


@inlined
def _softmax_row(call: RowLoss, i: int, weight: float) -> float:
    z, classes, label = call.z, call.z.columns, values(call.target, i)[0]
    is_known = np.float32(label > MISSING)
    tops = broadcast(np.float32(-np.inf))
    for j in range(0, classes, LANES):
        tops = max(tops, pad(load(z, i, j), classes - j, -np.inf))
    top = largest_lane(tops)
    totals = broadcast(np.float32(0))
    for j in range(0, classes, LANES):
        totals += pad(math.exp(load(z, i, j) - top), classes - j, 0)
    total = sum_of_lanes(totals)
    expected = broadcast(np.float32(0))
    for j in range(0, classes, LANES):
        logits = load(z, i, j) - top
        target = (float(count_from(j)) == label) * (1 - call.option) + call.option / classes
        expected += pad(target * logits, classes - j, 0)
        store(call.delta, i, j, (math.exp(logits) / total - target) * (weight * is_known))
    return (math.log(total) - sum_of_lanes(expected)) * is_known


@inlined
def _independent_row(call: RowLoss, i: int, weight: float) -> float:
    totals = broadcast(np.float32(0))
    for j in range(0, call.z.columns, LANES):
        losses, derivative = maths.cell_loss(call.loss, load(call.z, i, j), load(call.target, i, j), call.option)
        totals += pad(losses, call.z.columns - j, 0)
        store(call.delta, i, j, derivative * weight)
    return sum_of_lanes(totals)


@Kernel
def row_loss(arguments: int, caller: int) -> None:
    call, context = read(arguments, RowLoss), read(caller, KernelContext)
    for i in share_of(call.z.rows, 1, context):
        weight = values(call.weights, i)[0]
        loss = _softmax_row(call, i, weight) if call.loss == Loss.SOFTMAX else _independent_row(call, i, weight)
        values(call.out, i)[0] = weight * loss
