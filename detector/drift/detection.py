"""Detection of drift from the training distribution, allowing for the sample size, the hour and the day of the week.

A *series* is a quantity that is counted in bins: each field except the time, then the probability and the
reconstruction error. A *slot* is a UTC hour of the week. The reference has every series by hour of day, and those that
need it also by slot. If the schema has no time field, there is a single slot and a single hour.

An event is *cold* if its history windows are still filling, and otherwise *warm*. The history fields, the model's
outputs and the alert rate are tested on warm events only.
"""

import math

import numpy as np
from msgspec import Struct

from ..arrays import Floats, Integers
from ..schema import Schema
from .missing_values import MissingField, is_missing_too_often
from .weekly import DAY_HOURS, WEEK_HOURS, WeeklyPattern, WeeklyReference, sum_by_hour

BIN_COUNT = 16
MISSING_BIN = BIN_COUNT - 1
UNSEEN_BIN = 0  # in a category series, the bin of the categories that did not occur in training
OUTPUT_SERIES = ("(probability)", "(reconstruction error)")

MIN_EVENTS = 100
MIN_REFERENCE_ROWS = 300  # an hour with fewer training rows is pooled with its neighbouring hours
PSI_LIMIT = 0.25  # the conventional population stability index (PSI) of a large shift
FALSE_POSITIVE_RATE = 1e-4  # the probability that sampling noise alone exceeds the sample size allowance
ALERT_RATE_FACTOR = 3
WEEKLY_PSI_LIMIT = 0.05  # a series whose training days differ by more, beyond sampling noise, has a weekly reference
WEEKLY_BLOCK_HOURS = (6, DAY_HOURS)  # the lengths of the parts of the week that are compared


class DriftReference(Struct, frozen=True, omit_defaults=True, rename={"alert_counts": "alerts"}):
    """The bin counts of the training rows."""

    edges: tuple[tuple[float, ...], ...]  # by series; a bin excludes its lower edge and includes its upper edge
    counts: list[list[list[int]]]  # by hour of day, series and bin
    alert_counts: list[int]  # by hour of day, at the model's default threshold
    weekly: WeeklyReference | None = None  # None in format 1, and if the training rows are within one day


def get_series_columns(schema: Schema) -> list[int]:
    """Return the column indices of the fields of `schema` that are monitored for drift."""
    return [column for column, field in enumerate(schema.fields) if field.kind != "time"]


def count_input_series(schema: Schema) -> int:
    """Return the number of series of `schema` that do not depend on history. They precede the others."""
    return len(get_series_columns(schema.input_schema))


def get_series_names(schema: Schema) -> list[str]:
    """Return the name of each series: the monitored fields of `schema`, then `OUTPUT_SERIES`."""
    return [*(schema.fields[column].name for column in get_series_columns(schema)), *OUTPUT_SERIES]


class SeriesDrift(Struct, frozen=True):
    """The drift statistics of one series. The attribute names are part of the Python API and of JSON output."""

    name: str
    is_field: bool
    psi: float
    limit: float  # PSI_LIMIT plus the sample size allowance
    drifting: bool
    gaps: float  # the fraction of the events with a missing value
    usual_gaps: float  # the same fraction in training
    unseen: float | None  # the fraction of the events with an unseen category; None if the series is not a category


class AlertRateDrift(Struct, frozen=True, rename={"training_rate": "usual_rate"}):
    """The alert rate at the model's default threshold, so that a threshold override does not count as drift."""

    rate: float
    training_rate: float  # the rate in training, at the same hours of day
    drifting: bool


class DriftResult(Struct, frozen=True):
    """The drift of a set of events. With fewer than `MIN_EVENTS` events, only `event_count` is set.

    With fewer warm events than that, `series` has only the input fields, and `alert_rate` is None.
    """

    event_count: int
    series: list[SeriesDrift] = []  # drifting series first, then by descending PSI
    alert_rate: AlertRateDrift | None = None

    @property
    def has_enough_data(self) -> bool:
        """Whether there were at least `MIN_EVENTS` events."""
        return bool(self.series)

    @property
    def drifting_fields(self) -> list[str]:
        """The names of the drifting fields."""
        return [series.name for series in self.series if series.drifting and series.is_field]

    @property
    def drifting_series(self) -> list[str]:
        """The names of the drifting fields and model outputs, including the alert rate."""
        names = [series.name for series in self.series if series.drifting]
        return [*names, "(alert rate)"] if self.alert_rate and self.alert_rate.drifting else names


