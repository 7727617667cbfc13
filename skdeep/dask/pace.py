"""How the copies of a model train and merge, so that an epoch teaches what it does in one process.

Averaging divides each lane's progress by the number of lanes. Momentum across rounds gives a factor of two back
(Chen and Huo, 2016), and smaller batches the rest. On MNIST, that beat higher rates, and more momentum was unstable.
"""

import math

from skdeep.estimators.base import MinibatchEstimator
from skdeep.estimators.data import Data

#: Smaller batches are slow.
_FEWEST_ROWS = 8
#: The most rows that a lane takes between merges.
_ROUND_ROWS = 2**15
#: A fit has at least this many rounds for each lane but the first, up to a limit.
_ROUNDS_FOR_A_LANE, _ENOUGH_ROUNDS = 10, 100


def round_momentum(lanes: int) -> float:
    return 0.5 if lanes > 1 else 0.0


def lane_batch_size(batch_size: int, lanes: int) -> int:
    return max(math.ceil(batch_size * min(lanes, 2) / lanes), min(batch_size, _FEWEST_ROWS))


def usual_rounds(model: MinibatchEstimator, sample: Data, lanes: int) -> int:
    """For each epoch."""
    settings, n_rows = model._settle(model._choose(sample, False)), sample.n_rows
    wanted = math.ceil(min(_ROUNDS_FOR_A_LANE * (lanes - 1), _ENOUGH_ROUNDS) / settings["max_iter"])
    return max(min(wanted, n_rows // (lanes * settings["batch_size"])), math.ceil(n_rows / lanes / _ROUND_ROWS))
