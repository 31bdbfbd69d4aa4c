"""The alert that subscribers read. Attribute names are JSON keys; docs/schemas/alert.json has the same schema."""

from typing import Any, Literal

from msgspec import UNSET, Struct, UnsetType

from ..history_spec import KeyHashes

type Priority = Literal["high", "normal", "low"]


class AlertSecondOpinion(Struct, gc=False):
    score: float
    percentile: float
    agrees: bool


class AlertSource(Struct, gc=False):
    """The position of the input record."""

    topic: str
    partition: int
    offset: int
    topic_id: str | None = None  # changes when the topic is recreated; alerts of release 0.1.0 have none


class AlertCardHistory(Struct, gc=False):
    cold: bool  # the model's windows were still filling
    hashes: KeyHashes  # a label that copies these needs no card in clear


class Alert(Struct, kw_only=True, gc=False):
    """An alert, or an anomaly if `priority` is `low`."""

    schema: int = 1
    id: str
    time: Any  # the event's own JSON value
    amount: float | None
    probability: float
    threshold: float
    priority: Priority
    second_opinion: AlertSecondOpinion
    reasons: list[Any]
    model: str
    scored_at: str
    replayed: bool
    context: dict[str, Any]
    source: AlertSource
    history: AlertCardHistory | UnsetType = UNSET  # only while the namespace keeps history
