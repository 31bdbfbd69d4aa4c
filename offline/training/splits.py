"""Cross-validation folds, by time or at random. Both keep duplicate rows together."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from ...detector.arrays import Floats, Integers
from ...detector.schema import HOUR
from ..datasets.dataset import FRAUD, LEGITIMATE, Labels

MIN_SPAN_HOURS = 12
# The minimum number and fraction of each class's distinct rows on both sides of the start of out-of-time validation.
MIN_CLASS_ROWS_PER_SIDE = 20
MIN_CLASS_FRACTION_PER_SIDE = 0.1
# The fraction of the frauds that precede out-of-time validation.
INITIAL_FRAUD_FRACTION = 1 / 3
_HASH_CHUNK_ROWS = 4096


@dataclass(frozen=True)
class Fold:
    """A model that is fitted on `training_indices` predicts `held_out_indices`."""

    training_indices: Integers
    held_out_indices: Integers


def split_by_time(times: Floats | None, labels: Labels, groups: Integers, fold_count: int) -> list[Fold]:
    """Return up to `fold_count` folds that hold out consecutive periods, each trained on all rows before its period.

    About `INITIAL_FRAUD_FRACTION` of the frauds in `labels` precede the first period, and the periods share the rest
    equally. Rows with equal `times` stay together. Return no folds unless `times` span `MIN_SPAN_HOURS`, and each
    class has enough distinct `groups` both before the first period and from its start on.
    """
    if times is None or not (start_times := _find_period_start_times(times, labels, groups, fold_count)):
        return []
    return [
        Fold(np.flatnonzero(times < start), np.flatnonzero((times >= start) & (times < end)))
        for start, end in pairwise([*start_times, np.inf])
    ]


def split_at_random(labels: Labels, groups: Integers, fold_count: int, seed: int) -> list[Fold]:
    """Return the folds of `assign_folds`, which hold out each row exactly once."""
    fold_indices = assign_folds(groups, labels, fold_count, seed)
    return [
        Fold(np.flatnonzero(fold_indices != index), np.flatnonzero(fold_indices == index))
        for index in np.unique(fold_indices)
    ]


def _find_period_start_times(times: Floats, labels: Labels, groups: Integers, period_count: int) -> list[float]:
    """Return the ascending start time of each period, or no times if the rows are insufficient."""
    if not np.ptp(times) >= MIN_SPAN_HOURS * HOUR:
        return []
    distinct_rows = np.unique(groups, return_index=True)[1]
    class_times = [np.sort(times[distinct_rows][labels[distinct_rows] == label]) for label in (FRAUD, LEGITIMATE)]
    fraud_times = class_times[0]
    candidates = np.unique(fraud_times)
    for sorted_times in class_times:
        earlier_counts = np.searchsorted(sorted_times, candidates)
        smaller_side_counts = np.minimum(earlier_counts, len(sorted_times) - earlier_counts)
        min_count = max(MIN_CLASS_ROWS_PER_SIDE, MIN_CLASS_FRACTION_PER_SIDE * len(sorted_times))
        candidates = candidates[smaller_side_counts >= min_count]
    if not len(candidates):
        return []
    start_time = np.clip(fraud_times[int(len(fraud_times) * INITIAL_FRAUD_FRACTION)], candidates[0], candidates[-1])
    periods = np.array_split(fraud_times[fraud_times >= start_time], period_count)
    return sorted({float(period[0]) for period in periods})


def group_duplicate_rows(values: Floats) -> Integers:
    """Return a zero-based group index for each row of `values`. Rows whose values are all equal share a group."""
    column_salts = _hash_bits(np.arange(1, values.shape[1] + 1, dtype=np.uint64))
    row_hashes = np.zeros(len(values), np.uint64)
    for start in range(0, len(values), _HASH_CHUNK_ROWS):
        chunk = values[start : start + _HASH_CHUNK_ROWS]
        # Give all NaNs one bit pattern. Adding 0.0 converts -0.0 to 0.0.
        bits = np.where(np.isnan(chunk), np.nan, chunk + 0.0).view(np.uint64)
        row_hashes[start : start + _HASH_CHUNK_ROWS] = _hash_bits(bits ^ column_salts).sum(1)
    return np.unique(row_hashes, return_inverse=True)[1]


def _hash_bits(bits: NDArray[np.uint64]) -> NDArray[np.uint64]:
    for _ in range(2):
        bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return bits ^ (bits >> np.uint64(32))


def assign_folds(groups: Integers, labels: Labels, fold_count: int, seed: int) -> Integers:
    """Return each row's fold index, from 0 to `fold_count - 1`, shuffled by `seed`.

    Rows with the same value in `groups` share a fold. The groups are stratified by the maximum of their `labels`.
    """
    distinct_groups, group_indices = np.unique(groups, return_inverse=True)
    group_count = len(distinct_groups)
    group_labels = np.full(group_count, labels.min())
    np.maximum.at(group_labels, group_indices, labels)
    shuffled_order = np.random.default_rng(seed).permutation(group_count)
    stratified_order = shuffled_order[np.argsort(group_labels[shuffled_order], kind="stable")]
    group_folds = np.empty(group_count, np.int64)
    group_folds[stratified_order] = np.arange(group_count) % fold_count
    return group_folds[group_indices]
