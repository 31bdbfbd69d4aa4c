"""Target encoding of categories, and the absence of label leakage."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from fraudline.detector.model.explanations import explain_rows
from fraudline.detector.model.storage import load_model, save_model
from fraudline.detector.schema import DAY, UNSEEN_CATEGORY, Field, Schema
from fraudline.offline.datasets.dataset import Dataset
from fraudline.offline.training.options import TrainingOptions
from fraudline.offline.training.target_encoding import CategoryCodes, TargetEncoder
from fraudline.offline.training.trainer import train_model

parametrize_times = pytest.mark.parametrize("has_times", [False, True])


def fit_encoder(values, labels, times=None, groups=None, training_count=None):
    """Return the encodings and inputs of the category `values`, fitted on the first `training_count` rows."""
    indices, field = np.arange(len(values)), CategoryCodes.from_values(np.array(values, float), 2)
    encoder = TargetEncoder({0: field}, np.array(labels, np.int8), indices if groups is None else groups, times)
    encodings, inputs = encoder.fit(indices[:training_count], seed=0)
    return encodings[0], inputs[:, 0]


def make_dataset(merchants, risks, labels, has_times):
    fields = [Field("merchant", "category", categories=tuple(f"M{code}" for code in range(merchants.max() + 1)))]
    fields += [Field("risk", "number"), Field("time", "time")]
    columns = [merchants, risks, np.linspace(0, 10 * DAY, len(labels))]
    ids, width = pl.Series(np.arange(len(labels))).cast(pl.String), 2 + has_times
    return Dataset(Schema(tuple(fields[:width])), ids, np.column_stack(columns[:width]), labels.astype(np.int8))


def test_training_rows_are_encoded_from_strictly_earlier_rows_and_other_rows_from_all_training_rows():
    values, labels = [0, 0, 0, 0, 1, np.nan, 0, 1, UNSEEN_CATEGORY], [1, 1, 0, 1, 0, 0, 0, 1, 1]
    times = np.array([3.0, 1, 2, 2, 4, 5, 6, 7, 8])
    encodings, inputs = fit_encoder(values, labels, times, training_count=6)
    assert np.exp(encodings) == pytest.approx([4 / 2, 1 / 2], rel=1e-3)
    assert np.exp(inputs) == pytest.approx([3 / 2, 1, 2, 2, 1, 1, 4 / 2, 1 / 2, 1], rel=1e-3)


@pytest.mark.parametrize("times", [None, np.zeros(40)], ids=["no times", "equal times"])
def test_rows_without_an_order_are_encoded_without_their_own_or_their_duplicates_labels(times):
    groups = np.arange(40) // 2
    _, inputs = fit_encoder(groups == 0, groups % 2 == 0, times, groups)
    assert inputs[:2].tolist() == [0, 0]
    _, inputs = fit_encoder(groups % 2 == 0, groups % 2 == 0, times, groups)
    assert (np.sign(inputs) == np.where(groups % 2, -1, 1)).all()


@parametrize_times
def test_saved_model_detects_rare_fraudulent_merchants(has_times, tmp_path):
    rng = np.random.default_rng(0)
    merchants = rng.permutation(np.arange(2000) % 100)
    is_fraudulent = np.arange(100) % 20 == 19
    labels = is_fraudulent[merchants] & (rng.random(2000) < 0.9)
    dataset = make_dataset(merchants, rng.normal(size=2000), labels, has_times)
    save_model(train_model(dataset, TrainingOptions(second_opinion="ocsvm")), tmp_path / "model")
    model = load_model(tmp_path / "model")
    rows = np.repeat(model.scaler.typical_values[None], 101, axis=0)
    rows[:, 0] = [*range(100), UNSEEN_CATEGORY]
    assert (model.score(rows).probability > model.threshold).tolist() == [*is_fraudulent, False]
    assert explain_rows(model, rows[19:20])[0][0].value == "M19"
    # The autoencoder and the second opinion read no label, and these merchants are equally frequent.
    scores = model.score(rows[18:20])
    assert (scores.error[0], scores.anomaly[0]) == (scores.error[1], scores.anomaly[1])


@parametrize_times
def test_noise_category_does_not_raise_validation_metrics(has_times):
    rng = np.random.default_rng(0)
    labels = rng.random(1200) < 0.05
    dataset = make_dataset(rng.integers(400, size=1200), rng.normal(labels * 1.5), labels, has_times)
    baseline = replace(dataset, schema=Schema(dataset.schema.fields[1:]), values=dataset.values[:, 1:].copy())
    metrics, baseline_metrics = (
        train_model(rows, TrainingOptions()).manifest.validation.metrics for rows in (dataset, baseline)
    )
    for name in ("roc_auc", "average_precision"):
        assert metrics[name] < baseline_metrics[name] + 0.02
