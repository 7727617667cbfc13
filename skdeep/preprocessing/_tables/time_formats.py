"""Dates, times of day and durations, as seconds. A date's are those since 1970, in its column's local time."""

import datetime as dt
import math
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
from skdeep.preprocessing._tables import time_text
from skdeep.preprocessing._tables.categorical import Categorical, as_text
from skdeep.preprocessing._tables.containers import Cells
from skdeep.preprocessing._tables.time_text import DAY, PATTERNS, parse_day, split_clock

_EPOCH = dt.datetime(1970, 1, 1)
#: Dates outside these years, such as 9999-12-31, stand for "never" or "unknown".
_EARLIEST, _LATEST = ((dt.datetime(year, 1, 1) - _EPOCH).total_seconds() for year in (2, 2999))
_DIGITS = "%Y%m%d", "%Y"


class TimeFormat(Record):
    """How a column writes its dates, times of day or durations."""

    column: int
    #: "date", "time" or "duration".
    kind: str
    #: Whether the training data was text, or Python's dates without times.
    is_text: bool = False
    is_days: bool = False
    #: For dates as text: the arguments of `parse_day`.
    pattern: str = PATTERNS[0]
    first_year: int = 1969
    #: Values that have a zone are converted to this one. If the training data had none, they keep their own clock.
    zone: str | None = None
    #: The seconds that a generated value is a multiple of.
    step: int = 1

    def read(self, cells: Cells) -> Array:
        """A word that is no time gives NaN."""
        if isinstance(cells, nw.Series):
            zoned = cells.dt.convert_time_zone(self.zone) if self.zone else cells
            cells = zoned.dt.replace_time_zone(None).to_numpy()
        if isinstance(cells, np.ndarray) and cells.dtype.kind == ("M" if self.kind == "date" else "m"):
            seconds = _seconds(cells)
        else:
            categorical = cells if isinstance(cells, Categorical) else Categorical.of(cells)
            seconds = np.array(self._parse_all(categorical.values), float)[categorical.codes]
        return (
            np.where((seconds < _EARLIEST) | (seconds >= _LATEST), np.nan, seconds) if self.kind == "date" else seconds
        )

    def restore(self, seconds: float) -> Any:
        """A cell for a column of this format."""
        span = dt.timedelta(seconds=round(seconds / self.step) * self.step)
        clock = (_EPOCH + dt.timedelta(seconds=span.seconds)).time()
        if self.kind == "duration":
            return f"{span.days} days {clock}" if self.is_text else span
        if self.kind == "time":
            return str(clock) if self.is_text else clock
        moment = (_EPOCH + span).replace(tzinfo=ZoneInfo(self.zone) if self.zone else None)
        if not self.is_text:
            return moment.date() if self.is_days else moment
        text = moment.strftime(self.pattern if self.step == DAY else f"{self.pattern} %H:%M:%S%z")
        return int(text) if self.pattern in _DIGITS and text.isdigit() else text

    def describe(self) -> str:
        pattern = f"parsed as {self.pattern}, " if self.kind == "date" and self.is_text else ""
        return f"{pattern}in seconds" + (f", local to {self.zone}" if self.zone else "")

    def _parse_all(self, values: list[Any]) -> list[float]:
        if self.kind != "date":
            return list(map(self._parse, values))
        with suppress(TypeError, ValueError):  # unless all are in ISO's spelling, with no zone
            parse = dt.datetime.fromisoformat
            return [math.nan if each is None else (parse(each) - _EPOCH).total_seconds() for each in values]
        return list(map(self._parse_quickly, values))

    def _parse_quickly(self, cell: Any) -> float:
        """Timestamps are nearly all distinct, but ISO's are quick to read, and others repeat their days and times."""
        if type(cell) is not str:
            return self._parse(cell)
        if self.pattern == PATTERNS[0]:
            try:  # `suppress` would take longer than the parsing
                return self._since_epoch(dt.datetime.fromisoformat(cell))
            except ValueError:
                pass
        day, _, clock = cell.partition(" ")
        start, seconds = parse_day(day, self.pattern, self.first_year), _time_of_day(clock)
        return self._parse(cell) if start is None or seconds is None else (start - _EPOCH).total_seconds() + seconds

    def _parse(self, cell: Any) -> float:
        if isinstance(cell, Real) and self.pattern in _DIGITS:
            cell = as_text(cell)
        value = self._parse_text(cell.strip()) if isinstance(cell, str) else getattr(cell, "start_time", cell)
        if value is None:
            return math.nan
        if self.kind == "date" and isinstance(value, dt.datetime):
            return self._since_epoch(value)
        if self.kind == "date" and isinstance(value, dt.date | np.datetime64):
            return float(_seconds(np.array(np.datetime64(value))))
        if self.kind != "date" and isinstance(value, dt.time):
            return 3600 * value.hour + 60 * value.minute + value.second + value.microsecond / 1e6
        if self.kind != "date" and isinstance(value, dt.timedelta | np.timedelta64):
            return value.total_seconds() if isinstance(value, dt.timedelta) else float(_seconds(np.array(value)))
        raise ValueError(f"it holds {cell!r}")

    def _parse_text(self, text: str) -> Any:
        if self.kind != "date":
            return time_text.parse_duration(text)
        with suppress(ValueError):
            return dt.datetime.fromisoformat(text)  # which cannot be misread, whatever the pattern
        rest, seconds, offset = split_clock(text)
        if (day := parse_day(rest, self.pattern, self.first_year) or parse_day(rest, PATTERNS[0])) is None:
            if any(parse_day(rest, other) for other in PATTERNS):
                raise ValueError(f"{text!r} does not have the column's format, {self.pattern!r}")
            return None
        moment = day + dt.timedelta(seconds=seconds)
        return moment if offset is None else moment.replace(tzinfo=dt.timezone(dt.timedelta(seconds=offset)))

    def _since_epoch(self, moment: dt.datetime) -> float:
        if moment.tzinfo:
            is_placeholder = moment.year in (1, 9999)  # which another zone would overflow
            moment = moment if is_placeholder or not self.zone else moment.astimezone(ZoneInfo(self.zone))
            moment = moment.replace(tzinfo=None)
        return (moment - _EPOCH).total_seconds()


