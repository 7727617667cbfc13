"""Deal the rows at random into shards of one size. Workers that each saw a few classes would not average well."""

import itertools
from collections.abc import Sequence
from functools import partial
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skdeep._backends import Array, Table
from skdeep.dask.partitions import stack, take
from skdeep.dask.tasks import Task, groups, persist, task
from skdeep.preprocessing._matrices import in_kernel_layout

#: The ways that a task splits its rows. More shards take several stages, so that the tasks are not a square.
_FAN_OUT = 16


class Shard(NamedTuple):
    """Encoded rows."""

    table: Table
    targets: Array | None
    weights: Array | None

    @property
    def nbytes(self) -> int:
        table = self.table
        arrays = [table.data, table.indices] if sparse.issparse(table) else [table]
        return sum(array.nbytes for array in (*arrays, *self[1:]) if array is not None)

    def take(self, rows: Array) -> "Shard":
        return Shard(*(take(each, rows) for each in self))


#: Rows, and the number of the shard that each is bound for.
_Routed = tuple[Shard, Array]


def deal(parts: Sequence[Task], lengths: Sequence[int], places: Sequence[str | None], seed: int) -> list[Task]:
    """A shard for each of the `places`, with an equal share of every part. They stay on the workers."""
    starts = itertools.accumulate(lengths, initial=0)
    parcels = [
        task(partial(_address, len(places), seed, start), part) for part, start in zip(parts, starts, strict=False)
    ]
    return _route(parcels, np.arange(len(places)), places)


def _address(n_shards: int, seed: int, start: int, part: Shard) -> _Routed:
    return part, (start + np.random.default_rng([seed, start]).permutation(part.table.shape[0])) % n_shards


def _route(parcels: Sequence[Task], shards: Array, places: Sequence[str | None]) -> list[Task]:
    ranges = np.array_split(shards, min(len(shards), _FAN_OUT))
    splits = [task(partial(_split, [(each[0], each[-1]) for each in ranges]), parcel) for parcel in parcels]
    pieces = [[task(itemgetter(number), split) for split in splits] for number in range(len(ranges))]
    if len(shards) <= _FAN_OUT:
        return persist([task(_unpack, *each, on=places[shard]) for each, shard in zip(pieces, shards, strict=True)])
    # Each stage is submitted before the next is built, or every task would carry the graph of all before it.
    joined = persist([task(_join, *group) for each in pieces for group in groups(each, _FAN_OUT)])
    onward = zip(groups(joined, len(joined) // _FAN_OUT), ranges, strict=True)
    return [shard for each in onward for shard in _route(*each, places)]


def _split(ranges: Sequence[tuple[int, int]], parcel: _Routed) -> list[_Routed]:
    part, bound_for = parcel
    chosen = (np.flatnonzero((first <= bound_for) & (bound_for <= last)) for first, last in ranges)
    return [(part.take(rows), bound_for[rows]) for rows in chosen]


def _join(*parcels: _Routed) -> _Routed:
    parts, bound_for = zip(*parcels, strict=True)
    return Shard(*map(stack, zip(*parts, strict=True))), np.concatenate(bound_for)


def _unpack(*parcels: _Routed) -> Shard:
    shard, _ = _join(*parcels)
    return shard._replace(table=in_kernel_layout(shard.table))
