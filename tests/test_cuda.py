"""The CUDA back end, on Numba's simulator and on a GPU if there is one."""

import gc
import pickle
from importlib import import_module
from threading import Event

import numpy as np
import pytest
import test_operations as cases
from helpers import output
from numba import cuda
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from simulated_gpu import SimulatedGPU
from sklearn.base import clone
from specification import NumPyBackend

from skdeep import BoltzmannMachine, ConvNetClassifier, DBNClassifier, DeepMLPClassifier, RBMTransformer
from skdeep._backends import cuda as backend
from skdeep._backends.cuda import CUDA, memory
from skdeep._backends.cuda.device import check_versions
from skdeep._backends.hardware import Hardware
from skdeep._backends.operations import Activation, Distribution, Epilogue, Epoch, Loss, Optimiser, Solver, Window


def has_cublas():
    """The ptx extra leaves it out, for its size."""
    try:
        return bool(import_module("cuda.pathfinder").load_nvidia_dynamic_lib("cublas"))
    except ImportError, RuntimeError:
        return False


needs_gpu = pytest.mark.skipif(not (cuda.is_available() and has_cublas()), reason="no GPU, or no [cuda] extra")
needs_no_gpu = pytest.mark.skipif(cuda.is_available(), reason="there is a GPU")

OPTIMISERS = Optimiser(Solver.ADAM, decay=0.3), Optimiser(Solver.SGD), Optimiser(Solver.SGD, 0.9, 0.1, rate_scale=0.5)
#: Arguments that are small enough for the simulator, for each test of the operations. A GPU ignores `threads`.
SMALL = {
    "test_products": [
        (kind, *shape, 1.0, 1, False)
        for kind in ("forward", "backward", "gradient")
        for shape in [(2, 3, 5), (1, 4, 3), (4, 1, 3), (3, 4, 1)]
    ],
    "test_epilogues": [
        (3 + kind % 2, 5, kind, [0, 0.3, 0.3][kind % 3], [None, *Distribution][kind // 2], kind % 4, 1)
        for kind in Activation
    ],
    "test_normalise": [(3, 4, 1)],
    "test_piecewise_linear": [(3, 4, 2, 1), (2, 1, 0, 1)],
    "test_group_softmax": [(4, [1, 3, 2], False, 1), (3, [4], True, 1)],
    "test_log_partition_change": [(3, 4, 2, kind, 1) for kind in Distribution],
    "test_a_table_trains_over_several_steps": [
        (3, 6, 2, 0.4, is_sparse, optimiser, 1) for is_sparse in (False, True) for optimiser in OPTIMISERS
    ],
    "test_learning_with_a_second_term": [(3, 4, 2, 1.0, optimiser, 1, False) for optimiser in OPTIMISERS],
    "test_losses": [(4, 3, loss, 0.2, 1) for loss in Loss],
    "test_embedding": [(3, 2, 1, OPTIMISERS[2], 1)],
    "test_chunks_cover_every_row_once": [(3, 2, 1, 1)],
    "test_sliding_windows": [(3, Window(3, 4, 2, 2, 3), True, 1)],
}
CASES = [name for name, test in vars(cases).items() if hasattr(test, "hypothesis")]


@pytest.fixture
def simulator(monkeypatch):
    device = SimulatedGPU()
    monkeypatch.setattr(backend, "first_gpu", lambda: device)
    return device


@pytest.fixture(params=["simulator", pytest.param("gpu", marks=needs_gpu)])
def device(request):
    return request.getfixturevalue("simulator") if request.param == "simulator" else backend.first_gpu()


@pytest.fixture
def checked_on_cuda(monkeypatch):
    def check(build, n, threads, bfloat16=False, steps=1, tolerance=2e-5):
        results, specified = cases.run(build, CUDA(bfloat16), n, steps), cases.run(build, NumPyBackend(), n, steps)
        for result, expected in zip(results, specified, strict=True):
            assert_allclose(result, expected, rtol=tolerance, atol=tolerance)

    monkeypatch.setattr(cases, "check", check)
    monkeypatch.setattr(backend, "STEPS", 3)  # so that an epoch takes several stretches


@pytest.mark.parametrize("name", CASES)
def test_an_operation_on_the_simulator(name, simulator, checked_on_cuda):
    for arguments in SMALL[name]:
        getattr(cases, name).hypothesis.inner_test(*arguments)
    assert simulator.counts["graphs"]


@needs_gpu
@pytest.mark.parametrize("name", CASES)
def test_an_operation_on_the_gpu(name, checked_on_cuda):
    getattr(cases, name)()


@pytest.mark.parametrize("density", [0.0, 0.4])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_a_table_that_does_not_fit_streams(is_sparse, density, device, checked_on_cuda, monkeypatch):
    monkeypatch.setattr(memory, "_TABLE_SHARE", 0)
    cases.test_a_table_trains_over_several_steps.hypothesis.inner_test(3, 6, 2, density, is_sparse, OPTIMISERS[0], 1)


def copying(table, out):
    return lambda ops, n: ops.scatter(ops.batch(table), out)


def one_by_one(rows):
    return Epoch(np.array(rows), 1, np.ones(len(rows)))


@pytest.mark.parametrize("fits", [False, True])
def test_a_table_is_copied_once_if_it_fits_and_never_if_not(fits, simulator):
    table, out, gpu = np.arange(30_000, dtype="f4").reshape(-1, 3), np.zeros((2, 3), "f4"), CUDA()
    simulator.free = table.nbytes * (2 if fits else 1)
    for program in gpu.compile(copying(table, out)), gpu.compile(copying(table, out)):
        for rows in [7, 9_999], [5, 0]:
            program(one_by_one(rows))
            assert_array_equal(out, table[rows])
    assert simulator.counts["bytes up"] // table.nbytes == fits
    assert (max(map(len, simulator.blocks[1:])) == table.nbytes) == fits
    assert simulator.counts["bytes down"] == 4 * out.nbytes
    assert simulator.counts["graphs"] == 2


def test_overlapping_views_stay_one_array_and_the_host_may_edit_it_between_runs(device):
    def history(backend):
        cells, scale = np.arange(24, dtype="f4").reshape(6, 4), np.ones((1, 2), "f4")

        def step(ops, n):
            ops.activate(cells[1:3], Epilogue(bias=cells[4:5]), cells[1:3])
            ops.activate(cells[2:4, 1:3], Epilogue(scale=scale), cells[4:6, :2])

        program = backend.compile(step)
        for _ in range(3):
            program(Epoch(np.arange(5), 2, np.ones(3)))
            yield cells.copy()
            cells[::2] -= 7
            scale *= -0.5

    assert_array_equal(list(history(CUDA())), list(history(NumPyBackend())))


def test_a_cancelled_epoch_is_left_out(device):
    total, cancelled = np.zeros((1, 1), "f4"), Event()
    program = CUDA().compile(lambda ops, n: ops.activate(total, Epilogue(bias=ops.constant(np.ones((1, 1)))), total))
    for _ in range(2):
        program(one_by_one([0, 0, 0])._replace(cancelled=cancelled))
        cancelled.set()
    assert total == 3


def test_mismatched_arguments_never_reach_a_kernel(simulator):
    (steps,) = (mark.args[1] for mark in cases.test_mismatched_arguments_never_reach_a_kernel.pytestmark)
    for step in steps:
        with pytest.raises(ValueError, match="The engine was given"):
            CUDA().compile(lambda ops, _, step=step: step(ops))(one_by_one([0]))


@pytest.mark.parametrize("rows", [[-1], [3], [0, 1, 2]])
def test_rows_outside_a_table_never_reach_a_kernel(rows, simulator):
    with pytest.raises(ValueError, match="does not match its tables"):
        CUDA().compile(copying(np.zeros((3, 2), "f4"), np.zeros((2, 2), "f4")))(one_by_one(rows))


def few_rows():
    rng = np.random.default_rng(0)
    return rng.normal(size=(22, 2)), np.arange(22) % 3


def test_a_fit_matches_the_cpus_and_then_needs_no_gpu(model, device, monkeypatch):
    (X, y), settings = few_rows(), {"max_iter": 2, "batch_size": 8, "precision": "float32"}
    settings |= {"n_members": 2, "pretrain_iter": 1, "n_components": 2, "hidden_layer_sizes": (3, 2)}
    model.set_params(**{name: value for name, value in settings.items() if name in model.get_params()})
    on_cpu = clone(model).fit(X, y)
    with monkeypatch.context() as patch:
        _only_cuda_trains(patch)
        stored = pickle.dumps(model.set_params(device="cuda").fit(X, y))
    assert b"backends" not in stored
    assert_allclose(model.loss_curve_, on_cpu.loss_curve_, rtol=1e-3)
    monkeypatch.delattr(backend, "first_gpu")
    assert_allclose(output(pickle.loads(stored), X), output(on_cpu, X), atol=1e-3)


def test_a_boltzmann_machine_matches_the_cpus(device):
    X, model = few_rows()[0][:7], BoltzmannMachine(1, k=1, max_iter=2, batch_size=4, random_state=0)
    on_cpu = clone(model).fit(X)
    assert_allclose(model.set_params(device="cuda").fit(X).weights_, on_cpu.weights_, atol=1e-4)


def _only_cuda_trains(monkeypatch):
    def checked(*arguments, choose=Hardware.for_training):
        chosen = choose(*arguments)
        assert isinstance(chosen, CUDA)
        return chosen

    monkeypatch.setattr(Hardware, "for_training", checked)


def test_a_convolutional_fit_matches_the_cpus(device):
    X, y = np.random.default_rng(0).random((7, 16)), np.arange(7) % 2
    model = ConvNetClassifier(n_filters=(2, 2), hidden_layer_sizes=(), shift=1, flip=True, max_iter=2, random_state=0)
    on_cpu = clone(model.set_params(batch_size=3, precision="float32")).fit(X, y)
    assert_allclose(output(model.set_params(device="cuda").fit(X, y), X), output(on_cpu, X), atol=1e-4)


def test_an_ensemble_shares_one_copy_of_the_rows_and_frees_everything(simulator):
    X, y = np.random.default_rng(0).random((21, 7), "f4"), np.arange(21) % 2
    model = DeepMLPClassifier((2,), n_members=2, numeric_embedding=None, max_iter=1, device="cuda")
    gc.disable()  # the collector does not know that the device is filling up
    try:
        model.fit(X, y)
        assert not simulator.owners
    finally:
        gc.enable()
    assert [len(block) for block in simulator.blocks[1:]].count(X.nbytes) == 1


def test_rows_that_were_edited_between_calls_are_read_again(device):
    def train(device):
        X, model = np.zeros((4, 2), "f4"), RBMTransformer(2, random_state=0, preprocessing=None, device=device)
        for value in 0.1, 0.9:
            X[...] = value
            model.partial_fit(X)
        return model.intercept_visible_

    assert_allclose(train("cuda"), train("cpu"), atol=1e-5)


class LikeCuPy:
    """Like CuPy's arrays, it becomes a NumPy one only when asked by name."""

    __module__ = "cupy"

    def __init__(self, values):
        self.get, self.shape = lambda: values, values.shape

    def __array__(self, *arguments, **options):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")


def test_cupy_arrays_are_copied_to_the_host(network):
    X, y = few_rows()
    arguments = {"X": X, "y": y, "sample_weight": y + 1.0, "groups": np.arange(len(y))}
    expected = output(clone(network).fit(**arguments), X)
    network.fit(**{name: LikeCuPy(values) for name, values in arguments.items()})
    assert_array_equal(output(network, LikeCuPy(X)), expected)


@needs_gpu
def test_divergence_on_the_gpu_is_an_error():
    with pytest.raises(ValueError, match="diverged in epoch"):
        DeepMLPClassifier((4,), solver="sgd", learning_rate=1e9, alpha=0, n_members=1, device="cuda").fit(*few_rows())


def test_sparse_rows_train_the_same_model_as_dense_ones(device):
    X = (few_rows()[0] > 0.5).astype("f4")
    dense, other = (
        RBMTransformer(3, max_iter=2, random_state=0, device="cuda").fit(x) for x in (X, sparse.csr_array(X))
    )
    assert_allclose(dense.components_, other.components_, atol=1e-6)


def test_pretraining_runs_on_the_models_device(simulator, monkeypatch):
    _only_cuda_trains(monkeypatch)
    model = DBNClassifier((2,), pretrainer=RBMTransformer(), pretrain_iter=1, max_iter=1, device="cuda")
    assert len(model.fit(*few_rows()).pretraining_curves_) == 1


@pytest.mark.parametrize("precision", ["auto", "float32"])
def test_precision_decides_whether_wide_products_are_rounded(precision, simulator):
    x, out = np.random.default_rng(0).normal(size=(32, 32)).astype("f4"), np.zeros((32, 32), "f4")
    gpu = Hardware(device="cuda", precision=precision).for_training()
    for width in 32, 31:
        gpu.compile(lambda ops, _, width=width: ops.gradient(x, x[:, :width], out[:, :width]))(one_by_one([0]))
        is_exact = np.allclose(out[:, :width], x.T @ x[:, :width], atol=1e-4)
        assert is_exact == (precision == "float32" or width < 32)


@pytest.mark.parametrize(
    ("versions", "message"),
    [
        ((13, 75, 12, (9, 0)), r"the driver is for CUDA 12\. .*\[cuda12\]"),
        ((13, 75, 13, (7, 0)), r"compute capability 7\.0, below 7\.5\. .*\[cuda12\]"),
        ((12, 50, 11, (7, 0)), r"the driver is for CUDA 11\. Pass device='cpu'"),
    ],
)
def test_an_old_driver_or_card_is_named(versions, message):
    with pytest.raises(RuntimeError, match=message):
        check_versions(*versions)
    check_versions(*versions[:2], driver=13, capability=(7, 5))


@needs_no_gpu
def test_without_a_gpu_fit_fails_and_keeps_the_previous_model(model):
    X, y = few_rows()
    before = output(model.fit(X, y), X)
    for train in model.set_params(device="cuda").fit, model.partial_fit:
        with pytest.raises(RuntimeError, match="device='cuda' needs an NVIDIA GPU"):
            train(X, y)
    assert_array_equal(output(model, X), before)
