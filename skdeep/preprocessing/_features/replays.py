"""Recognise a chunk that comes again, as in a second epoch of ``partial_fit``. Target means must not count it twice."""

from dataclasses import field

import numpy as np

from skdeep._backends import Array
from skdeep._utils import Record
from skdeep.preprocessing._tables.columns import Columns

_MOST_KEPT = 4096
#: So many of the numeric columns tell rows apart well enough.
_MOST_COLUMNS = 32


class SeenRows(Record):
    """The lowest 32-bit hashes of the rows so far, which are a random sample of them of bounded size."""

    hashes: Array = field(default_factory=lambda: np.zeros(0, np.uint32))
    #: Whether the last chunk was a repeat. A chunk with no row in the sample leaves this as it was.
    is_replay: bool = False

    def after(self, columns: Columns, targets: Array) -> SeenRows:
        hashes = hash_rows(columns, targets)
        sampled = hashes[hashes <= self.hashes[-1]] if len(self.hashes) == _MOST_KEPT else hashes
        is_replay = bool(np.isin(sampled, self.hashes).all()) if len(sampled) else self.is_replay
        ranked = np.sort(np.r_[self.hashes, sampled])
        return SeenRows(ranked[np.diff(ranked, prepend=-1) > 0][:_MOST_KEPT].copy(), is_replay)


def hash_rows(columns: Columns, targets: Array) -> Array:
    numbers = columns.numbers[:, :_MOST_COLUMNS]
    floats = np.c_[numbers if isinstance(numbers, np.ndarray) else numbers.toarray(), targets[:, :_MOST_COLUMNS]]
    words = [
        *np.nan_to_num(floats.astype(float)).view(np.uint64).T,
        *(each.hashes[each.codes] for each in columns.categoricals),
    ]
    state = np.zeros(len(targets), np.uint64)
    for word in words:
        state ^= word
        state = (state ^ state >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
    return (state >> np.uint64(32)).astype(np.uint32)
