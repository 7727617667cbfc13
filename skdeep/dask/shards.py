"""Shuffle the rows into shards of one size. Replicas that each saw a few classes would not average well."""

import itertools
from collections.abc import Sequence
from functools import partial
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skdeep._backends import Array, Table
from skdeep.dask.partitions import stack, take
from skdeep.dask.tasks import Task, batched, persist, task
from skdeep.preprocessing._matrices import in_kernel_layout

#: The most pieces that a task splits its rows into. More shards take several stages, or the tasks grow quadratically.
_FAN_OUT = 16


class Shard(NamedTuple):
    """Encoded rows, with their targets and weights."""

    table: Table
    targets: Array | None
    weights: Array | None

    @property
    def nbytes(self) -> int:
        table = self.table
        arrays = [table.data, table.indices] if sparse.issparse(table) else [table]
        return sum(array.nbytes for array in (*arrays, *self[1:]) if array is not None)

    def take(self, rows: Array) -> Shard:
        return Shard(*(take(each, rows) for each in self))


#: Rows, and the number of the shard that each is assigned to.
_Assigned = tuple[Shard, Array]


def deal(parts: Sequence[Task], lengths: Sequence[int], workers: Sequence[str | None], seed: int) -> list[Task]:
    """Make and persist a shard on each of the `workers`, with an equal share of every partition."""
    starts = itertools.accumulate(lengths, initial=0)
    assign = partial(_assign, len(workers), seed)
    assigned = [task(partial(assign, start), part) for part, start in zip(parts, starts, strict=False)]
    return _shuffle(assigned, np.arange(len(workers)), workers)


def _assign(n_shards: int, seed: int, start: int, part: Shard) -> _Assigned:
    return part, (start + np.random.default_rng([seed, start]).permutation(part.table.shape[0])) % n_shards


def _shuffle(assigned: Sequence[Task], shards: Array, workers: Sequence[str | None]) -> list[Task]:
    """Move the `assigned` rows into the shards that have these numbers."""
    ranges = np.array_split(shards, min(len(shards), _FAN_OUT))
    splits = [task(partial(_split, [(each[0], each[-1]) for each in ranges]), rows) for rows in assigned]
    pieces = [[task(itemgetter(number), split) for split in splits] for number in range(len(ranges))]
    if len(shards) <= _FAN_OUT:
        return persist([task(_to_shard, *each, on=workers[shard]) for each, shard in zip(pieces, shards, strict=True)])
    # Each stage is submitted before the next is built, or every task would carry the graph of all before it.
    joined = persist([task(_join, *group) for each in pieces for group in batched(each, _FAN_OUT)])
    next_stage = zip(batched(joined, len(joined) // _FAN_OUT), ranges, strict=True)
    return [shard for each in next_stage for shard in _shuffle(*each, workers)]


def _split(ranges: Sequence[tuple[int, int]], assigned: _Assigned) -> list[_Assigned]:
    part, numbers = assigned
    chosen = (np.flatnonzero((first <= numbers) & (numbers <= last)) for first, last in ranges)
    return [(part.take(rows), numbers[rows]) for rows in chosen]


def _join(*pieces: _Assigned) -> _Assigned:
    parts, numbers = zip(*pieces, strict=True)
    return Shard(*map(stack, zip(*parts, strict=True))), np.concatenate(numbers)


def _to_shard(*pieces: _Assigned) -> Shard:
    shard, _ = _join(*pieces)
    return shard._replace(table=in_kernel_layout(shard.table))
