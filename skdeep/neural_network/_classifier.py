"""What the classifiers share: labels in, probabilities out."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin, MultiOutputMixin
from sklearn.utils import Tags

from skdeep._algorithms import Objective
from skdeep._backends import Array
from skdeep._base import FitArguments, Settings
from skdeep._training import TrainingData
from skdeep._utils import parameters as p
from skdeep.neural_network._base import LINEAR_PATH, SUPERVISED_ATTRIBUTES, BaseNetwork
from skdeep.preprocessing._class_targets import ClassTargets


@p.estimator
class NetworkClassifier(MultiOutputMixin, ClassifierMixin, BaseNetwork):
    linear_path: bool = p.parameter(True, p.BOOLEAN, LINEAR_PATH)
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
    __metadata_request__fit = {"y_val": True}  # noqa: RUF012
    _attributes: ClassVar = SUPERVISED_ATTRIBUTES | {
        "classes_ : ndarray or list of ndarray": "The labels; a list of them for several targets; "
        "or the columns' numbers, if y is a multilabel matrix of zeros and ones."
    }

    @property
    def classes_(self) -> Any:
        kind, classes = self._targets.kind, self._targets.classes
        return classes[0] if kind == "single" else classes if kind == "several" else np.arange(len(classes))

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:  # type: ignore[override]
        """Make one minibatched pass over X, at a constant rate. The first call needs all the `classes`."""
        if isinstance(self.class_weight, str):
            raise ValueError("class_weight='balanced' needs all of y. For partial_fit, use compute_class_weight.")
        if classes is None and not self.__sklearn_is_fitted__() and np.shape(y)[1:] in ((), (1,)):
            raise ValueError("classes must be passed on the first call to partial_fit.")
        is_known = self.__sklearn_is_fitted__() and self._targets.kind == "single"
        if classes is not None and is_known and set(classes) != set(self.classes_):
            raise ValueError(f"classes={classes!r} differs from the classes so far, {self.classes_!r}.")
        return self._fit(FitArguments(X, y, sample_weight, classes=classes, incremental=True))

    def predict_log_proba(self, X: Any) -> Array | list[Array]:
        """Return the logarithm of `predict_proba`."""
        scores = self._predict(X, lambda members: _joined(self._log_probabilities(members)))
        if self._targets.kind == "several":
            return np.hsplit(scores, np.cumsum([len(classes) for classes in self._targets.classes[:-1]]))
        return scores if self._targets.kind == "single" else scores[:, 1::2].copy()

    def predict_proba(self, X: Any) -> Array | list[Array]:
        """Return the probability of each class in `classes_`, or of each label. Several targets give a list."""
        scores = self.predict_log_proba(X)
        return [np.exp(score) for score in scores] if isinstance(scores, list) else np.exp(scores, out=scores)

    def decision_function(self, X: Any) -> Array | list[Array]:
        """Return a logit for each class or label, or just one for two classes. Several targets give a list."""
        joined = self._predict(X, lambda members: _joined(self._logits(members)))
        if self._targets.kind == "multilabel":
            return joined
        logits = [joined[:, each.start if each.stop - each.start == 1 else each] for each in self._targets.outputs]
        return logits[0] if self._targets.kind == "single" else logits

    def predict(self, X: Any) -> Array:
        """Return the likeliest class of each row, for each target."""
        codes = self._predict(X, lambda members: _joined(list(map(_likeliest, self._logits(members)))))
        return self._targets.inverse_transform(codes)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of rows whose known targets are all predicted correctly."""
        self._check_fitted()
        if self._targets.kind == "single":
            return super().score(X, y, sample_weight)
        predicted = self.predict(X)
        if len(labels := self._targets.check(y, len(predicted))) != predicted.shape[1]:
            raise ValueError(f"y has {len(labels)} targets, but the model has {predicted.shape[1]}.")
        is_right = np.ma.array([own.astype(object) == true for true, own in zip(labels, predicted.T, strict=True)])
        return float(np.ma.average(is_right.all(axis=0), weights=sample_weight))

    def _logits(self, members: Array) -> list[Array]:
        """The logits of each target. An ensemble's are those of its mean probabilities."""
        if len(members) == 1:
            return [members[0][:, outputs] for outputs in self._targets.outputs]
        return [np.diff(score) if score.shape[1] == 2 else score for score in self._log_probabilities(members)]

    def _log_probabilities(self, members: Array) -> list[Array]:
        return [_log_mean_softmax(members[:, :, outputs]) for outputs in self._targets.outputs]

    def _make_y_encoder(self) -> ClassTargets:
        return ClassTargets()

    def _training_defaults(self, data: TrainingData) -> Settings:
        totals = self._targets.class_totals(data.targets[data.rows], data.weights)
        balance = 0.0 if data.incremental else min(float(each.min() / each.mean()) for each in totals)
        return super()._training_defaults(data) | {"label_smoothing": round(self._SMOOTHING * balance, 6)}

    def _objective(self) -> Objective:
        smoothing, corruption = self.settings_["label_smoothing"], self.settings_.get("corruption", 0.0)
        return Objective(self._targets.heads, None, smoothing, corruption, brier=True, linear_path=self._linear_path())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


def _joined(parts: list[Array]) -> Array:
    return np.hstack(parts) if parts[1:] else parts[0]


def _likeliest(logits: Array) -> Array:
    return (logits > 0).astype(int) if logits.shape[1] == 1 else logits.argmax(axis=1, keepdims=True)


def _log_mean_softmax(logits: Array) -> Array:
    """The logarithms of the members' mean probabilities. `logits` are members by rows by classes, or one for two."""
    z = logits.transpose(2, 0, 1)  # NumPy is slow to reduce short rows
    z = np.concatenate([np.zeros(z.shape, z.dtype), z]) if len(z) == 1 else z.copy()
    z -= z.max(axis=0)
    z -= np.log(np.exp(z).sum(axis=0))
    if len(logits) == 1:
        return z[:, 0].T
    top = z.max(axis=1)
    z -= top[:, None]
    return (top + np.log(np.exp(z, out=z).sum(axis=1) / len(logits))).T
