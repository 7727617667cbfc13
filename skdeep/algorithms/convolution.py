"""Convolution as a product of filters with unfolded patches (LeCun et al., 1998; Chellapilla et al., 2006)."""

from collections.abc import Sequence
from typing import NamedTuple

from skdeep.algorithms.arithmetic import apply, multiply, ones
from skdeep.backends.operations import Activation, Array, Batch, Ending, Operations, Optimiser, Parameter, Window

#: Images pass through a few at a time, so that their patches, of about this many values, stay in the cache.
_PATCH_VALUES = 2**18


class Convolution(NamedTuple):
    """Filters over zero-padded images, then max pooling, and then the activation, where it has the least to do."""

    #: A row for each filter. The error signal, which pooling makes mostly zeros, is thus the left side of its products.
    filters: Parameter
    bias: Parameter
    #: The input, and the size of a filter.
    window: Window
    pool_size: tuple[int, int]
    activation: Activation
    dropout: float = 0.0
    #: Where one batch's maxima came from.
    switches: Array | None = None

    @property
    def pooling(self) -> Window:
        return Window(self.window.height, self.window.width, len(self.filters.value), *self.pool_size)

    @property
    def width(self) -> int:
        return self.pooling.pooled.image_size

    def with_switches(self, ops: Operations, n: int) -> "Convolution":
        """The layer for a batch that will come down again."""
        return self._replace(switches=ops.buffer(n, self.width))

    def up(self, ops: Operations, x: Batch, out: Array, slopes: Array | None = None) -> Array:
        for images, patches, sums in self._in_parts(ops, len(x)):
            ops.unfold(x[images], self.window, patches)
            ops.backward(patches, self.filters.value, Ending(bias=self.bias.value), sums)
            ops.pool(sums, self.pooling, out[images], None if self.switches is None else self.switches[images])
        return apply(
            ops, out, Ending(self.activation, dropout=0.0 if slopes is None else self.dropout, slopes=slopes), out
        )

    def down(self, ops: Operations, d: Array, below: Array) -> None:
        multiply(ops, self.deconvolve(ops, d), below, below)

    def deconvolve(self, ops: Operations, d: Array) -> Array:
        """The transpose of the filters and the pooling."""
        out = ops.buffer(len(d), self.window.image_size)
        for images, patches, errors in self._in_parts(ops, len(d)):
            ops.forward(self._unpool(ops, d, images, errors), self.filters.value, Ending(), patches)
            ops.fold(patches, self.window, out[images])
        return out

    def learn(self, ops: Operations, x: Batch, d: Array, optimiser: Optimiser, waiting: dict[int, Array]) -> None:
        total, term = None, ops.buffer(*self.filters.value.shape)
        for images, patches, errors in self._in_parts(ops, len(d)):
            ops.unfold(x[images], self.window, patches)
            self._unpool(ops, d, images, errors)
            if images.stop == len(d):
                ops.learn(errors, patches, self.filters, optimiser, plus=total)
            else:
                ops.gradient(errors, patches, term)
                total = apply(ops, term, Ending(bias=total), total)
        pooled = self.pooling.pooled
        ops.unfold(d, pooled, pixels := ops.buffer(len(d) * pooled.height * pooled.width, pooled.channels))
        ops.learn(ones(ops, len(pixels)), pixels, self.bias, optimiser._replace(decay=0.0))

    def _unpool(self, ops: Operations, d: Array, images: slice, out: Array) -> Array:
        assert self.switches is not None
        ops.unpool(d[images], self.switches[images], self.pooling, out)
        return out

    def _in_parts(self, ops: Operations, n: int) -> list[tuple[slice, Array, Array]]:
        """A few of the images, room for their patches, and room for a value of each filter at each pixel."""
        pixels, widths = self.window.height * self.window.width, self.filters.value.shape[::-1]
        size = min(max(_PATCH_VALUES // (pixels * sum(widths)), 1), n)
        patches, sums = (ops.buffer(size * pixels, width) for width in widths)
        spans = [(first, min(size, n - first)) for first in range(0, n, size)]
        return [(slice(i, i + count), patches[: count * pixels], sums[: count * pixels]) for i, count in spans]


def project_back(layers: Sequence[Convolution], ops: Operations, x: Array, signal: Array) -> Array:
    """Pass `signal` down from the top layer, through the switches that `x` sets (Zeiler and Fergus, 2014)."""
    layers = [layer.with_switches(ops, len(x)) for layer in layers]
    for layer in layers:
        x = layer.up(ops, x, ops.buffer(len(x), layer.width))
    for layer in reversed(layers):
        signal = layer.deconvolve(ops, apply(ops, signal, Ending(Activation.RELU)))
    return signal
