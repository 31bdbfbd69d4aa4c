"""Binary classification metrics that depend on numpy only.

A row is an alert if its score is strictly greater than the threshold. Functions that return scalars report an undefined
metric as None. Functions that take counts are vectorized, for example over thresholds or bootstrap samples, and report
an undefined metric as NaN.
"""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ...detector.arrays import Floats, Integers, Mask


def convert_nan_to_none(value: float | np.floating | Floats) -> float | None:
    """Return the scalar `value` as a float, or None if it is NaN."""
    return None if math.isnan(value) else float(value)


def convert_metrics_to_scalars(metrics: Mapping[str, Floats]) -> dict[str, float | None]:
    """Convert each zero-dimensional array in `metrics` to a float, or to None if it is NaN."""
    return {name: convert_nan_to_none(value) for name, value in metrics.items()}


def compute_ratio(numerator: ArrayLike, denominator: ArrayLike) -> Floats:
    """Divide `numerator` by `denominator` element-wise. The result is NaN where `denominator` is 0."""
    ratio: Floats = np.asarray(numerator) / np.where(np.equal(denominator, 0), np.nan, denominator)
    return ratio


def compute_confusion_metrics(tp: ArrayLike, fp: ArrayLike, fn: ArrayLike, tn: ArrayLike) -> dict[str, Floats]:
    """Compute accuracy, precision, recall, tnr, f1, g_mean and mcc from the counts `tp`, `fp`, `fn` and `tn`."""
    tp, fp, fn, tn = (np.asarray(counts, np.float64) for counts in (tp, fp, fn, tn))
    recall, tnr = compute_ratio(tp, tp + fn), compute_ratio(tn, tn + fp)
    return {
        "accuracy": compute_ratio(tp + tn, tp + fp + fn + tn),
        "precision": compute_ratio(tp, tp + fp),
        "recall": recall,
        "tnr": tnr,
        "f1": compute_ratio(2 * tp, 2 * tp + fp + fn),
        "g_mean": np.sqrt(recall * tnr),
        "mcc": compute_ratio(tp * tn - fp * fn, np.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn))),
    }


def group_tied_scores(scores: Floats) -> tuple[Floats, Integers]:
    """Return the distinct values of `scores` in descending order, and each row's index into them."""
    negated_scores, group_indices = np.unique(-scores, return_inverse=True)
    return -negated_scores, group_indices


def count_classes_by_group(group_indices: Integers, is_fraud: Mask, group_count: int) -> tuple[Integers, Integers]:
    """Count the frauds and the legitimate rows in each of `group_count` groups, given each row's `group_indices`."""
    fraud_counts = np.bincount(group_indices[is_fraud], minlength=group_count)
    legitimate_counts = np.bincount(group_indices[~is_fraud], minlength=group_count)
    return fraud_counts, legitimate_counts


def compute_ranking_metrics(fraud_counts: Integers, legitimate_counts: Integers) -> dict[str, Floats]:
    """Compute average_precision and roc_auc.

    The last axis of `fraud_counts` and `legitimate_counts` has one count per group of tied scores, highest score first.
    """
    tp, fp = fraud_counts.cumsum(-1), legitimate_counts.cumsum(-1)
    fraud_total, legitimate_total = fraud_counts.sum(-1), legitimate_counts.sum(-1)
    precision = tp / np.maximum(tp + fp, 1)
    # A tied pair of a fraud and a legitimate row counts as half a concordant pair.
    concordant_pair_count = (legitimate_counts * (tp - fraud_counts / 2)).sum(-1)
    return {
        "average_precision": compute_ratio((fraud_counts * precision).sum(-1), fraud_total),
        "roc_auc": compute_ratio(concordant_pair_count, fraud_total * legitimate_total),
    }


@dataclass(frozen=True, slots=True)
class ConfusionMatrix:
    """The counts of true positives, false positives, false negatives and true negatives. Fraud is positive."""

    tp: int
    fp: int
    fn: int
    tn: int

    @classmethod
    def from_predictions(cls, is_alert: Mask, is_fraud: Mask) -> Self:
        """Count the outcomes of the predictions `is_alert` against the labels `is_fraud`."""
        tn, fn, fp, tp = np.bincount(2 * is_alert + is_fraud, minlength=4).tolist()
        return cls(tp, fp, fn, tn)

    def compute_metrics(self) -> dict[str, float | None]:
        """Compute accuracy, precision, recall, tnr, f1, g_mean and mcc."""
        return convert_metrics_to_scalars(compute_confusion_metrics(self.tp, self.fp, self.fn, self.tn))


def compute_all_metrics(scores: Floats, is_fraud: Mask, threshold: float) -> dict[str, float | None]:
    """Compute the confusion counts and metrics of `scores` against `is_fraud` at `threshold`, and ranking metrics."""
    confusion = ConfusionMatrix.from_predictions(scores > threshold, is_fraud)
    distinct_scores, group_indices = group_tied_scores(scores)
    ranking_metrics = compute_ranking_metrics(*count_classes_by_group(group_indices, is_fraud, len(distinct_scores)))
    return asdict(confusion) | confusion.compute_metrics() | convert_metrics_to_scalars(ranking_metrics)
