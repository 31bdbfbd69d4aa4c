"""The addresses of Kafka and Redis, and the namespace that prefixes every topic, group and key."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from ..detector.errors import InputError, format_option
from ..detector.serialization.payload_path import parse_payload_path

HASH_KEY_VARIABLE = "FRAUDLINE_HASH_KEY"


@dataclass(frozen=True)
class Settings:
    """An invalid value raises `InputError`.

    `partitions`, `retention_days` and `replication_factor` apply when a topic is created.
    """

    kafka: str = "localhost:9092"  # the bootstrap servers
    kafka_config: Path | None = None  # a file of librdkafka properties
    redis: str = field(default="redis://localhost:6379/0", repr=False)  # the URL may contain a password
    namespace: str = "fraud"
    partitions: int = 12
    retention_days: int = 120
    replication_factor: int | None = None  # None is one replica per broker, running or not, up to three
    max_outage_hours: int = 168  # the minimum compaction lag of a compacted input topic; Kafka's default retention
    allow_compacted_input: bool = False  # accept a shorter compaction lag
    payload_path: str | None = None  # the dotted path of the transaction in each input record; None is a flat record
    hash_key: str | None = field(default=None, repr=False)  # the secret under which cards and entities are hashed

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,199}", self.namespace, re.ASCII):
            raise InputError(
                f"The namespace {self.namespace!r} is not a valid prefix for topic names. "
                "Use up to 200 letters, digits, dots, hyphens and underscores, starting with a letter or digit."
            )
        for name in ("partitions", "retention_days", "replication_factor", "max_outage_hours"):
            if (value := getattr(self, name)) is not None and value < 1:
                raise InputError(f"{format_option(name)} must be at least 1, not {value}.")
        if self.payload_path:
            parse_payload_path(self.payload_path)

    def get_topic_name(self, name: str) -> str:
        """Return the full name of the topic `name`, with the namespace as its prefix."""
        return f"{self.namespace}.{name}"

    @property
    def group_id(self) -> str:
        """The id of the workers' consumer group."""
        return f"{self.namespace}.workers"
