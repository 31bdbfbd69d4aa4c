"""The score scale of a second opinion, and when it is trusted."""

from typing import get_args

import numpy as np
import pytest

from fraudline.detector.model.forest import Forest
from fraudline.detector.model.onnx_session import OnnxSession
from fraudline.detector.model.second_opinion import OpinionKind, SecondOpinion
from fraudline.offline.datasets.dataset import FRAUD, UNKNOWN
from fraudline.offline.training.options import TrainingOptions
from fraudline.offline.training.second_opinions.trainer import fit_second_opinion

parametrize_kind = pytest.mark.parametrize("kind", get_args(OpinionKind.__value__))


def make_table(fraud_shift=0.0, fraud_scale=1.0, row_count=2000, input_width=6):
    """Return normal inputs and their labels. Frauds have mean `fraud_shift` and deviation `fraud_scale`."""
    labels = (np.arange(row_count) % 20 == 0).astype(np.int8)
    inputs = np.random.default_rng(1).normal(size=(row_count, input_width)).astype(np.float32)
    inputs[labels == FRAUD] = inputs[labels == FRAUD] * fraud_scale + fraud_shift
    return inputs, labels


def fit_opinion(inputs, labels, kind, k_best=None, is_alert=None):
    """Fit a second opinion on all columns. Without `is_alert`, every row is a validation alert."""
    is_alert = np.ones(len(labels), bool) if is_alert is None else is_alert
    options = TrainingOptions(second_opinion=kind, k_best=k_best)
    return fit_second_opinion(inputs, labels, is_alert, options, inputs.shape[1])


@pytest.mark.parametrize(("false_alarm_shift", "is_trusted"), [(0, True), (4, False)])
def test_second_opinion_is_trusted_only_if_it_separates_frauds_among_alerts(false_alarm_shift, is_trusted):
    inputs, labels = make_table(row_count=20_000)
    labels[2000:] = 0
    is_false_alarm = (np.arange(20_000) % 20 == 1) & (np.arange(20_000) < 1000)
    inputs[labels == FRAUD] += 4
    inputs[is_false_alarm] += false_alarm_shift
    scale, _ = fit_opinion(inputs, labels, "iforest", is_alert=is_false_alarm | (labels == FRAUD))
    assert scale.is_trusted == is_trusted


@parametrize_kind
def test_scale_holds_training_score_percentiles_and_is_deterministic(kind):
    inputs, labels = make_table(fraud_shift=2)
    scale, files = fit_opinion(inputs, labels, kind)
    session = OnnxSession(files["opinion.onnx"]) if "opinion.onnx" in files else None
    forest = Forest.from_bytes(files["opinion.npy"]) if "opinion.npy" in files else None
    scores = SecondOpinion(session, forest).score(inputs)
    assert scale.is_trusted
    assert (scores > scale.get_score_at_percentile(99)).sum() == 20
    assert (scale, files) == fit_opinion(inputs, labels, kind)


@parametrize_kind
def test_second_opinion_that_scores_frauds_lower_is_not_trusted(kind):
    scale, _ = fit_opinion(*make_table(fraud_scale=0.3), kind)
    assert not scale.is_trusted


@parametrize_kind
def test_second_opinion_on_k_best_noise_columns_is_not_trusted(kind):
    scale, _ = fit_opinion(*make_table(row_count=600, input_width=500), kind, k_best=3)
    assert not scale.is_trusted


def test_significance_test_ignores_unlabelled_rows():
    inputs, labels = make_table()
    labels[1::2] = UNKNOWN
    # If these rows counted as legitimate, every fraud would be an outlier by comparison.
    inputs[1::2] *= 0.01
    scale, _ = fit_opinion(inputs, labels, "iforest")
    assert not scale.is_trusted


@parametrize_kind
@pytest.mark.parametrize("distinct_count", [1, 2, 30])
def test_small_table_with_few_distinct_values_has_finite_scale(kind, distinct_count):
    inputs = (np.arange(30, dtype=np.float32) % distinct_count)[:, None]
    labels = (np.arange(30) % 3 == 0).astype(np.int8)
    scale, _ = fit_opinion(inputs, labels, kind, k_best=1)
    assert np.isfinite(scale.quantiles).all()
    assert not scale.is_trusted
