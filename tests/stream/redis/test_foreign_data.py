"""Foreign, missing and overwritten Redis keys, and foreign records on the ledger and checkpoint topics."""

import json
import random
import time

import msgspec
import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import AdminClient

from fraudline.cli.local_services.redis import LocalRedis
from fraudline.stream.dashboard.threshold_source import ThresholdSource
from fraudline.stream.kafka.checkpoints import read_checkpoint
from fraudline.stream.kafka.clients import KafkaCluster
from fraudline.stream.kafka.topics import ensure_topics
from fraudline.stream.redis.client import RedisClient
from fraudline.stream.redis.thresholds import ThresholdOverride, ThresholdStore
from fraudline.stream.redis.worker_registry import WorkerRegistry
from tests.contracts.inputs import STORED_MODEL, STORED_MODEL_ID
from tests.stream.redis.traffic import EVENT_COUNT, send_events
from tests.support.live import LiveNamespace
from tests.support.services import create_settings, run_server
from tests.support.waiting import wait_until

OVERRIDE = 0.3
JUNK_STRINGS = [b"hello", b"", b"\xff\xfe", b"null", b"[]", b"{}", b"-5", b"1e999", b"9" * 5000, b"[" * 5000, b'"\xff"']
JUNK_JSON_VALUES = [None, -1, 10**30, 1e308, "", "abc", [], [[]], {}, {"a": 1}, True]
CORRUPTIONS_PER_KEY = 10


def mutate_json(value, generator):
    """Return `value` with one random part replaced by a value of another shape, or by an absurd one."""
    if isinstance(value, dict | list) and value and generator.random() < 0.85:
        index = generator.choice(list(value) if isinstance(value, dict) else range(len(value)))
        value[index] = mutate_json(value[index], generator)
        return value
    return generator.choice(JUNK_JSON_VALUES)


def corrupt_key(client, key, method_index, generator):
    """Delete `key`, replace it with junk of some type, or corrupt a part of it, as `method_index` selects."""
    junk, key_type = generator.choice(JUNK_STRINGS), client.type(key)
    replacements = [("SET", junk), ("RPUSH", junk), ("SADD", junk), ("HSET", junk, junk), ("ZADD", 1, junk), ("DEL",)]
    if method_index < len(replacements):
        command, *arguments = replacements[method_index]
        client.delete(key)
        client.execute_command(command, key, *arguments)
    elif key_type == "hash":
        client.hset(key, generator.choice(sorted(client.hkeys(key))), junk)
    elif key_type == "set":
        client.sadd(key, junk)
    elif key_type == "list":
        client.rpush(key, generator.choice([junk, json.dumps({"at": 10**18, "how": "abc"})]))
    elif method_index % 2 and not key.endswith(":threshold"):
        client.set(key, json.dumps(mutate_json(json.loads(client.get(key)), generator)))
    else:
        client.set(key, junk)


def read_derived_keys(live):
    """Return the value of each key that is derived from the ledger."""
    patterns = ("counts", "offsets", "minute:*", "drift:*", "windows:*")
    keys = [key for pattern in patterns for key in live.redis.keys(live.keys.prefix + pattern)]
    return {key: live.redis.get(key) if ":windows:" in key else live.redis.hgetall(key) for key in keys}


@pytest.fixture(scope="module")
def scored_namespace(kafka, cli, tmp_path_factory):
    """A namespace whose worker has scored `EVENT_COUNT` events with an override and stopped, and its registry entry."""
    directory = tmp_path_factory.mktemp("foreign-data")
    with run_server(LocalRedis()) as server, LiveNamespace(create_settings(kafka, server), cli, directory) as live:
        ThresholdStore(RedisClient(live.settings)).set_override(OVERRIDE, "a test")
        worker = live.start_worker(STORED_MODEL)
        send_events(live, "first")
        (entry,) = live.wait_until_processed(EVENT_COUNT).workers
        assert worker.stop() == 0
        live.read_status()
        yield live, entry


def test_any_junk_in_any_key_leaves_the_totals_and_the_override_unchanged(scored_namespace):
    live, entry = scored_namespace
    redis = RedisClient(live.settings)
    thresholds, registry = ThresholdStore(redis), WorkerRegistry(redis)
    model = registry.get_model_metadata(STORED_MODEL_ID)
    live.redis.config_set("maxmemory-policy", "allkeys-lru")  # a missing threshold key is then not a reset
    registry.register_worker(entry, model)
    expected_keys, generator = read_derived_keys(live), random.Random(0)
    keys = sorted(live.redis.keys())
    assert {"counts", "drift", "ledger", "minute", "model", "offsets", "threshold", "windows", "worker", "workers"} <= {
        key.split(":")[1] for key in keys
    }

    for key in keys:
        for method_index in range(CORRUPTIONS_PER_KEY):
            thresholds.set_override(0.9, "a test")
            override = thresholds.set_override(OVERRIDE, "a test").override
            live.redis.delete(live.keys.get_model_key(model.id))
            registry.register_worker(entry, model)
            corrupt_key(live.redis, key, method_index, generator)

            with ThresholdSource(redis).open_reader() as read_snapshots:
                assert msgspec.json.encode(dict(read_snapshots()))
            state = thresholds.sync_state(model.id, model.threshold, override, is_starting=False)
            registry.register_worker(entry, model)
            status = live.read_status()
            actual = (state.get_effective_threshold(1), status.scored, status.counts_complete, len(status.workers))
            assert actual == (OVERRIDE, EVENT_COUNT, True, 1), (key, method_index)
            assert read_derived_keys(live) == expected_keys, (key, method_index)


