"""What an epoch must not repeat after the group's committed offsets have moved backwards."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field

import numpy as np
from confluent_kafka import Message

from ...detector.arrays import Mask
from ..kafka.consumer import Offsets, get_position


@dataclass(frozen=True)
class Recovery:
    """A broker fault can drop a commit from some partitions and keep it in others (KAFKA-20734).

    The records of that commit are scored again, and only what is missing is published and counted. The default
    instance means that no offset moved backwards.
    """

    end_offsets: Offsets = field(default_factory=dict)  # of the records that were committed before
    outputs_since_ms: Mapping[int, int] = field(default_factory=dict)  # by partition; see `CommitMetadata`
    counted_offsets: Offsets = field(default_factory=dict)  # the ledger already counts the records before these
    published_positions: Set[tuple[int, int]] = frozenset()  # partition and offset of records with a readable output

    def is_published(self, message: Message) -> bool:
        """Return whether subscribers can already read an alert, an anomaly or a dead letter for `message`."""
        return bool(self.published_positions) and get_position(message) in self.published_positions

    def select_uncounted(self, messages: Sequence[Message]) -> Mask:
        """Return which of `messages` the ledger does not count yet."""
        if not self.counted_offsets:
            return np.ones(len(messages), np.bool_)
        positions = map(get_position, messages)
        return np.array([offset >= self.counted_offsets.get(partition, 0) for partition, offset in positions], np.bool_)

    def get_outputs_since_ms(self, partition: int, offset: int, now_ms: int) -> int:
        """Return the timestamp to commit with `offset`. It stays old until recovery ends, so another can resume it."""
        return self.outputs_since_ms[partition] if offset < self.end_offsets.get(partition, 0) else now_ms