class DriftDetector:
    """Compares the bin counts of events of `schema` with the training counts in `reference`."""

    def __init__(self, schema: Schema, reference: DriftReference) -> None:
        self._fields = [schema.fields[column] for column in get_series_columns(schema)]
        self._series_names = get_series_names(schema)
        self._input_series_count = count_input_series(schema)
        bin_counts, alert_counts = np.array(reference.counts, np.float64), np.array(reference.alert_counts, np.float64)
        row_counts = bin_counts[:, 0].sum(axis=1)
        self.slot_count = WEEK_HOURS if len(row_counts) == DAY_HOURS else len(row_counts)
        self._weekly = WeeklyPattern(reference.weekly, MIN_REFERENCE_ROWS) if reference.weekly else None
        # Row i of this 0/1 matrix selects the hours that are pooled as the reference for hour i.
        pools = np.array([_select_neighbouring_hours(hour, row_counts) for hour in range(len(row_counts))], np.float64)
        self._pooled_row_counts = pools @ row_counts
        self._bin_fractions = np.tensordot(pools, bin_counts, 1) / self._pooled_row_counts[:, None, None]
        self._alert_rates = pools @ alert_counts / self._pooled_row_counts
        self._overall_alert_rate = float(alert_counts.sum() / row_counts.sum())

    def detect_drift(
        self, counts: Integers, events_by_slot: Integers, alert_count: int, warm_by_slot: Integers | None = None
    ) -> DriftResult:
        """Test a set of events for drift.

        `counts` holds the number of events by series and bin, and `events_by_slot` the number in each slot.
        `alert_count` is the number of warm alerts at the model's default threshold. `warm_by_slot` holds the number
        of warm events in each slot, and is needed only if there are cold events and several slots have events.
        """
        event_count = int(events_by_slot.sum())
        if event_count < MIN_EVENTS:
            return DriftResult(event_count)
        if warm_by_slot is None:
            warm_count = int(counts[-1].sum())
            warm_by_slot = events_by_slot.clip(max=warm_count)
        series_drifts = self._test_series(counts, events_by_slot, range(self._input_series_count))
        alert_rate = None
        if warm_by_slot.sum() >= MIN_EVENTS:
            series_drifts += self._test_series(counts, warm_by_slot, range(self._input_series_count, len(counts)))
            alert_rate = self._detect_alert_rate_drift(alert_count, warm_by_slot)
        series_drifts.sort(key=lambda series: (not series.drifting, -series.psi))
        return DriftResult(event_count, series_drifts, alert_rate)

    def _test_series(self, counts: Integers, events_by_slot: Integers, indices: range) -> list[SeriesDrift]:
        """Test the series at `indices`, each of which counts exactly the events of `events_by_slot`."""
        event_count = int(events_by_slot.sum())
        expected_fractions, reference_sizes = self._compute_expected_fractions(counts, events_by_slot)
        psi, limit = _compute_psi(counts / event_count, event_count, expected_fractions, reference_sizes[:, None, None])
        closest_shifts = psi.argmin(axis=0)
        series_drifts = []
        for index in indices:
            shift, is_field = closest_shifts[index], index < len(self._fields)
            is_category = is_field and self._fields[index].kind == "category"
            series_drifts.append(
                SeriesDrift(
                    name=self._series_names[index],
                    is_field=is_field,
                    psi=round(float(psi[shift, index]), 4),
                    limit=round(float(limit[shift, index]), 4),
                    drifting=bool(psi[shift, index] > limit[shift, index]),
                    gaps=float(counts[index, MISSING_BIN] / event_count),
                    usual_gaps=float(expected_fractions[0, index, MISSING_BIN]),
                    unseen=float(counts[index, UNSEEN_BIN] / event_count) if is_category else None,
                )
            )
        return series_drifts

    def find_missing_fields(self, counts: Integers, events_by_slot: Integers) -> list[MissingField]:
        """Return the optional input fields that are missing too often in the events, given as for `detect_drift`."""
        event_count = int(events_by_slot.sum())
        expected_fractions, reference_sizes = self._compute_expected_fractions(counts, events_by_slot)
        missing_fields = []
        for index, field in enumerate(self._fields[: self._input_series_count]):
            missing_count, training_rates = int(counts[index, MISSING_BIN]), expected_fractions[:, index, MISSING_BIN]
            if field.optional and is_missing_too_often(
                missing_count, event_count, float(training_rates.max()), float(reference_sizes.min())
            ):
                missing_fields.append(MissingField(field.name, event_count, missing_count, float(training_rates[0])))
        return missing_fields

    def find_weekly_series(self, week_counts: Integers) -> list[int]:
        """Return the indices of the series in which a part of the week differs from the same hours of all days.

        `week_counts` holds the training rows by slot, series and bin.
        """
        is_weekly = np.zeros(len(self._series_names), np.bool_)
        for block_hours in WEEKLY_BLOCK_HOURS:
            for start in range(0, WEEK_HOURS, block_hours):
                block = slice(start, start + block_hours)
                rows_by_slot = np.zeros(WEEK_HOURS, np.int64)
                rows_by_slot[block] = week_counts[block, 0].sum(axis=1)
                if row_count := int(rows_by_slot.sum()):
                    counts = week_counts[block].sum(axis=0)
                    expected_fractions, sizes = self._compute_expected_fractions(counts, rows_by_slot)
                    psi, limit = _compute_psi(counts / row_count, row_count, expected_fractions[0], sizes[:1])
                    is_weekly |= psi > limit - PSI_LIMIT + WEEKLY_PSI_LIMIT
        return list(map(int, np.flatnonzero(is_weekly)))

    def _compute_expected_fractions(self, counts: Integers, events_by_slot: Integers) -> tuple[Floats, Floats]:
        """Return the expected fractions by shift, series and bin, and the effective reference size of each shift.

        Daylight saving time and an incomplete hour shift the daily pattern by up to an hour, so there are three
        references: unshifted, and shifted each way.
        """
        event_count = events_by_slot.sum()
        shifted_weights = [np.roll(self._get_hour_weights(events_by_slot), hours) for hours in (0, -1, 1)]
        fractions = np.array([np.tensordot(weights, self._bin_fractions, 1) for weights in shifted_weights])
        if self._weekly:
            fractions = self._weekly.adjust_fractions(fractions, counts / event_count, events_by_slot / event_count)
        return fractions, np.array([1 / (weights**2 / self._pooled_row_counts).sum() for weights in shifted_weights])

    def _get_hour_weights(self, events_by_slot: Integers) -> Floats:
        events_by_hour = sum_by_hour(events_by_slot) if self.slot_count == WEEK_HOURS else events_by_slot
        return events_by_hour / int(events_by_hour.sum())

    def _detect_alert_rate_drift(self, alert_count: int, events_by_slot: Integers) -> AlertRateDrift:
        event_count = int(events_by_slot.sum())
        expected_rate = float(self._get_hour_weights(events_by_slot) @ self._alert_rates)
        # Fraud occurs in bursts, so the training rate of one hour is noisy. The range also covers the overall rate.
        rates = [expected_rate, self._overall_alert_rate]
        if self._weekly:
            rates += self._weekly.estimate_alert_rates(events_by_slot / event_count)
        max_count = max(rates) * event_count * ALERT_RATE_FACTOR
        min_count = min(rates) * event_count / ALERT_RATE_FACTOR
        is_in_range = min_count - 4 * math.sqrt(min_count) <= alert_count <= max_count + 4 * math.sqrt(max_count) + 4
        return AlertRateDrift(alert_count / event_count, expected_rate, not is_in_range)


