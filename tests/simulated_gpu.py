"""A stand-in for `Device`: memory of its own, cuBLAS's conventions in NumPy, and kernels under Numba's simulator."""

import ctypes
import threading
import warnings
import weakref
from collections import Counter

import numpy as np
from numba import types
from numba.cuda.simulator.kernel import FakeCUDAKernel

from skdeep._backends.cuda.device import Block

#: Each allocation has this many addresses to itself.
SPAN = 2**32


def column_major(cells, rows, columns, leading, transposed=False):
    """``op(A)`` as cuBLAS's manual defines it, given its shape."""
    rows, columns = (columns, rows) if transposed else (rows, columns)
    assert leading >= rows > 0
    matrix = np.ndarray((rows, columns), np.float32, cells, strides=(4, 4 * leading))  # NumPy checks the bounds
    return matrix.T if transposed else matrix


def multiply(call, memory_at):
    a = column_major(memory_at(call.a), call.m, call.k, call.lda, call.transpose_a)
    b = column_major(memory_at(call.b), call.k, call.n, call.ldb, call.transpose_b)
    c = column_major(memory_at(call.c), call.m, call.n, call.ldc)
    assert not np.shares_memory(a, c)
    assert not np.shares_memory(b, c)
    if call.rounded:  # to the 10 bits that TensorFloat-32 keeps
        a, b = (((m.view(np.uint32) + 0x1000) & 0xFFFFE000).view(np.float32) for m in (a, b))
    with np.errstate(all="ignore"):  # a fit may be diverging
        c[...] = a @ b


class Owner:
    """While it lives, a block is in use."""


class SimulatedGPU:
    def __init__(self):
        self.free, self.blocks, self.counts, self._lock = 2**30, [None], Counter(), threading.Lock()
        self.owners = weakref.WeakSet()

    def reserved(self):
        return self._lock

    def free_bytes(self):
        return self.free

    def allocate(self, size):
        assert size > 0
        self.blocks.append(np.full(size, 255, np.uint8))  # NaN, until it is written
        self.owners.add(owner := Owner())
        weakref.finalize(owner, self.blocks[-1].fill, 255)
        return Block((len(self.blocks) - 1) * SPAN, owner)

    def at(self, address):
        return self.blocks[address // SPAN][address % SPAN :]

    def upload(self, address, host_address, size):
        assert size <= len(self.at(address))
        ctypes.memmove(self.at(address).ctypes.data, host_address, size)
        self.counts["bytes up"] += size

    def download(self, address, host_address, size):
        assert size <= len(self.at(address))
        ctypes.memmove(host_address, self.at(address).ctypes.data, size)
        self.counts["bytes down"] += size

    def kernel(self, kernel, rows, columns, arguments):
        arguments = self._typed(kernel.signature[2], arguments)

        def launch():
            with warnings.catch_warnings():  # NumPy's scalars warn of what a GPU does quietly
                warnings.filterwarnings("ignore", "overflow encountered", RuntimeWarning)
                FakeCUDAKernel(kernel.function, device=False)[1, 2](rows, columns, arguments)

        return launch

    def gemm(self, call):
        return lambda: multiply(call, self.at)

    def capture(self, launches):
        self.counts["graphs"] += 1
        return lambda: [launch() for launch in launches]

    def _typed(self, kind, value):
        if isinstance(kind, types.BaseTuple):
            fields = [self._typed(*pair) for pair in zip(kind, value, strict=True)]
            return type(value)(*fields) if hasattr(value, "_fields") else tuple(fields)
        if isinstance(kind, types.CPointer):
            return self.at(value).view(str(kind.dtype)) if value else None
        return np.float32(value) if kind == types.float32 else value.__index__()
