"""Each operation of the CPU back end against its NumPy specification, between guard bands."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import example, given, settings, strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from specification import NumPyBackend

from skdeep._backends import MISSING, cpu
from skdeep._backends.cpu import CPU, host, recorder
from skdeep._backends.operations import (
    EMBEDDING_SIZE,
    WAVES,
    Activation,
    Distribution,
    Epilogue,
    Epoch,
    Loss,
    Optimiser,
    Parameter,
    Solver,
    Window,
)

quick = settings(max_examples=60, deadline=None, derandomize=True, database=None)
sizes = st.integers(1, 20) | st.sampled_from([31, 32, 33, 63, 64, 65, 100, 129, 144, 257, 600])
batches, threads = st.integers(1, 20) | st.sampled_from([33, 64, 70, 130]), st.integers(1, 8)
densities = st.sampled_from([0.02, 0.2, 1.0])
optimisers = st.sampled_from(
    [Optimiser(Solver.ADAM, decay=0.3), Optimiser(Solver.SGD), Optimiser(Solver.SGD, 0.9, 0.1, rate_scale=0.5)]
)


class Arena:
    """Hands out arrays amid NaN, which spoils any sum that reads too far and shows any write that goes too far."""

    def __init__(self):
        self.rng, self.arrays, self.blocks = np.random.default_rng(0), [], []

    def put(self, values, padding=3):
        block = np.full((len(values) + 80, values.shape[1] + padding), np.nan, np.float32)
        array = block[40:-40, : values.shape[1]]
        array[...] = values
        self.arrays.append(array)
        self.blocks.append(block)
        return array

    def random(self, *shape, density=1.0, padding=3):
        """Values that bfloat16 holds exactly, so that both formats must give the same sums."""
        return self.put(self.rng.integers(-64, 65, shape) / 64 * (self.rng.random(shape) < density), padding)

    def parameter(self, shape, optimiser):
        moments = (self.put(self.rng.random(shape) + 0.1, padding=0) for _ in range(optimiser.n_moments))
        return Parameter(self.random(*shape, padding=0), tuple(moments))

    def table(self, rows, columns, density, is_sparse):
        table = self.random(rows, columns, density=density)
        if not is_sparse:
            return table
        table = sparse.csr_array(table)
        table.indptr = table.indptr.astype(np.int64)
        return table

    def check_guards(self):
        for array, block in zip(self.arrays, self.blocks, strict=True):
            assert np.isnan(block).sum() == block.size - array.size


def run(build, backend, n, steps):
    """Two epochs of `steps` batches of `n` rows, the last batch short if there are several."""
    arena, scratches = Arena(), []

    def guarded_scratch(shape):
        scratches.append(np.full(np.prod(shape) + 2048, 7, np.float32))
        return scratches[-1][1024:-1024].reshape(shape)

    rows = n * steps - (n // 2 if steps > 1 else 0)
    program = backend.compile(build(arena, rows))
    # Small work would otherwise stay on one thread.
    with (
        mock.patch.multiple(cpu, _THREAD_WORK=0, _STEP_WORK=1, aligned_empty=guarded_scratch),
        mock.patch.object(recorder, "_SHARE_WORK", 1),
    ):
        for epoch in range(2):
            order, rates = arena.rng.permutation(rows), np.linspace(0.02, 0.01, steps)
            program(Epoch(order, n, rates, epoch * steps, seed=2**62, noise_by_row=n % 3 == 0))
    arena.check_guards()
    assert all((scratch[:1024] == 7).all() and (scratch[-1024:] == 7).all() for scratch in scratches)
    return arena.arrays


def check(build, n, threads, bfloat16=False, steps=1, tolerance=2e-5):
    results = run(build, CPU(threads, bfloat16), n, steps)
    for result, expected in zip(results, run(build, NumPyBackend(), n, steps), strict=True):
        assert_allclose(result, expected, rtol=tolerance, atol=tolerance)
    for result, alone in zip(results, run(build, CPU(1, bfloat16), n, steps), strict=True):
        assert_array_equal(result, alone)


@quick
@given(
    st.sampled_from(["forward", "backward", "gradient", "add"]),
    batches,
    sizes,
    sizes,
    densities,
    threads,
    st.booleans(),
)
@example("add", 70, 300, 1104, 0.1, 3, True)  # whole vectors go straight to the output
@example("add", 70, 300, 48, 1.0, 2, False)
@example("backward", 70, 300, 32, 1.0, 2, True)
@example("forward", 130, 1300, 600, 0.2, 2, True)
@example("backward", 70, 1300, 600, 1.0, 1, False)
@example("gradient", 600, 130, 1100, 0.2, 3, True)
def test_products(kind, n, depth, width, density, threads, bfloat16):
    def build(arena, rows):
        a = arena.random(*((depth, n) if kind in ("gradient", "add") else (n, depth)), density=density)
        b, out = arena.random(*((width, depth) if kind == "backward" else (depth, width))), arena.random(n, width)
        if kind in ("gradient", "add"):
            return lambda ops, _: ops.gradient(a, b, out, add=kind == "add")
        return lambda ops, _: getattr(ops, kind)(a, b, Epilogue(), out)

    check(build, n, threads, bfloat16)


@quick
@given(
    batches,
    sizes,
    st.sampled_from(Activation),
    st.sampled_from([0, 0.3]),
    st.sampled_from([None, *Distribution]),
    st.integers(0, 3),
    threads,
)
def test_epilogues(n, width, activation, dropout, distribution, scale_kind, threads):
    def build(arena, rows):
        x, weights, bias = arena.random(n, 9), arena.random(9, width), arena.random(n if scale_kind % 2 else 1, width)
        scale = [None, arena.random(n, width), arena.random(1, width), arena.random(n, 1)][scale_kind]
        derivative, samples, out, again = (arena.random(n, width) for _ in range(4))
        epilogue = Epilogue(
            activation, bias, dropout, scale, derivative, None if distribution is None else samples, distribution or 0
        )

        def step(ops, _):
            ops.forward(x, weights, epilogue, out)
            ops.activate(
                scale if scale_kind == 1 else derivative, epilogue._replace(derivative=None, samples=None), again
            )

        return step

    check(build, n, threads, tolerance=1e-3 if distribution == Distribution.RECTIFIED else 2e-5)


@settings(quick, max_examples=25)
@given(batches, st.lists(st.integers(1, 40), min_size=1, max_size=5), st.booleans(), threads)
def test_group_softmax(n, groups, in_place, threads):
    def build(arena, rows):
        z = arena.put(arena.rng.normal(-1, 3, (n, sum(groups))))
        means, samples, again = (arena.random(*z.shape) for _ in range(3))

        def step(ops, _):
            ops.group_softmax(z, groups, again)
            ops.group_softmax(z, groups, means, means if in_place else samples)

        return step

    check(build, n, threads)


@settings(quick, max_examples=25)
@given(batches, sizes, st.integers(1, 12), st.sampled_from(Distribution), threads)
def test_log_partition_change(n, width, count, distribution, threads):
    def build(arena, rows):
        z, amounts = arena.put(arena.rng.normal(0, 3, (n, width))), arena.random(n, count, density=0.7)
        directions, out = arena.random(count, width), arena.random(n, count)
        return lambda ops, _: ops.log_partition_change(z, amounts, directions, distribution, out)

    check(build, n, threads, tolerance=1e-4)


@quick
@given(batches, sizes, sizes, densities, st.booleans(), optimisers, threads)
@example(8, 600, 33, 0.02, True, Optimiser(Solver.ADAM, decay=0.3), 3)
def test_a_table_trains_over_several_steps(n, depth, width, density, is_sparse, optimiser, threads):
    def build(arena, rows):
        table, errors, seen = (
            arena.table(rows, depth, density, is_sparse),
            arena.random(rows, width),
            arena.random(rows, width),
        )
        parameter = arena.parameter((depth, width), optimiser)

        def step(ops, n):
            x, y, d = ops.batch(table), ops.buffer(n, width), ops.buffer(n, width)
            ops.forward(x, parameter.value, Epilogue(), y)
            ops.scatter(y, seen)
            ops.gather(errors, d)
            ops.learn(x, d, parameter, optimiser)

        return step

    check(build, n, threads, steps=5, tolerance=1e-4)


@quick
@given(batches, sizes, sizes, densities, optimisers, threads, st.booleans())
def test_learning_with_a_second_term(n, depth, width, density, optimiser, threads, bfloat16):
    def build(arena, rows):
        x, d, plus = arena.random(n, depth, density=density), arena.random(n, width), arena.random(depth, width)
        parameter = arena.parameter((depth, width), optimiser)
        return lambda ops, _: ops.learn(x, d, parameter, optimiser, plus)

    check(build, n, threads, bfloat16)


@quick
@given(batches, sizes, st.sampled_from(Loss), st.sampled_from([0.0, 0.2]), threads)
def test_losses(n, width, loss, option, threads):
    def build(arena, rows):
        z, delta, out = arena.put(arena.rng.normal(0, 3, (n, width))), arena.random(n, width), arena.random(n, 1)
        weights = arena.put(arena.rng.random((n, 1)))
        y = arena.rng.integers(width, size=(n, 1)) if loss == Loss.SOFTMAX else arena.rng.random((n, width)).round(1)
        target = arena.put(np.where(arena.rng.random(y.shape) < 0.2, MISSING, y + 0.1 * (loss == Loss.GAMMA)))
        return lambda ops, _: ops.loss(loss, z, target, weights, delta, out, option + 1.3 * (loss == Loss.TWEEDIE))

    check(build, n, threads)


@settings(quick, max_examples=15)
@given(st.integers(1, 20), st.integers(1, 40), st.integers(0, 5), threads)
def test_piecewise_linear(n, width, n_pieces, threads):
    def build(arena, rows):
        x, pieces, out = arena.random(n, width), arena.random(1 + 3 * n_pieces, width), arena.random(n, width)
        return lambda ops, _: ops.piecewise_linear(x, pieces, out)

    check(build, n, threads)


@settings(quick, max_examples=15)
@given(st.integers(1, 20), st.integers(1, 40), threads)
def test_normalise(n, width, threads):
    def build(arena, rows):
        x = arena.random(n, width)
        x[1:2] = 0
        return lambda ops, _: ops.normalise(x, 0.7, x)

    check(build, n, threads)


@settings(quick, max_examples=15)
@given(st.integers(1, 20), st.integers(1, 40), st.integers(0, 20), optimisers, threads)
def test_embedding(n, embedded, others, optimiser, threads):
    def build(arena, rows):
        x, width = arena.random(n, embedded + others), (1 + EMBEDDING_SIZE) * embedded + others
        out, d = arena.random(n, width), arena.random(n, width)
        waves = arena.parameter(((2 + EMBEDDING_SIZE) * WAVES, embedded), optimiser)

        def step(ops, _):
            ops.periodic_embedding(x, waves.value, out)
            ops.embedding_gradient(x, d, waves.value, gradient := ops.buffer(*waves.value.shape))
            ops.update(gradient, waves, optimiser)

        return step

    check(build, n, threads, tolerance=5e-4)


@settings(quick, max_examples=40)
@given(
    st.integers(1, 5),
    st.builds(Window, *[st.integers(1, 7)] * 2, st.sampled_from([1, 3, 16, 19, 40]), *[st.integers(1, 5)] * 2),
    st.booleans(),
    threads,
)
def test_sliding_windows(n, window, flip, threads):
    def build(arena, rows):
        pixels = n * window.height * window.width
        images, folded, moved = (arena.random(n, window.image_size) for _ in range(3))
        patches, errors = (arena.random(pixels, window.patch_size) for _ in range(2))
        sums, spread = (arena.random(pixels, window.channels, density=0.7) for _ in range(2))
        maxima, again, switches = (arena.random(n, window.pooled.image_size) for _ in range(3))

        def step(ops, _):
            ops.unfold(images, window, patches)
            ops.fold(errors, window, folded)
            ops.pool(sums, window, maxima, switches)
            ops.pool(sums, window, again)
            ops.unpool(maxima, switches, window, spread)
            ops.shift(images, window, flip, moved)

        return step

    check(build, n, threads)


@settings(quick, max_examples=15)
@given(batches, sizes, st.sampled_from([1, 2**14, 2**20]), threads)
def test_chunks_cover_every_row_once(n, width, row_values, threads):
    def build(arena, rows):
        x, weights, out = arena.random(n, 9), arena.random(9, width), arena.random(n, width)

        def step(ops, _):
            for chunk in ops.chunks(n, row_values):
                for part in chunk:
                    ops.forward(x[part], weights, Epilogue(bias=out[part]), out[part])
            ops.activate(out, Epilogue(Activation.TANH), out)

        return step

    check(build, n, threads)


def once(step, bfloat16=False):
    CPU(1, bfloat16).compile(lambda ops, _: step(ops))(Epoch(np.arange(1), 1, np.ones(1)))


@pytest.mark.parametrize("bfloat16", [False, True])
def test_skipping_zeros_changes_no_bit(bfloat16):
    rng = np.random.default_rng(0)
    weights, x = rng.normal(size=(300, 200)).astype("f4"), rng.normal(size=(64, 300)).astype("f4")
    x[:32] *= rng.random((32, 300)) < 0.05
    among_dense, among_zeros = np.empty((2, 64, 200), "f4")
    once(lambda ops: ops.forward(np.vstack([x[:1], x[32:], x[33:]]), weights, Epilogue(), among_dense), bfloat16)
    once(lambda ops: ops.forward(np.vstack([x[:32], x[:32]]), weights, Epilogue(), among_zeros), bfloat16)
    assert_array_equal(among_dense[0], among_zeros[0])
    rounded = not np.allclose(among_dense[0], x[0] @ weights, atol=1e-4)
    assert rounded == (bfloat16 and host.BFLOAT16)


def test_random_numbers_are_independent_and_normal():
    zeros, first, second = np.zeros((3, 300, 300), "f4")

    def step(ops):
        for samples in first, second:
            ops.activate(zeros, Epilogue(samples=samples, distribution=Distribution.GAUSSIAN), ops.buffer(300, 300))

    once(step)
    assert stats.kstest(first.ravel(), "norm").pvalue > 0.01
    for neighbour in second, np.roll(first, 1, axis=0), np.roll(first, 1, axis=1):
        assert abs(np.mean(first * neighbour)) < 0.012


@pytest.mark.parametrize(
    "step",
    [
        lambda ops: ops.forward(ops.buffer(1, 3), ops.buffer(4, 5), Epilogue(), ops.buffer(1, 5)),
        lambda ops: ops.forward(ops.buffer(1, 3), np.zeros((3, 5)), Epilogue(), ops.buffer(1, 5)),
        lambda ops: ops.forward(ops.buffer(1, 3), ops.buffer(5, 3).T, Epilogue(), ops.buffer(1, 5)),
        lambda ops: ops.activate(ops.buffer(1, 3), Epilogue(bias=ops.buffer(1, 2)), ops.buffer(1, 3)),
        lambda ops: ops.activate(ops.buffer(2, 1), Epilogue(), np.broadcast_to(np.float32(0), (2, 1))),
        lambda ops: ops.learn(ops.buffer(1, 1), ops.buffer(1, 1), Parameter(ops.buffer(1, 1)), Optimiser(Solver.ADAM)),
        lambda ops: ops.update(ops.buffer(2, 3), Parameter(np.zeros((2, 5), "f4")[:, :3]), Optimiser(Solver.SGD)),
        lambda ops: ops.backward(ops.buffer(1, 5), ops.buffer(3, 5), Epilogue(), ops.buffer(2, 3)),
        lambda ops: ops.gradient(ops.buffer(2, 3), ops.buffer(1, 5), ops.buffer(3, 5)),
        lambda ops: ops.gather(np.zeros((2, 3)), ops.buffer(1, 3)),
        lambda ops: ops.gather(sparse.csr_array(np.eye(3)), ops.buffer(1, 3)),
        lambda ops: ops.scatter(ops.buffer(1, 3), np.zeros((1, 3))),
        lambda ops: ops.group_softmax(ops.buffer(1, 3), [2, 2], ops.buffer(1, 3)),
        lambda ops: ops.log_partition_change(*(ops.buffer(1, n) for n in (3, 1, 2)), 0, ops.buffer(1, 1)),
        lambda ops: ops.unfold(ops.buffer(1, 4), Window(2, 2, 1, 3, 3), ops.buffer(3, 9)),
        lambda ops: ops.pool(ops.buffer(4, 1), Window(2, 2, 1, 0, 2), ops.buffer(1, 1)),
        lambda ops: ops.shift(ops.buffer(1, 4), Window(2, 2, 1), False, ops.buffer(1, 3)),
        lambda ops: ops.periodic_embedding(ops.buffer(1, 1), ops.buffer(WAVES, 1), ops.buffer(1, 1 + EMBEDDING_SIZE)),
        lambda ops: ops.loss(Loss.SOFTMAX, *(ops.buffer(1, n) for n in (3, 3, 1, 3, 1))),
    ],
)
def test_mismatched_arguments_never_reach_a_kernel(step):
    with pytest.raises(ValueError, match="The engine was given"):
        once(step)


@pytest.mark.parametrize("row", [-1, 3])
def test_rows_outside_a_table_never_reach_a_kernel(row):
    program = CPU().compile(lambda ops, n: ops.batch(np.zeros((3, 2), "f4")))
    with pytest.raises(ValueError, match="does not match its tables"):
        program(Epoch(np.array([row]), 1, np.ones(1)))


def test_a_sparse_batch_may_repeat_its_longest_row():
    table = sparse.csr_array(np.float32(np.arange(200)[:, None] == 0).repeat(300, axis=1))
    table.indptr, weights, scratches = table.indptr.astype(np.int64), np.zeros((300, 2), np.float32), []

    def guarded_scratch(shape):
        scratches.append(np.full(np.prod(shape) + 20_000, 7, np.float32))
        return scratches[-1][:-20_000].reshape(shape)

    def step(ops, n):
        ops.learn(ops.batch(table), ops.constant(np.ones((n, 2))), Parameter(weights), Optimiser(Solver.SGD))

    program = CPU(1).compile(step)
    with mock.patch.object(cpu, "aligned_empty", guarded_scratch):
        for rows in np.arange(1, 17), np.zeros(16, int):
            program(Epoch(rows, 16, np.ones(1)))
    assert_array_equal(weights, -1)
    assert all((scratch[-20_000:] == 7).all() for scratch in scratches)
