"""Eviction changes neither the threshold override nor the totals."""

import contextlib
import dataclasses
import itertools

import pytest
import redis

from fraudline.stream.redis.client import RedisClient
from fraudline.stream.redis.thresholds import ThresholdStore
from tests.contracts.inputs import STORED_MODEL
from tests.stream.redis.traffic import EVENT_COUNT, send_events


def evict_keys(client, key):
    """Make the server evict keys at random until `key` is gone, then remove its memory limit."""
    filler_keys = (f"filler:{index}" for index in itertools.count())
    client.config_set("maxmemory", client.info("memory")["used_memory"] + 200_000)
    while client.exists(key):
        with contextlib.suppress(redis.OutOfMemoryError):
            client.set(next(filler_keys), "x" * 20_000)
    client.config_set("maxmemory", 0)


def poll_threshold(thresholds, saved_override=None):
    return thresholds.sync_state("model", 0.4, saved_override, is_starting=False).get_effective_threshold(0.4)


@pytest.fixture
def thresholds(isolated_live):
    """A store whose user may not run CONFIG, as on a managed service."""
    isolated_live.redis.execute_command("ACL SETUSER managed on >secret ~* +@all -config")
    url = isolated_live.settings.redis.replace("//", "//managed:secret@")
    return ThresholdStore(RedisClient(dataclasses.replace(isolated_live.settings, redis=url)))


def test_running_worker_keeps_the_override_and_the_totals_through_evictions(isolated_live):
    live = isolated_live
    live.redis.config_set("maxmemory-policy", "allkeys-random")
    worker = live.start_worker(STORED_MODEL)
    live.redis.set(live.keys.threshold, "0.3")
    worker.wait_for_output("θ is 0.3")
    send_events(live, "first")
    live.wait_until_processed(EVENT_COUNT)
    for key in (live.keys.threshold, live.keys.ledger_positions, live.keys.totals):
        worker.suspend_at(None)
        evict_keys(live.redis, key)
        worker.resume()
        worker.wait_for(lambda: live.redis.get(live.keys.threshold) == "0.3", "the override to be restored")
        assert live.read_status().scored == EVENT_COUNT
    send_events(live, "second")
    status = live.wait_until_processed(2 * EVENT_COUNT)
    assert (status.scored, status.counts_complete) == (2 * EVENT_COUNT, True)
    assert sum(minute.scored for minute in status.minutes) == 2 * EVENT_COUNT
    assert {alert["threshold"] for alert in live.read_json("alerts")} == {0.3}
    assert worker.output.count("maxmemory-policy is allkeys-random") == 1
    assert live.run_command("threshold", "--reset").stdout.strip() == "0.5"


@pytest.mark.parametrize(("policy", "expected"), [("noeviction", 0.4), ("allkeys-lru", 0.3), ("volatile-lru", 0.3)])
def test_missing_key_is_a_reset_only_under_noeviction(isolated_live, thresholds, policy, expected):
    isolated_live.redis.config_set("maxmemory-policy", policy)
    thresholds.set_override(0.3, "a test")
    isolated_live.redis.delete(isolated_live.keys.threshold)
    assert poll_threshold(thresholds) == expected
    assert float(isolated_live.redis.get(isolated_live.keys.threshold)) == expected
    thresholds.set_override(None, "a test")
    assert poll_threshold(thresholds) == 0.4


def test_override_is_kept_if_the_policy_is_unreadable(isolated_live, thresholds):
    isolated_live.redis.execute_command("ACL SETUSER managed -info")
    thresholds.set_override(0.3, "a test")
    isolated_live.redis.delete(isolated_live.keys.threshold)
    assert (thresholds.fetch_eviction_policy(), poll_threshold(thresholds)) == ("unknown", 0.3)


def test_override_is_kept_if_the_policy_changes_after_the_eviction(isolated_live, thresholds):
    client, keys = isolated_live.redis, isolated_live.keys
    client.config_set("maxmemory-policy", "volatile-random")
    thresholds.set_override(0.3, "a test")
    client.expire(keys.threshold, 3600)
    evict_keys(client, keys.threshold)
    client.config_set("maxmemory-policy", "noeviction")
    assert poll_threshold(thresholds) == 0.3
    client.delete(keys.threshold)
    assert poll_threshold(thresholds) == 0.4


def test_evicted_default_does_not_supersede_a_saved_override(isolated_live, thresholds):
    client = isolated_live.redis
    client.config_set("maxmemory-policy", "allkeys-lru")
    saved_override = thresholds.set_override(0.3, "a test").override
    client.flushall()
    assert poll_threshold(thresholds) == 0.4
    client.delete(isolated_live.keys.threshold)
    assert poll_threshold(thresholds) == 0.4
    assert poll_threshold(thresholds, saved_override) == 0.3
