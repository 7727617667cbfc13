"""From the arguments of ``fit`` to encoded rows."""

import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from sklearn.base import is_outlier_detector
from sklearn.utils import check_consistent_length

from skdeep._algorithms import Inputs
from skdeep._backends import Array
from skdeep._base.callbacks import without_callbacks
from skdeep._base.scale_checks import check_same_scale, pipeline_remedy
from skdeep._base.target_means import add_crosses, learn_target_means, with_duplicates_grouped
from skdeep._base.validation import as_counts, read_groups, read_weights
from skdeep._training import TrainingData
from skdeep.preprocessing._description import warn_of_identifiers
from skdeep.preprocessing._preprocessor import EncodingOptions, Statistics, measure
from skdeep.preprocessing._ranges import measure_ranges
from skdeep.preprocessing._scaling import sample_rows
from skdeep.preprocessing._table_encoder import TableEncoder
from skdeep.preprocessing._tables import memory_map
from skdeep.preprocessing._tables.columns import Columns, read_columns, survey_columns
from skdeep.preprocessing._tables.containers import on_host
from skdeep.preprocessing._tables.inference import ValueSample
from skdeep.preprocessing._tables.schema import Schema

if TYPE_CHECKING:
    from skdeep._base.estimator import BaseDeepEstimator

#: A row's weight is at least this share of the mean, which float32 can hold.
_LIGHTEST = 1e-20


class FitArguments(NamedTuple):
    X: Any
    y: Any = None
    sample_weight: Any = None
    groups: Any = None
    X_val: Any = None
    y_val: Any = None
    sample_weight_val: Any = None
    X_unlabeled: Any = None
    #: For partial_fit: all the labels that it will meet.
    classes: Any = None
    incremental: bool = False


