"""The `backtest` command and the Python API: outputs, gates and option validation."""

import csv
import json

import pandas as pd
import polars as pl
import pytest
from sklearn import metrics

from fraudline.replay.api import InputError, backtest, score


def test_ccfd_day_2_metrics_match_scikit_learn(cli, ccfd, ccfd_model, tmp_path):
    summary = json.loads(cli("backtest", ccfd, "--model", ccfd_model, "--json").stdout)
    cli("score", ccfd, "--model", ccfd_model, "--day", 2, "--out", tmp_path / "scores.csv")
    scores = pl.read_csv(tmp_path / "scores.csv")
    probability = scores["probability"]
    labels = pl.read_csv(ccfd, columns=["Class"], infer_schema=False)["Class"][144_786:].cast(pl.Int8)

    assert (summary["transactions"], summary["frauds"], summary["trained_rows_left_out"]) == (140_021, 211, 144_786)
    expected_counts = metrics.confusion_matrix(labels, scores["alert"]).ravel().tolist()
    assert [summary[name] for name in ("tn", "fp", "fn", "tp")] == expected_counts
    assert summary["mcc"] == pytest.approx(metrics.matthews_corrcoef(labels, scores["alert"]))
    assert summary["average_precision"] == pytest.approx(metrics.average_precision_score(labels, probability))
    assert summary["roc_auc"] == pytest.approx(metrics.roc_auc_score(labels, probability))
    assert {"V1", "V3", "V28"} <= set(summary["drift"]["fields"])


def test_json_api_and_terminal_outputs_agree(backtest_command, payments_csv, model):
    summary = json.loads(backtest_command("--day", "3-5", "--json").stdout)
    terminal_output = backtest_command("--day", "3-5").stdout
    assert summary == backtest(model, payments_csv, day="3-5").to_dict()
    for expected_text in (
        summary["verdict"],
        *summary["advice"],
        *(f"{day['mcc']:.3f}" for day in summary["days"]),
        "{:.3f} to {:.3f}".format(*summary["intervals"]["mcc"]),
        *(example["id"] for example in summary["missed_frauds"] + summary["false_alarms"]),
        f"fraudline threshold {model.threshold}",
    ):
        assert expected_text in terminal_output


def test_failed_gate_sets_exit_code_and_still_prints_metrics(backtest_command):
    assert backtest_command("--day", 3, "--fail-under", "mcc=0.3", "--fail-under", "roc-auc=0.5").exit_code == 0
    result = backtest_command("--day", 3, "--json", "--fail-under", "mcc=0.3", "--fail-under", "recall=0.999")
    assert result.exit_code == 1
    assert [gate["passed"] for gate in json.loads(result.stdout)["gates"]] == [True, False]
    assert "recall is" in result.output


def test_gate_fails_on_undefined_metric(backtest_command):
    assert backtest_command("--day", 3, "--threshold", 1, "--fail-under", "precision=0").exit_code == 1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--fail-under mcc", "METRIC=NUMBER"),
        ("--fail-under mcc=nan", "METRIC=NUMBER"),
        ("--fail-under unknown=1", "one of precision, recall"),
        ("--threshold 1.5", "from 0 to 1"),
        ("--threshold nan", "from 0 to 1"),
        ("--review-cost -1", "cost of reviewing one alert"),
        ("--top-k 0", "at least 1"),
        ("--label-delay 7d", "Add --walk-forward"),
        ("--walk-forward --label-delay soon", "not a duration"),
        ("--walk-forward --label-delay -1", "cannot be negative"),
        ("--against-threshold 0.5", r"Name that model with --against\."),
        ("--alerts out --report out", "the same file"),
    ],
)
def test_invalid_option_error_states_the_fix(backtest_command, flags, message):
    with pytest.raises(InputError, match=message):
        backtest_command(*flags.split())


@pytest.mark.parametrize("flag", ["--alerts", "--report"])
def test_output_cannot_overwrite_input(backtest_command, payments_csv, model_directory, flag):
    for path in (payments_csv, model_directory / "manifest.json"):
        with pytest.raises(InputError, match="also an input"):
            backtest_command(flag, path)


def test_ids_are_escaped_in_alerts_file_and_terminal(backtest_command, payments, model, tmp_path):
    rows = payments.filter(day=3).with_columns(id="=1+1[bold]\x1b[2J" + pl.col("id"))
    rows.write_csv(tmp_path / "special-ids.csv")
    terminal_output = backtest_command(
        "--alerts", tmp_path / "alerts.csv", input_path=tmp_path / "special-ids.csv"
    ).stdout
    written_rows = list(csv.DictReader((tmp_path / "alerts.csv").read_text().splitlines()))
    alerts = rows.hstack(score(model, rows).drop("id")).filter(alert=1)

    expected_rows = alerts.select("'" + pl.col("id"), "probability", "is_fraud").rows()
    assert [(row["id"], float(row["probability"]), int(row["fraud"])) for row in written_rows] == expected_rows
    assert all(row["reasons"] for row in written_rows)
    assert "=1+1[bold]\\x1b[2J" in terminal_output
    assert "\x1b" not in terminal_output


def test_pandas_frame_gives_same_results_as_file(payments_csv, model):
    frame = pd.read_csv(payments_csv)
    assert score(model, frame).equals(score(model, payments_csv))
    assert backtest(model, frame, day=3).summary.days == backtest(model, payments_csv, day=3).summary.days
