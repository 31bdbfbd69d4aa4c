"""Workers on real Kafka and Redis while the partition count differs from the worker count, or changes."""

from dataclasses import replace

import pytest
from confluent_kafka.admin import AdminClient, NewPartitions


@pytest.fixture
def settings(settings):
    return replace(settings, partitions=1)


def test_spare_worker_is_ready_and_takes_over(live, synthetic_model, synthetic_events):
    workers = [live.start_worker(synthetic_model) for _ in range(2)]

    def find_spare_entry():
        entries = live.read_status().workers
        is_stable = sorted((entry.partitions, entry.ready) for entry in entries) == [([], True), ([0], True)]
        return is_stable and next(entry for entry in entries if not entry.partitions)

    spare_entry = workers[0].wait_for(find_spare_entry, "one ready owner and one ready spare")
    assert [worker.get("/health")[0] for worker in workers] == [200, 200]
    (owner,) = (worker for worker in workers if worker.base_url != spare_entry.address)
    assert owner.stop() == 0
    live.send_records(synthetic_events[:10])
    assert live.wait_until_processed(10).scored == 10


def test_added_partitions_are_read_without_an_outage(live, synthetic_model, synthetic_events):
    worker = live.start_worker(synthetic_model)
    admin, topic = AdminClient({"bootstrap.servers": live.settings.kafka}), live.settings.get_topic_name("transactions")
    admin.create_partitions([NewPartitions(topic, 3)])[topic].result()
    worker.wait_for_output("Assigned 3 partitions")
    live.send_records(synthetic_events[:10], partition=2)
    assert live.wait_until_processed(10).scored == 10
    assert "Waiting for Kafka" not in worker.output
