"""Threads, processes and Ctrl-C."""

import _thread
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from conftest import EVERY
from helpers import output
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from skdeep import (
    AutoencoderImputer,
    AutoencoderOutlierDetector,
    BoltzmannMachine,
    DBNClassifier,
    DeepMLPClassifier,
    HopfieldNetwork,
    RBMTransformer,
)
from skdeep._backends import cpu
from skdeep._backends.cpu import host, recorder


def test_threads_can_share_a_model_and_fit_side_by_side(model, blobs):
    X, y = blobs
    expected = output(model.fit(X, y), X)
    with ThreadPoolExecutor(6) as pool:
        rows = list(pool.map(lambda i: output(model, X[i : i + 2]), [*range(0, 150, 2)] * 4))
        refitted = list(pool.map(lambda _: output(clone(model).fit(X, y), X), range(6)))
    assert_array_equal(np.concatenate(rows), np.concatenate([expected] * 4))
    assert_array_equal(refitted, [expected] * 6)


@pytest.mark.parametrize("name", [*EVERY, "Imputer", "Detector", "Boltzmann", "Hopfield"])
def test_every_estimator_learns_on_two_threads(name, blobs, monkeypatch):
    """It is what .ci/arm runs of the estimators."""
    X, y = blobs
    if name == "Hopfield":
        patterns = np.random.default_rng(0).choice([-1, 1], (3, 40))
        assert_array_equal(HopfieldNetwork().fit(patterns).transform(patterns * np.r_[-1, -1, [1] * 38]), patterns)
        return
    for constant in "_STEP_WORK", "_THREAD_WORK":  # small work would stay on one thread
        monkeypatch.setattr(cpu, constant, 1)
    monkeypatch.setattr(recorder, "_SHARE_WORK", 500)
    others = {
        "Imputer": AutoencoderImputer(),
        "Detector": AutoencoderOutlierDetector(),
        "Boltzmann": BoltzmannMachine(3),
    }
    model = clone((EVERY | others)[name]).set_params(max_iter=20, random_state=0)
    alone, shared = (clone(model).set_params(n_threads=n).fit(X > 0 if name == "Boltzmann" else X, y) for n in (1, 2))
    assert shared.loss_curve_ == alone.loss_curve_
    assert shared.loss_curve_[-1] < shared.loss_curve_[0]


def threaded_fit():
    X = np.random.default_rng(0).random((2000, 200))
    return DeepMLPClassifier(max_iter=1, n_members=1, n_threads=2, random_state=0).fit(X, X[:, 0] > 0.5).loss_curve_


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_can_fit():
    expected = threaded_fit()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(threaded_fit).get(timeout=60) == expected


