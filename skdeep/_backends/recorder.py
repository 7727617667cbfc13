"""The part of recording that the back ends share: each call is checked, and becomes its kernel's arguments.

Kernels take raw addresses and cannot raise, so nothing may get past unchecked.
"""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from skdeep._backends import arguments, operations
from skdeep._backends.arguments import ABSENT, Activate, Matrix, SlidingWindow, Update, transposed
from skdeep._backends.operations import Array, Batch, Epilogue, Epoch, Loss, Optimiser, Parameter, Table, Window

type Shape = tuple[int, ...]
_FLOAT32 = np.dtype(np.float32)


def require(condition: bool, what: str) -> None:
    if not condition:
        raise ValueError(f"The engine was given {what}.")


def parts_of(table: Table) -> list[Array]:
    return [table.data, table.indices, table.indptr] if isinstance(table, csr_array) else [table]


def split_epoch(epoch: Epoch, recordings: dict[int, Any], record: Callable[[int], Any]) -> Iterator[tuple[Any, range]]:
    """Yield the recording and the numbers of the whole batches, then of a short last one. A size is recorded once."""
    whole, rest = divmod(len(epoch.order), epoch.batch_size)
    for size, batches in (epoch.batch_size, range(whole)), (rest, range(whole, whole + (rest > 0))):
        if batches:
            recordings[size] = recordings.get(size) or record(size)
            recordings[size].calls.check_epoch(epoch)
            yield recordings[size], batches


def _checked_layout(m: Array) -> tuple[int, int, int]:
    """The rows, columns and row step of an array, which must be float32 with contiguous rows."""
    (height, width), (row_step, column_step) = m.shape, m.strides
    require(m.dtype == _FLOAT32 and m.size > 0 and (column_step == 4 or width == 1), "a matrix in another layout")
    return height, width, row_step if height > 1 else 4 * width


