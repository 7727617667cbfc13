"""Hopfield's associative memory (1982). A state is 1 or -1, or 0 while it is unknown.

Recall ends at another moment for each row, which a recorded step cannot do, so this is NumPy.
"""

from collections.abc import Iterator

import numpy as np
from scipy import linalg

from skdeep._backends import Array

#: Smaller differences are rounding, which must not decide a tie.
_TIE = 1e-9
#: A pattern that lies closer than this to the span of those before adds nothing to it.
_SPANNED = 1e-6


def hebbian(couplings: Array, patterns: Array) -> Array:
    """What `patterns` add to the couplings, which are the weights with each unit's own left in."""
    return patterns.T @ patterns / len(couplings)


def projection(couplings: Array, patterns: Array) -> Array:
    """What `patterns` add to couplings that project onto the span of all the patterns (Personnaz et al., 1985)."""
    _, sizes, directions = linalg.svd(patterns - patterns @ couplings, full_matrices=False)
    new = directions[sizes > _SPANNED]
    return new.T @ new


def energy(weights: Array, states: Array) -> Array:
    return -np.einsum("ij,ij->i", states @ weights, states) / 2


def count_unstable(weights: Array, states: Array) -> int:
    """The units whose flip would lower the energy."""
    return int(np.count_nonzero(states @ weights * states < -_TIE))


def recall(weights: Array, states: Array) -> Iterator[None]:
    """Change one unit of each row at a time, in place, until no flip lowers the energy. Pauses after each change.

    Unknown units go first. Otherwise the unit that lowers the energy most does, so no random order is needed.
    """
    rows, fields = np.arange(len(states)), states @ weights
    while True:
        unknown = (moving := states[rows]) == 0
        gains = np.where(unknown.any(axis=1, keepdims=True), np.where(unknown, 1 + abs(fields), 0), -moving * fields)
        best = gains.max(axis=1, keepdims=True)
        units, going = (gains >= best - _TIE / 2).argmax(axis=1), best[:, 0] > _TIE
        rows, units, fields = rows[going], units[going], fields[going]
        if not len(rows):
            return
        old, field = states[rows, units], fields[np.arange(len(rows)), units]
        states[rows, units] = new = np.where(old, -old, np.where(field > _TIE, 1, -1))
        fields += (new - old)[:, None] * weights[units]
        yield
