"""The accepted date formats: ISO 8601, numeric dates, and dates with English month names."""

import re
import unicodedata
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta, timezone
from typing import Any, Literal

type DateOrder = Literal["dmy", "mdy", "ymd"]

MAX_TWO_DIGIT_YEAR = 2039  # 40 is 1940, as in a date of birth

# Each group is named after its strptime directive, except for `first` and `second`, which depend on the date order.
_MONTH = r"(?:(?P<b>jan|feb|mar|apr|may|jun|jul|aug|sept?|oct|nov|dec)|(?P<B>[a-z]{4,9}))"
_YEAR = r"(?:(?P<Y>\d{4})|(?P<y>\d\d))"
_WEEKDAY = r"(?:(?:(?P<a>mon|tue|wed|thu|fri|sat|sun)|(?P<A>[a-z]{3,6}day)),? )?"
_TIME_OF_DAY = (
    r"(?:(?:T|,? +| at |[:_])(?P<H>\d\d?):(?P<M>\d\d)(?::(?P<S>\d\d)(?:[.,](?P<f>\d{1,9}))?)?(?: ?(?P<p>[ap]m))?"
    r"(?: ?(?:(?P<z>Z|[+-]\d\d(?::?\d\d)?)|(?P<Z>UTC|GMT)))?)?"
)
DATE_PATTERNS = (
    rf"(?P<Y>\d{{4}})[-/.](?P<m>\d\d?)[-/.](?P<d>\d\d?){_TIME_OF_DAY}",
    rf"(?P<first>\d\d?)[-/.](?P<second>\d\d?)[-/.]{_YEAR}{_TIME_OF_DAY}",
    rf"{_WEEKDAY}(?P<d>\d\d?)\.?[-/ ]?{_MONTH}[-/ ,]*{_YEAR}{_TIME_OF_DAY}",
    rf"{_WEEKDAY}{_MONTH}\.? +(?P<d>\d\d?),? (?P<Y>\d{{4}}){_TIME_OF_DAY}",
    r"(?P<Y>(?:19|20)\d\d)(?P<m>[01]\d)(?P<d>[0-3]\d)(?:[T ]?(?P<H>\d\d)(?P<M>\d\d)(?P<S>\d\d)(?P<z>Z)?)?",
)
DIRECTIVES_BY_DATE_ORDER: dict[DateOrder, dict[str, str]] = {
    "dmy": {"first": "d", "second": "m"},
    "mdy": {"first": "m", "second": "d"},
    "ymd": {"first": "y", "second": "m", "y": "d"},
}

_DATE_ORDERS_BY_PREFIX: dict[str, DateOrder] = {"%d%m": "dmy", "%m%d": "mdy", "%y%m": "ymd"}
_MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_MONTH_NUMBERS = {name[:length]: number for number, name in enumerate(_MONTH_NAMES, 1) for length in (3, None)}
_MONTH_NUMBERS["sept"] = 9
_WEEKDAY_NAMES = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")

_COMPILED_PATTERNS = [re.compile(pattern, re.IGNORECASE | re.ASCII) for pattern in DATE_PATTERNS]
_match_dotted_date = re.compile(r"\d\d?\.\d\d?\.\d{4}", re.ASCII).match
# `datetime.fromisoformat` takes any character for the `T`, so by itself it would read some numbers as dates.
_match_iso_date = re.compile(
    r"\d{4}(?:-\d\d-\d\d|\d{4}(?=[Tt ])|-?W\d\d(?:-?\d)?)(?:[Tt ]\d[\d:.,+Z-]*)?", re.ASCII
).fullmatch


def parse_date(text: str, date_order: DateOrder | None) -> datetime | None:
    """Return the date in `text`, which is naive if it has no offset, or None if it is not a valid date.

    A date such as `01/02/2024` is valid only with a `date_order`. Without one, `01.02.2024` has the day first.
    """
    if not (is_iso := _match_iso_date(text)):
        text = " ".join(unicodedata.normalize("NFKC", text).split())
    if is_iso or _match_iso_date(text):
        try:
            return datetime.fromisoformat(text)
        except ValueError:
            pass  # `DATE_PATTERNS` also accept a leap second and a one-digit hour
    if date_order is None and _match_dotted_date(text):
        date_order = "dmy"
    match = match_date(text)
    if not match or not (directives := get_directives(match, date_order)):
        return None
    try:
        return _build_datetime({directive: match[group].lower() for group, directive in directives.items()})
    except ValueError, KeyError, OverflowError:
        return None


def parse_iso_dates(values: Sequence[Any]) -> list[datetime] | None:
    """Return what `parse_date` does for each of `values`, or None unless all of them are plain ISO 8601 text."""
    try:
        return list(map(datetime.fromisoformat, values)) if all(map(_match_iso_date, values)) else None
    except TypeError, ValueError:
        return None


def match_date(text: str) -> re.Match[str] | None:
    """Return the match of the first of `DATE_PATTERNS` that matches all of `text`."""
    return next(filter(None, (pattern.fullmatch(text) for pattern in _COMPILED_PATTERNS)), None)


def get_directives(match: re.Match[str], date_order: DateOrder | None) -> dict[str, str] | None:
    """Return the strptime directive of each matched group, or None if `match` does not fit `date_order`."""
    directives = {group: group for group, text in match.groupdict().items() if text}
    if "first" in directives:
        if date_order is None or (date_order == "ymd" and "Y" in directives):
            return None
        directives = {group: DIRECTIVES_BY_DATE_ORDER[date_order].get(group, group) for group in directives}
    if "p" in directives:
        directives["H"] = "I"
    return directives


def get_date_order(date_format: str | None) -> DateOrder | None:
    """Return the date order of the strptime format `date_format`, or None if its dates need none."""
    return _DATE_ORDERS_BY_PREFIX.get("".join(re.findall(r"%.", date_format or "")[:2]))


def _build_datetime(parts: dict[str, str]) -> datetime | None:
    """Build a date from the lowercase text of each directive. An invalid part raises an error or gives None."""
    year = int(parts["Y"]) if "Y" in parts else _expand_two_digit_year(int(parts["y"]))
    month = int(parts["m"]) if "m" in parts else _MONTH_NUMBERS[parts.get("b") or parts["B"]]
    hour = int(parts.get("H", 0))
    if "I" in parts:
        if not 1 <= int(parts["I"]) <= 12:
            return None
        hour = int(parts["I"]) % 12 + (12 if parts["p"] == "pm" else 0)
    second = int(parts.get("S", 0))
    is_leap_second = second == 60
    microsecond = int(parts.get("f", "")[:6].ljust(6, "0"))
    zone = UTC if "Z" in parts else _parse_offset(parts["z"]) if "z" in parts else None
    date = datetime(
        year, month, int(parts["d"]), hour, int(parts.get("M", 0)), second - is_leap_second, microsecond, zone
    )
    weekday = _WEEKDAY_NAMES[date.weekday()]
    if (parts.get("a") or parts.get("A")) not in (None, weekday, weekday[:3]):
        return None
    return date + timedelta(seconds=1) if is_leap_second else date


def _expand_two_digit_year(year: int) -> int:
    return MAX_TWO_DIGIT_YEAR - (MAX_TWO_DIGIT_YEAR - year) % 100


def _parse_offset(text: str) -> timezone:
    if text == "z":
        return UTC
    hours, minutes = int(text[1:3]), int(text[3:].removeprefix(":") or 0)
    if minutes >= 60:
        raise ValueError(f"the offset has {minutes} minutes")
    offset = timedelta(hours=hours, minutes=minutes)
    return timezone(-offset if text[0] == "-" else offset)
