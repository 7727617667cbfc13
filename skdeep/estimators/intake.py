"""How a fit reads its arguments: checks, encoding and the rows' weights."""

import copy
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import check_consistent_length

from skdeep._algorithms.inputs import Inputs
from skdeep._backends.operations import Array
from skdeep.estimators import mapped
from skdeep.estimators.columns import Columns, read_columns
from skdeep.estimators.cupy_arrays import on_host
from skdeep.estimators.data import Data, FitArguments
from skdeep.estimators.likeness import check_same_scale, check_same_transform, pipeline_remedy
from skdeep.estimators.preprocessor import Preprocessor
from skdeep.estimators.settings import Settings
from skdeep.estimators.validation import as_counts, read_groups, read_weights

#: A row's weight is at least this share of the mean, which float32 can hold.
_LIGHTEST = 1e-20


def copy_column_attributes(source: Any, target: Any) -> None:
    for name in "n_features_in_", "feature_names_in_":
        vars(target).pop(name, None)
        vars(target).update({name: vars(source)[name]} if name in vars(source) else {})


def _is_wild(columns: Columns, encoding: Preprocessor) -> bool:
    """Whether the encoded numbers may be large enough to make any solver diverge."""
    (low, high), scaling = columns.bounds, encoding.scaling_
    return scaling["kind"] != "robust" and not max(-low, high) / 1000 < scaling["scale"].min(initial=np.inf)


class Intake(Settings):
    #: The attributes that training changes in place.
    _trained: ClassVar[tuple[str, ...]]

    def _read_targets(
        self, given: FitArguments, n: int, weights: Array | None, first: bool
    ) -> tuple[Array | None, Array | None]:
        """Encode y, and adjust the rows' weights to it."""
        return None, weights

    def _as_table(self, X: Any, first: bool) -> Any:
        """The training data, as rows by columns."""
        return X

    def _check_range(self, columns: Columns, first: bool) -> None:
        """Refuse training data that this model cannot describe."""

    def _group_rows(self, data: Data) -> Data:
        """Say which rows a validation split must keep together, when the user has not."""
        return data

    def _copy_of_weights(self) -> dict[str, Any]:
        return {name: copy.deepcopy(getattr(self, name)) for name in self._trained}

    def _new_preprocessor(self) -> Preprocessor:
        """It will be fitted, unless it already is."""
        return Preprocessor(self.preprocessing is not None, self.categorical_features)

    def _read(
        self, given: FitArguments, validation: FitArguments | None, groups: Any, first: bool, incremental: bool
    ) -> Data:
        if given.read_remotely:
            return given.read_remotely(self)
        given = given._replace(X=self._as_table(given.X, first))
        columns = self._training_columns(given.X, first)
        self._check_range(columns, first)
        if incremental and not first and _is_wild(columns, self.preprocessor_):
            self.__dict__.update(self._copy_of_weights())
        if given.unlabeled is not None:
            unlabeled = self._read_beside(columns, given.unlabeled, "X_unlabeled")
            # X_val is spared this, since it may well be a later period.
            check_same_transform(columns.numbers, unlabeled.numbers, "X_unlabeled")
            given = given._replace(unlabeled=unlabeled)
        data = self._encode(columns, given, first, "sample_weight", running=incremental and not first)
        if groups is not None:
            check_consistent_length(columns.numbers, groups)
            data = data._replace(groups=read_groups(on_host(groups), len(data.unlabeled)))
        if validation is None or all(part is None for part in validation):
            return data if incremental or groups is not None else self._group_rows(data)
        if validation.X is None:
            raise ValueError("y_val and sample_weight_val need X_val.")
        if validation.y is None and data.targets is not None:
            raise ValueError("X_val needs y_val.")
        held_out = self._read_beside(columns, validation.X, "X_val")
        return data._replace(validation=copy.copy(self)._encode(held_out, validation, False, "sample_weight_val"))

    def _training_columns(self, X: Any, first: bool) -> Columns:
        if first:
            self.preprocessor_ = self._new_preprocessor()
            copy_column_attributes(self.preprocessor_, self)
        return read_columns(self, X, self.categorical_features, getattr(self.preprocessor_, "is_categorical_", None))

    def _read_beside(self, columns: Columns, X: Any, name: str) -> Columns:
        """Rows that must be like those of `columns`."""
        try:
            others = read_columns(self, X, fitted=columns.is_categorical)
        except ValueError as error:
            raise ValueError(f"{name} does not match X: {error} {pipeline_remedy(name)}") from error
        check_same_scale(columns.numbers, others.numbers, name)
        return others

    def _encode(
        self, columns: Columns, given: FitArguments, first: bool, weights_name: str, running: bool = False
    ) -> Data:
        n, encoding = columns.numbers.shape[0], self.preprocessor_
        weights = read_weights(given.weights, n, weights_name, may_be_zero=running)
        counts = as_counts(weights) if first else None
        targets, weights = self._read_targets(given, n, weights, first)
        rows = np.arange(n) if weights is None else np.flatnonzero(weights)
        if not (len(rows) or running):
            raise ValueError(f"With class_weight, every weight in {weights_name} is zero.")
        columns = columns if given.unlabeled is None else mapped.append(columns, given.unlabeled)
        unlabeled = np.arange(n, columns.numbers.shape[0])
        if not hasattr(encoding, "scaling_"):
            copy_column_attributes(self, encoding)
            repeats = None if counts is None else np.r_[counts[rows], np.ones(len(unlabeled), int)]
            encoding._fit(columns, given.X, None if len(rows) == n else np.r_[rows, unlabeled], repeats)
        # Weights are relative to their mean, which runs over all calls of partial_fit: a chunk may outweigh another.
        total, count = self._weight_totals if running else (0.0, 0)
        total, count = total + float(n if weights is None else weights.sum()), count + len(rows)
        self._weight_totals: tuple[float, int] = total, count
        if weights is not None:
            weights = np.maximum(weights / total * count, _LIGHTEST * (weights > 0))
            weights = np.r_[weights, np.ones(len(unlabeled))].astype(np.float32)[:, None]
        if len(unlabeled) and targets is not None:
            targets = np.pad(targets, [(0, len(unlabeled)), (0, 0)])
        inputs = Inputs(encoding._table(columns), weights)
        return Data(inputs, rows, encoding.unit_range_, encoding._groups(), unlabeled, targets, counts=counts)
