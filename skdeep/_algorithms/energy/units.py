"""A layer of stochastic units, whose total inputs are `fields`: p(x) is proportional to measure(x) exp(fields @ x)."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_ndtr, logit

from skdeep._algorithms.arithmetic import copy, multiply
from skdeep._backends import Activation, Array, Distribution, Epilogue, Operations

_ACTIVATIONS = {
    Distribution.BERNOULLI: Activation.LOGISTIC,
    Distribution.GAUSSIAN: Activation.IDENTITY,
    Distribution.RECTIFIED: Activation.RELU,
}
#: What stands in for the share of a group's empty state, if that was never seen.
_NEVER = 1e-9


class Units(NamedTuple):
    kind: Distribution = Distribution.BERNOULLI
    #: The last units form groups of these sizes, each with at most one unit on.
    groups: Sequence[int] = ()
    #: The standard deviation of Gaussian units, whose means are their fields times its square. It is 1 for the others.
    std: float = 1.0

    @property
    def activation(self) -> Activation:
        """The activation that gives a plain unit's mean, or a rectified unit's mode."""
        return _ACTIVATIONS[self.kind]

    def n_plain(self, width: int) -> int:
        return width - sum(self.groups)

    def spans(self, width: int) -> list[slice]:
        """The units of each group."""
        ends = itertools.accumulate(self.groups, initial=self.n_plain(width))
        return list(itertools.starmap(slice, itertools.pairwise(ends)))

    def infer(
        self,
        ops: Operations,
        field: Callable[[Epilogue, Array], None],
        bias: Array | None,
        means: Array,
        samples: Array | None = None,
    ) -> None:
        """Put the units' expected states in `means` and a draw in `samples`, which may be the same matrix.

        `field` is an operation that lacks only its epilogue and output. A rectified unit's mean is
        costly, and a draw stands in for it.
        """
        if self.kind == Distribution.RECTIFIED:
            field(Epilogue(bias=bias, samples=means, distribution=self.kind), means)
            if samples is not None:
                copy(ops, means, samples)
        elif not self.groups and self.std == 1:
            field(Epilogue(self.activation, bias, samples=samples, distribution=self.kind), means)
        else:
            field(Epilogue(bias=bias), z := ops.buffer(*means.shape))
            plain, grouped = np.s_[:, : self.n_plain(z.shape[1])], np.s_[:, self.n_plain(z.shape[1]) :]
            if z[plain].size:
                draws = None if samples is None else samples[plain]
                self._scale(ops, z, self.std)
                ops.activate(z[plain], Epilogue(self.activation, samples=draws, distribution=self.kind), means[plain])
                for states in [means] if samples is None or samples is means else [means, samples]:
                    self._scale(ops, states, self.std)
            if self.groups:
                draws = None if samples is None else samples[grouped]
                ops.group_softmax(z[grouped], self.groups, means[grouped], draws)

    def divide_by_variance(self, ops: Operations, states: Array) -> None:
        """Divide states by their units' variance. In a gradient, that makes one learning rate suit any variance."""
        self._scale(ops, states, self.std**-2)

    def _scale(self, ops: Operations, states: Array, factor: float) -> None:
        if factor != 1 and (plain := states[:, : self.n_plain(states.shape[1])]).size:
            multiply(ops, plain, factor, plain)

    # The rest is NumPy, on rows of fields or of states.

    def log_measure(self, states: Array) -> Array:
        plain = states[:, : self.n_plain(states.shape[1])] / self.std
        return np.zeros(len(states)) if self.kind == Distribution.BERNOULLI else -np.square(plain).sum(axis=1) / 2

    def log_partitions(self, fields: Array) -> Array:
        """The log partition function of each unit. The units of a group share theirs equally."""
        if self.kind == Distribution.BERNOULLI:
            result = np.maximum(fields, 0) + np.log1p(np.exp(-abs(fields)))
        else:
            result = ((self.std * fields) ** 2 + math.log(2 * math.pi * self.std**2)) / 2
            result += log_ndtr(fields) if self.kind == Distribution.RECTIFIED else 0
        for span, size in zip(self.spans(fields.shape[1]), self.groups, strict=True):
            result[:, span] = _log_total(fields[:, span]) / size
        return result

    def means(self, fields: Array) -> Array:
        """The expected states, for any units but rectified ones."""
        result = expit(fields) if self.kind == Distribution.BERNOULLI else fields * self.std**2
        for span in self.spans(fields.shape[1]):
            result[:, span] = np.exp(fields[:, span] - _log_total(fields[:, span]))
        return result

    def fields(self, means: Array, n_rows: int = 1000) -> Array:
        """The row of fields that gives these `means`, smoothed as if they came from `n_rows`."""
        shares = np.clip(means, 0, 1, dtype=float)
        smoothed = (shares * n_rows + 0.5) / (n_rows + 1)
        result = logit(smoothed) if self.kind == Distribution.BERNOULLI else means.astype(float) / self.std**2
        for span in self.spans(means.shape[1]):
            empty = 1 - shares[:, span].sum()
            result[:, span] = np.log(smoothed[:, span] / (empty if empty > 1e-5 else _NEVER))
        return result

    def count_states(self, width: int) -> float:
        if self.kind != Distribution.BERNOULLI and self.n_plain(width):
            return math.inf
        return min(math.prod(size + 1 for size in self.groups) << self.n_plain(width), 2**64)

    def states(self, width: int, block: int) -> Iterator[Array]:
        """Every state, `block` at a time."""
        sizes, count = [1] * self.n_plain(width) + list(self.groups), int(self.count_states(width))
        for first in range(0, count, block):
            choices = np.unravel_index(np.arange(first, min(first + block, count)), [size + 1 for size in sizes])
            yield np.hstack([np.eye(size + 1, size)[choice] for size, choice in zip(sizes, choices, strict=True)])


def _log_total(fields: Array) -> Array:
    return np.logaddexp.reduce(fields, axis=1, keepdims=True, initial=0)
