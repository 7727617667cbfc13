"""Early stopping. Networks that validate on different rows stop together, which leaves less to chance."""

from collections.abc import Sequence

from skdeep._backends import Array

#: The average of the weights covers about the last 1 / this of the epochs so far (Shamir and Zhang, 2013).
_RECENCY = 8
#: Two epochs are alike if their losses differ by this many standard errors.
_STANDARD_ERRORS = 0.5
#: A tolerance gives up no more than this share of what has been gained since the first epoch.
_MOST_GIVEN_UP = 0.1
#: It lasts until this multiple of the best epoch. Noisy data turns early, and soon overfits in every member alike.
_LONGEST = 1.5


class EarlyStopping:
    def __init__(self, patience: int, tolerance: float) -> None:
        self.patience, self.tolerance = patience, tolerance
        self._best: Array | None = None
        self._first, self._epoch, self._best_epoch, self._waited = 0.0, 0, 1, 0

    @property
    def is_stuck(self) -> bool:
        return self._waited >= self.patience

    def prefers(self, losses: Array) -> bool:
        """Whether an epoch with these losses, one for each held-out row, is the one to keep so far.

        Of two epochs that the rows cannot tell apart, the later has had more time to learn.
        """
        self._epoch += 1
        if self._best is None:
            self._best, self._first = losses, losses.mean()
        changes, best = losses - self._best, self._best.mean()
        tolerated = min(self.tolerance * best, _MOST_GIVEN_UP * (self._first - best))
        tolerated *= self._epoch <= _LONGEST * self._best_epoch
        allowed = tolerated + _STANDARD_ERRORS * changes.std() / len(changes) ** 0.5
        if changes.mean() < 0:
            self._best, self._best_epoch = losses, self._epoch
        self._waited = 0 if changes.mean() <= allowed else self._waited + 1
        return not self._waited


class Average:
    """A running mean of some weights. It lacks the noise of the last few steps, so it validates better."""

    def __init__(self, weights: Sequence[Array]) -> None:
        self.weights, self.means, self.count = weights, [each.copy() for each in weights], 0

    def update(self) -> None:
        self.count += 1
        for mean, weights in zip(self.means, self.weights, strict=True):
            mean -= weights
            mean *= (self.count - 1) / (self.count + _RECENCY - 1)
            mean += weights

    def swap(self) -> None:
        """Exchange the values of the weights and of their means."""
        for number, weights in enumerate(self.weights):
            self.means[number], weights[...] = weights.copy(), self.means[number]
