"""Choose the rows to validate on."""

import numpy as np

from skdeep.backends.operations import Array

#: With fewer rows than this, a validation score is noise and the rows are better spent on training.
_FEWEST_ROWS = 20


def hold_out(
    rows: Array, strata: Array | None, groups: Array | None, fraction: float, seed: int, fold: int = 0
) -> tuple[Array, Array]:
    """Split `rows` into training and validation rows, which may be none.

    Whole groups are held out, at even intervals through the strata; successive folds take different
    ones. Unlike scikit-learn's splitters, this accepts classes of any size, and keeps each in training.
    """
    if len(rows) < _FEWEST_ROWS:
        return rows, rows[:0]
    _, first, group = np.unique(rows if groups is None else groups[rows], return_index=True, return_inverse=True)
    stratum = np.zeros(len(rows), int) if strata is None else strata[rows]
    rank = np.lexsort((np.random.default_rng(seed).random(len(first)), stratum[first])).argsort() + fold
    held = (np.floor((rank + 0.5) * fraction) != np.floor((rank - 0.5) * fraction))[group]
    if groups is not None and not held.any():  # too few groups for the fraction: take one
        held = rank[group] == fold + fold % len(first)
    held &= ~np.isin(group, group[~np.isin(stratum, stratum[~held])])
    return rows[~held], rows[held]
