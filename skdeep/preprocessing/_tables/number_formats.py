"""Numbers as people type them: with separators, currencies, percent signs and units."""

import math
import re
import statistics
import unicodedata
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from skdeep._backends import Array
from skdeep._utils import Record
from skdeep.preprocessing._tables.categorical import Categorical, ColumnError, mostly_parse
from skdeep.preprocessing._tables.containers import Cells

_CODES = "USD|EUR|GBP|JPY|CHF|CAD|AUD|NZD|CNY|RMB|HKD|SGD|INR|KRW|BRL|MXN|ZAR|SEK|NOK|DKK|PLN|CZK|HUF|RUB|TRY|AED"
_CURRENCY = rf"[A-Z]{{0,2}}[$€£¥₹₩₽₺₪₫฿₱₦¢]|{_CODES}|Rs\.?|Rp\.?|kr\.?"
#: Letters and signs, as in km/h, °C and m2.
_UNIT = r"(?:[%‰°/]|[^\W\d_])(?:[^\W\d_]|[./ ]|(?<=m)[23]\b){0,11}"
_MULTIPLIERS = {"k": 1e3, "m": 1e6, "mn": 1e6, "million": 1e6, "b": 1e9, "bn": 1e9, "billion": 1e9}
_TRUTH_VALUES = {"true": 1.0, "false": 0.0}
_PLAIN_SIGNS = str.maketrans("\u2212\u2013\u2019", "--'")


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    separator = f"[{thousands} ']"
    whole = rf"[1-9]\d{{0,2}}(?:{separator}\d{{2,3}})*{separator}\d{{3}}|\d+"
    digits = rf"(?:(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?"
    before = rf"[<>≤≥~]?=?\s*([-+(]?)\s*({_CURRENCY})?\s*([-+(]?)"
    return re.compile(rf"{before}({digits})\+?\s*(?:({_CURRENCY})|({_UNIT}))?\s*({_CURRENCY})?\+?\)?(-?)")


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


class _Reading(NamedTuple):
    number: float
    currency: str = ""
    unit: str = ""


class NumberFormat(Record):
    """How a column writes its numbers."""

    column: int
    #: Whether the training data was text. The other fields describe that text.
    is_text: bool = False
    decimal: str = "."
    currency: str = ""
    #: If there is none, k, M and B multiply.
    unit: str = ""
    #: The most digits after the decimal sign.
    places: int = 0
    #: Whether it was plain digits, which may be codes as well as amounts.
    may_be_codes: bool = False

    kind = "number"

    def read(self, cells: Cells) -> Array:
        """A word that is no number gives NaN."""
        if isinstance(cells, Categorical):
            return np.array(list(map(self._parse, cells.values)), float)[cells.codes]
        if not (isinstance(cells, np.ndarray) and cells.dtype.kind in "biuf"):
            raise ValueError(f"it has the type {cells.dtype}")
        return cells

    def restore(self, number: float) -> Any:
        """A cell for a column of this format."""
        if not self.is_text:
            return number
        if self.decimal == "." and not (self.currency or self.unit):
            return round(number, self.places or None)
        digits = f"{number:.{self.places}f}".replace(".", self.decimal)
        return f"{self.currency}{digits} {self.unit}".strip()

    def describe(self) -> str:
        details = [f"in {each}" for each in (self.currency, self.unit) if each]
        return (
            ", ".join(["parsed", *details, *["with a decimal comma"] * (self.decimal == ",")]) if self.is_text else ""
        )

    def _parse(self, cell: Any) -> float:
        if not isinstance(cell, str):
            return math.nan if cell is None else float(cell)
        if (reading := _read(cell, self.decimal)) is None:
            if _read(cell, "," if self.decimal == "." else "."):
                raise ValueError(f"{cell!r} does not have the column's decimal sign, {self.decimal!r}")
            return _TRUTH_VALUES.get(cell.strip().lower(), math.nan)
        number, currency, unit = reading
        if (self.currency and currency not in ("", self.currency)) or (self.unit and unit not in ("", self.unit)):
            raise ValueError(f"{cell!r} has another unit than the training data, which had {self.currency}{self.unit}")
        return number * _MULTIPLIERS.get(unit, math.nan) if unit and not self.unit else number


