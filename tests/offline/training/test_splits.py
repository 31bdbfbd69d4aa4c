"""Duplicate grouping and fold assignment."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from fraudline.detector.schema import DAY, HOUR
from fraudline.offline.datasets.dataset import FRAUD
from fraudline.offline.training.splits import assign_folds, group_duplicate_rows, split_by_time

EDGE_CASE_FLOATS = st.sampled_from([0.0, -0.0, 1.0, -1.0, 2.0, 1 + 2**-52, np.nan, -np.nan])


@given(arrays(np.float64, st.tuples(st.integers(1, 30), st.integers(1, 3)), elements=EDGE_CASE_FLOATS))
def test_rows_share_group_if_and_only_if_values_are_equal(values):
    groups = group_duplicate_rows(values)
    is_equal = ((values[:, None] == values) | (np.isnan(values[:, None]) & np.isnan(values))).all(axis=2)
    np.testing.assert_array_equal(groups[:, None] == groups, is_equal)


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 1)), min_size=1), st.integers(2, 5), st.integers(0, 9))
def test_folds_keep_groups_together_and_stratify_frauds(rows, fold_count, seed):
    groups, labels = np.array(rows).T
    folds = assign_folds(groups, labels.astype(np.int8), fold_count, seed)
    assert len(set(zip(groups, folds, strict=True))) == len(set(groups))
    fraud_group_counts = [len(set(groups[(folds == fold) & (labels == FRAUD)])) for fold in range(fold_count)]
    assert np.ptp(fraud_group_counts) <= 1


ROW_INDICES = np.arange(900)
LABELS = (ROW_INDICES % 10 == 0).astype(np.int8)


@pytest.mark.parametrize(("distinct_time_count", "held_out_counts"), [(900, [200] * 3), (3, [300, 300]), (2, [450])])
def test_each_period_is_predicted_from_all_earlier_rows_only(distinct_time_count, held_out_counts):
    order = np.random.default_rng(0).permutation(900)
    times, labels = (ROW_INDICES * distinct_time_count // 900 * float(DAY))[order], LABELS[order]
    folds = split_by_time(times, labels, ROW_INDICES, 3)
    assert [len(fold.held_out_indices) for fold in folds] == held_out_counts
    for fold in folds:
        assert fold.training_indices.tolist() == np.flatnonzero(times < times[fold.held_out_indices].min()).tolist()


@pytest.mark.parametrize(
    ("times", "labels", "groups"),
    [
        pytest.param(None, LABELS, ROW_INDICES, id="no times"),
        pytest.param(np.linspace(0, 11 * HOUR, 900), LABELS, ROW_INDICES, id="short span"),
        pytest.param(np.linspace(0, DAY, 900), LABELS * (ROW_INDICES < 390), ROW_INDICES, id="39 frauds"),
        pytest.param(np.linspace(0, DAY, 900), LABELS, ROW_INDICES // 30 * 2 + LABELS, id="30 distinct frauds"),
        pytest.param(np.linspace(0, DAY, 900), (ROW_INDICES < 90).astype(np.int8), ROW_INDICES, id="frauds first"),
    ],
)
def test_rows_are_not_split_by_time_without_enough_time_or_rows(times, labels, groups):
    assert split_by_time(times, labels, groups, 3) == []
