"""Dates, times of day and durations, as seconds. A date's are those since 1970, on the clock of its own zone."""

import datetime as dt
import math
import re
from collections import Counter
from contextlib import suppress
from functools import lru_cache
from numbers import Real
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import narwhals as nw
import numpy as np

from skdeep._backends import Array
from skdeep._utils import Record
from skdeep.preprocessing._tables.containers import Cells
from skdeep.preprocessing._tables.labels import ColumnError, Labels, as_text

_EPOCH, DAY = dt.datetime(1970, 1, 1), 86_400
_NUMERIC = [
    separator.join(fields)
    for separator in "-/."
    for fields in (("%Y", "%m", "%d"), ("%d", "%m", "%Y"), ("%m", "%d", "%Y"), ("%d", "%m", "%y"), ("%m", "%d", "%y"))
    if not (separator == "." and fields[0] == "%m")
]
_NAMED = "%d %b %Y|%d-%b-%Y|%d-%b-%y|%d/%b/%Y|%d%b%Y|%b %d %Y|%b-%d-%Y|%Y-%b-%d|%Y %b %d|%b %Y|%b-%Y|%b-%y"
_DATE_PATTERNS = [*_NUMERIC, "%Y-%m", "%Y/%m", "%m/%Y", "%Y年%m月%d日", *_NAMED.split("|")]
_CLOCK = re.compile(
    r"(?:^|[\sT:,]|at )\s*(\d{1,4}):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?\s*(?:([ap])\.?m\.?)?"
    r"\s*(Z|UTC|GMT)?\s*(?:([-+])(\d\d):?(\d\d)?)?$",
    re.IGNORECASE,
)
#: What is dropped from a date: a weekday, commas, the "th" of 4th, and a month's letters after the third.
_DECORATION = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?|,|(?<=\d)(st|nd|rd|th)\b|(?<=\b[a-z]{3})[a-z]*\.?")
_UNITS = {"y": 365.25 * DAY, "mo": 30.4375 * DAY, "w": 7 * DAY, "d": DAY, "h": 3600, "ms": 1e-3, "m": 60, "s": 1}
_AMOUNT = re.compile(
    r"(-?\d+(?:\.\d+)?)\s*(y(?:(?:ea)?rs?)?|mo(?:nths?)?|w(?:(?:ee)?ks?)?|d(?:ays?)?|h(?:(?:ou)?rs?)?|ms"
    r"|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)(?![a-su-z])[\s,+]*"
)
#: So many distinct values decide which patterns are tried on the rest.
_TRIED_FIRST = 20


