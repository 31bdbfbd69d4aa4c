"""Threshold selection on out-of-sample probabilities, and the validation summary at that threshold."""

import math

import numpy as np
from scipy.stats import mannwhitneyu

from ...detector.arrays import Floats, Integers
from ...detector.drift.histogram import build_histogram
from ...detector.errors import InputError, format_option
from ...detector.model.manifest import ValidationSummary
from ...detector.schema import DAY, Schema
from ..datasets.dataset import FRAUD, LEGITIMATE, UNKNOWN, Dataset, Labels
from ..evaluation.metrics import compute_all_metrics
from ..evaluation.objectives import DEFAULT_REVIEW_COST, RECALL_OBJECTIVE_MIN_MCC, Objective
from ..evaluation.threshold_selection import ThresholdSweep, select_threshold
from .options import TrainingOptions
from .significance import compute_precision_p_value

# The probability that an uninformative model passes each test of `check_better_than_chance`.
SIGNIFICANCE_LEVEL = 0.01
# A ROC AUC that suffices without those tests, which have little power if there are few frauds.
SUFFICIENT_ROC_AUC = 0.65


def check_objective(schema: Schema, objective: Objective) -> None:
    """Raise `InputError` if `objective` requires a column that `schema` lacks."""
    if objective == "cost" and schema.amount_column is None:
        raise _make_missing_column_error(objective, "amount")
    if objective == "alerts-per-day" and schema.time_column is None:
        raise _make_missing_column_error(objective, "time")


def _make_missing_column_error(objective: Objective, role: str) -> InputError:
    return InputError(
        f"{format_option('objective', objective)} requires each transaction's {role}. "
        f"Specify its column with {format_option(role)}."
    )


def select_validation_rows(
    dataset: Dataset, probability: Floats, out_of_time_probability: Floats | None
) -> tuple[Floats, float | None]:
    """Return the validation probability of each row of `dataset`, or NaN, and the start of out-of-time validation.

    `probability` has the out-of-sample value of every row, and `out_of_time_probability`, which replaces it, has one
    element per labelled row. If the latter is None, return `probability` and no start time.
    """
    if out_of_time_probability is None or dataset.times is None:
        return probability, None
    is_labelled = dataset.labels != UNKNOWN
    start_time = float(dataset.times[is_labelled][~np.isnan(out_of_time_probability)].min())
    validation_probability = np.where(dataset.times >= start_time, probability, np.nan)
    validation_probability[is_labelled] = out_of_time_probability
    return validation_probability, start_time


def check_better_than_chance(probability: Floats, labels: Labels, groups: Integers) -> None:
    """Raise `InputError` unless `probability` ranks the frauds in `labels` better than chance.

    The ROC AUC must be significant or reach `SUFFICIENT_ROC_AUC`. Since a useful model may find only one kind of fraud,
    a significant precision of the highest probabilities also passes. Rows with an unknown label or a NaN probability
    are excluded, and each of `groups` counts once.
    """
    indices = np.flatnonzero(~np.isnan(probability) & (labels != UNKNOWN))
    indices = indices[np.unique(2 * groups[indices] + labels[indices], return_index=True)[1]]
    probability, is_fraud = probability[indices], labels[indices] == FRAUD
    fraud_count = int(is_fraud.sum())
    auc_test = mannwhitneyu(probability[is_fraud], probability[~is_fraud], alternative="greater")
    is_top_ranked = probability >= np.sort(probability)[-fraud_count]
    p_value = min(auc_test.pvalue, compute_precision_p_value(is_top_ranked, is_fraud))
    metrics = compute_all_metrics(probability, is_fraud, threshold=1)
    if p_value < SIGNIFICANCE_LEVEL or (metrics["roc_auc"] or 0) >= SUFFICIENT_ROC_AUC:
        return
    raise InputError(
        f"The model is no better than chance on {len(indices):,} validation rows with {fraud_count:,} frauds: "
        f"ROC AUC is {metrics['roc_auc']:.3f} (chance: 0.500) and average precision is "
        f"{metrics['average_precision']:.3f} (chance: {is_fraud.mean():.3f}), which is not significantly better. "
        f"Check {format_option('label')} and the excluded columns, or train on more frauds. "
        f"To accept the model anyway, use {format_option('force')}."
    )


