"""Images as rows: their shape, and a scaling that treats every position alike."""

import itertools
import math
from typing import Any

import numpy as np

from skdeep._backends import Array, Window
from skdeep._utils import versioned
from skdeep.preprocessing._matrices import dense
from skdeep.preprocessing._numbers import NumberEncoder
from skdeep.preprocessing._preprocessor import EncodingOptions, Preprocessor, Statistics
from skdeep.preprocessing._ranges import measure_brightness
from skdeep.preprocessing._scalers import ArcsinhScaler, IdentityScaler, PixelScaler
from skdeep.preprocessing._scaling import sample_rows
from skdeep.preprocessing._table_encoder import TableEncoder
from skdeep.preprocessing._tables.columns import Columns

#: A row of 4, 9, ... or 49 numbers is seldom an image.
_SMALLEST_SIDE = 8
_SAMPLE_CELLS = 2**22
#: A signal has at most this many channels, unless its shape is given.
_MOST_SIGNAL_CHANNELS = 16
#: A wider last axis is likelier to be the width of an image whose channels come first.
_MOST_CHANNELS_TO_GUESS = 4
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


def read_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    """What the axes of an array's rows mean."""
    if len(shape) == 2 and _is_signal(*shape):
        return (1, *shape)
    if len(shape) == 2:
        axes, are_first = "height, width", shape[0] > 1 and _is_signal(shape[1], shape[0])
    else:
        axes, are_first = "height, width, channels", shape[2] > max(shape[0], _MOST_CHANNELS_TO_GUESS)
    if are_first:
        raise ValueError(
            f"Rows of shape {shape} seem to have their channels first. Move them last, with "
            f"np.moveaxis(X, 1, -1), or pass image_shape={shape} if that really is ({axes})."
        )
    return shape


def _is_signal(length: int, channels: int) -> bool:
    """Whether two axes are too unlike to be the sides of an image."""
    return channels <= _MOST_SIGNAL_CHANNELS and length > 4 * channels


def as_window(shape: tuple[int, ...]) -> Window:
    """A signal is one row of an image."""
    return Window(*((1, *shape, 1) if len(shape) == 1 else (*shape, 1)[:3]))


@versioned
class ImagePreprocessor(Preprocessor):
    """The ``preprocessor_`` of a convolutional network.

    A filter sees every position, so all the pixels of a channel share a scaling. Values that start near zero,
    as intensities do, are divided by the largest unless they lie in [0, 1]. Others are standardised,
    but not centred if they are mostly zero. Outliers are left out of that, and if there are any,
    the scaled values are damped by the inverse hyperbolic sine.
    A missing pixel gets its position's median, and no indicator.

    Parameters
    ----------
    enabled, categorical_features, column_types
        As in `Preprocessor`.

    channels : int, default=1
        The number of neighbouring columns that make a pixel.
    """

    #: A convolutional network sets this, and arrays of images of another shape are then refused.
    _image_shape: tuple[int, ...] = ()
    _takes_crosses = False

    def __init__(
        self,
        enabled: bool = True,
        categorical_features: Any = "from_dtype",
        channels: int = 1,
        column_types: Any = None,
    ) -> None:
        super().__init__(enabled, categorical_features, column_types=column_types)
        self.channels = channels

    def _as_table(self, X: Any) -> Any:
        X, shape = flatten(X)
        if shape and self._image_shape and [n for n in shape if n > 1] != [n for n in self._image_shape if n > 1]:
            raise ValueError(f"The images have the shape {shape}, but the model is for {self._image_shape}.")
        return X

    def _fit_encoder(self, sample: Columns, statistics: Statistics, X: Any, options: EncodingOptions) -> TableEncoder:
        if (column := sample.schema.first_non_number()) is not None:
            raise ValueError(
                f"Column {sample.name(column)!r} of X holds categories, dates or text, which make no image."
            )
        encoder, (n, width) = super()._fit_encoder(sample, statistics, X, EncodingOptions()), sample.numbers.shape
        if not self.enabled:
            return encoder
        extremes, rows = encoder.numbers.scaler.range, np.arange(n)[sample_rows(n)]
        pixels = dense(sample.numbers[rows[:: len(rows) * width // _SAMPLE_CELLS + 1]]).astype(float)
        lows, highs = extremes.reshape(2, -1, self.channels)
        channels = zip(pixels.reshape(-1, self.channels).T, lows.min(axis=0), highs.max(axis=0), strict=True)
        center, scale, signed, damped = map(np.array, zip(*itertools.starmap(_fit_channel, channels), strict=True))
        kind = ArcsinhScaler if damped.any() else PixelScaler if signed.any() or (scale != 1).any() else IdentityScaler
        scaler = kind(np.resize(center, width), np.resize(scale, width), extremes)
        numbers, (low, high) = NumberEncoder(scaler, encoder.numbers.fill, np.zeros(0, int)), statistics.ranges.bounds
        are_intensities = low >= 0 and high > 0 and not damped.any()
        brightness = measure_brightness(sample.numbers, high) if are_intensities else None
        return TableEncoder(numbers, [], sample.schema, not (signed | damped).any(), brightness=brightness)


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