class TimeFormat(Record):
    """How a column writes its dates, times of day or durations. A stray word is a missing value."""

    column: int
    #: "date", "time" or "duration".
    kind: str
    #: What the cells were in training: "text", "date" for Python's dates without times, or "object".
    form: str
    #: For dates as text, as in `strptime`, without the time of day.
    pattern: str = "%Y-%m-%d"
    #: Values that have a zone are converted to this one. If the training data had none, they keep their own clock.
    zone: str | None = None
    #: The seconds that a generated value is a multiple of.
    step: int = 1

    def read(self, cells: Cells) -> Array:
        if isinstance(cells, nw.Series):
            zoned = cells.dt.convert_time_zone(self.zone) if self.zone else cells
            cells = zoned.dt.replace_time_zone(None).to_numpy()
        if isinstance(cells, np.ndarray) and cells.dtype.kind == ("M" if self.kind == "date" else "m"):
            return _seconds(cells)
        labels = cells if isinstance(cells, Labels) else Labels.of(cells)
        parse = self._parse_quickly if self.kind == "date" else self._parse
        return np.array(list(map(parse, labels.values)), float)[labels.codes]

    def describe(self) -> str:
        pattern = f"parsed as {self.pattern}, " if self.kind == "date" and self.form == "text" else ""
        return f"{pattern}in seconds" + (f" on the clock of {self.zone}" if self.zone else "")

    def restore(self, seconds: float) -> Any:
        """A cell for a column of this format."""
        span = dt.timedelta(seconds=round(seconds / self.step) * self.step)
        if self.kind == "duration":
            clock = _EPOCH + dt.timedelta(seconds=span.seconds)
            return f"{span.days} days {clock:%H:%M:%S}" if self.form == "text" else span
        if self.kind == "time":
            return f"{_EPOCH + span:%H:%M:%S}" if self.form == "text" else (_EPOCH + span).time()
        moment = (_EPOCH + span).replace(tzinfo=zone_named(self.zone) if self.zone else None)
        if self.form == "text":
            return moment.strftime(self.pattern if self.step == DAY else f"{self.pattern} %H:%M:%S%z")
        return moment.date() if self.form == "date" else moment

    def _parse_quickly(self, cell: Any) -> float:
        """Timestamps are nearly all distinct, but their days and their times of day are not."""
        if type(cell) is not str:
            return self._parse(cell)
        day, _, clock = cell.partition("T" if cell[10:11] == "T" else " ")
        seconds = _start_of_day(day, self.pattern) + _time_of_day(clock)
        return self._parse(cell) if math.isnan(seconds) else seconds

    def _parse(self, cell: Any) -> float:
        if isinstance(cell, Real) and self.pattern == "%Y%m%d":
            cell = as_text(cell)
        value = self._parse_text(cell.strip()) if isinstance(cell, str) else getattr(cell, "start_time", cell)
        if value is None:
            return math.nan
        if self.kind == "date" and isinstance(value, dt.datetime):
            if value.tzinfo:
                value = (value.astimezone(zone_named(self.zone)) if self.zone else value).replace(tzinfo=None)
            return (value - _EPOCH).total_seconds()
        if self.kind == "date" and isinstance(value, dt.date | np.datetime64):
            return float(_seconds(np.array(np.datetime64(value))))
        if self.kind != "date" and isinstance(value, dt.time):
            return 3600 * value.hour + 60 * value.minute + value.second + value.microsecond / 1e6
        if self.kind != "date" and isinstance(value, dt.timedelta | np.timedelta64):
            return value.total_seconds() if isinstance(value, dt.timedelta) else float(_seconds(np.array(value)))
        raise ValueError(f"it holds {cell!r}")

    def _parse_text(self, text: str) -> Any:
        if self.kind != "date":
            return _duration(text.lower())
        with suppress(ValueError):
            return dt.datetime.fromisoformat(text)  # which cannot be misread, whatever the pattern
        day, seconds, offset = _split_clock(text)
        if (date := _date(day, self.pattern)) is None:
            if any(_date(day, other) for other in _DATE_PATTERNS):
                raise ValueError(f"{text!r} does not have the column's format, {self.pattern!r}. Convert it yourself")
            return None
        moment = date + dt.timedelta(seconds=seconds)
        return moment if offset is None else moment.replace(tzinfo=dt.timezone(dt.timedelta(seconds=offset)))


def zone_named(name: str) -> dt.tzinfo:
    """A mere offset, such as +02:00, has no rules of its own, and gives way to UTC."""
    with suppress(ZoneInfoNotFoundError, ValueError):
        return ZoneInfo(name)
    return dt.UTC


def format_of_objects(column: int, values: list[Any]) -> TimeFormat | None:
    """The format of a column of Python's, NumPy's or pandas' own types. Words may stand among them."""
    if (example := next((each for each in values if not isinstance(each, str)), None)) is None:
        return None
    if isinstance(example, dt.timedelta | np.timedelta64 | dt.time):
        return TimeFormat(column, "time" if isinstance(example, dt.time) else "duration", "object")
    if not (isinstance(example, dt.date | np.datetime64) or hasattr(example, "start_time")):  # as a pandas Period has
        return None
    zone = str(zone_named(str(example.tzinfo))) if getattr(example, "tzinfo", None) else None
    is_day = type(example) is dt.date or getattr(example, "dtype", None) == np.dtype("M8[D]")
    return _with_step(TimeFormat(column, "date", "date" if is_day else "object", zone=zone), values)


