"""What a network's outputs mean under its losses, in NumPy."""

from typing import NamedTuple

import numpy as np
from scipy import special

from skdeep._algorithms import Head, Objective
from skdeep._backends import MISSING, Array, Loss

#: Stands in for a mean of zero, which has no logarithm.
_TINY = 1e-7
#: Classes that are wholly separate would have infinite logits.
_MOST_EXPLAINED = 0.98


class Link(NamedTuple):
    """Each method takes and gives a column for each output. A missing target is NaN."""

    heads: list[Head]
    width: int

    @classmethod
    def of(cls, objective: Objective, width: int) -> Link:
        return cls(list(objective.heads), width)

    @property
    def losses(self) -> Array:
        """The loss of each output."""
        losses = np.empty(self.width, int)
        for head in self.heads:
            losses[head.outputs] = head.loss
        return losses

    @property
    def has_mean(self) -> bool:
        """Whether the outputs predict the targets' means."""
        return self.heads[0].loss not in (Loss.PINBALL, Loss.HUBER)

    @property
    def quantiles(self) -> Array:
        """What each output predicts if that is no mean. Huber's estimate is near the median."""
        return np.resize([head.option if head.loss == Loss.PINBALL else 0.5 for head in self.heads], self.width)

    @property
    def power(self) -> float:
        """Under a logarithmic link, the variance goes as the mean to this power. It is 0 under others."""
        return _power(self.heads[0])

    @property
    def owners(self) -> Array:
        """The index of the target that each output predicts. A softmax has several for one."""
        starts = self.losses != Loss.SOFTMAX
        starts[[head.outputs.start or 0 for head in self.heads]] = True
        return starts.cumsum() - 1

    def expand(self, targets: Array) -> Array:
        """Under a softmax, a class number becomes a row of indicators."""
        out = np.empty((len(targets), self.width), np.float32)
        for loss, outputs, columns, _ in self.heads:
            y = targets[:, columns]
            out[:, outputs] = y == np.arange(out[:, outputs].shape[1]) if loss == Loss.SOFTMAX else y
            np.copyto(out[:, outputs], np.nan, where=y == MISSING)
        return out

    def means(self, z: Array) -> Array:
        """The expected targets."""
        out = z.copy()
        for loss, outputs, *_ in self.heads:
            if loss == Loss.SOFTMAX:
                out[:, outputs] = special.softmax(z[:, outputs], axis=1)
            elif loss == Loss.SIGMOID or self.power:
                out[:, outputs] = (np.exp if self.power else special.expit)(np.minimum(z[:, outputs], 30))
        return out

    def outputs(self, means: Array) -> Array:
        """The inverse of `means`."""
        logs, odds = np.log(np.maximum(means, _TINY)), special.logit(np.clip(means, _TINY, 1 - _TINY))
        return np.where(self.losses == Loss.SIGMOID, odds, np.where(self.losses == Loss.SQUARED, means, logs))

    def loss(self, z: Array, y: Array) -> tuple[Array, Array]:
        """Each cell's part in the loss, up to a constant, and its derivative."""
        cells, derivatives = np.zeros((2, *z.shape))
        for head in self.heads:
            own = np.s_[:, head.outputs]
            cells[own], derivatives[own] = _loss(head, z[own], y[own])
        return np.where(np.isnan(y), 0, cells), np.where(np.isnan(y), 0, derivatives)

    def response(self, y: Array) -> Array:
        """What least squares can learn in the loss's stead: amounts of even variance, or no outliers."""
        return np.sqrt(y) if self.power else y if self.has_mean else y.clip(-5, 5)

    def from_least_squares(self, changes: Array, means: Array, sample: Array) -> tuple[Array, Array]:
        """Turn `changes` in the predicted `response` into changes in the outputs, and give the outputs an offset.

        The products of `sample` with itself are the predictions' covariances. For classes, the result is linear
        discriminant analysis (Hastie, Tibshirani and Buja, 1994).
        """
        changes, offsets = changes.copy(), np.zeros(self.width)
        for loss, outputs, *_ in self.heads:
            mean = np.maximum(means[outputs], _TINY)
            if self.power:
                changes[:, outputs] *= 1.5 / mean  # between the slopes for rare counts and for large ones
            elif loss == Loss.SIGMOID:
                variance = mean * np.maximum(1 - mean, _TINY)
                explained = np.minimum((sample[:, outputs] ** 2).sum(axis=0) / variance, _MOST_EXPLAINED)
                changes[:, outputs] /= variance * (1 - explained)
            elif loss == Loss.SOFTMAX:
                _, correlations, axes = np.linalg.svd(sample[:, outputs] / mean**0.5, full_matrices=False)
                separations = 1 / (1 - np.minimum(correlations**2, _MOST_EXPLAINED)) - 1
                scores = changes[:, outputs] / mean**0.5
                changes[:, outputs] = (scores + scores @ axes.T * separations @ axes) / mean**0.5
                offsets[outputs] = -separations @ axes**2 / mean / 2
        return changes, offsets


def _power(head: Head) -> float:
    return {Loss.POISSON: 1, Loss.TWEEDIE: head.option, Loss.GAMMA: 2}.get(head.loss, 0)


def _loss(head: Head, z: Array, y: Array) -> tuple[Array, Array]:
    match head.loss:
        case Loss.SOFTMAX:
            logs = special.log_softmax(z, axis=1)
            return -y * logs, np.exp(logs) - y
        case Loss.SIGMOID:
            return np.logaddexp(0, z) - y * z, special.expit(z) - y
        case Loss.PINBALL:
            derivatives = (z > y) - head.option
            return derivatives * (z - y), derivatives
        case Loss.HUBER:
            return special.huber(head.option, z - y), (z - y).clip(-head.option, head.option)
        case Loss.SQUARED:
            return (z - y) ** 2 / 2, z - y
    power, means = _power(head), np.exp(z.clip(-30, 30))
    return special.boxcox(means, 2 - power) - y * special.boxcox(means, 1 - power), (means - y) * means ** (1 - power)
