"""The four anomaly detectors for the second opinion. Each scores from 0 to 1, with its decision boundary at 0.5."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from sklearn.decomposition import KernelPCA
from sklearn.ensemble import IsolationForest
from sklearn.feature_selection import f_classif

from ....detector.arrays import Floats, Floats32, Integers
from ....detector.model.forest import Forest
from ....detector.model.manifest import OPINION_FOREST_FILE, OPINION_GRAPH_FILE
from ....detector.model.onnx_session import OnnxSession
from ....detector.model.second_opinion import OpinionKind, SecondOpinion
from ...datasets.dataset import FRAUD, LEGITIMATE, UNKNOWN, Labels
from ..chunks import map_chunks
from ..sampling import sample_row_indices
from .boosting import MAX_BOOSTING_ROWS_PER_CLASS, WeightedSvm, fit_boosted_svms
from .isolation_forest import convert_isolation_forest, fit_isolation_forest
from .kernels import (
    LANDMARK_COUNT,
    MAX_SVM_ROWS,
    PROJECTION_GAMMA,
    SvmParameters,
    compute_total_variance,
    fit_projection,
    fit_svm,
)
from .onnx_export import build_projection_graph, build_svm_ensemble_graph

DECISION_BOUNDARY = 0.5
# Each isolation tree samples 256 of these rows.
MAX_FOREST_ROWS = 25_600


@dataclass(frozen=True)
class AnomalyDetector:
    """The fitted estimators of a second opinion, which use the inputs at `column_indices`."""

    input_width: int
    column_indices: Integers
    projection: KernelPCA | None = None
    isolation_forest: IsolationForest | None = None
    weighted_svms: Sequence[WeightedSvm] = ()

    @cached_property
    def files(self) -> dict[str, bytes]:
        """The serialized estimators that a worker loads, by filename."""
        if self.isolation_forest is None:
            graph = build_svm_ensemble_graph(self.weighted_svms, self.input_width, self.column_indices)
            return {OPINION_GRAPH_FILE: graph}
        if self.projection is None:
            forest = convert_isolation_forest(self.isolation_forest, self.column_indices)
            return {OPINION_FOREST_FILE: forest.to_bytes()}
        return {
            OPINION_GRAPH_FILE: build_projection_graph(self.projection, self.input_width, self.column_indices),
            OPINION_FOREST_FILE: convert_isolation_forest(self.isolation_forest).to_bytes(),
        }

    def score_inputs(self, inputs: Floats32) -> Floats:
        """Score each row of `inputs` with the serialized estimators, as a worker does."""
        graph_bytes, forest_bytes = self.files.get(OPINION_GRAPH_FILE), self.files.get(OPINION_FOREST_FILE)
        session = OnnxSession(graph_bytes) if graph_bytes else None
        forest = Forest.from_bytes(forest_bytes) if forest_bytes else None
        return map_chunks(SecondOpinion(session, forest).score, inputs)


def select_k_best_columns(inputs: Floats32, labels: Labels, k_best: int | None) -> Integers:
    """Return the sorted indices of the `k_best` columns of `inputs` with the highest ANOVA F-statistic for `labels`.

    Unlabelled rows are ignored. If `k_best` is None, return all column indices.
    """
    if k_best is None:
        return np.arange(inputs.shape[1])
    is_labelled = labels != UNKNOWN
    # scikit-learn warns about constant columns. Their F-statistic is NaN, which sorts last.
    with warnings.catch_warnings(action="ignore"):
        f_statistics, _ = f_classif(inputs[is_labelled].astype(np.float64), labels[is_labelled])
    return np.sort(np.argsort(-f_statistics, kind="stable")[:k_best])


def fit_anomaly_detector(
    inputs: Floats32,
    labels: Labels,
    kind: OpinionKind,
    column_indices: Integers,
    seed: int,
    svm_parameters: SvmParameters | None = None,
) -> AnomalyDetector:
    """Fit a detector of `kind` on the `column_indices` of `inputs`, deterministically for a given `seed`.

    The inliers are the rows that `labels` does not mark as fraud. Boosting measures each SVM's error, so it uses only
    labelled rows. `svm_parameters` applies to the two SVM kinds.
    """
    svm_parameters = svm_parameters or SvmParameters()
    rng = np.random.default_rng(seed)
    input_width = inputs.shape[1]
    inlier_indices = sample_row_indices(labels != FRAUD, MAX_FOREST_ROWS, rng)
    inliers = rng.permutation(inputs[inlier_indices][:, column_indices])
    variance = compute_total_variance(inliers)
    nu, gamma = svm_parameters.nu, svm_parameters.gamma / variance
    match kind:
        case "iforest":
            return AnomalyDetector(input_width, column_indices, isolation_forest=fit_isolation_forest(inliers, seed))
        case "kpca-iforest":
            projection = fit_projection(inliers[:LANDMARK_COUNT], PROJECTION_GAMMA / variance)
            column_count = len(column_indices)
            session = OnnxSession(build_projection_graph(projection, column_count, np.arange(column_count)))
            (components,) = session.run(inliers)
            return AnomalyDetector(input_width, column_indices, projection, fit_isolation_forest(components, seed))
        case "ocsvm":
            svm = fit_svm(inliers[:MAX_SVM_ROWS], nu, gamma)
            return AnomalyDetector(input_width, column_indices, weighted_svms=[WeightedSvm(svm, 1.0)])
        case "adaboost-ocsvm":
            row_indices = np.concatenate(
                [sample_row_indices(labels == label, MAX_BOOSTING_ROWS_PER_CLASS, rng) for label in (LEGITIMATE, FRAUD)]
            )
            is_fraud = labels[row_indices] == FRAUD
            weighted_svms = fit_boosted_svms(inputs[row_indices][:, column_indices], is_fraud, nu, gamma, rng)
            return AnomalyDetector(input_width, column_indices, weighted_svms=weighted_svms)
