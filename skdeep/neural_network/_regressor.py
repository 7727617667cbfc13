"""What the regressors share: numbers in, numbers out, scaled in between."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.metrics import mean_pinball_loss, r2_score

from skdeep._algorithms import Objective
from skdeep._backends import Array
from skdeep._base import check_output
from skdeep._utils import parameters as p
from skdeep.neural_network._base import LINEAR_PATH, SUPERVISED_ATTRIBUTES, BaseNetwork
from skdeep.preprocessing._numeric_targets import LOSSES, NumericTargets

_RISING = p.Rule(
    "an increasing list of them",
    lambda value: (
        isinstance(value, tuple | list | np.ndarray)
        and all(map(p.FRACTION.accepts, value))
        and len(value) > 0
        and bool((np.diff(value) > 0).all())
    ),
)
_POWER = p.Rule("float in (1, 2)", lambda value: p.POSITIVE.accepts(value) and 1 < value < 2)


@p.estimator
class NetworkRegressor(MultiOutputMixin, RegressorMixin, BaseNetwork):
    linear_path: bool = p.parameter(True, p.BOOLEAN, LINEAR_PATH)
    loss: str = p.parameter(
        "squared_error",
        p.one_of(*LOSSES),
        "What to predict: the mean; the median; a quantile; a mean that resists outliers; or, through its logarithm, "
        "the mean of counts, of positive amounts, or of amounts that are often zero.",
        structural=True,
    )
    quantile: Any = p.parameter(
        0.5,
        p.FRACTION | _RISING,
        "What loss='quantile' predicts. A list gives predict a column for each quantile, and these never cross.",
        structural=True,
    )
    power: float = p.parameter(
        1.5, _POWER, "Under loss='tweedie', the variance goes as the mean to this power.", structural=True
    )
    epsilon: float = p.parameter(
        1.35,
        p.POSITIVE,
        "Under loss='huber', an error counts linearly beyond this many robust standard deviations of y.",
        structural=True,
    )

    target_center_ = property(lambda self: self._targets.center)
    target_scale_ = property(lambda self: self._targets.scale)

    __metadata_request__fit = {"y_val": True}  # noqa: RUF012
    _attributes: ClassVar = SUPERVISED_ATTRIBUTES | {
        "target_center_, target_scale_ : ndarray": "Each target is learnt as (y - center) / scale, "
        "and the losses are in those units."
    }

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:  # type: ignore[override]
        """Make one minibatched pass over X, at a constant rate. The first call fixes the targets' scaling."""
        return super().partial_fit(X, y, sample_weight)

    def predict(self, X: Any) -> Array:
        """Return the prediction for each row, with a column for each target or quantile if those came as such."""
        y = self._predict(X, self._in_units)
        return y[:, 0] if self._targets.is_flat else y

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R², averaged over the targets. For several quantiles, it is their negated mean pinball loss."""
        predicted, levels = self.predict(X), self._targets.options
        y = self._targets.check(y, len(predicted))
        if levels[1:]:
            pairs = zip(predicted.T, levels, strict=True)
            return -float(
                np.mean([mean_pinball_loss(y, own, sample_weight=sample_weight, alpha=a) for own, a in pairs])
            )
        if not np.isnan(y).any():
            return r2_score(y, predicted, sample_weight=sample_weight)
        weights = ~np.isnan(y.T) * (1.0 if sample_weight is None else np.asarray(sample_weight))
        columns = zip(np.nan_to_num(y.T), predicted.T, weights, strict=True)
        return float(np.mean([r2_score(true, own, sample_weight=w) for true, own, w in columns if w.any()]))

    @np.errstate(over="ignore")
    def _in_units(self, members: Array) -> Array:
        targets = self._targets
        scaled = sum(map(np.exp, members) if targets.has_log_link else members) / len(members)
        # Sorting quantiles that cross brings them closer to the truth (Chernozhukov and others, 2010).
        y = (np.sort(scaled) if targets.options[1:] else scaled) * targets.scale + targets.center
        return check_output(y.astype(members[0].dtype) if targets.fits_float32 else y)

    def _make_y_encoder(self) -> NumericTargets:
        if np.ndim(self.quantile) and self.loss != "quantile":
            raise ValueError(f"A list of quantiles needs loss='quantile', not {self.loss!r}.")
        option = {"quantile": self.quantile, "tweedie": self.power, "huber": self.epsilon}.get(self.loss, 0.5)
        return NumericTargets(self.loss, list(map(float, np.ravel(option))), is_flat=not np.ndim(option))

    def _objective(self) -> Objective:
        corruption = self.settings_.get("corruption", 0.0)
        return Objective(self._targets.heads, corruption=corruption, linear_path=self._linear_path())
