"""Parse dates, times of day and durations from text, and find the pattern of a column of dates."""

import datetime as dt
import re
from collections import Counter
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from skdeep.preprocessing._tables.categorical import ColumnError, mostly_parse

DAY = 86_400
_ORDERS = "%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%y %m %d"
_NAMED = "%d %b %Y|%d. %b %Y|%d %b %y|%d-%b-%Y|%d-%b-%y|%d/%b/%Y|%d%b%Y|%b %d %Y|%b %d %y|%b-%d-%Y|%Y-%b-%d|%Y %b %d"
_OTHERS = "%Y-%m|%Y/%m|%m/%Y|%b %Y|%b-%Y|%b-%y|%Y年%m月%d日"
#: As in `strptime`, without the time of day.
PATTERNS = [order.replace(" ", sign) for sign in "-/." for order in _ORDERS] + f"{_NAMED}|{_OTHERS}".split("|")
#: A zone's abbreviation is skipped, since many have several meanings.
_CLOCK = re.compile(
    r"(?:^|[\sT:,]|at )\s*(\d{1,4}):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?\s*(?:([ap])\.?m\.?)?"
    r"\s*(?:(Z|UTC|GMT)|(?-i:[A-Z]{1,3}[A-BD-Z]T|CET))?\s*(?:([-+])(\d\d?):?(\d\d)?)?(?=\s|$)",
    re.IGNORECASE,
)
#: What is dropped from a date: a weekday, commas, the "th" of 4th, and a month's letters after the third.
_DECORATION = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?|,|(?<=\d)(st|nd|rd|th)\b|(?<=\b[a-z]{3})[a-z]*\.?")
_QUARTER = re.compile(r"^(\d{4})[- ]?q([1-4])$")
_UNITS = {"y": 365.25 * DAY, "mo": 30.4375 * DAY, "w": 7 * DAY, "d": DAY, "h": 3600, "ms": 1e-3, "m": 60, "s": 1}
_AMOUNT = re.compile(
    r"(-?\d+(?:\.\d+)?)\s*(y(?:(?:ea)?rs?)?|mo(?:nths?)?|w(?:(?:ee)?ks?)?|d(?:ays?)?|h(?:(?:ou)?rs?)?|ms"
    r"|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)(?![a-z])[\s,+]*"
)
#: So many distinct values decide which patterns are tried on the rest.
_TRIED_FIRST = 20


class Parts(NamedTuple):
    #: The text without its time of day.
    rest: str
    seconds: float = 0.0
    #: From UTC, in seconds.
    offset: int | None = None


def split_clock(text: str) -> Parts:
    if ":" not in text or not (match := _CLOCK.search(text)):
        return Parts(text)
    hours, minutes, seconds, half, utc, sign, offset_hours, offset_minutes = match.groups("")
    hour = int(hours) % 12 + 12 * (half.lower() == "p") if half else int(hours)
    offset = int(f"{sign}1") * (3600 * int(offset_hours or 0) + 60 * int(offset_minutes or 0)) if sign or utc else None
    rest = f"{text[: match.start()]} {text[match.end() :]}".strip()
    return Parts(rest, 3600 * hour + 60 * int(minutes) + float(seconds.replace(",", ".") or 0), offset)


@lru_cache(2**16)
def parse_day(text: str, pattern: str, first_year: int = 1969) -> dt.datetime | None:
    """A year of two digits lies in the century from `first_year` on."""
    text = _QUARTER.sub(lambda match: f"{match[1]}-{3 * int(match[2]) - 2}", _DECORATION.sub("", text.lower()).strip())
    with suppress(ValueError):
        day = dt.datetime.strptime(text, pattern)
        return day.replace(first_year + (day.year - first_year) % 100) if "%y" in pattern else day
    return None


