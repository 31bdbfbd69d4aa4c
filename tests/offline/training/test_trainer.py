"""Model training with both recipes."""

import os
from dataclasses import replace

import numpy as np
import pytest

from fraudline.detector.drift.histogram import count_above
from fraudline.detector.errors import InputError
from fraudline.detector.schema import DAY, Field, Schema
from fraudline.offline.datasets.dataset import FRAUD, LEGITIMATE, UNKNOWN
from fraudline.offline.training.options import TrainingOptions
from fraudline.offline.training.trainer import train_model
from tests.support.models import (
    AMOUNT_COLUMN,
    DAY_COUNT,
    NOISE_COLUMN,
    RISK_COLUMN,
    SCHEMA,
    TIME_COLUMN,
    compute_roc_auc,
    make_mixed_dataset,
    train_mixed_model,
)

HOLDOUT = make_mixed_dataset(row_count=20_000, fraud_count=600, seed=1)
parametrize_recipe = pytest.mark.parametrize("recipe", ["default", "paper"])


def compute_model_auc(model, dataset):
    return compute_roc_auc(model.score(dataset.values).probability, dataset.labels == FRAUD)


def select_columns(dataset, column_indices):
    schema = Schema(tuple(SCHEMA.fields[index] for index in column_indices))
    return replace(dataset, schema=schema, values=np.ascontiguousarray(dataset.values[:, column_indices]))


@pytest.mark.parametrize(("recipe", "min_auc"), [("default", 0.96), ("paper", 0.85)])
def test_model_ranks_held_out_frauds(recipe, min_auc):
    assert compute_model_auc(train_mixed_model(recipe=recipe), HOLDOUT) > min_auc


def test_paper_recipe_fits_100_trees_on_latent_code():
    model = train_mixed_model(recipe="paper")
    (forest,) = model.classifier.forests
    code, _ = model.classifier.encoder.run(model.scaler.build_inputs(HOLDOUT.values))
    assert (len(forest.roots), code.shape[1]) == (100, round(model.scaler.input_count * 18 / 30))
    np.testing.assert_array_equal(model.score(HOLDOUT.values).probability, forest.sum_leaves(code))


def test_default_recipe_probability_is_calibrated():
    probability = train_mixed_model().score(HOLDOUT.values).probability
    for low, high in ((0, 0.05), (0.05, 0.5), (0.5, 1)):
        is_in_bin = (probability > low) & (probability <= high)
        assert probability[is_in_bin].mean() == pytest.approx(HOLDOUT.labels[is_in_bin].mean(), abs=0.01, rel=0.3)


@parametrize_recipe
def test_same_seed_gives_identical_model_for_any_core_count(recipe, monkeypatch):
    expected_model = train_mixed_model(recipe=recipe)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 5)
    model = train_model(make_mixed_dataset(), TrainingOptions(recipe=recipe))
    assert (model.id, model.files) == (expected_model.id, expected_model.files)


def test_different_seed_gives_different_trees():
    assert train_mixed_model(seed=1).files["extra-trees.npy"] != train_mixed_model().files["extra-trees.npy"]


def test_column_names_do_not_affect_model_files():
    renamed_fields = tuple(
        Field(f"V{index}", field.kind, field.optional, field.categories) for index, field in enumerate(SCHEMA.fields)
    )
    model = train_model(replace(make_mixed_dataset(), schema=Schema(renamed_fields)), TrainingOptions())
    assert model.files == train_mixed_model().files


@parametrize_recipe
def test_random_labels_validate_at_chance_despite_duplicate_rows(recipe):
    dataset = make_mixed_dataset(row_count=600, fraud_count=150, risk_shift=0)
    model = train_model(
        dataset.select_rows(np.tile(np.arange(len(dataset)), 3)), TrainingOptions(recipe=recipe, force=True)
    )
    assert model.manifest.validation.metrics["roc_auc"] < 0.65
    # Validation would report this in-sample AUC if duplicates leaked across folds.
    assert compute_model_auc(model, dataset) > 0.9


def test_validation_metrics_histograms_and_drift_reference_are_consistent():
    model = train_mixed_model()
    validation = model.manifest.validation
    dataset = make_mixed_dataset()
    assert validation.method == "out-of-time"
    assert sum(validation.fraud) == 40
    assert sum(validation.fraud) + sum(validation.legitimate) == (dataset.times >= validation.start_time).sum()
    assert count_above(np.array(validation.fraud), model.threshold) == validation.metrics["tp"]
    assert np.array(model.manifest.drift.counts)[:, 0].sum() == len(dataset)


def test_validation_does_not_credit_patterns_that_last_only_one_burst():
    dataset = make_mixed_dataset(row_count=1000, risk_shift=0)
    # Each burst of ten consecutive frauds has a risk value of its own.
    dataset.values[dataset.labels == FRAUD, RISK_COLUMN] = np.repeat([-1, 0.5, -0.5, 1, 0, 1.5], 10)
    out_of_time, random = (
        train_model(select_columns(dataset, columns), TrainingOptions(force=True)).manifest.validation
        for columns in ([TIME_COLUMN, RISK_COLUMN, NOISE_COLUMN], [RISK_COLUMN, NOISE_COLUMN])
    )
    assert (out_of_time.method, random.method) == ("out-of-time", "random")
    assert out_of_time.metrics["average_precision"] < 0.25 < 0.5 < random.metrics["average_precision"]


