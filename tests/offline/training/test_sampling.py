"""Downsampling of negatives."""

import numpy as np
import pytest

from fraudline.offline.training.sampling import NegativeDownsampler


def test_downsampler_keeps_frauds_and_hard_negatives_with_unbiased_weights():
    inputs = np.random.default_rng(0).normal(size=(60_000, 3)).astype(np.float32)
    is_fraud, is_hard_negative = np.zeros((2, len(inputs)), bool)
    is_fraud[:100] = is_hard_negative[100:140] = True
    inputs[:140] += 6
    row_indices = np.arange(50_000)
    downsampler = NegativeDownsampler.from_labels(is_fraud)
    sampled_indices, weights = downsampler.sample_rows(inputs.__getitem__, is_fraud, row_indices, seed=0)
    assert sampled_indices.max() < len(row_indices)
    assert len(sampled_indices) < 2_500
    assert weights[is_fraud[sampled_indices]].tolist() == [1] * 100
    assert is_hard_negative[sampled_indices].sum() >= 36
    assert weights.sum() == pytest.approx(len(row_indices), rel=0.1)


def test_small_table_is_not_downsampled():
    inputs, is_fraud = np.zeros((500, 1), np.float32), np.arange(500) < 20
    downsampler = NegativeDownsampler.from_labels(is_fraud)
    sampled_indices, weights = downsampler.sample_rows(inputs.__getitem__, is_fraud, np.arange(500), seed=0)
    assert (len(sampled_indices), set(weights)) == (500, {1})
