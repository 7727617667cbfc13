"""Read partitions as a model reads one table: in a pass for the columns and targets, and one for the statistics."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import get_tags

from skdeep._algorithms.inputs import Inputs
from skdeep._backends.operations import Array, Table
from skdeep.dask.partitions import stack, take, weights_of
from skdeep.dask.shards import Shard
from skdeep.dask.targets import Targets, targets_of
from skdeep.dask.tasks import Task, combine, compute, constant, task
from skdeep.estimators.base import MinibatchEstimator
from skdeep.estimators.callbacks import without_callbacks
from skdeep.estimators.categories import commonest, count_categories
from skdeep.estimators.columns import Columns, read_columns
from skdeep.estimators.data import Data, FitArguments
from skdeep.estimators.intake import copy_column_attributes
from skdeep.estimators.scaling import SAMPLE_ROWS, Extent
from skdeep.estimators.validation import as_counts

#: A column's rarer values than these are forgotten along the way, so that an identifier cannot fill the memory.
_MOST_COUNTED = 20_000
#: These say which columns are text, and what the median of y is.
_GLIMPSE_ROWS = 2000
#: A model with targets validates on the sample, and fits its linear path to it. So it takes more narrow rows.
_SAMPLE_CELLS, _MOST_SAMPLED = 2**22, 200_000


class Reading(NamedTuple):
    sample: Data
    #: Each gives a `Shard`: a partition's rows of some weight, encoded.
    shards: list[Task]
    lengths: list[int]


def read(draft: MinibatchEstimator, parts: list[Task]) -> Reading:
    """Fit the draft's preprocessor, and teach it the targets."""
    targets = targets_of(model := without_callbacks(draft))
    glimpse, reader = partial(_glimpse, math.ceil(_GLIMPSE_ROWS / len(parts))), constant(targets)
    glimpses = compute([task(glimpse, reader, part) for part in parts])
    parts = [part for part, each in zip(parts, glimpses, strict=True) if each and each.n_rows]
    if not parts:
        raise ValueError("Every weight in sample_weight is zero." if any(glimpses) else "X has no rows.")
    glimpses = list(filter(None, glimpses))
    targets.learn([each.tally for each in glimpses])
    is_new = _open_preprocessor(model, stack([each.X for each in glimpses]))
    encoding = model.preprocessor_

    n_rows, width = sum(each.n_rows for each in glimpses), len(encoding.is_categorical_)
    wanted = (
        np.clip(_SAMPLE_CELLS // width, SAMPLE_ROWS, _MOST_SAMPLED)
        if get_tags(model).target_tags.required
        else SAMPLE_ROWS
    )
    share, reader = wanted / n_rows, constant(targets)
    pooled, _ = combine(_pool, [task(partial(_survey, share), reader, part) for part in parts])
    (whole,) = compute([pooled])
    if not whole.weight:
        raise ValueError("class_weight and sample_weight leave no row with a weight above zero.")
    repeats = as_counts(whole.sample.weights) if share >= 1 else None
    if is_new:
        tallies = (
            whole.counts
            if repeats is None
            else [count_categories(each, repeats) for each in whole.sample.columns.labels]
        )
        categories = [commonest(counts, originals, sum(whole.lengths)) for counts, originals in tallies]
        encoding._conclude(whole.sample.columns.numbers, whole.extent, categories)
    draft.__dict__.update(vars(model), _weight_totals=(whole.weight, sum(whole.lengths)))

    factor, reader = None if whole.is_even else sum(whole.lengths) / whole.weight, constant(targets)
    table, codes, weights = _encode(model, whole.sample, factor)
    rows = np.arange(table.shape[0])
    sample = Data(
        Inputs(table, weights),
        rows,
        encoding.unit_range_,
        encoding._groups(),
        rows[:0],
        codes,
        stands_for=sum(whole.lengths),
        counts=repeats,
    )
    sample = model._group_rows(sample)
    if share >= 1 and len(sample.rows) != len(rows):  # its repeats were rewritten
        shard = Shard(table, codes, sample.inputs.weights).take(sample.rows)
        return Reading(sample._replace(stands_for=0), [constant(shard)], [len(sample.rows)])
    shards = [task(partial(_shard, factor), reader, part) for part, n in zip(parts, whole.lengths, strict=True) if n]
    return Reading(sample, shards, list(filter(None, whole.lengths)))


def _open_preprocessor(model: MinibatchEstimator, X: Any) -> bool:
    """Tell the kinds of the columns from a few rows. Returns whether it has yet to be fitted."""
    X = model._as_table(X, True)
    columns, encoding = model._training_columns(X, True), model.preprocessor_
    if is_new := not hasattr(encoding, "is_categorical_"):
        copy_column_attributes(model, encoding)
        encoding._begin(columns.is_categorical, X)
    return is_new


class _Glimpse(NamedTuple):
    #: Of those that have some weight.
    n_rows: int
    X: Any
    tally: Any


class _Rows(NamedTuple):
    columns: Columns
    targets: Array | None
    weights: Array

    def take(self, rows: Array) -> "_Rows":
        return _Rows(self.columns.take(rows), take(self.targets, rows), self.weights[rows])


class _Survey(NamedTuple):
    lengths: list[int]
    weight: float = 0.0
    #: Whether every weight is 1.
    is_even: bool = True
    sample: Any = None
    extent: Extent | None = None
    counts: Sequence[tuple[Counter[str], dict[str, Any]]] = ()


def _some(n: int, count: int) -> Array:
    return np.sort(np.random.default_rng(n).choice(n, min(n, count), replace=False))


def _glimpse(count: int, targets: Targets, part: FitArguments) -> _Glimpse | None:
    if not part.X.shape[0]:
        return None
    rows = np.flatnonzero(weights := weights_of(part))
    sample = rows[_some(len(rows), count)]
    return _Glimpse(len(rows), take(part.X, sample), targets.tally(part.y, weights, sample))


def _rows(targets: Targets, part: FitArguments) -> _Rows:
    """Those that have some weight."""
    model = targets.model
    columns = read_columns(model, model._as_table(part.X, False), fitted=model.preprocessor_.is_categorical_)
    model._check_range(columns, True)
    rows = _Rows(columns, *targets.encode(part.y, weights_of(part)))
    return rows if rows.weights.all() else rows.take(np.flatnonzero(rows.weights))


def _survey(share: float, targets: Targets, part: FitArguments) -> _Survey:
    rows = _rows(targets, part)
    if not (n := len(rows.weights)):
        return _Survey([0])
    sample, extent = rows.take(_some(n, math.ceil(share * n))), targets.model.preprocessor_._extent(rows.columns)
    counts = [_pool_counts([count_categories(column)]) for column in rows.columns.labels]
    return _Survey([n], float(rows.weights.sum()), bool((rows.weights == 1).all()), sample, extent, counts)


def _pool(*surveys: Any) -> _Survey:
    lengths = [n for each in surveys for n in each.lengths]
    if not (filled := [each for each in surveys if each.weight]):
        return _Survey(lengths)
    _, weights, evens, samples, extents, counts = zip(*filled, strict=True)
    columns, *others = zip(*samples, strict=True)
    sample = _Rows(reduce(Columns.append, columns), *map(stack, others))
    pooled = list(map(_pool_counts, zip(*counts, strict=True)))
    return _Survey(lengths, sum(weights), all(evens), sample, reduce(Extent.union, extents), pooled)


def _pool_counts(tallies: Sequence[tuple[Counter[str], dict[str, Any]]]) -> tuple[Counter[str], dict[str, Any]]:
    counts = Counter(dict(sum((each for each, _ in tallies), Counter[str]()).most_common(_MOST_COUNTED)))
    return counts, {text: value for _, originals in tallies for text, value in originals.items() if text in counts}


def _encode(model: MinibatchEstimator, rows: _Rows, factor: float | None) -> Shard:
    table: Table = model.preprocessor_._encode(rows.columns)
    return Shard(table, rows.targets, None if factor is None else (rows.weights * factor).astype(np.float32)[:, None])


def _shard(factor: float | None, targets: Targets, part: FitArguments) -> Shard:
    return _encode(targets.model, _rows(targets, part), factor)
