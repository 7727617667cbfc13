"""The LLVM instructions that Numba does not offer: vector moves, shuffles and reductions."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import ConcreteTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

from skdeep._backends.cpu.host import AVX512, LANES

I32, I64, F32 = ir.IntType(32), ir.IntType(64), ir.FloatType()
FLOATS, WORDS = ir.VectorType(F32, LANES), ir.VectorType(I32, LANES)
int64, void = types.int64, types.void


class Vector(types.Type):
    """A vector register, as a Numba type."""

    def __init__(self, lane: Any, register: ir.VectorType) -> None:
        self.lane, self.register = lane, register
        super().__init__(f"skdeep.vector({lane})")


floats, words = Vector(types.float32, FLOATS), Vector(types.uint32, WORDS)
register_model(Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.register))


def define(function: Any, emit: Callable[..., Any], *signatures: Any) -> None:
    """Make a call of `function` in a kernel stand for ``emit(builder, *arguments)``."""
    template = type("Template", (ConcreteTemplate,), {"key": function, "cases": signatures})
    infer_global(function, types.Function(template))
    for signature in signatures:
        lower_builtin(function, *signature.args)(lambda _, builder, __, args: emit(builder, *args))


def instruction(signature: Any) -> Callable[[Callable[..., Any]], Any]:
    """Let kernels call a function that emits LLVM. They leave out its first argument, the builder."""

    def decorate(emit: Callable[..., Any]) -> Any:
        define(emit, emit, signature)
        return emit

    return decorate


def call(builder: Any, name: str, returns: Any, *args: Any, **options: Any) -> Any:
    signature = ir.FunctionType(returns, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args, **options)


def shuffle(builder: Any, a: Any, b: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.VectorType(I32, len(lanes))(lanes))


@instruction(floats(types.float32))
def broadcast(builder: Any, scalar: Any) -> Any:
    first = builder.insert_element(ir.VectorType(scalar.type, LANES)(ir.Undefined), scalar, I32(0))
    return shuffle(builder, first, first, [0] * LANES)


@instruction(words(int64))
def count_from(builder: Any, first: Any) -> Any:
    return builder.add(broadcast(builder, builder.trunc(first, I32)), WORDS(list(range(LANES))))


@instruction(words(floats))
def as_words(builder: Any, vector: Any) -> Any:
    return builder.bitcast(vector, WORDS)


@instruction(floats(words))
def as_floats(builder: Any, vector: Any) -> Any:
    return builder.bitcast(vector, FLOATS)


@instruction(floats(floats, floats, floats))
def multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return call(builder, f"llvm.fmuladd.v{LANES}f32", FLOATS, a, b, c)


def _first_lanes(builder: Any, count: Any) -> Any:
    return builder.icmp_signed("<", WORDS(list(range(LANES))), broadcast(builder, builder.trunc(count, I32)))


@instruction(floats(floats, int64, types.float32))
def pad(builder: Any, vector: Any, count: Any, filler: Any) -> Any:
    """Replace all but the first `count` lanes."""
    return builder.select(_first_lanes(builder, count), vector, broadcast(builder, filler))


@instruction(floats(int64))
def load_whole(builder: Any, address: Any) -> Any:
    return builder.load(builder.inttoptr(address, FLOATS.as_pointer()), align=4)


@instruction(void(int64, floats))
def store_whole(builder: Any, address: Any, vector: Any) -> None:
    builder.store(vector, builder.inttoptr(address, FLOATS.as_pointer()), align=4)


def load_masked(builder: Any, address: Any, count: Any) -> Any:
    args = builder.inttoptr(address, FLOATS.as_pointer()), I32(4), _first_lanes(builder, count), FLOATS(None)
    return call(builder, f"llvm.masked.load.v{LANES}f32.p0", FLOATS, *args)


# These two branch, because masked moves are slow on some processors and emulated on others.


@instruction(floats(int64, int64))
def load_first(builder: Any, address: Any, count: Any) -> Any:
    """Load at most `count` lanes; the rest are zero."""
    slot = cgutils.alloca_once(builder, FLOATS)
    with builder.if_else(builder.icmp_signed(">=", count, I64(LANES)), likely=True) as (whole, ragged):
        with whole:
            builder.store(load_whole(builder, address), slot)
        with ragged:
            builder.store(load_masked(builder, address, count), slot)
    return builder.load(slot)


@instruction(void(int64, floats, int64))
def store_first(builder: Any, address: Any, vector: Any, count: Any) -> None:
    """Store at most `count` lanes."""
    with builder.if_else(builder.icmp_signed(">=", count, I64(LANES)), likely=True) as (whole, ragged):
        with whole:
            store_whole(builder, address, vector)
        with ragged:
            (_store_masked if AVX512 else _store_in_halves)(builder, address, vector, count)


def _store_masked(builder: Any, address: Any, vector: Any, count: Any) -> None:
    args = vector, builder.inttoptr(address, FLOATS.as_pointer()), I32(4), _first_lanes(builder, count)
    call(builder, f"llvm.masked.store.v{LANES}f32.p0", ir.VoidType(), *args)


def _store_in_halves(builder: Any, address: Any, vector: Any, count: Any) -> None:
    """One store for each bit of `count`. Before AVX-512, that is several times faster than a masked one on AMD."""
    half = vector.type.count // 2
    low, high = (shuffle(builder, vector, vector, list(range(first, first + half))) for first in (0, half))
    fills = builder.icmp_signed(">=", count, I64(half))
    with builder.if_then(fills):
        builder.store(low, builder.inttoptr(address, low.type.as_pointer()), align=4)
    if half > 1:
        done = builder.select(fills, I64(half), I64(0))
        rest_address = builder.add(address, builder.mul(done, I64(4)))
        _store_in_halves(builder, rest_address, builder.select(fills, high, low), builder.sub(count, done))


@instruction(void(int64))
def prefetch(builder: Any, address: Any) -> None:
    """Start bringing a line into the second-level cache. Any address is safe."""
    line = builder.inttoptr(address, F32.as_pointer())
    call(builder, "llvm.prefetch.p0", ir.VoidType(), line, I32(0), I32(2), I32(1))


def larger(builder: Any, a: Any, b: Any) -> Any:
    """The larger value in each lane. A NaN in `a` passes through, so that divergence shows."""
    return builder.select(builder.fcmp_ordered("<", a, b), b, a)


def _fold(builder: Any, vector: Any, combine: Callable[[Any, Any], Any]) -> Any:
    for bit in reversed(range(LANES.bit_length() - 1)):
        vector = combine(vector, shuffle(builder, vector, vector, [lane ^ (1 << bit) for lane in range(LANES)]))
    return builder.extract_element(vector, I32(0))


@instruction(types.float32(floats))
def sum_of_lanes(builder: Any, vector: Any) -> Any:
    return _fold(builder, vector, builder.fadd)


@instruction(types.float32(floats))
def largest_lane(builder: Any, vector: Any) -> Any:
    return _fold(builder, vector, lambda a, b: larger(builder, a, b))


@instruction(int64(words))
def nonzero_lanes(builder: Any, vector: Any) -> Any:
    """A mask with a bit for each lane that is not zero."""
    return builder.zext(builder.bitcast(builder.icmp_unsigned("!=", vector, WORDS(None)), ir.IntType(LANES)), I64)


@instruction(int64(int64))
def count_bits(builder: Any, bits: Any) -> Any:
    return builder.ctpop(bits)


@instruction(void(int64, int64, int64, int64))
def transpose_square(builder: Any, source: Any, source_step: Any, target: Any, target_step: Any) -> None:
    """Transpose LANES x LANES values, by exchanging one bit of the row and column numbers at a time."""
    rows = [load_whole(builder, builder.add(source, builder.mul(source_step, I64(i)))) for i in range(LANES)]
    for bit in (1 << power for power in range(LANES.bit_length() - 1)):
        upper = [LANES + (lane ^ bit) if lane & bit else lane for lane in range(LANES)]
        lower = [LANES + lane if lane & bit else lane ^ bit for lane in range(LANES)]
        rows = [shuffle(builder, rows[i & ~bit], rows[i | bit], lower if i & bit else upper) for i in range(LANES)]
    for i, row in enumerate(rows):
        store_whole(builder, builder.add(target, builder.mul(target_step, I64(i))), row)
