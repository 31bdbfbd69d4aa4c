"""The batch processing that all streaming peers share: decode, score, and encode the alerts and anomalies.

A peer computes the second opinion too. It computes no reasons or drift counters, assumes valid records, and delivers
at least once. Its batch size and garbage collector settings match the worker's.
"""

import gc
import struct
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import starmap
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import astuple

from .scoring import Scorer, load_onnx_forest

PRODUCER_PROPERTIES = {"linger.ms": 0, "compression.type": "lz4"}
BATCH_TIMEOUT_SECONDS = 0.05  # short, so that a backlog's final partial batch is not delayed


class PeerConfig(msgspec.Struct):
    """A peer's only command-line argument, encoded as JSON."""

    bootstrap_servers: str
    namespace: str
    group_id: str
    model_directory: str
    thread_setting: str
    batch_size: int
    consumer_properties: dict[str, Any]  # the worker's librdkafka settings


class _EventId(msgspec.Struct):
    id: str


class ScoringJob:
    """Loads the model that the PeerConfig in `sys.argv[1]` names, and tunes the garbage collector."""

    def __init__(self) -> None:
        self.config = config = msgspec.json.decode(sys.argv[1], type=PeerConfig)
        self.input_topic = f"{config.namespace}.transactions"
        self._alerts_topic = f"{config.namespace}.alerts"
        self._anomalies_topic = f"{config.namespace}.anomalies"
        model_directory = Path(config.model_directory)
        self._scorer = Scorer(model_directory, partial(load_onnx_forest, model_directory, config.thread_setting))
        field_names = self._scorer.field_names
        event_type = msgspec.defstruct("Event", [(name, float) for name in field_names], gc=False)
        self.decode_event = msgspec.json.Decoder(event_type).decode
        self._pack_row = struct.Struct(f"{len(field_names)}d").pack
        gc.freeze()
        gc.set_threshold(200_000)

    def process_batch(self, records: Sequence[Any]) -> Iterator[tuple[str, bytes, bytes]]:
        """Score the JSON `records`, and yield the topic, key and value of each alert or anomaly."""
        scorer = self._scorer
        packed_rows = b"".join(starmap(self._pack_row, map(astuple, map(self.decode_event, records))))
        values = np.frombuffer(packed_rows).reshape(len(records), -1)
        probabilities, anomaly_scores = scorer.score_rows(values)
        is_alert = probabilities > scorer.threshold
        for row in np.flatnonzero(is_alert | (anomaly_scores > scorer.anomaly_threshold)).tolist():
            event_id = msgspec.json.decode(records[row], type=_EventId).id
            has_agreement = bool(anomaly_scores[row] > scorer.agreement_threshold)
            alert = {
                "id": event_id,
                "time": values[row, scorer.time_column].item(),
                "amount": values[row, scorer.amount_column].item(),
                "probability": probabilities[row].item(),
                "threshold": scorer.threshold,
                "priority": ("high" if has_agreement else "normal") if is_alert[row] else "low",
                "second_opinion": {"score": anomaly_scores[row].item(), "agrees": has_agreement},
            }
            topic = self._alerts_topic if is_alert[row] else self._anomalies_topic
            yield topic, event_id.encode(), msgspec.json.encode(alert)
