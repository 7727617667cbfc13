"""What follows a product: activate its sums, or descend along them."""

from skdeep.backends import maths
from skdeep.backends.cuda.kernels import Kernel, Matrix, Turn, load, random_key, store
from skdeep.backends.maths import ONE, ZERO, f32
from skdeep.backends.operations import Distribution, Solver


@Kernel
def activate(
    i: int,
    j: int,
    turn: Turn,
    sums: Matrix,
    bias: Matrix,
    gain: Matrix,
    out: Matrix,
    slopes: Matrix,
    samples: Matrix,
    activation: int,
    distribution: int,
    dropout: float,
    operation: int,
) -> None:
    z = load(sums, i, j) + (load(bias, i, j) if bias.rows else ZERO)
    y, slope = maths.activate(activation, z)
    if dropout:
        kept = (maths.uniform(random_key(turn, operation, i), j) > dropout) / (ONE - dropout)
        y, slope = y * kept, slope * kept
    store(out, i, j, y * (load(gain, i, j) if gain.rows else ONE))
    if slopes.rows:
        store(slopes, i, j, slope)
    if samples.rows:
        key = maths.mix(random_key(turn, operation, i), 1)
        if distribution == Distribution.BERNOULLI:
            store(samples, i, j, f32(y > maths.uniform(key, j)))
        elif distribution == Distribution.GAUSSIAN:
            store(samples, i, j, y + f32(maths.normal(key, j)))
        else:
            store(samples, i, j, maths.positive_normal(z, f32(maths.uniform(key, j))))


@Kernel
def descend(
    i: int,
    j: int,
    turn: Turn,
    sums: Matrix,
    plus: Matrix,
    value: Matrix,
    means: Matrix,
    squares: Matrix,
    solver: int,
    momentum: float,
    decay: float,
    pace: float,
) -> None:
    rate, correction = turn.rates[2 * turn.clock[0]] * pace, turn.rates[2 * turn.clock[0] + 1]
    direction = (load(sums, i, j) + (load(plus, i, j) if plus.rows else ZERO)) / f32(turn.batch_size)
    if solver == Solver.ADAM:
        mean, square, direction = maths.adam(load(means, i, j), load(squares, i, j), direction)
        direction *= correction
        store(means, i, j, mean)
        store(squares, i, j, square)
    elif means.rows:
        direction += momentum * load(means, i, j)
        store(means, i, j, direction)
    store(value, i, j, (ONE - rate * decay) * load(value, i, j) - rate * direction)
