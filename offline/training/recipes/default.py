"""The default recipe: extra trees and boosted trees on autoencoder features, calibrated on out-of-fold predictions."""

import math
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier
from threadpoolctl import threadpool_limits

from ....detector.arrays import Floats, Floats32, Integers, Mask
from ....detector.model.ensemble import EnsembleMember
from ....detector.model.forest import Forest
from ....detector.model.onnx_session import OnnxSession
from ...datasets.dataset import FRAUD
from ..autoencoder import Autoencoder, FeatureGroup, fit_autoencoder
from ..calibration import fit_ensemble
from ..chunks import map_chunks
from ..sampling import InputGetter, NegativeDownsampler
from ..splits import Fold, split_at_random, split_by_time
from ..target_encoding import TargetEncoder, TargetEncodings
from ..tree_conversion import convert_bagged_forest, convert_boosted_forest, truncate_forest
from .result import RecipeResult
from .rows import LabelledRows

DEFAULT_FEATURE_GROUPS: tuple[FeatureGroup, ...] = ("inputs", "axes", "error", "residual")
ENSEMBLE_MEMBERS = (
    EnsembleMember("extra-trees", "share", weight=0.8, floor=0.01),
    EnsembleMember("boosted-trees", "log-odds", weight=0.6),
)
MAX_AXES = 8
FRAUDS_PER_AXIS = 8
EXTRA_TREE_COUNT = 100
# The leaf limit of an extra tree bounds the scoring cost when labels are noisy.
MAX_LEAVES = 400
# Splits with a lower information gain would account for half of the scoring time.
MIN_SPLIT_GAIN_BITS = 1.0
# The number of candidate features at each split of an extra tree.
MAX_SPLIT_FEATURES = 20
MIN_BOOSTING_ROUNDS = 60
MAX_BOOSTING_ROUNDS = 250
# Beyond either limit fitting is expensive, so it uses fewer folds, fewer extra trees and coarser histogram bins.
LARGE_FRAUD_COUNT = 2_000
LARGE_INPUT_WIDTH = 100


