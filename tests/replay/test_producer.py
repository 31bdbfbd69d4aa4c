"""The `replay` command, on real Kafka and Redis."""

import json

import pytest

from tests.support.tables import make_export, save_table

CSV_TEXT = "Time,V1,Amount,Class\n30,0.1,5,0\n10,0.2,6,1\n20,0.3,7,0\n10,0.4,8,0\n"


@pytest.fixture
def table_path(tmp_path):
    path = tmp_path / "cards.csv"
    path.write_text(CSV_TEXT)
    return path


def test_rows_are_sent_in_timestamp_order_with_replay_header_and_no_label(live, table_path):
    live.run_command("replay", table_path, "--partitions", 1)
    records = live.read_records("transactions")
    assert [json.loads(record.value()) for record in records] == [
        {"id": "cards-2", "Time": 10, "V1": 0.2, "Amount": 6},
        {"id": "cards-4", "Time": 10, "V1": 0.4, "Amount": 8},
        {"id": "cards-3", "Time": 20, "V1": 0.3, "Amount": 7},
        {"id": "cards-1", "Time": 30, "V1": 0.1, "Amount": 5},
    ]
    assert [record.key() for record in records] == [b"cards-2", b"cards-4", b"cards-3", b"cards-1"]
    assert all("replay" in dict(record.headers()) for record in records)


def test_finished_replay_can_be_repeated(live, table_path):
    for _ in range(2):
        live.run_command("replay", table_path)
    assert len(live.read_records("transactions")) == 8


def test_paced_replay_sends_only_due_records(live, table_path):
    replay = live.start_command("replay", table_path, "--speed", 0.001, "--labels-after", "1s")
    replay.wait_for_output("2 of 4 rows")
    assert replay.stop() == 1
    assert "confirmed 2 of 4 rows" in replay.output
    assert (len(live.read_records("transactions")), live.read_records("labels")) == (2, [])


def test_topic_with_another_producer_requires_live_flag(live, table_path):
    live.run_command("replay", table_path)
    live.send_records([{"id": "real"}])
    assert "--live" in live.run_command("replay", table_path, fails=True).stderr
    assert len(live.read_records("transactions")) == 5
    live.run_command("replay", table_path, "--live")
    assert len(live.read_records("transactions")) == 9


@pytest.mark.parametrize("speed", ["0", "fast", "nan"])
def test_invalid_speed_is_rejected(live, table_path, speed):
    result = live.run_command("replay", table_path, "--speed", speed, fails=True)
    assert "--speed takes a number above 0" in result.stderr


@pytest.fixture
def custom_table_and_model(live, tmp_path):
    """The paths of a table that needs its model's schema to be read, in descending time order, and of that model."""
    header, *rows = make_export(480)
    path = save_table(tmp_path, [["ref", "timestamp", *header[2:-1], "outcome"], *reversed(rows)])
    flags = ["--label", "outcome", "--id", "ref", "--timezone", "Asia/Tokyo"]
    live.run_command("train", path, *flags, "--out", tmp_path / "model")
    return path, tmp_path / "model"


def test_table_is_read_with_schema_of_current_or_last_worker_model(live, custom_table_and_model, table_path):
    path, model_directory = custom_table_and_model
    worker = live.start_worker(model_directory, "--partitions", 1)
    worker.wait_for(lambda: live.read_status().workers, "the worker to register")
    assert "The workers run model" in live.run_command("replay", table_path, fails=True).stderr
    assert worker.stop() == 0

    live.run_command("replay", path, "--day", 2)
    events = live.read_json("transactions")
    score_output = live.run_command("score", path, "--model", model_directory, "--day", 2).stdout
    scored_ids = [line.split(",")[0] for line in score_output.split()[1:]]
    assert [event["ref"] for event in events] == scored_ids[::-1]
    assert not any("outcome" in event for event in events)
    assert "Sent 4" in live.run_command("replay", table_path).stdout


def test_replay_interrupted_without_model_resumes_with_model(live, custom_table_and_model):
    path, model_directory = custom_table_and_model
    replay = live.start_command("replay", path, "--speed", 0.001)
    replay.wait_for(lambda: live.read_status().lag, "the first row to be sent")
    assert replay.stop() == 1
    assert "stopped after 1." in live.run_command("replay", path, "--model", model_directory).stderr
    assert len(live.read_records("transactions")) == 480


def test_resuming_in_different_order_is_rejected(live, table_path):
    replay = live.start_command("replay", table_path, "--speed", 0.001)
    replay.wait_for_output("2 of 4 rows")
    assert replay.stop() == 1
    assert "in another order" in live.run_command("replay", table_path, "--time", "V1", fails=True).stderr
    assert len(live.read_records("transactions")) == 2
