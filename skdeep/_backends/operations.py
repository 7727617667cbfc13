"""The contract between the algorithms and a back end.

An algorithm is a function that makes one minibatch's calls on `Operations`. A back end may record
those calls once and replay them for every batch, so the function must not look at any values.
All matrices are float32, with contiguous rows.
"""

from collections.abc import Callable, Iterator, Sequence
from enum import IntEnum
from threading import Event
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
#: A whole data set: an array, or a SciPy CSR array with sorted int32 indices and an int64 index pointer.
type Table = Any
#: A minibatch: an array, or a back end's handle on sparse rows, which has a shape and suits only `forward` and `learn`.
type Batch = Any

WAVES, EMBEDDING_SIZE = 16, 4
#: A target that is not known. Unlike NaN, it can be multiplied away, and it equals itself.
MISSING = np.float32(-(2.0**100))


class Activation(IntEnum):
    IDENTITY = 0
    RELU = 1
    LOGISTIC = 2
    TANH = 3
    LEAKY_RELU = 4
    ELU = 5
    SILU = 6
    GELU = 7


class Distribution(IntEnum):
    """How a unit's state is drawn."""

    BERNOULLI = 0  # around the activation's value
    GAUSSIAN = 1  # likewise, with unit variance
    RECTIFIED = 2  # a Gaussian around the activation's input, given that it is positive


class Loss(IntEnum):
    SOFTMAX = 0  # the target is one column of class numbers
    SIGMOID = 1
    SQUARED = 2  # half the squared error
    POISSON = 3  # half the deviance, of a logarithm of the mean
    PINBALL = 4
    HUBER = 5
    GAMMA = 6  # like POISSON
    TWEEDIE = 7  # likewise, with a power between 1 and 2


class Solver(IntEnum):
    ADAM = 0
    SGD = 1


class Epilogue(NamedTuple):
    """What happens to the sums of a product: ``scale * dropout(activation(sums + bias))``."""

    activation: Activation = Activation.IDENTITY
    #: One row, or a matrix.
    bias: Array | None = None
    dropout: float = 0.0
    #: A matrix, which may be the output itself, or one row or column.
    scale: Array | None = None
    #: Receives the derivative, dropout included.
    derivative: Array | None = None
    #: Receives a draw from `distribution` for each value, before the scale. It may be the output itself.
    samples: Array | None = None
    distribution: Distribution = Distribution.BERNOULLI


