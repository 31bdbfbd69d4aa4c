"""From values to decisions. The worker, `score` and backtests share this pipeline, so their results are equal."""

from dataclasses import dataclass

from .arrays import Floats
from .decisions.policy import DecisionPolicy, Decisions
from .model.explanations import Reason, explain_rows
from .model.model import Model, Scores


@dataclass(frozen=True, slots=True)
class ScoredRows:
    scores: Scores
    decisions: Decisions


class ScoringPipeline:
    """Scores rows with `model` and applies its `DecisionPolicy`. Each row is independent of the others."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._policy = DecisionPolicy(model.manifest.opinion)

    def score_rows(self, values: Floats, threshold: float) -> ScoredRows:
        """Score and decide each row of `values`, whose columns are the fields of the model's schema."""
        scores = self.model.score(values)
        return ScoredRows(scores, self._policy.decide(scores, threshold))

    def explain_rows(self, values: Floats) -> list[list[Reason]]:
        """Return up to three reasons for each row of `values`, strongest first."""
        return explain_rows(self.model, values)

    def warm_up(self) -> ScoredRows:
        """Score one row of typical values, which loads the compiled kernels."""
        return self.score_rows(self.model.scaler.typical_values[None], self.model.threshold)
