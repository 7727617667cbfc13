"""The tile shapes of other processors, each in a process of its own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from skdeep._backends.cpu import host

OPERATIONS = str(Path(__file__).with_name("test_operations.py"))

AS_ARM = """
import platform, sys
import llvmlite.binding as llvm, numba, pytest
platform.machine = lambda: "aarch64"
from skdeep._backends.cpu import embedding, epilogues, chunks, multiply, packing, product, recall, rows
from skdeep._backends.cpu import sparse, thread_pool, units, windows
from skdeep._backends.cpu.kernels import Kernel

llvm.initialize_all_targets(), llvm.initialize_all_asmprinters()
machine = llvm.Target.from_triple("aarch64-unknown-linux-gnu").create_target_machine(features="+neon")
modules = embedding, epilogues, chunks, multiply, packing, product, recall, rows, sparse, thread_pool, units, windows
for kernel in {value for module in modules for value in vars(module).values() if isinstance(value, Kernel)}:
    module = kernel.compiled._library._get_module_for_linking().clone()  # inspect_llvm is empty for a cached kernel
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    assembly = machine.emit_assembly(module)
    assert kernel.compiled.native_name in assembly
    assert "fmla" in assembly or kernel not in (multiply.dense, multiply.skipping)
sys.exit(pytest.main(sys.argv[1:]))
"""


def run(command, **variables):
    arguments = [sys.executable, *command, "-qx", "-n0", "-p", "no:cacheprovider", "--noconftest", OPERATIONS]
    result = subprocess.run(arguments, env=os.environ | variables, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.skipif(not host.AVX512, reason="the other tests already run the widest shape that this processor has")
def test_avx2():
    run(["-m", "pytest"], NUMBA_CPU_NAME="haswell", NUMBA_CPU_FEATURES="+sse4.2,+avx,+avx2,+fma")


@pytest.mark.skipif(not host.X86, reason="the other tests already run this shape")
def test_neon_shapes_are_right_and_compile_for_arm():
    run(["-c", AS_ARM], NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="")
