"""The encoder of a categorical column: a one-hot column for each category that is common enough to learn from."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from skdeep._backends import Array, Table
from skdeep._utils import Graph, Record, Tensor
from skdeep.preprocessing._matrices import dense, one_hot
from skdeep.preprocessing._tables.categorical import Categorical, as_text, objects
from skdeep.preprocessing._tables.inference import FEW_VALUES
from skdeep.preprocessing._vocabulary import Vocabulary

_MOST = 256
#: For a rarer category, a one-hot column adds more overfitting than it adds to the target mean.
_FEWEST_BESIDE_MEANS = 50
#: Rarer values than these are forgotten, so that an identifier cannot fill the memory.
_MOST_COUNTED = 20_000
#: The squared distance between two categories' one-hot rows.
_WRONG_CATEGORY = 2.0


class CategoryCounts(NamedTuple):
    """The rows that have each category, and its original value, both by its text."""

    counts: Counter[str]
    originals: dict[str, Any]

    def merge(self, other: CategoryCounts) -> CategoryCounts:
        counts, originals = (self.counts + other.counts).most_common(_MOST_COUNTED), self.originals | other.originals
        return CategoryCounts(Counter(dict(counts)), {text: originals[text] for text, _ in counts})


class CategoryEncoder(Record):
    """Rare and unseen categories are all zeros. None, for a missing value, is a category like any other."""

    categories: list[Any]
    #: As in `Vocabulary`.
    takes_other_spellings: bool = True
    #: What the values that are too rare to be listed came as: "numbers" or "text", or None if there are none.
    rest: str | None = None

    @property
    def width(self) -> int:
        return len(self.categories)

    @property
    def groups(self) -> list[int]:
        return [self.width] if self.categories else []

    @property
    def is_numeric(self) -> bool:
        return self.rest == "numbers" if self.rest else _are_numbers(self.categories)

    @property
    def lists_nothing(self) -> bool:
        """Whether the column varies, but no value is common enough to be listed."""
        return not self.categories or (self.categories == [None] and self.rest is not None)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(list(map(as_text, self.categories)), self.takes_other_spellings)

    def feature_names(self, names: Array) -> list[str]:
        return [f"{names[0]}_{'missing' if each is None else each}" for each in self.categories]

    def transform(self, column: Categorical) -> list[Table]:
        return [one_hot(self.vocabulary.find(column.texts)[column.codes], self.width)] if self.categories else []

    def transform_with_nan(self, column: Categorical) -> tuple[Array, Array]:
        if not self.categories:  # there is nothing to fill a cell with
            return np.zeros((len(column.codes), 0)), np.zeros((len(column.codes), 1), bool)
        missing = column.is_missing[:, None]
        return np.where(missing, np.nan, dense(self.transform(column)[0])), missing

    def inverse_transform(self, encoded: Array, allow_missing: bool) -> Array:
        if not self.categories:
            return np.full((len(encoded), 1), None)
        allowed = [allow_missing or category is not None for category in self.categories]
        column = objects(self.categories)[np.where(allowed, encoded, -np.inf).argmax(axis=1)]
        column[allow_missing & ~encoded.any(axis=1)] = None
        return column[:, None]

    def squared_errors(self, column: Categorical, encoded: Array, decoded: Array) -> Array:
        """An unknown category costs as much as a confident mistake, or as the worst known one.

        But if training had categories that are too rare to be listed, the model knows what to expect of one.
        """
        if not self.categories:
            return np.zeros((len(encoded), 1))
        is_expected = encoded.any(axis=1) | (self.rest is not None)
        worst = np.maximum(np.square(decoded).sum(axis=1) + 1 - 2 * decoded.min(axis=1), _WRONG_CATEGORY)
        return np.where(is_expected, np.square(encoded - decoded, dtype=float).sum(axis=1), worst)[:, None]

    def to_onnx(self, graph: Graph, inputs: list[Tensor], names: Sequence[str]) -> list[str]:
        for each in self.categories:
            if not isinstance(each, str | Real | np.bool_ | None):
                raise ValueError(
                    f"Column {names[0]!r} has the category {each!r}, but ONNX takes only strings and numbers."
                )
        return [
            graph("Equal", self.vocabulary.to_onnx(graph, inputs[0], names[0]), np.arange(self.width, dtype=np.int64))
        ]


def count_categories(column: Categorical, repeats: Array | None = None) -> CategoryCounts:
    """A row counts for its `repeats` unless it is its category's only one, or weights would make identifiers common."""
    counts = column.counts
    if repeats is not None:
        counts = np.where(counts > 1, np.bincount(column.codes, repeats), counts).astype(int)
    commonest = np.lexsort((column.hashes, -counts))[:_MOST_COUNTED].tolist()
    originals = {column.texts[n]: column.values[n] for n in commonest}
    return CategoryCounts(Counter({column.texts[n]: int(counts[n]) for n in commonest}), originals)


def fit_categories(found: CategoryCounts, n_rows: int, expected: Sequence[Any], has_means: bool) -> CategoryEncoder:
    """Keep all of a few categories, even if they are only `expected`, and the commonest of many."""
    originals = {as_text(each): each for each in expected} | found.originals
    fewest = 0 if len(originals) <= FEW_VALUES else max(3, n_rows / 5000)
    ranked = sorted((-found.counts[text], text) for text in originals if found.counts[text] >= fewest)
    kept = [text for _, text in ranked[:_MOST]]
    if has_means:
        kept[FEW_VALUES:] = [text for text in kept[FEW_VALUES:] if found.counts[text] >= _FEWEST_BESIDE_MEANS]
    categories = [originals[text] for text in sorted(kept)]
    rest = "numbers" if _are_numbers(list(originals.values())) else "text"
    return CategoryEncoder(categories, rest=rest if len(categories) < len(originals) else None)


def _are_numbers(values: list[Any]) -> bool:
    """Whether there are any, and each is missing or a number that float64 holds."""
    present = [each for each in values if each is not None]
    return bool(values) and all(isinstance(each, Real | np.bool_) and float(each) == each for each in present)
