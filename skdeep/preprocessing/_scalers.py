"""The ways to scale numeric columns. Dense and sparse tables give the same values."""

import math
from dataclasses import fields
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from skdeep._backends import Array, Table
from skdeep._utils import Graph, Record
from skdeep.preprocessing._matrices import subtract_row, with_values

#: Squares of larger values overflow float32.
LARGEST = 1e15
#: No scaled value is larger, so a model does not extrapolate far.
BOUND = 6.0
_SMOOTH_BOUND = 3.0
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
            data = self._compress((X.data / self.scale[X.indices]).clip(-LARGEST, LARGEST), X.indices)
            return with_values(X, data.astype(np.float32))
        out, size = np.empty(X.shape, np.float32), _BLOCK_CELLS // X.shape[1] + 1
        for first in range(0, len(X), size):
            z = (X[first : first + size] - self.center) / self.scale
            out[first : first + size] = self._compress(z.clip(-LARGEST, LARGEST, out=z), slice(None))
        return out

    @np.errstate(over="ignore")
    def inverse_transform(self, Z: Array) -> Array:
        return Z * self.scale + self.center

    @np.errstate(over="ignore")
    def differences(self, X: Array, Z: Array) -> Array:
        """How far cells are from their scaled reconstructions."""
        return ((X - self.inverse_transform(Z)) / self.scale).clip(-LARGEST, LARGEST)

    def expand(self, Z: Array) -> Array:
        """Scaled values without the compression of their tails. NaN stays."""
        return np.where(np.isnan(Z), np.nan, self._linear(self.inverse_transform(Z)))

    def compress(self, z: Array) -> Array:
        """The inverse of `expand`."""
        return self._compress(z, slice(None))

    def with_columns(self, columns: Array, part: LinearScaler) -> LinearScaler:
        """A copy that scales these columns as `part` does."""
        arrays = [getattr(self, each.name).astype(float) for each in fields(self)]
        for array, each in zip(arrays, fields(self), strict=True):
            array[..., columns] = getattr(part, each.name)
        is_scaled = isinstance(self, IdentityScaler) and (part.scale != 1).any()
        return (LinearScaler if is_scaled else type(self))(*arrays)

    def outlier_cost(self, X: Array) -> Array:
        """What a likelihood of the scaled cells leaves out, in nats: half their squared distance from [0, 1]."""
        z = self._linear(X)
        return (z - z.clip(0, 1)) ** 2 / 2

    def to_onnx(self, graph: Graph, x: str) -> str:
        return graph("Div", graph("Sub", x, self.center.astype(float)), self.scale.astype(float))

    def _compress(self, z: Array, columns: Any) -> Array:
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
            return with_values(X, np.ascontiguousarray(X.data, np.float32))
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

    def _compress(self, z: Array, columns: Any) -> Array:
        return np.arcsinh(z)


class TailScaler(LinearScaler):
    """Robust scaling. ``softness * asinh(z / softness)`` then compresses a long tail, and leaves others as they are."""

    softness: Array

    kind, limit = "robust", math.inf

    @np.errstate(over="ignore")
    def inverse_transform(self, Z: Array) -> Array:
        X, (low, high) = super().inverse_transform(self.softness * np.sinh(Z / self.softness)), self.range
        rounding = 1e-6 * self.scale  # that of float32, which must not leave a flag at 0.9999999
        return np.where(low + rounding >= X, low, np.where(high - rounding <= X, high, X))

    def differences(self, X: Array, Z: Array) -> Array:
        return np.where(np.isnan(X), 0, self._unbounded(X) - Z.clip(*self._unbounded(self.range)))

    def outlier_cost(self, X: Array) -> Array:
        """The nats that compression hides, and half the squared distance from the bounded training range."""
        u, (low, high) = self._unbounded(X), self._unbounded(self.range).clip(-BOUND, BOUND)
        return np.log1p((self._linear(X) / self.softness) ** 2) / 2 + (u - u.clip(low, high)) ** 2 / 2

    def to_onnx(self, graph: Graph, x: str) -> str:
        z = graph("Div", graph("Clip", super().to_onnx(graph, x), -LARGEST, LARGEST), self.softness)
        size = graph("Log", graph("Add", graph("Abs", z), graph("Sqrt", graph("Add", graph("Mul", z, z), 1.0))))
        asinh = graph("Mul", graph("Sign", z), size)  # onnxruntime has none for float64
        return graph("Clip", graph("Mul", asinh, self.softness), -BOUND, BOUND)

    def _compress(self, z: Array, columns: Any) -> Array:
        return (self.softness[columns] * np.arcsinh(z / self.softness[columns])).clip(-BOUND, BOUND)

    def _unbounded(self, X: Array) -> Array:
        return self.softness * np.arcsinh(self._linear(X) / self.softness)


class ClippingScaler(LinearScaler):
    """The robust scaling of models in format 2, which clips outliers smoothly (Holzmüller et al., 2024)."""

    kind, limit = "robust", math.inf

    def inverse_transform(self, Z: Array) -> Array:
        unclipped = Z / np.sqrt(np.maximum(1 - (Z.astype(float) / _SMOOTH_BOUND) ** 2, 1e-100))
        return np.clip(super().inverse_transform(unclipped), *self.range)

    def outlier_cost(self, X: Array) -> Array:
        """The nats that clipping hides, and half the squared distance from the training range."""
        z, (low, high) = self._linear(X), self._linear(self.range)
        return 1.5 * np.log1p((z / _SMOOTH_BOUND) ** 2) + (z - z.clip(low, high)) ** 2 / 2

    def to_onnx(self, graph: Graph, x: str) -> str:
        z = graph("Clip", super().to_onnx(graph, x), -LARGEST, LARGEST)
        return graph("Div", z, graph("Sqrt", graph("Add", graph("Div", graph("Mul", z, z), _SMOOTH_BOUND**2), 1.0)))

    def _compress(self, z: Array, columns: Any) -> Array:
        return z / np.sqrt(1 + z * z / _SMOOTH_BOUND**2)
