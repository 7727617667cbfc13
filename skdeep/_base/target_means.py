"""Let a table's target means learn from the training rows, while those rows are encoded."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from skdeep._algorithms import Inputs
from skdeep._backends import Table
from skdeep._base.validation import read_groups, read_weights
from skdeep._training import TrainingData
from skdeep._training.data import group_ids
from skdeep.preprocessing._features.crosses import choose_crosses, find_levels
from skdeep.preprocessing._features.replays import hash_rows
from skdeep.preprocessing._features.target_means import empty_means, target_statistics
from skdeep.preprocessing._matrices import dense, in_kernel_layout
from skdeep.preprocessing._table_encoder import TableEncoder
from skdeep.preprocessing._tables.columns import Columns
from skdeep.preprocessing._tables.memory_map import stays_on_disk

#: Crosses are chosen on this many rows, at least and at most.
_FEWEST_ROWS, _MOST_ROWS = 1000, 30_000
#: Past these, the search is slow, or a cross adds too many features.
_MOST_COLUMNS, _MOST_RESPONSES = 256, 8


def add_crosses(model: Any, columns: Columns, data: TrainingData) -> TableEncoder:
    """The model's new encoder, with unfitted target means for the crosses that a pilot network fails to learn."""
    encoder, targets = model.preprocessor_.encoder_, model._targets
    fits = len(columns.schema.is_categorical) <= _MOST_COLUMNS and targets.n_responses <= _MOST_RESPONSES
    if not fits or len(data.rows) < _FEWEST_ROWS or encoder.unit_range or stays_on_disk(columns.numbers):
        return encoder
    rows = data.sample(_MOST_ROWS).rows
    # Duplicates agree in every cross.
    ids = hash_rows(columns.take(rows), data.targets[rows]) if data.groups is None else data.groups[rows]
    rows = rows[np.sort(np.unique(ids, return_index=True)[1])]
    if len(rows) < _FEWEST_ROWS or not (levels := find_levels(sample := columns.take(rows))):
        return encoder
    responses = dense(targets.responses(data.targets[rows]))
    statistics = target_statistics(responses, np.ones(len(rows)), np.arange(len(rows)))
    # With the calendar's cycles, the pilot would learn single days by heart.
    simpler = replace(encoder, features=[each for each in encoder.target_means if each.source == "category"])
    table = simpler.learn(sample, statistics, is_final=False)[1]
    crosses = choose_crosses(levels, sample, model._pilot_residuals(table, simpler.n_continuous, responses))
    means = [empty_means(each.columns[0], "category", targets.n_responses, len(data.rows), each) for each in crosses]
    return replace(encoder, features=encoder.features + means)


def learn_target_means(
    encoder: TableEncoder, targets: Any, columns: Columns, data: TrainingData, first: bool
) -> tuple[TableEncoder, TrainingData]:
    """Return the new encoder, and the data with its table. A row that was listed several times becomes several rows."""
    if not encoder.target_means:
        return encoder, data.with_table(encoder.transform(columns))
    is_whole = np.array_equal(data.rows, np.arange(columns.numbers.shape[0]))
    labelled, y = columns if is_whole else columns.take(data.rows), data.targets[data.rows]
    encoder = replace(encoder, seen_rows=encoder.seen_rows.after(labelled, y))
    status = "replace" if not data.incremental else "seen" if encoder.seen_rows.is_replay else "new"
    statistics = target_statistics(targets.responses(y), data.weights, group_ids(data.rows, data.groups), status)
    encoder, table = encoder.learn(labelled, statistics, is_final=first and not data.incremental)
    if len(data.unlabeled):
        tables = table, encoder.transform(columns.take(data.unlabeled))
        table = in_kernel_layout(sparse.vstack(tables, "csr")) if sparse.issparse(table) else np.vstack(tables)

    order, n = np.r_[data.rows, data.unlabeled], len(data.rows)
    weights, groups = (None if each is None else each[order] for each in (data.inputs.weights, data.groups))
    rows = {"rows": np.arange(n), "unlabeled": np.arange(n, len(order)), "groups": groups, "counts": None}
    return encoder, data._replace(inputs=Inputs(table, weights), targets=data.targets[order], **rows)  # type: ignore[arg-type]


def with_duplicates_grouped(model: Any, columns: Columns, data: TrainingData) -> TrainingData:
    """Group the rows before they have target means, which would tell duplicates apart."""
    table, one_hot = model.preprocessor_.encoder_.encode_for_deduplication(columns)
    grouped = model._group_duplicates(data.with_table(table)._replace(one_hot=one_hot), always=True)
    return grouped._replace(one_hot=data.one_hot)


def encode_training_rows(model: Any, columns: Columns, y: Any, weights: Any, groups: Any) -> Table:
    """Encode rows that a model was fitted to, in their order, without their own targets or their groups'."""
    encoder, rows = model.preprocessor_.encoder_, np.arange(columns.numbers.shape[0])
    weights = read_weights(1 if weights is None else weights, len(rows), "sample_weight", may_be_zero=True)
    if weights is None or not weights.any():  # the means hold none of their targets
        return encoder.transform(columns)
    targets = model._targets.transform(model._targets.check(y, len(rows)), is_unseen=False)
    groups = None if groups is None else read_groups(groups, 0)
    data = TrainingData(Inputs(None), rows, encoder.unit_range, encoder.groups, rows[:0], targets, groups)
    ids = group_ids(rows, with_duplicates_grouped(model, columns, data).groups)
    weights = weights / weights[weights > 0].mean()
    statistics = target_statistics(model._targets.responses(targets), weights, ids, "replace")
    return copy.deepcopy(encoder).learn(columns, statistics, is_final=False)[1]
