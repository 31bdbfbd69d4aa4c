"""`fraudline history`, on synthetic card traffic."""

import csv
import io
import json
import re
import threading
from collections import Counter
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from fraudline.cli.local_services.kafka import EmbeddedKafka
from fraudline.detector.errors import InputError
from fraudline.detector.history.events import CardEvents
from fraudline.detector.history.keys import compute_fingerprints
from fraudline.detector.model.storage import load_model
from fraudline.offline.datasets.events import load_events
from fraudline.offline.io.options import TableOptions
from fraudline.replay.api import backtest
from fraudline.replay.history_import import HistoryImport
from fraudline.replay.producer import ReplayProducer
from fraudline.stream.kafka.clients import KafkaCluster
from fraudline.stream.kafka.replay_marker import get_replay_run
from fraudline.stream.redis.client import RedisClient
from fraudline.stream.redis.thresholds import ThresholdStore
from fraudline.stream.redis.worker_registry import WorkerRegistry
from fraudline.stream.settings import Settings
from fraudline.stream.state.changelog import ImportedFrauds, decode_events, decode_layout
from fraudline.stream.state.mode import enable_history, read_mode
from tests.support.processes import build_environment


def write_rows(path, rows, column_names):
    with path.open("w") as file:
        writer = csv.DictWriter(file, column_names, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)
    return path


@pytest.fixture(scope="module")
def card_rows(cards_csv):
    with cards_csv.open() as file:
        return list(csv.DictReader(file))


def test_load_reports_short_export_and_rejects_another_key(live, cli, card_rows, cards_model, tmp_path):
    rows = [row for row in card_rows if "2024-04-10" <= row["time"] < "2024-04-12"]
    rows[0] = rows[0] | {"card": ""}
    export = write_rows(tmp_path / "export.csv", rows, ["transaction_id", "time", "card", "merchant", "amount"])
    arguments = ("history", "load", export, "--model", cards_model)

    result = live.run_command(*arguments)

    assert re.match(rf"Loaded {len(rows) - 1} transactions of \d+ cards, and 0 frauds", result.stdout)
    assert "Omitted 1 row without a value in card" in result.stdout
    assert "2.0 days, which does not cover the longest window, 7d" in result.stdout
    assert "The table has no labels" in result.stderr
    other_key = build_environment(replace(live.settings, hash_key="another secret"))
    error = cli(*arguments, env=other_key, fails=True).stderr
    assert "Set the original key" in error
    assert "another secret" not in error
    assert "History is off" in live.run_command("history", "off").stdout
    assert read_mode(KafkaCluster(live.settings)) is None


def test_load_requires_history_model_and_hash_key(cli, cards_csv, cards_model, stateless_cards_model):
    arguments = ("history", "load", cards_csv, "--model")
    assert "has no history features" in cli(*arguments, stateless_cards_model, fails=True).stderr
    assert "FRAUDLINE_HASH_KEY is not set" in cli(*arguments, cards_model, fails=True).stderr


@pytest.fixture(scope="module")
def untidy_csv(card_rows, tmp_path_factory):
    """Days 32 to 45 in descending time order, with tied times, repeated rows, missing cards and an invalid row."""
    rows = [
        row | {"time": row["time"][:11] + "12:00:00Z"} for row in card_rows if "2024-04" < row["time"] < "2024-04-15"
    ]
    rows[-40:-36] = [row | {"card": ""} for row in rows[-40:-36]]
    invalid_row = rows[-100] | {"transaction_id": "invalid", "channel": "", "amount": "900"}
    rows[-101:-101] = [invalid_row, rows[-99] | {"transaction_id": "tied", "card": invalid_row["card"]}]
    rows[-120:-120] = [rows[-121]]
    return write_rows(tmp_path_factory.mktemp("history") / "untidy.csv", reversed(rows), list(rows[0]))


