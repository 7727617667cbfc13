"""Labels in, probabilities out."""

import itertools
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags

from skdeep._algorithms.backprop import Head, Objective
from skdeep._backends.operations import Array, Loss
from skdeep.estimators import parameters as p
from skdeep.estimators.data import Data, FitArguments
from skdeep.estimators.labels import class_weights, encode, find_classes, label_columns, side_by_side
from skdeep.estimators.supervised import Supervised


@p.estimator
class Classifier(ClassifierMixin, Supervised):
    """Each column of y is a target. Two classes share one logit, and more have a softmax."""

    class_weight: Any = p.parameter(
        None,
        p.instance("dict", dict, list) | p.one_of("balanced", None),
        "A weight for each class, which multiplies sample_weight. 'balanced' makes the classes count equally. "
        "For several targets, give a list of dicts.",
    )
    label_smoothing: float | str = p.parameter(
        "auto",
        p.SHARE | p.AUTO,
        "The share of each target that is spread over all classes. 'auto' is at most 0.05, and shrinks with the rarest "
        "class, whose probability it would inflate. It is 0 for a first partial_fit.",
    )

    #: What label_smoothing="auto" is for classes of one size.
    _SMOOTHING: ClassVar = 0.0
    _about_targets = "_target_kind", "_classes"
    _attributes: ClassVar = {
        "classes_ : ndarray or list of ndarray": "The labels; a list of them for several targets; "
        "or the columns' numbers, if y is a multilabel matrix of zeros and ones."
    }

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Make one minibatched pass over X, at a constant rate. The first call needs all the `classes`."""
        if isinstance(self.class_weight, str):
            raise ValueError(
                "class_weight='balanced' needs all of y. Give partial_fit a dict from compute_class_weight."
            )
        if classes is None and not self.__sklearn_is_fitted__() and np.shape(y)[1:] in ((), (1,)):
            raise ValueError("classes must be passed on the first call to partial_fit.")
        return self._fit(FitArguments(X, y, sample_weight, classes), incremental=True)

    def predict_log_proba(self, X: Any) -> Array | list[Array]:
        """Return the logarithm of `predict_proba`."""
        scores = self._predict(X, lambda members: _joined(self._log_probabilities(members)))
        if self._target_kind == "several":
            return np.hsplit(scores, np.cumsum([len(classes) for classes in self._classes[:-1]]))
        return scores if self._target_kind == "single" else scores[:, 1::2].copy()

    def predict_proba(self, X: Any) -> Array | list[Array]:
        """Return the probability of each class in `classes_`, or of each label. Several targets give a list."""
        scores = self.predict_log_proba(X)
        return [np.exp(score) for score in scores] if isinstance(scores, list) else np.exp(scores, out=scores)

    def decision_function(self, X: Any) -> Array | list[Array]:
        """Return a logit for each class or label, or just one for two classes. Several targets give a list."""
        joined = self._predict(X, lambda members: _joined(self._logits(members)))
        if self._target_kind == "multilabel":
            return joined
        logits = [joined[:, each.start if each.stop - each.start == 1 else each] for each in self._outputs()]
        return logits[0] if self._target_kind == "single" else logits

    def predict(self, X: Any) -> Array:
        """Return the likeliest class of each row, for each target."""
        codes = self._predict(X, lambda members: _joined(list(map(_likeliest, self._logits(members)))))
        labels = [classes[code] for classes, code in zip(self._classes, codes.T, strict=True)]
        return labels[0] if self._target_kind == "single" else side_by_side(labels)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of rows whose targets are all predicted correctly."""
        self._check_fitted()
        if self._target_kind != "several":
            return super().score(X, y, sample_weight)
        predicted = self.predict(X)
        return float(
            np.average(
                (predicted == side_by_side(label_columns(self._read_y(y, len(predicted))))).all(axis=1),
                weights=sample_weight,
            )
        )

    def _logits(self, members: list[Array]) -> list[Array]:
        """For each target. An ensemble's are those of its mean probabilities."""
        if len(members) == 1:
            return [members[0][:, outputs] for outputs in self._outputs()]
        return [np.diff(score) if score.shape[1] == 2 else score for score in self._log_probabilities(members)]

    def _log_probabilities(self, members: list[Array]) -> list[Array]:
        return [_log_mean_exp([_log_softmax(z[:, outputs]) for z in members]) for outputs in self._outputs()]

    def _read_targets(
        self, given: FitArguments, n: int, weights: Array | None, first: bool
    ) -> tuple[Array, Array | None]:
        targets = label_columns(self._read_y(given.y, n))
        if first:
            self._learn_classes(targets, given.classes)
        elif given.classes is not None and self._target_kind == "single" and set(given.classes) != set(self.classes_):
            raise ValueError(f"classes={given.classes!r} differs from the classes so far, {self.classes_!r}.")
        if len(targets) != len(self._classes):
            raise ValueError(f"y has {len(targets)} targets, but the model has {len(self._classes)}.")
        codes = list(map(encode, targets, self._classes))
        if self.class_weight is not None:
            weights = self._weigh_classes(codes, np.ones(n) if weights is None else weights)
        return np.column_stack(codes).astype(np.float32), weights

    def _learn_classes(self, targets: list[Array], declared: Any) -> None:
        for_each_target = declared is not None and all(np.ndim(each) == 1 for each in declared)
        if len(targets) == 1:
            self._target_kind, self._classes = "single", [find_classes(targets[0], declared)]
            self.classes_: Any = self._classes[0]
        elif not for_each_target and all(each.dtype.kind in "biuf" and np.isin(each, [0, 1]).all() for each in targets):
            self._target_kind, self._classes = "multilabel", [np.array([0, 1], each.dtype) for each in targets]
            self.classes_ = np.arange(len(targets))
        else:
            self._target_kind = "several"
            self.classes_ = self._classes = list(
                map(find_classes, targets, declared if for_each_target else [None] * len(targets))
            )

    def _weigh_classes(self, codes: list[Array], weights: Array) -> Array:
        """Several targets' factors multiply, as in scikit-learn."""
        wanted = self.class_weight if isinstance(self.class_weight, list) else [self.class_weight] * len(codes)
        if len(wanted) != len(codes):
            raise ValueError(f"class_weight has {len(wanted)} entries, but y has {len(codes)} targets.")
        factors = [class_weights(*each, weights) for each in zip(wanted, self._classes, codes, strict=True)]
        weights = weights * np.prod(factors, axis=0)
        if not (np.isfinite(weights).all() and np.min(factors) >= 0):
            raise ValueError(f"class_weight={self.class_weight!r} gives weights that are negative or not finite.")
        return weights

    def _outputs(self) -> list[slice]:
        """The logits of each target."""
        ends = itertools.accumulate((1 if len(classes) == 2 else len(classes) for classes in self._classes), initial=0)
        return list(itertools.starmap(slice, itertools.pairwise(ends)))

    def _choose(self, data: Data, incremental: bool) -> dict[str, Any]:
        codes, weights = data.encoded_targets[data.rows].T.astype(int), data.weights
        totals = (np.bincount(each, weights, len(classes)) for each, classes in zip(codes, self._classes, strict=True))
        balance = 0.0 if incremental else min(float(each.min() / each.mean()) for each in totals)
        return super()._choose(data, incremental) | {"label_smoothing": round(self._SMOOTHING * balance, 6)}

    def _head_width(self) -> int:
        return self._outputs()[-1].stop

    def _objective(self, data: Data) -> Objective:
        heads = [
            Head(Loss.SIGMOID if len(classes) == 2 else Loss.SOFTMAX, outputs, slice(target, target + 1))
            for target, (classes, outputs) in enumerate(zip(self._classes, self._outputs(), strict=True))
        ]
        heads = [Head(Loss.SIGMOID)] if self._target_kind == "multilabel" else heads
        return Objective(
            heads, data.targets, self.settings_["label_smoothing"], brier=True, linear_path=self._shortcut(data)
        )

    def _strata(self, data: Data) -> Array:
        return data.encoded_targets[:, 0]

    def _upgrade(self, version: int) -> None:
        super()._upgrade(version)
        if version < 3 and self.__sklearn_is_fitted__():
            self.settings_["label_smoothing"] = self.label_smoothing

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


def _joined(parts: list[Array]) -> Array:
    return np.hstack(parts) if parts[1:] else parts[0]


def _likeliest(logits: Array) -> Array:
    return (logits > 0).astype(int) if logits.shape[1] == 1 else logits.argmax(axis=1, keepdims=True)


def _log_softmax(logits: Array) -> Array:
    if logits.shape[1] == 1:
        logits = np.hstack([np.zeros_like(logits), logits])
    logits = np.array(logits, order="F")  # NumPy is slow to reduce short rows
    logits -= logits.max(axis=1, keepdims=True)
    logits -= np.log(np.exp(logits).sum(axis=1, keepdims=True))
    return logits


def _log_mean_exp(scores: list[Array]) -> Array:
    if len(scores) == 1:
        return scores[0]
    top = np.max(scores, axis=0)
    return top + np.log(np.exp(scores - top).mean(axis=0))
