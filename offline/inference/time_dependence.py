"""Detection of columns that say when a transaction happened, or that are written after it.

A model that splits on such a column learns the training period or the label, and neither carries over to later events.
"""

import numpy as np
import polars as pl

from ...detector.arrays import Floats, Mask
from ...detector.errors import format_option
from ...detector.schema import DAY, Field
from .column_types import split_column_name

LABEL_EVENT_WORDS = {
    *("label", "labeled", "labelled", "fraud", "chargeback", "cb", "dispute", "disputed", "report", "reported"),
    *("review", "reviewed", "resolved", "resolution", "investigated", "flagged", "outcome", "verdict"),
}

_RUNNING_CLOCK_REASON = "a running clock or counter"
_ABSOLUTE_DATES_REASON = "absolute dates"

_PAST_WORDS = {"last", "previous", "prev", "prior", "first"}
# These dates are in the future, but are known when a transaction arrives.
_SCHEDULE_WORDS = {
    *("expiry", "expires", "expiration", "expire", "exp", "valid", "due", "renewal", "scheduled", "expected"),
    *("estimated", "requested", "departure", "arrival", "travel", "flight", "checkin", "checkout", "check"),
}
_CYCLIC_WORDS = {"weekday", "weekend", "dow", "wday", "dayofweek", "night", "holiday"}
_CLOCK_WORDS = {
    *("time", "timestamp", "ts", "epoch", "unix", "elapsed", "step", "tick", "seconds", "secs", "date", "dt"),
    *("day", "days", "week", "weeks", "month", "quarter", "year", "period", "batch", "seq", "sequence", "counter"),
}
_DATE_WORDS = {"date", "dt", "dob", "month", "period", "yyyymm"}

_SAMPLE_SIZE = 5000
_MIN_ROWS = 20
_MIN_RANK_CORRELATION = 0.98
_MIN_ROWS_PER_PERIOD = 5
_MAX_LOW_CARDINALITY = 20
_MAX_CLOCK_SKEW_SECONDS = 60
_UNIX_SECONDS_RANGE = (946_684_800, 2_147_483_647)  # 2000 to 2038
_SERIAL_DATE_RANGE = (10_000, 55_000)  # a spreadsheet's count of days, 1927 to 2050


def find_time_exclusion_reason(field: Field, values: Floats, times: Floats | None, is_fraud: Mask) -> str | None:
    """Return the reason to exclude `field` as a running clock, an absolute date or a label timestamp, or None.

    `values` has one value per row, with NaN where it is missing. `times` has the rows' transaction times, or is None if
    the table has none. `is_fraud` marks the rows that are labelled as fraud.
    """
    is_present = ~np.isnan(values)
    values, is_fraud = values[is_present], is_fraud[is_present]
    times = None if times is None else times[is_present]
    words = set(split_column_name(field.name))
    if field.kind == "timestamp":
        return _find_timestamp_reason(words, values, times, is_fraud)
    if field.kind == "category":
        return _RUNNING_CLOCK_REASON if times is not None and _is_period_category(words, values, times) else None
    if field.kind != "number":
        return None
    if _is_running_clock(words, values, times):
        return _RUNNING_CLOCK_REASON
    return _ABSOLUTE_DATES_REASON if _has_numeric_dates(words, values) else None


def _find_timestamp_reason(words: set[str], values: Floats, times: Floats | None, is_fraud: Mask) -> str | None:
    if words & LABEL_EVENT_WORDS and not words & _PAST_WORDS:
        return "label timestamps, which are not known when a transaction arrives"
    if times is None:
        return f"{_ABSOLUTE_DATES_REASON}; name the transaction's time with {format_option('time')} to use their age"
    ages = times - values
    is_later = ages < -_MAX_CLOCK_SKEW_SECONDS
    # A column such as `updated_at` may be later only for the frauds.
    if not words & _SCHEDULE_WORDS and any(2 * mask.sum() > len(mask) for mask in (is_later, is_later[is_fraud])):
        return "dates after the transaction, which are not known when it arrives"
    # The model reads the age, which is a running clock if the dates hardly vary.
    if np.ptp(times) > DAY and _is_monotonic_in_time(ages, times):
        return f"{_ABSOLUTE_DATES_REASON} whose age is a running clock"
    return None


