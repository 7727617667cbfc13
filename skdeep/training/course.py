"""One learner's epochs: shuffling, the schedule and the clock, early stopping and divergence."""

import math
import time
from collections.abc import Generator, Iterator
from threading import Event

import numpy as np

from skdeep.backends.operations import Array, Epoch
from skdeep.training.plan import History, Learner, Plan
from skdeep.training.schedules import SCHEDULES

#: Saturated units keep a diverged loss finite: it shows against the lowest so far, or by its sheer size.
_BLOW_UP, _LARGEST_LOSS = 1e4, 1e15
#: About how often a fit with a deadline looks at the clock.
_GLANCES = 400


class Divergence(ValueError):
    """The loss or the weights grew without bound."""


class Course:
    def __init__(self, learner: Learner, plan: Plan, cancelled: Event) -> None:
        self.learner, self.plan, self.cancelled = learner, plan, cancelled
        self.history, self.is_over = History([], []), False
        #: The share of the schedule that has passed.
        self.done = 0.0
        self._schedule = SCHEDULES[plan.schedule] if isinstance(plan.schedule, str) else plan.schedule
        self._best_epoch, self._best_weights = 0, list[Array]()
        self._steps = math.ceil(len(learner.rows) / plan.batch_size)
        self._stride = self._steps if plan.deadline is None else 1
        self._started: float | None = None
        self._time_spent = 0.0
        self._turns = self._epochs()

    def advance(self) -> None:
        """Train for an epoch or, under a deadline, for a moment."""
        next(self._turns)

    def close(self) -> None:
        """Break the cycle with the generator, which would keep a GPU's memory until the next garbage collection."""
        del self._turns

    def finish(self) -> None:
        for weights, best in zip(self.learner.weights, self._best_weights, strict=False):
            weights[...] = best
        # The last update comes after the last loss. Biases see every error signal, and are quick to check.
        if not all(np.isfinite(weights).all() for weights in self.learner.weights if len(weights) == 1):
            raise self._divergence()

    def _epochs(self) -> Iterator[None]:
        learner, (losses, validation_losses), lowest = self.learner, self.history, math.inf
        rng = np.random.default_rng([learner.progress["seed"], learner.progress["steps"]])
        while True:
            loss = yield from self._pass(rng.permutation(learner.rows))
            losses.append(loss)
            lowest = min(lowest, loss)
            if not (loss < min(_BLOW_UP * (lowest + 1), _LARGEST_LOSS) or self.cancelled.is_set()):
                raise self._divergence()
            if learner.validate:
                validation_losses.append(learner.validate(self.cancelled))
            self.is_over = self._is_stuck() or len(losses) == self.plan.epochs or self._time_spent >= 1
            yield

    def _pass(self, order: Array) -> Generator[None, None, float]:
        """Returns the mean loss."""
        plan, progress, before = self.plan, self.learner.progress, len(self.history.losses) * self._steps
        first, losses, sizes = 0, [], []
        while True:
            last, began = min(first + self._stride, self._steps), time.monotonic()
            # The schedule follows the updates, or the clock if that is ahead.
            done = np.maximum(
                np.arange(before + first + 0.5, before + last) / (plan.epochs * self._steps), self._time_spent
            )
            rows, rates = order[first * plan.batch_size : last * plan.batch_size], self._schedule(done)
            epoch = Epoch(rows, plan.batch_size, plan.learning_rate * rates, progress["steps"], progress["seed"])
            losses.append(self.learner.run(epoch._replace(cancelled=self.cancelled)))
            sizes.append(len(rows))
            progress["steps"] += last - first
            self._read_clock(began)
            self.done, first = max((before + last) / (plan.epochs * self._steps), self._time_spent), last
            if last == self._steps or self._time_spent >= 1:
                return sum(loss * (size / sum(sizes)) for loss, size in zip(losses, sizes, strict=True))
            yield

    def _read_clock(self, began: float) -> None:
        if self.plan.deadline is None:
            return
        now = time.monotonic()
        self._started = self._started or now  # the first step may have compiled the kernels
        allowed = self.plan.deadline - self._started
        self._time_spent = min((now - self._started) / allowed, 1) if allowed > 0 else 1
        if now - began < allowed / _GLANCES / 2:
            self._stride = min(2 * self._stride, self._steps)

    def _is_stuck(self) -> bool:
        """Keeps the best weights on the way."""
        plan, losses = self.plan, self.history.validation_losses
        if not losses or plan.patience is None:
            return False
        if len(losses) == 1 or losses[-1] <= (1 + plan.tolerance) * min(losses):
            self._best_epoch, self._best_weights = len(losses), [weights.copy() for weights in self.learner.weights]
        return len(losses) - self._best_epoch >= plan.patience

    def _divergence(self) -> Divergence:
        return Divergence(
            f"{self.plan.stage} diverged in epoch {len(self.history.losses)}. Lower learning_rate "
            f"(now {self.plan.learning_rate:g}), or scale the data, as preprocessing='auto' does."
        )
