"""The weekly pattern of the training rows, for the series that differ between days of the week.

A *week slot* is a Unix hour modulo `WEEK_HOURS`. Days begin at any hour of UTC, which daylight saving time moves, so a
slot's expected fraction in each bin is a range that covers the slots before and after it.
"""

import numpy as np
from msgspec import Struct

from ..arrays import Floats, Integers

DAY_HOURS = 24
WEEK_HOURS = 7 * DAY_HOURS
# A series is a function of the calendar, like a weekend flag, if this fraction of row pairs in a slot share a bin.
MIN_CALENDAR_AGREEMENT = 0.8
TOLERANCE_HOURS = 2  # for daylight saving time, and for time zones with fractional offsets
MIN_UNOBSERVED_DAY_HOURS = DAY_HOURS - 1  # this many consecutive empty slots may contain a whole day

_SLOTS = np.arange(WEEK_HOURS)
_HOURS_AHEAD = (_SLOTS[None, :] - _SLOTS[:, None]) % WEEK_HOURS  # from the row's slot to the column's
_DIRECTIONAL_DISTANCES = (_HOURS_AHEAD, _HOURS_AHEAD.T)


class WeeklyReference(Struct, frozen=True):
    """The counts of the training rows in each week slot."""

    row_counts: list[int]
    alert_counts: list[int]  # at the model's default threshold
    series_indices: list[int]  # the series that depend on the day of the week
    counts: list[list[list[int]]]  # by entry of `series_indices`, slot and bin


class WeeklyPattern:
    """The expected ranges from `reference`. A slot is pooled with its neighbours up to `min_pool_rows` rows."""

    def __init__(self, reference: WeeklyReference, min_pool_rows: int) -> None:
        row_counts = np.array(reference.row_counts, np.float64)
        pools, calendar_pools = (
            np.concatenate([_build_pools(row_counts, min_row_count, hours) for hours in range(TOLERANCE_HOURS + 1)])
            for min_row_count in (min_pool_rows, 1)
        )
        # The two pools of an empty slot extend to the nearest rows on each side, and both include that slot.
        is_unobserved = calendar_pools[:2].sum(axis=(0, 2)) - 3 >= MIN_UNOBSERVED_DAY_HOURS
        self._ranges: dict[int, tuple[Floats, Floats]] = {}
        self._calendar_series: set[int] = set()
        for series_index, series_counts in zip(reference.series_indices, reference.counts, strict=True):
            counts = np.array(series_counts, np.float64)
            is_calendar = _is_calendar_series(counts)
            series_pools = calendar_pools if is_calendar else pools
            fractions = series_pools @ counts / (series_pools @ row_counts)[..., None]
            lower, upper = fractions.min(axis=0), fractions.max(axis=0)
            if is_calendar:
                self._calendar_series.add(series_index)
                lower[is_unobserved], upper[is_unobserved] = 0, 1
            self._ranges[series_index] = lower, upper
        # Alerts are rare, so their pools cover at least a day.
        day_pools = np.maximum(pools[:2], np.array(_DIRECTIONAL_DISTANCES) < DAY_HOURS)
        self._alert_rates = day_pools @ np.array(reference.alert_counts) / (day_pools @ row_counts)

    def adjust_fractions(self, hourly_fractions: Floats, observed_fractions: Floats, slot_weights: Floats) -> Floats:
        """Return `hourly_fractions` with each weekly series as near to `observed_fractions` as its range allows.

        The last two axes of both are the series and the bin. `slot_weights` is the fraction of events in each slot.
        """
        adjusted = hourly_fractions.copy()
        for index, (lower_by_slot, upper_by_slot) in self._ranges.items():
            lower, upper = slot_weights @ lower_by_slot, slot_weights @ upper_by_slot
            if index not in self._calendar_series:
                # A difference between training days may have been a single incident, which must not become the norm.
                hourly = hourly_fractions[..., index, :]
                lower, upper = np.minimum(lower, hourly), np.maximum(upper, hourly)
            adjusted[..., index, :] = observed_fractions[index].clip(lower, upper)
        return adjusted

    def estimate_alert_rates(self, slot_weights: Floats) -> list[float]:
        """Return the training alert rates in the day after and the day before the slots of `slot_weights`."""
        return list(map(float, self._alert_rates @ slot_weights))


def sum_by_hour(week_values: Integers) -> Integers:
    """Sum `week_values`, whose first axis is the week slot, by hour of day."""
    return week_values.reshape(7, DAY_HOURS, *week_values.shape[1:]).sum(axis=0)


def _build_pools(row_counts: Floats, min_row_count: int, offset_hours: int) -> Floats:
    """Return 0/1 matrices, by direction, slot and pooled slot, that each select `min_row_count` of `row_counts`.

    A pool starts `offset_hours` from its slot, and extends forward or backward until it has that many rows, or all.
    """
    pools = np.zeros((2, WEEK_HOURS, WEEK_HOURS))
    for direction, step in enumerate((1, -1)):
        ordered_slots = (_SLOTS[:, None] + step * (_SLOTS + offset_hours)) % WEEK_HOURS
        ordered_counts = row_counts[ordered_slots]
        pools[direction, _SLOTS[:, None], ordered_slots] = (
            ordered_counts.cumsum(axis=1) - ordered_counts < min_row_count
        )
    return pools


def _is_calendar_series(counts: Floats) -> bool:
    """Return whether the slot nearly determines the bin, given `counts` by slot and bin."""
    row_counts = counts.sum(axis=1)
    return bool((counts * (counts - 1)).sum() >= MIN_CALENDAR_AGREEMENT * (row_counts * (row_counts - 1)).sum())
