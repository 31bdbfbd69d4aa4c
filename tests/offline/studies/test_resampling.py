"""Tests of the resampling of training rows."""

from dataclasses import replace

import numpy as np
import pytest

from fraudline.offline.studies.ae_prf.plan import run_trial
from fraudline.offline.studies.one_class.methods import SplitEvaluator
from fraudline.offline.studies.outcome import MethodUnavailableError
from fraudline.offline.studies.resampling import PAPER_FRAUD_RATIO, resample_randomly, resample_training_rows
from fraudline.offline.studies.splits import Subset
from fraudline.offline.studies.trials import Trial


@pytest.fixture
def split(study_dataset):
    return study_dataset.create_split("fresh", seed=0, test_fraction=0.2, validation_fraction=0.2)


def test_random_resampling_keeps_every_fraud_and_repeats_no_legitimate_row():
    is_fraud = np.arange(1000) < 10
    row_indices = resample_randomly(is_fraud, seed=0)
    assert (len(row_indices), is_fraud[row_indices].sum()) == (1000, 340)
    assert len(set(row_indices)) == 10 + 660


@pytest.mark.resampling
@pytest.mark.parametrize("sampler_name", ["adasyn", "smote", "smote-tomek"])
def test_only_training_rows_are_resampled(split, sampler_name):
    resampled_split = resample_training_rows(split, sampler_name, PAPER_FRAUD_RATIO)
    assert resampled_split.training.is_fraud.mean() == pytest.approx(0.34, abs=0.02)
    assert resampled_split.test is split.test
    assert resampled_split.validation is split.validation


@pytest.mark.resampling
def test_resampling_is_unavailable_if_target_ratio_is_already_reached(split):
    with pytest.raises(MethodUnavailableError, match=r"already have at least the target ratio of 0\.1 "):
        resample_training_rows(split, "smote", fraud_ratio=0.1)


@pytest.mark.resampling
def test_adasyn_is_unavailable_if_classes_do_not_overlap(split):
    separated_subset = Subset(split.training.inputs + 100 * split.training.is_fraud[:, None], split.training.labels)
    with pytest.raises(MethodUnavailableError, match="cannot resample"):
        resample_training_rows(replace(split, training=separated_subset), "adasyn", PAPER_FRAUD_RATIO)


@pytest.mark.resampling
@pytest.mark.parametrize("method", ["adasyn", "smote-tomek"])
def test_resampling_raises_ae_prf_scores_on_same_test_rows(study_dataset, method):
    baseline_outcome = run_trial(study_dataset, Trial("ae-prf", "fresh", 20, 0))
    resampled_outcome = run_trial(study_dataset, Trial(method, "fresh", 20, 0))
    assert np.array_equal(resampled_outcome.test_is_fraud, baseline_outcome.test_is_fraud)
    assert resampled_outcome.test_scores.mean() > baseline_outcome.test_scores.mean()
    assert resampled_outcome.compute_metrics(0.5)["roc_auc"] > 0.85


@pytest.mark.resampling
def test_smote_raises_recall_and_lowers_precision(split):
    evaluator = SplitEvaluator(split, k_best=2)
    baseline_metrics = evaluator.evaluate_method("logistic").compute_metrics(0.5)
    smote_metrics = evaluator.evaluate_method("logistic-smote").compute_metrics(0.5)
    assert smote_metrics["recall"] > baseline_metrics["recall"]
    assert smote_metrics["precision"] < baseline_metrics["precision"]
