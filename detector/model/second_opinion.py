"""The second opinion: an unsupervised anomaly score for each transaction."""

from typing import Literal

import numpy as np
from msgspec import Struct

from ..arrays import Floats, Floats32
from ..jit import compile_kernel
from .forest import Forest
from .onnx_session import OnnxSession

type OpinionKind = Literal["iforest", "kpca-iforest", "ocsvm", "adaboost-ocsvm"]

PERCENTILES = np.concatenate([np.arange(99), np.arange(9900, 10001) / 100])
SCORE_DECIMALS = 6


class OpinionScale(Struct, frozen=True, rename={"is_trusted": "trusted"}):
    """The distribution of the anomaly score over the training rows."""

    kind: OpinionKind
    quantiles: tuple[float, ...]  # the score at each of PERCENTILES
    is_trusted: bool  # whether it separated frauds among validation alerts; in format 1, among all validation rows

    def get_percentiles(self, scores: Floats) -> Floats:
        """Return, for each of `scores`, the highest of `PERCENTILES` whose quantile it exceeds, or 0 if none."""
        percentiles: Floats = PERCENTILES[(np.searchsorted(self.quantiles, scores) - 1).clip(0)]
        return percentiles

    def get_score_at_percentile(self, percentile: float) -> float:
        """Return the score at the lowest of `PERCENTILES` that is at least `percentile`."""
        return self.quantiles[int(np.searchsorted(PERCENTILES, percentile))]


class SecondOpinion:
    """An anomaly detector: an ONNX `session`, an isolation `forest`, or a session whose output is the forest's input.

    The forest's leaves sum to the mean path length divided by the expected path length. Without a forest, the session
    outputs the score.
    """

    def __init__(self, session: OnnxSession | None, forest: Forest | None) -> None:
        self.session = session
        self.forest = forest

    def score(self, inputs: Floats32) -> Floats:
        """Return the anomaly score of each row of `inputs`. A higher score is more anomalous."""
        features = self.session.run(inputs)[0] if self.session else inputs
        if self.forest:
            return _compute_isolation_scores(self.forest.sum_leaves(features))
        return features[:, 0].astype(np.float64).round(SCORE_DECIMALS)


@compile_kernel
def _compute_isolation_scores(relative_path_lengths: Floats) -> Floats:
    scores = np.empty(len(relative_path_lengths))
    for row in range(len(relative_path_lengths)):
        scores[row] = round(np.exp2(-relative_path_lengths[row]), SCORE_DECIMALS)
    return scores
