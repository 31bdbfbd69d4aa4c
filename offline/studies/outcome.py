"""The outcome of one trial: the scores of one method on one split."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...detector.arrays import Floats, Mask
from ..evaluation.metrics import compute_all_metrics
from ..evaluation.objectives import Objective
from ..evaluation.threshold_selection import select_threshold

type MetricValues = dict[str, float | None]


class MethodUnavailableError(Exception):
    """A method cannot run in this environment or on these rows. The study skips it and reports the message."""


@dataclass(frozen=True)
class TrialOutcome:
    """The scores and labels of the test rows, and of the validation rows if the method selects a threshold."""

    test_scores: Floats
    test_is_fraud: Mask
    validation_scores: Floats = field(default_factory=lambda: np.zeros(0))
    validation_is_fraud: Mask = field(default_factory=lambda: np.zeros(0, bool))
    hyperparameters: Mapping[str, Any] = field(default_factory=dict)  # selected by the method on the training rows

    def compute_metrics(self, threshold: float | Objective) -> MetricValues:
        """Compute the test metrics at `threshold`.

        If `threshold` is an objective, it selects a threshold on the validation rows. The result is empty if no
        threshold satisfies that objective.
        """
        if isinstance(threshold, str):
            selected_threshold = select_threshold(self.validation_scores, self.validation_is_fraud, threshold)
            return {} if selected_threshold is None else self.compute_metrics(selected_threshold)
        metrics = compute_all_metrics(self.test_scores, self.test_is_fraud, threshold)
        # MCC is undefined if all rows or no rows are flagged. It counts as 0, because omitting those runs would give
        # the mean an optimistic bias.
        return metrics | {"threshold": threshold, "mcc": metrics["mcc"] or 0.0}