def infer_time_format(column: int, counts: Counter[str], name: str, declared: bool) -> TimeFormat | None:
    """The format of a column of text, given how often each value occurs; or None, if it does not hold times."""
    enough = max((0.5 if declared else 0.9) * counts.total(), 1)
    days = Counter[str]()
    for text, count in counts.items():
        days[_split_clock(text)[0]] += count
    if pattern := _infer_pattern(days, enough, name, [*_DATE_PATTERNS, *["%Y%m%d"] * declared]):
        has_zone = any(_split_clock(text)[2] is not None for text in counts)
        return _with_step(TimeFormat(column, "date", "text", pattern, "UTC" if has_zone else None), list(counts))
    spans = {text: span for text in counts if (span := _duration(text.lower())) is not None}
    amounts = [_AMOUNT.fullmatch(text.lower()) for text in spans]
    has_one_unit = all(amounts) and len({each[2][0] for each in amounts if each}) == 1  # "5 m" is then a number
    if sum(counts[text] for text in spans) < enough or (has_one_unit and not declared):
        return None
    is_clock = all(_CLOCK.match(text) and span.days == 0 for text, span in spans.items())
    return TimeFormat(column, "time" if is_clock else "duration", "text")


def _infer_pattern(days: Counter[str], enough: float, name: str, patterns: list[str]) -> str | None:
    first = list(days)[:_TRIED_FIRST]
    patterns = [each for each in patterns if 3 * sum(_date(day, each) is not None for day in first) > len(first)]
    fits = {each: sum(count for day, count in days.items() if _date(day, each)) for each in patterns}
    if max(fits.values(), default=0) < enough:
        return None
    best, *rivals = (each for each in patterns if fits[each] == max(fits.values()))
    for rival in rivals:
        if example := next((day for day in days if _date(day, best) != _date(day, rival)), None):
            raise ColumnError(
                f"Column {name!r} holds dates such as {example!r}, whose format may be {best!r} or {rival!r}. "
                f"Convert it yourself, as with pandas.to_datetime(X[{name!r}], format={best!r})."
            )
    return best


def _with_step(dates: TimeFormat, values: list[Any]) -> TimeFormat:
    with suppress(ValueError):  # reading the column will name it
        dates.step = 1 if (np.array(list(map(dates._parse, values))) % DAY > 0).any() else DAY
    return dates


def _seconds(times: Array) -> Array:
    if np.datetime_data(times.dtype)[0] in "YM":  # which are no fixed number of seconds
        times = times.astype(f"{times.dtype.kind}8[D]")
    return (times - np.zeros((), times.dtype)) / np.timedelta64(1, "s")


def _split_clock(text: str) -> tuple[str, float, int | None]:
    """What comes before the time of day, that time in seconds, and its offset from UTC if it has one."""
    if ":" not in text or not (match := _CLOCK.search(text)):
        return text, 0, None
    hours, minutes, seconds, half, utc, sign, offset_hours, offset_minutes = match.groups("")
    hour = int(hours) % 12 + 12 * (half.lower() == "p") if half else int(hours)
    offset = int(f"{sign}1") * (3600 * int(offset_hours or 0) + 60 * int(offset_minutes or 0)) if sign or utc else None
    return text[: match.start()], 3600 * hour + 60 * int(minutes) + float(seconds.replace(",", ".") or 0), offset


@lru_cache(2**16)
def _start_of_day(text: str, pattern: str) -> float:
    return (date - _EPOCH).total_seconds() if (date := _date(text, pattern)) else math.nan


@lru_cache(2**17)
def _time_of_day(text: str) -> float:
    """NaN, unless the text is empty or a time with no zone."""
    before, seconds, offset = _split_clock(text)
    return math.nan if before or offset is not None else seconds


@lru_cache(2**16)
def _date(text: str, pattern: str) -> dt.datetime | None:
    with suppress(ValueError):
        return dt.datetime.strptime(_DECORATION.sub("", text.lower()).strip(), pattern)
    return None


def _duration(text: str) -> dt.timedelta | None:
    """Read "2 days 03:00:00", "1h 30m", "PT1H30M" or "3:15 pm"."""
    before, seconds, _ = _split_clock(text.replace("+", "") if "day" in text else text)
    amounts = before.removeprefix("p").replace("t", "") if re.match(r"pt?\d", before) else before
    if _AMOUNT.sub("", amounts).strip() or not text:
        return None
    for amount, unit in _AMOUNT.findall(amounts):
        seconds += float(amount) * _UNITS[unit[:2] if unit[:2] in _UNITS else unit[0]]
    return dt.timedelta(seconds=seconds) if abs(seconds) < 1e13 else None
