"""The metrics that Lin and Jiang published (Mathematics 9(21), 2683, 2021), all measured on CCFD."""

from ...evaluation.objectives import Objective
from ..outcome import MetricValues

ROW_COUNT, FRAUD_COUNT = 284_807, 492
RUN_COUNT = 50


def _build_metrics(*values: float) -> MetricValues:
    return dict(zip(("accuracy", "recall", "tnr", "mcc", "roc_auc"), values, strict=False))


# The threshold that the paper selects for each objective.
THRESHOLDS: dict[Objective, float] = {"g-mean": 0.03, "mcc": 0.25, "recall": 0.03}

# Table 1: the mean, minimum, three quartiles and maximum.
SUMMARY_STATISTICS = {
    "accuracy": (0.99949, 0.999410129, 0.999455774, 0.999494396, 0.999522485, 0.999578664),
    "recall": (0.8142, 0.75, 0.808333333, 0.816666667, 0.825, 0.84166667),
    "tnr": (0.9998, 0.999704567, 0.999788976, 0.999803044, 0.999831181, 0.999887454),
    "mcc": (0.8441, 0.811201026, 0.834295395, 0.845629405, 0.853475139, 0.870180134),
}

# Table 2, by method and threshold. The first two rows include the additional digits that Table 3 gives.
METRICS_BY_THRESHOLD = {
    "ae-prf": {
        0.03: _build_metrics(0.99738, 0.89109, 0.99757, 0.5921, 0.962),
        0.25: _build_metrics(0.9995, 0.8142, 0.9998, 0.8441, 0.962),
    },
    "adasyn": {
        0.13: _build_metrics(0.9960, 0.8613, 0.9963, 0.5018),
        0.57: _build_metrics(0.9995, 0.8316, 0.9998, 0.8665),
    },
    "smote-tomek": {
        0.11: _build_metrics(0.9965, 0.8583, 0.9967, 0.5133),
        0.51: _build_metrics(0.9995, 0.8333, 0.9998, 0.8585),
    },
}

# Table 3, which quotes other papers.
BASELINE_METRICS = {
    "knn": _build_metrics(0.9691, 0.8835, 0.9711, 0.5903),
    "ae-error": _build_metrics(0.97054, 0.83673, 0.97077, 0.1942, 0.9603),
    "ae-clusters": _build_metrics(0.98902, 0.81632, 0.98932, 0.3058, 0.961),
    "svm-adaboost": _build_metrics(0.99927, 0.82317, 0.99957, 0.796),
    "nn-nb-vote": _build_metrics(0.99941, 0.78862, 0.99978, 0.823),
}

# Table 4: the authors' k-NN results, and those that they quote from Awoyemi et al.
KNN_METRICS = {
    "knn": {"paper": _build_metrics(0.9977, 0.7483, 0.9981, 0.5512), "quoted": BASELINE_METRICS["knn"]},
    "knn-resampled": {"paper": _build_metrics(0.9817, 0.1881, 0.9832, 0.0556)},
    "knn-leak": {
        "paper": _build_metrics(0.9832, 0.9494, 1.0, 0.9624),
        "quoted": _build_metrics(0.9792, 0.9375, 1.0, 0.9535),
    },
}
