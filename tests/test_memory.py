"""Kernels stay inside their arrays: at the edge of a page, past 2^31 elements, and when a long call is cut up."""

import ctypes
import math
import mmap
import sys
from unittest import mock

import numpy as np
import pytest
from helpers import output
from hypothesis import given, settings, strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone
from test_operations import batches, check, densities, optimisers, quick, sizes, threads

from skdeep._backends import arrays, cpu
from skdeep._backends.cpu import CPU, recorder
from skdeep._backends.cpu.sparse import learn_scratch
from skdeep._backends.operations import Activation, Epilogue, Epoch

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs mprotect and sparse files")


@settings(quick, max_examples=30)
@given(batches, sizes, sizes, densities, st.booleans(), optimisers, threads, st.sampled_from([300, 10**9]))
def test_tables_fill_guarded_batches(n, depth, width, density, is_sparse, optimiser, threads, replay_work):
    def build(arena, rows):
        table, parameter = arena.table(rows, depth, density, is_sparse), arena.parameter((depth, width), optimiser)
        copied, (y, derivative, d) = arena.random(n, depth), (arena.random(n, width) for _ in range(3))

        def step(ops, n):
            ops.gather(table, copied[:n])
            epilogue = Epilogue(Activation.TANH, dropout=0.3, derivative=derivative[:n])
            ops.forward(x := ops.batch(table), parameter.value, epilogue, y[:n])
            ops.learn(x, d[:n], parameter, optimiser)

        return step

    with mock.patch.object(cpu, "_REPLAY_WORK", replay_work * (1 + n * depth * width // 10_000)):
        check(build, n, threads, steps=4, tolerance=1e-4)


def tables():
    rng = np.random.default_rng(0)
    return rng.normal(size=(45, 37)), sparse.random_array((45, 130), density=0.02, rng=rng, format="csr")


def trained(model, X):
    width = {"hidden_layer_sizes": (67, 33)} if "hidden_layer_sizes" in model.get_params() else {}
    return output(clone(model).set_params(max_iter=1, batch_size=19, **width).fit(X, np.arange(45) % 3), X)


@pytest.mark.parametrize("threads", [1, 3])
def test_cutting_steps_short_for_ctrl_c_changes_no_bit(model, threads, monkeypatch):
    expected = [trained(model, X) for X in tables()]
    for name, work in ("_REPLAY_WORK", 1000), ("_STEP_WORK", 1):
        monkeypatch.setattr(cpu, name, work)
    monkeypatch.setattr(recorder, "_SHARE_WORK", 100)
    for X, result in zip(tables(), expected, strict=True):
        assert_array_equal(trained(model.set_params(n_threads=threads), X), result)


def fenced(raw, shape, at_end):
    """An array beside pages that cannot be touched, so that even a read that is thrown away is a crash."""
    size, page = 4 * math.prod(shape), mmap.PAGESIZE
    inside = -(-size // page) * page
    block = np.frombuffer(mmap.mmap(-1, inside + 2 * page), np.uint8)
    for fence in block.ctypes.data, block.ctypes.data + page + inside:
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(fence), ctypes.c_size_t(page), 0) == 0
    array = np.ndarray(shape, np.float32, block, page + (inside - size) * at_end)
    array.reshape(-1).view(np.uint8)[:] = raw[:size]
    return array


@on_linux
@pytest.mark.parametrize("at_end", [False, True])
def test_weights_and_buffers_can_lie_at_the_edge_of_a_page(model, at_end, monkeypatch):
    expected = [trained(model, X) for X in tables()]
    monkeypatch.setattr(arrays, "_align", lambda raw, shape: fenced(raw, shape, at_end))
    for X, result in zip(tables(), expected, strict=True):
        assert_array_equal(trained(model, X), result)


@on_linux
def test_rows_past_two_to_the_31_elements_are_found(tmp_path):
    n = 2**21 + 9
    huge = np.memmap(tmp_path / "mostly a hole", np.float32, "w+", shape=(n, 1024))
    huge[-2:] = expected = np.arange(2048).reshape(2, 1024)
    gathered, product = np.empty((2, 2, 1024), np.float32)
    ones = sparse.csr_array((np.ones(2, np.float32), [n - 2, n - 1], [0, 1, 2]), (2, n))
    ones.indices, ones.indptr = ones.indices.astype(np.int32), ones.indptr.astype(np.int64)

    CPU(1).compile(lambda ops, _: ops.gather(huge, gathered))(Epoch(np.array([n - 2, n - 1]), 2, np.ones(1)))
    multiply = CPU(1).compile(lambda ops, _: ops.forward(ops.batch(ones), huge, Epilogue(), product))
    multiply(Epoch(np.arange(2), 2, np.ones(1)))
    assert_array_equal([gathered, product], [expected, expected])


def test_a_sparse_batch_too_large_for_its_links_is_refused():
    with pytest.raises(ValueError, match="Lower batch_size"):
        learn_scratch(2**30, (10, 10))
