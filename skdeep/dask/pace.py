"""How each copy of a model trains, and how often they merge, so that an epoch teaches what it does in one process."""

import math

from skdeep.estimators.base import MinibatchEstimator
from skdeep.estimators.data import Data

#: Smaller batches are slow.
_FEWEST_ROWS = 8
#: The most rows that a lane takes between merges.
_ROUND_ROWS = 2**15
#: A fit has at least this many rounds for each lane but the first, up to a limit.
_ROUNDS_FOR_A_LANE, _ENOUGH_ROUNDS = 10, 100


def lane_pace(model: MinibatchEstimator, lanes: int) -> tuple[int, float]:
    """The batch size and the learning rate.

    Averaging divides each lane's progress by the number of lanes, so together they must give that factor back.
    Adam's steps are bounded, and bear twice the rate. The rest comes from smaller batches, which are safe but slower.
    """
    batch_size, rate = int(model.settings_["batch_size"]), model.settings_["learning_rate"]
    factor = min(lanes, 2) if model.settings_.get("solver") == "adam" else 1
    return max(math.ceil(batch_size * factor / lanes), min(batch_size, _FEWEST_ROWS)), rate * factor


def usual_rounds(model: MinibatchEstimator, sample: Data, n_rows: int, lanes: int) -> int:
    """For each epoch."""
    settings = model._settle(model._choose(sample.counted_as(n_rows), False))
    wanted = math.ceil(min(_ROUNDS_FOR_A_LANE * (lanes - 1), _ENOUGH_ROUNDS) / settings["max_iter"])
    return max(min(wanted, n_rows // (lanes * settings["batch_size"])), math.ceil(n_rows / lanes / _ROUND_ROWS))
