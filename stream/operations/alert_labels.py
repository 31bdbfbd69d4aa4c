"""Labels a transaction with what its alert says of its card and its time."""

import time
from datetime import datetime

import msgspec
from msgspec import Raw, Struct, structs

from ...detector.decisions.alert import AlertCardHistory
from ...detector.serialization.json import JsonDeserializer
from ..decoding import try_decode_json
from ..kafka.clients import KafkaCluster
from ..kafka.label_records import Label
from ..kafka.replay_marker import UNNAMED_RUN, build_replay_headers
from ..kafka.topic_reader import TopicReader
from ..state.mode import HistoryMode, read_mode
from .labels import send_labels

TAIL_OFFSET_COUNT = 1000  # offsets per partition that are searched before the whole topic is


class _LabelledAlert(Struct):
    time: Raw
    scored_at: datetime
    replayed: bool
    history: AlertCardHistory | None = None


def send_alert_label(cluster: KafkaCluster, transaction_id: str, is_fraud: bool) -> None:
    """Send a label for `transaction_id`. While history is on, it has the hashes of that id's latest alert, if any.

    The label of a replayed alert is marked as replayed, so that it changes no live score.
    """
    label, headers = Label(transaction_id, is_fraud), None
    if (mode := read_mode(cluster)) and (alert := _find_alert(cluster, transaction_id)):
        label.reported_at = _compute_report_time(alert, mode)
        label.hashes = alert.history.hashes if is_fraud and alert.history else None
        headers = build_replay_headers(UNNAMED_RUN) if alert.replayed else None
    send_labels(cluster, [label], headers)


def _find_alert(cluster: KafkaCluster, transaction_id: str) -> _LabelledAlert | None:
    """Return a recent alert of `transaction_id`, preferring a live one."""
    key = transaction_id.encode()
    with TopicReader(cluster, "alerts") as reader:
        reader.seek_to_tail(TAIL_OFFSET_COUNT)
        for _ in range(2):
            values = [message.value() or b"" for message in reader.read_messages() if message.key() == key]
            alerts = [alert for value in reversed(values) if (alert := try_decode_json(value, _LabelledAlert))]
            if alerts:
                return min(alerts, key=lambda alert: alert.replayed)
            reader.positions = {}
    return None


def _compute_report_time(alert: _LabelledAlert, mode: HistoryMode) -> float | None:
    """Return the present on the transactions' clock: the time of `alert` plus its age. None means the wall clock's."""
    schema = mode.schema
    assert schema.time_column is not None
    field = schema.fields[schema.time_column]
    deserializer = JsonDeserializer(structs.replace(schema, fields=(field,)))
    values = deserializer.deserialize([msgspec.json.encode({field.name: alert.time})]).values
    if not len(values):
        return None
    current_time = time.time()
    report_time = float(values[0, 0]) + max(0.001, current_time - alert.scored_at.timestamp())
    return report_time if report_time < current_time else None
