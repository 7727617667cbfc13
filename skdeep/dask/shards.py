"""Deal the rows at random into shards of one size. Workers that each saw a few classes would not average well."""

import itertools
from collections.abc import Sequence
from functools import partial as bind
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skdeep.backends.operations import Array, Table
from skdeep.dask.partitions import stack, take
from skdeep.dask.tasks import Task, groups, task
from skdeep.estimators.preprocessor import in_kernel_layout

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
_Parcel = tuple[Shard, Array]


def deal(parts: Sequence[Task], lengths: Sequence[int], places: Sequence[str | None], seed: int) -> list[Task]:
    """A shard for each of the `places`, with an equal share of every part."""
    starts = itertools.accumulate(lengths, initial=0)
    parcels = [task(bind(_address, len(places), seed, start), part) for part, start in zip(parts, starts, strict=False)]
    return _route(parcels, np.arange(len(places)), places)


def _address(n_shards: int, seed: int, start: int, part: Shard) -> _Parcel:
    return part, (start + np.random.default_rng([seed, start]).permutation(part.table.shape[0])) % n_shards


def _route(parcels: Sequence[Task], shards: Array, places: Sequence[str | None]) -> list[Task]:
    if len(shards) == 1:
        return [task(_unpack, *parcels, on=places[shards[0]])]
    ranges, routed = np.array_split(shards, min(len(shards), _FAN_OUT)), []
    splits = [task(bind(_split, [(each[0], each[-1]) for each in ranges]), parcel) for parcel in parcels]
    for number, each in enumerate(ranges):
        pieces = [task(itemgetter(number), split) for split in splits]
        onward = [task(_join, *group) for group in groups(pieces, len(ranges))] if len(each) > 1 else pieces
        routed += _route(onward, each, places)
    return routed


def _split(ranges: Sequence[tuple[int, int]], parcel: _Parcel) -> list[_Parcel]:
    part, bound_for = parcel
    chosen = (np.flatnonzero((first <= bound_for) & (bound_for <= last)) for first, last in ranges)
    return [(part.take(rows), bound_for[rows]) for rows in chosen]


def _join(*parcels: _Parcel) -> _Parcel:
    parts, bound_for = zip(*parcels, strict=True)
    return Shard(*map(stack, zip(*parts, strict=True))), np.concatenate(bound_for)


def _unpack(*parcels: _Parcel) -> Shard:
    shard, _ = _join(*parcels)
    return shard._replace(table=in_kernel_layout(shard.table))
