"""The history that a table holds: its transactions by card, and the times at which its frauds were reported."""

from dataclasses import dataclass, replace

import msgspec
import numpy as np
import polars as pl

from ...detector.arrays import Floats, Integers, Mask
from ...detector.history.card_store import CardStore
from ...detector.history.events import NEVER, TICKS_PER_SECOND, CardEvents, FraudReports, to_ticks, to_units
from ...detector.history.features import HistoryFeatures
from ...detector.history.fraud_index import FraudIndex
from ...detector.history.keys import MISSING_KEY, KeyHasher, compute_fingerprints
from ...detector.history_spec import HistorySpec
from ...detector.schema import DAY, Field
from ..inference.field_parser import parse_column
from .label_times import read_label_times
from .selection import RowSelector

CHUNK_ROWS = 1 << 16


@dataclass(frozen=True)
class TableHistory:
    """Rows of a table, sorted by time and then by position. They include those before the selected days."""

    key_names: list[str]
    key_texts: list[pl.Series]  # the card, then each entity, in clear
    ids: pl.Series
    times: Integers  # in ticks
    amounts: Integers  # in units
    reported_at: Integers  # in ticks; `NEVER` unless the row is a fraud
    dataset_rows: Integers  # each row's index in the dataset, or -1 if it is not selected
    has_own_id: Mask | None = None  # set for a load; the other ids are generated, and no live event has them

    def build_events(self, hasher: KeyHasher) -> CardEvents:
        """Return the rows as events, with their keys hashed by `hasher`."""
        keys = np.column_stack([hash_column(texts, hasher) for texts in self.key_texts])
        return CardEvents(keys, self.times, self.amounts, compute_fingerprints(self.ids.to_list()))

    def list_fraud_rows(self) -> Integers:
        """Return the rows of the frauds. An id that is repeated counts once, as a label does."""
        rows = np.flatnonzero(self.reported_at != NEVER)
        return rows.compress(self.ids.gather(rows).is_first_distinct().to_numpy())

    def compute_features(self, features: HistoryFeatures) -> Floats:
        """Return `features` for each row of the dataset."""
        events, fraud_rows = self.build_events(KeyHasher()), self.list_fraud_rows()
        reports = FraudReports(events.keys[fraud_rows], self.reported_at[fraud_rows], np.full(len(fraud_rows), NEVER))
        store, frauds = CardStore(len(self.key_names) - 1), FraudIndex(reports)
        values = np.empty((int(self.dataset_rows.max()) + 1, features.feature_count))
        first_selected = int((self.dataset_rows >= 0).argmax())
        store.add_events(events.select_rows(slice(first_selected)))
        for start in range(first_selected, len(events), CHUNK_ROWS):
            chunk = slice(start, start + CHUNK_ROWS)
            chunk_values, _ = features.add_events(store, frauds, events.select_rows(chunk), self.key_names)
            rows = self.dataset_rows[chunk]
            values[rows[rows >= 0]] = chunk_values[rows >= 0]
        return values

    def find_start_seconds(self, longest_seconds: float) -> float:
        """Return when the history begins. A few rows far before the others, such as with a wrong date, do not count."""
        leading_times = self.times[: len(self.times) // 100 + 2] / TICKS_PER_SECOND
        holes = np.flatnonzero(np.diff(leading_times) > min(longest_seconds, DAY))
        return float(leading_times[holes[-1] + 1 if len(holes) else 0])

    def find_unreported_frauds(self, seconds: float) -> Integers:
        """Return the dataset's rows of the frauds that are first reported at or after the time `seconds`."""
        rows: Integers = self.dataset_rows[
            (self.reported_at != NEVER) & (self.reported_at >= seconds * TICKS_PER_SECOND)
        ]
        return rows.compress(rows >= 0)

    def compute_median_delay(self) -> float:
        """Return the median number of seconds from a fraud to its report, among those that have a report time."""
        is_reported = self.reported_at != NEVER
        delays = self.reported_at[is_reported] - self.times[is_reported]
        return float(np.median(delays) / TICKS_PER_SECOND)

    def select_dataset_rows(self, is_kept: Mask) -> TableHistory:
        """Return the history of the dataset that has only its rows in `is_kept`."""
        new_rows = np.append(np.where(is_kept, is_kept.cumsum() - 1, -1), -1)
        return replace(self, dataset_rows=new_rows[self.dataset_rows])


@dataclass(frozen=True)
class HistoryColumns:
    """The parsed columns of a whole table, from which `select_history` takes rows."""

    spec: HistorySpec
    key_texts: list[pl.Series]
    ids: pl.Series
    times: Floats
    amounts: Floats
    label_times: Floats  # NaN where there is none
    is_fraud: Mask
    is_usable: Mask  # has a valid time and amount, and is not after the requested days
    has_own_id: Mask | None = None

    def select_history(self, selected_mask: Mask) -> TableHistory:
        """Return the history of the dataset that has the rows in `selected_mask`."""
        rows = np.flatnonzero(self.is_usable)
        times = to_ticks(self.times[rows])
        order = times.argsort(kind="stable")
        rows, times = rows[order], times[order]
        delay = np.nan if self.spec.label_delay is None else self.spec.label_delay
        reported_at = np.where(np.isnan(self.label_times[rows]), self.times[rows] + delay, self.label_times[rows])
        is_reported = self.is_fraud[rows] & ~np.isnan(reported_at)
        # A fraud is never known to its own transaction, even with a delay of 0 or a label time that is only a date.
        reported_ticks = np.maximum(to_ticks(np.where(is_reported, reported_at, 0)), times + 1)
        return TableHistory(
            key_names=self.spec.key_names,
            key_texts=[texts.gather(rows) for texts in self.key_texts],
            ids=self.ids.gather(rows),
            times=times,
            amounts=to_units(self.amounts[rows]),
            reported_at=np.where(is_reported, reported_ticks, NEVER),
            dataset_rows=np.where(selected_mask, selected_mask.cumsum() - 1, -1)[rows],
            has_own_id=None if self.has_own_id is None else self.has_own_id[rows],
        )


def read_history_columns(
    selector: RowSelector, spec: HistorySpec, amount: tuple[str, Field] | None, ids: pl.Series, is_fraud: Mask
) -> HistoryColumns:
    """Parse the columns of `spec` in the table of `selector`, and add to it the invalid rows that would give history.

    `amount` is the amount's column and field. `ids` and `is_fraud` cover the whole table.
    """
    table, times = selector.table, selector.times
    assert times is not None
    is_usable = selector.valid_mask & (times <= times[selector.requested_mask].max())
    amounts = np.full(len(table), np.nan)
    if amount:
        column_name, field = amount
        previous_bad_mask, selector.bad_rows.mask = selector.bad_rows.mask, np.zeros(len(table), np.bool_)
        amounts = parse_column(
            table, column_name, msgspec.structs.replace(field, optional=True), is_usable, selector.bad_rows
        )
        is_usable = is_usable & ~selector.bad_rows.mask
        selector.bad_rows.mask = selector.bad_rows.mask | previous_bad_mask
    label_times = read_label_times(selector, spec.label_time, ids, is_usable & is_fraud)
    key_texts = [table.get_text(name) for name in spec.key_names]
    return HistoryColumns(spec, key_texts, ids, times, amounts, label_times, is_fraud, is_usable)


def hash_column(texts: pl.Series, hasher: KeyHasher) -> Integers:
    """Return the key of each of `texts`, hashing each distinct one once."""
    distinct_texts = texts.unique().drop_nulls()
    keys = pl.Series(hasher.hash_values(distinct_texts.to_list()))
    return texts.replace_strict(distinct_texts, keys, default=MISSING_KEY, return_dtype=pl.Int64).to_numpy()
