"""What the processor offers, and the tile shapes that follow from it.

LLVM aborts the process on an instruction that its target lacks, so the features come from Numba's
own code generator, which honours ``NUMBA_CPU_FEATURES``.
"""

import os
import platform

import joblib
from numba.core import codegen, config

FEATURES: str = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
_enabled = FEATURES.split(",")

X86 = platform.machine().lower() in ("x86_64", "amd64")
AVX512 = "+avx512f" in _enabled
#: Only AMD, which SSE4a marks, is known to multiply bfloat16 faster than float32. Intel is reported to be slower.
BFLOAT16 = AVX512 and {"+avx512bf16", "+sse4a"} <= set(_enabled)

#: float32 values in a vector register.
LANES = 16 if AVX512 else 8 if "+avx" in _enabled else 4

#: The dense tile is four rows of this many vectors, or eight rows of half as many. x86 has only 16
#: registers before AVX-512, and a tile that spills is four times slower.
TILE_VECTORS = 3 if X86 and not AVX512 else 4
#: The width of the one-row tile that skips zeros.
SKIP_VECTORS = 8


def default_threads() -> int:
    """The cores that we may use. joblib sets ``OMP_NUM_THREADS`` in its workers to share them out."""
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()  # the rest are for nested loops
    return min(_CORES, int(limit)) if limit.isdigit() and int(limit) else _CORES


_CORES: int = joblib.cpu_count()
