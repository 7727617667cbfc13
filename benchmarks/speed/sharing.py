"""How evenly a default ensemble's work falls on many threads. It is counted, so any machine can run it."""

import math
from unittest import mock

import numpy as np
from usage import table

from skdeep import DeepMLPClassifier
from skdeep._backends.cpu import _Recording
from skdeep._training.sharing import parts_per_epoch, threads_per_learner

THREADS = 2, 4, 8, 16


def step_length(n_rows, n_threads):
    """The work of a member's busiest thread in one update, over the work of them all. Each call waits for the last."""
    X, recordings, play = np.random.default_rng(0).normal(size=(n_rows, 30)), [], _Recording.play
    with mock.patch.object(_Recording, "play", lambda *call: (recordings.append(call[0]), play(*call))):
        DeepMLPClassifier((128,) * 3, n_members=1, max_iter=1, early_stopping=False, n_threads=n_threads).fit(
            X, X[:, 0] > 0
        )
    step = next(each for each in recordings if each.calls.batch_size == min(max(n_rows // 24, 32), 256))
    sizes = np.array(step.calls.entries[2::3])
    return (sizes / np.minimum(sizes, step.threads)).sum() / sizes.sum()


def count():
    table("Samples", "Members", *(f"{n} threads" for n in THREADS))
    for n_rows, n_members in (1000, 8), (5000, 8), (15_000, 7), (25_000, 6), (40_000, 5), (80_000, 4), (200_000, 3):
        cells = []
        for n_threads in THREADS:
            each = threads_per_learner(n_members, n_threads)
            parts = parts_per_epoch(n_members, at_once := min(n_threads // each, n_members))
            busiest = math.ceil(n_members * parts / at_once) / parts * step_length(min(n_rows, 7000), each)
            cells.append(f"{n_members / n_threads / busiest:.0%}")
        print(f"| {n_rows:,} | {n_members} | " + " | ".join(cells) + " |", flush=True)
    print("\nThe mean thread's work over the busiest one's.")
