"""Threads, processes, Ctrl-C and the kernel cache."""

import _thread
import multiprocessing
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import output
from numpy.testing import assert_array_equal
from sklearn.base import clone

from skdeep import DeepMLPClassifier
from skdeep.backends.cpu import host


def test_threads_can_share_a_model_and_fit_side_by_side(model, blobs):
    X, y = blobs
    expected = output(model.fit(X, y), X)
    with ThreadPoolExecutor(6) as pool:
        rows = list(pool.map(lambda i: output(model, X[i : i + 2]), [*range(0, 150, 2)] * 4))
        refitted = list(pool.map(lambda _: output(clone(model).fit(X, y), X), range(6)))
    assert_array_equal(np.concatenate(rows), np.concatenate([expected] * 4))
    assert_array_equal(refitted, [expected] * 6)


def threaded_fit():
    X = np.random.default_rng(0).random((2000, 200))
    return DeepMLPClassifier(max_iter=1, n_members=1, n_threads=2, random_state=0).fit(X, X[:, 0] > 0.5).loss_curve_


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_can_fit():
    expected = threaded_fit()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(threaded_fit).get(timeout=60) == expected


@pytest.mark.parametrize("members", [1, 3])
def test_ctrl_c_stops_a_fit_and_keeps_the_previous_model(blobs, members):
    mlp = DeepMLPClassifier(max_iter=1, n_members=members).fit(*blobs)
    before, threads = mlp.predict_proba(blobs[0]), threading.active_count()
    timer = threading.Timer(0.3, _thread.interrupt_main)
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        mlp.set_params(max_iter=10**9, early_stopping=False, warm_start=True).fit(*blobs)
    timer.join()
    assert threading.active_count() == threads
    assert_array_equal(mlp.predict_proba(blobs[0]), before)


def test_joblibs_thread_limit_is_honoured(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert host.default_threads() == 1


def python(code, **variables):
    return subprocess.Popen([sys.executable, "-c", code], env=os.environ | variables, stdout=subprocess.PIPE, text=True)


def printed(process):
    text = process.communicate()[0]
    assert process.returncode == 0
    return text.strip()


def test_importing_compiles_nothing():
    code = """
from numba.core import event
with event.install_recorder("numba:run_pass") as passes:
    import skdeep
print(len(passes.buffer))
"""
    assert printed(python(code)) == "0"


CACHE_HITS = "from skdeep.backends.cpu.rows import scatter; print(scatter.compiled.cache_hits)"


def test_the_cache_survives_a_race_and_damage(tmp_path):
    racers = [python(CACHE_HITS, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(3)]
    assert "0" in [printed(racer) for racer in racers]
    for suffix in "nbi", "nbc":
        assert printed(python(CACHE_HITS, NUMBA_CACHE_DIR=str(tmp_path))) == "1"
        (file,) = tmp_path.rglob(f"*.{suffix}")
        file.write_bytes(file.read_bytes()[:50])
        assert printed(python(CACHE_HITS, NUMBA_CACHE_DIR=str(tmp_path))) == "0"


def test_kernels_compile_with_nowhere_to_cache_them():
    read_only = """
import tempfile
def refuse(*args, **kwargs): raise PermissionError
tempfile.TemporaryFile = refuse  # how Numba tries a folder; permissions would not stop root
"""
    assert printed(python(read_only + CACHE_HITS)) == "0"
