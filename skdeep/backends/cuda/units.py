"""The operations that only Boltzmann machines need."""

import math

from skdeep.backends import maths
from skdeep.backends.cuda.kernels import Kernel, Longs, Matrix, Turn, load, random_key, store
from skdeep.backends.maths import ZERO, f32


@Kernel
def choose(
    i: int, group: int, turn: Turn, z: Matrix, means: Matrix, samples: Matrix, bounds: Longs, operation: int
) -> None:
    start, end, top = bounds[group], bounds[group + 1], ZERO
    for j in range(start, end):
        top = max(top, load(z, i, j))
    total = math.exp(-top)
    for j in range(start, end):
        total += math.exp(load(z, i, j) - top)
    draw = f32(maths.uniform(random_key(turn, operation, i), group))
    for j in range(start, end):
        chance = math.exp(load(z, i, j) - top) / total
        store(means, i, j, chance)
        if samples.rows:
            store(samples, i, j, f32(ZERO <= draw < chance))
        draw -= chance


@Kernel
def nudge(i: int, k: int, z: Matrix, amounts: Matrix, directions: Matrix, out: Matrix, distribution: int) -> None:
    amount, total = load(amounts, i, k), ZERO
    for j in range(z.columns if amount else 0):
        after = maths.log_partition(distribution, load(z, i, j) + amount * load(directions, k, j))
        total += after - maths.log_partition(distribution, load(z, i, j))
    store(out, i, k, total)
