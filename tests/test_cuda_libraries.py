"""NVIDIA's own compiler and Python libraries, which need no GPU until they reach the driver."""

import os
import pkgutil
import re
import shutil
import subprocess
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

import pytest
from numba import cuda

from skdeep._backends import cuda as backend
from skdeep._backends.cuda.kernels import Kernel

pytestmark = pytest.mark.skipif(not (find_spec("numba_cuda") and find_spec("nvmath")), reason="needs NVIDIA's packages")

MODULES = [import_module(f"{backend.__name__}.{module.name}") for module in pkgutil.iter_modules(backend.__path__)]
KERNELS = {value.name: value for module in MODULES for value in vars(module).values() if isinstance(value, Kernel)}
#: The shared random numbers are made in float64, and CUDA's cosine uses it for huge angles.
MAY_USE_FLOAT64 = "activate", "group_softmax", "shift", "periodic_embedding", "embedding_gradient"


@pytest.mark.parametrize("name", KERNELS)
def test_a_kernel_compiles_to_ptx(name):
    with mock.patch("numba.cuda.dispatcher.get_current_device", return_value=mock.Mock(compute_capability=(9, 0))):
        ptx, _ = cuda.compile_ptx(KERNELS[name].function, KERNELS[name].signature, cc=(9, 0))
    assert re.search(rf"\.entry \w+{name}", ptx)
    assert "st.global" in ptx
    assert ".f64" not in ptx or name in MAY_USE_FLOAT64


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="builds two small Linux libraries")
@pytest.mark.skipif(cuda.is_available(), reason="the GPU runs these tests")
def test_the_gpus_tests_pass_on_an_emulated_driver():
    tests = Path(__file__).parent
    command = [sys.executable, "-m", "pytest", "-qx", "-n0", "-p", "emulated_driver", "-p", "no:cacheprovider"]
    paths = os.pathsep.join([str(tests), *sys.path])
    result = subprocess.run(
        [*command, "-k", "gpu and not simulator and not without", str(tests / "test_cuda.py")],
        env=os.environ | {"PYTHONPATH": paths},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert "skipped" not in result.stdout