@pytest.fixture
def timer():
    """It presses Ctrl-C. A shell's background job would ignore that, so Python's usual handler is put in place."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield threading.Timer(0.3, _thread.interrupt_main)
    signal.signal(signal.SIGINT, previous)


@pytest.mark.parametrize("members", [1, 3])
def test_ctrl_c_stops_a_fit_and_keeps_the_previous_model(blobs, members, timer):
    mlp = DeepMLPClassifier(max_iter=1, n_members=members, n_threads=2).fit(*blobs)
    before, threads = mlp.predict_proba(blobs[0]), threading.active_count()
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        mlp.set_params(max_iter=10**9, early_stopping=False, warm_start=True).fit(*blobs)
    timer.join()
    assert threading.active_count() == threads
    assert_array_equal(mlp.predict_proba(blobs[0]), before)


def test_ctrl_c_ends_a_search(blobs, timer):
    search = GridSearchCV(DBNClassifier((8,), pretrain_iter=10**9), {"alpha": [0.0, 0.1]})
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        search.fit(*blobs)
    timer.join()
    assert not hasattr(search, "cv_results_")


def longest_deafness(call, seconds):
    """The most processor time between two chances to see a signal, until the call ends or has had `seconds`.

    System time is left out: a virtual machine may take long to hand out fresh pages of memory.
    """
    times = [os.times().user]

    def listen(*_):
        times.append(os.times().user)
        if times[-1] - times[0] > seconds:
            signal.setitimer(signal.ITIMER_PROF, 0)
            raise KeyboardInterrupt

    previous = signal.signal(signal.SIGPROF, listen)
    signal.setitimer(signal.ITIMER_PROF, 0.01, 0.01)
    try:
        call()
    except KeyboardInterrupt:
        pass
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, previous)
    return max(np.diff([*times, os.times().user]))


needs_timers = pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="no interval timers")
PLAIN = {"numeric_embedding": None, "n_members": 1, "n_threads": 1, "max_iter": 1, "precision": "float32"}
PLAIN["early_stopping"] = False  # or copies of rows would be thinned out, and the long steps with them


@needs_timers
def test_ctrl_c_is_heard_within_a_long_step(blobs):
    X, y = np.tile(blobs[0], (50, 1)), np.tile(blobs[1], 50)
    mlp = DeepMLPClassifier((80, 80), batch_size=len(X), **PLAIN).fit(X, y).set_params(hidden_layer_sizes=(3000, 3000))
    assert longest_deafness(lambda: mlp.fit(X, y), 1) < 0.5


@needs_timers
def test_ctrl_c_is_heard_while_the_weights_of_a_sparse_table_catch_up():
    X, y = sparse.random_array((1000, 50_000), density=1e-5, rng=0, format="csr"), np.arange(1000) % 2
    mlp = DeepMLPClassifier((256,), batch_size=1, **PLAIN).fit(X[:3], y[:3])
    assert longest_deafness(lambda: mlp.fit(X, y), 1) < 0.5


@needs_timers
@pytest.mark.parametrize("method", ["sample", "gibbs", "impute", "log_likelihood"])
def test_ctrl_c_is_heard_in_long_chains(method):
    X = np.random.default_rng(0).random((1000, 40))
    rbm, X[:, 0] = RBMTransformer(40, max_iter=1, n_threads=1).fit(X), np.nan
    call, first = getattr(rbm, method), 1000 if method == "sample" else X
    call(first, n_steps=1)  # compiles
    assert longest_deafness(lambda: call(first, n_steps=10**6), 0.2) < 0.5


def test_threads_can_share_a_generative_model(blobs):
    rbm, X = RBMTransformer(12, max_iter=2, random_state=0).fit(blobs[0]), np.where(blobs[0] > 99, np.nan, blobs[0])

    def ask(_):
        return np.c_[rbm.sample(150, n_steps=20), rbm.impute(X, n_steps=20), rbm.score_samples(X)]

    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(ask, range(8))), [ask(0)] * 8)


def test_a_fit_leaves_no_thread_and_no_floating_point_mode_behind(blobs):
    threads = threading.enumerate()
    DeepMLPClassifier(4, max_iter=1, n_threads=2, verbose=True).fit(*blobs).predict(blobs[0])
    assert threading.enumerate() == threads
    assert np.float32(1e-37) / np.float32(100) > 0


@pytest.mark.parametrize("limit", ["1", "1,1", " 1, 4"])
def test_openmps_thread_limit_is_honoured(monkeypatch, limit):
    monkeypatch.setenv("OMP_NUM_THREADS", limit)
    monkeypatch.setattr(host, "_CORES", 8)
    assert host.default_threads() == 1


def test_a_disabled_compiler_is_named():
    code = "import skdeep; skdeep.RBMTransformer().fit([[0, 1], [1, 0]])"
    variables = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    errors = subprocess.run([sys.executable, "-c", code], env=variables, capture_output=True, text=True).stderr
    assert "RuntimeError: skdeep's kernels cannot run as Python. Unset NUMBA_DISABLE_JIT" in errors


IMPORTING = """
import sys
from numba.core import event

with event.install_recorder("numba:run_pass") as passes:
    import skdeep, skdeep.export, skdeep.plot
skdeep.dask.DistributedEstimator
print(len(passes.buffer), sorted({"dask", "matplotlib", "onnx", "skl2onnx"} & set(sys.modules)))
sys.modules["onnx"] = sys.modules["skl2onnx"] = None
skdeep.export.register_converters()
"""


def test_importing_compiles_nothing_and_optional_libraries_wait_until_they_are_used():
    result = subprocess.run([sys.executable, "-c", IMPORTING], capture_output=True, text=True)
    assert result.stdout == "0 []\n", result.stderr
    assert "pip install skl2onnx" in result.stderr


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, sparse.csr_matrix])
def test_requests_of_any_size_get_the_same_answers(model, form, rng):
    X = rng.random((300, 16)) * (rng.random((300, 16)) < 0.3)
    expected = output(model.fit(X, np.arange(300) % 3), X)
    for rows in np.s_[:1], np.s_[1:2], np.s_[:16], np.s_[3:20], np.s_[:256], np.s_[200:240]:
        assert_allclose(output(model, form(X[rows])), expected[rows], rtol=1e-12)


@pytest.mark.parametrize("form", [list, np.float64, np.float32])
def test_a_kept_recording_sees_edits_of_weights_in_any_form(blobs, form):
    mlp, row = DeepMLPClassifier(4, n_members=1, max_iter=1).fit(*blobs), blobs[0][:1]
    mlp.intercepts_[-1] = form([0.0, 0.0, 0.0])
    for label in range(3):
        mlp.intercepts_[-1][label] = 100 * (label + 1)
        assert mlp.predict(row) == [label]
