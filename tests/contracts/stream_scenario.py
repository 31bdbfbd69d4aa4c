"""One run of a worker, a replay and the dashboard. The capture and the tests both use it, and compare the outputs."""

import json
import re
import urllib.request

from confluent_kafka import Producer

from tests.contracts import snapshots
from tests.contracts.inputs import REPLAY_ROWS, REPLAYED_ROW_COUNT, STORED_MODEL, build_event, write_csv
from tests.support import consumers
from tests.support.waiting import wait_until

THRESHOLD_OVERRIDE = 0.3
DASHBOARD_TOKEN = "contract-test-token"
REPLAY_FLAGS = ("--model", STORED_MODEL, "--id", "id", "--label", "fraud", "--labels-after", "1m", "--live")


def get_status(live):
    return json.loads(live.run_command("status", "--json").stdout)


def wait_for_status(live, scored_count, dead_letter_count=0):
    """Return the first status with a ready worker, no lag and at least these counts."""

    def poll_status():
        status = get_status(live)
        has_counts = status["scored"] >= scored_count and status["dead_letters"] >= dead_letter_count
        return has_counts and not status["lag"] and any(worker["ready"] for worker in status["workers"]) and status

    return wait_until(poll_status, f"{scored_count} scored events and {dead_letter_count} dead letters")


def export_labels(live, directory):
    live.run_command("labels", "--export", directory / "exported.csv")
    return (directory / "exported.csv").read_text()


def send_events(live, events):
    """Commit `events`, each a (key, value, headers) tuple, to the transactions topic's two partitions in turn."""
    namespace = live.settings.namespace
    producer = Producer({"bootstrap.servers": live.settings.kafka, "transactional.id": f"sender.{namespace}"})
    producer.init_transactions(snapshots.TIMEOUT_SECONDS)
    producer.begin_transaction()
    for index, (key, value, headers) in enumerate(events):
        text = value if isinstance(value, str) else json.dumps(value)
        producer.produce(f"{namespace}.transactions", text, key, index % 2, headers=headers)
    producer.commit_transaction(snapshots.TIMEOUT_SECONDS)


def request_json(url, body=None):
    headers = {"Content-Type": "application/json", "Authorization": f"Bearer {DASHBOARD_TOKEN}"}
    request = urllib.request.Request(url, body and json.dumps(body).encode(), headers)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60) as response:
        return json.load(response)


def list_transactional_ids(live):
    """Return the namespace's transactional ids without their prefix, from the keys of the coordinator's log."""
    records = consumers.read_committed(live.settings.kafka, "__transaction_state")
    ids, prefix = {record.key()[4:].decode() for record in records}, f"{live.settings.namespace}."
    return sorted(name.removeprefix(prefix) for name in ids if name.startswith(prefix))


def run_interrupted_replay(live, directory):
    """Return the exit code of a replay that is stopped after `REPLAYED_ROW_COUNT` rows and their labels."""
    replay = live.start_command(
        "replay", write_csv(directory / "replay.csv", REPLAY_ROWS), *REPLAY_FLAGS, "--speed", 50_000
    )
    replay.wait_for(lambda: len(snapshots.dump_records(live, "labels")) == REPLAYED_ROW_COUNT, "sending the labels")
    return replay.stop()


def read_dashboard_state(dashboard, url):
    def poll_state():
        state = request_json(f"{url}/api/state")
        samples = state["parts"].get("activity", {}).get("value", {}).get("samples", [])
        is_live = "tuning" in state["parts"] and all(part["live_for"] for part in state["parts"].values())
        return is_live and any(sample["rate"] is not None for sample in samples) and state

    return dashboard.wait_for(poll_state, "a state with two samples")


def run_stream_scenario(live, directory):
    """Return everything that the run published or stored, as JSON values."""
    outputs = {}
    flags = ("--port", 0, "--partitions", 2, "--carry", "channel", "--carry", "terminal", "--shadow", STORED_MODEL)
    worker = live.start_worker(STORED_MODEL, *flags)
    outputs["redis_with_default_threshold"] = snapshots.dump_redis(live)
    live.run_command("threshold", THRESHOLD_OVERRIDE)
    wait_until(lambda: snapshots.dump_records(live, "bookmarks"), "the threshold override to reach Kafka")
    outputs["replay_exit_code"] = run_interrupted_replay(live, directory)

    incomplete_event = {name: value for name, value in build_event("incomplete").items() if name != "risk"}
    outlier = {"amount": 90_000.0, "risk": -5.0, "noise": 9.0, "channel": "atm", "abroad": True}
    events = [
        ("alert", build_event("alert", terminal=17), {}),
        ("anomaly", build_event("anomaly", **outlier, opened="2010-01-01T00:00:00+00:00"), {}),
        ("incomplete", incomplete_event, {"replay": "1"}),
        ("not-json", "{", {}),
        ("wrong-type", build_event("wrong-type", amount=[1]), {}),
    ]
    send_events(live, events)
    wait_for_status(live, REPLAYED_ROW_COUNT + 2, 3)
    live.run_command("dead-letters", "--resend", "--cause", "missing-field")
    live.run_command(
        "labels", write_csv(directory / "labels.csv", [{"id": "row-3", "fraud": 0}, {"id": "late", "fraud": 1}])
    )
    wait_for_status(live, REPLAYED_ROW_COUNT + 2, 4)

    follower = live.start_command("alerts", "--from-start", "--json")
    dashboard = live.start_command("dashboard", "--port", 0, "--token", DASHBOARD_TOKEN)
    url = dashboard.wait_for(lambda: re.search(r"http://[\d.]+:\d+", dashboard.output), "printing its address")[0]
    outputs["POST /api/labels"] = request_json(f"{url}/api/labels", {"id": "alert", "fraud": True})
    outputs["GET /api/state"] = read_dashboard_state(dashboard, url)
    outputs["GET /api/preview"] = request_json(f"{url}/api/preview?threshold=0.2")
    changed_at = outputs["GET /api/state"]["parts"]["tuning"]["value"]["threshold"]["changed_at"]
    change = {"threshold": THRESHOLD_OVERRIDE, "replaces": changed_at}
    outputs["POST /api/threshold"] = request_json(f"{url}/api/threshold", change)
    outputs["dashboard_exit_code"] = dashboard.stop()

    outputs["status"] = get_status(live)
    outputs["dead-letters"] = json.loads(live.run_command("dead-letters", "--json").stdout)
    outputs["exported_labels"] = export_labels(live, directory)
    alert_count = outputs["status"]["alerts"]
    follower.wait_for(lambda: follower.output.count("}\n") >= alert_count, f"printing {alert_count} alerts")
    outputs["alerts_exit_code"] = follower.stop()
    outputs["alerts"] = [json.loads(line) for line in follower.output.splitlines() if line.startswith("{")]
    worker.wait_for(lambda: "fraudline_drift_psi{" in worker.get("/metrics")[1], "measuring drift")
    outputs |= {path: worker.get(path) for path in ("/health", "/health/live", "/metrics")}
    outputs["redis_with_worker"] = snapshots.dump_redis(live)
    outputs["worker_exit_code"] = worker.stop()
    return outputs | {
        "kafka": snapshots.dump_kafka(live),
        "redis": snapshots.dump_redis(live),
        "transactional_ids": list_transactional_ids(live),
    }


def get_values(kafka_dump, topic, key=None):
    """Return the decoded values of `topic`, or only of its records with `key`."""
    records = kafka_dump["topics"][topic]["records"]
    return [json.loads(record["value"]) for record in records if key in (None, record["key"])]
