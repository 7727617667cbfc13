"""Decide what kind each column is, from what the user declares and from a survey of its values."""

import datetime as dt
from collections import Counter
from numbers import Number
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from skdeep.preprocessing._tables.containers import Cells, column_names, has_categorical_dtype, has_string_dtype
from skdeep.preprocessing._tables.labels import MISSING_WORDS, ColumnError, Labels, as_text, objects
from skdeep.preprocessing._tables.number_formats import NumberFormat, infer_number_format
from skdeep.preprocessing._tables.schema import Schema
from skdeep.preprocessing._tables.time_formats import TimeFormat, format_of_objects, infer_time_format, zone_named
from skdeep.preprocessing._tables.words import share_words

KINDS = "number", "category", "date", "text", "ignore"
#: A column with up to this many values can have a feature for each.
FEW_VALUES = 32
_MOST_SURVEYED = 2000
_FEWEST_TEXTS = 10


class Survey(NamedTuple):
    """How often some of a column's values occur: those of the lowest hashes.

    So the surveys of partitions merge into exactly that of the whole table.
    """

    counts: Counter[Any]
    has_categorical_dtype: bool
    #: Whether its dtype is for strings, or any of its values is one.
    has_text: bool

    def merge(self, other: "Survey") -> "Survey":
        counts = self.counts + other.counts
        labels = Labels(list(counts), np.arange(len(counts)))
        flags = (
            self.has_categorical_dtype or other.has_categorical_dtype,
            self.has_text or other.has_text,
        )
        return Survey(_lowest_hashes(labels, list(counts.values())), *flags)


def survey(column: Any, cells: Cells, declared: str | None) -> Survey:
    if isinstance(cells, nw.Series):
        cells = Labels.of(objects([dt.datetime(1970, 1, 1, 12, tzinfo=zone_named(cells.dtype.time_zone))]))  # type: ignore[attr-defined]
    elif not isinstance(cells, Labels):
        cells = Labels.of(cells if declared == "date" and cells.dtype.kind not in "mM" else _example(cells))
    has_text = has_string_dtype(column) or any(isinstance(value, str) for value in cells.values)
    return Survey(_lowest_hashes(cells, cells.counts), has_categorical_dtype(column), has_text)


def declared_kinds(model: Any) -> dict[int, str]:
    """What `categorical_features` and `column_types` say, by position."""
    categorical, types = getattr(model, "categorical_features", ()), getattr(model, "column_types", None) or {}
    kinds = dict.fromkeys(
        _positions(model, categorical, "categorical_features") if np.ndim(categorical) else [], "category"
    )
    for column, kind in types.items():
        if not (isinstance(kind, str) and kind in KINDS):
            raise ValueError(f"column_types gives {column!r} the kind {kind!r}, which is not one of {KINDS}.")
        kinds |= dict.fromkeys(_positions(model, [column], "The keys of column_types"), kind)
    return kinds


def infer_schema(model: Any, surveys: dict[int, Survey]) -> Schema:
    declared, schema = declared_kinds(model), Schema(np.zeros(model.n_features_in_, bool))
    names, finds_labels = (
        column_names(model) if surveys else [],
        getattr(model, "categorical_features", None) is not None,
    )
    for j in sorted(surveys.keys() | declared.keys()):
        kind: Any = declared.get(j)
        if j in surveys and kind in (None, "number", "date"):
            kind = _infer(j, names[j], surveys[j], kind, finds_labels)
        if isinstance(kind, NumberFormat | TimeFormat):
            schema.formats.append(kind)
        elif kind == "date":
            raise ColumnError(f"Column {j} is declared to hold dates, which a sparse matrix cannot.")
        elif kind != "number":
            schema.is_categorical[j] = True
            {"text": schema.texts, "ignore": schema.ignored}.get(kind, []).append(j)
    return schema


def _infer(column: int, name: str, found: Survey, declared: str | None, finds_labels: bool) -> Any:
    """A format, or else "number", "category" or "text"."""
    values, may_be_labels = list(found.counts), finds_labels and not declared
    if times := format_of_objects(column, values):
        return times
    if may_be_labels and (found.has_categorical_dtype or (found.has_text and not values)):
        return "category"  # a fold may hold none of a column's words, and must take them later
    if declared != "date" and not found.has_text and all(isinstance(value, Number | np.bool_) for value in values):
        return "number"
    if unknown := {type(each).__name__ for each in values if not isinstance(each, str | bytes | Number | np.bool_)}:
        raise ColumnError(
            f"Column {name!r} holds {' and '.join(sorted(unknown))}. Each cell of an argument must be a string or a "
            "number, or the whole column must hold dates."
        )

    counts = Counter[str]()
    for value, count in found.counts.items():
        if (text := as_text(value).strip()).lower() not in MISSING_WORDS:
            counts[text] += count
    if declared != "number" and (times := infer_time_format(column, counts, name, declared == "date")):
        return times
    if declared == "date":
        raise ColumnError(f"Column {name!r} is declared as dates, but {values[:3]} have no known format.")
    is_few, is_repeated = len(counts) <= FEW_VALUES, 2 * len(counts) <= counts.total()
    # A reader would have made numbers of these, so the user has made them strings on purpose.
    is_cast = (
        may_be_labels and is_few and is_repeated and all(isinstance(each, str) and each.isdigit() for each in values)
    )
    if not is_cast and (numbers := infer_number_format(column, counts, name, declared == "number")):
        return numbers
    if not may_be_labels:
        return "number"
    is_varied = not is_few or (len(counts) >= _FEWEST_TEXTS and not is_repeated)
    return "text" if is_varied and share_words(list(counts), fewest_words=1 + is_repeated) else "category"


def _positions(model: Any, columns: Any, parameter: str) -> list[int]:
    if not (columns := np.asarray(columns)).size:
        return []
    try:
        if columns.dtype.kind in "UO":
            return list(map(column_names(model).index, columns.tolist()))
        return np.arange(model.n_features_in_)[columns].tolist()
    except (ValueError, IndexError) as error:
        raise ValueError(f"{parameter} must be names, positions or a mask of the columns of X: {error}") from error


def _example(cells: Any) -> Any:
    """One of NumPy's dates or durations, with the latest time of day among them; or nothing, for numbers."""
    if cells.dtype.kind not in "mM":
        return cells[:0]
    known = np.concatenate([cells[~np.isnat(cells)], np.zeros(1, cells.dtype)])
    return known[[(known - known.astype(f"{cells.dtype.kind}8[D]")).argmax()]] if cells.dtype.kind == "M" else known[:1]


def _lowest_hashes(labels: Labels, counts: Any) -> Counter[Any]:
    ranked = np.argsort(labels.hashes, kind="stable")[: _MOST_SURVEYED + 1].tolist()
    chosen = [n for n in ranked if labels.values[n] is not None][:_MOST_SURVEYED]
    return Counter({labels.values[n]: int(counts[n]) for n in chosen})
