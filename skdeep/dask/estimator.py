"""The estimator that fits another on a Dask collection."""

from typing import Any, ClassVar, Self

from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from skdeep._base import BaseDeepEstimator, FitArguments, copy_column_attributes
from skdeep._utils import parameters as p
from skdeep.dask.outputs import lazy_output, score
from skdeep.dask.partitions import is_lazy, partitions
from skdeep.dask.rounds import LocalSGD
from skdeep.dask.tasks import Replicas

#: Parameters that cannot be true here, and why.
_UNSUPPORTED = {
    "warm_start": "each fit starts afresh. The fitted estimator_ can go on with partial_fit",
    "memory": "its cache is keyed on all the rows. Pre-train once, and pass that as a frozen pretrainer",
}


def _lazy_method(name: str) -> Any:
    def method(self: DistributedEstimator, X: Any) -> Any:
        check_is_fitted(self)
        return lazy_output(self.estimator_, name, X) if is_lazy(X) else getattr(self.estimator_, name)(X)

    method.__name__, method.__qualname__ = name, f"DistributedEstimator.{name}"
    method.__doc__ = f"Return the estimator's ``{name}``: as a lazy Dask array, if X is a Dask collection."
    return available_if(lambda self: hasattr(self.estimator, name))(method)


@p.estimator
class DistributedEstimator(MetaEstimatorMixin, BaseEstimator):
    """Fit a model on a Dask array or DataFrame, with a replica on each worker, averaged at intervals.

    It runs on the current Dask client, or in this process if there is none.
    """

    estimator: Any = p.parameter(
        None,
        p.Rule(
            "a skdeep model that has partial_fit",
            lambda value: isinstance(value, BaseDeepEstimator) and hasattr(value, "partial_fit"),
        ),
        "It is cloned.",
        kw_only=False,
    )
    n_workers: int | None = p.parameter(
        None, p.COUNT | p.NONE, "The replicas that train side by side. None means one for each worker of the cluster."
    )
    rounds_per_epoch: int | str = p.parameter(
        "auto",
        p.COUNT | p.AUTO,
        "How often the replicas are averaged. More rounds follow a single process more closely, and send more bytes.",
    )

    _attributes: ClassVar = {
        "estimator_ : estimator": "The fitted model. It is an ordinary one, which needs no Dask.",
        "n_workers_, rounds_per_epoch_ : int": "The values that were in force.",
        "classes_ : ndarray": "A classifier's labels.",
        "n_features_in_ : int": "The number of columns of X.",
        "feature_names_in_ : ndarray of str": "Their names, if X had any.",
    }

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit a clone of the estimator.

        Parameters
        ----------
        X : Dask array or DataFrame of shape (n_samples, n_features)
            The rows to learn from. Each partition must fit in a worker's memory a few times over.

        y, sample_weight : array, Series or DataFrame, in Dask or in memory, default=None
            As in the estimator's own ``fit``. Beside a Dask DataFrame, whose rows Dask may have reordered,
            they must have its index.

        Returns
        -------
        self
        """
        p.check_parameters(self)
        model = clone(self.estimator)
        for name, reason in _UNSUPPORTED.items():
            if (value := getattr(model, name, None)) and value != "auto":
                raise ValueError(f"DistributedEstimator cannot use {name}={value!r}, because {reason}.")
        parts = partitions(X, y if get_tags(model).target_tags.required else None, sample_weight)
        remote = LocalSGD(parts, Replicas(self.n_workers), self.rounds_per_epoch)
        self.estimator_ = model._fit(FitArguments(X, y, sample_weight), remote.read)
        self.n_workers_, self.rounds_per_epoch_ = len(remote.replicas), remote.rounds
        copy_column_attributes(model, self)
        return self

    predict = _lazy_method("predict")
    predict_proba = _lazy_method("predict_proba")
    predict_log_proba = _lazy_method("predict_log_proba")
    decision_function = _lazy_method("decision_function")
    transform = _lazy_method("transform")
    score_samples = _lazy_method("score_samples")

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Fit, and return the lazy features of X. No row's target means hold its own target here."""
        if not self.fit(X, y, sample_weight).estimator_.preprocessor_.encoder_.target_means:
            return self.transform(X)
        return lazy_output(self.estimator_, "transform", X, y, sample_weight)

    @available_if(lambda self: hasattr(self.estimator, "score"))
    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the estimator's ``score`` on all the rows, which the workers compute at once."""
        check_is_fitted(self)
        if is_lazy(X):
            return score(self.estimator_, X, y, sample_weight)
        return self.estimator_.score(X, y, *([] if sample_weight is None else [sample_weight]))

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """Return the names of the columns of `transform`."""
        check_is_fitted(self)
        return self.estimator_.get_feature_names_out(input_features)

    @property
    def classes_(self) -> Any:
        return self.estimator_.classes_

    def __sklearn_tags__(self) -> Tags:
        return super().__sklearn_tags__() if self.estimator is None else get_tags(self.estimator)
