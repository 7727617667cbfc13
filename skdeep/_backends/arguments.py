"""The checked arguments of the operations, as the kernels of every back end read them."""

from typing import Annotated, Any, NamedTuple

from numba import types

from skdeep._backends.maths import inlined
from skdeep._backends.operations import Window

#: Addresses. A GPU kernel receives each as a pointer of the given type. A `type` statement would hide that from it.
Floats = Annotated[Any, types.CPointer(types.float32)]
Ints = Annotated[Any, types.CPointer(types.int32)]
Longs = Annotated[Any, types.CPointer(types.int64)]


class Matrix(NamedTuple):
    """32-bit values, with steps in bytes. A step of 0 repeats a row or a column. The default stands for no matrix."""

    address: Floats = 0
    rows: int = 0
    columns: int = 0
    row_step: int = 0
    column_step: int = 4


ABSENT = Matrix()


@inlined
def transposed(m: Matrix) -> Matrix:
    return Matrix(m.address, m.columns, m.rows, m.column_step, m.row_step)


class Activate(NamedTuple):
    """An `Epilogue`, and the matrix that it writes."""

    out: Matrix
    derivative: Matrix
    samples: Matrix
    bias: Matrix
    scale: Matrix
    activation: int
    distribution: int
    dropout: float
    #: How many of the step's calls drew random numbers before this one. It keys this one's.
    operation: int

    @property
    def only_adds_bias(self) -> bool:
        return not (self.activation or self.dropout or self.scale.rows or self.derivative.rows or self.samples.rows)


class Update(NamedTuple):
    """An optimiser's step, which is the epilogue of `learn`. The first three matrices are contiguous."""

    value: Matrix
    mean: Matrix
    square: Matrix
    plus: Matrix
    solver: int
    momentum: float
    decay: float
    rate_scale: float


class Normalise(NamedTuple):
    x: Matrix
    out: Matrix
    length: float


class GroupSoftmax(NamedTuple):
    z: Matrix
    means: Matrix
    samples: Matrix
    #: The first column of each group, and then the end of the last.
    bounds: Longs
    n_groups: int
    operation: int


class LogPartitionChange(NamedTuple):
    z: Matrix
    amounts: Matrix
    directions: Matrix
    out: Matrix
    distribution: int


class SlidingWindow(NamedTuple):
    """The arguments of `unfold`, `fold`, `pool` and `unpool`. For the first two, the pixels are patches."""

    images: Matrix
    pixels: Matrix
    switches: Matrix
    window: Window


class Shift(NamedTuple):
    images: Matrix
    out: Matrix
    window: Window
    flip: int
    operation: int


class PiecewiseLinear(NamedTuple):
    x: Matrix
    pieces: Matrix
    out: Matrix


class Embedding(NamedTuple):
    x: Matrix
    waves: Matrix
    #: The embedding's output, or its error signal.
    y: Matrix
    #: Receives the gradient of `waves`.
    gradient: Matrix


class RowLoss(NamedTuple):
    z: Matrix
    target: Matrix
    weights: Matrix
    delta: Matrix
    out: Matrix
    loss: int
    option: float