def test_replays_equal_score_with_either_source_of_the_schema(live, untidy_csv, cards_model):
    arguments = (untidy_csv, "--day", "2024-04-14", "--skip-bad-rows")
    result = live.run_command("score", *arguments, "--model", cards_model, "--threshold", 0)
    scores = list(csv.DictReader(io.StringIO(result.stdout)))
    expected = {row["id"]: float(row["probability"]) for row in scores}
    assert "invalid" not in expected
    ThresholdStore(RedisClient(live.settings)).set_override(0, "test")

    live.run_command("replay", *arguments, "--model", cards_model)
    assert "Specify --model DIR" in live.run_command("replay", *arguments, fails=True).stderr
    live.start_worker(cards_model)
    live.run_command("replay", *arguments)
    status = live.wait_until_processed(2 * len(scores))

    alerts = live.read_json("alerts")
    assert Counter(alert["id"] for alert in alerts) == Counter(row["id"] for row in scores * 2)
    assert [alert["probability"] for alert in alerts] == pytest.approx(
        [expected[alert["id"]] for alert in alerts], 1e-6
    )
    assert not any(alert["history"]["cold"] for alert in alerts)
    assert status.workers[0].history.events == 0
    record_keys = {
        json.loads(record.value())["transaction_id"]: record.key() for record in live.read_records("transactions")
    }
    for alert in alerts:
        assert record_keys[alert["id"]].decode() == alert["history"]["hashes"]["values"].get("card", alert["id"])


def test_resumed_replay_brings_its_sent_rows_and_keeps_its_run(live, untidy_csv, cards_model):
    options = TableOptions(day="2024-04-13..2024-04-14", skip_bad_rows=True)
    events, cluster = load_events(untidy_csv, options, load_model(cards_model).schema), KafkaCluster(live.settings)
    first_progress = next(ReplayProducer(cluster, events, speed=1).send_events(threading.Event()))
    assert 0 < first_progress.rows < len(events.ids)
    first_imports = live.read_records("history-imports")

    list(ReplayProducer(cluster, events).send_events(threading.Event()))

    layouts = [decode_layout(record.key()) for record in live.read_records("history-imports")]
    assert {layout.replay_run for layout in layouts} == set(map(get_replay_run, live.read_records("transactions")))
    assert len({layout.replay_run for layout in layouts}) == 1
    resumed_events = live.read_records("history-imports")[-1]
    assert len(layouts) == 2 * len(first_imports)
    imported = decode_events(layouts[-1], resumed_events.value(), layouts[-1].key_names)
    assert set(compute_fingerprints(events.ids[: first_progress.rows])) <= set(imported.fingerprints)


def test_stateless_replay_needs_no_hash_key_while_history_is_on(
    live, untidy_csv, cards_model, stateless_cards_model, cli
):
    enable_history(
        KafkaCluster(live.settings), WorkerRegistry(RedisClient(live.settings)), load_model(cards_model).schema
    )
    arguments = ("replay", untidy_csv, "--day", "2024-04-12", "--model", stateless_cards_model)

    result = cli(*arguments, env=build_environment(replace(live.settings, hash_key=None)))

    assert "brings no history" in result.stderr
    assert live.read_records("history-imports") == []
    assert all(event["card"].startswith("card-") for event in live.read_json("transactions"))


def test_import_that_embedded_broker_would_truncate_is_rejected():
    zeros = np.zeros(200_000, np.int64)
    events = CardEvents(zeros[:, None], zeros, zeros, zeros.astype(np.int32))
    selected = HistoryImport(["card"], events, ImportedFrauds(zeros[:0, None], zeros[:0], zeros[:0]), 0)
    with EmbeddedKafka() as kafka, pytest.raises(InputError, match=r"200,000 transactions in 5\.6 MB"):
        selected.send_to_workers(KafkaCluster(Settings(kafka.address)), mode=None)


def test_backtest_through_kafka_equals_offline_backtest(live, cli, untidy_csv, cards_model, tmp_path):
    arguments = ("backtest", untidy_csv, "--day", "2024-04-12..2024-04-14", "--skip-bad-rows", "--threshold", 0.001)
    environment = build_environment(replace(live.settings, hash_key=None))

    cli(*arguments, "--model", cards_model, "--bus", "--alerts", tmp_path / "kafka.csv", env=environment)

    expected = backtest(
        cards_model, untidy_csv, day="2024-04-12..2024-04-14", skip_bad_rows=True, threshold=0.001
    ).alerts()
    assert len(expected) > 10
    assert pl.read_csv(tmp_path / "kafka.csv").drop("time").equals(expected.drop("time"))
