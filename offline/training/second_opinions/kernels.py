"""Kernel PCA and the one-class SVM, both with the Gaussian kernel exp(−γ‖x − y‖²)."""

from dataclasses import dataclass

import numpy as np
from sklearn.decomposition import KernelPCA
from sklearn.svm import OneClassSVM

from ....detector.arrays import Floats32

# Scoring a row costs one kernel evaluation per landmark or support vector, so these two sizes bound the scoring cost.
LANDMARK_COUNT = 160
MAX_SVM_ROWS = 2000
# A lower limit would drop the low-variance components, in which outliers differ from inliers.
MAX_COMPONENTS = 64
# A narrow kernel maps all distant rows to one point, which an isolation forest then scores as an inlier.
PROJECTION_GAMMA = 0.02
# An isolation forest splits on all components equally often, so those with negligible variance are dropped.
MIN_COMPONENT_VARIANCE = 1e-7


@dataclass(frozen=True)
class SvmParameters:
    """The hyperparameters of a one-class SVM."""

    # The maximum fraction of inliers outside the decision boundary.
    nu: float = 0.05
    # The kernel coefficient. It is divided by the total variance of the inputs, so it is independent of their scale.
    gamma: float = 0.25


def compute_total_variance(inputs: Floats32) -> float:
    """Return the sum of the column variances of `inputs`, or 1 if all columns are constant."""
    return float(inputs.var(axis=0, dtype=np.float64).sum()) or 1.0


def fit_projection(landmarks: Floats32, gamma: float) -> KernelPCA:
    """Fit kernel PCA with `gamma` on `landmarks`. Keep the components above `MIN_COMPONENT_VARIANCE`, at least one."""
    projection = KernelPCA(MAX_COMPONENTS, kernel="rbf", gamma=gamma, eigen_solver="dense")
    eigenvalues = projection.fit(landmarks.astype(np.float64)).eigenvalues_
    component_count = int((eigenvalues > MIN_COMPONENT_VARIANCE * len(landmarks)).sum())
    return projection.set_params(n_components=max(component_count, 1)).fit(landmarks.astype(np.float64))


def fit_svm(inputs: Floats32, nu: float, gamma: float) -> OneClassSVM:
    """Fit a one-class SVM with `nu` and `gamma` on `inputs`."""
    return OneClassSVM(nu=nu, gamma=gamma).fit(inputs)
