"""Services that are unavailable at startup or fail over, and interrupted replays."""

import json
import re
import signal

import pytest
import redis

from fraudline.cli.local_services.kafka import LocalKafka
from fraudline.cli.local_services.redis import LocalRedis
from fraudline.stream.redis.client import RedisClient, RedisUnavailableError
from fraudline.stream.settings import Settings
from tests.faults.harness import FaultHarness
from tests.faults.workload import CYCLE_LENGTH
from tests.support.live import LiveNamespace
from tests.support.processes import Worker
from tests.support.services import create_settings, run_server


def test_worker_waits_for_kafka_then_redis_logs_each_once_and_uses_the_override(dedicated_kafka, workload, tmp_path):
    with (
        run_server(LocalRedis(data_directory=tmp_path / "redis")) as persistent_redis,
        FaultHarness(create_settings(dedicated_kafka, persistent_redis), workload, tmp_path) as harness,
    ):
        harness.prepare_namespace()
        harness.send_events(CYCLE_LENGTH)
        dedicated_kafka.stop()
        persistent_redis.stop()

        worker, terminated_worker = harness.add_worker(), harness.add_worker()
        worker.wait_for_output("Waiting for Kafka")
        assert worker.get_not_ready_reason() == "waiting for Kafka"
        assert (worker.get("/health")[0], worker.get("/health/live")[0]) == (503, 200)
        terminated_worker.wait_for_output("Waiting for Kafka")
        assert harness.remove_worker(terminated_worker, timeout_seconds=60) == 0

        dedicated_kafka.start()
        worker.wait_for_output("Waiting for Redis, which may hold a manual θ")
        assert worker.get_not_ready_reason() == "waiting for Redis"
        assert harness.fetch_committed_count() == 0

        persistent_redis.start()
        audit = harness.audit_outputs()
        assert audit.is_exact, audit
        assert worker.output.count("Waiting for Kafka") == worker.output.count("Waiting for Redis") == 1


def test_interrupted_replay_reports_its_progress_and_sends_each_row_once(dedicated_harness, dedicated_kafka):
    harness = dedicated_harness

    def start_suspended_replay(failpoint):
        replay = harness.start_command("replay", harness.workload.csv_path, "--speed", 200)
        replay.suspend_at(failpoint)
        return replay

    def wait_for_confirmed_count(replay):
        assert replay.wait(90) == 1
        assert "Traceback" not in replay.output
        return int(re.search(r"confirmed ([\d,]+) of 4,999 rows", replay.output)[1].replace(",", ""))

    interrupted_replay = start_suspended_replay("after-commit")
    interrupted_replay.send_signal(signal.SIGINT)
    interrupted_replay.resume()
    assert 0 < wait_for_confirmed_count(interrupted_replay) == len(harness.read_records("transactions"))

    for failpoint in ("after-commit", "before-commit"):
        start_suspended_replay(failpoint).stop(timeout_seconds=0)

    disconnected_replay = start_suspended_replay("after-commit")
    dedicated_kafka.kill()
    disconnected_replay.resume()
    confirmed_count = wait_for_confirmed_count(disconnected_replay)
    dedicated_kafka.start()

    final_replay = harness.start_command("replay", harness.workload.csv_path)
    assert final_replay.wait(90) == 0, final_replay.output
    assert f"stopped after {confirmed_count:,}." in final_replay.output
    sent_ids = [json.loads(record.value())["id"] for record in harness.read_records("transactions")]
    assert sorted(sent_ids) == sorted(f"workload-{row_number}" for row_number in range(1, CYCLE_LENGTH + 1))


def test_redis_client_reconnects_to_the_same_address_after_failover(tmp_path_factory):
    directory = tmp_path_factory.mktemp("r")  # Unix socket paths have a short length limit.
    primary_link, socket_paths = directory / "primary", [directory / "old", directory / "new"]
    old_primary, new_primary = (LocalRedis(arguments=["--unixsocket", str(path)]) for path in socket_paths)
    with run_server(old_primary), run_server(new_primary):
        primary_link.symlink_to(socket_paths[0])
        redis_client = RedisClient(Settings(redis=f"unix://{primary_link}"))

        def write_key():
            with redis_client.connect() as connection:
                return connection.set("key", 1)

        assert write_key()
        redis.from_url(old_primary.url).replicaof("127.0.0.1", new_primary.port)
        primary_link.unlink()
        primary_link.symlink_to(socket_paths[1])
        with pytest.raises(RedisUnavailableError, match="read only"):
            write_key()
        assert write_key()


def test_worker_reports_not_ready_when_transactions_are_unavailable(redis_server, cli, synthetic_model, tmp_path):
    with (
        run_server(LocalKafka(properties={"transaction.state.log.replication.factor": 3})) as kafka,
        LiveNamespace(create_settings(kafka, redis_server), cli, tmp_path) as live,
    ):
        worker = Worker(live.settings, tmp_path, synthetic_model)
        live.callback(worker.stop, timeout_seconds=0)
        worker.wait_for_output("transaction.state.log.replication.factor")
        assert worker.get_not_ready_reason() == "no transaction can be started"
        assert "No worker is ready" in live.run_command("status", "--check", fails=True).stdout
