"""Sends a table's rows to the transactions topic, in timestamp order.

Each batch commits in one transaction with a checkpoint, so an interrupted replay resumes with no row skipped or
duplicated.
"""

import hashlib
import io
import math
import secrets
import threading
import time
from collections.abc import Iterator
from itertools import chain, repeat

import numpy as np
import polars as pl
from msgspec import Struct

from ..detector.errors import InputError, format_option
from ..detector.serialization.payload_path import wrap_payloads
from ..offline.datasets.dataset import FRAUD
from ..offline.datasets.events import EventTable
from ..stream.kafka.checkpoints import build_checkpoint_record, read_checkpoint
from ..stream.kafka.clients import KafkaCluster
from ..stream.kafka.embedded import get_broker_adapter
from ..stream.kafka.label_records import Label, build_label_record
from ..stream.kafka.lag import GroupObserver
from ..stream.kafka.producer import ANY_PARTITION, Record, TransactionalProducer
from ..stream.kafka.replay_marker import UNNAMED_RUN, build_replay_headers, get_replay_run
from ..stream.kafka.topic_reader import TopicReader
from ..stream.kafka.topics import CHECKPOINT_TOPIC, describe_topic, ensure_topics
from .history_replay import HistoryReplay
from .schedule import ReplayProgress, ReplaySchedule, compute_next_commit_rows

INITIAL_COMMIT_BYTES = 1 << 20
SERIALIZATION_CHUNK_ROWS = 4096  # the broker stores one chunk while the next is serialized
MIN_COMMIT_INTERVAL_SECONDS = 0.02  # applies only to a paced replay
MAX_WAIT_SECONDS = 3600
TAIL_OFFSET_COUNT = 100  # offsets per partition that are searched for another producer's records

_PRODUCER_CONFIG = {"linger.ms": 20, "queue.buffering.max.messages": 0}


class _ReplayCheckpoint(Struct, rename={"order_digest": "order"}):
    sent: ReplayProgress
    order_digest: str
    run: str = UNNAMED_RUN


