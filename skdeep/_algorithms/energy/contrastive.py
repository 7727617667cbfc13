"""How an RBM learns: by contrasting the data with samples of its own."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from skdeep._algorithms.arithmetic import add, apply, copy, dot, multiply, ones, subtract, sum_rows
from skdeep._algorithms.energy.rbm import RBM, AnnealingPath
from skdeep._algorithms.inputs import Inputs
from skdeep._backends import Activation, Array, Epilogue, Loss, Operations, Optimiser

TEMPERATURES = 10
#: The share of the hidden units' running means that each batch replaces.
_FORGETTING = 0.05
_SPARSITY_COST = 8.0
#: Given the data in ``v[:n]``, it fills in ``h[:n]``, and samples in ``v[n:]`` and ``h[n:]``.
type Sampler = Callable[[Operations, Array, Array], None]


class ContrastiveUpdate(NamedTuple):
    """An RBM's update. Its matrices hold the data, as many samples and a spare row, so that one product serves."""

    rbm: RBM
    optimiser: Optimiser
    #: Each unit's mean, as one row. The hidden means are kept up to date while they are in use.
    visible_means: Array
    hidden_means: Array
    centered: bool = False
    #: The mean that each hidden unit is drawn towards (Hinton, 2010).
    sparsity: float | None = None

    def buffers(self, ops: Operations, n: int) -> tuple[Array, Array]:
        return ops.buffer(2 * n + 1, self.rbm.shape[0]), ops.buffer(2 * n + 1, self.rbm.shape[1])

    def learn(self, ops: Operations, v: Array, h: Array, weights: Array | None) -> None:
        n = len(v) // 2
        # The optimiser descends, so the data count negatively. A sample weighs as much as its row of data.
        signs = ops.constant(np.repeat([[-1], [1], [0]], [n, n, 1], axis=0))
        if weights is not None:
            factors = ops.constant(np.zeros(signs.shape))
            for half in slice(n), slice(n, -1):
                copy(ops, weights, factors[half])
            signs = multiply(ops, signs, factors)
        if self.centered or self.sparsity:
            latest = sum_rows(ops, h[:n], multiply(ops, signs[n:-1], _FORGETTING / n))
            add(ops, multiply(ops, self.hidden_means, 1 - _FORGETTING), latest, self.hidden_means)
        if self.sparsity:
            excess = add(ops, self.hidden_means, ops.constant(np.full(self.hidden_means.shape, -self.sparsity)))
            add(ops, h[:n], multiply(ops, excess, -_SPARSITY_COST), h[:n])

        if self.centered:
            visible_factors, hidden_factors = self._centre(ops, v, h, signs)
        else:
            v, h, visible_factors, hidden_factors = v[:-1], h[:-1], signs[:-1], ones(ops, 2 * n)
            multiply(ops, h, visible_factors, h)
            self.rbm.visible.divide_by_variance(ops, v)
        undecayed = self.optimiser._replace(decay=0.0)
        ops.learn(visible_factors, v, self.rbm.visible_bias, undecayed)
        ops.learn(hidden_factors, h, self.rbm.hidden_bias, undecayed)
        ops.learn(v, h, self.rbm.weights, self.optimiser)

    def _centre(self, ops: Operations, v: Array, h: Array, signs: Array) -> tuple[Array, Array]:
        """Make ``v.T @ h`` the gradient of units less their means (Melchior, Fischer and Wiskott, 2016).

        The spare row takes the visible means away, so that the zeros in `v` survive. Returns how
        much each row adds to either bias, whose updates must undo the weights' effect on the means.
        """
        visible_offsets, hidden_offsets = (multiply(ops, row, -1.0) for row in (self.visible_means, self.hidden_means))
        apply(ops, h[:-1], Epilogue(bias=hidden_offsets, scale=signs[:-1]), h[:-1])
        copy(ops, self.visible_means, v[-1:])
        self.rbm.visible.divide_by_variance(ops, v)
        sum_rows(ops, h[:-1], ops.constant(-np.ones((len(h) - 1, 1))), h[-1:])
        all_but_spare = ops.constant(np.arange(len(v), 0, -1)[:, None] > 1)
        return dot(ops, h, hidden_offsets, plus=signs), dot(ops, v, visible_offsets, plus=all_but_spare)