def fit_threshold(dataset: Dataset, probability: Floats, options: TrainingOptions) -> float:
    """Select the threshold for `options.objective` on the rows of `dataset` whose `probability` is not NaN.

    Raise `InputError` if no threshold satisfies the objective, or if the best one raises no alert.
    """
    row_mask = ~np.isnan(probability)
    max_alerts = math.inf
    # Unlabelled rows count against an alert budget. Other objectives ignore them, because their outcome is unknown.
    if options.alerts_per_day is not None and dataset.times is not None:
        max_alerts = options.alerts_per_day * _count_covered_days(dataset.times) * float(row_mask.mean())
    else:
        row_mask &= dataset.labels != UNKNOWN
    threshold = select_threshold(
        probability[row_mask],
        dataset.labels[row_mask] == FRAUD,
        options.objective,
        amounts=None if dataset.amounts is None else dataset.amounts[row_mask],
        review_cost=options.review_cost or DEFAULT_REVIEW_COST,
        max_alerts=max_alerts,
    )
    if threshold is None and options.objective == "recall":
        raise InputError(
            f"No θ keeps MCC above {RECALL_OBJECTIVE_MIN_MCC} on the validation rows, "
            f"which {format_option('objective', 'recall')} requires. Choose another objective, such as mcc or g-mean."
        )
    if threshold is None:
        raise InputError(
            "All validation rows have the same probability, so θ cannot be selected. "
            "Train on more rows, or on columns that distinguish frauds from legitimate rows."
        )
    if not (probability[row_mask] > threshold).any():
        raise InputError(
            f"The best θ for {format_option('objective', options.objective)} raises no alert on the validation rows. "
            f"Lower {format_option('review_cost')}, raise {format_option('alerts_per_day')}, "
            "or choose another objective."
        )
    return threshold


def fit_out_of_time_threshold(
    dataset: Dataset, probability: Floats, random_fold_probability: Floats, options: TrainingOptions
) -> float:
    """Select the threshold as `fit_threshold` does, on the out-of-time `probability` of the rows of `dataset`.

    MCC is nearly flat around its maximum, so the best threshold is noisy. For that objective, the result is the one
    nearest to the best for `random_fold_probability` among those within one standard error of the maximum.
    """
    threshold = fit_threshold(dataset, probability, options)
    if options.objective != "mcc":
        return threshold
    row_mask = ~np.isnan(probability) & (dataset.labels != UNKNOWN)
    sweep = ThresholdSweep(probability[row_mask], dataset.labels[row_mask] == FRAUD)
    return sweep.find_nearest_optimal_threshold(fit_threshold(dataset, random_fold_probability, options))


def _count_covered_days(times: Floats) -> float:
    """Return the span of `times` in days. A longer interval than a day, such as between two exports, counts as one."""
    return float(np.diff(np.sort(times)).clip(max=DAY).sum() / DAY)


def summarize_validation(
    labels: Labels, probability: Floats, threshold: float, objective: Objective, start_time: float | None
) -> ValidationSummary:
    """Summarize `probability` against `labels` at the `threshold` selected for `objective`.

    Rows with an unknown label or a NaN probability are excluded. `start_time` is from `select_validation_rows`.
    """
    row_mask = ~np.isnan(probability) & (labels != UNKNOWN)
    labels, probability = labels[row_mask], probability[row_mask]
    return ValidationSummary(
        objective,
        compute_all_metrics(probability, labels == FRAUD, threshold),
        legitimate=build_histogram(probability[labels == LEGITIMATE]).tolist(),
        fraud=build_histogram(probability[labels == FRAUD]).tolist(),
        start_time=start_time,
    )
