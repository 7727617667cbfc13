"""The operations in plain NumPy and float64: what a back end must compute, and a place to debug an algorithm."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse
from scipy.special import expit, huber, log_ndtr, log_softmax, ndtri_exp, softmax, xlogy

from skdeep._backends.operations import EMBEDDING_SIZE, MISSING, WAVES, Activation, Distribution, Loss, Solver

ACTIVATIONS = {
    Activation.IDENTITY: lambda z: z,
    Activation.RELU: lambda z: np.maximum(z, 0),
    Activation.LOGISTIC: expit,
    Activation.TANH: np.tanh,
    Activation.LEAKY_RELU: lambda z: np.where(z > 0, z, 0.01 * z),
    Activation.ELU: lambda z: np.where(z > 0, z, np.expm1(np.minimum(z, 0))),
    Activation.SILU: lambda z: z * expit(z),
    Activation.GELU: lambda z: z / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (z + 0.044715 * z**3))),
}
LOG_PARTITIONS = {
    Distribution.BERNOULLI: lambda z: np.logaddexp(0, z),
    Distribution.GAUSSIAN: lambda z: z**2 / 2,
    Distribution.RECTIFIED: lambda z: z**2 / 2 + log_ndtr(z),
}


def mix(key, counter):
    x = (key + (counter + 1) * 0x9E3779B97F4A7C15) % 2**64
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
    return x ^ x >> 31


def uniform(keys, columns):
    low, high = np.array([[key % 2**32, key >> 32] for key in keys], np.uint32).T[..., None]
    x = (np.arange(columns, dtype=np.uint32) + low) * np.uint32(0x2C1B3C6D)
    x = (x ^ x >> 16 ^ high) * np.uint32(0x21F0AAAD)
    x = (x ^ x >> 15) * np.uint32(0x735A2D97)
    return ((x >> 9) + 0.5) / 2**23


def embedding(x, waves):
    frequencies, phases, *amplitudes = waves.reshape(2 + EMBEDDING_SIZE, WAVES, -1)
    cosines = np.cos(2 * np.pi * (frequencies * x[:, None, : waves.shape[1]] + phases))
    return np.hstack([x, *((amplitude * cosines).sum(axis=1) for amplitude in amplitudes)])


def _windows(window, before):
    """The numbers of the values in the window at each pixel. Outside the image is one past the last."""
    numbers, size = np.arange(window.image_size).reshape(window[:3]), window[3:]
    margins = [(first, length - 1 - first) for first, length in zip(before, size, strict=True)]
    return sliding_window_view(np.pad(numbers, [*margins, (0, 0)], constant_values=numbers.size), size, (0, 1))


def patch_sources(window):
    return np.moveaxis(_windows(window, (window.rows // 2, window.columns // 2)), 2, -1)


def pool_sources(window):
    return _windows(window, (0, 0))[:: window.rows, :: window.columns].reshape(-1, window.rows * window.columns)


class NumPyBackend:
    def compile(self, step):
        def run(epoch):
            for number, position in enumerate(range(0, len(epoch.order), epoch.batch_size)):
                ops = NumPyOperations(epoch, number, position)
                step(ops, len(ops.rows))

        return run


class NumPyOperations:
    def __init__(self, epoch, number, position):
        self.rows, self.position = epoch.order[position : position + epoch.batch_size], position
        self.step, self.rate = epoch.first_step + number, float(epoch.rates[number])
        self.key, self.draws, self.noise_by_row = mix(epoch.seed, self.step), 0, epoch.noise_by_row

    def buffer(self, rows, columns):
        return np.full((rows, columns), np.nan)

    def constant(self, values):
        return np.array(values, float)

    def chunks(self, n, row_values):
        yield [slice(0, n)]

    def batch(self, table):
        return (table[self.rows].toarray() if sparse.issparse(table) else table[self.rows]).astype(float)

    def gather(self, table, out):
        out[...] = self.batch(table)

    def scatter(self, x, out):
        out[self.position : self.position + len(x)] = x

    def forward(self, x, weights, epilogue, out):
        self.activate(x.astype(float) @ weights, epilogue, out)

    def backward(self, d, weights, epilogue, out):
        self.forward(d, weights.T, epilogue, out)

    def gradient(self, x, d, out, add=False):
        out[...] = x.T.astype(float) @ d + (out if add else 0)

    def learn(self, x, d, parameter, optimiser, plus=None):
        self.update(x.T.astype(float) @ d + (0 if plus is None else plus), parameter, optimiser)

    def activate(self, x, epilogue, out):
        z, function = (
            x.astype(float) + (0 if epilogue.bias is None else epilogue.bias),
            ACTIVATIONS[epilogue.activation],
        )
        y, derivative = function(z), (function(z + 1e-8) - function(z - 1e-8)) / 2e-8
        if epilogue.activation in (Activation.RELU, Activation.LEAKY_RELU):  # at the kink, take the left derivative
            derivative = np.where(z == 0, function(-1.0) / -1, derivative)
        if epilogue.dropout or epilogue.samples is not None:
            keys = self._keys(len(z))
            kept = (uniform(keys, z.shape[1]) > epilogue.dropout) / (1 - epilogue.dropout)
            y, derivative = y * kept, derivative * kept
        out[...] = y * (1 if epilogue.scale is None else epilogue.scale)
        if epilogue.derivative is not None:
            epilogue.derivative[...] = derivative
        if epilogue.samples is not None:
            keys = [mix(key, 1) for key in keys]
            first, second = uniform(keys, z.shape[1]), uniform([mix(key, 0) for key in keys], z.shape[1])
            normal = np.sqrt(-2 * np.log(first)) * np.cos(2 * np.pi * second)
            epilogue.samples[...] = {
                Distribution.BERNOULLI: y > first,
                Distribution.GAUSSIAN: y + normal,
                Distribution.RECTIFIED: z - ndtri_exp(np.log(first) + log_ndtr(z)),
            }[epilogue.distribution]

    def group_softmax(self, z, groups, means, samples=None):
        draws = None if samples is None else uniform(self._keys(len(z)), len(groups))
        for number, (size, end) in enumerate(zip(groups, np.cumsum(groups), strict=True)):
            chances = softmax(np.c_[z[:, end - size : end], np.zeros(len(z))], axis=1)[:, :-1]
            means[:, end - size : end] = chances
            if samples is not None:
                samples[:, end - size : end] = np.diff(chances.cumsum(axis=1) > draws[:, [number]], prepend=False)

    def log_partition_change(self, z, amounts, directions, distribution, out):
        z, function = z.astype(float)[:, None], LOG_PARTITIONS[distribution]
        out[...] = (function(z + amounts[..., None] * directions) - function(z)).sum(axis=2)

    def unfold(self, images, window, patches):
        patches[...] = np.c_[images, np.zeros(len(images))][:, patch_sources(window)].reshape(patches.shape)

    def fold(self, patches, window, images):
        for image, entries in zip(images, patches.reshape(len(images), -1), strict=True):
            image[...] = np.bincount(patch_sources(window).ravel(), entries, window.image_size + 1)[:-1]

    def pool(self, pixels, window, images, switches=None):
        rivals = np.c_[pixels.reshape(len(images), -1), np.full(len(images), -np.inf)][:, pool_sources(window)]
        images[...] = rivals.max(axis=2)
        if switches is not None:
            switches[...] = rivals.argmax(axis=2)

    def unpool(self, images, switches, window, pixels):
        spread = np.zeros((len(images), window.image_size + 1))
        np.put_along_axis(spread, pool_sources(window)[np.arange(images.shape[1]), switches.astype(int)], images, 1)
        pixels[...] = spread[:, :-1].reshape(pixels.shape)

    def shift(self, images, window, flip, out):
        sources = patch_sources(window).reshape(window.height, window.width, window.rows, window.columns, -1)
        for image, moved, (down, across, side) in zip(images, out, uniform(self._keys(len(out)), 3), strict=True):
            source = sources[
                :, :: -1 if flip and side < 0.5 else 1, int(down * window.rows), int(across * window.columns)
            ]
            moved[...] = np.r_[image, 0][source.ravel()]

    def normalise(self, x, length, out):
        out[...] = length * x / (np.linalg.norm(x.astype(float), axis=1, keepdims=True) + 1e-300)

    def piecewise_linear(self, x, pieces, out):
        low, high, slope = (pieces[first::3].astype(float) for first in (1, 2, 3))
        out[...] = pieces[0] + (slope * (x[:, None].clip(low, high) - low)).sum(axis=1)

    def periodic_embedding(self, x, waves, out):
        out[...] = embedding(x.astype(float), waves)

    def embedding_gradient(self, x, d, waves, out):
        # Columns do not interact, so one complex step differentiates a whole row of the waves.
        for row in range(len(out)):
            perturbed = waves.astype(complex)
            perturbed[row] += 1e-20j
            change = (embedding(x.astype(float), perturbed).imag * d)[:, x.shape[1] :] / 1e-20
            out[row] = change.reshape(-1, waves.shape[1]).sum(axis=0)

    def loss(self, loss, z, target, weights, delta, out, option=0.0):
        weights = weights * (target != MISSING)
        z, target = z.astype(float), np.where(target == MISSING, 1.0, target.astype(float))
        if loss == Loss.SOFTMAX:
            target = (target == np.arange(z.shape[1])) * (1 - option) + option / z.shape[1]
            cells, derivative = -target * log_softmax(z, axis=1), softmax(z, axis=1) - target
        elif loss == Loss.SIGMOID:
            target = target * (1 - option) + option / 2
            cells, derivative = np.logaddexp(0, z) - target * z, expit(z) - target
        elif loss == Loss.POISSON:
            cells, derivative = xlogy(target, target / np.exp(z)) - target + np.exp(z), np.exp(z) - target
        elif loss == Loss.GAMMA:
            cells, derivative = np.log(np.exp(z) / target) + target / np.exp(z) - 1, 1 - target / np.exp(z)
        elif loss == Loss.TWEEDIE:
            mean, p = np.exp(z), option
            cells = (
                target ** (2 - p) / (1 - p) / (2 - p) - target * mean ** (1 - p) / (1 - p) + mean ** (2 - p) / (2 - p)
            )
            derivative = (mean - target) * mean ** (1 - p)
        elif loss == Loss.HUBER:
            cells, derivative = huber(option, z - target), (z - target).clip(-option, option)
        elif loss == Loss.PINBALL:
            cells = np.maximum(option * (target - z), (1 - option) * (z - target))
            derivative = np.where(z > target, 1 - option, -option)
        else:
            cells, derivative = (z - target) ** 2 / 2, z - target
        delta[...], out[...] = weights * derivative, (weights * cells).sum(axis=1, keepdims=True)

    def _keys(self, rows):
        self.draws += 1
        numbers = np.resize(self.rows, rows).tolist() if self.noise_by_row else range(rows)
        return [mix(mix(self.key, self.draws - 1), row) for row in numbers]

    def update(self, total, parameter, optimiser):
        direction, rate, (value, moments) = total / len(self.rows), self.rate * optimiser.rate_scale, parameter
        if optimiser.solver == Solver.ADAM:
            mean, square = moments
            mean[...], square[...] = 0.9 * mean + 0.1 * direction, BETA_2 * square + (1 - BETA_2) * direction**2
            correction = np.sqrt(1 - BETA_2 ** (self.step + 1)) / (1 - 0.9 ** (self.step + 1))
            direction = correction * mean / np.sqrt(square + 1e-16)
        elif moments:
            direction = moments[0][...] = optimiser.momentum * moments[0] + direction
        value[...] = value * (1 - rate * optimiser.decay) - rate * direction


BETA_2 = 0.99