def learn_rbm(contrast: ContrastiveUpdate, inputs: Inputs, sampler: Sampler, ops: Operations, n: int) -> None:
    v, h = contrast.buffers(ops, n)
    inputs.gather(ops, v[:n])
    sampler(ops, v[:-1], h[:-1])
    contrast.learn(ops, v, h, None if inputs.weights is None else inputs.batch_weights(ops, n))


def divergence(rbm: RBM, k: int, ops: Operations, v: Array, h: Array) -> None:
    """Chains that start at the data (Hinton, 2002)."""
    n = len(v) // 2
    rbm.sample_hidden(ops, v[:n], h[:n], states := ops.buffer(n, h.shape[1]))
    alternate(rbm, k, ops, states, v[n:], h[n:])


def persistence(rbm: RBM, k: int, chains: Array, ops: Operations, v: Array, h: Array) -> None:
    """Chains that go on from one update to the next (Tieleman, 2008). `chains` has their hidden states."""
    n = len(v) // 2
    rbm.sample_hidden(ops, v[:n], h[:n])
    alternate(rbm, k, ops, chains[:n], v[n:], h[n:])


def tempering(path: AnnealingPath, k: int, chains: Array, ops: Operations, v: Array, h: Array) -> None:
    """Persistent chains that swap states with hotter ones, which mix faster (Desjardins et al., 2010).

    `chains` has equally many for each temperature: the even ones from the coldest, and then the odd ones.
    """
    n, each, half = len(v) // 2, len(chains) // TEMPERATURES, len(chains) // 2
    levels = np.linspace(1, 0, TEMPERATURES)
    betas = np.repeat(np.r_[levels[::2], levels[1::2]], each)[:, None]
    column, states, means = ops.constant(betas), ops.buffer(len(chains), v.shape[1]), ops.buffer(*chains.shape)
    for _ in range(k):
        path.sample_visible(ops, chains, column, states, states)
        derivatives = path.sample_hidden(ops, states, column, means, chains)
        for colder, hotter in (np.s_[:half], np.s_[half:]), (np.s_[half:-each], np.s_[each:half]):
            difference = subtract(ops, derivatives[hotter], derivatives[colder])
            log_odds = multiply(ops, difference, float(levels[0] - levels[1]))
            swaps = apply(ops, log_odds, Epilogue(Activation.LOGISTIC, samples=log_odds), log_odds)  # Barker's rule
            for matrix in chains, derivatives:
                change = multiply(ops, subtract(ops, matrix[hotter], matrix[colder]), swaps)
                add(ops, matrix[colder], change, matrix[colder])
                subtract(ops, matrix[hotter], change, matrix[hotter])
    copy(ops, states[:n], v[n:])
    copy(ops, means[:n], h[n:])
    path.rbm.sample_hidden(ops, v[:n], h[:n])


def alternate(rbm: RBM, k: int, ops: Operations, states: Array, v: Array, means: Array) -> None:
    """Gibbs steps, from hidden `states` to new ones."""
    for _ in range(k):
        rbm.sample_visible(ops, states, v, v)
        rbm.sample_hidden(ops, v, means, states)


def reconstruct(rbm: RBM, inputs: Inputs, errors: Array, ops: Operations, n: int) -> None:
    """Record the squared error of each row's mean-field reconstruction."""
    v, h, error = inputs.gather(ops, ops.buffer(n, inputs.width)), ops.buffer(n, rbm.shape[1]), ops.buffer(n, 1)
    rbm.sample_hidden(ops, v, h)
    means = rbm.visible_means(ops, h)
    ops.loss(Loss.SQUARED, means, v, ops.constant(np.full((n, 1), 2)), means, error)
    ops.scatter(error, errors)
