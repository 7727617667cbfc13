"""How the learning rate changes during a fit."""

from collections.abc import Callable

import numpy as np

from skdeep.backends.operations import Array

_WARM_UP = 0.1

#: The share of the learning rate to use, given the share of the fit that is done.
SCHEDULES: dict[str, Callable[[Array], Array]] = {
    "constant": np.ones_like,
    "linear": lambda done: np.minimum(done / _WARM_UP, (1 - done) / (1 - _WARM_UP)),
    "cosine": lambda done: np.minimum(
        done / _WARM_UP, np.cos(np.maximum(done - _WARM_UP, 0) / (1 - _WARM_UP) * np.pi / 2) ** 2
    ),
}
