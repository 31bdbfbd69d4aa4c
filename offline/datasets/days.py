"""Assignment of rows to days, and selection of rows by the `day` option."""

import re
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta
from typing import Self
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import polars as pl

from ...detector.arrays import Floats, Integers, Mask
from ...detector.errors import InputError, format_option
from ...detector.schema import DAY
from ..formatting import format_count, quote_value

# A time below this value, which is in 1985, is an offset from an arbitrary origin and has no calendar date.
MIN_UNIX_TIME = 5e8

_EPOCH = date(1970, 1, 1)
_DAY_RANGE_PATTERN = re.compile(r"(\d{1,7})(?:(?:-|\.\.)(\d{1,7}))?")
_DATE_RANGE_PATTERN = re.compile(r"(\d{4}-\d\d-\d\d)(?:\.\.(\d{4}-\d\d-\d\d))?")
_MAX_LISTED_RANGES = 20


@dataclass(frozen=True)
class DayIndex:
    """The day number of each row, and the mapping from day numbers to calendar dates."""

    day_numbers: Integers  # 1 is the first day of the data
    first_epoch_day: int  # the number of days from time 0 to day 1
    timezone: str | None  # None if the times are relative and have no dates

    @classmethod
    def from_times(cls, times: Floats, valid_mask: Mask, timezone: str) -> Self:
        """Assign `times`, in seconds, to days in `timezone`. Only the rows in `valid_mask` get meaningful numbers."""
        has_dates = np.median(times[valid_mask]) >= MIN_UNIX_TIME
        seconds = np.floor(np.where(valid_mask, times, 0)).astype(np.int64)
        if has_dates and timezone != "UTC":
            timestamps = pl.Series(seconds * 1000).cast(pl.Datetime("ms", "UTC"))
            epoch_days = timestamps.dt.convert_time_zone(timezone).dt.date().cast(pl.Int64).to_numpy()
        else:
            epoch_days = seconds // DAY
        first_epoch_day = int(epoch_days[valid_mask].min())
        return cls(epoch_days - first_epoch_day + 1, first_epoch_day, timezone if has_dates else None)

    def select_rows(self, rows: Integers | Mask) -> Self:
        """Return a copy that has only `rows`, which is an index array or a mask. Days keep their numbers."""
        return replace(self, day_numbers=self.day_numbers[rows])

    def format_day(self, day_number: int) -> str:
        """Format `day_number` as an ISO date, or as a number if the times have no dates."""
        return self._get_date(day_number).isoformat() if self.timezone else str(day_number)

    def get_start_time(self, day_number: int) -> float:
        """Return the time in seconds at which the day `day_number` starts."""
        if self.timezone:
            return datetime.combine(self._get_date(day_number), time(), ZoneInfo(self.timezone)).timestamp()
        return float((self.first_epoch_day + int(day_number) - 1) * DAY)

    def match_day_range(self, day_range: str, valid_mask: Mask, display_name: str) -> Mask:
        """Return the mask of the rows in `valid_mask` that fall within `day_range`.

        `day_range` has the form `2`, `1-30`, `2024-03-01` or `2024-03-01..2024-03-07`, and may include days without
        rows. Raise `InputError` if it is invalid, matches no row, or extends beyond the table `display_name`.
        """
        day_range = day_range.strip()
        first_day, last_day = self._parse_day_range(day_range, display_name)
        row_mask: Mask = valid_mask & (self.day_numbers >= first_day) & (self.day_numbers <= last_day)
        if first_day < 1 or last_day > self.day_numbers[valid_mask].max() or not row_mask.any():
            raise InputError(
                f"{format_option('day', day_range)} selects a day that is not in {display_name}. "
                f"It has {self._describe_available_days(valid_mask)}."
            )
        return row_mask

    def format_day_range(self, first_day: int, last_day: int) -> str:
        """Format the inclusive range from `first_day` to `last_day`, with its dates if the times have any."""
        number_range = f"day {first_day}" if first_day == last_day else f"days {first_day}-{last_day}"
        date_range = "..".join(dict.fromkeys((self.format_day(first_day), self.format_day(last_day))))
        return f"{number_range} ({date_range}, {self.timezone})" if self.timezone else number_range

    def describe_time_range(self, times: Floats) -> str:
        """Return a sentence that states the days, the count and the time range of the rows, given their `times`."""
        day_range = self.format_day_range(int(self.day_numbers.min()), int(self.day_numbers.max()))
        start, end = self._format_time(float(times.min())), self._format_time(float(times.max()))
        return f"Selected {day_range}: {format_count(len(times), 'row')}, from {start} to {end}."

    def _format_time(self, seconds: float) -> str:
        if self.timezone:
            return f"{datetime.fromtimestamp(seconds, ZoneInfo(self.timezone)):%Y-%m-%d %H:%M:%S}"
        return f"{seconds:,.0f} s"

    def _describe_available_days(self, valid_mask: Mask) -> str:
        """List the ranges of consecutive days that have rows in `valid_mask`."""
        days = np.unique(self.day_numbers[valid_mask])
        runs = np.split(days, np.flatnonzero(np.diff(days) > 1) + 1)
        description = ", ".join(self.format_day_range(run[0], run[-1]) for run in runs[:_MAX_LISTED_RANGES])
        if len(runs) > _MAX_LISTED_RANGES:
            description += f" and others up to {self.format_day_range(days[-1], days[-1])}"
        return description

    def _get_date(self, day_number: int) -> date:
        return _EPOCH + timedelta(self.first_epoch_day + int(day_number) - 1)

    def _parse_day_range(self, day_range: str, display_name: str) -> tuple[int, int]:
        """Return the numbers of the first and the last day of `day_range`."""
        if match := _DAY_RANGE_PATTERN.fullmatch(day_range):
            first_day, last_day = int(match[1]), int(match[2] or match[1])
        elif match := _DATE_RANGE_PATTERN.fullmatch(day_range):
            if not self.timezone:
                raise InputError(
                    f"The times in {display_name} are relative and have no dates. "
                    f"Set {format_option('day')} to a day number."
                )
            try:
                dates = date.fromisoformat(match[1]), date.fromisoformat(match[2] or match[1])
            except ValueError:
                raise InputError(f"{format_option('day', day_range)} has an invalid date. Use YYYY-MM-DD.") from None
            first_day, last_day = ((bound - self._get_date(0)).days for bound in dates)
        else:
            raise InputError(
                f"{format_option('day')} cannot be {quote_value(day_range)}. "
                "Use a value such as 2, 1-30, 2024-03-01 or 2024-03-01..2024-03-07."
            )
        if first_day > last_day:
            raise InputError(f"{format_option('day', day_range)} ends before it starts. Put the earlier day first.")
        return first_day, last_day


def resolve_timezone(timezone: str) -> str:
    """Return the IANA name that matches `timezone` case-insensitively. Raise `InputError` if there is none."""
    if timezone == "UTC":
        return timezone
    # "localtime" depends on the machine, and "Factory" is a placeholder for an unset time zone.
    names_by_key = {name.lower(): name for name in available_timezones() - {"localtime", "Factory"}}
    if timezone.lower() not in names_by_key:
        raise InputError(
            f"{format_option('timezone')} cannot be {quote_value(timezone)}. "
            "Use an IANA time zone name such as Europe/Paris or UTC."
        )
    return names_by_key[timezone.lower()]
