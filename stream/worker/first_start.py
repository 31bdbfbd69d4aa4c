"""Decides where a consumer group that has never run starts, so that old transactions do not alert as if live."""

import logging
import time

from ...detector.errors import InputError, format_option
from ...detector.schema import HOUR
from ..kafka.clients import KafkaCluster
from ..kafka.consumer import Offsets
from ..kafka.embedded import get_broker_adapter
from ..kafka.lag import GroupObserver
from ..kafka.replay_marker import get_replay_run
from ..kafka.topic_reader import TopicReader
from .options import StartMode

log = logging.getLogger(__name__)

MAX_UNCONFIRMED_AGE_SECONDS = HOUR


def initialize_group(cluster: KafkaCluster, start_mode: StartMode | None) -> None:
    """Apply `start_mode` if the group has never run. Call this before joining the group.

    Without a `start_mode`, raise `InputError` if the input topic holds a live record that is over an hour old.
    """
    with TopicReader(cluster, "transactions") as reader, GroupObserver(cluster) as observer:
        earliest, latest = reader.fetch_bounds()
        if start_mode == "earliest" or earliest == latest or _has_group_run(cluster, observer, list(latest)):
            return
        topic = cluster.settings.get_topic_name("transactions")
        if start_mode == "latest":
            # Kafka accepts this commit only while the group has no member, so it cannot move a running worker.
            observer.commit_offsets(latest)
            log.info(
                "Starting at the end of %s, after %d offsets.", topic, sum(latest.values()) - sum(earliest.values())
            )
        elif age_hours := _find_old_live_record(cluster, reader, earliest, latest):
            raise InputError(
                f"No worker has read {topic} before, and it holds live records that are {age_hours:,.1f} hours old. "
                f"Give {format_option('start', 'earliest')} to score them, with alerts that look live, or "
                f"{format_option('start', 'latest')} to score only new records."
            )


def _has_group_run(cluster: KafkaCluster, observer: GroupObserver, partitions: list[int]) -> bool:
    """Kafka expires an idle group's offsets, but every worker also writes to the ledger."""
    with TopicReader(cluster, "ledger") as ledger_reader:
        return bool(observer.fetch_committed_offsets(partitions)) or any(ledger_reader.fetch_bounds()[1].values())


def _find_old_live_record(
    cluster: KafkaCluster, reader: TopicReader, earliest: Offsets, latest: Offsets
) -> float | None:
    """Return the age in hours of a live record that is older than the limit, if there is one."""
    now_ms = time.time() * 1000
    cutoff_ms = int(now_ms) - MAX_UNCONFIRMED_AGE_SECONDS * 1000
    ends = reader.fetch_offsets_at_time(cutoff_ms, latest)
    if not get_broker_adapter(cluster).can_search_by_time:  # the first record then stands for its partition
        ends = {partition: min(end, max(ends[partition], earliest[partition] + 1)) for partition, end in latest.items()}
    for batch in reader.read_batches(earliest, ends):
        for message in batch:
            if 0 < (timestamp_ms := message.timestamp()[1]) < cutoff_ms and get_replay_run(message) is None:
                return (now_ms - timestamp_ms) / 1000 / HOUR
    return None
