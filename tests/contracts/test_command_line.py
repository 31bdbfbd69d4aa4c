"""Commands, flags, settings, exit codes and CSV columns."""

import copy
import csv
import io
import re

import pytest

from tests.contracts.comparison import assert_includes, load_released
from tests.contracts.inputs import HISTORY_ROWS, STORED_MODEL, write_csv
from tests.contracts.offline_scenario import describe_command
from tests.contracts.stream_scenario import get_status

RELEASED_COMMANDS = load_released("commands")
GATE_METRICS = (
    *("precision", "recall", "tnr", "mcc", "average_precision", "roc_auc", "precision_at_k"),
    *("fraud_amount_caught", "net_saving"),
)
DEAD_LETTER_CAUSES = (
    *("tombstone", "empty", "too-large", "too-deep", "not-utf8", "not-json", "not-an-object", "missing-field"),
    *("null-field", "wrong-type", "not-finite", "out-of-range"),
)


@pytest.fixture
def table(tmp_path):
    return write_csv(tmp_path / "history.csv", HISTORY_ROWS)


@pytest.mark.parametrize("command", RELEASED_COMMANDS, ids=lambda command: command or "fraudline")
def test_command_keeps_its_arguments_flags_defaults_and_variables(cli, command):
    actual, expected = describe_command(cli, command), RELEASED_COMMANDS[command]
    expected = copy.deepcopy(expected)
    required_flags, released_required_flags = (
        {name for name, flag in item["flags"].items() if flag.pop("required")} for item in (actual, expected)
    )
    assert_includes(actual, expected)
    assert required_flags <= released_required_flags, "a new required flag breaks existing command lines"


@pytest.mark.parametrize(("command", "port"), [("detect", 6066), ("dashboard", 8066), ("services", 9092)])
def test_help_states_the_default_port(cli, command, port):
    assert re.search(rf"-port <[^[]*\b{port}\b", cli(command, "--help").stdout)


def test_version_flag_prints_name_and_version(cli):
    assert re.fullmatch(r"fraudline \d+\.\d+\S*\n", cli("--version").stdout)


def test_usage_error_exits_with_2(cli):
    assert cli("score", "--no-such-flag", fails=True).returncode == 2


def test_bad_input_exits_with_1_and_writes_only_to_stderr(cli, table, tmp_path):
    result = cli("score", table, "--model", tmp_path / "missing", fails=True)
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith("Error: ")


def test_long_running_commands_keep_their_exit_codes_on_sigterm(stream_outputs):
    expected = {"worker": 0, "dashboard": 0, "alerts": 0, "replay": 1}
    assert {name: stream_outputs[f"{name}_exit_code"] for name in expected} == expected


def test_status_check_exits_with_1_without_a_worker(live):
    assert live.run_command("status", "--check", fails=True).returncode == 1


def test_threshold_is_set_through_the_redis_key(live):
    key = f"{live.settings.namespace}:threshold"
    live.redis.set(key, "0.03")
    assert live.run_command("threshold").stdout == "0.03\n"
    live.redis.set(key, "abc")
    status = get_status(live)
    assert_includes(status, {"threshold": 0.03, "threshold_source": "person", "threshold_unusable": "abc"})
    assert {type(problem) for problem in status["problems"]} == {str}


def test_dead_letters_accepts_every_released_cause(live):
    assert (
        live.run_command("dead-letters", "--json", *(f"--cause={cause}" for cause in DEAD_LETTER_CAUSES)).stdout
        == "[]\n"
    )


def test_score_keeps_its_columns(cli, table):
    output = cli("score", table, "--model", STORED_MODEL, "--id", "id").stdout
    header, *rows = csv.reader(io.StringIO(output))
    assert header[:4] == ["id", "probability", "anomaly_score", "alert"]
    assert [row[0] for row in rows] == [row["id"] for row in HISTORY_ROWS]
    assert {(float(row[1]) > 0.5, row[3]) for row in rows} == {(True, "1"), (False, "0")}


def test_failed_gate_exits_with_1_after_writing_the_alert_columns(cli, table, tmp_path):
    gates = [f"--fail-under={metric}=1e12" for metric in GATE_METRICS]
    path = tmp_path / "alerts.csv"
    result = cli("backtest", table, "--model", STORED_MODEL, "--label", "fraud", "--alerts", path, *gates, fails=True)
    assert result.returncode == 1
    header, *rows = csv.reader(io.StringIO(path.read_text()))
    expected = ["id", "day", "time", "amount", "probability", "threshold", "anomaly_score", "priority", "fraud"]
    assert header[:10] == [*expected, "reasons"]
    assert {row[7] for row in rows} == {"normal"}  # the stored model's second opinion is not trusted
    assert {row[8] for row in rows} == {"0", "1"}


def test_labels_export_keeps_its_columns_and_values(stream_outputs):
    rows = [row[:2] for row in csv.reader(io.StringIO(stream_outputs["exported_labels"]))]
    assert rows[0] == ["id", "fraud"]
    assert rows == list(csv.reader(io.StringIO(load_released("outputs")["exported_labels"])))
