"""Choose a back end from the user's parameters."""

from typing import NamedTuple

from skdeep._backends.cpu import CPU
from skdeep._backends.cpu.host import default_threads
from skdeep._backends.operations import Backend


class Hardware(NamedTuple):
    n_threads: int | None = None
    device: str = "cpu"
    precision: str = "auto"

    @property
    def threads(self) -> int:
        return self.n_threads or default_threads()

    def for_inference(self) -> Backend:
        """Always the CPU, in float32."""
        return CPU(self.threads)

    def for_training(self) -> Backend:
        if self.device == "cuda":
            from skdeep._backends.cuda import CUDA  # importing Numba's CUDA target loads the driver

            return CUDA(tf32=self.precision == "auto")
        return CPU(self.threads, bfloat16=self.precision == "auto")
