"""Each kind of second opinion, from training through a model directory to a live worker."""

from typing import get_args

import numpy as np
import polars as pl
import pytest

from fraudline.detector.decisions.policy import DecisionPolicy
from fraudline.detector.model.storage import load_model, save_model
from fraudline.offline.datasets.loader import load_for_training
from fraudline.offline.training.options import SecondOpinionName, TrainingOptions
from fraudline.offline.training.trainer import train_model


def create_dataset(csv_path, fraud_scale=1, fraud_shift=1.5, seed=0):
    """Write 1,000 rows to `csv_path` and load them. Frauds have mean `fraud_shift` and deviation `fraud_scale`."""
    rng = np.random.default_rng(seed)
    is_fraud = np.arange(1000) % 10 == 0
    columns = rng.normal(size=(5, 1000)) * np.where(is_fraud, fraud_scale, 1) + is_fraud * fraud_shift
    pl.DataFrame(dict(zip("abcde", columns, strict=True)) | {"fraud": is_fraud}).write_csv(csv_path)
    return load_for_training([csv_path]).dataset


@pytest.fixture(scope="module")
def training_dataset(tmp_path_factory):
    return create_dataset(tmp_path_factory.mktemp("training") / "synthetic.csv")


@pytest.fixture(scope="module", params=get_args(SecondOpinionName))
def model_directory(request, training_dataset, tmp_path_factory):
    model = train_model(training_dataset, TrainingOptions(recipe="paper", second_opinion=request.param, k_best=3))
    assert model.manifest.opinion.kind == request.param
    directory = tmp_path_factory.mktemp(request.param) / "model"
    save_model(model, directory)
    return directory


def test_saved_model_reproduces_training_score_percentiles(model_directory, training_dataset):
    model = load_model(model_directory)
    scores = model.score(training_dataset.values)
    assert model.manifest.opinion.get_score_at_percentile(99) == np.percentile(scores.anomaly, 99).round(6)
    assert (model.manifest.opinion.get_percentiles(scores.anomaly) >= 99).sum() == 10


def test_live_worker_publishes_same_scores_as_model(model_directory, cli, service_env, tmp_path):
    csv_path, alerts_path = tmp_path / "synthetic.csv", tmp_path / "alerts.csv"
    dataset = create_dataset(csv_path, seed=1)
    cli("backtest", csv_path, "--model", model_directory, "--bus", "--alerts", alerts_path, env=service_env)
    published_scores = dict(pl.read_csv(alerts_path).select("id", "anomaly_score").iter_rows())
    expected_scores = dict(zip(dataset.ids, load_model(model_directory).score(dataset.values).anomaly, strict=True))
    assert len(published_scores) > 50
    assert published_scores.items() <= expected_scores.items()


def test_second_opinion_no_better_than_chance_agrees_with_no_alert(tmp_path):
    dataset = create_dataset(tmp_path / "synthetic.csv", fraud_scale=0.4, fraud_shift=0)
    model = train_model(dataset, TrainingOptions(recipe="paper", force=True))
    decisions = DecisionPolicy(model.manifest.opinion).decide(model.score(dataset.values), 0.5)
    assert not decisions.second_opinion_agrees.any()
