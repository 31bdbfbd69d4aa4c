"""The threshold rules, on real Redis and on the fake server, and through a running worker."""

import re

import pytest

from fraudline.cli.local_services.redis import FakeRedis
from fraudline.detector.model.storage import load_model
from fraudline.stream.redis.client import RedisClient
from fraudline.stream.redis.thresholds import MANUAL_SOURCE, ThresholdStore
from fraudline.stream.settings import Settings


class FakeWorker:
    """Polls the threshold and saves the override, as a worker does."""

    def __init__(self, thresholds, model_id, default_threshold):
        self._thresholds = thresholds
        self._model_id = model_id
        self._default_threshold = default_threshold
        self._override = None
        self.poll_threshold(is_starting=True)

    def poll_threshold(self, is_starting=False):
        state = self._thresholds.sync_state(
            self._model_id, self._default_threshold, self._override, is_starting=is_starting
        )
        self._override = state.override
        return state.get_effective_threshold(self._default_threshold)


@pytest.fixture(params=["real", "fake"])
def redis(request):
    if request.param == "real":
        url = request.getfixturevalue("redis_server").url
        yield RedisClient(Settings(redis=url, namespace=re.sub(r"\W", "-", request.node.name)))
    else:
        with FakeRedis() as server:
            yield RedisClient(Settings(redis=server.url))


@pytest.fixture
def thresholds(redis):
    return ThresholdStore(redis)


@pytest.fixture
def key_command(redis):
    """A function that runs a Redis command on the threshold key, as `redis-cli` would."""
    with redis.connect() as client:
        yield lambda command, *arguments: client.execute_command(command, redis.keys.threshold, *arguments)


def delete_all_keys(redis):
    with redis.connect() as client:
        client.delete(*client.keys(redis.keys.all_keys_pattern))


def poll_thresholds(*workers):
    return [worker.poll_threshold() for worker in workers]


def test_each_worker_uses_its_default_and_the_key_shows_the_last_started_model(thresholds, key_command):
    old_worker, new_worker = FakeWorker(thresholds, "old", 0.4), FakeWorker(thresholds, "new", 0.6)
    assert poll_thresholds(new_worker, old_worker) == [0.6, 0.4]
    assert key_command("GET") == "0.6"


def test_override_applies_to_a_new_model_even_if_it_equals_the_old_default(thresholds, key_command):
    old_worker = FakeWorker(thresholds, "old", 0.4)
    key_command("SET", "0.4")
    new_worker = FakeWorker(thresholds, "new", 0.6)
    assert poll_thresholds(new_worker, old_worker) == [0.4, 0.4]
    assert key_command("GET") == "0.4"


def test_value_written_with_the_ttl_preserved_is_an_override(thresholds, key_command):
    worker = FakeWorker(thresholds, "model", 0.4)
    ttl_seconds = key_command("TTL")
    key_command("SET", "0.03", "KEEPTTL")
    assert worker.poll_threshold() == 0.03
    key_command("EXPIRE", ttl_seconds)
    assert worker.poll_threshold() == 0.03
    assert (key_command("GET"), thresholds.get_state().source) == ("0.03", MANUAL_SOURCE)


def test_key_shows_the_default_of_the_running_model_after_a_rollback(live, synthetic_model):
    worker = live.start_worker(synthetic_model)
    thresholds = ThresholdStore(RedisClient(live.settings))
    assert FakeWorker(thresholds, "canary", 0.987).poll_threshold() == 0.987
    default_threshold = load_model(synthetic_model).threshold
    worker.wait_for(lambda: float(thresholds.get_state().value) == default_threshold, "the key to show its default")
    assert "at least 100" in live.run_command("threshold", "--budget", 5, fails=True).stderr


@pytest.mark.parametrize("value", ["abc", "1.5", "nan", "inf", "0,3", "-0.1", "0x0", ""])
def test_invalid_value_keeps_the_last_valid_threshold(thresholds, key_command, value):
    worker = FakeWorker(thresholds, "model", 0.4)
    key_command("SET", "0.03")
    worker.poll_threshold()
    key_command("SET", value)
    assert worker.poll_threshold() == 0.03
    assert FakeWorker(thresholds, "new", 0.6).poll_threshold() == 0.03
    assert thresholds.get_state().invalid_value == value
    key_command("SET", "0.03")
    assert thresholds.get_state().invalid_value is None


