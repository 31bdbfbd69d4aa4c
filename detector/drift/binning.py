"""Counting rows in drift bins, and choosing the bin edges at training time."""

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from ..arrays import Floats, Floats32, Integers, Mask
from ..features.transforms import transform_values
from ..jit import compile_kernel
from ..schema import HOUR, Schema
from .detection import BIN_COUNT, MISSING_BIN, DriftDetector, DriftReference, count_input_series, get_series_columns
from .weekly import DAY_HOURS, WEEK_HOURS, WeeklyReference, sum_by_hour

# These edges are fixed because the deciles of the probability would all be near 0, far below any useful threshold.
PROBABILITY_EDGES = (0.01, 0.03, 0.1, 0.25, 0.5, 0.75)
_BLOCK_ROW_COUNT = 128


class Binner:
    """Counts rows of `schema` in the bins of each series. `edges` holds the ascending bin edges of each series."""

    def __init__(self, schema: Schema, edges: tuple[tuple[float, ...], ...]) -> None:
        self._schema = schema
        self._columns = np.array(get_series_columns(schema), np.uint32)
        self._input_series_count = count_input_series(schema)
        self._edges = np.full((len(edges), BIN_COUNT), np.inf)
        for padded_edges, series_edges in zip(self._edges, edges, strict=True):
            padded_edges[: len(series_edges)] = series_edges

    def count_bins(
        self,
        values: Floats,
        probability: Floats,
        error: Floats32,
        slot_indices: Integers,
        slot_count: int,
        is_cold: Mask | None = None,
    ) -> Integers:
        """Return the number of rows by slot, series and bin.

        `values`, `probability` and the reconstruction `error` describe the same rows. `slot_indices` assigns each row
        to one of `slot_count` slots. The rows in `is_cold` are counted only in the series of the input fields.
        """
        if is_cold is not None and is_cold.any():
            split_counts = self.count_bins(
                values, probability, error, slot_indices + slot_count * is_cold, 2 * slot_count
            )
            counts, input_series = split_counts[:slot_count], slice(self._input_series_count)
            counts[:, input_series] += split_counts[slot_count:, input_series]
            return counts
        counts = np.zeros((slot_count, len(self._edges), BIN_COUNT), np.int64)
        _count_bins(transform_values(self._schema, values), self._columns, self._edges, slot_indices, counts, 0)
        outputs = np.stack([probability, error], 1)
        _count_bins(outputs, np.arange(2, dtype=np.uint32), self._edges, slot_indices, counts, len(self._columns))
        return counts


@compile_kernel
def _count_bins(
    rows: Floats,
    columns: NDArray[np.uint32],
    edges: Floats,
    slot_indices: Integers,
    counts: Integers,
    first_series: int,
) -> None:
    """Add the `columns` of `rows` to `counts`, as consecutive series that start at index `first_series`.

    One column of one block of rows is processed at a time, so that the comparisons with each edge are vectorized.
    """
    values, bin_indices = np.empty(_BLOCK_ROW_COUNT), np.empty(_BLOCK_ROW_COUNT, np.uint64)
    for start in range(0, len(rows), _BLOCK_ROW_COUNT):
        stop = start + _BLOCK_ROW_COUNT
        block, block_slots = rows[start:stop], slot_indices[start:stop]
        for index in range(len(columns)):
            series, column = np.uint64(first_series + index), columns[index]
            for row in range(len(block)):
                values[row] = block[row, column]
            # NaN is not greater than any edge, so a missing value remains in MISSING_BIN.
            for row in range(len(block)):
                bin_indices[row] = 0 if values[row] == values[row] else MISSING_BIN
            for edge in edges[series]:
                if edge < np.inf:
                    for row in range(len(block)):
                        bin_indices[row] += np.uint64(edge < values[row])
            for row in range(len(block)):
                counts[np.uint64(block_slots[row]), series, bin_indices[row]] += 1


def get_hour_slots(schema: Schema, values: Floats) -> tuple[Integers, int]:
    """Return the `DriftDetector` slot of each row of `values`, and the number of slots.

    The slot is the UTC hour of the week. If `schema` has no time field, there is a single slot.
    """
    if schema.time_column is None:
        return np.zeros(len(values), np.int64), 1
    return (np.nan_to_num(values[:, schema.time_column]) // HOUR % WEEK_HOURS).astype(np.int64), WEEK_HOURS


def fit_drift_reference(
    schema: Schema, values: Floats, probability: Floats, error: Floats32, threshold: float
) -> DriftReference:
    """Choose bin edges from the training rows in `values`, and count those rows and their alerts at `threshold`.

    `probability` must be out-of-sample, as it is in production. `error` is the reconstruction error of each row.
    """
    transformed_values = transform_values(schema, values)
    field_edges = (
        _choose_field_edges(transformed_values[:, column], len(schema.fields[column].categories))
        for column in get_series_columns(schema)
    )
    edges = (*field_edges, PROBABILITY_EDGES, _choose_field_edges(error.astype(np.float64), category_count=0))
    slot_indices, slot_count = get_hour_slots(schema, values)
    counts = Binner(schema, edges).count_bins(values, probability, error, slot_indices, slot_count)
    alert_counts = np.bincount(slot_indices[probability > threshold], minlength=slot_count)
    if schema.time_column is None:
        return DriftReference(edges, counts.tolist(), alert_counts.tolist())
    reference = DriftReference(edges, sum_by_hour(counts).tolist(), sum_by_hour(alert_counts).tolist())
    if np.ptp(values[:, schema.time_column]) <= DAY_HOURS * HOUR:
        return reference
    series_indices = DriftDetector(schema, reference).find_weekly_series(counts)
    weekly = WeeklyReference(
        row_counts=counts[:, 0].sum(axis=1).tolist(),
        alert_counts=alert_counts.tolist(),
        series_indices=series_indices,
        counts=[counts[:, index].tolist() for index in series_indices],
    )
    return replace(reference, weekly=weekly)


def _choose_field_edges(values: Floats, category_count: int) -> tuple[float, ...]:
    """Return edges between the category codes, or at the deciles of `values` if `category_count` is 0."""
    if category_count:
        return tuple(code - 0.5 for code in range(min(category_count, MISSING_BIN - 1)))
    sorted_values = np.sort(values[~np.isnan(values)])
    if not len(sorted_values):
        return ()
    deciles, repeat_counts = np.unique(sorted_values[len(sorted_values) * np.arange(1, 10) // 10], return_counts=True)
    # A value that spans several deciles gets its own bin. Otherwise, a field that nearly always equals its maximum
    # would have a single bin.
    return tuple(np.union1d(deciles, np.nextafter(deciles[repeat_counts > 1], -np.inf)).tolist())
