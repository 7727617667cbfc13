"""How probable an RBM finds visible states. A state's weight is its probability times the partition function."""

from functools import partial

import numpy as np
from scipy.special import logsumexp, softmax

from skdeep._algorithms.energy.chains import anneal
from skdeep._algorithms.energy.rbm import RBM, AnnealingPath
from skdeep._algorithms.inference import BLOCK_CELLS, evaluate
from skdeep._algorithms.normal import Moments
from skdeep._backends import Array, Backend, Distribution, Operations

#: Given the rest, a Gaussian unit is a normal mixture, which this grid, in standard deviations, integrates to 1e-3.
_GRID, _SPACING = np.linspace(-9, 9, 13, retstep=True)


def log_weights(backend: Backend, rbm: RBM, v: Array) -> Array:
    fields, v = _fields(backend, rbm, v).astype(float), v.astype(float)
    own = (v * rbm.visible_bias.value).sum(axis=1) + rbm.visible.log_measure(v)
    return own + rbm.hidden.log_partitions(fields).sum(axis=1)


def free_energy(backend: Backend, rbm: RBM, v: Array) -> Array:
    """The free energy of each row, where a Gaussian unit's own energy is ``(v - mean)² / (2 std²)``."""
    return -log_weights(backend, rbm, v) - rbm.visible.log_measure(rbm.visible.means(rbm.visible_bias.value))


def count_states(rbm: RBM) -> float:
    """The number of states of whichever layer has fewer."""
    return min(rbm.visible.count_states(rbm.shape[0]), rbm.hidden.count_states(rbm.shape[1]))


def exact_log_partition(rbm: RBM) -> float:
    """Enumerate one layer, and sum the other out."""
    weights, bias, other_bias = (parameter.value.astype(float) for parameter in rbm[:3])
    units, others = rbm.visible, rbm.hidden
    if units.count_states(len(weights)) > count_states(rbm):
        weights, bias, other_bias, units, others = weights.T, other_bias, bias, others, units
    blocks = units.states(len(weights), BLOCK_CELLS // max(rbm.shape) + 1)
    log_weights = (x @ bias[0] + others.log_partitions(x @ weights + other_bias).sum(axis=1) for x in blocks)
    return logsumexp(list(map(logsumexp, log_weights)))


def forward_log_partition(backend: Backend, path: AnnealingPath, n_chains: int, n_steps: int, seed: int) -> float:
    """Annealed importance sampling (Salakhutdinov and Murray, 2008). It errs low, which flatters the model."""
    betas = np.r_[0, np.linspace(0, 1, n_steps + 1)]  # the first step draws the start
    log_weights = anneal(backend, path, np.zeros((n_chains, path.rbm.shape[0])), betas, seed).log_weights
    return _base_log_partition(path) + logsumexp(log_weights, b=1 / n_chains)


def reverse_log_partition(backend: Backend, path: AnnealingPath, start: Array, n_steps: int, seed: int) -> float:
    """Annealing from rows of data back to the base (Burda, Grosse and Salakhutdinov, 2015). It errs high."""
    start = start.clip(0, 1).round() if path.rbm.visible.kind == Distribution.BERNOULLI else start
    ends = anneal(backend, path, start, np.linspace(1, 0, n_steps + 1), seed)
    return _base_log_partition(path) - ends.log_weights.mean()


def exact_average(rbm: RBM, given: Array) -> Moments:
    """What `chains.average` estimates, by enumerating the hidden states."""
    weights, visible_bias, hidden_bias = (parameter.value.astype(float) for parameter in rbm[:3])
    (h,) = rbm.hidden.states(rbm.shape[1], 2 ** rbm.shape[1])
    fields = h @ weights.T + visible_bias
    scores = h @ hidden_bias[0] + np.nan_to_num(given) @ fields.T
    scores += np.isnan(given) @ rbm.visible.log_partitions(fields).T
    chances, means = softmax(scores, axis=1), rbm.visible.means(fields)
    return chances @ means, chances @ means**2 - (chances @ means) ** 2


def log_conditionals(backend: Backend, rbm: RBM, v: Array) -> Array:
    """The log probability of each plain unit, and then of each group, given all the others (Besag, 1975)."""
    weights, bias, z = rbm.weights.value, rbm.visible_bias.value.astype(float), _fields(backend, rbm, v)

    def weight_change(z: Array, amounts: Array, units: slice) -> Array:
        """The change in log weight, but for the units' own measure, if each alone moves by its amount."""
        step = partial(_partition_change, weights[units], rbm.hidden.kind)
        return amounts * bias[:, units] + evaluate(backend, step, [z, amounts], amounts.shape[1])

    columns, plain = [], slice(rbm.visible.n_plain(v.shape[1]))
    if (x := v[:, plain]).size and rbm.visible.kind == Distribution.BERNOULLI:
        logits = weight_change(z, 1 - x, plain) - weight_change(z, -x, plain)
        columns.append(x * logits - np.logaddexp(0, logits))
    elif x.size:
        std = rbm.visible.std
        changes = [weight_change(z, np.full(x.shape, t * std), plain) - t * (x / std + t / 2) for t in _GRID]
        columns.append(-logsumexp(changes, axis=0, b=_SPACING * std))
    for span in rbm.visible.spans(v.shape[1]):
        chosen = v[:, span]
        logits = weight_change(z - chosen @ weights[span], np.ones(chosen.shape), span)
        # An unknown category is at most as likely as the unlikeliest known one. A group of one is a flag.
        unknown = logits.min(axis=1, initial=0) if chosen.shape[1] > 1 else 0
        logit = np.where(chosen.any(axis=1), (chosen * logits).sum(axis=1), unknown)
        columns.append(logit - np.logaddexp.reduce(logits, axis=1, initial=0))
    return np.column_stack(columns)


def _partition_change(directions: Array, kind: Distribution, ops: Operations, z: Array, amounts: Array) -> Array:
    ops.log_partition_change(z, amounts, directions, kind, out := ops.buffer(*amounts.shape))
    return out


def _fields(backend: Backend, rbm: RBM, v: Array) -> Array:
    return evaluate(backend, rbm.hidden_fields, [v], rbm.shape[1])


def _base_log_partition(path: AnnealingPath) -> float:
    rbm = path.rbm
    return rbm.visible.log_partitions(path.base).sum() + rbm.hidden.log_partitions(np.zeros((1, rbm.shape[1]))).sum()
