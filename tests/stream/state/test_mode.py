"""Turning history on, extending it and turning it off, on real Kafka and Redis."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from fraudline.detector.errors import InputError, ServiceError
from fraudline.detector.history_spec import HistorySpec, Window
from fraudline.detector.schema import DAY, Field, Schema
from fraudline.stream.kafka.clients import KafkaCluster
from fraudline.stream.kafka.topics import CHANGELOG_TOPIC, fetch_topic_config
from fraudline.stream.redis.client import RedisClient
from fraudline.stream.redis.worker_registry import WorkerEntry, WorkerRegistry
from fraudline.stream.state.mode import disable_history, enable_history, read_mode


def build_schema(card="card", entity="merchant", days=7):
    return Schema((Field("time", "time"),), history=HistorySpec(card, (entity,), (Window("w", days * DAY),)))


def test_concurrent_models_extend_one_mode_and_another_card_needs_a_new_one(settings):
    cluster, registry = KafkaCluster(settings), WorkerRegistry(RedisClient(settings))
    schemas = [build_schema(), build_schema("Card", "device", days=30)]
    with ThreadPoolExecutor() as executor:
        modes = list(executor.map(lambda schema: enable_history(KafkaCluster(settings), registry, schema), schemas))
    mode = read_mode(cluster)
    assert {item.generation for item in modes} == {mode.generation}
    assert (set(mode.key_names[1:]), mode.longest_seconds) == ({"merchant", "device"}, 30 * DAY)
    assert enable_history(cluster, registry, schemas[0]) == mode
    assert fetch_topic_config(cluster, CHANGELOG_TOPIC)["retention.ms"] == str(31 * DAY * 1000)

    with pytest.raises(InputError, match="history off"):
        enable_history(cluster, registry, build_schema("account"))
    assert disable_history(cluster, registry)
    assert enable_history(cluster, registry, build_schema("account")).generation != mode.generation


def test_history_stays_off_while_a_worker_lacks_the_hash_key(settings, monkeypatch):
    cluster, registry = KafkaCluster(settings), WorkerRegistry(RedisClient(settings))
    monkeypatch.setattr(registry, "list_workers", lambda: [WorkerEntry("keyless", "model", None, 0.5, [0], True, "")])
    with pytest.raises(ServiceError, match="FRAUDLINE_HASH_KEY: keyless"):
        enable_history(cluster, registry, build_schema())
    assert read_mode(cluster) is None
