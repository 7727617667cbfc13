"""Stand-ins for libcuda and libcublas themselves, so that everything above them runs as it would on a GPU.

That is `Device`, numba-cuda, cuda-bindings and nvmath. Kernels are compiled and linked for an H100,
and then their LLVM code is run on the CPU with the parameters that reach the driver. Load it
before anything looks for a driver:

    pytest -p emulated_driver tests/test_cuda.py
"""

import ctypes
import re
import subprocess
import tempfile
import threading
import traceback
from ctypes import CFUNCTYPE, c_char_p, c_float, c_int, c_size_t, c_uint, c_uint64, c_void_p
from functools import cache, partial
from itertools import count

import llvmlite.binding as llvm
import numpy as np

#: The values of cuda.h and cublas_api.h.
CONTEXT, VERSION, FAILED, COMPUTE_32F, COMPUTE_TF32 = 0xC0, 13050, 999, 68, 77
ATTRIBUTES = {75: 9, 76: 0}
FUNCTIONS, HANDLES = {}, count(0x1000)
blocks, objects, sources, captures, blas = {}, {}, {}, {}, {}
Handle = c_uint64


class Thread(threading.local):
    def __init__(self):
        self.contexts = []


thread = Thread()


def export(*argument_types, name=None):
    def register(function):
        def guarded(*arguments):
            try:
                return function(*arguments) or 0
            except BaseException:
                traceback.print_exc()
                return FAILED

        FUNCTIONS[name or function.__name__] = CFUNCTYPE(c_int, *argument_types)(guarded)

    return register


def put(address, value, kind=Handle):
    kind.from_address(address).value = value


def new(address, value=None):
    objects[handle := next(HANDLES)] = value
    put(address, handle)


def memory_at(address):
    start = max(start for start in list(blocks) if start <= address)
    assert address - start < len(blocks[start]), "not a device address"
    return blocks[start][address - start :]


def enqueue(stream, work):
    assert thread.contexts, "no context on this thread"
    assert stream in objects, "not our stream"
    captures[stream].append(work) if stream in captures else work()


def _answer(name, *argument_types, value, kind=c_int):
    export(c_void_p, *argument_types, name=name)(lambda out, *others: put(out, value(*others), kind))


for _name in ["cuInit", "cuModuleUnload", "cuLibraryUnload", "cuDevicePrimaryCtxRelease", "cuKernelSetAttribute"]:
    export(name=_name)(lambda: 0)
for _name in "cuGraphDestroy", "cuGraphExecDestroy":
    export(Handle, name=_name)(objects.__delitem__)
_answer("cuDriverGetVersion", value=lambda: VERSION)
_answer("cuDeviceGetCount", value=lambda: 1)
_answer("cuDeviceGet", value=lambda: 0)
_answer("cuCtxGetDevice", value=lambda: 0)
_answer("cuDeviceGetUuid", value=lambda: 0)
_answer("cuDeviceGetName", value=lambda: ord("E"))
_answer("cuDeviceGetAttribute", c_int, value=lambda attribute: ATTRIBUTES.get(attribute, 0))
_answer("cuKernelGetAttribute", value=lambda: 0)
_answer("cuDevicePrimaryCtxRetain", value=lambda: CONTEXT, kind=Handle)
_answer("cuCtxGetCurrent", value=lambda: thread.contexts[-1] if thread.contexts else 0, kind=Handle)
_answer("cuCtxPopCurrent", value=lambda: thread.contexts.pop(), kind=Handle)
export(Handle, name="cuCtxPushCurrent")(lambda context: thread.contexts.append(context))
export(c_void_p, name="cuStreamCreate")(new)
export(c_void_p, name="cuLibraryLoadData")(new)
export(c_void_p, name="cublasCreate_v2")(new)
export(Handle, Handle, name="cublasSetStream_v2")(lambda _, stream: blas.update(stream=stream, workspace=None))
export(Handle, Handle, c_size_t, name="cublasSetWorkspace_v2")(
    lambda _, at, n: blas.update(workspace=memory_at(at)[n - 1])
)


@export(Handle)
def cuCtxSetCurrent(context):
    thread.contexts[-1:] = [context] if context else []


@export(c_void_p, c_void_p)
def cuMemGetInfo(free, total):
    put(free, 2**30), put(total, 2**30)


@export(c_void_p, c_size_t)
def cuMemAlloc(out, size):
    assert thread.contexts
    assert not captures
    raw = np.full(size + 256, 255, np.uint8)
    block = raw[-raw.ctypes.data % 256 :][:size]
    blocks[block.ctypes.data] = block
    put(out, block.ctypes.data)


@export(Handle)
def cuMemFree(address):
    assert not captures
    blocks.pop(address)[:] = 255


@export(Handle, c_void_p, c_size_t, Handle)
def cuMemcpyHtoDAsync(address, host, size, stream):
    assert size <= len(memory_at(address))
    enqueue(stream, partial(ctypes.memmove, address, host, size))


@export(c_void_p, Handle, c_size_t, Handle)
def cuMemcpyDtoHAsync(host, address, size, stream):
    assert size <= len(memory_at(address))
    enqueue(stream, partial(ctypes.memmove, host, address, size))


