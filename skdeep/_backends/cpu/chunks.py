"""Give each thread whole chunks of rows with all their calls, so that nothing crosses between the cores' caches."""

import itertools
from typing import NamedTuple

import numpy as np

from skdeep._backends.cpu.kernels import Call, Kernel, invoke, pointer, read
from skdeep._backends.cpu.thread_pool import KernelContext, share_of

#: The number of chunks is fixed, so that a sum over them does not depend on the number of threads.
_CHUNKS = 8
#: The most values that a part's rows may hold together, to stay in the cache.
_PART_VALUES = 2**17


def cut(n: int, row_values: int) -> list[list[slice]]:
    """Cut `n` rows into chunks, and return the slices of each chunk's parts."""
    chunks, size = min(_CHUNKS, n), max(_PART_VALUES // row_values, 1)
    spans = itertools.pairwise(n * chunk // chunks for chunk in range(chunks + 1))
    return [[slice(i, min(i + size, last)) for i in range(first, last, size)] for first, last in spans]


class Chunks(NamedTuple):
    #: The addresses of a recorder's entries, and of the word at which each chunk's entries start and the last's end.
    entries: int
    bounds: int
    n_chunks: int


@Kernel
def run_chunks(arguments: int, caller: int) -> None:
    call, context = read(arguments, Chunks), read(caller, KernelContext)
    bounds, chunks = pointer(call.bounds, np.int64), share_of(call.n_chunks, 1, context)
    for word in range(bounds[chunks.start], bounds[chunks.stop], 3):
        invoke(read(call.entries + 8 * word, Call), KernelContext(0, 1, *context[2:]))