def _is_running_clock(words: set[str], values: Floats, times: Floats | None) -> bool:
    if _is_cyclic_name(words):
        return False
    has_clock_name = bool(words & _CLOCK_WORDS)
    distinct_count = len(np.unique(_sample_evenly(values)))
    if times is not None and np.ptp(times) > 0:
        is_hour_of_day = np.ptp(times) <= DAY and values.min() >= 0 and values.max() <= 24
        return (has_clock_name or distinct_count > 2) and not is_hour_of_day and _is_monotonic_in_time(values, times)
    # Row order stands in for time. It is weaker evidence, because a file may be sorted by any column.
    row_indices = np.arange(len(values), dtype=np.float64)
    is_counter = distinct_count > _MAX_LOW_CARDINALITY and values[0] < values[-1]
    return (has_clock_name or is_counter) and _is_monotonic_in_time(values, row_indices)


def _is_period_category(words: set[str], category_indices: Floats, times: Floats) -> bool:
    """Return whether each category, such as `2024-W09` or a batch code, occurs in a period of its own."""
    if _is_cyclic_name(words) or np.ptp(times) <= DAY:
        return False
    sequence = _sample_evenly(category_indices)[np.argsort(_sample_evenly(times), kind="stable")]
    distinct_count, run_count = len(np.unique(sequence)), np.count_nonzero(np.diff(sequence)) + 1
    min_distinct_count = 2 if words & _CLOCK_WORDS else 3
    return bool(run_count == distinct_count and min_distinct_count <= run_count <= len(sequence) / _MIN_ROWS_PER_PERIOD)


def _is_cyclic_name(words: set[str]) -> bool:
    """Match the names of values that repeat each week, and so only increase in a short training period."""
    return bool(words & _CYCLIC_WORDS) or {"day", "week"} <= words or {"day", "name"} <= words


def _is_monotonic_in_time(values: Floats, times: Floats) -> bool:
    """Return whether `values` vary, and rise or fall with `times`: exactly, or with a near-perfect rank correlation."""
    values, times = _sample_evenly(values), _sample_evenly(times)
    if len(values) < _MIN_ROWS or np.ptp(values) == 0 or np.ptp(times) == 0:
        return False
    # Ties limit the rank correlation of a coarse clock, such as a count of days.
    if any((np.diff(signed[np.lexsort((signed, times))]) >= 0).all() for signed in (values, -values)):
        return True
    rank_correlation = np.corrcoef(pl.Series(values).rank(), pl.Series(times).rank())[0, 1]
    return bool(abs(rank_correlation) >= _MIN_RANK_CORRELATION)


def _has_numeric_dates(words: set[str], values: Floats) -> bool:
    """Return whether `values` are Unix times or `YYYYMMDD`, or under a date's name `YYYYMM` or spreadsheet dates."""
    minimum, maximum = values.min(), values.max()
    low, high = _UNIX_SECONDS_RANGE
    if any(low * scale <= minimum and maximum <= high * scale for scale in (1, 1e3, 1e6, 1e9)):
        return len(np.unique(_sample_evenly(values))) > _MAX_LOW_CARDINALITY
    if minimum >= 1900_01_01 and maximum <= 2100_12_31:
        return _is_year_month(values // 100) and bool(np.isin(values % 100, range(1, 32)).all())
    if not words & _DATE_WORDS:
        return False
    is_serial_date = "date" in words and _SERIAL_DATE_RANGE[0] <= minimum and maximum <= _SERIAL_DATE_RANGE[1]
    return bool(is_serial_date) or _is_year_month(values)


def _is_year_month(values: Floats) -> bool:
    return bool(values.min() >= 1900_01 and values.max() <= 2100_12 and np.isin(values % 100, range(1, 13)).all())


def _sample_evenly(values: Floats) -> Floats:
    return values[:: max(1, len(values) // _SAMPLE_SIZE)]
