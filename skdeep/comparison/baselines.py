"""The shallow models that a deep one has to beat."""

import contextlib
import warnings
from typing import Any, Self

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.decomposition import TruncatedSVD
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.metrics import check_scoring
from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR, LinearSVC, LinearSVR
from sklearn.utils.metadata_routing import MetadataRequest
from sklearn.utils.metaestimators import available_if

from skdeep._backends import Array, Table
from skdeep.comparison.preprocessing import PreprocessingSteps

DUMMY = "dummy (untuned)"
#: An exact SVM's work is about rows² x (filled cells in a row + 30), for each target.
_MOST_SVM_WORK = 5e10
#: The most cells in a dense table that a baseline builds.
_MOST_CELLS = 10**8
#: Boosting visits every cell in every round, so it gets a summary of a sparse table that is wider than this.
_MOST_DENSIFIED = 1000
_SVD_COMPONENTS = 100


class Baseline(Pipeline):
    """A pipeline that takes `sample_weight` as any other estimator does, with metadata routing on or off."""

    def fit(self, X: Any, y: Array, sample_weight: Any = None) -> Self:
        params = {}
        if sample_weight is not None:  # their scale would otherwise act as regularisation
            weights = np.asarray(sample_weight, float)
            params[f"{self.steps[-1][0]}__sample_weight"] = weights / weights.mean()
        with config_context(enable_metadata_routing=False):
            return super().fit(X, y, **params)

    def score(self, X: Any, y: Array, sample_weight: Any = None) -> float:
        with config_context(enable_metadata_routing=False):
            return super().score(X, y, sample_weight)

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner=type(self).__name__)
        request.fit.add_request(param="sample_weight", alias=True)
        return request


class ForRareClasses(ClassifierMixin, BaseEstimator):
    """A classifier that also fits a fold with one class, or with one row of a class."""

    def __init__(self, model: Any) -> None:
        self.model = model

    def fit(self, X: Table, y: Array, sample_weight: Any = None) -> Self:
        self.classes_, counts = np.unique(y, return_counts=True)
        self.model_ = clone(self.model) if len(counts) > 1 else DummyClassifier()
        if counts.min() == 1 and hasattr(self.model_, "early_stopping"):  # its stratified split needs two
            self.model_.early_stopping = False
        self.model_.fit(X, y, sample_weight=sample_weight)
        return self

    def predict(self, X: Table) -> Array:
        return self.model_.predict(X)

    @available_if(lambda self: hasattr(self.model, "predict_proba"))
    def predict_proba(self, X: Table) -> Array:
        return self.model_.predict_proba(X)

    @available_if(lambda self: hasattr(self.model, "predict_log_proba"))
    def predict_log_proba(self, X: Table) -> Array:
        return self.model_.predict_log_proba(X)

    @available_if(lambda self: hasattr(self.model, "decision_function"))
    def decision_function(self, X: Table) -> Array:
        return self.model_.decision_function(X) if len(self.classes_) > 1 else np.zeros(X.shape[0])


class ScaledNystroem(Nystroem):
    """An approximation of the very kernel that SVC and SVR choose with gamma="scale"."""

    def fit(self, X: Table, y: Any = None) -> Self:
        squares = X * X if isinstance(X, np.ndarray) else X.power(2)
        self.gamma = 1 / (X.shape[1] * (squares.mean() - X.mean() ** 2) or 1)
        return super().fit(X)


def dummy(classify: bool) -> dict[str, Baseline]:
    return {DUMMY: _pipeline(DummyClassifier() if classify else DummyRegressor())}


def learners(inputs: PreprocessingSteps, y: Array, classify: bool, scoring: Any, n_train: int) -> dict[str, Baseline]:
    """A linear model, an SVM and gradient boosting, under labels that say what each really is."""
    linear = ("logistic regression", LogisticRegression(max_iter=1000)) if classify else ("ridge regression", Ridge())
    work = n_train**2 * (inputs.filled_per_row_ + 30) * (y.size // len(y))
    named = [
        (linear[0], [*inputs.standardised(), linear[1]]),
        _svm(inputs, classify, exact=work <= _MOST_SVM_WORK, calibrate=classify and _needs_probabilities(scoring, y)),
        _boosting(inputs, classify),
    ]
    return {f"{name} (untuned)": _pipeline(*steps, _for_targets(model, y, classify)) for name, (*steps, model) in named}


def _pipeline(*steps: Any) -> Baseline:
    return Baseline(make_pipeline(*steps).steps).set_output(transform="default")  # a frame cannot be sparse


def _svm(inputs: PreprocessingSteps, classify: bool, exact: bool, calibrate: bool) -> tuple[str, list[Any]]:
    name, steps, model = "SVM", inputs.standardised(), SVC() if classify else SVR()
    if not exact:
        name = "SVM, kernel approximation"
        n_components = int(np.clip(_MOST_CELLS // inputs.n_rows_, 100, 500))
        steps.append(ScaledNystroem(n_components=n_components, random_state=0))
        model = LinearSVC(dual=False) if classify else LinearSVR(dual=False, loss="squared_epsilon_insensitive")
    if calibrate:
        name, model = f"calibrated {name}", CalibratedClassifierCV(model, cv=3, ensemble=False)
    return name, [*steps, model]


def _boosting(inputs: PreprocessingSteps, classify: bool) -> tuple[str, list[Any]]:
    kind = HistGradientBoostingClassifier if classify else HistGradientBoostingRegressor
    model, width = kind(categorical_features=inputs.categorical_ or None, random_state=0), inputs.n_features_in_
    too_large = width > _MOST_DENSIFIED or (width > _SVD_COMPONENTS and inputs.n_rows_ * width > _MOST_CELLS)
    if inputs.is_sparse_ and too_large:
        summary = TruncatedSVD(_SVD_COMPONENTS, random_state=0)
        return "gradient boosting on a truncated SVD", [*inputs.standardised(), summary, model]
    return "gradient boosting", [*inputs.ordinal(), model]


def _for_targets(model: Any, y: Array, classify: bool) -> Any:
    if classify:
        return MultiOutputClassifier(ForRareClasses(model)) if y.ndim > 1 else ForRareClasses(model)
    # An SVR's margin and penalty are in the target's units.
    model = MultiOutputRegressor(model) if y.ndim > 1 else model
    return TransformedTargetRegressor(model, transformer=StandardScaler(), check_inverse=False)


def _needs_probabilities(scoring: Any, y: Array) -> bool:
    """Whether `scoring` needs probabilities. Scorers do not say, so they are tried on a model that has none."""
    blank = np.zeros((len(y), 1))
    # Any other complaint is about this stand-in, or will be made again in the real run.
    with warnings.catch_warnings(action="ignore"), contextlib.suppress(Exception):
        model = _for_targets(RidgeClassifier(), y, classify=True).fit(blank, y)
        try:
            check_scoring(model, scoring)(model, blank, y)
        except AttributeError as error:
            return "predict_proba" in str(error) or "predict_log_proba" in str(error)
    return False
