"""Recognise the tables that lie on disk, which must never be copied whole."""

import math
import mmap
from functools import partial

import numpy as np

from skdeep._algorithms import LazyTable
from skdeep._backends import Array, Table
from skdeep.preprocessing._matrices import dense
from skdeep.preprocessing._tables.columns import Columns

#: Smaller tables are encoded once, which is faster than in every epoch.
_MOST_COPIED_CELLS = 2**22


def stays_on_disk(X: Table) -> bool:
    owner = X
    while isinstance(owner, np.ndarray):  # validation turns a memmap into a plain view of it
        owner = owner.base
    return isinstance(owner, mmap.mmap | LazyTable) and math.prod(X.shape) > _MOST_COPIED_CELLS


def append(columns: Columns, more: Columns) -> Columns:
    """The rows of one above those of the other."""
    upper, lower = columns.numbers, more.numbers
    if not (stays_on_disk(upper) or stays_on_disk(lower)):
        return columns.append(more)
    table = LazyTable((upper.shape[0] + lower.shape[0], upper.shape[1]), partial(_from_either, upper, lower))
    bounds = np.array([columns.bounds, more.bounds])
    return columns._replace(numbers=table, bounds=(float(bounds.min()), float(bounds.max())))


def _from_either(upper: Table, lower: Table, rows: Array) -> Array:
    out = np.empty((len(rows), upper.shape[1]), np.result_type(upper.dtype, lower.dtype))
    is_upper = rows < upper.shape[0]
    out[is_upper], out[~is_upper] = dense(upper[rows[is_upper]]), dense(lower[rows[~is_upper] - upper.shape[0]])
    return out
