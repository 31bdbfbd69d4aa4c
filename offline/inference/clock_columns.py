"""Detection of a clock column beside the date column of a table, and the join of the two into one time column."""

from dataclasses import replace

import polars as pl

from ...detector.errors import InputError, format_option
from ...detector.field_types.clock import (
    InvalidClockError,
    MissingClockError,
    join_date_and_clock,
    parse_clock,
    split_date,
)
from ...detector.schema import ClockColumn, normalize_name
from ..formatting import format_list, quote_value
from ..io.raw_table import RawTable, convert_to_text
from ..io.table import Table
from .column_types import infer_column_date_format, split_column_name
from .time_dependence import LABEL_EVENT_WORDS

_SAMPLE_SIZE = 200
_DATE_WORDS = {"date", "dt", "day", "datum", "fecha", "data"}
_CLOCK_WORDS = {"time", "tm", "clock", "hhmm", "hhmmss", "uhrzeit", "zeit", "heure", "hora", "ora", "tijd"}
# These words do not say which event a date or a clock belongs to.
_NEUTRAL_WORDS = {"transaction", "trans", "txn", "tx", "trx", "of", "local", "utc", *_DATE_WORDS, *_CLOCK_WORDS}
_DURATION_WORDS = {"duration", "elapsed", "length", "spent", "session", "wait", "since", "latency", "offset", "zone"}
_OTHER_EVENT_WORDS = {"open", "opening", "close", "closing", "delivery", "departure", "arrival", "login", "signup"}
_OTHER_EVENT_WORDS |= {"last", "first", "previous", "prev", "settlement", "posting", *LABEL_EVENT_WORDS}


def find_clock_column(table: Table, date_column: str, column_names: list[str]) -> ClockColumn | None:
    """Return the one of `column_names` that has the times of day of `date_column`, or None if it needs or has none.

    Raise `InputError` if several columns match equally well.
    """
    if not _has_dates_only(table, date_column):
        return None
    digit_counts = {
        name: digit_count
        for name in column_names
        if (digit_count := _infer_digit_count(table, name, date_column)) is not None
    }
    matches = [name for name in digit_counts if _get_subject(name) == _get_subject(date_column)] or [
        name for name in digit_counts if not _is_clock_of_another_event(table, name, column_names)
    ]
    if len(matches) > 1:
        raise InputError(
            f"{quote_value(date_column)} in {table.display_name} has dates without a time of day, which could be in "
            f"any of {format_list(matches)}. Exclude all but one with {format_option('ignore')}."
        )
    date_parts = [parts for cell in table.sample_values(date_column, _SAMPLE_SIZE) if (parts := split_date(cell))]
    has_midnight_dates = 2 * sum(is_midnight for _, is_midnight, _ in date_parts) > len(date_parts)
    return ClockColumn(matches[0], digit_counts[matches[0]], has_midnight_dates) if matches else None


def find_date_column(table: Table, clock_column: str, column_names: list[str]) -> str | None:
    """Return the one of `column_names` that has the dates of `clock_column`, or None if that has no times of day."""
    if _infer_digit_count(table, clock_column, None) is None:
        return None
    date_columns = [name for name in column_names if _has_dates_only(table, name)]
    matches = [name for name in date_columns if _get_subject(name) == _get_subject(clock_column)] or date_columns
    return matches[0] if len(matches) == 1 else None


def join_clock_column(table: Table, date_column: str, clock: ClockColumn) -> Table:
    """Return `table` with the times of day of `clock` in `date_column`. A row that has none becomes malformed."""
    raw_tables = [_join_raw_table(raw_table, date_column, clock) for raw_table in table.raw_tables]
    return Table(raw_tables, table.options, table.timezone)


def _join_raw_table(raw_table: RawTable, date_column: str, clock: ClockColumn) -> RawTable:
    if not (date_name := raw_table.column_names_by_key.get(normalize_name(date_column))):
        return raw_table
    dates, clocks = (convert_to_text(raw_table.get_column(name)).to_list() for name in (date_column, clock.name))
    missing_reason = (
        f"{quote_value(clock.name)} has no value, and {quote_value(date_name)} has no time of day of its own"
    )
    reasons: dict[int, str] = {}
    for row_index, clock_text in enumerate(clocks):
        try:
            dates[row_index] = join_date_and_clock(dates[row_index], clock_text, clock)
        except MissingClockError:
            reasons[row_index], dates[row_index] = missing_reason, None
        except InvalidClockError:
            reasons[row_index] = f"{quote_value(clock.name)} is {quote_value(clock_text)}, which is not a time of day"
            dates[row_index] = None
    frame = raw_table.frame.with_columns(pl.Series(date_name, dates, pl.String))
    return replace(raw_table, frame=frame, malformed_rows=reasons | raw_table.malformed_rows)


def _has_dates_only(table: Table, column_name: str) -> bool:
    """Return whether most cells of `column_name` are dates with no clock time, or with midnight."""
    sample = table.sample_values(column_name, _SAMPLE_SIZE)
    is_mostly_date_only = 2 * sum(split_date(cell) is not None for cell in sample) > len(sample)
    return is_mostly_date_only and infer_column_date_format(table, column_name) is not None


def _infer_digit_count(table: Table, column_name: str, date_column: str | None) -> int | None:
    """Return the `ClockColumn.digit_count` of `column_name`, or None if it does not have times of day.

    Integers need a clock's name, with the same subject as `date_column` if that is given.
    """
    words = set(split_column_name(column_name))
    has_clock_name = bool(words & _CLOCK_WORDS)
    if words & _DURATION_WORDS or (table.is_numeric_column(column_name) and not has_clock_name):
        return None
    sample = table.sample_values(column_name, _SAMPLE_SIZE)
    if 2 * sum(parse_clock(cell) is not None for cell in sample) > len(sample):
        return 0
    is_paired = date_column is None or _get_subject(column_name) == _get_subject(date_column)
    if not (has_clock_name and is_paired and sample and all(map(str.isdecimal, sample))):
        return None
    # Numbers below 100 are hours or durations. One invalid clock in the sample rules out seconds since midnight.
    maximum = max(map(int, sample))
    digit_count = 6 if maximum > 2359 or max(map(len, sample)) > 4 else 4
    return digit_count if maximum >= 100 and all(parse_clock(cell, digit_count) for cell in sample) else None


def _get_subject(column_name: str) -> set[str]:
    """Return the words of `column_name` that name an event: `sale` for both `SaleDate` and `sale_time`."""
    return set(split_column_name(column_name)) - _NEUTRAL_WORDS


def _is_clock_of_another_event(table: Table, clock_column: str, column_names: list[str]) -> bool:
    subject = _get_subject(clock_column)
    has_own_date = any(_get_subject(name) == subject and _has_dates_only(table, name) for name in column_names)
    return has_own_date or bool(subject & _OTHER_EVENT_WORDS)
