"""Add nodes to the graph that skl2onnx is building."""

from typing import Any, NamedTuple

import numpy as np

from skdeep._utils.optional import require

#: The operators that we use have kept their meaning since this version.
OLDEST_OPSET = 13


class Tensor(NamedTuple):
    """An input or output of a model."""

    name: str
    #: A NumPy scalar type.
    dtype: Any
    #: The number of columns, or None for a vector.
    width: int | None


class Graph:
    """Values go by their names."""

    def __init__(self, scope: Any, container: Any) -> None:
        if container.target_opset < OLDEST_OPSET:
            raise ValueError(f"skdeep needs target_opset={OLDEST_OPSET} or later. Got {container.target_opset}.")
        self._scope, self._container, self._onnx = scope, container, require("onnx", "onnx")

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node, and return its output. An input that is no name becomes a constant, in its NumPy dtype."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        output = self._scope.get_unique_variable_name(f"skdeep_{operator}_{len(self._container.nodes)}")
        self._container.add_node(operator, names, output, name=output, **attributes)
        return output

    def cast(self, x: str, dtype: Any) -> str:
        return self("Cast", x, to=self._onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def take(self, x: str, columns: Any) -> str:
        return self("Gather", x, np.array(columns, np.int64), axis=1)

    def join(self, *parts: str) -> str:
        return self("Concat", *parts, axis=1) if len(parts) > 1 else parts[0]

    def mean(self, terms: list[str]) -> str:
        """The mean of float64 values."""
        return self("Div", self("Sum", *terms), np.float64(len(terms))) if len(terms) > 1 else terms[0]

    def sort(self, x: str, width: int) -> str:
        """Each row in ascending order."""
        outputs = [self._scope.get_unique_variable_name(f"skdeep_{name}") for name in ("sorted", "order")]
        self._container.add_node("TopK", [x, self._constant([np.int64(width)])], outputs, name=outputs[0], largest=0)
        return outputs[0]

    def _constant(self, values: Any) -> str:
        name = self._scope.get_unique_variable_name(f"skdeep_constant_{len(self._container.initializers)}")
        self._container.initializers.append(self._onnx.numpy_helper.from_array(np.asarray(values), name))
        return name
