"""Decide what kind each column is, from what the user declares and from a survey of its values."""

from collections import Counter
from enum import Enum
from numbers import Number
from typing import Any, NamedTuple
from uuid import UUID

import narwhals as nw
import numpy as np

from skdeep._backends import Array
from skdeep.preprocessing._tables.categorical import Categorical, ColumnError, as_text, means_missing, objects
from skdeep.preprocessing._tables.containers import Cells, column_names, has_categorical_dtype, has_string_dtype
from skdeep.preprocessing._tables.number_formats import NumberFormat, infer_number_format
from skdeep.preprocessing._tables.schema import Schema
from skdeep.preprocessing._tables.time_formats import TimeFormat, format_of_objects, infer_time_format
from skdeep.preprocessing._tables.words import share_words

KINDS = "number", "category", "date", "text", "ignore"
#: A column with up to this many values can have a feature for each.
FEW_VALUES = 32
_MOST_SURVEYED = 2000
_FEWEST_TEXTS = 10
_CELL_TYPES = str, bytes, Number, np.bool_, UUID, Enum


class ValueSample(NamedTuple):
    """How often some of a column's values occur: those of the lowest hashes.

    So the surveys of partitions merge into exactly that of the whole table.
    """

    counts: Counter[Any]
    has_categorical_dtype: bool
    #: Whether its dtype is for strings, or any of its values is one.
    has_text: bool

    def merge(self, other: ValueSample) -> ValueSample:
        counts = self.counts + other.counts
        lowest = _lowest_hashes(Categorical(list(counts), np.arange(len(counts))), list(counts.values()))
        return ValueSample(
            lowest, self.has_categorical_dtype or other.has_categorical_dtype, self.has_text or other.has_text
        )


def survey(column: Any, cells: Cells, declared: str | None) -> ValueSample:
    """Of a column whose dtype says what it is, an example will do."""
    if isinstance(cells, nw.Series):
        cells = Categorical.of(objects(cells.drop_nulls().head(100).to_list() or [np.datetime64(0, "s")]))
    elif not isinstance(cells, Categorical):
        is_time = cells.dtype.kind in "mM"
        cells = Categorical.of(_example(cells) if is_time else cells if declared == "date" else cells[:0])
    has_text = has_string_dtype(column) or any(isinstance(value, str) for value in cells.values)
    return ValueSample(_lowest_hashes(cells, cells.counts), has_categorical_dtype(column), has_text)


def declared_kinds(model: Any) -> dict[int, str]:
    """What `categorical_features` and `column_types` say, by position."""
    categorical, types = getattr(model, "categorical_features", ()), getattr(model, "column_types", None) or {}
    if not isinstance(types, dict):
        raise ValueError(f"column_types must be a dict from columns to kinds. Got {types!r}.")
    positions = _positions(model, categorical, "categorical_features") if np.ndim(categorical) else []
    kinds = dict.fromkeys(positions, "category")
    for column, kind in types.items():
        if not (isinstance(kind, str) and kind in KINDS):
            raise ValueError(f"column_types gives {column!r} the kind {kind!r}, which is not one of {KINDS}.")
        kinds |= dict.fromkeys(_positions(model, [column], "The keys of column_types"), kind)
    return kinds


def infer_schema(model: Any, surveys: dict[int, ValueSample]) -> Schema:
    declared, names = declared_kinds(model), column_names(model) if surveys else []
    finds_categories = getattr(model, "categorical_features", None) is not None
    kinds, formats = dict(declared), []
    for j, found in surveys.items():
        if declared.get(j) not in (None, "number", "date"):
            continue
        may_be_categorical = finds_categories and j not in declared
        if parser := _infer_format(j, names[j], found, declared.get(j), may_be_categorical):
            formats.append(parser)
        elif may_be_categorical and (kind := _kind_of_categorical(found)):
            kinds[j] = kind
    if undated := {j for j, kind in declared.items() if kind == "date"} - {each.column for each in formats}:
        raise ColumnError(
            f"Column {column_names(model)[min(undated)]!r} is declared as dates, but has no known format. "
            "Convert it yourself, as with pandas.to_datetime."
        )

    def having(*wanted: str) -> list[int]:
        return sorted(j for j, kind in kinds.items() if kind in wanted)

    (is_categorical := np.zeros(model.n_features_in_, bool))[having("category", "text", "ignore")] = True
    formats.sort(key=lambda each: each.column)
    return Schema(
        is_categorical, formats, having("text"), having("ignore"), [j for j in having("category") if j in declared]
    )


