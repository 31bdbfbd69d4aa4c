"""A small synthetic dataset with every field kind, and models trained on it."""

from functools import cache

import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score

from fraudline.detector.schema import DAY, Field, Schema
from fraudline.offline.datasets.dataset import Dataset
from fraudline.offline.training.options import TrainingOptions
from fraudline.offline.training.trainer import train_model

SCHEMA = Schema(
    (
        Field("when", "time"),
        Field("amount", "amount"),
        Field("risk", "number"),
        Field("noise", "number", optional=True),
        Field("channel", "category", optional=True, categories=("shop", "web", "atm")),
        Field("abroad", "boolean"),
        Field("opened", "timestamp"),
    )
)
# The column index of each field of SCHEMA.
TIME_COLUMN, AMOUNT_COLUMN, RISK_COLUMN, NOISE_COLUMN, CHANNEL_COLUMN, ABROAD_COLUMN, OPENED_COLUMN = range(
    len(SCHEMA.fields)
)
DAY_COUNT = 4
START_TIME = 19_800 * DAY


def make_mixed_dataset(row_count=2_000, fraud_count=60, seed=0, risk_shift=3.0):
    """Generate `rows` transactions from `seed`, of which `frauds` are frauds.

    Only the `risk` field predicts the label: its mean is `risk_shift` standard deviations higher for frauds.
    """
    rng = np.random.default_rng(seed)
    labels = (rng.permutation(row_count) < fraud_count).astype(np.int8)
    times = START_TIME + np.sort(rng.integers(DAY_COUNT * DAY, size=row_count))
    values = np.column_stack(
        [
            times,
            np.exp(rng.normal(3, 1, row_count)).round(2),
            (rng.normal(size=row_count) + risk_shift * labels).round(4),
            np.where(rng.random(row_count) < 0.2, np.nan, rng.normal(size=row_count).round(4)),
            rng.choice([0, 1, 2, np.nan], row_count, p=[0.6, 0.25, 0.1, 0.05]),
            rng.random(row_count) < 0.1,
            times - rng.integers(1000 * DAY, size=row_count),
        ]
    )
    return Dataset(SCHEMA, pl.Series(np.arange(row_count)).cast(pl.String), values, labels, ("synthetic.csv",))


@cache
def train_mixed_model(**options):
    """Train a model on the default mixed dataset with the training `options`. The result is cached."""
    return train_model(make_mixed_dataset(), TrainingOptions(**options))


def compute_roc_auc(scores, is_fraud):
    """Compute the ROC AUC of `scores` against `is_fraud` with scikit-learn."""
    return roc_auc_score(is_fraud, scores)