@pytest.mark.parametrize(("recipe", "validation_fraction"), [("default", 1), ("paper", 0.2)])
def test_unlabelled_rows_are_not_treated_as_legitimate(recipe, validation_fraction):
    dataset = make_mixed_dataset(fraud_count=500)
    labels = dataset.labels.copy()
    labels[np.delete(np.flatnonzero(labels == FRAUD), np.s_[::5])] = UNKNOWN
    model = train_model(replace(dataset, labels=labels), TrainingOptions(recipe=recipe))
    validation = model.manifest.validation
    validation_labels = labels[dataset.times >= (validation.start_time or 0)]
    assert model.manifest.training.row_count == 1600
    assert sum(validation.fraud) == (validation_labels == FRAUD).sum() * validation_fraction
    assert sum(validation.legitimate) == (validation_labels == LEGITIMATE).sum() * validation_fraction
    # Forests that were fitted on the unlabelled frauds as legitimate rows would score them much lower.
    unlabelled_probability = model.score(dataset.values[labels == UNKNOWN]).probability
    holdout_probability = model.score(HOLDOUT.values[HOLDOUT.labels == FRAUD]).probability
    assert unlabelled_probability.mean() == pytest.approx(holdout_probability.mean(), rel=0.15)
    assert np.array(model.manifest.drift.counts)[:, 0].sum() == pytest.approx(2000 * validation_fraction, rel=0.1)


@pytest.mark.parametrize(("recipe", "min_frauds"), [("default", 10), ("paper", 25)])
def test_too_few_frauds_error_reports_minimum(recipe, min_frauds):
    options = TrainingOptions(recipe=recipe, force=True)
    with pytest.raises(InputError, match=f"Too few frauds.*at least {min_frauds} are needed.*has {min_frauds - 1}"):
        train_model(make_mixed_dataset(row_count=300, fraud_count=min_frauds - 1), options)
    assert (
        train_model(make_mixed_dataset(row_count=300, fraud_count=min_frauds), options).manifest.training.fraud_count
        == min_frauds
    )


def test_duplicate_frauds_count_once_toward_minimum():
    dataset = make_mixed_dataset(row_count=100, fraud_count=4)
    with pytest.raises(InputError, match=r"has 4 \(20 including duplicates\)"):
        train_model(dataset.select_rows(np.tile(np.arange(100), 5)), TrainingOptions())


def test_dataset_without_legitimate_labels_is_rejected():
    dataset = make_mixed_dataset()
    labels = np.where(dataset.labels == LEGITIMATE, UNKNOWN, FRAUD).astype(np.int8)
    with pytest.raises(InputError, match="Too few legitimate rows"):
        train_model(replace(dataset, labels=labels), TrainingOptions())


@parametrize_recipe
def test_training_supports_single_column_without_time_or_amount(recipe):
    model = train_model(
        select_columns(make_mixed_dataset(row_count=600), [RISK_COLUMN]), TrainingOptions(recipe=recipe)
    )
    assert model.manifest.training.first_time is None
    assert compute_model_auc(model, select_columns(HOLDOUT, [RISK_COLUMN])) > 0.85


def test_training_supports_fraud_as_majority_class():
    model = train_model(make_mixed_dataset(row_count=300, fraud_count=240), TrainingOptions())
    assert compute_model_auc(model, HOLDOUT) > 0.95


@pytest.mark.parametrize(
    ("column_indices", "options", "expected_message"),
    [
        ([RISK_COLUMN, NOISE_COLUMN], TrainingOptions(objective="cost"), "`amount`"),
        ([RISK_COLUMN, AMOUNT_COLUMN], TrainingOptions(objective="alerts-per-day", alerts_per_day=5), "`time`"),
    ],
)
def test_missing_objective_column_error_names_option(column_indices, options, expected_message):
    with pytest.raises(InputError, match=expected_message):
        train_model(select_columns(make_mixed_dataset(), column_indices), options)


def test_alert_budget_holds_on_held_out_rows():
    model = train_mixed_model(objective="alerts-per-day", alerts_per_day=25)
    holdout_day_count = DAY_COUNT * len(HOLDOUT) / model.manifest.training.row_count
    alert_count = (model.score(HOLDOUT.values).probability > model.threshold).sum()
    assert alert_count / holdout_day_count == pytest.approx(25, rel=0.3)


def test_manifest_records_training_data_and_options():
    training = train_mixed_model(seed=1).manifest.training
    assert (training.sources, training.row_count, training.fraud_count) == (("synthetic.csv",), 2000, 60)
    assert training.last_time - training.first_time == pytest.approx(DAY_COUNT * DAY, rel=0.01)
    assert training.options["seed"] == 1
