"""The CUDA back end: capture a step's calls once as a graph, and replay it for every batch."""

from collections.abc import Callable

from skdeep._backends.cuda.device import Device, Launch, first_gpu
from skdeep._backends.cuda.memory import Mirrors, Tables
from skdeep._backends.cuda.recorder import Recorder
from skdeep._backends.cuda.relay import STEPS, Relay
from skdeep._backends.operations import Epoch, Step


class CUDA:
    """Between runs, the host's arrays are the truth, and it may change any matrix.

    Tables are the exception: they are copied once for all the steps that one back end compiles, so
    they must not change while it is in use. A step cannot read back what it scatters.
    """

    def __init__(self, tf32: bool = False) -> None:
        self.device, self.tf32 = first_gpu(), tf32
        self._tables = Tables(self.device)

    def compile(self, step: Step) -> Callable[[Epoch], None]:
        device, mirrors = self.device, Mirrors(self.device)
        recordings: dict[int, _Recording] = {}

        def recording(size: int) -> _Recording:
            if size not in recordings:
                relay = Relay(device, self._tables, size)
                recordings[size] = _Recording(device, relay, Recorder(device, mirrors, relay, self.tf32).record(step))
            return recordings[size]

        def run(epoch: Epoch) -> None:
            whole, rest = divmod(len(epoch.order), epoch.batch_size)
            spans = (epoch.batch_size, range(whole)), (rest, range(whole, whole + (rest > 0)))
            with device.reserved():
                # Recording comes first, since it finds the arrays to upload.
                parts = [(recording(size), batches) for size, batches in spans if batches]
                if not all(part.relay.suits(epoch) for part, _ in parts):
                    raise ValueError("The engine was given an epoch that does not match its tables.")
                mirrors.upload()
                for part, batches in parts:
                    part.play(epoch, batches)
                mirrors.download()

        return run


class _Recording:
    def __init__(self, device: Device, relay: Relay, launches: list[Launch]) -> None:
        self.relay, self._device, self._launches = relay, device, launches
        self._is_warm = False
        self._graph: Launch | None = None

    def play(self, epoch: Epoch, batches: range) -> None:
        for first in range(0, len(batches), STEPS):
            if epoch.cancelled and epoch.cancelled.is_set():
                return
            self.relay.open(epoch, some := batches[first : first + STEPS])
            for batch in some:
                self.relay.feed(epoch, batch)
                self._take_step()
            self.relay.close(epoch, some)

    def _take_step(self) -> None:
        """The first is launched call by call, so that whatever the libraries load lazily is loaded before capture."""
        if self._is_warm:
            self._graph = self._graph or self._device.capture(self._launches)
        for launch in [self._graph] if self._graph else self._launches:
            launch()
        self._is_warm = True
