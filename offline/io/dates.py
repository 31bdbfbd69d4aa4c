"""Parses a column of dates: infers its date order and its strptime formats, which polars then applies.

This is a vectorized subset of `TimestampType`. The cells that it leaves unparsed may still be valid.
"""

import re
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from ...detector.arrays import Floats
from ...detector.field_types.date_formats import (
    DATE_PATTERNS,
    DIRECTIVES_BY_DATE_ORDER,
    MAX_TWO_DIGIT_YEAR,
    get_date_order,
    get_directives,
    match_date,
)
from ...detector.field_types.placeholder_dates import PLACEHOLDER_PATTERN
from ...detector.field_types.time_units import MAX_YEAR, MIN_YEAR
from .options import DateOrder

_ANY_DATE_PATTERN = re.sub(r"\?P<\w+>", "?:", f"(?i-u)^(?:{'|'.join(DATE_PATTERNS)})$")
_NEEDS_DATE_ORDER_PATTERN = r"^\d\d?[-/.]\d\d?[-/.]"
_VERSION_PATTERN = re.compile(r"(\d\.\d+|\d+\.\d)\.\d\d")  # 1.2.10, whereas a date would be 01.02.10
_SAMPLE_SIZE = 200
_MICROSECONDS_PER_SECOND = 1e6


class AmbiguousDateError(Exception):
    """The date at `row_index`, such as `01/02/2024`, has two meanings, and nothing shows the date order."""

    def __init__(self, row_index: int) -> None:
        super().__init__(row_index)
        self.row_index = row_index


@dataclass(frozen=True)
class ParsedDates:
    """The dates of a column, and the formats that were inferred for it."""

    text: pl.Series  # the input, which is null where a value is missing or a placeholder
    timestamps: pl.Series  # in UTC, and null where the cell is missing or unparsed
    is_naive: pl.Series  # whether each cell is a date without an offset
    date_format: str | None  # the strptime format of the most cells
    date_order: DateOrder | None  # None if no parsed cell needs one
    is_placeholder: pl.Series  # whether each cell matches `PLACEHOLDER_PATTERN`

    @property
    def epoch_seconds(self) -> Floats:
        """The timestamps in Unix seconds, as a new array with NaN for null."""
        return self.timestamps.dt.epoch("us").to_numpy().astype(np.float64) / _MICROSECONDS_PER_SECOND


def infer_date_format(date_text: str, date_order: DateOrder = "dmy") -> str | None:
    """Return the strptime format of `date_text` under `date_order`, or None if it does not look like a date."""
    match = match_date(date_text)
    if not match or _VERSION_PATTERN.fullmatch(date_text) or not (directives := get_directives(match, date_order)):
        return None
    date_format = date_text
    for group in sorted(directives, key=match.start, reverse=True):
        date_format = f"{date_format[: match.start(group)]}%{directives[group]}{date_format[match.end(group) :]}"
    return date_format


def parse_dates(
    text: pl.Series, timezone: str, explicit_order: DateOrder | None, fallback_order: DateOrder | None = None
) -> ParsedDates:
    """Parse the stripped `text`, in which dates without an offset are in `timezone`.

    The date order is `explicit_order`, else the one that the cells show, else `fallback_order`, else the only plausible
    one. Raise `AmbiguousDateError` if the order matters and is unknown.
    """
    is_placeholder = text.str.contains(PLACEHOLDER_PATTERN).fill_null(False)
    if is_placeholder.any():
        text = text.set(is_placeholder, None)
    return replace(_parse_present_dates(text, timezone, explicit_order, fallback_order), is_placeholder=is_placeholder)


def _parse_present_dates(
    text: pl.Series, timezone: str, explicit_order: DateOrder | None, fallback_order: DateOrder | None
) -> ParsedDates:
    # polars accepts more than its format says, such as `2024031` for `%Y%m%d`, so it only gets cells that match.
    is_date = text.str.contains(_ANY_DATE_PATTERN)
    date_text = text if is_date.all() else text.set(~is_date.fill_null(True), None)
    if explicit_order or not date_text.str.contains(_NEEDS_DATE_ORDER_PATTERN).any():
        return _parse_with_order(text, date_text, timezone, explicit_order or "dmy")
    results = {order: _parse_with_order(text, date_text, timezone, order) for order in DIRECTIVES_BY_DATE_ORDER}
    max_date_count = max(dates.timestamps.count() for dates in results.values())
    candidates = {order: dates for order, dates in results.items() if dates.timestamps.count() == max_date_count}
    if 2 * max_date_count < text.count():
        return next(iter(candidates.values()))  # the column holds something else, such as sort codes
    if fallback_order in candidates:
        return candidates[fallback_order]
    return _select_plausible_order(candidates)