def test_deleting_the_key_clears_the_override_but_emptying_redis_does_not(redis, thresholds, key_command):
    old_worker = FakeWorker(thresholds, "model", 0.4)
    key_command("SET", "0.03")
    old_worker.poll_threshold()
    delete_all_keys(redis)
    new_worker = FakeWorker(thresholds, "model", 0.4)
    assert poll_thresholds(old_worker, new_worker) == [0.03, 0.03]
    assert key_command("GET") == "0.03"

    key_command("DEL")
    assert old_worker.poll_threshold() == 0.4
    delete_all_keys(redis)
    assert poll_thresholds(new_worker, old_worker, new_worker) == [0.03, 0.4, 0.4]
    assert key_command("GET") == "0.4"


def test_value_set_on_an_emptied_redis_takes_precedence_over_the_saved_override(redis, thresholds, key_command):
    worker = FakeWorker(thresholds, "model", 0.4)
    thresholds.set_override(0.03, "a test")
    worker.poll_threshold()
    delete_all_keys(redis)
    key_command("SET", "0.2")
    assert worker.poll_threshold() == 0.2


def test_history_records_each_change_once(thresholds, key_command):
    workers = [FakeWorker(thresholds, "model", 0.4) for _ in range(3)]
    key_command("SET", "0.03")
    poll_thresholds(*workers)
    thresholds.set_override(1e-5, "a test")
    poll_thresholds(*workers)
    key_command("DEL")
    poll_thresholds(*workers)
    assert [(change.before, change.after, change.origin) for change in thresholds.get_history()] == [
        (None, "0.4", "model model started"),
        ("0.4", "0.03", "SET in Redis"),
        ("0.03", "0.00001", "a test"),
        ("0.00001", "0.4", "key deleted"),
    ]


@pytest.mark.parametrize("value", ["1.5", "nan", "0,3"])
def test_command_rejects_a_value_that_is_not_a_probability(live, value):
    assert value in live.run_command("threshold", value, fails=True).stderr
    assert not live.redis.exists(live.keys.threshold)


def test_running_worker_applies_an_override_and_the_preview_matches_its_alerts(
    live, synthetic_csv, synthetic_events, synthetic_model
):
    def count_offline_alerts(threshold):
        options = ("--model", synthetic_model, "--day", 2, "--threshold", threshold)
        return len(live.score_alerts_offline(synthetic_csv, *options))

    worker = live.start_worker(synthetic_model, "--allow-duplicates")  # the same events are sent twice
    default_threshold = load_model(synthetic_model).threshold
    live.send_records(synthetic_events)
    initial_alert_count = live.wait_until_processed(len(synthetic_events)).alerts

    expected_alert_count = count_offline_alerts(0.003)
    preview = live.run_command("threshold", 0.003, "--preview").stdout
    alerts_per_hour = float(re.search(r"proposed +0.003 +(\S+)", preview)[1])
    assert alerts_per_hour == pytest.approx(expected_alert_count / 24, abs=0.1)
    assert float(live.run_command("threshold").stdout) == default_threshold
    budget_threshold = float(live.run_command("threshold", "--budget", 5).stdout)
    assert 4 * 24 <= count_offline_alerts(budget_threshold) <= 5 * 24

    live.redis.set(live.keys.threshold, "0.003")
    worker.wait_for_output("θ is 0.003, a manual override")
    live.redis.set(live.keys.threshold, "abc")
    worker.wait_for_output("'abc'")
    live.send_records(synthetic_events)
    status = live.wait_until_processed(2 * len(synthetic_events))
    assert status.alerts - initial_alert_count == expected_alert_count
    assert (status.threshold, status.threshold_unusable) == (0.003, "abc")
    assert sum(alert["threshold"] == 0.003 for alert in live.read_json("alerts")) == expected_alert_count
    assert worker.output.count("'abc'") == 1
    assert float(live.run_command("threshold", "--reset").stdout) == default_threshold
    assert len(live.run_command("threshold", "--history").stdout.splitlines()) == 1 + 4  # a header and four changes