class Window(NamedTuple):
    """The shape of some images, and of a window that slides over them.

    An image is a row of a matrix, in the order height, width, channels. A matrix of pixels instead
    has a row for each pixel of each image.
    """

    height: int
    width: int
    channels: int
    rows: int = 1
    columns: int = 1

    @property
    def image_size(self) -> int:
        return self.height * self.width * self.channels

    @property
    def patch_size(self) -> int:
        return self.rows * self.columns * self.channels

    @property
    def pooled(self) -> Window:
        """The shape after pooling: a pixel for each window, where windows lie side by side and the last may be cut."""
        return Window(-(-self.height // self.rows), -(-self.width // self.columns), self.channels)


class Parameter(NamedTuple):
    """A learnt matrix or row, and the optimiser's moments: arrays of one shape."""

    value: Array
    moments: tuple[Array, ...] = ()


class Optimiser(NamedTuple):
    solver: Solver
    #: The momentum of SGD. Adam's decay rates are fixed.
    momentum: float = 0.0
    #: Decoupled weight decay.
    decay: float = 0.0
    #: A factor on the epoch's learning rates.
    rate_scale: float = 1.0

    @property
    def n_moments(self) -> int:
        return 2 if self.solver == Solver.ADAM else int(self.momentum > 0)


class Operations(Protocol):
    def buffer(self, rows: int, columns: int) -> Array:
        """An uninitialised matrix, for use within a step."""

    def constant(self, values: Array) -> Array:
        """A matrix that holds these values at every step."""

    def chunks(self, n: int, row_values: int) -> Iterator[Sequence[slice]]:
        """Cut `n` rows into chunks, and each chunk into parts, given how many values a row needs room for.

        The calls that are made while one chunk is current must draw no random numbers, and must write nothing
        that another chunk uses. A back end may then run the chunks side by side. No part is longer than the first.
        """

    def gather(self, table: Table, out: Array) -> None:
        """Copy the current batch's rows of `table`."""

    def batch(self, table: Table) -> Batch:
        """Return the current batch's rows, in whichever form is best for `forward` and `learn`."""

    def scatter(self, x: Array, out: Array) -> None:
        """Copy `x` to the rows of `out` at the batch's position in the epoch."""

    def forward(self, x: Batch, weights: Array, epilogue: Epilogue, out: Array) -> None:
        """``out = epilogue(x @ weights)``"""

    def backward(self, d: Array, weights: Array, epilogue: Epilogue, out: Array) -> None:
        """``out = epilogue(d @ weights.T)``"""

    def gradient(self, x: Array, d: Array, out: Array, add: bool = False) -> None:
        """``out = x.T @ d``, or ``out += x.T @ d``"""

    def learn(self, x: Batch, d: Array, parameter: Parameter, optimiser: Optimiser, plus: Array | None = None) -> None:
        """Take an optimiser's step on the gradient ``(x.T @ d + plus) / rows in the batch``.

        After a sparse batch, a row of the parameter may lag until a batch reads it or the epoch ends.
        """

    def update(self, gradient: Array, parameter: Parameter, optimiser: Optimiser) -> None:
        """Take an optimiser's step on ``gradient / rows in the batch``."""

    def activate(self, x: Array, epilogue: Epilogue, out: Array) -> None:
        """``out = epilogue(x)``"""

    def normalise(self, x: Array, length: float, out: Array) -> None:
        """Scale each row to this Euclidean length. Zeros stay zeros. `out` may be `x`."""

    def group_softmax(self, z: Array, groups: Sequence[int], means: Array, samples: Array | None = None) -> None:
        """A softmax over each run of columns, of the sizes in `groups`, and a one-hot draw from it.

        Each group has a further choice, whose logit is 0 and which sets no column. `samples` may be `means`.
        """

    def log_partition_change(
        self, z: Array, amounts: Array, directions: Array, distribution: Distribution, out: Array
    ) -> None:
        """``out[i, k] = sum(G(z[i] + amounts[i, k] * directions[k]) - G(z[i]))``, where G is a unit's log partition.

        That is what a change in visible unit k adds to the log probability, through hidden units with the fields `z`.
        """

    def unfold(self, images: Array, window: Window, patches: Array) -> None:
        """For each pixel, copy the window whose entry (rows // 2, columns // 2) lies on it. Outside is zero."""

    def fold(self, patches: Array, window: Window, images: Array) -> None:
        """The transpose of `unfold`: each pixel gets the sum of the entries that were copies of it."""

    def pool(self, pixels: Array, window: Window, images: Array, switches: Array | None = None) -> None:
        """Max-pool each channel into `images`. `switches` receives the place of each window's first maximum."""

    def unpool(self, images: Array, switches: Array, window: Window, pixels: Array) -> None:
        """The transpose of `pool`: each value goes back to where its switch points, among zeros."""

    def shift(self, images: Array, window: Window, flip: bool, out: Array) -> None:
        """Move each image by a random offset within the window, filling with zeros. With `flip`, mirror half."""

    def piecewise_linear(self, x: Array, pieces: Array, out: Array) -> None:
        """``out = offset + sum(slope * (clip(x, low, high) - low))``, over the pieces of each column.

        A column of `pieces` is the offset, and then the low, the high and the slope of each piece in turn.
        """

    def periodic_embedding(self, x: Array, waves: Array, out: Array) -> None:
        """Put `x` in `out`, and after it EMBEDDING_SIZE blocks of features for its first columns.

        Each of those columns has a column of `waves`: WAVES frequencies f, as many phases p, and as
        many amplitudes a for each block. Its feature in a block is ``sum(a * cos(2 pi (f x + p)))``.
        """

    def embedding_gradient(self, x: Array, d: Array, waves: Array, out: Array) -> None:
        """Put the summed gradient of `waves` in `out`, given the error signal `d` of `periodic_embedding`."""

    def loss(
        self, loss: Loss, z: Array, target: Array, weights: Array, delta: Array, out: Array, option: float = 0.0
    ) -> None:
        """Put each row's weighted loss in the column `out`, and its derivative by `z` in `delta`.

        `option` is the label smoothing of a cross-entropy, the quantile, Huber's threshold or Tweedie's power.
        A `MISSING` target has no loss.
        """


type Step = Callable[[Operations, int], None]
"""A function that makes the calls for one batch, given the number of rows in it."""


class Epoch(NamedTuple):
    """One pass over some rows: all that changes between replays."""

    order: NDArray[np.int64]
    batch_size: int
    #: The learning rate of each batch.
    rates: Array
    #: How many batches came before. With `seed`, it keys the random numbers.
    first_step: int = 0
    seed: int = 0
    #: Once this is set, the rest of the epoch may be left out.
    cancelled: Event | None = None
    #: Whether a row's random numbers follow from its entry in `order`, and not from its position in the batch.
    noise_by_row: bool = False


class Backend(Protocol):
    def compile(self, step: Step) -> Callable[[Epoch], None]:
        """Return a function that runs `step` on each batch of an epoch."""