def fit_default_recipe(
    rows: LabelledRows,
    seed: int,
    feature_groups: Sequence[FeatureGroup] = DEFAULT_FEATURE_GROUPS,
) -> RecipeResult:
    """Fit the recipe on `rows` with `seed`. Random folds calibrate it, and folds by time validate it if possible.

    `feature_groups` selects the features of the forests. If it includes "residual", that group must be last.
    """
    inputs, is_fraud = rows.inputs, rows.labels == FRAUD
    # An autoencoder fitted only on legitimate rows would memorize them and leak labels into every fold.
    autoencoder = fit_autoencoder(inputs, seed)
    downsampler = NegativeDownsampler.from_labels(is_fraud)
    target_encoder = TargetEncoder(rows.categories, rows.labels, rows.groups, rows.times)
    trainer = _ForestTrainer(inputs.shape[1], is_fraud, autoencoder, feature_groups, downsampler, seed)
    # Calibration needs forests that are fitted on nearly as many frauds as the final ones, which early periods lack.
    random_folds = split_at_random(rows.labels, rows.groups, 3 if trainer.is_large else 5, seed)
    time_folds = split_by_time(rows.times, rows.labels, rows.groups, 2 if trainer.is_large else 3)
    round_counts = [trainer.boosting_rounds // 4, trainer.boosting_rounds // 2, trainer.boosting_rounds]

    def fit_target_encodings(training_indices: Integers) -> tuple[TargetEncodings, InputGetter]:
        # Each fold has its own encodings, because shared ones would leak the held-out labels.
        encodings, encoded_inputs = target_encoder.fit(training_indices, seed)
        return encodings, lambda row_indices: np.hstack([inputs[row_indices], encoded_inputs[row_indices]])

    def predict_fold(fold: Fold) -> Floats:
        """Return the held-out leaf sums: a column for the extra trees, then one for each of `round_counts`."""
        _, get_inputs = fit_target_encodings(fold.training_indices)
        encoder, extra_trees, boosted_trees = trainer.fit_forests(get_inputs, fold.training_indices)
        session = OnnxSession(encoder)
        forests = [extra_trees, *(truncate_forest(boosted_trees, round_count) for round_count in round_counts)]

        def compute_leaf_sums(row_indices: Integers) -> Floats:
            features = session.run(get_inputs(row_indices))[0]
            return np.column_stack([forest.sum_leaves(features) for forest in forests])

        return map_chunks(compute_leaf_sums, fold.held_out_indices)

    all_indices = np.arange(len(inputs))
    target_encodings, get_final_inputs = fit_target_encodings(all_indices)
    # Running whole fits in parallel uses the cores better than parallelizing the small steps within one fit.
    # The OpenMP thread limit is thread-local, so each pool thread sets it.
    with ThreadPoolExecutor(os.process_cpu_count(), initializer=threadpool_limits, initargs=(1,)) as pool:
        final_fit = pool.submit(trainer.fit_forests, get_final_inputs, all_indices)
        random_results, time_results = pool.map(predict_fold, random_folds), pool.map(predict_fold, time_folds)
    leaf_sums = np.empty((len(inputs), 1 + len(round_counts)))
    for fold, fold_sums in zip(random_folds, random_results, strict=True):
        leaf_sums[fold.held_out_indices] = fold_sums
    encoder, extra_trees, boosted_trees = final_fit.result()

    # Boosting overfits noisy labels, so keep the round count whose ensemble has the lowest out-of-fold loss.
    candidate_sums = [[leaf_sums[:, 0], boosted_sums] for boosted_sums in leaf_sums.T[1:]]
    ensembles, losses = zip(*(fit_ensemble(ENSEMBLE_MEMBERS, sums, is_fraud) for sums in candidate_sums), strict=True)
    best_index = np.argmin(losses)
    ensemble = ensembles[best_index]
    forests = [extra_trees, truncate_forest(boosted_trees, round_counts[best_index])]
    probability = ensemble.compute_probability(candidate_sums[best_index])
    out_of_time_probability = np.full(len(inputs), np.nan)
    for fold, fold_sums in zip(time_folds, time_results, strict=True):
        member_sums = [fold_sums[:, 0], fold_sums[:, 1 + best_index]]
        out_of_time_probability[fold.held_out_indices] = ensemble.compute_probability(member_sums)
    return RecipeResult(
        encoder, forests, ensemble, probability, out_of_time_probability if time_folds else None, target_encodings
    )


def compute_fraud_principal_axes(fraud_inputs: Floats32) -> Floats32:
    """Return the leading principal axes of `fraud_inputs`, as columns.

    Trees make only axis-aligned splits, so projections onto these axes give them oblique splits.
    """
    _, eigenvectors = np.linalg.eigh(np.atleast_2d(np.cov(fraud_inputs, rowvar=False, bias=True)))
    axis_count = np.clip(len(fraud_inputs) // FRAUDS_PER_AXIS, 1, MAX_AXES)
    return np.ascontiguousarray(eigenvectors[:, -axis_count:], np.float32)


@dataclass(frozen=True)
class _ForestTrainer:
    """Fits every supervised component on a subset of one table. More frauds allow more and deeper boosted trees."""

    autoencoder_width: int
    is_fraud: Mask
    autoencoder: Autoencoder
    feature_groups: Sequence[FeatureGroup]
    downsampler: NegativeDownsampler
    seed: int

    @property
    def has_many_frauds(self) -> bool:
        return bool(self.is_fraud.sum() >= LARGE_FRAUD_COUNT)

    @property
    def is_large(self) -> bool:
        return self.has_many_frauds or self.autoencoder_width > LARGE_INPUT_WIDTH

    @property
    def boosting_rounds(self) -> int:
        max_rounds = MAX_BOOSTING_ROUNDS if self.has_many_frauds or not self.is_large else MAX_BOOSTING_ROUNDS // 2
        return int(np.clip(self.is_fraud.sum(), MIN_BOOSTING_ROUNDS, max_rounds))

    def fit_forests(self, get_inputs: InputGetter, row_indices: Integers) -> tuple[bytes, Forest, Forest]:
        """Fit on a sample of `row_indices`, and return the encoder, the extra trees and the boosted trees."""
        sampled_indices, weights = self.downsampler.sample_rows(get_inputs, self.is_fraud, row_indices, self.seed)
        inputs, is_fraud = get_inputs(sampled_indices), self.is_fraud[sampled_indices]
        axes = compute_fraud_principal_axes(inputs[is_fraud])
        # Target encodings bypass the autoencoder. Their distribution differs on new rows, which would look like drift.
        encoder = self.autoencoder.to_onnx(self.feature_groups, axes, inputs.shape[1] - self.autoencoder_width)
        session = OnnxSession(encoder)
        # Tree fitting reads one feature at a time, so column-major order is faster.
        features = np.asfortranarray(map_chunks(lambda chunk: session.run(chunk)[0], inputs))
        # The residuals double the fitting time of the boosted trees without improving them.
        boosting_features = features[:, : -self.autoencoder_width] if "residual" in self.feature_groups else features
        extra_trees = self._fit_extra_trees(features, is_fraud, weights)
        return encoder, extra_trees, self._fit_boosted_trees(boosting_features, is_fraud)

    def _fit_extra_trees(self, features: Floats32, is_fraud: Mask, weights: Floats) -> Forest:
        feature_count = features.shape[1]
        classifier = ExtraTreesClassifier(
            EXTRA_TREE_COUNT // 3 if self.is_large else EXTRA_TREE_COUNT,
            criterion="entropy",
            max_features=min(feature_count, MAX_SPLIT_FEATURES, math.ceil(2 * math.sqrt(feature_count))),
            max_leaf_nodes=MAX_LEAVES,
            min_impurity_decrease=MIN_SPLIT_GAIN_BITS / weights.sum(),
            random_state=self.seed,
        )
        return convert_bagged_forest(classifier.fit(features, is_fraud, weights))

    def _fit_boosted_trees(self, features: Floats32, is_fraud: Mask) -> Forest:
        """Fit without sample weights, so that the bins are finest near the frauds. Calibration corrects the odds."""
        classifier = HistGradientBoostingClassifier(
            max_iter=self.boosting_rounds,
            learning_rate=0.1 if self.has_many_frauds else 0.06,
            max_depth=6 if self.has_many_frauds else 4,
            min_samples_leaf=int(np.clip(is_fraud.sum() // 4, 2, 30)),
            l2_regularization=3,
            max_features=0.3,
            max_bins=63 if self.is_large else 255,
            early_stopping=False,
            random_state=self.seed,
        )
        return convert_boosted_forest(classifier.fit(features, is_fraud))
