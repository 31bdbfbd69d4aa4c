"""Classification metrics, compared with scikit-learn."""

import pytest
from hypothesis import given, settings
from sklearn import metrics as sklearn_metrics

from fraudline.offline.evaluation.metrics import ConfusionMatrix, compute_all_metrics
from tests.offline.evaluation.strategies import SCORES, TABLES


@settings(max_examples=60)
@given(TABLES, SCORES)
def test_metrics_match_scikit_learn_or_are_none_when_undefined(table, threshold):
    probability, is_fraud, _ = table
    is_alert = probability > threshold
    has_fraud = is_fraud.any()
    has_both_labels = has_fraud and not is_fraud.all()
    is_mcc_defined = has_both_labels and is_alert.any() and not is_alert.all()
    tn, fp, fn, tp = sklearn_metrics.confusion_matrix(is_fraud, is_alert, labels=[False, True]).ravel()
    recall = sklearn_metrics.recall_score(is_fraud, is_alert) if has_fraud else None
    tnr = None if is_fraud.all() else sklearn_metrics.recall_score(~is_fraud, ~is_alert)
    expected = {
        "tp": tp,
        "fp": fp,
        "fn": fn,
        "tn": tn,
        "recall": recall,
        "tnr": tnr,
        "accuracy": sklearn_metrics.accuracy_score(is_fraud, is_alert),
        "precision": sklearn_metrics.precision_score(is_fraud, is_alert) if is_alert.any() else None,
        "f1": sklearn_metrics.f1_score(is_fraud, is_alert) if (is_fraud | is_alert).any() else None,
        "g_mean": (recall * tnr) ** 0.5 if has_both_labels else None,
        "mcc": sklearn_metrics.matthews_corrcoef(is_fraud, is_alert) if is_mcc_defined else None,
        "average_precision": sklearn_metrics.average_precision_score(is_fraud, probability) if has_fraud else None,
        "roc_auc": sklearn_metrics.roc_auc_score(is_fraud, probability) if has_both_labels else None,
    }
    assert compute_all_metrics(probability, is_fraud, threshold) == pytest.approx(expected, abs=1e-12)


def test_mcc_does_not_overflow_on_billions_of_rows():
    assert ConfusionMatrix(3 * 10**9, 10**9, 10**9, 3 * 10**9).compute_metrics()["mcc"] == 0.5
