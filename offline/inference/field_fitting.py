"""Fixes at training what a field's cells mean: the unit and range of times, missing-value words and code widths."""

import numpy as np
from msgspec.structs import replace

from ...detector.arrays import Floats, Mask
from ...detector.field_types.category import MAX_CODE_WIDTH, MISSING_CATEGORY_WORDS
from ...detector.field_types.placeholder_dates import is_default_date
from ...detector.field_types.time_units import (
    EPOCH_WINDOW_SECONDS,
    MAX_YEAR,
    MIN_RECENT_SECONDS,
    MIN_SECONDS,
    MIN_YEAR,
    UNITS_PER_SECOND,
    get_year,
    get_year_start,
)
from ...detector.schema import MAX_SECONDS, Field, TimeUnit
from ..io.table import Table
from .time_parser import parse_times

_MIN_MARGIN_YEARS = 20
_MIN_LAST_YEAR = 2100  # so that a model does not expire
_MAX_SECONDS_NEAR_EPOCH = get_year_start(1975)  # a column with earlier dates may also have some in 1970
_RECENT_SECONDS_RANGE = (get_year_start(2000), get_year_start(_MIN_LAST_YEAR))
_WIDEST_RANGE = (MIN_SECONDS, get_year_start(MAX_YEAR + 1))


def fit_field(table: Table, field: Field, row_mask: Mask) -> Field:
    """Return `field` with the attributes that define how its cells are read, from the rows of `table` in `row_mask`.

    `field` needs its name, kind and date format. A number, amount or boolean field is returned unchanged.
    """
    if field.kind == "category":
        missing_words = tuple(sorted(table.missing_tokens - MISSING_CATEGORY_WORDS))
        return replace(field, missing_words=missing_words, code_width=_fit_code_width(table, field.name, row_mask))
    if field.kind not in ("time", "timestamp"):
        return field
    seconds = parse_times(table, field.name, field).seconds[row_mask]
    if not field.date_format:
        numbers = table.parse_numbers(field.name)[0][row_mask]
        if units := _fit_time_units(numbers[np.isfinite(numbers) & (numbers != 0)]):
            field = replace(field, time_units=units)
            if len(units) == 1:
                seconds = np.where(np.isnan(numbers), seconds, numbers / UNITS_PER_SECOND[units[0]])
    return replace(field, time_range=_fit_time_range(field, seconds))


def _fit_code_width(table: Table, column_name: str, row_mask: Mask) -> int:
    pattern = rf"^0[0-9]{{1,{MAX_CODE_WIDTH - 1}}}$"
    if table.is_numeric_column(column_name) or not table.get_distinct_values(column_name).str.contains(pattern).any():
        return 0
    cells = table.get_text(column_name).filter(row_mask).unique()
    return max(cells.filter(cells.str.contains(pattern)).str.len_bytes(), default=0)


def _fit_time_units(numbers: Floats) -> tuple[TimeUnit, ...]:
    """Return the unit of the median of the non-zero `numbers`, or each of their units if they are recent Unix times."""
    median = float(np.quantile(np.abs(numbers), 0.5, method="lower")) if len(numbers) else 0.0
    fitting_units = (unit for unit, divisor in UNITS_PER_SECOND.items() if median < MAX_SECONDS * divisor)
    main_unit: TimeUnit = next(fitting_units, "ns")
    low, high = _RECENT_SECONDS_RANGE
    masks = {
        unit: (numbers >= low * divisor) & (numbers < high * divisor) for unit, divisor in UNITS_PER_SECOND.items()
    }
    units = tuple(unit for unit, mask in masks.items() if mask.any())
    return units if len(units) > 1 and sum(map(np.count_nonzero, masks.values())) == len(numbers) else (main_unit,)


def _fit_time_range(field: Field, seconds: Floats) -> tuple[int, int]:
    """Return whole years that enclose `seconds` with a wide margin, and that exclude 1970 if `seconds` allow it."""
    seconds = seconds[(seconds >= _WIDEST_RANGE[0]) & (seconds < _WIDEST_RANGE[1])]
    is_unusual = (seconds < get_year_start(1901)) | (seconds > _RECENT_SECONDS_RANGE[1])
    defaults = list(filter(is_default_date, np.unique(seconds[is_unusual]).tolist()))
    seconds = seconds[~np.isin(seconds, defaults)]
    # Where other dates are far from the epoch, those near it are placeholders or in another unit.
    is_near_epoch = np.abs(seconds) < EPOCH_WINDOW_SECONDS
    if is_near_epoch.all() or (field.kind == "time" and is_near_epoch.mean() > 0.5):
        return _WIDEST_RANGE
    first_seconds, last_seconds = seconds[~is_near_epoch].min(), seconds.max()
    is_recent = first_seconds >= _MAX_SECONDS_NEAR_EPOCH
    if field.kind == "time" and field.time_units and not is_recent:
        return _WIDEST_RANGE  # seconds from a start
    first_year, last_year = get_year(first_seconds), get_year(last_seconds)
    margin_years = max(_MIN_MARGIN_YEARS, last_year - first_year)
    low = get_year_start(max(MIN_YEAR, first_year - margin_years))
    if is_recent:
        # A known unit needs no narrow range to identify it, and an account may be older than any in training.
        low = MIN_RECENT_SECONDS if field.kind == "timestamp" and field.time_units else max(low, MIN_RECENT_SECONDS)
    return low, get_year_start(min(MAX_YEAR + 1, max(_MIN_LAST_YEAR, last_year + margin_years)))
