"""The encoder of numeric targets, which scales them to suit the loss."""

from collections.abc import Sequence
from dataclasses import field
from typing import Any

import numpy as np
from sklearn.utils import check_array

from skdeep._algorithms import Head
from skdeep._backends import MISSING, Array, Loss
from skdeep._training.data import known_mean, known_sums
from skdeep._utils import Record
from skdeep.preprocessing._targets import check_targets

LOSSES = {
    "squared_error": Loss.SQUARED,
    "absolute_error": Loss.PINBALL,
    "quantile": Loss.PINBALL,
    "huber": Loss.HUBER,
    "poisson": Loss.POISSON,
    "gamma": Loss.GAMMA,
    "tweedie": Loss.TWEEDIE,
}


class NumericTargets(Record):
    """Each target is learnt as ``(y - center) / scale``. Its methods mirror those of `ClassTargets`."""

    loss: str
    #: The `Head.option` of the loss. Several quantiles have one each.
    options: list[float]
    #: Whether a prediction is one number.
    is_flat: bool = True
    center: Array = field(default_factory=lambda: np.zeros(1))
    scale: Array = field(default_factory=lambda: np.ones(1))

    @property
    def n_responses(self) -> int:
        return len(self.scale)

    @property
    def width(self) -> int:
        return len(self.scale) * len(self.options)

    @property
    def heads(self) -> list[Head]:
        if len(self.options) == 1:
            return [Head(LOSSES[self.loss], option=self.options[0])]
        return [Head(Loss.PINBALL, slice(n, n + 1), option=level) for n, level in enumerate(self.options)]

    @property
    def has_log_link(self) -> bool:
        """Whether the network's output is the logarithm of the prediction."""
        return self.loss in ("poisson", "gamma", "tweedie")

    @property
    def fits_float32(self) -> bool:
        """float32 would flatten a target such as 1e9 + noise, and cannot hold 1e40."""
        return bool(((abs(self.center) < 1e3 * self.scale) & (self.scale > 1e-30) & (self.scale < 1e30)).all())

    @property
    def _is_robust(self) -> bool:
        return LOSSES[self.loss] in (Loss.PINBALL, Loss.HUBER)

    def check(self, y: Any, n_rows: int) -> Array:
        """Among several targets, a missing one is NaN."""
        y = check_targets(y, n_rows)
        finite = "allow-nan" if y.shape[1:] > (1,) else True
        y = check_array(y, ensure_2d=False, dtype=np.float64, ensure_all_finite=finite, input_name="y")
        if self.options[1:] and y.shape[1:] > (1,):
            raise ValueError(f"A list of quantiles needs a single target, but y has {y.shape[1]}.")
        return y

    def fit(self, y: Array, weights: Array | None, classes: Any = None) -> None:
        self.is_flat, y = self.is_flat and y.ndim == 1, y.reshape(len(y), -1)
        self._check_signs(y, must_have_mean=True)
        y, weights = (y, None) if weights is None else (y[weights > 0], weights[weights > 0])
        if (is_empty := np.isnan(y).all(axis=0)).any():
            raise ValueError(f"Target {is_empty.argmax()} of y is missing in every row.")
        unit = np.ldexp(1.0, np.frexp(np.nanmax(abs(y), axis=0))[1] - 1)  # an exact divisor, to keep squares in range
        y = y / unit
        center = _mean(y, weights)
        if self.has_log_link:
            center, scale = np.zeros_like(center), center
        elif self._is_robust:  # these losses are chosen to ignore outliers, so the scaling must too
            center = np.nanmedian(y, axis=0)
            scale = np.ma.median(np.ma.masked_equal(np.nan_to_num(abs(y - center)), 0), axis=0).filled(0) / 0.6745
        else:
            scale = np.sqrt(_mean((y - center) ** 2, weights))
        self.center, self.scale = center * unit, np.where(scale > 1e-14 * abs(center), scale * unit, 1.0)

    def summarise(self, y: Array, weights: Array, sample: Array) -> tuple[Array, Array]:
        """A few weighted rows that stand for a partition's y. The rows `sample` are some of those that have weight."""
        if not weights.any():
            return y[:0], weights[:0]
        if self._is_robust:
            return y[sample], np.full(len(sample), np.count_nonzero(weights) / len(sample))
        self._check_signs(y)
        mean = _mean(y, weights)
        std = 0 if self.has_log_link else np.sqrt(_mean((y - mean) ** 2, weights))
        return np.array([mean - std, mean + std]), np.full(2, weights.sum())

    def fit_summaries(self, summaries: Sequence[tuple[Array, Array]]) -> None:
        y, weights = map(np.concatenate, zip(*summaries, strict=True))
        if self._is_robust:  # their median takes no weights
            y = y[np.searchsorted(weights.cumsum(), (np.arange(len(y)) + 0.5) * weights.mean())]
        self.fit(y, weights)

    @np.errstate(over="ignore")
    def transform(self, y: Array, is_unseen: bool) -> Array:
        """`is_unseen` says that the scaling was fitted to other rows."""
        self._check_signs(y)
        if (y := y.reshape(len(y), -1)).shape[1] != self.n_responses:
            raise ValueError(f"y has {y.shape[1]} targets, but the model has {self.n_responses}.")
        scaled = (y - self.center) / self.scale
        if is_unseen and (abs(scaled) > 1e5).any():
            farthest = y.flat[np.nanargmax(abs(scaled))]
            raise ValueError(f"y reaches {farthest:g}, far beyond the targets that fixed the model's scaling.")
        return np.ascontiguousarray(np.nan_to_num(scaled.clip(-1e12, 1e12), nan=float(MISSING)), np.float32)

    def responses(self, encoded: Array) -> Array:
        """What target means are means of: the targets, with their outliers damped. A missing one is typical."""
        return 2 * np.arcsinh(np.where(encoded == MISSING, np.float32(self.has_log_link), encoded) / 2)

    def strata(self, encoded: Array, rows: Array) -> Array:
        """What a validation split should keep in proportion: equal shares of the rows, by their first target."""
        strata, n = np.zeros(len(encoded), int), len(rows)
        strata[rows[encoded[rows, 0].argsort(kind="stable")]] = np.arange(n) * min(n // 20 + 1, 10) // n
        return strata

    def _check_signs(self, y: Array, must_have_mean: bool = False) -> None:
        if self.loss == "gamma" and (y <= 0).any():
            raise ValueError("loss='gamma' needs targets above zero. loss='tweedie' also takes zeros.")
        if self.has_log_link and ((y < 0).any() or (must_have_mean and not (y > 0).any(axis=0).all())):
            raise ValueError(f"loss={self.loss!r} needs targets that are not negative, and not all zero.")


def _mean(y: Array, weights: Array | None) -> Array:
    return known_mean([known_sums(y, np.ones(len(y)) if weights is None else weights)])
