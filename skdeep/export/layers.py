"""Each kind of layer as ONNX nodes, in float32. A new kind needs a function here, and an entry in `_LAYERS`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from skdeep._algorithms import Dense, Layer, PeriodicEmbedding, PiecewiseLinear, Scale
from skdeep._algorithms.convolution import Convolution
from skdeep._algorithms.energy.up_down import LabelPosterior
from skdeep._algorithms.stacking import Module
from skdeep._backends import EMBEDDING_SIZE, WAVES, Activation
from skdeep._utils import Graph


def add_layers(graph: Graph, x: str, layers: Sequence[Layer]) -> str:
    for layer in layers:
        if type(layer) not in _LAYERS:
            raise NotImplementedError(f"A {type(layer).__name__} layer cannot be exported to ONNX.")
        x = _LAYERS[type(layer)](graph, x, layer)
    return x


def _dense(graph: Graph, x: str, layer: Dense) -> str:
    if layer.activation not in _ACTIVATIONS:
        raise NotImplementedError(f"The activation {layer.activation.name.lower()!r} cannot be exported to ONNX.")
    sums = graph("Gemm", x, layer.weights.value, layer.bias.value[0], transB=int(layer.tied))
    return _ACTIVATIONS[layer.activation](graph, sums)


def _convolution(graph: Graph, x: str, layer: Convolution) -> str:
    """Convolve and pool, between transposes: ONNX has the channels before the height and the width."""
    (height, width, channels, *size), pool = layer.window, list(layer.pool_size)
    images = graph("Transpose", graph("Reshape", x, np.array([-1, height, width, channels])), perm=[0, 3, 1, 2])
    filters = layer.filters.value.reshape(-1, *size, channels).transpose(0, 3, 1, 2)
    pads = [side // 2 for side in size] + [(side - 1) // 2 for side in size]
    sums = graph("Conv", images, filters, layer.bias.value[0], pads=pads)
    maxima = graph("MaxPool", sums, kernel_shape=pool, strides=pool, ceil_mode=1)
    return _ACTIVATIONS[layer.activation](graph, graph("Flatten", graph("Transpose", maxima, perm=[0, 2, 3, 1])))


def _piecewise_linear(graph: Graph, x: str, layer: PiecewiseLinear) -> str:
    functions, n = layer.functions.value, layer.n_numbers
    low, high, slope = (functions[:, first::3] for first in (1, 2, 3))
    numbers = graph.take(x, [[range(n)]])  # with axes for the functions and their pieces
    ramps = graph("Mul", graph("Sub", graph("Min", graph("Max", numbers, low), high), low), slope)
    values = graph("Add", graph("ReduceSum", ramps, np.array([2]), keepdims=0), functions[:, 0])
    both, first = graph.join(x, graph("Flatten", values)), layer.n_inputs
    return graph.take(both, np.r_[first : first + n, n:first, first + n : layer.width + n])


def _periodic(graph: Graph, x: str, layer: PeriodicEmbedding) -> str:
    waves = layer.waves.value.reshape(2 + EMBEDDING_SIZE, WAVES, -1)
    frequencies, phases, amplitudes = waves[0], waves[1], waves[2:]
    numbers = graph.take(x, [range(waves.shape[2])])  # with an axis for the waves
    cycles = graph("Add", graph("Mul", numbers, frequencies), phases)
    cosines = graph("Cos", graph("Mul", cycles, np.float32(2 * np.pi)))
    return graph.join(x, graph("Flatten", graph("Einsum", cosines, amplitudes, equation="nwc,bwc->nbc")))


def _scale(graph: Graph, x: str, layer: Scale) -> str:
    return graph("Mul", x, layer.factors.value)


def _label_posterior(graph: Graph, x: str, layer: LabelPosterior) -> str:
    hidden = graph("Unsqueeze", _dense(graph, x, layer.hidden), np.array([1]))
    with_label = graph("Add", hidden, layer.label_weights.value)
    changes = graph("Sub", graph("Softplus", with_label), graph("Softplus", hidden))
    return graph("Add", graph("ReduceSum", changes, np.array([2]), keepdims=0), layer.label_bias.value)


def _module(graph: Graph, x: str, layer: Module) -> str:
    predictions, width = add_layers(graph, x, [layer.hidden, layer.output]), layer.n_inputs
    if not layer.is_first:
        predictions = graph("Add", predictions, graph.take(x, range(width - layer.output.width, width)))
    return predictions if layer.is_last else graph.join(x, predictions)


def _gelu(graph: Graph, z: str) -> str:
    """The tanh approximation of GELU. ONNX has it as one operator only from opset 20."""
    cubic = graph("Add", z, graph("Mul", graph("Mul", graph("Mul", z, z), z), np.float32(0.044715)))
    return graph("Mul", z, graph("Sigmoid", graph("Mul", cubic, np.float32(np.sqrt(8 / np.pi)))))


_LAYERS: dict[type, Callable[[Graph, str, Any], str]] = {
    Convolution: _convolution,
    Dense: _dense,
    Module: _module,
    PeriodicEmbedding: _periodic,
    PiecewiseLinear: _piecewise_linear,
    Scale: _scale,
    LabelPosterior: _label_posterior,
}
_ACTIVATIONS: dict[Activation, Callable[[Graph, str], str]] = {
    Activation.IDENTITY: lambda graph, z: z,
    Activation.RELU: lambda graph, z: graph("Relu", z),
    Activation.LOGISTIC: lambda graph, z: graph("Sigmoid", z),
    Activation.TANH: lambda graph, z: graph("Tanh", z),
    Activation.LEAKY_RELU: lambda graph, z: graph("LeakyRelu", z, alpha=0.01),
    Activation.ELU: lambda graph, z: graph("Elu", z),
    Activation.SILU: lambda graph, z: graph("Mul", z, graph("Sigmoid", z)),
    Activation.GELU: _gelu,
}
