"""The CUDA back end: capture a step's calls once as a graph, and replay it for every batch."""

from collections.abc import Callable

from skdeep._backends.cuda.device import Device, Launch, first_gpu
from skdeep._backends.cuda.memory import Mirrors, Tables
from skdeep._backends.cuda.recorder import Recorder
from skdeep._backends.cuda.transfers import STEPS, Transfers
from skdeep._backends.operations import Epoch, Step
from skdeep._backends.recorder import split_epoch


class CUDA:
    """The GPU back end. Between runs, the host's arrays are the truth, and it may change any matrix.

    Tables are the exception: they are copied once for all the steps that one back end compiles, so
    they must not change while it is in use. A step cannot read back what it scatters.
    """

    def __init__(self, tf32: bool = False) -> None:
        self.device, self.tf32 = first_gpu(), tf32
        self._tables = Tables(self.device)

    def compile(self, step: Step) -> Callable[[Epoch], None]:
        device, mirrors = self.device, Mirrors(self.device)
        recordings: dict[int, _Recording] = {}

        def record(size: int) -> _Recording:
            return _Recording(device, step, Recorder(device, mirrors, Transfers(device, self._tables, size), self.tf32))

        def run(epoch: Epoch) -> None:
            with device.reserved():
                parts = list(split_epoch(epoch, recordings, record))  # first, since recording finds what to upload
                mirrors.upload()
                for part, batches in parts:
                    part.play(epoch, batches)
                mirrors.download()

        return run


class _Recording:
    def __init__(self, device: Device, step: Step, calls: Recorder) -> None:
        self.calls, self._device, self._launches = calls, device, calls.record(step)
        self._is_warm = False
        self._graph: Launch | None = None

    def play(self, epoch: Epoch, batches: range) -> None:
        for first in range(0, len(batches), STEPS):
            if epoch.cancelled and epoch.cancelled.is_set():
                return
            self.calls.transfers.begin(epoch, some := batches[first : first + STEPS])
            for batch in some:
                self.calls.transfers.send_batch(epoch, batch)
                self._take_step()
            self.calls.transfers.finish(epoch, some)

    def _take_step(self) -> None:
        """Run one step. The first goes call by call, so that the libraries' lazy loading is done before capture."""
        if self._is_warm:
            self._graph = self._graph or self._device.capture(self._launches)
        for launch in [self._graph] if self._graph else self._launches:
            launch()
        self._is_warm = True
