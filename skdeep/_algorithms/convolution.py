"""Convolution as a product of filters with unfolded patches (LeCun et al., 1998; Chellapilla et al., 2006)."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from skdeep._algorithms.arithmetic import add, apply, multiply, ones, sum_rows
from skdeep._algorithms.sinks import GradientSink, add_bias_gradient
from skdeep._backends import Activation, Array, Batch, Epilogue, Operations, Parameter, Window


class Convolution(NamedTuple):
    """Filters over zero-padded images, then max pooling, and then bias and activation, on the fewer values."""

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

    def with_switches(self, ops: Operations, n: int) -> Convolution:
        """The layer for a batch that will also have a backward pass."""
        return self._replace(switches=ops.buffer(n, self.width))

    def forward(self, ops: Operations, x: Batch, out: Array, derivative: Array | None = None) -> Array:
        for chunk in self._chunks(ops, len(x)):
            for images, patches, sums in chunk:
                ops.unfold(x[images], self.window, patches)
                ops.backward(patches, self.filters.value, Epilogue(), sums)
                ops.pool(sums, self.pooling, out[images], None if self.switches is None else self.switches[images])
        dropout = 0.0 if derivative is None else self.dropout
        return apply(ops, out, Epilogue(self.activation, self._bias_image(ops), dropout, derivative=derivative), out)

    def backward(self, ops: Operations, x: Batch, d: Array, below: Array | None, sink: GradientSink) -> None:
        if below is not None:
            multiply(ops, self.deconvolve(ops, d), below, below)
        sink.add_matrix(ops, self.filters, self._filter_gradient(ops, x, d))
        pooled = self.pooling.pooled
        pixels = ops.buffer(pooled.height * pooled.width, pooled.channels)
        ops.unfold(sum_rows(ops, d, ones(ops, len(d))), pooled, pixels)
        add_bias_gradient(ops, sink, self.bias, pixels)

    def deconvolve(self, ops: Operations, d: Array) -> Array:
        """The transpose of the filters and the pooling."""
        out = ops.buffer(len(d), self.window.image_size)
        for chunk in self._chunks(ops, len(d)):
            for images, patches, errors in chunk:
                ops.forward(self._unpool(ops, d, images, errors), self.filters.value, Epilogue(), patches)
                ops.fold(patches, self.window, out[images])
        return out

    def _filter_gradient(self, ops: Operations, x: Batch, d: Array) -> Array:
        shape, totals = self.filters.value.shape, []
        for chunk in self._chunks(ops, len(d)):
            totals.append(total := ops.buffer(*shape))
            for number, (images, patches, errors) in enumerate(chunk):
                ops.unfold(x[images], self.window, patches)
                ops.gradient(self._unpool(ops, d, images, errors), patches, total, add=number > 0)
        for total in totals[1:]:
            add(ops, totals[0], total, totals[0])
        return totals[0]

    def _bias_image(self, ops: Operations) -> Array:
        """The bias at every pixel of the output."""
        pooled = self.pooling.pooled
        pixels = ops.buffer(pooled.height * pooled.width, pooled.channels)
        ops.forward(ones(ops, len(pixels)), self.bias.value, Epilogue(), pixels)
        ops.fold(pixels, pooled, image := ops.buffer(1, self.width))
        return image

    def _unpool(self, ops: Operations, d: Array, images: slice, out: Array) -> Array:
        assert self.switches is not None
        ops.unpool(d[images], self.switches[images], self.pooling, out)
        return out

    def _chunks(self, ops: Operations, n: int) -> Iterator[list[tuple[slice, Array, Array]]]:
        """Each part is a few images, room for their patches, and room for a value of each filter at each pixel."""
        pixels, widths = self.window.height * self.window.width, self.filters.value.shape[::-1]
        for parts in ops.chunks(n, pixels * sum(widths)):
            sizes = [pixels * (part.stop - part.start) for part in parts]
            patches, sums = (ops.buffer(sizes[0], width) for width in widths)
            yield [(part, patches[:size], sums[:size]) for part, size in zip(parts, sizes, strict=True)]


def project_back(layers: Sequence[Convolution], ops: Operations, x: Array, signal: Array) -> Array:
    """Pass `signal` down from the top layer, through the switches that `x` sets (Zeiler and Fergus, 2014)."""
    layers = [layer.with_switches(ops, len(x)) for layer in layers]
    for layer in layers:
        x = layer.forward(ops, x, ops.buffer(len(x), layer.width))
    for layer in reversed(layers):
        signal = layer.deconvolve(ops, apply(ops, signal, Epilogue(Activation.RELU)))
    return signal
