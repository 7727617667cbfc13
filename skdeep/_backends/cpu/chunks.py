"""Give each thread whole runs of calls on rows of its own, so that nothing crosses between the cores' caches."""

import itertools
from typing import NamedTuple

import numpy as np

from skdeep._backends.cpu.kernels import Call, Kernel, invoke, pointer, read
from skdeep._backends.cpu.thread_pool import KernelContext, share_of

#: It does not follow the threads, since a sum over the chunks must not.
_CHUNKS = 8
#: What a part's rows may hold between them, to stay in the cache.
_PART_VALUES = 2**16


def cut(n: int, row_values: int) -> list[list[slice]]:
    """The parts of each chunk."""
    chunks, size = min(_CHUNKS, n), max(_PART_VALUES // row_values, 1)
    spans = itertools.pairwise(n * chunk // chunks for chunk in range(chunks + 1))
    return [[slice(i, min(i + size, last)) for i in range(first, last, size)] for first, last in spans]


class Chunks(NamedTuple):
    #: The address of a recorder's entries, and that of the number of words of them before each chunk and at the end.
    entries: int
    bounds: int
    n_chunks: int


@Kernel
def run_chunks(arguments: int, caller: int) -> None:
    call, context = read(arguments, Chunks), read(caller, KernelContext)
    bounds, chunks = pointer(call.bounds, np.int64), share_of(call.n_chunks, 1, context)
    for word in range(bounds[chunks.start], bounds[chunks.stop], 3):
        invoke(read(call.entries + 8 * word, Call), KernelContext(0, 1, *context[2:]))
