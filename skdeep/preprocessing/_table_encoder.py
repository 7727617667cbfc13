"""A whole table's encoding: an encoder for each kind of column, with their outputs side by side."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import sparse

from skdeep._algorithms import BLOCK_CELLS, LazyTable
from skdeep._backends import Array, Table
from skdeep._utils import Graph, Record, Tensor
from skdeep.preprocessing._categories import CategoryEncoder
from skdeep.preprocessing._columns import Columns
from skdeep.preprocessing._fill import with_cells
from skdeep.preprocessing._matrices import dense, in_kernel_layout
from skdeep.preprocessing._memory_map import stays_on_disk
from skdeep.preprocessing._numbers import NumberEncoder
from skdeep.preprocessing._scalers import IdentityScaler


class ColumnEncoder(Protocol):
    """Encodes the cells of one or more of the user's columns as `width` numbers."""

    @property
    def width(self) -> int: ...

    @property
    def groups(self) -> list[int]:
        """The sizes of the one-hot groups that its output ends with."""

    def feature_names(self, names: Array) -> list[str]: ...

    def transform(self, cells: Any, /) -> list[Table]:
        """Its output, in blocks of columns."""

    def transform_with_nan(self, cells: Any, /) -> tuple[Array, Array]:
        """Its output with NaN wherever a missing value leaves that open, and a mask of the missing values."""

    def inverse_transform(self, encoded: Array, allow_missing: bool) -> Array: ...

    def squared_errors(self, cells: Any, encoded: Array, decoded: Array, /) -> Array:
        """How far a model's reconstruction is from each of the cells."""

    def to_onnx(self, graph: Graph, inputs: list[Tensor], names: Sequence[str]) -> list[str]:
        """Add the nodes of `transform`. The `inputs`, side by side, are its columns."""


class Part(NamedTuple):
    encoder: ColumnEncoder
    #: The positions of its columns in X, and of its output in the encoded table.
    columns: Array
    outputs: slice


class TableEncoder(Record):
    numbers: NumberEncoder
    categories: list[CategoryEncoder]
    is_categorical: Array
    #: Whether the encoded training rows lie in [0, 1].
    unit_range: bool

    @property
    def parts(self) -> list[Part]:
        """Each encoder and its place, in the order of `Columns.cells`."""
        encoders: list[ColumnEncoder] = [self.numbers, *self.categories]
        columns = [np.flatnonzero(~self.is_categorical), *np.flatnonzero(self.is_categorical)[:, None]]
        ends = itertools.pairwise(itertools.accumulate((encoder.width for encoder in encoders), initial=0))
        return list(map(Part, encoders, columns, itertools.starmap(slice, ends)))

    @property
    def groups(self) -> list[int]:
        """The sizes of the one-hot groups that follow the numbers. A missing-value indicator is a group of one."""
        return [*self.numbers.groups, *(size for encoder in self.categories for size in encoder.groups)]

    @property
    def width(self) -> int:
        return self.numbers.width + sum(encoder.width for encoder in self.categories)

    def transform(self, columns: Columns) -> Table:
        """The result is sparse if the numbers are, or if it is mostly one-hot columns."""
        columns.check_bounds(self.numbers.scaler.limit, self.numbers.allows_missing)
        blocks = self.numbers.transform(columns.numbers, has_missing=math.isnan(columns.bounds[0]))
        for encoder, column in zip(self.categories, columns.labels, strict=True):
            blocks += encoder.transform(column)
        if len(blocks) == 1:
            return in_kernel_layout(blocks[0])
        if sparse.issparse(columns.numbers) or self.width > 8 * len(self.is_categorical):
            return in_kernel_layout(sparse.hstack([sparse.csr_array(each, dtype=np.float32) for each in blocks], "csr"))
        return np.ascontiguousarray(np.hstack([dense(each) for each in blocks], dtype=np.float32))

    def transform_lazily(self, columns: Columns) -> Table:
        """Like `transform`, but the rows of a large memory map are encoded whenever they are read."""
        if not stays_on_disk(X := columns.numbers):
            return self.transform(columns)
        is_ready = isinstance(X, np.ndarray) and X.dtype == np.float32 and X.flags.c_contiguous and X.flags.aligned
        is_unchanged = isinstance(self.numbers.scaler, IdentityScaler) and not self.groups
        if is_ready and is_unchanged and not math.isnan(columns.bounds[0]):
            return self.transform(columns)  # which is X itself
        columns.check_bounds(self.numbers.scaler.limit, self.numbers.allows_missing)
        return LazyTable((X.shape[0], self.width), partial(self._transform_rows, columns))

    def transform_blocks(self, columns: Columns) -> Iterator[tuple[Columns, Array]]:
        """A few rows at a time, beside their dense encoding."""
        for rows in self._split(np.arange(columns.numbers.shape[0])):
            yield (block := columns.take(rows)), dense(self.transform(block))

    def inverse_transform(self, encoded: Array, allow_missing: bool = True) -> Array:
        if not self.categories:
            return self.numbers.inverse_transform(encoded, allow_missing)
        table = np.full((len(encoded), len(self.is_categorical)), None)
        for encoder, columns, outputs in self.parts:
            table[:, columns] = encoder.inverse_transform(encoded[:, outputs], allow_missing)
        return table

    def squared_errors(self, columns: Columns, encoded: Array, decoded: Array) -> Array:
        errors = np.zeros((len(encoded), len(self.is_categorical)))
        for (encoder, positions, outputs), cells in zip(self.parts, columns.cells, strict=True):
            errors[:, positions] = encoder.squared_errors(cells, encoded[:, outputs], decoded[:, outputs])
        return errors

    def impute(self, X: Any, columns: Columns, complete: Callable[[Array], Array]) -> Any:
        """X with its missing values filled. `complete` estimates the NaN in encoded rows."""
        cells: list[tuple[Array, Array, Array]] = [(np.zeros(0, int), np.zeros(0, int), np.zeros(0, object))]
        for rows in self._split(columns.incomplete_rows()):
            (block := columns.take(rows)).check_bounds(self.numbers.scaler.limit)
            known = np.empty((len(rows), self.width), np.float32)
            missing = np.empty((len(rows), len(self.is_categorical)), bool)
            for (encoder, positions, outputs), own in zip(self.parts, block.cells, strict=True):
                known[:, outputs], missing[:, positions] = encoder.transform_with_nan(own)
            i, j = np.nonzero(missing)
            cells.append((rows[i], j, self.inverse_transform(complete(known), allow_missing=False)[i, j]))
        i, j, values = map(np.concatenate, zip(*cells, strict=True))
        return with_cells(X, i, j, values, self.is_categorical)

    def check_near_unit_range(self, columns: Columns) -> None:
        """For models that go on learning probabilities from data that was in [0, 1] at first."""
        low, high = columns.check_bounds(allow_missing=self.numbers.allows_missing)
        if low < -(top := self.numbers.scaler.scale.max(initial=1)) or high > 2 * top:
            raise ValueError(
                f"X ranges from {low:g} to {high:g}, but the first fit took the data to lie between 0 and {top:g}. "
                "Start again with rows that are typical, or scale the data."
            )

    def _transform_rows(self, columns: Columns, rows: Array) -> Table:
        return self.transform(columns.take(rows))

    def _split(self, rows: Array) -> list[Array]:
        size = min(BLOCK_CELLS // self.width + 1, 1024)
        return [rows[first : first + size] for first in range(0, len(rows), size)]
