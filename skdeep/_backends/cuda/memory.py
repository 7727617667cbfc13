"""Where the host's arrays lie on the device, and when they move."""

from weakref import WeakValueDictionary

import numpy as np
from numpy.lib.array_utils import byte_bounds
from scipy.sparse import csr_array

from skdeep._backends.cuda.device import Block, Device
from skdeep._backends.operations import Array, Table
from skdeep._backends.recorder import parts_of

#: cuBLAS chooses its kernel by the operands' alignment, up to this many bytes.
_ALIGNMENT = 256
#: A table stays on the device if it takes at most this share of the free memory.
_TABLE_SHARE = 0.5


def send(device: Device, block: Block, values: Array) -> Block:
    values = np.ascontiguousarray(values)
    if values.size:
        device.upload(block.address, values.ctypes.data, values.nbytes)
    return block


def copy_to(device: Device, values: Array) -> Block:
    return send(device, device.allocate(max(values.nbytes, 1)), values)


class _Mirror:
    def __init__(self, device: Device, owner: Array, first_address: int) -> None:
        low, high = byte_bounds(owner)
        self.owner, self.block = owner, device.allocate(high - low + _ALIGNMENT)
        #: From an address on the host to one on the device. The first view is aligned, wherever the host has it.
        self.shift = self.block.address - low + (low - first_address) % _ALIGNMENT


class Mirrors:
    """A copy of each allocation that a step's matrices are views of, so that they overlap as they do on the host."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._mirrors: dict[int, _Mirror] = {}
        self._private: set[int] = set()
        #: The host addresses that the step uses and those that it writes, by owner.
        self._used: dict[int, tuple[int, int]] = {}
        self._written: dict[int, tuple[int, int]] = {}

    def private(self, owner: Array, filled: bool = False) -> Array:
        """Mirror an array that the host never looks at again, and so is never copied again."""
        self._private.add(id(owner))
        address = self.locate(owner)
        if filled:
            self._device.upload(address, owner.ctypes.data, owner.nbytes)
        return owner

    def locate(self, view: Array, written: bool = False) -> int:
        owner, (low, high) = view, byte_bounds(view)
        while isinstance(owner.base, np.ndarray):
            owner = owner.base
        if (key := id(owner)) not in self._mirrors:
            self._mirrors[key] = _Mirror(self._device, owner, low)
        for spans in [] if key in self._private else [self._used, self._written][: 1 + written]:
            start, end = spans.get(key, (low, high))
            spans[key] = min(start, low), max(end, high)
        return view.ctypes.data + self._mirrors[key].shift

    def upload(self) -> None:
        """Copy every array that the step uses, since the host may have changed any since the last run."""
        for key, (start, end) in self._used.items():
            self._device.upload(start + self._mirrors[key].shift, start, end - start)

    def download(self) -> None:
        for key, (start, end) in self._written.items():
            self._device.download(start + self._mirrors[key].shift, start, end - start)


class ResidentTable:
    """A table that stays on the device."""

    def __init__(self, device: Device, table: Table) -> None:
        self.table, self.blocks = table, [copy_to(device, part) for part in parts_of(table)]


class Tables:
    """The tables on the device. Recordings share one copy of each, which lasts as long as they do."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._residents: WeakValueDictionary[int, ResidentTable] = WeakValueDictionary()

    def resident(self, table: Table) -> ResidentTable | None:
        """The device's copy of a table, or None if the table is too large."""
        found = self._residents.get(id(table))
        if not found and sum(part.nbytes for part in parts_of(table)) <= _TABLE_SHARE * self._device.free_bytes():
            found = self._residents[id(table)] = ResidentTable(self._device, table)
        return found


class StreamedTable:
    """Room for one batch of a table that stays on the host."""

    def __init__(self, device: Device, table: Table, batch_size: int) -> None:
        self._device, self._table = device, table
        if isinstance(table, csr_array):
            cells = batch_size * int(np.diff(table.indptr).max(initial=1))  # a batch may repeat the fullest row
            sizes = [4 * cells, 4 * cells, 8 * (batch_size + 1)]
        else:
            sizes = [4 * batch_size * table.shape[1]]
        self.blocks = list(map(device.allocate, sizes))

    def load(self, rows: Array) -> None:
        parts = parts_of(self._table[rows])
        # SciPy chooses the type of a selection's indices anew.
        for block, part, dtype in zip(self.blocks, parts, (np.float32, np.int32, np.int64), strict=False):
            send(self._device, block, part.astype(dtype, copy=False))
