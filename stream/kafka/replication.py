"""The replication factor of new topics, and the replication state of existing ones."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from confluent_kafka.admin import ClusterMetadata, NewTopic  # type: ignore[attr-defined]

from ...detector.errors import ServiceError, format_option
from .broker import ReplicationFactorError
from .clients import KafkaCluster, KafkaUnavailableError
from .embedded import get_broker_adapter
from .inspection import format_broker_ids

MAX_DEFAULT_REPLICATION_FACTOR = 3

_KAFKA_STATE_TOPICS = ("__consumer_offsets", "__transaction_state")


def get_min_insync_replicas(replication_factor: int) -> int:
    """Return a majority of `replication_factor`, or 1 if writes would then stop with one broker down."""
    return 1 if replication_factor < 3 else replication_factor // 2 + 1


def create_replicated_topics(cluster: KafkaCluster, build_topics: Callable[[int], Sequence[NewTopic]]) -> None:
    """Create the topics that `build_topics` returns for a replication factor.

    The factor is `cluster.settings.replication_factor`, or else the highest up to three that Kafka accepts. A KRaft
    controller assigns replicas to brokers that are down, which the metadata does not list. A ZooKeeper controller
    does not, so raise `KafkaUnavailableError` if the rejected factor would fit once those brokers return.
    """
    requested_factor = cluster.settings.replication_factor
    for factor in [requested_factor] if requested_factor else range(MAX_DEFAULT_REPLICATION_FACTOR, 0, -1):
        try:
            get_broker_adapter(cluster).create_topics(build_topics(factor))
            return
        except ReplicationFactorError as error:
            metadata = cluster.fetch_metadata(None)
            broker_ids = _get_broker_ids(metadata)
            if len(metadata.brokers) < factor <= len(broker_ids):
                raise KafkaUnavailableError(
                    f"New topics need {factor} replicas, but Kafka at {cluster.settings.kafka} is running without "
                    f"{format_broker_ids(broker_ids - metadata.brokers.keys())}. "
                    f"Restore the cluster, or lower {format_option('replication_factor')}."
                ) from None
            if requested_factor or factor <= max(1, len(metadata.brokers)):
                raise ServiceError(f"{error} Check {format_option('replication_factor')}.") from None


def find_replication_warnings(cluster: KafkaCluster, topics: Iterable[str]) -> Iterator[str]:
    """Yield warnings for those of `topics`, which are full names, that have too few replicas or too few in sync.

    Kafka's topics of group offsets and of transactions are included, if the client is authorized to describe them.
    """
    metadata = cluster.fetch_metadata(None)
    default_factor = min(MAX_DEFAULT_REPLICATION_FACTOR, len(_get_broker_ids(metadata)))
    expected_factor = cluster.settings.replication_factor or default_factor
    low_factor_topics, out_of_sync_topics, out_of_sync_ids = [], [], set()
    for name in (*topics, *_KAFKA_STATE_TOPICS):
        if not (topic := metadata.topics.get(name)) or not (partitions := topic.partitions.values()):
            continue
        if (factor := min(len(partition.replicas) for partition in partitions)) < expected_factor:
            low_factor_topics.append(f"{name} ({factor})")
        if broker_ids := {item for partition in partitions for item in set(partition.replicas) - set(partition.isrs)}:
            out_of_sync_topics.append(name)
            out_of_sync_ids |= broker_ids
    if low_factor_topics:
        yield (
            f"These topics have a replication factor below {expected_factor}: {', '.join(low_factor_topics)}. "
            f"Add replicas with `kafka-reassign-partitions`, or lower {format_option('replication_factor')}."
        )
    if out_of_sync_topics:
        yield (
            f"These topics are under-replicated: {', '.join(out_of_sync_topics)}. Their replicas on "
            f"{format_broker_ids(out_of_sync_ids)} are not in sync. Restart each such broker that is down."
        )


def _get_broker_ids(metadata: ClusterMetadata) -> set[int]:
    """Return the ids of the brokers in `metadata` that are running or have a replica assigned."""
    partitions = (partition for topic in metadata.topics.values() for partition in topic.partitions.values())
    return {*metadata.brokers, *(broker_id for partition in partitions for broker_id in partition.replicas)}
