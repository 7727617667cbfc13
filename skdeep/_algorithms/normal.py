"""A multivariate normal distribution of rows that have missing values, which is the best linear way to fill them."""

from collections.abc import Iterator
from typing import TypedDict

import numpy as np

from skdeep._algorithms.inference import BLOCK_CELLS
from skdeep._backends import Array

_EM_STEPS = 7
#: In a stream, the earlier rows count as no more than this many.
_MEMORY_ROWS = 4096
#: The variances are raised by this share for each column per row, since few rows overstate the correlations.
_RIDGE, _LEAST_RIDGE = 0.3, 1e-5
#: The mean and the variance of each cell.
type Moments = tuple[Array, Array]


class Normal(TypedDict):
    mean: Array
    covariance: Array
    #: How many rows it stands for.
    n_rows: int


def fit_normal(rows: Array, weights: Array) -> Normal:
    """By expectation-maximisation (Dempster, Laird and Rubin, 1977). NaN marks a missing value."""
    shares, is_known = weights / weights.sum(), ~np.isnan(rows)
    known_share = np.maximum(shares @ is_known, 1e-300)
    mean = shares @ np.nan_to_num(rows) / known_share
    variances = shares @ np.nan_to_num(rows - mean) ** 2 / known_share
    normal = Normal(mean=mean, covariance=np.diag(variances), n_rows=len(rows))
    for _ in range(1 if is_known.all() else 1 + _EM_STEPS):
        normal = _em_step(normal, rows, shares)
    return normal


def update_normal(normal: Normal, rows: Array, weights: Array) -> Normal:
    """Take in a chunk of a stream."""
    new, n_rows = _em_step(normal, rows, weights / weights.sum()), min(normal["n_rows"], _MEMORY_ROWS) + len(rows)
    share, shift = len(rows) / n_rows, new["mean"] - normal["mean"]
    covariance = share * new["covariance"] + (1 - share) * (normal["covariance"] + share * np.outer(shift, shift))
    return Normal(mean=normal["mean"] + share * shift, covariance=covariance, n_rows=n_rows)


def conditional_moments(normal: Normal, given: Array) -> Moments:
    """The mean and variance of each cell, given the cells of its row that are not NaN."""
    means, variances = given.astype(float), np.zeros(given.shape)
    for rows, columns, mean, covariance in _conditionals(normal, given):
        means[rows, columns], variances[rows, columns] = mean, np.einsum("rii->ri", covariance)
    return means, variances


def _em_step(normal: Normal, given: Array, shares: Array) -> Normal:
    filled, width = given.astype(float), given.shape[1]
    uncertainty = np.zeros(width * width)
    for rows, columns, mean, covariance in _conditionals(normal, given):
        filled[rows, columns], cells = mean, columns[:, :, None] * width + columns[:, None]
        uncertainty += np.bincount(cells.ravel(), (covariance * shares[rows, None]).ravel(), width * width)
    deviations = (filled - (mean := shares @ filled)) * np.sqrt(shares)[:, None]
    return Normal(mean=mean, covariance=deviations.T @ deviations + uncertainty.reshape(width, -1), n_rows=len(given))


def _conditionals(normal: Normal, given: Array) -> Iterator[tuple[Array, Array, Array, Array]]:
    """For rows that miss equally many cells: a column of those rows, and the cells' columns, means and covariances."""
    if not (is_missing := np.isnan(given)).any():
        return
    std = np.sqrt(normal["covariance"].diagonal())
    varies = std > 1e-9 * (1 + abs(normal["mean"]))
    inverse_std = varies / np.where(varies, std, 1)
    ridge = max(_RIDGE * len(std) / normal["n_rows"], _LEAST_RIDGE)
    correlations = normal["covariance"] * np.outer(inverse_std, inverse_std)
    np.fill_diagonal(correlations, 1 + ridge)
    precision = np.linalg.inv(correlations / (1 + ridge))
    pull, counts = np.nan_to_num((given - normal["mean"]) * inverse_std) @ precision, is_missing.sum(axis=1)
    for count in np.unique(counts[counts > 0]):
        alike = np.flatnonzero(counts == count)
        for rows in np.array_split(alike, min(len(alike) * count**2 // BLOCK_CELLS + 1, len(alike))):
            columns = np.nonzero(is_missing[rows])[1].reshape(-1, count)
            covariance, own = np.linalg.inv(precision[columns[:, :, None], columns[:, None]]), std[columns]
            mean = normal["mean"][columns] - own * np.matvec(covariance, pull[rows[:, None], columns])
            yield rows[:, None], columns, mean, covariance * own[:, :, None] * own[:, None]
