"""What a kernel is: a function of one cell, which a grid of threads calls for every cell of a matrix.

Its arguments are addresses and numbers, fixed when a step is recorded. Threads share nothing and
never wait for each other, so no result depends on their order or their number.
"""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple, get_origin

import numpy as np
from numba import cuda, types
from numba.extending import overload, register_jitable

from skdeep._backends import maths
from skdeep._backends.arguments import Floats, Longs, Matrix
from skdeep._backends.maths import Real, inlined


class KernelContext(NamedTuple):
    """All that changes between replays of a step. The host fills it in for a stretch of steps at a time."""

    #: The step's number within the stretch, and then the stretch's first step, the seed, and `Epoch.noise_by_row`.
    clock: Longs
    #: For each step, the learning rate and Adam's bias correction.
    rates: Floats
    #: The stretch's part of the epoch's order of rows.
    order: Longs
    batch_size: int


class Kernel:
    def __init__(self, function: Callable[..., None]) -> None:
        """Wrap a function of a row, a column, a `KernelContext` and further annotated arguments."""
        on_cell = register_jitable(function)

        def on_every_cell(rows: int, columns: int, arguments: tuple[Any, ...]) -> None:
            for cell in range(cuda.grid(1), rows * columns, cuda.gridsize(1)):
                on_cell(cell // columns, cell % columns, *arguments)

        on_every_cell.__qualname__ = self.name = function.__name__
        annotations = (each.annotation for each in inspect.signature(function).parameters.values())
        row, column, *others = map(_numba_type, annotations)
        self.function, self.signature = on_every_cell, (row, column, types.Tuple(others))


def _numba_type(annotation: Any) -> Any:
    if get_origin(annotation) is Annotated:
        return annotation.__metadata__[0]
    if issubclass(annotation, tuple):
        return types.BaseTuple.from_types(list(map(_numba_type, annotation.__annotations__.values())), annotation)
    return {int: types.int64, float: types.float32}[annotation]


@inlined
def load(m: Matrix, i: int, j: int) -> Real:
    return m.address[i * (m.row_step >> 2) + j * (m.column_step >> 2)]


@inlined
def store(m: Matrix, i: int, j: int, value: Real) -> None:
    m.address[i * (m.row_step >> 2) + j] = value


@inlined
def position(context: KernelContext, row: int) -> int:
    """The position of one of the batch's rows within the stretch of steps."""
    return context.clock[0] * context.batch_size + row


@inlined
def random_key(context: KernelContext, operation: int, row: int) -> np.uint64:
    """The key of a row's random numbers. `operation` counts the step's earlier calls that drew any."""
    number, first_step, seed, noise_by_row = context.clock[0], context.clock[1], context.clock[2], context.clock[3]
    if noise_by_row:
        row = context.order[position(context, row % context.batch_size)]
    return maths.mix(maths.mix(maths.mix(seed, first_step + number), operation), row)


@Kernel
def advance(i: int, j: int, context: KernelContext) -> None:
    context.clock[0] += 1


@overload(maths.inverse_sqrt, strict=False)
def _inverse_sqrt(x: Any) -> Any:
    return maths.inverse_sqrt if x == types.float32 else None
