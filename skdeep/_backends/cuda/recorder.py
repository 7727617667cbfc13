"""The GPU's `Operations`: each call checks its shapes and becomes a launch or two."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from skdeep._backends.cuda import embedding, epilogues, rows, units, windows
from skdeep._backends.cuda.device import Device, Gemm, Launch
from skdeep._backends.cuda.kernels import Kernel, Matrix, advance
from skdeep._backends.cuda.memory import Mirrors, parts_of
from skdeep._backends.cuda.relay import Relay
from skdeep._backends.operations import (
    EMBEDDING_SIZE,
    WAVES,
    Array,
    Batch,
    Distribution,
    Epilogue,
    Loss,
    Optimiser,
    Parameter,
    Step,
    Table,
    Window,
)

Shape = tuple[int, ...]
_ABSENT = Matrix()
#: Narrow layers are the inputs and outputs, where rounding would cost the most accuracy and save the least time.
_NARROWEST_ROUNDED = 32


def _require(condition: bool, what: str) -> None:
    if not condition:  # kernels take raw addresses, so nothing may get past unchecked
        raise ValueError(f"The engine was given {what}.")


class Recorder:
    def __init__(self, device: Device, mirrors: Mirrors, relay: Relay, rounded: bool) -> None:
        self._device, self._mirrors, self._relay, self._rounded = device, mirrors, relay, rounded
        self._context, self._batch_size = relay.context, relay.batch_size
        self._launches: list[Launch] = []
        self._random_calls = 0
        #: Room for a product's sums, by shape. The launch after it is their only reader.
        self._sums: dict[Shape, Array] = {}

    def record(self, step: Step) -> list[Launch]:
        step(self, self._batch_size)
        self._launch(advance, (1, 1), self._context)
        return self._launches

    def buffer(self, rows: int, columns: int) -> Array:
        """Only its addresses are ever used on the host. Tensor cores want rows to start at multiples of 16 bytes."""
        width = -(-columns // 4) * 4 if columns > 1 else 1
        return self._mirrors.private(np.empty((rows, width), np.float32))[:, :columns]

    def constant(self, values: Array) -> Array:
        return self._mirrors.private(np.array(values, np.float32, order="C"), filled=True)

    def chunks(self, n: int, row_values: int) -> Iterator[Sequence[slice]]:
        yield [slice(0, n)]

    def batch(self, table: Table) -> Batch:
        self.gather(table, out := self.buffer(self._batch_size, table.shape[1]))
        return out

    def gather(self, table: Table, out: Array) -> None:
        dtypes, shape = [part.dtype for part in parts_of(table)], (self._batch_size, table.shape[1])
        _require(dtypes == [np.float32, np.int32, np.int64][: len(dtypes)], "a table in another layout")
        kernel = rows.densify if isinstance(table, csr_array) else rows.gather
        self._launch(kernel, shape, self._context, *self._relay.source(table), self._written(out, shape))

    def scatter(self, x: Array, out: Array) -> None:
        source = self._read(x, (self._batch_size, out.shape[1]))
        self._launch(rows.scatter, x.shape, self._context, source, self._relay.sink(out))

    def forward(self, x: Batch, weights: Array, epilogue: Epilogue, out: Array) -> None:
        self.activate(self._product(x, weights), epilogue, out)

    def backward(self, d: Array, weights: Array, epilogue: Epilogue, out: Array) -> None:
        self.activate(self._product(d, weights, transpose_b=True), epilogue, out)

    def gradient(self, x: Array, d: Array, out: Array, add: bool = False) -> None:
        sums = self._product(x, d, None if add else out, transpose_a=True)
        if add:
            self.activate(sums, Epilogue(bias=out), out)

    def learn(self, x: Batch, d: Array, parameter: Parameter, optimiser: Optimiser, plus: Array | None = None) -> None:
        self.update(self._product(x, d, transpose_a=True), parameter, optimiser, plus)

    def activate(self, x: Array, epilogue: Epilogue, out: Array) -> None:
        shape, row, column = x.shape, (1, x.shape[1]), (len(x), 1)
        self._launch(
            epilogues.activate,
            shape,
            self._context,
            self._read(x),
            self._repeated(epilogue.bias, [row, shape]),
            self._repeated(epilogue.scale, [shape, row, column]),
            *(self._written(m, shape) for m in (out, epilogue.derivative, epilogue.samples)),
            *(epilogue.activation, epilogue.distribution, epilogue.dropout),
            self._number_draw(bool(epilogue.dropout) or epilogue.samples is not None),
        )

    def group_softmax(self, z: Array, groups: Sequence[int], means: Array, samples: Array | None = None) -> None:
        _require(min(groups) > 0 and sum(groups) == z.shape[1], "groups of another width")
        bounds = self._mirrors.locate(self._mirrors.private(np.cumsum([0, *groups], dtype=np.int64), filled=True))
        matrices = self._read(z), self._written(means, z.shape), self._written(samples, z.shape)
        operation = self._number_draw(samples is not None)
        self._launch(units.group_softmax, (len(z), len(groups)), self._context, *matrices, bounds, operation)

    def log_partition_change(
        self, z: Array, amounts: Array, directions: Array, distribution: Distribution, out: Array
    ) -> None:
        shape = len(z), len(directions)
        read = self._read(z), self._read(amounts, shape), self._read(directions, (shape[1], z.shape[1]))
        self._launch(units.log_partition_change, shape, *read, self._written(out, shape), distribution)

    def unfold(self, images: Array, window: Window, patches: Array) -> None:
        source, shape = self._read(images, (len(images), window.image_size)), _pixels(images, window, window.patch_size)
        self._launch(windows.unfold, shape, source, window, self._written(patches, shape))

    def fold(self, patches: Array, window: Window, images: Array) -> None:
        source, shape = (
            self._read(patches, _pixels(images, window, window.patch_size)),
            (len(images), window.image_size),
        )
        self._launch(windows.fold, shape, source, window, self._written(images, shape))

    def pool(self, pixels: Array, window: Window, images: Array, switches: Array | None = None) -> None:
        source = self._read(pixels, _pixels(images, window, window.channels))
        written = (self._written(m, (len(images), window.pooled.image_size)) for m in (images, switches))
        self._launch(windows.pool, images.shape, source, window, window.pooled, *written)

    def unpool(self, images: Array, switches: Array, window: Window, pixels: Array) -> None:
        shape = _pixels(images, window, window.channels)
        read = (self._read(m, (len(images), window.pooled.image_size)) for m in (images, switches))
        self._launch(windows.unpool, shape, *read, window, window.pooled, self._written(pixels, shape))

    def shift(self, images: Array, window: Window, flip: bool, out: Array) -> None:
        _require(min(window) > 0, "an empty window")
        shape = len(images), window.image_size
        source, target = self._read(images, shape), self._written(out, shape)
        self._launch(windows.shift, shape, self._context, source, window, int(flip), target, self._number_draw(True))

    def periodic_embedding(self, x: Array, waves: Array, out: Array) -> None:
        shape = _embedded(x, waves)
        self._launch(embedding.periodic_embedding, shape, self._read(x), self._read(waves), self._written(out, shape))

    def embedding_gradient(self, x: Array, d: Array, waves: Array, out: Array) -> None:
        read = self._read(x), self._read(d, _embedded(x, waves)), self._read(waves)
        self._launch(embedding.embedding_gradient, waves.shape, *read, self._written(out, waves.shape))

    def loss(
        self, loss: Loss, z: Array, target: Array, weights: Array, delta: Array, out: Array, option: float = 0.0
    ) -> None:
        column = len(z), 1
        target_shape = column if loss == Loss.SOFTMAX else z.shape
        read = self._read(z), self._read(target, target_shape), self._read(weights, column)
        errors = self._written(delta, z.shape)
        if loss == Loss.SOFTMAX:
            self._launch(rows.compare_softmax, column, *read, errors, self._written(out, column), option)
        else:  # a thread for each cell, and a product to sum them
            cells = self.buffer(*z.shape)
            self._launch(rows.compare_cell, z.shape, *read, errors, self._written(cells), loss, option)
            self._product(cells, self.constant(np.ones((z.shape[1], 1))), out)

    def _product(
        self, a: Array, b: Array, out: Array | None = None, transpose_a: bool = False, transpose_b: bool = False
    ) -> Array:
        (height, depth), width = a.shape[::-1] if transpose_a else a.shape, b.shape[0 if transpose_b else 1]
        if out is None and (out := self._sums.get((height, width))) is None:
            out = self._sums[height, width] = self.buffer(height, width)
        left, right = self._read(a), self._read(b, (width, depth) if transpose_b else (depth, width))
        result, rounded = self._written(out, (height, width)), min(height, depth, width) >= _NARROWEST_ROUNDED
        # To cuBLAS, each row-major matrix is its own transpose. So it is asked for ``out.T = b.T @ a.T``.
        places = (field for m in (right, left, result) for field in (m.cells, m.row_step))
        call = Gemm._make((transpose_b, transpose_a, width, height, depth, *places, self._rounded and rounded))
        self._launches.append(self._device.gemm(call))
        return out

    def update(self, sums: Array, parameter: Parameter, optimiser: Optimiser, plus: Array | None = None) -> None:
        _require(len(parameter.moments) == optimiser.n_moments, "the moments of another optimiser")
        written = (self._written(m, sums.shape) for m in (parameter.value, *parameter.moments, None, None)[:3])
        read = self._read(sums), self._read(plus, sums.shape)
        self._launch(epilogues.update, sums.shape, self._context, *read, *written, *optimiser)

    def _read(self, m: Array | None, shape: Shape | None = None, written: bool = False) -> Matrix:
        if m is None:
            return _ABSENT
        _require(shape in (None, m.shape), f"a matrix of shape {m.shape} where {shape} belongs")
        _require(not written or m.flags.writeable, "a read-only matrix to write to")
        (height, width), (row_step, column_step) = m.shape, m.strides
        row_step = row_step if height > 1 else 4 * width
        has_rows = (column_step == 4 or width == 1) and row_step >= 4 * width and row_step % 4 == 0
        _require(m.dtype == np.float32 and m.size > 0 and has_rows, "another layout")
        return Matrix(self._mirrors.locate(m, written), height, width, row_step // 4)

    def _written(self, m: Array | None, shape: Shape | None = None) -> Matrix:
        return self._read(m, shape, written=True)

    def _repeated(self, m: Array | None, shapes: list[Shape]) -> Matrix:
        matrix = self._read(m, m.shape if m is not None and m.shape in shapes else shapes[0])
        return matrix._replace(row_step=matrix.row_step * (matrix.rows > 1), column_step=int(matrix.columns > 1))

    def _number_draw(self, draws: bool) -> int:
        self._random_calls += draws
        return self._random_calls - draws

    def _launch(self, kernel: Kernel, shape: Shape, *arguments: Any) -> None:
        self._launches.append(self._device.kernel(kernel, shape[0], shape[1], arguments))


def _pixels(images: Array, window: Window, width: int) -> Shape:
    _require(min(window) > 0, "an empty window")
    return len(images) * window.height * window.width, width


def _embedded(x: Array, waves: Array) -> Shape:
    fits = len(waves) == (2 + EMBEDDING_SIZE) * WAVES and waves.shape[1] <= x.shape[1]
    _require(fits, "an embedding of another width")
    return len(x), x.shape[1] + EMBEDDING_SIZE * waves.shape[1]
