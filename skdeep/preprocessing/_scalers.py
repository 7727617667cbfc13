"""The ways to scale numeric columns. Dense and sparse tables give the same values."""

import math
from typing import ClassVar

import numpy as np
from scipy import sparse

from skdeep._backends import Array, Table
from skdeep._utils import Graph, Record
from skdeep.preprocessing._matrices import subtract_row

#: Squares of larger values overflow float32.
LARGEST = 1e15
#: Robustly scaled values approach this bound smoothly.
_BOUND = 3.0
_BLOCK_CELLS = 2**15


class LinearScaler(Record):
    """``(x - center) / scale``, for each column. A subclass may then compress the tails."""

    center: Array
    scale: Array
    #: Two rows: each column's lowest and highest value in training.
    range: Array

    #: Its name in ``Preprocessor.scaling_``.
    kind: ClassVar[str] = "stretched"
    #: Input of this size is refused.
    limit: ClassVar[float] = LARGEST

    @np.errstate(over="ignore")  # the result is clipped
    def transform(self, X: Table) -> Table:
        """To float32. The arithmetic is in float64, which keeps a column such as 1e9 + noise."""
        if sparse.issparse(X):
            X = subtract_row(X.astype(np.float64), self.center)
            data = self._compress((X.data / self.scale[X.indices]).clip(-LARGEST, LARGEST))
            return sparse.csr_array((data.astype(np.float32), X.indices, X.indptr), X.shape)
        out, size = np.empty(X.shape, np.float32), _BLOCK_CELLS // X.shape[1] + 1
        for first in range(0, len(X), size):
            z = (X[first : first + size] - self.center) / self.scale
            out[first : first + size] = self._compress(z.clip(-LARGEST, LARGEST, out=z))
        return out

    @np.errstate(over="ignore")
    def inverse_transform(self, Z: Array) -> Array:
        return Z * self.scale + self.center

    def outlier_cost(self, X: Array) -> Array:
        """What a likelihood of the scaled cells leaves out, in nats: half their squared distance from [0, 1]."""
        z = self._linear(X)
        return (z - z.clip(0, 1)) ** 2 / 2

    def to_onnx(self, graph: Graph, x: str) -> str:
        return graph("Div", graph("Sub", x, self.center.astype(float)), self.scale.astype(float))

    def _compress(self, z: Array) -> Array:
        return z

    @np.errstate(over="ignore")
    def _linear(self, X: Array) -> Array:
        return np.nan_to_num((X - self.center) / self.scale).clip(-LARGEST, LARGEST)


class PixelScaler(LinearScaler):
    """For intensities, whose columns share one scale."""

    kind = "shared"


class IdentityScaler(LinearScaler):
    """Leaves numbers as they are, and does not copy them if they are float32 already."""

    kind = "none"

    @np.errstate(over="ignore")
    def transform(self, X: Table) -> Table:
        if sparse.issparse(X):
            return sparse.csr_array((np.ascontiguousarray(X.data, np.float32), X.indices, X.indptr), X.shape)
        return np.asarray(X, np.float32, order="C") if X.flags.aligned else X.astype(np.float32, order="C")

    def inverse_transform(self, Z: Array) -> Array:
        return Z


class ArcsinhScaler(LinearScaler):
    """For images with outliers, which the inverse hyperbolic sine damps."""

    kind = "damped"

    @np.errstate(over="ignore")
    def inverse_transform(self, Z: Array) -> Array:
        return super().inverse_transform(np.sinh(Z))

    def to_onnx(self, graph: Graph, x: str) -> str:
        z = graph("Clip", super().to_onnx(graph, x), -LARGEST, LARGEST)
        return graph("Asinh", graph.cast(z, np.float32))  # onnxruntime has none for float64

    def _compress(self, z: Array) -> Array:
        return np.arcsinh(z)


class ClippingScaler(LinearScaler):
    """Robust scaling, with outliers clipped smoothly (Holzmüller et al., 2024)."""

    kind, limit = "robust", math.inf

    def inverse_transform(self, Z: Array) -> Array:
        unclipped = Z / np.sqrt(np.maximum(1 - (Z.astype(float) / _BOUND) ** 2, 1e-100))
        return np.clip(super().inverse_transform(unclipped), *self.range)

    def outlier_cost(self, X: Array) -> Array:
        """The nats that clipping hides, and half the squared distance from the training range."""
        z, (low, high) = self._linear(X), self._linear(self.range)
        return 1.5 * np.log1p((z / _BOUND) ** 2) + (z - z.clip(low, high)) ** 2 / 2

    def to_onnx(self, graph: Graph, x: str) -> str:
        z = graph("Clip", super().to_onnx(graph, x), -LARGEST, LARGEST)
        return graph("Div", z, graph("Sqrt", graph("Add", graph("Div", graph("Mul", z, z), _BOUND**2), 1.0)))

    def _compress(self, z: Array) -> Array:
        return z / np.sqrt(1 + z * z / _BOUND**2)
