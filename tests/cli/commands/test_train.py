"""`fraudline train`, and the quality of the models that it produces."""

import json

import numpy as np
import polars as pl
from sklearn.model_selection import train_test_split

from fraudline.detector.model.storage import load_model
from fraudline.offline.datasets.dataset import FRAUD
from fraudline.offline.datasets.loader import load_for_model, load_for_training
from fraudline.offline.evaluation.metrics import compute_all_metrics
from fraudline.offline.io.options import TableOptions
from fraudline.offline.training.options import TrainingOptions
from fraudline.offline.training.trainer import train_model
from tests.support.models import compute_roc_auc

ROW_COUNT = 600


def write_table(path, fraud_count=60, fraud_scale=0.1):
    """Write a table whose frauds are at the centre of the distribution, so that they are not anomalies."""
    rng = np.random.default_rng(0)
    is_fraud = rng.permutation(ROW_COUNT) < fraud_count
    features = {
        name: (rng.normal(size=ROW_COUNT) * np.where(is_fraud, fraud_scale, 1)).round(4) for name in ("a", "b", "c")
    }
    pl.DataFrame({"time": np.arange(ROW_COUNT) * 300, **features, "is_fraud": is_fraud}).write_csv(path)
    return path


def test_train_reports_the_columns_the_threshold_and_an_untrusted_second_opinion(cli, tmp_path):
    table_path, model_directory = write_table(tmp_path / "table.csv"), tmp_path / "new" / "model"
    output = cli("train", table_path, "--out", model_directory, "--objective", "g-mean", "--seed", 3).stdout
    manifest = json.loads((model_directory / "manifest.json").read_bytes())
    assert "is_fraud" in output
    start_time = manifest["validation"]["start_time"]
    assert f"Validation method: out of time: the rows from {start_time:,.0f} s on" in output
    assert f"out of time: the rows from {start_time:,.0f} s on" in cli("inspect", model_directory).stdout
    assert f"θ = {manifest['threshold']}, chosen for g-mean on {ROW_COUNT - start_time / 300:.0f} out-of-" in output
    assert f"{manifest['validation']['figures']['tp']} of 40 frauds caught" in output
    assert "among validation alerts, so it will not raise any alert's priority" in output
    assert f"Wrote model {manifest['id']}" in output
    retrained_model = train_model(load_for_training([table_path]).dataset, TrainingOptions(objective="g-mean", seed=3))
    assert retrained_model.id == manifest["id"]


def test_too_few_frauds_fail_without_creating_the_output_directory(cli, tmp_path):
    table_path = write_table(tmp_path / "table.csv", fraud_count=4)
    assert "at least 10 are needed" in cli("train", table_path, "--out", tmp_path / "model", fails=True).stderr
    assert list(tmp_path.iterdir()) == [table_path]


def test_model_no_better_than_chance_is_written_only_with_force(cli, tmp_path):
    arguments = ("train", write_table(tmp_path / "table.csv", 30, fraud_scale=1), "--out", tmp_path / "model")
    assert "To accept the model anyway, use --force." in cli(*arguments, fails=True).stderr
    assert not (tmp_path / "model").exists()
    assert "Validation method: random rows" in cli(*arguments, "--force").stdout


def test_output_directory_with_other_files_is_rejected_before_training(cli, tmp_path):
    result = cli("train", write_table(tmp_path / "table.csv"), "--out", tmp_path, fails=True)
    assert "holds table.csv" in result.stderr
    assert result.stdout == ""


def test_ccfd_model_trained_on_day_1_detects_fraud_on_day_2(ccfd, ccfd_model):
    model = load_model(ccfd_model)
    dataset = load_for_model([ccfd], model.schema, TableOptions(day="2")).dataset
    metrics = compute_all_metrics(model.score(dataset.values).probability, dataset.labels == FRAUD, model.threshold)
    assert (model.manifest.training.row_count, len(dataset)) == (144_786, 140_021)
    assert metrics["average_precision"] >= 0.77
    assert metrics["mcc"] >= 0.75
    assert model.manifest.validation.method == "out-of-time"


def test_unmodified_home_credit_table_reaches_the_minimum_roc_auc(home_credit):
    dataset = load_for_training([home_credit], TableOptions(label="TARGET", id="SK_ID_CURR")).dataset
    split_indices = train_test_split(np.arange(len(dataset)), test_size=0.2, stratify=dataset.labels, random_state=0)
    training_set, test_set = (dataset.select_rows(np.sort(indices)) for indices in split_indices)
    probabilities = train_model(training_set, TrainingOptions()).score(test_set.values).probability
    assert compute_roc_auc(probabilities, test_set.labels == FRAUD) >= 0.70