def test_running_worker_survives_junk_in_every_key_and_on_its_topics(isolated_live):
    live = isolated_live
    worker = live.start_worker(STORED_MODEL)
    live.run_command("threshold", OVERRIDE)
    send_events(live, "first")
    live.wait_until_processed(EVENT_COUNT)
    cluster = KafkaCluster(live.settings)
    wait_until(lambda: read_checkpoint(cluster, "threshold", ThresholdOverride), "the override's checkpoint")

    live.redis.mset(dict.fromkeys(live.redis.keys(), b"\xff junk"))
    worker.wait_for_output("Rebuilding the totals")
    live.send_records([None, *JUNK_STRINGS], "ledger")
    worker.wait_for_output("Skipped a foreign record")
    send_events(live, "second")
    live.wait_until_processed(2 * EVENT_COUNT)
    status = json.loads(live.run_command("status", "--json").stdout)
    assert (status["scored"], status["counts_complete"], status["threshold"]) == (2 * EVENT_COUNT, True, OVERRIDE)
    assert status["drift"]["events"] == EVENT_COUNT
    assert worker.stop() == 0
    assert worker.output.count("Skipped a foreign record") == 1

    # The checkpoints are now the only copy of the override and of the totals, and junk follows each.
    totals = read_checkpoint(cluster, "totals", dict)
    ledger = TopicPartition(live.settings.get_topic_name("ledger"), 0, totals["position"])
    admin = AdminClient({"bootstrap.servers": live.settings.kafka})
    for request in admin.delete_records([ledger]).values():
        request.result()
    absurd_totals = [totals | {"position": 10**15}, totals | {"counts": {"scored": "abc"}}]
    live.send_records([*JUNK_STRINGS, *absurd_totals], "bookmarks", key="totals")
    absurd_overrides = [{"changed_at": 10**15, "chosen": "0.9"}, {"changed_at": 1, "chosen": "nan"}]
    live.send_records([*JUNK_STRINGS, *absurd_overrides], "bookmarks", key="threshold")
    live.send_records([None, b"hello"], "bookmarks", key=b"\xff")
    live.redis.flushall()
    worker = live.start_worker(STORED_MODEL)
    status = live.read_status()
    assert (status.scored, status.counts_complete, status.threshold) == (2 * EVENT_COUNT, True, OVERRIDE)
    assert worker.output.count("Skipped an invalid record with the key 'threshold'") == 1


def test_mutated_ledger_entries_never_fail_and_mark_the_totals_incomplete(scored_namespace, live):
    source, entry = scored_namespace
    encoded_entries, generator = [record.value() for record in source.read_records("ledger")], random.Random(0)
    model = WorkerRegistry(RedisClient(source.settings)).get_model_metadata(STORED_MODEL_ID)
    ensure_topics(KafkaCluster(live.settings), "ledger")
    live.send_records(encoded_entries, "ledger")
    assert (live.read_status().scored, live.read_status().counts_complete) == (EVENT_COUNT, True)

    absurd_counts = [{"scored": 10**30}, {"scored": -1}, {"shadow:a": 1}, {"shadow:a:b:c": 1}]
    now = int(time.time())
    live.send_records(
        [{"type": "totals", "at": now, "counts": counts, "offsets": {}} for counts in absurd_counts], "ledger"
    )
    assert (live.read_status().scored, live.read_status().counts_complete) == (EVENT_COUNT, False)

    mutations = [mutate_json(json.loads(generator.choice(encoded_entries)), generator) for _ in range(300)]
    live.send_records(map(json.dumps, mutations), "ledger")
    WorkerRegistry(RedisClient(live.settings)).register_worker(entry, model)
    status = live.read_status()
    assert status.drift.enough_data
    assert live.read_status().scored == status.scored


def test_release_that_stores_no_state_can_aggregate_between_two_reads(live):
    ensure_topics(KafkaCluster(live.settings), "ledger")
    totals_entry = {"type": "totals", "at": int(time.time()), "counts": {"scored": 5}, "offsets": {}}
    live.send_records([totals_entry], "ledger")
    assert live.read_status().scored == 5
    live.send_records([totals_entry], "ledger")
    (ledger_id,) = set(live.redis.hkeys(live.keys.ledger_positions)) - {"state"}
    live.redis.hincrby(live.keys.ledger_positions, ledger_id, 1)
    live.redis.hincrby(live.keys.totals, "scored", 5)
    live.redis.hincrby(live.keys.get_minute_key(totals_entry["at"] // 60), "scored", 5)
    live.send_records([totals_entry], "ledger")
    status = live.read_status()
    assert (status.scored, sum(minute.scored for minute in status.minutes)) == (15, 15)