def parse_duration(text: str) -> dt.timedelta | None:
    """Read "2 days 03:00:00", "1h 30m", "PT1H30M", "1:23.4" or "3:15 pm"."""
    # pandas writes "-1 days +23:00:00", where the sign is only the days'.
    sign, text = (-1, text[1:].lower()) if text[:1] == "-" and "day" not in text else (1, text.lower())
    if lap := re.fullmatch(r"(\d{1,4}):(\d\d\.\d+)", text):
        return sign * dt.timedelta(minutes=int(lap[1]), seconds=float(lap[2]))
    if iso := re.fullmatch(r"p([\d.ymwd]*)t?([\d.hms]*)", text):
        text = iso[1].replace("m", "mo") + iso[2]
    amounts, seconds, _ = split_clock(text.replace("+", "") if "day" in text else text)
    if _AMOUNT.sub("", amounts).strip() or not text:
        return None
    seconds += sum(float(amount) * _UNITS[_short(unit)] for amount, unit in _AMOUNT.findall(amounts))
    return sign * dt.timedelta(seconds=seconds) if abs(seconds) < 1e13 else None


def infer_pattern(counts: Counter[str], name: str, declared: bool) -> str | None:
    """The pattern of a column of dates, given how often each text occurs."""
    days = {text: split_clock(text).rest for text in counts}
    first, patterns = list(dict.fromkeys(days.values()))[:_TRIED_FIRST], [*PATTERNS, *["%Y%m%d", "%Y"] * declared]
    patterns = [each for each in patterns if 4 * sum(bool(parse_day(day, each)) for day in first) > len(first)]
    fits = {each: [text for text, day in days.items() if parse_day(day, each)] for each in patterns}
    if not fits:
        return None
    best, *rivals = sorted(fits, key=lambda each: -len(fits[each]))
    # ISO's spelling cannot be misread, so it may stand beside another.
    if best == PATTERNS[0] and (others := [each for each in rivals if fits[each] != fits[best]]):
        best, *rivals = others
    if not (declared or mostly_parse({*fits[best], *fits.get(PATTERNS[0], [])}, counts)):
        return None
    readings = {each: [parse_day(days[text], each) for text in fits[best]] for each in (best, *rivals)}
    # Nobody puts the month first among dots, unless the dates say so.
    tied = [each for each, dates in readings.items() if all(dates) and (each == best or "%m.%d" not in each[:5])]
    if any(each.startswith("%y") for each in tied):  # days that are taken for years make a long span
        spans = {each: np.ptp(np.array(readings[each], "M8[D]")) for each in tied}
        tied = [each for each in tied if spans[each] <= 3 * min(spans.values()) + np.timedelta64(366, "D")]
    for rival in tied[1:]:
        if differing := [
            text for text, a, b in zip(fits[best], readings[tied[0]], readings[rival], strict=True) if a != b
        ]:
            raise ColumnError(
                f"Column {name!r} holds dates such as {differing[0]!r}, whose format may be {tied[0]!r} or {rival!r}. "
                f"Convert it yourself, as with pandas.to_datetime(X[{name!r}], format={tied[0]!r})."
            )
    return tied[0]


def infer_first_year(texts: list[str], pattern: str) -> int:
    """Years of two digits wrap around in the middle of their longest gap."""
    years = np.unique([day.year % 100 for text in texts if (day := parse_day(split_clock(text).rest, pattern))])
    gaps = np.diff(years, append=years[0] + 100)
    return 1900 + int(years[gaps.argmax()] + (gaps.max() + 1) // 2) % 100


def infer_span_kind(counts: Counter[str], name: str, declared: bool) -> str | None:
    """Whether a column holds a "time" of day, a "duration", or neither."""
    spans = {text: span for text in counts if (span := parse_duration(text)) is not None}
    units = {_short(unit) for text in spans for _, unit in _AMOUNT.findall(text.lower())}
    are_amounts = all(_AMOUNT.fullmatch(text.lower()) for text in spans)
    # "5 m" alone is a number with a unit. Beside years, it may be months.
    if not mostly_parse(spans, counts) or (are_amounts and not declared and (len(units) == 1 or {"m", "y"} <= units)):
        return None
    if all(_CLOCK.fullmatch(text) and span.days == 0 for text, span in spans.items()):
        return "time"
    if not units and len({text.count(":") for text in spans if "." not in text}) > 1:
        example = min(spans, key=lambda text: text.count(":"))
        raise ColumnError(
            f"Column {name!r} holds durations such as {example!r}, which may start with hours or minutes. "
            "Convert it yourself, as with pandas.to_timedelta."
        )
    return "duration"


def _short(unit: str) -> str:
    return unit[:2] if unit[:2] in _UNITS else unit[0]
