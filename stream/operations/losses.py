"""The acknowledgement of lost records. It is a checkpoint in Kafka, so it survives an emptied Redis."""

import contextlib
from typing import Self

import msgspec
from msgspec import Struct

from ..kafka.checkpoints import build_checkpoint_record
from ..kafka.clients import REQUEST_TIMEOUT_SECONDS, KafkaCluster
from ..kafka.producer import TransactionalProducer
from ..kafka.topic_reader import TopicReader
from ..kafka.topics import CHECKPOINT_TOPIC, ensure_topics

ACKNOWLEDGEMENT_CHECKPOINT_KEY = "acknowledged-loss"


class _Acknowledgement(Struct):
    lost: int  # the total `lost` that was acknowledged


class LossAcknowledgements:
    """Reads and writes the acknowledgement in `cluster`. Use it as a context manager."""

    def __init__(self, cluster: KafkaCluster) -> None:
        self._cluster = cluster
        # Unlike `read_checkpoint`, this reader never waits for an open transaction, and reads only new records.
        self._reader = TopicReader(cluster, CHECKPOINT_TOPIC)
        self._acknowledged_count = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._reader.close()

    def acknowledge_loss(self, lost_count: int) -> None:
        """Store that the total `lost_count` has been acknowledged."""
        ensure_topics(self._cluster, CHECKPOINT_TOPIC)
        value = _Acknowledgement(lost_count)
        record = build_checkpoint_record(self._cluster.settings, ACKNOWLEDGEMENT_CHECKPOINT_KEY, value)
        TransactionalProducer(self._cluster).commit_records([record])
        # The commit returns before its marker is written, and the record is readable only after that.
        self._reader.wait_for_transactions(REQUEST_TIMEOUT_SECONDS)

    def read_unacknowledged_count(self, lost_count: int) -> int:
        """Return how many of the total `lost_count` have not been acknowledged."""
        if not lost_count:
            return 0
        self._read_new_acknowledgements()
        # A total below the acknowledged one has restarted from 0, after both Redis and the ledger were emptied.
        return lost_count - self._acknowledged_count if lost_count >= self._acknowledged_count else lost_count

    def _read_new_acknowledgements(self) -> None:
        for message in self._reader.read_messages():
            if message.key() != ACKNOWLEDGEMENT_CHECKPOINT_KEY.encode():
                continue
            if (value := message.value()) is None:
                self._acknowledged_count = 0
                continue
            with contextlib.suppress(ValueError, RecursionError):  # another producer's record
                self._acknowledged_count = max(0, msgspec.json.decode(value, type=_Acknowledgement).lost)
