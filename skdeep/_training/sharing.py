"""How several learners share the threads, so that few are idle whatever their numbers."""

import math

#: A division of the work is even enough if it keeps the threads busy for this share of the time.
_BUSY = 7 / 8
#: Each part costs a little time in Python.
_MOST_PARTS = 8


def threads_per_learner(n_learners: int, n_threads: int) -> int:
    """An equal share of the threads or, if that would leave many idle, more of them for fewer learners at a time."""
    counts = range(max(n_threads // n_learners, 1), n_threads + 1)
    return next(each for each in counts if each * min(n_learners, n_threads // each) >= _BUSY * n_threads)


def parts_per_epoch(n_learners: int, n_at_once: int) -> int:
    """Into how many turns to cut an epoch, so that the learners end it together though only some run at once."""
    n_at_once = min(n_at_once, n_learners)
    return min(n_at_once // math.gcd(n_learners, n_at_once), _MOST_PARTS)
