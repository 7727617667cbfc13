"""Labels in, probabilities out."""

from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from scipy.special import log_expit
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags, check_array, column_or_1d
from sklearn.utils.class_weight import compute_class_weight, compute_sample_weight
from sklearn.utils.multiclass import type_of_target

from skdeep.algorithms.backprop import Objective
from skdeep.backends.operations import Array, Loss
from skdeep.estimators import parameters as p
from skdeep.estimators.data import Data, Given
from skdeep.estimators.supervised import Supervised


@p.estimator
class Classifier(ClassifierMixin, Supervised):
    """Two classes share one logit; more have a softmax; several labels have a logit each."""

    class_weight: Any = p.parameter(
        None,
        p.instance("dict", dict, list) | p.one_of("balanced", None),
        "A weight for each class, which multiplies sample_weight. 'balanced' makes the classes count equally. "
        "For several labels, give a list of dicts.",
    )
    label_smoothing: float = p.parameter(0.0, p.SHARE, "The share of each target that is spread over all classes.")

    _attributes: ClassVar = {"classes_ : ndarray": "The labels, or the columns' numbers if y is multilabel."}

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Make one minibatched pass over X, at a constant rate. The first call needs all the `classes`."""
        if isinstance(self.class_weight, str):
            raise ValueError(
                "class_weight='balanced' needs all of y. Give partial_fit a dict from compute_class_weight."
            )
        if not self.__sklearn_is_fitted__():
            if classes is None and np.shape(y)[1:] in ((), (1,)):
                raise ValueError("classes must be passed on the first call to partial_fit.")
        elif classes is not None and not self._multilabel and not np.array_equal(np.unique(classes), self.classes_):
            raise ValueError(f"classes={classes!r} differs from the classes so far, {self.classes_!r}.")
        return self._fit(Given(X, y, sample_weight, classes), partial=True)

    def decision_function(self, X: Any) -> Array:
        """Return the logits: one for each class or label, or a single one if there are two classes."""
        logits = self._through(X, self._layers())
        return logits[:, 0] if logits.shape[1] == 1 else logits

    def predict_log_proba(self, X: Any) -> Array:
        """Return the logarithm of each class's, or each label's, probability."""
        logits = self.decision_function(X)
        if self._multilabel:
            return log_expit(logits)
        if logits.ndim == 1:
            logits = np.column_stack([np.zeros_like(logits), logits])
        logits -= logits.max(axis=1, keepdims=True)
        return logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))

    def predict_proba(self, X: Any) -> Array:
        """Return the probability of each class, in the order of `classes_`, or of each label."""
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Any) -> Array:
        """Return the likeliest class of each row, or its labels as ones and zeros."""
        logits = self.decision_function(X)
        if self._multilabel:
            return (logits > 0).astype(self._label_dtype)
        return self.classes_[(logits > 0).astype(int) if logits.ndim == 1 else logits.argmax(axis=1)]

    def _read_targets(self, given: Given, weights: Array | None, first: bool) -> tuple[Array, Array | None]:
        if given.y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        y = given.y.toarray() if sparse.issparse(given.y) else given.y
        y = check_array(y, ensure_2d=False, dtype=None, input_name="y")
        y = column_or_1d(y, warn=True) if y.shape[1:] == (1,) else y
        if first:
            self._learn_classes(y, given.classes)
        if y.shape[1:] != ((len(self.classes_),) if self._multilabel else ()):
            raise ValueError(f"y has shape {y.shape}, which does not match the labels so far.")
        known = np.isin(y, [0, 1] if self._multilabel else self.classes_)
        if not known.all():
            raise ValueError(f"y has labels that are not in classes_: {list(dict.fromkeys(y[~known].tolist()))[:10]}.")
        codes = y if self._multilabel else np.searchsorted(self.classes_, y)[:, None]
        if self.class_weight is not None:
            weights = self._weigh_classes(codes, np.ones(len(y)) if weights is None else weights)
        return np.ascontiguousarray(codes, np.float32), weights

    def _learn_classes(self, y: Array, declared: Any) -> None:
        kind = type_of_target(y, input_name="y", raise_unknown=True)
        if kind not in ("binary", "multiclass", "multilabel-indicator"):
            raise ValueError(f"Unknown label type: {kind}. A classifier needs classes, or a matrix of zeros and ones.")
        self._multilabel, self._label_dtype = y.ndim == 2, y.dtype.str
        self.classes_ = np.arange(y.shape[1]) if self._multilabel else np.unique(y if declared is None else declared)
        if len(self.classes_) < 2:
            raise ValueError(f"A classifier needs at least two classes, but y has one class: {self.classes_.tolist()}.")

    def _weigh_classes(self, codes: Array, weights: Array) -> Array:
        if self._multilabel:
            weights = weights * compute_sample_weight(self.class_weight, codes)
        elif self.class_weight == "balanced":
            weights = weights / np.maximum(np.bincount(codes[:, 0], weights), np.finfo(float).tiny)[codes[:, 0]]
        else:
            weights = (
                weights * compute_class_weight(self.class_weight, classes=self.classes_, y=self.classes_)[codes[:, 0]]
            )
        if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
            raise ValueError(
                f"class_weight={self.class_weight!r} gives weights that are negative, infinite or all zero."
            )
        return weights

    def _head_width(self) -> int:
        return 1 if len(self.classes_) == 2 and not self._multilabel else len(self.classes_)

    def _objective(self, data: Data) -> Objective:
        loss = Loss.SIGMOID if self._multilabel or len(self.classes_) == 2 else Loss.SOFTMAX
        return Objective(loss, data.targets, self.label_smoothing)

    def _strata(self, data: Data) -> Array | None:
        return None if self._multilabel or data.targets is None else data.targets[:, 0]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
