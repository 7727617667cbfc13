"""A whole table's encoding: an encoder for each kind of column, with their outputs side by side."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import sparse

from skdeep._algorithms import BLOCK_CELLS, LazyTable
from skdeep._backends import Array, Table
from skdeep._utils import Graph, Record, Tensor
from skdeep.preprocessing._categories import CategoryEncoder
from skdeep.preprocessing._features.choice import Features
from skdeep.preprocessing._features.replays import SeenRows
from skdeep.preprocessing._features.target_means import TargetMeans, TargetStatistics
from skdeep.preprocessing._matrices import dense, one_hot, side_by_side
from skdeep.preprocessing._numbers import NumberEncoder, Seen
from skdeep.preprocessing._ranges import Brightness, measure_ranges
from skdeep.preprocessing._tables.columns import Columns
from skdeep.preprocessing._tables.fill import with_cells
from skdeep.preprocessing._tables.memory_map import stays_on_disk
from skdeep.preprocessing._tables.schema import Schema

#: A network overfits the one-hot columns of categories with fewer rows than this.
_FEW_ROWS = 100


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
    """Its output is the derived features, the numbers, their missing-value indicators, and the one-hot columns."""

    numbers: NumberEncoder
    categories: list[CategoryEncoder]
    schema: Schema
    #: Whether the encoded training rows lie in [0, 1].
    unit_range: bool
    features: list[Features] = field(default_factory=list)
    brightness: Brightness | None = None
    seen_rows: SeenRows = field(default_factory=SeenRows)

    @property
    def parts(self) -> list[Part]:
        """Each encoder and its place, in the order of `Columns.cells`."""
        encoders: list[ColumnEncoder] = [self.numbers, *self.categories]
        is_categorical = self.schema.is_categorical
        columns = [np.flatnonzero(~is_categorical), *np.flatnonzero(is_categorical)[:, None]]
        ends = itertools.accumulate((encoder.width for encoder in encoders), initial=self.n_derived)
        return list(map(Part, encoders, columns, itertools.starmap(slice, itertools.pairwise(ends)), strict=True))

    @property
    def groups(self) -> list[int]:
        """The sizes of the one-hot groups that follow the numbers. A missing-value indicator is a group of one."""
        return [*self.numbers.groups, *(size for encoder in self.categories for size in encoder.groups)]

    @cached_property
    def n_derived(self) -> int:
        return sum(each.width for each in self.features)

    @cached_property
    def schema_for_new_rows(self) -> Schema:
        """A column that was empty in training has no effect, even if it now holds words or dates."""
        positions = np.flatnonzero(~self.schema.is_categorical)[np.flatnonzero(self.numbers.seen == Seen.EMPTY)]
        return replace(self.schema, empty=positions.tolist())

    @property
    def n_continuous(self) -> int:
        return self.n_derived + self.numbers.n_columns

    @property
    def width(self) -> int:
        return self.n_derived + self.numbers.width + sum(encoder.width for encoder in self.categories)

    @property
    def target_means(self) -> list[TargetMeans]:
        return [each for each in self.features if isinstance(each, TargetMeans)]

    @property
    def redundant_one_hots(self) -> Array:
        """The one-hot columns of each column that has target means, and on average few rows in a category."""
        own = [each for each in self.target_means if each.source == "category" and not each.cross]
        covered = {each.column for each in own if each.totals[0, 0] < _FEW_ROWS * len(each.sums)}
        return np.r_[:0, *(outputs for _, (position,), outputs in self.parts[1:] if position in covered)]

    @cached_property
    def indicators(self) -> Array:
        """The encoded columns that say that a value is missing."""
        one_hots = zip(self.categories, self.parts[1:], strict=True)
        nones = [
            part.outputs.start + n for own, part in one_hots for n, each in enumerate(own.categories) if each is None
        ]
        return np.r_[self.n_continuous : self.n_derived + self.numbers.width, np.array(nones, int)]

    @cached_property
    def value_columns(self) -> Array:
        """The encoded columns but for the `indicators`."""
        return np.delete(np.arange(self.width), self.indicators)

    @property
    def origins(self) -> Array:
        """For each encoded column, the first column of X that it comes from."""
        return self.sources.indices[self.sources.indptr[:-1]]

    @cached_property
    def sources(self) -> sparse.csr_array:
        """Encoded columns by columns of X: the share of each that comes from each."""
        numbers, *categories = self.parts
        rows = [each.columns for each in self.features for _ in range(each.width)]
        plain = np.r_[numbers.columns, numbers.columns[self.numbers.marked]]
        plain = np.r_[plain, *(positions.repeat(encoder.width) for encoder, positions, _ in categories)]
        sizes = np.r_[list(map(len, rows)), np.ones(len(plain))].astype(int)
        cells = 1 / sizes.repeat(sizes), np.concatenate([*rows, plain]), np.r_[0, sizes.cumsum()]
        return sparse.csr_array(cells, (self.width, len(self.schema.is_categorical)))

    def transform(self, columns: Columns, derived: Sequence[Array] | None = None) -> Table:
        """The `derived` features may be given."""
        columns.check_bounds(self.numbers.scaler.limit, self.numbers.allows_missing)
        blocks = [each.transform(columns) for each in self.features] if derived is None else list(derived)
        blocks += self.numbers.transform(columns.numbers, columns.bounds)
        for encoder, column in zip(self.categories, columns.categoricals, strict=True):
            blocks += encoder.transform(column)
        return _join(blocks, columns, self.n_derived)

    def transform_lazily(self, columns: Columns) -> Table:
        """Like `transform`, but the rows of a large memory map are encoded whenever they are read."""
        if not stays_on_disk(X := columns.numbers):
            return self.transform(columns)
        columns.check_bounds(self.numbers.scaler.limit, self.numbers.allows_missing)
        is_ready = isinstance(X, np.ndarray) and X.dtype == np.float32 and X.flags.c_contiguous and X.flags.aligned
        if is_ready and self.width == X.shape[1] and self.numbers.leaves_unchanged(measure_ranges(X)):
            return X
        return LazyTable((X.shape[0], self.width), partial(self._transform_rows, columns))

    def encode_for_deduplication(self, columns: Columns) -> tuple[Table, list[int]]:
        """An encoding that tells rows apart without derived features, and the sizes of its one-hot groups."""
        blocks, sources = self.numbers.transform(columns.numbers), {each.column for each in self.features}
        for (encoder, (position,), _), column in zip(self.parts[1:], columns.categoricals, strict=True):
            blocks += [one_hot(column.codes, len(column.values))] if position in sources else encoder.transform(column)
        return (table := _join(blocks, columns)), [table.shape[1] - self.numbers.n_columns]

    def learn(self, columns: Columns, statistics: TargetStatistics, is_final: bool) -> tuple[TableEncoder, Table]:
        """Return an encoder whose target means know these rows, and the rows encoded without their own targets.

        If `is_final`, it drops singleton categories, and target means that were zero for every row.
        """
        features, derived = list[Features](), []
        for each in self.features:
            if not isinstance(each, TargetMeans):
                features.append(each)
                derived.append(each.transform(columns))
                continue
            means, block = each.learn(columns, statistics)
            if block[:, : means.n_responses].any() or not is_final:
                features.append(means.drop_singletons() if is_final else means)
                derived.append(block)
        return (learnt := replace(self, features=features)), learnt.transform(columns, derived)

    def transform_blocks(self, columns: Columns) -> Iterator[tuple[Columns, Array]]:
        """A few rows at a time, beside their dense encoding."""
        for rows in self._split(np.arange(columns.numbers.shape[0])):
            yield (block := columns.take(rows)), dense(self.transform(block))

    def inverse_transform(self, encoded: Array) -> Array:
        """The table holds objects if it has categories or dates."""
        table = self._decode(encoded, allow_missing=True)
        for each in self.schema.times:
            table[:, each.column] = list(map(each.restore, table[:, each.column]))
        return table

    def transform_with_nan(self, columns: Columns) -> tuple[Array, Array]:
        """Dense rows with NaN wherever a missing value leaves them open, and a mask of the missing values."""
        columns.check_bounds(self.numbers.scaler.limit)
        given = np.empty((n := columns.numbers.shape[0], self.width), np.float32)
        missing = np.empty((n, len(self.schema.is_categorical)), bool)
        for (encoder, positions, outputs), own in zip(self.parts, columns.cells, strict=True):
            given[:, outputs], missing[:, positions] = encoder.transform_with_nan(own)
        if self.features:
            derived = [np.where(missing[:, [each.column]], np.nan, each.transform(columns)) for each in self.features]
            given[:, : self.n_derived] = np.hstack(derived)
        return given, missing

    def clip(self, encoded: Array) -> Array:
        """Keep a model's numbers in [0, 1], if the scaled data was. A robust scaler's inverse keeps its own range."""
        if self.numbers.allows_missing and self.numbers.scaler.kind != "robust":
            numbers = encoded[:, self.n_derived : self.n_continuous]
            numbers.clip(0, 1, out=numbers)
        return encoded

    def restore_missing(self, encoded: Array) -> Array:
        """Encoded rows as `transform_with_nan` gives them: NaN wherever an indicator was on, and no indicator on."""
        origins, is_missing = self.origins, np.zeros((len(encoded), len(self.schema.is_categorical)), bool)
        is_missing[:, origins[self.indicators]] = encoded[:, self.indicators] > 0
        given = np.where(is_missing[:, origins], np.nan, encoded)
        given[:, self.indicators] = 0
        return given

    def expand_tails(self, encoded: Array) -> Array:
        """Undo the compression of the numbers, so that they are linear in their original values."""
        linear, numbers = encoded.astype(float), np.s_[:, self.n_derived : self.n_continuous]
        linear[numbers] = self.numbers.scaler.expand(linear[numbers])
        return linear

    def compress_tails(self, linear: Array) -> Array:
        """The inverse of `expand_tails`."""
        encoded, numbers = linear.astype(float), np.s_[:, self.n_derived : self.n_continuous]
        encoded[numbers] = self.numbers.scaler.compress(encoded[numbers])
        return encoded

    def draw_categories(self, draws: Array, chances: Array, rng: np.random.Generator) -> Array:
        """Give each one-hot group of `draws` one category, by its estimated chances."""
        for encoder, part in zip(self.categories, self.parts[1:], strict=True):
            if encoder.width:
                totals = chances[:, part.outputs].clip(1e-12).cumsum(axis=1)
                chosen = (totals < rng.random((len(totals), 1)) * totals[:, -1:]).sum(axis=1, keepdims=True)
                draws[:, part.outputs] = chosen == np.arange(encoder.width)
        return draws

    def squared_errors(self, columns: Columns, encoded: Array, decoded: Array) -> Array:
        errors = np.zeros((len(encoded), len(self.schema.is_categorical)))
        for (encoder, positions, outputs), cells in zip(self.parts, columns.cells, strict=True):
            errors[:, positions] = encoder.squared_errors(cells, encoded[:, outputs], decoded[:, outputs])
        return errors

    def impute(self, X: Any, columns: Columns, complete: Callable[[Array], Array]) -> Any:
        """X with its missing values filled. `complete` estimates the NaN in encoded rows."""
        cells: list[tuple[Array, Array, Array]] = [(np.zeros(0, int), np.zeros(0, int), np.zeros(0, object))]
        for rows in self._split(columns.incomplete_rows()):
            given, missing = self.transform_with_nan(columns.take(rows))
            i, j = np.nonzero(missing)
            cells.append((rows[i], j, self._decode(self.clip(complete(given)), allow_missing=False)[i, j]))
        i, j, values = map(np.concatenate, zip(*cells, strict=True))
        return with_cells(X, i, j, values, self.schema)

    def check_brightness(self, columns: Columns) -> None:
        if self.brightness:
            self.brightness.check(columns.numbers, columns.check_bounds()[1])

    def check_near_unit_range(self, columns: Columns) -> None:
        """For models that go on learning probabilities from data that was in [0, 1] at first."""
        low, high = columns.check_bounds(allow_missing=self.numbers.allows_missing)
        if low < -(top := self.numbers.scaler.scale.max(initial=1)) or high > 2 * top:
            raise ValueError(
                f"X ranges from {low:g} to {high:g}, but the first fit took the data to lie between 0 and {top:g}. "
                "Start again with rows that are typical, or scale the data."
            )

    def _decode(self, encoded: Array, allow_missing: bool) -> Array:
        if not (self.categories or self.schema.times):
            return self.numbers.inverse_transform(encoded[:, self.n_derived :], allow_missing)
        table = np.full((len(encoded), len(self.schema.is_categorical)), None)
        for encoder, columns, outputs in self.parts:
            table[:, columns] = encoder.inverse_transform(encoded[:, outputs], allow_missing)
        return table

    def _transform_rows(self, columns: Columns, rows: Array) -> Table:
        return self.transform(columns.take(rows))

    def _split(self, rows: Array) -> list[Array]:
        size = min(BLOCK_CELLS // self.width + 1, 1024)
        return [rows[first : first + size] for first in range(0, len(rows), size)]


def _join(blocks: list[Table], columns: Columns, n_derived: int = 0) -> Table:
    """The result is sparse if the numbers are, or if it is mostly one-hot columns."""
    is_wide = sum(block.shape[1] for block in blocks) > 8 * (n_derived + len(columns.schema.is_categorical))
    return side_by_side(blocks, as_sparse=is_wide or (len(blocks) > 1 and sparse.issparse(columns.numbers)))
