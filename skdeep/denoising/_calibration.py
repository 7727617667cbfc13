"""What held-out cells say about an imputer: how far to trust its networks, and how they err."""

import numpy as np
from scipy.special import ndtri

from skdeep._backends import Array
from skdeep._utils import Record

#: In each column, the blend that suits the whole table counts as much as this many cells.
_PRIOR_CELLS = 10
_N_QUANTILES = 128
#: No spread counts as less than this share of its column's mean error. A network may even predict a negative one.
_LEAST_SPREAD = 0.2


class Calibration(Record):
    #: The weight of the networks in each encoded column. The linear model has the rest.
    trust: Array
    #: For each encoded column, a column of quantiles of the error, relative to the spread that was predicted.
    errors: Array
    least_spreads: Array

    def blend(self, networks: Array, linear: Array) -> Array:
        return linear + self.trust * (networks - linear)

    def draw_errors(self, spreads: Array, rng: np.random.Generator) -> Array:
        ranks = rng.integers(_N_QUANTILES, size=spreads.shape)
        return spreads.clip(self.least_spreads) * np.take_along_axis(self.errors, ranks, axis=0)


def calibrate(
    truth: Array, linear: Array, networks: Array, spreads: Array, weights: Array, origins: Array
) -> Calibration:
    """`truth` is NaN but in the held-out cells. Columns that have one number in `origins` share their blend."""
    is_held = ~np.isnan(truth)
    difference, wanted = (np.where(is_held, each - linear, 0) for each in (networks, truth))
    gains, sizes = (np.bincount(origins, weights @ (difference * each))[origins] for each in (wanted, difference))
    counts = is_held.sum(axis=0)
    own = np.divide(gains, sizes, out=np.zeros(len(gains)), where=sizes > 0).clip(0, 1)
    overall = (counts @ own + _PRIOR_CELLS / 2) / (counts.sum() + _PRIOR_CELLS)
    trust = (counts * own + _PRIOR_CELLS * overall) / (counts + _PRIOR_CELLS)

    errors = wanted - trust * difference
    least_spreads = _LEAST_SPREAD * (abs(errors).sum(axis=0) + 1) / (counts + 1)
    errors /= spreads.clip(least_spreads)
    levels = (np.arange(_N_QUANTILES) + 0.5) / _N_QUANTILES
    pooled = errors[is_held] if is_held.sum() >= _PRIOR_CELLS else ndtri(levels)
    columns = (
        column[held] if held.sum() >= _PRIOR_CELLS else pooled for column, held in zip(errors.T, is_held.T, strict=True)
    )
    quantiles = np.column_stack([np.quantile(each, levels) for each in columns])
    return Calibration(trust, quantiles - quantiles.mean(axis=0), least_spreads)
