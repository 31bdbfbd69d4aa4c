"""AdaBoost over one-class SVMs.

Zhang et al. (2022) give only an outline: SVMs are fitted sequentially, misclassified rows gain weight, more accurate
SVMs get a larger vote, and a constant scales the exponent of the weight update. The details are specific to this
implementation. A one-class SVM is never fitted on frauds, so their weights affect only each round's choice among a
narrow, a medium and a wide kernel.
"""

import math
from typing import NamedTuple

import numpy as np
from sklearn.svm import OneClassSVM

from ....detector.arrays import Floats32, Mask
from .kernels import fit_svm

BOOSTING_ROUNDS = 8
ROWS_PER_ROUND = 500
MAX_BOOSTING_ROWS_PER_CLASS = 4000
GAMMA_FACTORS = (0.25, 1.0, 4.0)
LEARNING_RATE = 0.5


class WeightedSvm(NamedTuple):
    """A fitted SVM and its weight in the ensemble."""

    svm: OneClassSVM
    weight: float


def fit_boosted_svms(
    inputs: Floats32, is_fraud: Mask, nu: float, gamma: float, rng: np.random.Generator
) -> list[WeightedSvm]:
    """Boost one-class SVMs on `inputs` and `is_fraud`, and return them with weights that sum to 1.

    Each round draws legitimate rows with `rng`, fits one SVM with `nu` for each multiple of `gamma` in `GAMMA_FACTORS`,
    and keeps the SVM with the lowest weighted error.
    """
    legitimate_indices = np.flatnonzero(~is_fraud)
    # Each class starts with half of the total weight. Otherwise the best SVM would be one that flags no row.
    row_weights = 1 / np.where(is_fraud, is_fraud.sum(), len(legitimate_indices))
    weighted_svms: list[WeightedSvm] = []
    for _ in range(BOOSTING_ROUNDS):
        row_weights /= row_weights.sum()
        legitimate_weights = row_weights[legitimate_indices]
        sampled_indices = rng.choice(
            legitimate_indices, ROWS_PER_ROUND, p=legitimate_weights / legitimate_weights.sum()
        )
        candidates = [fit_svm(inputs[sampled_indices], nu, gamma * factor) for factor in GAMMA_FACTORS]
        is_misclassified = np.array([(svm.predict(inputs) < 0) != is_fraud for svm in candidates])
        error_rates = is_misclassified @ row_weights
        best_index = int(error_rates.argmin())
        best_svm, error_rate = candidates[best_index], error_rates[best_index]
        if error_rate >= 0.5:
            # No candidate is better than chance. Keep one only if the ensemble would otherwise be empty.
            weighted_svms = weighted_svms or [WeightedSvm(best_svm, 1.0)]
            break
        svm_weight = LEARNING_RATE * math.log((1 - error_rate) / max(error_rate, 1e-6))
        weighted_svms.append(WeightedSvm(best_svm, svm_weight))
        row_weights *= np.exp(svm_weight * is_misclassified[best_index])
    total_weight = sum(weight for _, weight in weighted_svms)
    return [WeightedSvm(svm, weight / total_weight) for svm, weight in weighted_svms]
