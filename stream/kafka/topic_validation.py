"""Checks, at a worker's start, that the existing topics cannot drop records that are still needed."""

import functools
import logging
from collections.abc import Iterator, Mapping

from ...detector.errors import ServiceError, format_option
from ..settings import Settings
from .clients import KafkaCluster
from .embedded import get_broker_adapter
from .replication import find_replication_warnings
from .topics import CORE_TOPICS, DAY_MS, TopicName, build_topic_config, fetch_topic_config

log = logging.getLogger(__name__)

HOUR_MS = 3_600_000

_LONG_RETENTION_TOPICS: tuple[TopicName, ...] = ("alerts", "anomalies", "dead-letters", "labels")

type TopicConfig = Mapping[str, str]


def validate_topics(cluster: KafkaCluster) -> None:
    """Raise `ServiceError` if the cleanup policy of a topic in `cluster` can lose data. Every topic must exist.

    Log a warning, once per process, for short retention, for missing replicas and for an unreadable configuration.
    """
    if not get_broker_adapter(cluster).has_topic_configs:
        return
    settings = cluster.settings
    configs = {name: fetch_topic_config(cluster, name) for name in CORE_TOPICS}
    topics = map(settings.get_topic_name, CORE_TOPICS)
    for warning in (*_find_config_warnings(settings, configs), *find_replication_warnings(cluster, topics)):
        _warn_once(warning)
    if problems := list(_find_cleanup_problems(settings, configs)):
        raise ServiceError("\n".join(problems))


@functools.cache
def _warn_once(warning: str) -> None:
    log.warning("%s", warning)


def _find_config_warnings(settings: Settings, configs: Mapping[TopicName, TopicConfig]) -> Iterator[str]:
    if unreadable_names := [name for name, config in configs.items() if "cleanup.policy" not in config]:
        yield (
            f"Cannot read the configuration of {', '.join(map(settings.get_topic_name, unreadable_names))}, so "
            "compaction or retention there could lose records undetected. Grant DescribeConfigs on those topics."
        )
    for name in _LONG_RETENTION_TOPICS:
        retention_days = int(configs[name].get("retention.ms", -1)) / DAY_MS
        if 0 <= retention_days < settings.retention_days:
            yield (
                f"{settings.get_topic_name(name)} keeps records for {retention_days:g} days, "
                f"not {settings.retention_days}. Raise its retention.ms, or lower {format_option('retention_days')}."
            )


def _find_cleanup_problems(settings: Settings, configs: Mapping[TopicName, TopicConfig]) -> Iterator[str]:
    for name, config in configs.items():
        policy = config.get("cleanup.policy") or ""
        policies = set(map(str.strip, policy.split(",")))
        subject = f"{settings.get_topic_name(name)} has cleanup.policy={policy}"
        if name == "transactions":
            lag_ms = int(config.get("min.compaction.lag.ms", 0))
            required_lag_ms = settings.max_outage_hours * HOUR_MS
            if "compact" in policies and lag_ms < required_lag_ms and not settings.allow_compacted_input:
                yield (
                    f"{subject} and min.compaction.lag.ms={lag_ms}, so Kafka can remove records before they are "
                    f"scored, undetected. Set its cleanup.policy to delete, or its min.compaction.lag.ms to at least "
                    f"{required_lag_ms} for {format_option('max_outage_hours', settings.max_outage_hours)}. "
                    f"To accept the risk, set {format_option('allow_compacted_input')}."
                )
        elif build_topic_config(settings, name)["cleanup.policy"] == "compact":
            has_retention_limit = any(int(config.get(limit, -1)) >= 0 for limit in ("retention.ms", "retention.bytes"))
            if "delete" in policies and has_retention_limit:
                yield f"{subject}, so retention deletes checkpoints that are in use. Set its cleanup.policy to compact."
        elif "compact" in policies:
            yield (
                f"{subject}, so Kafka keeps one record per key and rejects records without a key. "
                "Set its cleanup.policy to delete."
            )
