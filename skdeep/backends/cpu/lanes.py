"""Give each thread whole runs of calls on rows of its own, so that nothing crosses between the cores' caches."""

import itertools
from typing import NamedTuple

import numpy as np

from skdeep.backends.cpu.kernels import Call, Kernel, invoke, pointer, read
from skdeep.backends.cpu.team import Turn, share_of

#: It does not follow the threads, since a sum over the lanes must not.
_LANES = 8
#: What a part's rows may hold between them, to stay in the cache.
_PART_VALUES = 2**16


def cut(n: int, row_values: int) -> list[list[slice]]:
    """The parts of each lane."""
    lanes, size = min(_LANES, n), max(_PART_VALUES // row_values, 1)
    spans = itertools.pairwise(n * lane // lanes for lane in range(lanes + 1))
    return [[slice(i, min(i + size, last)) for i in range(first, last, size)] for first, last in spans]


class Lanes(NamedTuple):
    #: The address of a recorder's entries, and that of the number of words of them before each lane and at the end.
    entries: int
    bounds: int
    n_lanes: int


@Kernel
def run_lanes(arguments: int, context: int) -> None:
    call, turn = read(arguments, Lanes), read(context, Turn)
    bounds, (first, last) = pointer(call.bounds, np.int64), share_of(call.n_lanes, 1, turn)
    for word in range(bounds[first], bounds[last], 3):
        invoke(read(call.entries + 8 * word, Call), Turn(0, 1, *turn[2:]))
