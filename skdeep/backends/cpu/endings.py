"""What a product does with each block of its sums: activate them, or descend along them."""

from typing import NamedTuple

import numpy as np

from skdeep.backends import maths
from skdeep.backends.cpu.host import LANES
from skdeep.backends.cpu.instructions import count_from
from skdeep.backends.cpu.kernels import Kernel, pointer, read
from skdeep.backends.cpu.matrices import Matrix, load, store, values
from skdeep.backends.cpu.team import Turn
from skdeep.backends.maths import CORRECTIONS, Real, inlined
from skdeep.backends.operations import Distribution, Solver


class Block(NamedTuple):
    """An ending's context: some sums, and where they lie in the whole product."""

    sums: Matrix
    row: int
    column: int
    turn: Turn


class Activate(NamedTuple):
    out: Matrix
    bias: Matrix
    gain: Matrix
    slopes: Matrix
    samples: Matrix
    activation: int
    distribution: int
    dropout: float
    #: This call's number within the step, which keys its random numbers.
    operation: int


@Kernel
def activate(arguments: int, context: int) -> None:
    call, block = read(arguments, Activate), read(context, Block)
    stream = maths.mix(maths.mix(block.turn.seed, block.turn.step), call.operation)
    survivor_gain = 1 / (1 - call.dropout)
    for i in range(block.sums.rows):
        row = block.row + i
        key = maths.mix(stream, row)
        for j in range(0, block.sums.columns, LANES):
            column = block.column + j
            z = load(block.sums, i, j)
            if call.bias.address:
                z += load(call.bias, 0, column)
            y, slope = maths.activate(call.activation, z)
            if call.dropout:
                kept = (maths.uniform(key, count_from(column)) > call.dropout) * survivor_gain
                y, slope = y * kept, slope * kept
            if call.slopes.address:
                store(call.slopes, row, column, slope)
            if call.gain.columns == 1:
                gained = y * values(call.gain, row)[0]
            else:
                gained = y * load(call.gain, row, column) if call.gain.address else y
            store(call.out, row, column, gained)
            if call.samples.address:
                if call.distribution == Distribution.BERNOULLI:
                    state = y > maths.uniform(maths.mix(key, 1), count_from(column))
                else:
                    state = y + maths.normal(maths.mix(key, 1), count_from(column))
                store(call.samples, row, column, state)


class Descend(NamedTuple):
    value: Matrix
    mean: Matrix
    square: Matrix
    plus: Matrix
    solver: int
    momentum: float
    decay: float


@inlined
def rates(call: Descend, turn: Turn, steps_ago: int) -> tuple[float, float]:
    """The size of a recent step, and the share of each weight that decay left in it."""
    rate = pointer(turn.rate, np.float32)[-steps_ago]
    size = rate * CORRECTIONS[min(turn.step - steps_ago, len(CORRECTIONS) - 1)] if call.solver == Solver.ADAM else rate
    return size, np.float32(1 - rate * call.decay)


@inlined
def descend_vector(call: Descend, row: int, column: int, gradient: Real, size: float, kept: float) -> None:
    if call.solver == Solver.ADAM:
        mean, square, direction = maths.adam(load(call.mean, row, column), load(call.square, row, column), gradient)
        store(call.mean, row, column, mean)
        store(call.square, row, column, square)
    elif call.mean.address:
        direction = call.momentum * load(call.mean, row, column) + gradient
        store(call.mean, row, column, direction)
    else:
        direction = gradient
    store(call.value, row, column, kept * load(call.value, row, column) - size * direction)


@Kernel
def descend(arguments: int, context: int) -> None:
    call, block = read(arguments, Descend), read(context, Block)
    size, kept = rates(call, block.turn, 0)
    per_row = 1 / block.turn.batch_size
    for i in range(block.sums.rows):
        for j in range(0, block.sums.columns, LANES):
            row, column = block.row + i, block.column + j
            gradient = load(block.sums, i, j)
            if call.plus.address:
                gradient += load(call.plus, row, column)
            descend_vector(call, row, column, gradient * per_row, size, kept)
