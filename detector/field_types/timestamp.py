"""The field type of times and timestamps."""

import math
import operator
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from itertools import repeat
from typing import Any
from zoneinfo import ZoneInfo

from ..arrays import Floats, Mask
from ..schema import DAY, Field
from .base import FieldType, InvalidValueError, Scalar
from .date_formats import DateOrder, get_date_order, parse_date, parse_iso_dates
from .number import convert_to_number
from .placeholder_dates import (
    NUMERIC_PLACEHOLDERS,
    is_default_date,
    is_epoch_date,
    is_extreme_date,
    is_local_midnight,
    is_placeholder_text,
)
from .time_units import (
    EPOCH_WINDOW_SECONDS,
    MAX_YEAR,
    MIN_YEAR,
    UNIT_NAMES,
    UNITS_PER_SECOND,
    build_unit_intervals,
    get_year,
    get_year_start,
)

COMPACT_DATE_RANGES = ((19e6, 21e6), (19e12, 21e12))  # the numbers that can be `%Y%m%d` or `%Y%m%d%H%M%S`

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NON_DEFAULT_RANGE = (get_year_start(1900) + 2 * DAY, get_year_start(2999))  # `is_default_date` is false within it


class TimestampType(FieldType):
    """A date in one of the `date_formats`, or a number in one of `unit_intervals`. A placeholder date is missing.

    `field` has what one value cannot show: the unit and range of numbers, the order of `01/02/2024`, and whether the
    number `20240301` is a date. A date without an offset is in `timezone`, and `date_order` overrides that of `field`.
    """

    description = "a time"

    def __init__(self, field: Field, timezone: str, date_order: DateOrder | None = None) -> None:
        self._field = field
        self._zone = ZoneInfo(timezone)
        self._date_order = date_order or get_date_order(field.date_format)
        self.expects_dates = bool(field.date_format)
        self.unit_intervals = build_unit_intervals(field)
        self._excludes_epoch = field.time_range is not None and field.time_range[0] > 0
        # A date within these bounds, and beyond `_epoch_window` from the epoch, needs no further check.
        self._min_unchecked, self._max_unchecked = -math.inf, math.inf
        self._epoch_window = EPOCH_WINDOW_SECONDS if self._excludes_epoch else 0
        if field.time_range:
            low, high = field.time_range if field.kind == "time" else _NON_DEFAULT_RANGE
            self._min_unchecked, self._max_unchecked = max(low, _NON_DEFAULT_RANGE[0]), min(high, _NON_DEFAULT_RANGE[1])

    def parse_date(self, scalar: str | float) -> datetime | None:
        """Return `scalar` as a date, which is naive if it has no offset, or None if it is not one."""
        if isinstance(scalar, str):
            return None if scalar.isdigit() and not self.expects_dates else parse_date(scalar, self._date_order)
        if (
            self.expects_dates
            and scalar.is_integer()
            and any(low <= scalar < high for low, high in COMPACT_DATE_RANGES)
        ):
            return parse_date(str(int(scalar)), None)
        return None

    def parse_ordinary_dates(self, values: Sequence[Any]) -> list[float] | None:
        """Return what `parse` does for each of `values`, but faster, or None unless all are valid ISO 8601 dates."""
        if not (dates := parse_iso_dates(values)):
            return None
        if dates[0].tzinfo is None and self._zone.key != "UTC":
            dates = [date if date.tzinfo else date.replace(tzinfo=self._zone) for date in dates]
        epoch = _EPOCH if dates[0].tzinfo else _EPOCH.replace(tzinfo=None)
        try:
            seconds = list(map(timedelta.total_seconds, map(operator.sub, dates, repeat(epoch))))
        except TypeError:  # only some have an offset
            return None
        low, high = max(self._min_unchecked, self._epoch_window), min(self._max_unchecked, _NON_DEFAULT_RANGE[1])
        return seconds if low <= min(seconds) and max(seconds) <= high else None

    def find_unchecked_dates(self, seconds: Floats) -> Mask:
        """Return the mask of the dates, given in Unix `seconds`, that are certain to be valid and not placeholders."""
        return (
            (seconds >= self._min_unchecked) & (seconds <= self._max_unchecked) & (abs(seconds) >= self._epoch_window)
        )

    def make_type_error(self, value: object) -> InvalidValueError:
        """Return the error for a `value` that is not a time, which says so if only its date order is unknown."""
        if isinstance(value, str) and not self._date_order and (parse_date(value, "dmy") or parse_date(value, "mdy")):
            message = "is a date whose order of day and month was not fixed in training; write it as YYYY-MM-DD"
            return InvalidValueError("wrong-type", message)
        return super().make_type_error(value)

    def _convert(self, scalar: Scalar) -> float | None:
        if isinstance(scalar, str):
            date = self.parse_date(scalar)
            if date and MIN_YEAR <= date.year <= MAX_YEAR:
                return self._convert_date(date)
            if not scalar.isdigit() and is_placeholder_text(scalar):
                return math.nan
            if date:
                raise _make_range_error(f"is outside the years {MIN_YEAR} to {MAX_YEAR}")
        number = convert_to_number(scalar)
        if number is None:
            return None
        date = self.parse_date(number)
        return self._convert_date(date) if date else self._convert_number(number)

    def _convert_date(self, date: datetime) -> float:
        seconds = (date if date.tzinfo else date.replace(tzinfo=self._zone)).timestamp()
        if self._min_unchecked <= seconds <= self._max_unchecked and abs(seconds) >= self._epoch_window:
            return seconds
        if is_default_date(seconds) or (self._excludes_epoch and is_epoch_date(seconds)):
            return math.nan
        if abs(seconds) < self._epoch_window:
            raise _make_range_error("is a date near 1970-01-01, which training did not have; check its source's unit")
        if self._field.kind == "time" and (bounds := self._field.time_range) and not bounds[0] <= seconds <= bounds[1]:
            raise _make_range_error(f"is not a time {self._describe_range()}")
        return seconds

    def _convert_number(self, number: float) -> float:
        if self.expects_dates and number in NUMERIC_PLACEHOLDERS:
            return math.nan
        for low, high, units_per_second in self.unit_intervals:
            if low <= number <= high:
                return number / units_per_second
        units = self._field.time_units
        if self._field.time_range and not self._excludes_epoch and len(units) == 1:
            # Near the epoch, only a midnight tells a real date from one in a larger unit.
            seconds = number / UNITS_PER_SECOND[units[0]]
            if abs(seconds) < EPOCH_WINDOW_SECONDS and is_local_midnight(seconds):
                return seconds
        if number == 0 and self._excludes_epoch:
            return math.nan
        if self.unit_intervals and any(is_extreme_date(number / divisor) for divisor in UNITS_PER_SECOND.values()):
            return math.nan
        raise _make_range_error(self._describe_invalid_number())

    def _describe_invalid_number(self) -> str:
        if units := self._field.time_units:
            unit_names = " or ".join(UNIT_NAMES[unit] for unit in units)
            return f"is not a time in {unit_names}, as in training, {self._describe_range()}"
        if not self.unit_intervals:
            return "is a number of unknown unit, where training had dates; write it as a date"
        if self._field.time_range:
            return f"is a number but not a Unix time {self._describe_range()}, where training had dates"
        if self.expects_dates:
            return "is a number but not a plausible Unix time, where a date is expected"
        return f"is outside the years {MIN_YEAR} to {MAX_YEAR}"

    def _describe_range(self) -> str:
        first_year, last_year = map(get_year, self._field.time_range or ())
        return f"between the years {first_year} and {last_year}"


def _make_range_error(predicate: str) -> InvalidValueError:
    return InvalidValueError("out-of-range", predicate)
