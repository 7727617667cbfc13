"""The CPU back end: record a step's calls once, and replay them on a thread pool."""

from array import array
from collections.abc import Callable, Iterator

import numpy as np

from skdeep._backends.arrays import LINE, aligned_empty
from skdeep._backends.cpu.host import default_threads
from skdeep._backends.cpu.kernels import pack
from skdeep._backends.cpu.recorder import Recorder
from skdeep._backends.cpu.sparse import sparse_learn
from skdeep._backends.cpu.thread_pool import COUNTER_STEP, YIELD_ADDRESS, Entry, KernelContext, Replay, replay
from skdeep._backends.operations import Epoch, Step
from skdeep._backends.recorder import split_epoch

#: Python regains control, and so sees Ctrl-C, after this much work: a few hundredths of a second.
_REPLAY_WORK = 500_000_000
#: Starting a thread takes as long as this much work.
_THREAD_WORK = 1_000_000
#: The least work in a step for each thread. Smaller steps are faster in one core's cache.
_STEP_WORK = 150_000
#: A large call has up to this many shares for each thread, so that fast cores need not wait for slow ones.
_MOST_SHARES_EACH = 4
#: A further share packs an operand again, which this much work makes up for.
_SPARE_SHARE_WORK = 1_000_000
_MOST_THREADS = 256


class CPU:
    def __init__(self, threads: int | None = None, bfloat16: bool = False) -> None:
        self.threads, self.bfloat16 = min(int(threads or default_threads()), _MOST_THREADS), bfloat16

    def compile(self, step: Step) -> Callable[[Epoch], None]:
        recordings: dict[int, _Recording] = {}

        def record(size: int) -> _Recording:
            return _Recording(step, Recorder(size, self.bfloat16), self.threads)

        def run(epoch: Epoch) -> None:
            for recording, batches in split_epoch(epoch, recordings, record):
                recording.play(epoch, batches.start, batches.stop)

        return run


class _Recording:
    def __init__(self, step: Step, calls: Recorder, threads: int) -> None:
        step(calls, calls.batch_size)
        self.calls = calls
        self.threads = min(threads, max(calls.entries[2::3]), max(1, calls.work // _STEP_WORK))
        self.scratch_bytes, self.segments = -1, self._cut()

    def play(self, epoch: Epoch, first: int, last: int) -> None:
        order, rates = np.ascontiguousarray(epoch.order, np.int64), np.ascontiguousarray(epoch.rates, np.float32)
        calls = self.calls
        self._reserve(calls.scratch_bytes(order[first * epoch.batch_size : last * epoch.batch_size]))
        for step, steps, entries in self._replays(first, last):
            if epoch.cancelled and epoch.cancelled.is_set():
                return
            position = step * epoch.batch_size
            threads = self.threads if steps * calls.work > _THREAD_WORK else 1
            counters = array("q", bytes(COUNTER_STEP * (_MOST_SHARES_EACH * self.threads + 1)))
            start = KernelContext(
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
                noise_by_row=epoch.noise_by_row,
            )
            pool = threads, self.scratch_bytes, counters.buffer_info()[0], YIELD_ADDRESS
            job = Replay(entries.buffer_info()[0], len(entries) // len(Entry._fields), steps, *pool, start)
            replay(pack(job), threads, owner=(self, entries, order, rates, counters))

    def _reserve(self, size: int) -> None:
        """Give each thread at least this many bytes of scratch."""
        if size > self.scratch_bytes:
            self.scratch_bytes = -(-size // LINE) * LINE
            self.scratch = aligned_empty((self.threads, self.scratch_bytes // 4))
            self.scratch_address = self.scratch.ctypes.data

    def _replays(self, first: int, last: int) -> Iterator[tuple[int, int, array[int]]]:
        """The first step, number of steps and table of each replay: many short steps, or a segment of a long one."""
        stride = max(1, _REPLAY_WORK // self.calls.work)
        is_long = last - first > stride
        end = last - 1 if is_long and any(map(sparse_learn.lies_at, self.calls.entries[::3])) else last
        for step in range(first, end, stride):
            yield from ((step, min(stride, end - step), segment) for segment in self.segments)
        if end < last:
            yield from ((end, 1, segment) for segment in self._cut(lag=last - first))

    def _cut(self, lag: int = 1) -> list[array[int]]:
        """The step as tables of `Entry`, none of which takes long. A sparse update may catch up on `lag` steps."""
        entries, segments, load = self.calls.entries, [array("q")], 0
        unit, budget = self.calls.work // sum(entries[2::3]), _REPLAY_WORK * self.threads
        for kernel, arguments, size in zip(entries[::3], entries[1::3], entries[2::3], strict=True):
            is_sparse = sparse_learn.lies_at(kernel)  # each of its shares goes through the whole batch
            work = unit * size * (lag if is_sparse else 1)
            most = 1 if is_sparse or self.threads == 1 else _MOST_SHARES_EACH
            each = min(max(work // (self.threads * _SPARE_SHARE_WORK), 1), most)
            shares, pieces = min(size, each * self.threads), work // budget + 1
            for piece in range(pieces):
                if load and load + work // pieces > budget:
                    segments, load = [*segments, array("q")], 0
                segments[-1].extend((kernel, arguments, shares, piece * shares, pieces * shares))
                load += work // pieces
        return segments
