"""Tests of the one-class study."""

import polars as pl
import pytest
from sklearn.metrics import average_precision_score, precision_recall_fscore_support

from fraudline.offline.studies.one_class.methods import GAMMA_GRID, NU_GRID, SplitEvaluator
from fraudline.offline.studies.one_class.study import run_one_class_study


@pytest.fixture(scope="module")
def report(study_dataset, tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("output")
    return run_one_class_study(
        study_dataset, run_count=1, k_best=2, output_directory=output_directory, report_progress=print
    )


@pytest.fixture(scope="module")
def measured_rows(report):
    """The measured row of each method, by display name."""
    return {row["Method"]: row for table in report.tables[2:] for row in table.rows if row["Source"] == "ours"}


def test_study_selects_predictive_fields_and_grid_point(report):
    fields_table, grid_table = report.tables[:2]
    assert [row["Field"] for row in fields_table.rows] == ["a", "b"]
    # The fraud rate is 10%, so a small ν misses most frauds.
    assert float(grid_table.rows[0]["ν"]) in NU_GRID[2:]
    assert float(grid_table.rows[0]["γ"]) in GAMMA_GRID


def test_per_class_metrics_match_scikit_learn(measured_rows, study_dataset):
    split = study_dataset.create_split("fresh", seed=0, test_fraction=0.2, validation_fraction=0)
    outcome = SplitEvaluator(split, k_best=2).evaluate_method("iforest")
    row = measured_rows["Isolation forest"]
    expected_metrics = precision_recall_fscore_support(outcome.test_is_fraud, outcome.test_scores > 0.5, average=None)
    for metric_label, expected_by_class in zip(("P", "R", "F1"), expected_metrics, strict=False):
        assert [row[f"Normal {metric_label}"], row[f"Fraud {metric_label}"]] == pytest.approx(expected_by_class)
    assert row["AP"] == pytest.approx(average_precision_score(outcome.test_is_fraud, outcome.test_scores))


def test_no_alert_baseline_scores_high_only_on_normal_class(measured_rows):
    row = measured_rows["Flag nothing"]
    assert [row[header] for header in ("Accuracy", "Normal P", "Normal R", "Fraud R", "AP")] == [0.9, 0.9, 1, 0, 0.1]


def test_every_method_exceeds_baseline_average_precision(measured_rows):
    ap_values = [row["AP"] for name, row in measured_rows.items() if "SMOTE" not in name and name != "Flag nothing"]
    assert len(ap_values) == 8
    assert min(ap_values) > 0.3


def test_command_escapes_markup_and_control_characters_in_column_name(cli, study_csv, tmp_path):
    renamed_csv = tmp_path / "renamed.csv"
    pl.read_csv(study_csv).rename({"a": "<b>|\x1b[2J"}).write_csv(renamed_csv)
    stdout = cli("study", "one-class", renamed_csv, "--runs", 1, "--k-best", 2, "--out", tmp_path).stdout
    assert r"| \<b>\|\\x1b\[2J |" in stdout
    assert "Flag nothing" in stdout
