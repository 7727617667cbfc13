"""The CPU back end: record a step's calls once, and replay them on a team of threads."""

from array import array
from collections.abc import Callable

import numpy as np

from skdeep.backends.arrays import LINE, aligned_empty
from skdeep.backends.cpu.host import default_threads
from skdeep.backends.cpu.kernels import pack
from skdeep.backends.cpu.recorder import Recorder
from skdeep.backends.cpu.team import COUNTER_STEP, YIELD_ADDRESS, Replay, Turn, replay
from skdeep.backends.operations import Epoch, Step

#: Python regains control, and so sees Ctrl-C, after this much work: a few hundredths of a second.
_REPLAY_WORK = 500_000_000
#: Starting a thread takes as long as this much work.
_THREAD_WORK = 1_000_000
#: The least work in a step for each thread. Smaller steps are faster in one core's cache.
_STEP_WORK = 150_000


class CPU:
    def __init__(self, threads: int | None = None, bfloat16: bool = False) -> None:
        self.threads, self.bfloat16 = threads or default_threads(), bfloat16

    def compile(self, step: Step) -> Callable[[Epoch], None]:
        recordings: dict[int, _Recording] = {}

        def run(epoch: Epoch) -> None:
            whole, rest = divmod(len(epoch.order), epoch.batch_size)
            for size, first, count in (epoch.batch_size, 0, whole), (rest, whole, int(rest > 0)):
                if count:
                    if size not in recordings:
                        recordings[size] = _Recording(step, Recorder(size, self.threads, self.bfloat16))
                    recordings[size].play(epoch, first, first + count)

        return run


class _Recording:
    def __init__(self, step: Step, calls: Recorder) -> None:
        step(calls, calls.batch_size)
        self.calls = calls
        self.threads = min(max(calls.entries[2::3]), max(1, calls.work // _STEP_WORK))
        calls.entries[2::3] = array("q", (min(shares, self.threads) for shares in calls.entries[2::3]))
        self.scratch_bytes = -(-calls.scratch_bytes // LINE) * LINE
        self.scratch = aligned_empty((self.threads, self.scratch_bytes // 4))
        self.scratch_address = self.scratch.ctypes.data

    def play(self, epoch: Epoch, first: int, last: int) -> None:
        order, rates = np.ascontiguousarray(epoch.order, np.int64), np.ascontiguousarray(epoch.rates, np.float32)
        calls, entries = self.calls, self.calls.entries
        if len(rates) < last or len(order) > calls.output_rows or order.view(np.uint64).max() >= calls.table_rows:
            raise ValueError("The engine was given an epoch that does not match its tables.")
        stride = max(1, _REPLAY_WORK // calls.work)
        for step in range(first, last, stride):
            if epoch.cancelled and epoch.cancelled.is_set():
                return
            steps, position = min(stride, last - step), step * epoch.batch_size
            threads = self.threads if steps * calls.work > _THREAD_WORK else 1
            counters = array("q", bytes(COUNTER_STEP * (self.threads + 1)))
            start = Turn(
                share=0,
                shares=1,
                scratch=self.scratch_address,
                step=epoch.first_step + step,
                seed=epoch.seed,
                rate=rates.ctypes.data + 4 * step,
                order=order.ctypes.data + 8 * position,
                position=position,
                batch_size=calls.batch_size,
                remaining=len(order) - position - calls.batch_size,
                common_noise=epoch.common_noise,
            )
            team = threads, self.scratch_bytes, counters.buffer_info()[0], YIELD_ADDRESS
            job = Replay(entries.buffer_info()[0], len(entries) // 3, steps, *team, start)
            replay(pack(job), threads, owner=(self, order, rates, counters))
