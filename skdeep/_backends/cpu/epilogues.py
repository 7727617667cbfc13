"""What a product does with each block of its sums: activate them, or update a parameter by them."""

from typing import NamedTuple

import numpy as np

from skdeep._backends import maths
from skdeep._backends.arguments import Activate, Matrix, Update
from skdeep._backends.cpu.host import LANES
from skdeep._backends.cpu.instructions import broadcast, count_from, load_whole, store_whole
from skdeep._backends.cpu.kernels import Kernel, pointer, read
from skdeep._backends.cpu.matrices import at, lay_out, load, part, store, values
from skdeep._backends.cpu.thread_pool import KernelContext, random_key
from skdeep._backends.maths import CORRECTIONS, inlined
from skdeep._backends.operations import Activation, Distribution, Solver


class Block(NamedTuple):
    """An epilogue's context: some sums, and where they lie in the whole product."""

    sums: Matrix
    row: int
    column: int
    context: KernelContext


@inlined
def _under(block: Block, m: Matrix) -> Matrix:
    """The part of `m` that a block covers. With one width for all of them, LLVM tests for the edge once."""
    return Matrix(at(m, block.row, block.column), block.sums.rows, block.sums.columns, m.row_step, m.column_step)


@inlined
def _activate(call: Activate, block: Block, activation: int, random: bool) -> None:
    sums, out, bias = block.sums, _under(block, call.out), _under(block, call.bias)
    scale, derivative, samples = _under(block, call.scale), _under(block, call.derivative), _under(block, call.samples)
    survivor_scale = 1 / (1 - call.dropout)
    for i in range(sums.rows):
        key = random_key(block.context, call.operation, block.row + i)
        for j in range(0, sums.columns, LANES):
            z = load(sums, i, j) + load(bias, i, j) if call.bias.address else load(sums, i, j)
            y, dy = maths.activate(activation, z)
            if random and call.dropout:
                kept = (maths.uniform(key, count_from(block.column + j)) > call.dropout) * survivor_scale
                y, dy = y * kept, dy * kept
            if call.derivative.address:
                store(derivative, i, j, dy)
            if call.scale.address:
                store(out, i, j, y * (load(scale, i, j) if scale.column_step else broadcast(values(scale, i)[0])))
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
def activate(arguments: int, caller: int) -> None:
    call, block = read(arguments, Activate), read(caller, Block)
    # The cheapest epilogues get loops of their own, where the general one's branches would cost more than their sums.
    if call.dropout or call.samples.address or call.activation > Activation.RELU:
        _activate(call, block, call.activation, np.bool_(True))
    else:
        _activate(call, block, call.activation & 1, np.bool_(False))


@inlined
def update_weights(call: Update, gradient: Matrix, first: int, context: KernelContext, steps_ago: int) -> None:
    """Take one step's update of the weights from number `first` on, given a row of their summed gradients."""
    rate = pointer(context.rate, np.float32)[-steps_ago] * np.float32(call.rate_scale)
    kept, per_row, n = np.float32(1 - rate * call.decay), np.float32(1 / context.batch_size), gradient.columns
    value = lay_out(call.value.address + 4 * first, 1, n)
    means, squares = lay_out(call.mean.address + 4 * first, 1, n), lay_out(call.square.address + 4 * first, 1, n)
    if call.solver == Solver.ADAM:
        rate *= CORRECTIONS[min(context.step - steps_ago, len(CORRECTIONS) - 1)]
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
def update(arguments: int, caller: int) -> None:
    call, block = read(arguments, Update), read(caller, Block)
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
        first = (block.row + i) * width + block.column
        update_weights(call, part(sums, i, 0, 1, sums.columns), first, block.context, 0)
