"""Teach Numba to treat a vector register as a number, so that the shared maths runs on it.

Kernels written this way are vectorised by construction. A scalar operand is broadcast, and a
comparison gives 1 or 0 in each lane.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.extending import overload

from skdeep._backends import maths
from skdeep._backends.cpu import instructions
from skdeep._backends.cpu.host import AVX512, LANES
from skdeep._backends.cpu.instructions import FLOATS, WORDS, as_floats, as_words, call, define, floats, words
from skdeep._backends.maths import Real


def _binary(kind: instructions.Vector, emit: Callable[[Any, Any, Any], Any], *functions: Any) -> None:
    def on_vectors(builder: Any, *args: Any) -> Any:
        return emit(builder, *(x if x.type == kind.register else instructions.broadcast(builder, x) for x in args))

    for function in functions:
        define(function, on_vectors, kind(kind, kind), kind(kind, kind.lane), kind(kind.lane, kind))


def _is_product(value: Any) -> bool:
    return getattr(value, "opname", None) == "fmul"


# Multiplies are fused into adds here, with no fast-math flag. Left to LLVM, two copies of one loop
# may be fused differently, and a result would then depend on how threads cut the work.
def _add(builder: Any, x: Any, y: Any) -> Any:
    x, y = (x, y) if _is_product(x) else (y, x)
    return instructions.multiply_add(builder, *x.operands, y) if _is_product(x) else builder.fadd(x, y)


def _subtract(builder: Any, x: Any, y: Any) -> Any:
    if _is_product(y):
        return instructions.multiply_add(builder, builder.fneg(y.operands[0]), y.operands[1], x)
    return _add(builder, x, builder.fneg(y))


_binary(floats, _add, operator.add, operator.iadd)
_binary(floats, _subtract, operator.sub)
_binary(floats, lambda b, x, y: b.fmul(x, y), operator.mul)
_binary(floats, lambda b, x, y: b.fdiv(x, y), operator.truediv)
_binary(floats, instructions.larger, max)
_binary(floats, lambda b, x, y: b.select(b.fcmp_ordered(">", x, y), y, x), min)
_binary(floats, lambda b, x, y: b.uitofp(b.fcmp_ordered(">", x, y), FLOATS), operator.gt)
_binary(floats, lambda b, x, y: b.uitofp(b.fcmp_ordered("==", x, y), FLOATS), operator.eq)
define(operator.neg, lambda b, x: b.fneg(x), floats(floats))
define(abs, lambda b, x: call(b, f"llvm.fabs.v{LANES}f32", FLOATS, x), floats(floats))
define(math.sqrt, lambda b, x: call(b, f"llvm.sqrt.v{LANES}f32", FLOATS, x), floats(floats))

_binary(words, lambda b, x, y: b.add(x, y), operator.add)
_binary(words, lambda b, x, y: b.mul(x, y), operator.mul)
_binary(words, lambda b, x, y: b.and_(x, y), operator.and_)
_binary(words, lambda b, x, y: b.or_(x, y), operator.or_, operator.ior)
_binary(words, lambda b, x, y: b.xor(x, y), operator.xor)
_binary(words, lambda b, x, y: b.shl(x, y), operator.lshift)
_binary(words, lambda b, x, y: b.lshr(x, y), operator.rshift)
_binary(words, lambda b, x, y: b.zext(b.icmp_unsigned("!=", x, y), WORDS), operator.ne)
define(float, lambda b, x: b.sitofp(x, FLOATS), floats(words))


def _inverse_sqrt(builder: Any, x: Any) -> Any:
    """An inverse square root that is good to 14 bits, which is plenty for the size of an optimiser's step."""
    if AVX512:
        return call(builder, "llvm.x86.avx512.rsqrt14.ps.512", FLOATS, x, x, ir.IntType(16)(-1))
    root = call(builder, f"llvm.sqrt.v{LANES}f32", FLOATS, x, fastmath=("fast",))
    return builder.fdiv(FLOATS([1.0] * LANES), root, flags=("fast",))


define(maths.inverse_sqrt, _inverse_sqrt, floats(floats))


def _implements(function: Callable[[float], float]) -> Callable[[Callable[[Real], Real]], Any]:
    """Register a polynomial for `function` on vectors, since the C library takes one number at a time."""
    register = overload(function, jit_options=maths.INLINED, strict=False)
    return lambda polynomial: register(lambda x: polynomial if x == floats else None)


@_implements(math.exp)
def _exp(x: Real) -> Real:
    x = min(max(x, -87.0), 87.0)
    rounder = 1.5 * 2**23 + 127  # adding it leaves an integer, with the exponent's bias, in the low bits
    biased = x * 1.442695041 + rounder
    n = biased - rounder
    r = x - n * 0.693359375 + n * 2.12194440e-4
    series = 1.0 + r * (1.0 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720))))))
    return series * as_floats(as_words(biased) << 23)


@_implements(math.log)
def _log(x: Real) -> Real:
    """The natural logarithm of finite positive numbers."""
    shifted = as_words(x) + 0x004AFB0D  # so that the mantissa lies between the roots of 1/2 and 2
    mantissa = as_floats((shifted & 0x007FFFFF) + 0x3F3504F3)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    q = s * s
    return (float(shifted >> 23) - 127.0) * 0.693147181 + s * (2.0 + q * (2 / 3 + q * (2 / 5 + q * (2 / 7))))


@_implements(math.cos)
def _cos(x: Real) -> Real:
    turns = x * (0.5 / math.pi)
    rounder = 1.5 * 2**23
    r = (0.25 - abs(turns - (turns + rounder - rounder))) * (2 * math.pi)
    q = r * r
    return r * (1.0 - q * (1 / 6 - q * (1 / 120 - q * (1 / 5040 - q * (1 / 362880 - q * (1 / 39916800))))))
