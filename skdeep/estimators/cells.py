"""Carry what a model says about encoded columns back to the user's cells."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from skdeep._algorithms.inference import BLOCK_CELLS
from skdeep._backends.operations import Array
from skdeep.estimators.columns import Columns
from skdeep.estimators.containers import with_cells
from skdeep.estimators.preprocessor import Preprocessor
from skdeep.estimators.scaling import BOUND, dense, fill_gaps, gaps, undo_scaling

#: The squared distance between two categories' one-hot rows.
_WRONG_CATEGORY = 2.0
#: Keeps squares finite in float32.
_FARTHEST = 1e15


def blocks(encoding: Preprocessor, columns: Columns) -> Iterator[tuple[Columns, Array]]:
    """A few rows at a time, beside their dense encoding."""
    for rows in _split(encoding, np.arange(columns.numbers.shape[0])):
        yield (block := columns.take(rows)), dense(encoding._encode(block))


@np.errstate(over="ignore")  # the quotients are clipped
def squared_errors(encoding: Preprocessor, columns: Columns, encoded: Array, decoded: Array) -> Array:
    """For each of the user's cells. Numbers are compared in scaled units, but with no squashing."""
    scaling, n, errors = encoding.scaling_, encoding._n_numbers, np.square(encoded - decoded, dtype=float)
    misses = (dense(columns.numbers) - undo_scaling(scaling, decoded[:, :n])) / scaling["scale"]
    numbers = np.nan_to_num(misses.clip(-_FARTHEST, _FARTHEST)) ** 2
    numbers[:, encoding.marked_] += errors[:, n : n + len(encoding.marked_)]
    result = np.zeros((len(encoded), encoding.n_features_in_))
    result[:, ~encoding.is_categorical_] = numbers
    for j, span in zip(np.flatnonzero(encoding.is_categorical_), encoding._category_spans(), strict=True):
        if span.stop > span.start:  # an unknown category costs as much as a confident mistake, or the worst known one
            worst = np.square(decoded[:, span]).sum(axis=1) + 1 - 2 * decoded[:, span].min(axis=1)
            known = encoded[:, span].any(axis=1)
            result[:, j] = np.where(known, errors[:, span].sum(axis=1), np.maximum(worst, _WRONG_CATEGORY))
    return result


@np.errstate(over="ignore")
def hidden_surprise(encoding: Preprocessor, columns: Columns) -> Array:
    """For each row, the nats that the encoding hides by squashing numbers, and the cost of leaving the known range."""
    scaling, numbers = encoding.scaling_, dense(columns.numbers)
    if not encoding.enabled:
        return np.zeros(len(numbers))
    z, low, high = (
        np.nan_to_num((x - scaling["center"]) / scaling["scale"]).clip(-_FARTHEST, _FARTHEST)
        for x in (numbers, *scaling["range"])
    )
    low, high = (low, high) if scaling["kind"] == "robust" else (0, 1)
    squashing = 1.5 * np.log1p((z / BOUND) ** 2) if scaling["kind"] == "robust" else 0
    return (squashing + (z - z.clip(low, high)) ** 2 / 2).sum(axis=1)


def impute(encoding: Preprocessor, X: Any, columns: Columns, complete: Callable[[Array], Array]) -> Any:
    """X with its missing cells filled. `complete` estimates the NaN in encoded rows."""
    absent = [np.array([cell is None for cell in column]) for column in columns.labels]
    incomplete = np.flatnonzero(gaps(columns.numbers).sum(axis=1) + sum(absent))
    # With the gaps closed, their markers are off. Left on, they would ask the model for the median.
    closed = columns._replace(numbers=fill_gaps(columns.numbers, encoding.scaling_["fill"]))
    cells: list[tuple[Array, Array, Array]] = [(np.zeros(0, int), np.zeros(0, int), np.zeros(0, object))]
    for rows in _split(encoding, incomplete):
        given = np.array(dense(encoding._encode(closed.take(rows))))
        missing = np.zeros((len(rows), encoding.n_features_in_), bool)
        missing[:, ~encoding.is_categorical_] = numbers = dense(gaps(columns.numbers[rows]))
        given[:, : encoding._n_numbers][numbers] = np.nan
        places = zip(np.flatnonzero(encoding.is_categorical_), encoding._category_spans(), absent, strict=True)
        for j, span, column in places:
            missing[:, j], given[column[rows], span] = column[rows], np.nan
        down, across = np.nonzero(missing)
        cells.append((rows[down], across, encoding._decode(complete(given), none_allowed=False)[down, across]))
    down, across, values = map(np.concatenate, zip(*cells, strict=True))
    return with_cells(X, down, across, values, encoding.is_categorical_)


def _split(encoding: Preprocessor, rows: Array) -> list[Array]:
    size = min(BLOCK_CELLS // (encoding._n_numbers + sum(encoding._groups())) + 1, 1024)
    return [rows[first : first + size] for first in range(0, len(rows), size)]
