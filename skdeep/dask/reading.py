"""Give a model's `Reader` all the partitions: in a pass for the columns and targets, and one for the statistics."""

import math
from functools import partial, reduce
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from skdeep._algorithms import Inputs
from skdeep._backends import Array
from skdeep._base import BaseDeepEstimator, FitArguments, Reader, as_counts
from skdeep._training import TrainingData
from skdeep.dask.partitions import stack, take, weights_of
from skdeep.dask.shards import Shard
from skdeep.dask.tasks import Task, compute, constant, task, tree_reduce
from skdeep.preprocessing._columns import Columns
from skdeep.preprocessing._numbers import SAMPLE_ROWS
from skdeep.preprocessing._preprocessor import Statistics, measure

#: The rows that are read first, to learn which columns are text, and what the median of y is.
_PREVIEW_ROWS = 2000
#: A model with targets validates on the sample, and fits its linear path to it. So it takes more narrow rows.
_SAMPLE_CELLS, _MOST_SAMPLED = 2**22, 200_000


class EncodedPartitions(NamedTuple):
    sample: TrainingData
    #: For each partition, a task that returns a `Shard` of its rows whose weight is not zero.
    shards: list[Task]
    lengths: list[int]


def read_partitions(model: BaseDeepEstimator, parts: list[Task]) -> EncodedPartitions:
    """Fit the model's encoders of X and y, and encode the partitions with them."""
    preview = partial(_preview, math.ceil(_PREVIEW_ROWS / len(parts)), model._make_target_encoder())
    previews = compute([task(preview, part) for part in parts])
    parts = [part for part, each in zip(parts, previews, strict=True) if each and each.n_rows]
    if not parts:
        raise ValueError("Every weight in sample_weight is zero." if any(previews) else "X has no rows.")
    counts, tables, target_summaries = zip(*filter(None, previews), strict=True)
    reader = Reader(model, X := stack(tables), first=True)
    reader.class_totals = reader.targets and reader.targets.fit_summaries(target_summaries)
    width = len(reader.read_X(X).is_categorical)

    wanted = np.clip(_SAMPLE_CELLS // width, SAMPLE_ROWS, _MOST_SAMPLED) if reader.targets else SAMPLE_ROWS
    share, shared = wanted / sum(counts), constant(reader)
    root, _ = tree_reduce(_merge, [task(partial(_summarise, share), shared, part) for part in parts])
    (whole,) = compute([root])
    if not whole.weight:
        raise ValueError("class_weight and sample_weight leave no row with a weight above zero.")
    columns, n_rows = whole.sample.columns, sum(whole.lengths)
    repeats = as_counts(whole.sample.weights) if share >= 1 else None
    statistics = whole.statistics if repeats is None else measure(columns, reader.preprocessor.enabled, None, repeats)
    reader.fit_preprocessor(columns, statistics, X)
    reader.update_weight_totals(whole.weight, n_rows)

    factor, shared = None if whole.is_unweighted else n_rows / whole.weight, constant(reader)
    table, targets, weights = _encode(reader, whole.sample, factor)
    rows, encoder = np.arange(table.shape[0]), reader.preprocessor.encoder_
    sample = TrainingData(Inputs(table, weights), rows, encoder.unit_range, encoder.groups, rows[:0], targets)
    sample = model._group_duplicates(sample._replace(n_total_rows=n_rows, counts=repeats))
    if share >= 1 and len(sample.rows) != len(rows):  # its repeats were rewritten
        shard = Shard(table, targets, sample.inputs.weights).take(sample.rows)
        return EncodedPartitions(sample._replace(n_total_rows=0), [constant(shard)], [len(sample.rows)])
    shards = [task(partial(_encode_partition, factor), shared, part) for part in compress(parts, whole.lengths)]
    return EncodedPartitions(sample, shards, list(filter(None, whole.lengths)))


class _Preview(NamedTuple):
    #: The number of rows whose weight is not zero.
    n_rows: int
    X: Any
    targets: Any


class _Rows(NamedTuple):
    columns: Columns
    targets: Array | None
    weights: Any

    def take(self, rows: Array) -> "_Rows":
        return _Rows(self.columns.take(rows), take(self.targets, rows), self.weights[rows])


class _Summary(NamedTuple):
    lengths: list[int]
    weight: float = 0.0
    is_unweighted: bool = True
    sample: Any = None
    statistics: Statistics | None = None


def _random_rows(n: int, count: int) -> Array:
    return np.sort(np.random.default_rng(n).choice(n, min(n, count), replace=False))


def _preview(count: int, targets: Any, part: FitArguments) -> _Preview | None:
    if not part.X.shape[0]:
        return None
    rows = np.flatnonzero(weights := weights_of(part))
    sample = rows[_random_rows(len(rows), count)]
    summary = targets and targets.summarise(targets.check(part.y, len(weights)), weights, sample)
    return _Preview(len(rows), take(part.X, sample), summary)


def _weighted_rows(reader: Reader, part: FitArguments) -> _Rows:
    columns, weights = reader.read_X(part.X), weights_of(part)
    y = reader.targets and reader.targets.check(part.y, len(weights))
    rows = _Rows(columns, *reader.encode_y(y, weights, is_unseen=False))
    return rows if rows.weights.all() else rows.take(np.flatnonzero(rows.weights))


def _summarise(share: float, reader: Reader, part: FitArguments) -> _Summary:
    rows = _weighted_rows(reader, part)
    if not (n := len(rows.weights)):
        return _Summary([0])
    sample = rows.take(_random_rows(n, math.ceil(share * n)))
    statistics = measure(rows.columns, reader.preprocessor.enabled)
    return _Summary([n], float(rows.weights.sum()), bool((rows.weights == 1).all()), sample, statistics)


def _merge(*parts: Any) -> _Summary:
    lengths = [n for each in parts for n in each.lengths]
    if not (weighted := [each for each in parts if each.weight]):
        return _Summary(lengths)
    _, weights, unweighted, samples, statistics = zip(*weighted, strict=True)
    columns, *others = zip(*samples, strict=True)
    sample = _Rows(reduce(Columns.append, columns), *map(stack, others))
    return _Summary(lengths, sum(weights), all(unweighted), sample, reduce(Statistics.merge, statistics))


def _encode(reader: Reader, rows: _Rows, factor: float | None) -> Shard:
    weights = None if factor is None else (rows.weights * factor).astype(np.float32)[:, None]
    return Shard(reader.preprocessor.encoder_.transform(rows.columns), rows.targets, weights)


def _encode_partition(factor: float | None, reader: Reader, part: FitArguments) -> Shard:
    return _encode(reader, _weighted_rows(reader, part), factor)
