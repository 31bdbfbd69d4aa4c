"""Row sampling that bounds training time.

Easy negatives dominate a forest's training time but add little accuracy. Kernel methods are quadratic in the row count.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier

from ...detector.arrays import Floats, Floats32, Integers, Mask
from .chunks import map_chunks
from .tree_conversion import convert_bagged_forest

MAX_FRAUDS = 16_000
NEGATIVES_PER_FRAUD = 20
MIN_NEGATIVES = 1_000
MAX_NEGATIVES = 16_000
PILOT_TREE_COUNT = 30
PILOT_MAX_LEAVES = 256
# At this weight, a negative is always sampled if a third of the pilot forest's trees classify it as fraud.
HARD_NEGATIVE_WEIGHT = 3.0

type InputGetter = Callable[[Integers], Floats32]  # returns the inputs of the rows at the given indices


@dataclass(frozen=True)
class NegativeDownsampler:
    """Samples training rows at per-class rates. The rates are fixed per table, so all folds have one class ratio."""

    fraud_sampling_rate: float
    negative_sampling_rate: float

    @classmethod
    def from_labels(cls, is_fraud: Mask) -> Self:
        """Derive the sampling rates from the class counts in `is_fraud`, which must contain both classes."""
        fraud_count = int(is_fraud.sum())
        negative_count = len(is_fraud) - fraud_count
        target_negative_count = min(max(NEGATIVES_PER_FRAUD * fraud_count, MIN_NEGATIVES), MAX_NEGATIVES)
        return cls(min(1, MAX_FRAUDS / fraud_count), min(1, target_negative_count / negative_count))

    def sample_rows(
        self, get_inputs: InputGetter, is_fraud: Mask, row_indices: Integers, seed: int
    ) -> tuple[Integers, Floats]:
        """Return a sample of `row_indices`, and its inverse-probability weights. `get_inputs` takes such indices.

        The sample has the frauds, a uniform sample of the negatives, and up to as many hard negatives: those that a
        small pilot forest scores as fraud. It is deterministic for a given `seed`.
        """
        rng = np.random.default_rng(seed)
        row_count = len(row_indices)
        sampling_rates = np.where(is_fraud[row_indices], self.fraud_sampling_rate, self.negative_sampling_rate)
        if self.negative_sampling_rate < 1:
            pilot_indices = row_indices[rng.random(row_count) < sampling_rates]
            classifier = ExtraTreesClassifier(PILOT_TREE_COUNT, max_leaf_nodes=PILOT_MAX_LEAVES, random_state=seed)
            classifier.fit(np.asfortranarray(get_inputs(pilot_indices)), is_fraud[pilot_indices])
            pilot_forest = convert_bagged_forest(classifier)
            pilot_scores = map_chunks(lambda indices: pilot_forest.sum_leaves(get_inputs(indices)), row_indices)
            negative_scores = pilot_scores * ~is_fraud[row_indices]
            max_hard_negatives = self.negative_sampling_rate * row_count
            score_weight = min(HARD_NEGATIVE_WEIGHT, max_hard_negatives / max(negative_scores.sum(), 1))
            sampling_rates = np.minimum(1, sampling_rates + score_weight * negative_scores)
        is_sampled = rng.random(row_count) < sampling_rates
        return row_indices[is_sampled], 1 / sampling_rates[is_sampled]


def sample_row_indices(row_mask: Mask, max_rows: int, rng: np.random.Generator) -> Integers:
    """Return the sorted indices of up to `max_rows` rows, drawn by `rng` without replacement from `row_mask`."""
    return np.sort(rng.permutation(np.flatnonzero(row_mask))[:max_rows])
