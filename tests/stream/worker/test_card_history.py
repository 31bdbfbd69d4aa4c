"""History in real workers, on synthetic card traffic. The expected probabilities are those of `score`."""

import csv
import io
import json
from dataclasses import replace
from datetime import datetime, timedelta

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import NewPartitions

from fraudline.stream.kafka.clients import KafkaCluster
from fraudline.stream.kafka.topics import HISTORY_TOPICS, ensure_topics, fetch_topic_config
from tests.support.processes import build_environment
from tests.support.waiting import wait_until

LABEL_DELAY = timedelta(days=2)
THRESHOLD = 0.002  # so that many rows alert
ROW_COUNT = 4000


@pytest.fixture(scope="module")
def rows(cards_csv):
    with cards_csv.open() as file:
        return list(csv.DictReader(file))[:ROW_COUNT]


@pytest.fixture(scope="module")
def expected_probabilities(cli, cards_csv, cards_model):
    scores = csv.DictReader(io.StringIO(cli("score", cards_csv, "--model", cards_model).stdout))
    return {row["id"]: float(row["probability"]) for row in list(scores)[:ROW_COUNT]}


def build_label(row, **fields):
    reported_at = (datetime.fromisoformat(row["time"]) + LABEL_DELAY).isoformat()
    keys = {"card": row["card"], "merchant": row["merchant"]}
    return {"id": row["transaction_id"], "fraud": True, "reported_at": reported_at} | keys | fields


def prepare_namespace(live, rows):
    ensure_topics(KafkaCluster(live.settings), "transactions", "labels")
    live.redis.set(live.keys.threshold, THRESHOLD)
    live.send_records([build_label(row) for row in rows if row["is_fraud"] == "1"], "labels")


def send_rows(live, rows, key_name="card", first_timestamp_ms=None):
    producer = Producer({"bootstrap.servers": live.settings.kafka})
    for index, row in enumerate(rows):
        event = {name: value for name, value in row.items() if name != "is_fraud"} | {"amount": float(row["amount"])}
        timestamp_ms = first_timestamp_ms + index if first_timestamp_ms else 0
        producer.produce(
            live.settings.get_topic_name("transactions"), json.dumps(event), row[key_name], timestamp=timestamp_ms
        )
    assert producer.flush(60) == 0


def assert_alerts_equal_score(live, rows, expected_probabilities):
    ids = {row["transaction_id"] for row in rows}
    alerts = [alert for alert in live.read_json("alerts") if alert["id"] in ids]
    expected = {key: value for key, value in expected_probabilities.items() if key in ids and value > THRESHOLD}
    actual = {alert["id"]: alert["probability"] for alert in alerts}
    assert sorted(key for key in ids if abs(actual.get(key, 0) - expected.get(key, 0)) > 1e-8)[:20] == []
    assert len(alerts) == len(expected) > len(rows) / 50
    return alerts


def wait_for_worker_entries(live, condition, description):
    return wait_until(lambda: (workers := live.read_status().workers) and condition(workers) and workers, description)


def test_backlog_on_another_key_gives_the_probabilities_of_score(live, cards_model, rows, expected_probabilities):
    prepare_namespace(live, rows)
    start_ms = int(datetime.now().astimezone().timestamp() * 1000) - 60_000
    padded_rows = [row | {"padding": "x" * 1500} for row in rows]  # so that partitions are fetched one at a time
    send_rows(live, padded_rows[:3000], "transaction_id", start_ms)
    worker = live.start_worker(cards_model)
    live.wait_until_processed(3000)
    assert "History is cold" in worker.output

    with KafkaCluster(live.settings).admin() as admin:
        topic = live.settings.get_topic_name("transactions")
        admin.create_partitions([NewPartitions(topic, 15)])[topic].result()
    wait_for_worker_entries(live, lambda workers: len(workers[0].partitions) == 15, "the added partitions")
    send_rows(live, padded_rows[2900:])  # the first 100 are redelivered
    event = {"transaction_id": "unreadable-card", "time": rows[-1]["time"], "channel": "store", "amount": 1}
    live.send_records([json.dumps(event).removesuffix("}") + ', "card": ' + "1" * 5000 + "}"])
    live.wait_until_processed(ROW_COUNT + 101)

    alerts = assert_alerts_equal_score(live, rows, expected_probabilities)
    cold_days = {alert["time"][:10] for alert in alerts if alert["history"]["cold"]}
    assert (min(cold_days), max(cold_days)) == ("2024-03-01", "2024-03-07")
    wait_for_worker_entries(live, lambda workers: workers[0].history.events == ROW_COUNT, "each event to count once")
    records = live.read_records("history")
    assert records
    assert not any(b"card-" in record.value() or b"merchant-" in record.value() for record in records)
    for name, days in zip(HISTORY_TOPICS, (8, 10), strict=True):
        assert fetch_topic_config(KafkaCluster(live.settings), name)["retention.ms"] == str(days * 86_400_000)


def test_history_survives_rollouts_in_both_directions(
    live, cli, cards_model, stateless_cards_model, rows, expected_probabilities
):
    prepare_namespace(live, rows)
    stateless_worker = live.start_worker(stateless_cards_model)
    history_worker = live.start_worker(cards_model)
    wait_for_worker_entries(live, lambda workers: sorted(len(w.partitions) for w in workers) == [0, 12], "one active")
    send_rows(live, rows[:1500])
    live.wait_until_processed(1500)
    assert history_worker.stop() == 0
    send_rows(live, rows[1500:3000])
    live.wait_until_processed(3000)

    live.start_worker(cards_model, "--shadow", cards_model)
    assert stateless_worker.stop() == 0
    send_rows(live, rows[3000:])
    status = live.wait_until_processed(ROW_COUNT)
    assert_alerts_equal_score(live, rows[3000:], expected_probabilities)
    shadow = status.shadows[0]
    assert (shadow.scored, shadow.only_live, shadow.only_shadow) == (1000, 0, 0)

    for hash_key, message in ((None, "FRAUDLINE_HASH_KEY is not set"), ("another key", "was stored with")):
        environment = build_environment(replace(live.settings, hash_key=hash_key))
        assert message in cli("detect", "--model", stateless_cards_model, env=environment, fails=True).stderr
