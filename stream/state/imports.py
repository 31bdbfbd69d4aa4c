"""Sends the events and the frauds of an export to the workers."""

import secrets
from collections.abc import Sequence

from ...detector.history.events import CardEvents
from ..kafka.clients import KafkaCluster
from ..kafka.producer import TransactionalProducer
from ..kafka.topics import IMPORTS_TOPIC
from .changelog import MAX_VALUE_BYTES, ImportedFrauds, Layout, build_records, encode_rows
from .mode import HistoryMode

MAX_TRANSACTION_BYTES = 16 * MAX_VALUE_BYTES


def send_import(
    cluster: KafkaCluster,
    mode: HistoryMode,
    key_names: Sequence[str],
    events: CardEvents,
    frauds: ImportedFrauds,
    replay_run: str | None = None,
) -> None:
    """Add `events`, in time order, and `frauds` to the live history of `mode`, or to that of `replay_run`.

    Their key columns are `key_names`, hashed with the mode's key. This is idempotent, so retry it after a failure.
    """
    producer, topic = TransactionalProducer(cluster), cluster.settings.get_topic_name(IMPORTS_TOPIC)
    writer = secrets.token_hex(6)
    frauds_layout = Layout(mode.generation, tuple(key_names), writer, replay_run, "frauds")
    producer.commit_records(build_records(topic, {frauds_layout: encode_rows(frauds_layout, frauds)}))
    layout = Layout(mode.generation, tuple(key_names), writer, replay_run)
    chunk_rows = MAX_TRANSACTION_BYTES // layout.row_type.itemsize
    for start in range(0, len(events), chunk_rows):
        value = encode_rows(layout, events.select_rows(slice(start, start + chunk_rows)))
        producer.commit_records(build_records(topic, {layout: value}))
