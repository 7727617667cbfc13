"""The CPU's `Operations`: each checked call becomes an entry in a table of kernels."""

from array import array
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from skdeep._backends.arguments import ABSENT, Activate, Matrix, Update
from skdeep._backends.arrays import aligned_empty, padded_empty, pitch
from skdeep._backends.cpu import chunks, embedding, epilogues, product, rows, sparse, units, windows
from skdeep._backends.cpu.host import BFLOAT16, LANES
from skdeep._backends.cpu.kernels import Call, Kernel, pack
from skdeep._backends.operations import WAVES, Array, Batch, Table
from skdeep._backends.recorder import BaseRecorder, parts_of, require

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


def is_mostly_zeros(table: Table) -> bool:
    """It decides a product's precision, so it is estimated from the same rows in either format."""
    every = table.shape[0] // 16 + 1
    cells = np.diff(table.indptr)[::every].sum() if isinstance(table, csr_array) else np.count_nonzero(table[::every])
    return bool(cells < _SPARSE_DENSITY * len(range(0, table.shape[0], every)) * table.shape[1])


def _pass_work(m: Matrix) -> int:
    """The work of a pass over a matrix."""
    return m.rows * (m.columns // LANES + 1) * _EPILOGUE_WORK


class Recorder(BaseRecorder):
    def __init__(self, batch_size: int, bfloat16: bool) -> None:
        super().__init__(batch_size)
        self.bfloat16 = bfloat16 and BFLOAT16
        #: For each call: its kernel, its arguments, and the most shares that its work is worth.
        self.entries = array("q")
        self.work = 0
        self._scratch_bytes = 0
        #: The lengths of a table's rows, and the shape of the weights that learn from them.
        self._sparse_updates: list[tuple[Array, tuple[int, int]]] = []
        self._unrounded: set[int] = set()
        #: Our own buffers, by address and width.
        self._padded: set[tuple[int, int]] = set()

    def scratch_bytes(self, rows: Array) -> int:
        """What a thread needs for whole batches of these rows. Only they can say, since a long row may repeat."""
        size = self._scratch_bytes
        for lengths, shape in self._sparse_updates:
            cells = lengths[rows].reshape(-1, self.batch_size).sum(axis=1).max()
            size = max(size, sparse.learn_scratch(int(cells), shape))
        return size

    def buffer(self, rows: int, columns: int) -> Array:
        if columns == 1 or rows * columns == 0:
            return aligned_empty((rows, columns))
        buffer = padded_empty(rows, columns)
        self._padded.add((self._matrix(buffer).address, columns))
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
        call = chunks.Chunks(inner.buffer_info()[0], bounds.buffer_info()[0], len(bounds) - 1)
        self._record(chunks.run_chunks, call, work)

    def batch(self, table: Table) -> Batch:
        shape, is_sparse = (self.batch_size, table.shape[1]), isinstance(table, csr_array)
        mostly_zeros = (is_sparse or self.bfloat16) and is_mostly_zeros(table)
        if is_sparse and mostly_zeros:
            return SparseBatch(table, shape)
        out = self.buffer(*shape)
        self.gather(table, out)
        if mostly_zeros:  # sparse kernels are float32, and a table's format must not change the result
            self._unrounded.add(self._matrix(out).address)
        return out

    def _gather(self, table: Table, out: Matrix) -> None:
        if isinstance(table, csr_array):
            self._record(sparse.densify, sparse.Densify(self._csr(table), out), _pass_work(out))
        else:
            self._record(rows.gather, rows.Copy(self._matrix(table), out), _pass_work(out))

    def _scatter(self, x: Matrix, out: Array) -> None:
        self._record(rows.scatter, rows.Copy(x, self._matrix(out)), _pass_work(x))

    def _product(self, a: Matrix, b: Matrix, epilogue: Activate | Update) -> None:
        # With few rows or little depth, rounding the operands costs more than it saves. Narrow layers
        # are the inputs and outputs, where it would cost the most accuracy.
        worth_rounding = a.rows >= (16 if b.column_step == 4 else 4) and min(a.columns, b.columns) >= 32
        paired = self.bfloat16 and worth_rounding and a.address not in self._unrounded
        work = (a.rows + 4) * (b.columns // LANES + 1) * ((a.columns >> paired) + _EPILOGUE_WORK)
        blocking = product.choose_blocking(a.rows, a.columns, b.columns, (b.row_step, b.column_step), paired)
        if isinstance(epilogue, Activate) and self._can_sum_in_place(epilogue):
            call = product.Product(a, b, Call(0, 0), epilogue.out, epilogue.bias is epilogue.out, blocking)
        else:
            call = product.Product(a, b, self._bind_epilogue(epilogue), ABSENT, False, blocking)
        self._record(product.product, call, work, blocking.scratch_bytes)

    def _batch_product(self, x: Batch, b: Matrix, epilogue: Activate | Update) -> None:
        if not isinstance(x, SparseBatch):
            return super()._batch_product(x, b, epilogue)
        require(x.shape == (self.batch_size, x.table.shape[1]), "a sparse batch of another size")
        self._check_table(x.table)
        table, bound = self._csr(x.table), self._bind_epilogue(epilogue)
        if isinstance(epilogue, Activate):
            work = 8 * (x.table.nnz * self.batch_size // x.table.shape[0]) * (b.columns // LANES + 1)
            self._record(sparse.sparse_product, sparse.SparseProduct(table, b, bound), work, pitch(b.columns))
        else:
            require(epilogue.plus is ABSENT, "a second term for a sparse update")
            self._sparse_updates.append((np.diff(x.table.indptr), (x.shape[1], b.columns)))
            call = sparse.SparseLearn(table, b, bound.arguments, self._matrix(np.zeros((1, x.shape[1]), np.float32)))
            self._record(sparse.sparse_learn, call, _pass_work(epilogue.value))

    def _apply(self, x: Matrix, epilogue: Activate | Update) -> None:
        kernel = rows.update if isinstance(epilogue, Update) else rows.apply
        self._record(kernel, rows.Apply(x, self._bind_epilogue(epilogue)), _pass_work(x))

    def _light(self, name: str, call: Any) -> None:
        match name:
            case "loss":
                self._record(rows.row_loss, call, 4 * _pass_work(call.z))
            case "normalise":
                self._record(rows.normalise, call, 2 * _pass_work(call.x))
            case "group_softmax":
                self._record(units.group_softmax, call, 2 * LANES * _pass_work(call.z))
            case "log_partition_change":
                work = 3 * call.directions.rows * _pass_work(call.z)
                self._record(units.log_partition_change, call, work, pitch(call.z.columns))
            case "piecewise_linear":
                self._record(embedding.piecewise_linear, call, (call.pieces.rows // 12 + 1) * _pass_work(call.x))
            case "periodic_embedding" | "embedding_gradient":
                work = WAVES * _pass_work(call.x._replace(columns=call.waves.columns))
                self._record(getattr(embedding, name), call, work)
            case "shift":
                self._record(windows.shift, call, _pass_work(call.out))
            case "unfold":
                call = call._replace(pixels=call.pixels._replace(columns=self._room(call.pixels)))
                self._record(windows.unfold, call, _pass_work(call.pixels), windows.unfold_scratch(call.window))
            case _:
                self._record(getattr(windows, name), call, _pass_work(call.pixels))

    def _constant_address(self, values: Array) -> int:
        self._held.append(values)
        return values.ctypes.data

    def _csr(self, table: csr_array) -> sparse.Csr:
        return sparse.Csr(*map(self._constant_address, parts_of(table)))

    def _room(self, m: Matrix) -> int:
        """The columns that may be written. Our own buffers have room for whole vectors."""
        return -(-m.columns // LANES) * LANES if (m.address, m.columns) in self._padded else m.columns

    def _can_sum_in_place(self, epilogue: Activate) -> bool:
        """Whether tiles, which store whole vectors, can keep their sums in the output and need no epilogue."""
        has_other_bias = epilogue.bias is not ABSENT and epilogue.bias is not epilogue.out
        return not has_other_bias and epilogue.only_adds_bias and self._room(epilogue.out) % LANES == 0

    def _bind_epilogue(self, epilogue: Activate | Update) -> Call:
        return self._bind(epilogues.update if isinstance(epilogue, Update) else epilogues.activate, epilogue)

    def _bind(self, kernel: Kernel, arguments: tuple[Any, ...]) -> Call:
        packed = pack(arguments)
        self._held.append(packed)
        return Call(kernel.address, packed.buffer_info()[0])

    def _record(self, kernel: Kernel, arguments: tuple[Any, ...], work: int, scratch_bytes: int = 0) -> None:
        self.entries.extend((*self._bind(kernel, arguments), max(1, work // _SHARE_WORK)))
        self.work += work
        self._scratch_bytes = max(self._scratch_bytes, scratch_bytes)
