"""A stage of training: independent learners on a few threads, and those who watch them."""

from collections import deque
from collections.abc import Sequence
from concurrent.futures import Executor, ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from statistics import fmean
from threading import Event

import numpy as np

from skdeep.training.course import Course
from skdeep.training.plan import History, Learner, Plan
from skdeep.training.stopping import EarlyStopping


def train(learners: Sequence[Learner], plan: Plan, threads: int = 1) -> History:
    """Train the learners. The history has the means of their losses."""
    cancelled, validates = Event(), any(learner.validate for learner in learners)
    stopping = EarlyStopping(plan.patience, plan.tolerance) if plan.patience else None
    # Learners that validate wait for each other after each epoch. In halves, an odd number keeps two threads busy.
    parts = 2 if validates and len(learners) % 2 and learners[1:] else 1
    courses = [Course(learner, learner.adapt(plan), cancelled, parts) for learner in learners]
    history = History([], [])
    with ExitStack() as endings:
        for course in courses:
            endings.callback(course.close)
        for watcher in plan.watchers:
            watcher.stage_begins(plan)
            endings.callback(watcher.stage_ends)
        pool = endings.enter_context(ThreadPoolExecutor(threads))
        for goal in range(1 if plan.watchers or validates else plan.epochs, plan.epochs + 1):
            for watcher in plan.watchers:
                watcher.epoch_begins()
            _advance(courses, goal, pool, min(threads, len(courses)), cancelled)
            history = History(history.losses + _mean_losses(courses, len(history.losses)), history.validation_losses)
            if validates:
                losses = np.concatenate([course.validation_losses for course in courses])
                history.validation_losses.append(float(losses.mean()))
                for course in courses if stopping and stopping.prefers(losses) else ():
                    course.keep()
            going = [course.done for course in courses if not (course.is_over or (stopping and stopping.is_stuck))]
            stops = [watcher.epoch_ends(history, min(going, default=1.0)) for watcher in plan.watchers]
            if any(stops) or not going:
                break
        for course in courses:
            course.finish()
    return history


def _advance(courses: Sequence[Course], goal: int, pool: Executor, threads: int, cancelled: Event) -> None:
    """Up to the end of epoch `goal`. Threads take turns, which keeps all busy whatever the two counts are."""
    queue = deque(courses)

    def work() -> None:
        try:
            while not cancelled.is_set() and (course := _pop(queue)):
                if not course.is_over and len(course.losses) < goal:
                    course.advance()
                    queue.append(course)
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


def _pop(queue: deque[Course]) -> Course | None:
    with suppress(IndexError):
        return queue.popleft()
    return None


def _mean_losses(courses: Sequence[Course], first: int) -> list[float]:
    """From epoch `first` on. A learner that ran out of time counts with its last loss."""
    epochs = range(first, max(len(course.losses) for course in courses))
    return [fmean(course.losses[min(epoch, len(course.losses) - 1)] for course in courses) for epoch in epochs]
