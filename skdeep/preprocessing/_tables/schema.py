"""How each column is read. It is fixed in ``fit``, so that one row reads as it would among many."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import field
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np

from skdeep._backends import Array, Table
from skdeep._utils import Record
from skdeep.preprocessing._tables.categorical import Categorical, ColumnError, means_missing, objects
from skdeep.preprocessing._tables.containers import LARGEST_EXACT, Cells, cells_of, columns_of
from skdeep.preprocessing._tables.number_formats import NumberFormat
from skdeep.preprocessing._tables.time_formats import TimeFormat

#: Dates that stand for "never" or "unknown".
_NEVER = re.compile(r"\b(9999|2999|000[01])\b")


class Schema(Record):
    #: Which columns are categories, text or ignored. The others become numbers.
    is_categorical: Array
    #: The parsers of dates and formatted numbers.
    formats: list[NumberFormat | TimeFormat] = field(default_factory=list)
    #: Positions in X, as are the lists below.
    text_columns: list[int] = field(default_factory=list)
    ignored: list[int] = field(default_factory=list)
    #: The columns that the user has declared as categories.
    declared: list[int] = field(default_factory=list)
    #: Numeric columns that are taken to be missing, whatever they hold.
    empty: list[int] = field(default_factory=list)

    @cached_property
    def is_plain(self) -> bool:
        return not (self.is_categorical.any() or self.formats)

    @property
    def times(self) -> list[TimeFormat]:
        return [each for each in self.formats if isinstance(each, TimeFormat)]

    def format_of(self, position: int) -> NumberFormat | TimeFormat:
        return self._formats.get(position) or NumberFormat(position)

    def kind_of(self, position: int) -> str:
        if not self.is_categorical[position]:
            return self.format_of(position).kind
        return "text" if position in self.text_columns else "ignore" if position in self.ignored else "category"

    def first_non_number(self) -> int | None:
        return min([*np.flatnonzero(self.is_categorical).tolist(), *(each.column for each in self.times)], default=None)

    def place(self, position: int) -> int:
        """Where a column stands among the categorical columns, or among the numeric ones."""
        return int((self.is_categorical[:position] == self.is_categorical[position]).sum())

    def read(self, table: Any, names: Sequence[str], known: dict[int, Cells]) -> tuple[Array, list[Categorical]]:
        """The numeric and categorical columns of a frame or an array. Some cells may be `known` already."""
        numbers, categoricals = [], []
        for j, (name, column) in enumerate(zip(names, columns_of(table), strict=True)):
            if j in self.ignored:
                categoricals.append(Categorical([None], np.zeros(len(column), np.intp)))
                continue
            if j in self.empty:
                numbers.append(np.full(len(column), np.nan))
                continue
            cells = known[j] if j in known else cells_of(column, name)
            try:
                if self.is_categorical[j]:
                    categoricals.append(_as_categorical(cells))
                else:
                    numbers.append(_as_numbers(self.format_of(j), cells, name))
            except (ValueError, TypeError, OverflowError) as error:
                raise ColumnError(
                    f"Column {name!r} is read as the kind {self.kind_of(j)!r}, but {error}. "
                    "Convert it yourself, or fit again with column_types."
                ) from error
        return np.array(numbers).T if numbers else np.empty((table.shape[0], 0)), categoricals

    def read_sparse(self, table: Table) -> tuple[Table, list[Categorical]]:
        if self.times:
            raise ColumnError(f"Column {self.times[0].column} holds dates, which a sparse matrix cannot.")
        positions = np.flatnonzero(self.is_categorical)
        cells = table[:, positions].toarray().T
        categoricals = [
            Categorical.of(np.full(len(each), None) if j in self.ignored else each)
            for j, each in zip(positions, cells, strict=True)
        ]
        return table[:, np.flatnonzero(~self.is_categorical)], categoricals

    @cached_property
    def _formats(self) -> dict[int, NumberFormat | TimeFormat]:
        return {each.column: each for each in self.formats}


def _as_numbers(parser: NumberFormat | TimeFormat, cells: Cells, name: str) -> Array:
    """Unparseable text is missing. It brings a warning if it has digits, or if training had only numbers."""
    numbers = parser.read(cells)
    if not isinstance(cells, Categorical):
        return numbers
    is_unread = np.isnan(numbers)
    unread = (cells.values[code] for code in np.unique(cells.codes[is_unread]).tolist())
    unparsed = [each for each in unread if isinstance(each, str) and not (means_missing(each) or _NEVER.search(each))]
    if unparsed and is_unread.all() and not parser.is_text:
        raise ValueError(f"it holds {unparsed[0]!r}")
    if unparsed := [each for each in unparsed if not parser.is_text or any(map(str.isdigit, each))]:
        warnings.warn(f"Column {name!r} holds {unparsed[:3]}, which are taken for missing values.", stacklevel=2)
    return numbers


def _as_categorical(cells: Cells) -> Categorical:
    if isinstance(cells, nw.Series):
        return Categorical.of(objects(cells.to_list()))
    if isinstance(cells, Categorical):
        return cells
    if cells.dtype == float and ((abs(cells) > LARGEST_EXACT) & (abs(cells) <= 2.0**64)).any():
        raise ValueError("its long codes came as floats, which have lost their last digits")
    is_time = cells.dtype.kind in "mM"
    return Categorical.of(cells.astype(f"{cells.dtype.kind}8[us]").astype(object) if is_time else cells)
