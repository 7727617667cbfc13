"""Score a classifier by log loss, which scikit-learn's own scorer cannot do for every model, target and fold."""

import contextlib
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import cross_validate
from sklearn.utils.parallel import Parallel, delayed

from skdeep._backends import Array
from skdeep.comparison import probabilities
from skdeep.comparison.probabilities import Answer, columns, one_hot

_LOG_LOSS = "neg_log_loss"


@dataclass
class Trial:
    """`cross_validate`, with log loss before the measures in `scoring`."""

    model: Any
    X: Any
    y: Array
    scoring: dict[str, Any]
    params: dict[str, Any]
    groups: Any
    weights: Array

    def run(self, splits: list[tuple[Array, Array]], n_jobs: int | None) -> dict[str, Array]:
        """It also has "calibrated": for each fold, whether the model gave no probabilities of its own."""
        folds = Parallel(n_jobs)(delayed(self._fold)(*split) for split in splits)
        scored = [each for each in folds if isinstance(each, dict)]
        errors = [each for each in folds if isinstance(each, Exception)]
        if not scored:
            raise errors[0]
        if errors:
            warnings.warn(f"{len(errors)} of {len(folds)} folds failed: {errors[0]}", FitFailedWarning, stacklevel=2)
        return {
            key: np.hstack([each[key] if isinstance(each, dict) else np.nan for each in folds]) for key in scored[0]
        }

    def _fold(self, train: Array, test: Array) -> dict[str, Any] | Exception:
        classes = [np.unique(each) for each in columns(self.y[train])]
        try:
            found, answer = self._fit(train, test, classes)
            chances = answer.values if answer.are_probabilities else self._calibrate(answer.values, train, classes)
        except (ValueError, TypeError) as error:
            return error
        targets = zip(chances, self._truths(test, classes), strict=True)
        score = np.mean([probabilities.neg_log_loss(*each, self.weights[test]) for each in targets])
        return found | {f"test_{_LOG_LOSS}": score, "calibrated": not answer.are_probabilities}

    def _fit(self, train: Array, test: Array, classes: list[Array]) -> tuple[dict[str, Any], Answer]:
        """`cross_validate` knows how to split X and `params`, but only a scorer gets to see the test rows."""
        answers = []

        def listen(model: Any, X: Any, y: Array) -> float:
            answers.append(probabilities.ask(model, X, classes))
            return np.nan

        scoring = {_LOG_LOSS: listen, **self.scoring}
        found = cross_validate(self.model, self.X, self.y, cv=[(train, test)], scoring=scoring, params=self.params)
        if not answers:
            raise ValueError("The model could not predict. The warnings above say why.")
        return found, answers[0]

    def _calibrate(self, margins: list[Array], train: Array, classes: list[Array]) -> list[Array]:
        """The test rows have no say in it."""
        held, answers = [], []
        for inner, outer in probabilities.calibration_folds(train, self.y, self.groups):
            # The real fit has given its warnings, and a smaller one may have too few rows for the model.
            with warnings.catch_warnings(action="ignore"), contextlib.suppress(ValueError):
                answers.append(self._fit(inner, outer, classes)[1].values)
                held.append(outer)
        if not held:  # too few rows to hold any out
            held, answers = [train], [self._fit(train, train, classes)[1].values]
        rows, held_out = np.concatenate(held), map(np.vstack, zip(*answers, strict=True))
        targets = zip(margins, held_out, self._truths(rows, classes), strict=True)
        return [probabilities.calibrate(*each, self.weights[rows]) for each in targets]

    def _truths(self, rows: Array, classes: list[Array]) -> list[Array]:
        return [one_hot(*each) for each in zip(columns(self.y[rows]), classes, strict=True)]