@export(Handle)
def cuStreamSynchronize(stream):
    assert stream not in captures


@export(Handle, c_int)
def cuStreamBeginCapture(stream, mode):
    assert stream not in captures
    captures[stream] = []


@export(Handle, c_void_p)
def cuStreamEndCapture(stream, graph):
    new(graph, captures.pop(stream))


@export(c_void_p, Handle)
def cuGraphInstantiateWithFlags(executable, graph):
    new(executable, objects[graph])


@export(Handle, Handle)
def cuGraphLaunch(executable, stream):
    for work in objects[executable]:
        enqueue(stream, work)


@export(c_void_p, Handle, c_char_p)
def cuLibraryGetKernel(out, library, name):
    new(out, on_the_cpu(name.decode()))


@export(c_void_p, Handle, c_void_p)
def cuLaunchKernelEx(config, kernel, parameters):
    *_, blocks_x, _, _, threads_x, _, _ = (c_uint * 6).from_address(config)
    function, stream = objects[kernel], Handle.from_address(config + 32).value
    addresses = (c_void_p * len(function.argtypes)).from_address(parameters)
    values = [kind.from_address(address).value for kind, address in zip(function.argtypes, addresses, strict=True)]
    assert 0 < threads_x <= 1024
    assert 0 < blocks_x < 2**31
    enqueue(stream, partial(function, *values))


@export(Handle, *[c_int] * 5, c_void_p, *[Handle, c_int, c_int] * 2, c_void_p, Handle, *[c_int] * 4)
def cublasGemmEx(_, op_a, op_b, m, n, k, alpha, a, a_type, lda, b, b_type, ldb, beta, c, c_type, ldc, compute, algo):
    assert (c_float.from_address(alpha).value, c_float.from_address(beta).value) == (1, 0)
    assert (a_type, b_type, c_type, algo) == (0, 0, 0, -1)
    assert blas["workspace"] is not None
    op_a, op_b = ({0: False, 1: True}[op] for op in (op_a, op_b))
    call = Gemm(op_a, op_b, m, n, k, a, lda, b, ldb, c, ldc, {COMPUTE_32F: False, COMPUTE_TF32: True}[compute])
    enqueue(blas["stream"], partial(multiply, call, memory_at))


def on_the_cpu(name):
    """A kernel as the one thread of its grid, with the C library in place of libdevice."""
    first, *others = (llvm.parse_assembly(_for_the_cpu(source)) for source in sources[name])
    for module in others:
        first.link_in(module)
    engine = llvm.create_mcjit_compiler(first, llvm.Target.from_default_triple().create_target_machine())
    engine.finalize_object()
    kinds = [c_float if str(each.type) == "float" else c_uint64 for each in first.get_function(name).arguments]
    function = CFUNCTYPE(None, *kinds)(engine.get_function_address(name))
    function.engine = engine
    return function


def _for_the_cpu(source):
    source = re.sub(r"(?m)^(target |declare .*llvm\.nvvm|@\"llvm\.used).*", "", source).replace("__nv_", "")
    return re.sub(r'call i32 @"llvm.nvvm.read.ptx.sreg.(n?)\w+.x"\(\)', lambda m: f"add i32 0, {len(m[1])}", source)


@cache
def _find(name):
    if name not in FUNCTIONS:
        export(name=name)(lambda: print(f"The emulated driver has no {name}.") or FAILED)
    return ctypes.cast(FUNCTIONS[name], c_void_p).value


@export(c_char_p, c_void_p)
def cuGetProcAddress_v2(name, out):
    put(out, _find(name.decode()))


def _install(library, names):
    """A library whose functions jump to ours, whatever their arguments."""
    jumps = (f'void *{name}(void) __attribute__((ifunc("to_{name}")));' for name in names)
    targets = (f"static void *to_{name}(void) {{ return (void *) {_find(name)}; }}" for name in names)
    with tempfile.TemporaryDirectory() as folder:
        command = ["cc", "-shared", "-fPIC", f"-Wl,-soname,{library}", "-o", f"{folder}/{library}", "-xc", "-"]
        subprocess.run(command, input="\n".join([*targets, *jumps]), text=True, check=True)
        ctypes.CDLL(f"{folder}/{library}", ctypes.RTLD_GLOBAL)


llvm.initialize_native_target(), llvm.initialize_native_asmprinter()
_install("libcuda.so.1", [name for name in FUNCTIONS if not name.startswith("cublas")])
_install("libcublas.so.13", [name for name in FUNCTIONS if name.startswith("cublas")])
_install("libcublasLt.so.13", [])

# Importing numba.cuda looks for the driver.
from numba.cuda.codegen import CUDACodeLibrary  # noqa: E402
from simulated_gpu import multiply  # noqa: E402

from skdeep._backends.cuda.device import Gemm  # noqa: E402


def _get_cufunc(library, original=CUDACodeLibrary.get_cufunc):
    sources.setdefault(library._entry_name, library.llvm_strs)
    return original(library)


CUDACodeLibrary.get_cufunc = _get_cufunc
