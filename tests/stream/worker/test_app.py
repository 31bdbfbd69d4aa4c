"""A worker on real Kafka and Redis publishes the alerts that `score` computes."""

import json
from pathlib import Path

import jsonschema

from fraudline.detector.model.storage import load_model
from fraudline.stream.kafka.clients import KafkaCluster
from fraudline.stream.kafka.topics import describe_topic

ALERT_SCHEMA = json.loads((Path(__file__).parents[3] / "docs" / "schemas" / "alert.json").read_text())


def get_probabilities_by_id(alerts):
    by_id = {alert["id"]: alert["probability"] for alert in alerts}
    assert len(by_id) == len(alerts)
    return by_id


def test_day_2_of_ccfd_gives_exactly_the_alerts_of_score(live, ccfd, ccfd_model):
    live.run_command("replay", ccfd, "--day", 2)  # before any worker has created the group
    worker = live.start_worker(ccfd_model)
    live.wait_until_processed(140_021)

    status = json.loads(live.run_command("status", "--json").stdout)
    alerts, anomalies = live.read_json("alerts"), live.read_json("anomalies")
    assert get_probabilities_by_id(alerts) == live.score_alerts_offline(ccfd, "--model", ccfd_model, "--day", 2)
    assert (status["scored"], status["dead_letters"], status["alerts"]) == (140_021, 0, len(alerts))
    assert status["threshold"] == load_model(ccfd_model).threshold
    assert {"V1", "V3"} <= set(status["drift"]["fields"])
    assert all(alert["probability"] > alert["threshold"] and alert["replayed"] for alert in alerts)
    assert {alert["priority"] for alert in alerts} == {"normal"}  # the second opinion is not trusted
    assert {(anomaly["priority"], anomaly["second_opinion"]["percentile"] >= 99.9) for anomaly in anomalies} == {
        ("low", True)
    }
    assert not get_probabilities_by_id(anomalies).keys() & get_probabilities_by_id(alerts).keys()
    assert worker.stop() == 0


def test_home_credit_streams_with_exactly_the_alerts_of_score(live, home_credit, tmp_path):
    model = tmp_path / "model"
    live.run_command("train", home_credit, "--label", "TARGET", "--id", "SK_ID_CURR", "--out", model)
    live.start_worker(model)
    live.run_command("replay", home_credit, "--label", "TARGET", "--id", "SK_ID_CURR")
    status = live.wait_until_processed(5000)
    assert (status.scored, status.drift.fields) == (5000, [])
    assert get_probabilities_by_id(live.read_json("alerts")) == live.score_alerts_offline(home_credit, "--model", model)


def test_alert_identifies_its_event(live, synthetic_model, synthetic_events):
    model = load_model(synthetic_model)
    live.redis.set(live.keys.threshold, "0")
    live.start_worker(synthetic_model, "--carry", "card", "--carry", "absent")
    event = synthetic_events[0] | {"V14": -20.0, "V17": -15.0, "Time": 90_000, "Amount": -12.5, "card": 10**20 + 1}
    event_without_id = {name: value for name, value in event.items() if name != "id"}
    ids = ["007", 42, "Zoë-✓"]
    live.send_records(
        [*(event | {"id": event_id} for event_id in ids), event_without_id], partition=3, key="4111111111111111"
    )
    live.wait_until_processed(4)

    records = sorted(live.read_records("alerts"), key=lambda record: json.loads(record.value())["source"]["offset"])
    alerts = [json.loads(record.value()) for record in records]
    topic = live.settings.get_topic_name("transactions")
    assert [alert["id"] for alert in alerts] == ["007", "42", "Zoë-✓", f"{topic}-3-3"]
    assert [record.key().decode() for record in records] == [alert["id"] for alert in alerts]
    for alert in alerts:
        jsonschema.validate(alert, ALERT_SCHEMA)
        assert list(alert) == ALERT_SCHEMA["required"]
    expected = {"time": 90_000, "amount": -12.5, "threshold": 0, "model": model.id, "replayed": False}
    assert alerts[0].items() >= expected.items()
    assert alerts[0]["context"] == {"card": 10**20 + 1, "absent": None}
    topic_id = describe_topic(KafkaCluster(live.settings), "transactions").id
    assert alerts[0]["source"] == {"topic": topic, "partition": 3, "offset": 0, "topic_id": topic_id}
    assert {"V14": -20, "V17": -15}.items() <= {
        reason["field"]: reason["value"] for reason in alerts[0]["reasons"]
    }.items()

    subscriber = live.start_command("alerts", "--from-start")
    subscriber.wait_for_output(r"Zoë-✓  p \S+ > θ 0  amount -12.50  because V")
    assert subscriber.stop() == 0


def test_rolling_restart_onto_a_new_model_loses_and_repeats_nothing(
    live, synthetic_csv, synthetic_events, synthetic_model, other_model
):
    chunk_size = len(synthetic_events) // 3
    live.redis.set(live.keys.threshold, "0.01")
    old_worker = live.start_worker(synthetic_model)
    live.send_records(synthetic_events[:chunk_size])
    live.wait_until_processed(chunk_size)
    new_worker = live.start_worker(other_model)
    models = {load_model(directory).id: directory for directory in (synthetic_model, other_model)}
    new_worker.wait_for(
        lambda: {worker.model for worker in live.read_status().workers} == models.keys(), "both in status"
    )
    live.send_records(synthetic_events[chunk_size : 2 * chunk_size])
    assert old_worker.stop() == 0
    live.send_records(synthetic_events[2 * chunk_size :])
    status = live.wait_until_processed(len(synthetic_events))

    expected_alerts = {
        model: live.score_alerts_offline(synthetic_csv, "--model", directory, "--day", 2, "--threshold", 0.01)
        for model, directory in models.items()
    }
    alerts = live.read_json("alerts")
    assert all(expected_alerts[alert["model"]][alert["id"]] == alert["probability"] for alert in alerts)
    assert get_probabilities_by_id(alerts).keys() >= set.intersection(*map(set, expected_alerts.values()))
    assert status.scored == len(synthetic_events) == sum(model.scored for model in status.models)
    for model in status.models:
        keys = live.redis.scan_iter(f"{live.settings.namespace}:drift:{model.id}:*")
        assert sum(int(live.redis.hget(key, "events")) for key in keys) == model.scored >= chunk_size
    assert "θ is 0.01, a manual override" in new_worker.output
