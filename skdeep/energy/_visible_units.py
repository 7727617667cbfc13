"""Which visible units suit an RBM's numeric columns, judged from a few rows."""

import numpy as np

from skdeep._backends import Array

#: Fewer rows than this say too little about a column's spread.
_FEWEST_ROWS = 10


def looks_binary(numbers: Array) -> bool:
    """Whether values in [0, 1] can pass for coin tosses, as pixels can. A coin's noise would drown measurements."""
    if len(numbers) < _FEWEST_ROWS or np.isin(numbers, (0, 1)).sum() >= numbers.size / 4:
        return True
    means = numbers.mean(axis=0, dtype=float)
    return bool(numbers.var(axis=0, dtype=float).sum() > 0.4 * (means * (1 - means)).sum())


def noise_for(numbers: Array, share: float) -> float:
    """A `share` of the columns' spread, but less than the widest direction's, or there would be nothing to learn."""
    centred = numbers - numbers.mean(axis=0, dtype=float)
    if len(numbers) < _FEWEST_ROWS or not centred.any():
        return share
    # The standard deviation, for normal columns. Large distances count for more, so sparse ones do not seem narrow.
    spread = np.sqrt((centred**4).sum() / (centred**2).sum() / 3)
    widest = np.sqrt(np.linalg.eigvalsh(centred @ centred.T)[-1] / len(numbers))
    return float(min(share * spread, 0.7 * widest))
