"""Make a model's probabilities or means add up to the targets' totals."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from skdeep._algorithms import BLOCK_CELLS, Layer, outputs
from skdeep._backends import Array, Backend
from skdeep._training import TrainingData
from skdeep.neural_network._selection.links import Link

#: Totals are matched in at most this many passes, to within this much of an output.
_MOST_PASSES, _CLOSE = 6, 0.005
#: So many outputs are kept between the passes.
_MOST_KEPT = 2**24


def match_totals(
    backend: Backend,
    link: Link,
    data: TrainingData,
    members: Sequence[Sequence[Layer]],
    linear_path: Sequence[Layer],
    mean: Array,
) -> Array:
    """The shift of the outputs that makes the mean prediction the `mean` target, by iterative scaling."""
    wanted, shift = link.outputs(mean), np.zeros(link.width)
    is_small = len(data.rows) * link.width * len(members) <= _MOST_KEPT

    @lru_cache(None if is_small else 0)
    def logits(first: int, last: int) -> list[Array]:
        rows = data.rows[first:last]
        linear = outputs(backend, data.inputs.through(*linear_path), rows) if linear_path else 0
        return [outputs(backend, data.inputs.through(*layers), rows) + linear for layers in members]

    def predict(first: int, last: int) -> Array:
        return np.mean([link.means(z + shift) for z in logits(first, last)], axis=0)

    for _ in range(_MOST_PASSES):
        change = wanted - link.outputs(_mean(predict, data, link.width))
        if abs(change).max() < _CLOSE:
            break
        shift += change
    return shift


def mean_target(link: Link, data: TrainingData) -> Array:
    if data.remote:
        return data.remote.mean_target(link.expand)
    return _mean(lambda first, last: link.expand(data.encoded_targets[data.rows[first:last]]), data, link.width)


def _mean(function: Callable[[int, int], Array], data: TrainingData, width: int) -> Array:
    """Over the weighted rows, a block at a time."""
    size, weights, total = BLOCK_CELLS // 8 // width + 1, data.weights, np.zeros(width)
    for first in range(0, len(weights), size):
        total += np.einsum("i,ij->j", weights[first : first + size], function(first, first + size))
    return total / weights.sum()
