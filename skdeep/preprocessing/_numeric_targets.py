"""The encoder of numeric targets, which scales them to suit the loss."""

from collections.abc import Sequence
from dataclasses import field
from typing import Any

import numpy as np
from sklearn.utils import check_array

from skdeep._backends import Array
from skdeep._utils import Record
from skdeep.preprocessing._targets import check_targets


class NumericTargets(Record):
    """Each target is learnt as ``(y - center) / scale``. Its methods mirror those of `ClassTargets`."""

    loss: str
    quantile: float
    #: Whether y had one dimension.
    is_flat: bool = True
    center: Array = field(default_factory=lambda: np.zeros(1))
    scale: Array = field(default_factory=lambda: np.ones(1))

    @property
    def width(self) -> int:
        return len(self.scale)

    n_responses = width

    @property
    def fits_float32(self) -> bool:
        """float32 would flatten a target such as 1e9 + noise, and cannot hold 1e40."""
        return bool(((abs(self.center) < 1e3 * self.scale) & (self.scale > 1e-30) & (self.scale < 1e30)).all())

    def check(self, y: Any, n_rows: int) -> Array:
        return check_array(check_targets(y, n_rows), ensure_2d=False, dtype=np.float64, input_name="y")

    def fit(self, y: Array, weights: Array | None, classes: Any = None) -> None:
        self.is_flat, y = y.ndim == 1, y.reshape(len(y), -1)
        self._check_counts(y.any(axis=0).all())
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
        self.center, self.scale = center * unit, np.where(scale > 1e-14 * abs(center), scale * unit, 1.0)

    def summarise(self, y: Array, weights: Array, sample: Array) -> tuple[Array, Array]:
        """A few weighted rows that stand for a partition's y. The rows `sample` are some of those that have weight."""
        if not weights.any():
            return y[:0], weights[:0]
        if self.loss not in ("squared_error", "poisson"):
            return y[sample], np.full(len(sample), np.count_nonzero(weights) / len(sample))
        mean = np.average(y, axis=0, weights=weights)
        std = 0 if self.loss == "poisson" else np.sqrt(np.average((y - mean) ** 2, axis=0, weights=weights))
        return np.array([mean - std, mean + std]), np.full(2, weights.sum())

    def fit_summaries(self, summaries: Sequence[tuple[Array, Array]]) -> None:
        y, weights = map(np.concatenate, zip(*summaries, strict=True))
        if self.loss not in ("squared_error", "poisson"):  # their median takes no weights
            y = y[np.searchsorted(weights.cumsum(), (np.arange(len(y)) + 0.5) * weights.mean())]
        self.fit(y, weights)

    @np.errstate(over="ignore")
    def transform(self, y: Array, is_unseen: bool) -> Array:
        """`is_unseen` says that the scaling was fitted to other rows."""
        self._check_counts(y.min() >= 0)
        if (y := y.reshape(len(y), -1)).shape[1] != self.width:
            raise ValueError(f"y has {y.shape[1]} targets, but the model has {self.width}.")
        scaled = (y - self.center) / self.scale
        if is_unseen and abs(scaled).max() > 1e5:
            farthest = y.flat[abs(scaled).argmax()]
            raise ValueError(f"y reaches {farthest:g}, far beyond the targets that fixed the model's scaling.")
        return np.ascontiguousarray(scaled.clip(-1e12, 1e12), np.float32)

    def responses(self, encoded: Array) -> Array:
        """What target means are means of: the targets, with their outliers damped."""
        return 2 * np.arcsinh(encoded / 2)

    def strata(self, encoded: Array, rows: Array) -> Array:
        """What a validation split should keep in proportion: equal shares of the rows, by their first target."""
        strata, n = np.zeros(len(encoded), int), len(rows)
        strata[rows[encoded[rows, 0].argsort(kind="stable")]] = np.arange(n) * min(n // 20 + 1, 10) // n
        return strata

    def _check_counts(self, are_valid: Any) -> None:
        if self.loss == "poisson" and not are_valid:
            raise ValueError("loss='poisson' needs targets that are not negative, and not all zero.")
