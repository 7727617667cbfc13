"""The convolutional network."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, ClassVar

import numpy as np

from skdeep._algorithms.augmentation import Augmented
from skdeep._algorithms.backprop import Backprop
from skdeep._algorithms.convolution import Convolution
from skdeep._algorithms.layers import Layer
from skdeep._backends.arrays import aligned_zeros
from skdeep._backends.operations import Activation, Window
from skdeep._training.schedules import epochs
from skdeep._training.state import Member, random_weights
from skdeep.estimators import parameters as p
from skdeep.estimators.classifier import Classifier
from skdeep.estimators.columns import Columns, read_columns
from skdeep.estimators.data import Data
from skdeep.estimators.images import ImagePreprocessor, as_window, flatten, guess_shape, is_signal
from skdeep.estimators.network import Parameters
from skdeep.estimators.storage import public

_SHAPE = p.Rule(
    "a tuple of 1 to 3 ints >= 1",
    lambda value: isinstance(value, tuple | list) and 1 <= len(value) <= 3 and all(map(p.COUNT.accepts, value)),
)
#: A wider last axis is likelier to be the width of an image whose channels come first.
_MOST_CHANNELS_TO_GUESS = 4


def _read_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    """What the axes of an array's rows mean."""
    if len(shape) == 2 and is_signal(*shape):
        return (1, *shape)
    if len(shape) == 2:
        axes, are_first = "height, width", shape[0] > 1 and is_signal(shape[1], shape[0])
    else:
        axes, are_first = "height, width, channels", shape[2] > max(shape[0], _MOST_CHANNELS_TO_GUESS)
    if are_first:
        raise ValueError(
            f"Rows of shape {shape} seem to have their channels first. Move them last, with "
            f"np.moveaxis(X, 1, -1), or pass image_shape={shape} if that really is ({axes})."
        )
    return shape


