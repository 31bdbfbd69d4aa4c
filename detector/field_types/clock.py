"""Joins a date and a separate clock time into the text of one time. Files and events share this definition."""

import re
from functools import lru_cache

from ..schema import ClockColumn
from .base import MISSING_WORDS

_MAX_TEXT_LENGTH = 64
_OFFSET = r"(?: ?(?P<offset>Z|UTC|GMT|[+-]\d\d(?::?\d\d)?))?"
_FLAGS = re.IGNORECASE | re.ASCII
# A spreadsheet gives a clock time the date of its own epoch, and some databases give it that of theirs.
_match_clock = re.compile(
    r"(?:(?:1899-12-3[01]|1900-01-01|1970-01-01)[T ])?(?P<hour>\d\d?)(?P<separator>[:.])(?P<minute>[0-5]\d)"
    rf"(?:(?P=separator)(?P<second>[0-5]\d|60)(?:[.,](?P<fraction>\d{{1,9}}))?)?(?: ?(?P<half>[ap])\.?m\.?)?{_OFFSET}",
    _FLAGS,
).fullmatch
_match_midnight = re.compile(
    rf"(?P<date>.+?)(?:T|,? +)(?:00?:00(?::00(?:[.,]0+)?)?|12:00(?::00)? ?AM){_OFFSET}", _FLAGS
).fullmatch
_match_compact_date = re.compile(r"(\d{4})(\d\d)(\d\d)", re.ASCII).fullmatch
_has_clock = re.compile(r"\d:\d\d|\d{8}[T ]?\d", re.ASCII).search


class MissingClockError(ValueError):
    """A date has no clock time, either in itself or in the clock column."""


class InvalidClockError(ValueError):
    """The clock column has a value that is not a time of day."""


def join_date_and_clock(date: object, clock: object, column: ClockColumn) -> object:
    """Return the text of `date` at the time of day `clock`, which is the value of `column` or None.

    `date` is returned unchanged if it has a clock time of its own, or if it is missing or too long to be a date.
    Otherwise, raise `MissingClockError` or `InvalidClockError` unless `clock` is a time of day.
    """
    date_text = _convert_to_text(date)
    if date_text is None or (parts := split_date(date_text)) is None:
        return date
    day, is_midnight, offset = parts
    if is_midnight and offset and not column.has_midnight_dates:
        return date
    if clock is None or (isinstance(clock, str) and clock.strip().lower() in ("", *MISSING_WORDS)):
        if is_midnight and (offset or not column.has_midnight_dates):
            return date
        raise MissingClockError
    clock_text = _convert_to_text(clock)
    if clock_text is None or (clock_parts := parse_clock(clock_text, column.digit_count)) is None:
        raise InvalidClockError
    time_of_day, clock_offset = clock_parts
    return f"{day} {time_of_day}{clock_offset or offset}"


@lru_cache(4096)
def split_date(text: str) -> tuple[str, bool, str] | None:
    """Return the date in `text`, whether a clock time of midnight follows it, and that clock's offset.

    Return None if `text` has any other clock time, or no digit.
    """
    if match := _match_midnight(text):
        return match["date"], True, match["offset"] or ""
    if match := _match_compact_date(text):
        return "-".join(match.groups()), False, ""
    return None if _has_clock(text) or not any(map(str.isdigit, text)) else (text, False, "")


def parse_clock(text: str, digit_count: int = 0) -> tuple[str, str] | None:
    """Return the time of day in `text` as `HH:MM:SS[.f]` and its offset, or None if `text` is not a time of day.

    With a `digit_count` of 4 or 6, `text` may be `HHMM` or `HHMMSS`, with or without leading zeros.
    """
    if text.isdigit() and len(text) <= digit_count:
        digits = text.zfill(digit_count).ljust(6, "0")
        text = f"{digits[:2]}:{digits[2:4]}:{digits[4:]}"
    # `10.30` is more likely a decimal number than a clock time.
    if not (match := _match_clock(text)) or (match["separator"] == "." and not match["second"]):
        return None
    hour = int(match["hour"])
    if hour not in (range(1, 13) if match["half"] else range(24)):
        return None
    if match["half"]:
        hour = hour % 12 + (12 if match["half"] in "pP" else 0)
    fraction = f".{match['fraction']}" if match["fraction"] else ""
    return f"{hour:02}:{match['minute']}:{match['second'] or '00'}{fraction}", match["offset"] or ""


def _convert_to_text(value: object) -> str | None:
    """Return the string or integer `value` as text with single spaces, or None if it cannot be a date or a clock."""
    if type(value) is float and value.is_integer():
        value = int(value)
    if type(value) not in (str, int) or len(text := str(value)) > _MAX_TEXT_LENGTH:
        return None
    return " ".join(text.split())
