"""The dates that programs and databases write for "no date"."""

import re
from datetime import datetime

from ..schema import DAY, HOUR

# Go's and .NET's zero time, MySQL's zero date, the year 9999 and PostgreSQL's infinities. None is a valid time.
# The pattern is valid both in Python and in polars.
PLACEHOLDER_PATTERN = (
    r"(?i)^(?:[+-]?infinity|(?:00000000|99991231)(?:[T ]?[0-9]{6}Z?)?|(?:"
    r"0000[-/.](?:00[-/.]00|12[-/.]31)|0001[-/.]0?1[-/.]0?1|9999[-/.][0-9]{1,2}[-/.][0-9]{1,2}"
    r"|00[-/.]00[-/.]0000|0?1[-/. ](?:0?1|jan|january)[-/. ]0001|(?:jan|january) 0?1,? 0001"
    r"|[0-9]{1,2}[-/. ](?:[0-9]{1,2}|[a-z]{3,9})[-/. ]9999|[a-z]{3,9} [0-9]{1,2},? 9999"
    r")(?:(?:T|,? )[0-9][0-9a-z:.,+ -]*)?)$"
)
PLACEHOLDER_DESCRIPTION = "a placeholder for a missing date"
# 0001-01-01 and 9999-12-31 as compact dates and as Unix times. In another unit, some of them would be valid times.
NUMERIC_PLACEHOLDERS = frozenset(
    {99991231.0, 99991231000000.0, 99991231235959.0, 253402300799999.0, 253402300800e6}
    | {seconds * scale for seconds in (-62135596800, 253402214400, 253402300799) for scale in (1.0, 1e3, 1e6)}
)
UTC_OFFSET_STEP = HOUR // 4  # divides the offset of every time zone

_MAX_UTC_OFFSET = 14 * HOUR
_match_placeholder = re.compile(PLACEHOLDER_PATTERN, re.ASCII).fullmatch


def _parse_days(*days: str) -> tuple[float, ...]:
    return tuple(datetime.fromisoformat(f"{day}T00:00Z").timestamp() for day in days)


_EXTREME_DAYS = _parse_days("0001-01-01", "9999-12-31")
# The first or last date of Windows, SQL Server, spreadsheets and Oracle. Each is also a valid time.
_DEFAULT_DAYS = _parse_days("1601-01-01", "1753-01-01", "1899-12-30", "1900-01-01", "2999-12-31", "4712-12-31")


def is_placeholder_text(text: str) -> bool:
    """Return whether the stripped `text` matches `PLACEHOLDER_PATTERN`."""
    return _match_placeholder(text) is not None


def is_extreme_date(seconds: float) -> bool:
    """Return whether the Unix time `seconds` is on 0001-01-01 or 9999-12-31 in some time zone."""
    return _is_on_any_day(seconds, _EXTREME_DAYS)


def is_default_date(seconds: float) -> bool:
    """Return whether the Unix time `seconds` is on a system's default date, such as 1900-01-01, in some time zone."""
    return _is_on_any_day(seconds, _DEFAULT_DAYS)


def is_local_midnight(seconds: float) -> bool:
    """Return whether the Unix time `seconds` is midnight in some time zone."""
    return seconds % UTC_OFFSET_STEP == 0


def is_epoch_date(seconds: float) -> bool:
    """Return whether the Unix time `seconds` is the start of 1970-01-01 in some time zone."""
    return abs(seconds) <= _MAX_UTC_OFFSET and is_local_midnight(seconds)


def _is_on_any_day(seconds: float, day_starts: tuple[float, ...]) -> bool:
    return any(-_MAX_UTC_OFFSET <= seconds - start < DAY + _MAX_UTC_OFFSET for start in day_starts)
