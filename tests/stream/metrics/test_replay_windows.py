"""The separation of each replay run's windows from those of live traffic and of other runs."""

import json
import time

import numpy as np
import pytest

from fraudline.detector.drift.detection import get_series_names
from fraudline.detector.model.storage import load_model
from fraudline.detector.schema import HOUR
from fraudline.stream.kafka.clients import KafkaCluster
from fraudline.stream.kafka.topics import ensure_topics
from fraudline.stream.metrics.ledger import MetricsDelta
from fraudline.stream.metrics.window_counter import WindowCounter
from fraudline.stream.metrics.window_index import (
    CONCURRENT_RUN_SECONDS,
    LIVE_PRECEDENCE_SECONDS,
    MAX_DENSE_WINDOWS,
    MAX_REPLAY_RUNS,
    MIN_DENSE_WINDOW_EVENTS,
    MIN_LIVE_EVENTS,
    IndexEntry,
    read_window_indexes,
    select_reported_run,
)
from fraudline.stream.redis.client import RedisClient


@pytest.fixture(scope="module")
def model(synthetic_model):
    return load_model(synthetic_model)


def count_windows(model, event_times, replay_runs):
    """Count one event for each of `event_times`. Its field values depend only on its time."""
    event_times = np.asarray(event_times, np.float64)
    values = model.scaler.typical_values + np.sin(event_times)[:, None].astype(model.scaler.typical_values.dtype)
    return WindowCounter(model).count_windows(values, model.score(values), event_times, replay_runs)


def encode_windows(model, windows):
    series_names = tuple(get_series_names(model.schema))
    return list(MetricsDelta(windows=windows).encode_entries(int(time.time()), model.id, series_names, {}))


def test_mixed_batch_has_the_counts_of_each_run_alone(model):
    event_times, runs = np.arange(300) * 60, [None, "first", "second"]
    expected_windows = {}
    for index, run in enumerate(runs):
        expected_windows |= count_windows(model, event_times[index::3], [run] * 100)
    np.testing.assert_equal(count_windows(model, event_times, runs * 100), expected_windows)
    assert len(expected_windows) == 15


def test_only_replay_entries_name_a_run(model):
    live_entry, replay_entry, _ = map(json.loads, encode_windows(model, count_windows(model, [0, 0], [None, "first"])))
    assert live_entry.keys() == {"type", "at", "model", "series", "windows"}
    assert replay_entry == live_entry | {"replay_run": "first"}


def test_runs_are_bounded_and_evict_no_live_window(live, model):
    def aggregate_windows(hour_count, run):
        event_times = np.arange(hour_count).repeat(MIN_DENSE_WINDOW_EVENTS) * HOUR
        live.send_records(encode_windows(model, count_windows(model, event_times, [run] * len(event_times))), "ledger")
        live.read_status()

    def read_hashes(pattern):
        return {key: live.redis.hgetall(key) for key in live.redis.scan_iter(f"{live.settings.namespace}:{pattern}")}

    ensure_topics(KafkaCluster(live.settings), "ledger")
    aggregate_windows(3, None)
    live_hashes = read_hashes("drift:*")
    assert len(live_hashes) == 3

    aggregate_windows(MAX_DENSE_WINDOWS + 5, "long")
    assert len(read_hashes("replay:drift:*")) == MAX_DENSE_WINDOWS
    runs = [f"run{index}" for index in range(MAX_REPLAY_RUNS + 2)]
    for run in runs:
        aggregate_windows(2, run)
    assert list(read_window_indexes(RedisClient(live.settings), model.id)) == [None, *runs[2:]]
    assert len(read_hashes("replay:drift:*")) == 2 * MAX_REPLAY_RUNS
    assert all(live.redis.ttl(key) > 0 for key in live.redis.scan_iter(f"{live.settings.namespace}:replay:*"))
    assert read_hashes("drift:*") == live_hashes


@pytest.mark.parametrize(
    ("entries_by_run", "expected_run"),
    [
        pytest.param({}, None, id="no-traffic"),
        pytest.param({None: (1, 0)}, None, id="only-live"),
        pytest.param({None: (MIN_LIVE_EVENTS, 0), "a": (9999, HOUR)}, None, id="recent-live"),
        pytest.param({None: (MIN_LIVE_EVENTS - 1, HOUR), "a": (9999, 0)}, "a", id="a-few-live-events"),
        pytest.param({None: (9999, 0), "a": (1, LIVE_PRECEDENCE_SECONDS)}, "a", id="old-live"),
        pytest.param({"a": (1, 1), "b": (1, 0)}, "b", id="concurrent-runs"),
        pytest.param({"a": (1, CONCURRENT_RUN_SECONDS), "b": (1, 0)}, "a", id="resumed-run"),
    ],
)
def test_live_traffic_is_reported_before_the_latest_run(entries_by_run, expected_run):
    assert select_reported_run({run: {0: IndexEntry(*entry)} for run, entry in entries_by_run.items()}) == expected_run
