"""A Redis that rejects requests: the commands that an ACL must allow, atomicity, and the error messages."""

import dataclasses
import json
import socket
import time

import pytest

from fraudline.cli.local_services.ports import LOOPBACK, find_free_port
from fraudline.cli.local_services.redis import LocalRedis
from fraudline.detector.errors import ServiceError
from fraudline.stream.kafka.clients import KafkaCluster
from fraudline.stream.kafka.topics import ensure_topics
from fraudline.stream.metrics.aggregator import MetricsAggregator
from fraudline.stream.redis.client import REQUIRED_COMMANDS, RedisClient, RedisUnavailableError
from fraudline.stream.redis.thresholds import ThresholdStore
from fraudline.stream.settings import Settings
from tests.contracts.inputs import STORED_MODEL
from tests.stream.redis.traffic import EVENT_COUNT, send_events
from tests.support.live import LiveNamespace
from tests.support.services import run_server


def create_restricted_settings(live, *rules):
    """Return the settings of a user who has only `REQUIRED_COMMANDS` on the namespace's keys, changed by `rules`."""
    grants = [f"~{live.keys.all_keys_pattern}", *(f"+{command}" for command in REQUIRED_COMMANDS)]
    live.redis.execute_command("ACL SETUSER", "restricted", "reset", "on", ">secret", *grants, *rules)
    return dataclasses.replace(live.settings, redis=live.settings.redis.replace("//", "//restricted:secret@"))


def dump_keys(live):
    return {key: live.redis.dump(key) for key in live.redis.scan_iter()}


def send_totals_entry(live):
    ensure_topics(KafkaCluster(live.settings), "ledger")
    live.send_records([{"type": "totals", "at": int(time.time()), "counts": {"scored": 5}, "offsets": {}}], "ledger")


def test_required_commands_suffice_for_a_worker_status_and_threshold(isolated_live, cli, tmp_path):
    admin = isolated_live.redis
    settings = create_restricted_settings(isolated_live)
    settings = dataclasses.replace(settings, redis=settings.redis.replace("/0", "/1"))
    admin.config_resetstat()
    with LiveNamespace(settings, cli, tmp_path) as live:
        worker = live.start_worker(STORED_MODEL)
        send_events(live, "first")
        live.wait_until_processed(EVENT_COUNT)
        for arguments in (["--budget", 1000], ["--history"], ["--reset"]):
            live.run_command("threshold", *arguments)
        assert json.loads(live.run_command("status", "--json").stdout)["scored"] == EVENT_COUNT
        assert worker.stop() == 0
    assert "Redis" not in worker.output

    # redis-py identifies itself with CLIENT, and ignores a rejection. HELLO needs no permission.
    used_commands = {name.removeprefix("cmdstat_") for name in admin.info("commandstats")}
    assert {name for name in used_commands if not name.startswith(("client", "config", "hello"))} == {
        *REQUIRED_COMMANDS
    }
    assert [entry["object"] for entry in admin.acl_log() if not entry["object"].startswith("client")] == []


def test_aggregation_that_lacks_a_permission_writes_nothing_and_names_the_command(isolated_live):
    live = isolated_live
    send_totals_entry(live)
    assert live.read_status().scored == 5
    send_totals_entry(live)
    expected_keys = dump_keys(live)
    redis = RedisClient(create_restricted_settings(live))
    with MetricsAggregator(KafkaCluster(live.settings), redis) as aggregator:
        for command in ("DEL", "EXPIREAT", "HINCRBY", "HSET", "SET"):
            create_restricted_settings(live, f"-{command}")
            with pytest.raises(ServiceError, match=rf"lacks a permission.* {command}\b.*ACL SETUSER"):
                aggregator.aggregate_ledger()
            assert dump_keys(live).items() >= expected_keys.items()
        create_restricted_settings(live, "resetkeys", "~*:probe", "~*:ledger", "~*:counts", "~*:offsets")
        with pytest.raises(ServiceError, match="lacks a permission"):
            aggregator.aggregate_ledger()
    status = live.read_status()
    assert (status.scored, sum(minute.scored for minute in status.minutes)) == (10, 10)
    assert not live.redis.exists(live.keys.write_probe)


@pytest.mark.parametrize("command", ["set", "rpush", "ltrim"])
def test_threshold_change_that_lacks_a_permission_writes_nothing(isolated_live, command):
    thresholds = ThresholdStore(RedisClient(create_restricted_settings(isolated_live, f"-{command}")))
    with pytest.raises(ServiceError, match=command.upper()):
        thresholds.set_override(0.3, "a test")
    assert not isolated_live.redis.keys()


def test_key_that_gets_another_type_during_aggregation_counts_nothing_twice(live, monkeypatch):
    send_totals_entry(live)
    assert live.read_status().scored == 5
    send_totals_entry(live)
    run_script = RedisClient.run_script

    def overwrite_keys_before_write(redis, script_name, keys, request):
        if "write" in request:
            live.redis.mset(dict.fromkeys([key for key in keys if key != live.keys.ledger_positions], "junk"))
        return run_script(redis, script_name, keys, request)

    with monkeypatch.context() as patch:
        patch.setattr(RedisClient, "run_script", overwrite_keys_before_write)
        assert live.read_status().scored == 10
    status = live.read_status()
    assert (status.scored, sum(minute.scored for minute in status.minutes)) == (10, 10)


def test_full_or_read_only_redis_is_named_and_counts_nothing_twice(isolated_live):
    live = isolated_live
    send_totals_entry(live)
    with run_server(LocalRedis(arguments=["--requirepass", "secret"])) as primary:  # it rejects the synchronization
        faults = [
            (["CONFIG SET", "maxmemory", 1], ["CONFIG SET", "maxmemory", 0], "out of memory.*Raise its maxmemory"),
            (["REPLICAOF", LOOPBACK, primary.port], ["REPLICAOF", "NO", "ONE"], "read-only replica.*the primary"),
        ]
        for index, (cause_fault, end_fault, pattern) in enumerate(faults):
            assert live.read_status().scored == 5 * (index + 1)
            live.redis.execute_command(*cause_fault)
            for operation in (live.read_status, lambda: ThresholdStore(RedisClient(live.settings)).set_override(1, "")):
                with pytest.raises(RedisUnavailableError, match=pattern) as raised:
                    operation()
                assert "fraudline services" not in str(raised.value)
            send_totals_entry(live)
            live.redis.execute_command(*end_fault)
    assert live.read_status().scored == 15


def test_wrong_type_error_names_the_cause(live):
    live.redis.set(live.keys.totals, "junk")
    with (
        pytest.raises(RedisUnavailableError, match=r"wrong type.*Delete"),
        RedisClient(live.settings).connect() as client,
    ):
        client.hgetall(live.keys.totals)


def test_only_a_closed_port_gets_the_advice_to_start_redis():
    def read_error_message(port):
        with pytest.raises(RedisUnavailableError, match="does not answer") as raised:
            ThresholdStore(RedisClient(Settings(redis=f"redis://{LOOPBACK}:{port}?socket_timeout=0.1"))).get_state()
        return str(raised.value)

    assert "fraudline services" in read_error_message(find_free_port())
    with socket.create_server((LOOPBACK, 0)) as unresponsive_server:
        message = read_error_message(unresponsive_server.getsockname()[1])
    assert "frozen" in message
    assert "fraudline services" not in message
