"""Give a model's `Reader` all the partitions: in passes for the targets, the kinds of column and the statistics."""

import copy
import math
from dataclasses import replace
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
from skdeep.preprocessing._features.target_means import TargetMeans, target_statistics
from skdeep.preprocessing._preprocessor import Statistics, measure
from skdeep.preprocessing._scaling import SAMPLE_ROWS
from skdeep.preprocessing._tables.columns import Columns
from skdeep.preprocessing._tables.inference import ValueSample, infer_schema

#: The rows that are read first, to learn what the columns are called, and what the median of y is.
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
    reader, X, parts, n_weighted = _read_previews(model, parts)
    narrow_rows = np.clip(_SAMPLE_CELLS // model.n_features_in_, SAMPLE_ROWS, _MOST_SAMPLED)
    share, shared = (narrow_rows if reader.targets else SAMPLE_ROWS) / n_weighted, constant(reader)
    root, _ = tree_reduce(_merge, [task(partial(_summarise, share), shared, part) for part in parts])
    (whole,) = compute([root])
    if not whole.weight:
        raise ValueError("class_weight and sample_weight leave no row with a weight above zero.")
    (columns, targets, weights), n_rows = whole.sample, sum(whole.lengths)
    repeats = as_counts(weights) if share >= 1 else None
    statistics = whole.statistics if repeats is None else measure(columns, reader.preprocessor.enabled, None, repeats)
    reader.fit_preprocessor(columns, statistics, X)
    reader.update_weight_totals(whole.weight, n_rows)

    factor, rows = None if whole.is_unweighted else n_rows / whole.weight, np.arange(len(weights))
    encoder, inputs = reader.preprocessor.encoder_, Inputs(None, _scaled(weights, factor))
    sample = TrainingData(inputs, rows, encoder.unit_range, encoder.groups, rows[:0], targets, counts=repeats)
    sample = model._group_duplicates(reader.encode_X(columns, sample._replace(n_total_rows=n_rows)))
    parts, lengths = list(compress(parts, whole.lengths)), list(filter(None, whole.lengths))
    if not (reader.preprocessor.encoder_.target_means or (share >= 1 and len(sample.rows) != len(rows))):
        shared = constant(reader)
        return EncodedPartitions(sample, [task(partial(_encode, factor, 0), shared, part) for part in parts], lengths)

    # The sample's repeats were rewritten, or its rows must not see their own targets. So it is a shard as it stands.
    own = constant(Shard(sample.inputs.table, sample.targets, sample.inputs.weights).take(sample.rows))
    rest = [(part, n_left) for part, n in zip(parts, lengths, strict=True) if (n_left := n - _sample_size(n, share))]
    if not rest:
        return EncodedPartitions(sample._replace(n_total_rows=0), [own], [len(sample.rows)])
    factor = factor or (None if sample.inputs.weights is None else 1.0)
    (parts, lengths), shared = map(list, zip(*rest, strict=True)), constant(copy.copy(reader))
    shards = [task(partial(_encode, factor, share), shared, part) for part in parts]
    _add_to_means(reader, [task(partial(_tally, factor, share), shared, part) for part in parts])
    sample = sample._replace(n_total_rows=len(sample.rows) + sum(lengths))
    return EncodedPartitions(sample, [own, *shards], [len(sample.rows), *lengths])


def _read_previews(model: BaseDeepEstimator, parts: list[Task]) -> tuple[Reader, Any, list[Task], int]:
    """A reader that knows the columns and targets; some rows of X; the partitions that have weight, and their rows."""
    preview = partial(_preview, math.ceil(_PREVIEW_ROWS / len(parts)), model._make_y_encoder())
    previews = compute([task(preview, part) for part in parts])
    weighted = [part for part, each in zip(parts, previews, strict=True) if each and each.n_rows]
    if not weighted:
        raise ValueError("Every weight in sample_weight is zero." if any(previews) else "X has no rows.")
    counts, tables, target_summaries = zip(*filter(None, previews), strict=True)
    reader = Reader(model, X := stack(tables), first=True)
    reader.class_totals = reader.targets and reader.targets.fit_summaries(target_summaries)
    if reader.schema is None and reader.survey_X(X):  # some columns are no plain numbers, so every row has a say
        shared = constant(reader)
        root, _ = tree_reduce(_merge_surveys, [task(_survey, shared, part) for part in compress(parts, previews)])
        reader.schema = infer_schema(model, *compute([root]))
    reader.read_X(X)
    return reader, X, weighted, sum(counts)


class _Preview(NamedTuple):
    #: The number of rows whose weight is not zero.
    n_rows: int
    X: Any
    targets: Any


class _Rows(NamedTuple):
    columns: Columns
    targets: Array | None
    weights: Any

    def take(self, rows: Array) -> _Rows:
        return _Rows(self.columns.take(rows), take(self.targets, rows), self.weights[rows])


class _Summary(NamedTuple):
    lengths: list[int]
    weight: float = 0.0
    is_unweighted: bool = True
    sample: Any = None
    statistics: Statistics | None = None


def _sample_size(n: int, share: float) -> int:
    return min(math.ceil(share * n), n)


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
    sample = rows.take(_random_rows(n, _sample_size(n, share)))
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


def _survey(reader: Reader, part: FitArguments) -> dict[int, ValueSample]:
    return reader.survey_X(part.X)


def _merge_surveys(*parts: dict[int, ValueSample]) -> dict[int, ValueSample]:
    return {j: reduce(ValueSample.merge, (each[j] for each in parts if j in each)) for j in set().union(*parts)}


def _scaled(weights: Array, factor: float | None) -> Array | None:
    return None if factor is None else (weights * factor).astype(np.float32)[:, None]


def _outside_sample(share: float, reader: Reader, part: FitArguments) -> _Rows:
    n = len((rows := _weighted_rows(reader, part)).weights)
    return rows.take(np.delete(np.arange(n), _random_rows(n, _sample_size(n, share)))) if share else rows


def _encode(factor: float | None, share: float, reader: Reader, part: FitArguments) -> Shard:
    """The rows that a sample of this `share` leaves."""
    columns, targets, weights = _outside_sample(share, reader, part)
    return Shard(reader.preprocessor.encoder_.transform(columns), targets, _scaled(weights, factor))


def _tally(factor: float | None, share: float, reader: Reader, part: FitArguments) -> list[TargetMeans]:
    columns, targets, weights = _outside_sample(share, reader, part)
    statistics = target_statistics(reader.targets.responses(targets), weights * (factor or 1), np.arange(len(weights)))
    return [each.tally(columns, statistics) for each in reader.preprocessor.encoder_.target_means]


def _merge_means(*parts: list[TargetMeans]) -> list[TargetMeans]:
    return [reduce(TargetMeans.merge, each) for each in zip(*parts, strict=True)]


def _add_to_means(reader: Reader, tallies: list[Task]) -> None:
    """The rows outside the sample train on the sample's means. The finished model's means know them too."""
    encoder = reader.preprocessor.encoder_
    means = iter(_merge_means(encoder.target_means, *compute([tree_reduce(_merge_means, tallies)[0]])))
    features = [next(means).drop_singletons() if isinstance(each, TargetMeans) else each for each in encoder.features]
    reader.replace_encoder(replace(encoder, features=features))
