"""What a network's outputs mean under its losses, in NumPy."""

from typing import NamedTuple

import numpy as np
from scipy import special

from skdeep._algorithms import Head, Objective
from skdeep._backends import Array, Loss

#: Stands in for a mean of zero, which has no logarithm.
_TINY = 1e-7
#: Classes that are wholly separate would have infinite logits.
_MOST_EXPLAINED = 0.98


class Link(NamedTuple):
    """Each method takes and gives a column for each output."""

    heads: list[Head]
    width: int
    #: Under the pinball loss, which is the one that has no mean.
    quantile: float | None

    @classmethod
    def of(cls, objective: Objective, width: int) -> Link:
        return cls(list(objective.heads), width, objective.option if objective.heads[0].loss == Loss.PINBALL else None)

    @property
    def losses(self) -> Array:
        """The loss of each output."""
        losses = np.empty(self.width, int)
        for head in self.heads:
            losses[head.outputs] = head.loss
        return losses

    @property
    def owners(self) -> Array:
        """The index of the target that each output predicts. A softmax has several for one."""
        starts = self.losses != Loss.SOFTMAX
        starts[[head.outputs.start or 0 for head in self.heads]] = True
        return starts.cumsum() - 1

    def expand(self, targets: Array) -> Array:
        """Under a softmax, a class number becomes a row of indicators."""
        out = np.empty((len(targets), self.width), np.float32)
        for loss, outputs, columns in self.heads:
            y = targets[:, columns]
            out[:, outputs] = y == np.arange(out[:, outputs].shape[1]) if loss == Loss.SOFTMAX else y
        return out

    def means(self, z: Array) -> Array:
        """The expected targets."""
        out = z.copy()
        for loss, outputs, _ in self.heads:
            if loss == Loss.SOFTMAX:
                out[:, outputs] = special.softmax(z[:, outputs], axis=1)
            elif loss in (Loss.SIGMOID, Loss.POISSON):
                out[:, outputs] = (special.expit if loss == Loss.SIGMOID else np.exp)(np.minimum(z[:, outputs], 30))
        return out

    def outputs(self, means: Array) -> Array:
        """The inverse of `means`."""
        logs, odds = np.log(np.maximum(means, _TINY)), special.logit(np.clip(means, _TINY, 1 - _TINY))
        return np.where(self.losses == Loss.SIGMOID, odds, np.where(self.losses == Loss.SQUARED, means, logs))

    def loss(self, z: Array, y: Array) -> tuple[Array, Array]:
        """Each cell's part in the loss, up to a constant, and its derivative."""
        if self.quantile is not None:
            derivatives = (z > y) - self.quantile
            return derivatives * (z - y), derivatives
        means = self.means(z)
        cells = (z - y) ** 2 / 2
        for loss, outputs, _ in self.heads:
            logits, wanted = z[:, outputs], y[:, outputs]
            if loss == Loss.SOFTMAX:
                cells[:, outputs] = -wanted * special.log_softmax(logits, axis=1)
            elif loss != Loss.SQUARED:
                log_partition = np.logaddexp(0, logits) if loss == Loss.SIGMOID else means[:, outputs]
                cells[:, outputs] = log_partition - wanted * logits
        return cells, means - y

    def response(self, y: Array) -> Array:
        """What least squares can learn in the loss's stead: counts of even variance, and no outliers for a quantile."""
        return np.sqrt(y) if self.heads[0].loss == Loss.POISSON else y if self.quantile is None else y.clip(-5, 5)

    def from_least_squares(self, changes: Array, means: Array, sample: Array) -> tuple[Array, Array]:
        """Turn `changes` in the predicted `response` into changes in the outputs, and give the outputs an offset.

        The products of `sample` with itself are the predictions' covariances. For classes, the result is linear
        discriminant analysis (Hastie, Tibshirani and Buja, 1994).
        """
        changes, offsets = changes.copy(), np.zeros(self.width)
        for loss, outputs, _ in self.heads:
            mean = np.maximum(means[outputs], _TINY)
            if loss == Loss.POISSON:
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
