"""Images as rows: their shape, and a scaling that treats every position alike."""

import itertools
import math
from typing import Any, Self

import numpy as np

from skdeep._backends.operations import Array, Table, Window
from skdeep.estimators.columns import column_names
from skdeep.estimators.preprocessor import Preprocessor
from skdeep.estimators.scaling import Extent, dense, sample_rows
from skdeep.estimators.storage import public

#: A row of 4, 9, ... or 49 numbers is seldom an image.
_SMALLEST_SIDE = 8
_SAMPLE_CELLS = 2**22
#: A signal has at most this many channels, unless its shape is given.
_MOST_SIGNAL_CHANNELS = 16
#: An outlier is this many times as far from the median as nearly all the other values.
_OUTLYING = 10


def flatten(X: Any) -> tuple[Any, tuple[int, ...] | None]:
    """X as rows, and the shape of its images if it was an array of them."""
    is_nested = isinstance(X, list | tuple) and len(X) and np.ndim(X[0]) > 1
    if is_nested and len(shapes := set(map(np.shape, X))) > 1:
        raise ValueError(f"The images must all have one shape, but some are {shapes.pop()} and some {shapes.pop()}.")
    if not (is_nested or len(getattr(X, "shape", ())) > 2):
        return X, None
    X = np.asanyarray(X)
    if X.ndim > 4:
        raise ValueError(f"An array of images is (n, height, width[, channels]). This one is {X.shape}.")
    return X.reshape(len(X), math.prod(X.shape[1:])), X.shape[1:]


def guess_shape(n_columns: int) -> tuple[int, ...]:
    side = math.isqrt(n_columns)
    return (side, side) if side * side == n_columns and side >= _SMALLEST_SIDE else (n_columns,)


def is_signal(length: int, channels: int) -> bool:
    """Whether two axes are too unlike to be the sides of an image."""
    return channels <= _MOST_SIGNAL_CHANNELS and length > 4 * channels


def as_window(shape: tuple[int, ...]) -> Window:
    """A signal is one row of an image."""
    return Window(*((1, *shape, 1) if len(shape) == 1 else (*shape, 1)[:3]))


@public
class ImagePreprocessor(Preprocessor):
    """The ``preprocessor_`` of a convolutional network.

    A filter sees every position, so all the pixels of a channel share a scaling. Values that start near zero,
    as intensities do, are divided by the largest unless they lie in [0, 1]. Others are standardised,
    but not centred if they are mostly zero. Outliers are left out of that, and if there are any,
    the scaled values are damped by the inverse hyperbolic sine.
    A missing pixel gets its position's median, and no marker.

    Parameters
    ----------
    enabled, categorical_features
        As in `Preprocessor`.

    channels : int, default=1
        The number of neighbouring columns that make a pixel.
    """

    def __init__(self, enabled: bool = True, categorical_features: Any = "from_dtype", channels: int = 1) -> None:
        super().__init__(enabled, categorical_features)
        self.channels = channels

    def _begin(self, is_categorical: Array, source: Any) -> None:
        if is_categorical.any():
            name = column_names(self)[is_categorical.argmax()]
            raise ValueError(f"Column {name!r} of X holds categories, which make no image.")
        super()._begin(is_categorical, source)

    def _conclude(self, numbers: Table, extent: Extent, categories: list[list[Any]]) -> Self:
        super()._conclude(numbers, extent, categories)
        self.marked_ = self.marked_[:0]
        if not self.enabled:
            return self
        (n, width), extremes = numbers.shape, self.scaling_["range"].reshape(2, -1, self.channels)
        rows = np.arange(n)[sample_rows(n)]
        sample = dense(numbers[rows[:: len(rows) * width // _SAMPLE_CELLS + 1]]).astype(float)
        channels = zip(
            sample.reshape(-1, self.channels).T, extremes[0].min(axis=0), extremes[1].max(axis=0), strict=True
        )
        center, scale, signed, damped = map(np.array, zip(*itertools.starmap(_fit_channel, channels), strict=True))
        self.scaling_["kind"] = "damped" if damped.any() else "shared" if signed.any() or (scale != 1).any() else "none"
        self.scaling_["center"], self.scaling_["scale"] = np.resize(center, width), np.resize(scale, width)
        self.unit_range_ = not (signed | damped).any()
        return self


def _fit_channel(sample: Array, low: float, high: float) -> tuple[float, float, bool, bool]:
    """The centre and the scale, whether they standardise, and whether they leave out some outliers."""
    sample = sample[~np.isnan(sample)]
    median, reach = _bulk(sample)
    if has_outliers := max(high - median, median - low) > reach:
        sample = sample[abs(sample - median) <= reach]
        low, high = sample.min(), sample.max()
    if 0 <= low <= high / 2 or not len(sample):
        return 0.0, high if high > 1 or 0 < high < 0.01 else 1.0, False, has_outliers
    unit = max(-low, high)  # keeps the squares in range
    is_filled = (sample != 0).mean() > 0.5  # centring would fill the zeros of sparse data
    return (sample / unit).mean() * unit if is_filled else 0.0, (sample / unit).std() * unit or 1.0, True, has_outliers


def _bulk(sample: Array) -> tuple[float, float]:
    """The median, and the distance from it at which outliers begin."""
    median = float(np.quantile(sample, 0.5, method="lower")) if len(sample) else 0.0
    distances = abs(sample[sample != median] - median)
    if not len(distances):
        return median, math.inf
    # A stuck pixel, or a code for "missing", may fill many cells, but is only one of the distinct values.
    usual = min(np.quantile(each, 0.99, method="lower") for each in (distances, np.unique(distances)))
    return median, _OUTLYING * float(usual)
