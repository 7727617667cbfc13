"""Keep recorded steps for callers who come often with few rows, where recording takes longer than running.

The recordings last as long as their owner, but are no part of it. They read the weights in place,
and a caller takes one out while using it, so edits and other threads are safe.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy.sparse import csr_array

from skdeep._algorithms.inference import compile_outputs, outputs
from skdeep._algorithms.inputs import Inputs
from skdeep._algorithms.layers import Layer
from skdeep._backends import Array, Backend, Epoch, Table

#: Requests of over half a batch share one recording, and are filled up to whole batches.
_BATCH_SIZE, _MOST_ROWS = 32, 256
#: A recording has room for this many values: cells of a dense table, or stored cells of a sparse one.
_MOST_CELLS = 2**18
_MOST_RECORDINGS = 20
_recordings: WeakKeyDictionary[object, dict[Any, _Recording]] = WeakKeyDictionary()


class ServedModel(NamedTuple):
    """Layers that are made only if no recording has them."""

    make_layers: Callable[[], Sequence[Layer]]
    #: The arrays that they read, and whatever else tells them from their owner's other layers.
    arrays: Sequence[Any]
    label: Hashable
    owner: object


def serve(backend: Backend, table: Table, model: ServedModel) -> Array:
    """The model's outputs for all the rows of a table."""
    (n, width), is_sparse = table.shape, isinstance(table, csr_array)
    size, room = (n, n) if n <= _BATCH_SIZE // 2 else (_BATCH_SIZE, _MOST_ROWS)
    cells = len(table.data) if is_sparse else room * width
    fits = n <= room and cells <= _MOST_CELLS and (is_sparse or isinstance(table, np.ndarray))
    kept, key = _recordings.setdefault(model.owner, {}), (size, is_sparse, model.label, *map(id, model.arrays))
    if not fits or (recording := kept.pop(key, None)) is None:
        if not (fits and all(map(_is_read_in_place, model.arrays))):
            return outputs(backend, Inputs(table, below=model.make_layers()))
        if len(kept) >= _MOST_RECORDINGS:
            kept.clear()
        stage = _sparse_stage(room, width) if is_sparse else np.zeros((room, width), np.float32)
        recording = _Recording(backend, Inputs(stage, below=model.make_layers()), size, model.arrays)
    result = recording.run(table)
    kept[key] = recording
    return result


def forget_recordings(owner: object) -> None:
    _recordings.pop(owner, None)


class _Recording:
    """A program that reads a table of its own, into which each request is copied."""

    def __init__(self, backend: Backend, inputs: Inputs, batch_size: int, arrays: Sequence[Any]) -> None:
        self.stage, self.batch_size, room = inputs.table, batch_size, inputs.table.shape[0]
        self.arrays = arrays  # while they are held, no other object has their ids
        self.out = np.empty((room, inputs.width), np.float32)
        self.order, self.rates = np.arange(room), np.zeros(room, np.float32)
        self.program = compile_outputs(backend, inputs, self.out)

    def run(self, table: Table) -> Array:
        stage, n, size = self.stage, table.shape[0], self.batch_size
        if isinstance(table, csr_array):
            end = len(table.data)
            stage.data[:end], stage.indices[:end] = table.data, table.indices
            stage.indptr[: n + 1], stage.indptr[n + 1 :] = table.indptr, table.indptr[-1]
        else:
            stage[:n] = table
        self.program(Epoch(self.order[: -(-n // size) * size], size, self.rates))
        return self.out[:n].copy()


def _sparse_stage(rows: int, width: int) -> csr_array:
    stage = csr_array((rows, width), dtype=np.float32)
    stage.data, stage.indices = np.empty(_MOST_CELLS, np.float32), np.empty(_MOST_CELLS, np.int32)
    stage.indptr = np.zeros(rows + 1, np.int64)
    return stage


def _is_read_in_place(array: Any) -> bool:
    return isinstance(array, np.ndarray) and array.dtype == np.float32 and array.flags.c_contiguous
