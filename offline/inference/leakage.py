"""Detection of label leakage: a column, such as a chargeback date, that makes a model useless on live events."""

import numpy as np

from ...detector.arrays import Floats, Mask
from ...detector.schema import Field
from .code_columns import is_entity_name

# The Matthews correlation with the label that indicates leakage. The strongest valid feature of CCFD reaches 0.7.
_MIN_LEAKAGE_MCC = 0.95
# With fewer rows in a class, a column could match the label by chance.
_MIN_ROWS_PER_CLASS = 5
_MAX_LOW_CARDINALITY = 20


def detect_label_leakage(field: Field, values: Floats, is_fraud: Mask) -> str | None:
    """Describe how the `values` of `field` alone predict `is_fraud` on labelled rows, or return None if they do not."""
    if min(is_fraud.sum(), (~is_fraud).sum()) < _MIN_ROWS_PER_CLASS:
        return None
    is_missing = np.isnan(values)
    if _is_correlated_with_label(is_missing, is_fraud):
        return "whether it is missing predicts which rows are fraud"
    # A merchant or terminal is known when a transaction arrives, even if all fraud is at a few of them.
    if field.kind == "category" and is_entity_name(field.name):
        return None
    filled_values = np.where(is_missing, np.inf, values)
    distinct_values, row_counts = np.unique(filled_values, return_counts=True)
    if _is_correlated_with_label(filled_values == distinct_values[row_counts.argmax()], is_fraud):
        return "its most frequent value predicts which rows are fraud"
    if field.kind == "category" or len(distinct_values) <= _MAX_LOW_CARDINALITY:
        fraud_value_indices = np.searchsorted(distinct_values, filled_values[is_fraud])
        fraud_counts = np.bincount(fraud_value_indices, minlength=len(distinct_values))
        # A value that occurs in only one row is ignored, because it always agrees with that row's label.
        majority_fraud_values = distinct_values[(2 * fraud_counts > row_counts) & (row_counts > 1)]
        if _is_correlated_with_label(np.isin(filled_values, majority_fraud_values), is_fraud):
            return "its values predict which rows are fraud"
    if (
        field.kind != "category"
        and is_missing.mean() < 0.5
        and _is_separable(values[is_fraud & ~is_missing], values[~is_fraud & ~is_missing])
    ):
        return "a single threshold on it separates all frauds from all other rows"
    return None


def _is_correlated_with_label(indicator: Mask, is_fraud: Mask) -> bool:
    """Test whether the absolute Matthews correlation of `indicator` and `is_fraud` reaches `_MIN_LEAKAGE_MCC`."""
    indicator_rate, fraud_rate = float(indicator.mean()), float(is_fraud.mean())
    covariance = float((indicator & is_fraud).mean()) - indicator_rate * fraud_rate
    min_squared_covariance = _MIN_LEAKAGE_MCC**2 * indicator_rate * (1 - indicator_rate) * fraud_rate * (1 - fraud_rate)
    return 0 < indicator_rate < 1 and covariance**2 >= min_squared_covariance


def _is_separable(fraud_values: Floats, legitimate_values: Floats) -> bool:
    if min(len(fraud_values), len(legitimate_values)) < _MIN_ROWS_PER_CLASS:
        return False
    return bool(fraud_values.min() > legitimate_values.max() or fraud_values.max() < legitimate_values.min())
