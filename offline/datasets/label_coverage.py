"""Detection of selective labels: frauds that are labelled while the transactions around them are not.

Chargebacks and reviewed alerts label frauds long before anything labels a legitimate row. Training and metrics use only
labelled rows, so a model would learn that any recent row is fraud, and no false positive in that period would count.
"""

import numpy as np

from ...detector.arrays import Floats, Integers, Mask
from ...detector.errors import InputError, format_option
from ..formatting import format_count
from .dataset import FRAUD, LEGITIMATE, UNKNOWN, Labels

# A row's neighbours are this many rows on each side of it, in time order.
_NEIGHBOUR_RADIUS = 25
_MIN_UNLABELLED_ROWS = 5
# A row's coverage is the labelled fraction of its neighbours that are not frauds. The lower limit finds a period with
# only chargebacks in a table whose other labels are a sample.
_COVERAGE_LIMITS = (1 / 3, 1 / 50)
_MIN_ODDS_RATIO = 2.5
_MIN_G_STATISTIC = 10.83  # p = 0.001
# With fewer well-covered rows than this, the table does not show its true fraud rate.
_MIN_REFERENCE_ROWS = 50
_MAX_PLAUSIBLE_FRAUD_RATE = 0.25
_MIN_FRAUDS_WITHOUT_REFERENCE = 5


def find_selective_labels(labels: Labels, times: Floats | None, row_mask: Mask) -> Mask | None:
    """Return the mask of the labelled rows among unlabelled neighbours if they over-represent fraud, or else None.

    Only the rows of `row_mask` are tested; the others help to estimate the fraud rate. Rows are ordered by `times`, or
    by index if it is None. A random sample of `labels` is not selective, and neither is a period without any label.
    """
    is_labelled, is_fraud = labels != UNKNOWN, labels == FRAUD
    if (row_mask & ~is_labelled).sum() < _MIN_UNLABELLED_ROWS or FRAUD not in labels[row_mask]:
        return None
    if LEGITIMATE not in labels[row_mask]:
        return np.asarray(row_mask & is_fraud)
    order = _compute_time_order(times, len(labels))
    legitimate_counts = _count_neighbours(labels == LEGITIMATE, order)
    non_fraud_counts = legitimate_counts + _count_neighbours(~is_labelled, order)
    for coverage_limit in _COVERAGE_LIMITS:
        is_isolated: Mask = is_labelled & (legitimate_counts < coverage_limit * non_fraud_counts)
        if _has_excess_fraud(is_fraud[row_mask & is_isolated], is_fraud[is_labelled & ~is_isolated]):
            return row_mask & is_isolated
    return None


def reject_selective_labels(labels: Labels, times: Floats | None, row_mask: Mask) -> None:
    """Raise `InputError` if `find_selective_labels(labels, times, row_mask)` finds any."""
    if (is_selective := find_selective_labels(labels, times, row_mask)) is None:
        return
    fraud_count = int((labels[is_selective] == FRAUD).sum())
    unlabelled_count = int((labels[row_mask] == UNKNOWN).sum())
    time_requirement = f" It requires a time column, named by {format_option('time')}." if times is None else ""
    raise InputError(
        f"The labels are selective: {format_count(fraud_count, 'fraud')} and "
        f"{format_count(int(is_selective.sum()) - fraud_count, 'legitimate row')} are labelled among "
        f"{format_count(unlabelled_count, 'unlabelled row')}, as when labels come from chargebacks "
        "or reviewed alerts. Unlabelled rows are not counted, so a model and its precision would be wrong. "
        f"Set {format_option('legitimate_after')} to the time that a chargeback can take, such as 90d: older "
        f"unlabelled rows then count as legitimate, and newer labels are not used.{time_requirement} "
        "If the labelled rows are a random sample, remove the other rows."
    )


def find_immature_labels(labels: Labels, times: Floats) -> Mask:
    """Return the mask of the `labels` that are too recent to use, after `legitimate_after` has labelled the old rows.

    These are the labels from the earliest unlabelled row in `times` onward, unless that period is mostly labelled and
    its labels are not selective.
    """
    is_unlabelled = labels == UNKNOWN
    is_recent_label: Mask = ~is_unlabelled & (times >= times[is_unlabelled].min(initial=np.inf))
    is_mostly_labelled = (labels[is_recent_label] == LEGITIMATE).sum() > is_unlabelled.sum()
    if is_mostly_labelled and find_selective_labels(labels, times, np.ones(len(labels), np.bool_)) is None:
        return np.zeros(len(labels), np.bool_)
    return is_recent_label


def _compute_time_order(times: Floats | None, row_count: int) -> Integers:
    if times is None:
        return np.arange(row_count)
    # Ties are shuffled, because an export with dates but no clock times may list each day's frauds together.
    permutation = np.random.default_rng(0).permutation(row_count)
    return permutation[np.argsort(times[permutation], kind="stable")]


def _count_neighbours(row_mask: Mask, order: Integers) -> Integers:
    """Count, for each row, the other rows of `row_mask` that are within `_NEIGHBOUR_RADIUS` of it in `order`."""
    window_sums = np.convolve(row_mask[order], np.ones(2 * _NEIGHBOUR_RADIUS + 1))
    counts = np.empty(len(order), np.int64)
    counts[order] = window_sums[_NEIGHBOUR_RADIUS:-_NEIGHBOUR_RADIUS]
    return counts - row_mask


def _has_excess_fraud(isolated_is_fraud: Mask, reference_is_fraud: Mask) -> bool:
    """Test whether fraud is more frequent among the isolated rows than among the reference rows, by a G-test."""
    counts = np.array([np.bincount(is_fraud, minlength=2) for is_fraud in (isolated_is_fraud, reference_is_fraud)])
    (legitimate_count, fraud_count), (reference_legitimate_count, reference_fraud_count) = counts.tolist()
    # Chance clusters in a sparse sample are no reference: they are selected in the same way as the isolated rows.
    has_reference = reference_legitimate_count >= max(_MIN_REFERENCE_ROWS, legitimate_count / 10)
    is_implausible = fraud_count >= max(_MIN_FRAUDS_WITHOUT_REFERENCE, _MAX_PLAUSIBLE_FRAUD_RATE * counts[0].sum())
    if is_implausible and not has_reference:
        return True
    if fraud_count * reference_legitimate_count <= _MIN_ODDS_RATIO * legitimate_count * reference_fraud_count:
        return False
    expected_counts = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    is_observed = counts > 0
    g_statistic = 2 * (counts[is_observed] * np.log(counts[is_observed] / expected_counts[is_observed])).sum()
    return bool(g_statistic >= _MIN_G_STATISTIC)
