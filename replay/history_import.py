"""Selects and hashes the part of a table's history that workers need."""

import time
from dataclasses import dataclass, replace

import numpy as np

from ..detector.arrays import Integers, Mask
from ..detector.errors import InputError
from ..detector.history.card_store import CardStore
from ..detector.history.events import TICKS_PER_SECOND, CardEvents
from ..detector.history.keys import MISSING_KEY, NO_FINGERPRINT, KeyHasher, compute_fingerprints
from ..offline.datasets.events import EventHistory
from ..offline.datasets.history import TableHistory, hash_column
from ..stream.kafka.clients import KafkaCluster
from ..stream.kafka.embedded import EmbeddedBrokerAdapter, get_broker_adapter
from ..stream.state.changelog import ImportedFrauds
from ..stream.state.history_state import CLOCK_SAMPLE_COUNT
from ..stream.state.imports import send_import
from ..stream.state.mode import HistoryMode

MAX_EMBEDDED_BYTES = 5_000_000  # beyond this, that broker drops a partition's oldest records without an error


@dataclass(frozen=True)
class HistoryImport:
    """Hashed events and frauds, whose key columns are `key_names`."""

    key_names: list[str]
    events: CardEvents
    frauds: ImportedFrauds
    cardless_count: int  # the rows without a card, which give no card history

    def send_to_workers(self, cluster: KafkaCluster, mode: HistoryMode, replay_run: str | None = None) -> None:
        """Call `send_import`. Raise `InputError` if `cluster` is the embedded broker, and would drop part of it."""
        byte_count = (len(self.events) + len(self.frauds.ids)) * (20 + 8 * len(self.key_names))
        if byte_count > MAX_EMBEDDED_BYTES and isinstance(get_broker_adapter(cluster), EmbeddedBrokerAdapter):
            raise InputError(
                f"The history has {len(self.events):,} transactions in {byte_count / 1e6:.1f} MB, and the embedded "
                f"broker holds {MAX_EMBEDDED_BYTES / 1e6:g} MB of it. Use real Kafka, as `fraudline services` runs it."
            )
        send_import(cluster, mode, self.key_names, self.events, self.frauds, replay_run)


def select_live_import(history: TableHistory, hasher: KeyHasher, retention_seconds: float) -> HistoryImport:
    """Return the events and the frauds of `history` that a worker with `retention_seconds` would keep."""
    # As in a worker, the current time is a median, so that a row with an absurd time does not expire the others.
    current_time = min(np.median(history.times[-CLOCK_SAMPLE_COUNT:]), time.time() * TICKS_PER_SECOND)
    cutoff_time = int(current_time - retention_seconds * TICKS_PER_SECOND)
    return _build_import(history, hasher, history.times > cutoff_time, cutoff_time)


def select_replay_import(history: EventHistory, hasher: KeyHasher, sent_count: int) -> HistoryImport:
    """Return what a replay needs besides its events, of which it has already sent `sent_count`.

    A worker counts an event that it has imported once, and evaluates it at its imported position. So the import has
    the sent events, which the worker may have released. It also has every row of a card that has a row which is no
    event, such as a skipped one, among its events, which preserves their order.
    """
    assert history.schema.history
    table, positions = history.table, history.positions
    start, end = positions[min(sent_count, len(positions) - 1)], positions[-1] + 1
    cutoff_time = int(table.times[positions[0]] - history.schema.history.longest_seconds * TICKS_PER_SECOND) - 1
    row_mask = np.arange(len(table.times)) < start
    if len(omitted_rows := np.setdiff1d(np.arange(start, end), positions, assume_unique=True)):
        cards = hash_column(table.key_texts[0][:end], hasher)
        row_mask[:end] |= np.isin(cards, cards[omitted_rows])
    return _build_import(table, hasher, row_mask & (table.times > cutoff_time), cutoff_time)


def _build_import(history: TableHistory, hasher: KeyHasher, row_mask: Mask, cutoff_time: int) -> HistoryImport:
    """Hash the rows in `row_mask`, and the frauds of any row that were reported after `cutoff_time`."""
    rows, fraud_rows = np.flatnonzero(row_mask), history.list_fraud_rows()
    fraud_rows = fraud_rows[history.reported_at[fraud_rows] > cutoff_time]
    fingerprints = compute_fingerprints(history.ids.gather(rows).to_list())
    events = CardEvents(_hash_keys(history, hasher, rows), history.times[rows], history.amounts[rows], fingerprints)
    if history.has_own_id is not None and not (has_own_id := history.has_own_id[rows]).all():
        # Number these rows as a worker numbers events without an id, so that a row that it has scored counts once.
        events.fingerprints[~has_own_id] = NO_FINGERPRINT
        events = replace(events, fingerprints=CardStore(len(history.key_names) - 1).add_events(events).fingerprints)
    fraud_ids = hasher.hash_values(history.ids.gather(fraud_rows).to_list())
    frauds = ImportedFrauds(_hash_keys(history, hasher, fraud_rows), fraud_ids, history.reported_at[fraud_rows])
    has_card = events.keys[:, 0] != MISSING_KEY
    return HistoryImport(history.key_names, events.select_rows(has_card), frauds, int(np.count_nonzero(~has_card)))


def _hash_keys(history: TableHistory, hasher: KeyHasher, rows: Integers) -> Integers:
    return np.column_stack([hash_column(texts.gather(rows), hasher) for texts in history.key_texts])
