"""The operations that only Boltzmann machines need."""

import math

from skdeep._backends import maths
from skdeep._backends.arguments import GroupSoftmax, LogPartitionChange
from skdeep._backends.cuda.kernels import Kernel, KernelContext, load, random_key, store
from skdeep._backends.maths import ZERO, f32


@Kernel
def group_softmax(i: int, group: int, context: KernelContext, call: GroupSoftmax) -> None:
    z, means, samples, bounds, _, operation = call
    start, end, top = bounds[group], bounds[group + 1], ZERO
    for j in range(start, end):
        top = max(top, load(z, i, j))
    total = math.exp(-top)
    for j in range(start, end):
        total += math.exp(load(z, i, j) - top)
    draw = f32(maths.uniform(random_key(context, operation, i), group))
    for j in range(start, end):
        chance = math.exp(load(z, i, j) - top) / total
        store(means, i, j, chance)
        if samples.rows:
            store(samples, i, j, f32(ZERO <= draw < chance))
        draw -= chance


@Kernel
def log_partition_change(i: int, k: int, context: KernelContext, call: LogPartitionChange) -> None:
    z, amounts, directions, out, distribution = call
    amount, total = load(amounts, i, k), ZERO
    for j in range(z.columns if amount else 0):
        after = maths.log_partition(distribution, load(z, i, j) + amount * load(directions, k, j))
        total += after - maths.log_partition(distribution, load(z, i, j))
    store(out, i, k, total)
