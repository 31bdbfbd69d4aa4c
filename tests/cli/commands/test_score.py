"""`fraudline score`, run as a process."""

import json
import shutil
import subprocess

import polars as pl
import pytest

from fraudline.detector.model.storage import load_model
from tests.conftest import FRAUDLINE
from tests.support.tables import make_export, replace_cell, save_table


def parse_scores(result):
    return pl.read_csv(result.stdout.encode(), schema_overrides={"id": pl.String})


@pytest.fixture(scope="module")
def scores(cli, synthetic_csv, synthetic_model):
    return parse_scores(cli("score", synthetic_csv, "--model", synthetic_model))


def test_every_row_is_scored_in_order_at_the_default_threshold(scores, synthetic_csv, synthetic_model):
    model = load_model(synthetic_model)
    expected = model.score(pl.read_csv(synthetic_csv).drop("Class").to_numpy(order="c"))
    assert scores.columns == ["id", "probability", "anomaly_score", "alert"]
    assert scores["id"].to_list() == [f"synthetic-{row_number}" for row_number in range(1, 20_001)]
    assert scores["probability"].to_list() == expected.probability.tolist()
    assert scores["anomaly_score"].to_list() == expected.anomaly.tolist()
    assert scores["alert"].to_list() == (expected.probability > model.threshold).astype(int).tolist()


def test_day_selection_keeps_ids_and_alerts_are_strictly_above_the_threshold(
    cli, scores, synthetic_csv, synthetic_model, tmp_path
):
    threshold = scores["probability"][-1]
    output_path = tmp_path / "scores.csv"
    flags = ("--day", 2, "--threshold", threshold, "--out", output_path)
    result = cli("score", synthetic_csv, "--model", synthetic_model, *flags)
    assert result.stdout == ""
    assert result.stderr.startswith("Selected day 2:")
    day_scores = pl.read_csv(output_path)
    expected_alerts = (pl.col("probability") > threshold).cast(pl.Int64)
    assert day_scores.equals(scores.tail(len(day_scores)).with_columns(alert=expected_alerts))


def test_invalid_row_fails_the_command_unless_skipped(cli, synthetic_csv, synthetic_model, tmp_path):
    rows = [line.split(",") for line in synthetic_csv.read_text().splitlines()[:6]]
    command = ("score", save_table(tmp_path, replace_cell(rows, 2, "V3", "")), "--model", synthetic_model)
    failed_result = cli(*command, "--out", tmp_path / "scores.csv", fails=True)
    assert "export.csv, row 2: 'V3' has no value" in failed_result.stderr
    assert not (tmp_path / "scores.csv").exists()
    result = cli(*command, "--skip-bad-rows")
    assert parse_scores(result)["id"].to_list() == ["export-1", "export-3", "export-4", "export-5"]
    assert "row 2: 'V3' has no value" in result.stderr


@pytest.mark.parametrize("threshold", ["1.5", "nan"])
def test_threshold_must_be_a_probability(threshold, cli, synthetic_csv, synthetic_model):
    result = cli("score", synthetic_csv, "--model", synthetic_model, "--threshold", threshold, fails=True)
    assert "from 0 to 1" in result.stderr


def test_output_cannot_overwrite_the_input_or_the_model(cli, synthetic_csv, synthetic_model):
    for output_path in (synthetic_csv, synthetic_model / "manifest.json"):
        result = cli("score", synthetic_csv, "--model", synthetic_model, "--out", output_path, fails=True)
        assert "also an input" in result.stderr


def test_corrupt_model_is_reported_instead_of_a_schema_mismatch(cli, synthetic_csv, synthetic_model, tmp_path):
    model_directory = shutil.copytree(synthetic_model, tmp_path / "model")
    manifest_path = model_directory / "manifest.json"
    manifest = json.loads(manifest_path.read_text())
    manifest["schema"]["fields"][1]["name"] = "edited"
    manifest_path.write_text(json.dumps(manifest))
    assert "is damaged" in cli("score", synthetic_csv, "--model", model_directory, fails=True).stderr


def test_closed_output_pipe_prints_no_error(synthetic_csv, synthetic_model):
    command = [FRAUDLINE, "score", synthetic_csv, "--model", synthetic_model]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        process.stdout.readline()
        process.stdout.close()
        assert "Error" not in process.stderr.read()


def test_output_is_independent_of_the_system_time_zone_and_locale(cli, tmp_path):
    path = save_table(tmp_path, replace_cell(make_export(), 30, "transaction_id", "é-30"))
    cli("train", path, "--force", "--out", tmp_path / "model")
    command = ("score", path, "--model", tmp_path / "model", "--day", "2024-03-05")
    environment = {"TZ": "Pacific/Auckland", "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    expected_output = cli(*command).stdout
    assert "é-30" in expected_output
    assert cli(*command, env=environment).stdout == expected_output
