"""Resampling that raises the fraud rate. All but random resampling need imbalanced-learn, an optional extra."""

from dataclasses import replace
from typing import Literal

import numpy as np

from ...detector.arrays import Integers, Mask
from .outcome import MethodUnavailableError
from .splits import Split, Subset

type SamplerName = Literal["adasyn", "smote", "smote-tomek"]

PAPER_FRAUD_RATIO = 34 / 66  # frauds per legitimate row in the AE-PRF paper
NEIGHBOUR_COUNT = 5
MISSING_EXTRA_MESSAGE = (
    "imbalanced-learn is not installed. Run `pip install '.[resampling]'` in Fraudline's source directory, preferably "
    "in a separate environment, then repeat the command: it runs only the missing trials"
)


def resample_training_rows(split: Split, sampler_name: SamplerName, fraud_ratio: float) -> Split:
    """Return `split` with synthetic frauds added to its training rows, up to `fraud_ratio` frauds per legitimate row.

    The validation and test rows are unchanged. Raise `MethodUnavailableError` if imbalanced-learn is not installed, or
    if the sampler `sampler_name` cannot resample these rows.
    """
    try:
        from imblearn.combine import SMOTETomek
        from imblearn.over_sampling import ADASYN, SMOTE
    except ModuleNotFoundError:
        raise MethodUnavailableError(MISSING_EXTRA_MESSAGE) from None
    training = split.training
    fraud_count = int(training.is_fraud.sum())
    if fraud_count >= fraud_ratio * (len(training.labels) - fraud_count):
        raise MethodUnavailableError(
            f"the training rows already have at least the target ratio of {fraud_ratio:.3g} frauds per legitimate row"
        )
    neighbour_count = min(NEIGHBOUR_COUNT, fraud_count - 1)
    smote = SMOTE(sampling_strategy=fraud_ratio, k_neighbors=neighbour_count, random_state=split.seed)
    samplers = {
        "adasyn": ADASYN(sampling_strategy=fraud_ratio, n_neighbors=neighbour_count, random_state=split.seed),
        "smote": smote,
        "smote-tomek": SMOTETomek(smote=smote),
    }
    try:
        inputs, labels = samplers[sampler_name].fit_resample(training.inputs, training.labels)
    except (RuntimeError, ValueError) as error:
        # For example, ADASYN fails if no fraud has a legitimate row among its nearest neighbours.
        cause = str(error).rstrip(".")
        raise MethodUnavailableError(f"imbalanced-learn cannot resample these rows: {cause}") from error
    return replace(split, training=Subset(inputs, labels), sampling_odds_ratio=1.0)


def resample_randomly(is_fraud: Mask, seed: int) -> Integers:
    """Return `len(is_fraud)` row indices with `PAPER_FRAUD_RATIO`, drawn with `seed`.

    Frauds are oversampled by repetition, and legitimate rows are undersampled.
    """
    rng = np.random.default_rng(seed)
    fraud_count = round(len(is_fraud) * PAPER_FRAUD_RATIO / (1 + PAPER_FRAUD_RATIO))
    fraud_rows = np.resize(rng.permutation(np.flatnonzero(is_fraud)), fraud_count)
    legitimate_rows = np.resize(rng.permutation(np.flatnonzero(~is_fraud)), len(is_fraud) - fraud_count)
    return np.concatenate([fraud_rows, legitimate_rows])
