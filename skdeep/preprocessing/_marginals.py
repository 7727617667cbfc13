"""What a generative model's normal units miss about single columns: long tails, and having only two values."""

from dataclasses import field, replace

import numpy as np
from scipy.special import softmax

from skdeep._algorithms import BLOCK_CELLS
from skdeep._backends import Array
from skdeep._training import TrainingData
from skdeep._utils import Record
from skdeep.preprocessing._matrices import dense
from skdeep.preprocessing._scalers import PixelScaler, TailScaler
from skdeep.preprocessing._scaling import SAMPLE_ROWS
from skdeep.preprocessing._table_encoder import TableEncoder

#: Fewer values than this say too little about a column's tail.
_FEWEST_VALUES = 20
_N_BINS = 128
#: A softer compression of the tail hardly moves a mean.
_SOFTEST = 20


class Marginals(Record):
    """It numbers the encoded columns. By default it knows nothing, and changes nothing."""

    n_rows: int = 0
    #: The numeric columns that have two values, and those values in two rows.
    flags: Array = field(default_factory=lambda: np.zeros(0, int))
    levels: Array = field(default_factory=lambda: np.zeros((2, 0)))
    #: The numeric columns with compressed tails, and for each a row: the original means of equally full bins.
    skewed: Array = field(default_factory=lambda: np.zeros(0, int))
    bins: Array = field(default_factory=lambda: np.zeros((0, _N_BINS)))

    def updated(self, encoder: TableEncoder, data: TrainingData) -> Marginals:
        """Measure the training rows. A stream keeps its largest chunk's, less the flags that take a new value."""
        if isinstance(encoder.numbers.scaler, PixelScaler) or not encoder.numbers.n_columns:
            return self
        given = encoder.restore_missing(encoded_sample(data)[0])
        if data.incremental and len(given) <= self.n_rows:
            are_flags = _has_only(given[:, self.flags], self.levels)
            return replace(self, flags=self.flags[are_flags], levels=self.levels[:, are_flags])
        numbers, scaler = np.arange(encoder.n_derived, encoder.n_continuous), encoder.numbers.scaler
        low, high = levels = np.array([np.fmin.reduce(given[:, numbers]), np.fmax.reduce(given[:, numbers])])
        varies = (low < high) & ((~np.isnan(given[:, numbers])).sum(axis=0) >= _FEWEST_VALUES)
        are_flags = (low < high) & _has_only(given[:, numbers], levels)
        is_skewed = varies & ~are_flags & (isinstance(scaler, TailScaler) and scaler.softness < _SOFTEST)
        originals = scaler.inverse_transform(given[:, numbers]).T[is_skewed] if is_skewed.any() else []
        bins = np.reshape([_bin_means(column[~np.isnan(column)]) for column in originals], (-1, _N_BINS))
        return Marginals(len(given), numbers[are_flags], levels[:, are_flags], numbers[is_skewed], bins)

    def match_means(self, encoder: TableEncoder, means: Array, variances: Array) -> Array:
        """Encoded rows that decode to the expected values of cells with these encoded moments.

        A compressed mean decodes to too little. The gap is measured on the column's bins, weighted to suit the cell.
        """
        if not len(self.skewed):
            return means
        linear, bins = encoder.expand_tails(means), np.zeros((_N_BINS, encoder.width))
        scaler, places = encoder.numbers.scaler, self.skewed - encoder.n_derived
        bins[:, self.skewed] = (self.bins.T - scaler.center[places]) / scaler.scale[places]
        compressed, centers = encoder.compress_tails(bins), means.astype(float)
        for j in self.skewed:
            weights = _posterior(z := compressed[:, j], means[:, [j]], variances[:, [j]])
            linear[:, j] += np.vecdot(weights, bins[:, j])
            centers[:, j] = np.vecdot(weights, z)
        linear[:, self.skewed] -= encoder.expand_tails(centers)[:, self.skewed]
        return encoder.compress_tails(linear)

    def draw_flags(self, draws: Array, means: Array, rng: np.random.Generator) -> Array:
        """Draw each flag anew, as one of its two values. Rounding its draw would overstate the rarer value."""
        (low, high), chances = self.levels, rng.random((len(means), len(self.flags)))
        draws[:, self.flags] = np.where(low + chances * (high - low) < means[:, self.flags], high, low)
        return draws


def encoded_sample(data: TrainingData) -> tuple[Array, Array]:
    """Some of the training rows, dense, and their weights."""
    sample = data.sample(min(SAMPLE_ROWS, BLOCK_CELLS // (4 * data.inputs.width) + 100))
    return dense(data.inputs.table[sample.rows]), sample.weights


def _posterior(bins: Array, means: Array, variances: Array) -> Array:
    """Each cell's weights on the bins: the evidence that would take a normal column to the cell's moments."""
    prior = max(bins.var(), 1e-12)
    variances = variances.clip(1e-3 * prior, prior)
    logits = (bins - bins.mean()) ** 2 / (2 * prior) - (bins - means) ** 2 / (2 * variances)
    return softmax(logits, axis=1)


def _has_only(cells: Array, levels: Array) -> Array:
    return ((cells == levels[0]) | (cells == levels[1]) | np.isnan(cells)).all(axis=0)


def _bin_means(values: Array) -> Array:
    totals, edges = np.r_[0, np.sort(values / len(values)).cumsum()], np.linspace(0, len(values), _N_BINS + 1)
    return np.diff(np.interp(edges, np.arange(len(totals)), totals)) * _N_BINS
