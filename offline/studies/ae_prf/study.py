"""A reproduction of Lin and Jiang, "Credit Card Fraud Detection with Autoencoder and Probabilistic Random Forest"."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from ..report import StudyReport, describe_skipped_methods
from ..splits import StudyDataset
from ..trials import TrialRunner
from . import published
from .plan import StudyPlan, run_trial
from .plots import compute_mean_sweep, render_sweep_files
from .tables import METHOD_NAMES, PaperTableBuilder

SOURCES_NOTE = (
    "`paper` rows are Lin and Jiang's (2021). Ours are means over runs: `fixed` on the one 60/15/25 split that fits "
    "their Table 1, and `fresh` on a new stratified 64/16/20 split for each run."
)
DATASET_MISMATCH_NOTE = "The paper's metrics are for all of CCFD. This dataset differs, so the two cannot be compared."


def run_ae_prf_study(
    study_dataset: StudyDataset, plan: StudyPlan, output_directory: Path, report_progress: Callable[[str], None]
) -> tuple[StudyReport, dict[str, bytes]]:
    """Run the trials of `plan` on `study_dataset`. Return the report, and the threshold sweep's files by name.

    Outcomes are cached under `output_directory`. `report_progress` receives a message after each trial.
    """
    runner = TrialRunner(output_directory, study_dataset, "ae-prf", report_progress)
    results = runner.run_trials(plan.list_trials(), partial(run_trial, study_dataset))
    notes = [
        *study_dataset.build_notes(),
        SOURCES_NOTE,
        *describe_skipped_methods(results.skipped_methods, METHOD_NAMES),
    ]
    if len(study_dataset.dataset) != published.ROW_COUNT or study_dataset.fraud_count != published.FRAUD_COUNT:
        notes.append(DATASET_MISMATCH_NOTE)
    table_builder = PaperTableBuilder(plan, results)
    curves_by_protocol = {
        str(protocol): compute_mean_sweep(table_builder.get_sweep_outcomes(protocol)) for protocol in plan.protocols
    }
    title = f"AE-PRF on {study_dataset.display_name}"
    report = StudyReport(title, notes, table_builder.build_tables())
    return report, render_sweep_files(curves_by_protocol, f"{title} (runs: {plan.run_count})")
