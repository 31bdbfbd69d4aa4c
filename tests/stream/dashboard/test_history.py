"""History from cold to warm, through the commands and the page, on synthetic card traffic."""

import csv
import json
from datetime import datetime
from pathlib import Path

import jsonschema
from playwright.sync_api import expect

from fraudline.cli.output import format_alert_line
from fraudline.detector.schema import DAY
from fraudline.stream.kafka.replay_marker import build_replay_headers, get_replay_run
from fraudline.stream.kafka.topics import ALL_TOPICS
from tests.support.waiting import wait_until

SCHEMA_DIRECTORY = Path(__file__).parents[3] / "docs" / "schemas"
EVENT = {"time": "2024-04-10T00:00:00Z", "card": "card-1", "merchant": "merchant-1", "channel": "store", "amount": 20}
EVENT_SECONDS = datetime.fromisoformat(EVENT["time"]).timestamp()


def test_history_is_shown_loaded_and_labelled(live, dashboard_factory, page, cards_csv, cards_model, tmp_path):
    dashboard = dashboard_factory(live)
    live.redis.set(live.keys.threshold, 0)
    worker = live.start_worker(cards_model)
    late_event = EVENT | {"id": "late", "time": "2024-04-09T23:59:00Z"}
    live.send_records([EVENT | {"id": "first"}, late_event], key="card-1")
    live.send_records([EVENT | {"id": "replayed"}], headers=build_replay_headers("run"))
    live.wait_until_processed(3)
    page.goto(dashboard.printed_url)
    expect(page.locator("#history")).to_contain_text("Live windows cold")
    expect(page.locator("#history")).to_contain_text("Late events 1")
    status_text = live.run_command("status", "--check").stdout
    assert "History of card, merchant over 7 days" in status_text
    assert "cold, so live scores are less accurate" in status_text
    assert "cold history" in format_alert_line(live.read_records("alerts")[0].value())

    for alert_id in ("first", "replayed"):
        row = page.locator("#alert-list li", has=page.locator(".id", has_text=alert_id))
        expect(row).to_contain_text("cold history")
        row.locator("button.fraud").click()
        expect(row.locator("button.fraud")).to_have_attribute("aria-pressed", "true")
    alert = next(alert for alert in live.read_json("alerts") if alert["id"] == "first")
    labels = {label["id"]: label for label in live.read_json("labels")}
    assert labels["first"]["hashes"] == alert["history"]["hashes"]
    assert EVENT_SECONDS < labels["first"]["reported_at"] < EVENT_SECONDS + 600
    assert [record.key() for record in live.read_records("labels") if get_replay_run(record)] == [b"replayed"]

    for _ in range(2):
        output = live.run_command("history", "load", cards_csv, "--model", cards_model, "--day", "1-40").stdout
    assert "covers the longest window, 7d" in output
    with cards_csv.open() as file:
        chargeback = next(row for row in csv.DictReader(file) if row["card"] == "card-1" and row["time"] > "2024-04-05")
    (tmp_path / "chargebacks.csv").write_text(f"transaction_id\n{chargeback['transaction_id']}\nunknown\n")
    result = live.run_command("labels", tmp_path / "chargebacks.csv", "--all-fraud", "--transactions", cards_csv)
    assert "No card is known for 1 fraud" in result.stdout
    label = next(label for label in live.read_json("labels") if label["id"] == chargeback["transaction_id"])
    assert label["hashes"]["values"]["card"] == alert["history"]["hashes"]["values"]["card"]
    assert label["reported_at"] == datetime.fromisoformat(chargeback["time"]).timestamp() + 2 * DAY
    history = wait_until(lambda: (item := live.read_status().history).unusable_labels == 1 and item, "the labels")
    assert (history.events, history.cold) == (int(output.split()[1].replace(",", "")) + 2, False)
    expect(page.locator("#history")).to_contain_text("Live windows warm")
    expect(page.locator("#history")).to_contain_text(f"{history.active[0]} active")

    for name, document in (("alert", alert), ("label", label)):
        jsonschema.validate(document, json.loads((SCHEMA_DIRECTORY / f"{name}.json").read_text()))
    own_topics = set(ALL_TOPICS) - {"transactions"}
    stored = b"".join(
        (record.key() or b"") + (record.value() or b"") for topic in own_topics for record in live.read_records(topic)
    )
    assert b"card-1" not in stored
    assert live.settings.hash_key not in stored.decode("latin-1") + worker.output + dashboard.process.output
    assert "run a model or a shadow with history" in live.run_command("history", "off", fails=True).stderr