def _select_neighbouring_hours(hour: int, row_counts: Floats) -> list[bool]:
    """Return a mask of the hours nearest to `hour` whose `row_counts` total at least `MIN_REFERENCE_ROWS`."""
    distances = np.abs(np.arange(len(row_counts)) - hour)
    distances = np.minimum(distances, len(row_counts) - distances)
    radius = next((radius for radius in range(12) if row_counts[distances <= radius].sum() >= MIN_REFERENCE_ROWS), 12)
    return list(distances <= radius)


def _compute_psi(
    observed_fractions: Floats, event_count: int, expected_fractions: Floats, reference_sizes: Floats
) -> tuple[Floats, Floats]:
    """Return the PSI over the last axis, and the limit above which it counts as drift.

    `event_count` and `reference_sizes` are the effective sample sizes of the observed and expected fractions.
    """
    is_occupied = (observed_fractions > 0) | (expected_fractions > 0)
    # Adding half a row to each bin keeps the logarithms finite.
    observed, expected = observed_fractions + 0.5 / event_count, expected_fractions + 0.5 / reference_sizes
    psi = ((observed - expected) * np.log(observed / expected)).sum(axis=-1, where=is_occupied)
    # For samples of sizes n and m from one population, PSI is distributed as χ² × (1/n + 1/m). The tail bound on χ² is
    # that of Laurent and Massart.
    degrees_of_freedom, tail_exponent = is_occupied.sum(axis=-1) - 1, -math.log(FALSE_POSITIVE_RATE)
    chi_squared_bound = degrees_of_freedom + 2 * np.sqrt(degrees_of_freedom * tail_exponent) + 2 * tail_exponent
    return psi, PSI_LIMIT + chi_squared_bound * (1 / event_count + 1 / reference_sizes[..., 0])
