"""Compares the default recipe's detection quality with XGBoost's on the same splits, as Markdown.

    python -m benchmarks.quality creditcard.csv.gz --home-credit home-credit-5000.tsv

Every metric is computed on test rows, which are not used to fit a model or select its threshold. For training time and
memory, see `python -m benchmarks train`.
"""

import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import fmean
from typing import Annotated

import numpy as np
import typer
from sklearn.model_selection import train_test_split

from fraudline.detector.arrays import Integers, Mask
from fraudline.detector.errors import FraudlineError
from fraudline.detector.schema import DAY
from fraudline.offline.datasets.dataset import Dataset
from fraudline.offline.datasets.loader import load_for_training
from fraudline.offline.evaluation.objectives import RECALL_OBJECTIVE_MIN_MCC
from fraudline.offline.evaluation.threshold_selection import select_threshold
from fraudline.offline.io.options import TableOptions
from fraudline.offline.training.autoencoder import FeatureGroup
from fraudline.offline.training.options import TrainingOptions
from fraudline.offline.training.splits import group_duplicate_rows

from .detection.candidates import predict_with_feature_groups, predict_with_fraudline, predict_with_xgboost
from .detection.confidence_intervals import format_bootstrap_difference, format_split_difference
from .detection.evaluation import Candidate, Predictions, Split, create_random_splits, evaluate_candidate
from .harness.report import Table

METRIC_TITLES = {"average_precision": "Average precision", "mcc": "MCC at the model's θ", "roc_auc": "ROC AUC"}
RANDOM_SPLIT_TARGETS = {"average_precision": 0.88, "mcc": 0.875, "roc_auc": 0.98}
NEXT_DAY_TARGETS = {"average_precision": 0.80, "mcc": 0.80}
RECALL_TARGET = 0.89
HOME_CREDIT_TARGETS = {"roc_auc": 0.70}
HOME_CREDIT_SPLIT_COUNT = 5
COMPARISON_HEADER = ("Metric", "Fraudline", "XGBoost", "Difference (95% interval)", "Target")
CALIBRATION_EDGES = (0, 0.001, 0.01, 0.1, 0.5, 0.9, 1)

type Evaluator = Callable[[str, Candidate, Split], Predictions]


