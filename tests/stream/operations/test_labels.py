"""Sending, joining and exporting labels, against real services."""

import csv
import json
from pathlib import Path

import jsonschema
from confluent_kafka import OFFSET_END, TopicPartition

from fraudline.detector.schema import DAY
from fraudline.stream.kafka.clients import KafkaCluster
from fraudline.stream.kafka.replay_marker import build_replay_headers
from fraudline.stream.kafka.topics import ensure_topics

LABEL_SCHEMA = json.loads((Path(__file__).parents[3] / "docs" / "schemas" / "label.json").read_text())


def test_early_late_duplicate_and_corrected_labels_are_each_counted_once(
    live, synthetic_model, synthetic_events, tmp_path
):
    def send_labels(*lines):
        (tmp_path / "labels.csv").write_text("\n".join(["id,fraud", *lines]))
        live.run_command("labels", tmp_path / "labels.csv")

    send_labels("early,true", "007,yes", "=cmd(),1")
    live.redis.set(live.keys.threshold, "0")
    live.start_worker(synthetic_model)
    live.send_records(synthetic_events[0] | {"id": event_id} for event_id in ("early", "007", "7", "unlabelled"))
    live.wait_until_processed(4)
    send_labels("007,false")
    live.send_records([{"id": 7, "fraud": True}, {"id": "early", "fraud": True}, b"{", {"id": "x"}], topic="labels")

    assert json.loads(live.run_command("status", "--json").stdout)["labels"] == {
        "precision": 2 / 3,
        "frauds_caught": 2,
        "false_alarms": 1,
        "frauds_without_alert": 1,
        "alerts_have_expired": False,
        "unlabelled_alerts": 1,
        "unreadable_labels": 2,
    }
    live.run_command("labels", "--export", tmp_path / "latest.csv")
    assert (tmp_path / "latest.csv").read_text() == "id,fraud\n007,false\n7,true\n'=cmd(),true\nearly,true\n"


def test_replayed_labels_give_exact_outcomes_and_are_not_stored_in_redis(live, synthetic_csv, synthetic_model):
    live.start_worker(synthetic_model)
    live.run_command("replay", synthetic_csv, "--day", 2, "--labels-after", "30d")
    with synthetic_csv.open() as file:
        rows = {f"synthetic-{row_number}": row for row_number, row in enumerate(csv.DictReader(file), 1)}
    expected_labels = {row_id: row["Class"] == "1" for row_id, row in rows.items() if float(row["Time"]) >= DAY}
    outcomes = live.wait_until_processed(len(expected_labels)).labels

    labels = live.read_json("labels")
    assert {label["id"]: label["fraud"] for label in labels} == expected_labels
    jsonschema.validate(labels[0], LABEL_SCHEMA)
    alert_labels = [expected_labels[alert["id"]] for alert in live.read_json("alerts")]
    assert (outcomes.frauds_caught, outcomes.false_alarms) == (alert_labels.count(True), alert_labels.count(False))
    assert outcomes.frauds_without_alert == sum(expected_labels.values()) - sum(alert_labels)
    assert outcomes.unlabelled_alerts == 0
    assert len(live.redis.keys(live.keys.all_keys_pattern)) < 50


def test_export_keeps_previously_exported_labels_that_kafka_has_deleted(live, tmp_path):
    def send_and_export_labels(lines):
        (tmp_path / "new.csv").write_text(f"id,fraud\n{lines}")
        live.run_command("labels", tmp_path / "new.csv", "--partitions", 1)
        live.run_command("labels", "--export", tmp_path / "all.csv")

    send_and_export_labels("old,true\ncorrected,true\n")
    partition_end = TopicPartition(live.settings.get_topic_name("labels"), 0, OFFSET_END)
    with KafkaCluster(live.settings).admin() as admin:
        (future,) = admin.delete_records([partition_end]).values()
        future.result()
    send_and_export_labels("new,true\ncorrected,false\n")
    assert (tmp_path / "all.csv").read_text() == "id,fraud\ncorrected,false\nnew,true\nold,true\n"


def test_replays_count_in_precision_only_until_there_is_a_live_alert(live):
    def send_alerts(*ids, replayed):
        live.send_records([{"id": alert_id, "probability": 0.9, "replayed": replayed} for alert_id in ids], "alerts")

    def send_labels(labels, **options):
        live.send_records([{"id": key, "fraud": is_fraud} for key, is_fraud in labels.items()], "labels", **options)

    def read_outcomes():
        outcomes = live.read_status().labels
        return outcomes.frauds_caught, outcomes.false_alarms, outcomes.frauds_without_alert

    ensure_topics(KafkaCluster(live.settings), "alerts", "labels")
    send_alerts("old-1", "old-2", "old-3", replayed=True)
    send_labels({"old-1": True, "old-2": False, "old-missed": True}, headers=build_replay_headers("run"))
    send_labels({"old-3": True})
    assert read_outcomes() == (2, 1, 1)
    send_alerts("new-1", replayed=False)
    send_labels({"new-1": True, "new-missed": True})
    assert read_outcomes() == (1, 0, 1)
