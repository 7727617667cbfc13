"""The operations that only Boltzmann machines need."""

import math

import numpy as np

from skdeep._backends import maths
from skdeep._backends.arguments import GroupSoftmax, LogPartitionChange
from skdeep._backends.cpu.host import LANES
from skdeep._backends.cpu.instructions import broadcast, pad, sum_of_lanes
from skdeep._backends.cpu.kernels import Kernel, pointer, read
from skdeep._backends.cpu.matrices import lay_out, load, store, values
from skdeep._backends.cpu.thread_pool import KernelContext, random_key, share_of


@Kernel
def group_softmax(arguments: int, caller: int) -> None:
    call, context = read(arguments, GroupSoftmax), read(caller, KernelContext)
    bounds = pointer(call.bounds, np.int64)
    for i in share_of(call.z.rows, 1, context):
        z, means, key = values(call.z, i), values(call.means, i), random_key(context, call.operation, i)
        for group in range(call.n_groups):
            start, end, top = bounds[group], bounds[group + 1], maths.ZERO
            for j in range(start, end):
                top = max(top, z[j])
            total = math.exp(-top)
            for j in range(start, end):
                means[j] = math.exp(z[j] - top)
                total += means[j]
            draw = maths.uniform(key, group)
            for j in range(start, end):
                means[j] = chance = means[j] / total
                if call.samples.address:
                    values(call.samples, i)[j] = 0 <= draw < chance
                draw -= chance


@Kernel
def log_partition_change(arguments: int, caller: int) -> None:
    z, amounts, directions, out, distribution = read(arguments, LogPartitionChange)
    context = read(caller, KernelContext)
    before = lay_out(context.scratch, 1, z.columns)
    for i in share_of(z.rows, 1, context):
        for j in range(0, z.columns, LANES):
            store(before, 0, j, maths.log_partition(distribution, load(z, i, j)))
        for k in range(directions.rows):
            amount, totals = values(amounts, i)[k], broadcast(np.float32(0))
            for j in range(0, z.columns if amount else 0, LANES):
                after = maths.log_partition(distribution, load(z, i, j) + amount * load(directions, k, j))
                totals += pad(after - load(before, 0, j), z.columns - j, 0)
            values(out, i)[k] = sum_of_lanes(totals)
