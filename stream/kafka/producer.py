"""Writes records to Kafka in transactions, so that each write is atomic."""

import secrets
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial

from confluent_kafka import TopicPartition

from ..threads import DaemonExecutor
from .clients import KafkaCluster
from .properties import NO_PROPERTIES, Properties

ANY_PARTITION = -1
COMMIT_TIMEOUT_SECONDS = 20.0
OFFSETS_TIMEOUT_SECONDS = 5.0
FULL_QUEUE_POLL_SECONDS = 0.01

type Headers = list[tuple[str, str | bytes | None]]
type Record = tuple[str, bytes | None, str | bytes | None, int, Headers | None]  # topic, value, key, partition, headers

_TUNING_PROPERTIES = {
    "retry.backoff.ms": 1,  # consecutive transactions get CONCURRENT_TRANSACTIONS, and retry after this backoff
    "retry.backoff.max.ms": 100,
    "transaction.timeout.ms": 10_000,
    "enable.sparse.connections": False,  # otherwise half of all starts wait 500 ms for librdkafka to select a broker
}


class TransactionalProducer:
    """A producer whose transactional id ends in `name`, random by default. `tuning` overrides its default properties.

    Creating one fences any earlier producer with the same `name`, and completes or aborts its open transaction.

    After any error the producer is unusable, and the outcome of its last commit is unknown. Create another with the
    same `name`, then read the committed state from Kafka.
    """

    def __init__(self, cluster: KafkaCluster, name: str | None = None, tuning: Properties = NO_PROPERTIES) -> None:
        self._cluster = cluster
        transactional_id = f"{cluster.settings.namespace}.{name or secrets.token_hex(8)}"
        required = {"transactional.id": transactional_id, "enable.idempotence": True}
        self._producer = cluster.create_producer(required, {**_TUNING_PROPERTIES, **tuning})
        with cluster.convert_errors():
            self._producer.init_transactions(COMMIT_TIMEOUT_SECONDS)

    def commit_records(
        self,
        records: Iterable[Record],
        offsets: Sequence[TopicPartition] = (),
        group_metadata: object = None,
        validate: Callable[[], None] | None = None,
    ) -> None:
        """Produce `records` and commit `offsets` for the consumer group in `group_metadata`, in one transaction.

        `validate` runs while the records are in flight, and prevents the commit by raising.
        Raise `KafkaUnavailableError` if a new producer may succeed, and `ServiceError` if the failure is permanent.
        """
        producer = self._producer
        produce = producer.produce
        with self._cluster.convert_errors():
            producer.begin_transaction()
            # The offsets go first, because a produce request that gets CONCURRENT_TRANSACTIONS waits a fixed 20 ms.
            if offsets:
                self._send_offsets(list(offsets), group_metadata)
            for topic, value, key, partition, headers in records:
                while True:
                    try:
                        produce(topic, value, key, partition, headers=headers)
                        break
                    except BufferError:
                        producer.poll(FULL_QUEUE_POLL_SECONDS)
            if validate:
                validate()
            producer.commit_transaction(COMMIT_TIMEOUT_SECONDS)

    @cached_property
    def _offsets_executor(self) -> DaemonExecutor:
        return DaemonExecutor("offsets-sender")

    def _send_offsets(self, offsets: list[TopicPartition], group_metadata: object) -> None:
        """Add `offsets` to the transaction, on a thread that can be abandoned.

        After a broker restart, librdkafka can ignore the timeout and wait indefinitely for the group coordinator. The
        transaction of an abandoned call is never committed, and the next producer fences it.
        """
        send = partial(self._producer.send_offsets_to_transaction, offsets, group_metadata, OFFSETS_TIMEOUT_SECONDS)
        timeout_seconds = OFFSETS_TIMEOUT_SECONDS + 1
        try:
            self._offsets_executor.submit(send).result(timeout_seconds)
        except TimeoutError:
            raise self._cluster.build_timeout_error(
                f"No response from the group coordinator of Kafka at {self._cluster.settings.kafka} "
                f"within {timeout_seconds:g} s."
            ) from None