def main(
    ccfd: Annotated[Path, typer.Argument(exists=True, help="The complete CCFD dataset.")],
    home_credit: Annotated[Path | None, typer.Option(exists=True, help="Home Credit's applications.")] = None,
    splits: Annotated[int, typer.Option(min=2, help="The number of random splits of CCFD.")] = 10,
    resume: Annotated[Path | None, typer.Option(help="Cache each fit's scores here, and reuse cached ones.")] = None,
) -> None:
    """Measure the default recipe's detection quality. It takes about 25 minutes on one core."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        cache_directory = resume or Path(temporary_directory)
        cache_directory.mkdir(parents=True, exist_ok=True)
        evaluate = partial(evaluate_candidate, cache_directory=cache_directory)
        for table in _generate_tables(evaluate, ccfd, home_credit, splits):
            print(table, flush=True)


def _generate_tables(
    evaluate: Evaluator, ccfd_path: Path, home_credit_path: Path | None, split_count: int
) -> Iterator[Table]:
    def evaluate_both(splits: Sequence[Split]) -> tuple[list[Predictions], list[Predictions]]:
        return (
            [evaluate("fraudline", predict_with_fraudline, split) for split in splits],
            [evaluate("xgboost", predict_with_xgboost, split) for split in splits],
        )

    dataset = load_for_training([ccfd_path]).dataset
    assert dataset.times is not None, "CCFD has a time column"
    is_day_two = dataset.times >= DAY
    next_day_split = Split("next-day", dataset, np.flatnonzero(~is_day_two), np.flatnonzero(is_day_two))
    (next_day_result,), (next_day_baseline,) = evaluate_both([next_day_split])
    yield _build_next_day_table(next_day_result, next_day_baseline)

    splits = create_random_splits("random", dataset, split_count)
    results, baselines = evaluate_both(splits)
    caption = f"CCFD, mean of {split_count} stratified 80/20 splits"
    yield _build_comparison_table(caption, results, baselines, RANDOM_SPLIT_TARGETS)
    duplicate_groups = group_duplicate_rows(dataset.values)
    unique_rows = [_find_unique_test_rows(duplicate_groups, split) for split in splits]
    subsets: dict[str, Sequence[Integers | Mask]] = {
        "without test rows that repeat a training row or each other": unique_rows,
        "on the test rows of day 2 only": [is_day_two[split.test_indices] for split in splits],
    }
    for description, rows_by_split in subsets.items():
        subset_results = list(map(Predictions.select_rows, results, rows_by_split, strict=True))
        subset_baselines = list(map(Predictions.select_rows, baselines, rows_by_split, strict=True))
        yield _build_comparison_table(f"The same, {description}", subset_results, subset_baselines, {})
    yield _build_calibration_table(results)
    yield _build_paper_splits_table(evaluate, dataset)

    if home_credit_path:
        applications = load_for_training([home_credit_path], TableOptions(label="TARGET", id="SK_ID_CURR")).dataset
        home_credit_splits = create_random_splits("home-credit", applications, HOME_CREDIT_SPLIT_COUNT)
        caption = f"Home Credit, mean of {HOME_CREDIT_SPLIT_COUNT} splits"
        yield _build_comparison_table(caption, *evaluate_both(home_credit_splits), HOME_CREDIT_TARGETS)

    yield _build_ablation_table(evaluate, splits, results)


def _find_unique_test_rows(duplicate_groups: Integers, split: Split) -> Integers:
    """Return the index within the test set of the first row of each duplicate group that has no training row."""
    test_groups, first_indices = np.unique(duplicate_groups[split.test_indices], return_index=True)
    return first_indices[~np.isin(test_groups, duplicate_groups[split.training_indices])]


def _compute_per_split(results: Sequence[Predictions], metric: str, score_name: str = "probability") -> list[float]:
    return [result.compute_metric(metric, score_name) for result in results]


def _format_target(value: float, target: float | None) -> str:
    if target is None:
        return ""
    return f"≥ {target}: " + ("met" if value >= target else f"**missed** by {target - value:.4f}")


def _build_comparison_table(
    caption: str, results: Sequence[Predictions], baselines: Sequence[Predictions], targets: dict[str, float]
) -> Table:
    rows = []
    for metric, title in METRIC_TITLES.items():
        values, baseline_values = _compute_per_split(results, metric), _compute_per_split(baselines, metric)
        win_count = np.greater(values, baseline_values).sum()
        difference = f"{format_split_difference(values, baseline_values)}, ahead in {win_count} of {len(values)}"
        outcome = _format_target(fmean(values), targets.get(metric))
        rows.append([title, f"{fmean(values):.3f}", f"{fmean(baseline_values):.3f}", difference, outcome])
    return Table(caption, COMPARISON_HEADER, rows)


def _build_next_day_table(result: Predictions, baseline: Predictions) -> Table:
    rows = [
        [
            title,
            f"{result.compute_metric(metric):.3f}",
            f"{baseline.compute_metric(metric):.3f}",
            format_bootstrap_difference(result, baseline, metric),
            _format_target(result.compute_metric(metric), NEXT_DAY_TARGETS.get(metric)),
        ]
        for metric, title in METRIC_TITLES.items()
    ]
    return Table("CCFD, trained on day 1 and tested on day 2", COMPARISON_HEADER, rows)


def _build_calibration_table(results: Sequence[Predictions]) -> Table:
    probabilities = np.concatenate([result.arrays["probability"] for result in results])
    is_fraud = np.concatenate([result.is_fraud for result in results])
    rows = []
    for lower_edge, upper_edge in pairwise(CALIBRATION_EDGES):
        is_in_bin = (probabilities > lower_edge) & (probabilities <= upper_edge)
        if is_in_bin.any():
            means = [f"{array[is_in_bin].mean():.2g}" for array in (probabilities, is_fraud)]
            rows.append([f"{lower_edge} to {upper_edge}", f"{is_in_bin.sum():,}", *means])
    return Table("Calibration, on all those splits' test rows", ("p", "Rows", "Mean p", "Fraud rate"), rows)


def _build_paper_splits_table(evaluate: Evaluator, dataset: Dataset) -> Table:
    """The paper selected its threshold on the test rows, so that oracle result is included as an upper bound."""
    candidate = partial(predict_with_fraudline, options=TrainingOptions(objective="recall"))
    rows = []
    for test_fraction in (0.2, 0.25):
        indices = train_test_split(np.arange(len(dataset)), test_size=test_fraction, random_state=0)
        training_indices, test_indices = map(np.sort, indices)
        result = evaluate("recall", candidate, Split(f"paper-{test_fraction}", dataset, training_indices, test_indices))
        oracle_threshold = select_threshold(result.arrays["probability"], result.is_fraud, "recall")
        oracle_result = Predictions(result.arrays | {"threshold": np.array(oracle_threshold)}, result.is_fraud)
        cells = [
            f"{predictions.compute_metric('recall'):.3f}, {predictions.compute_metric('mcc'):.3f}"
            for predictions in (result, oracle_result)
        ]
        outcome = _format_target(result.compute_metric("recall"), RECALL_TARGET)
        if (shortfall := RECALL_OBJECTIVE_MIN_MCC - result.compute_metric("mcc")) > 0:
            outcome += f", and MCC **misses** {RECALL_OBJECTIVE_MIN_MCC} by {shortfall:.4f}"
        rows.append([f"{test_fraction:.0%}, with {result.is_fraud.sum()} frauds", *cells, outcome])
    header = ("Test rows", "Recall, MCC at the model's θ", "At the best θ in hindsight", "Target, with MCC ≥ 0.5")
    return Table("The paper's fixed splits, with `--objective recall`", header, rows)


def _build_ablation_table(evaluate: Evaluator, splits: Sequence[Split], full_results: Sequence[Predictions]) -> Table:
    def refit_recipe(name: str, *feature_groups: FeatureGroup) -> list[Predictions]:
        return [evaluate(name, partial(predict_with_feature_groups, feature_groups), split) for split in splits]

    # For each component: the results and the name of the score that lack it.
    ablations = {
        "The autoencoder": (refit_recipe("no-autoencoder", "inputs", "axes"), "probability"),
        "The fraud axes": (refit_recipe("no-axes", "inputs", "error", "residual"), "probability"),
        "The extra trees": (full_results, "boosted-trees"),
        "The boosted trees": (full_results, "extra-trees"),
    }
    rows = []
    for component, (ablated_results, score_name) in ablations.items():
        cells = {
            metric: format_split_difference(
                _compute_per_split(full_results, metric), _compute_per_split(ablated_results, metric, score_name)
            )
            for metric in METRIC_TITLES
            if metric != "mcc" or score_name == "probability"  # A single forest has no threshold.
        }
        rows.append([component, *(cells.get(metric, "") for metric in METRIC_TITLES)])
    caption = "What each component adds: the full recipe minus the recipe without it"
    return Table(caption, ("Component", *METRIC_TITLES.values()), rows)


if __name__ == "__main__":
    try:
        typer.run(main)
    except FraudlineError as error:
        sys.exit(f"Error: {error}")
