"""The epoch loop: shuffling, the schedule, early stopping, progress and divergence."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from threading import Event
from typing import NamedTuple

import numpy as np

from skdeep.backends.operations import Array, Epoch
from skdeep.training.schedules import SCHEDULES
from skdeep.training.state import Progress

#: Saturated units keep a diverged loss finite: it shows against the lowest so far, or by its sheer size.
_BLOW_UP, _LARGEST_LOSS = 1e4, 1e15


class Plan(NamedTuple):
    #: What is being trained, for messages.
    stage: str
    epochs: int
    batch_size: int
    learning_rate: float
    schedule: str
    #: Stop after this many epochs without a better validation loss, and keep the best weights.
    patience: int | None = None
    #: A later epoch is the better one if its validation loss is within this share of the lowest.
    tolerance: float = 0.0
    verbose: bool = False


class Learner(NamedTuple):
    #: Trains for an epoch and returns its mean loss.
    run: Callable[[Epoch], float]
    rows: Array
    #: The arrays that `run` changes.
    weights: Sequence[Array]
    progress: Progress
    validate: Callable[[Event], float] | None = None


class History(NamedTuple):
    losses: list[float]
    validation_losses: list[float]


def train(learners: Sequence[Learner], plan: Plan, threads: int = 1) -> History:
    """Train independent learners, and average their histories.

    Threads take turns at them an epoch at a time, which keeps all busy whatever the two counts are.
    """
    histories, cancelled = [History([], []) for _ in learners], Event()
    plans = [
        plan._replace(stage=f"{plan.stage}, member {n + 1}") if learners[1:] else plan for n in range(len(learners))
    ]
    queue = deque(_epochs(*each, cancelled) for each in zip(learners, plans, histories, strict=True))

    def work() -> None:
        try:
            while not cancelled.is_set() and (epochs := _pop(queue)):
                if next(epochs, False):
                    queue.append(epochs)
        except BaseException:
            cancelled.set()
            raise

    if len(learners) == 1:
        work()
        return histories[0]
    with ThreadPoolExecutor(threads) as pool:
        try:
            workers = [pool.submit(work) for _ in range(min(threads, len(learners)))]
            while wait(workers, timeout=0.1).not_done:  # on Windows, an endless wait would miss Ctrl-C
                pass
        finally:  # on Ctrl-C, too
            cancelled.set()
    for worker in workers:
        worker.result()
    return History(*(_mean(curves) for curves in zip(*histories, strict=True)))


def _epochs(learner: Learner, plan: Plan, history: History, cancelled: Event) -> Iterator[bool]:
    progress, (losses, validation_losses) = learner.progress, history
    rng = np.random.default_rng([progress["seed"], progress["steps"]])
    steps = math.ceil(len(learner.rows) / plan.batch_size)
    best_epoch, best_weights, lowest = 0, [], math.inf
    for epoch in range(plan.epochs):
        done = np.arange(epoch * steps + 0.5, (epoch + 1) * steps) / (plan.epochs * steps)
        rates = plan.learning_rate * SCHEDULES[plan.schedule](done)
        order = rng.permutation(learner.rows)
        loss = learner.run(Epoch(order, plan.batch_size, rates, progress["steps"], progress["seed"], cancelled))
        if cancelled.is_set():
            return
        progress["steps"] += steps
        losses.append(loss)
        lowest = min(lowest, loss)
        if not loss < min(_BLOW_UP * (lowest + 1), _LARGEST_LOSS):
            raise _diverged(plan, epoch)
        if learner.validate:
            validation_losses.append(learner.validate(cancelled))
        if plan.verbose:
            validation = f", validation loss {validation_losses[-1]:.4g}" if learner.validate else ""
            print(f"{plan.stage}, epoch {epoch + 1}/{plan.epochs}: loss {loss:.4g}{validation}\n", end="")
        if learner.validate and plan.patience is not None:
            if epoch == 0 or validation_losses[epoch] <= (1 + plan.tolerance) * min(validation_losses):
                best_epoch, best_weights = epoch, [weights.copy() for weights in learner.weights]
            elif epoch - best_epoch >= plan.patience:
                break
        yield True
    for weights, best in zip(learner.weights, best_weights, strict=False):
        weights[...] = best
    # The last update comes after the last loss. Biases see every error signal, and are quick to check.
    if not all(np.isfinite(weights).all() for weights in learner.weights if len(weights) == 1):
        raise _diverged(plan, len(losses) - 1)


def _pop(queue: deque[Iterator[bool]]) -> Iterator[bool] | None:
    with suppress(IndexError):
        return queue.popleft()
    return None


def _mean(curves: Sequence[list[float]]) -> list[float]:
    """A curve that stopped early counts with its last value."""
    curves = [curve for curve in curves if curve]
    padded = [np.pad(curve, (0, max(map(len, curves)) - len(curve)), "edge") for curve in curves]
    return np.mean(padded, axis=0).tolist() if curves else []


def _diverged(plan: Plan, epoch: int) -> ValueError:
    return ValueError(
        f"{plan.stage} diverged in epoch {epoch + 1}. Lower learning_rate (now {plan.learning_rate:g}), "
        "or scale the data, as preprocessing='auto' does."
    )
