"""The anomaly detectors and their serialized form."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from fraudline.offline.datasets.dataset import LEGITIMATE, UNKNOWN
from fraudline.offline.training.second_opinions.detectors import (
    DECISION_BOUNDARY,
    fit_anomaly_detector,
    select_k_best_columns,
)
from fraudline.offline.training.second_opinions.kernels import MAX_SVM_ROWS, SvmParameters

KINDS = ("iforest", "kpca-iforest", "ocsvm", "adaboost-ocsvm")
INPUT_WIDTH = 12
ALL_COLUMNS = np.arange(INPUT_WIDTH)
INFORMATIVE_COLUMNS = [2, 5, 9]


@pytest.fixture(scope="module")
def table():
    """Inputs and labels. Frauds have a higher mean in the informative columns."""
    rng = np.random.default_rng(0)
    labels = (rng.random(3000) < 0.04).astype(np.int8)
    inputs = rng.normal(size=(len(labels), INPUT_WIDTH)).astype(np.float32)
    inputs[:, INFORMATIVE_COLUMNS] += 2.5 * labels[:, None]
    return inputs, labels


@pytest.fixture(scope="module", params=[(kind, k_best) for kind in KINDS for k_best in (None, 4)], ids=str)
def detector(request, table):
    kind, k_best = request.param
    return fit_anomaly_detector(*table, kind, select_k_best_columns(*table, k_best), seed=0)


def score_with_scikit_learn(detector, inputs):
    """Score `inputs` with the fitted estimators of `detector` instead of its serialized files."""
    features = inputs[:, detector.column_indices].astype(np.float64)
    if detector.projection:
        features = detector.projection.transform(features)
    if detector.isolation_forest:
        return -detector.isolation_forest.score_samples(features)
    margins = [(np.log(svm.offset_ / svm.score_samples(features)), weight) for svm, weight in detector.weighted_svms]
    return 0.5 + sum(weight / 2 * margin / (1 + abs(margin)) for margin, weight in margins)


def test_serialized_detector_matches_scikit_learn(detector, table):
    inputs, _ = table
    assert detector.score_inputs(inputs) == pytest.approx(score_with_scikit_learn(detector, inputs), abs=1e-6)


def test_scores_are_independent_of_batch(detector, table):
    inputs, _ = table
    expected = detector.score_inputs(inputs)
    for start, batch_size in [(0, 1), (7, 2), (100, 15), (301, 17), (500, 65), (1001, 999)]:
        batch = slice(start, start + batch_size)
        assert np.array_equal(detector.score_inputs(inputs[batch]), expected[batch])


def test_frauds_score_higher_than_legitimate_rows(detector, table):
    inputs, labels = table
    assert roc_auc_score(labels, detector.score_inputs(inputs)) > 0.8


def test_extreme_inputs_score_from_0_to_1(detector):
    inputs = np.array([[1e4] * INPUT_WIDTH, [-1e4] * INPUT_WIDTH, [1e4, -1e4] * (INPUT_WIDTH // 2)], np.float32)
    scores = detector.score_inputs(inputs)
    assert ((scores >= 0) & (scores <= 1)).all()


def test_svm_score_increases_far_outside_boundary(table):
    detector = fit_anomaly_detector(*table, "ocsvm", ALL_COLUMNS, seed=0)
    inputs = np.array([[distance] * INPUT_WIDTH for distance in (5, 10, 20, 40, 80)], np.float32)
    assert (np.diff(detector.score_inputs(inputs)) > 0).all()


def test_svm_is_fitted_on_sample_and_flags_fraction_nu_of_legitimate_rows(table):
    inputs, labels = table
    detector = fit_anomaly_detector(inputs, labels, "ocsvm", ALL_COLUMNS, 0, SvmParameters(nu=0.2))
    legitimate_scores = detector.score_inputs(inputs[labels == LEGITIMATE])
    assert np.mean(legitimate_scores > DECISION_BOUNDARY) == pytest.approx(0.2, abs=0.02)
    assert detector.weighted_svms[0].svm.shape_fit_ == (MAX_SVM_ROWS, INPUT_WIDTH)


def test_boosting_fits_distinct_svms_with_normalized_weights(table):
    detector = fit_anomaly_detector(*table, "adaboost-ocsvm", np.array(INFORMATIVE_COLUMNS), seed=0)
    svms, weights = zip(*detector.weighted_svms, strict=True)
    assert len({svm.support_vectors_.tobytes() for svm in svms}) == len(svms) > 1
    assert sum(weights) == pytest.approx(1)
    assert weights[0] > weights[-1] > 0


def test_k_best_selects_informative_columns(table):
    inputs, labels = (array.copy() for array in table)
    # Column 0 is constant, and column 1 predicts only whether the label is unknown.
    inputs[:, 0] = 1
    labels[:1000] = UNKNOWN
    inputs[:1000, 1] += 50
    assert select_k_best_columns(inputs, labels, 3).tolist() == INFORMATIVE_COLUMNS
    assert select_k_best_columns(inputs, labels, 99).tolist() == ALL_COLUMNS.tolist()
