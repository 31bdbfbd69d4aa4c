"""A Kafka cluster of three brokers on loopback, which stays available while any one of them is down."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from confluent_kafka import ElectionType, KafkaException
from confluent_kafka.admin import AdminClient

from fraudline.cli.local_services.kafka import LocalKafka
from tests.support.consumers import CLIENT_PROPERTIES
from tests.support.waiting import wait_until

BROKER_IDS = (1, 2, 3)
GROUP_STATE_TOPIC, TRANSACTION_STATE_TOPIC = "__consumer_offsets", "__transaction_state"
REQUEST_TIMEOUT_SECONDS = 5
# Three JVMs share the machine with the workers, and the optimizing compiler would repeat its work at each restart.
JVM_OPTIONS = ("-Xms128m", "-Xmx384m", "-XX:TieredStopAtLevel=1")
CLUSTER_PROPERTIES = {
    "offsets.topic.replication.factor": 3,
    "transaction.state.log.replication.factor": 3,
    "transaction.state.log.min.isr": 2,
    "min.insync.replicas": 2,
    # With one partition, the leader of a state topic is the coordinator of every group or every transaction.
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
    "num.network.threads": 1,
    "num.io.threads": 4,
}


class ClusterBroker(LocalKafka):
    """A `LocalKafka` that runs with JVM_OPTIONS."""

    def _prepare_command(self):
        command = super()._prepare_command()
        index = command.index("-cp")  # of two values for one JVM option, the later applies
        return [*command[:index], *JVM_OPTIONS, *command[index:]]


class LocalKafkaCluster(ExitStack):
    """A context manager that runs three brokers, which are also the controller quorum.

    `brokers` maps each broker id to its `LocalKafka`, and `address` lists all three. `properties` override the default
    properties of every broker.
    """

    name = "Kafka"

    def __init__(self, properties=None):
        super().__init__()
        self.brokers = {broker_id: ClusterBroker() for broker_id in BROKER_IDS}
        self.address = ",".join(broker.address for broker in self.brokers.values())
        voters = ",".join(
            f"{broker_id}@{broker.properties['controller.quorum.voters'].partition('@')[2]}"
            for broker_id, broker in self.brokers.items()
        )
        for broker_id, broker in self.brokers.items():
            broker.cluster_id = self.brokers[1].cluster_id
            broker.properties |= CLUSTER_PROPERTIES | {"node.id": broker_id, "controller.quorum.voters": voters}
            broker.properties |= properties or {}

    def __enter__(self):
        with ExitStack() as stack:
            # A broker is not ready until a majority of the quorum runs, so they start concurrently.
            with ThreadPoolExecutor() as executor:
                list(executor.map(stack.enter_context, self.brokers.values()))
            self.wait_until_in_sync()
            self.push(stack.pop_all())
        return self

    def find_leader(self, topic):
        """Return the broker that leads the most partitions of `topic`, which is a full name."""

        def fetch_leader_ids():
            metadata = self._fetch_metadata()
            partitions = metadata.topics[topic].partitions.values() if metadata else ()
            return [partition.leader for partition in partitions if partition.leader in self.brokers]

        leader_ids = wait_until(fetch_leader_ids, f"a leader of {topic}", interval_seconds=0.5)
        return self.brokers[max(leader_ids, key=leader_ids.count)]

    def wait_until_in_sync(self):
        """Wait until each broker reports that all three are running, and that every replica is in sync."""

        def is_in_sync(broker):
            metadata = self._fetch_metadata(broker.address)
            return (
                metadata is not None
                and metadata.brokers.keys() == self.brokers.keys()
                and all(
                    set(partition.isrs) == set(partition.replicas)
                    for topic in metadata.topics.values()
                    for partition in topic.partitions.values()
                )
            )

        wait_until(
            lambda: all(map(is_in_sync, self.brokers.values())), "every replica to be in sync", interval_seconds=0.5
        )

    def elect_preferred_leaders(self):
        """Return each partition's leadership to its first replica, which Kafka does only every five minutes."""
        admin = AdminClient({"bootstrap.servers": self.address} | CLIENT_PROPERTIES)
        admin.elect_leaders(ElectionType.PREFERRED).result()

    def _fetch_metadata(self, address=None):
        """Return the metadata of all topics from `address`, by default any broker, or None if the request fails."""
        admin = AdminClient({"bootstrap.servers": address or self.address} | CLIENT_PROPERTIES)
        try:
            return admin.list_topics(timeout=REQUEST_TIMEOUT_SECONDS)
        except KafkaException:
            return None
