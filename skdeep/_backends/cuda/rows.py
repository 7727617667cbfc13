"""The light operations: moving a batch's rows, and their losses."""

import math

from skdeep._backends import maths
from skdeep._backends.arguments import Floats, Ints, Longs, Matrix, Normalise, RowLoss
from skdeep._backends.cuda.kernels import Kernel, KernelContext, load, position, store
from skdeep._backends.maths import ONE, ZERO, f32
from skdeep._backends.operations import MISSING


@Kernel
def gather(i: int, j: int, context: KernelContext, order: Longs, cells: Floats, out: Matrix) -> None:
    store(out, i, j, cells[order[position(context, i)] * out.columns + j])


@Kernel
def densify(
    i: int, j: int, context: KernelContext, order: Longs, data: Floats, indices: Ints, indptr: Longs, out: Matrix
) -> None:
    """Each cell looks for its column by bisection, so that none has to be cleared first."""
    row = order[position(context, i)]
    low, high = indptr[row], indptr[row + 1]
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if indices[middle] < j else (low, middle)
    store(out, i, j, data[low] if low < indptr[row + 1] and indices[low] == j else ZERO)


@Kernel
def scatter(i: int, j: int, context: KernelContext, x: Matrix, out: Matrix) -> None:
    store(out, position(context, i), j, load(x, i, j))


@Kernel
def normalise(i: int, column: int, context: KernelContext, call: Normalise) -> None:
    x, out, length = call
    squares = ZERO
    for j in range(x.columns):
        squares += load(x, i, j) * load(x, i, j)
    factor = maths.rescaling(squares, length)
    for j in range(x.columns):
        store(out, i, j, load(x, i, j) * factor)


@Kernel
def cell_loss(i: int, j: int, context: KernelContext, call: RowLoss) -> None:
    z, target, weights, delta, out, loss, option = call
    value, derivative = maths.cell_loss(loss, load(z, i, j), load(target, i, j), option)
    store(out, i, j, value * load(weights, i, 0))
    store(delta, i, j, derivative * load(weights, i, 0))


@Kernel
def softmax_loss(i: int, column: int, context: KernelContext, call: RowLoss) -> None:
    z, target, weights, delta, out, _, smoothing = call
    top, total, expected, label = load(z, i, 0), ZERO, ZERO, load(target, i, 0)
    weight = load(weights, i, 0) if label > MISSING else ZERO
    for j in range(z.columns):
        top = max(top, load(z, i, j))
    for j in range(z.columns):
        total += math.exp(load(z, i, j) - top)
    for j in range(z.columns):
        logit, wanted = load(z, i, j) - top, (f32(j) == label) * (ONE - smoothing) + smoothing / f32(z.columns)
        expected += wanted * logit
        store(delta, i, j, (math.exp(logit) / total - wanted) * weight)
    store(out, i, 0, (math.log(total) - expected) * weight)
