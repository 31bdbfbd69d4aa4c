"""Cleanup policies that can lose records, against a real broker."""

from dataclasses import replace

import pytest
from confluent_kafka.admin import NewTopic

from fraudline.detector.errors import InputError, ServiceError
from fraudline.stream.kafka.broker import BrokerAdapter
from fraudline.stream.kafka.clients import KafkaCluster
from fraudline.stream.kafka.topic_validation import HOUR_MS, validate_topics
from fraudline.stream.kafka.topics import CHECKPOINT_TOPIC, CORE_TOPICS, ensure_topics
from fraudline.stream.settings import Settings
from tests.support.processes import build_environment

COMPACT = {"cleanup.policy": "compact"}


def create_topics(settings, configs):
    """Create the topics in `configs` as an operator would, and the others as a worker does."""
    cluster = KafkaCluster(replace(settings, partitions=1))
    new_topics = [NewTopic(settings.get_topic_name(name), 1, 1, config=config) for name, config in configs.items()]
    BrokerAdapter(cluster).create_topics(new_topics)
    ensure_topics(cluster, *CORE_TOPICS)
    return cluster


def test_worker_refuses_a_compacted_input_topic(cli, settings, synthetic_model):
    create_topics(settings, {"transactions": COMPACT})
    result = cli(
        "detect", "--model", synthetic_model, "--port", 0, env=build_environment(settings), fails=True, timeout=90
    )
    assert f"{settings.get_topic_name('transactions')} has cleanup.policy=compact" in result.stderr
    assert "at least 604800000 for --max-outage-hours 168" in result.stderr
    assert "--allow-compacted-input" in result.stderr


def test_compacted_input_needs_a_lag_that_outlasts_the_outage_or_consent(settings, caplog):
    config = {"cleanup.policy": "delete,compact", "min.compaction.lag.ms": str(24 * HOUR_MS)}
    create_topics(settings, {"transactions": config})
    with pytest.raises(ServiceError, match=r"min\.compaction\.lag\.ms=86400000"):
        validate_topics(KafkaCluster(replace(settings, max_outage_hours=25)))
    validate_topics(KafkaCluster(replace(settings, max_outage_hours=24)))
    validate_topics(KafkaCluster(replace(settings, allow_compacted_input=True)))
    assert not caplog.messages


def test_every_internal_topic_with_the_wrong_policy_is_named(settings):
    configs = dict.fromkeys(("alerts", "anomalies", "dead-letters", "labels", "ledger"), COMPACT)
    configs[CHECKPOINT_TOPIC] = {"cleanup.policy": "compact,delete"}
    with pytest.raises(ServiceError) as caught:
        validate_topics(create_topics(replace(settings, allow_compacted_input=True), configs))
    fixes = {line.split()[0]: line.split()[-1] for line in str(caught.value).splitlines()}
    assert fixes == {
        settings.get_topic_name(name): "compact." if name == CHECKPOINT_TOPIC else "delete." for name in configs
    }


def test_checkpoint_topic_without_a_retention_limit_is_accepted(settings, caplog):
    validate_topics(create_topics(settings, {CHECKPOINT_TOPIC: {"cleanup.policy": "delete", "retention.ms": "-1"}}))
    assert not caplog.messages


def test_unreadable_configuration_causes_one_warning(settings, caplog, monkeypatch):
    cluster = create_topics(settings, {"transactions": COMPACT})
    monkeypatch.setattr(BrokerAdapter, "fetch_topic_config", lambda *_: {})
    validate_topics(cluster)
    (warning,) = caplog.messages
    assert f"Cannot read the configuration of {settings.get_topic_name('transactions')}" in warning
    assert "DescribeConfigs" in warning


@pytest.mark.parametrize("name", ["replication_factor", "max_outage_hours"])
def test_setting_below_one_is_rejected(name):
    with pytest.raises(InputError, match="must be at least 1, not 0"):
        Settings(**{name: 0})