class Reader:
    """Checks and encodes rows for a model. In a `first` fit, it gives the model its encoders and fits them."""

    def __init__(self, model: BaseDeepEstimator, X: Any, first: bool) -> None:
        if first:
            model.preprocessor_, model._targets = model._make_preprocessor(X), model._make_y_encoder()
            copy_column_attributes(model.preprocessor_, model)
        self.model, self.preprocessor, self.targets, self.first = model, model.preprocessor_, model._targets, first
        self.schema: Schema | None = (
            self.preprocessor.encoder_.schema if hasattr(self.preprocessor, "encoder_") else None
        )
        #: Whether `encode_X` looks for crosses, which only an encoder that this reader has fitted can take.
        self.may_cross = False
        #: Each target's total weight by class, if that is known for more rows than are being read.
        self.class_totals: list[Array] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"model": without_callbacks(self.model)}

    def survey_X(self, X: Any) -> dict[int, ValueSample]:
        return survey_columns(self.model, self.preprocessor._as_table(X))

    def read_X(self, X: Any) -> Columns:
        """Unless there is a `schema`, the first rows that are read decide it."""
        columns = read_columns(self.model, self.preprocessor._as_table(X), self.schema)
        self.schema = columns.schema
        self.model._check_range(columns, self.first)
        return columns

    def encode_y(self, y: Any, weights: Array | None, is_unseen: bool) -> tuple[Array | None, Array | None]:
        """Return the encoded targets, from what their encoder's `check` gave, and the weights with `class_weight`."""
        if self.targets is None:
            return None, weights
        encoded = self.targets.transform(y, is_unseen)
        if (class_weight := getattr(self.model, "class_weight", None)) is not None:
            weights = np.ones(len(encoded)) if weights is None else weights
            weights = self.targets.apply_class_weight(encoded, weights, class_weight, self.class_totals)
        return encoded, weights

    def fit_preprocessor(self, sample: Columns, statistics: Statistics, X: Any, is_stream: bool = False) -> None:
        """A frozen pretrainer's is fitted already, and stays as it is."""
        if not hasattr(self.preprocessor, "encoder_"):
            copy_column_attributes(self.model, self.preprocessor)
            n_responses = self.targets.n_responses if self.targets else 0
            options = EncodingOptions(n_responses, is_stream, is_outlier_detector(self.model))
            self.preprocessor._fit(sample, statistics, X, options)
            self.may_cross = (
                self.targets and self.preprocessor.enabled and self.preprocessor._takes_crosses and not is_stream
            )

    def update_weight_totals(self, total: float, n_rows: int, running: bool = False) -> tuple[float, int]:
        """Weights are relative to their mean, which runs over all calls of partial_fit: chunks may differ in weight."""
        before = self.model._weight_totals if running else (0.0, 0)
        self.model._weight_totals = before[0] + total, before[1] + n_rows
        return self.model._weight_totals

    def read(self, given: FitArguments) -> TrainingData:
        columns, running = self.read_X(given.X), given.incremental and not self.first
        n = columns.numbers.shape[0]
        weights = read_weights(given.sample_weight, n, "sample_weight", may_be_zero=running)
        counts, y = as_counts(weights) if self.first else None, self.targets and self.targets.check(given.y, n)
        if self.first and self.targets:
            self.targets.fit(y, weights, given.classes)
        targets, weights = self.encode_y(y, weights, is_unseen=not self.first)
        rows, every_row = _weighted_rows(weights, n, "sample_weight", running), columns
        if given.X_unlabeled is not None:
            every_row = memory_map.append(columns, self._read_like(columns, given.X_unlabeled, "X_unlabeled"))
        unlabeled = np.arange(n, every_row.numbers.shape[0])
        if not hasattr(self.preprocessor, "encoder_"):
            seen = np.r_[rows, unlabeled]
            repeats = None if counts is None else np.r_[counts[rows], np.ones(len(unlabeled), int)]
            statistics = measure(every_row, self.preprocessor.enabled, None if len(rows) == n else seen, repeats)
            seen = seen[sample_rows(len(seen))] if columns.schema.is_plain else seen
            sample = every_row if len(rows) == n else every_row.take(seen)
            self.fit_preprocessor(sample, statistics, given.X, given.incremental)
        elif len(rows) and not self.first:
            self._extend_numbers(columns, rows)
        totals = self.update_weight_totals(float(n if weights is None else weights.sum()), len(rows), running)
        data = self._assemble(rows, unlabeled, targets, weights, totals)
        if given.groups is not None:
            check_consistent_length(columns.numbers, given.groups)
            data = data._replace(groups=read_groups(given.groups, len(unlabeled)))
        data = self.encode_X(every_row, data._replace(counts=counts, incremental=given.incremental))
        stream = (self.targets or self.preprocessor) if running else None  # a chunk may replace the preprocessor
        return data._replace(validation=self._validation(columns, given), stream=stream)

    def encode_X(self, columns: Columns, data: TrainingData) -> TrainingData:
        """Give `data` its table. The target means learn from its rows on the way."""
        encoder = self.preprocessor.encoder_
        if self.may_cross:
            self.preprocessor.encoder_ = encoder = add_crosses(self.model, columns, data)
        if self.targets and encoder.features and len(data.rows):
            if not data.incremental or data.inputs.weights is not None:  # a chunk may be a table of counts
                data = with_duplicates_grouped(self.model, columns, data)
            encoder, data = learn_target_means(encoder, self.targets, columns, data, self.first)
            self.replace_encoder(encoder)
        else:
            data = data.with_table(encoder.transform_lazily(columns))
        if self.first:
            warn_of_identifiers(self.preprocessor)
        return data

    def replace_encoder(self, encoder: TableEncoder) -> None:
        """The old preprocessor stays as it was, for the model that a failure leaves."""
        self.preprocessor = self.model.preprocessor_ = copy.copy(self.preprocessor)
        self.preprocessor.encoder_ = encoder

    def _extend_numbers(self, columns: Columns, rows: Array) -> None:
        """Take in the columns that vary for the first time, or that have drifted."""
        encoder = self.preprocessor.encoder_
        if encoder.numbers.is_unsettled:
            ranges = columns.check_ranges(measure_ranges(columns.numbers, rows))
            numbers = encoder.numbers.scale_new_columns(columns.numbers, rows, ranges)
            numbers = numbers.rescale_drifted(columns.numbers, rows, ranges)
            if numbers is not encoder.numbers:
                self.replace_encoder(encoder := replace(encoder, numbers=numbers))
        encoder.check_brightness(columns)

    def _validation(self, columns: Columns, given: FitArguments) -> TrainingData | None:
        if given.X_val is None:
            if given.y_val is not None or given.sample_weight_val is not None:
                raise ValueError("y_val and sample_weight_val need X_val.")
            return None
        if given.y_val is None and self.targets:
            raise ValueError("X_val needs y_val.")
        held_out = self._read_like(
            columns._replace(schema=self.preprocessor.encoder_.schema_for_new_rows), given.X_val, "X_val"
        )
        n = held_out.numbers.shape[0]
        weights = read_weights(given.sample_weight_val, n, "sample_weight_val")
        targets, weights = self.encode_y(self.targets and self.targets.check(given.y_val, n), weights, is_unseen=True)
        rows = _weighted_rows(weights, n, "sample_weight_val")
        totals = float(n if weights is None else weights.sum()), len(rows)
        table = self.preprocessor.encoder_.transform_lazily(held_out)
        return self._assemble(rows, rows[:0], targets, weights, totals).with_table(table)

    def _read_like(self, columns: Columns, X: Any, name: str) -> Columns:
        """Rows that must be like those of `columns`."""
        X = self.preprocessor._as_table(X)
        try:
            others = read_columns(self.model, X, columns.schema)
        except ValueError as error:
            raise ValueError(f"{name} does not match X: {error} {pipeline_remedy(name)}") from error
        tables = columns.numbers, others.numbers
        # Dates may well be of another period.
        if dates := [columns.schema.place(each.column) for each in columns.schema.times]:
            tables = np.delete(columns.numbers, dates, axis=1), np.delete(others.numbers, dates, axis=1)
        check_same_scale(*tables, name, warn=name != "X_val")
        return others

    def _assemble(
        self, rows: Array, unlabeled: Array, targets: Any, weights: Any, totals: tuple[float, int]
    ) -> TrainingData:
        """All but the table."""
        if weights is not None:
            weights = np.maximum(weights / totals[0] * totals[1], _LIGHTEST * (weights > 0))
            weights = np.r_[weights, np.ones(len(unlabeled))].astype(np.float32)[:, None]
        if len(unlabeled) and targets is not None:
            targets = np.pad(targets, [(0, len(unlabeled)), (0, 0)])
        encoder = self.preprocessor.encoder_
        return TrainingData(Inputs(None, weights), rows, encoder.unit_range, encoder.groups, unlabeled, targets)


def read_in_memory(model: BaseDeepEstimator, given: FitArguments, first: bool) -> TrainingData:
    given = FitArguments._make(map(on_host, given))
    return model._group_duplicates(Reader(model, given.X, first).read(given))


def read_with_cells(model: BaseDeepEstimator, given: FitArguments, first: bool) -> TrainingData:
    data, preprocessor = read_in_memory(model, given, first), model.preprocessor_
    return data._replace(cells=read_columns(model, on_host(given.X), preprocessor.encoder_.schema_for_new_rows))


def copy_column_attributes(source: Any, target: Any) -> None:
    for name in "n_features_in_", "feature_names_in_":
        vars(target).pop(name, None)
        vars(target).update({name: vars(source)[name]} if name in vars(source) else {})


def _weighted_rows(weights: Array | None, n: int, name: str, may_be_empty: bool = False) -> Array:
    rows = np.arange(n) if weights is None else np.flatnonzero(weights)
    if not (len(rows) or may_be_empty):
        raise ValueError(f"With class_weight, every weight in {name} is zero.")
    return rows
