"""`backtest --bus`, on real Kafka and Redis with a real worker."""

import json
import os
import signal
import subprocess
from dataclasses import replace

import polars as pl
import psutil
import pytest
import redis

from fraudline.detector.model.model import Model
from fraudline.replay.api import backtest
from fraudline.stream.kafka.clients import KafkaCluster
from fraudline.stream.redis.keys import RedisKeys
from tests.conftest import FRAUDLINE
from tests.support.waiting import wait_until


@pytest.fixture
def resource_lister(settings):
    """A function that lists the topics, groups and keys whose names start with the test's namespace."""
    client = redis.Redis.from_url(settings.redis, decode_responses=True)

    def list_resources():
        groups = [group.group_id for group in admin.list_consumer_groups().result().valid]
        names = [*admin.list_topics(timeout=10).topics, *groups, *client.scan_iter()]
        return [name for name in names if name.startswith(settings.namespace)]

    with client, KafkaCluster(settings).admin() as admin:
        yield list_resources


def test_worker_metrics_match_offline_metrics_and_live_namespace_is_unchanged(
    backtest_command, payments, model, settings, resource_lister, tmp_path, monkeypatch
):
    path, live_key = tmp_path / "shuffled.csv", RedisKeys(settings.namespace).threshold
    duplicated_ids = pl.when(pl.col("day") == 4).then(pl.lit("duplicate")).otherwise("id")
    payments.with_columns(id=duplicated_ids).sample(fraction=1, shuffle=True, seed=0).write_csv(path)
    offline_result = backtest(model, path, day="2-4", threshold=0.2)
    original_score = Model.score

    def compute_inverted_scores(self, values):
        scores = original_score(self, values)
        return replace(scores, probability=1 - scores.probability, anomaly=1 - scores.anomaly)

    # Local scores are now wrong, so the results can match only if they come from the worker's process.
    monkeypatch.setattr(Model, "score", compute_inverted_scores)
    service_flags = ["--kafka", settings.kafka, "--redis", settings.redis, "--namespace", settings.namespace]
    flags = ["--day", "2-4", "--threshold", 0.2, "--bus", "--json", "--alerts", tmp_path / "alerts.csv"]
    with redis.Redis.from_url(settings.redis) as client:
        client.set(live_key, "0.999")
        summary = json.loads(backtest_command(*flags, *service_flags, input_path=path).stdout)
        assert client.get(live_key) == b"0.999"

    assert summary["bus"]
    assert summary | {"bus": False, "notes": summary["notes"][:-1]} == offline_result.to_dict()
    assert pl.read_csv(tmp_path / "alerts.csv").drop("time").equals(offline_result.alerts().drop("time"))
    assert resource_lister() == [live_key]


@pytest.mark.parametrize("interruption", ["SIGINT", "worker killed"])
def test_namespace_is_deleted_when_backtest_is_interrupted(
    payments_csv, model_directory, service_env, resource_lister, interruption
):
    command = [FRAUDLINE, "backtest", payments_csv, "--model", model_directory, "--bus"]
    with subprocess.Popen(command, env=os.environ | service_env, stderr=subprocess.PIPE, text=True) as process:
        wait_until(lambda: any(name.endswith(".workers") for name in resource_lister()), "the worker to join")
        (worker,) = [child for child in psutil.Process(process.pid).children() if "detect" in child.cmdline()]
        if interruption == "SIGINT":
            process.send_signal(signal.SIGINT)
        else:
            worker.kill()
        stderr = process.communicate()[1]

    assert process.returncode != 0
    assert "Traceback" not in stderr
    assert interruption == "SIGINT" or "`fraudline detect` stopped" in stderr
    assert not worker.is_running()
    assert resource_lister() == []
