"""Parses a time or timestamp column: vectorized where that is exact, and with `TimestampType` for the other cells."""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl
from msgspec.structs import replace

from ...detector.arrays import Floats, Mask
from ...detector.errors import InputError, format_option
from ...detector.field_types.base import InvalidValueError
from ...detector.field_types.date_formats import get_date_order
from ...detector.field_types.placeholder_dates import NUMERIC_PLACEHOLDERS
from ...detector.field_types.time_units import get_year_start
from ...detector.field_types.timestamp import COMPACT_DATE_RANGES, TimestampType
from ...detector.schema import Field
from ..formatting import quote_value
from ..io.dates import ParsedDates
from ..io.table import Table
from .column_types import infer_column_date_format, reject_serial_dates

# polars equals Python only within these bounds. Beyond them, its microseconds do not fit a float64 exactly, and its
# time zone database has no rules after 2099 and merges zones that differed before 1970.
_MIN_EXACT_SECONDS = get_year_start(1700)
_MIN_EXACT_LOCAL_SECONDS = 0.0
_MAX_EXACT_SECONDS = get_year_start(2100)


@dataclass
class ParsedTimes:
    """The values of a time or timestamp column."""

    seconds: Floats  # NaN where the cell is missing or invalid
    is_naive: Mask  # whether each cell is a date without an offset
    is_placeholder: Mask  # whether each cell is a date that means a missing value
    invalid_masks: dict[str, Mask]  # by a predicate, such as "is infinite"
    has_dates: bool = False  # false if the column has only numeric times


def parse_times(table: Table, column_name: str, field: Field) -> ParsedTimes:
    """Parse `column_name` as `field`. Raise `InputError` if the column is ambiguous or holds spreadsheet dates."""
    times = ParsedTimes(np.full(len(table), np.nan), np.zeros(len(table), bool), np.zeros(len(table), bool), {})
    if date_format := infer_column_date_format(table, column_name, field.date_format):
        dates = table.parse_dates(column_name)
        _check_date_order(table, column_name, field, dates)
        if not field.date_format and not field.time_range:
            field = replace(field, date_format=date_format)
        timestamp_type = TimestampType(field, table.timezone, table.options.date_order or dates.date_order)
        is_remaining = _copy_exact_dates(times, dates, timestamp_type, table.timezone)
    else:
        if field.date_format:
            reject_serial_dates(table, column_name, expects_dates=True)
        timestamp_type = TimestampType(field, table.timezone, table.options.date_order)
        is_remaining = np.ones(len(table), bool)
    if is_remaining.any():
        numbers, is_text = table.parse_numbers(column_name)
        if not table.is_numeric_column(column_name):
            is_text = is_text | np.isinf(numbers)
        _convert_numbers(times, is_remaining & ~is_text & ~np.isnan(numbers), numbers, timestamp_type)
        if (is_text := is_remaining & is_text).any():
            _parse_cells(times, is_text, table.get_text(column_name), timestamp_type)
    return times


def _check_date_order(table: Table, column_name: str, field: Field, dates: ParsedDates) -> None:
    """Raise `InputError` if `dates` contradict the date order of `field`, so that no row's date depends on another."""
    training_order = get_date_order(field.date_format) if field.time_range else None
    if training_order and not table.options.date_order and dates.date_order not in (None, training_order):
        raise InputError(
            f"{quote_value(column_name)} in {table.display_name} has dates in the order {dates.date_order}, and the "
            f"model was trained on {training_order}. If all of its dates are in that order, set "
            f"{format_option('date_order', dates.date_order)}."
        )


def _copy_exact_dates(times: ParsedTimes, dates: ParsedDates, timestamp_type: TimestampType, timezone: str) -> Mask:
    """Copy to `times` the `dates` that equal the result of `timestamp_type`. Return the mask of the other cells."""
    seconds, is_naive = dates.epoch_seconds, dates.is_naive.to_numpy()
    is_exact = (seconds >= _MIN_EXACT_SECONDS) & (seconds < _MAX_EXACT_SECONDS)
    is_exact &= timestamp_type.find_unchecked_dates(seconds)
    if timezone != "UTC":
        is_exact &= ~is_naive | (seconds >= _MIN_EXACT_LOCAL_SECONDS)
    if not timestamp_type.expects_dates:
        is_exact &= ~dates.text.str.contains(r"^\d+$").fill_null(False).to_numpy()
    np.copyto(times.seconds, seconds, where=is_exact)
    times.is_naive, times.has_dates = is_naive & is_exact, bool(is_exact.any())
    is_present: Mask = (dates.text.is_not_null() | dates.is_placeholder).to_numpy()
    return is_present & ~is_exact


def _convert_numbers(times: ParsedTimes, row_mask: Mask, numbers: Floats, timestamp_type: TimestampType) -> None:
    """Update `times` for the `numbers` in `row_mask`."""
    is_plain = row_mask.copy()
    if timestamp_type.expects_dates:
        is_plain &= ~np.isin(numbers, list(NUMERIC_PLACEHOLDERS))
        for low, high in COMPACT_DATE_RANGES:
            is_plain &= (numbers < low) | (numbers >= high)
    for low, high, units_per_second in timestamp_type.unit_intervals:
        is_in_interval = is_plain & (numbers >= low) & (numbers <= high)
        np.divide(numbers, units_per_second, out=times.seconds, where=is_in_interval)
    if (is_remaining := row_mask & np.isnan(times.seconds)).any():
        _parse_cells(times, is_remaining, pl.Series(numbers), timestamp_type)


def _parse_cells(times: ParsedTimes, row_mask: Mask, cells: pl.Series, timestamp_type: TimestampType) -> None:
    """Update `times` for the `cells` in `row_mask`, parsing each distinct cell once."""
    row_indices = np.flatnonzero(row_mask)
    cells = cells.gather(row_indices)
    error_indices: dict[str, int] = {}

    def parse_cell(cell: str | float) -> tuple[float, bool, bool, int]:
        try:
            seconds = timestamp_type.parse(cell)
        except InvalidValueError as error:
            predicate = "is not a time in a supported format" if error.cause == "wrong-type" else str(error)
            return math.nan, False, False, error_indices.setdefault(predicate, len(error_indices))
        date = timestamp_type.parse_date(cell)
        return seconds, date is not None, date is not None and date.tzinfo is None, -1

    results = np.array([parse_cell(cell) for cell in cells.unique().sort()])
    seconds, is_date, is_naive, row_errors = results[cells.rank("dense").to_numpy() - 1].T
    times.seconds[row_indices] = seconds
    times.is_naive[row_indices] = is_naive
    times.is_placeholder[row_indices] = np.isnan(seconds) & (row_errors < 0)
    times.has_dates |= bool(is_date.any())
    for predicate, error_index in error_indices.items():
        is_invalid = times.invalid_masks.setdefault(predicate, np.zeros(len(row_mask), bool))
        is_invalid[row_indices[row_errors == error_index]] = True
