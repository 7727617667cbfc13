"""A stage of training: independent learners on a few threads, and those who watch them."""

from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from threading import Event

import numpy as np

from skdeep.training.course import Course
from skdeep.training.plan import History, Learner, Plan


def train(learners: Sequence[Learner], plan: Plan, threads: int = 1) -> History:
    """Train the learners, and average their histories."""
    cancelled, names = Event(), [f"{plan.stage}, member {n + 1}" for n in range(len(learners))]
    plans = [plan._replace(stage=name) for name in names] if learners[1:] else [plan]
    courses = [Course(*each, cancelled) for each in zip(learners, plans, strict=True)]
    with ExitStack() as endings:
        for course in courses:
            endings.callback(course.close)
        for watcher in plan.watchers:
            watcher.stage_begins(plan)
            endings.callback(watcher.stage_ends)
        # Learners wait for each other after each epoch only if someone is watching.
        for goal in range(1 if plan.watchers else plan.epochs, plan.epochs + 1):
            for watcher in plan.watchers:
                watcher.epoch_begins()
            _advance(courses, goal, threads, cancelled)
            history, going = _average(courses), [course.done for course in courses if not course.is_over]
            stops = [watcher.epoch_ends(history, min(going, default=1.0)) for watcher in plan.watchers]
            if any(stops) or not going:
                break
        for course in courses:
            course.finish()
    return history


def _advance(courses: Sequence[Course], goal: int, threads: int, cancelled: Event) -> None:
    """Up to the end of epoch `goal`. Threads take turns, which keeps all busy whatever the two counts are."""
    queue = deque(courses)

    def work() -> None:
        try:
            while not cancelled.is_set() and (course := _pop(queue)):
                if not course.is_over and len(course.history.losses) < goal:
                    course.advance()
                    queue.append(course)
        except BaseException:
            cancelled.set()
            raise

    if len(courses) == 1:
        return work()
    with ThreadPoolExecutor(threads) as pool:
        try:
            workers = [pool.submit(work) for _ in range(min(threads, len(courses)))]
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


def _average(courses: Sequence[Course]) -> History:
    histories = [course.history for course in courses]
    return History(*map(_mean, zip(*histories, strict=True))) if histories[1:] else histories[0]


def _mean(curves: Sequence[list[float]]) -> list[float]:
    """A curve that stopped early counts with its last value."""
    curves = [curve for curve in curves if curve]
    padded = [np.pad(curve, (0, max(map(len, curves)) - len(curve)), "edge") for curve in curves]
    return np.mean(padded, axis=0).tolist() if curves else []
