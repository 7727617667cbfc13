"""A column of arbitrary values. Work on it is done once for each distinct value."""

import itertools
import math
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from skdeep._backends import Array
from skdeep.preprocessing._tables.words import NGrams, find_ngrams

#: The usual ways to type a missing value, in lower case. Databases write \N.
_MISSING_WORDS = {"", "-", "--", "?", ".", "\\n", "null", "none", "nil", "missing", "unknown"}
_MISSING_WORDS |= {"na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "-nan", "nat", "0000-00-00"}
_MISSING_WORDS |= {"#div/0!", "#value!", "#ref!", "#num!", "#null!", "#name?"}
#: The share of a column of numbers or dates that may fail to parse.
_MOST_UNPARSED = 0.1
_NUMERAL = re.compile(r"[-+]?(\d+)|[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,2})?", re.ASCII)
#: Python refuses to convert much longer integers.
_MOST_DIGITS = 100


class ColumnError(ValueError, TypeError):
    """A column that cannot be used. scikit-learn raises either of these for one."""


@dataclass(eq=False)
class Categorical:
    """A column as its distinct values and a code for each row, as in pandas."""

    #: The distinct values. None stands for every kind of empty cell.
    values: list[Any]
    #: The position of each row's value among them.
    codes: Array

    @classmethod
    def of(cls, cells: Array) -> Categorical:
        if cells.dtype.kind in "biufmM":
            distinct, codes = np.unique(cells, return_inverse=True)
            values = distinct.tolist() if cells.dtype.kind in "biuf" else list(distinct)
        else:
            values, codes = _factorise(cells.tolist())
        if set(map(type, values)) <= {str} and "" not in values:
            return cls(values, codes)
        values = [None if is_missing(value) else value for value in values]
        has_text = any(isinstance(value, str) for value in values)
        _, merged = _factorise(list(map(as_text, values)) if has_text else values)  # 1 and "1" are one value
        return cls([values[n] for n in np.unique(merged, return_index=True)[1]], merged[codes])

    @cached_property
    def texts(self) -> list[str]:
        return [value if type(value) is str else as_text(value) for value in self.values]

    @cached_property
    def hashes(self) -> Array:
        """32 bits for each value, which are the same in every process."""
        return np.array([zlib.crc32(text.encode(errors="replace")) for text in self.texts], np.uint32)

    @cached_property
    def ngrams(self) -> NGrams:
        return find_ngrams(self.texts)

    @property
    def counts(self) -> Array:
        return np.bincount(self.codes, minlength=len(self.values))

    @property
    def is_missing(self) -> Array:
        return np.array([value is None for value in self.values], bool)[self.codes]

    def take(self, rows: Any) -> Categorical:
        used, codes = np.unique(self.codes[rows], return_inverse=True)
        return Categorical([self.values[n] for n in used.tolist()], codes)

    def append(self, more: Categorical) -> Categorical:
        joined = Categorical.of(objects(self.values + more.values))
        return Categorical(joined.values, joined.codes[np.r_[self.codes, more.codes + len(self.values)]])

    def __getstate__(self) -> dict[str, Any]:
        return {"values": self.values, "codes": self.codes}


def is_missing(cell: Any) -> bool:
    if isinstance(cell, str):
        return not cell
    if isinstance(cell, np.datetime64 | np.timedelta64):
        return bool(np.isnat(cell))
    is_nan = isinstance(cell, float | np.floating) and math.isnan(cell)
    return cell is None or is_nan or type(cell).__name__ in ("NAType", "NaTType")


def means_missing(text: str) -> bool:
    return text.strip().lower() in _MISSING_WORDS


def mostly_parse(texts: Collection[str], counts: Counter[str]) -> bool:
    """Whether these are most of a column's distinct values, and nearly all of those or nearly all of its cells."""
    n_values, n_cells = len(counts) - len(texts), counts.total() - sum(counts[text] for text in texts)
    are_few = n_values <= _MOST_UNPARSED * len(counts) or n_cells <= max(_MOST_UNPARSED * counts.total(), 1)
    return 2 * len(texts) > len(counts) and are_few


def as_text(cell: Any) -> str:
    """1, 1.0 and "1" have one text, so that they are one category."""
    if isinstance(cell, str):
        return cell
    if cell is None:
        return ""
    is_number = isinstance(cell, int | float | np.integer | np.floating | np.bool_) and not isinstance(
        cell, np.timedelta64
    )
    return str(int(cell) if is_number and float(cell).is_integer() else cell)


def as_parsed(text: str) -> str:
    """The text of what a CSV reader makes of a cell if its whole column allows: "01" is 1, and "NA" is missing."""
    if (word := text.strip().lower()) in _MISSING_WORDS:
        return ""
    if len(word) < _MOST_DIGITS and (match := _NUMERAL.fullmatch(word)):
        return as_text(int(word) if match[1] else float(word))
    return {"true": "1", "false": "0"}.get(word, text)


def objects(values: list[Any]) -> Array:
    """A flat array, even of values that are sequences."""
    return np.fromiter(values, object, len(values))


def _factorise(cells: list[Any]) -> tuple[list[Any], Array]:
    index = defaultdict[Any, int](itertools.count().__next__)
    codes = np.fromiter(map(index.__getitem__, cells), np.intp, len(cells))
    return list(index), codes
