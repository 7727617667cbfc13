"""The innermost loops of a product: a tile of sums, held in registers while it runs down the depth.

Each sum is one chain of multiply-adds in ascending order, and adding a zero changes nothing. So
both kinds of tile, in every shape, give the same bits, and the choice between them is free.
"""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from skdeep._backends.arguments import Matrix
from skdeep._backends.cpu import instructions
from skdeep._backends.cpu.bfloat16 import multiply_add_pairs
from skdeep._backends.cpu.host import AVX512, BFLOAT16, LANES, SKIP_VECTORS, TILE_VECTORS
from skdeep._backends.cpu.instructions import F32, FLOATS, I64, instruction, int64, load_whole, store_whole, void
from skdeep._backends.cpu.kernels import numba_type

_MATRIX = numba_type(Matrix)


class _Tile:
    """Emits ``c += a @ b`` for one shape of tile, a step of the depth at a time."""

    def __init__(self, builder: Any, operands: tuple[Any, ...], paired: bool, rows: int, vectors: int) -> None:
        self.builder, self.rows, self.vectors = builder, rows, vectors
        self.a, self.b, self.c = (Matrix(*cgutils.unpack_tuple(builder, matrix)) for matrix in operands)
        self.multiply_add = multiply_add_pairs if paired else instructions.multiply_add
        cells = itertools.product(range(rows), range(vectors))
        self.sums = {cell: cgutils.alloca_once(builder, FLOATS) for cell in cells}

    def _at(self, matrix: Matrix, row: Any, offset: Any) -> Any:
        return self.builder.add(self.builder.add(matrix.address, offset), self.builder.mul(row, matrix.row_step))

    @contextmanager
    def in_registers(self, resume: Any) -> Iterator[None]:
        builder = self.builder
        homes = {(i, j): self._at(self.c, I64(i), I64(4 * LANES * j)) for i, j in self.sums}
        for slot in self.sums.values():
            builder.store(FLOATS(None), slot)
        with builder.if_then(builder.icmp_signed("!=", resume, I64(0))):
            for cell, slot in self.sums.items():
                builder.store(load_whole(builder, homes[cell]), slot)
        yield
        for cell, slot in self.sums.items():
            store_whole(builder, homes[cell], builder.load(slot))

    def step(self, k: Any) -> None:
        builder = self.builder
        *whole, last = (self._at(self.b, k, I64(4 * LANES * j)) for j in range(self.vectors))
        load_ragged = instructions.load_masked if AVX512 else instructions.load_first
        ragged = load_ragged(builder, last, builder.sub(self.b.columns, I64(LANES * len(whole))))
        row = [*(load_whole(builder, address) for address in whole), ragged]
        for i in range(self.rows):
            address = self._at(self.a, I64(i), builder.mul(k, self.a.column_step))
            factor = instructions.broadcast(builder, builder.load(builder.inttoptr(address, F32.as_pointer())))
            for j, vector in enumerate(row):
                total = self.multiply_add(builder, factor, vector, builder.load(self.sums[i, j]))
                builder.store(total, self.sums[i, j])


def _each_shape(builder: Any, operands: tuple[Any, ...], paired: Any, shapes: list[tuple[int, int]]) -> Iterator[_Tile]:
    """Emit a switch on the format and on the operands' rows and vectors, with a case for each tile yielded."""
    rows, columns = builder.extract_value(operands[0], 1), builder.extract_value(operands[1], 2)
    vectors = builder.udiv(builder.add(columns, I64(LANES - 1)), I64(LANES))
    key = builder.add(builder.add(builder.mul(rows, I64(32)), builder.mul(vectors, I64(2))), paired)
    done = builder.append_basic_block("tile.done")
    switch = builder.switch(key, done)
    for pairs, (height, width) in itertools.product({False, BFLOAT16}, shapes):
        case = builder.append_basic_block("tile")
        switch.add_case(I64(32 * height + 2 * width + pairs), case)
        builder.position_at_end(case)
        yield _Tile(builder, operands, pairs, height, width)
        builder.branch(done)
    builder.position_at_end(done)


@contextmanager
def _rolled_loop(builder: Any, count: Any) -> Iterator[Any]:
    """A rolled loop. Unrolling a tile gains nothing, doubles compile time and adds a branch to mispredict."""
    with cgutils.for_range(builder, count) as loop:
        yield loop.index
        latch = builder.block
    module = builder.module
    options = ir.MDValue(module, [], name=str(len(module.metadata)))
    options.operands = options, module.add_metadata(["llvm.loop.unroll.disable"])
    latch.terminator.set_metadata("llvm.loop", options)


@instruction(void(_MATRIX, _MATRIX, _MATRIX, int64, int64))
def dense_tile(builder: Any, a: Any, b: Any, c: Any, paired: Any, resume: Any) -> None:
    """Multiply a tile. `a` has a power of two of rows, and `c` is no larger than four rows of TILE_VECTORS."""
    shapes = itertools.product((1, 2, 4, 8), range(1, TILE_VECTORS + 1))
    for tile in _each_shape(builder, (a, b, c), paired, [(h, w) for h, w in shapes if h * w <= 4 * TILE_VECTORS]):
        with tile.in_registers(resume), _rolled_loop(builder, tile.a.columns) as k:
            tile.step(k)


@instruction(void(_MATRIX, _MATRIX, _MATRIX, int64, int64, int64))
def skipping_tile(builder: Any, a: Any, b: Any, c: Any, paired: Any, resume: Any, nonzero: Any) -> None:
    """Multiply the words of the row `a` that have a bit in `nonzero` by `b`, which is at most SKIP_VECTORS wide."""
    for tile in _each_shape(builder, (a, b, c), paired, [(1, width + 1) for width in range(SKIP_VECTORS)]):
        left = cgutils.alloca_once_value(builder, nonzero)
        with tile.in_registers(resume), _rolled_loop(builder, builder.ctpop(nonzero)):
            bits = builder.load(left)
            tile.step(builder.cttz(bits, ir.IntType(1)(1)))
            builder.store(builder.and_(bits, builder.sub(bits, I64(1))), left)
