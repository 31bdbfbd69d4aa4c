"""Tests of the AE-PRF study."""

import json
import sys

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import matthews_corrcoef

from fraudline.offline.studies.ae_prf.plan import StudyPlan, run_trial
from fraudline.offline.studies.ae_prf.study import run_ae_prf_study
from fraudline.offline.studies.trials import Trial


@pytest.fixture(scope="module")
def study_outputs(study_dataset, tmp_path_factory):
    """The report and files of a study with both protocols, run as if imbalanced-learn were not installed."""
    plan = StudyPlan(("fixed", "fresh"), run_count=2, comparison_run_count=1)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setitem(sys.modules, "imblearn.combine", None)
        return run_ae_prf_study(study_dataset, plan, tmp_path_factory.mktemp("output"), print)


@pytest.fixture
def report(study_outputs):
    return study_outputs[0]


@pytest.fixture
def sweep_files(study_outputs):
    return study_outputs[1]


def find_rows(report, title_prefix, **expected_cells):
    """Return the rows that have `expected_cells`, in the table whose title starts with `title_prefix`."""
    (table,) = (table for table in report.tables if table.title.startswith(title_prefix))
    return [row for row in table.rows if expected_cells.items() <= row.items()]


def test_table_1_and_sweep_match_trial_outcomes(report, sweep_files, study_dataset):
    outcomes = [run_trial(study_dataset, Trial("ae-prf", "fresh", 20, run_index)) for run_index in range(2)]
    mcc_values = [matthews_corrcoef(outcome.test_is_fraud, outcome.test_scores > 0.25) for outcome in outcomes]
    paper_row, fixed_row, fresh_row = find_rows(report, "Table 1", Figure="MCC")
    assert (paper_row["Mean"], fixed_row["Source"], fresh_row["Runs"]) == (0.8441, "fixed", 2)
    expected_statistics = [min(mcc_values), np.mean(mcc_values), max(mcc_values)]
    assert [fresh_row["Minimum"], fresh_row["Mean"], fresh_row["Maximum"]] == pytest.approx(expected_statistics)
    sweep = pl.read_csv(sweep_files["sweep.csv"]).filter(protocol="fresh")
    assert len(sweep) == 101
    assert sweep.filter(threshold=0.25)["mcc"].item() == pytest.approx(np.mean(mcc_values), abs=1e-6)
    assert sweep_files["sweep.png"].startswith(b"\x89PNG")
    assert sweep_files["roc.png"].startswith(b"\x89PNG")


def test_report_lists_every_objective_and_partition(report):
    objective_rows = find_rows(report, "Three ways", Source="fresh", Runs=2)
    assert [row["Objective"] for row in objective_rows] == ["Best g-mean", "Best MCC", "Best recall, MCC > 0.5"]
    partition_rows = find_rows(report, "Partitions", Source="fixed", θ="0.25", Runs=1)
    assert [row["Partition"] for row in partition_rows] == ["64/16/20", "60/15/25", "40/10/50"]


def test_every_baseline_ranks_frauds_better_than_chance(report):
    measured_rows = find_rows(report, "Table 3", Source="fixed")
    assert len(measured_rows) == 7
    assert min(row["AUC"] for row in measured_rows) > 0.65


def test_resampling_before_split_inflates_knn_and_is_labelled_as_leak(report):
    knn_row, resampled_row, leaky_row = find_rows(report, "Table 4", Source="fresh")
    assert leaky_row["Method"].startswith("LEAK")
    assert leaky_row["MCC"] > max(knn_row["MCC"], resampled_row["MCC"]) + 0.05


def test_report_lists_skipped_methods_and_install_command_without_resampling_extra(report):
    assert "Skipped: ADASYN; SMOTE + Tomek links" in report.to_markdown()
    assert "pip install '.[resampling]'" in report.to_markdown()
    adasyn_rows = find_rows(report, "Table 2", Resampling="ADASYN", Source="fresh")
    assert {(row["Runs"], row["MCC"]) for row in adasyn_rows} == {(0, None)}


def test_report_warns_when_dataset_is_not_ccfd(report):
    assert "cannot be compared" in report.to_markdown()


def test_command_writes_results_and_resumes(cli, study_csv, tmp_path):
    command = ("study", "ae-prf", study_csv, "--quick", "--protocol", "fresh", "--out", tmp_path)
    initial_result = cli(*command, "--runs", 1)
    assert initial_result.stdout == (tmp_path / "tables.md").read_text()
    assert "[1/11] ae-prf" in initial_result.stderr
    assert {"sweep.png", "roc.png", "sweep.csv"} <= {path.name for path in tmp_path.iterdir()}
    resumed_result = cli(*command, "--runs", 2, "--json")
    assert "Resuming" in resumed_result.stderr
    assert "ae-prf, fresh split with 20% for test, run 1" not in resumed_result.stderr
    assert json.loads(resumed_result.stdout)["tables"][1]["rows"][1]["Runs"] == 2
