"""Tests of the metrics of a trial outcome."""

from dataclasses import replace

import numpy as np

from fraudline.offline.studies.outcome import TrialOutcome

IS_FRAUD = np.array([False, False, True, True])
OUTCOME = TrialOutcome(np.array([0.1, 0.2, 0.3, 0.9]), IS_FRAUD, np.array([0.1, 0.5, 0.7, 0.9]), IS_FRAUD)


def test_threshold_is_selected_on_validation_rows_and_evaluated_on_test_rows():
    assert OUTCOME.compute_metrics("mcc").items() >= {"threshold": 0.6, "recall": 0.5}.items()


def test_metrics_are_empty_if_no_threshold_satisfies_objective():
    assert replace(OUTCOME, validation_is_fraud=~IS_FRAUD).compute_metrics("recall") == {}
