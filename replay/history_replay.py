"""Gives a replay run the history that `score` computes from the same table."""

import logging

import numpy as np
import polars as pl

from ..detector.history.keys import MISSING_KEY
from ..offline.datasets.events import EventHistory
from ..offline.datasets.history import hash_column
from ..stream.kafka.clients import KafkaCluster
from ..stream.redis.client import RedisClient
from ..stream.redis.worker_registry import WorkerRegistry
from ..stream.state.mode import create_hasher, enable_history, read_mode
from .history_import import select_replay_import

log = logging.getLogger(__name__)


class HistoryReplay:
    """Makes the namespace of `cluster` keep what the model of `history` needs, and sends a run's warm-up to it.

    Raises `InputError` if the hash key is missing, or if it or the model does not match the namespace's history.
    """

    def __init__(self, cluster: KafkaCluster, history: EventHistory) -> None:
        self._cluster = cluster
        self._history = history
        mode = read_mode(cluster)
        self._hasher = create_hasher(cluster.settings, mode)
        # A mode that suffices stays as it is, because it also determines how workers read live events.
        if mode is None or mode.extend(history.schema).get_storage_options() != mode.get_storage_options():
            mode = enable_history(cluster, WorkerRegistry(RedisClient(cluster.settings)), history.schema)
            log.info("The namespace %s now keeps history of %s.", cluster.settings.namespace, ", ".join(mode.key_names))
        self._mode = mode

    def build_record_keys(self, ids: pl.Series) -> pl.Series:
        """Return record keys that keep a card's events in order: each event's card hash, else its one of `ids`."""
        cards = hash_column(self._history.table.key_texts[0].gather(self._history.positions), self._hasher)
        digests = np.frombuffer(cards.astype("<i8").tobytes().hex().encode(), "S16")
        return pl.Series(digests).cast(pl.String).zip_with(pl.Series(cards != MISSING_KEY), ids)

    def send_warm_up(self, replay_run: str, sent_count: int) -> None:
        """Send the earlier rows and the frauds to `replay_run`, which has already sent `sent_count` events."""
        selected = select_replay_import(self._history, self._hasher, sent_count)
        selected.send_to_workers(self._cluster, self._mode, replay_run)
        log.info(
            "Sent %d transactions and %d frauds as the replay's history.",
            len(selected.events),
            len(selected.frauds.ids),
        )