class ReplayProducer:
    """A resumable replay. `sent` is the progress that the broker has confirmed, out of `total`."""

    def __init__(
        self,
        cluster: KafkaCluster,
        events: EventTable,
        *,
        speed: float | None = None,
        label_delay: float | None = None,
        allow_live_topic: bool = False,
        restart: bool = False,
    ) -> None:
        """Prepare to send `events` to `cluster`, resuming from an earlier replay's checkpoint unless `restart` is set.

        `speed` is a multiple of real time, or None for no pacing. With `label_delay`, each label is sent that many
        seconds of event time after its row. Raises `InputError` if another producer writes to the topic, unless
        `allow_live_topic` is set. If `events` has history, this turns on the namespace's history.
        """
        if speed and events.times is None:
            raise InputError(
                f"The table has no time column to pace the replay by. Name one with {format_option('time')}, "
                f"or use {format_option('speed', 'max')}."
            )
        self._cluster = cluster
        self._events = events
        self._speed = speed
        self._schedule = ReplaySchedule(events, label_delay)
        self.total = self._schedule.total
        if label_delay is not None and not self.total.labels:
            raise InputError(
                f"{format_option('labels_after')} needs labels, and these rows have none. "
                f"Name the label column with {format_option('label')}."
            )

        ensure_topics(cluster, "transactions", CHECKPOINT_TOPIC)
        if self.total.labels:
            ensure_topics(cluster, "labels")
        if not allow_live_topic:
            _reject_live_topic(cluster)
        self.history = HistoryReplay(cluster, events.history) if events.history else None
        self._keys = self.history.build_record_keys(events.ids) if self.history else events.ids
        topic = describe_topic(cluster, "transactions")
        assert topic is not None
        self._topic_name = topic.name
        self._replay_id = _compute_replay_id(topic.id, events)
        self._order_digest = _compute_digest(events.row_indices.tobytes())

        row_bytes = _estimate_row_bytes(events.frame)
        self._broker = get_broker_adapter(cluster)
        self._commit_rows = max(1, INITIAL_COMMIT_BYTES // row_bytes)
        self._max_commit_rows = max(1, self._broker.max_transaction_bytes // row_bytes)
        self._producer = TransactionalProducer(cluster, self._replay_id, _PRODUCER_CONFIG)
        checkpoint = None if restart else self._load_checkpoint()
        self.sent = checkpoint.sent if checkpoint else ReplayProgress()
        self._run = checkpoint.run if checkpoint else secrets.token_hex(4)

    def send_events(self, stop_event: threading.Event) -> Iterator[ReplayProgress]:
        """Send the remaining records until `stop_event` is set, and yield the progress after each commit."""
        schedule = self._schedule
        if self.history and self.sent.rows < self.total.rows:
            self.history.send_warm_up(self._run, self.sent.rows)
        started_at, first_event_time = time.monotonic(), schedule.get_next_due_time(self.sent)
        with GroupObserver(self._cluster) as observer:
            while self._has_unsent_records() and not stop_event.is_set():
                elapsed_seconds = time.monotonic() - started_at
                event_time = first_event_time + elapsed_seconds * self._speed if self._speed else math.inf
                target = schedule.get_due_progress(self.sent, event_time, self._commit_rows)
                if target != self.sent:
                    self._send_batch(target)
                    yield target
                if not self._has_unsent_records():
                    break
                self._broker.wait_for_capacity(observer.fetch_total_lag, self._commit_rows, stop_event)
                if self._speed and (next_event_time := schedule.get_next_due_time(target)) > event_time:
                    delay_seconds = started_at + (next_event_time - first_event_time) / self._speed - time.monotonic()
                    stop_event.wait(min(MAX_WAIT_SECONDS, max(MIN_COMMIT_INTERVAL_SECONDS, delay_seconds)))
        if not self._has_unsent_records():
            # Delete the checkpoint, so that a later replay of the same rows sends them again.
            self._producer.commit_records([build_checkpoint_record(self._cluster.settings, self._replay_id, None)])

    def _load_checkpoint(self) -> _ReplayCheckpoint | None:
        checkpoint = read_checkpoint(self._cluster, self._replay_id, _ReplayCheckpoint, self._is_checkpoint_valid)
        if checkpoint and checkpoint.order_digest != self._order_digest:
            raise InputError(
                f"Cannot resume: an earlier replay sent {checkpoint.sent.rows:,} of these rows in another order, by a "
                f"different time column or none. Use the same {format_option('time')}, or send all rows with "
                f"{format_option('restart')}."
            )
        return checkpoint

    def _is_checkpoint_valid(self, checkpoint: _ReplayCheckpoint) -> bool:
        return 0 <= checkpoint.sent.rows <= self.total.rows and checkpoint.sent.labels >= 0 and checkpoint.run.isalnum()

    def _send_batch(self, target: ReplayProgress) -> None:
        started_at = time.monotonic()
        checkpoint = _ReplayCheckpoint(target, self._order_digest, self._run)
        checkpoint_record = build_checkpoint_record(self._cluster.settings, self._replay_id, checkpoint)
        self._producer.commit_records(chain(self._iter_records(target), [checkpoint_record]))
        elapsed_seconds = time.monotonic() - started_at
        row_limit = compute_next_commit_rows(self._commit_rows, target.rows - self.sent.rows, elapsed_seconds)
        self.sent, self._commit_rows = target, min(self._max_commit_rows, row_limit)

    def _has_unsent_records(self) -> bool:
        return self.sent.rows < self.total.rows or self.sent.labels < self.total.labels

    def _iter_records(self, target: ReplayProgress) -> Iterator[Record]:
        """Return the transaction records, then the label records, between `self.sent` and `target`."""
        events, row_slice = self._events, slice(self.sent.rows, target.rows)
        chunks = events.frame[row_slice].iter_slices(SERIALIZATION_CHUNK_ROWS)
        values = chain.from_iterable(_serialize_rows(chunk, self._cluster.settings.payload_path) for chunk in chunks)
        keys, headers = self._keys[row_slice].to_list(), build_replay_headers(self._run)
        label_indices = self._schedule.labelled_row_indices[self.sent.labels : target.labels]
        labels = zip(events.ids.gather(label_indices), (events.labels[label_indices] == FRAUD).tolist(), strict=True)
        return chain(
            zip(repeat(self._topic_name), values, keys, repeat(ANY_PARTITION), repeat(headers), strict=False),
            (build_label_record(self._cluster.settings, Label(*label), headers) for label in labels),
        )


def _serialize_rows(frame: pl.DataFrame, payload_path: str | None = None) -> list[bytes]:
    """Return each row of `frame` as JSON, inside an envelope if the workers expect it at `payload_path`."""
    buffer = io.BytesIO()
    frame.write_ndjson(buffer)
    rows = buffer.getvalue().split(b"\n")[:-1]
    return wrap_payloads(rows, payload_path) if payload_path else rows


def _estimate_row_bytes(frame: pl.DataFrame) -> int:
    sample = _serialize_rows(frame.gather_every(max(1, len(frame) // 100)))
    return sum(map(len, sample)) // len(sample)


def _compute_replay_id(topic_id: str, events: EventTable) -> str:
    """Identify a replay by its topic, source table and set of rows, regardless of their order."""
    digest = _compute_digest(topic_id.encode(), events.source_digest.encode(), np.sort(events.row_indices).tobytes())
    return f"replay.{digest}"


def _compute_digest(*parts: bytes) -> str:
    return hashlib.sha256(b"".join(parts)).hexdigest()[:16]


def _reject_live_topic(cluster: KafkaCluster) -> None:
    with TopicReader(cluster, "transactions") as reader:
        reader.seek_to_tail(TAIL_OFFSET_COUNT)
        if any(get_replay_run(message) is None for message in reader.read_messages()):
            topic_name = cluster.settings.get_topic_name("transactions")
            raise InputError(
                f"The latest records in {topic_name} came from another producer, and alerts on historical rows could "
                f"block real cards. Replay under another {format_option('namespace')}, or pass {format_option('live')}."
            )
