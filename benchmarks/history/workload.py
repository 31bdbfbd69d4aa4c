"""A table that is split into retained history and live events, and the scores that `score` gives it.

A large population consists of copies of one table, each with its own ids, cards and entities. Every copy must get the
table's scores, so one `score` of the table verifies all alerts of the population.
"""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from fraudline.cli.output import print_stderr
from fraudline.detector.arrays import Integers
from fraudline.detector.history.events import CardEvents
from fraudline.detector.history.keys import KeyHasher
from fraudline.detector.model.storage import load_model
from fraudline.offline.datasets.history import hash_column
from fraudline.offline.datasets.loader import load_for_model
from fraudline.offline.scoring import score_table
from fraudline.stream.kafka.clients import KafkaCluster
from fraudline.stream.redis.client import RedisClient
from fraudline.stream.redis.worker_registry import WorkerRegistry
from fraudline.stream.state.changelog import ImportedFrauds
from fraudline.stream.state.imports import send_import
from fraudline.stream.state.mode import create_hasher, enable_history

from ..harness.errors import BenchmarkError
from ..harness.inputs import encode_records

CHUNK_EVENTS = 50_000


class Workload:
    """`copy_count` copies of `frame`, which is in time order, scored with the history model in `model_directory`.

    The rows before `retained_row_count` are imported as history, and the `backlog_row_count` after them are drained.
    """

    def __init__(
        self,
        model_directory: Path,
        frame: pl.DataFrame,
        retained_row_count: int,
        backlog_row_count: int,
        copy_count: int = 1,
    ) -> None:
        self.model_directory, self.model = model_directory, load_model(model_directory)
        self.retained_rows = np.arange(retained_row_count)
        self.backlog_rows = np.arange(retained_row_count, retained_row_count + backlog_row_count)
        self.copy_count = copy_count
        schema = self.model.schema
        loaded = load_for_model(frame, schema, labelled=False)
        assert loaded.history
        assert schema.id
        if not np.array_equal(loaded.history.dataset_rows, np.arange(len(frame))):
            raise BenchmarkError("The table must be sorted by time, and have no invalid row.")
        self.history = loaded.history
        self.id_name, self.card_name = schema.id, self.history.key_names[0]
        self.probabilities = score_table(self.model, loaded.dataset, self.model.threshold)["probability"].to_numpy()
        self._copied_names = [self.id_name, *self.history.key_names]
        self._frame = frame.select(*self._copied_names, *(field.name for field in schema.input_schema.fields))

    def build_events(self, rows: Integers, copy_count: int | None = None) -> pl.DataFrame:
        """Return the first `copy_count` copies of each of `rows`, by default all, without labels."""
        copy_count = copy_count or self.copy_count
        events = self._frame[rows.repeat(copy_count)]
        if self.copy_count == 1:
            return events
        copy_indices = pl.int_range(pl.len()) % copy_count
        return events.with_columns(pl.format("{}-{}", name, copy_indices).alias(name) for name in self._copied_names)

    def count_retained_cards(self) -> int:
        """Return the number of cards that have a retained event."""
        return self.history.key_texts[0].gather(self.retained_rows).n_unique() * self.copy_count

    def find_threshold(self, rows: Integers, alert_rate: float) -> float:
        """Return a threshold at which about `alert_rate` of `rows` alert, midway between two probabilities."""
        levels = np.unique([0, *self.probabilities[rows]])
        index = max(1, np.searchsorted(levels, np.quantile(self.probabilities[rows], 1 - alert_rate)).item())
        return float(levels[index - 1] + levels[index]) / 2

    def import_history(self, cluster: KafkaCluster) -> None:
        """Turn history on in `cluster`, and import the retained events and every fraud with its report time."""
        print_stderr(f"Importing {len(self.retained_rows) * self.copy_count:,} events")
        mode = enable_history(cluster, WorkerRegistry(RedisClient(cluster.settings)), self.model.schema)
        hasher, history, fraud_rows = create_hasher(cluster.settings), self.history, self.history.list_fraud_rows()
        # A fingerprint is compared only within a card, so the copies can share it.
        table_events = history.build_events(hasher).select_rows(self.retained_rows.repeat(self.copy_count))
        events = CardEvents(
            self._hash_keys(self.retained_rows, hasher),
            table_events.times,
            table_events.amounts,
            table_events.fingerprints,
        )
        frauds = ImportedFrauds(
            self._hash_keys(fraud_rows, hasher),
            hash_column(self.build_events(fraud_rows)[self.id_name].cast(pl.String), hasher),
            history.reported_at[fraud_rows].repeat(self.copy_count),
        )
        send_import(cluster, mode, history.key_names, events, frauds)

    def iterate_backlog(self) -> Iterator[pl.DataFrame]:
        """Yield the backlog's events in order, about CHUNK_EVENTS at a time."""
        chunk_count = 1 + len(self.backlog_rows) * self.copy_count // CHUNK_EVENTS
        return map(self.build_events, np.array_split(self.backlog_rows, chunk_count))

    def _hash_keys(self, rows: Integers, hasher: KeyHasher) -> Integers:
        """Return the key columns of `build_events(rows)`, hashing each distinct value once."""
        columns = []
        for name, texts in zip(self.history.key_names, self.history.key_texts, strict=True):
            codes = texts.gather(rows).rank("dense").to_numpy()
            _, first_indices, distinct_indices = np.unique(codes, return_index=True, return_inverse=True)
            keys = hasher.hash_values(self.build_events(rows[first_indices])[name].cast(pl.String).to_list())
            columns.append(keys.reshape(-1, self.copy_count)[distinct_indices].ravel())
        return np.column_stack(columns)


def send_events(cluster: KafkaCluster, chunks: Iterator[pl.DataFrame], key_name: str) -> None:
    """Write the rows of `chunks` to the input topic of `cluster`, keyed by the column `key_name`."""
    producer = cluster.create_producer({"enable.idempotence": True, "linger.ms": 20})
    topic = cluster.settings.get_topic_name("transactions")
    for events in chunks:
        for record, key in zip(encode_records(events), events[key_name].cast(pl.String), strict=True):
            producer.produce(topic, record, key)
        producer.flush()
    os.sync()  # Otherwise writeback would compete with the measurement.
