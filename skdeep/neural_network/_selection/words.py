"""Recognise a bag of words, such as TF-IDF. A network learns one in a few epochs, and gains nothing from depth."""

import numpy as np
from scipy import sparse

from skdeep._training import TrainingData
from skdeep.neural_network._selection.folds import FEWEST_ROWS

_FEWEST_WORDS, _MOST_FILLED = 1000, 0.05
#: The least ratio between the quartiles of the documents' lengths.
_UNEVEN = 1.3
#: The largest share of the variance that a common word has.
_MOST_VARIANCE = 0.012
_SAMPLE_ROWS = 200


def is_bag_of_words(data: TrainingData) -> bool:
    """Sparse tables of other kinds may hold interactions, which take long to learn. The format has no say."""
    table = data.inputs.table
    if (width := table.shape[1] - sum(data.one_hot)) < _FEWEST_WORDS or len(data.rows) < FEWEST_ROWS:
        return False
    cells = sparse.csr_array(table[data.sample(_SAMPLE_ROWS).rows][:, :width], dtype=float)
    is_filled = cells != 0
    short, long = np.quantile(is_filled.sum(axis=1), [0.25, 0.75])
    if is_filled.mean() > _MOST_FILLED or long <= _UNEVEN * short:  # one-hot columns fill every row alike
        return False
    variances = (cells * cells).mean(axis=0) - cells.mean(axis=0) ** 2
    measurements = (is_filled.mean(axis=0) > 0.5) & (variances > _MOST_VARIANCE * variances.sum())
    return not measurements.any()
