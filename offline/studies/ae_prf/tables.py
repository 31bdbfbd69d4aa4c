"""The tables of the AE-PRF paper, with the measured metrics below the published ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from ....detector.errors import format_option
from ...evaluation.objectives import RECALL_OBJECTIVE_MIN_MCC, Objective
from ..outcome import MetricValues, TrialOutcome
from ..report import ReportTable, TableRow, compute_mean_metrics
from ..splits import SplitProtocol
from ..trials import StudyResults
from . import published
from .plan import LEAKY_KNN_METHOD, TEST_PERCENTS, VALIDATION_FRACTION, StudyPlan

METHOD_NAMES = {
    "ae-prf": "AE-PRF",
    "adasyn": "ADASYN",
    "smote-tomek": "SMOTE + Tomek links",
    "knn": "k-NN",
    "knn-resampled": "k-NN, training rows resampled",
    LEAKY_KNN_METHOD: "LEAK: k-NN, resampled before the split",
    "ae-error": "Autoencoder error",
    "ae-clusters": "Autoencoder with clustering",
    "svm-adaboost": "SVM with AdaBoost",
    "nn-nb-vote": "Network + naive Bayes vote",
}
OBJECTIVE_NAMES: dict[Objective, str] = {
    "g-mean": "Best g-mean",
    "mcc": "Best MCC",
    "recall": f"Best recall, MCC > {RECALL_OBJECTIVE_MIN_MCC}",
}
METRIC_COLUMNS = {"ACC": "accuracy", "TPR": "recall", "TNR": "tnr", "MCC": "mcc", "AUC": "roc_auc"}
STATISTIC_NAMES = ("Mean", "Minimum", "Q1", "Median", "Q3", "Maximum")


@dataclass(frozen=True)
class PaperTableBuilder:
    """Builds the report tables from the `results` of the trials of `plan`."""

    plan: StudyPlan
    results: StudyResults

    def build_tables(self) -> list[ReportTable]:
        """Build the tables in report order. The comparison tables are omitted if the plan has no comparison runs."""
        tables = [self._build_threshold_table(), self._build_statistics_table()]
        if self.plan.comparison_run_count:
            tables += [
                self._build_resampling_table(),
                self._build_partition_table(),
                self._build_baseline_table(),
                self._build_leakage_table(),
            ]
        return tables

    def get_sweep_outcomes(self, protocol: SplitProtocol) -> list[TrialOutcome]:
        """Return the outcomes of AE-PRF on the default partition of `protocol`."""
        return self.results.get_outcomes("ae-prf", protocol, TEST_PERCENTS[protocol][0], self.plan.run_count)

    def _build_threshold_table(self) -> ReportTable:
        columns = {"θ": "threshold"} | METRIC_COLUMNS
        rows = []
        for objective, threshold in published.THRESHOLDS.items():
            label_cells: TableRow = {"Objective": OBJECTIVE_NAMES[objective]}
            published_metrics = published.METRICS_BY_THRESHOLD["ae-prf"][threshold] | {"threshold": threshold}
            rows.append(_build_published_row(label_cells, "paper", published_metrics, columns))
            rows += [
                _build_measured_row(label_cells, protocol, self.get_sweep_outcomes(protocol), objective, columns)
                for protocol in self.plan.protocols
            ]
        description = (
            f"Our runs choose θ on validation rows, as training does with {format_option('objective')}. "
            "Metrics are measured on test rows."
        )
        return ReportTable("Three ways to choose θ", description, rows)

    def _build_statistics_table(self) -> ReportTable:
        threshold = published.THRESHOLDS["mcc"]
        run_metrics_by_protocol = {
            protocol: [outcome.compute_metrics(threshold) for outcome in self.get_sweep_outcomes(protocol)]
            for protocol in self.plan.protocols
        }
        rows = []
        for header, metric_name in METRIC_COLUMNS.items():
            if metric_name not in published.SUMMARY_STATISTICS:
                continue
            published_statistics = published.SUMMARY_STATISTICS[metric_name]
            rows.append(_build_statistics_row(header, "paper", published.RUN_COUNT, published_statistics))
            for protocol, run_metrics in run_metrics_by_protocol.items():
                values = np.array([metrics[metric_name] for metrics in run_metrics])
                statistics = (float(np.mean(values)), *np.percentile(values, (0, 25, 50, 75, 100)).tolist())
                rows.append(_build_statistics_row(header, protocol, len(run_metrics), statistics))
        return ReportTable("Table 1: the spread over runs", f"AE-PRF at θ = {threshold}.", rows, decimals=5)

    def _build_resampling_table(self) -> ReportTable:
        rows = []
        for method, metrics_by_threshold in published.METRICS_BY_THRESHOLD.items():
            sampler_label = "None" if method == "ae-prf" else METHOD_NAMES[method]
            for threshold, published_metrics in metrics_by_threshold.items():
                label_cells: TableRow = {"Resampling": sampler_label, "θ": str(threshold)}
                rows += self._build_comparison_rows(label_cells, {"paper": published_metrics}, method, threshold)
            rows += self._build_comparison_rows({"Resampling": sampler_label, "θ": "best MCC"}, {}, method, "mcc")
        description = "Training rows only are resampled, to 34:66. `best MCC` chooses θ on validation rows."
        return ReportTable("Table 2: AE-PRF with and without resampling", description, rows)

    def _build_partition_table(self) -> ReportTable:
        rows = []
        for protocol, threshold in product(self.plan.protocols, published.METRICS_BY_THRESHOLD["ae-prf"]):
            for test_percent in sorted(TEST_PERCENTS[protocol]):
                validation_percent = round((100 - test_percent) * VALIDATION_FRACTION)
                partition = f"{100 - test_percent - validation_percent}/{validation_percent}/{test_percent}"
                label_cells: TableRow = {"Partition": partition, "θ": str(threshold)}
                outcomes = self.results.get_outcomes("ae-prf", protocol, test_percent, self.plan.comparison_run_count)
                rows.append(_build_measured_row(label_cells, protocol, outcomes, threshold))
        description = (
            "Percentages of training, validation and test rows. The paper finds 40/10/50 poor, and gives no metrics."
        )
        return ReportTable("Partitions", description, rows)

    def _build_baseline_table(self) -> ReportTable:
        rows = []
        for method, published_metrics in published.BASELINE_METRICS.items():
            label_cells: TableRow = {"Method": METHOD_NAMES[method]}
            threshold: float | Objective = "g-mean" if method.startswith("ae-") else 0.5
            rows += self._build_comparison_rows(label_cells, {"quoted": published_metrics}, method, threshold)
        for threshold, published_metrics in published.METRICS_BY_THRESHOLD["ae-prf"].items():
            label_cells = {"Method": f"AE-PRF, θ = {threshold}"}
            rows += self._build_comparison_rows(label_cells, {"paper": published_metrics}, "ae-prf", threshold)
        description = (
            "The paper quotes the baselines from other papers. "
            "Our two autoencoders take the cut-off with the best g-mean on validation rows."
        )
        return ReportTable("Table 3: the baselines", description, rows)

    def _build_leakage_table(self) -> ReportTable:
        rows = []
        for method, metrics_by_source in published.KNN_METRICS.items():
            rows += self._build_comparison_rows({"Method": METHOD_NAMES[method]}, metrics_by_source, method, 0.5)
        description = (
            "Random resampling to 34:66. Resampling before the split is a leak: k-NN is tested on copies of the frauds "
            "that it was trained on. The LEAK rows show the size of that mistake, not what k-NN can do."
        )
        return ReportTable("Table 4: k-NN and resampling", description, rows)

    def _build_comparison_rows(
        self,
        label_cells: TableRow,
        metrics_by_source: Mapping[str, MetricValues],
        method: str,
        threshold: float | Objective,
    ) -> list[TableRow]:
        """Build a published row for each of `metrics_by_source`, then a measured row of `method` for each protocol."""
        rows = [_build_published_row(label_cells, source, metrics) for source, metrics in metrics_by_source.items()]
        for protocol in self.plan.protocols:
            test_percent = TEST_PERCENTS[protocol][0]
            outcomes = self.results.get_outcomes(method, protocol, test_percent, self.plan.comparison_run_count)
            rows.append(_build_measured_row(label_cells, protocol, outcomes, threshold))
        return rows


def _build_statistics_row(metric_header: str, source: str, run_count: int, statistics: Sequence[float]) -> TableRow:
    statistic_cells = dict(zip(STATISTIC_NAMES, statistics, strict=True))
    return {"Figure": metric_header, "Source": source, "Runs": run_count, **statistic_cells}


def _build_published_row(
    label_cells: TableRow, source: str, metrics: MetricValues, columns: Mapping[str, str] = METRIC_COLUMNS
) -> TableRow:
    return label_cells | {"Source": source, "Runs": None} | compute_mean_metrics([metrics], columns)


def _build_measured_row(
    label_cells: TableRow,
    protocol: SplitProtocol,
    outcomes: list[TrialOutcome],
    threshold: float | Objective,
    columns: Mapping[str, str] = METRIC_COLUMNS,
) -> TableRow:
    """Average the metrics of `outcomes` at `threshold`, omitting runs in which no threshold satisfies the objective."""
    run_metrics = [metrics for outcome in outcomes if (metrics := outcome.compute_metrics(threshold))]
    return label_cells | {"Source": protocol, "Runs": len(run_metrics)} | compute_mean_metrics(run_metrics, columns)
