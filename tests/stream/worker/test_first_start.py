"""A consumer group's first start on a topic that already has records."""

import time

import pytest

from fraudline.stream.kafka.clients import KafkaCluster
from fraudline.stream.kafka.replay_marker import build_replay_headers
from fraudline.stream.kafka.topics import ensure_topics

SIX_DAYS_SECONDS = 6 * 86_400


@pytest.fixture
def send_with_age(live):
    ensure_topics(KafkaCluster(live.settings), "transactions")

    def send(events, age_seconds, **options):
        live.send_records(events, timestamp=int((time.time() - age_seconds) * 1000), partition=3, **options)

    return send


def test_old_live_records_require_a_start_mode_and_earliest_scores_them(
    live, send_with_age, synthetic_model, synthetic_events
):
    send_with_age(synthetic_events[:5], SIX_DAYS_SECONDS, headers=build_replay_headers("run"))
    send_with_age(synthetic_events[5:10], SIX_DAYS_SECONDS)
    error = live.run_command("detect", "--model", synthetic_model, "--port", 0, fails=True).stderr
    assert all(text in error for text in ("144.0 hours old", "--start earliest", "--start latest"))
    live.start_worker(synthetic_model, "--start", "earliest")
    assert live.wait_until_processed(10).scored == 10


def test_latest_skips_existing_records_only_on_the_first_start(live, send_with_age, synthetic_model, synthetic_events):
    send_with_age(synthetic_events[:10], SIX_DAYS_SECONDS)
    assert live.start_worker(synthetic_model, "--start", "latest").stop() == 0
    send_with_age(synthetic_events[10:13], SIX_DAYS_SECONDS)
    live.start_worker(synthetic_model, "--start", "latest")
    assert live.wait_until_processed(3).scored == 3


def test_recent_and_replayed_records_need_no_start_mode(live, send_with_age, synthetic_model, synthetic_events):
    send_with_age(synthetic_events[:5], SIX_DAYS_SECONDS, headers=build_replay_headers("run"))
    send_with_age(synthetic_events[5:10], 3000)
    live.start_worker(synthetic_model)
    assert live.wait_until_processed(10).scored == 10
