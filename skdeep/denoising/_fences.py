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


def far_rows(data: TrainingData, factors: Array) -> Array:
    """The rows that lie far out, in one column or in all. If many were alike, a network would learn them."""
    center, blocks = np.median(encoded_sample(data)[0], axis=0), np.array_split(data.rows, len(data.rows) // 256 + 1)
    squares = (np.square((dense(data.inputs.table[rows]) - center) * factors) for rows in blocks)
    cells, totals = np.hstack([[each.max(axis=1), each.sum(axis=1)] for each in squares])
    fence = max(-threshold(-totals, data.weights, None), _FAR_DEVIATIONS**2)
    excess = np.maximum(cells / _FAR_DEVIATIONS**2, totals / fence)
    farthest = np.argsort(-excess, kind="stable")[: int(_MOST_LEFT_OUT * len(excess))]
    return data.rows[farthest[excess[farthest] > 1]]


def threshold(scores: Array, weights: Array, contamination: float | None) -> float:
    """The score that this share of the rows lies below or, with none, beyond which a score is far out."""
    order = scores.argsort()
    middles = (weights[order].cumsum() - weights[order] / 2) / weights.sum()
    lower, upper, chosen = np.interp([0.25, 0.75, contamination or 0], middles, scores[order])
    return float(chosen if contamination else lower - _FAR_RANGES * (upper - lower))
