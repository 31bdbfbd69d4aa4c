"""The tables of Zhang et al. (2022), with the measured metrics below the published ones."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from ...evaluation.metrics import ConfusionMatrix
from ...training.second_opinions.detectors import DECISION_BOUNDARY
from ..outcome import MetricValues, TrialOutcome
from ..report import ReportTable, TableRow, compute_mean_metrics
from .methods import CLASSIFIER_FACTORIES, DETECTORS, FOLD_COUNT, GAMMA_GRID, NO_ALERT_BASELINE, NU_GRID, SMOTE_SUFFIX

METHOD_NAMES = {
    "iforest": "Isolation forest",
    "kpca-iforest": "KPCA + isolation forest",
    "ocsvm": "One-class SVM",
    "adaboost-ocsvm": "AdaBoost one-class SVM",
    "logistic": "Logistic regression",
    "knn": "k-NN",
    "tree": "Decision tree",
    "bayes": "Naive Bayes",
    NO_ALERT_BASELINE: "Flag nothing",
}
METHOD_NAMES |= {method + SMOTE_SUFFIX: f"{METHOD_NAMES[method]}, SMOTE" for method in CLASSIFIER_FACTORIES}

# Accuracy, precision, recall and F1, where the paper's text or its Table 3 gives them. The order is that of the first
# four METRIC_COLUMNS.
PUBLISHED_METRICS = {
    "iforest": (0.80,),
    "kpca-iforest": (0.87,),
    "ocsvm": (0.91,),
    "adaboost-ocsvm": (0.96, 1.00, 0.96, 0.98),
    "logistic": (0.92, 0.92, 1.00, 0.96),
    "knn": (0.91, 0.92, 0.99, 0.95),
    "tree": (0.84, 0.93, 0.90, 0.91),
    "bayes": (0.92, 0.92, 1.00, 0.96),
}
METRIC_COLUMNS = {
    "Accuracy": "accuracy",
    "Normal P": "normal_precision",
    "Normal R": "normal_recall",
    "Normal F1": "normal_f1",
    "Fraud P": "precision",
    "Fraud R": "recall",
    "Fraud F1": "f1",
    "AP": "average_precision",
    "AUC": "roc_auc",
}


def build_tables(outcomes_by_method: Mapping[str, Sequence[TrialOutcome]], k_best: int) -> list[ReportTable]:
    """Build the report tables from `outcomes_by_method`, whose trials used the `k_best` inputs."""

    def build_metrics_table(title: str, description: str, methods: Iterable[str]) -> ReportTable:
        rows = []
        for method in (*methods, NO_ALERT_BASELINE):
            rows += _build_method_rows(method, outcomes_by_method[method])
        return ReportTable(title, description, rows, decimals=3)

    return [
        _build_selected_fields_table(outcomes_by_method[NO_ALERT_BASELINE], k_best),
        _build_grid_search_table(outcomes_by_method["ocsvm"]),
        build_metrics_table(
            "Tables 1 and 2: the detectors", "Each flags the rows outside its own boundary.", DETECTORS
        ),
        build_metrics_table(
            "Table 3: the classifiers",
            "Each flags a probability above 0.5. SMOTE balances the classes among training rows only.",
            [method + suffix for method in CLASSIFIER_FACTORIES for suffix in ("", SMOTE_SUFFIX)],
        ),
    ]


def _build_selected_fields_table(outcomes: Sequence[TrialOutcome], k_best: int) -> ReportTable:
    run_counts = Counter(field for outcome in outcomes for field in outcome.hyperparameters["fields"])
    return ReportTable(
        f"The {k_best} best inputs",
        "By the ANOVA F-test on each run's training rows. "
        "A category or a field with missing values has several inputs.",
        [{"Field": field, "Runs": run_count} for field, run_count in run_counts.most_common()],
    )


def _build_grid_search_table(outcomes: Sequence[TrialOutcome]) -> ReportTable:
    return ReportTable(
        "The grid search",
        f"The best MCC over {FOLD_COUNT} folds of the training rows, for ν in {NU_GRID} and γ in {GAMMA_GRID}. "
        "γ is given times the inputs' total variance.",
        [
            {"Run": run_number, "ν": str(outcome.hyperparameters["nu"]), "γ": str(outcome.hyperparameters["gamma"])}
            for run_number, outcome in enumerate(outcomes, 1)
        ],
    )


def _build_method_rows(method: str, outcomes: Sequence[TrialOutcome]) -> list[TableRow]:
    """Build the published row of `method`, if the paper has one, and the row of its mean metrics over `outcomes`."""

    def build_row(source: str, run_count: int | None, run_metrics: Sequence[MetricValues]) -> TableRow:
        metric_cells = compute_mean_metrics(run_metrics, METRIC_COLUMNS)
        return {"Method": METHOD_NAMES[method], "Source": source, "Runs": run_count, **metric_cells}

    measured_row = build_row("ours", len(outcomes), [_compute_per_class_metrics(outcome) for outcome in outcomes])
    if method not in PUBLISHED_METRICS:
        return [measured_row]
    published_metrics: MetricValues = dict(zip(METRIC_COLUMNS.values(), PUBLISHED_METRICS[method], strict=False))
    return [build_row("paper", None, [published_metrics]), measured_row]


def _compute_per_class_metrics(outcome: TrialOutcome) -> MetricValues:
    """Return the metrics of the fraud class, and those of the normal class with the prefix `normal_`."""
    is_predicted_normal = outcome.test_scores <= DECISION_BOUNDARY
    normal_metrics = ConfusionMatrix.from_predictions(is_predicted_normal, ~outcome.test_is_fraud).compute_metrics()
    fraud_metrics = outcome.compute_metrics(DECISION_BOUNDARY)
    return fraud_metrics | {f"normal_{name}": value for name, value in normal_metrics.items()}
