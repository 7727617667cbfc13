"""The convolutional network."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from skdeep._algorithms import Layer
from skdeep._algorithms.backprop import Augmented
from skdeep._algorithms.convolution import Convolution
from skdeep._backends import Window, aligned_zeros
from skdeep._base import Settings
from skdeep._training import Parameters, State, TrainingData, random_weights
from skdeep._utils import parameters as p, versioned
from skdeep.neural_network._classifier import NetworkClassifier
from skdeep.neural_network._network import Network, dense_arrays
from skdeep.neural_network._selection.validation import Validation
from skdeep.neural_network._trainer import NetworkTrainer
from skdeep.preprocessing import ImagePreprocessor
from skdeep.preprocessing._images import as_window, flatten, guess_shape, read_shape
from skdeep.preprocessing._tables.columns import read_columns

_SHAPE = p.Rule(
    "a tuple of 1 to 3 ints >= 1",
    lambda value: isinstance(value, tuple | list) and 1 <= len(value) <= 3 and all(map(p.COUNT.accepts, value)),
)


@dataclass
class ConvNet(Network):
    """Convolutional layers, each with max pooling, below the dense ones."""

    images: Window
    n_filters: Sequence[int]
    kernel_size: int
    pool_size: int

    @property
    def windows(self) -> list[Window]:
        """What each convolutional layer sees, and then what the dense ones do."""
        images, side, windows = self.images, self.kernel_size, []
        for count in self.n_filters:
            # Any more of a filter would only ever lie on the padding.
            windows.append(Window(*images[:3], min(side, 2 * images.height - 1), min(side, 2 * images.width - 1)))
            images = Window(images.height, images.width, count, self.pool_size, self.pool_size).pooled
        return [*windows, images]

    @property
    def names(self) -> list[str]:
        return [*(f"convolution{n}" for n in range(len(self.n_filters))), *super().names]

    @property
    def widths(self) -> list[int]:
        return [self.windows[-1].image_size, *super().widths[1:]]

    @property
    def n_weights(self) -> int:
        """A filter's weights count once for each pixel, as they do in the work and in the patches' memory."""
        layers = zip(self.windows, self.n_filters, strict=False)
        return super().n_weights + sum(w.height * w.width * w.patch_size * n for w, n in layers)

    def initialise(self, rng: np.random.Generator) -> State:
        state = super().initialise(rng)
        for name, count, window in zip(self.names, self.n_filters, self.windows, strict=False):
            filters = random_weights(rng, (count, window.patch_size), window.patch_size**-0.5)
            state["weights"] |= dense_arrays(name, filters, aligned_zeros((count,)))
        return state

    def _make_layers(self, parameters: Parameters) -> list[Layer]:
        layers = list[Layer]()
        for depth, window in enumerate(self.windows[:-1], 1):
            dropout = self.dropout if depth == len(self.n_filters) else 0.0  # only what feeds a dense layer
            filters, bias, activation, *_ = parameters.dense(self.names[depth - 1], str(self.activation))
            pool_size = min(self.pool_size, window.height), min(self.pool_size, window.width)
            layers.append(Convolution(filters, bias, window, pool_size, activation, dropout))
        return layers + super()._make_layers(parameters)


@versioned
@p.estimator
class ConvNetClassifier(NetworkClassifier):
    """A convolutional network for images and signals: filters and max pooling, and then dense layers.

    X is flat rows, or an array of shape (n_samples, height, width[, channels]) or (n_samples, length, channels).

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

    def _make_preprocessor(self, X: Any) -> ImagePreprocessor:
        X, shape = flatten(X)
        width = len(read_columns(self, X).schema.is_categorical)
        if isinstance(self.image_shape, str):
            shape = read_shape(shape) if shape else guess_shape(width)
        else:
            shape = p.widths(self.image_shape)
        if math.prod(shape) != width:
            raise ValueError(f"image_shape={shape} holds {math.prod(shape)} values, but X has {width} feature(s).")
        channels = as_window(shape).channels
        preprocessor = ImagePreprocessor(
            self.preprocessing is not None, self.categorical_features, channels, self.column_types
        )
        self.image_shape_ = preprocessor._image_shape = shape
        return preprocessor

    def _resolve_defaults(self, data: TrainingData) -> Settings:
        defaults, work = super()._resolve_defaults(data), self._build_network(self._settings({})).n_weights
        batch_size = self._value("batch_size", min(defaults["batch_size"], 128))
        max_iter = self._default_epochs(data, batch_size, work, usual=40)
        return defaults | {"image_shape": self.image_shape_, "batch_size": batch_size, "max_iter": max_iter}

    def _build_network(self, settings: Settings) -> ConvNet:
        filters = settings["n_filters"], settings["kernel_size"], settings["pool_size"]
        return ConvNet(*self._network_arguments(settings), as_window(self.image_shape_), *filters)

    def _make_validation(self, data: TrainingData) -> Validation:
        """A filter treats every pixel alike, and a linear path would not learn to ignore shifts and flips."""
        linear_path = self.linear_path and not (self.shift or self.flip)
        return replace(super()._make_validation(data), screens=False, linear_path=linear_path)

    def _make_trainer(self, data: TrainingData) -> NetworkTrainer:
        trainer, images = super()._make_trainer(data), as_window(self.image_shape_)
        if self.shift >= max(images.height, images.width):
            raise ValueError(f"shift={self.shift} would move images of shape {self.image_shape_} out of sight.")
        rows, columns = (2 * min(self.shift, size - 1) + 1 for size in images[:2])
        augmented = partial(Augmented, window=images._replace(rows=rows, columns=columns), flip=self.flip)
        return replace(trainer, rule=augmented) if self.shift or self.flip else trainer
