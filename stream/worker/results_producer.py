"""Writes a batch's output records, history, ledger entries and input offsets as one Kafka transaction."""

import time
from functools import partial

from confluent_kafka import TopicPartition

from ...detector.drift.detection import get_series_names
from ..kafka.clients import KafkaCluster, KafkaUnavailableError
from ..kafka.commit_metadata import CommitMetadata
from ..kafka.embedded import get_broker_adapter
from ..kafka.producer import Record, TransactionalProducer
from ..kafka.topic_recovery import recreate_deleted_topics
from ..kafka.topics import CHANGELOG_TOPIC, DEFAULT_MAX_RECORD_BYTES
from ..metrics.ledger import format_partition_id
from ..redis.worker_registry import ModelMetadata
from ..state.changelog import build_records
from .batches import BatchResults

# The broker checks for expired transactions every 10 s, so it aborts a dead worker's within 14 s.
TRANSACTION_TIMEOUT_MS = 4000


class ResultsProducer:
    """Creating one fences the previous producer of `worker_name`, which commits or aborts its open transaction."""

    def __init__(
        self, cluster: KafkaCluster, worker_name: str, model: ModelMetadata, max_dead_letter_bytes: int
    ) -> None:
        self._cluster = cluster
        self._broker = get_broker_adapter(cluster)
        self._worker_name = worker_name
        self._model_id = model.id
        self._series_names = tuple(get_series_names(model.schema))
        self._input_topic = cluster.settings.get_topic_name("transactions")
        self._ledger_topic = cluster.settings.get_topic_name("ledger")
        self._changelog_topic = cluster.settings.get_topic_name(CHANGELOG_TOPIC)
        tuning = {
            "transaction.timeout.ms": TRANSACTION_TIMEOUT_MS,
            "linger.ms": 0,
            "queue.buffering.max.kbytes": 16 << 10,  # bounds librdkafka's copy of a transaction's records
            "compression.type": "lz4",
            "message.max.bytes": max(max_dead_letter_bytes, DEFAULT_MAX_RECORD_BYTES),
            "batch.size": min(max_dead_letter_bytes, DEFAULT_MAX_RECORD_BYTES),
        }
        self._producer = TransactionalProducer(cluster, _get_producer_name(worker_name), tuning)

    def commit_results(self, results: BatchResults) -> None:
        """Commit `results`. After an error, the outcome is unknown and this producer must be replaced."""
        epoch, now_ms = results.epoch, int(time.time() * 1000)
        offsets, ledger_offsets = [], {}
        for partition, offset in results.offsets.items():
            outputs_since_ms = epoch.recovery.get_outputs_since_ms(partition, offset, now_ms)
            metadata = CommitMetadata(self._worker_name, epoch.topic_id, outputs_since_ms)
            offsets.append(TopicPartition(self._input_topic, partition, offset, metadata=str(metadata)))
            counted_offset = max(offset, epoch.recovery.counted_offsets.get(partition, 0))
            ledger_offsets[format_partition_id(epoch.topic_id, partition)] = counted_offset
        entries = results.metrics.encode_entries(now_ms // 1000, self._model_id, self._series_names, ledger_offsets)
        ledger_records: list[Record] = [(self._ledger_topic, entry, None, 0, None) for entry in entries]
        with recreate_deleted_topics(self._cluster):
            self._producer.commit_records(
                [*results.records, *build_records(self._changelog_topic, results.changelog), *ledger_records],
                offsets,
                epoch.group_metadata,
                validate=partial(self._validate_topic_id, epoch.topic_id),
            )

    def _validate_topic_id(self, expected_topic_id: str) -> None:
        """A consumer follows a recreated topic at its old offsets, without an error, if the new one is long enough."""
        if self._broker.fetch_topic_id(self._input_topic) != expected_topic_id:
            raise KafkaUnavailableError(f"The topic {self._input_topic} was recreated while it was being read.")


def fence_worker(cluster: KafkaCluster, worker_name: str) -> None:
    """Invalidate the producer of `worker_name`, and end its open transaction."""
    TransactionalProducer(cluster, _get_producer_name(worker_name))


def _get_producer_name(worker_name: str) -> str:
    return f"worker.{worker_name}"
