"""How much each column has to say about the targets, by empirical Bayes (Efron, 2008; Stephens, 2017)."""

from typing import NamedTuple

import numpy as np
from scipy import special

from skdeep.backends.operations import Array
from skdeep.estimators.selection.moments import Moments

#: A column's test statistic is chi-squared, times 1 plus one of these.
_EFFECTS = np.r_[0, 4.0 ** np.arange(1, 12)]
#: A network copes with one useless column of full variance for this many rows.
_ROWS_FOR_A_USELESS_COLUMN = 100


class Relevance(NamedTuple):
    """A row for each input, and a column for each fold."""

    #: What the square of the input's linear coefficient is expected to be, in any unit.
    priors: Array
    #: A factor for the input, which mutes useless ones just enough for the number of rows.
    gates: Array


def screen(moments: Moments, n_rows: Array) -> Relevance:
    """Test each input's linear and quadratic trend. Each fold's network will train on `n_rows` independent rows."""
    (m1, m2, m3, m4), variances = moments.powers, moments.variances
    by_x, by_square = moments.covariances * np.sqrt(moments.sizes[:, None] / (moments.response_variances + 1e-12))
    slopes = _ratio(m3 - m1 * m2, variances)
    curvatures = m4 - m2**2 - slopes**2 * variances  # the variance of the square, beyond its linear part
    curvatures *= curvatures > 1e-6 * m4
    linear = _ratio((by_x**2).sum(axis=2), variances)
    quadratic = _ratio(((by_square - slopes[..., None] * by_x) ** 2).sum(axis=2), curvatures)
    priors, gates, freedom = np.zeros_like(variances), np.ones_like(variances), by_x.shape[2]
    for fold, varies in enumerate(variances.T > 0):
        if not varies.any():
            continue
        at = varies, fold
        chances, effects = _posterior(linear[at], freedom)
        chances = np.maximum(chances, _posterior(linear[at] + quadratic[at], freedom * (1 + (curvatures[at] > 0)))[0])
        useless = ((1 - chances) * variances[at]).sum()
        squares = chances + (1 - chances) * min(1, n_rows[fold] / _ROWS_FOR_A_USELESS_COLUMN / (useless + 1e-9))
        priors[at], gates[at] = effects / (variances[at] + 0.1 * variances[at].mean()), np.sqrt(squares / squares.max())
    # Dense and sparse tables are summed in different orders. Rounding keeps that out of the network.
    return Relevance(priors, gates.round(3).astype(np.float32))


def _posterior(statistics: Array, freedom: Array | int) -> tuple[Array, Array]:
    """The chance that each column has an effect, and that effect's expected square. EM finds how common effects are."""
    freedom = np.broadcast_to(freedom, statistics.shape)[:, None]
    scales = 1 + _EFFECTS / np.sqrt(freedom)
    likelihoods = special.softmax(-(statistics[:, None] / scales + freedom * np.log(scales)) / 2, axis=1)
    shares = np.r_[1, np.full(len(_EFFECTS) - 1, 1 / len(_EFFECTS))]
    for _ in range(40):
        shares = shares * np.einsum("ij,i->j", likelihoods, 1 / np.einsum("ij,j->i", likelihoods, shares)) + 0.05
    posterior = likelihoods * shares
    posterior /= posterior.sum(axis=1, keepdims=True)
    kept = 1 - 1 / scales
    return 1 - posterior[:, 0], (posterior * kept * (1 + kept * statistics[:, None] / freedom)).sum(axis=1)


def _ratio(top: Array, bottom: Array) -> Array:
    return np.divide(top, bottom, out=np.zeros_like(top), where=bottom > 0)
