"""Which networks train on which rows."""

import math
from typing import NamedTuple

import numpy as np

from skdeep._backends import Array
from skdeep._training import TrainingData
from skdeep._training.data import group_ids

#: With fewer rows than this, a validation score is noise and the rows are better spent on training.
FEWEST_ROWS = 10
#: A fit validates on this many rows, and on this many of a class in the minority, if it can.
_ENOUGH_ROWS, _ENOUGH_EVENTS = 1000, 200
#: The least and the most that a network holds out.
_LEAST, _MOST = 0.02, 0.2
#: The most that a single network gives up for the sake of enough rows. If that is too few, copies of it validate.
_SPARE = 0.1
_MOST_COPIES = 5
#: Up to this many rows, one validation copy is always affordable.
_FEW_ROWS = 10_000


class Folds(NamedTuple):
    #: The training rows of each fold, with their validation rows.
    splits: list[TrainingData]
    #: Whether the splits are for copies of the network, which validate while it trains on all the rows.
    uses_copies: bool = False


def make_folds(
    data: TrainingData,
    strata: Array | None,
    fraction: float | None,
    members: int,
    affordable_copies: int,
    seed: int,
    tail: float = 1.0,
) -> Folds | None:
    """A split for each member, or for each validation copy; or None, if no row can be spared.

    `tail` is the share of the rows that lie beyond the outermost quantile. They count as a class in the minority.
    """
    if data.validation:
        return Folds([data])
    n = len(data.rows)
    events = n if strata is None else n - np.unique(strata[data.rows], return_counts=True)[1].max()
    for_rows, for_events = _ENOUGH_ROWS / n, _ENOUGH_EVENTS / max(min(events, tail * n), 1)
    wanted, copies = min(max(for_rows, for_events), 1), 0
    if members > 1:
        if tail < 0.5:  # an ensemble errs less than a member, so its intervals are set on rows that several hold out
            members = int(np.clip(math.ceil(for_rows / _MOST), 2, max(members // 2, 2)))
        share = wanted / members
    elif wanted > _SPARE and data.has_all_rows and (affordable_copies or n <= _FEW_ROWS):
        share, copies = _MOST, min(math.ceil(wanted / (fraction or _MOST)), max(affordable_copies, 1), _MOST_COPIES)
    else:
        share = max(min(for_rows, _SPARE * data.n_rows / n), for_events)
    share = fraction or float(np.clip(share, _LEAST, _MOST))
    splits = [split(data, strata, share, seed, fold) for fold in range(copies or members)]
    if splits := [each for each in splits if each.validation]:
        return Folds(splits, uses_copies=copies > 0)
    if data.groups is None:
        return None
    # There is only one group, or one for each class, so new rows can only be of the same groups.
    return make_folds(data._replace(groups=None), strata, fraction, members, affordable_copies, seed, tail)


def split(data: TrainingData, strata: Array | None, fraction: float, seed: int, fold: int = 0) -> TrainingData:
    rows, held = hold_out(data.rows, strata, data.groups, fraction, seed, fold)
    return data._replace(rows=rows, validation=data._replace(rows=held) if len(held) else None)


def hold_out(
    rows: Array, strata: Array | None, groups: Array | None, fraction: float, seed: int, fold: int = 0
) -> tuple[Array, Array]:
    """Split `rows` into training and validation rows, which may be none.

    Whole groups are held out, at even intervals through the strata; successive folds take different
    ones. Unlike scikit-learn's splitters, this accepts classes of any size, and keeps each in training.
    """
    if len(rows) < FEWEST_ROWS:
        return rows, rows[:0]
    _, first, group = np.unique(group_ids(rows, groups), return_index=True, return_inverse=True)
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
    totals = np.bincount(group_ids(rows, groups), weights)
    return max(float(totals.sum() ** 2 / (totals**2).sum()), len(rows) / 10)
