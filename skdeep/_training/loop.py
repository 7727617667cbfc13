"""The one epoch loop: learners on a few threads, with shuffling, the schedule, the clock and validation."""

import math
import time
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from statistics import fmean
from threading import Event

import numpy as np

from skdeep._algorithms import LazyTable
from skdeep._backends import Array, Epoch
from skdeep._training.plan import History, Job, Learner, Plan, Trainer
from skdeep._training.schedules import SCHEDULES
from skdeep._training.sharing import parts_per_epoch, threads_per_learner
from skdeep._training.stopping import Average, EarlyStopping
from skdeep._training.streams import make_learner

#: Saturated units keep a diverged loss finite: it shows against the lowest so far, or by its sheer size.
_BLOW_UP, _LARGEST_LOSS = 1e4, 1e15
#: About how often a fit with a deadline looks at the clock.
_CLOCK_READINGS = 400


class Divergence(ValueError):
    """The loss or the weights grew without bound."""


def train(trainer: Trainer, jobs: Sequence[Job], plan: Plan) -> History:
    """Train each job's state in place, as one stage of a fit."""
    if remote := jobs[-1].data.remote:
        return remote.train(trainer, jobs, plan)
    each = threads_per_learner(len(jobs), threads := plan.hardware.threads)
    backend = plan.hardware._replace(n_threads=each).for_training()
    learners = [make_learner(trainer, job, plan, backend, number) for number, job in enumerate(jobs)]
    is_lazy = isinstance(jobs[-1].data.inputs.table, LazyTable)  # turns would move its blocks, and so their rounding
    return run_epochs(learners, plan._replace(takes_turns=not is_lazy), threads // each)


def run_epochs(learners: Sequence[Learner], plan: Plan, threads: int = 1) -> History:
    """Each of the `threads` runs one learner at a time. The history has the means of the learners' losses."""
    cancelled, validates = Event(), any(learner.validate for learner in learners)
    stopping = EarlyStopping(plan.patience, plan.tolerance) if plan.patience else None
    parts = parts_per_epoch(len(learners), threads) if plan.takes_turns else 1
    runners = [EpochRunner(learner, learner.adapt(plan), cancelled, parts) for learner in learners]
    history = History([], [])
    with ExitStack() as stack:
        for runner in runners:
            stack.callback(runner.close)
        for callback in plan.callbacks:
            callback.stage_begins(plan)
            stack.callback(callback.stage_ends)
        pool = stack.enter_context(ThreadPoolExecutor(threads))
        for goal in range(1 if plan.callbacks or validates else plan.epochs, plan.epochs + 1):
            for callback in plan.callbacks:
                callback.epoch_begins()
            _advance(runners, goal, pool, min(threads, len(runners)), cancelled)
            history = History(history.losses + _mean_losses(runners, len(history.losses)), history.validation_losses)
            if validates:
                losses = np.concatenate([runner.validation_losses for runner in runners])
                history.validation_losses.append(float(losses.mean()))
                for runner in runners if stopping and stopping.prefers(losses) else ():
                    runner.keep()
            going = [runner.done for runner in runners if not (runner.is_over or (stopping and stopping.is_stuck))]
            stops = [callback.epoch_ends(history, min(going, default=1.0)) for callback in plan.callbacks]
            if any(stops) or not going:
                break
        for runner in runners:
            runner.finish()
    return history


class EpochRunner:
    """Takes one learner through its epochs."""

    def __init__(self, learner: Learner, plan: Plan, cancelled: Event, parts: int = 1) -> None:
        """An epoch is run in `parts`, between which another learner may have the thread."""
        self.learner, self.plan, self.cancelled = learner, plan, cancelled
        self.losses, self.is_over = list[float](), False
        #: The loss of each validation row after the last epoch, each times the row's weight.
        self.validation_losses = np.zeros(0)
        #: The share of the schedule that has passed.
        self.done = 0.0
        self._schedule = SCHEDULES[plan.schedule] if isinstance(plan.schedule, str) else plan.schedule
        self._average, self._kept = Average(learner.weights if plan.patience else []), list[Array]()
        self._steps = math.ceil(len(learner.rows) / plan.batch_size)
        self._stride = math.ceil(self._steps / parts) if plan.deadline is None else 1
        self._started: float | None = None
        self._time_spent = 0.0
        self._parts = self._epochs()

    def advance(self) -> None:
        """Train for a part of an epoch or, under a deadline, for a moment."""
        next(self._parts)

    def close(self) -> None:
        """Break the cycle with the generator, which would keep a GPU's memory until the next garbage collection."""
        del self._parts

    def keep(self) -> None:
        """End with the weights that were validated last, unless later ones are kept."""
        self._kept = [mean.copy() for mean in self._average.means]

    def finish(self) -> None:
        for weights, kept in zip(self.learner.weights, self._kept, strict=False):
            weights[...] = kept
        # The last update comes after the last loss. Biases see every error signal, and are quick to check.
        if not all(np.isfinite(weights).all() for weights in self.learner.weights if len(weights) == 1):
            raise self._divergence()
        self.learner.finish()

    def _epochs(self) -> Iterator[None]:
        learner, losses, lowest = self.learner, self.losses, math.inf
        rng = np.random.default_rng([learner.state["seed"], learner.state["steps"]])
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
        """Train on the rows in this order, pausing between parts, and return their mean loss."""
        plan, state, before = self.plan, self.learner.state, len(self.losses) * self._steps
        first, losses, sizes = 0, [], []
        while True:
            last, began = min(first + self._stride, self._steps), time.monotonic()
            # The schedule follows the updates, or the clock if that is ahead.
            updates = np.arange(before + first + 0.5, before + last)
            done = np.maximum(updates / (plan.epochs * self._steps), self._time_spent)
            rows, rates = order[first * plan.batch_size : last * plan.batch_size], self._schedule(done)
            epoch = Epoch(rows, plan.batch_size, plan.learning_rate * rates, state["steps"], state["seed"])
            losses.append(self.learner.run(epoch._replace(cancelled=self.cancelled)))
            sizes.append(len(rows))
            state["steps"] += last - first
            self._read_clock(began)
            self.done, first = max((before + last) / (plan.epochs * self._steps), self._time_spent), last
            if last == self._steps or self._time_spent >= 1:
                # Rounding hides how the epoch was cut, which depends on the threads.
                return float(np.float32(fmean(losses, sizes)))
            yield

    def _read_clock(self, began: float) -> None:
        if self.plan.deadline is None:
            return
        now = time.monotonic()
        self._started = self._started or now  # the first step may have compiled the kernels
        allowed = self.plan.deadline - self._started
        self._time_spent = min((now - self._started) / allowed, 1) if allowed > 0 else 1
        if now - began < allowed / _CLOCK_READINGS / 2:
            self._stride = min(2 * self._stride, self._steps)

    def _divergence(self) -> Divergence:
        return Divergence(
            f"{self.plan.stage} diverged in epoch {len(self.losses)}. Lower learning_rate "
            f"(now {self.plan.learning_rate:g}), or scale the data, as preprocessing='auto' does."
        )


def _advance(runners: Sequence[EpochRunner], goal: int, pool: Executor, threads: int, cancelled: Event) -> None:
    """Train to the end of epoch `goal`. Threads take turns at the learners, which keeps them all busy."""
    queue = deque(runners)

    def work() -> None:
        try:
            while not cancelled.is_set() and (runner := _pop(queue)):
                if not runner.is_over and len(runner.losses) < goal:
                    runner.advance()
                    queue.append(runner)
        except BaseException:
            cancelled.set()
            raise

    if threads == 1:
        return work()
    try:
        workers = [pool.submit(work) for _ in range(threads)]
        while wait(workers, timeout=0.1).not_done:  # on Windows, an endless wait would miss Ctrl-C
            pass
    except BaseException:
        cancelled.set()
        raise
    for worker in workers:
        worker.result()


def _pop(queue: deque[EpochRunner]) -> EpochRunner | None:
    with suppress(IndexError):
        return queue.popleft()
    return None


def _mean_losses(runners: Sequence[EpochRunner], first: int) -> list[float]:
    """The mean loss of each epoch from `first` on. A learner that ran out of time counts with its last loss."""
    epochs = range(first, max(len(runner.losses) for runner in runners))
    return [fmean(runner.losses[min(epoch, len(runner.losses) - 1)] for runner in runners) for epoch in epochs]
