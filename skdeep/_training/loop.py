"""A stage of training: independent learners on a few threads, and those who watch them."""

from collections import deque
from collections.abc import Sequence
from concurrent.futures import Executor, ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from statistics import fmean
from threading import Event

import numpy as np

from skdeep._training.course import EpochRunner
from skdeep._training.plan import History, Learner, Plan
from skdeep._training.stopping import EarlyStopping


def train(learners: Sequence[Learner], plan: Plan, threads: int = 1) -> History:
    """Train the learners. The history has the means of their losses."""
    cancelled, validates = Event(), any(learner.validate for learner in learners)
    stopping = EarlyStopping(plan.patience, plan.tolerance) if plan.patience else None
    # Learners that validate wait for each other after each epoch. In halves, an odd number keeps two threads busy.
    parts = 2 if validates and len(learners) % 2 and learners[1:] else 1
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


def _advance(runners: Sequence[EpochRunner], goal: int, pool: Executor, threads: int, cancelled: Event) -> None:
    """Up to the end of epoch `goal`. Threads take turns, which keeps all busy whatever the two counts are."""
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
    """From epoch `first` on. A learner that ran out of time counts with its last loss."""
    epochs = range(first, max(len(runner.losses) for runner in runners))
    return [fmean(runner.losses[min(epoch, len(runner.losses) - 1)] for runner in runners) for epoch in epochs]
