"""The GPU's `Operations`: each checked call becomes a launch or two."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from skdeep._backends.arguments import ABSENT, Activate, Matrix, Update
from skdeep._backends.cuda import embedding, epilogues, rows, units, windows
from skdeep._backends.cuda.device import Device, Gemm, Launch
from skdeep._backends.cuda.kernels import Kernel, advance
from skdeep._backends.cuda.memory import Mirrors
from skdeep._backends.cuda.transfers import Transfers
from skdeep._backends.operations import Array, Batch, Loss, Step, Table
from skdeep._backends.recorder import BaseRecorder, Shape, require

#: Narrow layers are the inputs and outputs, where rounding would cost the most accuracy and save the least time.
_NARROWEST_ROUNDED = 32


class Recorder(BaseRecorder):
    def __init__(self, device: Device, mirrors: Mirrors, transfers: Transfers, rounded: bool) -> None:
        super().__init__(transfers.batch_size)
        self._device, self._mirrors, self.transfers, self._rounded = device, mirrors, transfers, rounded
        self._launches: list[Launch] = []
        #: Room for a product's sums, by shape. The launch after it is their only reader.
        self._sums: dict[Shape, Matrix] = {}

    def record(self, step: Step) -> list[Launch]:
        step(self, self.batch_size)
        self._launch(advance, Matrix(rows=1, columns=1))
        return self._launches

    def buffer(self, rows: int, columns: int) -> Array:
        """A matrix whose host memory only lends its addresses. Tensor cores want rows to start every 16 bytes."""
        width = -(-columns // 4) * 4 if columns > 1 else 1
        return self._mirrors.private(np.empty((rows, width), np.float32))[:, :columns]

    def constant(self, values: Array) -> Array:
        return self._mirrors.private(np.array(values, np.float32, order="C"), filled=True)

    def chunks(self, n: int, row_values: int) -> Iterator[Sequence[slice]]:
        yield [slice(0, n)]

    def batch(self, table: Table) -> Batch:
        self.gather(table, out := self.buffer(self.batch_size, table.shape[1]))
        return out

    def _gather(self, table: Table, out: Matrix) -> None:
        kernel = rows.densify if isinstance(table, csr_array) else rows.gather
        self._launch(kernel, out, *self.transfers.add_table(table), out)

    def _scatter(self, x: Matrix, out: Array) -> None:
        self._launch(rows.scatter, x, x, self.transfers.add_output(out))

    def _product(self, a: Matrix, b: Matrix, epilogue: Activate | Update) -> None:
        if isinstance(epilogue, Activate) and epilogue.only_adds_bias and epilogue.bias is ABSENT:
            return self._gemm(a, b, epilogue.out)
        if (shape := (a.rows, b.columns)) not in self._sums:
            self._sums[shape] = self._matrix(self.buffer(*shape))
        self._gemm(a, b, self._sums[shape])
        self._apply(self._sums[shape], epilogue)

    def _apply(self, x: Matrix, epilogue: Activate | Update) -> None:
        self._launch(epilogues.update if isinstance(epilogue, Update) else epilogues.activate, x, x, epilogue)

    def _light(self, name: str, call: Any) -> None:
        match name:
            case "loss" if call.loss == Loss.SOFTMAX:
                self._launch(rows.softmax_loss, call.out, call)
            case "loss":  # a thread for each cell, and a product to sum them
                cells = self._matrix(self.buffer(call.z.rows, call.z.columns))
                self._launch(rows.cell_loss, cells, call._replace(out=cells))
                self._gemm(cells, self._matrix(self.constant(np.ones((cells.columns, 1)))), call.out)
            case "normalise":
                self._launch(rows.normalise, call.x._replace(columns=1), call)
            case "group_softmax":
                self._launch(units.group_softmax, call.z._replace(columns=call.n_groups), call)
            case "log_partition_change":
                self._launch(units.log_partition_change, call.out, call)
            case "piecewise_linear":
                self._launch(embedding.piecewise_linear, call.out, call)
            case "periodic_embedding" | "embedding_gradient":
                self._launch(getattr(embedding, name), call.y if call.gradient is ABSENT else call.gradient, call)
            case "unfold" | "unpool":
                self._launch(getattr(windows, name), call.pixels, call)
            case _:
                self._launch(getattr(windows, name), call.images, call)

    def _constant_address(self, values: Array) -> int:
        return self._mirrors.locate(self._mirrors.private(values, filled=True))

    def _matrix(self, m: Array | None, shape: Shape | None = None, written: bool = False) -> Matrix:
        if m is None:
            return ABSENT
        matrix = super()._matrix(m, shape, written)
        require(matrix.row_step >= 4 * matrix.columns and matrix.row_step % 4 == 0, "rows that cuBLAS cannot step over")
        return matrix._replace(address=self._mirrors.locate(m, written))

    def _gemm(self, a: Matrix, b: Matrix, out: Matrix) -> None:
        # To cuBLAS, each row-major matrix is its own transpose. So it is asked for ``out.T = b.T @ a.T``.
        are_transposed = (m.column_step != 4 or m.row_step < 4 * m.columns for m in (b, a))
        places = (field for m in (b, a, out) for field in (m.address, max(m.row_step, m.column_step) // 4))
        sizes = b.columns, a.rows, a.columns
        call = Gemm._make((*are_transposed, *sizes, *places, self._rounded and min(sizes) >= _NARROWEST_ROUNDED))
        self._launches.append(self._device.gemm(call))

    def _launch(self, kernel: Kernel, grid: Matrix, *arguments: Any) -> None:
        """Record a kernel, with a thread for each cell of `grid`."""
        launch = self._device.kernel(kernel, grid.rows, grid.columns, (self.transfers.context, *arguments))
        self._launches.append(launch)
