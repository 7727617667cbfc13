"""Pairs of bfloat16 numbers in 32-bit words, which AMD's AVX512-BF16 multiplies at twice float32's rate.

On other processors these instructions are never reached, and they emit a trap.
"""

from typing import Any

from llvmlite import ir

from skdeep._backends.cpu.host import BFLOAT16, LANES
from skdeep._backends.cpu.instructions import FLOATS, call, floats, instruction, shuffle


class _BFloat(ir.Type):  # LLVM has this type; llvmlite has no class for it
    def _to_string(self) -> str:
        return "bfloat"


_HALVES = ir.VectorType(_BFloat(), 2 * LANES)


@instruction(floats(floats, floats))
def pair_neighbours(builder: Any, first: Any, second: Any) -> Any:
    """Round two vectors into one, in order."""
    if not BFLOAT16:
        call(builder, "llvm.trap", ir.VoidType())
        return first
    return builder.bitcast(call(builder, "llvm.x86.avx512bf16.cvtne2ps2bf16.512", _HALVES, second, first), FLOATS)


@instruction(floats(floats, floats))
def pair_lanes(builder: Any, first: Any, second: Any) -> Any:
    """Round two vectors into one, each word holding the same lane of both."""
    halves = builder.bitcast(pair_neighbours(builder, first, second), ir.VectorType(ir.IntType(16), 2 * LANES))
    return builder.bitcast(shuffle(builder, halves, halves, [i // 2 + i % 2 * LANES for i in range(2 * LANES)]), FLOATS)


def multiply_add_pairs(builder: Any, a: Any, b: Any, sums: Any) -> Any:
    a, b = builder.bitcast(a, _HALVES), builder.bitcast(b, _HALVES)
    return call(builder, "llvm.x86.avx512bf16.dpbf16ps.512", FLOATS, sums, a, b)
