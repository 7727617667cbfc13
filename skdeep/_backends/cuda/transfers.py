"""What passes between the host and a recorded step while it runs, for a stretch of steps at a time."""

import numpy as np

from skdeep._backends.arguments import Matrix
from skdeep._backends.cuda.device import Device
from skdeep._backends.cuda.kernels import KernelContext
from skdeep._backends.cuda.memory import ResidentTable, StreamedTable, Tables, copy_to, send
from skdeep._backends.maths import CORRECTIONS
from skdeep._backends.operations import Array, Epoch, Table

#: The host waits for the device, and so sees Ctrl-C, after this many steps.
STEPS = 64


class Transfers:
    def __init__(self, device: Device, tables: Tables, batch_size: int) -> None:
        self._device, self._tables, self.batch_size = device, tables, batch_size
        self._clock, self._rates, self._order = map(device.allocate, (8 * 4, 4 * 2 * STEPS, 8 * STEPS * batch_size))
        self._identity_order = copy_to(device, np.tile(np.arange(batch_size, dtype=np.int64), STEPS))
        self.context = KernelContext(self._clock.address, self._rates.address, self._order.address, batch_size)
        self._residents: list[ResidentTable] = []
        self._streamed: list[StreamedTable] = []
        self._outputs: list[tuple[Array, int, object]] = []

    def add_table(self, table: Table) -> list[int]:
        """Place a table, and return the addresses of the stretch's row numbers and of each of the table's parts."""
        if resident := self._tables.resident(table):
            self._residents.append(resident)
            order, parts = self._order, resident.blocks
        else:
            self._streamed.append(streamed := StreamedTable(self._device, table, self.batch_size))
            order, parts = self._identity_order, streamed.blocks
        return [block.address for block in (order, *parts)]

    def add_output(self, out: Array) -> Matrix:
        """Make room on the device for a stretch's rows of `out`."""
        rows, columns = min(len(out), STEPS * self.batch_size), out.shape[1]
        block = self._device.allocate(4 * rows * columns)
        self._outputs.append((out, *block))
        return Matrix(block.address, rows, columns, 4 * columns)

    def begin(self, epoch: Epoch, batches: range) -> None:
        steps = epoch.first_step + np.array(batches)
        rates = np.c_[epoch.rates[batches.start : batches.stop], CORRECTIONS.take(steps, mode="clip")]
        send(self._device, self._clock, np.array([0, int(steps[0]), epoch.seed, epoch.noise_by_row], np.uint64))
        send(self._device, self._rates, rates.astype(np.float32))
        send(self._device, self._order, _rows(epoch, batches.start, batches.stop).astype(np.int64))

    def send_batch(self, epoch: Epoch, batch: int) -> None:
        for table in self._streamed:
            table.load(_rows(epoch, batch, batch + 1))

    def finish(self, epoch: Epoch, batches: range) -> None:
        first, rows = batches.start * epoch.batch_size, len(batches) * self.batch_size
        for out, address, _ in self._outputs:
            values = np.empty((rows, out.shape[1]), np.float32)
            self._device.download(address, values.ctypes.data, values.nbytes)
            out[first : first + rows] = values


def _rows(epoch: Epoch, first: int, last: int) -> Array:
    return epoch.order[first * epoch.batch_size : last * epoch.batch_size]
