"""The encoder of a categorical column: a one-hot column for each category that is common enough to learn from."""

from collections import Counter
from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.preprocessing import OneHotEncoder

from skdeep._backends import Array, Table
from skdeep._utils import Graph, Record, Tensor

_FEW, _MOST = 32, 256
#: When counts are merged, rarer values than these are forgotten, so that an identifier cannot fill the memory.
_MOST_COUNTED = 20_000
#: The squared distance between two categories' one-hot rows.
_WRONG_CATEGORY = 2.0


class CategoryCounts(NamedTuple):
    """The rows that have each category, and its original value, both by its text."""

    counts: Counter[str]
    originals: dict[str, Any]

    def merge(self, other: "CategoryCounts") -> "CategoryCounts":
        counts, originals = (self.counts + other.counts).most_common(_MOST_COUNTED), self.originals | other.originals
        return CategoryCounts(Counter(dict(counts)), {text: originals[text] for text, _ in counts})


class CategoryEncoder(Record):
    """Rare and unseen categories are all zeros. None, for a missing value, is a category like any other."""

    categories: list[Any]

    @property
    def width(self) -> int:
        return len(self.categories)

    @property
    def groups(self) -> list[int]:
        return [self.width] if self.categories else []

    def feature_names(self, names: Array) -> list[str]:
        return [f"{names[0]}_{'missing' if each is None else each}" for each in self.categories]

    def transform(self, column: Array) -> list[Table]:
        if not self.categories:
            return [sparse.csr_array((len(column), 0), dtype=np.float32)]
        # The encoder is made anew because only plain data may be stored with a model.
        encoder = OneHotEncoder(categories=[_texts(self.categories)], handle_unknown="ignore", dtype=np.float32)
        texts = np.array(_texts(column), object)[:, None]
        return [sparse.csr_array(encoder.set_output(transform="default").fit_transform(texts))]

    def transform_with_nan(self, column: Array) -> tuple[Array, Array]:
        missing = np.array([[cell is None] for cell in column])
        return np.where(missing, np.nan, self.transform(column)[0].toarray()), missing

    def inverse_transform(self, encoded: Array, allow_missing: bool) -> Array:
        if not self.categories:
            return np.full((len(encoded), 1), None)
        allowed = [allow_missing or category is not None for category in self.categories]
        column = np.array(self.categories, object)[np.where(allowed, encoded, -np.inf).argmax(axis=1)]
        column[allow_missing & ~encoded.any(axis=1)] = None
        return column[:, None]

    def squared_errors(self, column: Array, encoded: Array, decoded: Array) -> Array:
        """An unknown category costs as much as a confident mistake, or as the worst known one."""
        if not self.categories:
            return np.zeros((len(column), 1))
        worst = np.maximum(np.square(decoded).sum(axis=1) + 1 - 2 * decoded.min(axis=1), _WRONG_CATEGORY)
        return np.where(encoded.any(axis=1), np.square(encoded - decoded, dtype=float).sum(axis=1), worst)[:, None]

    def to_onnx(self, graph: Graph, inputs: list[Tensor], names: Sequence[str]) -> list[str]:
        match = self._match_text if inputs[0].dtype is np.str_ else self._match_number
        return [match(graph, inputs[0], names[0])]

    def fits_in(self, dtype: Any) -> bool:
        """Whether the categories are numbers that survive both `dtype` and the float64 in which ONNX compares them."""
        values = (each.item() if isinstance(each, np.generic) else each for each in self.categories)
        present = [each for each in values if each is not None]
        if not all(isinstance(each, Real) for each in present):
            return False
        with np.errstate(all="ignore"):
            return np.array(present, float).astype(dtype).tolist() == present

    def _match_text(self, graph: Graph, column: Tensor, name: str) -> str:
        """The empty string is the missing value."""
        for each in self.categories:
            if not isinstance(each, str | Real | np.bool_ | None):
                raise ValueError(f"Column {name!r} has the category {each!r}, but ONNX takes only strings and numbers.")
        codes = list(range(self.width))
        table = {"keys_strings": _texts(self.categories), "values_int64s": codes, "default_int64": -1}
        code = graph("LabelEncoder", column.name, op_domain="ai.onnx.ml", op_version=2, **table)
        return graph("Equal", code, np.array(codes, np.int64))

    def _match_number(self, graph: Graph, column: Tensor, name: str) -> str:
        if not self.fits_in(column.dtype):
            raise ValueError(
                f"Column {name!r} has categories that an input of {np.dtype(column.dtype)} cannot hold, "
                f"among {self.categories[:5]}. Give it an input of its own, of strings or of float64."
            )
        x, values = graph.cast(column.name, np.float64), np.array(self.categories, float)
        return graph("Or", graph("Equal", x, values), graph("And", graph("IsNaN", x), np.isnan(values)))


def count_categories(column: Array, repeats: Array | None = None) -> CategoryCounts:
    """A row counts for its `repeats` unless it is its category's only one, or weights would make identifiers common."""
    counts = Counter(texts := _texts(column))
    if repeats is not None:
        for text, count in zip(texts, repeats.tolist(), strict=True):
            counts[text] += (count - 1) * (counts[text] > 1)
    return CategoryCounts(counts, dict(zip(texts, column.tolist(), strict=True)))


def fit_categories(found: CategoryCounts, n_rows: int) -> CategoryEncoder:
    """Keep all of a few categories, and the commonest of many. An identifier has none."""
    fewest = 1 if len(found.counts) <= _FEW else max(3, n_rows / 5000)
    ranked = sorted((-count, text) for text, count in found.counts.items() if count >= fewest)
    return CategoryEncoder([found.originals[text] for text in sorted(text for _, text in ranked[:_MOST])])


def _texts(cells: Any) -> list[str]:
    """Each cell as text, so that 1, 1.0 and "1" are one category, whichever way a file happened to be read."""
    return [cell if isinstance(cell, str) else _text(cell) for cell in cells]


def _text(cell: Any) -> str:
    if cell is None:
        return ""
    is_integer = isinstance(cell, int | float | np.number | np.bool_) and float(cell).is_integer()
    return str(int(cell) if is_integer else cell)
