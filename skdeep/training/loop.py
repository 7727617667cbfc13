"""The epoch loop: shuffling, the schedule, early stopping, progress and divergence."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from skdeep.backends.operations import Array, Epoch
from skdeep.training.schedules import SCHEDULES
from skdeep.training.state import Progress

#: A loss this many times the lowest so far has diverged, even though it is finite.
_BLOW_UP = 1e4


class Plan(NamedTuple):
    #: What is being trained, for messages.
    stage: str
    epochs: int
    batch_size: int
    learning_rate: float
    schedule: str
    #: Stop after this many epochs without a better validation loss, and keep the best weights.
    patience: int | None = None
    verbose: bool = False


class Learner(NamedTuple):
    #: Trains for an epoch and returns its mean loss.
    run: Callable[[Epoch], float]
    rows: Array
    #: The arrays that `run` changes.
    weights: Sequence[Array]
    progress: Progress
    validate: Callable[[], float] | None = None


class History(NamedTuple):
    losses: list[float]
    validation_losses: list[float]


def train(learner: Learner, plan: Plan) -> History:
    history, progress = History([], []), learner.progress
    rng = np.random.default_rng([progress["seed"], progress["steps"]])
    steps = math.ceil(len(learner.rows) / plan.batch_size)
    best_epoch, best_weights = 0, []
    for epoch in range(plan.epochs):
        done = (np.arange(steps) + (epoch * steps + 0.5)) / (plan.epochs * steps)
        rates = (plan.learning_rate * SCHEDULES[plan.schedule](done)).astype(np.float32)
        order = rng.permutation(learner.rows)
        loss = learner.run(Epoch(order, plan.batch_size, rates, progress["steps"], progress["seed"]))
        progress["steps"] += steps
        history.losses.append(loss)
        if not math.isfinite(loss) or loss > _BLOW_UP * (min(history.losses) + 1):
            raise _diverged(plan, epoch)
        if learner.validate:
            history.validation_losses.append(learner.validate())
        if plan.verbose:
            validation = f", validation loss {history.validation_losses[-1]:.4g}" if learner.validate else ""
            print(f"{plan.stage}, epoch {epoch + 1}/{plan.epochs}: loss {loss:.4g}{validation}")
        if learner.validate and plan.patience is not None:
            if epoch == 0 or history.validation_losses[epoch] < history.validation_losses[best_epoch]:
                best_epoch, best_weights = epoch, [weights.copy() for weights in learner.weights]
            elif epoch - best_epoch >= plan.patience:
                break
    for weights, best in zip(learner.weights, best_weights, strict=False):
        weights[...] = best
    # The last update comes after the last loss. Biases see every error signal, and are quick to check.
    if not all(np.isfinite(weights).all() for weights in learner.weights if len(weights) == 1):
        raise _diverged(plan, len(history.losses) - 1)
    return history


def _diverged(plan: Plan, epoch: int) -> ValueError:
    return ValueError(
        f"{plan.stage} diverged in epoch {epoch + 1}. Lower learning_rate (now {plan.learning_rate:g}), "
        "or scale the data, as preprocessing='auto' does."
    )