def _select_plausible_order(candidates: dict[DateOrder, ParsedDates]) -> ParsedDates:
    """Choose among `candidates`, which parse equally many cells, or raise `AmbiguousDateError`."""
    # 13/03/24 could be in 2013, but that order spreads a month of rows over decades.
    year_last = candidates.copy()
    if (year_first := year_last.pop("ymd", None)) and year_last:
        min_range_seconds = min(map(_compute_range_seconds, year_last.values()))
        if _compute_range_seconds(year_first) >= min_range_seconds:
            candidates = year_last
    preferred, *alternatives = candidates.values()
    if "dmy" in candidates and "ymd" not in candidates and (preferred.date_format or "").startswith("%d.%m."):
        return preferred  # dates with points are not written month first
    for alternative in alternatives:
        if (is_ambiguous := preferred.timestamps.ne_missing(alternative.timestamps)).any():
            raise AmbiguousDateError(is_ambiguous.arg_true()[0])
    return preferred


def _compute_range_seconds(dates: ParsedDates) -> float:
    seconds = dates.epoch_seconds
    return float(np.ptp(seconds[~np.isnan(seconds)])) if dates.timestamps.count() else 0.0


def _parse_with_order(text: pl.Series, date_text: pl.Series, timezone: str, date_order: DateOrder) -> ParsedDates:
    """Apply the formats of a sample of the unparsed cells of `date_text`, until a sample has no new format."""
    timestamps = pl.repeat(None, len(text), dtype=pl.Datetime("us", "UTC"), eager=True)
    is_naive = pl.repeat(False, len(text), eager=True)
    cell_counts: dict[str, int] = {}
    while len(unparsed_text := date_text.filter(timestamps.is_null()).drop_nulls()):
        sample = unparsed_text.gather_every(max(1, len(unparsed_text) // _SAMPLE_SIZE))
        sample_formats = dict.fromkeys(infer_date_format(cell, date_order) for cell in sample)
        new_formats = [date_format for date_format in sample_formats if date_format and date_format not in cell_counts]
        if not new_formats:
            break
        for date_format in new_formats:
            parsed = _parse_with_format(date_text, date_format, timezone)
            is_new = timestamps.is_null() & parsed.is_not_null()
            timestamps = timestamps.fill_null(parsed)
            is_naive |= is_new & ("%z" not in date_format.lower())
            cell_counts[date_format] = int(is_new.sum())
    used_formats = [date_format for date_format, cell_count in cell_counts.items() if cell_count]
    main_format = max(used_formats, key=cell_counts.__getitem__, default=None)
    used_order = date_order if any(map(get_date_order, used_formats)) else None
    return ParsedDates(text, timestamps, is_naive, main_format, used_order, pl.repeat(False, len(text), eager=True))


def _parse_with_format(text: pl.Series, date_format: str, timezone: str) -> pl.Series:
    cell = timestamp = pl.first()
    if ",%f" in date_format:
        cell = cell.str.replace(r"(:\d\d),(\d)", "${1}.${2}")
    if "%Z" in date_format:
        cell = cell.str.replace(r"(?i)(UTC|GMT)$", "Z")
    if "%b" in date_format:
        cell = cell.str.replace(r"(?i)sept\b", "Sep")
    polars_format = re.sub(r"%[zZ]", "%#z", re.sub(r"[.,]%f", "%.f", date_format))
    frame = text.to_frame().select(cell.str.to_datetime(polars_format, time_unit="us", strict=False, cache=False))
    # This also rejects a two-digit year under `%Y`, which polars puts in the first century.
    frame = frame.select(pl.when(timestamp.dt.year().is_between(MIN_YEAR, MAX_YEAR)).then(timestamp))
    if "%y" in date_format:
        is_previous_century = timestamp.dt.year() > MAX_TWO_DIGIT_YEAR
        frame = frame.select(pl.when(is_previous_century).then(timestamp.dt.offset_by("-100y")).otherwise(timestamp))
    return frame.select(timestamp if "%#z" in polars_format else _convert_to_utc(timestamp, timezone)).to_series()


def _convert_to_utc(local_time: pl.Expr, timezone: str) -> pl.Expr:
    """Convert `local_time` from `timezone`. As in Python, a skipped or repeated hour has the earlier offset."""

    def convert_existing_time(naive_time: pl.Expr) -> pl.Expr:
        aware_time = naive_time.dt.replace_time_zone(timezone, ambiguous="earliest", non_existent="null")
        return aware_time.dt.convert_time_zone("UTC")

    utc_time, day = convert_existing_time(local_time), pl.duration(days=1)
    return utc_time if timezone == "UTC" else utc_time.fill_null(convert_existing_time(local_time - day) + day)
