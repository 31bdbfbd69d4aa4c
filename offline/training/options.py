"""Training options. The CLI imports this module at startup, so it must not import numerical libraries."""

import math
from dataclasses import dataclass
from typing import Literal

from ...detector.errors import InputError, format_option
from ..evaluation.objectives import Objective

Recipe = Literal["default", "paper"]
SecondOpinionName = Literal["iforest", "kpca-iforest", "ocsvm", "adaboost-ocsvm"]

MAX_SEED = 2**32 - 1


@dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    """The user's training settings. Invalid or inconsistent values raise `InputError`.

    The field names are stored as keys in the manifest, from which walk-forward backtests rebuild the options.
    """

    recipe: Recipe = "default"
    objective: Objective = "mcc"
    seed: int = 0
    review_cost: float | None = None  # per alert, in the currency of the transaction amounts
    alerts_per_day: float | None = None
    second_opinion: SecondOpinionName = "iforest"
    k_best: int | None = None  # the number of inputs that the second opinion uses; None means all
    force: bool = False  # accept a model that is no better than chance

    def __post_init__(self) -> None:
        self._check_objective_parameter("review_cost", self.review_cost, "cost")
        self._check_objective_parameter("alerts_per_day", self.alerts_per_day, "alerts-per-day")
        if self.objective == "alerts-per-day" and self.alerts_per_day is None:
            raise InputError(
                f"{format_option('objective', self.objective)} requires a daily alert budget, "
                f"such as {format_option('alerts_per_day', 200)}."
            )
        if not 0 <= self.seed <= MAX_SEED:
            raise InputError(f"{format_option('seed')} must be from 0 to {MAX_SEED}, not {self.seed}.")
        if self.k_best is not None and self.k_best < 1:
            raise InputError(f"{format_option('k_best')} must be at least 1, not {self.k_best}.")

    def _check_objective_parameter(self, name: str, value: float | None, required_objective: Objective) -> None:
        if value is None:
            return
        if not 0 < value < math.inf:
            raise InputError(f"{format_option(name)} must be a finite number above 0, not {value:g}.")
        if self.objective != required_objective:
            raise InputError(
                f"{format_option(name)} applies only to {format_option('objective', required_objective)}, "
                f"but the objective is {self.objective}. Change the objective, or omit {format_option(name)}."
            )
