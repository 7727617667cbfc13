"""Where compiled kernels are kept between processes.

Numba's own cache lies inside the package, where pip leaves it behind, and watches only the file that defines a
function. Ours has a folder for each build: the sources, the compiler and the processor together. So an entry is never
stale, and workers that fill a folder together write the same entries.
"""

import hashlib
import os
import shutil
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, config
from platformdirs import user_cache_path

from skdeep._backends.cpu.host import FEATURES

#: So many builds stay however old they are, for installs that are used in turn.
KEPT_BUILDS = 8
#: So does any that was used within this time, since a cluster may run many at once.
KEPT_SECONDS = 24 * 3600


@cache
def fingerprint() -> str:
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    target = f"{sys.implementation.cache_tag} {numba.__version__} {FEATURES}"
    return hashlib.sha256(b"".join(map(Path.read_bytes, sources)) + target.encode()).hexdigest()[:16]


@cache
def _folder() -> Path:
    """This build's folder. The first call marks it as used, and removes those that have fallen out of use."""
    root = Path(config.CACHE_DIR, "skdeep") if config.CACHE_DIR else user_cache_path("skdeep", appauthor=False)
    folder = root.absolute() / f"kernels-{fingerprint()}"
    with suppress(OSError):  # it is read-only, or another process is tidying too
        folder.mkdir(parents=True, exist_ok=True)
        os.utime(folder)
        builds = sorted(((build.stat().st_mtime, build) for build in root.glob("kernels-*")), reverse=True)
        for used, build in builds[KEPT_BUILDS:]:
            if used < time.time() - KEPT_SECONDS:
                shutil.rmtree(build, ignore_errors=True)
    return folder


class _Locator(caching.InTreeCacheLocator):
    @classmethod
    def from_function(cls, function: Callable[..., None], file: str) -> _Locator:
        return cls(function, file)  # Numba would insist on writing, but a read-only folder can still be read

    def get_cache_path(self) -> str:
        return str(_folder())

    def get_source_stamp(self) -> str:
        return fingerprint()


class KernelCache(caching.FunctionCache):
    """One kernel's entry in the cache. If it is damaged or cannot be written, that costs only a compilation."""

    class _impl_class(caching.CompileResultCacheImpl):
        _locator_classes = (_Locator,)

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # unpickling a damaged file can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, compiled)
