import gc
import os

import joblib
import numpy as np
import pytest
from sklearn.base import clone, is_classifier
from sklearn.datasets import make_blobs

from skdeep import (
    BoltzmannMachine,
    ConvNetClassifier,
    DBNClassifier,
    DBNRegressor,
    DeepMLPClassifier,
    DeepMLPRegressor,
    DeepStackingClassifier,
    RBMTransformer,
    StackedAutoencoder,
)

#: Importing it, as the search for doctests would, puts a stand-in for the GPU's driver into the process.
collect_ignore = ["emulated_driver.py"]

QUICK = {"max_iter": 4, "random_state": 0}
SMALL = [
    RBMTransformer(12, momentum=0.5, **QUICK),
    StackedAutoencoder(3, hidden_layer_sizes=(12,), corruption=0.1, **QUICK),
    DBNClassifier((12, 8), pretrain_iter=2, **QUICK),
    DBNRegressor((12,), pretrain_iter=2, **QUICK),
    DeepMLPClassifier((12, 8), **QUICK),
    DeepMLPRegressor((12,), **QUICK),
    ConvNetClassifier(n_filters=6, pool_size=4, hidden_layer_sizes=12, **QUICK),
    DeepStackingClassifier((12, 8), **QUICK),
]
#: Other learning rules, or other things to store.
VARIANTS = {
    "UpDown": DBNClassifier((12, 8), finetune="up_down", pretrain_iter=2, **QUICK),
    "Tempering": RBMTransformer(12, hidden="rectified", algorithm="tempering", **QUICK),
    "Penalised": StackedAutoencoder(
        3, hidden_layer_sizes=(12,), pretrainer="rbm", sparsity=0.2, contraction=0.1, **QUICK
    ),
}
EVERY = {type(model).__name__: model for model in SMALL} | VARIANTS
#: The Boltzmann machine has few of the others' abilities, and mostly tests of its own.
MINIBATCH = EVERY | {"BoltzmannMachine": BoltzmannMachine(3, **QUICK)}


def pytest_configure(config):
    """Share the cores among the workers, which start after this. OpenMP, BLAS and our engine all obey."""
    if workers := len(config.getoption("tx", [])):
        for name in "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS":
            os.environ[name] = str(max(1, joblib.cpu_count() // workers))


def pytest_collection_modifyitems(items):
    """These may have every kernel to compile, and would keep one worker busy long after the others."""
    items.sort(key=lambda item: item.path.name != "test_processors.py")


def pytest_collection_finish():
    gc.freeze()  # or each full garbage collection would visit every library and every test


def name_of(model):
    return type(model).__name__


@pytest.fixture(params=EVERY)
def model(request):
    """Each estimator and variant, small and seeded."""
    return clone(EVERY[request.param])


@pytest.fixture(params=[name for name in EVERY if name != "ConvNetClassifier"])
def table_model(request):
    """Those that take categories, and treat each column on its own."""
    return clone(EVERY[request.param])


@pytest.fixture(params=SMALL[1:], ids=name_of)
def network(request):
    return clone(request.param)


@pytest.fixture(params=[model for model in SMALL if is_classifier(model)], ids=name_of)
def classifier(request):
    return clone(request.param)


@pytest.fixture
def blobs():
    """Unscaled rows, with labels that serve as a numeric target too."""
    X, y = make_blobs(150, 6, centers=3, cluster_std=3, random_state=0)
    return X * np.logspace(-1, 2, 6), y


@pytest.fixture
def rng():
    return np.random.default_rng(0)
