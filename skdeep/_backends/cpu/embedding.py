"""The embeddings of numeric columns. A vector's lanes are neighbouring columns."""

import math

import numpy as np

from skdeep._backends.arguments import Embedding, Matrix, PiecewiseLinear
from skdeep._backends.cpu.host import LANES
from skdeep._backends.cpu.instructions import broadcast
from skdeep._backends.cpu.kernels import Kernel, read
from skdeep._backends.cpu.matrices import load, part, store
from skdeep._backends.cpu.thread_pool import KernelContext, share_of
from skdeep._backends.maths import Real, inlined, ramp
from skdeep._backends.operations import WAVES


@Kernel
def piecewise_linear(arguments: int, caller: int) -> None:
    (source, pieces, out), context = read(arguments, PiecewiseLinear), read(caller, KernelContext)
    for i in share_of(source.rows, 1, context):
        for j in range(0, source.columns, LANES):
            x, total = load(source, i, j), load(pieces, 0, j)
            for k in range(1, pieces.rows, 3):
                total += ramp(x, load(pieces, k, j), load(pieces, k + 1, j), load(pieces, k + 2, j))
            store(out, i, j, total)


@inlined
def _blocks(call: Embedding) -> tuple[Matrix, Matrix, Matrix, Matrix]:
    """The EMBEDDING_SIZE blocks of `y`. Spelling them out keeps their sums in registers."""
    y, first, n = call.y, call.x.columns, call.waves.columns
    a, b = part(y, 0, first, y.rows, n), part(y, 0, first + n, y.rows, n)
    return a, b, part(y, 0, first + 2 * n, y.rows, n), part(y, 0, first + 3 * n, y.rows, n)


@inlined
def _wave(waves: Matrix, k: int, j: int) -> tuple[Real, Real, Real, Real, Real, Real]:
    """The frequency, the phase and the four amplitudes of wave `k`, for the columns from `j` on."""
    a, b = load(waves, 2 * WAVES + k, j), load(waves, 3 * WAVES + k, j)
    c, d = load(waves, 4 * WAVES + k, j), load(waves, 5 * WAVES + k, j)
    return load(waves, k, j), load(waves, WAVES + k, j), a, b, c, d


@Kernel
def periodic_embedding(arguments: int, caller: int) -> None:
    call, context = read(arguments, Embedding), read(caller, KernelContext)
    blocks = _blocks(call)
    for i in share_of(call.x.rows, 1, context):
        for j in range(0, call.x.columns, LANES):
            store(call.y, i, j, load(call.x, i, j))
        for j in range(0, call.waves.columns, LANES):
            x = load(call.x, i, j)
            sum_a = sum_b = sum_c = sum_d = broadcast(np.float32(0))
            for k in range(WAVES):
                frequency, phase, a, b, c, d = _wave(call.waves, k, j)
                wave = math.cos(math.tau * (frequency * x + phase))
                sum_a, sum_b, sum_c, sum_d = sum_a + a * wave, sum_b + b * wave, sum_c + c * wave, sum_d + d * wave
            for block, total in enumerate((sum_a, sum_b, sum_c, sum_d)):
                store(blocks[block], i, j, total)


@Kernel
def embedding_gradient(arguments: int, caller: int) -> None:
    call, context = read(arguments, Embedding), read(caller, KernelContext)
    blocks = _blocks(call)
    for j in share_of(call.waves.columns, LANES, context):
        for k in range(WAVES):
            frequency, phase, a, b, c, d = _wave(call.waves, k, j)
            by_frequency = by_phase = by_a = by_b = by_c = by_d = broadcast(np.float32(0))
            for i in range(call.x.rows):
                x = load(call.x, i, j)
                d_a, d_b = load(blocks[0], i, j), load(blocks[1], i, j)
                d_c, d_d = load(blocks[2], i, j), load(blocks[3], i, j)
                angle = math.tau * (frequency * x + phase)
                wave = math.cos(angle)
                by_a, by_b, by_c, by_d = by_a + d_a * wave, by_b + d_b * wave, by_c + d_c * wave, by_d + d_d * wave
                gradient = math.tau * math.cos(angle + math.tau / 4) * (a * d_a + b * d_b + c * d_c + d * d_d)
                by_frequency, by_phase = by_frequency + gradient * x, by_phase + gradient
            for kind, total in enumerate((by_frequency, by_phase, by_a, by_b, by_c, by_d)):
                store(call.gradient, kind * WAVES + k, j, total)
