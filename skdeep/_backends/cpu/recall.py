"""Recall in a Hopfield network. It ends at another moment for each row, so it is no recorded step."""

from typing import NamedTuple

import numpy as np

from skdeep._backends.cpu.kernels import Kernel, pack, pointer, read
from skdeep._backends.operations import Array


class _Recall(NamedTuple):
    #: The addresses of contiguous float64 matrices, and of room for a row.
    weights: int
    states: int
    fields: int
    gains: int
    rows: int
    units: int
    most_flips: int
    tie: float


@Kernel
def _flip_units(arguments: int, _: int) -> None:
    call = read(arguments, _Recall)
    n, gains, gain_bits = call.units, pointer(call.gains, np.float64), pointer(call.gains, np.int64)
    for row in range(call.rows):
        states, fields = pointer(call.states + 8 * n * row, np.float64), pointer(call.fields + 8 * n * row, np.float64)
        n_unknown = 0
        for j in range(n):
            n_unknown += states[j] == 0
        for flips in range(call.most_flips):
            for j in range(n):
                gains[j] = (states[j] == 0) * (1 + abs(fields[j])) if flips < n_unknown else -states[j] * fields[j]
            highest = 0
            for j in range(n):  # positive numbers are in the order of their bits, whose maximum LLVM vectorises
                highest = max(highest, gain_bits[j])
            gain_bits[n] = highest
            if not gains[n] > call.tie:
                break
            unit, enough = 0, gains[n] - call.tie / 2
            while gains[unit] < enough:
                unit += 1
            change = -2 * states[unit] if states[unit] else 1.0 if fields[unit] > call.tie else -1.0
            states[unit] += change
            weights = pointer(call.weights + 8 * n * unit, np.float64)
            for j in range(n):
                fields[j] += change * weights[j]


def flip_units(weights: Array, states: Array, fields: Array, most_flips: int, tie: float) -> None:
    """In each row, change the unit with the highest gain, again and again. Gains within a `tie` count as equal.

    `states` and `fields`, which is ``states @ weights``, change in place.
    """
    (rows, units), arrays = states.shape, (weights, states, fields, np.empty(len(weights) + 1))
    are_plain = all(each.dtype == np.float64 and each.flags.c_contiguous for each in arrays)
    if not (are_plain and weights.shape == (units, units) and fields.shape == states.shape):
        raise ValueError("The engine was given a matrix in another layout.")
    call = pack(_Recall._make([*(each.ctypes.data for each in arrays), rows, units, most_flips, tie]))
    _flip_units.compiled.ctypes(call.buffer_info()[0], 0)
