"""The only module that touches the driver: memory, copies, launches, cuBLAS and graphs, all on one stream."""

import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
from numba import cuda

from skdeep._backends.cuda.kernels import Kernel

#: Puts work on the stream.
type Launch = Callable[[], object]

_THREADS = 256
#: Numba warns of a smaller grid. Blocks with no cell end at once.
_FEWEST_BLOCKS = 128
#: What cuBLAS's manual recommends for Hopper, and more than older GPUs need.
_WORKSPACE_BYTES = 32 * 2**20
_opening = threading.Lock()


class Block(NamedTuple):
    """Device memory, which lasts as long as its owner."""

    address: int
    owner: object


class Gemm(NamedTuple):
    """``c = op(a) @ op(b)``, in cuBLAS's terms: matrices are column-major, and c is m by n."""

    transpose_a: bool
    transpose_b: bool
    m: int
    n: int
    k: int
    a: int
    lda: int
    b: int
    ldb: int
    c: int
    ldc: int
    #: Whether tensor cores may round the operands to TensorFloat-32.
    rounded: bool


def first_gpu() -> Device:
    with _opening:
        return _open()


@cache
def _open() -> Device:
    is_installed = find_spec("numba_cuda") and find_spec("nvmath")
    if not (is_installed and cuda.is_available()):
        fault = "Numba finds no GPU that it can use ('numba -s' shows why)" if is_installed else "the extra is missing"
        raise RuntimeError(
            f"device='cuda' needs an NVIDIA GPU and skdeep's [cuda] extra, but {fault}. "
            "Pass device='cpu' to train without them."
        )
    nvrtc = import_module("cuda.bindings.nvrtc")
    capability, driver = cuda.gpus[0].compute_capability, cuda.cudadrv.driver.driver.get_version()[0]
    check_versions(nvrtc.nvrtcVersion()[1], min(nvrtc.nvrtcGetSupportedArchs()[1]), driver, capability)
    return Device()


def check_versions(toolkit: int, oldest: int, driver: int, capability: tuple[int, int]) -> None:
    """The installed toolkit needs a driver of its own major version, and compiles for no GPU before `oldest`."""
    if driver < toolkit:
        fault = f"the driver is for CUDA {driver}"
    elif capability < divmod(oldest, 10):
        fault = f"the GPU has compute capability {capability[0]}.{capability[1]}, below {oldest / 10}"
    else:
        return
    is_served = toolkit > 12 and driver >= 12
    remedy = (
        "In a new environment, install skdeep's [cuda12] extra in place of [cuda], or pass" if is_served else "Pass"
    )
    raise RuntimeError(f"device='cuda' has the libraries of CUDA {toolkit}, but {fault}. {remedy} device='cpu'.")


class Device:
    """The first visible GPU. Call its methods within `reserved`."""

    def __init__(self) -> None:
        self._cublas, self._driver = import_module("nvmath.bindings.cublas"), import_module("cuda.bindings.driver")
        self._float32 = import_module("nvmath").CudaDataType.CUDA_R_32F
        self._lock, self._one, self._zero = threading.Lock(), np.ones(1, np.float32), np.zeros(1, np.float32)
        self._compile = cache(lambda kernel: cuda.jit(kernel.signature)(kernel.function))
        with self.reserved():
            # Other libraries' work on the default stream would break the capture of a blocking one.
            self._stream = int(self._call("cuStreamCreate", self._driver.CUstream_flags.CU_STREAM_NON_BLOCKING))
            self._numba_stream = cuda.external_stream(self._stream)
            # With a workspace of its own, cuBLAS allocates nothing under capture. Setting the stream would reset it.
            self._handle, self._workspace = self._cublas.create(), self.allocate(_WORKSPACE_BYTES)
            self._cublas.set_stream(self._handle, self._stream)
            self._cublas.set_workspace(self._handle, self._workspace.address, _WORKSPACE_BYTES)

    @contextmanager
    def reserved(self) -> Iterator[None]:
        """Hold the device for this thread. Threads take turns, since they share the stream."""
        with self._lock, cuda.gpus[0]:
            yield

    def free_bytes(self) -> int:
        return cuda.current_context().get_memory_info().free

    def allocate(self, size: int) -> Block:
        """Allocate `size` bytes, which start at a multiple of 256."""
        array = cuda.device_array(size, np.uint8)
        return Block(array.__cuda_array_interface__["data"][0], array)

    def upload(self, address: int, host_address: int, size: int) -> None:
        self._call("cuMemcpyHtoDAsync", address, host_address, size, self._stream)
        self._call("cuStreamSynchronize", self._stream)

    def download(self, address: int, host_address: int, size: int) -> None:
        self._call("cuMemcpyDtoHAsync", host_address, address, size, self._stream)
        self._call("cuStreamSynchronize", self._stream)

    def kernel(self, kernel: Kernel, rows: int, columns: int, arguments: tuple[Any, ...]) -> Launch:
        blocks = max(-(-rows * columns // _THREADS), _FEWEST_BLOCKS)
        return partial(self._compile(kernel)[blocks, _THREADS, self._numba_stream], rows, columns, arguments)

    def gemm(self, call: Gemm) -> Launch:
        cublas, kind = self._cublas, self._float32
        flags = (cublas.Operation.T if flag else cublas.Operation.N for flag in (call.transpose_a, call.transpose_b))
        return partial(
            cublas.gemm_ex,
            self._handle,
            *flags,
            *(call.m, call.n, call.k),
            *(self._one.ctypes.data, call.a, kind, call.lda, call.b, kind, call.ldb),
            *(self._zero.ctypes.data, call.c, kind, call.ldc),
            cublas.ComputeType.COMPUTE_32F_FAST_TF32 if call.rounded else cublas.ComputeType.COMPUTE_32F,
            cublas.GemmAlgo.DEFAULT,
        )

    def capture(self, launches: Sequence[Launch]) -> Launch:
        """One launch that does the work of several, as a graph. Nothing runs yet."""
        with cuda.defer_cleanup():  # freeing memory waits for the stream, which is an error under capture
            mode = self._driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
            self._call("cuStreamBeginCapture", self._stream, mode)
            try:
                for launch in launches:
                    launch()
            finally:
                graph = self._call("cuStreamEndCapture", self._stream)
        executable = self._call("cuGraphInstantiate", graph, 0)
        self._call("cuGraphDestroy", graph)
        replay = partial(self._call, "cuGraphLaunch", executable, self._stream)
        weakref.finalize(replay, self._driver.cuGraphExecDestroy, executable).atexit = False
        return replay

    def _call(self, name: str, *arguments: Any) -> Any:
        status, *results = getattr(self._driver, name)(*arguments)
        if status != self._driver.CUresult.CUDA_SUCCESS:
            raise RuntimeError(f"The CUDA driver's {name} failed with {status.name}.")
        return results[0] if results else None
