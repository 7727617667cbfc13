"""How long a fit runs, and how the learning rate changes over it."""

import math
from collections.abc import Callable

import numpy as np

from skdeep._backends import Array

_WARM_UP = 0.1

#: The share of the learning rate to use, given the share of the fit that is done.
SCHEDULES: dict[str, Callable[[Array], Array]] = {
    "constant": np.ones_like,
    "linear": lambda done: np.minimum(done / _WARM_UP, (1 - done) / (1 - _WARM_UP)),
    "cosine": lambda done: np.minimum(
        done / _WARM_UP, np.cos(np.maximum(done - _WARM_UP, 0) / (1 - _WARM_UP) * np.pi / 2) ** 2
    ),
}

#: The limit on epochs times rows times weights in a default fit: about a minute on two cores.
BUDGET = 4e12


def epochs(rows: int, batch_size: int, weights: int, usual: int, fewest_steps: int) -> int:
    """The `usual` number: fewer if the work is past the budget, more if the rows are too few to learn in time."""
    affordable = max(int(BUDGET / (rows * weights)), 5)
    return max(min(usual, affordable), math.ceil(fewest_steps / math.ceil(rows / batch_size)))