def infer_number_format(column: int, counts: Counter[str], name: str, declared: bool) -> NumberFormat | None:
    """The format of a column of text, given how often each value occurs; or None, if it does not hold numbers."""
    point, comma = ({text: each for text in counts if (each := _read(text, sign))} for sign in ".,")
    decimal, numbers = (",", comma) if len(comma) > len(point) else (".", point)
    with_units = [text for text, each in numbers.items() if each.unit]
    if mostly_parse(numbers.keys() - with_units, counts):  # so a rare "12a" is missing, and "2k" is multiplied
        with_units = []
    units = sorted({numbers[text].unit for text in with_units})
    currencies = sorted({each.currency for each in numbers.values()} - {""})
    if set(units) <= set(_MULTIPLIERS) and (currencies or units not in (["m"], ["b"]) or _are_abbreviated(numbers)):
        units = []
    if declared and 2 * len(numbers) < len(counts) and 2 * sum(counts[text] for text in numbers) < counts.total():
        raise ColumnError(f"Column {name!r} is declared as numbers, but holds {min(counts.keys() - numbers)!r}.")
    if not declared and (not mostly_parse(numbers, counts) or _are_codes(list(numbers), units)):
        return None

    remedy = f"Convert it yourself, or pass column_types={{{name!r}: 'category'}}."
    if len(units) > 1 or len(currencies) > 1:
        raise ColumnError(f"Column {name!r} mixes the units {currencies + units}. {remedy}")
    dotted, whole = (
        [text for text in point if "." in text],
        [text for text in point if not re.search(r"[.,]|^0$", text)],
    )
    if not declared and point.keys() == comma.keys() and dotted and whole:
        raise ColumnError(
            f"Column {name!r} holds {whole[0]!r} and {dotted[0]!r}, whose dot may mark decimals or thousands. "
            f"For decimals, pass column_types={{{name!r}: 'number'}}. Otherwise convert it yourself."
        )
    places = max((len(each) for text in numbers for each in re.findall(rf"[{decimal}](\d+)", text)), default=0)
    may_be_codes = not declared and all(map(str.isdigit, numbers))
    return NumberFormat(column, True, decimal, "".join(currencies), "".join(units), places, may_be_codes)


def _are_abbreviated(numbers: dict[str, _Reading]) -> bool:
    """Whether a suffix multiplies, as in 1.2M beside 850000. Beside 8, or alone, "5 m" is metres."""
    bare = [abs(each.number) for each in numbers.values() if not each.unit]
    suffixed = [abs(each.number) for each in numbers.values() if each.unit]
    return bool(bare) and statistics.median(bare) > 10 * statistics.median(suffixed)


def _are_codes(texts: list[str], units: list[str]) -> bool:
    """Padded or very long digits are codes. So are seats, such as 12A and 7C."""
    has_suffixes = len(units) > 1 and (len(texts) <= 32 or len(units) > 8 or all(len(each) == 1 for each in units))
    return has_suffixes or sum(bool(re.fullmatch(r"0\d+|\d{16,}", text)) for text in texts) > 0.02 * len(texts)


def _read(text: str, decimal: str) -> _Reading | None:
    """A bound, such as "<5" or "5+", counts as its number."""
    text = text if text.isascii() else unicodedata.normalize("NFKC", text).translate(_PLAIN_SIGNS)
    if not (match := _PATTERNS[decimal].fullmatch(text := text.strip())):
        return _Reading(float(text)) if re.fullmatch(r"[-+]?inf(inity)?", text.lower()) else None
    first_sign, before, second_sign, digits, after, unit, last, last_sign = match.groups("")
    digits = digits.replace("," if decimal == "." else ".", "").replace(" ", "").replace("'", "")
    sign, unit = -1 if (first_sign + second_sign + last_sign).strip("+") else 1, unit.strip(" .").lower()
    return _Reading(sign * float(digits.replace(",", ".")), before or after or last, re.sub(r"(?<=\w\w)s$", "", unit))
