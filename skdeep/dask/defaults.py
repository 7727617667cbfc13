"""How the replicas of a model train and merge, so that an epoch teaches what it does in one process.

Averaging divides each replica's progress by the number of replicas. Momentum across rounds gives a factor of two back
(Chen and Huo, 2016), and smaller batches the rest. More momentum is unstable.
"""

import math
from typing import Any

#: Smaller batches are slow.
_FEWEST_ROWS = 8
#: The most rows that a replica takes between merges.
_ROUND_ROWS = 2**15
#: A fit has at least this many rounds for each replica but the first, up to a limit.
_ROUNDS_PER_REPLICA, _ENOUGH_ROUNDS = 10, 100


def round_momentum(replicas: int) -> float:
    return 0.5 if replicas > 1 else 0.0


def replica_batch_size(batch_size: int, replicas: int) -> int:
    return max(math.ceil(batch_size * min(replicas, 2) / replicas), min(batch_size, _FEWEST_ROWS))


def default_rounds(settings: dict[str, Any], n_rows: int, replicas: int) -> int:
    """The number of rounds in an epoch under ``rounds_per_epoch="auto"``."""
    wanted = math.ceil(min(_ROUNDS_PER_REPLICA * (replicas - 1), _ENOUGH_ROUNDS) / settings["max_iter"])
    return max(min(wanted, n_rows // (replicas * settings["batch_size"])), math.ceil(n_rows / replicas / _ROUND_ROWS))
