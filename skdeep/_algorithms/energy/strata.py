"""Sample an RBM by region. Chains seldom cross between distant clusters, so training misjudges their shares."""

from typing import TypedDict

import numpy as np

from skdeep._algorithms.energy.chains import CHAINS_AT_ONCE, Chains
from skdeep._algorithms.energy.rbm import RBM
from skdeep._backends import Array, Backend

_MOST_STRATA, _ROWS_IN_A_STRATUM = 16, 25
#: A mean of fewer rows would give them away.
_FEWEST_ROWS = 5
_LLOYD_STEPS = 4
#: In a stream, the earlier rows count as this many.
_MEMORY_ROWS = 2000
#: The Gibbs steps of one proposal.
_STRIDE = 5
#: How often a chain tries to step from its centre into its stratum.
_MOST_STARTS = 200


class Strata(TypedDict):
    """A stratum is the region that lies nearest to its centre."""

    centers: Array
    #: The share of the training rows in each.
    shares: Array


def find_strata(rows: Array, weights: Array) -> Strata | None:
    """By k-means, if there are enough rows. scikit-learn's result would depend on the threads."""
    if (count := min(len(rows) // _ROWS_IN_A_STRATUM, _MOST_STRATA)) < 2:
        return None
    centers = rows[np.random.default_rng(0).choice(len(rows), count, replace=False)]
    columns = np.ascontiguousarray(rows.T)
    for _ in range(_LLOYD_STEPS):
        members = _nearest(centers, rows) == np.arange(len(centers))[:, None]
        members = members[members.sum(axis=1) >= _FEWEST_ROWS] * weights
        centers = _dots(members / members.sum(axis=1, keepdims=True), columns)
    return Strata(centers=centers, shares=np.bincount(_nearest(centers, rows), weights, len(centers)) / weights.sum())


def update_strata(strata: Strata, rows: Array, weights: Array) -> Strata:
    """Take in a chunk of a stream, by one step of online k-means."""
    members = (_nearest(strata["centers"], rows) == np.arange(len(strata["shares"]))[:, None]) * weights
    before = strata["shares"] * _MEMORY_ROWS + _FEWEST_ROWS
    totals = before + members.sum(axis=1)
    centers = (before[:, None] * strata["centers"] + _dots(members, rows.T)) / totals[:, None]
    return Strata(centers=centers.astype(np.float32), shares=(totals - _FEWEST_ROWS) / (totals - _FEWEST_ROWS).sum())


def sample_by_stratum(
    backend: Backend, rbm: RBM, strata: Strata, n_samples: int, n_steps: int, seed: int
) -> tuple[Array, Array]:
    """Each chain starts at a centre, and rejects the moves that leave its stratum, as Metropolis would.

    Returns their last states, and the expected states that those were drawn from.
    """
    rng, centers, rbm = np.random.default_rng(seed), strata["centers"], rbm.frozen()
    homes = rng.choice(len(centers), n_samples, p=strata["shares"])
    blocks = np.array_split(homes, -(-n_samples // CHAINS_AT_ONCE))
    ends = [_stay_at_home(Chains(backend, rbm, centers[each]), centers, each, n_steps, rng) for each in blocks]
    return np.vstack([states for states, _ in ends]), np.vstack([means for _, means in ends])


def _stay_at_home(
    chains: Chains, centers: Array, homes: Array, n_steps: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    states, means = centers[homes], centers[homes]

    def propose(start: Array, steps: int) -> Array:
        chains.states[...] = start
        chains.advance(steps, int(rng.integers(2**31)))
        return _nearest(centers, chains.states) == homes

    is_outside = np.ones(len(homes), bool)  # a centre is no sample, so each chain first looks for one in its stratum
    for _ in range(_MOST_STARTS):
        stays = propose(centers[homes], 1)
        states[is_outside], means[is_outside] = chains.states[is_outside], chains.means[is_outside]
        if not (is_outside := is_outside & ~stays).any():
            break
    for done in range(1, n_steps, _STRIDE):
        stays = propose(states, min(_STRIDE, n_steps - done))
        states[stays], means[stays] = chains.states[stays], chains.means[stays]
    return states, means


def _nearest(centers: Array, rows: Array) -> Array:
    return (_dots(rows, centers) - np.square(centers).sum(axis=1) / 2).argmax(axis=1)


def _dots(a: Array, b: Array) -> Array:
    """``a @ b.T``, without the threads of BLAS, which would go on spinning beside the engine's."""
    return np.vecdot(np.ascontiguousarray(a, np.float32)[:, None], np.ascontiguousarray(b, np.float32))
