"""A reproduction of Zhang et al. (2022) on one-class detectors, with metrics for both classes."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

from ..report import StudyReport, describe_skipped_methods
from ..splits import StudyDataset
from ..trials import Trial, TrialRunner
from .methods import METHODS, SplitEvaluator
from .tables import METHOD_NAMES, build_tables

TEST_PERCENT = 20
LEGEND_NOTE = (
    f"Ours are means over the test rows of stratified {100 - TEST_PERCENT}/{TEST_PERCENT} splits. "
    "P is precision, R recall, AP the average precision for fraud and AUC the ROC AUC. The paper (Zhang et al., 2022) "
    "used all 307,511 Home Credit applications, and names no class for its scores. They fit the normal class, for "
    "which flagging nothing scores much the same, so they stand in its columns."
)


def run_one_class_study(
    study_dataset: StudyDataset,
    run_count: int,
    k_best: int,
    output_directory: Path,
    report_progress: Callable[[str], None],
) -> StudyReport:
    """Evaluate every method on `run_count` stratified splits of `study_dataset`, using the `k_best` inputs.

    Outcomes are cached under `output_directory`. `report_progress` receives a message after each trial.
    """

    # The trials of a run are consecutive, so they share one split, input selection and grid search.
    @lru_cache(maxsize=1)
    def get_evaluator(run_index: int) -> SplitEvaluator:
        split = study_dataset.create_split("fresh", run_index, TEST_PERCENT / 100, validation_fraction=0)
        return SplitEvaluator(split, k_best)

    trials = [Trial(method, "fresh", TEST_PERCENT, run_index) for run_index in range(run_count) for method in METHODS]
    runner = TrialRunner(output_directory, study_dataset, ("one-class", k_best), report_progress)
    results = runner.run_trials(trials, lambda trial: get_evaluator(trial.run_index).evaluate_method(trial.method))
    outcomes_by_method = {method: results.get_outcomes(method, "fresh", TEST_PERCENT, run_count) for method in METHODS}
    notes = [
        *study_dataset.build_notes(),
        LEGEND_NOTE,
        *describe_skipped_methods(results.skipped_methods, METHOD_NAMES),
    ]
    title = f"One-class detectors on {study_dataset.display_name}"
    return StudyReport(title, notes, build_tables(outcomes_by_method, k_best))
