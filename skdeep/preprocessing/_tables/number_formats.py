"""Numbers as people type them: with separators, currencies, percent signs and units."""

import math
import re
from collections import Counter
from contextlib import suppress
from typing import Any

import numpy as np

from skdeep._backends import Array
from skdeep._utils import Record
from skdeep.preprocessing._tables.containers import Cells
from skdeep.preprocessing._tables.labels import MISSING_WORDS, ColumnError, Labels

_CURRENCY = r"(?:[A-Z]{0,2}[$€£¥₹₩₽₺₪₫฿₱₦¢]|USD|EUR|GBP|JPY|CHF|CAD|AUD|CNY|INR|BRL|SEK|NOK|DKK|PLN|Rs\.?|kr\.?)"
_UNIT = r"(?:[%‰°$€£¥₹₩₽₺₪₫฿₱₦¢]|[^\W\d_])(?:[^\W\d_]|[./²³ ]){0,11}"
_MULTIPLIERS = {"k": 1e3, "K": 1e3, "M": 1e6, "mn": 1e6, "million": 1e6, "B": 1e9, "bn": 1e9, "billion": 1e9}
_TRUTH_VALUES = {"true": 1.0, "false": 0.0}
#: So large a share of a column's cells may be something else than numbers.
_MOST_STRAYS = 0.1
_WITHOUT_SPACES = str.maketrans("", "", " '\u2019\xa0\u202f\u2009")


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    separator = f"[{thousands} '\u2019\xa0\u202f\u2009]"
    whole = rf"[1-9]\d{{0,2}}(?:{separator}\d{{2,3}})*{separator}\d{{3}}|\d+"
    digits = rf"(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+"
    sign = r"[-+\u2212(]?"
    return re.compile(rf"({sign})\s*({_CURRENCY})?\s*({sign})((?:{digits})(?:[eE][-+]?\d+)?)\s*({_UNIT})?\)?(-?)")


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


class NumberFormat(Record):
    """How a column writes its numbers."""

    column: int
    decimal: str = "."
    #: The currency or unit that its cells carry, if any.
    unit: str = ""
    #: Whether the training data was text. Any stray word is then a missing value, and otherwise only the usual ones.
    is_text: bool = False
    #: Whether that text was plain digits, which may be codes as well as amounts.
    may_be_codes: bool = False

    kind = "number"

    def read(self, cells: Cells) -> Array:
        if isinstance(cells, Labels):
            return np.array(list(map(self._parse, cells.values)), float)[cells.codes]
        if not (isinstance(cells, np.ndarray) and cells.dtype.kind in "biuf"):
            raise ValueError(f"it has the type {cells.dtype}")
        return cells

    def describe(self) -> str:
        details = [f"in {self.unit}"] * bool(self.unit) + ["with a decimal comma"] * (self.decimal == ",")
        return ", ".join(["parsed", *details]) if self.is_text else ""

    def restore(self, number: float) -> Any:
        """A cell for a column of this format."""
        if self.may_be_codes:
            return round(number)
        return number if self.decimal == "." else str(number).replace(".", self.decimal)

    def _parse(self, cell: Any) -> float:
        if not isinstance(cell, str):
            return math.nan if cell is None else float(cell)
        number, unit = _split(cell, self.decimal)
        if unit and self.is_text and not self.unit:
            return math.nan
        if unit and unit != self.unit:
            raise ValueError(f"{cell!r} has another unit than the training data, which had {self.unit or 'none'}")
        if math.isnan(number) and (word := cell.strip().lower()) not in MISSING_WORDS:
            if not (self.is_text or word in _TRUTH_VALUES):
                raise ValueError(f"it holds {cell!r}")
            return _TRUTH_VALUES.get(word, math.nan)
        return number


def infer_number_format(column: int, counts: Counter[str], name: str, declared: bool) -> NumberFormat | None:
    """The format of a column of text, given how often each value occurs; or None, if it does not hold numbers."""
    readings = {decimal: {text: _split(text, decimal) for text in counts} for decimal in _PATTERNS}
    parsed = {key: [text for text in counts if not math.isnan(each[text][0])] for key, each in readings.items()}
    decimal = "," if len(parsed[","]) > len(parsed["."]) or _has_dots_for_thousands(parsed) else "."
    numbers = parsed[decimal]
    units = {text: unit for text in numbers if (unit := readings[decimal][text][1])}
    if sum(counts[text] for text in units) <= _MOST_STRAYS * counts.total():  # a few cells such as "12a" are strays
        numbers, units = [text for text in numbers if text not in units], {}
    kinds = sorted(set(units.values()))
    if not declared:
        n_strays = counts.total() - sum(counts[text] for text in numbers)
        are_codes = any(re.fullmatch(r"0\d+|\d{16,}", text) for text in numbers)
        if are_codes or n_strays > max(_MOST_STRAYS * counts.total(), 1) or 2 * len(numbers) <= len(counts):
            return None
        is_suffixed = len(numbers) <= 32 or len(kinds) > 8 or all(len(each) == 1 and each.isalpha() for each in kinds)
        if len(kinds) > 1 and is_suffixed:  # such as 12A and 7C
            return None
    if len(kinds) > 1:
        raise ColumnError(
            f"Column {name!r} mixes the units {kinds}. Convert it to numbers in one unit, "
            f"or pass column_types={{{name!r}: 'category'}}."
        )
    may_be_codes = not declared and all(map(str.isdigit, numbers))
    return NumberFormat(column, decimal, next(iter(kinds), ""), is_text=True, may_be_codes=may_be_codes)


def _has_dots_for_thousands(parsed: dict[str, list[str]]) -> bool:
    """Whether either separator fits, but the values run like 850, 990 and 1.200."""
    is_tie = len(parsed[","]) == len(parsed["."]) and not any("," in text for text in parsed["."])
    plain = [text for text in parsed["."] if "." not in text]
    return is_tie and len(plain) < len(parsed["."]) and any(re.search(r"\d{3}", text) for text in plain)


def _split(text: str, decimal: str) -> tuple[float, str]:
    """The number, or NaN, and its unit."""
    with suppress(ValueError):
        if decimal == "." and "_" not in text:
            return float(text), ""
    if not (match := _PATTERNS[decimal].fullmatch(text.strip())):
        return math.nan, ""
    first_sign, currency, second_sign, digits, unit, last_sign = match.groups("")
    thousands, unit = "," if decimal == "." else ".", unit.strip(" .")
    number = float(digits.translate(_WITHOUT_SPACES).replace(thousands, "").replace(decimal, "."))
    number *= -1 if (first_sign + second_sign + last_sign).strip("+") else 1
    if unit in _MULTIPLIERS and (currency or unit != "B"):  # 12B is likelier a seat
        number, unit = number * _MULTIPLIERS[unit], ""
    return number, currency + (unit.lower().removesuffix("s") if len(unit) > 2 else unit)
