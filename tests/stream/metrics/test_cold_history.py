"""The drift counters of events whose history windows are still filling, on synthetic card traffic."""

import json
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from confluent_kafka import Message

from fraudline.detector.drift.detection import DriftDetector, get_series_names
from fraudline.detector.model.storage import load_model
from fraudline.stream.metrics.counters import Window, get_counter_names
from fraudline.stream.settings import Settings
from fraudline.stream.state.batch_features import HistoryBatch
from fraudline.stream.worker.assignment import AssignmentEpoch
from fraudline.stream.worker.batches import FetchedBatch
from fraudline.stream.worker.processor import BatchProcessor

EVENT_COUNT = 400
INVALID_RECORD_COUNT = 10  # they come first, so that record indices differ from row indices
INPUT_SERIES = ["channel", "amount"]


def count_window(model, cards_csv, cold_count):
    """Process events whose history features are all 50, the first `cold_count` as cold, and return their window."""
    events = pl.read_csv(cards_csv).head(EVENT_COUNT).with_columns(time=pl.lit("2024-03-01T15:00:00Z")).to_dicts()
    records = [b"invalid"] * INVALID_RECORD_COUNT + [json.dumps(event).encode() for event in events]
    history = HistoryBatch(
        key_names=["card"],
        hash_key="",
        keys=np.zeros((len(records), 1), np.int64),
        features=np.full((len(records), len(model.schema.get_columns("history"))), 50.0),
        shadow_features=None,
        is_cold=np.arange(len(records)) < INVALID_RECORD_COUNT + cold_count,
        is_late=np.zeros(len(records), np.bool_),
        changelog={},
    )
    messages = [Message(partition=0, offset=offset, value=record) for offset, record in enumerate(records)]
    fetched = FetchedBatch(AssignmentEpoch(None, "topic-id"), messages, {0: len(records)}, lost_count=0)
    processor = BatchProcessor(Settings(), model, (), None, None, 1 << 20)
    batch = processor.deserialize_batch(fetched, SimpleNamespace(add_batch=lambda *_: history))
    ((window_id, counts),) = processor.process_batch(batch, 1).metrics.windows.items()
    counters = np.zeros(len(get_counter_names(tuple(get_series_names(model.schema)))), np.int64)
    counters[counts.indices] = counts.counts
    is_alert = model.score(batch.events.values).probability > model.threshold
    return Window(window_id.hour, counters), is_alert


@pytest.mark.parametrize("cold_count", [0, 250, 350, EVENT_COUNT])
def test_cold_events_count_only_as_traffic_and_input_fields(cards_model, cards_csv, cold_count):
    model, warm_count = load_model(cards_model, scoring_only=True), EVENT_COUNT - cold_count
    window, is_alert = count_window(model, cards_csv, cold_count)
    names = get_series_names(model.schema)
    assert window.is_valid
    expected_counts = [EVENT_COUNT if name in INPUT_SERIES else warm_count for name in names]
    assert window.series_counts.sum(axis=1).tolist() == expected_counts
    assert is_alert.any()
    assert window.alert_count == is_alert[cold_count:].sum()

    detector = DriftDetector(model.schema, model.manifest.drift)
    events_by_slot = EVENT_COUNT * (np.arange(detector.slot_count) == window.hour % detector.slot_count)
    drift = detector.detect_drift(window.series_counts, events_by_slot, window.alert_count)
    has_warm_sample = warm_count >= 100
    assert {series.name for series in drift.series} == set(names if has_warm_sample else INPUT_SERIES)
    assert ("card_count_1h" in drift.drifting_series) == (drift.alert_rate is not None) == has_warm_sample
    assert set(drift.drifting_series).isdisjoint(INPUT_SERIES)
