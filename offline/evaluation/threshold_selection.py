"""The metrics at every threshold, and the selection of a threshold for an objective."""

import itertools
import math

import numpy as np
from numpy.typing import ArrayLike

from ...detector.arrays import Floats, Integers, Mask
from .metrics import (
    compute_confusion_metrics,
    compute_ranking_metrics,
    convert_metrics_to_scalars,
    count_classes_by_group,
    group_tied_scores,
)
from .objectives import DEFAULT_REVIEW_COST, RECALL_OBJECTIVE_MIN_MCC, Objective


class ThresholdSweep:
    """The outcomes of `scores` against `is_fraud` at every threshold, with optional transaction `amounts`.

    Cutoff index `i` alerts on the `i` highest distinct scores. The attributes `scores`, `fraud_counts` and
    `legitimate_counts` have one element per distinct score, highest first. The others have one per cutoff index.
    """

    def __init__(self, scores: Floats, is_fraud: Mask, amounts: Floats | None = None) -> None:
        self.scores, group_indices = group_tied_scores(scores)
        group_count = len(self.scores)
        self.fraud_counts, self.legitimate_counts = count_classes_by_group(group_indices, is_fraud, group_count)
        self.tp = np.cumulative_sum(self.fraud_counts, include_initial=True)
        self.fp = np.cumulative_sum(self.legitimate_counts, include_initial=True)
        self.alert_counts = self.tp + self.fp
        row_amounts = np.zeros(len(scores)) if amounts is None else np.nan_to_num(amounts)

        def accumulate_amounts(row_mask: Mask) -> Floats:
            group_amounts = np.bincount(group_indices[row_mask], row_amounts[row_mask], group_count)
            return np.cumulative_sum(group_amounts, include_initial=True)

        self.true_positive_amounts = accumulate_amounts(is_fraud)
        self.false_positive_amounts = accumulate_amounts(~is_fraud)

    def find_cutoff_index(self, threshold: ArrayLike) -> Integers:
        """Return the cutoff index of `threshold`, which may be a scalar or an array."""
        return np.asarray(np.searchsorted(-self.scores, np.negative(threshold)))

    def compute_metrics(self, cutoff_indices: Integers | slice = slice(None)) -> dict[str, Floats]:
        """Compute the confusion metrics at `cutoff_indices`, by default at every cutoff."""
        tp, fp = self.tp[cutoff_indices], self.fp[cutoff_indices]
        return compute_confusion_metrics(tp, fp, self.tp[-1] - tp, self.fp[-1] - fp)

    def compute_ranking_metrics(self) -> dict[str, float | None]:
        """Compute average_precision and roc_auc."""
        return convert_metrics_to_scalars(compute_ranking_metrics(self.fraud_counts, self.legitimate_counts))

    def find_best_threshold(
        self, objective: Objective, review_cost: float = DEFAULT_REVIEW_COST, max_alerts: float = math.inf
    ) -> float | None:
        """Return the threshold that maximizes `objective`, or None if no threshold satisfies it.

        The scores must be probabilities. See `select_threshold` for `review_cost` and `max_alerts`.
        """
        objective_values = self._evaluate_objective(objective, review_cost, max_alerts)
        if 0 in self.scores[-1:]:
            # The last cutoff is unreachable, because no threshold alerts on a probability of 0.
            objective_values[-1] = np.nan
        if np.isnan(objective_values).all():
            return None
        return self._compute_threshold(int(np.nanargmax(objective_values)))

    def find_nearest_optimal_threshold(self, preferred_threshold: float) -> float:
        """Return the threshold nearest to `preferred_threshold` whose MCC is within one standard error of the maximum.

        The scores must be probabilities, with both classes and at least two distinct values.
        """
        metrics = self.compute_metrics()
        best_index = np.nanargmax(metrics["mcc"])
        mcc, precision, recall = (metrics[name][best_index] for name in ("mcc", "precision", "recall"))
        # The delta method for sqrt(precision * recall), which MCC approaches when fraud is rare.
        relative_variance = (2 - precision - recall + 2 * (1 - precision) * (1 - recall)) / max(self.tp[best_index], 1)
        optimal_indices = np.flatnonzero(metrics["mcc"] >= mcc - abs(mcc) * math.sqrt(relative_variance) / 2)
        preferred_index = self.find_cutoff_index(preferred_threshold)
        nearest_index = int(optimal_indices[np.abs(optimal_indices - preferred_index).argmin()])
        return preferred_threshold if nearest_index == preferred_index else self._compute_threshold(nearest_index)

    def _compute_threshold(self, cutoff_index: int) -> float:
        edges = np.concatenate([[1], self.scores, [0]])
        return find_shortest_decimal(float(edges[cutoff_index + 1]), float(edges[cutoff_index]))

    def _evaluate_objective(self, objective: Objective, review_cost: float, max_alerts: float) -> Floats:
        """Return the value of `objective` at each cutoff, or NaN where it is undefined or its constraint fails."""
        match objective:
            case "mcc":
                return self.compute_metrics()["mcc"]
            case "g-mean":
                return self.compute_metrics()["g_mean"]
            case "recall":
                return np.where(self.compute_metrics()["mcc"] > RECALL_OBJECTIVE_MIN_MCC, self.tp, np.nan)
            case "cost":
                return self.true_positive_amounts - float(review_cost) * self.alert_counts
            case "alerts-per-day":
                return np.where(self.alert_counts <= max_alerts, self.alert_counts, np.nan)


def find_shortest_decimal(low: float, high: float) -> float:
    """Return the number with the fewest decimal digits in the middle half of the interval from `low` to `high`.

    The middle half leaves a margin to both bounds. If rounding reaches `high`, the result is `low`.
    """
    midpoint = (low + high) / 2
    candidates = (round(midpoint, decimals) for decimals in itertools.count())
    shortest = next(candidate for candidate in candidates if abs(candidate - midpoint) <= (high - low) / 4)
    return shortest if shortest < high else low


def select_threshold(
    probability: Floats,
    is_fraud: Mask,
    objective: Objective = "mcc",
    *,
    amounts: Floats | None = None,
    review_cost: float = DEFAULT_REVIEW_COST,
    max_alerts: float = math.inf,
) -> float | None:
    """Return the threshold on `probability` that maximizes `objective` against `is_fraud`; the highest wins a tie.

    The `cost` objective is the sum of `amounts` over true positives, minus `review_cost` per alert. The
    `alerts-per-day` objective is the alert count up to `max_alerts`, which is the daily budget multiplied by the number
    of days that the rows represent. Return None if no threshold satisfies `objective`.
    """
    return ThresholdSweep(probability, is_fraud, amounts).find_best_threshold(objective, review_cost, max_alerts)
