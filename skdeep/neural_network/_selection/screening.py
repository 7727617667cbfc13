"""How much each column has to say about the targets, by empirical Bayes (Efron, 2008; Stephens, 2017)."""

from typing import NamedTuple

import numpy as np
from scipy import special

from skdeep._backends import Array, Backend
from skdeep.neural_network._selection.moments import Moments
from skdeep.neural_network._selection.ridge import gram_product, ridge_path

#: A column's test statistic is chi-squared, times 1 plus one of these.
_EFFECTS = np.r_[0, 4.0 ** np.arange(1, 12)]
#: A network copes with one useless column of full variance for this many rows.
_ROWS_FOR_A_USELESS_COLUMN = 200
#: Gates below this are shut. Under Adam, thousands of faint inputs would together let a network learn rows by heart.
_SHUT = 0.02
_ROUNDS = 2


class Relevance(NamedTuple):
    """A row for each input, and a column for each fold."""

    #: What the square of the input's linear coefficient is expected to be, in any unit.
    priors: Array
    #: A factor for the input, which mutes useless ones just enough for the number of rows.
    gates: Array


def screen(backend: Backend, moments: Moments, n_rows: Array) -> Relevance:
    """Test each input's linear and quadratic trend. Each fold's network will train on `n_rows` independent rows."""
    variances, freedom = moments.variances, moments.response_means.shape[1]
    linear, (quadratic, is_curved) = _linear_trends(moments, moments.covariances[0], 0.0), _quadratic_trends(moments)
    chances, effects = _by_fold(linear, freedom, variances > 0)
    chances = np.maximum(chances, _by_fold(linear + quadratic, freedom * (1 + is_curved), variances > 0)[0])
    room, gram = n_rows / _ROWS_FOR_A_USELESS_COLUMN, gram_product(backend, moments)

    # A weak input may stand out once the strong ones are accounted for (Fan and Lv, 2008).
    for _ in range(_ROUNDS):
        passed = (chances > 0.5) & (variances > 0)
        passed &= passed.sum(axis=0) < moments.sizes / 5  # or they would explain the noise too
        if not (passed.any(axis=0) & (((1 - chances) * variances).sum(axis=0) > room)).any():
            break
        (coefs,) = ridge_path(gram, moments, _ratio(1.0 * passed, variances), [0.1])
        partial = moments.covariances[0] - gram(coefs) + coefs * variances[..., None]
        explained = (coefs * moments.covariances[0]).sum(axis=0) * (1 - passed.sum(axis=0) / moments.sizes)[:, None]
        more, effects = _by_fold(_linear_trends(moments, partial, explained), freedom, variances > 0)
        chances = np.maximum(chances, more)

    floor = np.minimum(room / (((1 - chances) * variances).sum(axis=0) + 1e-9), 1)
    gates = (floor + (1 - floor) * chances**2) * (variances > 0)
    gates = np.where(variances > 0, np.interp(gates / gates.max(axis=0).clip(1e-9), [_SHUT, 1], [0, 1]), 1)
    # Dense and sparse tables are summed in different orders. Rounding keeps that out of the network.
    return Relevance(_ratio(effects, moments.spreads), gates.round(3).astype(np.float32))


def _linear_trends(moments: Moments, covariances: Array, explained: Array | float) -> Array:
    """Chi-squared statistics, for a response of which some variance is `explained` by other inputs."""
    noise = np.maximum(moments.response_variances - explained, 0.01 * moments.response_variances + 1e-12)
    return _ratio((covariances**2 / noise).sum(axis=2) * moments.sizes, moments.variances)


def _quadratic_trends(moments: Moments) -> tuple[Array, Array]:
    """Chi-squared statistics of the squares beyond their linear parts, and which inputs have any."""
    (m1, m2, m3, m4), (by_x, by_square) = moments.powers, moments.covariances
    slopes = _ratio(m3 - m1 * m2, moments.variances)
    curvatures = m4 - m2**2 - slopes**2 * moments.variances
    is_curved = curvatures > 1e-6 * m4
    squares = (by_square - slopes[..., None] * by_x) ** 2 / (moments.response_variances + 1e-12)
    return _ratio(squares.sum(axis=2) * moments.sizes, curvatures * is_curved), is_curved


def _by_fold(statistics: Array, freedom: Array | int, varies: Array) -> Array:
    """The `_posterior` of the inputs that vary, and zeros for the others."""
    freedom, results = np.broadcast_to(freedom, varies.shape), np.zeros((2, *varies.shape))
    for fold, rows in enumerate(varies.T):
        results[:, rows, fold] = _posterior(statistics[rows, fold], freedom[rows, fold])
    return results


def _posterior(statistics: Array, freedom: Array) -> tuple[Array, Array]:
    """The chance that each column has an effect, and that effect's expected square. EM finds how common effects are."""
    freedom = freedom[:, None]
    scales = 1 + _EFFECTS / np.sqrt(freedom)
    likelihoods = special.softmax(-(statistics[:, None] / scales + freedom * np.log(scales)) / 2, axis=1)
    shares = np.r_[1, np.full(len(_EFFECTS) - 1, 1 / len(_EFFECTS))]
    for _ in range(40):  # the small counts keep any size of effect possible
        shares = shares * np.einsum("ij,i->j", likelihoods, 1 / np.einsum("ij,j->i", likelihoods, shares)) + 0.05
    posterior = likelihoods * shares
    posterior /= posterior.sum(axis=1, keepdims=True)
    kept = 1 - 1 / scales
    return 1 - posterior[:, 0], (posterior * kept * (1 + kept * statistics[:, None] / freedom)).sum(axis=1)


def _ratio(top: Array, bottom: Array) -> Array:
    return np.divide(top, bottom, out=np.zeros_like(top), where=bottom > 0)
