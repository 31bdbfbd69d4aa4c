"""Computes the metrics at alternative thresholds."""

from collections import defaultdict

import numpy as np

from ...detector.arrays import Floats
from ...detector.decisions.threshold import format_decimal
from ...offline.evaluation.metrics import convert_nan_to_none
from ...offline.evaluation.objectives import OBJECTIVES, Objective
from ...offline.evaluation.threshold_selection import ThresholdSweep
from .results import ThresholdRow
from .scored_dataset import ScoredDataset

ACTIVE_THRESHOLD_MARK = "in force"
PAPER_THRESHOLDS = (0.25, 0.03)
REFERENCE_THRESHOLDS = (0.1, 0.5, 0.75, 0.9)


class ThresholdMetrics:
    """The metrics of `scored` at any threshold, over `day_count` days and at `review_cost` per alert."""

    def __init__(self, scored: ScoredDataset, day_count: int, review_cost: float) -> None:
        probability, is_labelled = scored.scores.probability, scored.is_labelled
        amounts = None if scored.amounts is None else scored.amounts[is_labelled]
        self.labelled_sweep = ThresholdSweep(probability[is_labelled], scored.is_fraud[is_labelled], amounts)
        self.all_rows_sweep = self.labelled_sweep if is_labelled.all() else ThresholdSweep(probability, scored.is_fraud)
        self.has_labels = bool(is_labelled.any())
        self.has_monetary_metrics = self.has_labels and amounts is not None
        self.day_count = day_count
        self.review_cost = review_cost

    def compute_metrics(self, thresholds: Floats) -> dict[str, Floats]:
        """Return each metric's values at `thresholds`, with NaN where it is undefined."""
        sweep = self.labelled_sweep
        cutoffs = sweep.find_cutoff_index(thresholds)
        rates = sweep.compute_metrics(cutoffs)
        counts = {"tp": sweep.tp[cutoffs], "fp": sweep.fp[cutoffs], "fn": sweep.tp[-1] - sweep.tp[cutoffs]}
        caught_amounts = sweep.true_positive_amounts[cutoffs]
        amounts = {
            "fraud_amount_caught": caught_amounts,
            "fraud_amount_missed": sweep.true_positive_amounts[-1] - caught_amounts,
            "legitimate_amount_held": sweep.false_positive_amounts[cutoffs],
            "net_saving": caught_amounts - self.review_cost * sweep.alert_counts[cutoffs],
        }
        alert_counts = self.all_rows_sweep.alert_counts[self.all_rows_sweep.find_cutoff_index(thresholds)]
        return (
            {"alerts": alert_counts.astype(np.float64), "alerts_per_day": alert_counts / self.day_count}
            | {name: rates[name] for name in ("precision", "recall", "tnr", "mcc")}
            | {name: np.where(self.has_labels, values, np.nan) for name, values in counts.items()}
            | {name: np.where(self.has_monetary_metrics, values, np.nan) for name, values in amounts.items()}
        )

    def find_best_threshold(self, objective: Objective, alerts_per_day: float) -> float | None:
        """Return the threshold that optimizes `objective`, or None if the objective is undefined for these rows.

        `alerts_per_day` is the budget of the "alerts-per-day" objective.
        """
        if objective == "cost" and not self.has_monetary_metrics:
            return None
        sweep = self.all_rows_sweep if objective == "alerts-per-day" else self.labelled_sweep
        return sweep.find_best_threshold(objective, self.review_cost, alerts_per_day * self.day_count)


def build_threshold_table(
    threshold_metrics: ThresholdMetrics, active_threshold: float, default_threshold: float, alerts_per_day: int
) -> list[ThresholdRow]:
    """Tabulate `threshold_metrics`, in descending order of threshold.

    The table has `active_threshold`, the model's `default_threshold`, the paper's and the reference thresholds, and the
    best threshold for each objective, with `alerts_per_day` as the alert budget.
    """
    marks: dict[float, list[str]] = defaultdict(list, {threshold: [] for threshold in REFERENCE_THRESHOLDS})
    marks[active_threshold].append(ACTIVE_THRESHOLD_MARK)
    if default_threshold != active_threshold:
        marks[default_threshold].append("the model's own")
    for threshold in PAPER_THRESHOLDS:
        marks[threshold].append("the paper's")
    objective_marks = {
        "mcc": "best MCC",
        "g-mean": "best G-mean",
        "recall": "best recall with MCC above 0.5",
        "cost": "best saving",
        "alerts-per-day": f"best for {alerts_per_day:,} alerts a day",
    }
    optimized_thresholds = set()
    for objective in OBJECTIVES:
        if (best_threshold := threshold_metrics.find_best_threshold(objective, alerts_per_day)) is not None:
            marks[best_threshold].append(objective_marks[objective])
            optimized_thresholds.add(best_threshold)

    thresholds = sorted(marks, reverse=True)
    metrics = threshold_metrics.compute_metrics(np.array(thresholds))
    return [
        ThresholdRow(
            threshold=threshold,
            marks=marks[threshold],
            hindsight=threshold in optimized_thresholds,
            alerts_per_day=float(metrics["alerts_per_day"][index]),
            recall=convert_nan_to_none(metrics["recall"][index]),
            precision=convert_nan_to_none(metrics["precision"][index]),
            mcc=convert_nan_to_none(metrics["mcc"][index]),
            net_saving=convert_nan_to_none(metrics["net_saving"][index]),
            command=f"fraudline threshold {format_decimal(threshold)}",
        )
        for index, threshold in enumerate(thresholds)
    ]
