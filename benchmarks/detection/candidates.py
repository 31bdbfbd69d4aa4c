"""The compared models. Each is fitted to `training_set` with `seed`, and scores `test_values`."""

from collections.abc import Sequence

import numpy as np
from threadpoolctl import threadpool_limits

from fraudline.detector.arrays import Floats
from fraudline.detector.features.scaling import FeatureScaler
from fraudline.detector.model.ensemble import Classifier
from fraudline.detector.model.onnx_session import OnnxSession
from fraudline.offline.datasets.dataset import FRAUD, Dataset
from fraudline.offline.evaluation.threshold_selection import select_threshold
from fraudline.offline.training.autoencoder import FeatureGroup
from fraudline.offline.training.options import TrainingOptions
from fraudline.offline.training.recipes.default import fit_default_recipe
from fraudline.offline.training.recipes.rows import LabelledRows
from fraudline.offline.training.splits import assign_folds, group_duplicate_rows
from fraudline.offline.training.trainer import train_model
from fraudline.offline.training.validation import fit_out_of_time_threshold, select_validation_rows

from .evaluation import NamedArrays


def predict_with_fraudline(
    training_set: Dataset, test_values: Floats, seed: int, options: TrainingOptions | None = None
) -> NamedArrays:
    """Score with the model that `fraudline train` builds for `options`, and with each of its forests alone."""
    model = train_model(training_set, options or TrainingOptions(seed=seed))
    features = model.classifier.encoder.run(model.scaler.build_inputs(test_values))[0]
    members = zip(model.manifest.ensemble.members, model.classifier.forests, strict=True)
    member_scores = {member.name: forest.sum_leaves(features) for member, forest in members}
    return {"probability": model.score(test_values).probability, "threshold": np.array(model.threshold)} | member_scores


def predict_with_feature_groups(
    feature_groups: Sequence[FeatureGroup], training_set: Dataset, test_values: Floats, seed: int
) -> NamedArrays:
    """Score with the default recipe, its forests restricted to `feature_groups`."""
    scaler = FeatureScaler.fit(training_set.schema, training_set.values)
    duplicate_groups = group_duplicate_rows(training_set.values)
    with threadpool_limits(1):
        inputs = scaler.build_inputs(training_set.values)
        rows = LabelledRows.from_dataset(training_set, inputs, duplicate_groups)
        result = fit_default_recipe(rows, seed, feature_groups)
    classifier = Classifier(OnnxSession(result.encoder), result.forests, result.ensemble)
    probabilities, _ = classifier.classify(
        scaler.with_target_encodings(result.target_encodings).build_inputs(test_values)
    )
    random_fold_probability = result.out_of_sample_probability
    probability, _ = select_validation_rows(training_set, random_fold_probability, result.out_of_time_probability)
    threshold = fit_out_of_time_threshold(training_set, probability, random_fold_probability, TrainingOptions())
    return {"probability": probabilities, "threshold": np.array(threshold)}


def predict_with_xgboost(training_set: Dataset, test_values: Floats, seed: int) -> NamedArrays:
    """Score with XGBoost on the same scaled inputs, without target encodings.

    The threshold maximizes MCC on a held-out fifth of the training rows. The model is then refitted to all of them.
    """
    from xgboost import XGBClassifier

    scaler, is_fraud = FeatureScaler.fit(training_set.schema, training_set.values), training_set.labels == FRAUD
    inputs = scaler.build_inputs(training_set.values)
    is_holdout = assign_folds(group_duplicate_rows(training_set.values), training_set.labels, 5, seed) == 0
    classifier = XGBClassifier(
        n_estimators=400, max_depth=5, learning_rate=0.04, subsample=0.8, colsample_bytree=0.5, random_state=seed
    )
    classifier.fit(inputs[~is_holdout], is_fraud[~is_holdout])
    holdout_probabilities = classifier.predict_proba(inputs[is_holdout])[:, 1]
    threshold = select_threshold(holdout_probabilities.astype(np.float64), is_fraud[is_holdout])
    probabilities = classifier.fit(inputs, is_fraud).predict_proba(scaler.build_inputs(test_values))[:, 1]
    return {"probability": probabilities.astype(np.float64), "threshold": np.array(threshold)}
