"""Long Markov chains in a fixed RBM. In a matrix of `given` visible states, NaN marks a free unit."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from skdeep._algorithms.arithmetic import add, multiply
from skdeep._algorithms.energy.rbm import RBM, AnnealingPath
from skdeep._algorithms.inference import BLOCK_CELLS, noise_streams
from skdeep._algorithms.normal import Moments
from skdeep._backends import Array, Backend, Epoch, Operations

CHAINS_AT_ONCE = 1024
#: The random streams that imputation shares out among the rows.
_STREAMS = 2**16


class ChainEnds(NamedTuple):
    """Where some chains ended."""

    states: Array
    #: The expected states that those were drawn from.
    means: Array
    #: How much each chain's log weight rose with the changes of beta.
    log_weights: Array


class Chains:
    """Gibbs chains whose `states` may be changed between calls of `advance`."""

    def __init__(self, backend: Backend, rbm: RBM, start: Array) -> None:
        v = self.states = np.array(start, np.float32, order="C")
        #: The expected states that those were drawn from.
        means = self.means = np.empty_like(v)

        def step(ops: Operations, n: int) -> None:
            rbm.sample_hidden(ops, v, h := ops.buffer(n, rbm.shape[1]), h)
            rbm.sample_visible(ops, h, means, v)

        self._run = backend.compile(step)

    def advance(self, n_steps: int, seed: int) -> None:
        for epoch in _spans(len(self.states), n_steps, seed):
            self._run(epoch)


def gibbs(backend: Backend, rbm: RBM, start: Array, n_steps: int, seed: int) -> tuple[Array, Array]:
    """The last states, and the expected states that those were drawn from."""
    (chains := Chains(backend, rbm, start)).advance(n_steps, seed)
    return chains.states, chains.means


def anneal(
    backend: Backend, path: AnnealingPath, start: Array, betas: Array, seed: int, given: Array | None = None
) -> ChainEnds:
    """Take a Gibbs step at each of `betas` (Neal, 2001)."""
    v, means = np.array(start, np.float32, order="C"), np.empty(start.shape, np.float32)
    path = path._replace(rbm=path.rbm.frozen())
    beta_pairs, n_steps = np.column_stack([betas[:-1], betas[1:]]).astype(np.float32), len(betas) - 1
    derivatives, log_weights = np.empty((min(n_steps * len(v), BLOCK_CELLS + len(v)), 1), np.float32), np.zeros(len(v))

    def step(ops: Operations, n: int) -> None:
        ops.gather(beta_pairs, pair := ops.buffer(n, 2))
        h = ops.buffer(n, path.rbm.shape[1])
        ops.scatter(path.sample_hidden(ops, v, pair[:, :1], h, h), derivatives)
        path.sample_visible(ops, h, pair[:, 1:], means, v)
        if given is not None:
            _clamp(ops, v, given)

    run, rises = backend.compile(step), np.diff(betas)
    for epoch in _spans(len(v), n_steps, seed):
        run(epoch)
        log_weights += np.einsum(
            "s,sc->c", rises[epoch.order[:: len(v)]], derivatives[: len(epoch.order)].reshape(-1, len(v))
        )
    return ChainEnds(v, means, log_weights)


def sample(backend: Backend, path: AnnealingPath, given: Array, n_steps: int, seed: int) -> tuple[Array, Array]:
    """Cool independent chains for half of the steps, so that they spread over the modes, and then let them settle.

    Returns their last states, and the expected states that those were drawn from.
    """
    betas = np.minimum(np.linspace(0, 2, n_steps + 1), 1)
    blocks = ((first, given[first : first + CHAINS_AT_ONCE]) for first in range(0, len(given), CHAINS_AT_ONCE))
    ends = [anneal(backend, path, np.nan_to_num(block), betas, seed + first, block) for first, block in blocks]
    return np.vstack([end.states for end in ends]), np.vstack([end.means for end in ends])


def average(backend: Backend, path: AnnealingPath, given: Array, n_steps: int, seed: int) -> Moments:
    """The mean and variance of each row's expected visible states, along one chain. Their order has no effect."""
    rbm, (total, squares) = path.rbm.frozen(), np.zeros((2, *given.shape), np.float32)
    v = np.where(np.isnan(given), rbm.visible.means(path.base), given).astype(np.float32, order="C")

    def step(ops: Operations, n: int) -> None:
        rbm.sample_hidden(ops, v, h := ops.buffer(n, rbm.shape[1]), h)
        rbm.sample_visible(ops, h, means := ops.buffer(*v.shape), v)
        add(ops, means, total, total)
        add(ops, multiply(ops, means, means, means), squares, squares)
        _clamp(ops, v, given)

    def advance(first: int, count: int) -> None:
        for epoch in _spans(len(v), count, seed):
            order = np.tile(streams, len(epoch.rates))
            run(epoch._replace(order=order, first_step=first + epoch.first_step, noise_by_row=True))

    run, streams = backend.compile(step), noise_streams(given, _STREAMS)
    advance(n_steps, n_steps // 10 + 1)
    total[...] = squares[...] = 0  # those steps were to forget the start
    advance(0, n_steps)
    return total / n_steps, squares / n_steps - (total / n_steps) ** 2


def _clamp(ops: Operations, v: Array, given: Array) -> None:
    add(ops, multiply(ops, v, ops.constant(np.isnan(given)), v), ops.constant(np.nan_to_num(given)), v)


def _spans(n_chains: int, n_steps: int, seed: int) -> Iterator[Epoch]:
    """Each step is a batch, whose rows all bear its number. A long chain takes several epochs, to bound the memory."""
    for first in range(0, n_steps, length := BLOCK_CELLS // n_chains + 1):
        steps = np.arange(first, min(first + length, n_steps))
        yield Epoch(np.repeat(steps, n_chains), n_chains, np.zeros(len(steps)), first, seed)
