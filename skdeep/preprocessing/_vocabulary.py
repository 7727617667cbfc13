"""The categories that a model knows, and how a cell finds its own among them."""

from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from skdeep._backends import Array
from skdeep._utils import Graph, Record, Tensor
from skdeep.preprocessing._tables.categorical import as_parsed, as_text


class Vocabulary(Record):
    """It only ever grows, so the copies of a model can share it, and a stream need not copy it for each chunk."""

    #: The text of each category, or else hashes.
    keys: list[Any]
    #: Whether a key that is not known may be another spelling, as "1" is of "01" once a CSV reader has parsed it.
    takes_other_spellings: bool

    def find(self, keys: list[Any]) -> Array:
        """The position of each key, or -1."""
        codes = np.array([self._index.get(key, -1) for key in keys], np.intp)
        for n in np.flatnonzero(codes < 0).tolist() if self.takes_other_spellings and self.keys else ():
            parsed = as_parsed(keys[n])
            codes[n] = self._index.get(parsed, self._spellings.get(parsed, -1))
        return codes

    def add(self, keys: list[Any]) -> Array:
        """Like `find`, but unknown keys join the vocabulary."""
        new = np.flatnonzero((codes := self.find(keys)) < 0)
        codes[new] = np.arange(len(self.keys), len(self.keys) + len(new))
        added = dict(zip([keys[n] for n in new.tolist()], codes[new].tolist(), strict=True))
        self._index.update(added)
        if "_spellings" in vars(self):
            self._spellings.update(_other_spellings(added))
        self.keys.extend(added)
        return codes

    def to_onnx(self, graph: Graph, column: Tensor, name: str) -> str:
        """Add the nodes of `find`, for exact matches. The empty string is the missing value, and so is NaN."""
        table: dict[str, Any] = {"values_int64s": list(range(len(self.keys))), "default_int64": -1}
        if column.dtype is np.str_:
            return graph(
                "LabelEncoder", column.name, op_domain="ai.onnx.ml", op_version=2, keys_strings=self.keys, **table
            )
        # LabelEncoder takes no float64, so the sorted numbers are bisected.
        numbers = self._as_numbers(column.dtype, name)
        order = np.pad(numbers.argsort(), (0, 2 ** len(numbers).bit_length() - len(numbers)), "edge")
        x = graph.cast(column.name, np.float64)
        x, low = graph("Where", graph("IsNaN", x), -np.inf, x), graph("Identity", np.zeros((1, 1), np.int64))
        ranked = graph("Identity", numbers[order])
        for power in reversed(range(len(numbers).bit_length())):
            middle = graph("Add", low, np.int64(2**power))
            low = graph("Where", graph("Less", x, graph("Gather", ranked, middle)), low, middle)
        is_known = graph("Equal", x, graph("Gather", ranked, low))
        return graph("Where", is_known, graph("Gather", order.astype(np.int64), low), np.int64(-1))

    def _as_numbers(self, dtype: Any, name: str) -> Array:
        """A missing value is minus infinity."""
        present = [key for key in self.keys if key]
        with suppress(ValueError), np.errstate(all="ignore"):
            if list(map(as_text, np.array(present, float).astype(dtype).tolist())) == present:
                return np.array([key or "-inf" for key in self.keys], float)
        raise ValueError(
            f"Column {name!r} has categories that an input of {np.dtype(dtype)} cannot hold, "
            f"among {present[:5]}. Give it an input of its own, of strings or of float64."
        )

    @cached_property
    def _index(self) -> dict[Any, int]:
        return {key: code for code, key in enumerate(self.keys)}

    @cached_property
    def _spellings(self) -> dict[str, int]:
        return _other_spellings(self._index)


def _other_spellings(index: dict[str, int]) -> dict[str, int]:
    return {parsed: code for key, code in index.items() if (parsed := as_parsed(key)) != key}