@public
@p.estimator
class ConvNetClassifier(Classifier):
    """A convolutional network for images and signals: filters and max pooling, and then dense layers.

    X is flat rows, or an array of shape (n_samples, height, width[, channels]) or (n_samples, length, channels).

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skdeep import ConvNetClassifier
    >>> X, y = load_digits(return_X_y=True)
    >>> model = ConvNetClassifier(image_shape=(8, 8), random_state=0).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.97
    True
    """

    image_shape: Any = p.parameter(
        "auto",
        _SHAPE | p.AUTO,
        "What a flat row is: (height, width), (height, width, channels), or (length,) for a signal. 'auto' is "
        "an array's own shape, or (1, length, channels) if its last axis is at most 16 and under a quarter of the "
        "one before. For flat rows it is a square if they make one of at least 8 by 8, or else a signal.",
        structural=True,
    )
    n_filters: Any = p.parameter(
        (32, 64), p.WIDTHS, "The number of filters in each convolutional layer.", structural=True
    )
    kernel_size: int = p.parameter(
        3, p.COUNT, "The side of a filter. Zero padding keeps the image's size.", structural=True
    )
    pool_size: int = p.parameter(
        2, p.COUNT, "Each convolutional layer keeps the largest value of each square of this side.", structural=True
    )
    hidden_layer_sizes: Any = p.parameter((256,), p.WIDTHS, "The width of each dense layer.", structural=True)
    shift: int = p.parameter(0, p.NATURAL, "Training moves each image at random, by up to this many pixels each way.")
    flip: bool = p.parameter(False, p.BOOLEAN, "Whether training mirrors half of the images from left to right.")
    dropout: float = 0.3

    _DECAY = 0.05
    _SMOOTHING = 0.05
    _attributes: ClassVar = {
        "image_shape_ : tuple of int": "The shape of each image. coefs_ starts with the convolutional layers, "
        "as a row for each filter, in the order height, width, channels."
    }

    def _as_table(self, X: Any, first: bool) -> Any:
        X, shape = flatten(X)
        if first:
            self.image_shape_ = self._first_shape(X, shape)
        return self._rows(X, shape)

    def _read_beside(self, columns: Columns, X: Any, name: str) -> Columns:
        return super()._read_beside(columns, self._rows(*flatten(X)), name)

    def _columns(self, X: Any) -> tuple[Columns, type]:
        self._check_fitted()
        return super()._columns(self._rows(*flatten(X)))

    def _first_shape(self, X: Any, shape: tuple[int, ...] | None) -> tuple[int, ...]:
        width = len(read_columns(self, X).is_categorical)
        if isinstance(self.image_shape, str):
            shape = _read_shape(shape) if shape else guess_shape(width)
        else:
            shape = p.widths(self.image_shape)
        if math.prod(shape) != width:
            raise ValueError(f"image_shape={shape} holds {math.prod(shape)} values, but X has {width} feature(s).")
        return shape

    def _rows(self, X: Any, shape: tuple[int, ...] | None) -> Any:
        if shape and [size for size in shape if size > 1] != [size for size in self.image_shape_ if size > 1]:
            raise ValueError(f"The images have the shape {shape}, but the model is for {self.image_shape_}.")
        return X

    def _given(self, name: str, otherwise: Any) -> Any:
        value = super()._given(name, otherwise)
        return p.widths(value) if name == "image_shape" else value

    def _new_preprocessor(self) -> ImagePreprocessor:
        channels = as_window(self.image_shape_).channels
        return ImagePreprocessor(self.preprocessing is not None, self.categorical_features, channels)

    def _windows(self, settings: Mapping[str, Any]) -> list[Window]:
        """What each convolutional layer sees, and then what the dense ones do."""
        images, side, pool, windows = (
            as_window(self.image_shape_),
            int(settings["kernel_size"]),
            settings["pool_size"],
            [],
        )
        for count in p.widths(settings["n_filters"]):
            # Any more of a filter would only ever lie on the padding.
            windows.append(Window(*images[:3], min(side, 2 * images.height - 1), min(side, 2 * images.width - 1)))
            images = Window(images.height, images.width, count, int(pool), int(pool)).pooled
        return [*windows, images]

    def _widths(self, n_inputs: int) -> list[int]:
        return super()._widths(self._windows(vars(self))[-1].image_size)

    def _count_weights(self, n_inputs: int) -> int:
        """A filter's count once for each pixel, as they do in the work and in the patches' memory."""
        layers = zip(self._windows(vars(self)), p.widths(self.n_filters), strict=False)
        return super()._count_weights(n_inputs) + sum(w.height * w.width * w.patch_size * n for w, n in layers)

    def _choose(self, data: Data, incremental: bool) -> dict[str, Any]:
        choices, work = super()._choose(data, incremental), self._count_weights(data.inputs.width)
        batch_size = self._given("batch_size", min(choices["batch_size"], 128))
        return choices | {
            "image_shape": self.image_shape_,
            "batch_size": batch_size,
            "max_iter": epochs(data.n_rows, batch_size, work, usual=40, fewest_steps=self._FEWEST_STEPS),
        }

    def _new_member(self, n_inputs: int, rng: np.random.Generator) -> Member:
        member, counts = super()._new_member(n_inputs, rng), self.settings_["n_filters"]
        shapes = [(n, window.patch_size) for n, window in zip(counts, self._windows(self.settings_), strict=False)]
        member["coefs"][:0] = [random_weights(rng, shape, shape[1] ** -0.5) for shape in shapes]
        member["intercepts"][:0] = [aligned_zeros((count,)) for count in counts]
        return member

    def _arrange(self, parameters: Parameters) -> list[Layer]:
        (filters, biases, _), settings = parameters, self.settings_
        *windows, _ = self._windows(settings)
        activation, depth, layers = Activation[settings["activation"].upper()], len(windows), list[Layer]()
        for level, window in enumerate(windows):
            pool_size = min(settings["pool_size"], window.height), min(settings["pool_size"], window.width)
            dropout = self.dropout if level == depth - 1 else 0.0  # only what feeds a dense layer
            layers.append(Convolution(filters[level], biases[level], window, pool_size, activation, dropout))
        return layers + super()._arrange(Parameters(filters[depth:], biases[depth:], []))

    def _has_linear_path(self) -> bool:
        """It would not learn the invariance that distortions ask for."""
        return self.linear_path and not (self.shift or self.flip)

    def _screens(self, data: Data) -> bool:
        """A filter treats every pixel alike."""
        return False

    def _rule(self, data: Data) -> Callable[..., Backprop]:
        images = as_window(self.image_shape_)
        if self.shift >= max(images.height, images.width):
            raise ValueError(f"shift={self.shift} would move images of shape {self.image_shape_} out of sight.")
        rows, columns = (2 * min(int(self.shift), size - 1) + 1 for size in images[:2])
        distorted = partial(Augmented, window=images._replace(rows=rows, columns=columns), flip=bool(self.flip))
        return distorted if self.shift or self.flip else Backprop
