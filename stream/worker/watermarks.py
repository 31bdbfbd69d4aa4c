"""The highest offsets that this process knows to have been committed."""

import threading

from ..kafka.consumer import Offsets


class OffsetWatermarks:
    """Kafka resets only an empty group, so an offset below its watermark is a fault while this worker runs.

    Thread-safe.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._offsets: dict[str, Offsets] = {}

    def advance_offsets(self, topic_id: str, committed_offsets: Offsets) -> None:
        """Raise the watermarks of the topic `topic_id` to `committed_offsets`."""
        with self._lock:
            watermarks = self._offsets.setdefault(topic_id, {})
            for partition, offset in committed_offsets.items():
                watermarks[partition] = max(offset, watermarks.get(partition, 0))

    def get_offsets(self, topic_id: str) -> Offsets:
        """Return the watermarks of the topic `topic_id`."""
        with self._lock:
            return dict(self._offsets.get(topic_id, {}))
