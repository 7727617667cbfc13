"""What a model must know about y, from a tally of each partition's."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.utils import check_array

from skdeep._backends.operations import Array
from skdeep.estimators.classifier import Classifier
from skdeep.estimators.data import FitArguments
from skdeep.estimators.labels import class_weights, encode, find_classes, label_columns, side_by_side
from skdeep.estimators.regressor import Regressor


class Targets:
    """For a model that has none."""

    def __init__(self, model: Any) -> None:
        self.model = model

    def tally(self, y: Any, weights: Array, glimpse: Array) -> Any:
        """A few numbers for a partition's y. The rows `glimpse` are a small sample of those with some weight."""

    def learn(self, tallies: Sequence[Any]) -> None:
        """Give the model the attributes that all of y would."""

    def encode(self, y: Any, weights: Array) -> tuple[Array | None, Array]:
        return self.model._read_targets(FitArguments(None, y), len(weights), weights, False)


def targets_of(model: Any) -> Targets:
    kind = _Labels if isinstance(model, Classifier) else _Numbers if isinstance(model, Regressor) else Targets
    return kind(model)


class _Labels(Targets):
    def tally(self, y: Any, weights: Array, glimpse: Array) -> list[tuple[Array, Array]]:
        """Each target's labels, and the total weight of each."""
        tallies = []
        for column in label_columns(self.model._read_y(y, len(weights))):
            labels, codes = np.unique(column, return_inverse=True)
            if labels.dtype.kind == "f" and (labels % 1).any():
                find_classes(labels)  # which refuses them, before they pile up
            tallies.append((labels, np.bincount(codes, weights)))
        return tallies

    def learn(self, tallies: Sequence[list[tuple[Array, Array]]]) -> None:
        found = [list(map(np.concatenate, zip(*target, strict=True))) for target in zip(*tallies, strict=True)]
        n = max(20, 2 * max(len(labels) for labels, _ in found))  # with fewer repeats, scikit-learn doubts the labels
        y = side_by_side([np.resize(labels, n) for labels, _ in found])
        self.model._read_targets(FitArguments(None, y), n, None, True)
        # One partition may hold a single class, so the classes are weighed here.
        wanted, self._factors = self.model.class_weight, []
        for target, (classes, (labels, totals)) in enumerate(zip(self.model._classes, found, strict=True)):
            totals = np.bincount(encode(labels, classes), totals, len(classes))
            rule = wanted[target] if isinstance(wanted, list) else {} if wanted is None else wanted
            self._factors.append(class_weights(rule, classes, np.arange(len(classes)), totals))

    def encode(self, y: Any, weights: Array) -> tuple[Array, Array]:
        model = copy.copy(self.model)
        model.class_weight = None
        codes, _ = model._read_targets(FitArguments(None, y), len(weights), None, False)
        factors = [each[column] for each, column in zip(self._factors, codes.T.astype(int), strict=True)]
        return codes, weights * np.prod(factors, axis=0)


class _Numbers(Targets):
    def tally(self, y: Any, weights: Array, glimpse: Array) -> tuple[Array, Array]:
        """A few weighted rows, which the model would scale as it does these."""
        y = check_array(self.model._read_y(y, len(weights)), ensure_2d=False, dtype=np.float64, input_name="y")
        if not weights.any():
            return y[:0], weights[:0]
        if self.model.loss not in ("squared_error", "poisson"):
            return y[glimpse], np.full(len(glimpse), np.count_nonzero(weights) / len(glimpse))
        mean = np.average(y, axis=0, weights=weights)
        spread = 0 if self.model.loss == "poisson" else np.sqrt(np.average((y - mean) ** 2, axis=0, weights=weights))
        return np.array([mean - spread, mean + spread]), np.full(2, weights.sum())

    def learn(self, tallies: Sequence[tuple[Array, Array]]) -> None:
        y, weights = map(np.concatenate, zip(*tallies, strict=True))
        if self.model.loss not in ("squared_error", "poisson"):  # their median takes no weights
            y = y[np.searchsorted(weights.cumsum(), (np.arange(len(y)) + 0.5) * weights.mean())]
        self.model._read_targets(FitArguments(None, y), len(y), weights, True)
