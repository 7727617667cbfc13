"""A loss curve for the rules that have no loss as they learn, such as those with persistent chains."""

from collections.abc import Callable
from functools import partial

import numpy as np

from skdeep._backends import Array, Backend, Epoch, Operations

_PROBE_ROWS = 64


def evenly_spaced(rows: Array, most: int) -> Array:
    """No more than `most` of the rows."""
    return rows[:: len(rows) // most + 1]


def with_probe_loss(
    learn: Callable[[Epoch], None], backend: Backend, measure: Callable[[Array, Operations, int], None], rows: Array
) -> Callable[[Epoch], float]:
    """Learn, and then give the mean error of a few fixed rows. `measure` records those in its first argument."""
    rows = evenly_spaced(rows, _PROBE_ROWS)
    errors, probe = np.empty((len(rows), 1), np.float32), Epoch(rows, len(rows), np.zeros(1, np.float32))
    record = backend.compile(partial(measure, errors))

    def run(epoch: Epoch) -> float:
        learn(epoch)
        record(probe)
        return float(errors.mean(dtype=float))

    return run
