"""Runs workers and traffic in one namespace, and audits their outputs against the workload."""

import json
import math
import subprocess
import time
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property

import redis

from fraudline.stream.kafka.clients import KafkaCluster
from fraudline.stream.kafka.topics import CORE_TOPICS, ensure_topics
from fraudline.stream.redis.keys import RedisKeys
from tests.faults.traffic import TrafficGenerator
from tests.faults.workload import CYCLE_LENGTH
from tests.support import consumers
from tests.support.processes import FRAUDLINE, Command, Worker, build_environment
from tests.support.waiting import wait_until


@dataclass(frozen=True)
class AuditResult:
    """Lost, duplicate and incorrect records are counted over alerts, anomalies and dead letters together."""

    event_count: int
    alert_count: int
    lost_count: int
    duplicate_count: int
    incorrect_count: int  # unexpected, or with a probability or threshold that differs from `fraudline score`
    counter_mismatches: list[str]  # in `fraudline status` and the drift counters

    @property
    def has_exact_records(self):
        return not (self.lost_count or self.duplicate_count or self.incorrect_count)

    @property
    def is_exact(self):
        return self.has_exact_records and not self.counter_mismatches


class FaultHarness(ExitStack):
    """Runs `workload` in the namespace of `settings`. Processes log to `log_directory`, and are killed on exit."""

    def __init__(self, settings, workload, log_directory):
        super().__init__()
        self.settings, self.workload, self._log_directory = settings, workload, log_directory
        self.keys = RedisKeys(settings.namespace)
        self.redis = self.enter_context(redis.from_url(settings.redis, decode_responses=True, socket_timeout=30))
        self.workers = []
        self.model_directory = workload.model_directory  # of the workers that are added from now on
        self._latest_alert_ids = dict.fromkeys(range(settings.partitions), -1)  # by source partition

    @cached_property
    def traffic(self):
        """The traffic generator, which connects to Kafka on first use."""
        traffic = TrafficGenerator(self.settings, self.workload)
        self.callback(traffic.stop)
        return traffic

    def prepare_namespace(self):
        """Create the topics, and set the workload's threshold as a manual override."""
        ensure_topics(KafkaCluster(self.settings), *CORE_TOPICS)
        self.redis.set(self.keys.threshold, self.workload.threshold_text)

    def start_traffic(self):
        """Start steady traffic, and the subscriber that `wait_for_alerts` depends on."""
        alerts_topic = self.settings.get_topic_name("alerts")
        subscriber = consumers.TopicSubscriber(self.settings.kafka, alerts_topic, self._record_alert)
        self.callback(subscriber.stop)
        self.traffic.start()

    def send_events(self, event_count):
        """Send the next `event_count` events, and wait for their delivery."""
        self.traffic.send_events(event_count)
        self.traffic.flush()

    def start_command(self, *arguments):
        """Start `fraudline` with `arguments` in the background."""
        command = Command(self.settings, self._log_directory, *arguments)
        self.callback(command.stop, timeout_seconds=0)
        return command

    def add_worker(self, *options, settings=None):
        """Start a worker with the flags in `options`, and with `settings` instead of the harness's if given."""
        worker = Worker(settings or self.settings, self._log_directory, self.model_directory, *options)
        self.callback(worker.stop, timeout_seconds=0)
        self.workers.append(worker)
        return worker

    def remove_worker(self, worker, timeout_seconds):
        """Stop `worker` with SIGTERM, or with SIGKILL if `timeout_seconds` is 0. Return its exit code."""
        self.workers.remove(worker)
        return worker.stop(timeout_seconds)

    def wait_for(self, condition, description, **options):
        """Call `wait_until` with `condition`, `description` and `options`, but fail if any worker exits."""

        def check_condition():
            for worker in self.workers:
                assert worker.poll() is None, f"A worker exited with code {worker.returncode}:\n{worker.output}"
            return condition()

        try:
            return wait_until(check_condition, description, **options)
        except TimeoutError as error:
            error.add_note("\n".join(worker.dump_diagnostics() for worker in self.workers))
            raise

    def wait_for_alerts(self):
        """Wait for an alert from every partition on an event sent after this call. Return the elapsed seconds."""
        started_at, next_id = time.monotonic(), self.traffic.sent_count
        self.wait_for(lambda: min(self._latest_alert_ids.values()) >= next_id, "a new alert from every partition")
        return time.monotonic() - started_at

    def fetch_committed_count(self):
        """Return the number of events that the consumer group has committed."""
        topic = self.settings.get_topic_name("transactions")
        return sum(consumers.fetch_committed_offsets(self.settings.kafka, self.settings.group_id, topic).values())

    def drain_traffic(self):
        """Stop the traffic, and wait until the workers have committed all of it."""
        self.traffic.stop()
        self.traffic.flush()
        self.wait_for(
            lambda: self.fetch_committed_count() == self.traffic.sent_count,
            "the workers to commit every event",
            timeout_seconds=240,
            interval_seconds=0.3,
        )

    def read_records(self, topic):
        """Return the committed records of `topic`."""
        return consumers.read_committed(self.settings.kafka, self.settings.get_topic_name(topic))

    def read_status(self):
        """Return the output of `fraudline status --json`, once the ledger's open transactions have ended."""
        consumers.wait_for_open_transactions(self.settings.kafka, self.settings.get_topic_name("ledger"))
        command = [FRAUDLINE, "status", "--json"]
        return json.loads(subprocess.check_output(command, env=build_environment(self.settings)))

    def audit_outputs(self):
        """Drain the traffic, and compare the output topics and the counters with the workload's expected results."""
        self.drain_traffic()
        event_count = self.traffic.sent_count
        expected_ids = self.workload.compute_expected_ids(event_count)
        records = {topic: self.read_records(topic) for topic in expected_ids}
        id_counts = {topic: Counter(int(record.key()) for record in records[topic]) for topic in expected_ids}
        unexpected_count = sum(len(id_counts[topic].keys() - ids) for topic, ids in expected_ids.items())
        misscored_count = sum(not self._matches_offline_score(json.loads(alert.value())) for alert in records["alerts"])
        return AuditResult(
            event_count=event_count,
            alert_count=len(records["alerts"]),
            lost_count=sum(len(ids - id_counts[topic].keys()) for topic, ids in expected_ids.items()),
            duplicate_count=sum(counts.total() - len(counts) for counts in id_counts.values()),
            incorrect_count=unexpected_count + misscored_count,
            counter_mismatches=self._find_counter_mismatches(event_count, expected_ids),
        )

    def _record_alert(self, record):
        event_id = int(record.key())
        partition = event_id % self.settings.partitions
        self._latest_alert_ids[partition] = max(event_id, self._latest_alert_ids[partition])

    def _matches_offline_score(self, alert):
        # An unexpected alert has no offline probability, and is counted separately.
        expected = self.workload.alert_probabilities.get(int(alert["id"]) % CYCLE_LENGTH, alert["probability"])
        is_close = math.isclose(alert["probability"], expected, rel_tol=0, abs_tol=1e-9)
        return is_close and alert["threshold"] == float(self.workload.threshold_text)

    def _find_counter_mismatches(self, event_count, expected_ids):
        expected_totals = {topic.replace("-", "_"): len(ids) for topic, ids in expected_ids.items()}
        expected_totals |= {"scored": event_count - expected_totals["dead_letters"], "lost": 0, "lag": 0}
        expected_totals["duplicates"] = 0  # ids are unique, so a suppressed alert means that a record was scored twice
        actual_totals = {name: count for name, count in self.read_status().items() if name in expected_totals}
        return [
            *describe_mismatches(actual_totals, expected_totals),
            *describe_mismatches(self._read_drift_counts(), self.workload.compute_drift_counts(event_count)),
        ]

    def _read_drift_counts(self):
        return {
            (int(key.rpartition(":")[2]), name): int(count)
            for key in self.redis.scan_iter(f"{self.settings.namespace}:drift:*")
            for name, count in self.redis.hgetall(key).items()
        }


def describe_mismatches(actual, expected):
    """Return a sentence for each name whose count in `actual` differs from that in `expected`."""
    names = [name for name in {**expected, **actual} if actual.get(name) != expected.get(name)]
    return [f"{name} is {actual.get(name)}, not {expected.get(name)}" for name in names]
