"""Kafka on loopback: Apache Kafka as a single KRaft node, or librdkafka's mock cluster."""

import base64
import subprocess
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from confluent_kafka import KafkaException, Producer

from ...detector.errors import ServiceError
from ...stream.kafka.clients import NULL_LOGGER
from ...stream.settings import Settings
from .kafka_installation import build_java_command
from .ports import LOOPBACK, find_free_port
from .server import LocalServer, get_log_tail

_PROPERTIES_FILE_NAME = "server.properties"
# Kafka's start script also selects G1. The serial collector pauses a busy broker for 30 ms every second.
_BROKER_JVM_OPTIONS = ("-Xms256m", "-Xmx1g", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20")
_SINGLE_NODE_PROPERTIES = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL",
    "log.dirs": "data",
    "offsets.topic.replication.factor": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "share.coordinator.state.topic.replication.factor": 1,
    "share.coordinator.state.topic.min.isr": 1,
    # A topic that another client auto-creates gets Fraudline's default partition count and retention.
    "num.partitions": Settings.partitions,
    "log.retention.hours": Settings.retention_days * 24,
    # The remaining properties reduce startup, restart and commit times.
    "offsets.topic.num.partitions": 2,
    "transaction.state.log.num.partitions": 2,
    "group.initial.rebalance.delay.ms": 0,
    "group.coordinator.append.linger.ms": 0,
    "broker.heartbeat.interval.ms": 250,
    "log.cleaner.dedupe.buffer.size": 16 << 20,
}


class LocalKafka(LocalServer):
    """An Apache Kafka broker. `properties` override the default broker properties, and are read at each start."""

    name = "Kafka"

    def __init__(
        self, port: int = 0, data_directory: Path | None = None, properties: Mapping[str, object] = {}
    ) -> None:
        super().__init__(port, data_directory)
        self.address = f"{LOOPBACK}:{self.port}"
        # A data directory that is already formatted keeps its existing cluster id.
        self.cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        controller_address = f"{LOOPBACK}:{find_free_port()}"
        self.properties: dict[str, object] = {
            **_SINGLE_NODE_PROPERTIES,
            "listeners": f"PLAINTEXT://{self.address},CONTROLLER://{controller_address}",
            "controller.quorum.voters": f"1@{controller_address}",
            **properties,
        }

    def _prepare_command(self) -> list[str]:
        properties_text = "".join(f"{name}={value}\n" for name, value in self.properties.items())
        (self.data_directory / _PROPERTIES_FILE_NAME).write_text(properties_text)
        if not (self.data_directory / "data" / "meta.properties").exists():
            self._format_storage()
        return [*build_java_command("kafka.Kafka", *_BROKER_JVM_OPTIONS), _PROPERTIES_FILE_NAME]

    def _format_storage(self) -> None:
        command = build_java_command("kafka.tools.StorageTool", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")
        command += ["format", f"--cluster-id={self.cluster_id}", f"--config={_PROPERTIES_FILE_NAME}"]
        result = subprocess.run(command, cwd=self.data_directory, capture_output=True, text=True)
        if result.returncode:
            raise ServiceError(
                f"Kafka, which needs Java 17 or later, could not format its storage in {self.data_directory}:\n"
                + get_log_tail(result.stdout + result.stderr)
            )

    def _is_ready(self) -> bool:
        try:
            client = Producer({"bootstrap.servers": self.address, "logger": NULL_LOGGER})
            return bool(client.list_topics(timeout=0.5).brokers)
        except KafkaException:
            return False


class EmbeddedKafka:
    """A context manager that runs librdkafka's mock cluster in this process, on a random port, without persistence."""

    address: str

    def __enter__(self) -> Self:
        self._mock_cluster_client = Producer({"test.mock.num.brokers": 1, "log_level": 3})
        (broker,) = self._mock_cluster_client.list_topics(timeout=30).brokers.values()
        self.address = f"{broker.host}:{broker.port}"
        return self

    def __exit__(self, *_: object) -> None:
        del self._mock_cluster_client
