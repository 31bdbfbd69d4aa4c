"""A namespace on real services, accessed as a user does: through commands, a plain producer and a plain consumer."""

import csv
import io
import json
from contextlib import ExitStack

import pytest
import redis
from confluent_kafka import Producer

from fraudline.detector.schema import DAY
from fraudline.stream.operations.status import StatusReader
from fraudline.stream.redis.keys import RedisKeys
from tests.support import consumers
from tests.support.processes import Command, Worker, build_environment
from tests.support.waiting import wait_until


class LiveNamespace(ExitStack):
    """The namespace of `settings`. Background commands log to `log_directory`, and are killed on exit."""

    def __init__(self, settings, cli, log_directory):
        super().__init__()
        self.settings, self._cli, self._log_directory = settings, cli, log_directory
        self.keys = RedisKeys(settings.namespace)
        self.redis = self.enter_context(redis.from_url(settings.redis, decode_responses=True))
        self.read_status = self.enter_context(StatusReader(settings)).read_status

    def run_command(self, *arguments, **options):
        """Run `fraudline` with `arguments` to completion. `options` are those of the `cli` fixture."""
        return self._cli(*arguments, env=build_environment(self.settings), **options)

    def start_command(self, *arguments):
        """Start `fraudline` with `arguments` in the background."""
        return self._kill_on_exit(Command(self.settings, self._log_directory, *arguments))

    def start_worker(self, model_directory, *options):
        """Start a worker on `model_directory` with the flags in `options`, and wait until it is ready."""
        worker = self._kill_on_exit(Worker(self.settings, self._log_directory, model_directory, *options))
        worker.wait_until_ready()
        return worker

    def send_records(self, values, topic="transactions", **options):
        """Produce `values` to `topic`, encoding dictionaries as JSON. `options` are passed to `Producer.produce`."""
        properties = {"bootstrap.servers": self.settings.kafka, "message.max.bytes": 2 << 20}
        producer = Producer(properties | consumers.CLIENT_PROPERTIES)
        for value in values:
            record = json.dumps(value) if isinstance(value, dict) else value
            producer.produce(self.settings.get_topic_name(topic), record, **options)
        assert producer.flush(60) == 0

    def wait_until_processed(self, record_count):
        """Wait until `record_count` records are scored or dead-lettered and the lag is 0. Return the status."""

        def get_final_status():
            status = self.read_status()
            return status if status.scored + status.dead_letters >= record_count and not status.lag else None

        return wait_until(get_final_status, f"{record_count} records to be processed", interval_seconds=0.2)

    def read_records(self, topic):
        """Return the committed records of `topic`."""
        return consumers.read_committed(self.settings.kafka, self.settings.get_topic_name(topic))

    def read_json(self, topic):
        """Return the decoded JSON values of the committed records of `topic`."""
        return [json.loads(record.value()) for record in self.read_records(topic)]

    def score_alerts_offline(self, *arguments):
        """Run `fraudline score` with `arguments`, and return the probability of each alert by id."""
        rows = csv.DictReader(io.StringIO(self.run_command("score", *arguments).stdout))
        return {row["id"]: float(row["probability"]) for row in rows if row["alert"] == "1"}

    def _kill_on_exit(self, command):
        self.callback(command.stop, timeout_seconds=0)
        return command


@pytest.fixture
def live(settings, cli, tmp_path):
    """A new namespace on the shared Kafka and Redis."""
    with LiveNamespace(settings, cli, tmp_path) as namespace:
        yield namespace


@pytest.fixture(scope="session")
def synthetic_events(synthetic_csv):
    """Day 2 of the synthetic rows, as events with the ids that `fraudline score` assigns."""
    with synthetic_csv.open() as file:
        rows = [{name: float(value) for name, value in row.items() if name != "Class"} for row in csv.DictReader(file)]
    return [{"id": f"synthetic-{row_number}"} | row for row_number, row in enumerate(rows, 1) if row["Time"] >= DAY]
