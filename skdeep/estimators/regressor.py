"""Numbers in, numbers out, scaled in between."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import check_array

from skdeep._algorithms.backprop import Head, Objective
from skdeep._backends.operations import Array, Loss
from skdeep.estimators import parameters as p
from skdeep.estimators.data import Data, FitArguments
from skdeep.estimators.supervised import Supervised
from skdeep.estimators.validation import check_output

_LOSSES = {
    "squared_error": Loss.SQUARED,
    "absolute_error": Loss.PINBALL,
    "poisson": Loss.POISSON,
    "quantile": Loss.PINBALL,
}


@p.estimator
class Regressor(RegressorMixin, Supervised):
    loss: str = p.parameter(
        "squared_error",
        p.one_of(*_LOSSES),
        "What to predict: the mean, the median, the mean of a count (through its logarithm), or a quantile.",
        structural=True,
    )
    quantile: float = p.parameter(0.5, p.FRACTION, "The quantile that loss='quantile' predicts.", structural=True)

    _about_targets = "loss", "quantile", "target_scale_"
    _attributes: ClassVar = {
        "target_center_, target_scale_ : ndarray": "Each target is learnt as (y - center) / scale, "
        "and the losses are in those units."
    }

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Make one minibatched pass over X, at a constant rate. The first call fixes the targets' scaling."""
        return self._fit(FitArguments(X, y, sample_weight), incremental=True)

    def predict(self, X: Any) -> Array:
        """Return the prediction for each row, with a column for each target if y had columns."""
        y = self._predict(X, self._in_units)
        return y[:, 0] if self._flat_targets else y

    @np.errstate(over="ignore")
    def _in_units(self, members: list[Array]) -> Array:
        scaled = sum(map(np.exp, members) if self.settings_["loss"] == "poisson" else members) / len(members)
        y = scaled * self.target_scale_ + self.target_center_
        return check_output(y.astype(members[0].dtype) if self._fits_float32() else y)

    def _fits_float32(self) -> bool:
        """float32 would flatten a target such as 1e9 + noise, and cannot hold 1e40."""
        scale = self.target_scale_
        return bool(((abs(self.target_center_) < 1e3 * scale) & (scale > 1e-30) & (scale < 1e30)).all())

    def _read_targets(
        self, given: FitArguments, n: int, weights: Array | None, first: bool
    ) -> tuple[Array, Array | None]:
        y = check_array(self._read_y(given.y, n), ensure_2d=False, dtype=np.float64, input_name="y")
        flat, y = y.ndim == 1, y.reshape(n, -1)
        if self.loss == "poisson" and (y.min() < 0 or (first and not y.any(axis=0).all())):
            raise ValueError("loss='poisson' needs targets that are not negative, and not all zero.")
        if first:
            self._flat_targets = flat
            self._learn_scaling(y, weights)
        if y.shape[1] != len(self.target_scale_):
            raise ValueError(f"y has {y.shape[1]} targets, but the model has {len(self.target_scale_)}.")
        with np.errstate(over="ignore"):
            scaled = (y - self.target_center_) / self.target_scale_
        if not first and abs(scaled).max() > 1e5:
            raise ValueError(
                f"y reaches {y.flat[abs(scaled).argmax()]:g}, far beyond the targets that fixed the model's scaling."
            )
        return np.ascontiguousarray(scaled.clip(-1e12, 1e12), np.float32), weights

    def _learn_scaling(self, y: Array, weights: Array | None) -> None:
        y, weights = (y, None) if weights is None else (y[weights > 0], weights[weights > 0])
        unit = np.ldexp(1.0, np.frexp(abs(y).max(axis=0))[1] - 1)  # an exact divisor, which keeps the squares in range
        y = y / unit
        center = np.average(y, axis=0, weights=weights)
        if self.loss == "poisson":
            center, scale = np.zeros_like(center), center
        elif self.loss == "squared_error":
            scale = np.sqrt(np.average((y - center) ** 2, axis=0, weights=weights))
        else:  # these losses are chosen to ignore outliers, so the scaling must too
            center = np.median(y, axis=0)
            scale = np.ma.median(np.ma.masked_equal(abs(y - center), 0), axis=0).filled(0) / 0.6745
        self.target_center_, self.target_scale_ = (
            center * unit,
            np.where(scale > 1e-14 * abs(center), scale * unit, 1.0),
        )

    def _may_diverge(self) -> bool:
        return super()._may_diverge() or self.loss == "poisson"

    def _head_width(self) -> int:
        return len(self.target_scale_)

    def _objective(self, data: Data) -> Objective:
        option = self.quantile if self.loss == "quantile" else 0.5
        return Objective([Head(_LOSSES[self.loss])], data.targets, option, linear_path=self._shortcut(data))

    def _strata(self, data: Data) -> Array:
        """Equal shares of the rows, by their first target."""
        strata, n = np.zeros(len(data.encoded_targets), int), len(data.rows)
        order = data.rows[data.encoded_targets[data.rows, 0].argsort(kind="stable")]
        strata[order] = np.arange(n) * min(n // 20 + 1, 10) // n
        return strata
