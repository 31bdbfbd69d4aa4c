"""The unit of a numeric time, which follows from what training stored in its field."""

import math
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from ..schema import DAY, MAX_SECONDS, Field, TimeUnit

UNITS_PER_SECOND: dict[TimeUnit, float] = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
UNIT_NAMES: dict[TimeUnit, str] = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}
MIN_YEAR, MAX_YEAR = 1000, 5000  # inclusive; the seconds of a much later date would be read as milliseconds
# A zero, a count of days, or a date up to 2134 that is read in too small a unit, is within this of the Unix epoch.
EPOCH_WINDOW_SECONDS = 60 * DAY


def get_year_start(year: int) -> int:
    """Return the start of `year` in UTC, in Unix seconds."""
    return int(datetime(year, 1, 1, tzinfo=UTC).timestamp())


def get_year(seconds: float) -> int:
    """Return the year in UTC of the Unix time `seconds`."""
    return (datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds)).year


MIN_SECONDS = get_year_start(MIN_YEAR)
MIN_RECENT_SECONDS = get_year_start(1971)
_MIN_PLAUSIBLE_SECONDS, _MAX_PLAUSIBLE_SECONDS = get_year_start(1900), get_year_start(2104)


class UnitInterval(NamedTuple):
    """The numbers from `low` to `high` inclusive are valid times, with `units_per_second`."""

    low: float
    high: float
    units_per_second: float


def build_unit_intervals(field: Field) -> list[UnitInterval]:
    """Return the disjoint intervals of the numbers that are valid times for the time or timestamp `field`."""
    if field.time_range is None:
        return _build_intervals_without_range(field)
    low, high = field.time_range
    units = field.time_units or tuple(UNITS_PER_SECOND)
    if len(units) > 1:
        if low <= 0:
            return []  # every number is a date near 1970 in some unit
        return [_build_interval(low, min(high, 999 * low), unit) for unit in units]
    if low <= 0 and field.kind == "timestamp":
        bounds = [(low, -EPOCH_WINDOW_SECONDS), (EPOCH_WINDOW_SECONDS, high)]
        return [_build_interval(start, end, units[0]) for start, end in bounds]
    return [_build_interval(low, high, units[0])]


def _build_interval(min_seconds: float, max_seconds: float, unit: TimeUnit) -> UnitInterval:
    units_per_second = UNITS_PER_SECOND[unit]
    return UnitInterval(min_seconds * units_per_second, max_seconds * units_per_second, units_per_second)


def _build_intervals_without_range(field: Field) -> list[UnitInterval]:
    """Give each number the largest unit in which it is below `MAX_SECONDS`, as a model of format 1 requires.

    If training had dates, a number must also be a plausible date in that unit.
    """
    min_seconds, max_seconds, min_magnitude = float(MIN_SECONDS), math.inf, 0.0
    if field.date_format:
        min_seconds = MIN_RECENT_SECONDS if field.kind == "time" else _MIN_PLAUSIBLE_SECONDS
        max_seconds, min_magnitude = _MAX_PLAUSIBLE_SECONDS, DAY
    intervals = []
    for units_per_second in UNITS_PER_SECOND.values():
        low, limit = min_seconds * units_per_second, MAX_SECONDS * units_per_second
        high = min(max_seconds * units_per_second, math.nextafter(limit, 0))
        intervals.append(UnitInterval(max(low, min_magnitude), high, units_per_second))
        if low < 0:
            intervals.append(UnitInterval(low, min(-min_magnitude, math.nextafter(0, -1)), units_per_second))
        min_magnitude = limit
    return intervals
