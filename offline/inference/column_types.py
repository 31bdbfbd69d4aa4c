"""Infers the kind of a column from all of its rows."""

import re

import numpy as np
import polars as pl

from ...detector.arrays import Floats
from ...detector.errors import InputError
from ...detector.field_types.placeholder_dates import NUMERIC_PLACEHOLDERS, UTC_OFFSET_STEP, is_placeholder_text
from ...detector.field_types.time_units import UNITS_PER_SECOND, get_year_start
from ...detector.schema import BOOLEAN_WORDS, Field
from ..formatting import quote_value
from ..io.dates import infer_date_format
from ..io.table import Table

_MIN_NUMERIC_RATIO_FOR_FLOATS = 0.8
_MIN_NUMERIC_RATIO_FOR_INTEGERS = 0.99
_MAX_DISTINCT_CODES = 20
_SAMPLE_SIZE = 200
_MAX_BOOLEAN_VARIANTS = 12
_WORD_PATTERN = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_TIME_WORDS = {
    *("time", "timestamp", "date", "datetime", "ts", "dt", "at", "on", "epoch", "since", "dob"),
    *("created", "opened", "updated"),
}
_DATE_WORDS = {"date", "dob"}
_SERIAL_DATE_RANGE = (36_526, 55_000)  # 2000 to 2050
_UNIX_SECONDS_RANGE = (1e8, 4.2e9)  # 1973 to 2103
_MIN_MEDIAN_UNIX_SECONDS = 1e9  # 2001


def split_column_name(column_name: str) -> list[str]:
    """Return the lowercase words of `column_name`: `cardID_2` gives `card`, `id` and `2`."""
    return [word.lower() for word in _WORD_PATTERN.findall(column_name)]


