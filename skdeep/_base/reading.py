"""From the arguments of ``fit`` to encoded rows."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from sklearn.utils import check_consistent_length

from skdeep._algorithms import Inputs
from skdeep._backends import Array
from skdeep._base.callbacks import without_callbacks
from skdeep._base.scale_checks import check_same_scale, pipeline_remedy
from skdeep._base.validation import as_counts, read_groups, read_weights
from skdeep._training import TrainingData
from skdeep.preprocessing import _memory_map
from skdeep.preprocessing._columns import Columns, on_host, read_columns
from skdeep.preprocessing._numbers import sample_rows
from skdeep.preprocessing._preprocessor import Statistics, measure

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

    def __init__(self, model: "BaseDeepEstimator", X: Any, first: bool) -> None:
        if first:
            model.preprocessor_, model._targets = model._make_preprocessor(X), model._make_target_encoder()
            copy_column_attributes(model.preprocessor_, model)
        self.model, self.preprocessor, self.targets, self.first = model, model.preprocessor_, model._targets, first
        self.is_categorical: Array | None = getattr(self.preprocessor, "is_categorical_", None)
        #: Each target's total weight by class, if that is known for more rows than are being read.
        self.class_totals: list[Array] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"model": without_callbacks(self.model)}

    def read_X(self, X: Any) -> Columns:
        """The first rows that are read decide the kind of each column."""
        X = self.preprocessor._as_table(X)
        columns = read_columns(self.model, X, self.model.categorical_features, self.is_categorical)
        self.is_categorical = columns.is_categorical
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

    def fit_preprocessor(self, sample: Columns, statistics: Statistics, X: Any) -> None:
        """A frozen pretrainer's is fitted already, and stays as it is."""
        if not hasattr(self.preprocessor, "encoder_"):
            copy_column_attributes(self.model, self.preprocessor)
            self.preprocessor._fit(sample, statistics, X)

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
            every_row = _memory_map.append(columns, self._read_like(columns, given.X_unlabeled, "X_unlabeled"))
        unlabeled = np.arange(n, every_row.numbers.shape[0])
        if not hasattr(self.preprocessor, "encoder_"):
            seen = np.r_[rows, unlabeled]
            repeats = None if counts is None else np.r_[counts[rows], np.ones(len(unlabeled), int)]
            statistics = measure(every_row, self.preprocessor.enabled, None if len(rows) == n else seen, repeats)
            sample = every_row if len(rows) == n else every_row.take(seen[sample_rows(len(seen))])
            self.fit_preprocessor(sample, statistics, given.X)
        totals = self.update_weight_totals(float(n if weights is None else weights.sum()), len(rows), running)
        data = self._assemble(every_row, rows, unlabeled, targets, weights, totals)
        if given.groups is not None:
            check_consistent_length(columns.numbers, given.groups)
            data = data._replace(groups=read_groups(given.groups, len(unlabeled)))
        return data._replace(validation=self._validation(columns, given), counts=counts, incremental=given.incremental)

    def _validation(self, columns: Columns, given: FitArguments) -> TrainingData | None:
        if given.X_val is None:
            if given.y_val is not None or given.sample_weight_val is not None:
                raise ValueError("y_val and sample_weight_val need X_val.")
            return None
        if given.y_val is None and self.targets:
            raise ValueError("X_val needs y_val.")
        held_out = self._read_like(columns, given.X_val, "X_val")
        n = held_out.numbers.shape[0]
        weights = read_weights(given.sample_weight_val, n, "sample_weight_val")
        targets, weights = self.encode_y(self.targets and self.targets.check(given.y_val, n), weights, is_unseen=True)
        rows = _weighted_rows(weights, n, "sample_weight_val")
        totals = float(n if weights is None else weights.sum()), len(rows)
        return self._assemble(held_out, rows, rows[:0], targets, weights, totals)

    def _read_like(self, columns: Columns, X: Any, name: str) -> Columns:
        """Rows that must be like those of `columns`."""
        X = self.preprocessor._as_table(X)
        try:
            others = read_columns(self.model, X, fitted=columns.is_categorical)
        except ValueError as error:
            raise ValueError(f"{name} does not match X: {error} {pipeline_remedy(name)}") from error
        check_same_scale(columns.numbers, others.numbers, name, warn=name != "X_val")  # which may be a later period
        return others

    def _assemble(
        self, columns: Columns, rows: Array, unlabeled: Array, targets: Any, weights: Any, totals: tuple[float, int]
    ) -> TrainingData:
        if weights is not None:
            weights = np.maximum(weights / totals[0] * totals[1], _LIGHTEST * (weights > 0))
            weights = np.r_[weights, np.ones(len(unlabeled))].astype(np.float32)[:, None]
        if len(unlabeled) and targets is not None:
            targets = np.pad(targets, [(0, len(unlabeled)), (0, 0)])
        encoder = self.preprocessor.encoder_
        inputs = Inputs(encoder.transform_lazily(columns), weights)
        return TrainingData(inputs, rows, encoder.unit_range, encoder.groups, unlabeled, targets)


def read_in_memory(model: "BaseDeepEstimator", given: FitArguments, first: bool) -> TrainingData:
    given = FitArguments._make(map(on_host, given))
    return model._group_duplicates(Reader(model, given.X, first).read(given))


def copy_column_attributes(source: Any, target: Any) -> None:
    for name in "n_features_in_", "feature_names_in_":
        vars(target).pop(name, None)
        vars(target).update({name: vars(source)[name]} if name in vars(source) else {})


def _weighted_rows(weights: Array | None, n: int, name: str, may_be_empty: bool = False) -> Array:
    rows = np.arange(n) if weights is None else np.flatnonzero(weights)
    if not (len(rows) or may_be_empty):
        raise ValueError(f"With class_weight, every weight in {name} is zero.")
    return rows
