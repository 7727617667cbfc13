"""What a supervised model needs from the encoder of its targets."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from skdeep._backends import Array
from skdeep.preprocessing._columns import check_indices


class TargetEncoder(Protocol):
    @property
    def width(self) -> int:
        """The number of outputs that a network needs."""

    def check(self, y: Any, n_rows: int) -> Any:
        """y in the form that the other methods take."""

    def fit(self, y: Any, weights: Array | None, classes: Any = None) -> None: ...

    def summarise(self, y: Any, weights: Array, sample: Array) -> Any:
        """A few numbers that stand for one partition's y. The rows `sample` are a few of those with some weight."""

    def fit_summaries(self, summaries: Sequence[Any]) -> Any:
        """Fit as if to all the partitions at once. For classes, return each target's `class_totals`."""

    def transform(self, y: Any, is_new: bool) -> Array:
        """A float32 column for each target. `is_new` says that the encoder was fitted to other rows."""

    def strata(self, encoded: Array, rows: Array) -> Array:
        """What a validation split of the `rows` should keep in proportion, for each row of the table."""


def check_targets(y: Any, n_rows: int | None = None) -> Any:
    """y as something dense, with one dimension or two."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    check_indices(y)
    y = y.toarray() if sparse.issparse(y) else y if hasattr(y, "shape") else np.asarray(y)
    if len(y.shape) not in (1, 2):
        raise ValueError(f"y must have one dimension or two. Its shape is {y.shape}.")
    if n_rows not in (None, len(y)):
        raise ValueError(f"Found input variables with inconsistent numbers of samples: X has {n_rows}, y has {len(y)}.")
    return y