class BaseRecorder(ABC):
    """The `Operations` that take matrices. A back end adds those that make them, and the abstract methods."""

    def __init__(self, batch_size: int) -> None:
        self.batch_size = batch_size
        #: The fewest rows in any table that is read, and in any that is written.
        self._table_rows = self._output_rows = sys.maxsize
        self._random_calls = 0
        #: Whatever a recorded address points into.
        self._held: list[Any] = []
        self._matrices: dict[int, Matrix] = {}

    def check_epoch(self, epoch: Epoch) -> None:
        rows = np.asarray(epoch.order, np.int64).view(np.uint64)  # a negative row becomes a huge one
        has_room = len(rows) <= min(len(epoch.rates) * epoch.batch_size, self._output_rows)
        require(has_room and int(rows.max()) < self._table_rows, "an epoch that does not match its tables")

    def gather(self, table: Table, out: Array) -> None:
        self._check_table(table)
        self._gather(table, self._matrix(out, (self.batch_size, table.shape[1]), written=True))

    def scatter(self, x: Array, out: Array) -> None:
        require(out.flags.writeable, "a read-only table to write to")
        height, width, _ = _checked_layout(out)
        self._output_rows = min(self._output_rows, height)
        self._scatter(self._matrix(x, (self.batch_size, width)), out)

    def forward(self, x: Batch, weights: Array, epilogue: Epilogue, out: Array) -> None:
        b = self._matrix(weights, (x.shape[1], out.shape[1]))
        self._batch_product(x, b, self._activate(epilogue, out, (x.shape[0], b.columns)))

    def backward(self, d: Array, weights: Array, epilogue: Epilogue, out: Array) -> None:
        b = transposed(self._matrix(weights, (out.shape[1], d.shape[1])))
        self._product(self._matrix(d), b, self._activate(epilogue, out, (len(d), b.columns)))

    def gradient(self, x: Array, d: Array, out: Array, add: bool = False) -> None:
        a, b = transposed(self._matrix(x)), self._matrix(d, (len(x), d.shape[1]))
        self._product(a, b, self._activate(Epilogue(bias=out if add else None), out, (a.rows, b.columns)))

    def learn(self, x: Batch, d: Array, parameter: Parameter, optimiser: Optimiser, plus: Array | None = None) -> None:
        b = self._matrix(d, (x.shape[0], d.shape[1]))
        self._batch_product(x, b, self._update(parameter, optimiser, (x.shape[1], b.columns), plus))

    def update(self, gradient: Array, parameter: Parameter, optimiser: Optimiser) -> None:
        self._apply(self._matrix(gradient), self._update(parameter, optimiser, gradient.shape))

    def activate(self, x: Array, epilogue: Epilogue, out: Array) -> None:
        self._apply(self._matrix(x), self._activate(epilogue, out, x.shape))

    def normalise(self, x: Array, length: float, out: Array) -> None:
        self._light("normalise", arguments.Normalise(self._matrix(x), self._matrix(out, x.shape, written=True), length))

    def group_softmax(self, z: Array, groups: Sequence[int], means: Array, samples: Array | None = None) -> None:
        require(min(groups) > 0 and sum(groups) == z.shape[1], "groups of another width")
        written = self._matrix(means, z.shape, written=True), self._matrix(samples, z.shape, written=True)
        bounds = self._constant_address(np.array([0, *accumulate(groups)], np.int64))
        operation = self._number_random_call(samples is not None)
        self._light("group_softmax", arguments.GroupSoftmax(self._matrix(z), *written, bounds, len(groups), operation))

    def log_partition_change(
        self, z: Array, amounts: Array, directions: Array, distribution: operations.Distribution, out: Array
    ) -> None:
        shape = len(z), len(directions)
        read = self._matrix(z), self._matrix(amounts, shape), self._matrix(directions, (shape[1], z.shape[1]))
        written = self._matrix(out, shape, written=True)
        self._light("log_partition_change", arguments.LogPartitionChange(*read, written, distribution))

    def unfold(self, images: Array, window: Window, patches: Array) -> None:
        source = self._matrix(images, (len(images), window.image_size))
        out = self._pixels(patches, len(images), window, window.patch_size, written=True)
        self._light("unfold", SlidingWindow(source, out, ABSENT, window))

    def fold(self, patches: Array, window: Window, images: Array) -> None:
        source = self._pixels(patches, len(images), window, window.patch_size)
        out = self._matrix(images, (len(images), window.image_size), written=True)
        self._light("fold", SlidingWindow(out, source, ABSENT, window))

    def pool(self, pixels: Array, window: Window, images: Array, switches: Array | None = None) -> None:
        source = self._pixels(pixels, len(images), window, window.channels)
        out, winners = (self._matrix(m, (len(images), window.pooled.image_size), True) for m in (images, switches))
        self._light("pool", SlidingWindow(out, source, winners, window))

    def unpool(self, images: Array, switches: Array, window: Window, pixels: Array) -> None:
        out = self._pixels(pixels, len(images), window, window.channels, written=True)
        source, winners = (self._matrix(m, (len(images), window.pooled.image_size)) for m in (images, switches))
        self._light("unpool", SlidingWindow(source, out, winners, window))

    def shift(self, images: Array, window: Window, flip: bool, out: Array) -> None:
        require(min(window) > 0, "an empty window")
        shape = len(images), window.image_size
        source, target = self._matrix(images, shape), self._matrix(out, shape, written=True)
        self._light("shift", arguments.Shift(source, target, window, int(flip), self._number_random_call(True)))

    def piecewise_linear(self, x: Array, pieces: Array, out: Array) -> None:
        require(len(pieces) % 3 == 1, "an incomplete piece")
        read = self._matrix(x), self._matrix(pieces, (len(pieces), x.shape[1]))
        self._light("piecewise_linear", arguments.PiecewiseLinear(*read, self._matrix(out, x.shape, written=True)))

    def periodic_embedding(self, x: Array, waves: Array, out: Array) -> None:
        self._light("periodic_embedding", self._embedding(x, waves, self._matrix(out, written=True), ABSENT))

    def embedding_gradient(self, x: Array, d: Array, waves: Array, out: Array) -> None:
        gradient = self._matrix(out, waves.shape, written=True)
        self._light("embedding_gradient", self._embedding(x, waves, self._matrix(d), gradient))

    def loss(
        self, loss: Loss, z: Array, target: Array, weights: Array, delta: Array, out: Array, option: float = 0.0
    ) -> None:
        column = len(z), 1
        target_shape = column if loss == Loss.SOFTMAX else z.shape
        read = self._matrix(z), self._matrix(target, target_shape), self._matrix(weights, column)
        written = self._matrix(delta, z.shape, written=True), self._matrix(out, column, written=True)
        self._light("loss", arguments.RowLoss(*read, *written, loss, option))

    @abstractmethod
    def _gather(self, table: Table, out: Matrix) -> None: ...

    @abstractmethod
    def _scatter(self, x: Matrix, out: Array) -> None: ...

    @abstractmethod
    def _product(self, a: Matrix, b: Matrix, epilogue: Activate | Update) -> None:
        """Record ``epilogue(a @ b)``."""

    @abstractmethod
    def _apply(self, x: Matrix, epilogue: Activate | Update) -> None:
        """Record ``epilogue(x)``."""

    @abstractmethod
    def _light(self, name: str, call: Any) -> None:
        """Record one of the remaining operations, given its name and its record from `arguments`."""

    @abstractmethod
    def _constant_address(self, values: Array) -> int:
        """Where kernels find a contiguous array that never changes."""

    def _batch_product(self, x: Batch, b: Matrix, epilogue: Activate | Update) -> None:
        """Record the product of `forward` or of `learn`. A back end that has sparse batches extends this."""
        self._product(transposed(self._matrix(x)) if isinstance(epilogue, Update) else self._matrix(x), b, epilogue)

    def _activate(self, epilogue: Epilogue, out: Array, shape: Shape) -> Activate:
        target, row, column = self._matrix(out, shape, written=True), (1, shape[1]), (shape[0], 1)
        return Activate(
            target,
            self._matrix(epilogue.derivative, shape, written=True),
            self._matrix(epilogue.samples, shape, written=True),
            target if epilogue.bias is out else self._repeated(epilogue.bias, [row, shape]),
            self._repeated(epilogue.scale, [shape, row, column]),
            epilogue.activation,
            epilogue.distribution,
            epilogue.dropout,
            self._number_random_call(bool(epilogue.dropout) or epilogue.samples is not None),
        )

    def _update(self, parameter: Parameter, optimiser: Optimiser, shape: Shape, plus: Array | None = None) -> Update:
        arrays = parameter.value, *parameter.moments
        require(len(parameter.moments) == optimiser.n_moments, "the moments of another optimiser")
        require(all(m.flags.c_contiguous for m in arrays), "a parameter that is not contiguous")
        value, mean, square, *_ = *[self._matrix(m, shape, written=True) for m in arrays], ABSENT, ABSENT
        return Update(value, mean, square, self._matrix(plus, shape), *optimiser)

    def _embedding(self, x: Array, waves: Array, y: Matrix, gradient: Matrix) -> arguments.Embedding:
        n, blocks = waves.shape[1], operations.EMBEDDING_SIZE
        require(n <= x.shape[1] and y.columns == x.shape[1] + blocks * n, "an embedding of another width")
        read = self._matrix(x, (y.rows, x.shape[1])), self._matrix(waves, ((2 + blocks) * operations.WAVES, n))
        return arguments.Embedding(*read, y, gradient)

    def _pixels(self, m: Array, n_images: int, window: Window, width: int, written: bool = False) -> Matrix:
        require(min(window) > 0, "an empty window")
        return self._matrix(m, (n_images * window.height * window.width, width), written)

    def _matrix(self, m: Array | None, shape: Shape | None = None, written: bool = False) -> Matrix:
        """A checked array, at its address on the host. A back end with memory of its own extends this."""
        if m is None:
            return ABSENT
        if shape is not None and shape != m.shape:
            raise ValueError(f"The engine was given a matrix of shape {m.shape} where {shape} belongs.")
        require(not written or m.flags.writeable, "a read-only matrix to write to")
        if (matrix := self._matrices.get(id(m))) is None:
            self._held.append(m)
            matrix = self._matrices[id(m)] = Matrix(m.ctypes.data, *_checked_layout(m))
        return matrix

    def _repeated(self, m: Array | None, shapes: list[Shape]) -> Matrix:
        """An array of any of these shapes, with its single row or column broadcast."""
        if m is None:
            return ABSENT
        address, height, width, row_step, _ = self._matrix(m, m.shape if m.shape in shapes else shapes[0])
        return Matrix(address, height, width, row_step if height > 1 else 0, 4 if width > 1 else 0)

    def _check_table(self, table: Table) -> None:
        self._table_rows = min(self._table_rows, table.shape[0])
        if isinstance(table, csr_array):
            dtypes = [part.dtype for part in parts_of(table) if part.flags.c_contiguous]
            require(dtypes == [np.float32, np.int32, np.int64], "a sparse table in another layout")
        else:
            _checked_layout(table)

    def _number_random_call(self, is_random: bool) -> int:
        """How many of the step's calls drew random numbers before this one."""
        self._random_calls += is_random
        return self._random_calls - is_random
