"""What the regressors share: numbers in, numbers out, scaled in between."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin

from skdeep._algorithms import Head, Objective
from skdeep._backends import Array, Loss
from skdeep._base import check_output
from skdeep._utils import parameters as p
from skdeep.neural_network._base import LINEAR_ATTRIBUTES, LINEAR_PATH, BaseNetwork
from skdeep.preprocessing._numeric_targets import NumericTargets

_LOSSES = {
    "squared_error": Loss.SQUARED,
    "absolute_error": Loss.PINBALL,
    "poisson": Loss.POISSON,
    "quantile": Loss.PINBALL,
}


@p.estimator
class NetworkRegressor(MultiOutputMixin, RegressorMixin, BaseNetwork):
    linear_path: bool = p.parameter(True, p.BOOLEAN, LINEAR_PATH)
    loss: str = p.parameter(
        "squared_error",
        p.one_of(*_LOSSES),
        "What to predict: the mean, the median, the mean of a count (through its logarithm), or a quantile.",
        structural=True,
    )
    quantile: float = p.parameter(0.5, p.FRACTION, "The quantile that loss='quantile' predicts.", structural=True)

    target_center_ = property(lambda self: self._targets.center)
    target_scale_ = property(lambda self: self._targets.scale)

    __metadata_request__fit = {"y_val": True}  # noqa: RUF012
    _attributes: ClassVar = LINEAR_ATTRIBUTES | {
        "target_center_, target_scale_ : ndarray": "Each target is learnt as (y - center) / scale, "
        "and the losses are in those units."
    }

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:  # type: ignore[override]
        """Make one minibatched pass over X, at a constant rate. The first call fixes the targets' scaling."""
        return super().partial_fit(X, y, sample_weight)

    def predict(self, X: Any) -> Array:
        """Return the prediction for each row, with a column for each target if y had columns."""
        y = self._predict(X, self._in_units)
        return y[:, 0] if self._targets.is_flat else y

    @np.errstate(over="ignore")
    def _in_units(self, members: list[Array]) -> Array:
        targets = self._targets
        scaled = sum(map(np.exp, members) if targets.loss == "poisson" else members) / len(members)
        y = scaled * targets.scale + targets.center
        return check_output(y.astype(members[0].dtype) if targets.fits_float32 else y)

    def _make_y_encoder(self) -> NumericTargets:
        return NumericTargets(self.loss, float(self.quantile))

    def _objective(self) -> Objective:
        loss, corruption = self._targets.loss, self.settings_.get("corruption", 0.0)
        quantile = self._targets.quantile if loss == "quantile" else 0.5
        return Objective([Head(_LOSSES[loss])], None, quantile, corruption, linear_path=self._linear_path())
