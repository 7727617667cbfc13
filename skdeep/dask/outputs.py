"""Predict, transform and score with a fitted model, one partition at a time."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor

from skdeep._backends import Array
from skdeep._base import BaseDeepEstimator, FitArguments, without_callbacks
from skdeep._training.data import known_mean, known_sums
from skdeep._utils import require
from skdeep.dask.partitions import is_array, known_lengths, partitions, weights_of
from skdeep.dask.tasks import compute, constant, task


def lazy_output(model: BaseDeepEstimator, method: str, X: Any, y: Any = None, weights: Any = None) -> Any:
    """The output of a model's `method` as a Dask array, or as a list of them where the method returns a list.

    With y, it is `transform` for the training rows. Each partition then has target means of its own, so that no
    duplicate in another partition gives a row's target away.
    """
    parts, da = partitions(X, y, weights), require("dask.array", "dask")
    example, shared = getattr(model, method)(_blank_row(model, X)), constant(without_callbacks(model))
    examples, unknown = _as_arrays(example), [np.nan] * len(parts)
    outputs = [task(partial(_apply, method, examples), shared, part) for part in parts]
    arrays = []
    for number, like in enumerate(examples):
        shapes = [(n, *like.shape[1:]) for n in known_lengths(X) or unknown]
        chunks = [da.from_delayed(each[number], s, meta=like[:0]) for each, s in zip(outputs, shapes, strict=True)]
        arrays.append(da.concatenate(chunks))
    return arrays if isinstance(example, list) else arrays[0]


def score(model: BaseDeepEstimator, X: Any, y: Any, weights: Any) -> float:
    is_supervised, shared = is_classifier(model) or is_regressor(model), constant(without_callbacks(model))
    parts = partitions(X, y if is_supervised else None, weights)
    found = list(filter(None, compute([task(_score, shared, part) for part in parts])))
    if not found:
        raise ValueError("X has no rows, or every weight in sample_weight is zero.")
    totals, values = zip(*found, strict=True)
    if not _scores_r2(model):
        return float(np.average(values, weights=totals))
    is_known = np.any(totals, axis=0)
    shares = np.array(totals)[:, is_known] / np.sum(totals, axis=0)[is_known]
    errors, variances, means = np.nan_to_num(values)[..., is_known].swapaxes(0, 1)
    spreads = variances + (means - (shares * means).sum(axis=0)) ** 2
    error, variance = (shares * errors).sum(axis=0), (shares * spreads).sum(axis=0)
    return float(np.mean(1 - np.divide(error, variance, out=np.sign(error), where=variance > 0)))


def _scores_r2(model: Any) -> bool:
    return is_regressor(model) and len(model._targets.options) == 1


def _blank_row(model: BaseDeepEstimator, X: Any) -> Any:
    """A row of zeros. Its output shows the shape and type of all others, and whether X has the right columns."""
    dates = [each.column for each in model.preprocessor_.encoder_.schema.times]  # which are missing instead
    if is_array(X):
        row = np.zeros((1, *X.shape[1:]), X.dtype if X.dtype.kind in "biuf" and not dates else object)
        row[:, dates] = None if dates else 0
        return row
    dtypes = (each if isinstance(each, np.dtype) and each.kind in "biuf" else float for each in X.dtypes)
    cells = {number: np.zeros(1, dtype) for number, dtype in enumerate(dtypes)}
    cells |= {column: np.full(1, np.nan) for column in dates if column in cells}
    return require("pandas", "dask").DataFrame(cells).set_axis(X.columns, axis=1)


def _as_arrays(output: Any) -> list[Array]:
    """A model's output as a list of arrays, even if `set_output` asked for frames."""
    return list(map(np.asarray, output if isinstance(output, list) else [output]))


def _apply(method: str, examples: list[Array], model: Any, part: FitArguments) -> list[Array]:
    X, y, weights = part.X, part.y, part.sample_weight
    if not X.shape[0]:
        return [like[:0] for like in examples]
    outputs = _as_arrays(getattr(model, method)(X) if y is None else model._training_features(X, y, weights))
    return [output.astype(like.dtype, copy=False) for output, like in zip(outputs, examples, strict=True)]


def _score(model: Any, part: FitArguments) -> tuple[Any, Any] | None:
    """A partition's weight and mean score. R² is no mean, so it needs each target's weight, MSE, variance and mean."""
    if not part.X.shape[0] or not (weights := weights_of(part)).any():
        return None
    if not model._targets:
        return weights.sum(), np.average(model.score_samples(part.X), weights=weights)
    if not _scores_r2(model):
        return weights.sum(), model.score(part.X, part.y, weights)

    def mean(cells: Array) -> Array:
        return known_mean([known_sums(cells, weights)])

    y = model._targets.check(part.y, len(weights))
    y, predicted = (each.reshape(len(y), -1) for each in (y, model.predict(part.X)))
    if y.shape != predicted.shape:
        raise ValueError(f"y has {y.shape[1]} targets, but the model has {predicted.shape[1]}.")
    return weights @ ~np.isnan(y), [mean((y - predicted) ** 2), mean((y - mean(y)) ** 2), mean(y)]