def format_of_objects(column: int, values: list[Any]) -> TimeFormat | None:
    """The format of a column of Python's, NumPy's or pandas' own types. Words may stand among them."""
    if (example := next((each for each in values if not isinstance(each, str)), None)) is None:
        return None
    if isinstance(example, dt.timedelta | np.timedelta64 | dt.time):
        return TimeFormat(column, "time" if isinstance(example, dt.time) else "duration")
    if not (isinstance(example, dt.date | np.datetime64) or hasattr(example, "start_time")):  # as a pandas Period has
        return None
    zone = None
    if zoned := [each for each in values if getattr(each, "tzinfo", None)]:
        zone = _zone_of_offsets({each.utcoffset().total_seconds() for each in zoned})
        with suppress(ZoneInfoNotFoundError, ValueError):
            zone = ZoneInfo(str(zoned[0].tzinfo)).key
    is_days = type(example) is dt.date or getattr(example, "dtype", None) == np.dtype("M8[D]")
    return _with_step(TimeFormat(column, "date", is_days=is_days, zone=zone), values)


def infer_time_format(column: int, counts: Counter[str], name: str, declared: bool) -> TimeFormat | None:
    """The format of a column of text, given how often each value occurs; or None, if it does not hold times."""
    if pattern := time_text.infer_pattern(counts, name, declared):
        offsets = {split_clock(text).offset for text in counts} - {None}
        first_year, zone = time_text.infer_first_year(list(counts), pattern), _zone_of_offsets(offsets)
        return _with_step(TimeFormat(column, "date", True, False, pattern, first_year, zone), list(counts))
    kind = time_text.infer_span_kind(counts, name, declared)
    return TimeFormat(column, kind, is_text=True) if kind else None


def _zone_of_offsets(offsets: set[Any]) -> str | None:
    """One offset of whole hours has a zone, whose name has the opposite sign. Others give way to UTC."""
    if not offsets:
        return None
    hours = max(offsets) / 3600
    return f"Etc/GMT{-int(hours):+}" if len(offsets) == 1 and hours and hours in range(-12, 15) else "UTC"


def _with_step(dates: TimeFormat, values: list[Any]) -> TimeFormat:
    with suppress(ValueError, OverflowError):  # reading the column will name it
        dates.step = 1 if (np.array(list(map(dates._parse, values))) % DAY > 0).any() else DAY
    return dates


@lru_cache(2**17)
def _time_of_day(text: str) -> float | None:
    """None, unless the text is empty or a time with no zone."""
    rest, seconds, offset = split_clock(text)
    return None if rest or offset is not None else seconds


def _seconds(times: Array) -> Array:
    if np.datetime_data(times.dtype)[0] in "YM":  # which are no fixed number of seconds
        times = times.astype(f"{times.dtype.kind}8[D]")
    return (times - np.zeros((), times.dtype)) / np.timedelta64(1, "s")
