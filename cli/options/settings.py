"""The option group of the commands that connect to Kafka or Redis."""

from pathlib import Path
from typing import Any

from ...stream.settings import Settings
from .common import PAYLOAD_PATH_HELP
from .option_group import OptionSpec, with_option_group

ENVIRONMENT_PREFIX = "FRAUDLINE_"

_TYPE_AND_HELP_BY_NAME: dict[str, tuple[Any, str]] = {
    "kafka": (str, "The Kafka bootstrap servers."),
    "kafka_config": (Path | None, "A file of librdkafka properties, for TLS and SASL."),
    "redis": (str, "The Redis URL."),
    "namespace": (str, "The prefix of every topic, consumer group and Redis key."),
    "partitions": (int, "The partition count of new topics."),
    "retention_days": (int, "The retention of new topics for alerts, anomalies, dead letters and labels."),
    "replication_factor": (int | None, "Replicas of each topic that is created. By default, one per broker, up to 3."),
    "max_outage_hours": (int, "The longest outage of the workers that a compacted input topic must outlast."),
    "allow_compacted_input": (bool, "Read a compacted input topic even if it can drop records that are not scored."),
    "payload_path": (str | None, PAYLOAD_PATH_HELP),
    "hash_key": (str | None, "The secret for hashing cards and entities. Prefer the variable: `ps` shows a flag."),
}


def _get_variable_name(setting_name: str) -> str:
    return ENVIRONMENT_PREFIX + setting_name.upper()


_OPTION_SPECS = {
    name: OptionSpec(
        value_type, help_text, default=getattr(Settings, name), environment_variable=_get_variable_name(name)
    )
    for name, (value_type, help_text) in _TYPE_AND_HELP_BY_NAME.items()
}

with_settings = with_option_group("settings", Settings, _OPTION_SPECS)


def to_environment_variables(settings: Settings) -> dict[str, str]:
    """Return the environment variables that pass `settings` to another `fraudline` process."""
    values = {name: getattr(settings, name) for name in _OPTION_SPECS}
    return {_get_variable_name(name): str(value) for name, value in values.items() if value is not None}
