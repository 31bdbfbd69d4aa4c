"""Training of a model's second opinion, and the significance test that decides whether it is trusted."""

import numpy as np
from msgspec.structs import replace

from ....detector.arrays import Floats32, Mask
from ....detector.decisions.policy import AGREEMENT_PERCENTILE
from ....detector.model.second_opinion import PERCENTILES, SCORE_DECIMALS, OpinionScale
from ...datasets.dataset import FRAUD, LEGITIMATE, UNKNOWN, Labels
from ..options import TrainingOptions
from ..sampling import sample_row_indices
from ..significance import compute_precision_p_value
from .detectors import fit_anomaly_detector, select_k_best_columns

MAX_FIT_ROWS_PER_LABEL = 50_000
# The probability that an uninformative second opinion is trusted.
SIGNIFICANCE_LEVEL = 0.05


def fit_second_opinion(
    inputs: Floats32, labels: Labels, is_validation_alert: Mask, options: TrainingOptions, column_count: int
) -> tuple[OpinionScale, dict[str, bytes]]:
    """Fit a second opinion on the first `column_count` columns of `inputs`, and return its scale and its files.

    It is fitted as `options` says, on at most half of the rows of each value in `labels`. It is trusted if, among the
    other labelled rows in `is_validation_alert`, those that it agrees with are significantly more often frauds.
    """
    kind, k_best, seed = options.second_opinion, options.k_best, options.seed
    rng = np.random.default_rng(seed)
    label_masks = [labels == label for label in (LEGITIMATE, FRAUD, UNKNOWN)]
    training_indices = np.concatenate(
        [sample_row_indices(mask, min(mask.sum() // 2, MAX_FIT_ROWS_PER_LABEL), rng) for mask in label_masks]
    )
    training_inputs, training_labels = inputs[training_indices], labels[training_indices]
    column_indices = select_k_best_columns(training_inputs[:, :column_count], training_labels, k_best)
    detector = fit_anomaly_detector(training_inputs, training_labels, kind, column_indices, seed)
    scores = detector.score_inputs(inputs)
    quantiles = np.percentile(scores, PERCENTILES.astype(np.float64)).round(SCORE_DECIMALS)
    scale = OpinionScale(kind, tuple(quantiles.tolist()), is_trusted=False)

    # Only column selection and boosting read the frauds. Otherwise, all frauds are out-of-sample.
    reads_frauds = k_best is not None or kind == "adaboost-ocsvm"
    is_tested = is_validation_alert & (labels != UNKNOWN)
    is_tested[training_indices if reads_frauds else training_indices[training_labels != FRAUD]] = False
    agrees = scores[is_tested] > scale.get_score_at_percentile(AGREEMENT_PERCENTILE)
    p_value = compute_precision_p_value(agrees, labels[is_tested] == FRAUD)
    return replace(scale, is_trusted=p_value < SIGNIFICANCE_LEVEL), detector.files
