"""The sizes past which a request is refused, before it can exhaust the machine. doc/limits.md states them."""

import math
from contextlib import suppress
from pathlib import Path

import numpy as np

from skdeep._utils import parameters as p

#: Kernels number columns in 32 bits.
MOST_COLUMNS = 2**28
#: They read a class's number from a float32.
MOST_CLASSES = 2**24
#: Python recurses through a network's layers.
MOST_LAYERS = 256
#: About what it takes to record the training of a layer, however narrow.
_RECORDING_BYTES = 50_000
#: Of Linux's control groups, in versions 2 and 1.
_QUOTA_FILES = Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes")


def _up_to(most: int) -> p.Rule:
    return p.Rule(f"int from 1 to {most:,}", lambda value: p.COUNT.accepts(value) and value <= most)


#: Each Gibbs step of an update is recorded on its own.
STEPS_IN_AN_UPDATE = _up_to(1000)
STEPS_IN_A_CHAIN = _up_to(10**7)


def check_count(count: int, most: int, owner: str, things: str) -> None:
    if count > most:
        raise ValueError(f"{owner} has {count:,} {things}, and the limit is {most:,}.")


def check_memory(size: int, purpose: str) -> None:
    """Ask for `size` bytes at once: in pieces, the system would agree, and later kill the process."""
    if size <= 2**28:
        return
    message = f"{purpose} needs about {size // 10**9 + 1:,} GB of memory"
    if size > (quota := _memory_quota()):
        raise MemoryError(f"{message}, and this container's quota is {quota / 10**9:.1f} GB.")
    try:
        np.empty(size, np.uint8)
    except MemoryError, ValueError, OverflowError:
        raise MemoryError(f"{message}.") from None


def _memory_quota() -> float:
    """A container's allocations succeed beyond its quota, and it is killed when it uses them."""
    for file in _QUOTA_FILES:
        with suppress(OSError, ValueError):  # there is no such file, or it says "max"
            if (quota := int(file.read_text())) < 2**60:
                return quota
    return math.inf


def check_training(widths: list[int], n_weights: int, n_members: int, batch_size: int, n_rows: int) -> None:
    check_count(len(widths) - 1, MOST_LAYERS, "The network", "layers")
    floats = 6 * n_weights + 3 * batch_size * sum(map(int, widths))
    size = n_members * (4 * floats + _RECORDING_BYTES * len(widths) + 24 * n_rows)
    models = f"{n_members:,} members" if n_members > 1 else "a model"
    check_memory(size, f"Training {models} with layers of {widths}, in batches of {batch_size:,},")
    check_count(max(widths), MOST_COLUMNS, "A layer", "units")


def check_room_for_rows(count: int, units: int, name: str) -> None:
    """`count` is the argument called `name`. A row has states, means and copies in float64 for each unit."""
    check_memory(48 * int(count) * units, f"{name}={count}")
