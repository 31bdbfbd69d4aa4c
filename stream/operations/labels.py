"""Sends labels, and joins the latest label of each transaction with the alerts. Only Kafka stores them."""

import itertools
from collections.abc import Iterable
from typing import Self

import msgspec
from confluent_kafka import Message
from msgspec import Struct

from ...detector.decisions.alert import AlertSource
from ..kafka.clients import KafkaCluster
from ..kafka.label_records import Label, LabelSummary, build_label_record, decode_label
from ..kafka.producer import Headers, TransactionalProducer
from ..kafka.replay_marker import get_replay_run
from ..kafka.topic_reader import TopicReader
from ..kafka.topics import ensure_topics

LABELS_PER_COMMIT = 50_000


class _AlertSummary(Struct, gc=False):
    """The fields that distinguish an alert from another producer's record."""

    id: str
    probability: float
    replayed: bool = False
    source: AlertSource | None = None


_decode_alert = msgspec.json.Decoder(_AlertSummary).decode


class _ReceivedLabel(Struct, gc=False):
    is_fraud: bool
    partition: int | None
    timestamp_ms: int


class LabelOutcomes(Struct, frozen=True):
    """Counts of transaction ids, over the records that the alerts and labels topics still retain."""

    precision: float | None  # among the labelled alerts; None if there are none
    frauds_caught: int
    false_alarms: int
    frauds_without_alert: int
    alerts_have_expired: bool  # if so, `frauds_without_alert` may include frauds whose alert has expired
    unlabelled_alerts: int
    unreadable_labels: int


def send_labels(cluster: KafkaCluster, labels: Iterable[Label], headers: Headers | None = None) -> None:
    """Send `labels` with `headers`. This is idempotent, so retry it after a failure."""
    ensure_topics(cluster, "labels")
    producer = TransactionalProducer(cluster)
    for chunk in itertools.batched(labels, LABELS_PER_COMMIT, strict=False):
        producer.commit_records(build_label_record(cluster.settings, label, headers) for label in chunk)


class LabelIndex:
    """An in-memory index of the labels and alerts in `cluster`. Each update reads only the new records.

    `wait_for_open_transactions` applies to the labels topic, as for `TopicReader`.
    """

    def __init__(self, cluster: KafkaCluster, *, wait_for_open_transactions: bool = False) -> None:
        self._label_reader = TopicReader(cluster, "labels", wait_for_open_transactions=wait_for_open_transactions)
        self._alert_reader = TopicReader(cluster, "alerts")
        self._latest_labels: dict[str, _ReceivedLabel] = {}
        self._fraud_ids: set[str] = set()
        self._live_alert_ids: set[str] = set()
        self._replayed_alert_ids: set[str] = set()
        self._replayed_fraud_ids: set[str] = set()
        self._unreadable_count = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._label_reader.close()
        self._alert_reader.close()

    @property
    def has_expired_labels(self) -> bool:
        """Whether retention had deleted any label, as of the last read."""
        return self._label_reader.has_expired_records

    def read_latest_labels(self) -> dict[str, bool]:
        """Read the new labels, and return the latest label of each transaction id."""
        self._read_new_labels()
        return {transaction_id: label.is_fraud for transaction_id, label in self._latest_labels.items()}

    def get_label(self, transaction_id: str) -> bool | None:
        """Return whether `transaction_id` is labelled as fraud, as of the last read, or None if it has no label."""
        label = self._latest_labels.get(transaction_id)
        return None if label is None else label.is_fraud

    def compute_outcomes(self) -> LabelOutcomes:
        """Read the new labels and alerts, and count the outcomes. Replays count only while no alert is live."""
        self._read_new_labels()
        self._read_new_alerts()
        alert_ids, fraud_ids = self._live_alert_ids or self._replayed_alert_ids, self._fraud_ids
        if self._live_alert_ids:
            fraud_ids = (fraud_ids & alert_ids) | (fraud_ids - self._replayed_fraud_ids - self._replayed_alert_ids)
        labelled_alert_count = len(self._latest_labels.keys() & alert_ids)
        true_positive_count = len(fraud_ids & alert_ids)
        return LabelOutcomes(
            precision=true_positive_count / labelled_alert_count if labelled_alert_count else None,
            frauds_caught=true_positive_count,
            false_alarms=labelled_alert_count - true_positive_count,
            frauds_without_alert=len(fraud_ids) - true_positive_count,
            alerts_have_expired=self._alert_reader.has_expired_records,
            unlabelled_alerts=len(alert_ids) - labelled_alert_count,
            unreadable_labels=self._unreadable_count,
        )

    def _read_new_alerts(self) -> None:
        for message in self._alert_reader.read_messages():
            try:
                alert = _decode_alert(message.value() or b"")
            except ValueError, RecursionError:  # another producer's record
                continue
            # Release 0.1.0 wrote no topic id. It did not mark replayed labels, so its replays cannot be separated.
            is_replayed = alert.replayed and (alert.source is None or alert.source.topic_id is not None)
            (self._replayed_alert_ids if is_replayed else self._live_alert_ids).add(alert.id)

    def _read_new_labels(self) -> None:
        for message in self._label_reader.read_messages():
            try:
                self._add_label(decode_label((message.value() or b"").decode("utf-8-sig")), message)
            except ValueError, RecursionError:
                self._unreadable_count += 1

    def _add_label(self, label: LabelSummary, message: Message) -> None:
        transaction_id, partition, timestamp_ms = str(label.id), message.partition(), message.timestamp()[1]
        if not transaction_id.strip():  # an export could not be read back
            raise ValueError("The id of a label must not be blank.")
        previous = self._latest_labels.get(transaction_id)
        # Kafka orders records only within a partition, and producers with different partitioners send one id to
        # several partitions. Between partitions, the later timestamp takes precedence.
        if previous is None or partition == previous.partition or timestamp_ms >= previous.timestamp_ms:
            self._latest_labels[transaction_id] = _ReceivedLabel(label.fraud, partition, timestamp_ms)
            if label.fraud:
                self._fraud_ids.add(transaction_id)
                is_replayed = get_replay_run(message) is not None
                (self._replayed_fraud_ids.add if is_replayed else self._replayed_fraud_ids.discard)(transaction_id)
            else:
                self._fraud_ids.discard(transaction_id)
