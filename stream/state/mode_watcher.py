"""Follows the history mode of a namespace."""

from ..decoding import try_decode_json
from ..kafka.clients import KafkaCluster
from ..kafka.topic_reader import TopicReader
from ..kafka.topics import CHECKPOINT_TOPIC
from .mode import MODE_CHECKPOINT_KEY, HistoryMode


class ModeWatcher:
    """One thread at a time may call `poll_mode`, and any thread may read `mode`."""

    def __init__(self, cluster: KafkaCluster) -> None:
        self._reader = TopicReader(cluster, CHECKPOINT_TOPIC)
        self.mode: HistoryMode | None = None

    def poll_mode(self) -> None:
        """Read the checkpoints that were committed since the previous call. An invalid one is skipped."""
        mode = self.mode
        try:
            for message in self._reader.read_messages():
                if message.key() == MODE_CHECKPOINT_KEY.encode():
                    value = message.value()
                    mode = None if value is None else try_decode_json(value, HistoryMode) or mode
        finally:
            self.mode = mode

    def wait_for_transactions(self, timeout_seconds: float) -> None:
        """Wait up to `timeout_seconds` until no open transaction hides a committed checkpoint."""
        self._reader.wait_for_transactions(timeout_seconds)

    def close(self) -> None:
        """Close the consumers."""
        self._reader.close()
