"""The structs of a backtest summary, from which the JSON output and every table are built.

Attribute names are public, both as JSON keys and in the Python API. None means that a value is undefined.
"""

from msgspec import Struct

from ...detector.drift.detection import SeriesDrift
from ...detector.model.explanations import Reason
from ...offline.evaluation.bootstrap import ConfidenceInterval


class BacktestMetrics(Struct, kw_only=True):
    """The metrics of a set of rows. `transactions` and `alerts` count all rows; the others use labelled rows only."""

    transactions: int
    labelled: int
    alerts: int
    frauds: int | None = None
    tp: int | None = None
    fp: int | None = None
    fn: int | None = None
    tn: int | None = None
    precision: float | None = None
    recall: float | None = None
    tnr: float | None = None
    mcc: float | None = None
    average_precision: float | None = None
    roc_auc: float | None = None
    precision_at_k: float | None = None
    card_precision_at_k: float | None = None  # None without a card column
    fraud_amount_caught: float | None = None
    fraud_amount_missed: float | None = None
    legitimate_amount_held: float | None = None
    review_spend: float | None = None
    net_saving: float | None = None
    intervals: dict[str, ConfidenceInterval | None] = {}  # 95% confidence intervals by metric name


class DailyMetrics(BacktestMetrics, kw_only=True):
    """The metrics of one day, with the model and threshold that scored it."""

    day: str
    model: str
    threshold: float
    hindsight: bool  # whether a model was trained on later transactions
    drifting: list[str]  # the names of the drifting fields


class ThresholdRow(Struct):
    """The metrics at one candidate threshold."""

    threshold: float
    marks: list[str]  # why the threshold is listed, such as "best MCC"
    hindsight: bool  # whether the threshold was optimized on the evaluated rows
    alerts_per_day: float
    recall: float | None
    precision: float | None
    mcc: float | None
    net_saving: float | None
    command: str  # the shell command that sets this threshold


class GroupMetrics(Struct):
    """The size of a group of rows, and the fraud among its labelled rows."""

    transactions: int
    frauds: int | None
    precision: float | None
    fraud_amount: float | None


class SecondOpinionSummary(Struct):
    """The flagged rows, grouped by the second opinion's decision."""

    trusted: bool
    agrees: GroupMetrics  # high-priority alerts
    disagrees: GroupMetrics
    alone: GroupMetrics  # rows without an alert that go to the anomalies topic


class ExampleTransaction(Struct):
    """One transaction, with the reasons for its probability."""

    id: str
    day: str
    amount: float | None
    probability: float
    fraud: bool | None
    reasons: list[Reason]


class DriftSummary(Struct):
    """The drift of a set of rows from the training distribution."""

    judged: bool  # whether there were enough rows to test
    fields: list[str]  # the names of the drifting fields
    series: list[SeriesDrift]  # in descending order of drift


class MetricDifference(Struct):
    """One metric of the model and of the baseline (`against`). `interval` is that of `model - against`."""

    model: float | None
    against: float | None
    difference: float | None
    interval: ConfidenceInterval | None


class ExclusiveAlerts(GroupMetrics):
    """The alerts that one of two models raises and the other does not."""

    cases: list[ExampleTransaction]  # the alerts with the highest probabilities
    ids: list[str]  # the ids of all these alerts


class ModelComparison(Struct):
    """A comparison with a baseline, whose id, threshold and alert count are the first three attributes."""

    model: str
    threshold: float
    alerts: int
    differences: dict[str, MetricDifference]
    only_model: ExclusiveAlerts
    only_against: ExclusiveAlerts


class RetrainingSummary(Struct):
    """One walk-forward model: the first day that it scored, and the size of its training set."""

    first_day: str
    model: str
    threshold: float
    rows: int
    frauds: int
    last_time: float | None  # the time of the latest training row


class GateResult(Struct):
    """Whether the `value` of `metric` reached the minimum, `floor`."""

    metric: str
    floor: float
    value: float | None
    passed: bool


class BacktestSummary(BacktestMetrics, kw_only=True):
    """The overall metrics of a backtest, with every breakdown and diagnostic."""

    verdict: str = ""  # the one-sentence conclusion
    advice: list[str] = []
    notes: list[str]  # caveats about the metrics
    reading: list[str]  # the loader's notes: the selected range and any skipped rows
    sources: list[str]
    model: str  # under walk-forward, this and `threshold` are the last model's
    threshold: float
    review_cost: float
    top_k: int
    trained_rows_left_out: int
    trained_rows_included: int
    known_card_rows_left_out: int
    days: list[DailyMetrics]
    thresholds: list[ThresholdRow]
    second_opinion: SecondOpinionSummary
    missed_frauds: list[ExampleTransaction]
    false_alarms: list[ExampleTransaction]
    drift: DriftSummary
    against: ModelComparison | None
    walk_forward: list[RetrainingSummary] | None
    bus: bool  # whether the rows were scored through Kafka
    gates: list[GateResult]
