"""The CPU's `Operations`: each call checks its shapes and becomes an entry in a table of kernels."""

import sys
from array import array
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from skdeep._backends.arrays import aligned_empty
from skdeep._backends.cpu import chunks, embedding, epilogues, product, rows, sparse, units, windows
from skdeep._backends.cpu.host import BFLOAT16, LANES
from skdeep._backends.cpu.kernels import Call, Kernel, pack
from skdeep._backends.cpu.matrices import Matrix, pitch, transposed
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
    Table,
    Window,
)

_ABSENT = Matrix()
#: Work is counted in vector multiply-adds, about two a cycle. An epilogue costs this many for each vector.
_EPILOGUE_WORK = 24
#: The least work that repays moving its data to another core.
_SHARE_WORK = 8_000
#: Denser batches of a sparse table are faster as dense ones.
_SPARSE_DENSITY = 0.04


class SparseBatch(NamedTuple):
    """The current batch of a sparse table, read where it lies."""

    table: csr_array
    shape: tuple[int, int]


def _density(table: Table) -> float:
    """Estimated from the same rows in either format."""
    every = table.shape[0] // 16 + 1
    cells = np.diff(table.indptr)[::every].sum() if isinstance(table, csr_array) else np.count_nonzero(table[::every])
    return cells / (len(range(0, table.shape[0], every)) * table.shape[1])


