"""The embeddings of numeric columns."""

import math

from skdeep._backends.arguments import Embedding, Matrix, PiecewiseLinear
from skdeep._backends.cuda.kernels import Kernel, KernelContext, load, store
from skdeep._backends.maths import ZERO, Real, f32, inlined, ramp
from skdeep._backends.operations import EMBEDDING_SIZE, WAVES

_TAU = f32(math.tau)


@Kernel
def piecewise_linear(i: int, j: int, context: KernelContext, call: PiecewiseLinear) -> None:
    source, pieces, out = call
    x, total = load(source, i, j), load(pieces, 0, j)
    for k in range(1, pieces.rows, 3):
        total += ramp(x, load(pieces, k, j), load(pieces, k + 1, j), load(pieces, k + 2, j))
    store(out, i, j, total)


@inlined
def _angle(waves: Matrix, k: int, j: int, x: Real) -> Real:
    return _TAU * (load(waves, k, j) * x + load(waves, WAVES + k, j))


@Kernel
def periodic_embedding(i: int, column: int, context: KernelContext, call: Embedding) -> None:
    x, waves, out, _ = call
    if column < x.columns:
        store(out, i, column, load(x, i, column))
        return
    block, j, total = (column - x.columns) // waves.columns, (column - x.columns) % waves.columns, ZERO
    for k in range(WAVES):
        total += load(waves, (2 + block) * WAVES + k, j) * math.cos(_angle(waves, k, j, load(x, i, j)))
    store(out, i, column, total)


@Kernel
def embedding_gradient(row: int, j: int, context: KernelContext, call: Embedding) -> None:
    """The batch's summed gradient of one frequency, phase or amplitude."""
    x, waves, d, out = call
    kind, k, total = row // WAVES, row % WAVES, ZERO
    for i in range(x.rows):
        angle = _angle(waves, k, j, load(x, i, j))
        if kind >= 2:
            total += load(d, i, x.columns + (kind - 2) * waves.columns + j) * math.cos(angle)
        else:
            by_wave = ZERO
            for block in range(EMBEDDING_SIZE):
                by_wave += load(waves, (2 + block) * WAVES + k, j) * load(d, i, x.columns + block * waves.columns + j)
            by_phase = -_TAU * math.sin(angle) * by_wave
            total += by_phase if kind else by_phase * load(x, i, j)
    store(out, row, j, total)
