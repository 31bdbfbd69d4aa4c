"""The topics of a namespace: their names, their creation and their configuration."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Literal, get_args

from confluent_kafka import KafkaError
from confluent_kafka.admin import NewTopic  # type: ignore[attr-defined]

from ...detector.errors import ServiceError
from ...detector.schema import DAY
from ..settings import Settings
from .clients import REQUEST_TIMEOUT_SECONDS, KafkaCluster, KafkaUnavailableError
from .embedded import get_broker_adapter
from .replication import create_replicated_topics, get_min_insync_replicas

type _CoreTopicName = Literal["transactions", "alerts", "anomalies", "dead-letters", "labels", "ledger", "bookmarks"]
type TopicName = _CoreTopicName | Literal["history", "history-imports"]

CORE_TOPICS: tuple[TopicName, ...] = get_args(_CoreTopicName.__value__)
CHANGELOG_TOPIC: TopicName = "history"
IMPORTS_TOPIC: TopicName = "history-imports"
HISTORY_TOPICS = (CHANGELOG_TOPIC, IMPORTS_TOPIC)  # exist only once history has been turned on
ALL_TOPICS = (*CORE_TOPICS, *HISTORY_TOPICS)
CHECKPOINT_TOPIC: TopicName = "bookmarks"
DEFAULT_MAX_RECORD_BYTES = 1_000_000
MAX_DEAD_LETTER_BYTES = 4 << 20  # fits a record of the default maximum size plus the dead-letter headers
MIN_SEGMENT_BYTES = 50 << 20  # the minimum on Confluent Cloud; a segment is compacted only once it is full or old
CREATION_POLL_INTERVAL_SECONDS = 0.05
DAY_MS = DAY * 1000

_SINGLE_PARTITION_TOPICS: tuple[TopicName, ...] = ("ledger", CHECKPOINT_TOPIC, *HISTORY_TOPICS)


@dataclass(frozen=True)
class TopicDescription:
    """The metadata of an existing topic."""

    name: str  # includes the namespace
    partition_count: int
    id: str  # changes when the topic is recreated, which also resets its offsets


def describe_topic(cluster: KafkaCluster, name: TopicName) -> TopicDescription | None:
    """Describe the topic `name`, or return None if it does not exist. Raise `ServiceError` if access is denied."""
    full_name = cluster.settings.get_topic_name(name)
    metadata = cluster.fetch_metadata(full_name).topics[full_name]
    if error := metadata.error:
        if error.code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
            return None
        if error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
            raise ServiceError(
                f"This Kafka user is not authorized to describe the topic {full_name}. Create it, and grant access."
            )
        raise cluster.convert_error(error)
    return TopicDescription(full_name, len(metadata.partitions), get_broker_adapter(cluster).fetch_topic_id(full_name))


def ensure_topics(cluster: KafkaCluster, *names: TopicName) -> None:
    """Create each topic in `names` that does not exist, and wait until the brokers' metadata includes it."""
    settings = cluster.settings
    missing_names = [name for name in names if describe_topic(cluster, name) is None]
    if not missing_names:
        return
    create_replicated_topics(cluster, partial(_build_new_topics, settings, missing_names))
    deadline = time.monotonic() + REQUEST_TIMEOUT_SECONDS
    while missing_names := [name for name in missing_names if describe_topic(cluster, name) is None]:
        if time.monotonic() > deadline:
            raise KafkaUnavailableError(
                f"Kafka did not finish creating {settings.get_topic_name(missing_names[0])} "
                f"within {REQUEST_TIMEOUT_SECONDS:g} s. Try again."
            )
        time.sleep(CREATION_POLL_INTERVAL_SECONDS)


def ensure_history_topic(
    cluster: KafkaCluster, name: TopicName, retention_seconds: float, *, may_shorten: bool
) -> None:
    """Create the topic `name`, and make it keep every record for `retention_seconds`.

    A longer retention stays unless `may_shorten` is set, since a concurrent command may have needed it.
    """
    ensure_topics(cluster, name)
    config, retention_ms = fetch_topic_config(cluster, name), int(retention_seconds * 1000)
    required = {"cleanup.policy": "delete", "retention.bytes": "-1"}
    if may_shorten or 0 <= int(config.get("retention.ms", -1)) < retention_ms:
        required["retention.ms"] = str(retention_ms)
    if changes := {key: value for key, value in required.items() if config.get(key, value) != value}:
        get_broker_adapter(cluster).alter_topic_config(cluster.settings.get_topic_name(name), changes)


def fetch_max_record_bytes(cluster: KafkaCluster, name: TopicName) -> int:
    """Fetch the record size limit of the topic `name`, capped at `MAX_DEAD_LETTER_BYTES`.

    Return `DEFAULT_MAX_RECORD_BYTES` if the client is not authorized to read the topic's configuration.
    """
    max_record_bytes = fetch_topic_config(cluster, name).get("max.message.bytes", DEFAULT_MAX_RECORD_BYTES)
    return min(int(max_record_bytes), MAX_DEAD_LETTER_BYTES)


def build_topic_config(settings: Settings, name: TopicName) -> dict[str, str]:
    """Build the configuration with which the topic `name` is created, apart from its replication."""
    retention = {"retention.ms": settings.retention_days * DAY_MS}
    configs: dict[TopicName, dict[str, object]] = {
        "transactions": {},
        "dead-letters": {**retention, "max.message.bytes": MAX_DEAD_LETTER_BYTES},
        "ledger": {**retention, "retention.bytes": 1 << 30, "segment.bytes": 1 << 27},
        **{name: {**retention, "segment.ms": DAY_MS} for name in HISTORY_TOPICS},
        CHECKPOINT_TOPIC: {"cleanup.policy": "compact", "segment.ms": DAY_MS, "segment.bytes": MIN_SEGMENT_BYTES},
    }
    config = {"cleanup.policy": "delete", **configs.get(name, retention)}  # the broker's default may be `compact`
    return {key: str(value) for key, value in config.items()}


def fetch_topic_config(cluster: KafkaCluster, name: TopicName) -> dict[str, str]:
    """Fetch the configuration of the topic `name`, which is empty if the client is not authorized to read it."""
    return get_broker_adapter(cluster).fetch_topic_config(cluster.settings.get_topic_name(name))


def _build_new_topics(settings: Settings, names: Iterable[TopicName], replication_factor: int) -> list[NewTopic]:
    replication = {"min.insync.replicas": str(get_min_insync_replicas(replication_factor))}
    return [
        NewTopic(
            settings.get_topic_name(name),
            1 if name in _SINGLE_PARTITION_TOPICS else settings.partitions,
            replication_factor,
            config=build_topic_config(settings, name) | replication,
        )
        for name in names
    ]
