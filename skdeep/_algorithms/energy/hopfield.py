"""Hopfield's associative memory (1982). A state is 1 or -1, or 0 while it is unknown."""

from collections.abc import Iterator

import numpy as np
from scipy import linalg

from skdeep._backends import Array, flip_units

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


def recall(weights: Array, states: Array, stride: int) -> Iterator[None]:
    """Change one unit of each row at a time, in place, until no flip lowers the energy. Pauses after `stride` changes.

    Unknown units go first. Otherwise the unit that lowers the energy most does, so no random order is needed.
    """
    weights = np.ascontiguousarray(weights, float)
    fields = states @ weights
    while True:
        before = states.copy()
        flip_units(weights, states, fields, stride, _TIE)
        if (states == before).all():  # the energy falls, so no state comes back
            return
        yield
