"""Tests of the study dataset and its splits."""

from dataclasses import replace

import numpy as np
import pytest

from fraudline.detector.errors import InputError
from fraudline.offline.datasets.dataset import UNKNOWN
from fraudline.offline.datasets.loader import load_for_training
from fraudline.offline.studies import splits
from fraudline.offline.studies.splits import StudyDataset, make_study_dataset


def get_subset_sizes(split):
    return [len(subset.labels) for subset in (split.training, split.validation, split.test)]


def test_only_fresh_split_depends_on_seed(study_dataset):
    def get_test_inputs(protocol, seed):
        return study_dataset.create_split(protocol, seed, test_fraction=0.25, validation_fraction=0.2).test.inputs

    assert np.array_equal(get_test_inputs("fixed", 0), get_test_inputs("fixed", 1))
    assert not np.array_equal(get_test_inputs("fresh", 0), get_test_inputs("fresh", 1))


def test_fresh_split_is_stratified_and_uses_each_row_once(study_dataset):
    split = study_dataset.create_split("fresh", seed=3, test_fraction=0.5, validation_fraction=0.2)
    subsets = (split.training, split.validation, split.test)
    assert get_subset_sizes(split) == [320, 80, 400]
    assert [subset.is_fraud.sum() for subset in subsets] == [32, 8, 40]
    assert len(np.unique(np.vstack([subset.inputs for subset in subsets]), axis=0)) == 800


def test_scaler_is_fitted_to_training_rows_only(study_dataset):
    split = study_dataset.create_split("fresh", seed=0, test_fraction=0.5, validation_fraction=0.2)
    assert split.training.inputs.mean(axis=0) == pytest.approx(0, abs=1e-6)


def test_fixed_ccfd_splits_have_fraud_counts_implied_by_published_recalls(ccfd):
    study_dataset = make_study_dataset(load_for_training([ccfd]).dataset, quick=False)
    test_subsets = [study_dataset.create_split("fixed", 0, test_fraction, 0.2).test for test_fraction in (0.25, 0.2)]
    assert [subset.is_fraud.sum() for subset in test_subsets] == [120, 101]


def test_downsampling_affects_only_training_rows_and_its_bias_is_removed(study_dataset):
    limited_dataset = StudyDataset(study_dataset.dataset, max_training_rows_per_class=100)
    split = limited_dataset.create_split("fresh", seed=0, test_fraction=0.5, validation_fraction=0.2)
    assert get_subset_sizes(split) == [132, 80, 400]
    assert split.remove_sampling_bias(np.array([0, 32 / 132, 1])) == pytest.approx([0, 0.1, 1])


def test_quick_study_sample_preserves_fraud_rate(study_dataset, monkeypatch):
    monkeypatch.setattr(splits, "QUICK_MAX_ROWS", 400)
    assert np.bincount(make_study_dataset(study_dataset.dataset, quick=True).dataset.labels).tolist() == [360, 40]


def test_unlabelled_rows_are_excluded_and_too_few_frauds_are_rejected(study_dataset):
    labels = study_dataset.dataset.labels.copy()
    labels[np.flatnonzero(labels)[:60]] = UNKNOWN
    assert len(make_study_dataset(replace(study_dataset.dataset, labels=labels), quick=False).dataset) == 740
    labels[labels.argmax()] = UNKNOWN
    with pytest.raises(InputError, match=r"synthetic\.csv has 19 frauds .* needs 20"):
        make_study_dataset(replace(study_dataset.dataset, labels=labels), quick=False)
