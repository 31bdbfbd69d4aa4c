"""Converts a fetched batch to everything that must be committed for it. It makes no network request."""

import itertools
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from confluent_kafka import Message

from ...detector.arrays import Floats, Mask
from ...detector.model.model import Model, Scores
from ...detector.pipeline import ScoredRows, ScoringPipeline
from ...detector.serialization.factory import create_deserializer
from ...detector.serialization.payload_path import ROOT_PATH, wrap_payloads
from ..kafka.producer import Record
from ..kafka.replay_marker import list_replay_runs
from ..metrics.ledger import CAUSE_PREFIX, MetricsDelta
from ..metrics.window_counter import WindowCounter
from ..operations.dead_letters import build_dead_letter
from ..settings import Settings
from .alert_builder import AlertBuilder
from .alert_history import AlertHistory
from .batches import BatchResults, DeserializedBatch, FetchedBatch
from .history_keeper import HistoryKeeper
from .shadow import ShadowScorer

EVENTS_PER_WEIGHT_UNIT = 16  # the counters of this many events use no more memory than one alert


class BatchProcessor:
    """Deserializes on the fetcher's thread and scores on the agent's.

    Deserialization holds the GIL and scoring mostly releases it, so the two overlap. With a `history`, a redelivered
    event raises no second alert.
    """

    def __init__(
        self,
        settings: Settings,
        model: Model,
        carried_names: Sequence[str],
        shadow: ShadowScorer | None,
        history: AlertHistory | None,
        max_dead_letter_bytes: int,
    ) -> None:
        self._settings = settings
        self._model = model
        self._shadow = shadow
        self._history = history
        self._max_dead_letter_bytes = max_dead_letter_bytes
        self._pipeline = ScoringPipeline(model)
        self._alert_builder = AlertBuilder(settings, self._pipeline, carried_names)
        self._window_counter = WindowCounter(model)
        context_names = [*self._alert_builder.context_names, *(shadow.context_names if shadow else ())]
        context_names += model.schema.history.key_names if model.schema.history else ()
        self._deserializer = create_deserializer(model.schema, context_names, payload_path=settings.payload_path)

    def warm_up(self) -> None:
        """Load the compiled kernels. Call this before joining the group, so that no partition waits for them."""
        self._deserializer.deserialize(wrap_payloads([b"{}"], self._settings.payload_path or ROOT_PATH))
        scores = self._pipeline.warm_up().scores
        self._window_counter.count_windows(self._model.scaler.typical_values[None], scores, np.zeros(1), [None])

    def deserialize_batch(self, fetched: FetchedBatch, keeper: HistoryKeeper | None = None) -> DeserializedBatch:
        """Deserialize the values and the replay markers of `fetched`, and add them to the history of `keeper`."""
        events = self._deserializer.deserialize(list(map(Message.value, fetched.messages)))
        replay_runs = list_replay_runs(fetched.messages)
        if keeper is None or not fetched.messages:
            return DeserializedBatch(fetched, events, replay_runs)
        history = keeper.add_batch(fetched, replay_runs, events)
        has_every_record = len(events.values) == len(fetched.messages)
        features = history.features if has_every_record else history.features[list(events.record_indices)]
        return DeserializedBatch(
            fetched, replace(events, values=np.hstack([events.values, features])), replay_runs, history
        )

    def process_batch(self, batch: DeserializedBatch, override: float | None) -> BatchResults:
        """Score `batch`, and return its output records, metrics and offsets.

        The threshold is `override`, or the model's default if that is None.
        """
        threshold = self._model.threshold if override is None else override
        fetched = batch.fetched
        results = BatchResults(fetched.epoch, fetched.offsets, fetched.is_full)
        results.metrics.totals["lost"] = fetched.lost_count
        if not fetched.messages:
            return results
        scored = self._pipeline.score_rows(batch.events.values, threshold)
        fingerprints, is_duplicate = self._find_duplicates(batch, scored.decisions.is_alert)
        results.records += self._build_alerts(batch, scored, threshold, fingerprints, is_duplicate)
        results.records += self._build_dead_letters(batch)
        results.changelog = batch.history.changelog if batch.history else {}
        results.metrics.merge(self._count_metrics(batch, scored, is_duplicate, override))
        results.weight += len(results.records) + len(fetched.messages) // EVENTS_PER_WEIGHT_UNIT
        results.first_produced_at = _get_timestamp(fetched.messages[0])
        return results

    def _find_duplicates(self, batch: DeserializedBatch, is_alert: Mask) -> tuple[dict[int, bytes], Mask]:
        """Return the fingerprints of the live alerts that have an id, by row, and the rows that repeat an alert."""
        is_duplicate = np.zeros(len(is_alert), np.bool_)
        if self._history is None:
            return {}, is_duplicate
        events = batch.events
        live_rows = [
            row for row in np.flatnonzero(is_alert).tolist() if batch.replay_runs[events.record_indices[row]] is None
        ]
        rows = list(itertools.compress(live_rows, events.ids.get_values(live_rows)))
        fingerprints = dict(zip(rows, events.fingerprints.get_values(rows), strict=True))
        for row, fingerprint in fingerprints.items():
            source = self._alert_builder.build_source(batch, row)
            is_duplicate[row] = not self._history.register_alert(fingerprint, source)
        return fingerprints, is_duplicate

    def _build_alerts(
        self,
        batch: DeserializedBatch,
        scored: ScoredRows,
        threshold: float,
        fingerprints: dict[int, bytes],
        is_duplicate: Mask,
    ) -> Iterator[Record]:
        row_indices = np.flatnonzero((scored.decisions.is_alert & ~is_duplicate) | scored.decisions.is_anomaly)
        if (recovery := batch.fetched.epoch.recovery).published_positions:
            messages = [batch.fetched.messages[batch.events.record_indices[row]] for row in row_indices.tolist()]
            row_indices = row_indices[np.flatnonzero([not recovery.is_published(message) for message in messages])]
        return self._alert_builder.build_records(batch, scored, threshold, row_indices, fingerprints)

    def _build_dead_letters(self, batch: DeserializedBatch) -> Iterator[Record]:
        epoch = batch.fetched.epoch
        for index, error in batch.events.rejected.items():
            if not epoch.recovery.is_published(message := batch.fetched.messages[index]):
                yield build_dead_letter(self._settings, message, epoch.topic_id, error, self._max_dead_letter_bytes)

    def _count_metrics(
        self, batch: DeserializedBatch, scored: ScoredRows, is_duplicate: Mask, override: float | None
    ) -> MetricsDelta:
        events, scores, decisions = batch.events, scored.scores, scored.decisions
        is_uncounted = batch.fetched.epoch.recovery.select_uncounted(batch.fetched.messages)
        has_every_record = is_uncounted.all() and len(events.values) == len(is_uncounted)
        rows = slice(None) if has_every_record else is_uncounted[np.array(events.record_indices, np.int64)]
        is_alert, values = decisions.is_alert[rows], events.values[rows]

        causes = [CAUSE_PREFIX + error.cause for index, error in events.rejected.items() if is_uncounted[index]]
        totals = Counter(causes)
        totals["dead_letters"] = len(causes)
        totals["skipped"] = int(np.count_nonzero(is_uncounted)) - len(values) - len(causes)
        totals["duplicates"] = int(np.count_nonzero(is_duplicate[rows]))
        totals["anomalies"] = int(np.count_nonzero(decisions.is_anomaly[rows]))
        totals["scored"] = totals[f"model:{self._model.id}:scored"] = len(values)
        alert_count = int(np.count_nonzero(is_alert)) - totals["duplicates"]
        totals["alerts"] = totals[f"model:{self._model.id}:alerts"] = alert_count
        if batch.history:
            totals["late_events"] = int(np.count_nonzero(batch.history.is_late & is_uncounted))
        if self._shadow:
            features = batch.history.shadow_features if batch.history else None
            totals.update(self._shadow.compare_alerts(events, decisions.is_alert, rows, override, features))

        replay_runs = batch.replay_runs
        if not has_every_record:
            replay_runs = [replay_runs[index] for index in events.record_indices if is_uncounted[index]]
        selected_scores = Scores(scores.probability[rows], scores.error[rows], scores.anomaly[rows])
        times = self._get_event_times(batch)[rows]
        is_cold = None
        if batch.history and self._model.schema.history:
            is_cold = batch.history.is_cold
            is_cold = is_cold if has_every_record else is_cold[np.array(events.record_indices, np.int64)][rows]
        windows = self._window_counter.count_windows(values, selected_scores, times, replay_runs, is_cold)
        return MetricsDelta(totals, windows)

    def _get_event_times(self, batch: DeserializedBatch) -> Floats:
        """Return each row's time field, or its record's timestamp if the schema has no time."""
        time_column = self._model.schema.time_column
        if time_column is None:
            return np.array([_get_timestamp(batch.fetched.messages[index]) for index in batch.events.record_indices])
        return batch.events.values[:, time_column]


def _get_timestamp(message: Message) -> float:
    """Return the timestamp of `message` in Unix seconds, or the current time if it has none."""
    milliseconds = message.timestamp()[1]
    return milliseconds / 1000 if milliseconds > 0 else time.time()
