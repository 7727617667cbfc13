"""The light operations, which work a row at a time."""

import math
from typing import NamedTuple

import numpy as np

from skdeep.backends import maths
from skdeep.backends.cpu.endings import Block
from skdeep.backends.cpu.host import LANES
from skdeep.backends.cpu.instructions import broadcast, count_from, largest_lane, pad, sum_of_lanes
from skdeep.backends.cpu.kernels import Call, Kernel, invoke, pointer, read
from skdeep.backends.cpu.matrices import Matrix, at, load, part, prefetch_span, store, values
from skdeep.backends.cpu.team import Turn, share_of
from skdeep.backends.maths import inlined
from skdeep.backends.operations import Loss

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
def gather(arguments: int, context: int) -> None:
    call, turn = read(arguments, Copy), read(context, Turn)
    order, ahead = pointer(turn.order, np.int64), min(_VALUES_AHEAD // call.source.columns + 1, 16)
    first, last = share_of(call.out.rows, 1, turn)
    for i in range(first, last):
        if i + ahead < turn.batch_size + turn.remaining:  # shuffled rows defeat the processor's own guess
            prefetch_span(at(call.source, order[i + ahead], 0), min(call.source.columns, _VALUES_AHEAD))
        _copy_row(call, order[i], i)


@Kernel
def scatter(arguments: int, context: int) -> None:
    call, turn = read(arguments, Copy), read(context, Turn)
    first, last = share_of(call.source.rows, 1, turn)
    for i in range(first, last):
        _copy_row(call, i, turn.position + i)


class Apply(NamedTuple):
    x: Matrix
    ending: Call


@Kernel
def apply(arguments: int, context: int) -> None:
    """An ending with no product before it."""
    call, turn = read(arguments, Apply), read(context, Turn)
    first, last = share_of(call.x.rows, 1, turn)
    invoke(call.ending, Block(part(call.x, first, 0, last - first, call.x.columns), first, 0, turn))


class Compare(NamedTuple):
    z: Matrix
    target: Matrix
    weights: Matrix
    delta: Matrix
    out: Matrix
    loss: int
    option: float


@inlined
def _softmax_row(call: Compare, i: int, weight: float) -> float:
    z, classes = call.z, call.z.columns
    tops = broadcast(np.float32(-np.inf))
    for j in range(0, classes, LANES):
        tops = max(tops, pad(load(z, i, j), classes - j, -np.inf))
    top = largest_lane(tops)
    totals = broadcast(np.float32(0))
    for j in range(0, classes, LANES):
        totals += pad(math.exp(load(z, i, j) - top), classes - j, 0)
    total, label = sum_of_lanes(totals), values(call.target, i)[0]
    expected = broadcast(np.float32(0))
    for j in range(0, classes, LANES):
        logits = load(z, i, j) - top
        target = (float(count_from(j)) == label) * (1 - call.option) + call.option / classes
        expected += pad(target * logits, classes - j, 0)
        store(call.delta, i, j, (math.exp(logits) / total - target) * weight)
    return math.log(total) - sum_of_lanes(expected)


@inlined
def _independent_row(call: Compare, i: int, weight: float) -> float:
    totals = broadcast(np.float32(0))
    for j in range(0, call.z.columns, LANES):
        losses, slopes = maths.cell_loss(call.loss, load(call.z, i, j), load(call.target, i, j), call.option)
        totals += pad(losses, call.z.columns - j, 0)
        store(call.delta, i, j, slopes * weight)
    return sum_of_lanes(totals)


@Kernel
def compare(arguments: int, context: int) -> None:
    call, turn = read(arguments, Compare), read(context, Turn)
    first, last = share_of(call.z.rows, 1, turn)
    for i in range(first, last):
        weight = values(call.weights, i)[0]
        loss = _softmax_row(call, i, weight) if call.loss == Loss.SOFTMAX else _independent_row(call, i, weight)
        values(call.out, i)[0] = weight * loss
