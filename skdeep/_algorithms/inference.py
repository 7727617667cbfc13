"""Run rows through fixed layers."""

from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from skdeep._algorithms.blocks import reading
from skdeep._algorithms.inputs import Inputs
from skdeep._backends import Array, Backend, Epoch, Operations, Parameter

#: The size of the blocks in which NumPy code takes a table.
BLOCK_CELLS = 2**20
_FEW_ROWS = 16
_recent: WeakKeyDictionary[object, dict[Any, tuple[Array, Callable[[], Array]]]] = WeakKeyDictionary()


def in_order(rows: Array, widest: int) -> Epoch:
    """An epoch whose batches amortise reading the weights, while the widest layer stays in the cache."""
    batch_size = min(max(2**20 // widest, 32), 1024)
    return Epoch(rows, batch_size, np.zeros(len(rows) // batch_size + 1, np.float32))


def outputs(backend: Backend, inputs: Inputs, rows: Array | None = None) -> Array:
    """What comes out of the last layer of `inputs`."""
    return _prepare(backend, inputs, np.arange(inputs.table.shape[0]) if rows is None else rows)()


def evaluate(
    backend: Backend, function: Callable[..., Array], tables: Sequence[Array], width: int, seed: int = 0
) -> Array:
    """``function(ops, *batches)`` for all the rows of some dense tables."""
    tables, n = [np.ascontiguousarray(table, np.float32) for table in tables], len(tables[0])
    out = np.empty((n, width), np.float32)

    def step(ops: Operations, n: int) -> None:
        ops.scatter(function(ops, *(Inputs(table).gather(ops, ops.buffer(n, table.shape[1])) for table in tables)), out)

    backend.compile(step)(in_order(np.arange(n), max(width, tables[0].shape[1]))._replace(seed=seed))
    return out


def cached_outputs(backend: Backend, inputs: Inputs, owner: object) -> Array:
    """`outputs`, for callers who come often with few rows, where recording a step takes longer than running it.

    The recordings last as long as `owner` but are no part of it. They read the weights in place,
    and a caller takes one out while using it, so edits and other threads are safe.
    """
    table = inputs.table
    if table.shape[0] > _FEW_ROWS or not isinstance(table, np.ndarray):
        return outputs(backend, inputs)
    key = table.shape, _identity(tuple(inputs.below))
    kept = _recent.setdefault(owner, {})
    if (entry := kept.pop(key, None)) is None:
        if len(kept) > _FEW_ROWS:
            kept.clear()
        entry = (stage := np.empty_like(table)), _prepare(backend, inputs._replace(table=stage), np.arange(len(table)))
    stage, run = entry
    stage[...] = table
    result = run().copy()
    kept[key] = entry
    return result


def noise_streams(rows: Array, count: int) -> Array:
    """Which of some random streams each row gets, by its content alone. With one, all the rows would err alike."""
    bits = np.nan_to_num(rows).clip(-1e4, 1e4).astype(np.float16).view(np.uint16)
    return bits @ np.arange(1, 2 * rows.shape[1], 2) % 65537 % count


def forget_recordings(owner: object) -> None:
    _recent.pop(owner, None)


def _identity(part: Any) -> Any:
    """Layers as a key, in which each array is known by its address."""
    if isinstance(part, Parameter):
        return part.value.ctypes.data, part.value.shape
    return tuple([_identity(each) if isinstance(each, tuple) else each for each in part])


def _prepare(backend: Backend, inputs: Inputs, rows: Array) -> Callable[[], Array]:
    out = np.empty((len(rows), inputs.width), np.float32)
    epoch = in_order(rows, max((layer.width for layer in inputs.below), default=inputs.width))

    def step(ops: Operations, n: int) -> None:
        ops.scatter(inputs.gather(ops, ops.buffer(n, inputs.width)), out)

    program = reading(inputs, backend).compile(step)

    def run() -> Array:
        program(epoch)
        return out

    return run
