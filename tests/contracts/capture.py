"""Writes `released/`. pytest collects this file only when it is named: `pytest tests/contracts/capture.py`."""

import json
import socket
import subprocess

from tests.contracts import documents
from tests.contracts.comparison import RELEASED_DIRECTORY, describe_shape
from tests.contracts.offline_scenario import COMMANDS, STUDY_FLAGS, describe_command, run_study

RELEASED_COMMIT = "a8e48d4"


def format_json(value, depth, indent=""):
    """Format `value` with one item a line down to `depth`."""
    if not (depth and value and isinstance(value, dict | list)):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, dict):
        brackets, items = "{}", [(f"{json.dumps(key, ensure_ascii=False)}: ", item) for key, item in value.items()]
    else:
        brackets, items = "[]", [("", item) for item in value]
    lines = ",\n".join(f"{indent} {prefix}{format_json(item, depth - 1, indent + ' ')}" for prefix, item in items)
    return f"{brackets[0]}\n{lines}\n{indent}{brackets[1]}"


def write_released(name, value, depth):
    text = format_json(value, depth).replace(f'"{socket.gethostname()}-', '"host-')
    (RELEASED_DIRECTORY / f"{name}.json").write_text(f"{text}\n", "utf-8")


def test_capture_release(request, cli, tmp_path, monkeypatch):
    changes = subprocess.check_output(["git", "diff", "--name-only", RELEASED_COMMIT, "--", ".", ":!tests/contracts"])
    assert not changes, f"Run the capture in a checkout of {RELEASED_COMMIT}."
    monkeypatch.setenv("LOGNAME", "operator")  # the user name in the threshold history
    stream, offline = request.getfixturevalue("stream_outputs"), request.getfixturevalue("offline_outputs")
    for name, topic in stream["kafka"]["topics"].items():
        for partition, end_offset in enumerate(topic["end_offsets"]):
            offsets = {record["offset"] for record in topic["records"] if record["partition"] == partition}
            markers = set(range(end_offset)) - offsets
            assert all(marker - 1 in offsets for marker in markers), f"{name} has an aborted transaction. Run again."

    shapes = {name: stream[name] for name in (*documents.OUTPUT_NAMES, *documents.DASHBOARD_ENDPOINTS)}
    shapes |= documents.extract_kafka_documents(stream) | documents.extract_redis_documents(stream)
    shapes |= {name: list(offline[name].values()) for name in ("manifest", "backtest")}
    shapes |= {f"study {name}": run_study(cli, tmp_path, name) for name in STUDY_FLAGS}
    write_released("shapes", {name: describe_shape(document) for name, document in shapes.items()}, 2)
    write_released("commands", {command: describe_command(cli, command) for command in COMMANDS}, 3)
    write_released("kafka", stream["kafka"], 4)
    write_released("redis", stream["redis"], 2)
    write_released("outputs", {name: stream[name] for name in ("status", "dead-letters", "exported_labels")}, 2)
