"""Replay a recorded step for many batches, on several threads, without the GIL.

Each call is cut into shares. A thread takes its own share, and then any spare ones, so a faster
core does more. It waits for the others to be done rather than for their threads to arrive: it takes
over any share that stays unclaimed. So a thread that starts late, or loses its core to another
process, costs little, and none can hang.
"""

import _thread
import ctypes
import sys
from array import array
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from skdeep._backends.cpu.host import X86
from skdeep._backends.cpu.instructions import I32, I64, call, instruction, int64, void
from skdeep._backends.cpu.kernels import Call, Kernel, invoke, pointer, read
from skdeep._backends.maths import inlined, mix

#: Bytes between counters, so that no two share a cache line or its prefetched neighbour.
COUNTER_STEP = 128
_SPINS_BEFORE_TAKING_OVER = 100
if sys.platform == "win32":
    _yield = ctypes.windll.kernel32.SwitchToThread
else:
    _yield = ctypes.CDLL(None).sched_yield
YIELD_ADDRESS = ctypes.cast(_yield, ctypes.c_void_p).value or 0


class KernelContext(NamedTuple):
    """A kernel's context: which share of which step it is to do."""

    share: int
    shares: int
    scratch: int
    step: int
    seed: int
    #: Address of this step's entry in the epoch's learning rates.
    rate: int
    #: Address of this batch's first entry in the epoch's order of rows.
    order: int
    position: int
    batch_size: int
    #: Rows of the epoch after this batch.
    remaining: int
    noise_by_row: int


class Entry(NamedTuple):
    kernel: int
    arguments: int
    #: The entry does `shares` of the call's `total`, from the `first`. Only a very long call has several entries.
    shares: int
    first: int
    total: int


class Replay(NamedTuple):
    entries: int
    n_entries: int
    n_steps: int
    threads: int
    scratch_bytes: int
    #: Zeroed counters: the shares done, then the last call in which each share was claimed.
    counters: int
    #: The system's function that gives up the core. As a global, it would break Numba's cache.
    yield_address: int
    #: The first thread's context at the first step.
    start: KernelContext


@inlined
def share_of(total: int, unit: int, context: KernelContext) -> range:
    """The part of ``range(0, total, unit)`` that falls to the current share."""
    units = (total + unit - 1) // unit
    first, last = units * context.share // context.shares, units * (context.share + 1) // context.shares
    return range(first * unit, min(last * unit, total), unit)


@inlined
def random_key(context: KernelContext, operation: int, row: int) -> Any:
    if context.noise_by_row:
        row = pointer(context.order, np.int64)[row % context.batch_size]
    return mix(mix(mix(context.seed, context.step), operation), row)


@instruction(int64(int64))
def _peek(builder: Any, counter: Any) -> Any:
    return builder.load_atomic(builder.inttoptr(counter, I64.as_pointer()), "acquire", 8)


@instruction(void(int64))
def _increment(builder: Any, counter: Any) -> None:
    builder.atomic_rmw("add", builder.inttoptr(counter, I64.as_pointer()), I64(1), "acq_rel")


@instruction(int64(int64, int64))
def _raise_to(builder: Any, counter: Any, value: Any) -> Any:
    """Raise a counter to at least `value`, atomically, and return what it held before."""
    return builder.atomic_rmw("max", builder.inttoptr(counter, I64.as_pointer()), value, "acq_rel")


@instruction(void())
def _pause(builder: Any) -> None:
    if X86:
        call(builder, "llvm.x86.sse2.pause", ir.VoidType())
    elif builder.module.triple.startswith(("aarch64", "arm64")):  # a barrier, since Arm's YIELD takes no time
        call(builder, "llvm.aarch64.isb", ir.VoidType(), I32(15))


@instruction(void(int64))
def _call_address(builder: Any, address: Any) -> None:
    builder.call(builder.inttoptr(address, ir.FunctionType(I32, []).as_pointer()), [])


@instruction(int64(int64))
def _swap_float_mode(builder: Any, mode: Any) -> Any:
    """Set this thread's MXCSR, and return the old one. Only x86 is slow on denormal numbers."""
    if not X86:
        return mode
    old, new = cgutils.alloca_once(builder, I32), cgutils.alloca_once_value(builder, builder.trunc(mode, I32))
    call(builder, "llvm.x86.sse.stmxcsr", ir.VoidType(), old)
    call(builder, "llvm.x86.sse.ldmxcsr", ir.VoidType(), new)
    return builder.zext(builder.load(old), I64)


_DENORMALS_ARE_ZERO = 0x9FC0
_ENTRY_BYTES = 8 * len(Entry._fields)


@inlined
def _run(entry: Entry, share: int, scratch: int, start: KernelContext, step: int) -> None:
    rows = step * start.batch_size
    context = KernelContext(
        entry.first + share,
        entry.total,
        scratch,
        start.step + step,
        start.seed,
        start.rate + 4 * step,
        start.order + 8 * rows,
        start.position + rows,
        start.batch_size,
        start.remaining - rows,
        start.noise_by_row,
    )
    invoke(Call(entry.kernel, entry.arguments), context)


@Kernel
def _worker(arguments: int, thread: int) -> None:
    job = read(arguments, Replay)
    scratch, threads, done = job.start.scratch + thread * job.scratch_bytes, job.threads, job.counters
    mode = _swap_float_mode(_DENORMALS_ARE_ZERO)
    goal = 0
    for step in range(job.n_steps):
        for index in range(job.n_entries):
            entry = read(job.entries + _ENTRY_BYTES * index, Entry)
            goal += entry.shares
            if threads == 1:
                for share in range(entry.shares):
                    _run(entry, share, scratch, job.start, step)
                continue
            spins = 0
            while _peek(done) < goal:
                patient = spins < _SPINS_BEFORE_TAKING_OVER
                for share in range(entry.shares):
                    claim = job.counters + COUNTER_STEP * (share + 1)
                    mine = share == thread or share >= threads or not patient
                    if mine and _peek(claim) < goal and _raise_to(claim, goal) < goal:
                        _run(entry, share, scratch, job.start, step)
                        _increment(done)
                spins += 1
                if patient:
                    _pause()
                else:
                    _call_address(job.yield_address)
    _swap_float_mode(mode)


def replay(job: array[int], threads: int, owner: object) -> None:
    """Run a packed `Replay`. `owner` holds all the memory that it touches."""
    kernel = _worker.compiled.ctypes

    def work(number: int, _: object) -> None:
        kernel(job.buffer_info()[0], number)

    # threading.Thread would wait for each to wake and to end, which can take as long as the job.
    # A late one holds the owner, finds every share done, and leaves.
    try:
        for number in range(1, threads):
            _thread.start_new_thread(work, (number, owner))
    finally:  # even after Ctrl-C, so that no thread goes on changing the weights
        work(0, owner)
