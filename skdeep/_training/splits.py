"""Choose the rows to validate on."""

import numpy as np

from skdeep._backends.operations import Array

#: In place of a group: each time that the row is listed, it is a group of its own.
INDEPENDENT = -1
#: With fewer rows than this, a validation score is noise and the rows are better spent on training.
FEWEST_ROWS = 10


def hold_out(
    rows: Array, strata: Array | None, groups: Array | None, fraction: float, seed: int, fold: int = 0
) -> tuple[Array, Array]:
    """Split `rows` into training and validation rows, which may be none.

    Whole groups are held out, at even intervals through the strata; successive folds take different
    ones. Unlike scikit-learn's splitters, this accepts classes of any size, and keeps each in training.
    """
    if len(rows) < FEWEST_ROWS:
        return rows, rows[:0]
    _, first, group = np.unique(_units(rows, groups), return_index=True, return_inverse=True)
    stratum = np.zeros(len(rows), int) if strata is None else strata[rows]
    rank = np.lexsort((np.random.default_rng(seed).random(len(first)), stratum[first])).argsort() + fold
    held = (np.floor((rank + 0.5) * fraction) != np.floor((rank - 0.5) * fraction))[group]
    if groups is not None and not held.any():  # too few groups for the fraction: take one
        held = rank[group] == fold + fold % len(first)
    held &= ~np.isin(group, group[~np.isin(stratum, stratum[~held])])
    return rows[~held], rows[held]


def effective_size(rows: Array, groups: Array | None, weights: Array) -> float:
    """How many independent rows of equal weight would tell as much (Kish, 1965), if each group were one row.

    The rows of a large group are not all alike, and a few heavy rows do not silence the others, so there is a floor.
    """
    totals = np.bincount(_units(rows, groups), weights)
    return max(float(totals.sum() ** 2 / (totals**2).sum()), len(rows) / 10)


def _units(rows: Array, groups: Array | None) -> Array:
    """A number for each of the rows, which only those of one group share."""
    own = np.arange(len(rows))
    return own if groups is None else np.where(groups[rows] == INDEPENDENT, own, groups[rows] + len(rows))
