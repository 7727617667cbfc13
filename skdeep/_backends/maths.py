"""The arithmetic on single elements, which every back end shares.

These functions take float32 scalars or whatever else a back end teaches Numba to treat like them
(vectors, on the CPU). So they never branch on a value, and constants are typed: a Python float
would widen a scalar to float64.
"""

import math
from typing import Any

import numpy as np
from numba.extending import register_jitable

from skdeep._backends.operations import MISSING, Activation, Distribution, Loss

type Real = Any
type Word = Any

INLINED = {"forceinline": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
inlined = register_jitable(**INLINED)
f32, u64 = np.float32, np.uint64
ZERO, HALF, ONE, TWO = f32(0), f32(0.5), f32(1), f32(2)

BETA_1, BETA_2 = f32(0.9), f32(0.99)
EPSILON_SQUARED = f32(1e-16)
_steps = np.arange(1, 2049)
#: Adam's bias correction for each step. It has reached 1 by the last.
CORRECTIONS = (np.sqrt(1 - BETA_2**_steps) / (1 - BETA_1**_steps)).astype(f32)
#: The coefficients of a Chebyshev fit to the complementary error function, from the seventh power down.
_ERFC_FIT = 1.48851587, -1.13520398, 0.27886807, -0.18628806, 0.09678418, 0.37409196, 1.00002368, -1.26551223
_ERFC = tuple(map(f32, _ERFC_FIT))


@inlined
def logistic(z: Real) -> Real:
    return ONE / (ONE + math.exp(-z))


@inlined
def softplus(z: Real) -> Real:
    return max(z, ZERO) + math.log(ONE + math.exp(-abs(z)))


@inlined
def ramp(x: Real, low: Real, high: Real, slope: Real) -> Real:
    return slope * (min(max(x, low), high) - low)


@inlined
def activate(activation: int, z: Real) -> tuple[Real, Real]:
    """The activation's value and derivative."""
    if activation == Activation.RELU:
        return max(z, ZERO), z > ZERO
    if activation == Activation.LOGISTIC:
        y = logistic(z)
        return y, y * (ONE - y)
    if activation == Activation.TANH:
        y = TWO * logistic(TWO * z) - ONE
        return y, ONE - y * y
    if activation == Activation.LEAKY_RELU:
        derivative = f32(0.01) + f32(0.99) * (z > ZERO)
        return derivative * z, derivative
    if activation == Activation.ELU:
        derivative = math.exp(min(z, ZERO))
        return max(z, ZERO) + (derivative - ONE), derivative
    if activation == Activation.SILU:
        gate = logistic(z)
        return z * gate, gate + z * gate * (ONE - gate)
    if activation == Activation.GELU:  # the usual tanh approximation
        a, b = f32(1.5957691), f32(0.07135482)
        gate = logistic(z * (a + b * z * z))
        return z * gate, gate + z * gate * (ONE - gate) * (a + f32(3) * b * z * z)
    return z, z == z


@inlined
def cell_loss(loss: int, z: Real, target: Real, option: Real) -> tuple[Real, Real]:
    """One output's loss, and its derivative."""
    is_known = target > MISSING
    value, derivative = _known_cell_loss(loss, is_known * z, is_known * target, option)
    return is_known * value, is_known * derivative


@inlined
def _known_cell_loss(loss: int, z: Real, target: Real, option: Real) -> tuple[Real, Real]:
    if loss == Loss.SIGMOID:
        target = target * (ONE - option) + HALF * option
        return softplus(z) - z * target, logistic(z) - target
    if loss == Loss.POISSON:
        mean = math.exp(z)
        return mean - target + target * (_log(target) - z), mean - target
    if loss == Loss.GAMMA:
        ratio = target * math.exp(-z)
        return ratio - ONE + z - _log(target), ONE - ratio
    if loss == Loss.TWEEDIE:
        a, b = ONE - option, TWO - option
        observed, expected = target * math.exp(a * z), math.exp(b * z)
        saturated = (target > ZERO) * math.exp(b * _log(target))
        return (saturated / b - observed) / a + expected / b, expected - observed
    if loss == Loss.PINBALL:
        derivative = (z > target) - option
        return derivative * (z - target), derivative
    error = z - target
    if loss == Loss.HUBER:
        derivative = min(max(error, -option), option)
        return derivative * (error - HALF * derivative), derivative
    return HALF * error * error, error


@inlined
def _log(target: Real) -> Real:
    return math.log(max(target, f32(1e-30)))


@inlined
def log_partition(distribution: int, z: Real) -> Real:
    """The log partition function of a unit with the field `z`, up to a constant."""
    if distribution == Distribution.BERNOULLI:
        return softplus(z)
    if distribution == Distribution.GAUSSIAN:
        return HALF * z * z
    return _log_scaled_normal_mass(z) + HALF * max(z, ZERO) * z


@inlined
def _log_scaled_normal_mass(z: Real) -> Real:
    """The logarithm of the normal distribution function, plus z²/2 if z is negative. Good to 1e-7."""
    t = ONE / (ONE + f32(0.35355339) * abs(z))
    series = f32(0.17087277) * t - f32(0.82215223)
    for coefficient in _ERFC:
        series = series * t + coefficient
    tail, positive = math.log(HALF * t) + series, z > ZERO
    return positive * math.log(ONE - math.exp(tail - HALF * z * z)) + (ONE - positive) * tail


@inlined
def positive_normal(z: Real, u: Real) -> Real:
    """Turn a uniform number into a normal one around `z`, given that it is positive. Good to 1e-3."""
    z = max(z, f32(-30))
    log_p = math.log(u) + _log_scaled_normal_mass(z) - HALF * min(z, ZERO) * z
    log_q = math.log(max(ONE - math.exp(log_p), f32(1e-8)))
    t = math.sqrt(-TWO * min(log_p, log_q))
    above = f32(2.515517) + t * (f32(0.802853) + t * f32(0.010328))
    below = ONE + t * (f32(1.432788) + t * (f32(0.189269) + t * f32(0.001308)))
    return max(z + (t - above / below) * (TWO * (log_q > log_p) - ONE), ZERO)


@inlined
def rescaling(squared_length: Real, length: Real) -> Real:
    """The factor that gives a vector a new length."""
    return length / math.sqrt(squared_length + f32(1e-30))


@inlined
def adam(mean: Real, square: Real, gradient: Real) -> tuple[Real, Real, Real]:
    """Adam's new moments, and its normalised gradient before bias correction."""
    mean = BETA_1 * mean + (ONE - BETA_1) * gradient
    square = BETA_2 * square + (ONE - BETA_2) * gradient * gradient
    return mean, square, mean * inverse_sqrt(square + EPSILON_SQUARED)


def inverse_sqrt(x: Real) -> Real:
    """The reciprocal of the square root, which each back end compiles to its hardware's estimate."""
    return ONE / math.sqrt(x)


@inlined
def mix(key: Any, counter: Any) -> np.uint64:
    """Derive a 64-bit key from another (SplitMix64). Chained over seed, step, operation and row."""
    x = u64(key) + (u64(counter) + u64(1)) * u64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> u64(30))) * u64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> u64(27))) * u64(0x94D049BB133111EB)
    return x ^ (x >> u64(31))


@inlined
def uniform(key: np.uint64, column: Word) -> Real:
    """A number in (0, 1) that depends on the key and the column alone, so threads cannot change it."""
    low = 0xFFFFFFFF
    x = ((column + (np.int64(key) & low)) * 0x2C1B3C6D) & low
    x = ((x ^ (x >> 16) ^ np.int64(key >> u64(32))) * 0x21F0AAAD) & low
    x = ((x ^ (x >> 15)) * 0x735A2D97) & low
    return (float(x >> 9) + HALF) * f32(2.0**-23)


@inlined
def normal(key: np.uint64, column: Word) -> Real:
    """A standard normal number (Box and Muller)."""
    radius = math.sqrt(-TWO * math.log(uniform(key, column)))
    return radius * math.cos(f32(2 * math.pi) * uniform(mix(key, 0), column))
