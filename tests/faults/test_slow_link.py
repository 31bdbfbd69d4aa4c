"""A backlog behind a link with little bandwidth."""

from dataclasses import replace

from fraudline.cli.local_services.kafka import LocalKafka
from fraudline.stream.kafka.clients import KafkaCluster
from fraudline.stream.kafka.topics import ensure_topics
from tests.support.live import LiveNamespace
from tests.support.processes import Worker
from tests.support.services import create_settings, run_server
from tests.support.slow_link import SlowLink

BACKLOG_EVENTS = 60_000


def test_backlog_drains_over_a_slow_link_without_replacing_the_consumer(
    redis_server, cli, synthetic_model, synthetic_events, tmp_path
):
    # At first, one fetch takes longer than the watchdog's idle time and its probe's timeout together.
    with SlowLink(bits_per_second=650_000, round_trip_seconds=0.03) as link:
        broker = LocalKafka()
        slow_address = link.add_kafka_listener(broker)
        with run_server(broker), LiveNamespace(create_settings(broker, redis_server), cli, tmp_path) as live:
            ensure_topics(KafkaCluster(live.settings), "transactions")
            live.send_records(
                synthetic_events[index % len(synthetic_events)] | {"id": index} for index in range(BACKLOG_EVENTS)
            )
            worker = Worker(replace(live.settings, kafka=slow_address), tmp_path, synthetic_model)
            live.callback(worker.stop, timeout_seconds=0)
            worker.wait_until_ready()
            worker.wait_for(lambda: live.read_status().scored, "scoring the first fetch")
            link.bits_per_second = 8_000_000
            worker.wait_for(lambda: live.read_status().scored > BACKLOG_EVENTS // 10, "scoring at 8 Mbit/s")
            link.bits_per_second = None
            assert live.wait_until_processed(BACKLOG_EVENTS).scored == BACKLOG_EVENTS
            assert worker.output.count("Assigned") == 1, worker.output