def _light(rows: int, columns: int) -> int:
    """The work of a pass over a matrix."""
    return rows * (columns // LANES + 1) * _EPILOGUE_WORK


def _require(condition: bool, what: str) -> None:
    if not condition:  # kernels take raw addresses, so nothing may get past unchecked
        raise ValueError(f"The engine was given {what}.")


class Recorder:
    def __init__(self, batch_size: int, threads: int, bfloat16: bool) -> None:
        self.batch_size, self.threads, self.bfloat16 = batch_size, threads, bfloat16 and BFLOAT16
        self.entries = array("q")
        self.work = 0
        self.scratch_bytes = 0
        #: The fewest rows in any table that is read, and in any that is written.
        self.table_rows = self.output_rows = sys.maxsize
        self._random_calls = 0
        self._held: list[Any] = []
        self._matrices: dict[int, Matrix] = {}
        self._unrounded: set[int] = set()
        #: Our own buffers, by address and width.
        self._padded: dict[tuple[int, int], Array] = {}

    def buffer(self, rows: int, columns: int) -> Array:
        if columns == 1:
            return aligned_empty((rows, 1))
        buffer = aligned_empty((rows, pitch(columns) // 4))[:, :columns]
        self._padded[buffer.ctypes.data, columns] = buffer
        return buffer

    def constant(self, values: Array) -> Array:
        return np.ascontiguousarray(values, np.float32)

    def chunks(self, n: int, row_values: int) -> Iterator[Sequence[slice]]:
        outer, work, bounds = self.entries, self.work, array("q", [0])
        self.entries = inner = array("q")
        for parts in chunks.cut(n, row_values):
            yield parts
            bounds.append(len(inner))
        self._held += inner, bounds
        self.entries, self.work, work = outer, work, self.work - work
        self._record(
            chunks.run_chunks, chunks.Chunks(inner.buffer_info()[0], bounds.buffer_info()[0], len(bounds) - 1), work
        )

    def batch(self, table: Table) -> Batch:
        shape, is_sparse = (self.batch_size, table.shape[1]), isinstance(table, csr_array)
        mostly_zeros = (is_sparse or self.bfloat16) and _density(table) < _SPARSE_DENSITY
        if is_sparse and mostly_zeros:
            return SparseBatch(table, shape)
        out = self.buffer(*shape)
        self.gather(table, out)
        if mostly_zeros:  # sparse kernels are float32, and a table's format must not change the result
            self._unrounded.add(out.ctypes.data)
        return out

    def gather(self, table: Table, out: Array) -> None:
        target = self._matrix(out, (self.batch_size, table.shape[1]), written=True)
        if isinstance(table, csr_array):
            self._record(sparse.densify, sparse.Densify(self._csr(table), target), _light(*out.shape))
        else:
            self.table_rows = min(self.table_rows, len(table))
            self._record(rows.gather, rows.Copy(self._matrix(table), target), _light(*out.shape))

    def scatter(self, x: Array, out: Array) -> None:
        source = self._matrix(x, (self.batch_size, out.shape[1]))
        self.output_rows = min(self.output_rows, len(out))
        self._record(rows.scatter, rows.Copy(source, self._matrix(out, written=True)), _light(*x.shape))

    def forward(self, x: Batch, weights: Array, epilogue: Epilogue, out: Array) -> None:
        b = self._matrix(weights, (x.shape[1], out.shape[1]))
        if isinstance(x, SparseBatch):
            finish = self._activate(epilogue, out, (x.shape[0], b.columns))
            arguments = sparse.SparseProduct(self._sparse_batch(x), b, finish)
            cells = x.table.nnz * self.batch_size // x.table.shape[0]
            self._record(sparse.sparse_product, arguments, 8 * cells * (b.columns // LANES + 1), pitch(b.columns))
        else:
            self._product_into(self._matrix(x), b, epilogue, out)

    def backward(self, d: Array, weights: Array, epilogue: Epilogue, out: Array) -> None:
        b = transposed(self._matrix(weights, (out.shape[1], d.shape[1])))
        self._product_into(self._matrix(d), b, epilogue, out)

    def gradient(self, x: Array, d: Array, out: Array, add: bool = False) -> None:
        a, b = transposed(self._matrix(x)), self._matrix(d, (len(x), d.shape[1]))
        self._product_into(a, b, Epilogue(bias=out if add else None), out)

    def learn(self, x: Batch, d: Array, parameter: Parameter, optimiser: Optimiser, plus: Array | None = None) -> None:
        shape, b = (x.shape[1], d.shape[1]), self._matrix(d, (x.shape[0], d.shape[1]))
        finish = self._update(parameter, optimiser, shape, plus)
        if isinstance(x, SparseBatch):
            _require(plus is None, "a second term for a sparse update")
            notes = self._matrix(np.zeros((3, shape[0]), np.float32))
            cells = int(np.sort(np.diff(x.table.indptr))[-self.batch_size :].sum())
            update = sparse.SparseLearn(self._sparse_batch(x), b, finish.arguments, notes)
            self._record(sparse.sparse_learn, update, _light(*shape), sparse.learn_scratch(cells, shape))
        else:
            self._product(transposed(self._matrix(x)), b, finish)

    def update(self, gradient: Array, parameter: Parameter, optimiser: Optimiser) -> None:
        arguments = rows.Apply(self._matrix(gradient), self._update(parameter, optimiser, gradient.shape))
        self._record(rows.update, arguments, _light(*gradient.shape))

    def periodic_embedding(self, x: Array, waves: Array, out: Array) -> None:
        self._embedding(embedding.periodic_embedding, x, waves, self._matrix(out, written=True), _ABSENT)

    def embedding_gradient(self, x: Array, d: Array, waves: Array, out: Array) -> None:
        gradient = self._matrix(out, waves.shape, written=True)
        self._embedding(embedding.embedding_gradient, x, waves, self._matrix(d), gradient)

    def activate(self, x: Array, epilogue: Epilogue, out: Array) -> None:
        self._record(rows.apply, rows.Apply(self._matrix(x), self._activate(epilogue, out, x.shape)), _light(*x.shape))

    def group_softmax(self, z: Array, groups: Sequence[int], means: Array, samples: Array | None = None) -> None:
        _require(min(groups) > 0 and sum(groups) == z.shape[1], "groups of another width")
        self._held.append(sizes := np.array(groups, np.int64))
        out, draws = (self._matrix(m, z.shape, written=True) for m in (means, samples))
        arguments = units.GroupSoftmax(self._matrix(z), out, draws, sizes.ctypes.data, len(sizes), self._random_calls)
        self._random_calls += samples is not None
        self._record(units.group_softmax, arguments, 2 * LANES * _light(*z.shape))

    def log_partition_change(
        self, z: Array, amounts: Array, directions: Array, distribution: Distribution, out: Array
    ) -> None:
        shape = len(z), len(directions)
        arguments = units.LogPartitionChange(
            self._matrix(z),
            self._matrix(amounts, shape),
            self._matrix(directions, (shape[1], z.shape[1])),
            self._matrix(out, shape, written=True),
            distribution,
        )
        self._record(units.log_partition_change, arguments, 3 * shape[1] * _light(*z.shape), pitch(z.shape[1]))

    def unfold(self, images: Array, window: Window, patches: Array) -> None:
        pixels = self._pixels(patches, len(images), window, window.patch_size, written=True)
        pixels = pixels._replace(columns=self._room(patches))
        self._slide(windows.unfold, self._matrix(images, (len(images), window.image_size)), pixels, window)

    def fold(self, patches: Array, window: Window, images: Array) -> None:
        out = self._matrix(images, (len(images), window.image_size), written=True)
        self._slide(windows.fold, out, self._pixels(patches, len(images), window, window.patch_size), window)

    def pool(self, pixels: Array, window: Window, images: Array, switches: Array | None = None) -> None:
        out, notes = (
            self._matrix(m, (len(images), window.pooled.image_size), written=True) for m in (images, switches)
        )
        self._slide(windows.pool, out, self._pixels(pixels, len(images), window, window.channels), window, notes)

    def unpool(self, images: Array, switches: Array, window: Window, pixels: Array) -> None:
        source, notes = (self._matrix(m, (len(images), window.pooled.image_size)) for m in (images, switches))
        out = self._pixels(pixels, len(images), window, window.channels, written=True)
        self._slide(windows.unpool, source, out, window, notes)

    def shift(self, images: Array, window: Window, flip: bool, out: Array) -> None:
        shape = len(images), window.image_size
        _require(min(window) > 0, "an empty window")
        source, target = self._matrix(images, shape), self._matrix(out, shape, written=True)
        self._record(windows.shift, windows.Shift(source, target, window, flip, self._random_calls), _light(*shape))
        self._random_calls += 1

    def loss(
        self, loss: Loss, z: Array, target: Array, weights: Array, delta: Array, out: Array, option: float = 0.0
    ) -> None:
        column = len(z), 1
        arguments = rows.Compare(
            self._matrix(z),
            self._matrix(target, column if loss == Loss.SOFTMAX else z.shape),
            self._matrix(weights, column),
            self._matrix(delta, z.shape, written=True),
            self._matrix(out, column, written=True),
            loss,
            option,
        )
        self._record(rows.compare, arguments, 4 * _light(*z.shape))

    def _product_into(self, a: Matrix, b: Matrix, epilogue: Epilogue, out: Array) -> None:
        shape, adds = (a.rows, b.columns), epilogue.bias is out
        parts = None if adds else epilogue.bias, epilogue.scale, epilogue.derivative, epilogue.samples
        if (
            epilogue.activation
            or epilogue.dropout
            or self._room(out) % LANES
            or any(part is not None for part in parts)
        ):
            self._product(a, b, self._activate(epilogue, out, shape))
        else:  # tiles, which store whole vectors, can keep their sums in `out` itself
            self._product(a, b, Call(0, 0), self._matrix(out, shape, written=True), adds)

    def _product(self, a: Matrix, b: Matrix, epilogue: Call, out: Matrix = _ABSENT, adds: bool = False) -> None:
        # With few rows or little depth, rounding the operands costs more than it saves. Narrow layers
        # are the inputs and outputs, where it would cost the most accuracy.
        worth_rounding = a.rows >= (16 if b.column_step == 4 else 4) and min(a.columns, b.columns) >= 32
        paired = self.bfloat16 and worth_rounding and a.address not in self._unrounded
        work = (a.rows + 4) * (b.columns // LANES + 1) * ((a.columns >> paired) + _EPILOGUE_WORK)
        plan = product.make_plan(a.rows, a.columns, b.columns, (b.row_step, b.column_step), paired)
        self._record(product.product, product.Product(a, b, epilogue, out, adds, plan), work, plan.scratch_bytes)

    def _embedding(self, kernel: Kernel, x: Array, waves: Array, y: Matrix, gradient: Matrix) -> None:
        n, size = waves.shape[1], (2 + EMBEDDING_SIZE) * WAVES
        _require(n <= x.shape[1] and y.columns == x.shape[1] + EMBEDDING_SIZE * n, "an embedding of another width")
        arguments = embedding.Embedding(
            self._matrix(x, (y.rows, x.shape[1])), self._matrix(waves, (size, n)), y, gradient
        )
        self._record(kernel, arguments, WAVES * _light(y.rows, n))

    def _pixels(self, m: Array, n_images: int, window: Window, width: int, written: bool = False) -> Matrix:
        _require(min(window) > 0, "an empty window")
        return self._matrix(m, (n_images * window.height * window.width, width), written)

    def _slide(
        self, kernel: Kernel, images: Matrix, pixels: Matrix, window: Window, switches: Matrix = _ABSENT
    ) -> None:
        work, scratch = _light(pixels.rows, pixels.columns), windows.unfold_scratch(window) * (kernel is windows.unfold)
        self._record(kernel, windows.Slide(images, pixels, switches, window), work, scratch)

    def _activate(self, epilogue: Epilogue, out: Array, shape: tuple[int, ...]) -> Call:
        arguments = epilogues.Activate(
            self._matrix(out, shape, written=True),
            self._matrix(epilogue.derivative, shape, written=True),
            self._matrix(epilogue.samples, shape, written=True),
            self._repeated(epilogue.bias, [(1, shape[1]), shape]),
            self._repeated(epilogue.scale, [shape, (1, shape[1]), (shape[0], 1)]),
            epilogue.activation,
            epilogue.distribution,
            epilogue.dropout,
            self._random_calls,
        )
        self._random_calls += bool(epilogue.dropout or epilogue.samples is not None)
        return self._bind(epilogues.activate, arguments)

    def _update(
        self, parameter: Parameter, optimiser: Optimiser, shape: tuple[int, ...], plus: Array | None = None
    ) -> Call:
        arrays = parameter.value, *parameter.moments
        _require(len(parameter.moments) == optimiser.n_moments, "the moments of another optimiser")
        _require(all(m.flags.c_contiguous for m in arrays), "a parameter with gaps")
        value, mean, square, *_ = *(self._matrix(m, shape, written=True) for m in arrays), _ABSENT, _ABSENT
        return self._bind(
            epilogues.update, epilogues.Update(value, mean, square, self._matrix(plus, shape), *optimiser)
        )

    def _matrix(self, m: Array | None, shape: tuple[int, ...] | None = None, written: bool = False) -> Matrix:
        if m is None:
            return _ABSENT
        if shape is not None and shape != m.shape:
            raise ValueError(f"The engine was given a matrix of shape {m.shape} where {shape} belongs.")
        _require(not written or m.flags.writeable, "a read-only matrix to write to")
        if id(m) not in self._matrices:
            (height, width), (row_step, column_step) = m.shape, m.strides
            _require(m.dtype == np.float32 and m.size > 0 and (column_step == 4 or width == 1), "another layout")
            self._held.append(m)
            self._matrices[id(m)] = Matrix(m.ctypes.data, height, width, row_step if height > 1 else 4 * width)
        return self._matrices[id(m)]

    def _room(self, m: Array) -> int:
        """The columns that may be written. Our own buffers have room for whole vectors."""
        return -(-m.shape[1] // LANES) * LANES if (m.ctypes.data, m.shape[1]) in self._padded else m.shape[1]

    def _repeated(self, m: Array | None, shapes: list[tuple[int, ...]]) -> Matrix:
        if m is None:
            return _ABSENT
        address, height, width, row_step, _ = self._matrix(m, m.shape if m.shape in shapes else shapes[0])
        return Matrix(address, height, width, row_step if height > 1 else 0, 4 if width > 1 else 0)

    def _csr(self, table: csr_array) -> sparse.Csr:
        parts = table.data, table.indices, table.indptr
        layouts = [(part.dtype, part.flags.c_contiguous) for part in parts]
        _require(
            layouts == [(np.float32, True), (np.int32, True), (np.int64, True)], "a sparse table in another layout"
        )
        self._held.append(parts)
        self.table_rows = min(self.table_rows, table.shape[0])
        return sparse.Csr(*(part.ctypes.data for part in parts))

    def _sparse_batch(self, x: SparseBatch) -> sparse.Csr:
        _require(x.shape == (self.batch_size, x.table.shape[1]), "a sparse batch of another size")
        return self._csr(x.table)

    def _shares(self, work: int) -> int:
        return max(1, min(self.threads, work // _SHARE_WORK))

    def _bind(self, kernel: Kernel, arguments: tuple[Any, ...]) -> Call:
        packed = pack(arguments)
        self._held.append(packed)
        return Call(kernel.address, packed.buffer_info()[0])

    def _record(self, kernel: Kernel, arguments: tuple[Any, ...], work: int, scratch_bytes: int = 0) -> None:
        self.entries.extend((*self._bind(kernel, arguments), self._shares(work)))
        self.work += work
        self.scratch_bytes = max(self.scratch_bytes, scratch_bytes)
