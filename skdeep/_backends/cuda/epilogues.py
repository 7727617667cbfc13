"""What follows a product: activate its sums, or update a parameter by them."""

from skdeep._backends import maths
from skdeep._backends.arguments import Activate, Matrix, Update
from skdeep._backends.cuda.kernels import Kernel, KernelContext, load, random_key, store
from skdeep._backends.maths import ONE, ZERO, f32
from skdeep._backends.operations import Distribution, Solver


@Kernel
def activate(i: int, j: int, context: KernelContext, sums: Matrix, call: Activate) -> None:
    out, derivative, samples, bias, scale, activation, distribution, dropout, operation = call
    z = load(sums, i, j) + (load(bias, i, j) if bias.rows else ZERO)
    y, dy = maths.activate(activation, z)
    if dropout:
        kept = (maths.uniform(random_key(context, operation, i), j) > dropout) / (ONE - dropout)
        y, dy = y * kept, dy * kept
    store(out, i, j, y * (load(scale, i, j) if scale.rows else ONE))
    if derivative.rows:
        store(derivative, i, j, dy)
    if samples.rows:
        key = maths.mix(random_key(context, operation, i), 1)
        if distribution == Distribution.BERNOULLI:
            store(samples, i, j, f32(y > maths.uniform(key, j)))
        elif distribution == Distribution.GAUSSIAN:
            store(samples, i, j, y + f32(maths.normal(key, j)))
        else:
            store(samples, i, j, maths.positive_normal(z, f32(maths.uniform(key, j))))


@Kernel
def update(i: int, j: int, context: KernelContext, sums: Matrix, call: Update) -> None:
    value, means, squares, plus, solver, momentum, decay, rate_scale = call
    rate, correction = context.rates[2 * context.clock[0]] * rate_scale, context.rates[2 * context.clock[0] + 1]
    direction = (load(sums, i, j) + (load(plus, i, j) if plus.rows else ZERO)) / f32(context.batch_size)
    if solver == Solver.ADAM:
        mean, square, direction = maths.adam(load(means, i, j), load(squares, i, j), direction)
        direction *= correction
        store(means, i, j, mean)
        store(squares, i, j, square)
    elif means.rows:
        direction += momentum * load(means, i, j)
        store(means, i, j, direction)
    store(value, i, j, (ONE - rate * decay) * load(value, i, j) - rate * direction)
