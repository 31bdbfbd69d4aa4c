"""Drift detection on CCFD, and window retention, through a real worker."""

import numpy as np
import polars as pl
import pytest

from fraudline.detector.schema import HOUR
from fraudline.stream.metrics.window_index import (
    MAX_DENSE_WINDOWS,
    MAX_SPARSE_WINDOWS,
    IndexEntry,
    select_retained_windows,
)
from fraudline.stream.metrics.windows import WindowReader
from fraudline.stream.redis.client import RedisClient
from fraudline.stream.redis.worker_registry import WorkerRegistry


def create_window_reader(live):
    redis = RedisClient(live.settings)
    return WindowReader(redis, WorkerRegistry(redis).get_model_metadata(live.read_status().drift.model))


def list_window_keys(live):
    return list(live.redis.scan_iter(f"{live.settings.namespace}:drift:*"))


def read_event_counts_by_hour(live):
    return {int(key.rpartition(":")[2]): int(live.redis.hget(key, "events")) for key in list_window_keys(live)}


@pytest.fixture(scope="module")
def model_and_holdout(cli, ccfd, tmp_path_factory):
    """A model trained on a random half of day 1, and the rows of the other half."""
    directory = tmp_path_factory.mktemp("holdout")
    first_day = pl.read_csv(ccfd, schema_overrides={"Time": pl.Float64}).filter(pl.col("Time") < 24 * HOUR)
    is_training = np.random.default_rng(0).random(len(first_day)) < 0.5
    first_day.filter(is_training).write_parquet(directory / "training.parquet")
    cli("train", directory / "training.parquet", "--out", directory / "model")
    return directory / "model", first_day.filter(~is_training)


def test_holdout_rows_do_not_drift_until_a_field_is_corrupted(live, model_and_holdout, tmp_path):
    model, holdout_rows = model_and_holdout
    event_time = pl.col("Time")
    corrupted_rows = holdout_rows.filter(event_time < 18 * HOUR).with_columns(
        Amount=pl.when(event_time >= 10.5 * HOUR).then(pl.col("Amount") * 100).otherwise("Amount"),
        V7=pl.when(event_time >= 14.5 * HOUR).then(0.1).otherwise("V7"),
        Time=event_time + 24 * HOUR,
    )
    pl.concat([holdout_rows, corrupted_rows]).write_parquet(tmp_path / "rows.parquet")
    worker = live.start_worker(model)
    live.run_command("replay", tmp_path / "rows.parquet")
    status = live.wait_until_processed(len(holdout_rows) + len(corrupted_rows))

    reader = create_window_reader(live)
    drift_by_hour = [reader.detect_drift(window) for window in reader.read_windows(range(42))]
    assert all(drift.has_enough_data for drift in drift_by_hour)
    assert sum(not drift.drifting_series for drift in drift_by_hour[:24]) >= 0.95 * 24
    assert [drift.drifting_fields for drift in drift_by_hour[24:34]] == [[]] * 10
    assert all("Amount" in drift.drifting_fields for drift in drift_by_hour[35:])
    assert ["V7" in drift_by_hour[hour].drifting_fields for hour in (37, 39)] == [False, True]

    assert sorted(status.drift.fields) == ["Amount", "V7"]
    assert "Drift in" in live.run_command("status", "--check", fails=True).stdout
    worker.wait_for(lambda: 'fraudline_drifting{field="V7"} 1' in worker.get("/metrics")[1], "the drift metric")
    assert worker.output.count("V7") == 1


def test_late_events_count_in_their_window_and_invalid_times_evict_no_window(live, synthetic_model, synthetic_events):
    live.start_worker(synthetic_model)
    events = synthetic_events[::3]
    live.send_records(reversed(events))
    live.wait_until_processed(len(events))
    hours, counts = np.unique([event["Time"] // HOUR for event in events], return_counts=True)
    expected_counts = dict(zip(hours.tolist(), counts.tolist(), strict=True))
    assert read_event_counts_by_hour(live) == expected_counts

    invalid_times = [3e38, -3e38, -1, *np.random.default_rng(0).uniform(1e7, 9e10, 2000)]
    live.send_records([*(events[0] | {"Time": event_time} for event_time in invalid_times), events[0]])
    status = live.wait_until_processed(len(events) + len(invalid_times) + 1)
    expected_counts[24] += 1
    retained_counts = read_event_counts_by_hour(live)
    assert {hour: retained_counts.get(hour) for hour in expected_counts} == expected_counts
    assert len(retained_counts) <= len(expected_counts) + MAX_SPARSE_WINDOWS
    assert status.drift.window.startswith("day 2,")
    assert all(live.redis.ttl(key) > 0 for key in list_window_keys(live))


def test_burst_with_an_incorrect_date_is_excluded_from_recent_traffic(live, synthetic_model, synthetic_events):
    live.start_worker(synthetic_model)
    burst = [synthetic_events[0] | {"Time": 9e8}] * 120
    live.send_records([*synthetic_events, *burst])
    assert live.wait_until_processed(len(synthetic_events) + len(burst)).drift.window.startswith("day 2,")
    assert create_window_reader(live).read_recent_traffic().event_count == len(synthetic_events)


def test_newly_updated_window_evicts_a_backfilled_window_of_a_later_hour():
    backfill = {hour: IndexEntry(500, updated_at=1000) for hour in range(9000, 9000 + MAX_DENSE_WINDOWS)}
    retained_index = select_retained_windows(backfill | {5: IndexEntry(500, updated_at=1001)})
    assert 5 in retained_index
    assert len(retained_index) == MAX_DENSE_WINDOWS
