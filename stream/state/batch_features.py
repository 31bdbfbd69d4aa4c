"""Adds a batch of records to the history, and computes their features. It makes no network request."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from confluent_kafka import Message

from ...detector.arrays import Floats, Integers, Mask
from ...detector.decisions.alert import AlertCardHistory
from ...detector.history.event_reader import CardEventReader
from ...detector.history.events import CardEvents
from ...detector.history.features import HistoryFeatures
from ...detector.history.keys import KeyHasher, build_key_hashes
from ...detector.schema import Schema
from ...detector.serialization.base import Deserializer, EventBatch
from .changelog import Layout
from .history_state import HistoryState, Timeline


@dataclass(frozen=True, slots=True)
class HistoryBatch:
    """What history adds to a batch. Each array has a row per record."""

    key_names: Sequence[str]
    hash_key: str  # the fingerprint of the secret
    keys: Integers
    features: Floats  # the history fields of the live model
    shadow_features: Floats | None
    is_cold: Mask  # the live model's windows were still filling
    is_late: Mask
    changelog: dict[Layout, bytes]

    def describe_record(self, index: int) -> AlertCardHistory:
        """Return the `history` of the alert for the record at `index`."""
        hashes = build_key_hashes(self.hash_key, self.key_names, self.keys[index].tolist())
        return AlertCardHistory(bool(self.is_cold[index]), hashes)


class BatchFeaturizer:
    """Computes the features of the models with `live_schema` and `shadow_schema`, either of which may have none."""

    def __init__(
        self,
        state: HistoryState,
        hasher: KeyHasher,
        live_schema: Schema,
        shadow_schema: Schema | None,
        create_deserializer: Callable[[Schema, Sequence[str]], Deserializer],
    ) -> None:
        self._state = state
        self._hasher = hasher
        self._live_spec = live_schema.history
        self._live = HistoryFeatures.from_schema(live_schema)
        self._shadow = HistoryFeatures.from_schema(shadow_schema) if shadow_schema else None
        self._key_names = state.mode.key_names
        # The live model's own fields accept every event that it scores.
        schema = (state.mode.extend(live_schema) if live_schema.history else state.mode).schema
        has_same_inputs = live_schema.history and (live_schema.amount_column is None) == (schema.amount_column is None)
        self._reusable_schema = live_schema if has_same_inputs else None
        self._reader = CardEventReader(schema, self._key_names, hasher, create_deserializer)

    def warm_up(self) -> None:
        """Load the compiled kernels, on a timeline of their own."""
        timeline = HistoryState(self._state.mode).live
        ones = np.ones(1, np.int64)
        events = CardEvents(np.ones((1, len(self._key_names)), np.int64), ones, ones, ones.astype(np.int32))
        for features in filter(None, (self._live, self._shadow)):
            features.add_events(timeline.cards, timeline.frauds.index, events, self._key_names)
        timeline.cards.add_events(events)
        timeline.cards.remove_events(events)

    def add_batch(
        self, messages: Sequence[Message], replay_runs: Sequence[str | None], live_events: EventBatch
    ) -> HistoryBatch:
        """Add `messages`, each to the timeline of its replay run.

        `live_events` is the live model's batch of them.
        """
        events, record_indices = self._reader.read_events(
            list(map(Message.value, messages)),
            (self._reusable_schema, live_events) if self._reusable_schema else None,
        )
        record_count = len(messages)
        batch = HistoryBatch(
            self._key_names,
            self._hasher.fingerprint,
            keys=np.zeros((record_count, len(self._key_names)), np.int64),
            features=np.full((record_count, self._live.feature_count if self._live else 0), np.nan),
            shadow_features=np.full((record_count, self._shadow.feature_count), np.nan) if self._shadow else None,
            is_cold=np.zeros(record_count, np.bool_),
            is_late=np.zeros(record_count, np.bool_),
            changelog={},
        )
        batch.keys[record_indices] = events.keys
        partitions = np.fromiter(map(Message.partition, messages), np.int64, record_count)[record_indices]
        record_times = np.array([timestamp for _, timestamp in map(Message.timestamp, messages)])[record_indices]
        order = _merge_partitions(events.times, record_times, partitions)
        for replay_run, rows in _group_by_run(order, record_indices, replay_runs):
            self._add_events(batch, replay_run, events.select_rows(rows), record_indices[rows])
        return batch

    def _add_events(self, batch: HistoryBatch, replay_run: str | None, events: CardEvents, indices: Integers) -> None:
        timeline = self._state.get_timeline(replay_run)
        cards, frauds = timeline.cards, timeline.frauds.index
        if self._live:
            batch.features[indices], statistics = self._live.add_events(cards, frauds, events, self._key_names)
        else:
            statistics = timeline.cards.add_events(events, [self._state.mode.longest_seconds])
        batch.is_late[indices] = statistics.is_late
        events = replace(events, fingerprints=statistics.fingerprints)
        batch.changelog.update(self._state.record_scored(replay_run, events.select_rows(statistics.is_stored)))
        batch.is_cold[indices] = events.times < self.find_warm_time(timeline)
        if self._shadow and batch.shadow_features is not None:
            # Every event is now a duplicate, which is evaluated at its stored position.
            batch.shadow_features[indices], _ = self._shadow.add_events(cards, frauds, events, self._key_names)

    def find_warm_time(self, timeline: Timeline) -> int:
        """Return the time, in ticks, from which the live model's windows in `timeline` are full."""
        spec = self._live_spec
        return (
            timeline.coverage.find_warm_time(spec.key_names, spec.longest_seconds) if spec else np.iinfo(np.int64).min
        )


def _merge_partitions(event_times: Integers, record_times: Integers, partitions: Integers) -> Integers:
    """Return the order that merges the partitions by event time, then record time, and keeps the order within each."""
    sort_keys = np.stack([record_times, event_times])
    for partition in np.unique(partitions):
        rows = np.flatnonzero(partitions == partition)
        # Limiting each time by the next keeps one absurd time from delaying the rest of its partition.
        sort_keys[:, rows[:-1]] = np.minimum(sort_keys[:, rows[:-1]], sort_keys[:, rows[1:]])
        sort_keys[:, rows] = np.maximum.accumulate(sort_keys[:, rows], axis=1)
    return np.lexsort(sort_keys)


def _group_by_run(
    rows: Integers, record_indices: Integers, replay_runs: Sequence[str | None]
) -> Iterator[tuple[str | None, Integers]]:
    distinct_runs = set(replay_runs)
    for run in distinct_runs:
        if len(distinct_runs) == 1:
            yield run, rows
        else:
            yield run, rows[np.array([other == run for other in replay_runs])[record_indices[rows]]]
