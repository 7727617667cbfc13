"""Where ordinary rows end: before training, by their distance from the centre, and after it, by their scores."""

import numpy as np

from skdeep._backends import Array
from skdeep._training import TrainingData
from skdeep.preprocessing._marginals import encoded_sample
from skdeep.preprocessing._matrices import dense

#: Far out, in standard deviations of a column, and in interquartile ranges beyond a quartile (Tukey, 1977).
_FAR_DEVIATIONS, _FAR_RANGES = 4.5, 3
#: The largest share of the rows that training leaves out.
_MOST_LEFT_OUT = 0.05
#: scikit-learn expects a detector to find some outliers in any data.
_LEAST_CONTAMINATION = 0.01


def far_rows(data: TrainingData, factors: Array) -> Array:
    """The rows that lie far out, in one column or in all. If many were alike, a network would learn them."""
    center, blocks = np.median(encoded_sample(data)[0], axis=0), np.array_split(data.rows, len(data.rows) // 256 + 1)
    squares = (np.square((dense(data.inputs.table[rows]) - center) * factors) for rows in blocks)
    cells, totals = np.hstack([[each.max(axis=1), each.sum(axis=1)] for each in squares])
    fence = max(-_lower_fence(-totals, data.weights), _FAR_DEVIATIONS**2)
    excess = np.maximum(cells / _FAR_DEVIATIONS**2, totals / fence)
    farthest = np.argsort(-excess, kind="stable")[: int(_MOST_LEFT_OUT * len(excess))]
    return data.rows[farthest[excess[farthest] > 1]]


def threshold(scores: Array, weights: Array, contamination: float | None) -> float:
    """The score that this share of the rows lies below. With none, the far-out scores do, or the least share."""
    chosen = _quantile(scores, weights, contamination or _LEAST_CONTAMINATION)
    return chosen if contamination else max(chosen, _lower_fence(scores, weights))


def _lower_fence(values: Array, weights: Array) -> float:
    lower, upper = (_quantile(values, weights, share) for share in (0.25, 0.75))
    return lower - _FAR_RANGES * (upper - lower)


def _quantile(values: Array, weights: Array, share: float) -> float:
    """NumPy's weighted quantile is one of the values, and a threshold must lie between two."""
    order = values.argsort()
    return float(np.interp(share, (weights[order].cumsum() - weights[order] / 2) / weights.sum(), values[order]))
