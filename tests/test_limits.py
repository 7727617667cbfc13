"""Huge requests are refused at once or are harmless, under a cap on memory."""

import sys
import time
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
from conftest import EVERY
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

from skdeep import DeepMLPClassifier, Preprocessor, RBMTransformer, plot
from skdeep._algorithms.energy import chains
from skdeep._utils import limits

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the cap needs Linux")
HUGE = 10**9


@pytest.fixture(autouse=True)
def two_more_gigabytes():
    import resource

    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    soft, hard = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (used + 2**31, hard))
    yield
    resource.setrlimit(resource.RLIMIT_AS, (soft, hard))


def refuses(call, *arguments, **keywords):
    began = time.process_time()
    with pytest.raises((MemoryError, ValueError), match=r"needs about [\d,]+ GB|limit is|int from 1 to"):
        call(*arguments, **keywords)
    assert time.process_time() - began < 1


@pytest.mark.parametrize("size", [HUGE, 10**30])
def test_a_huge_model_is_refused(model, blobs, size):
    for name in {"n_components", "hidden_layer_sizes", "n_members", "k"} & set(model.get_params()):
        refuses(clone(model).set_params(**{name: size}).fit, *blobs)


@pytest.mark.parametrize(("text", "is_refused"), [("500000000\n", True), ("max\n", False), (f"{2**63 - 4096}", False)])
def test_a_containers_quota_counts(text, is_refused, tmp_path, monkeypatch):
    (tmp_path / "memory.max").write_text(text)
    monkeypatch.setattr(limits, "_QUOTA_FILES", [tmp_path / "absent", tmp_path / "memory.max"])
    with pytest.raises(MemoryError, match=r"quota is 0\.5 GB") if is_refused else nullcontext():
        limits.check_memory(600_000_000, "This")


def test_a_million_tiny_members_are_refused(blobs):
    refuses(DeepMLPClassifier((), numeric_embedding=None, batch_size=1, n_members=10**6).fit, *blobs)


def test_the_deepest_network_works_and_a_deeper_one_is_refused(blobs):
    mlp = DeepMLPClassifier((2,) * (limits.MOST_LAYERS - 1), n_members=1, max_iter=1).fit(*blobs)
    assert_allclose(mlp.predict_proba(blobs[0]).sum(axis=1), 1)
    refuses(mlp.set_params(hidden_layer_sizes=(2,) * 10**4).fit, *blobs)


@pytest.mark.parametrize("width", [limits.MOST_COLUMNS, 2**31 + 1])
def test_a_huge_sparse_table_is_refused(model, width):
    X = sparse.csr_array(([1.0, 1.0], [0, width - 1], [0, 1, 2]), (2, width))
    refuses(model.fit, X, [0, 1])
    refuses(Preprocessor().fit, X)


@pytest.mark.parametrize("name", ["RBMTransformer", "StackedAutoencoder", "UpDown"])
def test_huge_samples_and_chains_are_refused(name, blobs):
    model = clone(EVERY[name]).fit(*blobs)
    for method in "gibbs", "impute", "log_likelihood":
        if hasattr(model, method):
            refuses(getattr(model, method), blobs[0], n_steps=HUGE)
    if hasattr(model, "sample"):
        refuses(model.sample, HUGE)
        refuses(model.sample, n_steps=HUGE)
    if hasattr(model, "log_likelihood"):
        for method in "forward", "reverse":
            refuses(model.log_likelihood, blobs[0], method=method, n_chains=HUGE)


def test_other_huge_numbers_are_harmless(model, blobs):
    names = {"max_iter", "pretrain_iter", "batch_size", "n_iter_no_change", "n_threads"} & set(model.get_params())
    assert 1 <= model.set_params(max_time=0.05, **dict.fromkeys(names, HUGE)).fit(*blobs).n_iter_ < HUGE


def test_a_chain_is_the_same_in_several_spans(blobs, monkeypatch):
    rbm, X = RBMTransformer(12, max_iter=2, random_state=0).fit(blobs[0]), np.where(np.eye(6), np.nan, blobs[0][:6])

    def walk():
        likelihood = rbm.log_likelihood(X, method="forward", n_steps=40, n_chains=6)
        return np.c_[rbm.sample(6, n_steps=40), rbm.gibbs(X, 40, random_state=0), rbm.impute(X, n_steps=40), likelihood]

    whole = walk()
    monkeypatch.setattr(chains, "BLOCK_CELLS", 15)
    assert_allclose(walk(), whole, rtol=1e-12)


def test_identical_sparse_rows_are_drawn_as_one_point():
    from matplotlib.figure import Figure

    X = sparse.csr_array(np.tile([1.0, 0, 0, 1, 0], (9, 1)))
    display = plot.representations(RBMTransformer(4, max_iter=1).fit(X), X, ax=Figure().subplots())
    assert_array_equal(list(display.values_.values()), np.zeros((2, 9, 2)))
