"""One learner's epochs: shuffling, the schedule and the clock, validation and divergence."""

import math
import time
from collections.abc import Generator, Iterator
from threading import Event

import numpy as np

from skdeep._backends.operations import Array, Epoch
from skdeep._training.plan import Learner, Plan
from skdeep._training.schedules import SCHEDULES
from skdeep._training.stopping import Average

#: Saturated units keep a diverged loss finite: it shows against the lowest so far, or by its sheer size.
_BLOW_UP, _LARGEST_LOSS = 1e4, 1e15
#: About how often a fit with a deadline looks at the clock.
_GLANCES = 400


class Divergence(ValueError):
    """The loss or the weights grew without bound."""


class EpochRunner:
    def __init__(self, learner: Learner, plan: Plan, cancelled: Event, parts: int = 1) -> None:
        """An epoch is run in `parts`, between which another learner may have the thread."""
        self.learner, self.plan, self.cancelled = learner, plan, cancelled
        self.losses, self.is_over = list[float](), False
        #: Those of the validation rows after the last epoch, each times the row's weight.
        self.validation_losses = np.zeros(0)
        #: The share of the schedule that has passed.
        self.done = 0.0
        self._schedule = SCHEDULES[plan.schedule] if isinstance(plan.schedule, str) else plan.schedule
        self._average, self._kept = Average(learner.weights if plan.patience else []), list[Array]()
        self._steps = math.ceil(len(learner.rows) / plan.batch_size)
        self._stride = math.ceil(self._steps / parts) if plan.deadline is None else 1
        self._started: float | None = None
        self._time_spent = 0.0
        self._turns = self._epochs()

    def advance(self) -> None:
        """Train for a part of an epoch or, under a deadline, for a moment."""
        next(self._turns)

    def close(self) -> None:
        """Break the cycle with the generator, which would keep a GPU's memory until the next garbage collection."""
        del self._turns

    def keep(self) -> None:
        """End with the weights that were validated last, unless later ones are kept."""
        self._kept = [mean.copy() for mean in self._average.means]

    def finish(self) -> None:
        for weights, kept in zip(self.learner.weights, self._kept, strict=False):
            weights[...] = kept
        # The last update comes after the last loss. Biases see every error signal, and are quick to check.
        if not all(np.isfinite(weights).all() for weights in self.learner.weights if len(weights) == 1):
            raise self._divergence()

    def _epochs(self) -> Iterator[None]:
        learner, losses, lowest = self.learner, self.losses, math.inf
        rng = np.random.default_rng([learner.progress["seed"], learner.progress["steps"]])
        while True:
            loss = yield from self._pass(rng.permutation(learner.rows))
            losses.append(loss)
            lowest = min(lowest, loss)
            if not (loss < min(_BLOW_UP * (lowest + 1), _LARGEST_LOSS) or self.cancelled.is_set()):
                raise self._divergence()
            self._average.update()
            if learner.validate:
                self._average.swap()
                self.validation_losses = learner.validate(self.cancelled)
                self._average.swap()
            self.is_over = len(losses) == self.plan.epochs or self._time_spent >= 1
            yield

    def _pass(self, order: Array) -> Generator[None, None, float]:
        """Returns the mean loss."""
        plan, progress, before = self.plan, self.learner.progress, len(self.losses) * self._steps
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

    def _divergence(self) -> Divergence:
        return Divergence(
            f"{self.plan.stage} diverged in epoch {len(self.losses)}. Lower learning_rate "
            f"(now {self.plan.learning_rate:g}), or scale the data, as preprocessing='auto' does."
        )
