"""An input topic that is filled once and drained repeatedly.

A plain producer writes the events round-robin, uncompressed and keyed by id. The last N events are therefore an equal
suffix of every partition, and a group's offsets can be set to drain only those.
"""

import os
from pathlib import Path

import msgspec
import numpy as np
import polars as pl

from fraudline.cli.output import print_stderr
from fraudline.detector.arrays import Floats
from fraudline.detector.decisions.policy import ANOMALY_PERCENTILE
from fraudline.detector.model.storage import load_model
from fraudline.replay.api import score
from fraudline.stream.kafka.clients import KafkaCluster
from fraudline.stream.kafka.consumer import Offsets
from fraudline.stream.kafka.topic_reader import TopicReader
from fraudline.stream.kafka.topics import TopicName

from .errors import BenchmarkError
from .inputs import encode_records
from .verification import verify_flagged_ids

CHUNK_EVENTS = 50_000


class Backlog:
    """Fills the input topic of `cluster` with the rows of `frame`, whose first column is the id.

    If `corruption_interval` is given, one event in that many is made invalid.
    """

    def __init__(self, cluster: KafkaCluster, frame: pl.DataFrame, corruption_interval: int | None = None) -> None:
        self.cluster = cluster
        self.settings = cluster.settings
        self.event_count = len(frame)
        self._frame = frame
        self._ids = frame.to_series()
        self._is_corrupt = np.zeros(len(frame), bool)
        if corruption_interval:
            # Evenly spaced events would all be written to the same few partitions.
            self._is_corrupt = np.random.default_rng(0).permutation(len(frame)) % corruption_interval == 0
        self._scores_by_model: dict[Path, pl.DataFrame] = {}
        self._fill_topic()

    def compute_offsets(self, event_index: int) -> Offsets:
        """Return each partition's offset once all events before `event_index` are consumed."""
        partition_count = self.settings.partitions
        return {partition: len(range(partition, event_index, partition_count)) for partition in range(partition_count)}

    def verify_outputs(self, start_index: int, model_directory: Path, threshold: float | None) -> int:
        """Check the outputs for the events from `start_index` onward, and return the number of alerts.

        Raises BenchmarkError if they differ from offline scoring with `model_directory` at `threshold`, which defaults
        to the model's.
        """
        model = load_model(model_directory)
        if model_directory not in self._scores_by_model:
            self._scores_by_model[model_directory] = score(model, self._frame)
        scores, is_corrupt = self._scores_by_model[model_directory][start_index:], self._is_corrupt[start_index:]
        alert_margins = scores["probability"].to_numpy() - (model.threshold if threshold is None else threshold)
        anomaly_threshold = model.manifest.opinion.get_score_at_percentile(ANOMALY_PERCENTILE)
        margins_by_topic: dict[TopicName, Floats] = {
            "alerts": alert_margins,
            "anomalies": np.minimum(scores["anomaly_score"].to_numpy() - anomaly_threshold, -alert_margins),
        }
        published_ids = {topic: self._read_ids(topic) for topic in margins_by_topic}
        for topic, margins in margins_by_topic.items():
            verify_flagged_ids(topic, self._ids[start_index:], np.where(is_corrupt, -1, margins), published_ids[topic])
        with TopicReader(self.cluster, "dead-letters", wait_for_open_transactions=True) as reader:
            dead_letter_count = sum(1 for _ in reader.read_messages())
        if dead_letter_count != is_corrupt.sum():
            raise BenchmarkError(f"Found {dead_letter_count:,} dead letters for {is_corrupt.sum():,} corrupt events.")
        return len(published_ids["alerts"])

    def _fill_topic(self) -> None:
        print_stderr(f"Filling a topic with {self.event_count:,} events")
        producer = self.cluster.create_producer({"enable.idempotence": True, "linger.ms": 20})
        topic, partition_count = self.settings.get_topic_name("transactions"), self.settings.partitions
        for start_index in range(0, self.event_count, CHUNK_EVENTS):
            chunk = slice(start_index, start_index + CHUNK_EVENTS)
            records = encode_records(self._frame[chunk])
            for corrupt_count, row in enumerate(np.flatnonzero(self._is_corrupt[chunk])):
                # Alternate between truncated JSON and a string in a numeric field.
                record = records[row]
                records[row] = record[:-20] if corrupt_count % 2 else record.replace(b'"V7":', b'"V7":"n/a","was":')
            for index, (record, key) in enumerate(zip(records, self._ids[chunk], strict=True), start_index):
                producer.produce(topic, record, key, index % partition_count)
            producer.flush()
        os.sync()  # Otherwise writeback would compete with the first runs.

    def _read_ids(self, topic: TopicName) -> set[str]:
        with TopicReader(self.cluster, topic, wait_for_open_transactions=True) as reader:
            return {msgspec.json.decode(message.value() or b"")["id"] for message in reader.read_messages()}
