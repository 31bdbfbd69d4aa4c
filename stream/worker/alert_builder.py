"""Builds the Kafka records of alerts and anomalies."""

import math
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime

import msgspec

from ...detector.arrays import Integers
from ...detector.decisions.alert import Alert, AlertSecondOpinion, AlertSource
from ...detector.model.sensitive_fields import redact_ids
from ...detector.pipeline import ScoredRows, ScoringPipeline
from ...detector.privacy.card_numbers import contains_card_number, is_card_number
from ..kafka.consumer import get_position
from ..kafka.producer import ANY_PARTITION, Headers, Record
from ..settings import Settings
from .alert_history import FINGERPRINT_HEADER
from .batches import DeserializedBatch


class AlertBuilder:
    """Copies the event fields in `carried_names` to each alert. The deserializer must capture `context_names`."""

    def __init__(self, settings: Settings, pipeline: ScoringPipeline, carried_names: Sequence[str]) -> None:
        self._pipeline = pipeline
        self._carried_names = carried_names
        self._input_topic = settings.get_topic_name("transactions")
        self._alerts_topic = settings.get_topic_name("alerts")
        self._anomalies_topic = settings.get_topic_name("anomalies")
        self._time_name = pipeline.model.schema.time_name
        self.context_names = [*carried_names, *([self._time_name] if self._time_name else [])]

    def build_records(
        self,
        batch: DeserializedBatch,
        scored: ScoredRows,
        threshold: float,
        row_indices: Integers,
        fingerprints: Mapping[int, bytes],
    ) -> Iterator[Record]:
        """Yield the alert or anomaly of each of `row_indices`. A row in `fingerprints` gets its own as a header."""
        if not len(row_indices):
            return
        model, events, rows = self._pipeline.model, batch.events, row_indices.tolist()
        values = events.values[row_indices]
        amount_column = model.schema.amount_column
        amounts = [math.nan] * len(rows) if amount_column is None else values[:, amount_column].tolist()
        ids = redact_ids(model.schema, events.ids.get_values(rows))
        context = {name: events.context[name].get_values(rows) for name in self.context_names}
        probabilities = scored.scores.probability[row_indices].tolist()
        priorities = scored.decisions.get_priorities(row_indices)
        second_opinions = self._build_second_opinions(scored, row_indices)
        scored_at = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        for index, reasons in enumerate(self._pipeline.explain_rows(values)):
            source, record_index = self.build_source(batch, rows[index]), events.record_indices[rows[index]]
            alert = Alert(
                id=ids[index] or f"{source.topic}-{source.partition}-{source.offset}",
                time=_redact_time(context[self._time_name][index]) if self._time_name else None,
                amount=None if is_card_number(amounts[index]) else amounts[index],  # NaN becomes null
                probability=probabilities[index],
                threshold=threshold,
                priority=priorities[index],
                second_opinion=second_opinions[index],
                reasons=reasons,
                model=model.id,
                scored_at=scored_at,
                replayed=batch.replay_runs[record_index] is not None,
                context={name: context[name][index] for name in self._carried_names},
                source=source,
                history=batch.history.describe_record(record_index) if batch.history else msgspec.UNSET,
            )
            topic = self._anomalies_topic if alert.priority == "low" else self._alerts_topic
            fingerprint = fingerprints.get(rows[index])
            headers: Headers | None = [(FINGERPRINT_HEADER, fingerprint)] if fingerprint else None
            yield topic, msgspec.json.encode(alert), alert.id, ANY_PARTITION, headers

    def build_source(self, batch: DeserializedBatch, row_index: int) -> AlertSource:
        """Return the position of the input record of `row_index`."""
        message = batch.fetched.messages[batch.events.record_indices[row_index]]
        return AlertSource(self._input_topic, *get_position(message), batch.fetched.epoch.topic_id)

    def _build_second_opinions(self, scored: ScoredRows, row_indices: Integers) -> list[AlertSecondOpinion]:
        scores = scored.scores.anomaly[row_indices]
        percentiles = self._pipeline.model.manifest.opinion.get_percentiles(scores)
        agrees = scored.decisions.second_opinion_agrees[row_indices]
        return list(map(AlertSecondOpinion, scores.tolist(), percentiles.tolist(), agrees.tolist(), strict=True))


def _redact_time(raw_time: msgspec.Raw) -> msgspec.Raw | None:
    """Return None for a card number, which can be a valid time in microseconds."""
    text = bytes(raw_time).decode()
    return None if ":" not in text and contains_card_number(text) else raw_time
