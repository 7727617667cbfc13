"""How kernels are compiled, cached and called.

A kernel is a C function of two addresses: its arguments, fixed when it was recorded, and a context
that its caller supplies. Both hold a named tuple of 8-byte numbers. Calling by address lets each
kernel compile on first use and be cached alone. Exceptions do not cross that boundary, so kernels
never raise.
"""

import struct
import threading
from array import array
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.ccallback import CFunc
from numba.extending import intrinsic

from skdeep._backends.cpu.cache import KernelCache, fingerprint

_I64 = ir.IntType(64)
_compiling = threading.Lock()


class Call(NamedTuple):
    """A kernel's address, and that of its arguments."""

    kernel: int
    arguments: int


class Kernel:
    def __init__(self, function: Callable[[int, int], None]) -> None:
        self._function = function
        self._compiled: Any = None

    @cached_property
    def address(self) -> int:
        return self.compiled.address

    def lies_at(self, address: int) -> bool:
        """Whether this is the kernel at an address. Asking compiles nothing."""
        return vars(self).get("address") == address

    @property
    def compiled(self) -> Any:
        if self._compiled is None:
            with _compiling:
                self._compiled = self._compiled or _compile(self._function)
        return self._compiled


def _compile(function: Callable[[int, int], None]) -> Any:
    if config.DISABLE_JIT:
        raise RuntimeError("skdeep's kernels cannot run as Python. Unset NUMBA_DISABLE_JIT, or set it to 0.")
    # The name keeps builds apart even where NUMBA_CACHE_LOCATOR_CLASSES overrules our folders.
    function.__qualname__ = f"{function.__name__}_{fingerprint()}"
    kernel = CFunc(function, ((types.int64, types.int64), types.void), {}, {"error_model": "numpy", "_nrt": False})
    with suppress(RuntimeError):  # a user with no home has no cache
        kernel._cache = KernelCache(function)  # Numba's settings would move every library's cache
    kernel.compile()
    return kernel


def pack(record: tuple[Any, ...]) -> array[int]:
    """Lay out a named tuple of numbers and flat named tuples in memory, for `read`."""
    numbers: list[Any] = []
    for field in record:
        if isinstance(field, tuple):
            numbers += field
        else:
            numbers.append(field)
    return array("q", _layout(type(record)).pack(*numbers))


def numba_type(kind: type) -> Any:
    if hasattr(kind, "_fields"):
        return types.BaseTuple.from_types([numba_type(field) for field in kind.__annotations__.values()], kind)
    return types.float64 if kind is float else types.int64


@cache
def _layout(kind: type) -> struct.Struct:
    if hasattr(kind, "_fields"):
        return struct.Struct("".join(_layout(field).format for field in kind.__annotations__.values()))
    return struct.Struct("d" if kind is float else "q")


@intrinsic
def read(_: Any, address: Any, kind: Any) -> Any:
    """The named tuple of class `kind` that lies at an address."""
    record = numba_type(kind.instance_class)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(builder.inttoptr(args[0], context.get_value_type(record).as_pointer()))

    return record(types.int64, kind), emit


@intrinsic
def invoke(_: Any, call: Any, record: Any) -> Any:
    """Run a `Call`, with a named tuple as its context."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> None:
        kernel, arguments = cgutils.unpack_tuple(builder, args[0])
        function = builder.inttoptr(kernel, ir.FunctionType(ir.VoidType(), [_I64, _I64]).as_pointer())
        builder.call(function, [arguments, builder.ptrtoint(cgutils.alloca_once_value(builder, args[1]), _I64)])

    return types.void(call, record), emit


@intrinsic
def pointer(_: Any, address: Any, dtype: Any) -> Any:
    """An address as something to index, with no bounds."""
    kind = types.CPointer(dtype.instance_type)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(kind))

    return kind(types.int64, dtype), emit
