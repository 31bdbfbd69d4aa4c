"""Backtest options and their validation. The CLI imports this module at startup, so it imports no large library."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from ...detector.decisions.threshold import validate_threshold
from ...detector.errors import InputError, format_option
from ...offline.evaluation.objectives import DEFAULT_REVIEW_COST
from ...offline.io.options import parse_duration

MAX_REVIEW_COST = 1e15
MAX_TOP_K = 10**9
# A gate is a lower bound, so it accepts only the metrics for which higher is better.
GATE_METRICS = (
    "precision",
    "recall",
    "tnr",
    "mcc",
    "average_precision",
    "roc_auc",
    "precision_at_k",
    "card_precision_at_k",
    "fraud_amount_caught",
    "net_saving",
)


@dataclass(frozen=True, kw_only=True)
class BacktestOptions:
    """The keywords of `api.backtest` that configure the backtest itself. An invalid value raises `InputError`."""

    threshold: float | None = None  # overrides the model's default threshold
    against_threshold: float | None = None  # overrides the baseline model's default threshold
    review_cost: float | None = None  # per alert; defaults to the cost used in training, then to DEFAULT_REVIEW_COST
    top_k: int = 100  # the number of alerts, or of cards, that can be reviewed per day
    include_trained: bool = False
    exclude_known_cards: bool = False
    walk_forward: bool = False
    label_delay: float = 0.0  # in days; the delay of a model with history is the minimum
    retrain_every: float = 1  # in days
    train_window: float | None = None  # in days; None trains on all earlier rows
    fail_under: Mapping[str, float] = field(default_factory=dict)  # the minimum value by metric name

    def __post_init__(self) -> None:
        for name, threshold in (("threshold", self.threshold), ("against_threshold", self.against_threshold)):
            if threshold is not None:
                validate_threshold(threshold, format_option(name))
        if self.review_cost is not None and not 0 <= self.review_cost < MAX_REVIEW_COST:
            raise InputError(
                f"{format_option('review_cost')} is {self.review_cost}, which is out of range. "
                f"Give the cost of reviewing one alert, such as {DEFAULT_REVIEW_COST:g}."
            )
        if not 1 <= self.top_k <= MAX_TOP_K:
            raise InputError(
                f"{format_option('top_k')} is {self.top_k}, but must be at least 1 and at most {MAX_TOP_K:,}."
            )
        self._validate_walk_forward_options()
        for metric_name, minimum in self.fail_under.items():
            if metric_name not in GATE_METRICS or not math.isfinite(minimum):
                raise _make_invalid_gate_error(f"{metric_name}={minimum}")

    def resolve_threshold(self, default_threshold: float) -> float:
        """Return the `threshold` option if it is set, and otherwise `default_threshold`."""
        # `abs` normalizes -0.0 to 0.0.
        return default_threshold if self.threshold is None else abs(float(self.threshold))

    def _validate_walk_forward_options(self) -> None:
        if not self.retrain_every >= 1:
            raise InputError(
                f"{format_option('retrain_every')} is {self.retrain_every:g} days, but must be at least 1."
            )
        if not self.label_delay >= 0:
            raise InputError(
                f"{format_option('label_delay')} is {self.label_delay:g} days, but cannot be negative. "
                "Give the number of days that a label takes to arrive, such as 7."
            )
        if self.train_window is not None and not 0 < self.train_window < math.inf:
            raise InputError(
                f"{format_option('train_window')} is {self.train_window:g} days, but must be finite and above 0."
            )
        if not self.walk_forward and (self.retrain_every > 1 or self.train_window):
            raise InputError(
                f"{format_option('retrain_every')} and {format_option('train_window')} apply only to retraining. "
                f"Add {format_option('walk_forward')}."
            )
        if self.label_delay and not (self.walk_forward or self.exclude_known_cards):
            raise InputError(
                f"{format_option('label_delay')} applies only to retraining and to known cards. "
                f"Add {format_option('walk_forward')} or {format_option('exclude_known_cards')}."
            )
        if self.walk_forward and self.include_trained:
            raise InputError(
                f"{format_option('walk_forward')} never scores a training row. "
                f"Remove {format_option('include_trained')}."
            )


def parse_days(text: str) -> float:
    """Parse `text`, a number of days or a duration such as `12h`, into days."""
    try:
        return float(text)
    except ValueError:
        return parse_duration(text) / parse_duration("1d")


def parse_gates(gate_specs: list[str]) -> dict[str, float]:
    """Parse `gate_specs` of the form `METRIC=NUMBER`. A repeated metric keeps its highest minimum."""
    minimums: dict[str, float] = {}
    for gate_spec in gate_specs:
        name_text, _, minimum_text = gate_spec.partition("=")
        metric_name = name_text.strip().lower().replace("-", "_")
        try:
            minimums[metric_name] = max(float(minimum_text), minimums.get(metric_name, -math.inf))
        except ValueError:
            raise _make_invalid_gate_error(gate_spec) from None
    return minimums


def _make_invalid_gate_error(gate_spec: str) -> InputError:
    return InputError(
        f"{format_option('fail_under')} has the invalid gate {gate_spec!r}. "
        f"Give METRIC=NUMBER, such as mcc=0.7, with one of {', '.join(GATE_METRICS)}."
    )