def _infer_format(
    column: int, name: str, found: ValueSample, declared: str | None, may_be_categorical: bool
) -> NumberFormat | TimeFormat | None:
    """None stands for plain numbers, or for categories or text."""
    values, counts = list(found.counts), _count_texts(found)
    if times := format_of_objects(column, values):
        return times
    if may_be_categorical and (found.has_categorical_dtype or _are_few_codes(found)):
        return None
    if unknown := {type(each).__name__ for each in values if not isinstance(each, _CELL_TYPES)}:
        raise ColumnError(
            f"Column {name!r} holds {' and '.join(sorted(unknown))}. "
            "Each value in this argument must be a string or a number, unless all are dates."
        )
    if declared == "date":
        return infer_time_format(column, counts, name, declared=True)
    if not found.has_text:
        return None
    times = None if declared else infer_time_format(column, counts, name, declared=False)
    return times or infer_number_format(column, counts, name, declared=bool(declared))


def _kind_of_categorical(found: ValueSample) -> str | None:
    """Strings that are all missing are categories: a fold may hold none of the words, and must take them later."""
    counts = _count_texts(found)
    if not (found.has_categorical_dtype or found.has_text):
        return None if all(isinstance(value, Number | np.bool_) for value in found.counts) else "category"
    is_repeated = 2 * len(counts) <= counts.total()
    is_varied = len(counts) > FEW_VALUES or (len(counts) >= _FEWEST_TEXTS and not is_repeated)
    # One word is a category, unless the values hardly repeat, and only their spelling can say anything.
    is_text = is_varied and share_words(list(counts), fewest_words=2 if is_repeated else 1)
    return "text" if is_text and not found.has_categorical_dtype else "category"


def _are_few_codes(found: ValueSample) -> bool:
    """read_csv makes numbers of plain digits, so a few that come as strings were made strings on options."""
    is_few = len(found.counts) <= min(FEW_VALUES, found.counts.total() / 2)
    return is_few and all(isinstance(each, str) and each.isdigit() for each in found.counts)


def _count_texts(found: ValueSample) -> Counter[str]:
    counts = Counter[str]()
    for value, count in found.counts.items():
        if not means_missing(text := as_text(value)):
            counts[text.strip()] += count
    return counts


def _positions(model: Any, columns: Any, parameter: str) -> list[int]:
    if not (columns := np.asarray(columns)).size:
        return []
    try:
        if columns.dtype.kind in "UO":
            return list(map(column_names(model).index, columns.tolist()))
        return np.arange(model.n_features_in_)[columns].tolist()
    except (ValueError, IndexError) as error:
        raise ValueError(
            f"{parameter} must be names, positions or a mask of the columns of X. Got {columns}."
        ) from error


def _example(times: Array) -> Array:
    """One of NumPy's dates or durations: the one with the latest time of day."""
    known = np.concatenate([times[~np.isnat(times)], np.zeros(1, times.dtype)])
    return known[[(known - known.astype("M8[D]")).argmax() if times.dtype.kind == "M" else 0]]


def _lowest_hashes(categorical: Categorical, counts: Any) -> Counter[Any]:
    ranked = np.argsort(categorical.hashes, kind="stable")[: _MOST_SURVEYED + 1].tolist()
    chosen = [n for n in ranked if categorical.values[n] is not None][:_MOST_SURVEYED]
    return Counter({categorical.values[n]: int(counts[n]) for n in chosen})
