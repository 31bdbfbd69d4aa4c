"""Threshold selection objectives, in a module of their own so that the CLI can list them without importing numpy."""

from typing import Literal, get_args

Objective = Literal["mcc", "g-mean", "recall", "cost", "alerts-per-day"]
OBJECTIVES: tuple[Objective, ...] = get_args(Objective)

# The recall objective maximizes recall over the thresholds whose MCC exceeds this value.
RECALL_OBJECTIVE_MIN_MCC = 0.5
# The cost of reviewing one alert, in the currency of the transaction amounts.
DEFAULT_REVIEW_COST = 5.0
