"""Finds the state of the brokers and topics after a request has failed."""

import threading
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from confluent_kafka import KafkaError, KafkaException, TopicCollection
from confluent_kafka.admin import AdminClient, ClusterMetadata  # type: ignore[attr-defined]

from .broker_probe import BrokerAddress, ProbeResult, parse_bootstrap_servers, probe_brokers
from .properties import Properties, merge_properties

DESCRIBE_TIMEOUT_SECONDS = 3.0


@dataclass
class ClusterState:
    """The result of one inspection. The topic fields cover the topics that this process has found to exist."""

    probe_results: dict[BrokerAddress, ProbeResult]
    broker_ids: Mapping[BrokerAddress, int] = field(default_factory=dict)
    offline_broker_ids: set[int] = field(default_factory=set)  # they have replicas, but are not in the metadata
    leaderless_topics: list[str] = field(default_factory=list)
    deleted_topics: list[str] = field(default_factory=list)

    @property
    def responsive_addresses(self) -> list[BrokerAddress]:
        return [address for address, result in self.probe_results.items() if result is ProbeResult.RESPONSIVE]


def format_broker_ids(broker_ids: Collection[int]) -> str:
    """Format `broker_ids` as `broker 1` or `brokers 1, 2`."""
    return f"broker{'s' if len(broker_ids) > 1 else ''} {', '.join(map(str, sorted(broker_ids)))}"


class ClusterInspector:
    """Inspects the cluster at `bootstrap_servers`, connecting with `user_properties`. Thread-safe."""

    def __init__(self, bootstrap_servers: str, user_properties: Properties) -> None:
        self._bootstrap_addresses = parse_bootstrap_servers(bootstrap_servers)
        self._user_properties = user_properties
        self._broker_ids: Mapping[BrokerAddress, int] = {}
        self._existing_topics: set[str] = set()
        self._lock = threading.Lock()
        self._state = ClusterState({})
        self._state_expires_at = 0.0

    def record_metadata(self, metadata: ClusterMetadata, topic: str | None) -> None:
        """Record the brokers in `metadata`, and whether `topic`, for which it was requested, exists."""
        if metadata.brokers:
            self._broker_ids = {BrokerAddress(str(item.host), item.port): item.id for item in metadata.brokers.values()}
        if topic is not None and topic in metadata.topics and not metadata.topics[topic].error:
            self._existing_topics.add(topic)

    def inspect_cluster(self) -> ClusterState:
        """Return the current state. A result is reused for as long as it took, which limits the load of retries."""
        with self._lock:
            if (started_at := time.monotonic()) >= self._state_expires_at:
                self._state = self._fetch_state()
                self._state_expires_at = 2 * time.monotonic() - started_at
            return self._state

    def _fetch_state(self) -> ClusterState:
        broker_ids = self._broker_ids
        state = ClusterState(probe_brokers(dict.fromkeys([*broker_ids, *self._bootstrap_addresses])), broker_ids)
        if state.responsive_addresses and (topics := sorted(self._existing_topics.copy())):
            self._describe_topics(state, topics)
        return state

    def _describe_topics(self, state: ClusterState, topics: list[str]) -> None:
        """Add the state of `topics` to `state`. It uses a new client, since an existing one may await a dead broker."""
        connection = {"bootstrap.servers": ",".join(map(str, state.responsive_addresses)), "log_level": 0}
        admin = AdminClient(merge_properties(self._user_properties, connection, {"enable.sparse.connections": False}))
        futures = admin.describe_topics(TopicCollection(topics), request_timeout=DESCRIBE_TIMEOUT_SECONDS)
        for topic, future in futures.items():
            try:
                partitions = future.result().partitions
            except KafkaException as exception:
                if exception.args[0].code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                    state.deleted_topics.append(topic)
                continue
            state.offline_broker_ids |= {node.id for item in partitions for node in item.replicas if not node.host}
            if any(item.leader is None or not item.leader.host for item in partitions):
                state.leaderless_topics.append(topic)
