"""The rules that turn scores into alerts, anomalies and priorities."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Integers, Mask
from ..model.model import Scores
from ..model.second_opinion import OpinionScale
from .alert import Priority

AGREEMENT_PERCENTILE = 99.0
ANOMALY_PERCENTILE = 99.9


@dataclass(frozen=True, slots=True)
class Decisions:
    """The outcome of each scored row."""

    is_alert: Mask  # the probability is strictly above the threshold
    is_anomaly: Mask  # not an alert, but the second opinion is above ANOMALY_PERCENTILE
    second_opinion_agrees: Mask  # the second opinion is trusted, and above AGREEMENT_PERCENTILE

    def get_priorities(self, row_indices: Integers) -> list[Priority]:
        """Return the priority of each row in `row_indices`, which must all be alerts or anomalies."""
        alert_priorities = np.where(self.second_opinion_agrees[row_indices], "high", "normal")
        priorities: list[Priority] = np.where(self.is_alert[row_indices], alert_priorities, "low").tolist()
        return priorities


class DecisionPolicy:
    """Decides the outcome of each row from its scores and the second opinion's training distribution."""

    def __init__(self, opinion_scale: OpinionScale) -> None:
        self._is_opinion_trusted = opinion_scale.is_trusted
        self._agreement_score = opinion_scale.get_score_at_percentile(AGREEMENT_PERCENTILE)
        self._anomaly_score = opinion_scale.get_score_at_percentile(ANOMALY_PERCENTILE)

    def decide(self, scores: Scores, threshold: float) -> Decisions:
        """Decide each row of `scores`. A probability equal to `threshold` does not alert."""
        is_alert = scores.probability > threshold
        return Decisions(
            is_alert=is_alert,
            is_anomaly=(scores.anomaly > self._anomaly_score) & ~is_alert,
            second_opinion_agrees=(scores.anomaly > self._agreement_score) & self._is_opinion_trusted,
        )