def infer_column_type(table: Table, column_name: str) -> Field:
    """Return `column_name` as a number, boolean, timestamp or category field.

    `optional` and `categories` are left unset, since they depend on which rows are selected.
    """
    has_time_name = not _TIME_WORDS.isdisjoint(split_column_name(column_name))
    if not table.is_numeric_column(column_name):
        distinct_values = table.get_distinct_values(column_name)
        if not len(distinct_values):
            return Field(column_name, "number")
        has_few_values = len(distinct_values) <= _MAX_BOOLEAN_VARIANTS * len(table.raw_tables)
        if has_few_values and _is_boolean_column(table, column_name):
            return Field(column_name, "boolean")
        sample = distinct_values.gather_every(max(1, len(distinct_values) // _SAMPLE_SIZE))
        if not sample.str.contains(r"^\d+$").all() and (date_format := infer_column_date_format(table, column_name)):
            return Field(column_name, "timestamp", date_format=date_format)
        if distinct_values.str.contains(r"^0\d+$").any() or not sample.str.contains(r"\d").any():
            return Field(column_name, "category")
    if has_time_name and (date_format := infer_column_date_format(table, column_name)):
        return Field(column_name, "timestamp", date_format=date_format)
    numbers, is_unparsed = table.parse_numbers(column_name)
    finite_numbers = numbers[np.isfinite(numbers)]
    if is_unparsed.any():
        is_numeric = _is_numeric_with_invalid_cells(finite_numbers, table.get_text(column_name).filter(is_unparsed))
        return Field(column_name, "number" if is_numeric else "category")
    return Field(
        column_name, "timestamp" if has_time_name and _has_unix_times(column_name, finite_numbers) else "number"
    )


def infer_column_date_format(table: Table, column_name: str, training_date_format: str | None = None) -> str | None:
    """Return the most frequent strptime format in `column_name`, or None if it is not a column of dates.

    `training_date_format` gives the date order if the cells do not show it.
    """
    sample = table.sample_values(column_name, _SAMPLE_SIZE)
    date_count = sum(infer_date_format(cell) is not None or is_placeholder_text(cell) for cell in sample)
    if not sample or date_count < len(sample) / 2:
        return None
    dates = table.parse_dates(column_name, training_date_format)
    # Integers such as 20240301 are dates only if all of them are valid dates.
    min_date_ratio = 1 if all(map(str.isdigit, sample)) else 0.5
    return dates.date_format if dates.timestamps.count() >= min_date_ratio * dates.text.count() else None


def reject_serial_dates(table: Table, column_name: str, *, expects_dates: bool) -> None:
    """Raise `InputError` if the time column `column_name` holds spreadsheet serial dates, such as 45352.5.

    Read as seconds, they would put a month of rows in one minute. Integers in their range are accepted, unless
    `expects_dates` is true or the name contains "date".
    """
    numbers, _ = table.parse_numbers(column_name)
    numbers = numbers[~np.isnan(numbers)]
    if not len(numbers) or numbers.min() < _SERIAL_DATE_RANGE[0] or numbers.max() > _SERIAL_DATE_RANGE[1]:
        return
    if expects_dates or "date" in column_name.lower() or (numbers % 1).any():
        raise InputError(
            f"{quote_value(column_name)} in {table.display_name} holds numbers such as {numbers[0]:g}, which look like "
            "a spreadsheet's count of days. Format the column as dates, and save it again."
        )


def _is_numeric_with_invalid_cells(numbers: Floats, unparsed_text: pl.Series) -> bool:
    """Return whether `numbers` and `unparsed_text` are a quantity with invalid cells, not codes such as 10 and 3A."""
    numeric_ratio = len(numbers) / (len(numbers) + len(unparsed_text))
    if (numbers % 1).any():
        return numeric_ratio >= _MIN_NUMERIC_RATIO_FOR_FLOATS
    has_few_values = len(np.unique(numbers)) <= _MAX_DISTINCT_CODES
    is_code_column = has_few_values or unparsed_text.str.contains(r"^[\w-]*\d[\w-]*$").any()
    return numeric_ratio >= _MIN_NUMERIC_RATIO_FOR_INTEGERS and not is_code_column


def _is_boolean_column(table: Table, column_name: str) -> bool:
    """Return whether the column holds two opposite words. 0 and 1 alone are numbers, since a count may reach 2."""
    words = {key.lower() for key in table.get_category_keys(column_name).unique().drop_nulls()}
    values = {BOOLEAN_WORDS.get(word) for word in words}
    initials = {word[0] for word in words if not word.isdigit()}
    return values == {0, 1} and bool(initials) and (initials <= {"t", "f"} or initials <= {"y", "n"})


def _has_unix_times(column_name: str, numbers: Floats) -> bool:
    numbers = numbers[~np.isin(numbers, [0, *NUMERIC_PLACEHOLDERS])]
    has_date_name = not _DATE_WORDS.isdisjoint(split_column_name(column_name))
    return _is_in_unix_time_range(numbers) or (has_date_name and _has_unix_dates(numbers))


def _is_in_unix_time_range(numbers: Floats) -> bool:
    min_seconds, max_seconds = _UNIX_SECONDS_RANGE
    return len(numbers) > 0 and any(
        min_seconds * scale <= numbers.min()
        and numbers.max() <= max_seconds * scale
        and np.median(numbers) > _MIN_MEDIAN_UNIX_SECONDS * scale
        for scale in UNITS_PER_SECOND.values()
    )


def _has_unix_dates(numbers: Floats) -> bool:
    """Return whether `numbers` are midnights from 1900 on in one unit, as dates of birth on both sides of 1970 are."""
    min_magnitude, max_seconds = _UNIX_SECONDS_RANGE
    return len(numbers) > 0 and any(
        get_year_start(1900) * scale <= numbers.min()
        and numbers.max() <= max_seconds * scale
        and np.median(np.abs(numbers)) > min_magnitude * scale
        and not (np.round(numbers / scale) % UTC_OFFSET_STEP).any()
        for scale in UNITS_PER_SECOND.values()
    )
