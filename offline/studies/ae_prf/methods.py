"""AE-PRF and the baselines of its paper. Each function trains on a split and scores its held-out rows."""

import warnings
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from sklearn.cluster import KMeans
from sklearn.ensemble import AdaBoostClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from ....detector.arrays import Floats, Floats32
from ....detector.model.onnx_session import OnnxSession
from ...training.recipes.paper import fit_paper_encoder, fit_paper_forest
from ..outcome import TrialOutcome
from ..resampling import PAPER_FRAUD_RATIO, SamplerName, resample_randomly, resample_training_rows
from ..splits import Split, Subset

NEIGHBOUR_COUNT = 3
CLUSTER_COUNT = 8
BOOSTING_ROUNDS = 10
MLP_HIDDEN_UNITS = 32
MLP_SAMPLE_BUDGET = 3_000_000  # the number of training rows, summed over all epochs


def evaluate_ae_prf(split: Split) -> TrialOutcome:
    """Evaluate an autoencoder followed by a probabilistic random forest on `split`."""
    encoder = OnnxSession(fit_paper_encoder(split.training.inputs, split.seed))
    forest = fit_paper_forest(encoder.run(split.training.inputs)[0], split.training.labels, split.seed)
    return _score_test_and_validation(
        split, lambda inputs: split.remove_sampling_bias(forest.sum_leaves(encoder.run(inputs)[0]))
    )


def evaluate_resampled_ae_prf(split: Split, sampler_name: SamplerName) -> TrialOutcome:
    """Evaluate AE-PRF on `split` after resampling its training rows with the sampler `sampler_name`."""
    return evaluate_ae_prf(resample_training_rows(split, sampler_name, PAPER_FRAUD_RATIO))


def evaluate_knn(split: Split) -> TrialOutcome:
    """Evaluate a k-nearest-neighbours classifier on `split`."""
    classifier = KNeighborsClassifier(NEIGHBOUR_COUNT, algorithm="brute")
    classifier.fit(split.training.inputs, split.training.is_fraud)
    return TrialOutcome(classifier.predict_proba(split.test.inputs)[:, 1], split.test.is_fraud)


def evaluate_resampled_knn(split: Split) -> TrialOutcome:
    """Evaluate k-nearest neighbours on `split` after randomly resampling its training rows."""
    rows = resample_randomly(split.training.is_fraud, split.seed)
    return evaluate_knn(replace(split, training=Subset(split.training.inputs[rows], split.training.labels[rows])))


def evaluate_autoencoder_error(split: Split) -> TrialOutcome:
    """Score `split` by the reconstruction error of an autoencoder that is trained on legitimate rows only."""
    encoder = OnnxSession(fit_paper_encoder(split.training.inputs[~split.training.is_fraud], split.seed))
    return _score_test_and_validation(split, lambda inputs: _map_to_unit_interval(encoder.run(inputs)[1][:, 0]))


def evaluate_autoencoder_clusters(split: Split) -> TrialOutcome:
    """Score `split` by the distance to the nearest k-means centroid of the legitimate training rows.

    The clustered features are the autoencoder's latent code and reconstruction error.
    """
    legitimate_inputs = split.training.inputs[~split.training.is_fraud]
    encoder = OnnxSession(fit_paper_encoder(legitimate_inputs, split.seed))

    def encode_inputs(inputs: Floats32) -> Floats32:
        return np.hstack(encoder.run(inputs))

    legitimate_features = encode_inputs(legitimate_inputs)
    scaler = StandardScaler().fit(legitimate_features)
    kmeans = KMeans(min(CLUSTER_COUNT, len(legitimate_inputs)), random_state=split.seed)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        kmeans.fit(scaler.transform(legitimate_features))

    def score_inputs(inputs: Floats32) -> Floats:
        centroid_distances = kmeans.transform(scaler.transform(encode_inputs(inputs)))
        return _map_to_unit_interval(centroid_distances.min(axis=1))

    return _score_test_and_validation(split, score_inputs)


def evaluate_boosted_svm(split: Split) -> TrialOutcome:
    """Evaluate AdaBoost over linear SVMs on `split`."""
    # AdaBoost's sample weights sum to 1, so this is equivalent to the default C of 1 with unit weights.
    svm = LinearSVC(C=len(split.training.labels), dual=False)
    classifier = AdaBoostClassifier(svm, n_estimators=BOOSTING_ROUNDS, random_state=split.seed)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        classifier.fit(split.training.inputs, split.training.is_fraud)
    return TrialOutcome(classifier.predict_proba(split.test.inputs)[:, 1], split.test.is_fraud)


def evaluate_majority_vote(split: Split) -> TrialOutcome:
    """Evaluate a majority vote of a neural network and naive Bayes on `split`.

    A majority of two requires both votes, so the score is the minimum of the two probabilities.
    """
    epoch_count = int(np.clip(MLP_SAMPLE_BUDGET // len(split.training.labels), 5, 200))
    classifiers = (MLPClassifier((MLP_HIDDEN_UNITS,), max_iter=epoch_count, random_state=split.seed), GaussianNB())
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        for classifier in classifiers:
            classifier.fit(split.training.inputs, split.training.is_fraud)
    min_probability = np.minimum(*(classifier.predict_proba(split.test.inputs)[:, 1] for classifier in classifiers))
    return TrialOutcome(split.remove_sampling_bias(min_probability), split.test.is_fraud)


def _score_test_and_validation(split: Split, score_inputs: Callable[[Floats32], Floats]) -> TrialOutcome:
    test, validation = split.test, split.validation
    return TrialOutcome(score_inputs(test.inputs), test.is_fraud, score_inputs(validation.inputs), validation.is_fraud)


def _map_to_unit_interval(distances: Floats32) -> Floats:
    """Map `distances` monotonically to [0, 1), the range in which thresholds are selected."""
    return 1 - 1 / (1 + distances.astype(np.float64))
