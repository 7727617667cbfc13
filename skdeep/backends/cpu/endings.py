"""What a product does with each block of its sums: activate them, or descend along them."""

from typing import NamedTuple

import numpy as np

from skdeep.backends import maths
from skdeep.backends.cpu.host import LANES
from skdeep.backends.cpu.instructions import broadcast, count_from, load_whole, store_whole
from skdeep.backends.cpu.kernels import Kernel, pointer, read
from skdeep.backends.cpu.matrices import Matrix, at, lay_out, load, part, store, values
from skdeep.backends.cpu.team import Turn, random_key
from skdeep.backends.maths import CORRECTIONS, inlined
from skdeep.backends.operations import Activation, Distribution, Solver


class Block(NamedTuple):
    """An ending's context: some sums, and where they lie in the whole product."""

    sums: Matrix
    row: int
    column: int
    turn: Turn


class Activate(NamedTuple):
    out: Matrix
    slopes: Matrix
    samples: Matrix
    #: A step of 0 repeats a row or a column.
    bias: Matrix
    gain: Matrix
    activation: int
    distribution: int
    dropout: float
    #: How many of the step's calls drew random numbers before this one. It keys this one's.
    operation: int


@inlined
def _under(block: Block, m: Matrix) -> Matrix:
    """The part of `m` that a block covers. With one width for all of them, LLVM tests for the edge once."""
    return Matrix(at(m, block.row, block.column), block.sums.rows, block.sums.columns, m.row_step, m.column_step)


@inlined
def _activate(call: Activate, block: Block, activation: int, random: bool) -> None:
    sums, out, bias = block.sums, _under(block, call.out), _under(block, call.bias)
    gain, slopes, samples = _under(block, call.gain), _under(block, call.slopes), _under(block, call.samples)
    survivor_gain = 1 / (1 - call.dropout)
    for i in range(sums.rows):
        key = random_key(block.turn, call.operation, block.row + i)
        for j in range(0, sums.columns, LANES):
            z = load(sums, i, j) + load(bias, i, j) if call.bias.address else load(sums, i, j)
            y, slope = maths.activate(activation, z)
            if random and call.dropout:
                kept = (maths.uniform(key, count_from(block.column + j)) > call.dropout) * survivor_gain
                y, slope = y * kept, slope * kept
            if call.slopes.address:
                store(slopes, i, j, slope)
            if call.gain.address:
                store(out, i, j, y * (load(gain, i, j) if gain.column_step else broadcast(values(gain, i)[0])))
            else:
                store(out, i, j, y)
            if random and call.samples.address:
                if call.distribution == Distribution.BERNOULLI:
                    state = y > maths.uniform(maths.mix(key, 1), count_from(block.column + j))
                elif call.distribution == Distribution.GAUSSIAN:
                    state = y + maths.normal(maths.mix(key, 1), count_from(block.column + j))
                else:
                    state = maths.positive_normal(z, maths.uniform(maths.mix(key, 1), count_from(block.column + j)))
                store(samples, i, j, state)


@Kernel
def activate(arguments: int, context: int) -> None:
    call, block = read(arguments, Activate), read(context, Block)
    # The cheapest endings get loops of their own, where the general one's branches would cost more than their sums.
    if call.dropout or call.samples.address or call.activation > Activation.RELU:
        _activate(call, block, call.activation, np.bool_(True))
    else:
        _activate(call, block, call.activation & 1, np.bool_(False))


class Descend(NamedTuple):
    #: These three are contiguous.
    value: Matrix
    mean: Matrix
    square: Matrix
    plus: Matrix
    solver: int
    momentum: float
    decay: float
    pace: float


@inlined
def descend_along(call: Descend, gradient: Matrix, first: int, turn: Turn, steps_ago: int) -> None:
    """Take one step's update of the weights from number `first` on, given a row of their summed gradients."""
    rate = pointer(turn.rate, np.float32)[-steps_ago] * np.float32(call.pace)
    kept, per_row, n = np.float32(1 - rate * call.decay), np.float32(1 / turn.batch_size), gradient.columns
    value = lay_out(call.value.address + 4 * first, 1, n)
    means, squares = lay_out(call.mean.address + 4 * first, 1, n), lay_out(call.square.address + 4 * first, 1, n)
    if call.solver == Solver.ADAM:
        rate *= CORRECTIONS[min(turn.step - steps_ago, len(CORRECTIONS) - 1)]
        for j in range(0, n, LANES):
            mean, square, direction = maths.adam(load(means, 0, j), load(squares, 0, j), load(gradient, 0, j) * per_row)
            store(value, 0, j, kept * load(value, 0, j) - rate * direction)
            store(means, 0, j, mean)
            store(squares, 0, j, square)
    else:
        for j in range(0, n, LANES):
            direction = load(gradient, 0, j) * per_row
            if call.mean.address:
                direction += call.momentum * load(means, 0, j)
                store(means, 0, j, direction)
            store(value, 0, j, kept * load(value, 0, j) - rate * direction)


@Kernel
def descend(arguments: int, context: int) -> None:
    call, block = read(arguments, Descend), read(context, Block)
    sums, plus, width = block.sums, _under(block, call.plus), call.value.columns
    if call.plus.address:
        for i in range(sums.rows):
            for j in range(0, sums.columns, LANES):
                store(sums, i, j, load(sums, i, j) + load(plus, i, j))
    if sums.columns == width and width % LANES:  # whole ragged rows are much faster as one long row
        for i in range(1, sums.rows):
            for j in range(0, width, LANES):
                store_whole(sums.address + 4 * (i * width + j), load_whole(at(sums, i, j)))
        sums = lay_out(sums.address, 1, sums.rows * width)
    for i in range(sums.rows):
        descend_along(call, part(sums, i, 0, 1, sums.columns), (block.row + i) * width + block.column, block.turn, 0)
