"""The four anomaly detectors and four classifiers of Zhang et al. (2022), evaluated on the k best inputs."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

from ....detector.arrays import Floats
from ....detector.model.second_opinion import OpinionKind
from ...evaluation.metrics import ConfusionMatrix
from ...training.second_opinions.detectors import DECISION_BOUNDARY, fit_anomaly_detector, select_k_best_columns
from ...training.second_opinions.kernels import SvmParameters
from ..outcome import TrialOutcome
from ..resampling import resample_training_rows
from ..splits import Split, Subset

NU_GRID = (0.002, 0.01, 0.05, 0.2)
GAMMA_GRID = (0.01, 0.1, 1.0, 10.0)
FOLD_COUNT = 3

DETECTORS: dict[str, OpinionKind] = {kind: kind for kind in ("iforest", "kpca-iforest", "ocsvm", "adaboost-ocsvm")}
# Each factory takes a random seed and returns an unfitted classifier.
CLASSIFIER_FACTORIES: dict[str, Callable[[int], Any]] = {
    "logistic": lambda _: LogisticRegression(max_iter=1000),
    "knn": lambda _: KNeighborsClassifier(),
    "tree": lambda seed: DecisionTreeClassifier(random_state=seed),
    "bayes": lambda _: GaussianNB(),
}
SMOTE_SUFFIX = "-smote"
NO_ALERT_BASELINE = "nothing"
METHODS = (
    *DETECTORS,
    *CLASSIFIER_FACTORIES,
    *(method + SMOTE_SUFFIX for method in CLASSIFIER_FACTORIES),
    NO_ALERT_BASELINE,
)


class SplitEvaluator:
    """Evaluates methods on the `k_best` inputs of `split`, which are selected on its training rows."""

    def __init__(self, split: Split, k_best: int) -> None:
        selected_inputs = select_k_best_columns(split.training.inputs, split.training.labels, k_best)
        field_names, field_columns = split.scaler.schema.names, split.scaler.input_columns[selected_inputs]
        self._selected_fields = tuple(dict.fromkeys(field_names[column] for column in field_columns))
        training = Subset(split.training.inputs[:, selected_inputs], split.training.labels)
        test = Subset(split.test.inputs[:, selected_inputs], split.test.labels)
        self._split = replace(split, training=training, test=test)
        self._column_indices = np.arange(len(selected_inputs))

    def evaluate_method(self, method: str) -> TrialOutcome:
        """Train `method`, one of `METHODS`, and score the test rows.

        The outcome's hyperparameters are the selected `fields` and, for a one-class SVM, `nu` and `gamma`.
        """
        hyperparameters: dict[str, Any] = {"fields": self._selected_fields}
        svm_parameters = self._best_svm_parameters if method.endswith("ocsvm") else None
        if svm_parameters:
            hyperparameters |= {"nu": svm_parameters.nu, "gamma": svm_parameters.gamma}
        test_scores = self._score_test_rows(method, svm_parameters)
        return TrialOutcome(test_scores, self._split.test.is_fraud, hyperparameters=hyperparameters)

    def _score_test_rows(self, method: str, svm_parameters: SvmParameters | None) -> Floats:
        split = self._split
        if method == NO_ALERT_BASELINE:
            return np.zeros(len(split.test.labels))
        if method.endswith(SMOTE_SUFFIX):
            split = resample_training_rows(split, "smote", fraud_ratio=1.0)
        inputs, labels = split.training.inputs, split.training.labels
        if kind := DETECTORS.get(method):
            detector = fit_anomaly_detector(inputs, labels, kind, self._column_indices, split.seed, svm_parameters)
            return detector.score_inputs(split.test.inputs)
        classifier = CLASSIFIER_FACTORIES[method.removesuffix(SMOTE_SUFFIX)](split.seed).fit(inputs, labels)
        return split.remove_sampling_bias(classifier.predict_proba(split.test.inputs)[:, 1])

    @cached_property
    def _best_svm_parameters(self) -> SvmParameters:
        """The grid point whose one-class SVM has the highest cross-validated MCC on the training rows."""
        candidates = (SvmParameters(nu, gamma) for nu, gamma in product(NU_GRID, GAMMA_GRID))
        return max(candidates, key=self._compute_cross_validated_mcc)

    def _compute_cross_validated_mcc(self, svm_parameters: SvmParameters) -> float:
        training, seed = self._split.training, self._split.seed
        inputs, labels = training.inputs, training.labels
        is_flagged = np.zeros(len(labels), bool)
        folds = StratifiedKFold(FOLD_COUNT, shuffle=True, random_state=seed).split(inputs, labels)
        for training_rows, held_out_rows in folds:
            detector = fit_anomaly_detector(
                inputs[training_rows], labels[training_rows], "ocsvm", self._column_indices, seed, svm_parameters
            )
            is_flagged[held_out_rows] = detector.score_inputs(inputs[held_out_rows]) > DECISION_BOUNDARY
        return ConfusionMatrix.from_predictions(is_flagged, training.is_fraud).compute_metrics()["mcc"] or 0.0
